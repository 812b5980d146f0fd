"""Which cells of a table are bold: the best, and those that no test puts below."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episodic_cm.core.text import preview
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.comparing.differences import holm
from episodic_cm.stats.comparing.findings import Findings, findings_of
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.metrics import METRICS
from episodic_cm.stats.studies.averages import AverageCell, p_value_of_averages
from episodic_cm.stats.studies.cells import Cell, RunsCell, TableSpec, key_of


class Verdict(NamedTuple):
    """The test of one cell against another."""

    gap: float  # the first less the second, on the data that they share
    p_value: float  # NaN if there can be no test
    tests: list[Findings]  # one, or one for each part of an average


class Contests:
    """The cells that are bold, and the tests that decided it."""

    def __init__(self, cells: Sequence[Cell], spec: TableSpec) -> None:
        self._spec = spec
        self._verdicts: dict[tuple[Cell, Cell], Verdict] = {}
        self._sign = -1 if METRICS[spec.metric].lower_is_better else 1
        self.bold: set[Cell] = set()
        self.tops: set[Cell] = set()  # the bold ones that have no better rival
        self.untested: set[Cell] = set(cells)  # those without a tested rival

        fixed = [key for key in spec.keys if key not in spec.compete]
        contests: dict[object, list[Cell]] = {}
        for cell in cells:
            if not math.isnan(cell.estimate.mean):
                contests.setdefault((type(cell), cell.key_by(fixed)), []).append(cell)
        for contest in contests.values():
            self._judge(contest)

    @property
    def tests(self) -> list[Findings]:
        """The comparisons that gave a p-value."""
        verdicts = (v for v in self._verdicts.values() if not math.isnan(v.p_value))
        return list(dict.fromkeys(test for each in verdicts for test in each.tests))

    def _judge(self, contest: list[Cell]) -> None:
        # A tie goes by the values of the keys, so that no order of the runs matters.
        keys = sorted(self._spec.keys)
        ranked = sorted(
            contest, key=lambda c: (-self._sign * c.estimate.mean, c.key_by(keys))
        )
        under: dict[Cell, list[Cell]] = {}  # by the top one among a cell's own rivals
        for cell in ranked:
            top = next(
                each for each in ranked if each is cell or _are_rivals(each, cell)
            )
            under.setdefault(top, []).append(cell)

        for top, cells in under.items():
            others = [cell for cell in cells if cell is not top]
            verdicts = [self._verdict(top, cell) for cell in others]
            adjusted = holm(np.array([each.p_value for each in verdicts]))
            for cell, verdict, p_value in zip(others, verdicts, adjusted, strict=True):
                if not math.isnan(p_value):
                    self.untested.remove(cell)
                    # A run that stopped early can be on top by its easier samples.
                    is_ahead = self._sign * verdict.gap < 0
                    if is_ahead or p_value >= error_level(self._spec.confidence):
                        self.bold.add(cell)
            if top in cells and self._has_tested_rival(top, [*others, *ranked]):
                self.untested.remove(top)
                self.bold.add(top)
                self.tops.add(top)

    def _has_tested_rival(self, top: Cell, cells: list[Cell]) -> bool:
        rivals = (cell for cell in cells if cell is not top and _are_rivals(top, cell))
        return any(not math.isnan(self._verdict(top, cell).p_value) for cell in rivals)

    def _verdict(self, a: Cell, b: Cell) -> Verdict:
        if (a, b) not in self._verdicts:
            self._verdicts[a, b] = self._new_verdict(a, b)
        return self._verdicts[a, b]

    def _new_verdict(self, a: Cell, b: Cell) -> Verdict:
        if isinstance(a, RunsCell) and isinstance(b, RunsCell):
            test = _compared(a, b, self._spec)
            return Verdict(
                test.values[0].mean() - test.values[1].mean(), test.p_value, [test]
            )
        assert isinstance(a, AverageCell)
        assert isinstance(b, AverageCell)
        parts = list(map(self._verdict, a.parts, b.parts))
        tests = [test for part in parts for test in part.tests]
        p_value = math.nan
        if not any(math.isnan(part.p_value) for part in parts):
            p_value = p_value_of_averages(a, b, tests, self._spec)
        return Verdict(float(np.mean([part.gap for part in parts])), p_value, tests)


def _are_rivals(a: Cell, b: Cell) -> bool:
    """Tell whether two cells of a contest may have been tested on the same data."""
    if isinstance(a, RunsCell) and isinstance(b, RunsCell):
        return not a.footprint.differs_from(b.footprint)
    assert isinstance(a, AverageCell)
    assert isinstance(b, AverageCell)
    return a.averaged == b.averaged and all(map(_are_rivals, a.parts, b.parts))


def _compared(a: RunsCell, b: RunsCell, spec: TableSpec) -> Findings:
    """Return what `compare` finds."""
    first, second, paired = a.design.runs, b.design.runs, spec.paired
    try:
        pairing.check_ways(first[0], second[0], a.name, b.name)
    except ValueError as error:
        raise ValueError(
            f"cells of different ways compete for bold: {error}, or put the way in a "
            "key that compete= leaves out"
        ) from None
    if paired and max(len(first), len(second)) > 1:
        paired = min(len(first), len(second)) > 1 or None  # one run has no partners
        if paired:
            _check_partners(a, b, spec)
    names = a.name, b.name
    return findings_of(
        first, second, names, spec.metric, spec.over, paired, spec.confidence
    )


def _check_partners(a: RunsCell, b: RunsCell, spec: TableSpec) -> None:
    """Refuse to pair the runs of two cells, which are sorted, unless they match."""
    wanted, found = (
        [", ".join(key_of(run.metadata, spec.across)) for run in cell.design.runs]
        for cell in (a, b)
    )
    if wanted != found:
        raise ValueError(
            f"paired=True matches trainings by {spec.across}, but {a.name} has "
            f"{preview(wanted)} and {b.name} has {preview(found)}"
        )
