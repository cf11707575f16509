"""Artificial identifiers follow a declared pattern, and stay unique."""

import re
from pathlib import Path

import numpy as np
import pytest

import dpsynth
from dpsynth.schema.patterns import enumerate_matches
from tests.encoding.fits import field, fit, schema, written


@pytest.mark.parametrize(
    ("pattern", "least"),
    [
        (r"TK-[0-9]{6}", 10**6),
        (r"^[A-Z]{2}\d{2} ?\d[^a-z\W]$", 10**6),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", 10**18),
        (r"[\w.+-]+@(example|test)\.(com|org)", 10**9),
        (r"(?:INV|CRN)/20(19|2[0-4])/\d{3}", 12_000),
        (r"\d{1,2}\d{1,2}", 11_100),
        (r"a|a|[ab]|c", 3),
        (r"P\d+", 10**9),
        (r"(?i)[äö]\S.*", 10**9),
    ],
)
def test_texts_match_and_never_repeat(pattern: str, least: int) -> None:
    matches = enumerate_matches(pattern)
    assert matches
    assert matches.size >= least
    numbers = np.r_[0 : min(15_000, matches.size), matches.size - 1, matches.size // 2]
    texts = matches.texts(np.unique(numbers)).to_pylist()
    assert len(set(texts)) == len(texts)
    assert all(re.fullmatch(pattern, text) for text in texts)


@pytest.mark.parametrize("pattern", [r"(a|b)\1", r"(?!0)\d+", "[a-", "a^b", "", "(a{999}){999}"])
def test_a_pattern_that_cannot_be_followed_is_named_before_the_charge(pattern: str) -> None:
    declared = schema(field("ref", "string", unique=True, pattern=pattern))
    notes = dpsynth.plan(declared, rows=10_000, epsilon=1).notes
    assert any("Not kept" in note and '"pattern"' in note for note in notes)


def test_a_saved_model_follows_the_pattern(tmp_path: Path) -> None:
    declared = schema(field("ticket", unique=True, pattern=r"[1-9]\d{4}"))
    real = {"ticket": range(20_000, 22_000), "kind": ["a", "b"] * 1000}
    fit(real, schema=declared).save(tmp_path / "model")
    tickets = written(dpsynth.load(tmp_path / "model"), 5000).ticket
    assert tickets.is_unique
    assert tickets.str.fullmatch(r"[1-9]\d{4}").all()


def test_a_key_stops_when_its_pattern_runs_out() -> None:
    declared = schema(field("seat", "string", pattern=r"[AB]\d")) | {"primaryKey": "seat"}
    seats = written(fit({"seat": range(500), "kind": ["a", "b"] * 250}, schema=declared), 50).seat
    assert sorted(seats) == [f"{row}{place}" for row in "AB" for place in range(10)]
