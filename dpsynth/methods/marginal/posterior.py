"""What the noisy answers so far imply about each term, by empirical Bayes."""

from collections.abc import Iterator

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.vectors import Terms

# A marginal's terms have the prior variance size · promise ** decay, for some pair of these.
SIZES = np.repeat(10.0 ** np.arange(-4.5, 0.1, 0.5), 4)
_DECAYS = np.tile([0.1, 0.4, 0.7, 1.0], 10)
_PRIOR_MARGINALS = 10


class Posterior:
    """A Gaussian prior for each term, of known variance, and Gaussian evidence."""

    def __init__(self, terms: Terms, centre: Floats, variance: Floats, importance: Floats) -> None:
        self.terms = terms
        self.importance = importance
        self.mean, self.variance = centre, variance
        self.precision = np.zeros(len(centre))
        """Of the evidence alone."""
        self._centre, self._prior_variance = centre, variance
        self._evidence = np.zeros(len(centre))

    @property
    def trust(self) -> Floats:
        """How far a model should be held to each mean, from 0 to 1."""
        return np.ones(len(self.mean))

    def observe(self, values: Floats, precision: Floats) -> None:
        self.precision += precision
        self._evidence += precision * (values - self._centre)
        self._update()

    def _update(self) -> None:
        self.variance = self._prior_variance / (1 + self._prior_variance * self.precision)
        self.mean = self._centre + self.variance * self._evidence


class PooledPosterior(Posterior):
    """The prior variance is learnt too, from all the terms of a marginal and from other marginals.

    A marginal that shows only noise is shrunk to its centre and draws no more budget. That is
    the selection, and it costs nothing.
    """

    def __init__(
        self,
        terms: Terms,
        centre: Floats,
        importance: Floats,
        *,
        marginal: Ints,
        scale: Floats,
        relevance: Floats,
        chance_variance: Floats,
        odds: Floats,
        centred_on_model: bool = False,
    ) -> None:
        """`chance_variance` is what unrelated columns show; `odds` is the prior on `SIZES`."""
        super().__init__(terms, centre, chance_variance, importance)
        self._marginal = marginal
        self._shapes = {decay: scale * relevance**decay for decay in set(_DECAYS)}
        self._odds = odds / odds.sum()
        self._centred_on_model = centred_on_model
        self._update()

    @property
    def trust(self) -> Floats:
        # A centre that the model itself supplied is no reason to hold the model still.
        if self._centred_on_model:
            return np.minimum(1, self.precision * self.variance)
        return super().trust

    def _update(self) -> None:
        squared = self._evidence**2
        fits = np.stack(
            [
                np.bincount(self._marginal, squared * after + np.log(after / before)) / 2
                for before, after in self._variances()
            ],
            dtype=np.float32,
        )
        probabilities = self._probabilities(np.exp(fits - fits.max(axis=0)))
        first, second = np.zeros((2, len(squared)))
        for chance, (_, after) in zip(probabilities, self._variances(), strict=True):
            weighted = chance[self._marginal] * after
            first += weighted
            second += weighted * after
        self.mean = self._centre + first * self._evidence
        self.variance = first + np.maximum(second - first**2, 0) * squared

    def _variances(self) -> Iterator[tuple[Floats, Floats]]:
        """Under each candidate prior, every term's variance before and after the evidence."""
        for size, decay in zip(SIZES, _DECAYS, strict=True):
            before = size * self._shapes[decay] + self._prior_variance
            yield before, before / (1 + before * self.precision)

    def _probabilities(self, likelihoods: Floats) -> Floats:
        """Each marginal's chance of each prior, once EM has learnt how common each prior is."""
        likelihoods += 1e-20
        odds = self._odds
        for _ in range(10):
            counts = odds * (likelihoods @ (1 / (odds.astype(np.float32) @ likelihoods)))
            odds = counts + _PRIOR_MARGINALS * self._odds
            odds /= odds.sum()
        return np.asarray(odds[:, None] * likelihoods / (odds @ likelihoods))
