"""The metrics that are means of a number of each query or episode, such as a loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import value_column
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.run import Run, cached_on_run
from episodic_cm.core.text import printable
from episodic_cm.stats.metrics.entry import Metric


class Measured(NamedTuple):
    """The numbers of a run that a metric is the mean of."""

    of_queries: Array | None  # in their stored order; None if they are whole episodes'
    of_episodes: Array  # each one's mean

    @property
    def numbers(self) -> Array:
        """The finest that there are."""
        return self.of_episodes if self.of_queries is None else self.of_queries


@dataclass(frozen=True, kw_only=True)
class MeanMetric(Metric):
    """A mean of numbers. It is a share if those are booleans."""

    measure: Callable[[Run], Measured]
    is_skewed: bool = False  # whether it is positive, with an interval on the log scale
    fewest_errors: int = 0  # the wrong answers that its interval needs
    # How much too large it may be on average, given the design effect of its numbers.
    bias: Callable[[Run, float], float] | None = None


@cached_on_run
def measured(run: Run, metric: MeanMetric) -> Measured:
    """Return the numbers of a run."""
    if not len(run.episodes):
        return Measured(np.zeros(0), np.zeros(0))
    return metric.measure(run)


def mean_value(run: Run, metric: MeanMetric) -> float:
    """Return the metric of a run, summed so that no order of its episodes matters."""
    found = measured(run, metric)
    numbers = found.of_episodes if metric.by_episode else found.numbers
    return math.fsum(numbers) / len(numbers) if len(numbers) else math.nan


def of_each_query(queries: Ragged, numbers: Array) -> Measured:
    """Return a number of each query, with the mean of each episode."""
    numbers = numbers.astype(float, copy=False)
    return Measured(numbers, queries.sum(numbers) / queries.sizes)


def value_metrics(run: Run) -> dict[str, MeanMetric]:
    """Return the entries of all values that a run declares."""
    return {name: value_metric(run, name) for name in run.values}


def value_metric(run: Run, name: str) -> MeanMetric:
    """Return the entry of one of the values that a run declares."""
    columns = run.episodes.columns
    is_rate = any(c.name == value_column(name) and not c.is_float for c in columns)
    is_lower = run.values[name] == "min"
    better = "lower" if is_lower else "higher"
    return MeanMetric(
        name=printable(name),
        meaning=f"what the evaluation code recorded, and {better} is better",
        article="the mean ",
        is_users=True,
        lowest=0 if is_rate else -math.inf,
        highest=1 if is_rate else math.inf,
        in_percent=is_rate,
        lower_is_better=is_lower,
        by_episode=True,
        is_share=is_rate,
        measure=_Value(value_column(name)),
    )


@dataclass(frozen=True)
class _Value:
    """Read the column of a value."""

    column: str

    def __call__(self, run: Run) -> Measured:
        tables = run.episodes.tables
        if "episodes" in tables and self.column in tables["episodes"].columns:
            return Measured(None, tables["episodes"][self.column])
        queries = tables["queries"]
        numbers = queries.columns[self.column]
        # A table of predictions repeats an episode's own number in each of its rows.
        firsts = numbers[queries.starts[:-1]]
        is_repeated = len(numbers) > len(firsts) and numbers.dtype.kind == "f"
        if is_repeated and np.array_equal(numbers, queries.spread(firsts)):
            return Measured(None, firsts)
        return of_each_query(queries, numbers)
