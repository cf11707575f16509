"""Protect people who have several rows, with no schema but for two rules."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dpsynth

ROWS = 30_000
random = np.random.default_rng(0)
admitted = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, ROWS), "D")
operated = random.random(ROWS) < 0.3
stays = pd.DataFrame(
    {
        "patient_id": random.integers(100_000, 120_000, ROWS),
        "admitted": admitted,
        "discharged": admitted + pd.to_timedelta(random.poisson(2 + 4 * operated), "D"),
        "operated": operated,
        "theatre": np.where(operated, random.choice(["north", "south"], ROWS), None),
    }
)
rules = [
    {"type": "notAfter", "columns": ["admitted", "discharged"]},
    {"type": "emptyUnless", "columns": ["theatre", "operated"], "values": [True]},
]

with tempfile.TemporaryDirectory() as scratch:
    model = dpsynth.Synthesizer(epsilon=2.0).fit(
        stays, schema={"rules": rules}, person="patient_id", ledger=Path(scratch, "ledger.sqlite")
    )

synthetic = model.sample()
print(synthetic.head())
print(f"Up to {model.receipt.max_rows_per_person} rows of each patient were used.")
for name, table in {"simulated": stays, "synthetic": synthetic}.items():
    nights = (table.discharged - table.admitted).dt.days
    print(f"Mean nights after an operation, {name}: {nights[table.operated].mean():.1f}")
