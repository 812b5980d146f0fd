"""The plain mean of several cells, such as of all data sets, and its variance.

Each cell has the parts of `variance.py`, and this only adds them up. Where two parts
may be correlated by an unknown amount, their standard errors add, which is the worst
case. The rule is ours, and benchmarks/calibration/protocols.py checks it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from episodic_cm.core import Array
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.design import Design
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import with_half_width
from episodic_cm.stats.inference.intervals import (
    Spread,
    added,
    cautious_t_test,
    with_biases,
)
from episodic_cm.stats.inference.variance import Trainings, Variance
from episodic_cm.stats.studies.cells import Cell, RunsCell, TableSpec, key_of

AVERAGE = "Average"


@dataclass(frozen=True, eq=False)
class AverageCell(Cell):
    """A cell that is the mean of others."""

    averaged: dict[str, RunsCell]  # by their values of the averaged key, sorted
    overlaps: Array  # (parts, parts): which of them share their test data

    @property
    def parts(self) -> Sequence[RunsCell]:
        """The cells that are averaged."""
        return list(self.averaged.values())


def averages_of(cells: list[RunsCell], spec: TableSpec) -> list[AverageCell]:
    """Return the averages over `spec.average`, but none that would lack a cell."""
    assert spec.average is not None
    key, others = spec.average, [each for each in spec.keys if each != spec.average]
    # Rivals must be averaged over the same values, even if they stand side by side.
    other_columns = [c for c in spec.columns if c != key and c not in spec.compete]
    groups: dict[tuple[str, ...], list[RunsCell]] = {}
    needed: dict[tuple[str, ...], set[str]] = {}
    for cell in sorted(cells, key=lambda cell: cell.key_by([key])):
        if cell.place[key] == AVERAGE:
            raise ValueError(
                f"average= adds {key}={AVERAGE!r}, which a run has; rename it"
            )
        groups.setdefault(cell.key_by(others), []).append(cell)
        needed.setdefault(cell.key_by(other_columns), set()).update(cell.key_by([key]))
    in_order = (
        groups[place] for place in dict.fromkeys(c.key_by(others) for c in cells)
    )
    return [
        _average(parts, key, spec)
        for parts in in_order
        if len(parts) == len(needed[parts[0].key_by(other_columns)])
    ]


def p_value_of_averages(
    a: AverageCell, b: AverageCell, tests: Sequence[Findings], spec: TableSpec
) -> float:
    """Test two averages, given the test of each of their parts."""
    found = [(test.design, test.overall.variance) for test in tests if test.overall]
    spreads = _spreads_of_mean(found, a.overlaps | b.overlaps, spec)
    gap = math.fsum(test.difference.mean for test in tests) / len(tests)
    return float(cautious_t_test(gap, spreads, spec.confidence)[1].item())


def _average(parts: list[RunsCell], key: str, spec: TableSpec) -> AverageCell:
    place = {**parts[0].place, key: AVERAGE}
    averaged = {str(part.place[key]): part for part in parts}
    overlaps = np.zeros((len(parts),) * 2, bool)
    for (i, first), (j, second) in combinations(enumerate(parts), 2):
        # Overlaps reach through a third cell, so most of these need no look.
        is_linked = (overlaps[:, i] & overlaps[:, j]).any()
        overlaps[i, j] = is_linked or first.footprint.shares_data(second.footprint)

    metric, estimates = parts[0].metric, [part.estimate for part in parts]
    scopes = dict.fromkeys(each.over for each in estimates)
    estimate = Estimate(
        math.fsum(each.mean for each in estimates) / len(parts),
        half_width=math.nan,
        std=math.nan,
        n=sum(each.units or each.n for each in estimates),
        confidence=spec.confidence,
        over=" and ".join(scopes),
        with_these_supports=any(each.with_these_supports for each in estimates),
        is_adapted=True,
        in_percent=metric.in_percent,
    )
    found = [(part.design, part.variance) for part in parts if part.variance]
    if len(found) < len(parts):
        return AverageCell(place, metric, estimate, math.nan, averaged, overlaps)

    spreads = _spreads_of_mean(found, overlaps, spec)
    half_width, _ = cautious_t_test(0, spreads, spec.confidence)
    estimate = with_half_width(estimate, half_width, metric)
    sums, std = list(_summed_trainings(found, spec).values()), math.nan
    if len(sums) == 1 and list(scopes) == ["trainings"]:  # each seed has an average
        std = math.sqrt(sums[0].observed.item()) / len(parts)
        estimate = replace(estimate, n=len(sums[0].values))
    return AverageCell(place, metric, estimate, std, averaged, overlaps)


def _spreads_of_mean(
    found: list[tuple[Design, Variance]], overlaps: Array, spec: TableSpec
) -> list[Spread]:
    """Return the `Variance.spreads` of the mean of cells, or of their differences."""
    of_data = _independent([variance.on_test_data for _, variance in found], overlaps)
    sums = [of_data]
    if trainings := _summed_trainings(found, spec):
        # If a cell lacks one seed, its other runs may still be the same checkpoints.
        runs = [{run for each in labels for run in each} for labels in trainings]
        share_a_run = np.array([[bool(own & other) for other in runs] for own in runs])
        floored = _independent([t.spread for t in trainings.values()], share_a_run)
        plain = _independent([t.plain_spread for t in trainings.values()], share_a_run)
        sums = [of_data + floored, floored, plain]
    total, *over_runs = (
        Spread(variance / len(found) ** 2, freedom)
        for variance, freedom in map(added, sums)
    )
    biases = np.mean([variance.biases for _, variance in found], axis=0)
    return [with_biases(total, biases), *over_runs]


def _summed_trainings(
    found: list[tuple[Design, Variance]], spec: TableSpec
) -> dict[tuple[tuple[Any, ...], ...], Trainings]:
    """Add up the cells whose runs have the same `across` values, run by run.

    One checkpoint may have been tested on every data set, and be lucky on all. Each key
    labels the trainings of its sum by their side and their `across` values.
    """
    sums: dict[tuple[tuple[Any, ...], ...], Trainings] = {}
    for design, variance in found:
        for own in variance.trainings:
            by_side = (
                [
                    (side, key_of(run.metadata, spec.across))
                    for run in design.sides[side]
                ]
                for side in own.sides
            )
            labels = tuple(zip(*by_side, strict=True))
            if so_far := sums.get(labels):
                step = np.maximum(so_far.step, own.step)
                own = Trainings(own.sides, so_far.values + own.values, step)
            sums[labels] = own
    return sums


def _independent(spreads: list[Spread], are_linked: Array) -> list[Spread]:
    """Join the spreads that are linked, by adding their standard errors."""
    count, group = connected_components(are_linked, directed=False)
    variance, freedom = np.array(spreads)[:, :, 0].T
    freedom = np.where(variance > 0, freedom, np.inf)  # of a part that adds nothing
    return [
        Spread(
            np.sqrt(variance[own]).sum(keepdims=True) ** 2,
            freedom[own].min(keepdims=True),
        )
        for own in (group == number for number in range(count))
    ]
