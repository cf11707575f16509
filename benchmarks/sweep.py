"""Time every command on simulated patients: few rows, many rows, and many columns.

    python benchmarks/sweep.py [--methods marginal ctgan]

Cells are the whole command's seconds and peak MB, on one core.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from measure import markdown, timed

from dpsynth import simulated
from dpsynth.methods import NETWORKS
from dpsynth.tables.writing import write_table

SHAPES = {"1,000 × 13": (1000, 1), "32,000 × 13": (32_000, 1)}
SHAPES |= {"320,000 × 13": (320_000, 1), "32,000 × 130": (32_000, 10)}


def write_patients(path: Path, rows: int, copies: int, seed: int) -> None:
    tables = [simulated.patients(rows, seed * copies + at) for at in range(copies)]
    fields = [f.with_name(f"{f.name} {at}") for at, t in enumerate(tables) for f in t.schema]
    columns = [column for table in tables for column in table.columns]
    write_table(pa.Table.from_arrays(columns, schema=pa.schema(fields)), path)


def commands(folder: Path, methods: list[str]) -> dict[str, list[object]]:
    real, held, out, model = (folder / n for n in ("real.csv", "held.csv", "out.csv", "model"))
    fit = [real, "--epsilon", "2", "--ledger", folder / "ledger", "--dataset"]
    audit = ["--real", real, "--holdout", held, "--synthetic", out, "--out", folder / "audit.html"]
    found: dict[str, list[object]] = {
        "schema": ["schema", real],
        "synthesize": ["synthesize", *fit, "default", "--out", out, "--model", model],
        "sample": ["sample", model, "--out", out],
        "audit": ["audit", *audit],
        "keygen": ["keygen", "--out", folder / "key"],
        "release": ["release", *fit, "release", "--key", folder / "key", "--out", folder / "r"],
        "budget show": ["budget", "show", "--ledger", folder / "ledger"],
    }
    for method in methods:
        found[f"synthesize, {method}"] = [
            "synthesize",
            *fit,
            method,
            "--out",
            out,
            "--method",
            method,
        ]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--methods", nargs="*", default=list(NETWORKS))
    methods = parser.parse_args().methods

    cells: dict[str, list[str]] = {}
    for rows, copies in SHAPES.values():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_patients(folder / "real.csv", rows, copies, seed=0)
            write_patients(folder / "held.csv", rows // 2, copies, seed=1)
            for title, words in commands(folder, methods).items():
                # A release that is refused has still done its work.
                cost, _ = timed([sys.executable, "-m", "dpsynth", *map(str, words)], allowed=(0, 4))
                cells.setdefault(title, []).append(
                    "{seconds:.1f} s, {peak_mb:.0f} MB".format(**cost)
                )
    print(markdown(["Command", *SHAPES], [[title, *row] for title, row in cells.items()]))


if __name__ == "__main__":
    main()
