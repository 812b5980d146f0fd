"""The results table of a paper."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias, get_args

from episodic_cm.aggregator import EpisodeAggregator, tested_runs
from episodic_cm.inputs.arrays import as_int, as_switch, check_choice
from episodic_cm.results import Scope

if TYPE_CHECKING:
    import pandas as pd

    from episodic_cm.stats.comparing.table_cells import Cell, TableSpec

Keys: TypeAlias = str | Sequence[str]
_ESTIMATE_COLUMNS = "mean", "low", "high", "n", "over"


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

    def __init__(self, cells: list[Cell], spec: TableSpec) -> None:
        self._cells, self._spec = cells, spec

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell: its keys, and then its estimate.

        Those are ``mean``, ``low``, ``high``, ``n``, ``over`` (what the interval is
        over, and `n` counts) and ``best``.
        """
        import pandas as pd

        rows = [
            [
                *c.row,
                *c.column,
                *(c.estimate.mean, c.estimate.low, c.estimate.high),
                *(c.estimate.units or c.estimate.n, c.estimate.over),
                c.best,
            ]
            for c in self._cells
        ]
        return pd.DataFrame(
            rows,
            columns=[*self._spec.rows, *self._spec.columns, *_ESTIMATE_COLUMNS, "best"],
        )

    def to_latex(
        self,
        *,
        caption: str = "",
        label: str | None = None,
        digits: int = 2,
        escape: bool = True,
    ) -> str:
        """Return a LaTeX table, which needs the package booktabs.

        Parameters
        ----------
        caption : str
            Plain text, to stand before the sentences that explain ± and bold.
        label : str, optional
            The key to refer to the table by.
        digits : int
            The decimals of each percentage.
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

    def to_markdown(self, *, caption: str = "", digits: int = 2) -> str:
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

        return methods.of_table(self._cells, self._spec)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        return self._spec == other._spec and self.cells.equals(other.cells)

    def __repr__(self) -> str:
        from episodic_cm.report import sections, table_wording

        return sections.render(table_wording.sections(self._cells, self._spec))

    def _repr_html_(self) -> str:
        return self._render("table.html", "", 2)

    def _render(
        self, template: str, caption: str, digits: int, **options: object
    ) -> str:
        from episodic_cm.report import markup, table_wording

        if caption.strip() and not re.search(r"[.!?。]\W*$", caption):
            caption = f"{caption.rstrip()}."
        return markup.render(
            template,
            grid=table_wording.grid(
                self._cells, self._spec, as_int(digits, "digits", 0)
            ),
            caption=f"{caption.strip()} ".lstrip(),
            explanation=table_wording.caption(self._cells, self._spec, "Bold"),
            **options,
        )


def table(
    runs: Iterable[EpisodeAggregator],
    *,
    rows: Keys,
    columns: Keys | None = None,
    across: Keys | None = None,
    metric: str = "episode_accuracy",
    confidence: float = 0.95,
    over: Scope | None = None,
    paired: bool | None = None,
) -> Table:
    """Arrange runs by their metadata, with intervals and the best of each column.

    Parameters
    ----------
    runs : iterable of EpisodeAggregator
        Rows and columns appear in their order.
    rows, columns : str or list of str
        The metadata keys that place a run.
    across : str or list of str, optional
        The keys, such as "seed", in which the runs of one cell may differ. They are
        trainings of one method: the cell is the mean of their means, and their spread
        adds to its interval. Cells compete for bold with those on the same classes.
    metric : str
        A key of ``metrics()``, as for `EpisodeAggregator.estimate`.
    confidence : float
        The level of the intervals and of the tests for the best cells.
    over : {"episodes", "samples", "subjects", "classes"}, optional
        What both hold for. By default the ± is that of `episode_accuracy`, and on a
        fixed test set with several trainings it is over those alone. The tests are
        those of `compare`.
    paired : bool, optional
        As in `compare`. True matches trainings by their `across` keys.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If a run lacks a key, a column mixes ways, or the runs of a cell differ in
        another key than `across`, or in none.

    Examples
    --------
    >>> runs = [ecm.EpisodeAggregator(metadata={"model": name}) for name in "AB"]
    >>> runs[0].add_episode([0, 1], gt=[0, 1], pred=[0, 1])
    >>> runs[1].add_episode([0, 1], gt=[0, 1], pred=[0, 0])
    >>> ecm.table(runs, rows="model").cells[["model", "mean", "best"]]
      model  mean   best
    0     A   1.0   True
    1     B   0.5  False
    """
    from episodic_cm.stats.comparing.table_cells import TableSpec, make_cells

    given = {"rows": rows, "columns": columns, "across": across}
    row_keys, column_keys, across_keys = (_keys(given[name], name) for name in given)
    keys = row_keys + column_keys + across_keys
    if not row_keys or len(set(keys)) < len(keys):
        raise ValueError("rows needs a metadata key, and no key may be given twice")
    if taken := {*_ESTIMATE_COLUMNS, "best"} & {*row_keys, *column_keys}:
        raise ValueError(
            f"the key {taken.pop()!r} is a column of Table.cells; rename it"
        )
    check_choice(over, "over", None, *get_args(Scope))
    spec = TableSpec(
        row_keys,
        column_keys,
        across_keys,
        metric,
        confidence,
        over,
        as_switch(paired, "paired"),
    )
    return Table(make_cells(tested_runs(runs, "runs"), spec), spec)


def _keys(keys: Keys | None, name: str) -> list[str]:
    listed = [] if keys is None else [keys] if isinstance(keys, str) else keys
    if not isinstance(listed, list | tuple) or not all(
        isinstance(k, str) for k in listed
    ):
        raise TypeError(
            f"{name} must be a metadata key or a list of them, not {keys!r}"
        )
    return list(listed)
