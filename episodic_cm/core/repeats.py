"""Episodes that come again (docs/methods.md).

*Tries* are episodes of one task, as their sample ids show. *Repeats* lie in a stretch
that equals an earlier one, as when a loop ran twice. Both count like any episode, but
share the draw of the first of their kind.
"""

from __future__ import annotations

from array import array
from dataclasses import replace

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import (
    hashed,
    list_fingerprints,
    result_fingerprints,
    try_fingerprints,
)
from episodic_cm.core.ragged import first_places
from episodic_cm.core.run import Kind, Run, cached_on_run

# So many different episodes with errors never come again, in order, by chance.
STRETCH = 20
_BASE, _MODULUS = 0x9E3779B97F4A7C15, 2**64  # of a polynomial hash


class StretchFinder:
    """Find the stretches of a growing sequence of keys that equal earlier ones.

    Only a stretch with `STRETCH` different *telling* keys counts. Each of its keys lies
    in a shortest such stretch, from some start or up to some end. So it is enough to
    remember those, by a rolling hash (Karp and Rabin, 1987). The rule itself is ours.
    """

    def __init__(self) -> None:
        self._prefix_hashes = array("Q", [0])
        self._last_place_of: dict[int, int] = {}  # of the latest telling keys, in order
        self._start = -1  # of the shortest stretch up to the last key, if there is one
        self._first_start_of: dict[int, int] = {}  # by a stretch's hash
        self._marked_until = 0

    def extend(self, keys: Array, is_telling: Array) -> list[tuple[int, int]]:
        """Read more keys, and return each place that is now known to repeat another.

        It comes with that other place. It may be that of a key from an earlier call.
        """
        found = []
        for key, telling in zip(keys.tolist(), is_telling.tolist(), strict=True):
            for start in self._append(key, telling):
                first = self._first_start_of.setdefault(self._hash_from(start), start)
                if first < start:
                    found += [(new, new - start + first) for new in self._mark(start)]
        return found

    def _append(self, key: int, telling: bool) -> range:
        """Return the starts of the shortest stretches that end with a new key."""
        place, earlier_start = len(self._prefix_hashes) - 1, self._start
        self._prefix_hashes.append((self._prefix_hashes[-1] * _BASE + key) % _MODULUS)
        if telling:
            self._last_place_of.pop(key, None)
            self._last_place_of[key] = place
            if len(self._last_place_of) == STRETCH:
                self._start = self._last_place_of.pop(next(iter(self._last_place_of)))
        if self._start < 0:
            return range(0)
        return range(min(earlier_start + 1, self._start), self._start + 1)

    def _hash_from(self, start: int) -> int:
        """Hash the keys from a place up to the last."""
        shift = pow(_BASE, len(self._prefix_hashes) - 1 - start, _MODULUS)
        return (self._prefix_hashes[-1] - self._prefix_hashes[start] * shift) % _MODULUS

    def _mark(self, start: int) -> range:
        """Mark all places from a start as repeats, and return those that were not."""
        # Starts never go back, so what is marked from this one on has no gap.
        new = range(max(start, self._marked_until), len(self._prefix_hashes) - 1)
        self._marked_until = new.stop
        return new


def evidence_of(episodes: Episodes) -> tuple[Array, Array]:
    """Return the key of each episode, and whether it is telling: if it has errors."""
    return result_fingerprints(episodes), episodes.correct < episodes.queries


def may_have_stretch(keys: Array, is_telling: Array) -> bool:
    """Rule out most runs, far faster than a `StretchFinder` reads them."""
    if np.count_nonzero(is_telling) <= STRETCH:
        return False
    powers = np.full(STRETCH, _BASE, np.uint64).cumprod()
    return _has_duplicates(np.convolve(keys[is_telling], powers, "valid"))


def repeat_sources(episodes: Episodes) -> Array:
    """Return the position of the episode that each one repeats, or -1."""
    if episodes.has_id.all():
        return np.full(len(episodes), -1)
    if "sources" not in episodes.derived:
        sources = _stretch_sources(*evidence_of(episodes))
        sources[episodes.has_id & episodes.has_id[sources]] = -1  # their ids differ
        episodes.derived["sources"] = sources
    return episodes.derived["sources"]


def repeats_among(episodes: Episodes) -> Array:
    """Mark each episode that repeats an earlier one."""
    return np.asarray(repeat_sources(episodes) >= 0)


def copies_among(episodes: Episodes) -> Array:
    """Mark the repeats, and each episode with an earlier one's samples and answers."""
    copies = repeats_among(episodes)
    if len(episodes.roles) == 2 and not episodes.has_id.all():
        firsts = first_places(result_fingerprints(episodes))
        have_ids = episodes.has_id & episodes.has_id[firsts]
        copies |= (firsts < np.arange(len(episodes))) & ~have_ids
    return copies


def first_tries(episodes: Episodes) -> Array:
    """Return the position of the first episode of each one's draw.

    If all are tries of one task, as when one test set gets several unnamed sets of
    supports, then only repeats share a draw.
    """
    if "queries" in episodes.roles:
        tasks = try_fingerprints(episodes)
        if _has_duplicates(tasks) and (tasks != tasks[0]).any():
            return first_places(tasks)
    return _originals(episodes)


def count_tasks(episodes: Episodes) -> int:
    """Count the episodes, with all tries and repeats of a task as one."""
    return int(np.count_nonzero(first_tries(episodes) == np.arange(len(episodes))))


@cached_on_run
def copies_of(run: Run) -> float:
    """Return how often the typical episode came: 1, or 2 if a loop ran twice.

    This is the design effect that Kish (1965) gives for unequal weights.
    """
    times = np.bincount(_originals(run.episodes))
    return float(times @ times / times.sum()) if len(times) else 1.0


def without_repeats(run: Run) -> Run:
    """Return the run with each episode once, where a repeat is no further evidence."""
    has_repeats = run.kind is not Kind.MATRIX and repeats_among(run.episodes).any()
    return _first_occurrences(run) if has_repeats else run


@cached_on_run
def _first_occurrences(run: Run) -> Run:
    return replace(run, source=run.episodes.without(repeats_among(run.episodes)))


def _originals(episodes: Episodes) -> Array:
    """Return the position of each episode or, for a repeat, that of its first time."""
    sources = repeat_sources(episodes)
    originals = np.where(sources < 0, np.arange(len(episodes)), sources)
    while (sources[originals] >= 0).any():  # a repeat of a repeat
        originals = originals[originals]
    return originals


def restart_of(episodes: Episodes) -> int | None:
    """Return where the class lists start again, other than in a repeat."""
    if episodes.has_id.all():
        return None
    is_new = ~repeats_among(episodes)
    lists = episodes.by_chunk(
        lambda c: list_fingerprints(c) + c.offers.sum(hashed(c.offer_queries))
    )[is_new]
    again = _stretch_sources(lists, np.ones(len(lists), bool)) >= 0
    return int(np.flatnonzero(is_new)[again.argmax()]) if again.any() else None


def _stretch_sources(keys: Array, is_telling: Array) -> Array:
    """Return the earlier place that each key repeats as part of a stretch, or -1."""
    sources = np.full(len(keys), -1)
    if may_have_stretch(keys, is_telling):
        for place, source in StretchFinder().extend(keys, is_telling):
            sources[place] = source
    return sources


def _has_duplicates(keys: Array) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())
