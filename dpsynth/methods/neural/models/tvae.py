"""TVAE (Xu, Skoularidou, Cuesta-Infante and Veeramachaneni, 2019)."""

from torch import Tensor

from dpsynth.methods.neural.models.autoencoder import Autoencoder
from dpsynth.methods.neural.models.generator import RowModel
from dpsynth.methods.neural.models.layout import Layout


class Tvae(RowModel):
    """A variational auto-encoder over CTGAN's encoding, with twice the reconstruction loss."""

    trainers = ("dpsgd",)
    encoding = "modes"
    noise_size = draws = 8
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, self.noise_size)

    def logits(self, noise: Tensor) -> Tensor:
        return self.coder.logits(noise)

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        latents, divergence = self.coder.latents(rows, draws)
        return 2 * self.surprise(self.logits(latents), rows) + divergence
