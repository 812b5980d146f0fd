"""Episodes for an ordinary evaluation."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex, overload

from episodic_cm.core.text import counted
from episodic_cm.inputs.arrays import as_int
from episodic_cm.sampling.pool import Episode, Pool, Size, span_of


class EpisodeSampler(Sequence[Episode]):
    """A sequence of episodes, drawn evenly from a labelled data set.

    Episode i depends only on i and the arguments other than `episodes`. So a longer
    run starts with a shorter one, and the sampler can be a ``DataLoader``'s data set.

    Parameters
    ----------
    labels : array-like of shape (n,)
        The class id of each sample, as integers or strings. A sample's id is its
        position here.
    way : int or (int, int)
        The classes in an episode, or a closed range to draw that from evenly.
    shot : int, (int, int) or mapping
        The supports of each class, a closed range from which each class draws, or the
        number for every class id.
    queries : int
        The queries of each class. It needs samples for these and the highest shot.
    episodes : int
        The length of the sequence.
    seed : int
        Give every model the same one, so that `compare` can pair their runs.
    dirichlet : float, optional
        Share out the way × `queries` queries in Dirichlet proportions of this
        concentration, such as 2, as far as each class has samples.
    subjects : array-like of shape (n,), optional
        The subject of each sample. No episode then has one among both its supports and
        its queries. Give the aggregator the same.

    Raises
    ------
    ValueError
        At once, if some episode could not be drawn.

    Examples
    --------
    >>> import episodic_cm as ecm
    >>> sampler = ecm.EpisodeSampler(list("aabbcc"), way=2, queries=1, episodes=30)
    >>> agg = ecm.EpisodeAggregator()
    >>> for episode in sampler:
    ...     agg.add(episode, pred=episode.gt)
    >>> agg
    <EpisodeAggregator: 3 classes, 30 episodes>
    """

    def __init__(
        self,
        labels: object,
        *,
        way: Size = 5,
        shot: Size | Mapping[Any, int] = 1,
        queries: int = 15,
        episodes: int = 600,
        seed: int = 0,
        dirichlet: float | None = None,
        subjects: object = None,
    ) -> None:
        self._numbers = range(as_int(episodes, "episodes", minimum=0))
        self._pool = Pool(labels, way, shot, queries, seed, dirichlet, subjects)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return list(self._pool.even_episodes(self._numbers[index]))
        return self._pool.even_episode(self._numbers[operator.index(index)])

    def __iter__(self) -> Iterator[Episode]:
        return self._pool.even_episodes(self._numbers)

    def __repr__(self) -> str:
        pool, episodes = self._pool, counted(len(self), "episode")
        task = f"{span_of(pool.ways)}-way {span_of(pool.shots)}-shot"
        return f"<EpisodeSampler: {task}, {episodes}>"
