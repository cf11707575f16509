"""DP-SGD's query: the noisy sum of clipped gradients over a Poisson sample of the people.

A network must round alike for a person whoever else is drawn. Otherwise one more person could put
another's unit on the other side of a ReLU's kink, and change that gradient by more than clipping's
margin. Rounding depends on three things beside the row, and each is fixed here: the batch's size,
how threads divide the batch, and where the row lies in memory.
"""

import copy
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from accounting import SubsampledGaussian
from dpsynth.arrays import Floats, Ints
from dpsynth.private import noise
from dpsynth.private.clipping import clip_and_sum, full_precision, trainable
from dpsynth.private.mechanisms import Accountant, GaussianMechanism, OverspendError

RowLoss = nn.Module
"""Maps rows, as one-hots of their bins, and `draws` standard normals for each, to a loss a row."""

_GRID = 2**24
_PEOPLE_PER_BLOCK = 1024  # few enough that float32 sums them to well within the margin
_ROWS_PER_BLOCK = 4096
_MARGIN = 1 - 2**-8
_ROW_MULTIPLE = 32  # two AVX-512 vectors, so that no row falls in a loop's scalar remainder


def one_hot(codes: Ints, widths: Sequence[int]) -> Tensor:
    """Rows of bins, as the one-hots of all their columns side by side."""
    bins = torch.as_tensor(codes + np.cumsum([0, *widths[:-1]]))
    return torch.zeros(len(codes), sum(widths)).scatter_(1, bins, 1.0)


class NoisyGradients:
    """A schedule that has been paid for. Real rows only ever meet a copy of the loss."""

    def __init__(
        self,
        codes: Ints,
        widths: Sequence[int],
        sizes: Ints,
        max_rows: int,
        loss: RowLoss,
        schedule: SubsampledGaussian,
        accountant: Accountant,
    ) -> None:
        self._codes, self._widths, self._starts = codes, widths, np.append(0, np.cumsum(sizes))
        self._block = max(1, min(_PEOPLE_PER_BLOCK, _ROWS_PER_BLOCK // max_rows))
        self._loss = copy.deepcopy(loss)
        self._state, self._draws = self._loss.state_dict(), getattr(loss, "draws", 0)
        self._total = np.empty(sum(weight.numel() for weight in trainable(loss)))
        self._schedule, self._steps_left = schedule, schedule.steps
        self._accountant = accountant

    def step(self, state: dict[str, Tensor], bound: float) -> Tensor:
        """The sum at these weights, of each person's mean gradient clipped to length `bound`."""
        if not 1e-6 <= bound <= 1e6:
            raise ValueError(f"The bound must be from 1e-6 to 1e6, not {bound}.")
        if self._steps_left == 0:
            raise OverspendError("DP-SGD has taken all the steps that were paid for.")
        self._steps_left -= 1
        drawn = noise.poisson_sample(len(self._starts) - 1, self._schedule.sampling_rate)
        for name, kept in self._state.items():  # load_state_dict trips over Opacus's DPLSTM
            kept.copy_(state[name].detach())
        total = self._total
        total.fill(0)
        # Whatever the loss drew from torch's public generator would show how many were sampled.
        with (
            forked_random_state(),
            _one_thread(),
            full_precision(torch.empty(0).device.type),
            torch.enable_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            for first in range(0, len(drawn), self._block):
                total += self._without_failures(drawn[first : first + self._block], bound)
        unit = _GRID * _MARGIN / bound
        total *= unit
        ticks = np.rint(total, out=total).astype(np.int64)
        # Rounding moves each term by up to one more tick.
        sensitivity = _GRID + math.sqrt(len(ticks))
        mechanism = GaussianMechanism(sensitivity, self._schedule.noise_multiplier)
        noisy = self._accountant.release(mechanism, ticks)
        return torch.as_tensor(noisy, dtype=torch.float32).div_(unit)

    def _without_failures(self, people: Ints, bound: float) -> Floats:
        """An error would show whose rows caused it, so such a person counts as zero."""
        try:
            return self._clipped(people, bound).cpu().numpy()
        except Exception:
            if len(people) == 1:
                return np.zeros(len(self._total))
        first, second = (self._without_failures(half, bound) for half in np.array_split(people, 2))
        return first + second

    def _clipped(self, people: Ints, bound: float) -> Tensor:
        starts = self._starts[people]
        sizes = self._starts[people + 1] - starts
        rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        # The padding repeats these rows with no weight, so it fails only where they do.
        spare = -len(rows) % _ROW_MULTIPLE
        padded = np.arange(len(rows) + spare) % len(rows)
        shares = torch.as_tensor(np.pad(np.repeat(1 / sizes, sizes), (0, spare))).float()
        sizes = np.append(sizes, np.bincount(np.arange(spare) // sizes.max()))
        chosen = one_hot(self._codes[rows[padded]], self._widths)
        draws = chosen[:, :0]
        if self._draws:
            draws = torch.as_tensor(noise.draws(len(rows), self._draws)[padded])
        loss = self._loss
        return clip_and_sum(loss, lambda: loss(chosen, draws) * shares, bound, sizes).total


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def forked_random_state() -> AbstractContextManager[None]:
    """Afterwards torch's generators are as they were, on the host and on the device in use."""
    return torch.random.fork_rng(devices=_gpus_in_use(), device_type="cuda")


def random_state() -> Tensor:
    """The state of torch's generators, on the host and on the device in use."""
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, _gpus_in_use())])


def _gpus_in_use() -> list[int]:
    device = torch.empty(0).device  # in older versions, get_default_device overlooks a context
    return [device.index] if device.type == "cuda" else []
