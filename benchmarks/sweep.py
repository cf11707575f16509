"""Time every command, Python entry point and method: on few rows, many rows and many columns.

    python benchmarks/sweep.py TABLE [--methods ctgan timeautodiff]

TABLE is timed beside simulated patients. Cells are seconds, and a whole command's peak MB.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import HISTORIES, markdown, networks, timed

HERE = Path(__file__).parent
PATIENTS = {"1,000 × 13": (1000, 1), "320,000 × 13": (320_000, 1), "32,000 × 130": (32_000, 10)}


def commands(folder: Path, methods: list[str]) -> Iterator[tuple[str, list[object]]]:
    real, held, out, model = (folder / n for n in ("real.csv", "held.csv", "out.csv", "model"))
    release, ledger = folder / "release", ["--ledger", folder / "ledger"]

    def fit(verb: str, account: str, data: Path = real) -> list[object]:
        return [verb, data, "--epsilon", 2, *ledger, "--dataset", account]

    yield "schema", ["schema", real]
    yield "plan", ["plan", "--schema", folder / "schema.json", "--rows", 30_000, "--epsilon", 2]
    yield "synthesize", [*fit("synthesize", "default"), "--out", out, "--model", model]
    yield "sample", ["sample", model, "--out", out, "--force"]
    tables = ["--real", real, "--holdout", held, "--synthetic", out]
    yield "audit", ["audit", *tables, "--out", folder / "audit.html"]
    yield "keygen", ["keygen", "--out", folder / "key"]
    signed = ["--key", folder / "key", "--policy", folder / "policy.toml"]
    yield "release", [*fit("release", "release"), *signed, "--out", release]
    yield "approve", ["approve", release, "--key", folder / "approver"]
    yield "verify", ["verify", release]
    yield "budget set", ["budget", "set", "default", "--epsilon", 5, *ledger]
    yield "budget show", ["budget", "show", *ledger]
    yield "budget verify", ["budget", "verify", *ledger]
    for method in filter(networks().__contains__, methods):
        for trainer in networks()[method]:
            options = ["--out", out, "--method", method, "--privacy", trainer]
            yield f"synthesize, {method}, {trainer}", [*fit("synthesize", method), *options]
    if HISTORIES in methods and (visits := folder / "visits.csv").exists():
        options = ["--out", out, "--person", "person", "--time", "visit"]
        yield f"synthesize, {HISTORIES}", [*fit("synthesize", HISTORIES, visits), *options]


def main() -> None:
    methods = [*networks(), HISTORIES]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("--methods", nargs="*", choices=methods, default=methods)
    arguments = parser.parse_args()
    small, *large = PATIENTS.items()
    sources = dict([small, (arguments.table.name, (arguments.table,)), *large])

    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for shape, source in sources.items():
        with tempfile.TemporaryDirectory() as name:
            # In a process of its own, since a child's peak memory starts from its parent's.
            timed([sys.executable, HERE / "sweep_tables.py", name, *map(str, source)])
            _, printed = timed([sys.executable, HERE / "sweep_calls.py", name])
            for title, words in commands(Path(name), arguments.methods):
                allowed = (0, 4) if title == "audit" else (0,)
                cost, _ = timed([sys.executable, "-m", "dpsynth", *map(str, words)], allowed)
                cells[title][shape] = "{seconds:.1f} s, {peak_mb:.0f} MB".format(**cost)
            for call, seconds in json.loads(printed).items():
                cells[f"`{call}`"][shape] = f"{seconds:.2f} s"
    rows = [[title, *(row.get(shape, "") for shape in sources)] for title, row in cells.items()]
    print(markdown(["Command or call", *sources], rows))


if __name__ == "__main__":
    main()
