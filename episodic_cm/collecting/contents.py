"""What a store can hold: a growing list of episodes, or a growing test set.

Both take numbered batches, under the store's lock. Every change takes effect in one
step, so an interrupt leaves whole batches. What is written before that step (an entry
of a dict, the spare room of an array) means nothing until a batch refers to it.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from operator import itemgetter

import numpy as np

from episodic_cm.collecting.merging import (
    check_same,
    positions_by_id,
    without_repeated_ids,
)
from episodic_cm.collecting.numbering import ClassNumbers, SampleNumbers
from episodic_cm.core import Array, Id
from episodic_cm.core.batch import Batch, count_batches
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, Columns, joined, rows_of
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.queries import as_test_set, with_classes
from episodic_cm.core.ragged import Buffers
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.samples import claims

# Counting costs the same few numpy calls for one episode as for hundreds, so small
# episodes are buffered. A large one would hold too much memory there.
_MAX_BUFFERED_EPISODES = 1024
_MAX_BUFFERED_QUERIES = 1000


class EpisodeList:
    """Episodes, each id once."""

    kind = Kind.EPISODES

    def __init__(self, episodes: Episodes | None = None) -> None:
        episodes = Episodes.empty() if episodes is None else episodes
        # The episodes that are counted, and the batches that are not yet. Each of
        # those stands beside the length of the list with it.
        self._state: tuple[Episodes, list[tuple[Batch, int]]] = episodes, []
        self._position_of = positions_by_id(episodes)
        self._spare_room: Buffers = {}

    def __len__(self) -> int:
        counted, buffer = self._state
        return buffer[-1][1] if buffer else len(counted.ids)

    def __contains__(self, episode_id: Id) -> bool:
        return self._find(episode_id) is not None

    def add(self, batch: Batch, length: int) -> None:
        """Append a batch to a list of some length. A known id is not added again."""
        ids = batch.ids
        if ids[0] is not None:
            if len(set(ids).difference(self._position_of)) < len(ids):
                self._add_unknown(count_batches([batch]))
                return
            self._position_of.update(zip(ids, count(length)))
        counted, buffer = self._state
        buffer.append((batch, length := length + len(ids)))
        is_large = len(batch.queries[TRUE]) > _MAX_BUFFERED_QUERIES * len(ids)
        if is_large or length - len(counted.ids) >= _MAX_BUFFERED_EPISODES:
            self.whole()

    def whole(self) -> Episodes:
        """Return all that was added, as the same object until more is."""
        counted, buffer = self._state
        if buffer:
            new = count_batches([batch for batch, _ in buffer])
            self._state = counted.followed_by(new, self._spare_room), []
        return self._state[0]

    def claims(self) -> Iterator[tuple[Array, Array]]:
        """Yield the samples that are in use, and their classes."""
        episodes = self.whole()
        return map(claims, episodes.chunks() if episodes.roles else ())

    def into(self, run: Run, classes: ClassNumbers, samples: SampleNumbers) -> Run:
        """Put the episodes into a run, with positions in place of the numbers."""
        episodes = self.whole()
        used, positions = classes.in_matrix_order([episodes.offers.columns["classes"]])
        ids, places = samples.in_sorted_order(episodes.sample_columns)
        episodes = episodes.with_samples(places).with_classes(positions)
        return replace(run, classes=used, source=episodes, sample_ids=ids)

    def _find(self, episode_id: Id | None) -> int | None:
        position = self._position_of.get(episode_id)
        if position is None or position >= len(self):
            return None
        return position if self.whole().ids[position] == episode_id else None

    def _add_unknown(self, new: Episodes) -> None:
        """Append counted episodes, less those whose id is known."""
        episodes, new = self.whole(), without_repeated_ids(new)
        earlier = [self._find(episode_id) for episode_id in new.ids]
        again = np.flatnonzero([position is not None for position in earlier])
        if len(again):
            check_same(
                episodes.take(np.array(earlier)[again].astype(int)), new.take(again)
            )
        if len(new := new.without(again)):
            self._position_of.update(positions_by_id(new, len(episodes)))
            self._state = episodes.followed_by(new, self._spare_room), []


class QueryList:
    """The queries of a test set, with class numbers as their labels."""

    kind = Kind.TEST_SET

    def __init__(self, queries: Columns | None = None, num_classes: int = 0) -> None:
        # Each piece stands after the number of rows before it.
        self._pieces = [] if queries is None else [(0, queries)]
        # The classes of a loaded test set stay on offer, even those that none names.
        self._first_classes = np.arange(num_classes)

    def __len__(self) -> int:
        return 1 if self._pieces else 0  # as a test set is one episode

    def __contains__(self, episode_id: Id) -> bool:
        return False

    def add(self, batch: Batch, _: int) -> None:
        """Append a batch."""
        queries, start = batch.queries, 0
        if batch.classes:
            queries = with_classes(queries, np.array(batch.classes))
        for name in TRUE, PRED:  # which halves the memory
            queries[name] = queries[name].astype(np.int32, copy=False)
        if self._pieces:
            start, last = self._pieces[-1]
            start += len(last[TRUE])
        self._pieces.append((start, queries))

    def whole(self) -> Columns:
        """Return all that was added, as the same object until more is."""
        if len(self._pieces) > 1:
            self._pieces = [(0, self.from_row(0))]
        return self._pieces[0][1]

    def from_row(self, row: int) -> Columns:
        """Return the last rows, in time proportional to them."""
        first = bisect_right(self._pieces, row, key=itemgetter(0)) - 1
        (start, piece), *later = self._pieces[first:]
        rest = rows_of(piece, slice(row - start, None))
        return joined([rest, *(each for _, each in later)])

    def claims(self) -> Iterator[tuple[Array, Array]]:
        """Yield the samples that are in use, and their classes."""
        for _, piece in self._pieces:
            if QUERY_IDS in piece:
                yield piece[QUERY_IDS], piece[TRUE]

    def into(self, run: Run, classes: ClassNumbers, samples: SampleNumbers) -> Run:
        """Put the test set into a run, with positions in place of the numbers."""
        queries = self.whole()
        answers = queries[PRED][queries[PRED] >= 0]
        seen = self._first_classes, queries[TRUE], answers
        used, positions = classes.in_matrix_order(seen)
        ids, places = samples.in_sorted_order(each for each, _ in self.claims())
        queries = with_classes(queries, positions)
        if QUERY_IDS in queries:
            queries[QUERY_IDS] = places[queries[QUERY_IDS]]
        return as_test_set(replace(run, classes=used, sample_ids=ids), queries)
