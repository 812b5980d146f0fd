"""Episodes as ragged tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from episodic_cm.core import Array, OfferIndices, Positions
from episodic_cm.core.columns import ROLES, Column, columns_in
from episodic_cm.core.ragged import (
    Buffers,
    Ragged,
    appended,
    chunks_at,
    narrow_starts_of,
    narrowed,
)


@dataclass(frozen=True, eq=False)
class Episodes:
    """A list of episodes: an id for each, and a row for each in some ragged tables.

    ``offers`` has an item for each class on offer, in label order. Its column
    ``classes`` holds matrix positions in a `Run`, and the store's numbers in a store.

    ``cells`` has an item for each non-zero cell of the episode's own matrix, so at
    least one. ``true`` and ``pred`` are local labels, by which the cells are sorted,
    and ``count`` is the number of queries. A ``pred`` that equals the way is no answer.

    The other tables hold the further columns of `columns.py`, and are there only if
    they have one. ``queries`` has an item for each query, in the order of the cells,
    which therefore give its labels. ``supports`` has one for each support, with its
    ``true`` label. ``episodes`` has one for each episode. Sample ids are stored as
    positions in some list of them.
    """

    ids: Array  # object: int, str or None
    tables: Mapping[str, Ragged]
    derived: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def empty(cls) -> Episodes:
        """Return no episodes."""
        none = np.zeros(0, np.int64)
        offers = Ragged.from_sizes(none, classes=none)
        cells = Ragged.from_sizes(none, true=none, pred=none, count=none)
        return cls(np.zeros(0, object), {"offers": offers, "cells": cells})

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
    def columns(self) -> frozenset[Column]:
        """The further columns."""
        names = self.tables.keys() - {"offers", "cells"}
        return columns_in(**{name: self.tables[name].columns for name in names})

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """Which samples have ids: "queries", "supports", both or neither."""
        tables = self.tables
        return tuple(r for r in ROLES if r in tables and ROLES[r] in tables[r].columns)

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
        return self.narrow_offer_queries.astype(np.int64)

    @cached_property
    def narrow_offer_queries(self) -> Array:
        """The same in the narrowest type, on which arithmetic would wrap around."""
        return self.by_chunk(lambda c: narrowed(c.sum_by_offer(c.cells["count"])))

    @cached_property
    def narrow_offer_correct(self) -> Array:
        """The correctly classified queries of each offer, in the narrowest type."""
        return self.by_chunk(lambda c: narrowed(c.sum_by_offer(c.hits)))

    @cached_property
    def first_cells(self) -> Array:
        """The first cell of each offer, and then the number of cells."""
        return narrow_starts_of(self.by_chunk(lambda c: narrowed(c.sum_by_offer(1))))

    @cached_property
    def first_queries(self) -> Array:
        """The first query of each cell, and then the number of queries."""
        return narrow_starts_of(self.cells.columns["count"])

    @property
    def hits(self) -> Array:
        """The count of each cell on the diagonal, and zero for the others."""
        columns = self.cells.columns
        hits: Array = self.cells["count"] * (columns["true"] == columns["pred"])
        return hits

    @property
    def unanswered(self) -> Array:
        """The places of the cells whose queries got no answer."""
        pred, ways = self.cells.columns["pred"], self.ways
        if not len(self) or pred.max() < ways.min():
            return np.zeros(0, np.int64)
        return np.flatnonzero(pred == self.cells.spread(ways))

    @property
    def sample_columns(self) -> list[Array]:
        """The samples of the queries and those of the supports, as far as known."""
        return list(map(self.samples, self.roles))

    @property
    def support_offers(self) -> OfferIndices:
        """The offer that each support belongs to."""
        supports = self.tables["supports"]
        offers = supports.spread(self.offers.starts[:-1])
        offers += supports.columns["true"]
        return offers

    @cached_property
    def offer_supports(self) -> Array:
        """The supports of each offer, which may be none."""
        return self.by_chunk(
            lambda c: np.bincount(c.support_offers, minlength=c.offers.starts[-1])
        )

    def samples(self, role: str) -> Array:
        """Return the sample of each of the "queries", or of each of the "supports"."""
        return self.tables[role].columns[ROLES[role]]

    def offers_of(self, side: str) -> OfferIndices:
        """Return the offer that is the "true" or the "pred" class of each cell."""
        offers = self.cells.spread(self.offers.starts[:-1])
        offers += self.cells.columns[side]
        return offers

    def classes_of(self, side: str) -> Positions:
        """Return the "true" or the "pred" class of each cell, or -1 for no answer."""
        classes: Array = self.offers["classes"].take(self.offers_of(side), mode="clip")
        if side == "pred":
            classes[self.unanswered] = -1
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

    def without(self, unwanted: Array) -> Episodes:
        """Return all episodes but those at some positions, or under a mask."""
        keep = np.ones(len(self), bool)
        keep[unwanted] = False
        if keep.all():
            return self
        tables = {name: table.only(keep) for name, table in self.tables.items()}
        return Episodes(self.ids[keep], tables)

    def only_queries(self, is_kept: Array) -> Episodes:
        """Return the same episodes, with only the queries whose sample a mask keeps.

        Each episode must keep one.
        """
        queries = self.tables["queries"]
        keep = is_kept[self.samples("queries")]
        count = Ragged(self.first_queries.astype(np.int64), {}).sum(keep.astype(int))
        cells = Ragged(self.cells.starts, {**self.cells.columns, "count": count})
        cut = {"cells": cells.where(count > 0), "queries": queries.where(keep)}
        return Episodes(self.ids, {**self.tables, **cut})

    def chunks(self) -> Iterator[Episodes]:
        """Yield the episodes in ranges of bounded size: at least one range."""
        starts = np.asarray(sum(table.starts for table in self.tables.values()))
        for start, stop in chunks_at(starts) if len(self) else [(0, 0)]:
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
        if offers is self.offers:
            return self  # with all that was worked out for it
        return Episodes(self.ids, {**self.tables, "offers": offers})

    def with_samples(self, new_positions: Array) -> Episodes:
        """Return the same episodes under another numbering of the samples."""
        tables = dict(self.tables)
        for role in self.roles:
            tables[role] = tables[role].translated(ROLES[role], new_positions)
        is_same = all(tables[name] is table for name, table in self.tables.items())
        return self if is_same else Episodes(self.ids, tables)
