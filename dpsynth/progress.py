"""How a fit reports where it is. It never reports time, which would betray the row count."""

from collections.abc import Callable

from dpsynth.errors import InputError

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Reports nothing."""


def check_progress(progress: object) -> None:
    """Refuse a `progress` that cannot be called, before any budget is spent."""
    if not callable(progress):
        raise InputError("progress must be a function of a stage, the steps done and in all.")
