"""Generated tables, and their neighbours."""

import csv
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from accounting import Cost
from dpsynth.io.reading import open_parts
from dpsynth.private.expressions import Bins, Labels
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View
from dpsynth.private.table import PrivateTable

CITIES = ["Leeds", "York", "Hull"]
SCHEMA = {
    "fields": [
        {"name": "age", "type": "integer", "constraints": {"minimum": 0, "maximum": 110}},
        {"name": "city", "type": "string", "constraints": {"enum": CITIES}},
        {"name": "weight", "type": "number", "constraints": {"minimum": 0, "maximum": 300}},
        {"name": "admitted", "type": "date"},
        {"name": "smoker", "type": "boolean"},
    ]
}
# Extreme, missing and never-seen values.
OUTLIER = {
    "age": 987_654_321_987,
    "city": "Zanzibar",
    "weight": -1e300,
    "admitted": datetime(1066, 10, 14, 9, 30),
    "smoker": None,
    "email": "the.outlier@example.org",
}


def patients(count, seed=0):
    """One record for each patient."""
    random = np.random.default_rng(seed)
    return [
        {
            "age": int(age),
            "city": CITIES[int(age) // 30 % 3],
            "weight": None if random.random() < 0.1 else round(random.normal(75, 12), 1),
            "admitted": datetime(2024, 1, 1) + timedelta(int(random.integers(366))),
            "smoker": bool(random.random() < age / 100),
            "email": f"someone{number}@example.org",
        }
        for number, age in enumerate(random.integers(18, 90, count))
    ]


def visits(people):
    """Three records for each patient, far apart."""
    records = patients(3 * people)
    return [record | {"patient_id": f"P{at % people}"} for at, record in enumerate(records)]


@dataclass(frozen=True)
class Table:
    """`records`, with one more person's `added` records inserted before position `at`."""

    names: tuple
    records: list
    added: tuple = ()
    at: int = 0

    @classmethod
    def of(cls, records):
        return cls(tuple(records[0]), records)

    def plus(self, *added, at):
        return Table(self.names, self.records, added, at)

    @property
    def rows(self):
        records = [*self.records[: self.at], *self.added, *self.records[self.at :]]
        return [[record[name] for name in self.names] for record in records]

    def frame(self):
        """pandas infers the dtypes, so the added person can change them."""
        return pd.DataFrame(self.rows, columns=list(self.names))

    def write(self, path):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([self.names, *(map(_spelt, row) for row in self.rows)])
        return path


def _spelt(value):
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else value


def door(columns, budget=None, person=None, max_rows=1):
    """A private table of these columns, with no ledger behind it."""
    accountant = Accountant(budget or Cost(1e15, 0.5))
    return PrivateTable(open_parts(pd.DataFrame(columns)), View([], person, max_rows), accountant)


def bins(column, labels):
    """One bin for each label, in order. Anything else falls in the first."""
    return Bins(Labels(column, tuple(labels)), np.array([0, 0, *range(len(labels))]))
