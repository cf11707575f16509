import pytest

from dpsynth.training.histories import measured, training
from tests.guarantee.methods import shorten
from tests.scale.comparing import VISITS, as_parquet


@pytest.fixture
def brief(monkeypatch):
    shorten(monkeypatch)
    monkeypatch.setattr(training, "_WARM_STEPS", 2)
    monkeypatch.setattr(training, "_CLOSING_STEPS", 2)
    monkeypatch.setattr(measured, "_ENCODER_STEPS", 2)


@pytest.fixture
def path(tmp_path):
    return as_parquet(VISITS, tmp_path / "visits.parquet")
