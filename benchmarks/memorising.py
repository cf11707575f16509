"""The audit of `autodiff` on a small table: trained long without privacy, and the same at ε=1.

python benchmarks/memorising.py TABLE [--steps STEPS]
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import pandas as pd
from measure import markdown

import dpsynth

TRAINING_ROWS, SYNTHETIC_ROWS = 500, 5000


def audited(real, holdout, schema, options, ledger):
    synthesizer = dpsynth.Synthesizer("autodiff", privacy="dpsgd", **options)
    synthesizer.fit(real, schema=schema, person="none", ledger=ledger, dataset="small")
    synthetic = synthesizer.sample(SYNTHETIC_ROWS)
    return dpsynth.audit(
        real=real, holdout=holdout, synthetic=synthetic, schema=schema, model=synthesizer
    )


def figures(report):
    membership, dcr = report.membership, report.dcr
    visible = report.smallest_visible_leak
    return [
        report.verdict,
        f"{membership.auc:.3f} ({membership.strongest})",
        "{:.3f} ({:.3f} to {:.3f})".format(
            dcr.closer_to_training, *dcr.closer_to_training_interval
        ),
        report.exact_matches,
        f"{membership.epsilon_lower_bound:.2f}",
        "none" if visible is None else f"{visible:.1%}",
        f"{report.fidelity.marginal_error['2'].synthetic:.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    arguments = parser.parse_args()
    schema = json.loads((arguments.table / "schema.json").read_text())
    rows = pd.read_csv(arguments.table / "train.csv", dtype=str, keep_default_na=False)
    rows = rows.sample(frac=1, random_state=0)
    real, holdout = rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]
    long = {"warm_start": 0, "settings": {"steps": arguments.steps}}
    fits = {
        "ε=inf, long": long | {"epsilon": math.inf},
        "ε=1, long": long | {"epsilon": 1},
        "ε=1, defaults": {"epsilon": 1},
    }

    with tempfile.TemporaryDirectory() as name:
        ledger = dpsynth.Ledger(Path(name, "ledger.sqlite"))
        ledger.set_budget("small", math.inf)
        results = [
            [title, *figures(audited(real, holdout, schema, options, ledger))]
            for title, options in fits.items()
        ]
    print(f"{len(real):,} training rows, {len(holdout):,} held back, {arguments.steps:,} steps\n")
    headings = ["Fit", "Verdict", "Strongest AUC", "Closer to training", "Exact copies"]
    headings += ["ε is at least", "Smallest visible leak", "Two-way error"]
    print(markdown(headings, results))


if __name__ == "__main__":
    main()
