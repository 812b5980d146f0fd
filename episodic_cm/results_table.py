"""The results table of a paper."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from episodic_cm.aggregator import EpisodeAggregator, tested_runs
from episodic_cm.core import Array
from episodic_cm.core.keys import check_key, check_keys
from episodic_cm.inputs.arrays import as_int, as_switch, check_choice
from episodic_cm.inputs.metadata import as_keys
from episodic_cm.results import Keys, Scope
from episodic_cm.stats.inference.intervals import error_level

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from episodic_cm.stats.metrics.entry import Metric
    from episodic_cm.stats.studies.study import Study

_Digits = int | Mapping[str, int] | None
_RESULT_COLUMNS = "mean", "low", "high", "n", "over", "best", "std", "p_adjusted"


class Table:
    """Results by method and setting. Made by `table`; print it, or show it.

    Examples
    --------
    >>> agg = ecm.EpisodeAggregator(metadata={"model": "ProtoNet"})
    >>> agg.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
    >>> ecm.table([agg], rows="model").cells[["model", "mean", "over"]]
          model  mean     over
    0  ProtoNet  0.95  samples
    """

    def __init__(self, study: Study) -> None:
        self._study = study

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell: its keys, and then its estimate.

        Those are ``mean``, the interval ``low`` to ``high``, ``n``, ``over`` (what the
        interval is over, and `n` counts), ``best``, and ``std``, the standard deviation
        over the `across` runs. Any averages come last.

        ``p_adjusted`` is the p-value that decided ``best``, after Holm's correction. It
        is NaN without a test, and for a top cell that keeps its bold. With a list or a
        dict of metrics, the last key is ``measure``.
        """
        import pandas as pd

        study, rows = self._study, []
        for cell in study.cells:
            found, is_best = cell.estimate, cell in study.contests.bold
            interval = found.low, found.high, found.units or found.n, found.over
            p_adjusted = study.contests.p_adjusted.get(cell, math.nan)
            results = found.mean, *interval, is_best, cell.std, p_adjusted
            rows.append([*cell.place.values(), *results])
        return pd.DataFrame(rows, columns=[*study.spec.keys, *_RESULT_COLUMNS])

    def to_latex(
        self,
        *,
        caption: str = "",
        label: str | None = None,
        digits: _Digits = None,
        escape: bool = True,
    ) -> str:
        """Return a LaTeX table, which needs the package booktabs.

        Parameters
        ----------
        caption : str
            Plain text, to stand before the sentences that explain ± and bold.
        label : str, optional
            The key to refer to the table by.
        digits : int or dict, optional
            The decimals of each number. By default a percentage has two, and any other
            metric enough for two significant digits of each ±. A dict sets those of
            some metrics, as in ``{"Base": 1}``, by the names that `table` was given.
        escape : bool
            If False, the caption and the names of rows and columns are LaTeX.

        Returns
        -------
        str

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(metadata={"model": "ProtoNet"})
        >>> agg.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> latex = ecm.table([agg], rows="model").to_latex(label="tab:main")
        """
        if label is not None and not re.fullmatch(r"[\w:.-]+", label):
            raise ValueError(f"label must be a key such as 'tab:main', not {label!r}")
        return self._render("table.tex", caption, digits, label=label, escape=escape)

    def to_markdown(self, *, caption: str = "", digits: _Digits = None) -> str:
        """Return a Markdown table, with its caption under it.

        Parameters
        ----------
        caption, digits
            As in `to_latex`.

        Returns
        -------
        str

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(metadata={"model": "ProtoNet"})
        >>> agg.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> markdown = ecm.table([agg], rows="model").to_markdown(digits=1)
        """
        return self._render("table.md", caption, digits)

    def plot(
        self,
        x: str,
        *,
        panels: str | None = None,
        width: float | None = None,
        ax: Axes | Sequence[Axes] | Array | None = None,
    ) -> Axes | Array:
        """Draw the cells against one key, such as the shot, with the ± as a band.

        There is a line for each value of the remaining row and column keys.

        Parameters
        ----------
        x : str
            A row or column key. Numbers stand at their values, and others in order.
        panels : str, optional
            Another such key, whose values each get a panel. So does their average.
            Metrics in percent and others need "measure" here, as they share no axis.
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, or a list of them with `panels`, optional
            Draw here, instead of in a new figure. The first gets the legend.

        Returns
        -------
        Axes, or with `panels` an ndarray of them

        Examples
        --------
        >>> runs = []
        >>> for shot in 1, 2, 5:
        ...     runs.append(ecm.EpisodeAggregator(metadata={"net": "Conv", "k": shot}))
        ...     for episode in ecm.datasets.omniglot_episodes(50, shot=shot):
        ...         runs[-1].add_episode(*episode)
        >>> ax = ecm.table(runs, rows="net", columns="k").plot("k", width=3.3)
        """
        from episodic_cm.plots import curves

        axes = curves.draw(self._study, x, panels, width, ax)
        return axes if panels else axes[0]

    def describe(self) -> str:
        """Return a paragraph for a paper: what the cells, the ± and the bold are.

        Returns
        -------
        str
            Plain text, which cites only the methods that were used.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(metadata={"model": "ProtoNet"})
        >>> agg.add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
        >>> paragraph = ecm.table([agg], rows="model").describe()
        """
        from episodic_cm.report import methods

        return methods.of_table(self._study)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        return self._study.spec == other._study.spec and self.cells.equals(other.cells)

    def __repr__(self) -> str:
        from episodic_cm.report import table_wording, terminal

        return terminal.render(table_wording.sections(self._study), cut_names=False)

    def _repr_html_(self) -> str:
        from episodic_cm.report import table_wording

        cautions = table_wording.cautions(self._study)
        return self._render("table.html", "", None, cautions=cautions)

    def _render(
        self, template: str, caption: str, digits: _Digits, **options: object
    ) -> str:
        from episodic_cm.report import markup, table_wording

        if caption.strip() and not re.search(r"[.!?。]\W*$", caption):
            caption = f"{caption.rstrip()}."
        return markup.render(
            template,
            grid=table_wording.grid(self._study, self._digits_by_metric(digits)),
            caption=f"{caption.strip()} ".lstrip(),
            explanation=table_wording.caption(self._study, "Bold"),
            **options,
        )

    def _digits_by_metric(self, digits: _Digits) -> dict[Metric, int]:
        metrics = self._study.metrics
        if not isinstance(digits, Mapping):
            digits = {} if digits is None else dict.fromkeys(metrics, digits)
        for name in digits:
            check_choice(name, "a key of digits", *metrics)
        return {metrics[name]: as_int(n, "digits", 0) for name, n in digits.items()}


def table(
    runs: Iterable[EpisodeAggregator],
    *,
    rows: Keys,
    columns: Keys | None = None,
    across: Keys | None = None,
    pool: Keys | None = None,
    compete: Keys | None = None,
    average: str | None = None,
    spread: Literal["interval", "std"] = "interval",
    metric: str | Sequence[str] | Mapping[str, str] = "episode_accuracy",
    confidence: float = 0.95,
    over: Scope | None = None,
    paired: bool | None = None,
) -> Table:
    """Arrange runs by their metadata, with intervals, and the best in bold.

    Parameters
    ----------
    runs : iterable of EpisodeAggregator
        Rows and columns appear in their order.
    rows, columns : str or list of str
        The metadata keys that place a run.
    across : str or list of str, optional
        The keys, such as "seed", in which the runs of one cell may differ. The cell is
        the mean of their values, and their spread adds to its interval.
    pool : str or list of str, optional
        The keys that only redraw the episodes of one model. Such runs are merged, as
        by `merge`, and so count as one longer run.
    compete : str or list of str, optional
        The row or column keys whose values compete for bold; by default all row keys.
        Cells that differ in any other key do not compete, nor do those that were tested
        on different data. A cell without a tested rival is not bold.
    average : str, optional
        A column key, such as "dataset". It gets the further value "Average": the plain
        mean of a row's cells, with an interval and bold. A row that lacks one of those
        cells gets a dash.
    spread : {"interval", "std"}
        Whether the ± is the confidence interval, or the sample standard deviation over
        the `across` runs. Bold is the same for both.
    metric : str, list of str, or dict
        A key, as for `EpisodeAggregator.estimate`. Several, as a list or as a dict from
        headings to keys, are the innermost columns, under the key "measure". Each has
        its own bold and its own average.
    confidence : float
        The level of the intervals and of the tests for the best cells.
    over : {"episodes", "samples", "subjects", "classes"}, optional
        What both hold for. By default the ± is that of `episode_accuracy`, and on a
        fixed test set with several runs it is over those alone. The tests are those of
        `compare`.
    paired : bool, optional
        As in `compare`. True matches runs by their `across` keys.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If a key is unknown or in the wrong place, rivals differ in their way, or the
        runs of a cell differ in another key than `across` and `pool`, or in none.

    Examples
    --------
    >>> runs = [ecm.EpisodeAggregator(metadata={"model": name}) for name in "AB"]
    >>> runs[0].add_queries([0, 1] * 50, [0, 1] * 45 + [1, 1] * 5)
    >>> runs[1].add_queries([0, 1] * 50, [0, 1] * 30 + [1, 1] * 20)
    >>> ecm.table(runs, rows="model").cells[["model", "mean", "best"]]
      model  mean   best
    0     A  0.95   True
    1     B  0.80  False
    """
    from episodic_cm.stats.studies.cells import MEASURE, TableSpec
    from episodic_cm.stats.studies.study import Study

    given = {"rows": rows, "columns": columns, "across": across, "pool": pool}
    keys = {name: as_keys(each, name) for name, each in given.items()}
    tested = tested_runs(runs, "runs")
    check_keys(tested, keys)
    _check_roles(keys, list(tested[0].metadata))
    rivals = keys["rows"] if compete is None else as_keys(compete, "compete")
    for key in rivals:
        check_key(key, "compete", "row or column", keys["rows"] + keys["columns"])
    if average is not None:
        check_key(average, "average", "column", keys["columns"])
    check_choice(spread, "spread", "interval", "std")
    check_choice(over, "over", None, *get_args(Scope))
    error_level(confidence)
    has_measures = isinstance(metric, Mapping | list | tuple)
    if has_measures:
        if MEASURE in keys["rows"] + keys["columns"]:
            raise ValueError(f"several metrics take the key {MEASURE!r}; rename yours")
        keys["columns"].append(MEASURE)
    spec = TableSpec(
        **keys,
        compete=rivals,
        average=average,
        spread=spread,
        metrics=_as_metrics(metric),
        has_measures=has_measures,
        has_headings=isinstance(metric, Mapping),
        confidence=confidence,
        over=over,
        paired=as_switch(paired, "paired"),
    )
    return Table(Study(tested, spec))


def _as_metrics(metric: object) -> dict[str, str]:
    """Return the keys of some metrics by their headings, or else by themselves."""
    keys = list(metric) if isinstance(metric, Mapping | list | tuple) else [metric]
    if not keys or len(set(map(str, keys))) < len(keys):
        raise ValueError(
            f"metric must list one key or more, and none twice, not {keys}"
        )
    values: Any = metric.values() if isinstance(metric, Mapping) else keys
    return dict(zip(map(str, keys), values, strict=True))


def _check_roles(keys: dict[str, list[str]], known: list[str]) -> None:
    """Refuse a table without rows, and a key that has two roles or a reserved name."""
    given = [key for own in keys.values() for key in own]
    free = [key for key in known if key not in given]
    if not keys["rows"]:
        raise ValueError(f"rows needs a metadata key, such as one of {free}")
    for key in given:
        if given.count(key) > 1:
            roles = " and ".join(f"{name}=" for name in keys if key in keys[name])
            raise ValueError(
                f"the key {key!r} is given twice, in {roles}; the keys that are still "
                f"free are {free}"
            )
    if taken := set(_RESULT_COLUMNS).intersection(keys["rows"] + keys["columns"]):
        raise ValueError(
            f"the key {taken.pop()!r} is a column of Table.cells; rename it"
        )
