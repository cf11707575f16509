import json

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import InputError
from dpsynth.cli.main import main

LABELS = [f"label {number}" for number in range(30)]
SCHEMA = {
    "fields": [
        {"name": name, "type": "string", "constraints": {"enum": LABELS, "required": True}}
        for name in "abcdef"
    ]
}


def test_the_forecast_is_near_what_a_fit_gives():
    random = np.random.default_rng(0)
    real = pd.DataFrame({name: random.choice(LABELS, 20_000) for name in "abcdef"})
    synthetic = dpsynth.synthesize(real, epsilon=1, schema=SCHEMA)
    shares = [frame.apply(lambda c: c.value_counts(normalize=True)) for frame in (real, synthetic)]
    error = (shares[0] - shares[1]).abs().sum().mean() / 2
    forecast = dpsynth.plan(SCHEMA, rows=20_000, epsilon=1).columns[0].error
    assert forecast / 2 < error < forecast * 2


def test_more_budget_buys_accuracy_at_the_price_of_the_odds():
    small, large = (dpsynth.plan(SCHEMA, rows=20_000, epsilon=epsilon) for epsilon in (1, 4))
    assert large.columns[0].error < small.columns[0].error / 2
    assert large.smallest_group < small.smallest_group / 2
    assert small.attacker_auc == pytest.approx(0.566, abs=0.001)
    assert large.attacker_auc > 0.7


def test_labels_that_have_to_be_found_need_larger_groups():
    schema = {"fields": [*SCHEMA["fields"], {"name": "unlisted", "type": "string"}]}
    listed, *_, unlisted = dpsynth.plan(schema, rows=20_000, epsilon=1).columns
    assert unlisted.smallest_group > listed.smallest_group


@pytest.mark.parametrize(
    "change", [{"rows": 0}, {"epsilon": 0}, {"epsilon": float("inf")}, {"schema": {"fields": []}}]
)
def test_bad_input_is_refused(change):
    with pytest.raises(InputError):
        dpsynth.plan(**{"schema": SCHEMA, "rows": 100, "epsilon": 1} | change)


def test_the_command_warns_of_too_few_rows_and_opens_no_ledger(tmp_path, capsys):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps(SCHEMA))
    with pytest.raises(SystemExit, match="0"):
        main(["plan", "--schema", str(schema), "--rows", "50", "--epsilon", "1"])
    assert "mostly noise" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [schema]
