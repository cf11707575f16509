"""Products for wide linear layers, through oneDNN: on AMD's processors, twice as fast as MKL's.

Only a layer's own shape picks the route, never the size of the batch.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

_LEAST_WIDTH = 128  # narrower layers lose more to oneDNN's setting up than they gain
_ROW_MULTIPLE = 16
# What torch's compiler calls. Some builds lack it.
_ONE_DNN: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)


def _is_wide(weight: Tensor) -> bool:
    suits = weight.dtype == torch.float32 and min(weight.shape) >= _LEAST_WIDTH
    return suits and weight.is_cpu and _ONE_DNN is not None


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1])
    outputs: Tensor = _ONE_DNN(_padded(rows), weight, bias, "none", [], "")
    # Detached, or autograd would take it for a view and forbid activations that work in place.
    return outputs[: len(rows)].view(*inputs.shape[:-1], -1).detach()


def _padded(rows: Tensor) -> Tensor:
    """oneDNN compiles and keeps megabytes for each shape, and Poisson samples have many."""
    return torch.cat([rows, rows.new_zeros(-len(rows) % _ROW_MULTIPLE, rows.shape[1])])


def weight_gradient(weight: Tensor, inputs: Tensor, backprops: Tensor) -> Tensor:
    if _is_wide(weight) and len(inputs):
        total: Tensor = _ONE_DNN(_padded(backprops).T, _padded(inputs).T, None, "none", [], "")
        return total
    return backprops.T @ inputs


@contextmanager
def hastened(layers: Iterable[Any]) -> Iterator[None]:
    """Meanwhile the wide ones among these linear layers give gradients to their inputs alone."""
    wide = [layer for layer in layers if _is_wide(layer.weight)]
    for layer in wide:
        layer.forward = partial(_Linear.apply, layer.weight, layer.bias)
    try:
        yield
    finally:
        for layer in wide:
            del layer.forward


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
        context.weight = weight.detach()
        return _linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, backprops: Tensor) -> tuple[None, None, Tensor | None]:
        wanted = context.needs_input_grad[2]
        return None, None, _linear(backprops.detach(), context.weight.T) if wanted else None
