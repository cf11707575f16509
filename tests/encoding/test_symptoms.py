"""Faults that users of other synthesizers have reported."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.encoding.fits import field, fit, notes, schema, texts

Random = np.random.Generator


def test_labels_are_not_copied_from_the_data() -> None:
    real = pd.DataFrame({"illness": ["flu"] * 5000 + ["kuru"]})
    assert "kuru" not in set(fit(real, 1).sample(50_000).illness)


def test_exact_minima_and_maxima_are_not_copied(random: Random, tmp_path: Path) -> None:
    real = pd.DataFrame({"pay": [-123_457, *random.integers(0, 1000, 5000), 987_654_323]})
    fit(real, 1).save(tmp_path / "model")
    (column,) = header_of(tmp_path / "model")["columns"]
    stored = np.append(np.multiply(column["edges"], column["step"]), column["spikes"])
    assert np.abs(stored[:, None] - [real.pay.min(), real.pay.max()]).min() > 1


def test_the_row_count_is_not_copied() -> None:
    real = pd.DataFrame({"x": [1] * 5000})
    assert {len(fit(real, 1).sample()) for _ in range(5)} != {5000}


@pytest.mark.parametrize("epsilon", [1, 100, 1e7])
def test_no_threshold_lets_one_person_labels_through(epsilon: float) -> None:
    real = pd.DataFrame(
        {"MRN": [*range(3000), *[-1] * 500], "town": ["Leeds"] * 3000 + ["X"] * 500}
    )
    assert "X" not in set(fit(real, epsilon, max_rows_per_person=20).sample(20_000).town)


def test_nan_and_infinity_do_not_leak_through_bounds(random: Random) -> None:
    real = pd.DataFrame({"x": [np.inf, -np.inf, np.nan, *random.random(5000)]})
    synthetic = fit(real, 1).sample().x
    assert not np.isinf(synthetic).any()
    assert synthetic.between(-1, 2).mean() > 0.8


def test_a_seed_cannot_regenerate_the_noise() -> None:
    real = pd.DataFrame({"x": [1, 2] * 2500})
    counts = set()
    for _ in range(5):
        np.random.seed(0)
        counts.add(len(fit(real, 1).sample(seed=0)))
    assert len(counts) > 1


def header_of(path: Path) -> dict:
    contents = path.read_bytes()
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    return json.loads(header["__metadata__"]["dpsynth"])


def test_a_saved_model_is_no_pickle_and_holds_no_real_names(tmp_path: Path) -> None:
    fit(texts(who=[f"Ada Lovelace {n}" for n in range(500)])).save(tmp_path / "model")
    assert header_of(tmp_path / "model")["columns"][0]["name"] == "who"
    assert b"Lovelace" not in (tmp_path / "model").read_bytes()


def test_a_column_whose_bounds_are_not_found_is_named() -> None:
    synthesizer = fit(texts(dose=[]), schema=schema(field("dose", "number")))
    assert "dose: Noise hid where its values lie" in notes(synthesizer)


def test_a_tiny_table_yields_no_nulls_that_it_never_had() -> None:
    real = pd.DataFrame({"age": range(30, 38), "pay": 0.5, "sex": ["F", "M"] * 4, "town": "Leeds"})
    declared = schema(field("pay", "number"), field("sex", enum=["F", "M"]))
    # Noise passes for gaps in fewer than one fit in a thousand.
    clean = [fit(real, 1, schema=declared).sample(200).notna().all(axis=None) for _ in range(5)]
    assert sum(clean) >= 3


def test_a_table_with_no_numeric_column_is_fitted() -> None:
    synthetic = fit(pd.DataFrame({"a": ["x", "y"] * 100, "b": ["p", "q"] * 100})).sample()
    assert (set(synthetic.a), set(synthetic.b)) == ({"x", "y"}, {"p", "q"})


def test_constant_and_all_empty_columns_are_fitted() -> None:
    synthetic = fit(pd.DataFrame({"n": [7.25] * 100, "t": "x", "empty": None})).sample()
    assert (set(synthetic.n), set(synthetic.t)) == ({7.25}, {"x"})
    assert synthetic["empty"].isna().all()


def test_nullable_integers_do_not_come_back_filled_in() -> None:
    synthetic = fit(pd.DataFrame({"n": pd.array([1, 2, None, 4] * 250, "Int64")})).sample(4000).n
    assert synthetic.dtype == "Int64"
    assert synthetic.isna().mean() == pytest.approx(0.25, abs=0.05)


def test_time_zones_are_not_lost() -> None:
    real = pd.date_range("2024-01-01", periods=3000, freq="97min", tz="America/Chicago")
    synthetic = fit(pd.DataFrame({"at": real})).sample()["at"]
    assert str(synthetic.dt.tz) == "America/Chicago"
    assert synthetic.between(real[0], real[-1]).mean() > 0.95


def test_ordered_date_pairs_with_blanks_do_not_crash() -> None:
    real = {"in": ["2024-01-05", "", "2024-03-01"] * 100, "out": ["", *["2024-03-04"] * 2] * 100}
    rule = {"type": "notAfter", "columns": ["in", "out"]}
    synthetic = fit(real, schema=schema(rules=[rule])).sample(1000)
    assert not (synthetic["in"] > synthetic["out"]).any()
    assert synthetic.isna().mean().tolist() == pytest.approx([1 / 3, 1 / 3], abs=0.12)


def test_an_identifier_is_not_treated_as_a_category(tmp_path: Path) -> None:
    fit(texts(token=[f"t{n}" for n in range(50_000)], b=["x", "y"] * 25_000)).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 50_000


def test_eight_rows_at_a_tiny_epsilon_are_fitted() -> None:
    synthesizer = fit(pd.DataFrame({"a": range(8), "b": list("xyxyxyxy")}), 0.01)
    assert synthesizer.sample(8).shape == (8, 2)
    assert synthesizer.receipt.estimated_rows <= 50_000


def test_impossible_pairs_never_appear() -> None:
    allowed = [["MN", "55401"], ["MA", "02134"]]
    rule = {"type": "combinations", "columns": ["state", "zip"], "allowed": allowed}
    real = pd.DataFrame(allowed * 100, columns=["state", "zip"])
    synthetic = fit(real, 0.1, schema=schema(rules=[rule])).sample(1000).dropna()
    assert all(pair in allowed for pair in synthetic.to_numpy().tolist())


def test_several_rows_for_each_person_are_supported() -> None:
    real = pd.DataFrame({"owner": np.repeat(np.arange(400), 5), "pet": ["cat", "dog"] * 1000})
    synthesizer = fit(real, person="owner")
    assert (synthesizer.receipt.max_rows_per_person, len(synthesizer.sample())) == (5, 2000)
