"""The variance that new samples, subjects or classes add (docs/methods.md).

A *unit* is a sample, a subject or a class. It *touches* its own answers, and all those
of a draw that shares it, such as by having it as a support. This jackknife deletes one
unit at a time, with the answers that it touches. It leaves out the products within one
draw, which the variance over draws holds already.

It is a small-sample form of multiway clustering [1]. The form is our own, and
benchmarks/calibration/designs.py is the evidence for it.

[1] Cameron, Gelbach and Miller (2011), "Robust inference with multiway clustering",
    Journal of Business & Economic Statistics 29.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array
from episodic_cm.core.ragged import Ragged, renumbered

# A unit that touches more than this share of its class leaves nothing to compare to.
_MOST_LEVERAGE = 0.99
# A statistic has no variance if such units hold more than this share of its weight.
_MOST_UNMEASURED = 0.1


class Stack(NamedTuple):
    """The answers of all runs, a row for each. Every field has shape (answers,)."""

    statistic: Array
    run: Array
    draw: Array
    unit: Array
    true: Array  # the class, whose mean new units leave as it is
    weight: Array  # its share of the statistic, negative for the runs of side b
    y: Array

    def where(self, keep: Array) -> Stack:
        """Return the rows that a mask keeps."""
        return Stack(*(column[keep] for column in self))


class Jackknifed(NamedTuple):
    """What new units add to each statistic. Every field has shape (statistics,)."""

    variance: Array  # which may be negative, and is NaN where the units are too few
    freedom: Array
    noise: Array  # the standard error of that variance, if all units are alike


class Jackknife:
    """Many statistics at once, each with its own copy of the draws, units and strata.

    Parameters
    ----------
    answers : Stack
        Of statistics in range(size).
    size : int
        The number of statistics.
    shared : csr_array of shape (draws, units)
        True wherever `spread` may be told that all answers of a draw depend on a unit.
    stratum : ndarray of shape (units,)
        Units are compared within their stratum, which holds whole classes.
    """

    def __init__(
        self, answers: Stack, size: int, shared: csr_array, stratum: Array
    ) -> None:
        self._size = size
        statistic = answers.statistic
        draw_statistic, self._draws, self._draw = _nested(statistic, answers.draw)
        sharing = shared[self._draws]
        sharing_statistic = draw_statistic.repeat(np.diff(sharing.indptr))
        unit_statistic, units, unit = _nested(
            np.concatenate([statistic, sharing_statistic]),
            np.concatenate([answers.unit, sharing.indices]),
        )
        self._unit = unit[: len(statistic)]
        # Each link of a draw to a unit: as `shared` has it, and in our own numbers.
        self._links = sharing, unit[len(statistic) :]
        self._num_units = len(units)
        self._stratum_statistic, _, self._stratum = _nested(
            unit_statistic, stratum[units]
        )
        _, _, self._class = _nested(statistic, answers.true)

        weight = np.abs(answers.weight)
        _, _, group = _nested(self._class, answers.run)
        means = np.bincount(group, weight * answers.y) / np.bincount(group, weight)
        self._residual = answers.weight * (answers.y - means[group])
        self._weight = weight / np.bincount(statistic, weight)[statistic]
        # Each unit with each class that it has answers of, and each answer's pair.
        self._pairs = _nested(self._unit, self._class)

    def spread(self, shared: csr_array) -> Jackknifed:
        """Return what new units add, given some or all of the shared units."""
        sharing, units = self._links
        links = Ragged(sharing.indptr, {"unit": units})
        if (own := shared[self._draws]).nnz < sharing.nnz:
            is_kept = np.zeros(len(units), bool)
            if own.nnz:
                is_kept = np.ravel(own[links.rows, sharing.indices])
            links = links.where(is_kept)
        units = links.columns["unit"]
        return self._spread(links.sparse(np.ones(len(units)), units, self._num_units))

    def _spread(self, shared: csr_array) -> Jackknifed:
        """Return what new units add, given the shared ones in our own numbers.

        Deleting a unit moves a statistic by the sum of the residuals that it touches,
        over 1 - leverage. The variance is the sum of the squares of those moves.
        """
        draw, unit, stratum = self._draw, self._unit, self._stratum
        num_strata = len(self._stratum_statistic)
        # Whether an answer's unit touches it alone, and not its whole draw.
        is_alone = np.ravel(shared[draw, unit]) == 0 if shared.nnz else True

        # An entry for each answer that is touched alone, and for each shared unit.
        sharing_draw = Ragged(shared.indptr, {}).rows
        draws = np.concatenate([draw, sharing_draw])
        units = np.concatenate([unit, shared.indices])
        residual, weight = (
            np.concatenate([each * is_alone, np.bincount(draw, each)[sharing_draw]])
            for each in (self._residual, self._weight)
        )
        strata = stratum[units]
        mean = _ratio(
            np.bincount(strata, residual, num_strata),
            np.bincount(strata, weight, num_strata),
        )
        residual -= weight * mean[strata]

        residuals, weights = _products(draws, units, len(stratum), residual, weight)
        residual_of_units = np.bincount(stratum, residuals.across_draws, num_strata)
        weight_of_units = np.bincount(stratum, weights.across_draws, num_strata)
        residual_of_strata, weight_of_strata = (
            each.across_draws
            for each in _products(draws, strata, num_strata, residual, weight)
        )
        # The chance that two draws hold the same unit of a stratum: 1 / its units.
        same = _ratio(weight_of_units, weight_of_strata)
        products = residual_of_units - same * residual_of_strata

        share = np.bincount(stratum[unit], self._weight, num_strata)
        reach = self._reach(shared, is_alone)
        # A stratum of supports alone has no answers, and takes its statistic's mean.
        usual_leverage = self._by_statistic(reach)[self._stratum_statistic]
        leverage = np.where(share > 0, _ratio(reach, share), usual_leverage)
        is_measured = leverage <= _MOST_LEVERAGE
        variance = self._by_statistic(
            _ratio(products, is_measured * (1 - leverage) ** 2)
        )
        unmeasured = 1 - self._by_statistic(share * is_measured)
        variance[unmeasured > _MOST_UNMEASURED] = np.nan
        inverse_freedom = self._by_statistic(
            share**2 * same / np.maximum(1 - same, same)
        )
        # The square of a sum of independent residuals varies as a scaled chi-square.
        squares = np.bincount(stratum, 2 * residuals.within_draws**2, num_strata)
        noise = self._by_statistic(_ratio(squares, is_measured * (1 - leverage) ** 2))
        return Jackknifed(variance, 1 / np.maximum(inverse_freedom, 1e-6), noise**0.5)

    def _by_statistic(self, of_strata: Array) -> Array:
        return np.bincount(self._stratum_statistic, of_strata, self._size)

    def _reach(self, shared: csr_array, is_alone: Array | bool) -> Array:
        """Sum, by stratum, each answer's weight times its unit's share of its class."""
        weight, class_weight = self._weight, np.bincount(self._class, self._weight)
        pair_unit, pair_class, pair = self._pairs
        pair_weight = np.bincount(pair, weight)
        reach = np.bincount(
            pair_class, pair_weight * np.bincount(pair, weight * is_alone)
        )
        if shared.nnz:
            shape = shared.shape[1], len(class_weight)
            unit_by_class = csr_array((pair_weight, (pair_unit, pair_class)), shape)
            offer_draw, offer_class, offer = _nested(self._draw, self._class)
            through_draw = np.ravel((shared @ unit_by_class)[offer_draw, offer_class])
            reach += np.bincount(offer_class, through_draw * np.bincount(offer, weight))
        class_stratum = np.empty(len(class_weight), np.int64)
        class_stratum[pair_class] = self._stratum[pair_unit]
        num_strata = len(self._stratum_statistic)
        return np.bincount(class_stratum, reach / class_weight, num_strata)


def _nested(owner: Array, values: Array) -> tuple[Array, Array, Array]:
    """Find the distinct pairs in two arrays of shape (n,): values within owners.

    Returns the owner and the value of each pair, and the pair of each of the n entries.
    """
    span = int(values.max()) + 1
    keys = owner.astype(np.int64, copy=False) * span + values
    distinct, pair = renumbered(keys, (int(owner.max()) + 1) * span)
    return distinct // span, distinct % span, pair


class _Products(NamedTuple):
    """The two parts of (Σx)², where x is the sum of one draw in a column."""

    within_draws: Array  # Σx²
    across_draws: Array  # the rest


def _products(
    draws: Array, columns: Array, size: int, *values: Array
) -> Iterator[_Products]:
    """For each of `size` columns, sum the products of all pairs of some values."""
    _, column, cell = _nested(draws, columns)
    for each in values:
        x = np.bincount(cell, each)
        squares = np.bincount(column, x**2, size)
        yield _Products(squares, np.bincount(column, x, size) ** 2 - squares)


def _ratio(top: Array, bottom: Array) -> Array:
    """Divide, giving 0 where the divisor is zero but for rounding."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 1e-15)
