"""The cells of a paper's table: their means, their intervals, and which are best."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats import differences, pairing, scopes, trainings
from episodic_cm.stats.accuracy import Estimate, error_level
from episodic_cm.stats.headline import all_metrics

ACCURACY, NO_ANSWER_RATE = "episode_accuracy", "no_answer_rate"


class Cell(NamedTuple):
    """The runs with the same values of the row keys and the column keys."""

    row: tuple[Any, ...]
    column: tuple[Any, ...]
    runs: list[Run]
    values: Array  # the metric of each run
    estimate: Estimate
    best: bool = False
    tested_over: str | None = None  # if it was tested against the top of its column


class TableSpec(NamedTuple):
    """The metadata keys of a table, and what it measures."""

    rows: list[str]
    columns: list[str]
    across: list[str]
    metric: str
    confidence: float
    over: str | None
    paired: bool | None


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
        by_cell.setdefault((place_of(row), place_of(column)), []).append(
            without_repeats(run)
        )
    cells = [_cell(each, spec) for each in by_cell.values()]
    contests: list[list[int]] = []
    for number, cell in enumerate(cells):
        contest = next((c for c in contests if _are_rivals(cells[c[0]], cell)), None)
        if contest is None:
            contests.append(contest := [])
        contest.append(number)
    for contest in contests:
        judged = _judged([cells[number] for number in contest], spec)
        for number, cell in zip(contest, judged, strict=True):
            cells[number] = cell
    return cells


def place_of(values: tuple[Any, ...]) -> str:
    """Return a name for a row or column; its JSON values may not be hashable."""
    return repr([str(value) for value in values])


def _values(run: Run, keys: list[str]) -> tuple[Any, ...]:
    return tuple(run.metadata[key] for key in keys)


def _cell(runs: list[Run], spec: TableSpec) -> Cell:
    first, is_accuracy = runs[0], spec.metric == ACCURACY
    values = np.array([_metric(run, spec.metric) for run in runs])
    if len(runs) > 1:
        _check_trainings(runs, spec)
        estimate = trainings.mean_over(
            pairing.aligned(runs), values, spec.confidence, is_accuracy=is_accuracy
        )
    elif is_accuracy:
        estimate = scopes.accuracy_over(first, spec.over, spec.confidence)
    else:
        estimate = Estimate(values[0], math.nan, math.nan, len(first.episodes))
    row, column = _values(first, spec.rows), _values(first, spec.columns)
    return Cell(row, column, runs, values, estimate)


def _metric(run: Run, metric: str) -> float:
    if metric == ACCURACY:
        return float(trainings.accuracies([run])[0])
    if metric not in (metrics := {NO_ANSWER_RATE: 0.0} | all_metrics(run)):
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
    trainings.check_one_method(runs, f"the runs of the cell {cell}")


def _are_rivals(a: Cell, b: Cell) -> bool:
    """Tell whether two cells share a column and were tested on the same classes."""
    if place_of(a.column) != place_of(b.column):
        return False
    first, second = a.runs[0].classes, b.runs[0].classes
    if first.declared and second.declared and set(first.ids) != set(second.ids):
        return False
    # A run need not have drawn every class, so more than half in common will do.
    in_a, in_b = (
        set(compress(run.classes.ids, run.true_totals))
        for run in (a.runs[0], b.runs[0])
    )
    named = first.name_of.keys() & second.name_of.keys()
    have_one_name = all(first.name_of[i] == second.name_of[i] for i in named)
    return have_one_name and 2 * len(in_a & in_b) > max(len(in_a), len(in_b))


def _judged(rivals: list[Cell], spec: TableSpec) -> list[Cell]:
    """Mark the top cell, and those that Holm's test does not put below it."""
    for cell in rivals[1:]:
        names = (f"the row {preview(each.row)}" for each in (rivals[0], cell))
        try:
            pairing.check_ways(
                rivals[0].runs[0].episodes, cell.runs[0].episodes, *names
            )
        except ValueError as error:
            raise ValueError(
                f"a column mixes ways: {error}, or put the way in columns"
            ) from None
    means = np.array([cell.estimate.mean for cell in rivals])
    if np.isnan(means).all():
        return rivals
    find_best = np.nanargmin if spec.metric == NO_ANSWER_RATE else np.nanargmax
    top = rivals[int(find_best(means))]
    tests = [_test(top, cell, spec) for cell in rivals]
    p_values, best = np.array([p for p, _ in tests]), means == top.estimate.mean
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.maximum.accumulate(p_values[tested] * np.arange(len(tested), 0, -1))
    best[tested] |= adjusted >= error_level(spec.confidence)
    return [
        cell._replace(best=is_best, tested_over=over)
        for cell, is_best, (_, over) in zip(rivals, best.tolist(), tests, strict=True)
    ]


def _test(top: Cell, cell: Cell, spec: TableSpec) -> tuple[float, str | None]:
    """Return the p-value that `compare` gives and its scope, or NaN and None."""
    sizes, is_accuracy = (len(top.runs), len(cell.runs)), spec.metric == ACCURACY
    is_testable = min(sizes) > 1 or (max(sizes) == 1 and is_accuracy)
    if cell is top or math.isnan(cell.estimate.mean) or not is_testable:
        return math.nan, None
    if min(sizes) == 1:
        a, b = pairing.aligned([top.runs[0], cell.runs[0]])
        runs = pairing.pair_up(a, b, spec.paired)
        over = scopes.choose_over(spec.over, runs.a, runs.b, classes=True)
        _, p_value = differences.accuracy_difference(runs, over, spec.confidence)
        if not math.isnan(p_value):
            return p_value, over
        # Where too few samples leave `compare` undecided, bold must not decide.
        return (math.nan, None) if over == "episodes" else (1, over)
    order = _partners(top, cell, spec) if spec.paired else list(range(sizes[1]))
    both = pairing.aligned([*top.runs, *(cell.runs[number] for number in order)])
    _, p_value = trainings.figure_test(
        both[: sizes[0]],
        both[sizes[0] :],
        (top.values, cell.values[order]),
        spec.confidence,
        paired=bool(spec.paired),
        is_accuracy=is_accuracy,
    )
    return p_value, "trainings"


def _partners(top: Cell, cell: Cell, spec: TableSpec) -> list[int]:
    """Return the training of a cell that has the `across` values of each of the top."""
    wanted, found = (
        [place_of(_values(run, spec.across)) for run in each.runs]
        for each in (top, cell)
    )
    if sorted(wanted) != sorted(found):
        raise ValueError(
            f"paired=True matches trainings by {spec.across}, but the row "
            f"{preview(top.row)} has {', '.join(wanted)} and {preview(cell.row)} has "
            f"{', '.join(found)}"
        )
    return list(map(found.index, wanted))
