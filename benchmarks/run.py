"""Score dpsynth on a folder of tables. Options that are not listed here go to `dpsynth synthesize`.

    python benchmarks/run.py TABLES SCORER --only adult --epsilons 1 10 --method pategan

Each table is a folder with train.csv, test.csv and schema.json. The scorer is a Python program
that takes that folder and a synthetic CSV file, and prints tvd1, tvd3 and auc as JSON.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import markdown, score, synthesize

COLUMNS = {"tvd1": ".4f", "tvd3": ".4f", "auc": ".3f", "seconds": ".1f", "peak_mb": ".0f"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("tables", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--epsilons", nargs="+", type=float, default=[1.0])
    parser.add_argument("--repeats", type=int, default=5, help="the median is reported")
    parser.add_argument("--no-schema", action="store_true")
    arguments, options = parser.parse_known_args()

    found = sorted(path.parent.name for path in arguments.tables.glob("*/train.csv"))
    print(markdown(["table", "epsilon", *COLUMNS], []), flush=True)
    for name in arguments.only or found:
        table = arguments.tables / name
        for epsilon in arguments.epsilons:
            runs = []
            for _ in range(arguments.repeats):
                with tempfile.TemporaryDirectory() as scratch:
                    cost, out = synthesize(
                        table, Path(scratch), epsilon, options, not arguments.no_schema
                    )
                    runs.append(cost | score(arguments.scorer, table, out))
            medians = [
                format(statistics.median(run[key] for run in runs), style)
                for key, style in COLUMNS.items()
            ]
            print(f"| {name} | {epsilon:g} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
