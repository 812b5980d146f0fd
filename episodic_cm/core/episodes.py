"""Episodes as ragged tables of exact integers."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from episodic_cm.core import ragged
from episodic_cm.core.ragged import (
    Buffers,
    Ragged,
    appended,
    chunk_bounds,
    narrowed,
    starts_of,
    tally,
)
from episodic_cm.core.types import Array

_SAMPLE_COLUMN = {"queries": "query", "supports": "support"}


@dataclass(frozen=True, eq=False)
class Episodes:
    """A list of episodes: an id for each, and a row for each in some ragged tables.

    ``offers`` has an item for each class on offer, in label order. Its column
    ``classes`` is a position in some list of class ids.

    ``cells`` has an item for each non-zero cell of the episode's own matrix, so at
    least one. ``true`` and ``pred`` are local labels, by which the cells are sorted,
    and ``count`` is the number of queries.

    Two more tables are there if the samples have ids. ``queries`` has an item for
    each query, in the order of the cells, which therefore give its labels. ``supports``
    has one for each support, with its ``support_label``. Their columns ``query`` and
    ``support`` are positions in some list of sample ids.
    """

    ids: Array  # object: int, str or None
    tables: Mapping[str, Ragged]
    derived: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_queries(
        cls,
        ids: Array,
        ways: Array,
        classes: Array,
        sizes: Array,
        codes: Array,
        query_samples: Array | None = None,
        supports: Ragged | None = None,
    ) -> Episodes:
        """Count queries, given as ``true * way + pred``, `sizes` for each episode."""
        matrix_starts = starts_of(ways * ways)
        if len(ids) > 1:  # number the cells of all matrices end to end
            codes = codes + np.repeat(matrix_starts[:-1], sizes)
        samples = {}
        if query_samples is not None:
            # Narrow numbers sort in linear time.
            by_cell = query_samples[narrowed(codes).argsort(kind="stable")]
            samples["queries"] = Ragged.from_sizes(sizes, query=by_cell)
        if supports is not None:
            samples["supports"] = supports
        codes, count = tally(codes, matrix_starts[-1])
        num_cells = np.diff(np.searchsorted(codes, matrix_starts))
        codes = codes - np.repeat(matrix_starts[:-1], num_cells)
        true, pred = np.divmod(codes, np.repeat(ways, num_cells))
        offers = Ragged.from_sizes(ways, classes=classes)
        cells = Ragged.from_sizes(num_cells, true=true, pred=pred, count=count)
        return cls(ids, {"offers": offers, "cells": cells, **samples})

    @classmethod
    def from_tables(cls, ids: Array, classes: Array, tables: Array) -> Episodes:
        """Take a way x way table of counts for each, and the classes end to end."""
        episode, true, pred = tables.nonzero()
        offers = Ragged.from_sizes(np.full(len(ids), tables.shape[1]), classes=classes)
        cells = Ragged.from_sizes(
            np.bincount(episode),
            true=true,
            pred=pred,
            count=tables[episode, true, pred],
        )
        return cls(ids, {"offers": offers, "cells": cells})

    @classmethod
    def empty(cls) -> Episodes:
        """Return no episodes."""
        nothing = np.zeros(0, np.int64)
        return cls.from_queries(np.zeros(0, object), nothing, nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Episodes)
            and self.ids.tolist() == other.ids.tolist()
            and self.tables == other.tables
        )

    @property
    def offers(self) -> Ragged:
        """The classes on offer in each episode."""
        return self.tables["offers"]

    @property
    def cells(self) -> Ragged:
        """The non-zero cells of each episode's matrix."""
        return self.tables["cells"]

    @cached_property
    def has_id(self) -> Array:
        """Whether each episode was given an id."""
        return np.asarray(np.not_equal(self.ids, np.array(None)))

    @property
    def ways(self) -> Array:
        """The number of classes on offer in each episode."""
        return self.offers.sizes

    @cached_property
    def queries(self) -> Array:
        """The queries of each episode."""
        return self.by_chunk(lambda c: c.cells.sum(c.cells["count"]))

    @cached_property
    def correct(self) -> Array:
        """The correctly classified queries of each episode."""
        return self.by_chunk(lambda c: c.cells.sum(c.hits))

    @property
    def accuracy(self) -> Array:
        """The accuracy of each episode."""
        accuracy: Array = self.correct / self.queries
        return accuracy

    @cached_property
    def offer_queries(self) -> Array:
        """The queries of each offer, which may be none."""
        return self.by_chunk(lambda c: c.sum_by_offer(c.cells["count"]))

    @cached_property
    def offer_correct(self) -> Array:
        """The correctly classified queries of each offer."""
        return self.by_chunk(lambda c: c.sum_by_offer(c.hits))

    @property
    def hits(self) -> Array:
        """The count of each cell on the diagonal, and zero for the others."""
        columns = self.cells.columns
        hits: Array = self.cells["count"] * (columns["true"] == columns["pred"])
        return hits

    @property
    def sample_columns(self) -> list[Array]:
        """The samples of the queries and those of the supports, as far as known."""
        known = (role for role in _SAMPLE_COLUMN if role in self.tables)
        return [self.tables[role].columns[_SAMPLE_COLUMN[role]] for role in known]

    @property
    def support_offers(self) -> Array:
        """The offer that each support belongs to."""
        supports = self.tables["supports"]
        offers = supports.spread(self.offers.starts[:-1])
        offers += supports.columns["support_label"]
        return offers

    @cached_property
    def offer_supports(self) -> Array:
        """The supports of each offer, which may be none."""
        return self.by_chunk(
            lambda c: np.bincount(c.support_offers, minlength=c.offers.starts[-1])
        )

    def offers_of(self, side: str) -> Array:
        """Return the offer that is the "true" or the "pred" class of each cell."""
        offers = self.cells.spread(self.offers.starts[:-1])
        offers += self.cells.columns[side]
        return offers

    def classes_of(self, side: str) -> Array:
        """Return the "true" or the "pred" class of each cell."""
        classes: Array = self.offers["classes"][self.offers_of(side)]
        return classes

    def sum_by_offer(self, values: Array | int) -> Array:
        """Add up a value of each cell along the rows of the episodes' matrices."""
        sums = np.zeros(self.offers.starts[-1], np.int64)
        np.add.at(sums, self.offers_of("true"), values)
        return sums

    def sum_by_class(self, values: Array, size: int = 0) -> Array:
        """Add up a value of each episode for each class that it had on offer."""
        if len(self):
            size = max(size, int(self.offers.columns["classes"].max()) + 1)
        sums, done = np.zeros(size), 0
        for chunk in self.chunks():
            weights = chunk.offers.spread(values[done : done + len(chunk)])
            sums += np.bincount(chunk.offers["classes"], weights, size)
            done += len(chunk)
        return sums

    def between(self, start: int, stop: int) -> Episodes:
        """Return a range of episodes, in time that does not depend on the others."""
        if start == 0 and stop >= len(self):
            return self  # with all that was worked out for it
        tables = {name: t.between(start, stop) for name, t in self.tables.items()}
        return Episodes(self.ids[start:stop], tables)

    def take(self, positions: Array) -> Episodes:
        """Return the episodes at the given positions, in that order."""
        tables = {name: t.take(positions) for name, t in self.tables.items()}
        return Episodes(self.ids[positions], tables)

    def chunks(self) -> Iterator[Episodes]:
        """Yield the episodes in ranges of bounded size: at least one range."""
        if sum(table.starts[-1] for table in self.tables.values()) <= ragged.CHUNK_SIZE:
            yield self
            return
        sizes = sum(table.sizes for table in self.tables.values())
        for start, stop in chunk_bounds(np.asarray(sizes)):
            yield self.between(start, stop)

    def by_chunk(self, function: Callable[[Episodes], Array]) -> Array:
        """Join what a function gives for each chunk, to keep its temporaries small."""
        return np.concatenate([function(chunk) for chunk in self.chunks()])

    def followed_by(self, tail: Episodes, buffers: Buffers) -> Episodes:
        """Join two lists of episodes; `ragged.appended` explains the buffers."""
        if not len(self):
            return tail
        tables = {
            name: table.followed_by(tail.tables[name], buffers, name)
            for name, table in self.tables.items()
        }
        return Episodes(appended(self.ids, tail.ids, buffers, "ids"), tables)

    def with_classes(self, new_positions: Array) -> Episodes:
        """Return the same episodes under another numbering of the classes."""
        offers = self.offers.translated("classes", new_positions)
        return Episodes(self.ids, {**self.tables, "offers": offers})

    def with_samples(self, new_positions: Array) -> Episodes:
        """Return the same episodes under another numbering of the samples."""
        tables = dict(self.tables)
        for role in tables.keys() & _SAMPLE_COLUMN:
            tables[role] = tables[role].translated(_SAMPLE_COLUMN[role], new_positions)
        return (
            self
            if all(tables[n] is t for n, t in self.tables.items())
            else Episodes(self.ids, tables)
        )

    def with_tables(self, names: Container[str]) -> Episodes:
        """Return the same episodes with only those of their tables that are named."""
        tables = {name: table for name, table in self.tables.items() if name in names}
        return self if len(tables) == len(self.tables) else Episodes(self.ids, tables)
