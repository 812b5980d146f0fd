"""Pair rates by empirical Bayes: the top of many noisy rates, pulled back to size.

docs/methods.md gives the model. Its prior is learnt from all pairs of the run, by
penalised maximum likelihood on a grid. That is the g-modelling of Efron (2016),
"Empirical Bayes deconvolution estimates", Biometrika 103. The two features, the flat
part, the penalty and the estimate of the correlation are ours: see
benchmarks/calibration/search.py.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp, softmax

from episodic_cm.core import Array
from episodic_cm.core.fingerprints import hashed
from episodic_cm.stats.inference.intervals import RateSums
from episodic_cm.stats.rates import ratio

_MIDDLES = (np.arange(100) + 0.5) / 100
# Rates at even angles, on which a count has about the same spread everywhere.
GRID = np.sin(np.pi / 2 * _MIDDLES) ** 2
_FEATURES = np.log([GRID, 1 - GRID])  # the log prior is a weighted sum of these two
_REACH = 12  # standard errors, past which a pair's own rate has no likelihood
_USUAL_WEIGHTS, _PRECISIONS = np.array([-0.6, 6]), np.array([1, 0.01])
_MOST_DISTINCT = 1000
# What the prior's flat part is worth. A whole pair let one bad episode look real.
_FLAT_PAIRS = 0.01


@dataclass(frozen=True, eq=False)
class Prior:
    """How pair rates are spread in a run, and how alike one episode's queries are."""

    weights: Array  # of the two features
    pairs: float  # how many it was learnt from
    correlation: float

    @classmethod
    def fit(cls, sums: RateSums, weight: float, *, are_alike: bool) -> Prior:
        """Learn from pairs that met, each of which stands for `weight` pairs.

        `are_alike` says that the queries of an episode tend to fail together.
        """
        correlation = _correlation(sums, weight) if are_alike else 0
        distinct, _, times = _distinct(sums)
        if len(distinct.n) > _MOST_DISTINCT:
            # Thin them evenly by rate, so that the tail has its share.
            order = np.argsort(distinct.rate, kind="stable")
            picked = order[
                np.linspace(0, len(order) - 1, _MOST_DISTINCT).round().astype(int)
            ]
            edges = (
                np.arange(_MOST_DISTINCT, dtype=np.int64) * len(order) // _MOST_DISTINCT
            )
            distinct = RateSums(*(column[picked] for column in distinct))
            times = np.add.reduceat(times[order], edges)
        likelihood = softmax(_log_likelihood(distinct, correlation, GRID), axis=1)
        times = times * weight
        scale = 1 + times.sum()

        def loss(weights: Array) -> tuple[float, Array]:
            mass = softmax(weights @ _FEATURES) + 1e-300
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
        return cls(best.x, max(times.sum(), 1), correlation)

    def log_mass(self, rates: Array) -> Array:
        """Return the fitted log mass that a point of `GRID` has, or would at a rate."""
        logs = self.weights[0] * np.log(rates) + self.weights[1] * np.log1p(-rates)
        return np.asarray(logs - logsumexp(self.weights @ _FEATURES))

    def posterior(self, sums: RateSums) -> tuple[Array, Array]:
        """Return distributions, as (distinct, GRID), and the row of each pair."""
        distinct, inverse, _ = _distinct(sums)
        logs = _log_likelihood(distinct, self.correlation, GRID) + self.log_mass(GRID)
        return softmax(logs, axis=1), inverse

    def mean(self, sums: RateSums) -> Array:
        """Return the posterior mean of each pair's rate.

        Here the prior gets a small flat part. Without it, a pair that is unlike all
        others would be pulled far toward them, however clear its counts.
        """
        distinct, inverse, _ = _distinct(sums)
        flat_share = _FLAT_PAIRS / self.pairs
        means = np.empty(len(distinct.n))
        for start in range(0, len(means), _MOST_DISTINCT):
            part = slice(start, start + _MOST_DISTINCT)
            own = RateSums(*(column[part] for column in distinct))
            grids = _own_grids(own, self.correlation)
            flat = np.sqrt(grids * (1 - grids)) * np.pi / len(GRID)  # a step's width
            logs = np.logaddexp(self.log_mass(grids), np.log(flat * flat_share))
            logs += _log_likelihood(own, self.correlation, grids)
            means[part] = (softmax(logs, axis=1) * grids).sum(axis=1)
        return np.asarray(means[inverse])


def _own_grids(sums: RateSums, correlation: float) -> Array:
    """Return a grid for each pair, as (pairs, GRID), around its own rate.

    With little exposure that is `GRID`, which for much would be too coarse.
    """
    effect = 1 + (sums.n - 1) * _overdispersion(sums, correlation)
    angle, reach = np.arcsin(np.sqrt(sums.rate)), _REACH * np.sqrt(effect / sums.n) / 2
    low, high = np.maximum(angle - reach, 0), np.minimum(angle + reach, np.pi / 2)
    return np.asarray(np.sin(low[:, None] + (high - low)[:, None] * _MIDDLES) ** 2)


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


def _overdispersion(sums: RateSums, correlation: float) -> Array:
    """Return the correlation of any two of a pair's queries, over all its meetings."""
    excess = correlation * (sums.nn / sums.n - 1)  # the design effect, less one
    return np.asarray(np.clip(np.nan_to_num(ratio(excess, sums.n - 1)), 1e-6, 0.99))


def _log_likelihood(sums: RateSums, correlation: float, grid: Array) -> Array:
    """Return the beta-binomial's as (pairs, GRID), up to a constant for each pair."""
    n, x = sums.n[:, None], sums.x[:, None]
    concentration = 1 / _overdispersion(sums, correlation)[:, None] - 1
    a, b = concentration * grid, concentration * (1 - grid)
    logs: Array = gammaln(a + x) - gammaln(a) + gammaln(b + n - x) - gammaln(b)
    return logs
