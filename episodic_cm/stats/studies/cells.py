"""The cells of a paper's table: which runs each holds, and its estimate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from episodic_cm.collecting.pooling import pooled
from episodic_cm.core.keys import settings_text, varying_keys
from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.inference.design import (
    Design,
    check_over_samples,
    design_of,
    design_of_run,
)
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import estimate_of, over_for, over_trainings
from episodic_cm.stats.inference.statistic import statistic_of
from episodic_cm.stats.inference.variance import Variance, variance_of
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.studies.footprints import Footprint

MEASURE = "measure"  # the key that tells the metrics of a table apart


class TableSpec(NamedTuple):
    """The arguments of `table`, with each set of metadata keys as a list."""

    rows: list[str]
    columns: list[str]  # the last is `MEASURE`, if the table `has_measures`
    across: list[str]
    pool: list[str]
    compete: list[str]
    average: str | None
    spread: str
    metrics: dict[str, str]  # their keys, by the value of `MEASURE` that each gets
    confidence: float
    over: str | None
    paired: bool | None
    has_measures: bool  # whether it was given a list of metrics, or a dict
    has_headings: bool  # whether it was a dict

    @property
    def keys(self) -> list[str]:
        """The keys that place a cell."""
        return self.rows + self.columns

    @property
    def metadata_keys(self) -> list[str]:
        """Those that place a run."""
        return self.keys[:-1] if self.has_measures else self.keys


@dataclass(frozen=True, eq=False)
class Cell:
    """What a table shows at one row and column."""

    place: dict[str, Any]  # the value of each row key and column key
    metric: Metric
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
    footprint: Footprint  # the same object in the cells of all metrics of these runs

    @property
    def parts(self) -> Sequence[RunsCell]:
        """The cell itself."""
        return [self]


def key_of(metadata: Mapping[str, Any], keys: Sequence[str]) -> tuple[str, ...]:
    """Return some values as text, since JSON values may not be hashable."""
    return tuple(str(metadata[key]) for key in keys)


def cells_of(
    runs: Sequence[Run], metrics: Mapping[str, Metric], spec: TableSpec
) -> list[RunsCell]:
    """Return the cells of some runs in their order of appearance, metric by metric."""
    if spec.pool:
        groups = _grouped(runs, spec.metadata_keys + spec.across)
        runs = [pooled(group, spec.pool) for group in groups]
    cells = []
    for group in _grouped(runs, spec.metadata_keys):
        place = {key: group[0].metadata[key] for key in spec.metadata_keys}
        own = _trainings(group, spec) if len(group) > 1 else group
        footprint, design_over = Footprint(own), cache(partial(design_of, own))
        for measure, metric in metrics.items():
            if len(own) > 1:
                over = over_for(metric, own, spec.over, "episodes")
                design = design_over(over=over)
                check_over_samples(design, spec.over)
                estimate, variance = over_trainings(design, metric, spec.confidence)
            else:
                estimate, design, variance = _of_one_run(own[0], metric, spec)
            at = place | {MEASURE: measure} if spec.has_measures else place
            std = estimate.std if len(own) > 1 else math.nan
            cells.append(
                RunsCell(at, metric, estimate, std, design, variance, footprint)
            )
    return cells


def _grouped(runs: Sequence[Run], keys: list[str]) -> list[list[Run]]:
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(key_of(run.metadata, keys), []).append(run)
    return list(groups.values())


def _of_one_run(
    run: Run, metric: Metric, spec: TableSpec
) -> tuple[Estimate, Design, Variance | None]:
    estimate = estimate_of(run, metric, spec.over, spec.confidence)
    design, variance = design_of_run(run, estimate.over), None
    if spec.average and not math.isnan(estimate.half_width):
        variance = variance_of(design, [statistic_of(run, metric, design.over)])
    return estimate, design, variance


def _trainings(runs: list[Run], spec: TableSpec) -> list[Run]:
    """Sort and align the runs of a cell, which may differ in the `across` keys only."""
    name = f"the runs of the cell {settings_text(runs[0].metadata, spec.metadata_keys)}"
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
