"""The object that `report()` returns."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from episodic_cm.core import PathLike
from episodic_cm.core.run import Run

if TYPE_CHECKING:
    from episodic_cm.report.sections import Section


class Report:
    """A one-screen summary, made by ``report()``. Print it, or show it in a notebook.

    Examples
    --------
    >>> report = ecm.ConfusionMatrix([[3, 1], [0, 4]]).report()
    >>> report.to_dict()["metrics"]["accuracy"]
    0.875
    """

    def __init__(self, run: Run) -> None:
        from episodic_cm.report.summary import summarize

        self._run = run
        self._summary = summarize(run)

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers, unrounded.

        Returns
        -------
        dict
            Valid JSON: an undefined number is None.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.report().to_dict()["num_queries"]
        8
        """
        return copy.deepcopy(self._summary)

    def describe(self) -> str:
        """Return a paragraph for a paper: the accuracy, its intervals and methods.

        Returns
        -------
        str
            Plain text, which cites only the methods that were used.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.datasets.omniglot_episodes(100, classes=range(8)):
        ...     agg.add_episode(*episode)
        >>> agg.report().describe()[:51]
        'The mean accuracy was 62.99% (5-way, 100 episodes).'
        """
        from episodic_cm.report import methods

        return methods.of_run(self._run)

    def to_html(
        self, path: PathLike, *, show: Callable[[Any], object] | None = None
    ) -> None:
        """Write one page that a co-author can explore, and that works offline.

        The page says what it leaves out of a large run.

        Parameters
        ----------
        path : str or path
            The file to write, atomically.
        show : callable, optional
            As in ``plot_samples``. The page then holds the samples behind its cells,
            as small pictures or text, for all who get the file to see.

        Raises
        ------
        ImportError
            If plotly, the extra ``html``, is not installed.
        ValueError
            If `show` fails for a sample, or the run has no sample ids.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.report().to_html("report.html")
        """
        from episodic_cm.report.run_page import write_run_page

        write_run_page(path, self._run, show)

    def __eq__(self, other: object) -> bool:
        return self._run == other._run if isinstance(other, Report) else NotImplemented

    def __repr__(self) -> str:
        from episodic_cm.report import terminal

        return terminal.render(self._sections(is_html=False))

    def _repr_html_(self) -> str:
        from episodic_cm.report import markup

        return markup.render("notebook.html", sections=self._sections(is_html=True))

    def _sections(self, *, is_html: bool) -> list[Section]:
        from episodic_cm.report.run_wording import sections
        from episodic_cm.report.sections import Naming

        return sections(self._run, Naming(self._run.classes, is_html))
