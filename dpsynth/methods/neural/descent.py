"""Gradient descent on a network, with a running average of its weights."""

import copy
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from dpsynth.methods.adam import MOMENTUM, Adam, linear_decay
from dpsynth.private.clipping import trainable

Network = TypeVar("Network", bound=nn.Module)


class Descent(Generic[Network]):
    """Adam on a network's trainable weights, which it keeps end to end in `weights`.

    `average` is a copy of the network whose weights are averaged over about `average_over` steps.
    """

    def __init__(
        self, network: Network, rate: float, momentum: float = MOMENTUM, average_over: float = 50
    ) -> None:
        self.average = copy.deepcopy(network).eval()
        self.weights, self._mean = _flatten(network), _flatten(self.average)
        self._network, self._trained = network.train(), trainable(network)
        self._changing = dict(network.named_buffers()).keys() & network.state_dict().keys()
        self._adam = Adam(self.weights, momentum)
        self._rate, self._average_over, self._steps = rate, average_over, 0

    def gradient(self, loss: Tensor) -> Tensor:
        """The gradient of `loss`, laid out as `weights` is."""
        parts = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def step(self, gradient: Tensor, factor: float = 1.0) -> None:
        """Move against `gradient`, at `factor` times the learning rate."""
        self._adam.step(gradient.nan_to_num(0, 0, 0), self._rate * factor)
        self._steps += 1
        self._mean.lerp_(self.weights, max(1 / self._average_over, 4 / (self._steps + 3)))
        for name in self._changing:
            self.average.get_buffer(name).copy_(self._network.get_buffer(name))

    def run(self, loss: Callable[[], Tensor], steps: int, decay: bool = False) -> None:
        """Minimise `loss`. With `decay`, the learning rate falls to zero by the last step."""
        for step in range(steps):
            self.step(self.gradient(loss()), linear_decay(step, steps) if decay else 1)


def _flatten(network: nn.Module) -> Tensor:
    """Move a network's weights into one vector, so that a step is a few operations in all."""
    weights = trainable(network)
    flat = nn.utils.parameters_to_vector(weights).detach()
    nn.utils.vector_to_parameters(flat, weights)
    return flat
