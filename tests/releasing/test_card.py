"""The card says what a reviewer needs, and nothing that is private."""

import hashlib
import json
import re
from base64 import b64decode

import pytest

from dpsynth import Ledger
from dpsynth.releasing.folder import MANIFEST
from tests import browser
from tests.postgres import SECRET, USER
from tests.releasing.attempts import LOOSE, SCHEMA, stays, tamper

STAYS = stays(3571)
HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}"


def read_card(outcome):
    text = (outcome.folder / "card.json").read_text("utf-8")
    return json.loads(text, parse_constant=pytest.fail)


def all_but_the_rows(folder):
    """With the manifest's statement decoded."""
    statement = b64decode(json.loads((folder / MANIFEST).read_bytes())["payload"]).decode()
    names = ("card.json", "card.html", "policy.toml")
    return statement + "".join((folder / name).read_text("utf-8") for name in names)


def test_it_holds_no_true_count_and_no_hash_of_the_table(attempt, monkeypatch, tmp_path):
    counts = [len(STAYS)]

    def count(synthetic, members):
        counts.extend([len(members), len(STAYS) - len(members)])
        return synthetic

    tamper(monkeypatch, count)
    STAYS.to_csv(real := tmp_path / "confidential-stays.csv", index=False)
    outcome = attempt(real, LOOSE)
    text = all_but_the_rows(outcome.folder)
    numbers = {number.replace(",", "") for number in re.findall(r"\b\d[\d,.]*\b", text)}
    assert str(read_card(outcome)["synthetic_rows"]) in numbers
    assert not numbers & set(map(str, counts))
    published = {hashlib.sha256(path.read_bytes()).hexdigest() for path in outcome.folder.iterdir()}
    assert set(re.findall("[0-9a-f]{32,}", text)) - published == {Ledger().verify().head}
    assert real.stem not in text
    assert str(tmp_path) not in text


def test_it_tells_the_dataset_s_whole_history(attempt, tmp_path):
    Ledger().set_budget("stays", 4)
    attempt(STAYS, "accuracy.max_two_way_error = 0.001", dataset="stays", epsilon=3)
    Ledger().set_budget("stays", float("inf"))
    Ledger().set_budget("admissions", float("inf"))
    Ledger().merge("stays", "admissions")
    outcome = attempt(STAYS, LOOSE, dataset="stays", schema=SCHEMA, audit=tmp_path / "audit.json")
    card = read_card(outcome)
    assert [entry["verdict"] or entry["kind"] for entry in card["spend"]["entries"]] == [
        *("budget", "charge", "fail", "budget", "budget", "merge", "charge", "audit", "pass")
    ]
    assert card["guarantee"]["epsilon"] == 4 < card["spend"]["spent_epsilon"] < 7
    assert card["spend"]["cap_raises"] == [{"from": 4, "to": "inf"}]
    assert sum(card["method"]["budget_shares"].values()) == pytest.approx(1)
    hazards = {hazard["name"]: hazard for hazard in card["hazards"]}
    assert "1 audit without noise" in hazards["Nothing is tuned on the private data"]["reason"]
    assert hazards["Noise does not harm small groups"]["status"] == "not met"
    assert hazards["The unit is a whole person"]["status"] == "the organisation's job"
    assert "Cap raised" in (outcome.folder / "card.html").read_text("utf-8")


@pytest.mark.parametrize("size", [browser.DESKTOP, browser.PHONE], ids=["desktop", "phone"])
def test_in_a_browser_it_fits_and_hostile_names_stay_text(attempt, size):
    long = "w" * 90
    real = STAYS.rename(columns={"age": HOSTILE, "cost": long}).assign(**{"<b>who": STAYS.index})
    policy = f"""{LOOSE}
    statistics = [{{ name = '<i>{long}', mean = '{HOSTILE}', max_error = 50 }}]
    prediction = {{ target = '{long}', within = 900, min_accuracy = 0.1 }}
    scope.forbidden_columns = ['<u>']
    card.curator = '</td><iframe src=x>{long}'
    """
    outcome = attempt(real, policy, dataset="</title><video src=x>", person="<b>who")
    seen = browser.measure_columns((outcome.folder / "card.html").read_text("utf-8"), size)
    assert not {"script", "img", "iframe", "video", "u"} & set(seen["tags"])
    assert not {"src", "onerror"} & set(seen["attributes"])
    for text in (HOSTILE, "<b>who", "<i>w", "<u>", "</td><iframe", "</title><video"):
        assert text in seen["text"]
    assert "This release met its policy" in seen["first_screen"]
    assert (seen["requests"], seen["overflow"] <= 0) == ([], True)


def test_nothing_of_a_ledger_s_url_reaches_it(attempt, postgres):
    outcome = attempt(STAYS, LOOSE, ledger=postgres.location)
    text = all_but_the_rows(outcome.folder) + repr(outcome)
    assert Ledger(postgres.location).verify().head in text
    assert not [part for part in (SECRET, f"{USER}:", "127.0.0.1") if part in text]
