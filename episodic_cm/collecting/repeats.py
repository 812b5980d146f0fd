"""Find episodes that come a second time without an id (docs/statistics.md).

Episodes also agree by chance, and in some runs they all do. So a match is a repeat
only if chance cannot explain it, judged by how often these episodes agree anyway.
"""

from array import array
from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from episodic_cm.core.arrivals import Arrival
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.types import Array

# The odds against chance that a repeat needs, for each pair of places in the run.
_ODDS = 100_000
# To bound the memory, landmarks are thinned to one in 32 whenever this many more came.
_FRESH_LANDMARKS, _LANDMARK_STEP = 65_536, 32
# Taking chance for padding costs one episode, so far less evidence will do.
_PADDING_RISK = 0.1


class Repeat(NamedTuple):
    """The `length` episodes from `start` on equal those from `source` on."""

    source: int
    start: int
    length: int


class RepeatFinder:
    """Follow a run's episodes, and notice a stretch of them that comes again.

    An episode's key is its class list, its size and its samples. Where those are the
    same as in the episode before, it covers the answers too. A *landmark* is the place
    where two keys first stood in a row; meeting them again starts a closer look.
    """

    def __init__(self) -> None:
        self.keys = array("q")
        self._has_id = bytearray()
        self._landmarks: dict[int, int] = {}
        self._most_landmarks = _FRESH_LANDMARKS
        self._last_key = self._last_task = -1

    def follow_one(self, arrival: Arrival) -> Repeat | None:
        """Take an episode that is not counted yet, and return a repeat that it ends."""
        episode_id, classes, codes, samples = arrival
        if samples is None:
            key = task = hash((*classes, len(codes)))
        else:
            queries, _, supports, _ = samples
            asked = len(codes) if queries is None else queries.dot(queries)
            shown = 0 if supports is None else sum(supports.tolist())
            key = task = hash((*classes, asked, shown))
        if task == self._last_task:
            key = hash((task, int(codes.dot(codes))))
        position = len(self.keys)
        source = self._landmarks.setdefault(key ^ (self._last_key >> 1), position)
        self._last_key, self._last_task = key, task
        self.keys.append(key)
        self._has_id.append(episode_id is not None)
        return None if source == position else self.repeat(source, position)

    def follow(
        self, episodes: Episodes, keys: Array | None = None
    ) -> Iterator[list[int]]:
        """Take counted episodes; yield (source, position) wherever a landmark recurs.

        Other `keys` may stand in for the usual ones.
        """
        done = 0
        for chunk in filter(len, episodes.chunks()):
            own = (
                self._keys_of(chunk) if keys is None else keys[done : done + len(chunk)]
            )
            first, done = len(self.keys), done + len(chunk)
            pairs = own ^ (np.append(self._last_key, own[:-1]) >> 1)
            found = map(self._landmarks.setdefault, pairs.tolist(), count(first))
            places = np.fromiter(found, np.int64), np.arange(first, first + len(own))
            self._last_key = int(own[-1])
            self.keys.frombytes(own.tobytes())
            self._has_id += chunk.has_id.tobytes()
            self.thin()
            yield from np.column_stack(places)[places[0] != places[1]].tolist()

    def repeat(self, source: int, position: int) -> Repeat | None:
        """Return the stretch that ends at `source`, if it repeats at `position`."""
        keys, has_id, lag = self.keys, self._has_id, position - source
        start = source + 1
        place_of: dict[int, int] = {}
        while start > max(0, source + 1 - lag):
            here, there = start - 1, start - 1 + lag
            # Two ids always say that two episodes are distinct.
            if keys[here] != keys[there] or (has_id[here] and has_id[there]):
                break
            start = here
            place_of.setdefault(keys[here], here)  # a key that recurs is no news
        needed = _ODDS * position**2
        if lag ** min(len(place_of), 64) <= needed:  # the most that the odds could be
            return None
        # A key that comes back after g episodes matches by chance once in about g.
        odds = 1
        for key, place in place_of.items():
            odds *= keys.index(key, place + 1) - place
            if odds > needed:
                return Repeat(start, start + lag, source + 1 - start)
        return None

    def thin(self) -> None:
        """Forget most old landmarks, if there are many. The opening ones stay."""
        if len(self._landmarks) > self._most_landmarks:
            self._landmarks = {
                pair: place
                for pair, place in self._landmarks.items()
                if place < _LANDMARK_STEP or place % _LANDMARK_STEP == 0
            }
            self._most_landmarks = len(self._landmarks) + _FRESH_LANDMARKS

    def _keys_of(self, episodes: Episodes) -> Array:
        """Return the keys that `follow_one` would make."""
        offers, cells, ways = episodes.offers, episodes.cells, episodes.ways
        digests = [episodes.queries]
        if episodes.sample_columns:
            queries, supports = map(episodes.tables.get, ("queries", "supports"))
            digests = [
                episodes.queries
                if queries is None
                else queries.sum(queries["query"] ** 2),
                0 * ways if supports is None else supports.sum(supports["support"]),
            ]
        tasks = np.empty(len(episodes), np.int64)
        for way in np.unique(ways).tolist():
            rows = np.flatnonzero(ways == way)
            labels = offers.take(rows)["classes"].reshape(-1, way).T.tolist()
            task_tuples = zip(
                *labels, *(d[rows].tolist() for d in digests), strict=True
            )
            tasks[rows] = np.fromiter(map(hash, task_tuples), np.int64)
        keys = tasks.copy()
        if (same := np.diff(tasks, prepend=self._last_task) == 0).any():
            codes = cells["true"] * cells.spread(ways) + cells["pred"]
            answers = cells.sum(cells["count"] * codes * codes)
            both = zip(tasks[same].tolist(), answers[same].tolist(), strict=True)
            keys[same] = np.fromiter(map(hash, both), np.int64)
        self._last_task = int(tasks[-1])
        return keys


def repeat_between(parts: Episodes, results: Array, starts: Array) -> Repeat | None:
    """Find a stretch of one part that an earlier part holds too.

    The parts stand end to end from `starts`. The usual keys see through other
    answers, and `results`, the fingerprints, see through another label order.
    """
    part_start = np.repeat(starts[:-1], np.diff(starts))
    for keys in None, results.view(np.int64):
        finder = RepeatFinder()
        for source, position in finder.follow(parts, keys):
            if source < part_start[position] and (
                found := finder.repeat(source, position)
            ):
                return found
    return None


def padded_positions(ids: Array, results: Array, starts: Array) -> list[int]:
    """Find the episodes that a distributed sampler added to the ends of parts.

    It gives all ranks equally many episodes by handing out their first ones again.
    """
    sizes = np.diff(starts)
    if sizes.min() < max(sizes.max(), 2):
        return []
    first_with = {results[first]: first for first in starts[:-1]}
    padding = [
        stop - 1
        for start, stop in pairwise(starts)
        if (first := first_with.get(results[stop - 1], start)) != start
        and None in (ids[first], ids[stop - 1])
    ]
    _, uses = np.unique(np.delete(results, padding), return_counts=True)
    # One more pair than was seen, as no agreement so far does not rule it out.
    agreement = (uses @ (uses - 1) + 2) / (uses.sum() * (uses.sum() - 1))
    return padding if len(sizes) * (len(sizes) - 1) * agreement < _PADDING_RISK else []
