"""Record and replay between ways of cutting up one table, or it and its neighbour."""

import itertools
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpsynth import Ledger, Synthesizer
from dpsynth.io.parts import Part
from dpsynth.private import noise
from tests.guarantee import replay
from tests.guarantee.methods import BRIEF_SETTINGS, METHODS
from tests.guarantee.tables import Table, visits

MARGINAL = METHODS["marginal"]
NETWORKS = {
    "pate": METHODS["pategan from scratch"],
    "laplace": METHODS["pategan laplace"],
    "dpsgd": METHODS["ctgan dpsgd from scratch"],
}
HISTORIES = {"method": "timeautodiff", "settings": BRIEF_SETTINGS["dpsgd"]}
POLICY = """
budget = { max_epsilon = 9 }
privacy = { max_membership_advantage = 0.9, max_closeness_excess = 0.9, max_copy_excess = 0.9 }
accuracy = { max_one_way_error = 0.9, max_two_way_error = 0.99 }
"""
PEOPLE = 400
# Each person's three rows are far apart, and each pads their identifier differently. None share
# a time, since the coins that break ties depend on the part.
VISITS = Table.of(
    [
        record
        | {"patient_id": ("{}", " {}", "{}\t ")[at // PEOPLE].format(record["patient_id"])}
        | {"admitted": record["admitted"] + timedelta(366 * (at // PEOPLE))}
        for at, record in enumerate(visits(PEOPLE))
    ]
)
BY_PERSON = {"person": "patient_id", "max_rows_per_person": 3}
BY_ROW = {"person": "none"}


def as_parquet(table, path):
    columns = dict(zip(table.names, map(list, zip(*table.rows, strict=True)), strict=True))
    pq.write_table(pa.table(columns), path, row_group_size=100)
    return path


def traced(data, original=None, method=MARGINAL, **options):
    """Fit with the noisy answers of `original`, which fails unless the queries are the same."""
    trace, synthesizer = replay.Trace(original), Synthesizer(epsilon=8.0, **method)
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        replay.watch(patch, trace)
        patch.setattr(noise, "secret_key", itertools.count(1).__next__)
        ledger, model = Ledger(Path(name, "ledger.sqlite")), Path(name, "model")
        synthesizer.fit(data, ledger=ledger, **options).save(model)
        trace.see("the model file", model.read_bytes())
        trace.see("the charges", [(a.spent_epsilon, len(a.entries)) for a in ledger.accounts()])
    trace.receipt = synthesizer.receipt
    return trace


def check_same(original, data, **options):
    """Counts must be equal. One person moves other sums by thousands of ticks, and rounding by few.

    A step of DP-SGD is left out, since whom it draws depends on the order of the people.
    """
    trace = traced(data, original, **options)
    moved = max(trace.movements("count", "sum", "l1_error", "keys"))
    assert moved < 1e-3, moved


def toss_by_name(patch):
    """Coins that rows and people take with them wherever they land. A name with no digit wins."""
    current, cached = {}, Part.cached

    def watching(part, key, make):
        current[part.number] = part
        return cached(part, key, make)

    def coins(count, key, stream):
        cells = current[stream].raw.cells
        texts = cells["email"].to_pylist()
        if len(texts) != count:
            texts = list(dict.fromkeys(map(str.strip, cells["patient_id"].to_pylist())))
        assert len(texts) == count
        numbers = [int("0" + "".join(filter(str.isdigit, text))) for text in texts]
        return np.array(numbers) * 0.618034 % 1

    patch.setattr(Part, "cached", watching)
    patch.setattr(noise, "coins", coins)
