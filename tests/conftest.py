from collections.abc import Iterator
from pathlib import Path

import pytest

from dpsynth.releasing.keys import Key, keygen
from tests.postgres import postgres, postgres_server  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def ledger_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The default ledger of each test, so that none can spend a developer's own budget."""
    path = tmp_path / "default-ledger.sqlite"
    monkeypatch.setenv("DPSYNTH_LEDGER", str(path))
    return path


@pytest.fixture(autouse=True, scope="session")
def default_key(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Key]:
    """The key that releases are signed with, so that no test makes or uses a developer's own."""
    key = keygen(tmp_path_factory.mktemp("keys") / "default.key")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DPSYNTH_KEY", str(key.path))
        yield key
