import json

import pytest

from accounting import Ledger
from dpsynth import keygen
from tests.guarantee.methods import shorten
from tests.releasing.attempts import BRIEF_OPTIONS, LOOSE, fix_noise

INPUTS = {"real.csv", "schema.json", "policy.toml"}
BUILT_IN = "approvals.required = 0"


@pytest.fixture
def release(run, folder, monkeypatch):
    fix_noise(monkeypatch)
    shorten(monkeypatch)

    def release(options="", policy=LOOSE):
        (folder / "policy.toml").write_text(policy)
        usual = "real.csv --schema schema.json --epsilon 4 --out out --policy policy.toml"
        return run(f"release {usual} {BRIEF_OPTIONS} {options}")

    return release


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_a_pass_gives_a_folder_that_verifies_and_is_never_overwritten(release, run, folder):
    outcome = release("--json --rows 900 --model model").json
    assert (outcome["verdict"], outcome["folder"], outcome["spent_epsilon"]) == ("pass", "out", 4)
    assert len((folder / "out" / "synthetic.csv").read_text().splitlines()) == 901
    assert release().code == 2
    assert Ledger().account(outcome["dataset"]).spent_epsilon == 4
    assert run("verify out").code == run("sample model --out more.csv").code == 0


@pytest.mark.parametrize(
    ("options", "policy", "verdict", "advice"),
    [
        ("", "accuracy.max_two_way_error = 0.001", "fail", "two-way error: Use a larger ε"),
        ("--epsilon 0.01", BUILT_IN, "inconclusive", "many more people"),
        ("--epsilon 6", BUILT_IN, "fail", "Nothing was charged"),
        ("--epsilon inf", BUILT_IN, "fail", "Nothing was charged"),
    ],
)
def test_anything_else_exits_4_and_writes_nothing(
    release, folder, options, policy, verdict, advice
):
    result = release(f"--json --model model {options}", policy)
    outcome = json.loads(result.out, parse_constant=pytest.fail)
    assert (result.code, outcome["verdict"], outcome["folder"]) == (4, verdict, None)
    assert advice in result.err
    assert names_in(folder) == INPUTS


def test_a_refusal_is_still_audited_and_the_ledger_notes_the_look(release, folder):
    assert release("--audit audit.json", "accuracy.max_two_way_error = 0.001").code == 4
    assert names_in(folder) == INPUTS | {"audit.json"}
    assert "error" not in json.loads((folder / "audit.json").read_text("utf-8"))
    assert [entry.kind for entry in Ledger().accounts()[0].entries] == [
        "charge",
        "audit",
        "release",
    ]


@pytest.mark.parametrize("required", [0, 2])
def test_a_pass_says_whether_to_approve_it_next(release, required):
    result = release(policy=f"{LOOSE}approvals.required = {required}")
    assert (result.code, "dpsynth approve out --key" in result.err) == (0, bool(required))


def test_going_over_the_cap_exits_3(release, folder):
    Ledger().set_budget("stays", 1)
    assert release("--dataset stays").code == 3
    assert names_in(folder) == INPUTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--audit out/audit.html", "no part of a release"),
        ("--audit link/audit.html", "no part of a release"),
        ("--model out/../out/model", "no part of a release"),
        ("--model out", "no part of a release"),
        ("--ledger out/ledger.sqlite", "no part of a release"),
        ("--model policy.toml", "would overwrite the policy"),
        ("--model own.key", "would overwrite the key"),
        ("--audit audit.txt", "HTML or JSON"),
        ("--key schema.json", "key"),
        ("--key absent.key", "absent.key"),
        ("--rows 99", "fewer than 100 rows"),
        ("--out schema.json", "is a file"),
    ],
)
def test_bad_options_are_refused_for_free(release, folder, monkeypatch, options, message):
    (folder / "out").mkdir()
    (folder / "link").symlink_to("out")
    keygen("own.key")
    monkeypatch.setenv("DPSYNTH_KEY", "own.key")
    result = release(options)
    assert result.code == 2
    assert message in result.err
    assert (names_in(folder / "out"), Ledger().accounts()) == (set(), [])
