import pytest

from accounting import Ledger
from tests.accounting.databases import File


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres")
    return File(tmp_path / "new folder" / "ledger.sqlite")


@pytest.fixture
def ledger(database):
    return Ledger(database.location)


@pytest.fixture
def charge(ledger):
    def charge(epsilon=1.0, **changes):
        usual = {"columns": ["age", "sex", "zip code"], "delta": 1e-6, "unit": "row", "method": "m"}
        return ledger.charge(epsilon=epsilon, **usual | changes)

    return charge
