"""Time reading, discovery and encoding of CSV files, with no schema, beside `pandas.read_csv`.

python benchmarks/reading.py TABLE
"""

import datetime as dt
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from measure import markdown

from accounting import Cost, fit_mu
from dpsynth.encoding.binning import bin_column
from dpsynth.encoding.columns import PublicFacts, measure_columns
from dpsynth.encoding.histograms import Measurement
from dpsynth.encoding.row_count import count_rows
from dpsynth.fit.budget import BudgetPlan
from dpsynth.io.reading import open_parts
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View
from dpsynth.private.table import PrivateTable
from dpsynth.progress import silent
from dpsynth.schema.fields import Field
from dpsynth.simulated import patients

ROWS = 1_000_000


def encode(path: str) -> None:
    """A fit at ε=1, up to the point where every row has its codes. Nothing is kept or charged."""
    raw, budget = open_parts(path), fit_mu(1, 1e-6) ** 2
    fields = list(map(Field, raw.names))
    table = PrivateTable(raw, View(fields), Accountant(Cost(budget, 1e-9)))
    table, count = count_rows(table, len(fields), person=None, max_rows=None)
    budget_plan = BudgetPlan(fields, count.kept_rows, budget)
    cost = Cost(budget_plan.histogram_share * budget, 1e-9)
    facts = PublicFacts(fields, (), {}, False, dt.date.today())
    for finding in measure_columns(table, facts, count, cost, silent):
        if isinstance(finding.measurement, Measurement):
            _, column = bin_column(
                finding.field, finding.measurement, budget_plan.resolution(neural=False)
            )
            table._codes([column.bins])


def seconds(read: Callable[[str], object], path: str) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


if __name__ == "__main__":
    source = pd.read_csv(Path(sys.argv[1], "train.csv")).sample(ROWS, replace=True, random_state=0)
    frames = {"Resampled": source, "Patients, with a unique amount": patients(ROWS).to_pandas()}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.to_csv(path := f"{folder}/long.csv", index=False)
            runs = [(seconds(pd.read_csv, path), seconds(encode, path)) for _ in range(7)]
            theirs, ours = map(statistics.median, zip(*runs, strict=True))
            rows.append([name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.1f}"])
    print(markdown(["File", "pandas, s", "dpsynth, s", "Ratio"], rows))
