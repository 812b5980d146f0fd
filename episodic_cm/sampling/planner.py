"""Choose the classes of a search's next episode (docs/statistics.md)."""

import numpy as np

from episodic_cm.core.types import Array


class Planner:
    """How often each pair of classes was planned to meet, and which are in doubt."""

    def __init__(self, size: int, way: int, seed: int) -> None:
        self._way, self._rng = way, np.random.default_rng(seed)
        self._meetings = np.zeros((size, size), np.int32)  # the diagonal: episodes
        self._doubt: Array | None = None
        self._row_best = np.zeros(size)  # no priority in a row is higher

    def focus(self, in_top: Array) -> None:
        """Prefer the pairs for which this probability is furthest from 0 and 1."""
        variance = in_top * (1 - in_top)
        # A little noise breaks ties, or the first classes would win them all.
        variance += 1e-12
        variance *= 1 + 1e-3 * self._rng.random(variance.shape, np.float32)
        doubt = np.sqrt(variance + variance.T)
        np.fill_diagonal(doubt, -1)
        self._doubt, self._row_best = doubt, (doubt / (1 + self._meetings)).max(axis=1)

    def next_classes(self) -> list[int]:
        """Plan an episode, and return its classes in random order."""
        # Five look-alikes together would share their errors, so take separate pairs.
        chosen = [] if self._doubt is None else self._best_pairs(self._doubt)
        episodes = self._meetings.diagonal()
        tie_break = (episodes + self._rng.random(len(episodes))) / (episodes.max() + 1)
        burden = self._meetings[chosen].sum(axis=0) + tie_break
        while len(chosen) < self._way:
            burden[chosen] = np.inf
            chosen.append(int(burden.argmin()))
            burden += self._meetings[chosen[-1]]
        self._meetings[np.ix_(chosen, chosen)] += 1
        self._rng.shuffle(chosen)
        return chosen

    def _best_pairs(self, doubt: Array) -> list[int]:
        chosen: list[int] = []
        bounds = self._row_best.copy()
        while len(chosen) + 2 <= self._way:
            row = int(bounds.argmax())
            priority = doubt[row] / (1 + self._meetings[row])
            self._row_best[row] = priority.max()
            priority[chosen] = -1
            column = int(priority.argmax())
            if (
                priority[column] < bounds[row]
            ):  # its best pair is taken, or has met since
                bounds[row] = priority[column]
            else:
                chosen += row, column
                bounds[chosen] = -1
        return chosen
