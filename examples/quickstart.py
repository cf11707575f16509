"""Spend a budget on a table, keep the model, and see the ledger refuse an overspend."""

import tempfile
from pathlib import Path

import dpsynth
from dpsynth import simulated

patients = simulated.patients(10_000).to_pandas()

with tempfile.TemporaryDirectory() as scratch:
    # A real project leaves `ledger` out, or points everyone at the same one.
    ledger = dpsynth.Ledger(Path(scratch, "ledger.sqlite"))
    ledger.set_budget("patients", epsilon=2.5)

    model = dpsynth.Synthesizer(epsilon=2.0).fit(
        patients, schema=simulated.SCHEMA, dataset="patients", ledger=ledger, target="readmitted"
    )
    print(model.sample(5))
    print(model.receipt.odds)

    model.save(Path(scratch, "patients.dpsynth"))
    smokers = dpsynth.load(Path(scratch, "patients.dpsynth")).sample(1000, where={"smoker": True})
    print(smokers.diagnosis.value_counts(normalize=True))

    try:
        dpsynth.synthesize(patients, epsilon=2.0, dataset="patients", ledger=ledger)
    except dpsynth.BudgetExceededError as refusal:
        print(refusal)
