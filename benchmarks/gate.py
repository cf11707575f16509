"""The release gate on one table: how often honest fits pass, whether cheats do, and its time.

python benchmarks/gate.py TABLE
"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from measure import markdown, timed

import dpsynth
from dpsynth.fit import fitting
from dpsynth.io.parts import joined
from dpsynth.io.writing import as_text
from dpsynth.sampling.model import Model

RELEASES, PAIRS = 20, 3


def copy_a_tenth(synthetic, members):
    """As text, which is how the gate reads the synthetic rows anyway."""
    count = len(synthetic) // 10
    return pa.table(
        {
            field.name: pa.concat_arrays(
                [
                    members.cells[field.name][:count].dictionary_decode().cast(pa.string()),
                    as_text(synthetic[field.name], field)[count:],
                ]
            )
            for field in synthetic.schema
        }
    )


def shuffle(synthetic, members):
    random = np.random.default_rng()
    columns = [column.take(random.permutation(len(column))) for column in synthetic.columns]
    return pa.Table.from_arrays(columns, schema=synthetic.schema)


def release(table, person, key, epsilon, cheat=lambda synthetic, members: synthetic):
    """Under the default policy, with a ledger of its own."""
    sample = Model.sample

    def cheating(model, *arguments):
        members = fit.call_args.args[1]._sides[0].map(lambda part: part.raw)
        return cheat(sample(model, *arguments), joined(list(members)))

    with (
        tempfile.TemporaryDirectory() as name,
        patch.object(fitting, "fit", wraps=fitting.fit) as fit,
        patch.object(Model, "sample", cheating),
    ):
        return dpsynth.release(
            table / "train.csv",
            epsilon=epsilon,
            out=Path(name, "release"),
            key=key,
            schema=table / "schema.json",
            person=person,
            ledger=Path(name, "ledger.sqlite"),
        )


def summary(title, outcomes):
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    print(f"\n{title}: {', '.join(f'{n} {verdict}' for verdict, n in verdicts.items())}\n")
    rows = []
    for tries in zip(*(outcome.criteria for outcome in outcomes), strict=True):
        if measured := [one for one in tries if one.interval]:
            median = statistics.median(one.value for one in measured)
            highest = max(one.interval[1] for one in measured)
            found = ", ".join(sorted({one.verdict for one in tries}))
            rows.append(
                [tries[0].name, tries[0].threshold, f"{median:.4f}", f"{highest:.4f}", found]
            )
    print(markdown(["Criterion", "Limit", "Median", "Highest upper end", "Verdicts"], rows))


def seconds(verb, out, table, person, key):
    """Wall-clock and CPU seconds of the whole command."""
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "dpsynth", verb, table / "train.csv", "--epsilon", "2"]
        command += ["--schema", table / "schema.json", "--person", person]
        command += ["--out", Path(name, out), "--ledger", Path(name, "ledger.sqlite")]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall = timed(command, DPSYNTH_KEY=str(key))[0]["seconds"]
        return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table
    person = json.loads((table / "schema.json").read_text())["benchmark"].get("person", "none")

    with tempfile.TemporaryDirectory() as name:
        usual = table, person, dpsynth.keygen(Path(name, "key")).path
        summary("Honest, at ε=2", [release(*usual, 2) for _ in range(RELEASES)])
        summary("A tenth copied, claiming ε=1", [release(*usual, 1, copy_a_tenth)])
        summary("Columns shuffled, at ε=2", [release(*usual, 2, shuffle)])
        pairs = [
            [seconds("synthesize", "out.csv", *usual), seconds("release", "out", *usual)]
            for _ in range(PAIRS)
        ]
    plain, gated = np.median(pairs, axis=0)
    rows = {"synthesize": plain, "release": gated, "ratio": gated / plain}
    print(f"\nMedians of {PAIRS}, alternating\n")
    figures = [[name, *(f"{value:.2f}" for value in values)] for name, values in rows.items()]
    print(markdown(["", "Wall-clock seconds", "CPU seconds"], figures))


if __name__ == "__main__":
    main()
