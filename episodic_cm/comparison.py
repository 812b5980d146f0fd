"""Compare two runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from episodic_cm.aggregator import EpisodeAggregator
from episodic_cm.results import Scope, run_of
from episodic_cm.stats.accuracy import Estimate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from episodic_cm.stats.comparison import Findings


class Comparison:
    """How run a differs from run b. Made by `compare`; print it for a summary."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def difference(self) -> Estimate:
        """The mean episode accuracy of a, minus that of b.

        If unpaired, its `n` counts the episodes of both runs, and its `std` is that
        of a difference of two.
        """
        return self._findings.difference

    @property
    def p_value(self) -> float:
        """Of the two-sided test that the difference is zero; NaN on too few data."""
        return self._findings.p_value

    @property
    def paired(self) -> bool:
        """Whether the tests pair the same episodes. If not, they are Welch's."""
        return self._findings.paired

    @property
    def per_class(self) -> pd.DataFrame:
        """The difference in each class's recall, as a table indexed by id.

        Its columns are ``name``, ``recall_a``, ``recall_b``, ``difference``, the
        unadjusted interval ``low`` to ``high``, ``p_adjusted`` (Benjamini-Hochberg)
        and ``significant``.
        """
        return self._findings.per_class.copy()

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

        return dots.differences(self._findings, k, title, ax)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Comparison):
            return NotImplemented
        return self.difference == other.difference and self.per_class.equals(
            other.per_class
        )

    def __repr__(self) -> str:
        from episodic_cm.report import comparison_wording, text

        return text.render(comparison_wording.sections(self._findings))


def compare(
    a: EpisodeAggregator,
    b: EpisodeAggregator,
    *,
    confidence: float = 0.95,
    over: Scope | None = None,
) -> Comparison:
    """Test whether two checkpoints differ, overall and for each class.

    Evaluate both on the same episodes if you can: the tests are then paired, and
    far sharper. The result speaks of these two checkpoints, not of the methods that
    trained them.

    Parameters
    ----------
    a, b : EpisodeAggregator
        Episodes are matched by id, or else by position. If the runs share at least
        half of the shorter one, the tests use those episodes alone.
    confidence : float
        The level of the intervals. Its complement is the false-discovery rate.
    over : {"episodes", "samples", "classes"}, optional
        Whether the verdict is to hold for more episodes of this test set, for new
        samples, or for new classes. The default is samples if the queries and supports
        of both runs have ids, and else episodes. With "classes", the table of classes
        keeps that default.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If a run is empty, the runs differ in their way or have no class in common,
        or they give one class id different names.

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
    from episodic_cm.stats.comparison import compare_runs

    for name, aggregator in (("a", a), ("b", b)):
        if not isinstance(aggregator, EpisodeAggregator):
            raise TypeError(
                f"{name} is a {type(aggregator).__name__}, but compare needs episodes; "
                "keep runs with save() and read them with load()"
            )
        if not aggregator.num_episodes:
            raise ValueError(f"{name} has no episodes to compare")
    return Comparison(compare_runs(run_of(a), run_of(b), over, confidence))
