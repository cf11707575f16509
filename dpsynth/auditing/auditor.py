"""Reads an audit's three tables, whoever made them, and hands them to `audits`."""

import html
import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np

import audits
from accounting import DEFAULT_DELTA
from audits.attacks.membership import Ceiling
from dpsynth.arrays import Floats, Ints
from dpsynth.auditing.frames import typed_frames
from dpsynth.errors import NOT_CHARGED, InputError, explaining_memory
from dpsynth.fit.config import FitConfig, check_guarantee
from dpsynth.fit.receipt import Receipt
from dpsynth.io.parts import Parts, RawTable, joined
from dpsynth.io.paths import atomically
from dpsynth.io.reading import open_parts, read_table
from dpsynth.io.writing import guarded_names
from dpsynth.private.session import Session
from dpsynth.sampling.devices import choose_device, running_on
from dpsynth.sampling.model import Model
from dpsynth.schema.fields import Field, require_column
from dpsynth.schema.names import names_a_name, names_an_identifier
from dpsynth.schema.table_schema import SchemaSource, load_schema
from dpsynth.schema.unit import Unit, choose_unit
from dpsynth.synthesizer import Frame, Synthesizer, load

_MOST_CELLS = 20_000_000  # of each table, a limit on memory


@explaining_memory(NOT_CHARGED)
def audit(
    *,
    real: Frame | str | Path,
    holdout: Frame | str | Path,
    synthetic: Frame | str | Path,
    schema: SchemaSource = None,
    target: str | None = None,
    person: str | None = None,
    time: str | None = None,
    model: Synthesizer | str | Path | None = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    device: str = "cpu",
    encoding: str | None = None,
) -> audits.Report:
    """Attack and score a synthetic table that was made from `real`, without sight of `holdout`.

    The report is confidential. With `model` or `epsilon`, it also draws the proven ceiling.
    With `time`, or a model of histories, each person's rows are also judged as a history.
    Neighbours are sought on a GPU only if `device` is cuda. `encoding` is that of the real text
    files, and of a synthetic one that is not Unicode.
    """
    for option, name in {"target": target, "person": person, "time": time}.items():
        if not isinstance(name, str | None):
            raise InputError(
                f"{option} must be one column's name, as text, not {type(name).__name__}."
            )
    device = choose_device(device, needs_torch=False)
    ceiling = None
    if model is not None and epsilon is not None:
        raise InputError("The model knows its own ε. Give the model or epsilon, not both.")
    if model is not None:
        fitted = (model if isinstance(model, Synthesizer) else load(model)).model
        ceiling = _ceiling_of(fitted.receipt)
        person = person or fitted.receipt.person or "none"
        if time is None and person.lower() != "none":
            time = fitted.sampler.time
    elif epsilon is not None:
        check_guarantee(epsilon, delta)
        ceiling = None if math.isinf(epsilon) else Ceiling.of_any(epsilon, delta)
    declared = load_schema(schema)
    members = read_table(real, expected=declared.names, encoding=encoding)
    if target is not None:
        require_column(target, members.names, "--target names")
    fields = declared.fields_for(members.names, members.stored_types)
    unique = [field.name for field in fields if field.unique]
    if time is not None and choose_unit(members.names, person, None, None, unique).column is None:
        raise InputError("--time needs --person, to say whose history each row is part of.")
    unit = choose_unit(members.names, person, None, time, unique)
    raws = [
        members,
        read_table(holdout, expected=members.names, encoding=encoding),
        _read_synthetic(synthetic, _either_spelling(members.names), encoding),
    ]
    del members
    return _judge(raws, fields, unit, target, ceiling, synthetic, device)


def _read_synthetic(source: object, names: Sequence[str], encoding: str | None) -> RawTable:
    """Ours is always UTF-8, while another tool's may be in the real table's encoding."""
    if encoding is not None:
        with suppress(InputError):
            return read_table(source, expected=names)
    return read_table(source, expected=names, encoding=encoding)


def _either_spelling(names: Sequence[str]) -> list[str]:
    """The names as they are, and as the header of our CSV files has them."""
    return list(dict.fromkeys([*names, *guarded_names(names)]))


def audit_own(
    config: FitConfig, session: Session, model: Model, synthetic: Frame | Path, out: Path
) -> None:
    """Audit a fit against the people whom it held back, and write the report.

    Whether an audit can be done depends on the rows, and so does whether there is room for its
    report. So a draft that is always the same is written first, and only that may raise. The
    report then replaces the draft if it can. An earlier report stays only if this is interrupted.
    """

    def judge(members: Parts, held_back: Parts) -> None:
        try:
            made = open_parts(synthetic, _either_spelling(config.source.names))
            raws, notes = _beginnings(members, held_back, made)
            # A time that did not turn out to be one gave single rows.
            unit = replace(config.unit, time=model.sampler.time)
            ceiling, device = _ceiling_of(model.receipt), config.method.device
            # The beginnings of long tables cover unequal stretches, so could seem to share people.
            report = _judge(
                raws, config.fields, unit, config.target, ceiling, synthetic, device, own_split=True
            )
            text = _text(replace(report, subsampling=notes + report.subsampling), out)
        except Exception as error:
            text = _excuse(str(error), out)
        _write(text, draft)

    with atomically(out) as draft:
        _fill(draft, _excuse("There was no room here for the report.", out))
        session.audit(judge)


def _excuse(reason: str, out: Path) -> str:
    problem = f"Confidential. The fit is done, but it could not be audited. {reason}"
    if _is_json(out):
        return json.dumps({"verdict": "inconclusive", "error": problem})
    return f'<!doctype html><meta charset="utf-8"><p>{html.escape(problem)}'


def _beginnings(*tables: Parts) -> tuple[list[RawTable], list[str]]:
    """As much of each table as an audit can hold, and a note if that is not all."""
    raws, are_whole = zip(*map(_first_parts, tables), strict=True)
    note = f"The tables are long, so only about {_MOST_CELLS:,} cells of each were audited."
    return list(raws), [note] * (not all(are_whole))


def _first_parts(table: Parts) -> tuple[RawTable, bool]:
    """The first parts as one table, and whether that is all of them."""
    raws: list[RawTable] = []
    for raw in table.map(attrgetter("raw")):
        if raws and sum(each.rows for each in (*raws, raw)) * len(table.names) > _MOST_CELLS:
            break
        raws.append(raw)
    return joined(raws), len(raws) == len(table)


def write_report(report: audits.Report, out: Path) -> None:
    """Write it for its owner alone: as JSON if `out` ends in .json, and otherwise as a page."""
    _write(_text(report, out), out)


def _is_json(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def _text(report: audits.Report, out: Path) -> str:
    return report.json() if _is_json(out) else report.html()


def _write(text: str, out: Path) -> None:
    with atomically(out) as draft:
        _fill(draft, text)


def _fill(draft: Path, text: str) -> None:
    draft.chmod(0o600)
    draft.write_text(text, encoding="utf-8")


def _judge(
    raws: list[RawTable],
    fields: Sequence[Field],
    unit: Unit,
    target: str | None,
    ceiling: Ceiling | None,
    source: Frame | str | Path,
    device: str,
    own_split: bool = False,
) -> audits.Report:
    """`raws` is emptied once read, since three long tables' text takes much memory."""
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    fields = [replace(f, type="string") if f.name == unit.column else f for f in fields]
    frames = typed_frames(raws, fields, unit.time)
    raws.clear()
    identifiers = [f.name for f in fields if f.unique or (not f.labels and _names_someone(f.name))]
    try:
        return audits.audit(
            *frames,
            person=unit.column,
            time=unit.time,
            target=target,
            identifiers=identifiers,
            ceiling=ceiling,
            synthetic_file=file if file and file.is_file() else None,  # a pipe is read only once
            search=smallest_on_gpu if device == "cuda" else None,
            own_split=own_split,
        )
    except audits.AuditError as error:
        raise InputError(str(error)) from None


def _names_someone(name: str) -> bool:
    return names_an_identifier(name) or names_a_name(name)


def _ceiling_of(receipt: Receipt) -> Ceiling | None:
    if math.isinf(receipt.epsilon):
        return None
    return Ceiling.of_gaussian(receipt.epsilon, receipt.delta)


def smallest_on_gpu(
    queries: Floats, references: Floats, count: int, block_rows: int = 8192
) -> tuple[Floats, Ints]:
    """`audits.arrays.smallest` on a GPU, with 256 MiB of products at a time.

    Only the least come back, since moving them all would outlast working them out.
    """
    import torch

    best = np.empty((len(queries), count), np.float32)
    places = np.empty((len(queries), count), np.intp)
    with running_on("cuda"):
        others = torch.as_tensor(references).T
        for first in range(0, len(queries), block_rows):
            block = slice(first, first + block_rows)
            products = torch.as_tensor(queries[block]) @ others
            for rank in range(count):  # unlike topk, min gives the first of equals
                least, place = products.min(dim=1)
                best[block, rank], places[block, rank] = least.cpu().numpy(), place.cpu().numpy()
                products.scatter_(1, place[:, None], torch.inf)
    return best, places
