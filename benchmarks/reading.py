"""Time reading, discovery and encoding of CSV files, with no schema, beside `pandas.read_csv`.

python benchmarks/reading.py TABLE
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from measure import markdown

from accounting import Cost, fit_mu
from dpsynth.budgeting import Outlook
from dpsynth.encoding.binning import bin_column
from dpsynth.encoding.census import take_census
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.survey import Source, survey
from dpsynth.private.table import PrivateTable
from dpsynth.progress import silent
from dpsynth.simulated import patients
from dpsynth.tables.fields import Field
from dpsynth.tables.opening import open_parts

ROWS = 1_000_000


def encode(path: str) -> None:
    """A fit at ε=1, up to the point where every row has its codes. Nothing is kept or charged."""
    raw, budget = open_parts(path), fit_mu(1, 1e-6) ** 2
    fields = list(map(Field, raw.names))
    table = PrivateTable(raw, fields, Cost(budget, 1e-9))
    census = take_census(table, len(fields), grouped=False, max_rows=None)
    outlook = Outlook(fields, census.kept_rows, budget)
    cost = Cost(outlook.survey_share * budget, 1e-9)
    for finding in survey(table, Source(fields, (), {}, False), census, cost, silent):
        if isinstance(finding.found, Measured):
            _, column = bin_column(finding.field, finding.found, outlook.resolution(neural=False))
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
