"""What every neural generator shares: noise in, a chance for each column's bins out."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from dpsynth.arrays import Floats
from dpsynth.models.mixture import Mixture

_LARGEST_LOGIT = 25.0
_COMPONENTS = 4096


def even_noise(size: int, random: np.random.Generator) -> Callable[[int], Tensor]:
    """A source of standard normal noise that covers its space more evenly than chance would.

    A batch's own scatter is what most limits a generator that is matched on moments.
    """
    sobol = SobolEngine(size, True, int(random.integers(2**31)))  # type: ignore[no-untyped-call]
    return lambda count: torch.special.ndtri(sobol.draw(count).clamp(1e-6, 1 - 1e-6))


class Generator(nn.Module):
    """A subclass gives `noise_size`, `learning_rate` and `logits`, and any trainer can drive it."""

    noise_size: int
    learning_rate: float
    membership: Tensor
    offset: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        membership = torch.eye(len(widths)).repeat_interleave(torch.tensor(widths), dim=0)
        self.register_buffer("membership", membership, persistent=False)
        self.register_buffer("offset", torch.zeros(sum(widths)))

    def logits(self, noise: Tensor) -> Tensor:
        raise NotImplementedError

    def start_from(self, shares: Floats) -> None:
        """Begin near each bin's noisy share, so that training is spent on what is not yet known."""
        self.offset.copy_(torch.from_numpy(np.log(shares)))

    def forward(self, noise: Tensor) -> Tensor:
        """A softmax within each column, all in one pass."""
        odds = (self.logits(noise) + self.offset).clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
        return odds * ((odds @ self.membership).reciprocal() @ self.membership.T)

    @torch.no_grad()
    def mixture(self, random: np.random.Generator) -> Mixture:
        chances = self(even_noise(self.noise_size, random)(_COMPONENTS))
        columns = [part.numpy() for part in chances.split(self.widths, dim=1)]
        return Mixture(np.full(_COMPONENTS, 1 / _COMPONENTS), columns)

    def tensors(self) -> dict[str, Floats]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Generator":
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state alone
            generator = cls(widths)
        generator.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
        return generator.eval()
