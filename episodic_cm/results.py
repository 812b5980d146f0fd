"""What aggregators and bare matrices have in common: the ways to read them.

Modules that need scipy, pandas or matplotlib are imported where they are used,
so that a job that only collects episodes loads numpy alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from episodic_cm.collecting.merging import merge_runs
from episodic_cm.collecting.pooling import pooled
from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import MAX_INTERACTIVE_CLASSES
from episodic_cm.core.run import Kind, Run
from episodic_cm.inputs.class_lists import (
    Labels,
    check_order_is_fixed,
    with_groups,
    with_names,
)
from episodic_cm.inputs.metadata import as_keys
from episodic_cm.io import log, run_file
from episodic_cm.run_report import Report

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap, Normalize
    from plotly.graph_objects import Figure
    from scipy.sparse import csr_array

Normalization: TypeAlias = Literal["true", "pred", "all", "pair"]
Order: TypeAlias = Literal["matrix", "recall", "group", "cluster"]
ClassScope: TypeAlias = Literal["episodes", "samples", "subjects"]
Scope: TypeAlias = Literal["episodes", "samples", "subjects", "classes"]
Keys: TypeAlias = str | Sequence[str]
_Same = TypeVar("_Same", bound="Results")


class Results(ABC):
    """The base of `EpisodeAggregator` and `ConfusionMatrix`.

    Rows are true classes and columns predicted ones. An undefined rate is NaN.
    Every result is a copy, which later episodes do not change.

    ``a == b`` compares content, ``a + b`` and ``sum(parts)`` merge, and
    ``np.asarray(a)`` gives the matrix.
    """

    _OWN_ATTRIBUTES: ClassVar[set[str]]  # any others are a user's, or a subclass's

    @abstractmethod
    def _start_from(self, run: Run) -> None:
        """Take a run as the whole content."""

    @property
    @abstractmethod
    def _run(self) -> Run:
        """The content at this moment."""

    @property
    def _classes(self) -> Classes:
        return self._run.classes

    @property
    def _order_is_fixed(self) -> bool:
        return True

    @abstractmethod
    def _set_classes(self, classes: Classes) -> None:
        """Take the same classes with other names or groups."""

    def __eq__(self, other: object) -> bool:
        return self._run == other._run if isinstance(other, Results) else NotImplemented

    def __add__(self: _Same, other: _Same) -> _Same:
        return merge([self, other]) if isinstance(other, Results) else NotImplemented

    def __radd__(self: _Same, other: int) -> _Same:
        starts_a_sum = type(other) is int and other == 0
        return merge([self]) if starts_a_sum else NotImplemented

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> Array:
        if copy is False:
            raise ValueError("the matrix is made on request, so it is always a copy")
        return np.asarray(self.matrix, dtype)

    # A pickle holds a file's bytes, so it stays readable when the internals change.
    def __getstate__(self) -> bytes | tuple[bytes, dict[str, Any]]:
        content, others = run_file.to_bytes(self._run), self._other_attributes()
        return (content, others) if others else content

    def __setstate__(self, state: bytes | tuple[bytes, dict[str, Any]]) -> None:
        content, others = (state, {}) if isinstance(state, bytes) else state
        self._start_from(run_file.from_bytes(content))
        vars(self).update(others)

    def _like(self: _Same, run: Run) -> _Same:
        """Return a run as an object of this type, with a subclass's attributes."""
        other = from_run(type(self), run)
        vars(other).update(self._other_attributes())
        return other

    def _other_attributes(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in self._OWN_ATTRIBUTES}

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @property
    def class_ids(self) -> list[Id]:
        """The class ids, in matrix order."""
        return list(self._classes.ids)

    @property
    def class_names(self) -> list[str]:
        """The names, in matrix order. Assign a sequence, or a mapping from id."""
        return list(self._classes.names)

    @class_names.setter
    def class_names(self, names: Labels | None) -> None:
        check_order_is_fixed(self._order_is_fixed, names, "class_names")
        self._set_classes(with_names(self._classes, names))

    @property
    def class_groups(self) -> list[str | None] | None:
        """The groups, in matrix order, or None. Assign them like the names."""
        groups = self._classes.groups
        return None if groups is None else list(groups)

    @class_groups.setter
    def class_groups(self, groups: Labels | None) -> None:
        check_order_is_fixed(self._order_is_fixed, groups, "class_groups")
        self._set_classes(with_groups(self._classes, groups))

    @property
    def matrix(self) -> Array:
        """The counts, as an (N, N) int64 array, for up to 10,000 classes."""
        return self._run.dense()

    @property
    def sparse_matrix(self) -> csr_array[np.int64]:
        """The counts, as an (N, N) int64 `scipy.sparse.csr_array`."""
        return self._run.counts.copy()

    @property
    def class_counts(self) -> Array:
        """The queries of each true class, as an (N,) int64 array."""
        return self._run.true_totals.copy()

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

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.normalized("pred")
        array([[1. , 0.2],
               [0. , 0.8]])
        """
        from episodic_cm.stats.pairs.exposure import normalized

        return normalized(self._run, by)

    def to_frame(self, normalize: Normalization | None = None) -> pd.DataFrame:
        """Return the matrix with the class names on both axes.

        Parameters
        ----------
        normalize : {"true", "pred", "all", "pair"}, optional
            Give rates, as `normalized` does, in place of the counts.

        Returns
        -------
        DataFrame
            A name that several classes share is followed by the id.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.to_frame()
        predicted  cat  dog
        true
        cat          3    1
        dog          0    4
        """
        import pandas as pd

        names = self._classes.distinct_names
        values = self.matrix if normalize is None else self.normalized(normalize)
        return pd.DataFrame(
            values, pd.Index(names, name="true"), pd.Index(names, name="predicted")
        )

    def metrics(self) -> dict[str, float]:
        """Return the headline metrics, flat, for a logger.

        Returns
        -------
        dict of str to float
            ``accuracy`` over all queries, and the ``macro_`` and ``weighted_``
            ``precision``, ``recall`` and ``f1``, and ``macro_iou``. Averages are over
            the classes that had queries, and an undefined term counts as 0. So they
            are scikit-learn's with ``labels=np.unique(y_true)``, and ``macro_recall``
            is its balanced accuracy.

            With groups, ``harmonic_group_recall`` is the base/novel score, and
            ``harmonic_group_macro_recall`` that of zero-shot papers. With
            `no_answer`, there is its ``no_answer_rate``. An aggregator adds
            ``episode_accuracy`` and ``episode_accuracy_ci95``, the half-width of its
            interval. If every query had all classes on offer, it also adds Cohen's
            ``kappa`` and the Matthews correlation ``mcc``. With `scores`, it adds
            ``log_loss``, ``brier_score``, ``calibration_error`` and, if every way is
            above five, ``top5_accuracy``. The mean of each of its `values` comes last.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.metrics()["accuracy"]
        0.875
        """
        from episodic_cm.stats.inference.estimating import all_metrics

        return all_metrics(self._run)

    def per_class(
        self, confidence: float = 0.95, *, over: ClassScope | None = None
    ) -> pd.DataFrame:
        """Return the rates of each class.

        Parameters
        ----------
        confidence : float
            The level of the recall intervals.
        over : {"episodes", "samples", "subjects"}, optional
            Whether they hold for more episodes of this test set, or for new samples or
            subjects. The default is the last of these that the run allows.

        Returns
        -------
        DataFrame
            Indexed by id: ``name``, ``queries``, ``precision``, ``recall``, ``f1``,
            ``iou`` and ``specificity``, which is among the queries of other classes
            that had this one on offer. An aggregator adds ``episodes`` (those with
            queries of the class), ``recall_low`` and ``recall_high``, which are NaN
            where the data are too few. ``attrs["over"]`` says what they are over. With
            `no_answer`, the column of that name counts the queries that got none.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.per_class()[["name", "precision", "recall"]]
           name  precision  recall
        id
        0   cat        1.0    0.75
        1   dog        0.8    1.00
        """
        from episodic_cm.stats import frames

        return frames.per_class(self._run, confidence, over)

    def per_group(
        self, confidence: float = 0.95, *, over: ClassScope | None = None
    ) -> pd.DataFrame:
        """Return the rates of each of the `class_groups`, such as base and novel.

        Parameters
        ----------
        confidence : float
            The level of the recall intervals.
        over : {"episodes", "samples", "subjects"}, optional
            As in `per_class`.

        Returns
        -------
        DataFrame
            Indexed by group: ``classes``, ``queries``, ``recall`` (the share of its
            queries that got their own class) and ``to_other_groups`` (the share that
            got a class of another group). An aggregator adds ``recall_low`` and
            ``recall_high``.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_groups=["base", "novel"])
        >>> cm.per_group()[["recall", "to_other_groups"]]
               recall  to_other_groups
        group
        base     0.75             0.25
        novel    1.00             0.00
        """
        from episodic_cm.stats import frames

        return frames.per_group(self._run, confidence, over)

    def top_confusions(
        self, k: int = 10, confidence: float = 0.95, *, over: ClassScope | None = None
    ) -> pd.DataFrame:
        """Return the strongest confusions.

        Parameters
        ----------
        k : int
            The most rows to return.
        confidence : float
            The level of the intervals, whose lower ends allow for having picked the
            top of many noisy rates.
        over : {"episodes", "samples", "subjects"}, optional
            As in `per_class`.

        Returns
        -------
        DataFrame
            ``true`` and ``pred`` (ids), ``true_name``, ``pred_name``, ``count`` and
            ``row_rate``, by which a bare matrix sorts. An aggregator adds
            ``exposure``, ``meetings``, ``pair_rate``, ``estimate`` and the interval
            ``low`` to ``high``, and sorts by ``low`` over episodes. Pairs without an
            interval come last. Quote ``estimate``: the raw ``pair_rate`` is too high at
            the top of the list. It describes this test set; for new samples it tends to
            be too high.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.datasets.omniglot_episodes(100, classes=range(8)):
        ...     agg.add_episode(*episode)
        >>> agg.top_confusions(2)[["true", "pred", "count", "exposure"]]
           true  pred  count  exposure
        0     6     1    225       570
        1     2     0    233       600
        """
        from episodic_cm.stats import frames

        return frames.top_confusions(self._run, k, confidence, over)

    def report(self) -> Report:
        """Summarise the results on one screen.

        Returns
        -------
        Report
            Prints as text, shows as HTML in a notebook, and has `to_dict` and
            `to_html`.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.report().to_dict()["protocol"]
        '2 classes, 8 queries'
        """
        return Report(self._run)

    def plot(
        self,
        normalize: Normalization | bool | None = "true",
        *,
        classes: ArrayLike | None = None,
        top: int | None = None,
        order: Order | None = None,
        annotate: bool | None = None,
        fmt: str | None = None,
        split_colors: bool | None = None,
        vmax: float | None = None,
        cmap: str | Colormap | None = None,
        norm: Normalize | str | None = None,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Axes:
        """Draw the matrix as a heatmap, with cells that have no data in grey.

        Parameters
        ----------
        normalize : {"true", "pred", "all", "pair"}, bool or None
            As in `normalized`. True means "true"; None and False show counts.
        classes : list of ids or of names, optional
            Show only these. Rates keep their whole-run denominators, and an "other"
            column holds the rest of each row, except with "pred" and "pair".
        top : int, optional
            Show only this many classes, those in the strongest confusions.
        order : {"matrix", "recall", "group", "cluster"}, optional
            "recall" puts the weakest first and "cluster" puts confused classes
            together. By default `classes` keep their order, and otherwise groups
            are used if there are any.
        annotate : bool, optional
            Write the numbers in the cells. By default they are there if they fit: all
            up to 15 classes, and up to 30 the diagonal and the largest errors.
        fmt : str, optional
            Their format, such as ".0%" for rates or ",d" for counts.
        split_colors : bool, optional
            Give the errors a colour scale of their own. This is the default in a run of
            over 15 classes (30 for pair rates), unless an option sets the colours.
        vmax : float, optional
            The top of the colour scale (the errors' if split), to share it
            between figures.
        cmap : str or Colormap, optional
            The colours. Like `norm`, it makes one scale of the two, by default.
        norm : matplotlib.colors.Normalize or str, optional
            Another mapping to the colours, such as ``"log"``, in place of `vmax`.
        title, xlabel, ylabel : str, optional
            Plain text. The default title states the protocol.
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, optional
            Draw here. By default, in the current Axes or figure if that is still empty,
            and else in a new figure that is sized to fit.
        **keywords
            ``figsize``, or any keyword of `seaborn.heatmap`, such as ``annot``,
            ``cbar``, ``cbar_ax`` or ``linewidths``. They win over our defaults. Give
            lists and arrays in matrix order; they follow `classes`, `top` and `order`.

        Returns
        -------
        Axes
            Save it with ``ax.figure.savefig(path)``.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> ax = cm.plot(fmt=".0%", width=3.3)
        >>> ax.figure.savefig("heatmap.pdf")
        """
        from episodic_cm.plots import heatmap, view

        return heatmap.draw(
            view.select(self._run, normalize, classes, top, order),
            annotate=annotate,
            fmt=fmt,
            norm=norm,
            width=width,
            split_colors=split_colors,
            vmax=vmax,
            cmap=cmap,
            title=title,
            xlabel=xlabel,
            ylabel=ylabel,
            ax=ax,
            **keywords,
        )

    def plot_recall(
        self,
        k: int | None = None,
        *,
        confidence: float = 0.95,
        over: ClassScope | None = None,
        title: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the recall of each class with its interval, the weakest first.

        Parameters
        ----------
        k : int, optional
            Show only the k weakest. Classes without queries are never shown.
        confidence : float
            The level of the intervals, which a bare matrix lacks.
        over : {"episodes", "samples", "subjects"}, optional
            As in `per_class`.
        title : str, optional
            Plain text. The default states the protocol.
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.datasets.omniglot_episodes(100, classes=range(8)):
        ...     agg.add_episode(*episode)
        >>> ax = agg.plot_recall(5)
        """
        from episodic_cm.plots import dots

        return dots.recall(self._run, k, confidence, over, title, width, ax)

    def plot_confusions(
        self,
        k: int = 15,
        *,
        confidence: float = 0.95,
        over: ClassScope | None = None,
        title: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows of `top_confusions` as intervals.

        Parameters
        ----------
        k : int
            The most confusions to show.
        confidence : float
            The level of the intervals, whose lower ends allow for picking the worst
            pairs. A bare matrix shows row shares, without any.
        over : {"episodes", "samples", "subjects"}, optional
            As in `per_class`.
        title : str, optional
            Plain text. The default states the protocol.
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.datasets.omniglot_episodes(100, classes=range(8)):
        ...     agg.add_episode(*episode)
        >>> ax = agg.plot_confusions(5)
        """
        from episodic_cm.plots import dots

        return dots.confusions(self._run, k, confidence, over, title, width, ax)

    def plot_interactive(
        self,
        normalize: Normalization | bool | None = "true",
        *,
        classes: ArrayLike | None = None,
        top: int | None = None,
        order: Order | None = None,
    ) -> Figure:
        """Make a heatmap with zoom, and both rates of a cell on hover.

        It holds up to 1,000 classes.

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

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> figure = cm.plot_interactive()
        """
        from episodic_cm.plots import interactive, view

        cells = view.select(
            self._run, normalize, classes, top, order, MAX_INTERACTIVE_CLASSES
        )
        return interactive.draw(cells)

    def save_log(self, path: PathLike) -> None:
        """Write the matrix as text, atomically. A log keeps no episodes.

        Parameters
        ----------
        path : str or path
            ``.csv`` and ``.tsv`` give a labelled table for spreadsheets. Any other
            text suffix gives rows of integers under a ``#`` header with the ids,
            names and groups, and the pairs of classes that never met.
            ``np.loadtxt(path, dtype=int)`` reads that too.

        Examples
        --------
        >>> cm = ecm.ConfusionMatrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> cm.save_log("matrix.csv")
        """
        log.save_log(self._run, path)


def run_of(results: Results) -> Run:
    """Return what an aggregator or a matrix holds at this moment."""
    return results._run


def from_run(kind: type[_Same], run: Run) -> _Same:
    """Return a new aggregator or matrix that holds a run."""
    results = kind.__new__(kind)
    results._start_from(run)
    return results


def merge(parts: Iterable[_Same], *, pool: Keys | None = None) -> _Same:
    """Combine the parts of one evaluation, matching classes by id.

    ``a + b`` does the same for two. Runs of different models or training seeds
    are not parts of one evaluation: `compare` those.

    Parameters
    ----------
    parts : iterable of EpisodeAggregator, or of ConfusionMatrix
        They stay unchanged. An episode id that several hold counts once.
    pool : str or list of str, optional
        Metadata keys, such as "seed", that only redraw the episodes of one model. The
        parts are merged in the order of their values, without those keys. An episode
        id gains the values, as in ``"seed=0: 17"``. Fixed test sets are refused, and
        so are seeds that all have the same episodes.

    Returns
    -------
    EpisodeAggregator or ConfusionMatrix
        New, with classes in the order of the first part that declared them.

    Raises
    ------
    ValueError
        If declared classes, names, groups, subjects or other settings disagree,
        or if parts share a long stretch of episodes without ids, answers and all. So
        too if parts of a test set agree on all samples that they share, with 20 errors
        or more. Without query ids, that cannot be seen.
    TypeError
        If aggregators and matrices are mixed.

    Examples
    --------
    >>> a, b = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
    >>> a.add_episode([7, 3], [0, 1], [0, 0])
    >>> b.add_episode([3, 9], [0, 1], [0, 1])
    >>> ecm.merge([a, b]).class_ids
    [3, 7, 9]
    """
    if keys := as_keys(pool, "pool"):
        return merged(parts, lambda runs: pooled(runs, keys))
    return merged(parts, merge_runs)


def merged(parts: Iterable[_Same], combine: Callable[[list[Run]], Run]) -> _Same:
    """Check that some parts are of one kind, and combine their runs."""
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
        if (part._run.kind is Kind.MATRIX) != (parts[0]._run.kind is Kind.MATRIX):
            raise TypeError(
                "parts mixes aggregators and bare matrices; call to_matrix() on the "
                "aggregators to merge the counts alone"
            )
    return parts[0]._like(combine([part._run for part in parts]))
