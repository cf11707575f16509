"""A fitted model. Sampling from it is post-processing, and costs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa

from dpsynth.encoding.conditions import Conditions, Where
from dpsynth.encoding.decoder import Decoder, Draft
from dpsynth.encoding.obedience import Enforcer
from dpsynth.errors import InputError
from dpsynth.models.mixture import Sampler
from dpsynth.receipt import Receipt
from dpsynth.tables.limits import MAX_CELLS
from dpsynth.tables.reading import Library
from dpsynth.tables.rules import Rule

_BATCH_CELLS = 2_000_000
_FEWEST_MATCHES = 5
_TRIAL_ROWS = 20_000


@dataclass(frozen=True)
class Model:
    decoder: Decoder
    sampler: Sampler
    rules: Sequence[Rule]
    receipt: Receipt
    library: Library
    """The kind of frame that went in, and so comes out."""

    def sample(self, rows: int | None, where: Where | None, seed: int | None) -> pa.Table:
        check_sampling(rows, len(self.decoder.columns), seed)
        rows = self.receipt.estimated_rows if rows is None else rows
        random = np.random.default_rng(seed)
        conditions = Conditions(where or {}, self.decoder)
        enforcer = Enforcer(self.rules, self.decoder)

        def draw(count: int) -> tuple[Draft, float]:
            """Those of `count` rows that pass, and the share of the model's rows that would."""
            mixture = self.sampler.mixture(random).given(conditions.likelihoods)
            codes = mixture.sample(count, random)
            draft = self.decoder.draft(codes, conditions.values_for(codes, random), random)
            kept = conditions.met(draft, enforcer.enforce(draft, random))
            if not kept.all():
                draft = {name: values[kept] for name, values in draft.items()}
            return draft, float(kept.mean() * mixture.weights.sum())

        if where or self.rules:
            self._refuse_if_rare(draw(_TRIAL_ROWS)[1] if conditions.possible else 0, bool(where))
        batch = max(1000, _BATCH_CELLS // len(self.decoder.columns))
        drafts: list[Draft] = []
        drawn = kept = 0
        while kept < rows:
            count = min(batch, round((rows - kept) * (drawn + 1) / (kept + 1)))
            drafts.append(draw(count)[0])
            drawn, kept = drawn + count, kept + len(next(iter(drafts[-1].values())))
        names = self.decoder.columns
        return self.decoder.finish(
            {n: np.concatenate([d[n] for d in drafts])[:rows] for n in names}
        )

    def _refuse_if_rare(self, share: float, conditional: bool) -> None:
        if conditional and share * self.receipt.estimated_rows < _FEWEST_MATCHES:
            raise InputError(
                f"The condition is too rare: the model puts fewer than {_FEWEST_MATCHES} of the "
                "table's rows there, so what it drew would be noise. Use a broader condition."
            )
        if not share:
            raise InputError("No row can obey all of the schema's rules at once. Loosen one.")


def check_sampling(rows: int | None, columns: int, seed: int | None = None) -> None:
    most = MAX_CELLS // columns
    if rows is not None and not (isinstance(rows, Integral) and 1 <= rows <= most):
        raise InputError(f"The number of rows must be from 1 to {most:,}, not {rows!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
