"""table-GAN (Park, Mohammadi, Gorde, Jajodia, Park and Kim, 2018)."""

from torch import Tensor

from dpsynth.methods.neural.models.critic import Critic
from dpsynth.methods.neural.models.generator import Generator
from dpsynth.methods.neural.models.layers import ToBins
from dpsynth.methods.neural.models.layout import Layout
from dpsynth.methods.neural.models.predictor import Predictor
from dpsynth.methods.neural.models.squares import SquareBody, SquareGenerator


class TableGan(Generator):
    """A DCGAN on the row as a square, with an information loss and an auxiliary predictor."""

    encoding = "min-max"
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.network = SquareGenerator(self.noise_size, layout.size)
        self.to_bins = ToBins(layout)

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.to_bins(self.network(noise))
        return logits

    def critic(self) -> Critic:
        return Critic(self.layout, SquareBody(self.layout.size), information=True)

    def predictor(self) -> Predictor | None:
        return Predictor.if_targeted(self.layout)
