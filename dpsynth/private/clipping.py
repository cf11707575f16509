"""The sum of people's gradients, each first scaled down to a bound.

One backward pass gives every layer's inputs and output gradients, from which come both a person's
gradient and its length. That is sound only if rows do not affect one another: see `probe.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from dpsynth.arrays import Ints

_UNDERFLOW = 1e-30  # added to a squared length, lest one that rounds to zero hide a huge factor
_CANCELLATION = 1e-4  # of a Gram matrix's trace: more than rounding can take from its sum


class Clipped(NamedTuple):
    """The sum of some clipped gradients."""

    total: Tensor
    """For all of `trainable(module)`, end to end."""
    lengths: Tensor
    """Of each person's gradient before it was clipped."""


def trainable(module: nn.Module) -> list[nn.Parameter]:
    """The weights that take gradients."""
    return [weight for weight in module.parameters() if weight.requires_grad]


def own_weights(layer: nn.Module) -> list[nn.Parameter]:
    """The weights that a layer trains. Opacus's recurrent layers also list their parts'."""
    weights = [weight for weight in layer.parameters(recurse=False) if weight.requires_grad]
    if not weights:
        return weights
    of_parts = {weight for part in layer.children() for weight in part.parameters()}
    return [weight for weight in weights if weight not in of_parts]


def layers_of(module: nn.Module) -> list[nn.Module]:
    """The layers that have weights of their own to train."""
    return [layer for layer in module.modules() if own_weights(layer)]


def is_linear(layer: nn.Module) -> bool:
    """Whether the layer computes just what `nn.Linear` does."""
    return type(layer).forward is nn.Linear.forward


def clip_and_sum(
    module: nn.Module, losses: Callable[[], Tensor], bound: float, sizes: Ints | None = None
) -> Clipped:
    """`losses` runs the module for one loss a row. People's rows come in runs of `sizes`.

    A person whose gradient is not finite counts as zero.
    """
    rows, passes = _trace(module, losses)
    people = _People(np.ones(rows, np.intp) if sizes is None else sizes)
    parts: list[_Factored | _Explicit] = [
        (_Factored if is_linear(layer) else _Explicit)(layer, calls, people)
        for layer, calls in passes.items()
    ]
    lengths = sum((part.squared_lengths() for part in parts), torch.zeros(people.count)).sqrt()
    finite = lengths.isfinite()
    scales = torch.where(finite, bound / lengths.clamp(min=bound), 0)
    kept = slice(None) if finite.all() else finite
    found = {weight: total for part in parts for weight, total in part.sums(scales, kept).items()}
    sums = [found[w] if w in found else torch.zeros_like(w) for w in trainable(module)]
    return Clipped(torch.cat([part.flatten() for part in sums]), lengths)


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """TF32 keeps 10 bits and half precision no more, which would eat the margin of clipping."""
    backends: Any = torch.backends
    matmul, cudnn, mkldnn = backends.cuda.matmul, backends.cudnn, backends.mkldnn
    switches: list[tuple[Any, str, object]]
    # Torch 2.9 renamed the switches, and refuses to read the old once the new have been set.
    if not (hasattr(cudnn, "conv") and hasattr(cudnn, "rnn")):
        switches = [(part, "allow_tf32", False) for part in (matmul, cudnn) if device == "cuda"]
    elif device == "cuda":
        switches = [(part, "fp32_precision", "ieee") for part in (matmul, cudnn.conv, cudnn.rnn)]
    else:
        parts = mkldnn.matmul, mkldnn.conv, mkldnn.rnn
        switches = [(p, "fp32_precision", "ieee") for p in parts if p.fp32_precision != "none"]
    with ExitStack() as stack:
        for part, name, value in switches:
            stack.callback(setattr, part, name, getattr(part, name))
            setattr(part, name, value)
        stack.enter_context(torch.autocast(device, enabled=False))
        yield


_Call = tuple[Tensor, Tensor]
"""A layer's input and the gradient at its output, each with a first axis of rows."""


def _trace(
    module: nn.Module, losses: Callable[[], Tensor]
) -> tuple[int, dict[nn.Module, list[_Call]]]:
    seen: list[tuple[nn.Module, Tensor, Any]] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if output.requires_grad:
            # An activation may overwrite it in place. Its edge outlasts that, unless it is a view.
            output = output if output._base is None else output.clone()
            seen.append((layer, inputs[0].detach(), get_gradient_edge(output)))
        return output

    hooks = [layer.register_forward_hook(note) for layer in layers_of(module)]
    try:
        by_row = losses()
    finally:
        for hook in hooks:
            hook.remove()
    edges = [edge for _, _, edge in seen]
    backprops = torch.autograd.grad(by_row.sum(), edges, allow_unused=True)
    passes: dict[nn.Module, list[_Call]] = {}
    for (layer, given, _), backprop in zip(seen, backprops, strict=True):
        if backprop is not None:
            passes.setdefault(layer, []).append((given, backprop))
    return len(by_row), passes


class _People:
    def __init__(self, sizes: Ints) -> None:
        self.count, self._most = len(sizes), int(sizes.max())
        if self._most == 1:
            return
        owners = np.repeat(np.arange(self.count), sizes)
        self._owners = torch.as_tensor(owners)
        self._ranks = torch.as_tensor(np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners])

    def total(self, by_row: Tensor) -> Tensor:
        if self._most == 1:
            return by_row
        return by_row.new_zeros(self.count, *by_row.shape[1:]).index_add_(0, self._owners, by_row)

    def stack(self, by_row: Tensor) -> Tensor:
        """From rows × uses × width to people × uses × width, padded with zeros."""
        if self._most == 1:
            return by_row
        padded = by_row.new_zeros(self.count, self._most, *by_row.shape[1:])
        padded[self._owners, self._ranks] = by_row
        return padded.flatten(1, 2)


class _Factored:
    """A linear layer, whose gradient is a sum of outer products that need never be formed."""

    def __init__(self, layer: Any, calls: list[_Call], people: _People) -> None:
        self._weight, self._bias = (
            weight if weight is not None and weight.requires_grad else None
            for weight in (layer.weight, layer.bias)
        )
        self._inputs, self._backprops = (
            people.stack(_joined([part.reshape(len(part), -1, part.shape[-1]) for part in parts]))
            for parts in zip(*calls, strict=True)
        )
        if self._weight is None:
            self._inputs = self._inputs[:, :, :0]

    def squared_lengths(self) -> Tensor:
        inputs, backprops = self._inputs, self._backprops
        bias, uses = float(self._bias is not None), inputs.shape[1]
        apart = (_squares(inputs) + (bias + _UNDERFLOW)) * (_squares(backprops) + _UNDERFLOW)
        if uses == 1:
            return (1 + _CANCELLATION) * apart[:, 0]
        if uses**2 < inputs.shape[2] * backprops.shape[2]:
            together = ((inputs @ inputs.mT + bias) * (backprops @ backprops.mT)).sum(dim=(1, 2))
        else:
            together = _squares((backprops.mT @ inputs).flatten(1))
            together += bias * _squares(backprops.sum(dim=1))
        # On every route, since who else is in the batch decides the route.
        return together.clamp(min=0) + _CANCELLATION * apart.sum(dim=1)

    def sums(self, scales: Tensor, kept: Tensor | slice) -> dict[Tensor, Tensor]:
        backprops = (self._backprops * scales[:, None, None])[kept].flatten(0, 1)
        found = {}
        if self._weight is not None:
            found[self._weight] = backprops.T @ self._inputs[kept].flatten(0, 1)
        if self._bias is not None:
            found[self._bias] = backprops.sum(dim=0)
        return found


class _Explicit:
    """Any other layer, whose gradient for each row comes from Opacus."""

    def __init__(self, layer: nn.Module, calls: list[_Call], people: _People) -> None:
        from opacus import GradSampleModule  # seconds to import, and linear layers never need it

        sampler = GradSampleModule.GRAD_SAMPLERS[type(layer)]
        with torch.no_grad():
            by_call = [sampler(layer, [given], backprop) for given, backprop in calls]
        self._gradients: dict[Tensor, Tensor] = {
            weight: people.total(sum((call[weight] for call in by_call[1:]), first))
            for weight, first in by_call[0].items()
        }

    def squared_lengths(self) -> Tensor:
        return torch.stack([_squares(g.flatten(1)) for g in self._gradients.values()]).sum(dim=0)

    def sums(self, scales: Tensor, kept: Tensor | slice) -> dict[Tensor, Tensor]:
        return {
            weight: torch.tensordot(scales[kept], gradients[kept], dims=1)
            for weight, gradients in self._gradients.items()
        }


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _squares(vectors: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=-1)
    return lengths.square()
