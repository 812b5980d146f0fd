"""How often two classes met, and the matrix divided by that or by its totals."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array, Positions
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_dense
from episodic_cm.core.run import Run
from episodic_cm.stats.rates import ratio


def exposure(episodes: Episodes, index_of: Array, *, meetings: bool = False) -> Array:
    """Count the queries of i with j on offer, or the episodes that had some.

    Class c counts toward row and column ``index_of[c]``, or not at all if that is
    negative, so one function serves the whole matrix, a zoom and groups.
    """
    index = index_of[episodes.offers.columns["classes"]]
    kept = index >= 0
    places = episodes.offers.rows[kept], index[kept]
    shape = len(episodes), int(index_of.max(initial=-1)) + 1
    queries = episodes.offer_queries[kept]
    weights = np.minimum(queries, 1) if meetings else queries
    asked = csr_array((weights, places), shape=shape)
    offered = csr_array((np.ones_like(queries), places), shape=shape)
    return np.asarray((asked.T @ offered).toarray(order="C"))


def normalized(run: Run, by: str) -> Array:
    """Return the whole matrix as rates."""
    check_dense(len(run.classes))
    divisor = denominators(run, by, np.arange(len(run.classes)))
    return ratio(run.dense(), divisor)


def pair_counts(run: Run, *, meetings: bool) -> Array:
    """Return the exposure, or the meetings, of all pairs of classes."""
    check_dense(len(run.classes))
    return exposure_among(run, np.arange(len(run.classes)), meetings=meetings)


def denominators(run: Run, by: str, positions: Positions) -> Array:
    """Return what divides the cells among `positions`, taken from the whole run."""
    if by == "true":
        return run.true_totals[positions, None]
    if by == "pred":
        return run.pred_totals[None, positions]
    if by == "all":
        return np.asarray(run.true_totals.sum())
    if by == "pair":
        return exposure_among(run, positions)
    raise ValueError(f"normalise by 'true', 'pred', 'all' or 'pair', not {by!r}")


def exposure_among(run: Run, positions: Positions, *, meetings: bool = False) -> Array:
    """Return the exposure, or the meetings, of the cells among `positions`."""
    index_of = np.full(len(run.classes), -1)
    index_of[positions] = np.arange(len(positions))
    return exposure(run.episodes, index_of, meetings=meetings)
