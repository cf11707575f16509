"""An audit's results, as plain data."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import pandas as pd

from audits.attacks.closeness import Copies, Dcr, Risks
from audits.attacks.membership import Membership
from audits.fidelity.distributions import Fidelity
from audits.fidelity.histories import Histories
from audits.fidelity.utility import Utility
from audits.tables import Tables

Verdict = Literal["leak", "faint signal", "no leak found", "inconclusive"]


@dataclass(frozen=True)
class Provenance:
    """What was audited, when and by what, so that a reviewer's signature is tied to one table."""

    software: str
    date: str
    """In UTC."""
    synthetic_sha256: str
    hashed: Literal["file", "values"]
    """A file's bytes, as `sha256sum` reads them, or else the frame's names and values."""

    @classmethod
    def of(cls, synthetic: pd.DataFrame, file: Path | None) -> "Provenance":
        """Hash the synthetic table's file if it has one, or else its values."""
        made = f"dpsynth {version('dpsynth')}", datetime.now(UTC).date().isoformat()
        if file is not None:
            with file.open("rb") as opened:
                return cls(*made, hashlib.file_digest(opened, "sha256").hexdigest(), "file")
        digest = hashlib.sha256(json.dumps(list(map(str, synthetic.columns))).encode())
        for _, column in synthetic.items():
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        return cls(*made, digest.hexdigest(), "values")


@dataclass(frozen=True)
class Sizes:
    """How many rows and people were audited."""

    real_rows: int
    holdout_rows: int
    synthetic_rows: int
    members: int
    held_back_people: int
    person: str | None

    @classmethod
    def of(cls, tables: Tables, person: str | None) -> "Sizes":
        """Count them. `person` is the column that identifies people, if any."""
        real, holdout, synthetic = map(len, (tables.real, tables.holdout, tables.synthetic))
        members, held_back = map(len, tables.sides)
        return cls(real, holdout, synthetic, members, held_back, person)


@dataclass(frozen=True, repr=False)
class Results:
    """Every figure of an audit. They describe real rows without noise, so are confidential."""

    verdict: Verdict
    leak_detected: bool
    signs: list[str]
    """The tests that found members standing out, the clearest first."""
    p_value: float
    """Corrected for the number of tests."""
    false_alarm_rate: float
    smallest_visible_leak: float | None
    """The least share of members whose blurred copies the control caught; None if not even half."""
    holdout_differs_in: list[str]
    """Columns that show that the split was not random, which undermines every comparison."""
    sizes: Sizes
    identifiers: list[str]
    subsampling: list[str]
    membership: Membership
    dcr: Dcr
    exact_matches: int
    copies: Copies
    risks: Risks
    fidelity: Fidelity
    utility: Utility | None
    histories: Histories | None
    """None unless a time was named."""
    provenance: Provenance
