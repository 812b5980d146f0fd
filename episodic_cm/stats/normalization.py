"""Turn counts into rates, for the whole matrix or a few of its classes."""

import numpy as np

from episodic_cm.core.arrays import Array
from episodic_cm.core.snapshot import Snapshot
from episodic_cm.stats.pairs import exposure


def denominators(snapshot: Snapshot, by: str, positions: Array) -> Array:
    """Return what divides the cells among `positions`, taken from the whole run."""
    if by == "true":
        return snapshot.true_totals[positions, None]
    if by == "pred":
        return snapshot.pred_totals[None, positions]
    if by == "all":
        return np.asarray(snapshot.counts.sum())
    if by == "pair":
        return exposure_among(snapshot, positions)
    raise ValueError(f"normalise by 'true', 'pred', 'all' or 'pair', not {by!r}")


def exposure_among(snapshot: Snapshot, positions: Array) -> Array:
    """Return the exposure of the cells among `positions`."""
    if snapshot.episodes is None:
        raise ValueError(
            "'pair' rates need episodes, which a bare matrix lacks; "
            "keep the run with save() and read it with load()"
        )
    index_of = np.full(len(snapshot.classes), -1)
    index_of[positions] = np.arange(len(positions))
    return exposure(snapshot.episodes, index_of)
