"""AutoDiff (Suh, Lin, Hsieh, Honarkhah and Cheng, 2023): diffusion on an auto-encoder's latents."""

from typing import ClassVar

from torch import Tensor

from dpsynth.methods.neural.models.autoencoder import Autoencoder
from dpsynth.methods.neural.models.generator import RowModel
from dpsynth.methods.neural.models.layout import Layout
from dpsynth.methods.neural.models.scores import SAMPLERS, LatentScore, TimeEmbedded, TimeGated

_LATENT, _HIDDEN = 8, 32
_NOISE_DRAWS = 4  # averaged before clipping, which lowers the variance and costs no budget


class AutoDiff(RowModel):
    """`stasy` scales by min-max and gates by time. `tab` has quantiles and TabDDPM's network.
    `med` is `stasy` with a squared error on labels too. All give repeated values their own code.
    """

    trainers = ("pate", "dpsgd")
    choices: ClassVar = {"variant": ("stasy", "tab", "med"), "sampler": SAMPLERS}
    variant, sampler, encoding = "stasy", "flow", "spikes"
    noise_size = _LATENT
    draws = _LATENT + _NOISE_DRAWS * (1 + _LATENT)
    learning_rate = 0.02

    def __init_subclass__(cls) -> None:
        cls.encoding = "quantile" if cls.variant == "tab" else "spikes"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, _LATENT)
        network = TimeEmbedded if self.variant == "tab" else TimeGated
        self.score = LatentScore(network(_LATENT, _HIDDEN, _LATENT))

    def logits(self, noise: Tensor) -> Tensor:
        return self.coder.logits(
            self.score.sample(noise, "flow" if self.training else self.sampler)
        )

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        latents, divergence = self.coder.latents(rows, draws[:, :_LATENT])
        logits = self.coder.logits(latents)
        if self.variant == "med":
            error = 2 * (self.chances(logits) - rows).square().sum(dim=1)
        else:
            error = self.surprise(logits, rows)
        each = draws[:, _LATENT:].unflatten(1, (_NOISE_DRAWS, -1))
        denoising = self.score.losses(latents.detach()[:, None], each[..., 0], each[..., 1:])
        return error + divergence + denoising.mean(dim=1)
