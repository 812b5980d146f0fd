"""Sums over the episodes in which two classes met, for many pairs at once.

A run can have far too many pairs to hold, so they come a few rows of the matrix at a
time. Pairs are ordered: (i, j) met if i had queries while j was on offer. In such an
episode, n is the queries of i, and x those of them that were taken for j.

Within `Meetings`, `rows` are the matrix positions of a few true classes, and a pair's
*key* is ``(the place of i in rows) * N + j``.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array, Positions
from episodic_cm.core.ragged import (
    Ragged,
    chunk_bounds,
    ranges,
    tally,
)
from episodic_cm.core.run import Run
from episodic_cm.stats.inference.answers import offers_by_class
from episodic_cm.stats.inference.intervals import RateSums

# Looking one pair up in one episode costs as much as summing this many for all pairs.
_LOOKUP_COST = 3
# Where episodes offer this many classes, and this share of all, a dense table of the
# offers makes a report up to six times as fast. It has at most so many entries. It
# visits every pair of classes, so there must be few of those for each offer.
_DENSE_WAY, _DENSE_SHARE, _DENSE_SIZE, _DENSE_PAIRS = 50, 0.2, 2**24, 50
# With at most this many pairs for each meeting, whole rows are read three times as fast
# as sparse ones, which must be sorted.
_DENSE_ROWS = 30


class PairSums(NamedTuple):
    """Some pairs of different classes, in matrix order, and their sums."""

    true: Positions  # (pairs,)
    pred: Positions
    sums: RateSums

    def where(self, keep: Array) -> PairSums:
        """Return those that a mask or a list of places keeps."""
        sums = RateSums(*(column[keep] for column in self.sums))
        return PairSums(self.true[keep], self.pred[keep], sums)

    @classmethod
    def join(cls, parts: list[PairSums]) -> PairSums:
        """Return the pairs of one part or more, in turn."""
        true, pred, *sums = map(
            np.concatenate,
            zip(*((p.true, p.pred, *p.sums) for p in parts), strict=True),
        )
        return cls(true, pred, RateSums(*sums))


class Meetings:
    """A run's offers, indexed by class."""

    def __init__(self, run: Run) -> None:
        self._episodes = episodes = run.episodes
        self._size = len(run.classes)
        self._may_abstain = run.no_answer is not None
        self._by_class = offers_by_class(run)
        self._offer_queries = queries = episodes.narrow_offer_queries
        self._offered = np.diff(self._by_class.indptr).astype(np.int64)
        # The usual protocol has one number of queries, which spares two sums of three.
        most = int(queries.max(initial=1))
        is_usual = int(queries.sum()) == most * np.count_nonzero(queries)
        self._only_n = most if is_usual else None

        self.count = float(np.sum(episodes.ways.astype(float) ** 2))  # about
        way, entries = self.count / max(len(queries), 1), len(episodes) * self._size
        self._row_work = self._offered * int(way)  # the size of a row's temporaries
        self._dense_offers = None  # or else of shape (episodes, classes)
        is_dense = way >= _DENSE_WAY and len(queries) >= _DENSE_SHARE * entries
        has_few_pairs = self._size**2 <= _DENSE_PAIRS * len(queries)
        if is_dense and has_few_pairs and entries <= _DENSE_SIZE:
            self._dense_offers = 1.0 * (self._by_class.T.toarray(order="C") > 0)
            self._row_work = self._offered + self._size

    def histogram(self) -> Array:
        """Return how many pairs met once, twice and so on, at those places."""
        histogram = np.zeros(self._offered.max(initial=0) + 1, np.int64)
        for rows in self._blocks(np.arange(self._size), self._row_work):
            met = self._product(rows, 0).tocoo()
            found = np.bincount(met.data[rows[met.row] != met.col].astype(np.int64))
            histogram[: len(found)] += found
        return histogram

    def all_pairs(self, classes: Positions) -> Iterator[PairSums]:
        """Yield every pair that met and has one of these as its true class."""
        for rows in self._blocks(classes, self._row_work[classes]):
            keys, exposures = self._exposures_of_rows(rows)
            confused, errors = self._errors(rows)
            sums, places = np.zeros((3, len(keys))), keys.searchsorted(confused)
            sums[:, places] = errors
            pairs = self._pairs(rows, keys, RateSums(*exposures, *sums))
            yield pairs.where(pairs.true != pairs.pred)

    def confused_pairs(self) -> Iterator[PairSums]:
        """Yield the pairs that have an error."""
        for rows in self._blocks(np.arange(self._size), self._work):
            keys, errors = self._errors(rows)
            yield self._pairs(
                rows, keys, RateSums(*self._exposures(rows, keys), *errors)
            )

    def exposures(self, pairs: Array) -> Array:
        """Return Σ1 and Σn as (2, pairs), for sorted pairs given as true * N + pred."""
        found = np.zeros((2, len(pairs)))
        for start, stop in chunk_bounds(self._work):
            own = slice(*pairs.searchsorted([start * self._size, stop * self._size]))
            keys = pairs[own] - start * self._size
            found[:, own] = self._exposures(np.arange(start, stop), keys)[:2]
        return found

    @property
    def _work(self) -> Array:
        """The size of each row's temporaries in `_exposures`."""
        return self._row_work if self._lookup_work is None else self._lookup_work

    @cached_property
    def _lookup_work(self) -> Array | None:
        """Each row's work if pairs are looked up, or None if summing all is less."""
        if self._dense_offers is not None:
            return None
        errors = sum(np.count_nonzero(c.hits == 0) for c in self._episodes.chunks())
        each = min(errors, self._size**2) / max(self._size, 1)
        if _LOOKUP_COST * each * self._by_class.nnz >= self.count:
            return None
        return self._offered * (1 + 2 * int(each))

    def _exposures(self, rows: Positions, keys: Array) -> list[Array]:
        """Return Σ1, Σn and Σn² of some pairs, which need not have met."""
        if self._lookup_work is not None:
            return self._exposures_of_pairs(rows, keys)
        if self._size**2 <= _DENSE_ROWS * self.count:
            products = (self._product(rows, power) for power in self._powers)
            return self._completed([each.toarray().take(keys) for each in products])
        met, exposures = self._exposures_of_rows(rows)
        places = met.searchsorted(keys)
        has_met = np.append(met, -1)[places] == keys
        return [np.append(column, 0)[places] * has_met for column in exposures]

    def _blocks(self, classes: Positions, work: Array) -> list[Array]:
        return [classes[start:stop] for start, stop in chunk_bounds(work)] or [classes]

    def _pairs(self, rows: Positions, keys: Array, sums: RateSums) -> PairSums:
        """Return the pairs that have some keys."""
        row, pred = np.divmod(keys, max(self._size, 1))
        return PairSums(rows[row].astype(np.int64), pred, sums)

    def _offers(self, rows: Positions) -> Ragged:
        """Return the offers with queries of some classes, and their episodes."""
        table = self._by_class[rows]
        columns = {"offer": table.data - 1, "episode": table.indices}
        has_queries = self._offer_queries[columns["offer"]] > 0
        return Ragged(table.indptr, columns).where(has_queries)

    def _errors(self, rows: Positions) -> tuple[Array, list[Array]]:
        """Return the keys of the confused pairs, and their Σx, Σx² and Σx·n."""
        episodes, asked = self._episodes, self._offers(rows)
        offers = asked["offer"]
        first_cells = episodes.first_cells[offers].astype(np.int64)
        num_cells = episodes.first_cells[offers + 1] - first_cells
        cells = ranges(first_cells, num_cells)
        true, pred, count = (
            episodes.cells.columns[name][cells] for name in ("true", "pred", "count")
        )
        wrong = np.flatnonzero(true != pred)
        own = np.arange(len(offers)).repeat(num_cells)[wrong]
        if self._may_abstain:
            is_answer = pred[wrong] < episodes.ways[asked["episode"][own]]
            wrong, own = wrong[is_answer], own[is_answer]
        rivals = episodes.offers.columns["classes"][
            offers[own] - true[wrong] + pred[wrong]
        ]
        keys = asked.rows[own] * self._size + rivals
        # Floats, as the squares of pixel counts can pass int64.
        x, n = count[wrong].astype(float), self._offer_queries[offers][own]
        keys, _, *sums = tally(keys, len(rows) * self._size, x, x * x, x * n)
        return keys, sums

    def _exposures_of_rows(self, rows: Positions) -> tuple[Array, list[Array]]:
        """Return the keys of all pairs that met, and their Σ1, Σn and Σn²."""
        products = [self._product(rows, power) for power in self._powers]
        for product in products:
            product.sort_indices()
        met, first_keys = products[0], np.arange(len(rows), dtype=np.int64) * self._size
        keys = first_keys.repeat(np.diff(met.indptr)) + met.indices
        return keys, self._completed([product.data for product in products])

    def _exposures_of_pairs(self, rows: Positions, keys: Array) -> list[Array]:
        """Return the same for given pairs, by intersecting their lists of episodes."""
        row, pred = np.divmod(keys, max(self._size, 1))
        is_offered = self._by_class[pred].astype(bool)
        shared = self._queries(rows, 1)[row].multiply(is_offered).tocsr()
        pair = np.arange(len(keys)).repeat(np.diff(shared.indptr))
        return self._completed(
            [np.bincount(pair, shared.data**power, len(keys)) for power in self._powers]
        )

    @property
    def _powers(self) -> range:
        return range(1 if self._only_n else 3)

    def _completed(self, sums: list[Array]) -> list[Array]:
        """Return Σ1, Σn and Σn², given those of `_powers`."""
        n = self._only_n
        return [sums[0], sums[0] * n, sums[0] * float(n * n)] if n else sums

    def _product(self, rows: Positions, power: int) -> csr_array[np.float64]:
        """Return Σnᵖ for each pair with one of some true classes, as (rows, N)."""
        queries = self._queries(rows, power)
        if self._dense_offers is not None:
            return csr_array(queries @ self._dense_offers)
        offers = self._episodes.offers.take(queries.indices)
        ones = np.ones(offers.starts[-1])
        picked = offers.sparse(ones, offers.columns["classes"], self._size)
        places = np.arange(queries.nnz, dtype=np.int32)
        shape = len(rows), queries.nnz
        summing = csr_array((queries.data, places, queries.indptr), shape=shape)
        return csr_array(summing @ picked)

    def _queries(self, rows: Positions, power: int) -> csr_array[np.float64]:
        """Return nᵖ, as (rows, episodes)."""
        asked = self._offers(rows)
        values = self._offer_queries[asked["offer"]].astype(float) ** power
        return asked.sparse(values, asked["episode"], len(self._episodes))
