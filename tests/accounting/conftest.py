import pytest

from accounting import Ledger


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "ledger.sqlite"


@pytest.fixture
def ledger(path):
    return Ledger(path)


@pytest.fixture
def charge(ledger):
    def charge(epsilon=1.0, **changes):
        usual = {"columns": ["age", "sex", "zip code"], "delta": 1e-6, "unit": "row", "method": "m"}
        return ledger.charge(epsilon=epsilon, **usual | changes)

    return charge
