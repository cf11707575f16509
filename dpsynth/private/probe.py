"""Tries a loss on artificial rows, and refuses it unless clipping would bound each person.

This catches mistakes, not malice: a module is code that runs beside the real rows.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.arrays import Ints
from dpsynth.errors import InputError
from dpsynth.private.clipping import clip_and_sum, is_linear, layers_of, own_weights, trainable
from dpsynth.private.gradients import RowLoss, forked_random_state, one_hot, random_state

_SIZES = np.array([1, 3, 1, 2, 4])
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 1e-2
_GROWTH = 5
_TRIES = 6


def probe(loss: RowLoss, widths: Sequence[int]) -> None:
    """Raise `InputError` unless clipping bounds each person under this loss, on made-up rows."""
    _check_layers(loss)
    original, random = loss, np.random.default_rng(0)
    loss = copy.deepcopy(original)
    rows, draws = _inputs(loss, random.integers(widths, size=(_SIZES.sum(), len(widths))), widths)
    with forked_random_state(), torch.enable_grad():
        _jostle(loss, random)
        _check_one_pass(loss, original, rows, draws)
        _check_every_bin(copy.deepcopy(loss), widths)
        # Batches of different sizes round differently, which now and then puts a unit on the other
        # side of a ReLU's kink. Moving the weights a little ends that, but ends no real fault.
        for _ in range(_TRIES - 1):
            with suppress(InputError):
                return _check_gradients(loss, rows, draws)
            _jostle(loss, random)
        return _check_gradients(loss, rows, draws)


def _inputs(loss: RowLoss, codes: Ints, widths: Sequence[int]) -> tuple[Tensor, Tensor]:
    shape = len(codes), getattr(loss, "draws", 0)
    draws = np.random.default_rng(1).standard_normal(shape, np.float32)
    return one_hot(codes, widths), torch.as_tensor(draws)


def _check_layers(loss: nn.Module) -> None:
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    if any(getattr(layer, kind) for layer in loss.modules() for kind in kinds):
        raise _refusal("has hooks, through which rows could leave the private table. Remove them")
    owned = [weight for layer in loss.modules() for weight in own_weights(layer)]
    if len(owned) > len(set(owned)):
        raise _refusal("has two layers that share a weight. Call one layer twice instead")
    if not trainable(loss):
        raise _refusal("has no weights to train")
    if all(map(is_linear, layers_of(loss))):
        return
    from opacus import GradSampleModule
    from opacus.validators import ModuleValidator

    for error in ModuleValidator.validate(copy.deepcopy(loss).train()):
        raise _refusal(f"has a layer that cannot be trained privately. {str(error).rstrip('. ')}")
    for layer in layers_of(loss):
        if not is_linear(layer) and type(layer) not in GradSampleModule.GRAD_SAMPLERS:
            raise _refusal(
                f"holds weights in a {type(layer).__name__}, which has no gradient for each row. "
                "Keep them in linear, convolutional, embedding or normalisation layers"
            )


def _jostle(loss: nn.Module, random: np.random.Generator) -> None:
    """A weight that starts at zero could hide what it will let through once trained."""
    for weight in trainable(loss):
        weight.data += 0.02 * torch.tensor(random.standard_normal(weight.shape, np.float32))


def _memory(module: nn.Module) -> list[object]:
    """What a pass could leave in plain attributes. Recurrent layers note a whole number there."""
    values = [value for layer in module.modules() for value in vars(layer).values()]
    return [
        *(value.detach().tolist() for value in values if isinstance(value, Tensor)),
        *(np.asarray(value).tobytes() for value in values if isinstance(value, np.ndarray | float)),
        *(len(value) for value in values if isinstance(value, list | dict)),
    ]


def _check_one_pass(loss: RowLoss, original: RowLoss, rows: Tensor, draws: Tensor) -> None:
    state, buffers = random_state(), [buffer.clone() for buffer in loss.buffers()]
    before = _memory(loss) + _memory(original)
    losses = loss(rows, draws)
    if not isinstance(losses, Tensor) or losses.shape != (len(rows),) or not losses.requires_grad:
        raise _refusal("must return one loss for each row, as a tensor with one axis and gradients")
    if not losses.isfinite().all():
        raise _refusal("gave a loss that is not finite. Check its logarithms and divisions")
    if not torch.equal(state, random_state()):
        raise _refusal("draws random numbers, as dropout does. Take them from its `draws` argument")
    if not all(map(torch.equal, buffers, loss.buffers())):
        raise _mixes_rows()
    if _memory(loss) + _memory(original) != before:
        raise _refusal(
            "keeps something from one call to the next, which would be of real rows. Set its "
            "attributes in __init__ alone"
        )


@torch.no_grad()
def _check_every_bin(loss: RowLoss, widths: Sequence[int]) -> None:
    """A guard on the whole batch may wait for a rare bin, or for weights to grow."""
    rows, draws = _inputs(loss, np.arange(max(*widths, 16))[:, None] % widths, widths)
    for _ in range(3):
        try:
            whole = loss(rows, draws)
            halves = torch.cat(list(map(loss, rows.chunk(2), draws.chunk(2))))
        except (RuntimeError, ValueError):  # the door counts such rows as zero
            return
        finite = whole.isfinite() & halves.isfinite()
        if _differ(halves[finite], whole[finite], _COARSE_TOLERANCE):
            raise _mixes_rows()
        for weight in trainable(loss):
            weight.mul_(_GROWTH)


def _check_gradients(loss: RowLoss, rows: Tensor, draws: Tensor) -> None:
    """Each person's gradient must be what they have alone, and clipping must find just that."""
    weights, together = trainable(loss), loss(rows, draws)

    def gradient(losses: Tensor) -> Tensor:
        parts = torch.autograd.grad(losses.sum(), weights, None, True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    alone = []
    for person in np.split(np.arange(len(rows)), np.cumsum(_SIZES)[:-1]):
        try:
            losses = loss(rows[person], draws[person])
        except (RuntimeError, ValueError, IndexError) as error:
            raise _mixes_rows() from error
        alone.append(gradient(losses))
        if _differ(losses, together[person]) or _differ(alone[-1], gradient(together[person])):
            raise _mixes_rows()
    gradients = torch.stack(alone)
    lengths = gradients.norm(dim=1)
    bound = max(float(lengths.median()), 1e-6)
    misuse = _refusal(
        "uses a weight outside its layer, or calls a layer on something whose first axis is not "
        "the rows. Call each layer on a batch of rows"
    )
    try:
        clipped = clip_and_sum(loss, partial(loss, rows, draws), bound, _SIZES)
    except (RuntimeError, IndexError) as error:
        raise misuse from error
    expected = (bound / clipped.lengths.clamp(min=bound)) @ gradients
    if _differ(clipped.total, expected) or (clipped.lengths < lengths * (1 - _TOLERANCE)).any():
        raise misuse


def _differ(first: Tensor, second: Tensor, tolerance: float = _TOLERANCE) -> bool:
    return not (first - second).norm() <= tolerance * second.norm() + 1e-6


def _mixes_rows() -> InputError:
    return _refusal(
        "mixes rows: one row's loss depends on the others in its batch, so clipping could not "
        "bound a person. Remove batch statistics, such as a mean over the first axis"
    )


def _refusal(problem: str) -> InputError:
    return InputError(f"The module that would see real rows {problem}.")
