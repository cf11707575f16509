"""The file formats, told apart by the ending of a file's name."""

from enum import Enum, auto
from pathlib import Path

from dpsynth.errors import InputError


class Format(Enum):
    CSV = auto()
    TSV = auto()
    JSON_LINES = auto()
    PARQUET = auto()
    XLSX = auto()


_TEXT_ENDINGS = {
    ".csv": Format.CSV,
    ".txt": Format.CSV,
    ".tsv": Format.TSV,
    ".tab": Format.TSV,
    ".jsonl": Format.JSON_LINES,
    ".ndjson": Format.JSON_LINES,
}
_ENDINGS = {
    **_TEXT_ENDINGS,
    **{f"{ending}.gz": format for ending, format in _TEXT_ENDINGS.items()},
    ".parquet": Format.PARQUET,
    ".pq": Format.PARQUET,
    ".xlsx": Format.XLSX,
}


def format_of(path: Path) -> Format:
    for ending, format in _ENDINGS.items():
        if path.name.lower().endswith(ending):
            return format
    raise InputError(
        f"Cannot tell the format of {path} from its name. Use a file that ends in .csv, .tsv "
        "or .jsonl (each with or without .gz), .parquet or .xlsx."
    )


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def usual_separator(path: Path) -> str:
    return "\t" if format_of(path) is Format.TSV else ","
