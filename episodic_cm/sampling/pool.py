"""A labelled data set, and the drawing of episodes from it."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.ragged import starts_of
from episodic_cm.core.text import counted, preview
from episodic_cm.inputs.arrays import as_id, as_ids, as_int
from episodic_cm.inputs.shapes import refuse_shuffled_rows
from episodic_cm.sampling.randomness import (
    LONGEST_ROW,
    random_numbers,
    random_rows,
    shuffled,
    shuffled_rows,
)
from episodic_cm.sampling.subjects import SubjectDraws, subject_numbers

Size: TypeAlias = int | tuple[int, int]
_BLOCK_SAMPLES = 20_000


class Episode(NamedTuple):
    """One few-shot task. A sample's id is its position in the data set.

    In a batch from `EpisodeSampler.batches`, each array has a leading axis.

    Attributes
    ----------
    id : str, or list of str in a batch
        The same in every process, and different for other seeds or arguments.
    classes : ndarray of shape (way,), or list of str
        The class id of each local label.
    support_ids, support_labels : ndarray of shape (S,)
        The labelled examples, class by class, and their local labels.
    query_ids, gt : ndarray of shape (way * queries,)
        The samples to classify, shuffled, and their local labels.

    Examples
    --------
    >>> episode = ecm.EpisodeSampler(list("aabbcc"), way=2, queries=1)[0]
    >>> len(episode.classes), episode.support_ids.shape, episode.query_ids.shape
    (2, (2,), (2,))
    """

    id: Any
    classes: Any
    support_ids: Array
    support_labels: Array
    query_ids: Array
    gt: Array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Episode) and all(map(np.array_equal, self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other


class Pool:
    """The samples of each class, and a protocol that they are enough for."""

    def __init__(
        self,
        labels: object,
        way: Size,
        shot: Size | Mapping[Any, int],
        queries: int,
        seed: int,
        dirichlet: float | None = None,
        subjects: object = None,
    ) -> None:
        refuse_shuffled_rows(labels=labels, subjects=subjects)
        ids = as_ids(labels, "labels")
        if ids.ndim != 1 or not ids.size:
            raise ValueError(
                "labels must be a flat list with the class id of each sample, "
                f"but has shape {ids.shape}"
            )
        self.ways = _as_range(way, "way", 2)
        self.queries, self.seed = as_int(queries, "queries", 1), as_int(seed, "seed")
        is_number = isinstance(dirichlet, Real) and not isinstance(dirichlet, bool)
        if dirichlet is not None and not (is_number and 0 < dirichlet < math.inf):
            raise ValueError(f"dirichlet must be a positive number, not {dirichlet!r}")
        self._dirichlet = dirichlet
        class_ids, class_of, sizes = np.unique(
            ids, return_inverse=True, return_counts=True
        )
        is_text = class_ids.dtype.kind == "U"
        self.class_ids = class_ids if is_text else class_ids.astype(np.int64)
        if self.ways[-1] > len(sizes):
            raise ValueError(
                f"way is {way}, but labels has {counted(len(sizes), 'class')}"
            )
        self.shots, most_shots = _as_shots(shot, class_ids.tolist())
        # The shot of each class, if it is fixed and not the same for all.
        self._shot_of = most_shots if np.ptp(most_shots) else None
        # Under Dirichlet proportions, other classes can make up for one with few.
        fewest = self.queries if dirichlet is None else 0
        needs = "shot + queries" if fewest else "shot"
        if (few := sizes < most_shots + fewest).any():
            raise ValueError(
                f"{needs} is {most_shots[few].max() + fewest}, but there are fewer "
                f"samples of {counted(int(few.sum()), 'class')}, "
                f"down to {sizes[few].min()}: "
                f"{preview(class_ids[few].tolist())}; ask for fewer, "
                "or leave those classes out"
            )
        self._members = class_of.argsort(kind="stable").astype(np.int64)
        self._sizes, self._starts = sizes, starts_of(sizes)
        self._subjects, room = None, sizes - most_shots
        content = [class_of]
        if subjects is not None:
            subject = subject_numbers(subjects, len(ids))
            self._subjects = SubjectDraws(
                subject[self._members],
                self._starts.tolist(),
                most_shots.tolist(),
                max(fewest, 1),
                class_ids,
            )
            room, content = self._subjects.room, [class_of, subject]
        self._room = room  # the queries that each class can give
        most = np.sort(room)[: self.ways[0]].sum()
        if most < self.ways[0] * self.queries:
            raise ValueError(
                f"the {self.ways[0]} smallest classes have {most} samples left for "
                f"{self.ways[0] * self.queries} queries; ask for fewer"
            )
        protocol = f"{span_of(self.ways)} {span_of(self.shots)} {self.queries} "
        protocol += "" if dirichlet is None else f"{float(dirichlet)} "
        protocol += "" if self._shot_of is None else f"{self._shot_of.tolist()} "
        digest = hashlib.sha256(protocol.encode() + np.array(content, "<i8").tobytes())
        self.name = f"{digest.hexdigest()[:8]}-{self.seed}"

    def __len__(self) -> int:
        return len(self.class_ids)

    def even_episode(self, number: int) -> Episode:
        """Draw an episode whose classes are all as likely."""
        [way] = self._choices(self.ways, "way", number, 1)
        classes = shuffled(
            0, len(self), random_numbers(self.seed, "classes", number, way).tolist()
        )
        return self.episode(f"{self.name}:{number}", number, classes)

    def even_episodes(self, numbers: range) -> Iterator[Episode]:
        """Yield the same episodes, several times faster if drawn at once."""
        if not self._can_draw_at_once:
            yield from map(self.even_episode, numbers)
            return
        size = math.ceil(_BLOCK_SAMPLES / self.ways[0] / (self.shots[0] + self.queries))
        for start in range(0, len(numbers), size):
            ids, classes, *samples = self._at_once(numbers[start : start + size])
            yield from map(Episode, ids, _for_loader(classes), *samples)

    def even_batch(self, numbers: range) -> Episode:
        """Return the same episodes with a leading axis. They must share a shape."""
        if self._can_draw_at_once:
            return self._at_once(numbers)
        ids, *arrays = zip(*map(self.even_episode, numbers), strict=True)
        return Episode(list(ids), *map(np.array, arrays))

    @property
    def _can_draw_at_once(self) -> bool:
        has_one_shape = len(self.ways) == len(self.shots) == 1
        is_small = max(self.ways[0], self.shots[0] + self.queries) <= LONGEST_ROW
        return has_one_shape and is_small and not (self._dirichlet or self._subjects)

    def _at_once(self, numbers: range) -> Episode:
        """Do what `even_episode` does, with a leading axis for the episodes."""
        count, way, shot = len(numbers), self.ways[0], self.shots[0]
        drawn = way * (shot + self.queries)
        random = random_rows(self.seed, "classes", numbers, way)
        classes = shuffled_rows(np.array([len(self)]), random)
        random = random_rows(self.seed, "samples", numbers, drawn + way * self.queries)
        places = shuffled_rows(
            self._sizes[classes.ravel()], random[:, :drawn].reshape(count * way, -1)
        )
        samples = self._members[places + self._starts[classes].reshape(-1, 1)]
        order = random[:, drawn:].argsort()
        return Episode(
            [f"{self.name}:{number}" for number in numbers],
            self.class_ids[classes],
            samples[:, :shot].reshape(count, -1).copy(),
            np.tile(np.arange(way, dtype=np.int64).repeat(shot), (count, 1)),
            np.take_along_axis(samples[:, shot:].reshape(count, -1), order, axis=1),
            order // self.queries,
        )

    def episode(self, episode_id: str, number: int, classes: Sequence[int]) -> Episode:
        """Draw the samples of an episode whose classes are at these positions."""
        way = len(classes)
        if self._shot_of is None:
            shots = self._choices(self.shots, "shots", number, way)
        else:
            shots = self._shot_of.take(classes).tolist()
        queries = self._queries(number, classes)
        drawn = sum(shots) + way * self.queries
        numbers = random_numbers(
            self.seed, "samples", number, drawn + way * self.queries
        )
        if self._subjects:
            more = partial(random_numbers, self.seed, number=number)
            shown, asked = self._subjects.draw(classes, shots, queries, more)
        else:
            shown, asked, stream, done = [], [], numbers[:drawn].tolist(), 0
            for position, shot, size in zip(classes, shots, queries, strict=True):
                own, done = stream[done : done + shot + size], done + shot + size
                places = shuffled(
                    self._starts.item(position), self._starts.item(position + 1), own
                )
                shown += places[:shot]
                asked += places[shot:]
        # Shuffled, so that a transductive model learns nothing from their order.
        order = numbers[drawn:].argsort()
        labels = np.arange(way, dtype=np.int64)
        return Episode(
            episode_id,
            _for_loader(self.class_ids.take(classes)),
            self._members.take(shown),
            labels.repeat(shots),
            self._members.take(asked)[order],
            labels.repeat(queries)[order],
        )

    def _choices(
        self, values: range, purpose: str, number: int, count: int
    ) -> list[int]:
        if len(values) == 1:
            return [values[0]] * count
        numbers = random_numbers(self.seed, purpose, number, count).tolist()
        return [values[each % len(values)] for each in numbers]

    def _queries(self, number: int, classes: Sequence[int]) -> list[int]:
        """Return the queries of each class.

        Dirichlet proportions (Veilleux et al., 2021, "Realistic evaluation of
        transductive few-shot learning") are rounded by the largest remainder.
        """
        if self._dirichlet is None:
            return [self.queries] * len(classes)
        from scipy.special import gammaincinv

        uniform = (
            random_numbers(self.seed, "proportions", number, len(classes)) / 2.0**64
        )
        weights = np.clip(gammaincinv(self._dirichlet, uniform), 1e-100, 1e100)
        room = self._room.take(classes)
        quotas, is_full = np.zeros(len(classes)), np.zeros(len(classes), bool)
        total = len(classes) * self.queries
        while not is_full.all():  # what a class cannot give goes to the others
            shares = weights * (total - room[is_full].sum()) / weights[~is_full].sum()
            quotas = np.where(is_full, room, shares)
            if (quotas <= room).all():
                break
            is_full |= quotas > room
        quotas = np.minimum(quotas, room)
        counts = quotas.astype(int)
        counts[np.argsort(counts - quotas, kind="stable")[: total - counts.sum()]] += 1
        return list(counts.tolist())


def _for_loader(class_ids: Array) -> Any:
    """Return strings as a list, since a DataLoader cannot batch an array of them."""
    return class_ids.tolist() if class_ids.dtype.kind == "U" else class_ids


def span_of(values: range) -> str:
    """Write a range of ways or shots."""
    return str(values[0]) if len(values) == 1 else f"{values[0]} to {values[-1]}"


def _as_shots(
    shot: Size | Mapping[Any, int], class_ids: list[Id]
) -> tuple[range, Array]:
    """Return the range of all shots, and the highest of each class."""
    if not isinstance(shot, Mapping):
        shots = _as_range(shot, "shot", 1)
        return shots, np.full(len(class_ids), shots[-1])
    shot_of = {as_id(key, "a key of shot"): value for key, value in shot.items()}
    if lacking := [class_id for class_id in class_ids if class_id not in shot_of]:
        raise ValueError(
            f"there is no shot for the class {lacking[0]!r}; give one for each, as "
            "with dict.fromkeys(class_ids, 1) | {weak_class: 5}"
        )
    each = np.array([as_int(shot_of[i], f"shot[{i!r}]", 1) for i in class_ids])
    return range(each.min(), each.max() + 1), each


def _as_range(size: Size, name: str, minimum: int) -> range:
    if not isinstance(size, tuple | list):
        size = size, size
    if len(size) != 2:
        raise ValueError(f"{name} must be a number, or (lowest, highest), not {size!r}")
    low = as_int(size[0], name, minimum)
    return range(low, as_int(size[1], name, low) + 1)
