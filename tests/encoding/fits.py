"""Fits that go through the public interface, each on a ledger of its own."""

import csv
import math
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pytest

from dpsynth import Ledger, Synthesizer
from dpsynth.methods.base import Task
from dpsynth.methods.neural.method import Neural

AMPLE = 1e7
"""An ε at which all noise rounds to zero, so that a test cannot fail by bad luck."""


def fit(
    data: Any, epsilon: float = AMPLE, method: Mapping[str, Any] | None = None, **options: Any
) -> Synthesizer:
    """A mapping of columns is taken for a CSV file of those cells."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(data, Mapping):
            data = write_csv(data, Path(folder, "real.csv"))
        ledger = Ledger(Path(folder, "ledger.sqlite"))
        ledger.set_budget("test", math.inf)
        synthesizer = Synthesizer(epsilon=epsilon, **method or {})
        return synthesizer.fit(data, ledger=ledger, dataset="test", **options)


class _EncodedError(Exception):
    pass


def task_of(data: Any, **options: Any) -> Task:
    """What a network's trainer would be given."""

    def stop(method: object, task: Task, *_: object) -> None:
        raise _EncodedError(task)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Neural, "train", stop)
        with pytest.raises(_EncodedError) as stopped:
            fit(data, method={"method": "ctgan"}, **options)
    return stopped.value.args[0]


def write_csv(columns: Mapping[str, Iterable[object]], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return path


def written(synthesizer: Synthesizer, rows: int = 4000, **options: Any) -> pd.DataFrame:
    """Synthetic cells as a CSV file spells them."""
    with tempfile.TemporaryDirectory() as folder:
        synthesizer.write(path := Path(folder, "synthetic.csv"), rows, **options)
        return pd.read_csv(path, dtype=str, keep_default_na=False)


def through_csv(cells: Iterable[object], name: str = "value", **options: Any) -> pd.Series:
    """One column, from a CSV file and back to one."""
    return written(fit({name: list(cells)}, **options))[name]


def texts(**columns: Iterable[str | None]) -> pa.Table:
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in columns.items()})


def field(name: str, value_type: str = "any", **constraints: Any) -> dict[str, Any]:
    return {"name": name, "type": value_type, "constraints": constraints}


def schema(*fields: dict[str, Any], rules: Iterable[dict[str, Any]] = ()) -> dict[str, Any]:
    return {"fields": list(fields), "rules": list(rules)}


def notes(synthesizer: Synthesizer) -> str:
    return "\n".join(synthesizer.receipt.all_notes)
