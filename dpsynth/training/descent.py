"""Gradient descent on a network, with a running average of its weights."""

import copy
from collections.abc import Callable
from typing import Generic, TypeVar

import torch

from dpsynth.training.adam import Adam, settling

Network = TypeVar("Network", bound=torch.nn.Module)
_AVERAGE_OVER = 50


class Descent(Generic[Network]):
    def __init__(self, network: Network, rate: float) -> None:
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._network = network
        self._rate = rate
        self._weights = list(network.parameters())
        self._adams = [Adam(weight.data) for weight in self._weights]
        self._steps = 0

    def run(self, loss: Callable[[], torch.Tensor], steps: int, settle: bool = False) -> None:
        for step in range(steps):
            rate = self._rate * (settling(step, steps) if settle else 1)
            gradients = torch.autograd.grad(loss(), self._weights, materialize_grads=True)
            for adam, gradient in zip(self._adams, gradients, strict=True):
                adam.step(gradient, rate)
            self._steps += 1
            self._follow(max(1 / _AVERAGE_OVER, 4 / (self._steps + 3)))

    def _follow(self, share: float) -> None:
        for mean, weight in zip(self.average.parameters(), self._weights, strict=True):
            mean.lerp_(weight.data, share)
        for kept, buffer in zip(self.average.buffers(), self._network.buffers(), strict=True):
            kept.copy_(buffer)
