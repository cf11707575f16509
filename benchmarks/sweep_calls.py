"""Print the seconds that each Python entry point takes, on the frames of one column of the sweep.

python benchmarks/sweep_calls.py FOLDER
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from dpsynth import Synthesizer, approve, audit, keygen, load, plan, release, synthesize, verify


def main(folder: Path, scratch: Path) -> None:
    seconds = {}

    def call(function, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds[function.__name__] = time.perf_counter() - start
        return result

    real, held = (pd.read_csv(folder / name) for name in ("real.csv", "held.csv"))
    ledger, signed = scratch / "ledger", scratch / "release"
    call(plan, folder / "schema.json", rows=len(real), epsilon=2)
    call(synthesize, real, epsilon=2, ledger=ledger)
    model = call(Synthesizer(epsilon=2).fit, real, ledger=ledger)
    synthetic = call(model.sample)
    call(model.write, scratch / "out.csv")
    call(model.save, scratch / "model")
    call(load, scratch / "model")
    report = call(audit, real=real, holdout=held, synthetic=synthetic)
    call(report.to_html, scratch / "audit.html")
    key, policy = call(keygen, scratch / "key").path, folder / "policy.toml"
    call(release, real, epsilon=2, ledger=ledger, key=key, policy=policy, out=signed)
    call(approve, signed, folder / "approver")
    call(verify, signed)
    print(json.dumps(seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
