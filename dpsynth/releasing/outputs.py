"""Where a release writes. Nothing confidential may land in its folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.releasing.folder import check_destination
from dpsynth.report_files import check_report_path
from dpsynth.tables.atomic import check_writable


@dataclass(frozen=True)
class Outputs:
    folder: Path
    audit: Path | None
    model: Path | None

    def require_outside(self, what: str, path: Path | None) -> None:
        if path and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder)):
            raise InputError(f"{what} is no part of a release. Write it outside {self.folder}.")

    def check(self) -> None:
        self.require_outside("The audit report", self.audit)
        self.require_outside("The model", self.model)
        if (
            self.audit
            and self.model
            and os.path.realpath(self.audit) == os.path.realpath(self.model)
        ):
            raise InputError("The audit report would overwrite the model. Choose another file.")
        if self.audit:
            check_report_path(self.audit)
        if self.model:
            check_writable(self.model)
        check_destination(self.folder)
