"""Episodes that come again (docs/statistics.md).

*Tries* are episodes of one task. All count, and together they are one draw. *Repeats*
lie in a stretch that equals an earlier one, as when a loop ran twice. They stay in the
counts, but intervals and tests read a run without them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import (
    list_fingerprints,
    result_fingerprints,
    scrambled,
    try_fingerprints,
)
from episodic_cm.core.ragged import Buffers, appended, first_places
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.core.samples import roles_of

# So many different episodes with errors never come again, in order, by chance.
STRETCH = 20
_BASE = 0x9E3779B97F4A7C15  # of a polynomial hash; odd, so that it has an inverse


class Evidence(NamedTuple):
    """What the rule on repeats looks at."""

    has_id: Array
    has_errors: Array
    results: Array  # a fingerprint for each episode
    wrong_results: Array  # those of the episodes with errors

    @classmethod
    def of(cls, episodes: Episodes) -> Evidence:
        """Gather the evidence of some episodes."""
        results = result_fingerprints(episodes)
        has_errors = episodes.correct < episodes.queries
        return cls(episodes.has_id, has_errors, results, results[has_errors])

    def stretch_sources(self) -> Array:
        """Return the episode that each repeats as part of a stretch, or -1."""
        sources = _stretch_sources(self.results, self.has_errors)
        sources[self.has_id & self.has_id[sources]] = -1
        return sources

    def repeats(self) -> Array:
        """Mark each episode that repeats an earlier one."""
        repeats: Array = self.stretch_sources() >= 0
        return repeats


def repeats_among(episodes: Episodes) -> Array:
    """Mark each episode that repeats an earlier one."""
    if "repeats" not in episodes.derived:
        episodes.derived["repeats"] = (
            np.zeros(len(episodes), bool)
            if episodes.has_id.all()
            else Evidence.of(episodes).repeats()
        )
    return episodes.derived["repeats"]


def copies_among(episodes: Episodes) -> Array:
    """Mark the repeats, and each episode with an earlier one's samples and answers."""
    copies = repeats_among(episodes).copy()
    if len(roles_of(episodes)) == 2 and not episodes.has_id.all():
        firsts = first_places(result_fingerprints(episodes))
        have_ids = episodes.has_id & episodes.has_id[firsts]
        copies |= (firsts < np.arange(len(episodes))) & ~have_ids
    return copies


def first_tries(episodes: Episodes) -> Array:
    """Return the position of the first try of each episode's task.

    If all are tries of one task, as when one test set gets several unnamed sets of
    supports, then each is a draw of its own, and so its own first.
    """
    if "queries" in episodes.tables:
        tasks = try_fingerprints(episodes)
        if _has_duplicates(tasks) and (tasks != tasks[0]).any():
            return first_places(tasks)
    return np.arange(len(episodes))


def count_tasks(episodes: Episodes) -> int:
    """Count the episodes, with all tries of a task as one."""
    return int(np.count_nonzero(first_tries(episodes) == np.arange(len(episodes))))


def without_repeats(run: Run) -> Run:
    """Return what intervals and tests read: the run with each episode once."""
    has_repeats = run.has_episodes and repeats_among(run.episodes).any()
    return _first_occurrences(run) if has_repeats else run


@kept_on_run
def _first_occurrences(run: Run) -> Run:
    episodes = run.episodes.without(repeats_among(run.episodes))
    episodes.derived["repeats"] = np.zeros(len(episodes), bool)  # the rule applies once
    return replace(run, source=episodes)


def restart_of(episodes: Episodes) -> int | None:
    """Return where the class lists start again, other than in a repeat."""
    if episodes.has_id.all():
        return None
    is_new = ~repeats_among(episodes)
    lists = episodes.by_chunk(
        lambda c: list_fingerprints(c) + c.offers.sum(scrambled(c.offer_queries))
    )[is_new]
    again = _stretch_sources(lists, np.ones(len(lists), bool)) >= 0
    return int(np.flatnonzero(is_new)[again.argmax()]) if again.any() else None


class RepeatWatch:
    """Tell when the new episodes of a growing run call for another look at it all.

    A repeat needs `STRETCH` results with errors in a row to come again.
    A set of those answers that in time that depends on the new episodes alone.
    """

    def __init__(self) -> None:
        self._evidence = Evidence.of(Episodes.empty())
        self._buffers: Buffers = {}
        self._clues: set[int] = set()
        self._repeats = np.zeros(0, bool)  # at the last look

    def repeats(self, episodes: Episodes) -> Array:
        """Mark the repeats among the first episodes; the others are none."""
        old = self._evidence
        new = Evidence.of(episodes.between(len(old.results), len(episodes)))
        whole = Evidence._make(
            appended(head, tail, self._buffers, name)
            for name, head, tail in zip(Evidence._fields, old, new, strict=True)
        )
        is_first_look = not len(old.results)
        in_a_repeat = self._repeats[len(old.results) - 1 :].any()
        if is_first_look or self._has_known_clue(old, whole) or in_a_repeat:
            self._repeats = whole.repeats()
        self._evidence = whole
        return self._repeats

    def _has_known_clue(self, old: Evidence, whole: Evidence) -> bool:
        results = whole.wrong_results
        if self._clues:  # the first look leaves none, as it is often the only one
            results = results[max(len(old.wrong_results) - STRETCH + 1, 0) :]
        clues = _shortest_stretches(results).tolist()
        known = len(self._clues)
        self._clues.update(clues)
        return len(self._clues) < known + len(clues)


def _stretch_sources(keys: Array, telling: Array) -> Array:
    """Find the stretches that equal earlier ones and hold `STRETCH` telling keys.

    Returns the earlier place that each key in one repeats, and -1 for the others.
    """
    size = len(keys)
    if not _has_duplicates(_shortest_stretches(keys[telling])):
        return np.full(size, -1)
    places, sources = np.arange(size), np.full(size, -1)
    # Each key of a stretch lies in a shortest one that ends or starts within it.
    starts, stops = _shortest_ending_at_each(keys[::-1], telling[::-1])
    forward = size - stops[::-1], size - starts[::-1]
    for starts, stops in _shortest_ending_at_each(keys, telling), forward:
        lags = starts - starts[first_places(_hashes(keys, starts, stops))]
        starts, stops, lags = starts[lags > 0], stops[lags > 0], lags[lags > 0]
        if len(lags):
            latest = starts.searchsorted(places, "right") - 1
            inside = (latest >= 0) & (places < stops[latest])
            sources[inside] = (places - lags[latest])[inside]
    return sources


def _shortest_ending_at_each(keys: Array, telling: Array) -> tuple[Array, Array]:
    """Return the starts and stops of stretches with `STRETCH` different such keys."""
    starts = np.full(len(keys), -1)
    latest: dict[int, int] = {}  # the places of the last different keys, in order
    places = np.flatnonzero(telling).tolist()
    for place, key in zip(places, keys[telling].tolist(), strict=True):
        latest.pop(key, None)
        latest[key] = place
        if len(latest) == STRETCH:
            starts[place] = latest.pop(next(iter(latest)))
    starts = np.maximum.accumulate(starts)
    return starts[starts >= 0], np.flatnonzero(starts >= 0) + 1


def _shortest_stretches(keys: Array) -> Array:
    """Hash every `STRETCH` keys in a row."""
    if len(keys) < STRETCH:
        return keys[:0]
    return np.convolve(keys, np.full(STRETCH, _BASE, np.uint64).cumprod(), "valid")


def _hashes(keys: Array, starts: Array, stops: Array) -> Array:
    """Hash the keys of each range, wherever it lies."""
    powers, inverses = (
        np.full(len(keys), base, np.uint64).cumprod()
        for base in (_BASE, pow(_BASE, -1, 2**64))
    )
    sums = np.append(np.uint64(0), (keys * powers).cumsum())
    hashes: Array = (sums[stops] - sums[starts]) * inverses[starts]
    return hashes


def _has_duplicates(keys: Array) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())
