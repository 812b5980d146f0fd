"""Pair rates by empirical Bayes: the top of many noisy rates, pulled back to size.

docs/statistics.md gives the model. Its prior is learnt from all pairs of the run, by
penalised maximum likelihood on a grid. That is the g-modelling of Efron (2016),
"Empirical Bayes deconvolution estimates", Biometrika 103. The two features, the penalty
and the estimate of the correlation are ours: see benchmarks/calibrate_search.py.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

from episodic_cm.core import Array
from episodic_cm.core.fingerprints import hashed
from episodic_cm.stats.inference.intervals import RateSums
from episodic_cm.stats.rates import ratio

GRID = np.sin(np.pi * (np.arange(100) + 0.5) / 200) ** 2
_FEATURES = np.log([GRID, 1 - GRID])  # the log prior is a weighted sum of these two
_USUAL_WEIGHTS, _PRECISIONS = np.array([-0.6, 6]), np.array([1, 0.01])
_MOST_DISTINCT = 1000


@dataclass(frozen=True, eq=False)
class Prior:
    """How pair rates are spread in a run, and how alike one episode's queries are."""

    log_mass: Array  # on GRID
    correlation: float

    @classmethod
    def fit(cls, sums: RateSums, weight: float, *, are_alike: bool) -> Prior:
        """Learn from pairs that met, each of which stands for `weight` pairs.

        `are_alike` says that the queries of an episode tend to fail together.
        """
        correlation = _correlation(sums, weight) if are_alike else 0
        distinct, _, times = _distinct(sums)
        if (
            len(distinct.n) > _MOST_DISTINCT
        ):  # evenly by rate, so the tail has its share
            order = np.argsort(distinct.rate, kind="stable")
            picked = order[
                np.linspace(0, len(order) - 1, _MOST_DISTINCT).round().astype(int)
            ]
            edges = (
                np.arange(_MOST_DISTINCT, dtype=np.int64) * len(order) // _MOST_DISTINCT
            )
            distinct = RateSums(*(column[picked] for column in distinct))
            times = np.add.reduceat(times[order], edges)
        likelihood = softmax(_log_likelihood(distinct, correlation), axis=1)
        times = times * weight
        scale = 1 + times.sum()

        def loss(weights: Array) -> tuple[float, Array]:
            logs = weights @ _FEATURES
            mass = np.exp(logs - logs.max()) + 1e-300
            mass /= mass.sum()
            marginal, offset = likelihood @ mass, weights - _USUAL_WEIGHTS
            value = _PRECISIONS @ offset**2 / 2 - times @ np.log(marginal)
            surplus = ((times / marginal) @ likelihood - times.sum()) * mass
            return value / scale, (_PRECISIONS * offset - _FEATURES @ surplus) / scale

        # The prior must fall toward 1, or one bad episode would look certain.
        bounds = [(None, None), (1, None)]
        options = {"ftol": 1e-12, "gtol": 1e-7}
        best = minimize(
            loss,
            _USUAL_WEIGHTS,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )  # type: ignore[call-overload]
        return cls(best.x @ _FEATURES, correlation)

    def posterior(self, sums: RateSums) -> tuple[Array, Array]:
        """Return distributions, as (distinct, GRID), and the row of each pair."""
        distinct, inverse, _ = _distinct(sums)
        logs = _log_likelihood(distinct, self.correlation) + self.log_mass
        return softmax(logs, axis=1), inverse

    def mean(self, sums: RateSums) -> Array:
        """Return the posterior mean of each pair's rate."""
        distinct, inverse, _ = _distinct(sums)
        means = np.empty(len(distinct.n))
        for start in range(0, len(means), _MOST_DISTINCT):
            part = slice(start, start + _MOST_DISTINCT)
            posterior, place = self.posterior(RateSums(*(c[part] for c in distinct)))
            means[part] = (posterior * GRID).sum(axis=1)[place]
        return np.asarray(means[inverse])


def _correlation(sums: RateSums, weight: float) -> float:
    """Estimate the intraclass correlation of the queries of one episode.

    It compares how often two queries disagree within an episode, and between two. The
    two constants are a weak prior, which gives 0.2 without any data.
    """
    useful = (sums.x > 0) & (sums.draws > 1) & (sums.nn > sums.n)
    m, n, nn, x, xx, xn = (column[useful] for column in sums)
    within = weight * np.sum((m - 1) * (xn - xx) / (nn - n))
    between = weight * np.sum((m - 1) * (x * (n - x) - (xn - xx)) / (n * n - nn))
    return float(np.clip(1 - (within + 0.08) / (between + 0.1), 0.005, 0.9))


def _distinct(sums: RateSums) -> tuple[RateSums, Array, Array]:
    """Group pairs of equal likelihood; return one of each, and the groups and sizes."""
    keys = hashed(sums.n, sums.nn, sums.x)
    _, first, inverse, times = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return RateSums(*(column[first] for column in sums)), inverse, times


def _log_likelihood(sums: RateSums, correlation: float) -> Array:
    """Return the beta-binomial's as (pairs, GRID), up to a constant for each pair."""
    n, x = sums.n[:, None], sums.x[:, None]
    excess = correlation * (sums.nn[:, None] / n - 1)  # the design effect, less one
    concentration = 1 / np.clip(np.nan_to_num(ratio(excess, n - 1)), 1e-6, 0.99) - 1
    a, b = concentration * GRID, concentration * (1 - GRID)
    logs: Array = gammaln(a + x) - gammaln(a) + gammaln(b + n - x) - gammaln(b)
    return logs
