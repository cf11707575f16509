import pandas as pd

from accounting import Ledger
from dpsynth import simulated


def test_the_demo_runs_again_and_again_on_a_ledger_of_its_own(run, ledger_path, monkeypatch):
    patients = simulated.patients
    monkeypatch.setattr(simulated, "patients", lambda seed: patients(2000, seed))
    ledger, tables = Ledger("demo/ledger.sqlite"), []
    for _ in range(2):
        result = run("demo")
        assert result.code == 0
        assert "Smokers among COPD patients" in result.err
        tables.append(pd.read_csv("demo/patients.csv"))
        assert list(pd.read_csv("demo/synthetic.csv")) == list(tables[-1])
        for account in ledger.accounts():  # as if it had been run until nothing was left
            ledger.set_budget(account.name, 1.001)
    assert [account.spent_epsilon for account in ledger.accounts()] == [1, 1]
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
