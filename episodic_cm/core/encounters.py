"""Which classes met, for a matrix that no longer has its episodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from episodic_cm.core import Array, Positions
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged, chunk_bounds


@dataclass(frozen=True, eq=False)
class Encounters:
    """Pairs of lists: some classes that had queries, and those that were on offer.

    Class i met class j if one pair has i in its first list, and j in its second. That
    never takes more memory than the episodes did, as a table of all pairs could.
    """

    asked: Ragged  # a row for each pair of lists, with the column "classes"
    offered: Ragged
    size: int  # of the matrix

    @classmethod
    def of_episodes(cls, episodes: Episodes, size: int) -> Encounters:
        """Return the lists of some episodes, or one pair a class if that is less."""
        offers = episodes.offers
        lists = cls(offers.where(episodes.narrow_offer_queries > 0), offers, size)
        is_larger = offers.starts[-1] > size**2
        return cls.of_table(lists.met(np.arange(size))) if is_larger else lists

    @classmethod
    def of_table(cls, met: Array) -> Encounters:
        """Return a pair of lists for each row of an (N, N) mask."""
        sizes = met.sum(axis=1)
        rows = np.flatnonzero(sizes)  # a class without queries met none
        asked = Ragged.from_sizes(np.ones_like(rows), classes=rows)
        offered = Ragged.from_sizes(sizes[rows], classes=np.flatnonzero(met) % len(met))
        return cls(asked, offered, len(met))

    @classmethod
    def of_all(cls, has_queries: Array) -> Encounters:
        """Return the lists of a test in which all classes were on offer."""
        asked, offered = (
            Ragged.from_sizes(np.array([len(classes)]), classes=classes)
            for classes in (np.flatnonzero(has_queries), np.arange(len(has_queries)))
        )
        return cls(asked, offered, len(has_queries))

    @classmethod
    def joined(cls, parts: Sequence[Encounters]) -> Encounters:
        """Return the lists of one part or more, which number their classes alike."""
        asked, offered = (
            Ragged.from_sizes(
                np.concatenate([table.sizes for table in tables]),
                classes=np.concatenate([table["classes"] for table in tables]),
            )
            for tables in ([p.asked for p in parts], [p.offered for p in parts])
        )
        return cls(asked, offered, parts[0].size)

    def renumbered(self, positions: Positions, size: int) -> Encounters:
        """Return the same lists for a matrix in which class c has ``positions[c]``."""
        asked, offered = (
            t.translated("classes", positions) for t in (self.asked, self.offered)
        )
        return Encounters(asked, offered, size)

    def met(self, rows: Positions, columns: Positions | None = None) -> Array:
        """Mark which of some classes met which of others, or of all."""
        by_class, offered = self._matrices
        offered = offered if columns is None else offered[:, columns]
        return np.asarray((by_class[rows] @ offered).toarray())

    @cached_property
    def have_gaps(self) -> bool:
        """Whether a class that had queries never met some class."""
        by_class, offered = self._matrices
        rows = np.flatnonzero(np.diff(by_class.indptr))
        return any(
            (by_class[rows[start:stop]] @ offered).nnz < (stop - start) * self.size
            for start, stop in chunk_bounds(np.full(len(rows), self.size))
        )

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        """The asked classes as (N, lists), and those on offer as (lists, N)."""
        asked, offered = (
            table.sparse(np.ones(table.starts[-1], bool), table["classes"], self.size)
            for table in (self.asked, self.offered)
        )
        return asked.T.tocsr(), offered
