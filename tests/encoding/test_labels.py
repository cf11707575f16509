"""Rare labels are estimated without bias, and `NA` is a label among two-letter codes."""

import numpy as np
import pytest

from dpsynth.encoding.labels import posterior_means
from tests.encoding.fits import field, fit, schema, through_csv
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record
from tests.guarantee.tables import Table

SIGMA, THRESHOLD = 20, 120


@pytest.mark.parametrize(
    "true",
    [np.full(200, 105.0), np.full(200, 120.0), np.full(200, 140.0), 6000 / np.arange(1, 400)],
    ids=["below", "at", "above", "Zipf"],
)
def test_labels_near_the_threshold_are_not_inflated(
    true: np.ndarray, random: np.random.Generator
) -> None:
    estimated = wanted = 0.0
    for _ in range(40):
        noisy = np.rint(random.normal(true, SIGMA))
        released, near = noisy >= THRESHOLD, noisy < THRESHOLD + 2 * SIGMA
        estimated += posterior_means(noisy[released], SIGMA, THRESHOLD)[near[released]].sum()
        wanted += true[released & near].sum()
    assert estimated / wanted == pytest.approx(1, abs=0.04)


def test_common_labels_keep_their_counts() -> None:
    assert posterior_means(np.array([125, 900, 5000]), SIGMA, THRESHOLD)[1:].tolist() == [900, 5000]


def test_listed_labels_under_the_noise_are_neither_lost_nor_inflated(
    random: np.random.Generator,
) -> None:
    estimates = posterior_means(random.normal(SIGMA, SIGMA, 400), SIGMA)
    assert estimates.min() > SIGMA / 10
    assert estimates.mean() == pytest.approx(SIGMA, rel=0.15)


@pytest.mark.parametrize(
    ("labels", "declared", "kept"),
    [
        (["DE", "ZA", "NA", ""], None, True),
        (["DE", "ZA", "NA", "NA"], None, True),
        (["yes", "no", "NA", ""], None, False),
        (["DE", "ZA", "NA", ""], {"fields": [], "missingValues": ["NA"]}, False),
        (["north", "south", "NA", ""], {"fields": [], "missingValues": [""]}, True),
        (["DE", "x", "NA", ""], schema(field("value", enum=["DE", "x", "NA"])), True),
    ],
)
def test_whether_na_is_namibia(labels: list[str], declared: object, kept: bool) -> None:
    shares = through_csv(labels * 500, schema=declared).value_counts(normalize=True)
    wanted = [label if kept or label != "NA" else "" for label in labels]
    assert shares.to_dict() == pytest.approx({w: wanted.count(w) / 4 for w in wanted}, abs=0.05)


def test_namibia_keeps_its_relations() -> None:
    rows = fit({"country": ["DE", "ZA", "NA", ""] * 500, "kind": list("aaba") * 500}).sample()
    assert (rows.kind[rows.country == "NA"] == "b").mean() > 0.9


def test_one_person_does_not_decide_what_na_is() -> None:
    table = Table.of([{"country": code} for code in ["DE", "ZA", "NA"] * 500])
    options = {"method": METHODS["marginal"], "source": "file"}
    check_neighbour(record(table, **options), table.plus({"country": "Peru"}, at=1), **options)
