"""The accuracy of a growing run, for a progress bar.

Each read costs time in proportion to the new episodes, where `estimates.py` would read
the whole run again. The results are the same.
"""

import threading
from dataclasses import replace

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import try_fingerprints
from episodic_cm.core.repeats import (
    StretchFinder,
    count_tasks,
    evidence_of,
    repeats_among,
)
from episodic_cm.stats.inference.estimate import Estimate, around
from episodic_cm.stats.inference.intervals import t_half_width
from episodic_cm.stats.inference.moments import (
    ONE,
    Moments,
    is_near_ceiling,
    moments_of,
)


class RunningAccuracy:
    """The sums of a run so far, safe from threads and interrupts."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._sums: _Sums | None = None
        self._first_length = 0

    def of(self, episodes: Episodes, confidence: float) -> Estimate | None:
        """Return the accuracy of episodes that begin with those of the last call.

        Returns None where the sums are not enough for an interval over episodes.
        """
        with self._lock:
            # Most runs are read only at their end, and need not hold sums for that.
            self._first_length = self._first_length or len(episodes)
            if len(episodes) == self._first_length:
                return _if_independent(episodes, confidence)
            # An interrupt leaves None here, and not sums that are half updated.
            sums, self._sums = self._sums or _Sums(), None
            sums.catch_up(episodes)
            self._sums = sums
            return sums.estimate(confidence)


def _if_independent(episodes: Episodes, confidence: float) -> Estimate | None:
    """Return the accuracy of several episodes that have no tries and no repeats."""
    has_tries = count_tasks(episodes) < len(episodes)
    if len(episodes) < 2 or has_tries or repeats_among(episodes).any():
        return None
    return moments_of(episodes).accuracy(confidence)


class _Sums:
    """Sums over the episodes that were read, less the repeats among them."""

    def __init__(self) -> None:
        self._read, self._moments, self._tasks = 0, Moments(), _TaskSums()
        self._all_have_ids = True
        self._finder, self._found_until = StretchFinder(), 0

    def catch_up(self, episodes: Episodes) -> None:
        if len(episodes) > self._read:
            new = episodes.between(self._read, len(episodes))
            self._all_have_ids &= bool(new.has_id.all())
            self._add(new, 1)
            if repeats := self._new_repeats(episodes):
                self._add(episodes.take(np.array(repeats)), -1)
            self._read = len(episodes)

    def estimate(self, confidence: float) -> Estimate | None:
        if self._moments.n < 2:
            return None
        if 1 < len(self._tasks) < self._moments.n:
            return self._tasks.estimate(self._moments, confidence)
        return self._moments.accuracy(confidence)

    def _add(self, episodes: Episodes, sign: int) -> None:
        self._moments = self._moments.plus(episodes.accuracy, episodes.queries, sign)
        if "queries" in episodes.tables:
            self._tasks.add(episodes, sign)

    def _new_repeats(self, episodes: Episodes) -> list[int]:
        """Return the positions of the repeats that were not known at the last read."""
        if self._all_have_ids:
            return []
        unread = episodes.between(self._found_until, len(episodes))
        self._found_until, ids = len(episodes), episodes.ids
        return [
            place
            for place, source in self._finder.extend(*evidence_of(unread))
            if ids[place] is None or ids[source] is None
        ]


class _TaskSums:
    """Exact sums over tasks, each of k tries whose accuracies add up to s."""

    def __init__(self) -> None:
        self._k_and_s: dict[int, tuple[int, int]] = {}  # by a task's fingerprint
        self._kk = self._ks = self._ss = self._perfect = 0

    def __len__(self) -> int:
        return len(self._k_and_s)

    def add(self, episodes: Episodes, sign: int) -> None:
        tasks, accuracies = try_fingerprints(episodes), episodes.accuracy
        for task, accuracy in zip(tasks.tolist(), accuracies.tolist(), strict=True):
            old_k, old_s = self._k_and_s.get(task, (0, 0))
            k, s = old_k + sign, old_s + sign * int(accuracy * ONE)
            self._k_and_s[task] = k, s
            self._kk += k * k - old_k * old_k
            self._ks += k * s - old_k * old_s
            self._ss += s * s - old_s * old_s
            self._perfect += (s == k * ONE) - (0 < old_s == old_k * ONE)

    def estimate(self, moments: Moments, confidence: float) -> Estimate | None:
        """Return the mean with the cluster-robust interval of `variance.py`."""
        tasks, n, total = len(self), moments.n, moments.total
        squares = n * n * self._ss - 2 * n * total * self._ks + total**2 * self._kk
        variance = tasks * squares / ((tasks - 1) * n**4 * ONE**2)
        has_no_spread = variance < 1e-20  # which rounding alone can give
        if has_no_spread or is_near_ceiling(tasks, self._perfect):
            return None
        estimate = replace(moments.mean(confidence), units=tasks)
        return around(estimate, t_half_width(variance, tasks - 1, confidence))
