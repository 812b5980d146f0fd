"""What every way of adding hands over, and how it is counted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.columns import (
    COUNT,
    PRED,
    TRUE,
    Column,
    Columns,
    columns_in,
    further,
    joined,
    rows_of,
)
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged, narrowed, starts_of, tally


@dataclass(slots=True)
class Batch:
    """Some episodes, or a piece of a test set as one: checked, but not counted yet.

    Each field holds those of all B episodes, end to end. The labels are local ones.
    A test set of declared classes lists no `classes`, and its labels are positions.
    Any other test set may list a class several times.

    The classes and the samples go by their ids, until a store puts its numbers there.
    """

    ids: Sequence[Id | None]  # (B,)
    classes: Sequence[Any]
    ways: Sequence[int]  # (B,): how many of `classes` each episode has
    queries: Columns
    sizes: Sequence[int]  # (B,): how many rows of `queries` each has
    supports: Columns  # their ids and `TRUE` labels, or no column at all
    support_sizes: Sequence[int]
    episodes: Columns  # the further columns with one row for each episode

    @property
    def columns(self) -> frozenset[Column]:
        """The further columns."""
        return columns_in(
            queries=self.queries, supports=self.supports, episodes=self.episodes
        )


def count_batches(batches: Sequence[Batch]) -> Episodes:
    """Count batches whose classes and samples are numbered, and whose columns agree."""
    ids = np.fromiter(chain.from_iterable(batch.ids for batch in batches), object)
    ways = _listed(batch.ways for batch in batches)
    classes = _listed(batch.classes for batch in batches)
    sizes = _listed(batch.sizes for batch in batches)
    queries = joined([batch.queries for batch in batches])
    cells, keys = _cells(ways, sizes, queries)
    tables = {"offers": Ragged.from_sizes(ways, classes=classes), "cells": cells}
    if columns := further(queries):
        by_cell = narrowed(keys).argsort(kind="stable")  # narrow ones in linear time
        tables["queries"] = Ragged.from_sizes(sizes, **rows_of(columns, by_cell))
    if batches[0].supports:
        shots = _listed(batch.support_sizes for batch in batches)
        supports = joined([batch.supports for batch in batches])
        tables["supports"] = Ragged.from_sizes(shots, **supports)
    if batches[0].episodes:
        columns = joined([batch.episodes for batch in batches])
        tables["episodes"] = Ragged.from_sizes(np.ones_like(ways), **columns)
    return Episodes(ids, tables)


def _cells(ways: Array, sizes: Array, queries: Columns) -> tuple[Ragged, Array]:
    """Return the non-zero cells of each episode, and a key that sorts queries alike."""
    widths = ways + 1  # the last column of an episode's matrix is for no answer
    width = widths[0] if (widths == widths[0]).all() else widths.repeat(sizes)
    matrix_starts = starts_of(ways * widths)
    keys = np.multiply(queries[TRUE], width, dtype=np.int64)
    keys += queries[PRED]
    if queries[PRED].min() < 0:
        keys += width * (queries[PRED] < 0)
    if len(ways) > 1:  # number the cells of all matrices end to end
        keys += matrix_starts[:-1].repeat(sizes)

    if COUNT in queries:
        cells, _, count = tally(keys, matrix_starts[-1], queries[COUNT])
        count = count.astype(np.int64)  # bincount adds weights up as floats
    else:
        cells, count = tally(keys, matrix_starts[-1])
    num_cells = np.diff(np.searchsorted(cells, matrix_starts))
    cells = cells - matrix_starts[:-1].repeat(num_cells)
    true, pred = np.divmod(cells, widths.repeat(num_cells))
    return Ragged.from_sizes(num_cells, true=true, pred=pred, count=count), keys


def _listed(lists: Iterable[Sequence[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)
