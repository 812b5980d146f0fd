"""Turn counts into rates, for the whole matrix or a few of its classes."""

import numpy as np

from episodic_cm.core.limits import check_dense
from episodic_cm.core.run import Run
from episodic_cm.core.types import Array
from episodic_cm.stats.pairs import exposure
from episodic_cm.stats.rates import ratio


def normalized(run: Run, by: str) -> Array:
    """Return the whole matrix as rates."""
    check_dense(len(run.classes))
    divisor = denominators(run, by, np.arange(len(run.classes)))
    return ratio(run.dense(), divisor)


def pair_counts(run: Run, *, meetings: bool) -> Array:
    """Return the exposure, or the meetings, of all pairs of classes."""
    check_dense(len(run.classes))
    return exposure_among(run, np.arange(len(run.classes)), meetings=meetings)


def denominators(run: Run, by: str, positions: Array) -> Array:
    """Return what divides the cells among `positions`, taken from the whole run."""
    if by == "true":
        return run.true_totals[positions, None]
    if by == "pred":
        return run.pred_totals[None, positions]
    if by == "all":
        return np.asarray(run.counts.sum())
    if by == "pair":
        return exposure_among(run, positions)
    raise ValueError(f"normalise by 'true', 'pred', 'all' or 'pair', not {by!r}")


def exposure_among(run: Run, positions: Array, *, meetings: bool = False) -> Array:
    """Return the exposure, or the meetings, of the cells among `positions`."""
    index_of = np.full(len(run.classes), -1)
    index_of[positions] = np.arange(len(positions))
    return exposure(run.episodes, index_of, meetings=meetings)
