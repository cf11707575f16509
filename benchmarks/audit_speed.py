"""The audit's time and memory: beside SDMetrics, beside a fit, and on a million rows a table.

python benchmarks/audit_speed.py TABLE PYTHON_WITH_SDMETRICS
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import markdown, synthesize, timed

DCR_ROWS, MANY_ROWS = 2000, 1_000_000
TIMED = """
import sys, time, numpy as np, pandas as pd
real, holdout, synthetic = map(pd.read_csv, sys.argv[1:])
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
OUR_DCR = TIMED.format(
    "from audits.attacks.closeness import Dcr, Space, Tables",
    "tables = Tables.of((real, holdout, synthetic), None, ())\n"
    "Dcr.of(tables, Space(tables.columns), np.random.default_rng())",
)
THEIR_DCR = TIMED.format(
    "from sdmetrics.single_table import DCROverfittingProtection as Dcr\n"
    "kind = lambda name: 'numerical' if real[name].dtype.kind in 'if' else 'categorical'\n"
    "columns = {name: {'sdtype': kind(name)} for name in real}\n"
    "takes_a_name = 'table_name' in Dcr.compute_breakdown.__code__.co_varnames\n"
    "table = {'columns': columns}\n"
    "about = [{'tables': {'t': table}}, 't'] if takes_a_name else [table]",
    "Dcr.compute_breakdown(real, synthetic, holdout, *about)",
)


def resampled(paths, rows, folder, jitter=False):
    """With `jitter`, the widest numeric column is nearly unique, as amounts are."""
    random, outs = np.random.default_rng(0), []
    for at, path in enumerate(paths):
        frame = pd.read_csv(path).sample(rows, replace=jitter, random_state=random)
        if jitter:
            frame[frame.select_dtypes("number").nunique().idxmax()] += random.integers(
                999, size=rows
            )
        outs.append(folder / f"{rows}-{at}.csv")
        frame.to_csv(outs[-1], index=False)
    return outs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("peer_python")
    arguments = parser.parse_args()
    table = arguments.table
    target = json.loads((table / "schema.json").read_text())["benchmark"]["target"]

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def audit(real, holdout, synthetic):
            command = [sys.executable, "-m", "dpsynth", "audit", "--real", real, "--target", target]
            command += ["--holdout", holdout, "--synthetic", synthetic, "--out", scratch / "a.html"]
            return timed(command, allowed=(0, 4))[0]

        fit, synthetic = synthesize(table, scratch, 1, [])
        paths = [table / "train.csv", table / "test.csv", synthetic]
        results = {"synthesize": fit, "audit": audit(*paths)}
        few = resampled(paths, DCR_ROWS, scratch)
        for tool, python, program in (
            ("dpsynth", sys.executable, OUR_DCR),
            ("SDMetrics", arguments.peer_python, THEIR_DCR),
        ):
            cost, printed = timed([python, "-c", program, *few])
            results[f"DCR of {DCR_ROWS:,} rows, {tool}"] = cost | {"seconds": float(printed)}
        many = resampled(paths, MANY_ROWS, scratch, jitter=True)
        results[f"audit, {MANY_ROWS:,} rows a table"] = audit(*many)
    rows = [[name, f"{r['seconds']:.3g}", f"{r['peak_mb']:.0f}"] for name, r in results.items()]
    print(markdown(["", "Seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main()
