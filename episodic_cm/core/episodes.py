"""Episodes as flat arrays of exact integers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from episodic_cm.core.arrays import Array

# Work on this many entries at a time, so that temporaries stay small in any run.
_CHUNK_SIZE = 500_000


@dataclass(frozen=True, eq=False)
class Episodes:
    """A list of episodes, each its class list and the non-zero cells of its matrix.

    Episode e owns ``offer_starts[e]:offer_starts[e + 1]`` of `classes`: an *offer*
    is one class in one episode. It owns ``cell_starts[e]:cell_starts[e + 1]`` of
    `true`, `pred` and `count`: at least one cell, in local labels, sorted by row
    and then by column. Nothing ever writes to these arrays.
    """

    ids: Array  # object: int, str or None
    offer_starts: Array  # int64
    classes: Array  # int32, positions in some list of class ids
    cell_starts: Array  # int64
    true: Array  # int32
    pred: Array  # int32
    count: Array  # int64

    @classmethod
    def from_queries(
        cls, ids: Array, ways: Array, classes: Array, cells: Array
    ) -> Episodes:
        """Count queries, each given as its cell in all episodes' matrices end to end.

        Every episode must have a query.
        """
        matrix_starts = starts_of(ways * ways)
        if matrix_starts[-1] <= 4 * len(cells):
            count = np.bincount(cells)
            cells = np.flatnonzero(count > 0)
            count = count[cells]
        else:  # a high way: most cells are zero
            cells, count = np.unique(cells, return_counts=True)
        cell_starts = np.searchsorted(cells, matrix_starts)
        num_cells = np.diff(cell_starts)
        cells -= np.repeat(matrix_starts[:-1], num_cells)
        true, pred = np.divmod(cells, np.repeat(ways, num_cells))
        return cls(
            ids,
            starts_of(ways),
            classes.astype(np.int32),
            cell_starts,
            true.astype(np.int32),
            pred.astype(np.int32),
            count,
        )

    @classmethod
    def empty(cls) -> Episodes:
        """Return no episodes."""
        nothing = np.zeros(0, np.int64)
        return cls.from_queries(np.zeros(0, object), nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def ways(self) -> Array:
        """The number of classes on offer in each episode."""
        return np.diff(self.offer_starts)

    @property
    def num_cells(self) -> Array:
        """The number of non-zero cells of each episode."""
        return np.diff(self.cell_starts)

    @cached_property
    def queries(self) -> Array:
        """The queries of each episode."""
        return np.add.reduceat(self.count, self.cell_starts[:-1])

    @cached_property
    def correct(self) -> Array:
        """The correctly classified queries of each episode."""
        hits = self.count * (self.true == self.pred)
        return np.add.reduceat(hits, self.cell_starts[:-1])

    @property
    def accuracy(self) -> Array:
        """The accuracy of each episode."""
        accuracy: Array = self.correct / self.queries
        return accuracy

    @property
    def offer_episodes(self) -> Array:
        """The episode of each offer."""
        return np.repeat(np.arange(len(self), dtype=np.int64), self.ways)

    @cached_property
    def offer_queries(self) -> Array:
        """The queries of each offer, which may be none."""
        return self.sum_by_offer(self.count)

    @cached_property
    def offer_correct(self) -> Array:
        """The correctly classified queries of each offer."""
        return self.sum_by_offer(self.count * (self.true == self.pred))

    def offers_of(self, labels: Array) -> Array:
        """Turn `true` or `pred` into indices into `classes`."""
        offers = np.repeat(self.offer_starts[:-1], self.num_cells)
        offers += labels
        return offers

    def sum_by_offer(self, values: Array | int) -> Array:
        """Add up a value of each cell along the rows of the episodes' matrices."""
        sums = np.zeros(len(self.classes), np.int64)
        np.add.at(sums, self.offers_of(self.true), values)
        return sums

    def between(self, start: int, stop: int) -> Episodes:
        """Return a range of episodes, in time that does not depend on the others."""
        offers = self.offer_starts[start : stop + 1]
        cells = self.cell_starts[start : stop + 1]
        owned = slice(cells[0], cells[-1])
        return Episodes(
            self.ids[start:stop],
            offers - offers[0],
            self.classes[offers[0] : offers[-1]],
            cells - cells[0],
            self.true[owned],
            self.pred[owned],
            self.count[owned],
        )

    def chunks(self) -> Iterator[Episodes]:
        """Yield the episodes in ranges of bounded size."""
        for start, stop in chunk_bounds(self.num_cells):
            yield self.between(start, stop)

    def where(self, keep: Array) -> Episodes:
        """Return the episodes that a boolean mask keeps."""
        cells = np.repeat(keep, self.num_cells)
        return Episodes(
            self.ids[keep],
            starts_of(self.ways[keep]),
            self.classes[np.repeat(keep, self.ways)],
            starts_of(self.num_cells[keep]),
            self.true[cells],
            self.pred[cells],
            self.count[cells],
        )

    def renumbered(self, new_positions: Array | Sequence[int]) -> Episodes:
        """Return the same episodes under another numbering of the classes."""
        return replace(self, classes=np.asarray(new_positions, np.int32)[self.classes])

    def content(self, index: int) -> Hashable:
        """Return what two records of one episode share, whatever their label order."""
        one = self.between(index, index + 1)
        true, pred = one.classes[one.true].tolist(), one.classes[one.pred].tolist()
        cells = zip(true, pred, one.count.tolist(), strict=True)
        return frozenset(one.classes.tolist()), frozenset(cells)


def starts_of(sizes: Array) -> Array:
    """Return where consecutive pieces of these sizes start, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def chunk_bounds(sizes: Array) -> Iterator[tuple[int, int]]:
    """Split items into consecutive ranges of about equal, moderate total size."""
    chunk = starts_of(sizes)[:-1] // _CHUNK_SIZE
    firsts = np.flatnonzero(np.diff(chunk, prepend=-1))
    return pairwise([*firsts.tolist(), len(sizes)])
