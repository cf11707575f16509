import pandas as pd

import dpsynth
from accounting import Ledger
from dpsynth import simulated
from tests.releasing.attempts import fix_noise


def test_the_demo_releases_again_and_again_on_a_ledger_and_key_of_its_own(
    run, folder, ledger_path, default_key, monkeypatch
):
    fix_noise(monkeypatch)
    patients = simulated.patients
    monkeypatch.setattr(simulated, "patients", lambda seed: patients(12_000, seed))
    ledger, tables = Ledger("demo/ledger.sqlite"), []
    for name in ("release", "release-2"):
        result = run("demo")
        assert result.code == 0, result.err
        assert "Smokers among COPD patients" in result.err
        card, audit = (folder / line.split()[-1] for line in result.out.splitlines()[-2:])
        assert card == folder / "demo" / name / "card.html"
        assert "confidential" in audit.read_text("utf-8").lower()
        finding = dpsynth.verify(card.parent)
        assert finding.ok
        assert finding.releaser != default_key.public
        tables.append(pd.read_csv("demo/patients.csv"))
        assert list(pd.read_csv(card.parent / "synthetic.csv")) == list(tables[-1])
        for account in ledger.accounts():  # as if it had been run until nothing was left
            ledger.set_budget(account.name, 2.001)
    assert [account.spent_epsilon for account in ledger.accounts()] == [2, 2]
    assert not tables[0].equals(tables[1])
    assert run("sample demo/model.dpsynth --rows 5 --out more.csv").code == 0
    assert not ledger_path.exists()


def test_the_template_comes_from_the_header_alone_and_is_a_usable_schema(run, synthesize, folder):
    template = run("schema real.csv")
    pd.read_csv("real.csv").head(1).to_csv("short.csv", index=False)
    assert run("schema short.csv").json == template.json
    assert [field["name"] for field in template.json["fields"]] == list(pd.read_csv("real.csv"))
    (folder / "template.json").write_text(template.out)
    assert synthesize("--schema template.json").code == 0
