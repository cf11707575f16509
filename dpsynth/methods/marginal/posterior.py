"""What the noisy answers so far imply about each term, by empirical Bayes."""

from collections.abc import Iterator

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.vectors import Terms

# A marginal's terms have the prior variance size · relevance ** decay, for some pair of these.
# The grid and the weight below were set by hand on the benchmark tables.
SIZES = np.repeat(10.0 ** np.arange(-4.5, 0.1, 0.5), 4)
_DECAYS = np.tile([0.1, 0.4, 0.7, 1.0], 10)
_PRIOR_MARGINALS = 10  # the hyperprior counts as this many marginals


class Posterior:
    """The Gaussian posterior of each term's mean, from a prior of known variance."""

    def __init__(self, terms: Terms, centre: Floats, variance: Floats, importance: Floats) -> None:
        self.terms = terms
        self.importance = importance
        self.mean, self.variance = centre, variance
        self.precision = np.zeros(len(centre))
        """Of the evidence alone."""
        self._centre, self._prior_variance = centre, variance
        self._evidence = np.zeros(len(centre))

    @property
    def confidence(self) -> Floats:
        """How far a model should be held to each mean, from 0 to 1."""
        return np.ones(len(self.mean))

    def observe(self, values: Floats, precision: Floats) -> None:
        """Take in a noisy value for each term, which has that precision."""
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
        sampling_variance: Floats,
        hyperprior: Floats,
        centred_on_model: bool = False,
    ) -> None:
        """`marginal` numbers each term's marginal, and `hyperprior` weighs the `SIZES`.

        `sampling_variance` is what the terms of unrelated columns would show.
        """
        super().__init__(terms, centre, sampling_variance, importance)
        self._marginal = marginal
        self._shapes = {decay: scale * relevance**decay for decay in set(_DECAYS)}
        self._hyperprior = hyperprior / hyperprior.sum()
        self._centred_on_model = centred_on_model
        self._update()

    @property
    def confidence(self) -> Floats:
        # A centre that the model itself supplied is no reason to hold the model still.
        if self._centred_on_model:
            return np.minimum(1, self.precision * self.variance)
        return super().confidence

    def _update(self) -> None:
        squared = self._evidence**2
        log_likelihoods = np.stack(
            [
                np.bincount(self._marginal, squared * after + np.log(after / before)) / 2
                for before, after in self._variances()
            ],
            dtype=np.float32,
        )
        probabilities = self._probabilities(np.exp(log_likelihoods - log_likelihoods.max(axis=0)))
        first, second = np.zeros((2, len(squared)))
        for probability, (_, after) in zip(probabilities, self._variances(), strict=True):
            weighted = probability[self._marginal] * after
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
        """Each prior's probability for each marginal, once EM has learnt how common it is."""
        likelihoods += 1e-20
        weights = self._hyperprior
        for _ in range(10):
            counts = weights * (likelihoods @ (1 / (weights.astype(np.float32) @ likelihoods)))
            weights = counts + _PRIOR_MARGINALS * self._hyperprior
            weights /= weights.sum()
        return np.asarray(weights[:, None] * likelihoods / (weights @ likelihoods))
