"""Time and score other synthesizers beside dpsynth, one after another on the same core, at ε=1.

    python benchmarks/side_by_side.py TABLE SCORER --peer "dpmm AIM" PYTHON DRIVER.py aim

A driver is run as `PYTHON DRIVER.py TABLE METHOD EPSILON OUT.csv`. Given BIG_ROWS in its
environment it also samples that many rows, and prints the seconds that took as `big_s` in JSON.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import markdown, score, synthesize, timed

BIG_ROWS = 1_000_000
OURS = {
    "dpsynth": [],
    "dpsynth pategan": ["--method", "pategan"],
    "dpsynth pategan, from scratch": ["--method", "pategan", "--warm-start", "0"],
    "dpsynth ctgan": ["--method", "ctgan"],
    "dpsynth ctgan, DP-SGD": ["--method", "ctgan", "--privacy", "dpsgd"],
}
TIME_SAMPLING = f"""
import sys, time, dpsynth
model = dpsynth.load(sys.argv[1])
start = time.perf_counter()
model.sample({BIG_ROWS})
print(time.perf_counter() - start)
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--peer", nargs=4, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3, help="of dpsynth; each peer runs once")
    arguments = parser.parse_args()

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch, table = Path(folder), arguments.table
        for name, options in OURS.items():
            runs, model = [], scratch / "model.dpsynth"
            for _ in range(arguments.repeats):
                cost, out = synthesize(table, scratch, 1, [*options, "--model", str(model)])
                big = float(timed([sys.executable, "-c", TIME_SAMPLING, model])[1])
                runs.append(cost | score(arguments.scorer, table, out) | {"big_s": big})
            results[name] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for name, python, driver, method in arguments.peer:
            command = [python, "-B", driver, table, method, "1", scratch / "peer.csv"]
            cost, printed = timed(command, BIG_ROWS=str(BIG_ROWS))
            # The driver notes its peak memory before the big sample, which is no part of a run.
            reported = json.loads(printed.splitlines()[-1])
            cost["seconds"] -= reported["big_s"]
            results[name] = cost | reported | score(arguments.scorer, table, scratch / "peer.csv")

    styles = {"tvd3": ".3f", "auc": ".3f", "seconds": ".1f", "peak_mb": ".0f", "big_s": ".2f"}
    rows = [
        [name, *map(format, map(run.get, styles), styles.values())] for name, run in results.items()
    ]
    print(markdown(["Tool", "tvd3", "auc", "Whole run, s", "Peak MB", "1M rows, s"], rows))


if __name__ == "__main__":
    main()
