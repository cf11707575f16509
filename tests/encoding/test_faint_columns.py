"""Discovery with the thresholds of ε=1 but noise that happens to be zero, so nothing is luck."""

import numpy as np
import pandas as pd
import pytest

from dpsynth.encoding.noisy_counts import significant_spellings
from dpsynth.private.mechanisms import GaussianMechanism, NoisyCounts
from tests.encoding.fits import field, fit, notes, schema, written


@pytest.fixture(autouse=True)
def noise_draws_zero(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(GaussianMechanism, "perturb", lambda _, sums, random: sums)


def among_others(values: object, count: int = 9) -> pd.DataFrame:
    """Other columns take their part of the budget."""
    return pd.DataFrame({"value": values, **{f"other {n}": "x" for n in range(count)}})


@pytest.mark.parametrize("rows", [6000, 8000])
def test_the_tails_of_a_narrow_hump_stay_beside_it(rows: int, random: np.random.Generator) -> None:
    real = among_others(random.normal(37, 0.5, rows).round(1))
    assert fit(real, 1).sample(4000, seed=0).value.between(34, 40).mean() > 0.998


def test_one_spike_does_not_hide_that_rows_crowd_around_it(random: np.random.Generator) -> None:
    values = np.append(random.normal(38, 0.6, 1700).round(1), [38.0] * 300)
    assert fit(among_others(values), 1).sample(4000, seed=0).value.between(35, 41).mean() > 0.998


def test_births_on_both_sides_of_1970_are_found(random: np.random.Generator) -> None:
    born = pd.Timestamp("1950") + pd.to_timedelta(random.integers(0, 14_600, 500), "D")
    years = fit(among_others(born), 1).sample(4000, seed=0).value.dt.year
    assert years.quantile([0.25, 0.75]).tolist() == pytest.approx([1960, 1980], abs=4)


def test_a_lone_label_does_not_take_over_a_small_table() -> None:
    real = among_others(["a"] * 200 + list("bcdefghij") * 20)
    shares = fit(real, 1).sample(4000, seed=0).value.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"a": 0.53, "(other)": 0.47}, abs=0.1)


def test_labels_that_seem_to_be_lost_are_owned_up_to() -> None:
    synthesizer = fit(among_others(["a"] * 2880 + list("bcd") * 40), 1)
    assert notes(synthesizer).startswith("value: Perhaps 4% of its cells hold labels too rare")


def test_an_artificial_column_is_given_its_cause() -> None:
    real = pd.DataFrame({"surname": "Smith", "answer": list("abcdefghij") * 10})
    surname, answer = fit(real, 1).receipt.columns
    assert "an identifier or a name" in surname.notes[0]
    assert "declare its labels" in answer.notes[0]


def test_serial_dates_are_named() -> None:
    days = list(range(44_000, 46_000))
    assert "serial dates" in notes(fit({"visit date": days}))
    assert "serial dates" not in notes(fit({"salary": days}))


def test_months_are_read_by_a_declared_format() -> None:
    real = {"month": ["2024-01", "2024-02"] * 500}
    declared = fit(real, schema=schema(field("month", "date") | {"format": "%Y-%m"}))
    assert set(written(declared).month) == {"2024-01", "2024-02"}


def test_a_minority_spelling_needs_more_proof_than_the_main_one() -> None:
    noisy = NoisyCounts(np.array([0.0, 45, 900, 70]), sigma=10)
    assert significant_spellings(noisy).tolist() == [0, 0, 900, 70]
    assert significant_spellings(NoisyCounts(np.array([0.0, 45, 3]), sigma=10))[1] == 45
