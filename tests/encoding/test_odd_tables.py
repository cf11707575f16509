"""Once the ledger is charged, a fit finishes and obeys its schema, whatever the rows and noise."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpsynth
from tests.encoding.fits import field, fit, notes, schema, texts, written

EPSILONS = [0.001, 0.3, 10, math.inf]
SIZES = [0, 1, 8, 200, 5000]
DECLARED = [
    field("a", "integer", minimum=3, maximum=9),
    field("a", "integer", minimum=10**17),
    field("a", "integer", maximum=-4, unique=True),
    field("a", "number", minimum=0.2, maximum=0.8),
    field("a", "number", minimum=math.pi, maximum=math.pi),
    field("a", "number", minimum=1e-200, maximum=2e-200),
    field("a", "number", minimum=1e25),
    field("a", "number", minimum=-1e30, maximum=1e30),
    field("a", minimum=0.005, maximum=0.995),
    field("a", "number"),
    field("a", "integer", enum=[5, 7]),
    field("a", "string", enum=["x", "y"]),
    field("a", "string"),
    field("a", "boolean"),
    field("a", "date", minimum="2024-02-01T12:00", maximum="2024-02-09T12:00"),
    field("a", "date"),
    field("a", "datetime", maximum="1960-01-01T00:00:30"),
    field("a", "time", minimum="09:00"),
    field("a"),
]


def odd_cells(rows: int, random: np.random.Generator) -> list[str | None]:
    """One or two sorts of cell, in any proportion."""
    sorts = [
        lambda: None,
        lambda: "7",
        lambda: "x",
        lambda: str(random.integers(-3, 12)),
        lambda: f"{random.normal():.2f}",
        lambda: repr(10 ** random.uniform(-40, 40)),
        lambda: f"name {random.integers(10**6)}",
        lambda: str(random.choice(["1e999", "-1e999", "0", "9" * 19])),
        lambda: str(random.choice(["true", "False"])),
        lambda: f"{random.integers(1, 29)}/2/2024",
        lambda: f"{random.integers(24)}:30+05:30",
        lambda: f"2024-02-{random.integers(10, 29)}T10:00:{random.uniform(10, 59):.6f}-03:00",
        lambda: str(random.choice(["0001-01-01 00:00+14:00", "9999-12-31 23:59-12:00"])),
    ]
    one, other = random.choice(len(sorts), 2)
    share = random.choice([0, 0.01, 0.5])
    return [sorts[other if random.random() < share else one]() for _ in range(rows)]


def check_obeys(values: pd.Series, declaration: dict) -> None:
    limits, value_type = declaration["constraints"], declaration["type"]
    assert not (limits.get("required") and values.isna().any())
    values = values.dropna()
    read = {"time": lambda bound: pd.Timestamp(bound).time()}.get(value_type, lambda bound: bound)
    if value_type in ("date", "datetime"):
        values = values.dt.tz_convert(None) if values.dt.tz else values
    if "enum" in limits:
        assert values.isin(limits["enum"]).all()
    if value_type == "any" and "minimum" in limits:
        values = values.map(float)
    if "minimum" in limits:
        assert (values >= read(limits["minimum"])).all()
    if "maximum" in limits:
        assert (values <= read(limits["maximum"])).all()


def check_odd_table(rows: int, epsilon: float, seed: int, folder: Path) -> None:
    random = np.random.default_rng([rows, seed])
    fields = [
        field(name, chosen["type"], **chosen["constraints"], required=bool(random.integers(2)))
        for name, chosen in zip("ab", random.choice(np.array(DECLARED), 2), strict=True)
    ]
    table = texts(**{name: odd_cells(rows, random) for name in ("a", "b", "c", "zip_code")})
    person = "c" if random.random() < 0.2 else None
    fit(table, epsilon, schema=schema(*fields), person=person).save(folder / "model")
    synthesizer = dpsynth.load(folder / "model")
    assert len(written(synthesizer, 50)) == 50
    assert 1 <= synthesizer.receipt.estimated_rows <= 10**6
    frame = synthesizer.sample(300).to_pandas(date_as_object=False)
    for declaration in fields:
        check_obeys(frame[declaration["name"]], declaration)


@pytest.mark.parametrize("epsilon", EPSILONS)
@pytest.mark.parametrize("rows", SIZES)
def test_any_table_is_fitted_and_obeys_its_schema(
    rows: int, epsilon: float, tmp_path: Path
) -> None:
    for seed in range(2):
        check_odd_table(rows, epsilon, 2 * EPSILONS.index(epsilon) + seed, tmp_path)


@pytest.mark.parametrize("declaration", DECLARED, ids=str)
def test_a_required_column_is_filled_even_if_every_cell_is_empty(declaration: dict) -> None:
    required = field("a", declaration["type"], **declaration["constraints"], required=True)
    table = fit(texts(a=[None] * 50), schema=schema(required)).sample(100)
    check_obeys(table.to_pandas(date_as_object=False).a, required)


def test_too_few_people_are_told_so() -> None:
    assert "mostly noise" in notes(fit(texts(**dict.fromkeys("abcdef", ("x",) * 8)), 0.1))


def test_values_that_noise_hid_are_owned_up_to() -> None:
    synthesizer = fit(texts(a=[]), schema=schema(field("a", "date")))
    assert "Declare its bounds" in notes(synthesizer)
