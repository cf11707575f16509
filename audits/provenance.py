"""What was audited, when and by what, so that a reviewer's signature is tied to one table."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Provenance:
    software: str
    date: str
    """In UTC."""
    synthetic_sha256: str
    hashed: Literal["file", "values"]
    """A file's bytes, as `sha256sum` reads them, or else the frame's names and values."""

    @classmethod
    def of(cls, synthetic: pd.DataFrame, file: Path | None) -> "Provenance":
        made = f"dpsynth {version('dpsynth')}", datetime.now(UTC).date().isoformat()
        if file is not None:
            with file.open("rb") as opened:
                return cls(*made, hashlib.file_digest(opened, "sha256").hexdigest(), "file")
        digest = hashlib.sha256(json.dumps(list(map(str, synthetic.columns))).encode())
        for _, column in synthetic.items():
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        return cls(*made, digest.hexdigest(), "values")
