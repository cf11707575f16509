"""Make people who are followed over time. Each person's whole history is protected."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dpsynth

PEOPLE, MOST_VISITS = 6000, 4
random = np.random.default_rng(0)
patient = np.repeat(np.arange(PEOPLE), random.integers(1, MOST_VISITS + 1, PEOPLE))
waits = pd.Series(random.integers(20, 90, len(patient)))
smoker = random.random(PEOPLE) < 0.25
usual_pressure = random.normal(120 + 10 * smoker, 12)
visits = pd.DataFrame(
    {
        "patient_id": patient,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(waits.groupby(patient).cumsum(), "D"),
        "smoker": smoker[patient],
        "pressure": random.normal(usual_pressure[patient], 6).round().astype(int),
    }
)

with tempfile.TemporaryDirectory() as scratch:
    # Noisy marginals alone are quickest. Leave out `warm_start` to follow them with DP-SGD.
    model = dpsynth.Synthesizer(epsilon=4.0, warm_start=1).fit(
        visits, person="patient_id", time="day", ledger=Path(scratch, "ledger.sqlite")
    )

synthetic = model.sample()
print(synthetic.head(8))
for name, table in {"simulated": visits, "synthetic": synthetic}.items():
    people = table.groupby("patient_id")
    print(f"Visits for each patient, {name}: {people.size().mean():.1f}")
    correlation = table.pressure.corr(people.pressure.shift())
    print(f"Correlation of pressure from one visit to the next, {name}: {correlation:.2f}")
