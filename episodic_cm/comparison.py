"""Compare two runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from episodic_cm.aggregator import EpisodeAggregator
from episodic_cm.core.classes import preview
from episodic_cm.core.merging import union
from episodic_cm.stats.accuracy import Estimate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How run a differs from run b. Made by `compare`; print it for a summary.

    Attributes
    ----------
    difference : Estimate
        a's mean episode accuracy minus b's. If unpaired, its `n` counts the
        episodes of both runs and its `std` is that of a difference of two.
    p_value : float
        Of the two-sided test that the difference is zero.
    paired : bool
        Whether both runs hold the same episodes. If not, the tests are Welch's.
    """

    difference: Estimate
    p_value: float
    paired: bool
    _per_class: pd.DataFrame = field(repr=False)

    @property
    def per_class(self) -> pd.DataFrame:
        """The difference in each class's recall, as a table indexed by id.

        Its columns are ``name``, ``recall_a``, ``recall_b``, ``difference``, the
        unadjusted interval ``low`` to ``high``, ``p_adjusted`` (Benjamini-Hochberg)
        and ``significant``.
        """
        return self._per_class.copy()

    def plot(
        self, k: int | None = 30, *, title: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the differences in recall with their intervals.

        Parameters
        ----------
        k : int or None
            Show the k classes with the clearest differences, or None for all.
        title : str, optional
            Plain text. The default states the overall difference.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes
        """
        from episodic_cm.plots import dots

        return dots.differences(
            self._per_class, self.difference, self.paired, k, title, ax
        )

    def __repr__(self) -> str:
        from episodic_cm.report import comparison, text

        return text.render(
            comparison.sections(
                self.difference, self.p_value, self.paired, self._per_class
            )
        )


def compare(
    a: EpisodeAggregator, b: EpisodeAggregator, *, confidence: float = 0.95
) -> Comparison:
    """Test whether two checkpoints differ, overall and for each class.

    Evaluate both on the same episodes if you can: the tests are then paired, and
    far sharper. The result speaks of these two checkpoints on this test set, not
    of the methods that trained them.

    Parameters
    ----------
    a, b : EpisodeAggregator
        Episodes are matched by id, or else by position.
    confidence : float
        The level of the intervals. Its complement is the false-discovery rate.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If a run is empty, the runs have no way in common, or they give one class
        id different names.

    Examples
    --------
    >>> import episodic_cm as ecm
    >>> a, b = ecm.EpisodeAggregator(2), ecm.EpisodeAggregator(2)
    >>> for errors in ([0, 1], [1, 1], [0, 0], [1, 0]):
    ...     a.add_episode([0, 1], [0, 1], [0, 1])
    ...     b.add_episode([0, 1], [0, 1], errors)
    >>> result = ecm.compare(a, b)
    >>> result.paired, result.difference.mean
    (True, 0.5)
    """
    from episodic_cm.stats import differences, tables

    for name, aggregator in (("a", a), ("b", b)):
        if not isinstance(aggregator, EpisodeAggregator):
            raise TypeError(
                f"{name} is a {type(aggregator).__name__}, but compare needs episodes; "
                "keep runs with save() and read them with load()"
            )
        if not aggregator.num_episodes:
            raise ValueError(f"{name} has no episodes to compare")
    runs = a._run(), b._run()
    ways_a, ways_b = (np.unique(run.episodes.ways).tolist() for run in runs)
    if set(ways_a).isdisjoint(ways_b):
        raise ValueError(
            f"a has the ways {preview(ways_a)} and b has {preview(ways_b)}; accuracy "
            "depends on the way, so evaluate both with the same one"
        )
    classes = union([run.classes for run in runs])
    first, second = (
        run.episodes.renumbered(classes.positions(run.classes.ids, "a run"))
        for run in runs
    )

    if pairing := differences.pair_up(first, second):
        partners, offers = pairing
        overall = differences.paired_accuracy(first, second, partners, confidence)
    else:
        offers = None
        overall = differences.unpaired_accuracy(first, second, confidence)
    columns = differences.recall_differences(
        first, second, offers, len(classes), confidence
    )
    return Comparison(*overall, bool(pairing), tables.class_table(classes, columns))
