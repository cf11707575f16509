"""Write the inputs of one column of the sweep.

python benchmarks/sweep_tables.py FOLDER TABLE
python benchmarks/sweep_tables.py FOLDER ROWS COPIES    simulated patients, COPIES side by side
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dpsynth
from dpsynth import simulated

VISITS, MOST_COLUMNS_OF_HISTORIES = 4, 100
# Everything is measured, but so loosely that even the smallest table has a release to verify.
POLICY = """
privacy = { max_membership_advantage = 0.9, max_closeness_excess = 0.9, max_copy_excess = 0.9 }
accuracy = { max_one_way_error = 0.9, max_two_way_error = 0.9 }
"""


def patients(rows: int, copies: int, seed: int) -> pd.DataFrame:
    frames = (simulated.patients(rows, seed * copies + at).to_pandas() for at in range(copies))
    return pd.concat([frame.add_suffix(f" {at}") for at, frame in enumerate(frames)], axis=1)


def main(folder: Path, *source: str) -> None:
    if len(source) == 1:
        real, held = (pd.read_csv(Path(*source, n), dtype=str) for n in ("train.csv", "test.csv"))
        fields = json.loads(Path(*source, "schema.json").read_text())["fields"]
    else:
        rows, copies = map(int, source)
        real, held = patients(rows, copies, seed=0), patients(rows // 2, copies, seed=1)
        declared = simulated.SCHEMA["fields"] * copies
        fields = [field | {"name": name} for field, name in zip(declared, real, strict=True)]
    real.to_csv(folder / "real.csv", index=False)
    held.to_csv(folder / "held.csv", index=False)
    if real.shape[1] + 2 <= MOST_COLUMNS_OF_HISTORIES:
        person, visit = np.divmod(np.arange(len(real)), VISITS)
        real.assign(person=person, visit=visit).to_csv(folder / "visits.csv", index=False)
    (folder / "schema.json").write_text(json.dumps({"fields": fields}))
    (folder / "policy.toml").write_text(POLICY)
    dpsynth.keygen(folder / "approver")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
