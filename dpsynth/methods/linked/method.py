"""Trains TimeAutoDiff: on noisy marginals of rows and of consecutive pairs, and then by DP-SGD."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.errors import InputError
from dpsynth.methods.base import Options, Task, Trained
from dpsynth.methods.linked.matching import HistoryMatching
from dpsynth.methods.linked.sampler import HistorySampler
from dpsynth.methods.linked.timeautodiff import TimeAutoDiff
from dpsynth.methods.linked.timeline import (
    LONGEST,
    SequenceSpec,
    Timeline,
    fixed_columns,
    learn_timeline,
)
from dpsynth.methods.marginal.method import Marginal
from dpsynth.methods.neural import dpsgd
from dpsynth.methods.neural.dpsgd import PrivateGradients
from dpsynth.methods.neural.method import WARM_START_STAGE, NetworkMethod
from dpsynth.methods.neural.models.layers import Layout
from dpsynth.methods.settings import DpsgdSettings, read_settings
from dpsynth.private.expressions import Lagged, Quantity
from dpsynth.sampling.decoder import Link
from dpsynth.schema.fields import Field
from dpsynth.schema.rules import Rule, in_order
from dpsynth.schema.unit import Unit

_UNORDERED = ("string", "boolean")
# Set by hand on the panel table.
_WARM_STEPS, _CLOSING_STEPS = 400, 150  # of matching, before DP-SGD and after it
_DPSGD_STEPS, _DPSGD_STEPS_FROM_SCRATCH = 100, 400
_WARM_START_LOSS = 20.0  # against a clipped gradient, whose length is at most one
_MOST_BATCH_STEPS = 4096  # people times the steps of each


class Histories(NetworkMethod):
    """People's histories: their lengths and times first, and then what their rows hold."""

    sequential = True
    most_columns = 100

    def configure(self, options: Options) -> None:
        self.choose_trainer(options, ["dpsgd"])
        self.settings = read_settings(DpsgdSettings, options.settings, self.name)

    def check(self, fields: Sequence[Field], rules: Sequence[Rule], unit: Unit) -> None:
        if len(fields) > self.most_columns:
            raise InputError(
                f"Histories can have at most {self.most_columns} columns. Keep only those that "
                "you need, or leave out --time."
            )
        time = next(field for field in fields if field.name == unit.time)
        if time.type in _UNORDERED or time.unique:
            raise InputError(
                f"The time {time.name!r} must hold numbers, dates or times, and not be unique. "
                "Change its declaration, or choose another column."
            )
        if any(rule.columns[1] == time.name for rule in in_order(rules)):
            raise InputError(
                f"A rule makes the time {time.name!r} follow another column. Give that one as "
                "--time, or drop the rule."
            )

    def train(self, task: Task, random: np.random.Generator) -> Trained:
        person, time = task.unit.column or "", task.unit.time or ""
        codebook = task.decoder.codebooks.get(time)
        if not (codebook and task.columns) or codebook.histogram.notation.type in _UNORDERED:
            note = (
                f"These are single rows, not histories: {time!r} did not turn out to hold numbers "
                "or times, or noise hid every column. Declare its type and bounds."
            )
            return Marginal.fallback(self.settings).train(task, random)._replace(notes=[note])
        spec = SequenceSpec(person, time, codebook, list(task.decoder.columns), task.unit.max_rows)
        table = task.table.ordered(Quantity(time, codebook.histogram.notation))
        with self.training():
            return self._train(replace(task, table=table), spec, random)

    def restore(
        self, tensors: Mapping[str, Floats], widths: Sequence[int], document: Mapping[str, Any]
    ) -> HistorySampler:
        network, stored = TimeAutoDiff.from_tensors(tensors, widths), document["histories"]
        person = document["receipt"]["unit"].removeprefix("person:")
        return HistorySampler(network, person, tuple(stored["fixed"]), stored["time"])

    def _train(self, task: Task, spec: SequenceSpec, random: np.random.Generator) -> Trained:
        names, budget = [column.name for column in task.columns], task.table.remaining.mu_squared
        timeline, cut_short = learn_timeline(task, spec, budget, self.settings, random)
        fixed = fixed_columns(task, spec, timeline, budget)
        task.end_stage("lengths, gaps and fixed columns")
        layout = Layout.one_hot(task.widths, np.concatenate([c.shares for c in task.columns]))
        time = names.index(spec.time) if spec.time in names else None
        model = TimeAutoDiff(layout, timeline, time, np.isin(names, fixed))
        moving = [at for at, name in enumerate(names) if name not in fixed and at != time]
        matching = HistoryMatching(task, self.settings, random)
        links: list[Link] = []
        if self.warm_start > 0:
            links = matching.measure(moving, self.warm_start * task.table.remaining.mu_squared)
            task.end_stage("warm start on marginals")
            model = matching.fit(model, self.settings.scaled(_WARM_STEPS))
            task.progress(WARM_START_STAGE, 1, 1)
        if self.warm_start < 1:
            model = _descend(model, matching, task, self.settings, self.warm_start > 0)
            task.end_stage("noisy gradients")
            steps = self.settings.scaled(_CLOSING_STEPS) if self.warm_start else 0
            model = matching.fit(model, steps)
        sampler = HistorySampler(model.cpu(), spec.person, tuple(fixed), spec.time)
        notes = [_cut_short(cut_short, model.timeline, spec)] if cut_short else []
        return Trained(self.name, sampler, links, notes, model.steps)


def _cut_short(share: float, timeline: Timeline, spec: SequenceSpec) -> str:
    """The receipt's note that `share` of the people have longer histories than the model."""
    longest = len(timeline.lengths)
    if longest == timeline.support.size:
        reason = f"Each row needs a later {spec.time!r}, which showed no more values than that."
    elif longest < LONGEST:
        reason = "A higher --max-rows-per-person would keep more."
    else:
        reason = "No history can be longer. Fewer, coarser times would cover more of each."
    return (
        f"Histories are cut short at {longest} {'row' if longest == 1 else 'rows'}, and about "
        f"{max(share, 0.01):.0%} of people have more. {reason}"
    )


def _descend(
    model: TimeAutoDiff,
    matching: HistoryMatching,
    task: Task,
    settings: DpsgdSettings,
    is_warm: bool,
) -> TimeAutoDiff:
    """Spend the rest of the budget on DP-SGD, with each person's history as one example."""
    if is_warm:
        matching.train_encoder(model)
    # Each person becomes one row, whose columns are all those of their history.
    task = replace(task, table=task.table.capped(1))
    columns = [Lagged(c.bins, step) for step in range(model.steps) for c in task.columns]
    steps = settings.steps or settings.scaled(
        _DPSGD_STEPS if is_warm else _DPSGD_STEPS_FROM_SCRATCH
    )
    settings = replace(settings, steps=steps)
    real = PrivateGradients(
        model, task, settings, columns=columns, most_batch=_MOST_BATCH_STEPS // model.steps
    )
    return dpsgd.descend(
        model,
        real,
        settings.learning_rate or model.learning_rate / (4 if is_warm else 1),
        lambda _: model.padded(matching.histories(model)[0]),
        task,
        lambda: (_WARM_START_LOSS if is_warm else 1) * matching.error(model),
    )
