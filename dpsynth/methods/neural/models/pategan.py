"""PATE-GAN's generator (Jordon, Yoon and van der Schaar, 2019)."""

from torch import Tensor, nn

from dpsynth.methods.neural.models.generator import Generator
from dpsynth.methods.neural.models.layers import Layout


class PateGan(Generator):
    """A linear map from noise to logits, with one hidden layer beside it.

    Deeper networks meet the teachers' demands as well, but invent structure that no teacher
    has vouched for, and classifiers trained on their rows do worse.
    """

    trainers = ("pate",)
    noise_size = 16
    learning_rate = 0.03

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.direct = nn.Linear(self.noise_size, layout.bins)
        self.hidden = nn.Sequential(
            nn.Linear(self.noise_size, 64), nn.ReLU(), nn.Linear(64, layout.bins, bias=False)
        )

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.direct(noise) + 0.25 * self.hidden(noise)
        return logits
