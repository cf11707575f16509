"""How well histories keep a panel's persistence, lengths and pairs; AutoDiff's spikes and speed.

    python benchmarks/histories.py DATA SCORER

DATA holds the tables `panel`, `adult` and `obesity`. "Lag kept" is the synthetic lag-1 rank
correlations over the real ones, each summed over the numeric and binary columns. "Moving" leaves
out the time and the columns that are fixed for a person, which are kept by construction.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import markdown, score, synthesize, timed

EPSILON = 4.0
SPIKES = [("adult", 1.0, "hours_per_week", [40]), ("obesity", 10.0, "CH2O", [1, 2, 3])]
SAMPLED_ROWS = 100_000
MOST_EXCEPTIONS = 0.01


class Panel:
    def __init__(self, folder: Path) -> None:
        schema = json.loads((folder / "schema.json").read_text())
        self.person, self.time = (schema["benchmark"][role] for role in ("person", "time"))
        self.real = pd.read_csv(folder / "train.csv")
        self.columns = [
            field["name"]
            for field in schema["fields"]
            if field["name"] != self.person and len(field["constraints"].get("enum", ())) <= 2
        ]
        changes = self.real.groupby(self.person)[self.columns].nunique().gt(1).mean()
        self.moving = changes.index[changes > MOST_EXCEPTIONS].drop(self.time)

    def lags(self, rows: pd.DataFrame) -> pd.Series:
        rows = rows.sort_values([self.person, self.time])
        before = rows.groupby(self.person)[self.columns].shift()
        return rows[self.columns].corrwith(before, method="spearman").fillna(0)

    def lengths(self, rows: pd.DataFrame) -> pd.Series:
        return rows[self.person].value_counts().value_counts(normalize=True)

    def compare(self, synthetic: pd.DataFrame) -> dict[str, float]:
        real, kept = self.lags(self.real), self.lags(synthetic)
        lengths = self.lengths(self.real).sub(self.lengths(synthetic), fill_value=0)
        return {
            "lag": kept.sum() / real.sum(),
            "moving": kept[self.moving].sum() / real[self.moving].sum(),
            "lengths": lengths.abs().sum() / 2,
        }


def shuffled_tvd2(table: Path, scorer: Path, scratch: Path) -> float:
    real, random = pd.read_csv(table / "train.csv", dtype=str), np.random.default_rng(0)
    real.apply(random.permutation).to_csv(out := scratch / "shuffled.csv", index=False)
    return score(scorer, table, out)["tvd2"]


def histories(table: Path, scorer: Path, repeats: int, scratch: Path) -> None:
    panel = Panel(table)
    header = ["Warm start", "Runs", "Lag kept", "Moving", "Lengths", "tvd2", "Seconds", "MB"]
    print(markdown(header, []), flush=True)
    for warm_start, runs in {"default": repeats, "0": 1, "1": 1}.items():
        options = ["--time", panel.time] + ["--warm-start", warm_start] * (warm_start != "default")
        results = []
        for _ in range(runs):
            cost, out = synthesize(table, scratch, EPSILON, options)
            results.append(cost | score(scorer, table, out) | panel.compare(pd.read_csv(out)))
        medians = {key: statistics.median(result[key] for result in results) for key in results[0]}
        cells = "{lag:.1%} | {moving:.1%} | {lengths:.3f} | {tvd2:.3f} | {seconds:.0f}"
        cells = (cells + " | {peak_mb:.0f}").format(**medians)
        print(f"| {warm_start} | {runs} | {cells} |", flush=True)
    print(f"\nShuffled columns have a tvd2 of {shuffled_tvd2(table, scorer, scratch):.3f}.\n")


def autodiff(data: Path, scratch: Path) -> None:
    rows, costs = [], {}
    for name, epsilon, column, values in SPIKES:
        options = ["--method", "autodiff", "--model", str(scratch / f"{name}.dpsynth")]
        costs[name], out = synthesize(data / name, scratch, epsilon, options)
        tables = [pd.read_csv(path)[column] for path in (data / name / "train.csv", out)]
        for value in values:
            shares = [f"{(cells == value).mean():.1%}" for cells in tables]
            rows.append([name, f"{epsilon:g}", f"{column} = {value}", *shares])
    print(markdown(["Table", "ε", "Spike", "Real", "autodiff"], rows))
    command = [sys.executable, "-m", "dpsynth", "sample", scratch / "adult.dpsynth"]
    sampling, _ = timed([*command, "--rows", str(SAMPLED_ROWS), "--out", scratch / "many.csv"])
    print(
        f"\nOn adult, synthesize takes {costs['adult']['seconds']:.1f} s, and sampling "
        f"{SAMPLED_ROWS:,} rows takes {sampling['seconds']:.1f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--only", choices=["histories", "autodiff"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "autodiff":
            histories(arguments.data / "panel", arguments.scorer, arguments.repeats, Path(scratch))
        if arguments.only != "histories":
            autodiff(arguments.data, Path(scratch))


if __name__ == "__main__":
    main()
