"""The ablation: every network under every trainer, alone, after a warm start, and that alone.

    python benchmarks/networks.py TABLE SCORER --only ctgan tvae --runs 1:0 1:0.8 10:0

Each run is EPSILON:WARM_START. Cells are tvd3 / auc, then seconds and peak MB: with
--repeats, their medians.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import markdown, networks, score, synthesize


def cell(table: Path, scorer: Path, run: str, options: list[str], repeats: int) -> str:
    epsilon, warm_start = run.split(":")
    results = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            given = [*options, "--warm-start", warm_start]
            cost, out = synthesize(table, Path(scratch), float(epsilon), given)
            results.append(cost | score(scorer, table, out))
    medians = {key: statistics.median(result[key] for result in results) for key in results[0]}
    return "{tvd3:.3f} / {auc:.3f} ({seconds:.0f} s, {peak_mb:.0f} MB)".format(**medians)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--only", nargs="+", choices=networks(), default=list(networks()))
    parser.add_argument("--runs", nargs="+", default=["1:0", "1:1", "1:0.8", "10:0"])
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()

    print(markdown(["Method", "Trainer", *arguments.runs], []), flush=True)
    for method in arguments.only:
        for trainer in networks()[method]:
            options = ["--method", method, "--privacy", trainer]
            cells = [
                cell(arguments.table, arguments.scorer, run, options, arguments.repeats)
                for run in arguments.runs
            ]
            print(f"| {method} | {trainer} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
