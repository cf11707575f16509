"""Model files: safetensors, with one JSON document in the header. Opening one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors
import safetensors.numpy

from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.calendar import Calendar, Slots
from dpsynth.encoding.histograms import LabelHistogram, Placeholder, RangeHistogram
from dpsynth.errors import (
    ALREADY_CHARGED,
    NOT_CHARGED,
    InputError,
    explaining_memory,
    is_out_of_memory,
)
from dpsynth.fit.receipt import Receipt
from dpsynth.io.paths import atomically, check_writable
from dpsynth.registry import stored_method
from dpsynth.sampling.decoder import Decoder, Link
from dpsynth.sampling.devices import torch_defaults
from dpsynth.sampling.model import Model
from dpsynth.schema.notation import Notation
from dpsynth.schema.rules import Rule

FORMAT_VERSION = 3
_HEADER_KEY = "dpsynth"


def check_model_path(path: Path) -> None:
    """Refuse a path that cannot be written, or whose contents are anything but a model."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not _is_model(path):
        raise InputError(
            f"{path} exists and is not a dpsynth model, so a model will not replace it. "
            "Choose another name, or delete the file."
        )


def _is_model(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _HEADER_KEY in (file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


@explaining_memory(ALREADY_CHARGED)
def save_model(model: Model, path: Path) -> None:
    """Write a model file, in place of an earlier one if there is one."""
    check_model_path(path)
    document = {
        "format_version": FORMAT_VERSION,
        "receipt": model.receipt.to_dict(),
        "library": model.library,
        "rules": list(map(_write_rule, model.rules)),
        "columns": [_write_column(*item) for item in model.decoder.columns.items()],
        "links": [_plain(asdict(link)) for link in model.decoder.links],
        "calendars": {name: _write_calendar(c) for name, c in model.decoder.calendars.items()},
    }
    document |= model.sampler.details()
    tensors = {name: np.ascontiguousarray(t) for name, t in model.sampler.tensors().items()}
    document["sha256"] = _digest(document, tensors)
    contents = safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(document)})
    with atomically(path) as temporary:
        temporary.write_bytes(contents)


@explaining_memory(NOT_CHARGED)
def load_model(path: Path) -> Model:
    """Open a model file. Raises `InputError` if it is missing, damaged or of a newer format."""
    try:
        found = path.is_file()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not found:
        raise InputError(f"There is no model file at {path}. Save one with synthesize --model.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            document = json.loads(file.metadata()[_HEADER_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}. Upgrade dpsynth to open it.")
        if document.pop("sha256") != _digest(document, tensors):
            raise ValueError("the checksum does not match")
        with torch_defaults():
            model = _read_model(document, tensors)
        model.sample(1, None, seed=0)  # parts that do not fit together fail here, not in use
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"{path} is not a dpsynth model, or is damaged or unreadable. Use a fresh copy of the "
            "file that synthesize --model wrote."
        ) from error
    return model


def _digest(document: Mapping[str, Any], tensors: Mapping[str, Any]) -> str:
    """Exposes accidental damage, which would otherwise load as a different model."""
    digest = hashlib.sha256(json.dumps(document).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _read_model(document: Mapping[str, Any], tensors: Mapping[str, Any]) -> Model:
    receipt = Receipt.from_dict(document["receipt"])
    columns = {column["name"]: _read_column(column) for column in document["columns"]}
    calendars = {
        name: _read_calendar(stored, columns[name])
        for name, stored in document.get("calendars", {}).items()
    }
    decoder = Decoder(columns, list(map(_read_link, document["links"])), calendars)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("a weight is not finite")
    widths = [codebook.size for codebook in decoder.modelled.values()]
    sampler = stored_method(receipt.method).restore(tensors, widths, document)
    rules = [_read_rule(rule, number) for number, rule in enumerate(document["rules"], start=1)]
    return Model(decoder, sampler, rules, receipt, document["library"])


def _write_rule(rule: Rule) -> dict[str, Any]:
    name = type(rule).__name__
    return {"type": name[0].lower() + name[1:], **vars(rule)}


def _read_rule(stored: Mapping[str, Any], number: int) -> Rule:
    from dpsynth.schema.parsing import parse_rule  # which loads pydantic

    return parse_rule(stored, number)


def _write_column(name: str, column: Codebook | Placeholder) -> dict[str, Any]:
    if isinstance(column, Placeholder):
        return {"name": name, **asdict(column)}
    parts = asdict(column)
    parts |= parts.pop("histogram")
    return {"name": name} | _plain(parts)


def _write_calendar(calendar: Calendar) -> dict[str, Any]:
    return {
        "span": calendar.slots.span,
        "width": calendar.slots.width,
        "factors": _plain(calendar.factors),
        "minutes": calendar.minutes.tolist(),
        "parts": [_write_column(*item) for item in calendar.codebooks.items()],
    }


def _read_calendar(stored: Mapping[str, Any], column: Codebook | Placeholder) -> Calendar:
    assert isinstance(column, Codebook)
    assert isinstance(column.histogram, RangeHistogram)
    slots = Slots(column.histogram, tuple(stored["span"]), stored["width"])
    factors = {part: np.array(factor) for part, factor in stored["factors"].items()}
    parts = {part["name"]: cast(Codebook, _read_column(part)) for part in stored["parts"]}
    return Calendar(slots, factors, np.array(stored["minutes"]), parts)


def _plain(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in parts.items()
    }


def _read_link(stored: Mapping[str, Any]) -> Link:
    groups = np.array(stored["parent_groups"]), np.array(stored["child_groups"])
    return Link(stored["parent"], stored["child"], *groups)


def _read_column(stored: Mapping[str, Any]) -> Codebook | Placeholder:
    notation = Notation.from_json(stored["notation"])
    if "mass" not in stored:
        return Placeholder(notation, stored["missing_share"], stored.get("regex"))
    mass = np.array(stored["mass"], dtype=np.float64)
    histogram = (
        LabelHistogram(notation, mass, tuple(stored["labels"]))
        if "labels" in stored
        else RangeHistogram(
            notation, mass, stored["step"], np.array(stored["edges"]), tuple(stored["spikes"])
        )
    )
    if isinstance(histogram, RangeHistogram):
        histogram = replace(histogram, words=tuple(stored.get("words", ())))
    bins, bounds = np.array(stored["bin_of_cell"]), tuple(stored["bounds"])
    return Codebook(histogram, bins, stored["required"], stored["since"], bounds)
