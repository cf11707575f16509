"""The report says what was found, in words and on a page that a browser shows as it should."""

import errno
import html
import json
import re
import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest

from audits import AuditError, audit
from audits.attacks.membership import Ceiling
from audits.report import charts, rendering
from tests import browser

HOSTILE = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "</style></svg><a href=x>{{ 7 * 7 }}",
    "W" * 5000,
    "\u202eright to left\x1b[2J",
]
ACTIVE_TAGS = {"script", "img", "a", "iframe", "object", "embed", "form", "foreignObject"}


def people(count, seed):
    random = np.random.default_rng(seed)
    age = random.integers(18, 90, count)
    return pd.DataFrame(
        {
            "age": age,
            "pay": random.lognormal(10, 1, count) + 300 * age,
            "height": random.normal(170, 9, count),
            "weight": random.normal(90, 9, count) - age / 3,
            "joined": pd.to_datetime(random.integers(1.42e9, 1.7e9, count), unit="s"),
            "town": random.choice(list("abcdef"), count, p=[0.4, 0.3, 0.14, 0.1, 0.03, 0.03]),
            "job": random.choice(list("ghijklmnop"), count),
            "retired": age + random.normal(0, 5, count) > 65,
        }
    )


REAL, HOLDOUT, FRESH = (people(2000, seed) for seed in range(3))
COPIED = pd.concat([FRESH, REAL[:200]])
CEILING = Ceiling.of_gaussian(1, 1e-6)


@pytest.fixture(scope="module")
def clean():
    return audit(REAL, HOLDOUT, FRESH, target="retired", ceiling=CEILING)


@pytest.fixture(scope="module")
def leaky():
    return audit(REAL, HOLDOUT, COPIED, target="pay", ceiling=CEILING)


@pytest.fixture(scope="module")
def inconclusive():
    return audit(REAL, HOLDOUT[:30], FRESH)


@pytest.fixture(scope="module")
def hostile():
    def table(seed):
        random = np.random.default_rng(seed)
        shares = [0.6, 0.28, 0.04, 0.04, 0.04]
        columns = {name: random.choice(HOSTILE, 1000, p=shares) for name in HOSTILE[:4]}
        columns[HOSTILE[4]] = random.normal(seed == 1, size=1000)
        columns["<img src=number>"] = random.normal(size=1000)
        columns["<img src=person>"] = [f"{seed}-{at}" for at in range(1000)]
        return pd.DataFrame(columns)

    return audit(*map(table, range(3)), target=HOSTILE[1], person="<img src=person>")


def words(report):
    return " ".join(report.findings)


def with_membership(report, **changes):
    return replace(report, membership=replace(report.membership, **changes))


def test_a_clean_table_gets_its_limits_with_its_verdict(clean):
    assert clean.findings[0].startswith("No leak found.")
    assert "within the stated ε = 1" in words(clean)
    assert f"Copies of {rendering.percent(clean.smallest_visible_leak)} of members" in words(clean)
    assert "No synthetic row equals a training row" in words(clean)
    assert f"“retired” scores {clean.utility.synthetic:.3f} (AUC)" in words(clean)


def test_a_leak_leads_with_the_broken_guarantee_and_the_copies(leaky):
    verdict, guarantee, copies, *_ = leaky.findings
    assert verdict.startswith("Leak detected.")
    assert guarantee.startswith("The stated guarantee of ε = 1 is broken.")
    assert copies.startswith("200 synthetic rows equal a training row.")


def test_a_faint_signal_is_sized_and_set_against_the_guarantee(clean):
    faint = replace(clean, verdict="faint signal", signs=["marginal ratio"], p_value=1e-4)
    faint = with_membership(faint, auc=0.525, ceiling=Ceiling.of_gaussian(4, 1e-6))
    assert re.match(r"A faint signal.*once in 10,000 .*52\.5%.*ε = 4 allows", faint.findings[0])
    assert "An honest model can show a faint signal" in words(faint)


def test_an_attack_above_the_ceiling_is_not_called_within_the_guarantee(leaky):
    report = with_membership(leaky, epsilon_lower_bound=0.9)
    assert report.findings[1].startswith("The stated ε = 1 is in doubt.")


def test_a_bound_above_epsilon_is_only_a_doubt_where_no_test_fired(clean):
    report = with_membership(clean, epsilon_lower_bound=1.1)
    assert report.findings[1].startswith("The stated ε = 1 is in doubt.")


def test_copies_are_not_excused_by_a_large_epsilon(leaky):
    report = with_membership(leaky, ceiling=Ceiling.of_any(15, 1e-6))
    assert "within" not in words(report)
    assert "does not explain the copies" in words(report)


def test_too_few_held_back_says_what_would_settle_it(inconclusive):
    assert re.match(r"Inconclusive\..*30 people.*hold back more", inconclusive.findings[0])
    assert "No guarantee was stated" in words(inconclusive)


def test_many_copies_are_pointed_out_even_where_the_test_is_too_weak(inconclusive):
    report = replace(inconclusive, copies=replace(inconclusive.copies, synthetic_rows=100))
    assert "look at those rows" in words(report)


def test_an_uneven_split_voids_the_bound_on_epsilon(leaky):
    report = replace(leaky, holdout_differs_in=["age"])
    assert "the split is in doubt" in report.findings[0]
    assert re.search("“age”.*lower bound on ε is invalid", report.findings[1])
    assert "broken" not in words(report)
    assert "at least" not in words(report)


def test_swapped_tables_are_named_as_a_cause():
    shifted = FRESH.assign(age=FRESH.age + 15)
    report = audit(shifted, HOLDOUT, pd.concat([REAL, shifted[:200]]))
    assert re.match(r"Leak detected, but .*swapping the real and the synthetic", report.findings[0])


def test_repeated_identifiers_are_not_blamed_on_rows():
    real, holdout = (
        frame[:300].assign(email=[f"{side}{at}@example.org" for at in range(300)])
        for side, frame in (("a", REAL), ("b", HOLDOUT))
    )
    report = audit(real, holdout, FRESH[:300].assign(email=real.email))
    assert report.findings[1].startswith("Real identifiers appear")
    assert "No synthetic row equals" in words(report)


@pytest.mark.parametrize("name", ["clean", "leaky", "inconclusive"])
def test_both_forms_hold_the_findings_and_vouch_for_nothing(name, request, tmp_path):
    report = request.getfixturevalue(name)
    report.to_json(tmp_path / "audit.json")
    report.to_html(tmp_path / "audit.html")
    stored, page = ((tmp_path / f"audit.{end}").read_text("utf-8") for end in ("json", "html"))
    assert json.loads(stored)["findings"] == report.findings
    assert not re.search(r"\bsafe|anonym|complian", stored + page, re.IGNORECASE)
    assert (tmp_path / "audit.html").stat().st_mode & 0o077 == 0
    assert report.verdict in repr(report)
    assert len(repr(report)) < 120


@pytest.mark.parametrize(
    ("form", "name", "problem"),
    [
        ("html", "nodir/a.html", "folder of .*a.html does not exist"),
        ("json", "nodir/a.json", "folder of .*a.json does not exist"),
        ("html", "train.csv/a.html", "Cannot write .*a.html"),
        ("html", "", "is a folder"),
        ("html", "train.csv", "no .html file"),
        ("html", "x.json", "no .html file"),
        ("html", "link.html", "no .html file"),
        ("json", "train.csv", "no .json file"),
    ],
)
def test_a_bad_path_is_explained_and_harms_nothing(clean, tmp_path, form, name, problem):
    for kept in ("train.csv", "x.json"):
        (tmp_path / kept).write_text("kept")
    (tmp_path / "link.html").symlink_to("train.csv")
    with pytest.raises(AuditError, match=problem):
        getattr(clean, f"to_{form}")(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == 3 * ["kept"]


def test_a_new_file_may_have_any_name_and_an_old_report_is_replaced(clean, tmp_path):
    (tmp_path / "old.HTM").write_text("old")
    for path in (tmp_path / "new.txt", tmp_path / "old.HTM"):
        clean.to_html(path)
        assert path.read_text("utf-8") == clean.html()
        assert path.stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_the_old_report(clean, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(AuditError, match=r"Cannot write .*a\.json: No space"):
        clean.to_json(tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "columns",
    [
        {"only": [1.5, 2.5, 4.0]},
        {"constant": [7, 7, 7], "label": ["a", "a", "a"]},
        {"empty": [np.nan] * 3, "none": [None] * 3, "never": pd.to_datetime([None] * 3)},
        {"huge": [-1e99, 0, 1e99], "tiny": [1e-300, 2e-300, 3e-300], "far": [1e18] * 3},
        {"": pd.to_datetime(["2020-01-01"] * 3), " ": ["", " ", None]},
    ],
    ids=lambda columns: "-".join(columns),
)
@pytest.mark.parametrize("rows", [1, 3])
def test_odd_tables_render(columns, rows):
    frame = pd.DataFrame(columns)[:rows]
    page = audit(frame, frame, frame, target=frame.columns[0]).html()
    assert "Inconclusive" in page
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_a_wide_table_shows_its_worst_columns_and_stays_small(clean):
    columns = [replace(clean.fidelity.columns[1], name=f"gene {at}") for at in range(2000)]
    columns[1500] = replace(columns[1500], jensen_shannon=0.9)
    page = replace(clean, fidelity=replace(clean.fidelity, columns=columns)).html()
    assert "gene 1500" in page
    assert "least faithful of 2,000 columns" in page
    assert len(page) < 200_000


def texts_of(chart):
    return [html.unescape(text) for text in re.findall("<text[^>]*>([^<]*)", chart)]


@pytest.mark.parametrize(
    ("start", "end", "labels"),
    [
        ("2014-06-01", "2023-01-01", {"2016", "2020"}),
        ("1969-11-20", "1970-02-10", {"Dec", "1970", "Feb"}),
        ("2020-03-01", "2020-03-03 12:00", {"02", "03", "2020-Mar"}),
        ("2020-03-01 08:10", "2020-03-01 10:20", {"09:00", "10:00", "2020-Mar-01"}),
        ("2020-03-01", "2020-03-01", {"2020-Mar-01 00:00"}),
        ("-0100-01-01", "10500-01-01", {"4001", "8001"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_times_are_marked_as_dates(start, end, labels):
    edges = np.array([start, end], "datetime64[s]").astype(float).tolist()
    series = [charts.Series("real", charts.steps(edges, [1]), "real")]
    x, y = charts.Axis(*edges, kind="time"), charts.Axis(0, 1)
    assert labels <= set(texts_of(charts.line_chart(series, x, y, "Times", (250, 120))))


@pytest.mark.filterwarnings("error")
def test_names_in_a_chart_stay_text():
    names = ["$a$ & $\\b^$", "年齢 🙂", "नाम", '<g id="a">', "\uffff"]
    chart = charts.heat_map(np.eye(5), names, "<Real>", 360)
    shown = [text.split("\u200e")[0] for text in texts_of(chart)[1::2]]
    assert shown == [*names[:4], "\ufffd"]
    assert 'role="img" aria-label="&lt;Real&gt;"' in chart


def test_a_page_neither_follows_nor_changes_the_user_s_matplotlib_settings(clean):
    usual = clean.html()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "red"}):
        before = matplotlib.rcParams.copy()
        assert clean.html() == usual
        assert dict.items(matplotlib.rcParams) == dict.items(before)


@pytest.mark.parametrize("backend", ["pdf", "module://matplotlib_inline.backend_inline"])
def test_only_drawing_loads_matplotlib_and_every_process_draws_alike(backend, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", backend)
    script = """
import os, sys
from audits.report.page import heat_key
assert "matplotlib" not in sys.modules
print(ascii(str(heat_key())))
assert "matplotlib.pyplot" not in sys.modules
assert os.environ["MPLBACKEND"] != "pdf" or sys.modules["matplotlib"].get_backend() == "pdf"
"""
    drawn = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert drawn.stdout.decode().strip() == ascii(str(charts.heat_key()))


def test_shares_read_as_they_are():
    shares = [None, 0, 1e-6, 0.001, 0.1, 0.525, 1]
    assert list(map(rendering.percent, shares)) == [
        "–",
        "0%",
        "<0.01%",
        "0.1%",
        "10%",
        "52.5%",
        "100%",
    ]


@pytest.mark.parametrize("size", [browser.DESKTOP, browser.PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("name", ["clean", "leaky", "inconclusive"])
def test_the_first_screen_has_the_verdict_and_nothing_overflows(name, size, request):
    report = request.getfixturevalue(name)
    seen = browser.measure_columns(report.html(), size)
    assert "Confidential" in seen["first_screen"]
    first_screen, text = (" ".join(seen[key].split()) for key in ("first_screen", "text"))
    assert report.findings[0].replace(". ", " ", 1) in first_screen
    assert all(finding.replace(". ", " ", 1) in text for finding in report.findings)
    assert "2020" in text  # the time column's axis
    assert seen["overflow"] <= 0
    assert seen["scrolling"] == seen["requests"] == []


@pytest.mark.parametrize("size", [browser.DESKTOP, browser.PHONE], ids=["desktop", "phone"])
def test_hostile_names_stay_text_even_without_the_policy(hostile, size):
    page, removed = re.subn(r'<meta http-equiv="Content-Security[^>]*>', "", hostile.html())
    assert removed == 1
    seen = browser.measure_columns(page, size)
    assert all(name in seen["text"] for name in HOSTILE[:3])
    assert not re.search("[\u202e\x1b]", seen["text"] + words(hostile))
    assert not ACTIVE_TAGS & set(seen["tags"])
    # A chart refers only to its own markers and pixels.
    links = re.findall(r'<(?:use|image)\b[^>]*href="([^"]*)', page)
    assert all(link.startswith(("#", "data:image/png;")) for link in links)
    assert not [name for name in seen["attributes"] if name.startswith(("on", "src"))]
    assert seen["overflow"] <= 0
    assert seen["scrolling"] == seen["requests"] == []


def test_the_policy_stops_a_script_that_got_in(clean):
    page = clean.html().replace("</main>", f"{HOSTILE[0]}</main>")
    assert browser.evaluate(page, "document.title") == "Audit of a synthetic table"


def test_the_browser_sees_requests_and_overflow():
    seen = browser.measure_columns(
        '<!DOCTYPE html><img src="picture"><div style="width:3000px">x</div>'
    )
    assert seen["requests"]
    assert seen["overflow"] > 0


def test_it_prints_on_a_few_sheets(leaky, tmp_path):
    assert 4 <= browser.print_to_pdf(leaky.html(), tmp_path / "audit.pdf") <= 10


def test_a_notebook_is_not_restyled(hostile):
    notebook = f'<!DOCTYPE html><meta charset="utf-8">{hostile._repr_html_()}'
    styles, text, framed = browser.evaluate(
        notebook,
        "[document.styleSheets.length, document.body.innerText,"
        " document.querySelector('iframe[sandbox]').srcdoc]",
    )
    assert styles == 0
    assert "Confidential" in text
    assert hostile.findings[0] in text
    assert framed == hostile.html()


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_a_missing_tool_fails_only_where_required(required, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DPSYNTH_REQUIRE_TOOLS", required)
    with pytest.raises(outcome.Exception):
        browser.find_tool("chromium")
