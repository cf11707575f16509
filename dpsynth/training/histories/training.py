"""Trains TimeAutoDiff: on noisy marginals of rows and of consecutive pairs, and then by DP-SGD."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dpsynth.encoding.links import Link
from dpsynth.models.layout import Layout
from dpsynth.models.timeautodiff import TimeAutoDiff
from dpsynth.models.timeline import Timeline
from dpsynth.private.lags import Lagged
from dpsynth.training import dpsgd
from dpsynth.training.histories.measured import Measured
from dpsynth.training.histories.shape import LONGEST, fixed_columns, learn_timeline
from dpsynth.training.real_gradients import RealGradients
from dpsynth.training.settings import DpsgdSettings
from dpsynth.training.task import Course, Histories, Task
from dpsynth.training.warm_start import STAGE

_WARM_STEPS, _CLOSING_STEPS = 400, 150
_DPSGD_STEPS, _DPSGD_STEPS_FROM_SCRATCH = 100, 400
_MEASURED_LOSS = 20.0
_MOST_BATCH_STEPS = 4096  # people times the steps of each


def train(
    task: Task,
    course: Course,
    warm_start: float,
    settings: DpsgdSettings,
    close: Callable[[str], None],
    random: np.random.Generator,
) -> Histories:
    table, names = task.table, [column.name for column in task.columns]
    budget = table.remaining.mu_squared
    timeline, cut_short = learn_timeline(task, course, budget, random)
    fixed = fixed_columns(task, course, timeline, budget)
    close("lengths, gaps and fixed columns")
    layout = Layout.one_hot(task.widths, np.concatenate([c.shares for c in task.columns]))
    time = names.index(course.time) if course.time in names else None
    model = TimeAutoDiff(layout, timeline, time, np.isin(names, fixed))
    moving = [at for at, name in enumerate(names) if name not in fixed and at != time]
    measured = Measured(task, random)
    links: list[Link] = []

    if warm_start > 0:
        links = measured.buy(moving, warm_start * table.remaining.mu_squared)
        close("warm start on marginals")
        model = measured.imitate(model, _WARM_STEPS)
        task.progress(STAGE, 1, 1)
    if warm_start < 1:
        model = _descend(model, measured, task, settings, warm_start > 0)
        close("noisy gradients")
        model = measured.imitate(model, _CLOSING_STEPS if warm_start else 0)
    table.limit_rows(model.steps)
    notes = [_cut_short(cut_short, model.timeline, course)] if cut_short else []
    return Histories(model.cpu(), links, fixed, notes)


def _cut_short(share: float, timeline: Timeline, course: Course) -> str:
    longest = len(timeline.lengths)
    if longest == timeline.support.size:
        reason = f"Each row needs a later {course.time!r}, which showed no more values than that."
    elif longest < LONGEST:
        reason = "A higher --max-rows-per-person would keep more."
    else:
        reason = "No history can be longer. Fewer, coarser times would cover more of each."
    return (
        f"Histories are cut short at {longest} {'row' if longest == 1 else 'rows'}, and about "
        f"{max(share, 0.01):.0%} of people have more. {reason}"
    )


def _descend(
    model: TimeAutoDiff, measured: Measured, task: Task, settings: DpsgdSettings, is_warm: bool
) -> TimeAutoDiff:
    if is_warm:
        measured.teach_encoder(model)
    # Each person becomes one row, whose columns are all those of their history.
    task.table.limit_rows(1)
    columns = [Lagged(c.bins, step) for step in range(model.steps) for c in task.columns]
    steps = settings.steps or (_DPSGD_STEPS if is_warm else _DPSGD_STEPS_FROM_SCRATCH)
    settings = replace(settings, steps=steps)
    real = RealGradients(
        model, task, settings, columns=columns, most_batch=_MOST_BATCH_STEPS // model.steps
    )
    return dpsgd.descend(
        model,
        real,
        settings.learning_rate or model.learning_rate / (4 if is_warm else 1),
        lambda _: model.padded(measured.histories(model)[0]),
        task,
        lambda: (_MEASURED_LOSS if is_warm else 1) * measured.error(model),
    )
