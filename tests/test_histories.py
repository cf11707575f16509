"""People's histories, as users meet them. Most fits have so much budget that no count has noise."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import InputError, Synthesizer
from dpsynth.cli.main import main
from dpsynth.methods.linked.matching import HistoryMatching
from dpsynth.private import noise
from dpsynth.sampling import model
from tests.encoding.fits import AMPLE, field, fit, notes, schema, written
from tests.guarantee.methods import HISTORY_FIT, shorten

PEOPLE, LONGEST = 1500, 5
LENGTHS = {1: 0.2, 2: 0.1, 5: 0.7}
GAPS = {1: 0.6, 3: 0.4}
FIXED = ["name", "sex", "height"]
NEW_YEAR = pd.Timestamp("2024-01-01")


def visits():
    """`level` persists, `shift` mostly alternates, and `luck` has no memory."""
    random, size = np.random.default_rng(0), (PEOPLE, LONGEST)
    level = random.normal(size=size)
    for step in range(1, LONGEST):
        level[:, step] = 0.9 * level[:, step - 1] + 0.44 * level[:, step]
    people = np.arange(PEOPLE)[:, None]
    columns = {
        "who": np.char.add("P", people.astype(str)),
        "day": people % 20 + random.choice(list(GAPS), size, p=list(GAPS.values())).cumsum(axis=1),
        "name": np.char.add("Someone Called ", people.astype(str)),
        "sex": random.choice(["F", "M"], (PEOPLE, 1)),
        "height": random.normal(170, 9, (PEOPLE, 1)).round(1),
        "level": level.round(2),
        "shift": (people + (random.random(size) < 0.9).cumsum(axis=1)) % 2,
        "luck": random.integers(3, size=size),
        "town": np.where((people % 20 == 0) & (np.arange(LONGEST) > 2), "York", "Hull"),
    }
    lengths = np.resize(np.repeat(list(LENGTHS), [round(10 * s) for s in LENGTHS.values()]), PEOPLE)
    present = np.arange(LONGEST) < random.permutation(lengths)[:, None]
    return pd.DataFrame({k: np.broadcast_to(v, size)[present] for k, v in columns.items()})


VISITS = visits()
FEW = VISITS[["who", "day", "sex", "luck"]]
NAME = field("name", "string", unique=True)


@pytest.fixture(scope="module", autouse=True)
def brief_training():
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch)
        yield


def histories(real, epsilon=AMPLE, method=None, **options):
    roles = {"person": "who", "time": "day"}
    return fit(real, epsilon, HISTORY_FIT | (method or {}), **roles | options)


def assert_are_histories(rows, person="who", time="day"):
    """Each person's rows come together, in strictly rising time."""
    continues, times = (rows[person] == rows[person].shift()).to_numpy(), rows[time].to_numpy()
    assert rows[[person, time]].notna().all(axis=None)
    assert (~continues).sum() == rows[person].nunique()
    assert (times[1:] > times[:-1])[continues[1:]].all()


def shares(values):
    return values.value_counts(normalize=True).to_dict()


def lag(rows, column):
    return rows[column].corr(rows.groupby("who")[column].shift(), "spearman")


@pytest.fixture(scope="module")
def learnt(brief_training):
    """From rows in no order. With no DP-SGD and no row dropped, nothing in it is random."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HistoryMatching, "batch_rows", 300)
        real = VISITS.sample(frac=1, random_state=0)
        options = {"schema": schema(NAME), "max_rows_per_person": LONGEST}
        return histories(real, method={"warm_start": 1, "settings": {"effort": 1}}, **options)


@pytest.fixture(scope="module")
def rows(learnt):
    return learnt.sample(20_000, seed=0)


def test_time_rises_within_fresh_people(learnt, rows):
    assert_are_histories(rows)
    assert list(rows) == list(VISITS)
    assert not set(rows.who) & set(VISITS.who)
    assert "cut short" not in notes(learnt)
    assert learnt.receipt.stages[-1].name == "warm start on marginals"


def test_fixed_columns_stay_fixed_and_no_others_do(rows):
    changes = rows.groupby("who").nunique().gt(1).any()
    assert changes.index[~changes].tolist() == FIXED
    assert rows.name.nunique() == rows.who.nunique()
    assert not set(rows.name) & set(VISITS.name)
    assert rows.height.std() == pytest.approx(9, abs=1.5)


def test_lengths_and_irregular_gaps_are_learnt(rows):
    assert shares(rows.groupby("who").size()[:-1]) == pytest.approx(LENGTHS, abs=0.03)
    assert shares(rows.groupby("who").day.diff()) == pytest.approx(GAPS, abs=0.03)
    starts = [table.groupby("who").day.min().mean() for table in (rows, VISITS)]
    assert starts[0] == pytest.approx(starts[1], abs=1)


def test_lag_correlation_is_kept_and_none_is_invented(rows):
    assert lag(rows, "level") > 0.7 * lag(VISITS, "level")
    assert lag(rows, "shift") == pytest.approx(lag(VISITS, "shift"), abs=0.1)
    assert lag(rows, "luck") == pytest.approx(0, abs=0.1)


def test_noisy_gradients_alone_learn_what_follows_what(monkeypatch):
    """Untrained, a column mostly stays as it was. The secret draws are seeded, to rule out luck."""
    random = np.random.default_rng(0)
    monkeypatch.setattr(noise, "secret_generator", lambda *key: random)
    method = {"warm_start": 0, "settings": {"steps": 150, "batch_size": 64, "learning_rate": 0.1}}
    fitted = histories(VISITS[["who", "day", "shift"]], method=method)
    assert not any("warm" in stage.name for stage in fitted.receipt.stages)
    assert lag(fitted.sample(seed=0), "shift") < -0.3


@pytest.mark.parametrize("count", [1, 7, 3001])
def test_the_rows_asked_for_are_given(learnt, count):
    rows = learnt.sample(count)
    assert len(rows) == count
    assert_are_histories(rows)


def test_a_condition_on_a_fixed_column_keeps_whole_histories(learnt):
    rows = learnt.sample(8000, where={"sex": "F"}, seed=0)
    assert_are_histories(rows)
    assert set(rows.sex) == {"F"}
    assert shares(rows.groupby("who").size()[:-1]) == pytest.approx(LENGTHS, abs=0.06)


@pytest.mark.parametrize("where", [{"luck": [0, 2]}, {"day": [10, 11]}], ids=["luck", "day"])
def test_any_other_condition_keeps_the_rows_that_meet_it(learnt, where):
    rows, ((name, values),) = learnt.sample(1000, where=where, seed=0), where.items()
    assert_are_histories(rows)
    assert (len(rows), set(rows[name])) == (1000, set(values))
    assert (rows.groupby("who")[FIXED].nunique() == 1).all(axis=None)


def test_a_loaded_model_gives_the_same_histories(learnt, rows, tmp_path):
    learnt.save(tmp_path / "model")
    loaded = dpsynth.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.sample(20_000, seed=0), rows, check_exact=True)


def test_identifiers_stay_distinct_within_bounds_that_hold_fewer_than_the_rows(monkeypatch):
    declared = schema(field("who", "integer", minimum=1, maximum=2 * PEOPLE))
    fitted = histories(FEW.assign(who=pd.factorize(FEW.who)[0] + 1), schema=declared)
    monkeypatch.setattr(model, "BATCH_CELLS", 1)  # so that there are several batches
    rows = fitted.sample()
    assert_are_histories(rows)
    assert rows.who.max() <= 2 * PEOPLE < len(rows)


JITTER = np.random.default_rng(0).random(len(FEW))
TIMES = {
    "dates": NEW_YEAR + pd.to_timedelta(FEW.day, "D"),
    "timestamps": NEW_YEAR + pd.to_timedelta((3600 * (FEW.day + JITTER)).round(), "s"),
    "a night when clocks go back": pd.Timestamp("2024-10-27", tz="Europe/London")
    + pd.to_timedelta(10 * FEW.day, "min"),
    "floats": FEW.day + JITTER - 10,
    "coarse floats": (1e6 + FEW.day / 16).astype("float32"),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_each_kind_of_time(times):
    rows = histories(FEW.assign(day=times)).sample(seed=0)
    assert_are_histories(rows)
    assert rows.day.dtype.kind == times.dtype.kind
    assert len(rows) / rows.who.nunique() == pytest.approx(len(FEW) / PEOPLE, rel=0.05)
    assert abs(rows.day.median() - times.median()) < 0.1 * (times.max() - times.min())


def test_dates_in_a_file_keep_their_spelling_and_their_bounds():
    cells = FEW.assign(day=TIMES["dates"].dt.strftime("%d/%m/%Y")).to_dict("list")
    day = field("day", "date", minimum="05/01/2024", maximum="25/01/2024") | {"format": "%d/%m/%Y"}
    rows = written(histories(cells, schema=schema(day)))
    rows["day"] = pd.to_datetime(rows.day, format="%d/%m/%Y")
    assert_are_histories(rows)
    assert rows.day.between("2024-01-05", "2024-01-25").all()


def test_enumerated_times_go_by_value_not_by_their_place_in_the_list():
    months = np.array([0, 0.5, 6, 12, 24])[FEW.groupby("who").cumcount()]
    declared = schema(field("day", "number", enum=[12, 0, 24, 0.5, 6]))
    rows = histories(FEW.assign(day=months), schema=declared).sample(seed=0)
    assert_are_histories(rows)
    assert shares(rows.day) == pytest.approx(shares(pd.Series(months)), abs=0.03)


def test_times_too_close_for_their_type_are_never_given_twice():
    real = FEW.assign(day=np.where(FEW.index % 3, FEW.day / 1000, 2e15 + 8 * FEW.day))
    assert_are_histories(histories(real).sample(seed=0))


def test_people_with_one_row_each():
    fitted = histories(FEW.drop_duplicates("who"))
    assert fitted.receipt.method == "timeautodiff"
    assert fitted.sample().who.is_unique
    assert "cut short" not in notes(fitted)


def test_a_constant_time_leaves_one_row_each_and_says_so():
    fitted = histories(FEW.assign(day=7))
    rows = fitted.sample()
    assert rows.who.is_unique
    assert set(rows.day) == {7}
    assert "cut short at 1 row, and about 80% of people have more" in notes(fitted)
    assert "a later 'day'" in notes(fitted)


@pytest.mark.parametrize(
    ("length", "cap", "kept", "words"),
    [(64, None, 64, None), (70, 100, 64, "No history"), (70, 3, 3, "--max-rows-per-person")],
)
def test_long_histories_are_cut_short_and_the_receipt_says_so(length, cap, kept, words):
    who, step = np.divmod(np.arange(100 * length), length)
    real = pd.DataFrame({"who": who, "day": step + who % 10, "luck": step % 2})
    fitted = histories(real, method={"warm_start": 1}, max_rows_per_person=cap)
    rows = fitted.sample(10 * kept)
    assert_are_histories(rows)
    assert set(rows.groupby("who").size()) == {kept}
    if words is None:
        assert "cut short" not in notes(fitted)
    else:
        assert f"cut short at {kept} rows, and about 100% of people" in notes(fitted)
        assert words in notes(fitted)


@pytest.mark.parametrize(
    ("count", "epsilon"), [(0, 1), (1, math.inf), (9, math.inf), (9, 1), (5000, 0.001), (5000, 0.1)]
)
def test_a_tiny_table_or_epsilon_gives_histories_or_says_why_not(count, epsilon):
    declared = schema(
        field("day", "integer", minimum=0, maximum=40), field("sex", "string", enum=["F", "M"])
    )
    fitted = histories(FEW[:count], epsilon, schema=declared)
    assert_are_histories(fitted.sample(200))
    assert ("not histories" in notes(fitted)) == (fitted.receipt.method != "timeautodiff")


def test_an_undeclared_time_that_turns_out_to_be_words_gives_single_rows():
    fitted = histories(FEW.assign(day=np.where(FEW.day < 9, "early", "late")))
    assert "single rows, not histories: 'day'" in notes(fitted)
    assert fitted.sample().who.is_unique


def test_rules_hold_without_moving_a_time_or_a_fixed_column():
    joined = FEW.groupby("who").day.transform("min") - 1
    real = FEW.assign(
        left=FEW.day + FEW.luck,
        ward=np.where(FEW.sex == "F", "A", np.where(FEW.luck > 0, "B", "C")),
        joined=joined,
        prize=np.where(FEW.luck == 2, "gold", None),
    )
    allowed = [["F", "A"], ["M", "B"], ["M", "C"]]
    rules = [
        {"type": "notAfter", "columns": ["day", "left"]},
        {"type": "emptyUnless", "columns": ["prize", "luck"], "values": [2]},
        {"type": "combinations", "columns": ["sex", "ward"], "allowed": allowed},
    ]
    rows = histories(real, schema=schema(rules=rules)).sample(seed=0)
    assert_are_histories(rows)
    assert (rows.day <= rows.left).all()
    assert set(rows.luck[rows.prize.notna()]) == {2}
    assert set(rows.sex + rows.ward) == {"FA", "MB", "MC"}
    assert (rows.groupby("who")[["sex", "joined"]].nunique() == 1).all(axis=None)


def test_windows_of_one_long_series_as_the_docs_give_them():
    times = pd.date_range(NEW_YEAR, periods=400 * 6, freq="4h")
    series = pd.DataFrame({"time": times, "load": np.where(times.hour < 8, "low", "high")})
    series["day"] = series["time"].dt.strftime("%Y-%m-%d")
    series["hour"] = series["time"].dt.hour
    fitted = histories(series.drop(columns="time"), person="day", time="hour")
    days = fitted.sample()
    assert fitted.receipt.unit == "person:day"
    assert_are_histories(days, "day", "hour")
    assert days.hour.tolist() == series.hour.tolist()


def test_the_command_line(tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    FEW.to_csv("real.csv", index=False)
    usual = "synthesize real.csv --epsilon 10 --time day --set steps=2 --out out.csv"
    code, _, error = run(usual)
    assert code == 2
    assert "--time needs --person" in error
    code, out, error = run(f"{usual} --person who --rows 501 --model m.dpsynth --json")
    assert code == 0, error
    assert '"timeautodiff"' in json.dumps(json.loads(out))
    assert run("sample m.dpsynth --rows 77 --out more.csv")[0] == 0
    for name, count in {"out.csv": 501, "more.csv": 77}.items():
        rows = pd.read_csv(name)
        assert len(rows) == count > rows.who.nunique()
        assert_are_histories(rows)


BACKWARD = {"type": "notAfter", "columns": ["luck", "day"]}
REFUSALS = {
    "no person": ({}, {"person": None}, "one long series.*window"),
    "person none": ({}, {"person": "none"}, "--time needs --person"),
    "no time": ({"method": "timeautodiff"}, {"time": None}, "Give it --person and --time"),
    "another method": ({"method": "ctgan"}, {}, "Only timeautodiff"),
    "pate": ({"privacy": "pate"}, {}, "only under dpsgd"),
    "a row model's setting": ({"settings": {"variant": "tab"}}, {}, "no setting 'variant'"),
    "a string": ({}, {"schema": schema(field("day", "string"))}, "must hold numbers, dates"),
    "a misspelt time": ({}, {"time": "dya"}, "--time names"),
    "the person as the time": ({}, {"time": "who"}, "both the person and the time"),
    "a time that follows": ({}, {"schema": schema(rules=[BACKWARD])}, "follow another column"),
}


@pytest.mark.parametrize(("method", "options", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_mistake_is_refused_before_the_charge(method, options, words, ledger_path):
    with pytest.raises(InputError, match=words):
        Synthesizer(epsilon=1, **method).fit(FEW, **{"person": "who", "time": "day"} | options)
    assert not ledger_path.exists()
