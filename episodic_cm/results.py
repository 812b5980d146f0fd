"""What aggregators and bare matrices have in common: the ways to read them.

Modules that need scipy, pandas or matplotlib are imported where they are used,
so that a job that only collects episodes loads numpy alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from episodic_cm.core.arrays import Array, Id
from episodic_cm.core.classes import Classes, Labels
from episodic_cm.core.limits import check_dense
from episodic_cm.core.snapshot import Snapshot
from episodic_cm.io import log
from episodic_cm.io.atomic import PathLike
from episodic_cm.stats.rates import ratio, summary_metrics

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from plotly.graph_objects import Figure
    from scipy.sparse import csr_array

    from episodic_cm.report import Report

Normalization: TypeAlias = Literal["true", "pred", "all", "pair"]
Order: TypeAlias = Literal["matrix", "recall", "group", "cluster"]
_Same = TypeVar("_Same", bound="Results")


class Results(ABC):
    """The base of `EpisodeAggregator` and `ConfusionMatrix`.

    Rows are true classes and columns predicted ones. An undefined rate is NaN.
    Every result is a copy, which later episodes do not change.
    """

    @abstractmethod
    def _snapshot(self) -> Snapshot: ...

    @abstractmethod
    def _classes(self) -> Classes: ...

    @abstractmethod
    def _relabel(self, names: Labels | None, groups: Labels | None) -> None: ...

    @classmethod
    @abstractmethod
    def _merged(cls: type[_Same], parts: Sequence[_Same]) -> _Same: ...

    def __add__(self: _Same, other: _Same) -> _Same:
        return merge([self, other]) if isinstance(other, Results) else NotImplemented

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @property
    def class_ids(self) -> list[Id]:
        """The class ids, in matrix order."""
        return list(self._classes().ids)

    @property
    def class_names(self) -> list[str]:
        """The names, in matrix order. Assign a sequence, or a mapping from id."""
        return list(self._classes().names)

    @class_names.setter
    def class_names(self, names: Labels | None) -> None:
        self._relabel(names, self._classes().group_of)

    @property
    def class_groups(self) -> list[str | None] | None:
        """The groups, in matrix order, or None. Assign them like the names."""
        groups = self._classes().groups
        return None if groups is None else list(groups)

    @class_groups.setter
    def class_groups(self, groups: Labels | None) -> None:
        self._relabel(self._classes().name_of, groups)

    @property
    def matrix(self) -> Array:
        """The counts, as an (N, N) int64 array, for up to 10,000 classes."""
        return self._snapshot().dense()

    @property
    def sparse_matrix(self) -> csr_array[np.int64]:
        """The counts, as an (N, N) int64 `scipy.sparse.csr_array`."""
        return self._snapshot().counts.copy()

    @property
    def class_counts(self) -> Array:
        """The queries of each true class, as an (N,) int64 array."""
        return self._snapshot().true_totals

    def normalized(self, by: Normalization = "true") -> Array:
        """Return the matrix as rates.

        Parameters
        ----------
        by : {"true", "pred", "all", "pair"}
            Divide by the row's sum, the column's sum, the total, or the cell's
            exposure. Only an aggregator has exposure.

        Returns
        -------
        ndarray of shape (N, N)
            NaN where the divisor is zero.
        """
        from episodic_cm.stats.normalization import denominators

        snapshot = self._snapshot()
        check_dense(len(snapshot.classes))
        divisor = denominators(snapshot, by, np.arange(len(snapshot.classes)))
        return ratio(snapshot.dense(), divisor)

    def metrics(self) -> dict[str, float]:
        """Return the headline figures, flat, for a logger.

        Returns
        -------
        dict of str to float
            ``accuracy`` over all queries, and the ``macro_`` and ``weighted_``
            ``precision``, ``recall`` and ``f1``. As in scikit-learn, averages run
            over the classes that occur, and an undefined term counts as 0. An
            aggregator adds ``episode_accuracy`` and ``episode_accuracy_ci95``,
            the half-width of its interval.
        """
        return summary_metrics(self._snapshot())

    def per_class(self, confidence: float = 0.95) -> pd.DataFrame:
        """Return the figures of each class.

        Parameters
        ----------
        confidence : float
            The level of the recall intervals.

        Returns
        -------
        DataFrame
            Indexed by id: ``name``, ``queries``, ``precision``, ``recall``, ``f1``
            and ``iou``. An aggregator adds ``episodes`` (those with queries of the
            class), ``recall_low`` and ``recall_high``.
        """
        from episodic_cm.stats import tables

        return tables.per_class(self._snapshot(), confidence)

    def top_confusions(self, k: int = 10, confidence: float = 0.95) -> pd.DataFrame:
        """Return the strongest confusions.

        Parameters
        ----------
        k : int
            The most rows to return.
        confidence : float
            The level of the intervals, which are widened to allow for having
            picked the top of many noisy rates.

        Returns
        -------
        DataFrame
            ``true`` and ``pred`` (ids), ``true_name``, ``pred_name``, ``count`` and
            ``row_rate``, by which a bare matrix sorts. An aggregator adds
            ``exposure``, ``meetings``, ``pair_rate`` and its interval ``low`` to
            ``high``, and sorts by ``low``. Quote the interval: the rates at the
            top of the list tend to be too high.
        """
        from episodic_cm.stats import tables

        return tables.top_confusions(self._snapshot(), k, confidence)

    def report(self) -> Report:
        """Summarise the results on one screen.

        Returns
        -------
        Report
            Prints as text, shows as HTML in a notebook, and has `to_dict` and
            `to_html`.
        """
        from episodic_cm.report import Report

        return Report(self._snapshot())

    def plot(
        self,
        normalize: Normalization | bool | None = "true",
        *,
        classes: ArrayLike | None = None,
        top: int | None = None,
        order: Order | None = None,
        annotate: bool | None = None,
        split_colors: bool | None = None,
        vmax: float | None = None,
        cmap: str | Colormap | None = None,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the matrix as a heatmap, with cells that have no data in grey.

        Parameters
        ----------
        normalize : {"true", "pred", "all", "pair"}, bool or None
            As in `normalized`. True means "true"; None and False show counts.
        classes : list of ids, optional
            Show only these. Rates keep their whole-run denominators, and with
            "true" an "other" column holds the rest of each row.
        top : int, optional
            Show only this many classes, those in the strongest confusions.
        order : {"matrix", "recall", "group", "cluster"}, optional
            "recall" puts the weakest first and "cluster" puts confused classes
            together. By default `classes` keep their order, and otherwise groups
            are used if there are any.
        annotate : bool, optional
            Write the numbers in the cells. The default up to 30 classes.
        split_colors : bool, optional
            Give the errors a colour scale of their own. The default above 30.
        vmax : float, optional
            The top of the colour scale (the errors' if split), to share it
            between figures.
        cmap : str or Colormap, optional
            The colours of that scale.
        title, xlabel, ylabel : str, optional
            Plain text. The default title states the protocol.
        ax : Axes, optional
            Draw here, instead of in a new figure that is sized to fit.

        Returns
        -------
        Axes
            Save it with ``ax.figure.savefig(path)``.
        """
        from episodic_cm.plots import heatmap, view

        return heatmap.draw(
            view.select(self._snapshot(), normalize, classes, top, order),
            annotate=annotate,
            split_colors=split_colors,
            vmax=vmax,
            cmap=cmap,
            title=title,
            xlabel=xlabel,
            ylabel=ylabel,
            ax=ax,
        )

    def plot_recall(
        self,
        k: int | None = None,
        *,
        confidence: float = 0.95,
        title: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the recall of each class with its interval, the weakest first.

        Parameters
        ----------
        k : int, optional
            Show only the k weakest. Classes without queries are never shown.
        confidence : float
            The level of the intervals, which a bare matrix lacks.
        title : str, optional
            Plain text. The default states the protocol.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes
        """
        from episodic_cm.plots import dots

        return dots.recall(self._snapshot(), k, confidence, title, ax)

    def plot_confusions(
        self,
        k: int = 15,
        *,
        confidence: float = 0.95,
        title: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows of `top_confusions` as intervals.

        Parameters
        ----------
        k : int
            The most confusions to show.
        confidence : float
            The level of the intervals. A bare matrix shows row shares, without any.
        title : str, optional
            Plain text. The default states the protocol.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes
        """
        from episodic_cm.plots import dots

        return dots.confusions(self._snapshot(), k, confidence, title, ax)

    def plot_interactive(
        self,
        normalize: Normalization | bool | None = "true",
        *,
        classes: ArrayLike | None = None,
        top: int | None = None,
        order: Order | None = None,
    ) -> Figure:
        """Make a heatmap with zoom, and names, count, exposure and rate on hover.

        Parameters
        ----------
        normalize, classes, top, order
            As in `plot`.

        Returns
        -------
        plotly.graph_objects.Figure

        Raises
        ------
        ImportError
            If plotly, the extra ``html``, is not installed.
        """
        from episodic_cm.plots import interactive, view

        return interactive.draw(
            view.select(self._snapshot(), normalize, classes, top, order)
        )

    def save_log(self, path: PathLike) -> None:
        """Write the matrix as text, atomically. A log keeps no episodes.

        Parameters
        ----------
        path : str or path
            ``.csv`` and ``.tsv`` give a labelled table for spreadsheets. Any other
            text suffix gives rows of integers under a ``#`` header with the ids,
            names and groups, which ``np.loadtxt(path, dtype=int)`` reads too.
        """
        log.save_log(self._snapshot(), path)


def merge(parts: Iterable[_Same]) -> _Same:
    """Combine the parts of one evaluation, matching classes by id.

    ``a + b`` does the same for two. Runs of different models or training seeds
    are not parts of one evaluation: `compare` those.

    Parameters
    ----------
    parts : iterable of EpisodeAggregator, or of ConfusionMatrix
        They stay unchanged. An episode id that several hold counts once.

    Returns
    -------
    EpisodeAggregator or ConfusionMatrix
        New, with classes in the order of the first part that declared them.

    Raises
    ------
    ValueError
        If declared classes, names, groups, metadata or `ignore_index` disagree,
        or if parts without episode ids begin with the same 20 episodes.
    TypeError
        If aggregators and matrices are mixed.

    Examples
    --------
    >>> import episodic_cm as ecm
    >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
    >>> a.add_episode([7, 3], [0, 1], [0, 0])
    >>> b.add_episode([3, 9], [0, 1], [0, 1])
    >>> ecm.merge([a, b]).class_ids
    [3, 7, 9]
    """
    if isinstance(parts, Results):
        raise TypeError("parts must be a list: call merge([a, b])")
    parts = list(parts)
    if not parts:
        raise ValueError("parts is empty; there is nothing to merge")
    for part in parts:
        if not isinstance(part, Results):
            raise TypeError(
                f"parts holds a {type(part).__name__}; "
                "read files with load or load_log first"
            )
        if not (isinstance(part, type(parts[0])) or isinstance(parts[0], type(part))):
            raise TypeError(
                "parts mixes aggregators and bare matrices; call to_matrix() on the "
                "aggregators to merge the counts alone"
            )
    return parts[0]._merged(parts)
