"""The order of the top confusions, where some have no interval."""

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.inference.rate_intervals import rates_of
from episodic_cm.stats.pairs.confusions import strongest_pairs
from episodic_cm.stats.pairs.meetings import PairSums
from episodic_cm.stats.samples.mistakes import units_per_class

_GROWTH = 4  # of the list of candidates, while too few of them have an interval


def with_intervals_first(run: Run, design: Design, k: int, alpha: float) -> PairSums:
    """Return the k strongest pairs, but any without an interval after all others."""
    # One sample or subject shows no spread, so the pairs of its class need no try.
    may_have_one = units_per_class(run, design.over) > 1
    length = k
    while True:
        length *= _GROWTH
        pairs = strongest_pairs(run, length, alpha)
        has_one = may_have_one[pairs.true]
        if len(tried := np.flatnonzero(has_one)):
            has_one[tried] = _have_intervals(run, design, pairs.where(tried), alpha)
        if has_one.sum() >= k or len(has_one) < length or not may_have_one.any():
            return pairs.where(np.argsort(~has_one, kind="stable")[:k])


def _have_intervals(run: Run, design: Design, pairs: PairSums, alpha: float) -> Array:
    rates = rates_of(design, [answers.pair_rates(run, pairs.true, pairs.pred)])
    return np.asarray(~np.isnan(rates.bounds(alpha)[0]))
