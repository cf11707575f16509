"""Identifiers and free text become artificial, rare labels are pooled, and people are capped."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpsynth import InputError, Synthesizer
from tests.encoding.fits import field, fit, notes, schema, texts, through_csv, written

ROWS = 2000
SERIALS = range(700_000, 700_000 + ROWS)


@pytest.mark.parametrize("declared", [None, "string"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("contact", [f"user{n}@example.org" for n in SERIALS]),
        ("remarks", [f"Seen on ward {n}" if n % 10 else "No remarks" for n in SERIALS]),
        ("first_name", ["Mary", "James"] * (ROWS // 2)),
        ("reference", [f"{n:010}" for n in SERIALS]),
        ("pan", [f"4000123412{n}" for n in SERIALS]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_identifiers_come_back_plainly_artificial(
    name: str, cells: list[str], declared: str | None
) -> None:
    synthesizer = fit({name: cells}, schema=declared and schema(field(name, declared)))
    assert written(synthesizer)[name].str.fullmatch(r"synthetic-\d{6}").all()
    assert synthesizer.receipt.columns[0].artificial
    assert "artificial" in notes(synthesizer)


@pytest.mark.parametrize("declared", [None, "integer"])
@pytest.mark.parametrize("name", ["id", "encounter_id", "Invoice No"])
def test_numeric_identifiers_are_numbered_afresh(name: str, declared: str | None) -> None:
    given = declared and schema(field(name, declared))
    cells = through_csv(SERIALS, name, schema=given, person="none")
    assert cells.map(int).tolist() == list(range(1, len(cells) + 1))


def test_artificial_numbers_start_at_the_declared_minimum() -> None:
    declared = schema(field("key", "integer", unique=True, minimum=5000))
    assert through_csv(SERIALS, "key", schema=declared)[:2].tolist() == ["5000", "5001"]


def test_an_artificial_column_keeps_its_share_of_gaps() -> None:
    cells = through_csv(["", "Ann", "Bo", "Cy"] * 500, "surname")
    assert (cells == "").mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("codes", [(3, 8), (10_482, 77_310)])
def test_an_identifier_of_a_few_things_is_a_label(codes: tuple[int, int]) -> None:
    assert set(fit(pd.DataFrame({"clinic_id": codes * 1000})).sample().clinic_id) == set(codes)


def test_rare_labels_are_pooled_and_their_share_reported() -> None:
    synthesizer = fit({"town": ["Leeds"] * 1500 + [f"hamlet {n}" for n in range(500)]})
    shares = written(synthesizer).town.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"Leeds": 0.75, "(other)": 0.25}, abs=0.05)
    assert synthesizer.receipt.columns[0].pooled_share == pytest.approx(0.25)


def visits(people: int, each: int) -> pd.DataFrame:
    return pd.DataFrame({"patient_id": np.repeat(np.arange(people), each), "ward": "A"})


def test_a_person_is_found_by_name_and_the_run_says_so() -> None:
    synthesizer = fit(visits(500, 4))
    receipt = synthesizer.receipt
    assert (receipt.unit, receipt.estimated_rows) == ("person:patient_id", 2000)
    assert "was taken to identify a person" in notes(synthesizer)
    assert receipt.columns[0].artificial


def test_person_none_makes_each_row_a_person() -> None:
    assert fit(visits(50, 4), person="none").receipt.unit == "row"


def test_several_candidates_are_asked_about_before_charging(ledger_path: Path) -> None:
    with pytest.raises(InputError, match=r"'patient_id', 'MRN'.*--person"):
        Synthesizer(epsilon=1).fit(visits(5, 1).assign(MRN=1))
    assert not ledger_path.exists()


def with_one_frequent_visitor() -> pd.DataFrame:
    return pd.concat([visits(3000, 3), pd.DataFrame({"patient_id": [-1] * 1000, "ward": "B"})])


def test_one_person_with_many_rows_does_not_set_the_cap() -> None:
    caps = [fit(with_one_frequent_visitor(), 1).receipt.max_rows_per_person for _ in range(5)]
    assert 2 <= np.median(caps) <= 7


def test_one_person_with_many_rows_does_not_escape_the_cap() -> None:
    synthesizer = fit(with_one_frequent_visitor(), max_rows_per_person=3)
    assert (synthesizer.sample(4000).ward != "A").mean() < 0.01


def test_rows_without_an_identifier_are_kept() -> None:
    table = texts(MRN=[*map(str, range(500)), *[None, "NA"] * 250], ward=["A"] * 500 + ["B"] * 500)
    assert set(fit(table).sample()["ward"].to_pylist()) == {"A", "B"}
