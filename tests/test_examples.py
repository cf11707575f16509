import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
LAST_WORDS = {
    "quickstart": "still fits",
    "people_and_rules": "after an operation, synthetic",
    "histories": "from one visit to the next, synthetic",
    "own_model": "mixes rows",
}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs_to_its_end(example, capsys):
    runpy.run_path(str(example))
    assert LAST_WORDS[example.stem] in capsys.readouterr().out
