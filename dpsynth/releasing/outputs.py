"""Where a release writes. Nothing confidential may land in its folder."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.io.paths import LEDGER, TABLE, Files, check_report_path, is_within, refuse_overlap
from dpsynth.releasing.folder import check_destination
from dpsynth.sampling.model_file import check_model_path


@dataclass(frozen=True)
class Outputs:
    folder: Path
    audit: Path | None
    model: Path | None

    def check(self, inputs: Files) -> None:
        files = {"The model": self.model, "The audit report": self.audit}
        for what, path in (files | {"The ledger": inputs[LEDGER]}).items():
            if path and is_within(path, self.folder):
                raise InputError(f"{what} is no part of a release. Write it outside {self.folder}.")
        # The other inputs are files, which a release never replaces.
        refuse_overlap({TABLE: inputs[TABLE]}, {"The release": self.folder})
        refuse_overlap(inputs, files)
        if self.audit:
            check_report_path(self.audit)
        if self.model:
            check_model_path(self.model)
        check_destination(self.folder)


class Delivery:
    """The budget is spent, so what cannot be written where it was asked for is kept elsewhere."""

    def __init__(self) -> None:
        self._problems: list[str] = []
        self._whereabouts: list[str] = []

    def write(self, what: str, path: Path, write: Callable[[Path], None]) -> Path | None:
        """Returns where it went, if anywhere."""
        try:
            write(path)
        except InputError as error:
            self._problems.append(str(error))
            try:
                path = Path(tempfile.mkdtemp(prefix="dpsynth-"), path.name)
                write(path)
            except (InputError, OSError):
                self._whereabouts.append(f"{what} could not be kept in a temporary folder either.")
                return None
        self._whereabouts.append(f"{what} is at {path}.")
        return path

    def raise_if_astray(self, outcome: str) -> None:
        if self._problems:
            advice = "Move what was kept to where you want it: another run would be a new charge."
            raise InputError(" ".join([*self._problems, outcome, *self._whereabouts, advice]))
