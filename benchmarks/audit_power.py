"""How often the audit catches planted leaks, and how often it accuses a fresh real sample.

python benchmarks/audit_power.py TABLES --only adult bank credit
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import markdown

import audits
import dpsynth


def planted(real, honest, share, blur, random):
    """`honest` with that share of the training rows in place of as many of its own."""
    copies = real.sample(frac=share, random_state=random)
    numbers = copies.select_dtypes("number")
    noise = random.normal(size=numbers.shape) * blur * real[numbers.columns].std().to_numpy()
    return pd.concat([honest.iloc[len(copies) :], copies.assign(**(numbers + noise))])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", nargs="+", default=["adult", "bank", "credit"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--splits", type=int, default=100)
    arguments = parser.parse_args()

    header = ["Table", "1% copied", "5% copied, blurred", "Fresh real sample"]
    print(markdown(header, []), flush=True)
    random = np.random.default_rng()
    for name in arguments.only:
        table = arguments.tables / name
        with tempfile.TemporaryDirectory() as scratch:
            out, ledger = Path(scratch, "honest.csv"), Path(scratch, "ledger")
            model = dpsynth.Synthesizer(epsilon=1)
            model.fit(table / "train.csv", schema=table / "schema.json", ledger=ledger).write(out)
            real, holdout, honest = map(pd.read_csv, (table / "train.csv", table / "test.csv", out))

        def flagged(trials):
            found = [audits.audit(*t, seed=random.integers(2**32)).leak_detected for t in trials]
            return f"{sum(found)} of {len(found)}"

        def leaks(share, blur, runs, real=real, holdout=holdout, honest=honest):
            return (
                (real, holdout, planted(real, honest, share, blur, random)) for _ in range(runs)
            )

        everyone = pd.concat([real, holdout])
        orders = (random.permutation(len(everyone)) for _ in range(arguments.splits))
        thirds = ([everyone.iloc[part] for part in np.array_split(o, 3)] for o in orders)
        trials = leaks(0.01, 0, arguments.runs), leaks(0.05, 0.03, arguments.runs)
        print(f"| {name} | {' | '.join(map(flagged, (*trials, thirds)))} |", flush=True)


if __name__ == "__main__":
    main()
