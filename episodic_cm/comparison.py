"""Compare two runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from episodic_cm.aggregator import EpisodeAggregator, tested_runs
from episodic_cm.core import PathLike
from episodic_cm.inputs.arrays import as_int, as_switch
from episodic_cm.results import Order, Scope
from episodic_cm.stats.inference.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from episodic_cm.report.sections import Section
    from episodic_cm.stats.comparing.findings import Findings


class Comparison:
    """How run a differs from run b. Made by `compare`; print it for a summary.

    Examples
    --------
    >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
    >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
    >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
    >>> ecm.compare(a, b).difference
    +15.00 ± 9.22 points (95% CI over 200 samples)
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def difference(self) -> Estimate:
        """The metric of a, minus that of b; by default the mean episode accuracy.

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
        """Whether the tests pair episodes, queries or trainings, or are unpaired."""
        return self._findings.paired

    @property
    def per_class(self) -> pd.DataFrame:
        """The difference in each class's recall, as a table indexed by id.

        Its columns are ``name``, ``recall_a``, ``recall_b``, ``difference``, the
        unadjusted interval ``low`` to ``high``, ``p_adjusted`` (Benjamini-Hochberg)
        and ``significant``.
        """
        return self._findings.per_class.copy()

    def top_changes(self, k: int = 10) -> pd.DataFrame:
        """Return the confusions that fell or rose most, and whether they really did.

        Parameters
        ----------
        k : int
            The most rows to return. Every pair can be listed that met in both runs and
            whose rate differs. Those with the most errors saved or added come first.

        Returns
        -------
        DataFrame
            ``true``, ``pred``, ``true_name``, ``pred_name``, the counted pair rates
            ``rate_a`` and ``rate_b``, and their ``difference``, which is negative where
            a confuses the pair less. ``count_a``, ``count_b``, ``meetings_a`` and
            ``meetings_b`` give the errors and episodes behind them.

            ``p_adjusted`` (Benjamini-Hochberg) and ``significant`` say whether a change
            is more than luck. A pair is tested if its errors differ in five episodes or
            samples, and it is among the first 100 such in its direction. The others
            have NaN.

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ecm.compare(a, b).top_changes()[["true", "pred", "count_a", "count_b"]]
           true  pred  count_a  count_b
        0     0     1        5       20
        """
        return self._findings.changes(as_int(k, "k", minimum=0)).head(k)

    def episodes_for(self, gap: float) -> int:
        """Return how many episodes each run needs to show a true gap, 4 times in 5.

        These runs are the pilot. For fixed test sets the answer is a number of samples.

        Parameters
        ----------
        gap : float
            The smallest difference that matters to you, as a fraction: 0.01 is one
            point. Do not pass the gap that was seen, which is partly luck.

        Returns
        -------
        int

        Raises
        ------
        ValueError
            If the samples, subjects or trainings are too few for any length to do.

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ecm.compare(a, b).episodes_for(gap=0.05)
        688
        """
        from episodic_cm.stats.comparing.planning import draws_for_gap

        return draws_for_gap(self._findings, gap)

    def describe(self) -> str:
        """Return a paragraph for a paper: the verdict, its test and their methods.

        Returns
        -------
        str
            Plain text, which cites only the methods that were used.

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ecm.compare(a, b).describe()[:46]
        'The accuracy was 95.00% for a and 80.00% for b'
        """
        from episodic_cm.report import methods

        return methods.of_comparison(self._findings)

    def plot(
        self,
        k: int | None = 30,
        *,
        title: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the differences in recall with their intervals.

        Parameters
        ----------
        k : int or None
            Show the k classes with the clearest differences, or None for all.
        title : str, optional
            Plain text. The default states the overall difference.
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ax = ecm.compare(a, b).plot()
        """
        from episodic_cm.plots import dots

        return dots.differences(self._findings, k, title, width, ax)

    def plot_matrix(
        self,
        normalize: Literal["true", "pred", "all", "pair"] = "true",
        *,
        classes: ArrayLike | None = None,
        top: int | None = None,
        order: Order | None = None,
        **options: Any,
    ) -> Axes:
        """Draw a's heatmap minus b's: blue where a has more, and red where b has.

        It shows all episodes of both sides, and tests nothing. The counts of a side's
        runs are summed first.

        Parameters
        ----------
        normalize, classes, order
            As in `EpisodeAggregator.plot`. An order follows the run a.
        top : int, optional
            Show only this many classes, those whose confusions changed most.
        **options
            The other options of that method, such as `width`, `fmt` and `ax`.

        Returns
        -------
        Axes

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ax = ecm.compare(a, b).plot_matrix()
        """
        from episodic_cm.plots import heatmap, view

        a, b = self._findings.a, self._findings.b
        title = " − ".join(self._findings.names)
        cells = view.difference(a, b, title, normalize, classes, top, order)
        return heatmap.draw(cells, **options)

    def to_html(self, path: PathLike) -> None:
        """Write one page, which works offline, with all classes and their changes.

        Parameters
        ----------
        path : str or path
            The file to write, atomically.

        Examples
        --------
        >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
        >>> a.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> b.add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
        >>> ecm.compare(a, b).to_html("comparison.html")
        """
        from episodic_cm.report.comparison_page import write_comparison_page

        write_comparison_page(path, self._findings)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Comparison):
            return NotImplemented
        return self.difference == other.difference and self.per_class.equals(
            other.per_class
        )

    def __repr__(self) -> str:
        from episodic_cm.report import terminal

        return terminal.render(self._sections(is_html=False))

    def _repr_html_(self) -> str:
        from episodic_cm.report import markup

        return markup.render("notebook.html", sections=self._sections(is_html=True))

    def _sections(self, *, is_html: bool) -> list[Section]:
        from episodic_cm.report.comparison_wording import sections
        from episodic_cm.report.sections import Naming

        return sections(self._findings, Naming(self._findings.classes, is_html))


def compare(
    a: EpisodeAggregator | Sequence[EpisodeAggregator],
    b: EpisodeAggregator | Sequence[EpisodeAggregator],
    *,
    names: tuple[str, str] = ("a", "b"),
    metric: str = "episode_accuracy",
    confidence: float = 0.95,
    over: Scope | None = None,
    paired: bool | None = None,
) -> Comparison:
    """Test whether two checkpoints or methods differ, overall and for each class.

    Evaluate both on the same episodes if you can: the tests are then paired, and
    far sharper. The result speaks of these two checkpoints, not of the methods that
    trained them. For that, give a list of trainings for each.

    Parameters
    ----------
    a, b : EpisodeAggregator, or a list of them
        Episodes are matched by id, or else by position. If the runs share at least
        half of the shorter one, the tests use those episodes alone. Fixed test sets
        with query ids are cut to their shared samples in the same way, unless they
        are different splits of the data. With two lists, each run is a training, and
        no result is surer than the t test over those.
    names : (str, str)
        What text and figures call a and b.
    metric : str
        The key of ``metrics()`` that the verdict is about. Classes keep their recall.
    confidence : float
        The level of the intervals. Its complement is the false-discovery rate.
    over : {"episodes", "samples", "subjects", "classes"}, optional
        Whether the verdict is to hold for more episodes of this test set, or for new
        samples, subjects or classes. The default is that of `per_class`, which the
        table of classes keeps under "classes".
    paired : bool, optional
        Whether both were tested on the same episodes. By default they were if their
        episode ids, their queries, or class lists that vary show it. The runs of two
        lists pair if each shares its episodes or samples with just one of the other
        list, in whatever order. True says that they match by position instead.
        False takes no episode or sample of a to be the same draw as one of b, and
        leaves none out.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If a run is empty, the runs differ in their way or have no class in common,
        give one class id different names, or give one sample different classes.

    Examples
    --------
    >>> a, b = ecm.EpisodeAggregator(2), ecm.EpisodeAggregator(2)
    >>> for errors in ([0, 1], [1, 1], [0, 0], [1, 0]):
    ...     a.add_episode([0, 1], [0, 1], [0, 1])
    ...     b.add_episode([0, 1], [0, 1], errors)
    >>> result = ecm.compare(a, b, paired=True)
    >>> result.difference.mean
    0.5
    """
    from episodic_cm.stats.comparing.findings import findings_of
    from episodic_cm.stats.comparing.pairing import check_one_method, refuse_copies

    is_list = isinstance(names, list | tuple | np.ndarray)
    if not is_list or [isinstance(name, str) for name in names] != [True, True]:
        raise TypeError(f"names must be two strings, not {names!r}")
    if isinstance(a, Sequence) != isinstance(b, Sequence):
        raise TypeError("give two runs, or two lists of trainings")
    first, second = (
        tested_runs(side if isinstance(side, Sequence) else [side], name)
        for side, name in ((a, "a"), (b, "b"))
    )
    names = str(names[0]), str(names[1])
    for runs, name in zip((first, second), names, strict=True):
        refuse_copies(runs, f"the runs of {name}")
        check_one_method(runs, f"the runs of {name}")
    paired = as_switch(paired, "paired")
    return Comparison(
        findings_of(first, second, names, metric, over, paired, confidence)
    )
