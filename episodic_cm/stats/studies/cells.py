"""The cells of a paper's table: which runs each holds, and its estimate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from episodic_cm.collecting.pooling import pooled
from episodic_cm.core.keys import settings_text, varying_keys
from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.inference.delta_method import statistic_of
from episodic_cm.stats.inference.design import (
    Design,
    check_over_samples,
    choose_over,
    design_of,
    design_of_run,
)
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import estimate_of, over_trainings
from episodic_cm.stats.inference.variance import Variance, variance_of
from episodic_cm.stats.metrics import METRICS, metric_for
from episodic_cm.stats.studies.footprints import Footprint


class TableSpec(NamedTuple):
    """The arguments of `table`, with each set of metadata keys as a list."""

    rows: list[str]
    columns: list[str]
    across: list[str]
    pool: list[str]
    compete: list[str]
    average: str | None
    spread: str
    metric: str
    confidence: float
    over: str | None
    paired: bool | None

    @property
    def keys(self) -> list[str]:
        """The keys that place a cell."""
        return self.rows + self.columns


@dataclass(frozen=True, eq=False)
class Cell:
    """What a table shows at one row and column."""

    place: dict[str, Any]  # the value of each row key and column key
    estimate: Estimate
    std: float  # over the runs that differ in the `across` keys; NaN for one run

    @property
    def parts(self) -> Sequence[RunsCell]:
        """The cells of runs whose mean it is."""
        raise NotImplementedError

    def values(self, keys: Sequence[str]) -> tuple[Any, ...]:
        """Return its values of some of the table's keys."""
        return tuple(self.place[key] for key in keys)

    def key_by(self, keys: Sequence[str]) -> tuple[str, ...]:
        """Return the same in a form to group by."""
        return key_of(self.place, keys)

    @property
    def name(self) -> str:
        """What a message calls it."""
        return f"the cell {settings_text(self.place, list(self.place))}"


@dataclass(frozen=True, eq=False)
class RunsCell(Cell):
    """A cell of one run, or of several that differ in the `across` keys."""

    design: Design  # of the estimate; its runs are aligned, and sorted by those keys
    variance: Variance | None  # of the estimate, if it has an interval and is needed

    @property
    def parts(self) -> Sequence[RunsCell]:
        """The cell itself."""
        return [self]

    @cached_property
    def footprint(self) -> Footprint:
        """What the cell was tested on."""
        return Footprint(self.design.runs)


def key_of(metadata: Mapping[str, Any], keys: Sequence[str]) -> tuple[str, ...]:
    """Return some values as text, since JSON values may not be hashable."""
    return tuple(str(metadata[key]) for key in keys)


def cells_of(runs: Sequence[Run], spec: TableSpec) -> list[RunsCell]:
    """Return the cells of some runs, in their order of appearance."""
    if spec.pool:
        groups = _grouped(runs, spec.keys + spec.across)
        runs = [pooled(group, spec.pool) for group in groups]
    return [_cell(group, spec) for group in _grouped(runs, spec.keys)]


def _grouped(runs: Sequence[Run], keys: list[str]) -> list[list[Run]]:
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(key_of(run.metadata, keys), []).append(run)
    return list(groups.values())


def _cell(runs: list[Run], spec: TableSpec) -> RunsCell:
    place = {key: runs[0].metadata[key] for key in spec.keys}
    if len(runs) > 1:
        runs = _trainings(runs, spec)
        over = choose_over(spec.over or "episodes", *runs, classes=True)
        design, metric = design_of(runs, over=over), metric_for(spec.metric, *runs)
        check_over_samples(design, spec.over)
        estimate, variance = over_trainings(design, metric, spec.confidence)
        return RunsCell(place, estimate, estimate.std, design, variance)

    estimate = estimate_of(runs[0], spec.metric, spec.over, spec.confidence)
    design, variance = design_of_run(runs[0], estimate.over), None
    if spec.average and not math.isnan(estimate.half_width):
        statistic = statistic_of(runs[0], METRICS[spec.metric], design.over)
        variance = variance_of(design, [statistic])
    return RunsCell(place, estimate, math.nan, design, variance)


def _trainings(runs: list[Run], spec: TableSpec) -> list[Run]:
    """Sort and align the runs of a cell, which may differ in the `across` keys only."""
    name = f"the runs of the cell {settings_text(runs[0].metadata, spec.keys)}"
    for key in varying_keys(runs):
        if key not in spec.across:
            values = preview([run.metadata.get(key) for run in runs])
            raise ValueError(
                f"{name} differ in {key!r}: {values}. Add that key to rows or columns; "
                "or to across, for the mean of such runs; or to pool, if it only "
                "redraws the episodes of one model"
            )
    if len(_grouped(runs, spec.across)) < len(runs):
        raise ValueError(
            f"some of {name} have the same metadata, and would be averaged by "
            "accident; drop a copy, merge the parts of one evaluation, or tell them "
            "apart by a key such as across='seed'"
        )
    pairing.check_one_method(runs, name)
    runs = pairing.aligned(sorted(runs, key=lambda r: key_of(r.metadata, spec.across)))
    pairing.check_samples(runs, name)
    return runs
