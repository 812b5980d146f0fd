"""The cells of a paper's table: their means, their intervals, and which are best."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats import differences, pairing
from episodic_cm.stats.accuracy import Estimate, error_level, mean_of, welch_test
from episodic_cm.stats.differences import aligned, pair_up
from episodic_cm.stats.headline import all_metrics

ACCURACY = "episode_accuracy"


class Cell(NamedTuple):
    """The runs with the same values of the row keys and the column keys."""

    row: tuple[Any, ...]
    column: tuple[Any, ...]
    runs: list[Run]
    values: Array  # the metric of each run
    estimate: Estimate
    best: bool = False


class TableSpec(NamedTuple):
    """The metadata keys of a table, and what it measures."""

    rows: list[str]
    columns: list[str]
    across: list[str]
    metric: str
    confidence: float


def make_cells(runs: Sequence[Run], spec: TableSpec) -> list[Cell]:
    """Return the cells of a table, in their order of appearance."""
    error_level(spec.confidence)
    by_cell: dict[tuple[str, str], list[Run]] = {}
    for number, run in enumerate(runs):
        for key in (*spec.rows, *spec.columns, *spec.across):
            if key not in run.metadata:
                raise ValueError(
                    f"run {number} has no metadata key {key!r}, only "
                    f"{preview(list(run.metadata))}; assign metadata[{key!r}]"
                )
        row, column = _values(run, spec.rows), _values(run, spec.columns)
        by_cell.setdefault((place_of(row), place_of(column)), []).append(run)
    cells = {place: _cell(trainings, spec) for place, trainings in by_cell.items()}
    for heading in dict.fromkeys(place[1] for place in cells):
        places = [place for place in cells if place[1] == heading]
        for place, best in zip(
            places, _best([cells[p] for p in places], spec), strict=True
        ):
            cells[place] = cells[place]._replace(best=best)
    return list(cells.values())


def place_of(values: tuple[Any, ...]) -> str:
    """Return a name for a row or column; its JSON values may not be hashable."""
    return repr([str(value) for value in values])


def _values(run: Run, keys: list[str]) -> tuple[Any, ...]:
    return tuple(run.metadata[key] for key in keys)


def _cell(runs: list[Run], spec: TableSpec) -> Cell:
    first = runs[0]
    values = np.array([_metric(run, spec.metric) for run in runs])
    if len(runs) > 1:
        _check_trainings(runs, spec)
        estimate = replace(_mean(values, spec.confidence), over="trainings")
    elif spec.metric == ACCURACY:
        estimate = mean_of(without_repeats(first).episodes.accuracy, spec.confidence)
    else:
        estimate = Estimate(values[0], math.nan, math.nan, len(first.episodes))
    return Cell(
        _values(first, spec.rows),
        _values(first, spec.columns),
        runs,
        values,
        estimate,
    )


def _mean(values: Array, confidence: float) -> Estimate:
    if np.isnan(values).any():
        return Estimate(math.nan, math.nan, math.nan, len(values), confidence)
    return mean_of(values, confidence)


def _metric(run: Run, metric: str) -> float:
    if metric == ACCURACY:
        return mean_of(without_repeats(run).episodes.accuracy).mean
    if metric not in (metrics := all_metrics(run)):
        raise ValueError(f"metric must be one of {', '.join(metrics)}, not {metric!r}")
    return metrics[metric]


def _check_trainings(runs: list[Run], spec: TableSpec) -> None:
    keys = spec.rows + spec.columns
    cell = ", ".join(f"{key}={runs[0].metadata[key]!r}" for key in keys)
    for key in dict.fromkeys(key for run in runs for key in run.metadata):
        values = [run.metadata.get(key) for run in runs]
        if key not in spec.across and any(value != values[0] for value in values):
            raise ValueError(
                f"the runs of the cell {cell} differ in {key!r}: {preview(values)}. "
                "Add that key to rows or columns, or to across if they are trainings "
                "of one method"
            )
    if len({place_of(_values(run, spec.across)) for run in runs}) < len(runs):
        raise ValueError(
            f"the cell {cell} has runs with the same metadata, which would be averaged "
            "by accident; drop a copy, merge the parts of one evaluation, or tell "
            "trainings apart by a key such as across='seed'"
        )


def _best(column: list[Cell], spec: TableSpec) -> list[bool]:
    """Mark the top cell, and those that Holm's test does not put below it."""
    runs = [(cell, run) for cell in column for run in cell.runs]
    for cell, run in runs[1:]:
        names = (f"the row {preview(each.row)}" for each in (runs[0][0], cell))
        try:
            pairing.check_ways(runs[0][1].episodes, run.episodes, *names)
        except ValueError as error:
            raise ValueError(
                f"a column mixes ways: {error}, or put the way in columns"
            ) from None
    means = np.array([cell.estimate.mean for cell in column])
    if np.isnan(means).all():
        return [False] * len(column)
    top = column[int(np.nanargmax(means))]
    p_values = np.array([_p_value(top, cell, spec) for cell in column])
    best = means == top.estimate.mean
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.maximum.accumulate(p_values[tested] * np.arange(len(tested), 0, -1))
    best[tested] |= adjusted >= error_level(spec.confidence)
    return list(best.tolist())


def _p_value(top: Cell, cell: Cell, spec: TableSpec) -> float:
    sizes = len(top.runs), len(cell.runs)
    if cell is top or math.isnan(cell.estimate.mean):
        return math.nan
    if min(sizes) > 1:
        return welch_test(top.values, cell.values, spec.confidence)[1]
    if max(sizes) > 1 or spec.metric != ACCURACY:
        return math.nan
    try:
        a, b = aligned([top.runs[0], cell.runs[0]])
        pair = pair_up(a, b, None)
    except (TypeError, ValueError):  # other classes, so the rows are other data sets
        return math.nan
    return differences.accuracy_difference(pair, "episodes", spec.confidence)[1]
