"""What every neural generator shares: noise in, a probability for each column's bins out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from dpsynth.arrays import Floats
from dpsynth.methods.neural.models.critic import Critic, Predictor
from dpsynth.methods.neural.models.layers import Blocks, Layout, softmax_by_column
from dpsynth.sampling.samplers import Mixture, Sampler

# Set by hand.
_LEAST_COMPONENTS, _MOST_COMPONENTS = 4096, 16_384  # of the mixture that a batch is drawn from
_MATCHING_STEPS = 25


def sobol_noise(size: int, random: np.random.Generator) -> Callable[[int], Tensor]:
    """A source of quasi-random standard normal noise: given a count, it gives that many rows.

    A batch's own scatter is what most limits a generator that is matched on moments.
    """
    sobol = SobolEngine(size, True, int(random.integers(2**31)))
    # The engine draws on the CPU, whichever device is in use.
    return lambda count: torch.as_tensor(
        torch.special.ndtri(sobol.draw(count).clamp(1e-6, 1 - 1e-6))
    )


@dataclass(frozen=True)
class Batch:
    """Generated rows to train on."""

    probabilities: Tensor
    weights: Tensor
    """Each row's share of the batch. They differ where some rows were drawn too often."""
    context: Tensor
    """What a critic sees beside each row."""
    penalty: Tensor | float = 0.0
    """A loss of the generator's own."""

    @classmethod
    def of(cls, probabilities: Tensor) -> "Batch":
        """Rows of equal weight, with no context."""
        return cls(
            probabilities,
            torch.full((len(probabilities),), 1 / len(probabilities)),
            probabilities[:, :0],
        )


class Generator(nn.Module, Sampler):
    """A subclass gives `logits`, and any trainer can drive it."""

    noise_size = 16
    learning_rate = 0.01
    encoding = "one-hot"
    """Which of `encodings.ENCODINGS` its layout has."""
    trainers: ClassVar[Sequence[str]] = ("pate", "dpsgd")
    """Those that `--privacy` may name. The first is the default."""
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Class attributes that `--set` may choose, and the values that each may have."""
    matches_moments = True
    """Whether `logits` has gradients, and is quick enough to train through."""
    offset: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.membership = Blocks.membership(layout.widths)
        # Beginning at each bin's noisy share leaves training to what is not yet known.
        self.register_buffer("offset", torch.tensor(np.log(layout.shares)).float())

    @classmethod
    def choosing(cls, chosen: Mapping[str, str]) -> type[Self]:
        """The subclass that has these values for its `choices`."""
        return type(cls.__name__, (cls,), dict(chosen)) if cls.choices else cls

    def logits(self, noise: Tensor) -> Tensor:
        """For each row of noise and each bin, how much likelier than its share the bin is."""
        raise NotImplementedError

    def probabilities(self, logits: Tensor) -> Tensor:
        """Each bin's probability within its column."""
        return softmax_by_column(logits + self.offset, self.membership)

    def forward(self, noise: Tensor) -> Tensor:
        return self.probabilities(self.logits(noise))

    def batch(self, noise: Tensor) -> Batch:
        """Rows to train on, one for each row of noise."""
        return Batch.of(self(noise))

    def critic(self) -> Critic:
        """Its opponent under DP-SGD. Under PATE the teachers and the student take that place."""
        return Critic(self.layout)

    def predictor(self) -> Predictor | None:
        """An auxiliary classifier or regressor, for the generated rows to agree with."""
        return None

    def autoencoder(self) -> nn.Module | None:
        """A loss for each row, by which part of the generator is trained before the rest."""
        return None

    @torch.no_grad()
    def mixture(self, random: np.random.Generator, rows: int = 0) -> Mixture:
        count = min(max(rows // 2, _LEAST_COMPONENTS), _MOST_COMPONENTS)
        probabilities = self(sobol_noise(self.noise_size, random)(count)).cpu()
        columns = [part.numpy() for part in probabilities.split(list(self.layout.widths), dim=1)]
        return Mixture(np.full(count, 1 / count), columns)

    @torch.no_grad()
    def match_shares(self, random: np.random.Generator) -> None:
        """Shift each bin's offset until its share is the noisy one, which clipping can bias."""
        logits = self.logits(sobol_noise(self.noise_size, random)(_LEAST_COMPONENTS))
        for _ in range(_MATCHING_STEPS):
            self.offset += self.shift_toward_shares(self.probabilities(logits))

    def shift_toward_shares(self, probabilities: Tensor) -> Tensor:
        """The change in offsets that would give the noisy shares if columns were independent."""
        ratios = torch.tensor(self.layout.shares) / probabilities.mean(dim=0)
        return ratios.log().clamp(-1, 1).float()

    def tensors(self) -> dict[str, Floats]:
        weights = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        for name, values in self.choices.items():
            weights[f"choice.{name}"] = np.array([values.index(getattr(self, name))], np.float32)
        return weights | (self.layout.tensors() if self.encoding != "one-hot" else {})

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Generator":
        """The inverse of `tensors`."""
        chosen = {k: values[int(tensors[f"choice.{k}"][0])] for k, values in cls.choices.items()}
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state alone
            generator = cls.choosing(chosen)(Layout.from_tensors(tensors, widths))
        generator.load_state_dict(
            {name: torch.tensor(tensors[name]) for name in generator.state_dict()}
        )
        return generator.eval()


class RowModel(Generator):
    """A generator that learns from a loss on each row, and so needs no critic."""

    trainers: ClassVar[Sequence[str]] = ("dpsgd", "pate")
    draws = 0
    """How many standard normal numbers `losses` takes for each row."""

    def pace(self, generated: Tensor, progress: float) -> None:
        """Adjust the loss as training goes from 0 to 1, by what generated rows show."""

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        """One for each row, from that row and its draws alone. Rows are one-hots of their bins."""
        raise NotImplementedError

    def surprise(self, logits: Tensor, rows: Tensor) -> Tensor:
        """Each row's cross-entropy, summed over the columns."""
        return -(self.probabilities(logits).log() * rows).sum(dim=-1)


class LossOf(nn.Module):
    """A row model as DP-SGD takes it: called for its losses, not for its rows."""

    def __init__(self, model: RowModel) -> None:
        super().__init__()
        self.model, self.draws = model, model.draws

    def forward(self, rows: Tensor, draws: Tensor) -> Tensor:
        return self.model.losses(rows, draws)
