"""One variance for every statistic and every design (docs/methods.md).

Stack the answers of all runs, with a sign for each side. Then

    variance = draws + units + trainings.

Every function takes a `Design` and, for each of its runs, the same S `Statistics`.
The way in which the three parts combine, and the floors under them, are our own.
benchmarks/calibration/designs.py is the evidence for them.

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
from episodic_cm.stats.inference.intervals import Spread, added, with_biases
from episodic_cm.stats.inference.rare_classes import RareTerms, rare_terms
from episodic_cm.stats.inference.units import over_units
from episodic_cm.stats.rates import ratio


class Trainings(NamedTuple):
    """The values of a side that has several trainings, or the gaps of paired ones."""

    sides: tuple[int, ...]  # whose they are
    values: Array  # (trainings, S): NaN where a training does not count
    step: Array  # (S,): how far one answer moves a value

    @property
    def observed(self) -> Array:
        """The sample variance of the values."""
        squares = np.nansum((self.values - _mean(self.values)) ** 2, axis=0)
        return ratio(squares, _count(self.values) - 1)

    @property
    def spread(self) -> Spread:
        """The spread of their mean."""
        # A few trainings can agree by luck, so never go under one answer.
        return self._of_mean(np.maximum(self.observed, self.step**2))

    @property
    def plain_spread(self) -> Spread:
        """The same as the textbook has it, without that floor."""
        return self._of_mean(self.observed)

    def _of_mean(self, variance: Array) -> Spread:
        count = _count(self.values)
        return Spread(ratio(variance, count), count - 1.0)


class Variance(NamedTuple):
    """The statistics of a design, and how sure they are. Each field ends in axis S."""

    values: Array  # (sides, S): each side's mean over its trainings
    total: Spread  # of a's statistic, less b's if there is a b
    on_test_data: Spread  # the part of that variance from the next two
    of_draws: Array
    of_units: Array
    trainings: list[Trainings]  # the rest of it
    biases: Array  # (sides,): the mean of each one's runs, for the total too
    rare: RareTerms  # two terms of the part over draws
    observed: OverDraws  # the rest of that part
    has_floor: Array  # whether a floor stands for the observed spread of any part
    with_these_supports: Array  # whether it does not allow for new ones

    @property
    def of_trainings(self) -> Spread:
        """The spread over trainings alone, which is zero without several."""
        if not self.trainings:
            return Spread(np.zeros_like(self.of_draws), self.on_test_data.freedom)
        return added([each.spread for each in self.trainings])

    @property
    def spreads(self) -> list[Spread]:
        """The total, and any spreads over the runs alone, for `cautious_t_test`.

        Runs that agree by luck leave most of the total to the test data, whose many
        degrees of freedom would then make the result surer than the runs are.
        """
        if not self.trainings:
            return [self.total]
        plain = added([each.plain_spread for each in self.trainings])
        return [self.total, self.of_trainings, plain]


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
    freedom = np.minimum(freedom, units.freedom)
    on_test_data = Spread(variance + units.variance, freedom)

    side_of = np.array([part.side for part in design.parts])
    sides = [side_of == side for side in range(len(design.sides))]
    trainings = [
        Trainings((side,), of_runs[own], _one_answer(statistics, answered, own))
        for side, own in enumerate(sides)
        if own.sum() > 1
    ]
    if design.pairs_trainings:
        a, b = trainings
        trainings = [Trainings((0, 1), a.values - b.values, np.maximum(a.step, b.step))]
    floors = [each.observed < each.step**2 for each in trainings]
    total = added([on_test_data, *(each.spread for each in trainings)])
    of_each_run = np.array([each.bias for each in statistics])
    biases = np.array([of_each_run[own].mean() for own in sides])
    return Variance(
        values=np.array([_mean(of_runs[own]) for own in sides]),
        total=with_biases(total, biases),
        on_test_data=on_test_data,
        of_draws=variance,
        of_units=units.variance,
        trainings=trainings,
        biases=biases,
        rare=rare,
        observed=observed,
        has_floor=np.logical_or.reduce([observed.is_floor & design.has_draws, *floors]),
        with_these_supports=with_these_supports,
    )


def _one_answer(statistics: Sequence[Statistics], answered: Array, own: Array) -> Array:
    """Return how far one answer moves each statistic, in the runs under a mask."""
    runs, answers = list(compress(statistics, own)), answered[own].mean(axis=0)
    if steps := [each.steps.size.max() for each in runs if each.steps]:
        return np.asarray(np.mean(steps, keepdims=True))
    stds = [e.measured.numbers.std() for e in runs if e.measured and not e.is_rate]
    return ratio(float(np.mean(stds)) if stds else 1, answers)


def _mean(values: Array) -> Array:
    """Return the mean of each column's numbers; unlike np.nanmean, with no warning."""
    return ratio(np.nansum(values, axis=0), _count(values))


def _count(values: Array) -> Array:
    return np.asarray(np.count_nonzero(~np.isnan(values), axis=0))
