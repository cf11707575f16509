from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def ledger_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The default ledger of each test, so that none can spend a developer's own budget."""
    path = tmp_path / "default-ledger.sqlite"
    monkeypatch.setenv("DPSYNTH_LEDGER", str(path))
    return path
