"""Parquet to Parquet with the default method, on a table's rows resampled to several lengths.

python benchmarks/scale.py TABLE --rows 1000000 10000000 100000000
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measure import markdown, synthesize, timed

GROUP_ROWS = 1_000_000


def lengthen(table: Path, rows: int, path: Path) -> None:
    """The column with the most values is also jittered, so that it stays mostly distinct."""
    options = pa.csv.ConvertOptions(strings_can_be_null=True, null_values=[""])
    source = pa.csv.read_csv(table / "train.csv", convert_options=options)
    whole = [field.name for field in source.schema if pa.types.is_integer(field.type)]
    widest = max(whole, key=lambda name: len(source[name].unique()))
    random = np.random.default_rng(0)
    with pq.ParquetWriter(path, source.schema) as writer:
        for first in range(0, rows, GROUP_ROWS):
            group = source.take(random.integers(len(source), size=min(GROUP_ROWS, rows - first)))
            jittered = pa.array(group[widest].to_numpy() + random.integers(100, size=len(group)))
            writer.write_table(group.set_column(group.column_names.index(widest), widest, jittered))


def run(table: Path, scratch: Path, *options: str) -> dict[str, float]:
    (scratch / "long.sqlite").unlink(missing_ok=True)
    command = [sys.executable, "-m", "dpsynth", "synthesize", scratch / "long.parquet", *options]
    command += ["--epsilon", "1", "--schema", table / "schema.json", "--person", "none"]
    command += ["--out", scratch / "out.parquet", "--ledger", scratch / "long.sqlite"]
    return timed(command)[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    arguments = parser.parse_args()
    table = arguments.table

    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        own = statistics.median(synthesize(table, scratch, 1, [])[0]["seconds"] for _ in range(3))
        for rows in arguments.rows:
            lengthen(table, rows, scratch / "long.parquet")
            whole, fit = run(table, scratch), run(table, scratch, "--rows", "1")
            costs[rows] = whole["seconds"], fit["seconds"], whole["peak_mb"]

    header = ["Rows", "Seconds", f"Against the table's own {own:.1f} s", "Fit alone, s", "Peak MB"]
    lines: list[list[object]] = [
        [f"{rows:,}", f"{whole:.1f}", f"{whole / own:.1f}", f"{fit:.1f}", f"{peak:.0f}"]
        for rows, (whole, fit, peak) in costs.items()
    ]
    print(markdown(header, lines))
    if len(costs) > 1:
        shorter, longer = sorted(costs)[-2:]
        whole, fit, _ = np.subtract(costs[longer], costs[shorter]) * GROUP_ROWS / (longer - shorter)
        print(
            f"\nBetween the two longest, each part of a million rows adds {fit:.2f} s to the fit "
            f"and {whole - fit:.2f} s to sampling and writing."
        )


if __name__ == "__main__":
    main()
