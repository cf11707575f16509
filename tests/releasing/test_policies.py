"""A policy is read strictly, and whatever needs no data is settled before any charge."""

import math
from pathlib import Path

import pytest

import dpsynth
from dpsynth import BudgetExceededError, InputError, Ledger, simulated
from dpsynth.fit.config import FitConfig
from dpsynth.releasing.policy import load_policy
from tests.releasing.attempts import BRIEF, LOOSE, SCHEMA, stays, unmet

EXAMPLES = Path(__file__).parents[2] / "examples" / "policies"
STAYS = stays(1500)


def statistic(text):
    return f"statistics = [{{ name = 's', max_error = 1, {text} }}]"


def history():
    return [(e.kind, e.verdict) for account in Ledger().accounts() for e in account.entries]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (
            "budget.max_epsilonn = 1",
            "no such key as budget.max_epsilonn. Did you mean max_epsilon?",
        ),
        ("privacyy.max_copy_excess = 0.1", "Did you mean privacy?"),
        ("max_epsilon = 1", "max_epsilon is in the wrong section"),
        ("privacy.max_epsilon = 1", "privacy.max_epsilon is in the wrong section"),
        ("budget = 1", "budget: Input should be"),
        ("[[budget]]", "budget: Input should be"),
        ("budget.max_epsilon = '1'", "budget.max_epsilon: Input should be a valid number"),
        ("budget.max_epsilon = true", "budget.max_epsilon: Input should be a valid number"),
        ("budget.max_epsilon = inf", "finite"),
        ("budget.max_epsilon = nan", "finite"),
        ("budget.max_epsilon = 0", "greater than 0"),
        ("privacy.max_copy_excess = 5", "less than or equal to 1"),
        ("scope.unit = 'people'", "scope.unit"),
        ("scope.methods = []", "scope.methods"),
        ("scope.forbidden_columns = 'ssn'", "valid list"),
        ("approvals.required = 1.5", "valid integer"),
        ("approvals.keys = ['ed25519:nonsense']", "public key"),
        ("[budget]\n[budget]", "not valid TOML"),
        ("prediction.target = 'age'", "prediction.min_accuracy: Field required"),
        (statistic("where = {}"), "statistics.1: give either mean or share"),
        (statistic("mean = 'age', share = { age = 1 }"), "give either mean or share"),
        (statistic("share.age.mn = 1"), "statistics.1.share.age.mn. Did you mean min?"),
        (statistic("share.age = {}"), "statistics.1.share.age: give min, max or both"),
        (statistic("share.age = { min = 2, max = 1 }"), "min is above max"),
        (statistic("share.age = [1, 2]"), "statistics.1.share.age: give one value"),
        ("[[statistics]]\nname = 's'\nmean = 'age'\nmax_error = 1\n" * 2, "the same name"),
        (statistic("mean = 'agee'"), "names the column 'agee'"),
        (statistic("mean = ''"), "names the column ''"),
        (statistic("mean = 'age', where.wards = 'east'"), "names the column 'wards'"),
        ("prediction = { target = 'smokes', min_accuracy = 0.5 }", "names the column 'smokes'"),
        (statistic("share.ward = 'esat'"), "'esat' is not among the labels of 'ward'"),
        (statistic("mean = 'smoker'"), "no range and no mean"),
        (statistic("share.ward.min = 1"), "no range and no mean"),
        (statistic("share.admitted.min = 'June'"), "'June' is no date"),
        (statistic("share.smoker = 'maybe'"), "'maybe' is no boolean"),
        (statistic("mean = 'patient_id'"), "an identifier"),
    ],
)
def test_a_faulty_policy_is_refused_for_free(attempt, policy, message):
    with pytest.raises(InputError) as refusal:
        attempt(STAYS[:9].assign(patient_id=range(9)), policy, schema=SCHEMA)
    assert message in str(refusal.value)
    assert history() == []


def test_a_policy_saved_on_windows(tmp_path):
    (path := tmp_path / "p.toml").write_bytes(b"\xef\xbb\xbf[budget]\r\nmax_epsilon = 1\r\n")
    policy, built_in = load_policy(path), load_policy(None)
    assert (policy.budget.max_epsilon, policy.privacy) == (1, built_in.privacy)
    path.write_text("[budget]", encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        load_policy(path)
    with pytest.raises(InputError, match="Cannot read the policy"):
        load_policy(tmp_path)


def test_a_secret_key_pasted_into_a_policy_is_not_repeated(attempt, default_key):
    secret = default_key.path.read_text()
    with pytest.raises(InputError) as refusal:
        attempt(STAYS, f"approvals.keys = ['''{secret}''']")
    assert max(secret.splitlines(), key=len) not in str(refusal.value)


@pytest.mark.parametrize(
    ("policy", "names"),
    [
        ("budget.max_epsilon = 3.99", ["epsilon"]),
        ("budget.max_total_epsilon = 3.99", ["total epsilon"]),
        ("budget.max_delta = 1e-7", ["delta"]),
        ("scope.unit = 'person'", ["privacy unit"]),
        ("scope.methods = ['*gan']", ["method"]),
        ("scope.forbidden_columns = ['SMOK*']", ["forbidden columns"]),
        ("approvals = { required = 1, keys = ['OWN'] }", ["approvals"]),
    ],
)
def test_a_criterion_that_needs_no_data_refuses_before_any_charge(
    attempt, default_key, tmp_path, policy, names
):
    audit = tmp_path / "audit.html"
    outcome = attempt(STAYS, policy.replace("OWN", default_key.public), audit=audit)
    assert unmet(outcome) == dict.fromkeys(names, "fail")
    assert (outcome.verdict, outcome.charged, outcome.spent_epsilon) == ("fail", False, 0)
    assert history() == [("release", "fail")]
    assert not audit.exists()
    assert not (tmp_path / "out").exists()


def test_limits_that_are_just_met_pass(attempt):
    policy = LOOSE + "budget = { max_epsilon = 4, max_total_epsilon = 4, max_delta = 1e-6 }\n"
    policy += "scope = { unit = 'person:who', forbidden_columns = ['ag?', '[a]ge', 'smoke'] }"
    assert unmet(attempt(STAYS.assign(who=range(len(STAYS))), policy, person="who")) == {}


def test_no_privacy_never_passes(attempt):
    Ledger().set_budget("stays", math.inf)
    policy = "budget = { max_epsilon = 1e308, max_total_epsilon = 1e308 }"
    outcome = attempt(STAYS, policy, epsilon=math.inf, dataset="stays")
    assert (outcome.verdict, outcome.charged) == ("fail", False)


def test_every_attempt_is_in_the_ledger(attempt):
    Ledger().set_budget("stays", 7)
    attempt(STAYS[:20], dataset="stays", epsilon=0.1)
    attempt(STAYS, "accuracy.max_two_way_error = 0.001", dataset="stays")
    attempt(STAYS, "budget.max_total_epsilon = 5", dataset="stays")
    attempt(STAYS, LOOSE, dataset="stays")
    with pytest.raises(BudgetExceededError):
        attempt(STAYS, dataset="stays", out=Ledger().location + ".out")
    assert [verdict or kind for kind, verdict in history()] == [
        *("budget", "charge", "inconclusive", "charge", "fail"),
        *("fail", "charge", "pass", "over budget"),
    ]


def test_the_policy_s_total_holds_when_another_fit_slips_in(attempt, monkeypatch):
    open_session = FitConfig.open_session

    def overtaken(config, **options):
        open_session(config)
        return open_session(config, **options)

    monkeypatch.setattr(FitConfig, "open_session", overtaken)
    with pytest.raises(BudgetExceededError):
        attempt(STAYS, "budget.max_total_epsilon = 5")
    assert history() == [("charge", None), ("release", "over budget")]


@pytest.mark.parametrize("dataset", [None, "stays"])
def test_a_refusal_does_not_make_later_fits_demand_a_dataset(attempt, dataset):
    refused = attempt(STAYS, "budget.max_epsilon = 1", dataset=dataset)
    for table in (STAYS, STAYS.add_prefix("other_")):
        dpsynth.Synthesizer(epsilon=1).prepare(table).open_session()
    assert Ledger().account(refused.dataset).spent_epsilon == 1


def test_nor_does_removing_the_forbidden_column_as_advised(attempt):
    attempt(STAYS, "scope.forbidden_columns = ['cost']")
    dpsynth.Synthesizer(epsilon=1, settings=BRIEF).prepare(
        STAYS.drop(columns="cost")
    ).open_session()


@pytest.mark.parametrize(("name", "approvals"), [("internal", 0), ("strict", 2)])
def test_the_example_policies_pass_on_the_demo_s_patients(
    attempt, tmp_path, default_key, name, approvals
):
    policy = (EXAMPLES / f"{name}.toml").read_text("utf-8")
    outcome = attempt(
        simulated.patients(), policy, schema=simulated.SCHEMA, epsilon=2, settings=None
    )
    assert unmet(outcome) == {}
    assert (outcome.folder / "policy.toml").read_text("utf-8") == policy
    keys = [dpsynth.keygen(tmp_path / f"{at}.key") for at in range(approvals)]
    trust = [key.public for key in (default_key, *keys)]
    for key in keys:
        assert not dpsynth.verify(outcome.folder, trust).ok
        dpsynth.approve(outcome.folder, key)
    assert dpsynth.verify(outcome.folder, trust).ok


def test_an_empty_file_is_not_taken_for_the_built_in_policy(attempt):
    with pytest.raises(InputError, match="is empty"):
        attempt(STAYS, "# the export failed\n")


def test_a_hard_space_does_not_let_a_forbidden_column_through(attempt):
    outcome = attempt(
        STAYS.assign(**{"birth date": 1}), 'scope.forbidden_columns = ["Birth\xa0date"]'
    )
    assert (outcome.verdict, outcome.charged) == ("fail", False)
