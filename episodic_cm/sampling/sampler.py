"""Episodes for an ordinary evaluation."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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

    def batches(self, size: int) -> Sequence[Episode]:
        """Return the same episodes in batches, for a model that takes many at once.

        On cached features, this saves most of the time of a loop over episodes.

        Parameters
        ----------
        size : int
            The episodes in a batch. The last may have fewer. No result depends on it.

        Returns
        -------
        sequence of Episode
            Each array has a leading axis, and ``id`` is a list. A batch is drawn when
            it is read, so a rank can take ``batches[rank::world_size]``.

        Raises
        ------
        ValueError
            If `way` or `shot` varies, so that the episodes differ in shape.

        Examples
        --------
        >>> sampler = ecm.EpisodeSampler(list("aabbcc"), way=2, queries=1, episodes=30)
        >>> [batch.query_ids.shape for batch in sampler.batches(25)]
        [(25, 2), (5, 2)]
        """
        size = as_int(size, "size", minimum=1)
        for name, values in ("way", self._pool.ways), ("shot", self._pool.shots):
            if len(values) > 1:
                raise ValueError(
                    f"{name}= varies from {span_of(values)}, so the episodes differ in "
                    f"shape and cannot be batched; give one {name}, or loop over the "
                    "sampler itself"
                )
        return _Batches(self._pool, self._numbers, size, self._numbers[::size])

    def __repr__(self) -> str:
        pool, episodes = self._pool, counted(len(self), "episode")
        task = f"{span_of(pool.ways)}-way {span_of(pool.shots)}-shot"
        return f"<EpisodeSampler: {task}, {episodes}>"


@dataclass(frozen=True, repr=False)
class _Batches(Sequence[Episode]):
    """Batches of a sampler's episodes, which start at some of their numbers."""

    pool: Pool
    numbers: range
    size: int
    starts: range

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Episode]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Episode | Sequence[Episode]:
        if isinstance(index, slice):
            return replace(self, starts=self.starts[index])
        start = self.starts[index]
        return self.pool.even_batch(self.numbers[start : start + self.size])

    def __repr__(self) -> str:
        return f"<Batches: {len(self):,} of up to {counted(self.size, 'episode')}>"
