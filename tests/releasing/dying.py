"""Runs a release for each step, in a process that is killed just before that step."""

import os
import signal
import sys
from pathlib import Path

import pytest

from dpsynth.releasing.releaser import release
from tests.releasing.attempts import BRIEF, LOOSE, fix_noise, stays

# What is about to be called, and how many ledger entries there are by then.
STEPS = {
    "accounting.Ledger.charge": 0,
    "dpsynth.fit.fitting.fit": 1,
    "dpsynth.releasing.gate.measure": 1,
    "dpsynth.releasing.releaser._note": 1,
    "dpsynth.releasing.releaser.write_table": 2,
    "dpsynth.releasing.releaser._write_text": 2,
    "dpsynth.releasing.folder.digest": 2,
    "dpsynth.releasing.folder._sync_folder": 2,
    "dpsynth.releasing.releaser.save_model": 2,
}


def die_at(step, folder):
    patch = pytest.MonkeyPatch()
    fix_noise(patch)
    patch.setattr(step, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
    (folder / "policy.toml").write_text(LOOSE)
    release(
        stays(1500),
        epsilon=4,
        out=folder / "out",
        policy=folder / "policy.toml",
        model=folder / "model",
        ledger=folder / "ledger.sqlite",
        settings=BRIEF,
    )


if __name__ == "__main__":
    for at, step in enumerate(STEPS):
        (folder := Path(sys.argv[1], str(at))).mkdir()
        if not (child := os.fork()):  # so that the imports are paid for once
            die_at(step, folder)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, step
