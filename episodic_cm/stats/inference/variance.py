"""One variance for every statistic and every design (docs/statistics.md).

Stack the answers of all runs, with a sign for each side. Then

    variance = draws + units + trainings.

Every function takes a `Design` and, for each of its runs, the same S `Statistics`.
The way in which the three parts combine, and the floors under them, are our own.
benchmarks/calibrate_designs.py is the evidence for them.

Sellam et al. (2022), "The MultiBERTs: BERT reproductions for robustness analysis",
    ICLR.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.inference.draws import OverDraws, over_draws, sums_by_draw
from episodic_cm.stats.inference.intervals import Spread, added
from episodic_cm.stats.inference.rare_classes import RareTerms, rare_terms
from episodic_cm.stats.inference.units import over_units
from episodic_cm.stats.rates import ratio


class Variance(NamedTuple):
    """The statistics of a design, and how sure they are. Each field ends in axis S."""

    values: Array  # (sides, S): each side's mean over its trainings
    total: Spread  # of a's statistic, less b's if there is a b
    of_draws: Array  # the parts of that variance
    of_units: Array
    of_trainings: Spread  # zero without several
    rare: RareTerms  # two terms of the part over draws
    observed: OverDraws  # the rest of that part
    has_floor: Array  # whether a floor stands for the observed spread of any part
    with_these_supports: Array  # whether it does not allow for new ones


def variance_of(design: Design, statistics: Sequence[Statistics]) -> Variance:
    """Return the variance over all that a design has: draws, units and trainings.

    With trainings, its terms are those of the Multi-Bootstrap (Sellam et al., 2022).
    """
    blocks = [
        (s.values, s.answers, *over_draws(s)) for s in sums_by_draw(design, statistics)
    ]
    of_runs, answered, *fields = (
        np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True)
    )
    observed, rare = OverDraws(*fields), RareTerms(0, 0)
    variance, freedom = np.zeros_like(observed.variance), np.ones_like(observed.freedom)
    if design.has_draws:
        rare = rare_terms(design, statistics)
        variance, freedom = observed.variance + sum(rare), observed.freedom

    units, with_these_supports = over_units(design, statistics)
    on_test_data = Spread(variance + units.variance, np.minimum(freedom, units.freedom))

    side_of = np.array([part.side for part in design.parts])
    sides = [side_of == side for side in range(len(design.sides))]
    trainings, has_floor = over_runs(
        [of_runs[own] for own in sides],
        [_one_answer(statistics, answered, own) for own in sides],
        design.pairs_trainings,
    )
    return Variance(
        values=np.array([_mean(of_runs[own]) for own in sides]),
        total=added([on_test_data, *trainings]),
        of_draws=variance,
        of_units=units.variance,
        of_trainings=added(trainings)
        if trainings
        else Spread(np.zeros_like(variance), freedom),
        rare=rare,
        observed=observed,
        has_floor=has_floor | (observed.is_floor & design.has_draws),
        with_these_supports=with_these_supports,
    )


def _one_answer(statistics: Sequence[Statistics], answered: Array, own: Array) -> Array:
    """Return how far one answer moves each statistic, in the runs under a mask."""
    steps = [each.steps.size.max() for each in compress(statistics, own) if each.steps]
    return np.mean(steps, keepdims=True) if steps else ratio(1, answered[own].mean(0))


def over_runs(
    values: list[Array], steps: list[Array], are_paired: bool
) -> tuple[list[Spread], Array]:
    """Return the spread of the mean of each side that has several trainings.

    Also tell, as (S,), where one of those is a floor.
    For each side, `values` has shape (trainings, S), and `steps` holds the (S,)
    moves of one answer.
    """
    if are_paired:
        values, steps = [values[0] - values[1]], [np.maximum(*steps)]
    spreads, has_floor = [], np.zeros(values[0].shape[1], bool)
    for own, step in zip(values, steps, strict=True):
        if len(own) > 1:
            count = np.count_nonzero(~np.isnan(own), axis=0)
            squares = np.nansum((own - _mean(own)) ** 2, axis=0)
            # A few trainings can agree by luck, so never go under one answer.
            observed = ratio(squares, count - 1)
            variance = np.maximum(observed, step**2)
            has_floor |= observed < step**2
            spreads.append(Spread(ratio(variance, count), count - 1.0))
    return spreads, has_floor


def _mean(values: Array) -> Array:
    """Return the mean of each column's numbers; unlike np.nanmean, with no warning."""
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))
