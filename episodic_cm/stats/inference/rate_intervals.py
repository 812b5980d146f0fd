"""Intervals for rates, such as recalls, over the draws and the units of one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from episodic_cm.core import Array
from episodic_cm.core.ragged import tally
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import (
    Design,
    design_of_run,
    has_fixed_supports,
    one_try_each,
)
from episodic_cm.stats.inference.draws import rate_sums
from episodic_cm.stats.inference.intervals import (
    RateSums,
    effective_trials,
    rate_interval,
    wilson,
)
from episodic_cm.stats.inference.units import over_units
from episodic_cm.stats.rates import ratio
from episodic_cm.stats.samples.mistakes import uses_of


class Rates(NamedTuple):
    """Some rates of one run. Each field has shape (S,)."""

    sums: RateSums  # over draws
    with_these_supports: Array
    of_units: Array | float = 0  # their variance, as a share of rate * (1 - rate)
    freedom: Array | None = None  # of that variance, if there are units

    def bounds(self, alpha: float) -> tuple[Array, Array]:
        """Return Wilson's intervals at an error level."""
        if self.freedom is None:
            return rate_interval(self.sums, alpha)
        return wilson(self.sums.rate, self.trials, stdtrit(self.freedom, alpha / 2))

    @property
    def trials(self) -> Array:
        """How many independent answers each rate is worth; NaN if that is unknown."""
        return effective_trials(self.sums, self.of_units)


@cached_on_run
def recalls_of(run: Run, over: str) -> Rates:
    """Return the recall of every class of a run."""
    return rates_of(design_of_run(run, over), [answers.recalls(run)])


def rates_of(design: Design, statistics: Sequence[Statistics]) -> Rates:
    """Return some rates of one run, with their spread over its draws and units.

    The variance over units enters as a design effect. Its pull toward a usual value is
    ours: see samples.py and subjects.py in benchmarks/calibration/.
    """
    sums = rate_sums(design, statistics)
    extra, with_these_supports = over_units(design, statistics)
    if not design.has_units:
        return Rates(sums, with_these_supports)

    # Few units tell little about their spread, so two more lean toward a usual one.
    units = extra.freedom + 1
    if design.kind in Kind.FIXED:  # that all answers of a subject agree
        samples = sums.draws
        usual = np.maximum(1 / units - ratio(1, samples), 0)
    else:  # that a sample gets the same answer in every episode
        samples = _population(design.runs[0], design.over, statistics[0])
        usual = ratio(1, samples)
    share = ratio(extra.variance, sums.rate * (1 - sums.rate))
    share = np.where(np.isnan(share) & (extra.variance >= 0), usual, share)
    share = ((units - 1) * share + 2 * usual) / (units + 1)
    # Student's t for subjects with many samples, and the normal for those with one.
    freedom = (units - 1) / np.maximum(1 - ratio(units, samples), 1e-3) ** 2
    freedom = np.minimum(freedom, statistics[0].most_freedom)
    return Rates(sums, with_these_supports, share, freedom)


def _population(run: Run, over: str, statistics: Statistics) -> Array:
    """Estimate how many samples, or classes, each statistic is about."""
    size, offers = len(run.classes), statistics.offers
    classes = run.episodes.offers.columns["classes"][offers.columns["offer"]]
    keys, _ = tally(offers.rows * size + classes, len(offers) * size)
    members = np.ones(size) if over == "classes" else _class_sizes(run)
    return np.bincount(keys // size, members[keys % size], len(offers))


@cached_on_run
def _class_sizes(run: Run) -> Array:
    """Estimate the size of each class, as (N,), from how often its samples recur.

    As in capture-recapture, two draws from m samples are the same one time in m.
    """
    run = one_try_each(run)
    episodes, uses, size = run.episodes, uses_of(run), len(run.classes)
    class_of, offered = np.maximum(run.sample_classes, 0), episodes.offers["classes"]
    drawn, times = episodes.offer_queries.astype(float), uses.queries.astype(float)
    if "supports" in run.roles:
        varies = ~has_fixed_supports(run)
        drawn += episodes.offer_supports * varies[offered]
        times += uses.supports * varies[class_of]
    pairs = np.bincount(offered, drawn, size) ** 2  # of samples from different episodes
    pairs -= np.bincount(offered, drawn**2, size)
    recurrences = np.maximum(np.bincount(class_of, times * (times - 1), size), 1)
    seen = np.bincount(class_of, times > 0, size)
    return np.asarray(np.maximum(seen, pairs / recurrences))
