"""All that a paper's table holds: its rows, its columns, its cells and its bold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from episodic_cm.core.keys import label_of
from episodic_cm.core.run import Run
from episodic_cm.stats.metrics.keys import metric_for
from episodic_cm.stats.studies.averages import AVERAGE, averages_of
from episodic_cm.stats.studies.cells import MEASURE, Cell, TableSpec, cells_of, key_of
from episodic_cm.stats.studies.contests import Contests


class Study:
    """Runs that are arranged by their metadata."""

    def __init__(self, runs: Sequence[Run], spec: TableSpec) -> None:
        self.spec = spec
        # By the value of `MEASURE`, as in the spec.
        self.metrics = {m: metric_for(key, *runs) for m, key in spec.metrics.items()}
        self.runs_cells = cells_of(runs, self.metrics, spec)
        self.averages = averages_of(self.runs_cells, spec) if spec.average else []
        self.cells: list[Cell] = [*self.runs_cells, *self.averages]
        self.contests = Contests(self.cells, spec)

    @property
    def runs_of_cells(self) -> list[list[Run]]:
        """The runs at each place, once for all metrics."""
        return [cell.design.runs for cell in self.runs_cells[:: len(self.metrics)]]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The values of the row keys of each row, grouped by the outer key."""
        return self._places(self.spec.rows)

    @property
    def columns(self) -> list[dict[str, Any]]:
        """The same for the columns. An average follows the columns of its group."""
        keys, key = self.spec.columns, self.spec.average
        columns = self._places(keys)
        if key is None:
            return columns
        outer = keys[: keys.index(key)]
        for others in self._places([each for each in keys if each != key]):
            in_group = [
                key_of(each, outer) == key_of(others, outer) for each in columns
            ]
            end = len(columns) - in_group[::-1].index(True)
            columns.insert(end, {each: others.get(each, AVERAGE) for each in keys})
        return columns

    def label_of(self, key: str, value: Any, *, arrow: bool = True) -> str:
        """Name a column, a line or a panel by its value of a key."""
        if self.spec.has_measures and key == MEASURE:
            return self.heading_of(value, arrow=arrow)
        return label_of(key, value)

    def heading_of(self, measure: str, *, arrow: bool = True) -> str:
        """Return the user's heading of a metric, or else its title or its key."""
        metric, heading = self.metrics[measure], measure
        titles = [each.title for each in self.metrics.values()]
        if not self.spec.has_headings and titles.count(metric.title) == 1:
            heading = metric.title
        return f"{heading} ↓" if arrow and metric.lower_is_better else heading

    def ends_of(self, cell: Cell) -> tuple[float, float]:
        """Return the ends of a cell's ±, which are NaN if it has none."""
        estimate = cell.estimate
        if self.spec.spread == "std":
            return estimate.mean - cell.std, estimate.mean + cell.std
        return estimate.low, estimate.high

    def _places(self, keys: list[str]) -> list[dict[str, Any]]:
        """Sort the places by one key after another, each in its order of appearance."""
        places = {cell.key_by(keys): cell.values(keys) for cell in self.runs_cells}
        orders = [list(dict.fromkeys(texts)) for texts in zip(*places, strict=True)]
        grouped = sorted(places, key=lambda place: list(map(list.index, orders, place)))
        return [dict(zip(keys, places[place], strict=True)) for place in grouped]
