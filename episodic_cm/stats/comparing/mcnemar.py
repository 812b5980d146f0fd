"""McNemar's exact test of two models on the same samples, and an interval to match.

Every array has an entry for each test: of n samples, a alone got `wins` right, and b
alone `losses`.
"""

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri, roots_hermitenorm

from episodic_cm.core import Array

_NODES, _BISECTIONS = 12, 16
_NEARLY_ZERO = 1e-9  # a beta distribution with this parameter is a point at 0 or at 1


def p_value_of(wins: Array, losses: Array) -> Array:
    """Return the two-sided p-value: that of so many heads and tails of a coin."""
    tail = _at_most(np.minimum(wins, losses), np.maximum(wins + losses, 1), 0.5)
    return np.asarray(np.minimum(2 * tail, 1))


def power_of(win_rate: float, loss_rate: float, n: int, alpha: float) -> float:
    """Return the chance that the test finds a to be better, on n new samples."""
    share = win_rate + loss_rate
    reach = 8 * np.sqrt(n * share) + 8  # beyond which no number of them has a chance
    differing = np.arange(
        int(max(n * share - reach, 1)), int(min(n * share + reach, n)) + 1
    )
    chance = _at_most(differing, n, share) - _at_most(differing - 1, n, share)
    # The most losses that are significant. The normal guess is right to within two.
    guess = np.floor((differing + ndtri(alpha / 2) * np.sqrt(differing)) / 2)
    near = np.clip(guess + np.arange(-3, 4)[:, None], 0, differing // 2)
    most = np.where(p_value_of(differing - near, near) < alpha, near, -1).max(axis=0)
    found = _at_most(np.maximum(most, 0), differing, loss_rate / share)
    return float(chance @ np.where(most >= 0, found, 0))


def _at_most(k: Array, n: Array | int, rate: float) -> Array:
    """Return the binomial distribution function. Unlike bdtr, it needs no C long."""
    return np.where(k < n, betainc(np.maximum(n - k, 1.0), k + 1.0, 1 - rate), 1)


def exact_test(
    wins: Array, losses: Array, n: Array, alpha: float
) -> tuple[Array, Array, Array]:
    """Return the two ends of the interval of (wins - losses) / n, and the p-value.

    The interval is the melded one of Fay and Lumbard (2021), "Confidence intervals for
    difference in proportions for matched pairs compatible with exact McNemar's or sign
    tests", Statistics in Medicine 40. It excludes zero exactly if p < alpha.
    """
    tests, test_of = np.unique([wins, losses, n], axis=1, return_inverse=True)
    wins, losses, n = tests.astype(np.int64)
    p_value = p_value_of(wins, losses)
    differs = p_value < alpha
    low = _lower_end(wins, losses, n, differs & (wins > losses), alpha / 2)
    high = -_lower_end(losses, wins, n, differs & (losses > wins), alpha / 2)
    test_of = test_of.ravel()
    return low[test_of], high[test_of], p_value[test_of]


def _lower_end(
    wins: Array, losses: Array, n: Array, is_positive: Array, tail: float
) -> Array:
    """Return the `tail` quantile of T * D, whose sign `is_positive` gives.

    T is the share of samples on which the models differ, and D = 2B - 1, where B is the
    share of wins among those. T and B have the beta distributions of their
    Clopper-Pearson limits, on the side that lowers the product.
    """
    differing = wins + losses
    t = np.maximum(
        [differing + ~is_positive, n - differing + is_positive], _NEARLY_ZERO
    )
    b = np.maximum([wins, losses + 1], _NEARLY_ZERO)
    normal, weights = roots_hermitenorm(_NODES)
    t_nodes = betaincinv(t[0], t[1], ndtr(normal)[:, None])  # (nodes, tests)
    d_nodes = 2 * betaincinv(b[0], b[1], ndtr(normal)[:, None]) - 1

    # Integrate over the factor that varies less, so that the integrand is smooth.
    middle = slice(_NODES // 2 - 1, _NODES // 2 + 1)
    (t_1, t_2), (d_1, d_2) = t_nodes[middle], d_nodes[middle]
    d_limit = 2 * betaincinv(b[0], b[1], tail) - 1
    over_t = (t_2 - t_1) * abs(d_limit) <= (d_2 - d_1) * t_2
    nodes, other = np.where(over_t, t_nodes, d_nodes), np.where(over_t, b, t)
    nodes[nodes == 0] = _NEARLY_ZERO

    def probability_under(product: Array) -> Array:
        limit = np.where(over_t, (product / nodes + 1) / 2, product / nodes)
        below = betainc(other[0], other[1], np.clip(limit, 0, 1))
        return np.asarray(np.average(np.where(nodes < 0, 1 - below, below), 0, weights))

    low = np.where(is_positive, 0, t_nodes[-1] * np.minimum(d_nodes[0], 0))
    high = np.where(is_positive, t_nodes[-1] * d_nodes[-1], 0)
    for _ in range(_BISECTIONS):
        guess = (low + high) / 2
        is_under = probability_under(guess) < tail
        low, high = np.where(is_under, guess, low), np.where(is_under, high, guess)
    # The end of the last bracket that is further from zero, so that its sign holds.
    return np.where(is_positive, high, low)
