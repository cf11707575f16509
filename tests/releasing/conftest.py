import pytest

import dpsynth
from tests.guarantee.methods import shorten
from tests.releasing.attempts import BRIEF, fix_noise


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """A brief, repeatable release into `out`, under a policy that is given as text."""
    fix_noise(monkeypatch)

    def attempt(data, policy="[budget]", **options):
        (tmp_path / "policy.toml").write_text(policy, encoding="utf-8")
        usual = {"epsilon": 4, "out": tmp_path / "out", "settings": BRIEF}
        with pytest.MonkeyPatch.context() as patch:
            if "settings" not in options:
                shorten(patch)
            return dpsynth.release(data, policy=tmp_path / "policy.toml", **usual | options)

    return attempt
