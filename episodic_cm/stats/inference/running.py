"""The accuracy of a growing run, for a progress bar.

Each read costs time in proportion to what is new, where `estimating.py` would read
the whole run again. The results are the same.
"""

import threading
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, Columns, counts_of
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import try_fingerprints
from episodic_cm.core.repeats import (
    StretchFinder,
    count_tasks,
    evidence_of,
)
from episodic_cm.stats.inference.estimate import Estimate, around, between
from episodic_cm.stats.inference.intervals import (
    RateSums,
    error_level,
    rate_interval,
    t_half_width,
)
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
        self._counts: _Counts | None = None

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

    def of_test_set(
        self, queries_from: Callable[[int], Columns], confidence: float
    ) -> Estimate | None:
        """Return the accuracy over the samples of a test set, or None if it has tries.

        `queries_from` gives the rows of the test set from some row on.
        """
        with self._lock:
            counts, self._counts = self._counts or _Counts(), None
            counts.catch_up(queries_from(counts.rows))
            self._counts = counts
            return None if counts.has_tries else counts.estimate(confidence)


class _Counts:
    """The queries of a test set that were read, and the right answers among them."""

    def __init__(self) -> None:
        self.rows = self._queries = self._right = 0
        self.has_tries = False
        self._was_asked: Array = np.zeros(0, bool)  # by a store's number of the sample

    def catch_up(self, new: Columns) -> None:
        counts = counts_of(new)
        self.rows += len(counts)
        self._queries += int(counts.sum(dtype=np.int64))
        self._right += int(counts[new[TRUE] == new[PRED]].sum(dtype=np.int64))
        if QUERY_IDS not in new:
            return
        samples = np.sort(new[QUERY_IDS])
        if (needed := int(samples.max(initial=0)) + 1) > len(self._was_asked):
            self._was_asked = np.pad(self._was_asked, (0, needed))  # with room to spare
        comes_twice = (samples[1:] == samples[:-1]).any()
        self.has_tries |= bool(comes_twice or self._was_asked[samples].any())
        self._was_asked[samples] = True

    def estimate(self, confidence: float) -> Estimate:
        n, x = np.array([[self._queries], [self._right]], float)
        mean = replace(Moments().plus(x / n).mean(confidence), over="samples")
        ends = rate_interval(RateSums(n, n, n, x, x, x), error_level(confidence))
        return between(replace(mean, units=self._queries), *ends, "Wilson")


def _if_independent(episodes: Episodes, confidence: float) -> Estimate | None:
    """Return the accuracy of several episodes that have no tries and no repeats."""
    if len(episodes) < 2 or count_tasks(episodes) < len(episodes):
        return None
    return moments_of(episodes).accuracy(confidence)


class _Sums:
    """Sums over the episodes that were read, with the draws of `first_tries`."""

    def __init__(self) -> None:
        self._moments, self._accuracies = Moments(), array("d")
        self._tries, self._repeats = _Draws(self._accuracies), _Draws(self._accuracies)
        self._first_of_task: dict[int, int] = {}  # by its fingerprint
        self._all_have_ids = True
        self._finder, self._found_until = StretchFinder(), 0

    def catch_up(self, episodes: Episodes) -> None:
        read = self._moments.n
        if len(episodes) == read:
            return
        new = episodes.between(read, len(episodes))
        self._moments = self._moments.plus(new.accuracy, new.queries)
        self._accuracies.extend(new.accuracy.tolist())
        if "queries" in new.roles:
            for place, task in enumerate(try_fingerprints(new).tolist(), read):
                self._tries.join(place, self._first_of_task.setdefault(task, place))
        self._all_have_ids &= bool(new.has_id.all())
        if not self._all_have_ids:
            self._find_repeats(episodes)

    def estimate(self, confidence: float) -> Estimate | None:
        if self._moments.n < 2:
            return None
        draws = self._tries if len(self._first_of_task) > 1 else self._repeats
        return draws.estimate(self._moments, confidence)

    def _find_repeats(self, episodes: Episodes) -> None:
        unread = episodes.between(self._found_until, len(episodes))
        self._found_until, ids = len(episodes), episodes.ids
        for place, source in self._finder.extend(*evidence_of(unread)):
            if ids[place] is None or ids[source] is None:
                self._repeats.join(place, source)


class _Draws:
    """Exact sums over draws, each of k episodes whose accuracies add up to s.

    They hold only what differs from each episode being a draw of its own.
    """

    def __init__(self, accuracies: Sequence[float]) -> None:
        self._accuracies = accuracies  # of all episodes, which the caller extends
        self._first_of: dict[int, int] = {}  # for the later episodes of a draw
        self._k_and_s: dict[int, tuple[int, int]] = {}  # by the first one
        self._kk = self._ks = self._ss = self._perfect = 0

    def join(self, place: int, earlier: int) -> None:
        """Put an episode that was on its own into the draw of an earlier one."""
        if place == earlier:
            return
        first = self._first_of[place] = self._first_of.get(earlier, earlier)
        own = int(self._accuracies[place] * ONE)
        k, s = self._k_and_s.get(first, (1, int(self._accuracies[first] * ONE)))
        self._k_and_s[first] = k + 1, s + own
        self._kk += 2 * k
        self._ks += k * own + s
        self._ss += 2 * s * own
        # Two draws become one, which is perfect only if both were.
        self._perfect -= own == ONE or s == k * ONE

    def estimate(self, moments: Moments, confidence: float) -> Estimate | None:
        """Return the mean with the cluster-robust interval of `draws.py`."""
        if not self._first_of:
            return moments.accuracy(confidence)
        n, total, draws = moments.n, moments.total, moments.n - len(self._first_of)
        kk, ks, ss = n + self._kk, total + self._ks, moments.squares + self._ss
        squares = n * n * ss - 2 * n * total * ks + total**2 * kk
        variance = draws * squares / ((draws - 1) * n**4 * ONE**2)
        has_no_spread = variance < 1e-20  # which rounding alone can give
        if has_no_spread or is_near_ceiling(draws, moments.perfect + self._perfect):
            return None
        estimate = replace(moments.mean(confidence), units=draws, is_adapted=True)
        return around(estimate, t_half_width(variance, draws - 1, confidence))
