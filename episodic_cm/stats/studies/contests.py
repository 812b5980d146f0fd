"""Which cells of a table are bold: the best, and those that no test puts below."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress, starmap
from operator import itemgetter

import numpy as np
from scipy.sparse.csgraph import connected_components

from episodic_cm.core.text import preview
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.comparing.differences import holm
from episodic_cm.stats.comparing.findings import Findings, findings_of
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.studies.averages import AverageCell, p_value_of_averages
from episodic_cm.stats.studies.cells import Cell, RunsCell, TableSpec, key_of
from episodic_cm.stats.studies.footprints import Footprint


@dataclass(frozen=True, eq=False)
class Match:
    """The test of one cell against another, which is made when it is asked for."""

    a: Cell
    b: Cell
    tests: list[Findings]  # one, or one for each part of an average
    spec: TableSpec

    @property
    def lead(self) -> float:
        """How much better the first cell is, on the data that the two share."""
        gaps = [test.values[0].mean() - test.values[1].mean() for test in self.tests]
        return _sign(self.a) * float(np.mean(gaps))

    @cached_property
    def p_value(self) -> float:
        """Of the test that the two are equal; NaN if there can be none."""
        if any(math.isnan(test.p_value) for test in self.tests):
            return math.nan
        if isinstance(self.a, AverageCell) and isinstance(self.b, AverageCell):
            return p_value_of_averages(self.a, self.b, self.tests, self.spec)
        return self.tests[0].p_value


class Contests:
    """The cells that are bold, and the tests that decided it."""

    def __init__(self, cells: Sequence[Cell], spec: TableSpec) -> None:
        self._spec, self._alpha = spec, error_level(spec.confidence)
        self._findings: dict[tuple[Footprint, Footprint], dict[Metric, Findings]] = {}
        self.matches: list[Match] = []  # those that were tested, and gave a p-value
        self.bold: set[Cell] = set()
        self.tops: set[Cell] = set()  # the bold ones that have no better bold rival
        # The p-value that decided a cell's bold, after Holm's correction.
        self.p_adjusted: dict[Cell, float] = {}
        self.untested: set[Cell] = set(cells)  # those without a tested rival

        fixed = [key for key in spec.keys if key not in spec.compete]
        contests: dict[object, list[Cell]] = {}
        for cell in sorted(cells, key=self._rank):
            if not math.isnan(cell.estimate.mean):
                contests.setdefault((type(cell), cell.key_by(fixed)), []).append(cell)
        for ranked in contests.values():
            self._test_against_tops(ranked)
            bold = [cell for cell in ranked if cell in self.bold]
            for rivals in _linked_rivals(bold):
                self._test_after_a_cut(rivals)

    @property
    def tests(self) -> list[Findings]:
        """The comparisons that gave a p-value."""
        return list(dict.fromkeys(test for each in self.matches for test in each.tests))

    def _rank(self, cell: Cell) -> tuple[float, tuple[str, ...]]:
        # A tie goes by the values of the keys, so that no order of the runs matters.
        mean = np.nan_to_num(cell.estimate.mean)
        return -_sign(cell) * mean, cell.key_by(sorted(self._spec.keys))

    def _test_against_tops(self, ranked: list[Cell]) -> None:
        """Test each cell against the top one among its own rivals."""
        under: dict[Cell, list[Cell]] = {}
        for cell in ranked:
            under.setdefault(_top_rival(cell, ranked), []).append(cell)

        for top, cells in under.items():
            others = [cell for cell in cells if cell is not top]
            for match, p_value in self._tested([self._match(top, c) for c in others]):
                self.untested.remove(match.b)
                self.p_adjusted[match.b] = p_value
                # A run that stopped early can be on top by its easier samples.
                if match.lead < 0 or p_value >= self._alpha:
                    self.bold.add(match.b)
            if top in cells and self._has_tested_rival(top, [*others, *ranked]):
                self.untested.remove(top)
                self.bold.add(top)
                self.tops.add(top)

    def _test_after_a_cut(self, bold: list[Cell]) -> None:
        """Test all pairs of bold rivals if one was cut, as the top need not be best."""
        # Pairing each two of 120 models takes ten times as long as the whole table.
        parts = zip(*(cell.parts for cell in bold), strict=True)
        runs = ([run for part in alike for run in part.design.runs] for alike in parts)
        if not any(map(pairing.may_be_cut, runs)):
            return
        pairs = [pair for pair in combinations(bold, 2) if _are_rivals(*pair)]
        matches = list(starmap(self._match, pairs))
        if not any(test.largest_cut for match in matches for test in match.tests):
            return
        for match, p_value in sorted(self._tested(matches), key=itemgetter(1)):
            loser = match.b if match.lead > 0 else match.a
            if p_value < self._alpha and loser in self.bold:
                self.bold.remove(loser)
                self.p_adjusted[loser] = p_value
        left = [cell for cell in bold if cell in self.bold]
        self.tops.difference_update(bold)
        self.tops.update(cell for cell in left if _top_rival(cell, left) is cell)

    def _tested(self, matches: list[Match]) -> list[tuple[Match, float]]:
        """Return the matches that can be tested, each with Holm's adjusted p-value."""
        matches = [match for match in matches if not math.isnan(match.p_value)]
        self.matches += matches
        adjusted = holm(np.array([match.p_value for match in matches]))
        return list(zip(matches, adjusted.tolist(), strict=True))

    def _has_tested_rival(self, top: Cell, cells: list[Cell]) -> bool:
        rivals = (cell for cell in cells if cell is not top and _are_rivals(top, cell))
        return any(self._tested([self._match(top, cell)]) for cell in rivals)

    def _match(self, a: Cell, b: Cell) -> Match:
        tests = list(map(self._test, a.parts, b.parts))
        return Match(a, b, tests, self._spec)

    def _test(self, a: RunsCell, b: RunsCell) -> Findings:
        """Return what `compare` finds. The runs are paired once for all metrics."""
        known = self._findings.setdefault((a.footprint, b.footprint), {})
        if a.metric not in known:
            other = next(iter(known.values()), None)
            known[a.metric] = (
                replace(other, metric=a.metric)
                if other
                else _compared(a, b, self._spec)
            )
        return known[a.metric]


def _sign(cell: Cell) -> int:
    return -1 if cell.metric.lower_is_better else 1


def _top_rival(cell: Cell, ranked: list[Cell]) -> Cell:
    """Return the first of a cell and its rivals."""
    return next(each for each in ranked if each is cell or _are_rivals(each, cell))


def _linked_rivals(cells: list[Cell]) -> list[list[Cell]]:
    """Split cells into groups, so that any two rivals are in one."""
    if len(cells) < 2:
        return []
    links = np.zeros((len(cells),) * 2, bool)
    for (i, first), (j, second) in combinations(enumerate(cells), 2):
        links[i, j] = _are_rivals(first, second)
    count, group = connected_components(links, directed=False)
    return [list(compress(cells, group == number)) for number in range(count)]


def _are_rivals(a: Cell, b: Cell) -> bool:
    """Tell whether two cells of a contest may have been tested on the same data."""
    if _averaged_values(a) != _averaged_values(b):
        return False
    pairs = zip(a.parts, b.parts, strict=True)
    return not any(x.footprint.differs_from(y.footprint) for x, y in pairs)


def _averaged_values(cell: Cell) -> list[str]:
    return list(cell.averaged) if isinstance(cell, AverageCell) else []


def _compared(a: RunsCell, b: RunsCell, spec: TableSpec) -> Findings:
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
        first, second, names, a.metric, spec.over, paired, spec.confidence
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
