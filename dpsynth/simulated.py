"""A simulated table of hospital stays, for the demo and the examples. No one in it is real."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from dpsynth.arrays import choose

_DIAGNOSES = ["heart failure", "pneumonia", "COPD", "fracture", "sepsis", "childbirth"]


def _field(name: str, value_type: str, required: bool = True, **limits: Any) -> dict[str, Any]:
    return {"name": name, "type": value_type, "constraints": {"required": required, **limits}}


SCHEMA = {
    "fields": [
        _field("age", "integer", minimum=18, maximum=100),
        _field("sex", "string", enum=["F", "M"]),
        _field("insurance", "string", enum=["private", "public", "none"]),
        _field("smoker", "boolean"),
        _field("bmi", "number", required=False, minimum=12, maximum=70),
        _field("diabetic", "boolean"),
        _field("hba1c", "number", required=False, minimum=3, maximum=18),
        _field("diagnosis", "string", enum=_DIAGNOSES),
        _field("admitted", "date", minimum="2023-01-01", maximum="2024-12-31"),
        _field("nights", "integer", minimum=0, maximum=90),
        _field("icu_hours", "integer", minimum=0, maximum=2000),
        _field("charges", "number", minimum=0, maximum=1_000_000),
        _field("readmitted", "boolean"),
    ]
}
POLICY = """\
[privacy]
max_membership_advantage = 0.1
max_closeness_excess = 0.05

[[statistics]]
name = "Readmissions past the age of 65"
where = { age = { min = 65 } }
share = { readmitted = true }
max_error = 0.05

[card]
curator = "A simulated hospital"
intended_use = "Showing what a release looks like"
"""


def patients(count: int = 30_000, seed: int = 0) -> pa.Table:
    """One stay for each patient, with gaps, a spike at zero and a long tail."""
    random = np.random.default_rng(seed)

    def happens(log_odds: Any) -> Any:
        return random.random(count) < expit(log_odds)

    age = np.rint(18 + 80 * random.beta(2.4, 1.9, count)).astype(int)
    decades = (age - 60) / 10
    female = happens(0.1 - 0.05 * decades)
    smoker = happens(-1.4 - 0.15 * decades - 0.3 * female)
    bmi = np.exp(random.normal(3.31 - 0.04 * smoker, 0.19)).clip(14, 65)
    diabetic = happens(-1.5 + 0.3 * decades + 0.13 * (bmi - 28))
    hba1c = np.where(diabetic, 5.8 + random.gamma(3, 0.7, count), random.normal(5.4, 0.35, count))
    log_weights = [
        0.55 * decades + 0.7 * diabetic - 0.2,
        0.15 * decades + 0.3,
        0.3 * decades + 1.8 * smoker - 1.0,
        0.2 * np.abs(decades) - 0.3,
        0.2 * decades + 0.6 * diabetic - 0.5,
        np.where(female & (age < 45), 1.8, -np.inf),
    ]
    diagnosis = choose(np.exp(log_weights).T, np.arange(count), random.random(count))
    severity = np.array([0.4, 0.1, 0.2, 0.0, 1.0, -0.9])[diagnosis] + 0.1 * decades
    in_icu = happens(-2.4 + 1.6 * severity)
    nights = random.poisson(random.gamma(3, np.exp(0.1 + 0.5 * severity + 0.6 * in_icu))).clip(
        max=90
    )
    icu_hours = in_icu * np.rint(4 + 24 * nights * random.beta(2, 3, count)).astype(int)
    charges = (1800 + 1500 * nights + 140 * icu_hours) * random.lognormal(0, 0.3, count)
    insured = np.where(happens(np.where(age >= 65, 2.5, -1.0)), "public", "private")
    columns = {
        "age": age,
        "sex": np.where(female, "F", "M"),
        "insurance": np.where(happens(np.where(age >= 65, -4.5, -2.0)), "none", insured),
        "smoker": smoker,
        "bmi": pa.array(bmi.round(1), mask=happens(-2.5)),
        "diabetic": diabetic,
        "hba1c": pa.array(hba1c.clip(4, 17).round(1), mask=happens(1.0 - 3 * diabetic)),
        "diagnosis": np.array(_DIAGNOSES)[diagnosis],
        "admitted": np.datetime64("2023-01-01") + random.integers(0, 731, count).astype("m8[D]"),
        "nights": nights,
        "icu_hours": icu_hours,
        "charges": charges.round(2),
        "readmitted": happens(-2.4 + 0.8 * severity + 0.7 * diabetic + 0.06 * nights),
    }
    return pa.table(columns)


def compare(*paths: Path) -> list[list[str]]:
    """A few things that an analyst might ask, answered from each file."""
    questions = {
        "Mean age": lambda t: f"{t.age.mean():.1f}",
        "Median charges": lambda t: f"{t.charges.median():,.0f}",
        "Never in intensive care": lambda t: f"{(t.icu_hours == 0).mean():.1%}",
        "Smokers among COPD patients": lambda t: f"{t.smoker[t.diagnosis == 'COPD'].mean():.1%}",
        "Readmitted, with diabetes": lambda t: f"{t.readmitted[t.diabetic].mean():.1%}",
        "Readmitted, without": lambda t: f"{t.readmitted[~t.diabetic].mean():.1%}",
    }
    tables = list(map(pd.read_csv, paths))
    return [[question, *map(answer, tables)] for question, answer in questions.items()]
