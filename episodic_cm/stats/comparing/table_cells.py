"""The cells of a paper's table: their means, their intervals, and which are best."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.comparing.differences import holm
from episodic_cm.stats.comparing.findings import Findings, findings_of
from episodic_cm.stats.inference.design import Design, design_of
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import estimate_of, over_trainings
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.metrics import METRICS


class Cell(NamedTuple):
    """The runs with the same values of the row keys and the column keys."""

    row: tuple[Any, ...]
    column: tuple[Any, ...]
    runs: list[Run]
    estimate: Estimate
    design: Design  # of the estimate
    best: bool = False
    is_top: bool = False
    test: Findings | None = None  # against the top of its column, if one was possible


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
        by_cell.setdefault((place_of(row), place_of(column)), []).append(run)
    cells = [_cell(each, spec) for each in by_cell.values()]
    contests: dict[int, list[int]] = {}  # the cells that compete, by the first of them
    for number, cell in enumerate(cells):
        rivals = (first for first in contests if _are_rivals(cells[first], cell))
        contests.setdefault(next(rivals, number), []).append(number)
    for contest in contests.values():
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
    options = spec.metric, spec.over, spec.confidence
    if len(runs) > 1:
        estimate, design = over_trainings(_trainings(runs, spec), *options)
    else:
        estimate = estimate_of(runs[0], *options)
        design = design_of(runs, over=estimate.over)
    row, column = _values(runs[0], spec.rows), _values(runs[0], spec.columns)
    return Cell(row, column, runs, estimate, design)


def _trainings(runs: list[Run], spec: TableSpec) -> list[Run]:
    """Align the runs of a cell, which must be trainings of one method."""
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
    name, aligned = f"the runs of the cell {cell}", pairing.aligned(runs)
    pairing.check_one_method(runs, name)
    pairing.check_samples(aligned, name)
    return aligned


def _are_rivals(a: Cell, b: Cell) -> bool:
    """Tell whether two cells share a column and were tested on the same classes."""
    first, second = a.runs[0].classes, b.runs[0].classes
    named = first.name_of.keys() & second.name_of.keys()
    names_clash = any(first.name_of[i] != second.name_of[i] for i in named)
    if place_of(a.column) != place_of(b.column) or names_clash:
        return False
    if first.declared and second.declared:
        return set(first.ids) == set(second.ids)
    # A short run need not have drawn every class.
    in_a, in_b = (
        {i for run in cell.runs for i in compress(run.classes.ids, run.true_totals)}
        for cell in (a, b)
    )
    return 2 * len(in_a & in_b) > min(len(in_a), len(in_b))


def _judged(rivals: list[Cell], spec: TableSpec) -> list[Cell]:
    """Mark the top cell, and those that Holm's test does not put below it."""
    for cell in rivals[1:]:
        names = (f"the row {preview(each.row)}" for each in (rivals[0], cell))
        try:
            pairing.check_ways(rivals[0].runs[0], cell.runs[0], *names)
        except ValueError as error:
            raise ValueError(
                f"a column mixes ways: {error}, or put the way in columns"
            ) from None
    means = np.array([cell.estimate.mean for cell in rivals])
    if np.isnan(means).all():
        return rivals
    find_best = np.nanargmin if METRICS[spec.metric].lower_is_better else np.nanargmax
    top = rivals[int(find_best(means))]
    tests = [None if cell is top else _test(top, cell, spec) for cell in rivals]
    p_values = np.array([math.nan if t is None else t.p_value for t in tests])
    is_top = means == top.estimate.mean
    best = is_top | (holm(p_values) >= error_level(spec.confidence))
    return [
        cell._replace(best=bool(best[n]), is_top=bool(is_top[n]), test=tests[n])
        for n, cell in enumerate(rivals)
    ]


def _test(top: Cell, cell: Cell, spec: TableSpec) -> Findings | None:
    """Return what `compare` finds, if it has a test."""
    runs, paired = cell.runs, spec.paired
    if paired and max(len(top.runs), len(runs)) > 1:
        paired = min(len(top.runs), len(runs)) > 1 or None  # one run has no partners
        runs = [runs[n] for n in _partners(top, cell, spec)] if paired else runs
    if not pairing.share_a_class(top.runs, runs):
        return None
    names = f"the row {preview(top.row)}", f"the row {preview(cell.row)}"
    test = findings_of(
        top.runs, runs, names, spec.metric, spec.over, paired, spec.confidence
    )
    return None if math.isnan(test.p_value) else test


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
