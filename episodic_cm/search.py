"""Find the worst confusions in few episodes."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from episodic_cm.aggregator import EpisodeAggregator, LabelSpace, add_drawn
from episodic_cm.core import Array, Id
from episodic_cm.core.limits import MAX_SEARCH_CLASSES
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted
from episodic_cm.inputs.arrays import as_int
from episodic_cm.inputs.class_lists import Labels
from episodic_cm.inputs.drawn import SEARCH_MARK, ids_of
from episodic_cm.results import ClassScope, run_of
from episodic_cm.sampling.pool import Episode, Pool
from episodic_cm.sampling.randomness import random_numbers

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_EVEN_EPISODES = 300


class ConfusionSearch:
    """Draw episodes that settle which classes a model confuses most.

    Iterate over it, and give each answer to `add`. Later episodes bring together the
    pairs that are still in doubt. They are hard on purpose, so a search has no
    accuracy, and an aggregator refuses them.

    Answers may come late or out of order, and results can be read at any time. A new
    loop first repeats the episodes that have no answer, and then goes on.

    Parameters
    ----------
    labels, way, shot, queries, seed
        As for `EpisodeSampler`, but without ranges. There may be up to 2,000 classes.
    episodes : int
        How many to draw in all.
    k : int
        How many of the worst confusions to look for.
    class_names : sequence or mapping, optional
        In the sorted order of the class ids, or by id.
    no_answer : int or str, optional
        As for `EpisodeAggregator`.

    Examples
    --------
    >>> import numpy as np
    >>> search = ecm.ConfusionSearch(np.repeat(range(9), 4), queries=3, episodes=400)
    >>> for episode in search:
    ...     seen_as = np.where(episode.classes == 7, 2, episode.classes)  # the model
    ...     search.add(episode, (seen_as[episode.gt, None] == seen_as).argmax(axis=1))
    >>> sorted(search.top_confusions()["true"])
    [2, 7]
    """

    def __init__(
        self,
        labels: object,
        *,
        way: int = 5,
        shot: int = 1,
        queries: int = 15,
        episodes: int = 3000,
        seed: int = 0,
        k: int = 10,
        class_names: Labels | None = None,
        no_answer: Id | None = None,
    ) -> None:
        self._total, self._k = as_int(episodes, "episodes", 0), as_int(k, "k", 1)
        way, shot = as_int(way, "way"), as_int(shot, "shot")
        self._pool = pool = Pool(labels, way, shot, queries, seed)
        if len(pool) > MAX_SEARCH_CLASSES:
            raise ValueError(
                f"a search holds at most {MAX_SEARCH_CLASSES:,} classes, not "
                f"{len(pool):,}; search one group of classes at a time"
            )
        self._answers = EpisodeAggregator(
            class_ids=pool.class_ids, class_names=class_names, no_answer=no_answer
        )
        self._planner = _Planner(
            len(pool), way, random_numbers(pool.seed, "plan", 0, 1).item()
        )
        self._plan: list[list[int]] = []
        self._next_refit = _EVEN_EPISODES

    def __len__(self) -> int:
        return self._total

    def __iter__(self) -> Iterator[Episode]:
        for number in range(self._total):
            if number == len(self._plan):
                self._plan_next()
            if not self._answers.has_episode(episode_id := self._id_of(number)):
                yield self._pool.episode(episode_id, number, self._plan[number])

    def __repr__(self) -> str:
        answered = f"{self.num_episodes:,} of {counted(self._total, 'episode')}"
        return f"<ConfusionSearch: {counted(len(self._pool), 'class')}, {answered}>"

    @property
    def num_episodes(self) -> int:
        """The number of episodes that have an answer."""
        return self._answers.num_episodes

    def add(
        self, episode: Episode, pred: object, *, label_space: LabelSpace = "local"
    ) -> None:
        """Record the answer to an episode of this search, or to a batch of them.

        Parameters
        ----------
        episode, pred, label_space
            As for `EpisodeAggregator.add`.

        Examples
        --------
        >>> search = ecm.ConfusionSearch(list("aabbcc"), way=2, queries=1, episodes=9)
        >>> for episode in search:
        ...     search.add(episode, pred=[0, 0])
        >>> search.num_episodes
        9
        """
        for episode_id in ids_of(episode):
            number = episode_id.rpartition(":")[2]
            is_planned = number.isdecimal() and int(number) < len(self._plan)
            if not is_planned or episode_id != self._id_of(int(number)):
                raise ValueError(f"this search did not draw the episode {episode_id!r}")
        add_drawn(self._answers, episode, pred, label_space)

    def top_confusions(
        self,
        k: int | None = None,
        confidence: float = 0.95,
        *,
        over: ClassScope | None = None,
    ) -> pd.DataFrame:
        """Return the strongest confusions so far.

        Parameters
        ----------
        k : int, optional
            The most rows to return; by default the search's own `k`.
        confidence : float
            The level of the intervals.
        over : {"episodes", "samples"}, optional
            Whether they hold for this test set or, by default, for new samples.

        Returns
        -------
        DataFrame
            As from `EpisodeAggregator.top_confusions`, but without ``row_rate``,
            which would depend on the episodes that the search chose.

        Examples
        --------
        >>> search = ecm.ConfusionSearch(list("aabbcc"), way=2, queries=1, episodes=9)
        >>> for episode in search:
        ...     search.add(episode, pred=[0, 0])
        >>> len(search.top_confusions(k=2))
        2
        """
        table = self._answers.top_confusions(
            self._k if k is None else k, confidence, over=over
        )
        return table.drop(columns="row_rate")

    def plot_confusions(
        self,
        k: int | None = None,
        *,
        confidence: float = 0.95,
        over: ClassScope | None = None,
        title: str | None = None,
        width: float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows of `top_confusions` as intervals.

        Parameters
        ----------
        k, confidence, over
            As in `top_confusions`.
        title, width, ax : optional
            As in `EpisodeAggregator.plot_confusions`.

        Returns
        -------
        Axes

        Examples
        --------
        >>> search = ecm.ConfusionSearch(list("aabbcc"), way=2, queries=1, episodes=9)
        >>> for episode in search:
        ...     search.add(episode, pred=[0, 0])
        >>> ax = search.plot_confusions()
        """
        from episodic_cm.plots import dots

        k = self._k if k is None else k
        return dots.confusions(
            self._run, k, confidence, over, title, width, ax, searched=True
        )

    def mistakes(self, true: Id | None = None, pred: Id | None = None) -> pd.DataFrame:
        """Return the wrong queries, with the supports that they were compared to.

        Parameters
        ----------
        true, pred : class id or name, optional
            As in `EpisodeAggregator.mistakes`.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> search = ecm.ConfusionSearch(list("aabbcc"), way=2, queries=1, episodes=9)
        >>> for episode in search:
        ...     search.add(episode, pred=[0, 0])
        >>> len(search.mistakes())
        9
        """
        return self._answers.mistakes(true, pred)

    def plot_samples(
        self, show: Callable[[Any], object], k: int = 12, **options: Any
    ) -> Array:
        """Draw the samples behind the errors.

        Parameters
        ----------
        show, k, **options
            As in `EpisodeAggregator.plot_samples`.

        Returns
        -------
        ndarray of Axes

        Examples
        --------
        >>> search = ecm.ConfusionSearch(list("aabbcc"), way=2, queries=1, episodes=9)
        >>> for episode in search:
        ...     search.add(episode, pred=[0, 0])
        >>> axes = search.plot_samples(str, k=2)
        """
        return self._answers.plot_samples(show, k, **options)

    @property
    def _run(self) -> Run:
        return run_of(self._answers)

    def _id_of(self, number: int) -> str:
        # With the classes in it, an episode of a like search cannot pass for ours.
        classes = zlib.crc32(str(self._plan[number]).encode())
        return f"{SEARCH_MARK}{self._pool.name}-{classes:08x}:{number}"

    def _plan_next(self) -> None:
        from episodic_cm.stats.pairs.confusions import top_probabilities

        if len(self._plan) >= self._next_refit and self.num_episodes:
            self._planner.focus(top_probabilities(self._run, self._k))
            self._next_refit = len(self._plan) * 4 // 3
        self._plan.append(self._planner.next_classes())


class _Planner:
    """How often each pair of classes was planned to meet, and which are in doubt.

    This greedy rule is ours, and benchmarks/calibration/search.py checks it.
    Classes are matrix positions, and the tables have shape (N, N).
    """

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
        """Pick disjoint pairs greedily. As priorities only fall, few rows are read."""
        chosen: list[int] = []
        bounds = self._row_best.copy()
        while len(chosen) + 2 <= self._way:
            row = int(bounds.argmax())
            priority = doubt[row] / (1 + self._meetings[row])
            self._row_best[row] = priority.max()
            priority[chosen] = -1
            column = int(priority.argmax())
            if priority[column] < bounds[row]:  # it is taken, or has met since
                bounds[row] = priority[column]
            else:
                chosen += row, column
                bounds[chosen] = -1
        return chosen
