"""Runs a command on one core, and scores the table that it wrote."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
HISTORIES = "timeautodiff"
_TRAINERS = """
import json
from dpsynth.registry import METHODS, stored_method
kinds = {name: getattr(stored_method(name), "generator", None) for name in METHODS}
print(json.dumps({name: kind.trainers for name, kind in kinds.items() if kind}))
"""


@functools.cache
def networks() -> dict[str, list[str]]:
    """Each network's trainers. Torch is loaded elsewhere, or it would count in every peak."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _TRAINERS]))


def timed(
    command: list[str | Path], allowed: tuple[int, ...] = (0,), **environment: str
) -> tuple[dict[str, float], str]:
    """Wall-clock seconds and peak memory of the whole command, and what it printed."""
    core = {max(os.sched_getaffinity(0))}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command,
            stdout=printed,
            stderr=errors,
            env=os.environ | ONE_THREAD | environment,
            preexec_fn=lambda: os.sched_setaffinity(0, core),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        errors.seek(0)
        if os.waitstatus_to_exitcode(status) not in allowed:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
        return {"seconds": seconds, "peak_mb": usage.ru_maxrss / 1024}, printed.read()


def score(scorer: Path, table: Path, synthetic: Path) -> dict[str, float]:
    return json.loads(timed([sys.executable, "-B", scorer, table, synthetic])[1])


def synthesize(table: Path, scratch: Path, epsilon: float, options: list[str], schema: bool = True):
    """Run dpsynth on a benchmark table, with a ledger of its own. Returns its timing and output."""
    out, ledger = scratch / "synthetic.csv", scratch / "ledger.sqlite"
    ledger.unlink(missing_ok=True)
    person = json.loads((table / "schema.json").read_text())["benchmark"].get("person", "none")
    command = [sys.executable, "-m", "dpsynth", "synthesize", table / "train.csv", "--out", out]
    command += ["--epsilon", str(epsilon), "--person", person, "--ledger", ledger, *options]
    return timed(command + ["--schema", table / "schema.json"] * schema)[0], out


def markdown(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
