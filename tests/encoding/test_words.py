"""Words among numbers keep their share, and amounts are written as they were read."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth.auditing.frames import typed_frames
from dpsynth.io.reading import read_table
from dpsynth.releasing.reference import Reference
from dpsynth.schema.fields import Field
from tests.encoding.fits import field, fit, schema, texts, through_csv, write_csv, written
from tests.encoding.test_round_trips import distance
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record
from tests.guarantee.tables import Table

ROWS = 4000
Random = np.random.Generator


def levels(random: Random, limit: float = 5, rows: int = ROWS) -> pd.Series:
    values = random.lognormal(2.3, 0.8, rows).round(2)
    return pd.Series(np.where(values < limit, f"<{limit}", values))


def numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").dropna()


@pytest.mark.parametrize("limit", [5, 15])
@pytest.mark.parametrize("epsilon", [3, 1e7])
def test_a_word_keeps_its_share_and_its_numbers_are_not_invented(
    limit: int, epsilon: float, random: Random
) -> None:
    real = levels(random, limit, 20_000)
    cells, word = written(fit({"value": real}, epsilon), 20_000).value, f"<{limit}"
    assert (cells == word).mean() == pytest.approx((real == word).mean(), abs=0.03)
    assert len(numbers(cells)) == (cells != word).sum()
    assert numbers(cells).min() >= limit
    assert distance(numbers(real), numbers(cells)) < 0.06


def test_zeros_stay_beside_hidden_small_counts(random: Random) -> None:
    counts = random.geometric(0.03, ROWS) * (random.random(ROWS) < 0.8)
    cells = through_csv("<5" if 0 < n < 5 else "90+" if n >= 90 else n for n in counts)
    assert (cells == "0").mean() == pytest.approx(0.2, abs=0.05)
    assert set(numbers(cells)) <= {0, *range(5, 90)}
    assert {"<5", "90+"} <= set(cells)


def test_numbers_under_one_limit_stay_if_the_table_has_them(random: Random) -> None:
    real = pd.concat([levels(random, 2), levels(random, 8)])
    assert (numbers(through_csv(real)) < 8).mean() == pytest.approx(
        (numbers(real) < 8).mean(), abs=0.05
    )


def test_words_keep_their_relations_in_a_saved_model(random: Random, tmp_path: Path) -> None:
    group = random.choice(["a", "b", "c", "d"], ROWS)
    income = pd.Series(group).map({"a": "refused", "b": "trace", "c": ""})
    income = income.fillna(pd.Series(random.integers(100, 90_000, ROWS)).astype(str))
    fit({"group": group, "income": income}).save(tmp_path / "model")
    model = dpsynth.load(tmp_path / "model")
    rows = written(model)
    for word, label in (("refused", "a"), ("trace", "b"), ("", "c")):
        assert (rows.group[rows.income == word] == label).mean() > 0.9
    asked = model.sample(200, where={"income": "refused"})
    assert set(asked.income) == {"refused"}
    assert (asked.group == "a").mean() > 0.85


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_numbers_with_words_are_text_in_typed_outputs(
    suffix: str, random: Random, tmp_path: Path
) -> None:
    fit(pd.DataFrame({"level": levels(random)})).write(path := tmp_path / f"rows.{suffix}", 500)
    cells = pd.Series(read_table(path).cells["level"].to_pylist())
    assert 0 < (cells == "<5").sum() == 500 - len(numbers(cells))


def test_a_rule_leaves_words_alone(random: Random) -> None:
    columns = {"low": levels(random), "high": random.integers(300, 900, ROWS)}
    rule = {"type": "notAfter", "columns": ["low", "high"]}
    rows = written(fit(columns, schema=schema(rules=[rule])))
    assert (rows.low == "<5").mean() == pytest.approx(0.19, abs=0.05)
    assert rows.high.map(int).max() < 1000


def _european(amount: float) -> str:
    return f"{amount:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS: dict[str, Callable[[float], str]] = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "decimal comma": lambda amount: f"{amount:.2f}".replace(".", ","),
    "european": _european,
    "euros": lambda amount: f"{_european(amount)}\N{NO-BREAK SPACE}€",
    "code before": "EUR {:.2f}".format,
    "code after": "{:.1f} EUR".format,
    "swiss": lambda amount: f"CHF {amount:,.2f}".replace(",", "'"),
    "dollars": lambda amount: f"{'-' if amount < 0 else ''}${abs(amount):,.0f}",
    "brackets": lambda amount: f"${amount:,.2f}" if amount >= 0 else f"(${-amount:,.2f})",
    "per cent": "{:.1f}%".format,
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_amounts_are_written_as_they_were_read(
    spell: Callable[[float], str], random: Random
) -> None:
    real = random.normal(900, 1500, ROWS)
    synthesizer = fit({"fee": list(map(spell, real))})
    amounts = synthesizer.sample(ROWS, seed=1).fee
    assert distance(real, amounts) < 0.07
    assert list(written(synthesizer, ROWS, seed=1).fee) == list(map(spell, amounts.tolist()))


def test_several_currencies_keep_their_shares(random: Random) -> None:
    codes = random.choice(["EUR", "USD"], ROWS, p=[0.7, 0.3])
    rows = fit({"fee": [f"{code} {random.gamma(4, 20):.2f}" for code in codes]}).sample(ROWS)
    assert rows.fee.str.fullmatch(r"(EUR|USD) \d+\.\d\d").all()
    assert rows.fee.str.startswith("USD").mean() == pytest.approx(0.3, abs=0.04)


def test_whole_amounts_show_that_a_mark_groups_thousands() -> None:
    columns = {"usd": ["$275", "$1,200"] * 500, "eur": ["275 €", "1.200 €"] * 500}
    synthesizer = fit(columns | {"weight": ["72,5", "80,25"] * 500})
    assert set(synthesizer.sample().usd) == set(synthesizer.sample().eur) == {275, 1200}


def test_declared_units_are_written_back(random: Random) -> None:
    declared = schema(field("value", "integer") | {"bareNumber": False})
    cells = through_csv([f"{n} kg" for n in random.integers(50, 99, ROWS)], schema=declared)
    assert cells.str.fullmatch(r"\d\d kg").all()


def test_spelled_amounts_are_strings_in_json_and_can_be_asked_for(tmp_path: Path) -> None:
    synthesizer = fit({"fee": ["12,50 €", "1.200,00 €"] * 500})
    synthesizer.write(path := tmp_path / "rows.jsonl", 1, where={"fee": "1.200,00 €"})
    assert json.loads(path.read_text()) == {"fee": "1.200,00 €"}


@pytest.mark.parametrize("name", ["euros", "european", "code before", "brackets"])
def test_the_gate_and_the_audit_read_our_spelling(
    name: str, random: Random, tmp_path: Path
) -> None:
    real = {"fee": list(map(SPELLINGS[name], random.normal(900, 1500, ROWS)))}
    synthesizer = fit(real)
    synthesizer.write(path := tmp_path / "rows.csv", 500, seed=1)
    amounts, fields = synthesizer.sample(500, seed=1).fee.tolist(), [Field("fee")]
    tables = [read_table(write_csv(real, tmp_path / "real.csv")), read_table(path)]
    assert typed_frames(tables, fields)[1].fee.tolist() == amounts
    model = synthesizer._model
    reference = Reference(model.sample(500, None, 1), model.decoder, fields, {})
    assert reference.values["fee"].tolist() == amounts


def test_an_audit_compares_the_numbers_among_words_by_value(random: Random) -> None:
    tables = [texts(level=list(levels(random))), texts(level=["7.50", "<5"])]
    _, synthetic = typed_frames(list(map(read_table, tables)), [Field("level")])
    np.testing.assert_array_equal(synthetic.level, [7.5, np.nan])


@pytest.mark.parametrize("source", ["file", "frame"])
def test_one_person_changes_no_word_and_no_currency(source: str, random: Random) -> None:
    records = [{"level": level, "fee": f"EUR {at}.50"} for at, level in enumerate(levels(random))]
    table, options = Table.of(records), {"method": METHODS["marginal"], "source": source}
    original = record(table, **options)
    for cells in ({"level": ">9", "fee": "(1.000,5 €)"}, {"level": "1", "fee": "free"}):
        check_neighbour(original, table.plus(cells, at=1), **options)
