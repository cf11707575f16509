"""TimeAutoDiff (Suh, Yang, Hsieh, Luan, Xu, Zhu and Cheng, 2024): diffusion on whole histories.

A history is a tensor of people × steps × bins: one-hots, and zeros past a person's last row.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from opacus.layers import DPGRU
from torch import Tensor, nn

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.methods.linked.timeline import NO_TIME, Timeline
from dpsynth.methods.neural.models.autoencoders import Shallow, reparameterise
from dpsynth.methods.neural.models.diffusion import TIME_FEATURES, LatentScore, time_features
from dpsynth.methods.neural.models.layers import (
    Blocks,
    Layout,
    Standardised,
    draw_bins,
    register_constants,
    softmax_by_column,
)

# Set by hand on the panel table.
_LATENT, _HIDDEN, _INPUT_SCALE = 12, 24, 0.2
_FIRST_STICKINESS = 2.0  # the logit that a row adds to its own bins in the next, at first


class TimeAutoDiff(nn.Module):
    """A recurrent encoder gives a latent a step. The decoder adds what the row before was."""

    learning_rate = 0.02
    offset: Tensor
    is_time: Tensor
    is_fixed: Tensor
    unpadded: Tensor

    def __init__(self, layout: Layout, timeline: Timeline, time: int | None, fixed: Bools) -> None:
        """`time` is that column's place, if it has bins. `fixed` columns keep their first value."""
        super().__init__()
        self.layout, self.timeline, self._time, self._fixed = layout, timeline, time, fixed
        self.steps, columns = len(timeline.lengths), layout.column_of_bin
        self.draws = 1 + 2 * self.steps * _LATENT
        self.membership = Blocks.membership(layout.widths)
        register_constants(self, offset=np.log(layout.shares))
        register_constants(self, is_time=columns == time, is_fixed=fixed[columns])
        register_constants(self, unpadded=np.arange(layout.bins) + columns)
        context = int(np.sum(columns == time)) + 3
        self.encode = Standardised(layout)
        self.embed = nn.Linear(layout.size, _HIDDEN)
        self.encoder = DPGRU(_HIDDEN, _HIDDEN, batch_first=True)
        self.to_latent = nn.Linear(2 * _HIDDEN, 2 * _LATENT)
        self.score = LatentScore(_Denoiser(context))
        self.first, self.later = (Shallow(_LATENT + context, layout.bins) for _ in range(2))
        self.carry = nn.Linear(layout.bins, layout.bins, bias=False)
        self.carry.weight.data = _FIRST_STICKINESS * torch.eye(layout.bins)

    def forward(self, rows: Tensor, draws: Tensor) -> Tensor:
        """Each person's loss, from their rows end to end. Each column has a last bin for none."""
        history = rows.unflatten(1, (self.steps, -1))[..., self.unpadded.long()]
        return self.losses(history, draws)

    def losses(self, history: Tensor, draws: Tensor) -> Tensor:
        """Each history's cross-entropy, KL divergence and denoising loss, summed over its rows."""
        present, context = _presence(history), self._context(history)
        posterior, jitter = draws[:, 1:].unflatten(1, (2, self.steps, _LATENT)).unbind(1)
        embedded = self.embed(_INPUT_SCALE * self.encode(history))
        encoded = self.to_latent(torch.cat([embedded, self.encoder(embedded)[0]], dim=-1))
        latents, divergence = reparameterise(encoded, posterior)
        # Past the last row a latent is plain noise, as it is in sampling.
        clean = torch.where(present[..., None] > 0, latents.detach(), posterior)
        denoising = self.score.losses(clean, draws[:, :1].expand(-1, self.steps), jitter, context)
        probabilities = self._free_probabilities(history, latents, context)
        cross_entropy = -(probabilities.log() * history * self._is_free).sum(dim=-1)
        losses: Tensor = ((cross_entropy + divergence + denoising) * present).sum(dim=1)
        return losses

    def padded(self, history: Tensor) -> Tensor:
        """Histories as `forward` takes them. The bins for none, which it does not read, are 0."""
        rows = history.new_zeros(*history.shape[:2], self.layout.bins + len(self._fixed))
        return rows.index_copy_(2, self.unpadded.long(), history).flatten(1)

    def template(self, places: Ints) -> Tensor:
        """Histories in which only the time is filled in; or, if it has no bins, the first bin."""
        bins = torch.as_tensor(self.timeline.bins(places))
        start = int(self.is_time.argmax())
        history = torch.zeros(*bins.shape, self.layout.bins)
        return history.scatter_(
            2, start + bins.clamp(min=0)[..., None], (bins != NO_TIME)[..., None].float()
        )

    def latents(self, template: Tensor, random: torch.Generator | None = None) -> Tensor:
        """Sample a latent for each step of the templates."""
        noise = torch.randn(*template.shape[:2], _LATENT, generator=random)
        return self.score.sample(noise, "flow", self._context(template))

    @torch.no_grad()
    def unroll(
        self, template: Tensor, latents: Tensor, random: torch.Generator | None = None
    ) -> Tensor:
        """Fill the templates in, drawing each row given its latent and the row before."""
        history, free = torch.zeros_like(template), self._is_free
        inputs = torch.cat([latents, self._context(template)], dim=-1)
        present = _presence(template) > 0
        for step, (who,) in enumerate(torch.nonzero(column, as_tuple=True) for column in present.T):
            given, before = inputs[who, step], history[who, max(step - 1, 0)]
            logits = self.later(given) + self.carry(before) if step else self.first(given)
            probabilities = softmax_by_column(logits + self.offset, self.membership)
            drawn = draw_bins(
                probabilities, torch.rand(len(who), len(self._fixed), generator=random)
            )
            forced = template[who, step] * self.is_time + before * self.is_fixed
            history[who, step] = drawn * free[step] + forced
        return history

    def probabilities(self, history: Tensor, latents: Tensor) -> Tensor:
        """Each row's probabilities given the row before, to train through."""
        probabilities, free = (
            self._free_probabilities(history, latents, self._context(history)),
            self._is_free,
        )
        first = (probabilities - probabilities.detach())[:, :1] * self.is_fixed
        return probabilities * free + (history + first) * (1 - free)

    @property
    def _is_free(self) -> Tensor:
        """For each step, the bins that are neither the time's nor fixed by the first row."""
        return 1 - self.is_time - self.is_fixed * (torch.arange(self.steps) > 0)[:, None]

    def _free_probabilities(self, history: Tensor, latents: Tensor, context: Tensor) -> Tensor:
        inputs = torch.cat([latents, context], dim=-1)
        logits = self.first(inputs[:, :1])
        if self.steps > 1:
            later = self.later(inputs[:, 1:]) + self.carry(history[:, :-1])
            logits = torch.cat([logits, later], dim=1)
        return softmax_by_column(logits + self.offset, self.membership)

    def _context(self, history: Tensor) -> Tensor:
        """Each step's time, whether it has a row, its position, and the history's length."""
        present = _presence(history)
        counts = [present, present.cumsum(dim=1), present.sum(dim=1, keepdim=True) * present]
        numbers = torch.stack(counts, dim=-1) / torch.tensor([1, self.steps, self.steps])
        return torch.cat([history[..., self.is_time > 0], numbers], dim=-1)

    @torch.no_grad()
    def draw(self, people: int, random: np.random.Generator) -> tuple[Ints, Ints, Floats]:
        """Each row's codes, owner and time, in order of owner and time."""
        places = self.timeline.draw(people, random)
        own = torch.Generator().manual_seed(int(random.integers(2**32)))
        template = self.template(places)
        history = self.unroll(template, self.latents(template, own), own)
        owners, steps = np.nonzero(places != NO_TIME)
        rows = history[owners, steps].split(list(self.layout.widths), dim=1)
        codes = np.column_stack([column.argmax(dim=1).numpy() for column in rows])
        return codes, owners, self.timeline.support.values(places[owners, steps])

    def tensors(self) -> dict[str, Floats]:
        """What a model file keeps."""
        weights = {name: weight.detach().numpy() for name, weight in self.named_parameters()}
        roles = np.where(np.arange(len(self._fixed)) == self._time, 2.0, self._fixed)
        return weights | self.timeline.tensors() | {"shares": self.layout.shares, "roles": roles}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "TimeAutoDiff":
        """The inverse of `tensors`."""
        roles, layout = tensors["roles"], Layout.one_hot(widths, tensors["shares"])
        time = int(roles.argmax()) if 2 in roles else None
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state alone
            model = cls(layout, Timeline.from_tensors(tensors), time, roles == 1)
        for name, weight in model.named_parameters():
            weight.data.copy_(torch.tensor(tensors[name]))
        return model.eval()


def _presence(history: Tensor) -> Tensor:
    return history.amax(dim=-1)


class _Denoiser(nn.Module):
    """Reads the noisy latents in both directions, with their diffusion time and their context."""

    def __init__(self, context: int) -> None:
        super().__init__()
        self.embed = nn.Linear(_LATENT + TIME_FEATURES + context, _HIDDEN)
        self.recur = DPGRU(_HIDDEN, _HIDDEN, batch_first=True, bidirectional=True)
        self.output = nn.Linear(3 * _HIDDEN, _LATENT, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, latents: Tensor, times: Tensor, context: Tensor) -> Tensor:
        embedded = self.embed(torch.cat([latents, time_features(times), context], dim=-1))
        output: Tensor = self.output(torch.cat([embedded, self.recur(embedded)[0]], dim=-1) / 4)
        return output
