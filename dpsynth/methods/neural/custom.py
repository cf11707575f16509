"""A user's own generator as a method. It is tried on an artificial table before any charge."""

import copy
from dataclasses import replace

import numpy as np
import torch

from dpsynth.errors import InputError
from dpsynth.methods.base import Options, Task, Trained
from dpsynth.methods.neural.encodings import ENCODINGS
from dpsynth.methods.neural.method import Neural
from dpsynth.methods.neural.models.generator import Generator, LossOf, RowModel
from dpsynth.methods.neural.models.layers import LABEL, SCALAR, Layout
from dpsynth.private.clipping import trainable
from dpsynth.private.probe import probe
from dpsynth.sampling.decoder import Link
from dpsynth.sampling.devices import choose_device, running_on

_WIDTHS, _ROWS = (3, 2, 5, 4), 7  # of the artificial table


class Custom(Neural):
    """A user's own generator. Its outputs are kept, so that opening the model needs no code."""

    @property
    def title(self) -> str:
        return self.generator.__name__

    def configure(self, options: Options) -> None:
        # Tried where it will train, so that a tensor left on the CPU costs no budget.
        with running_on(choose_device(options.device, needs_torch=True)):
            kind = check_generator(self.generator)
        if options.privacy == "pate" and not kind.matches_moments:
            raise InputError(f"{kind.__name__} cannot be trained through its rows. Use dpsgd.")
        super().configure(options)

    def finished(
        self, generator: Generator, links: list[Link], task: Task, random: np.random.Generator
    ) -> Trained:
        trust = (
            f"{self.generator.__name__} is your own code, which the guarantee takes on trust: it "
            "must keep nothing of the rows that it sees, and have learnt nothing of them before."
        )
        return Trained(self.name, generator.mixture(random, round(task.rows)), links, [trust])


def check_generator(kind: object) -> type[Generator]:
    """Return `kind` if it is a generator that can be trained privately. Otherwise refuse it."""
    if not (isinstance(kind, type) and issubclass(kind, Generator)):
        raise InputError(
            f"A method is a name, or a class derived from dpsynth.Generator, not {kind!r}. "
            "A Method gets its name in dpsynth/registry.py."
        )
    if kind.encoding not in ENCODINGS:
        raise InputError(f"{kind.__name__}.encoding must be one of: {', '.join(ENCODINGS)}.")
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        try:
            _try_out(kind)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{kind.__name__} failed on an artificial table, so no budget was spent. "
                f"Mend this first: {type(error).__name__}: {error}"
            ) from error
    return kind


def _try_out(kind: type[Generator]) -> None:
    layout = _artificial_layout(kind.encoding)
    generator = copy.deepcopy(kind(layout))
    logits = generator.logits(torch.randn(_ROWS, generator.noise_size))
    if logits.shape != (_ROWS, layout.bins) or not logits.isfinite().all():
        raise InputError(
            f"{kind.__name__}.logits must give layout.bins finite numbers for each row of noise."
        )
    if not trainable(generator) or (generator.matches_moments and not logits.requires_grad):
        raise InputError(f"{kind.__name__}.logits must depend on weights that can be trained.")
    generator.mixture(np.random.default_rng(0))
    batch = generator.batch(torch.randn(_ROWS, generator.noise_size))
    if (predictor := generator.predictor()) is not None:
        probe(predictor, _WIDTHS)
    if isinstance(generator, RowModel):
        probe(LossOf(generator), _WIDTHS)
    else:
        critic = generator.critic()
        probe(critic, _WIDTHS)
        critic.generator_losses(batch.probabilities, batch.context)


def _artificial_layout(encoding: str) -> Layout:
    """The last column is a number, which an encoding shortens: `size` is then not `bins`."""
    layout = replace(Layout.one_hot(_WIDTHS), target=0)
    if encoding == "one-hot":
        return layout
    labels = layout.bins - _WIDTHS[-1]
    scalars = np.append(np.zeros(labels), np.linspace(-1, 1, _WIDTHS[-1]))
    vectors = np.column_stack([layout.vectors[:, :labels], scalars])
    kinds = np.array([LABEL] * labels + [SCALAR])
    return replace(layout, vectors=vectors, places=vectors, kinds=kinds)
