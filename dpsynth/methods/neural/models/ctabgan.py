"""CTAB-GAN and CTAB-GAN+ (Zhao, Kunar, Birke and Chen, 2021 and 2022)."""

from torch import Tensor

from dpsynth.methods.neural.models.conditional import ConditionalCritic, ConditionalGenerator
from dpsynth.methods.neural.models.critic import Critic
from dpsynth.methods.neural.models.layout import LABEL, MODE, Layout
from dpsynth.methods.neural.models.predictor import Predictor
from dpsynth.methods.neural.models.squares import SquareBody, SquareGenerator


class CtabGan(ConditionalGenerator):
    """CTGAN's conditions, on modes too, with table-GAN's square and its three losses."""

    encoding = "mixed"
    conditions_on = (LABEL, MODE)
    learning_rate = 0.015
    plus = False

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.network = SquareGenerator(self.inputs, layout.size)

    def encoded(self, inputs: Tensor) -> Tensor:
        encoded: Tensor = self.network(inputs)
        return encoded

    def critic(self) -> Critic:
        body = SquareBody(self.layout.size, self.conditions.size, layer_norm=self.plus)
        return ConditionalCritic(
            self.layout, self.conditions, body, wasserstein=self.plus, information=True
        )

    def predictor(self) -> Predictor | None:
        return Predictor.if_targeted(self.layout)


class CtabGanPlus(CtabGan):
    """Adds min-max scaling for columns of one mode, LayerNorm, and WGAN's loss and penalty."""

    encoding = "mixed-plus"
    plus = True
