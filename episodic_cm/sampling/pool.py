"""A labelled data set, and the drawing of one episode from it.

The random numbers come from a hash of the seed and the episode's number. So episodes
can be drawn in any order and process, and no release of numpy can change them.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.ragged import Ragged, starts_of
from episodic_cm.core.text import counted, preview
from episodic_cm.inputs.arrays import as_ids, as_int
from episodic_cm.inputs.metadata import as_subjects

Size: TypeAlias = int | tuple[int, int]
_ATTEMPTS, _STEPS_FOR_EACH = 20, 10


class Episode(NamedTuple):
    """One few-shot task. A sample's id is its position in the data set.

    Attributes
    ----------
    id : str
        The same in every process, and different for other seeds or arguments.
    classes : ndarray of shape (way,), or list of str
        The class id of each local label.
    support_ids, support_labels : ndarray of shape (S,)
        The labelled examples, class by class, and their local labels.
    query_ids, gt : ndarray of shape (way * queries,)
        The samples to classify, shuffled, and their local labels.
    """

    id: str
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
        shot: Size,
        queries: int,
        seed: int,
        dirichlet: float | None = None,
        subjects: object = None,
    ) -> None:
        ids = as_ids(labels, "labels")
        if ids.ndim != 1 or not ids.size:
            raise ValueError(
                "labels must be a flat list with the class id of each sample, "
                f"but has shape {ids.shape}"
            )
        self.ways, self.shots = _as_range(way, "way", 2), _as_range(shot, "shot", 1)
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
        # Under Dirichlet proportions, other classes can make up for one with few.
        fewest = self.queries if dirichlet is None else 0
        needs = "shot + queries" if fewest else "shot"
        if (few := sizes < self.shots[-1] + fewest).any():
            raise ValueError(
                f"{needs} is {self.shots[-1] + fewest}, but there are fewer samples "
                f"of {counted(int(few.sum()), 'class')}, down to {sizes.min()}: "
                f"{preview(class_ids[few].tolist())}; ask for fewer, "
                "or leave those classes out"
            )
        self._members = class_of.argsort(kind="stable").astype(np.int64)
        self._starts: list[int] = starts_of(sizes).tolist()
        self._subjects, room = None, sizes - self.shots[-1]
        content = [class_of]
        if subjects is not None:
            subject = _subject_numbers(subjects, len(ids))
            self._subjects = _Subjects(
                subject[self._members],
                self._starts,
                self.shots[-1],
                max(fewest, 1),
                class_ids,
            )
            room, content = self._subjects.room, [class_of, subject]
        self._room: list[int] = room.tolist()  # the queries that each class can give
        if (most := sum(sorted(self._room)[: self.ways[0]])) < self.ways[
            0
        ] * self.queries:
            raise ValueError(
                f"the {self.ways[0]} smallest classes have {most} samples left for "
                f"{self.ways[0] * self.queries} queries; ask for fewer"
            )
        protocol = f"{span_of(self.ways)} {span_of(self.shots)} {self.queries} "
        protocol += "" if dirichlet is None else f"{float(dirichlet)} "
        digest = hashlib.sha256(protocol.encode() + np.array(content, "<i8").tobytes())
        self.name = f"{digest.hexdigest()[:8]}-{self.seed}"

    def __len__(self) -> int:
        return len(self.class_ids)

    def uniform_classes(self, number: int) -> list[int]:
        """Return the positions of an episode's classes, drawn evenly."""
        [way] = self._choices(self.ways, "way", number, 1)
        numbers = self.random_numbers("classes", number, way).tolist()
        return _shuffled(0, len(self), numbers)

    def episode(self, episode_id: str, number: int, classes: Sequence[int]) -> Episode:
        """Draw the samples of an episode whose classes are at these positions."""
        way = len(classes)
        shots = self._choices(self.shots, "shots", number, way)
        queries = self._queries(number, classes)
        drawn = sum(shots) + way * self.queries
        numbers = self.random_numbers("samples", number, drawn + way * self.queries)
        if self._subjects:
            more = partial(self.random_numbers, number=number)
            shown, asked = self._subjects.draw(classes, shots, queries, more)
        else:
            shown, asked, stream, done = [], [], numbers[:drawn].tolist(), 0
            for position, shot, size in zip(classes, shots, queries, strict=True):
                own, done = stream[done : done + shot + size], done + shot + size
                places = _shuffled(
                    self._starts[position], self._starts[position + 1], own
                )
                shown += places[:shot]
                asked += places[shot:]
        # Shuffled, so that a transductive model learns nothing from their order.
        order = numbers[drawn:].argsort()
        class_ids, labels = self.class_ids.take(classes), np.arange(way, dtype=np.int64)
        return Episode(
            episode_id,
            # A DataLoader cannot batch an array of strings.
            class_ids.tolist() if class_ids.dtype.kind == "U" else class_ids,
            self._members.take(shown),
            labels.repeat(shots),
            self._members.take(asked)[order],
            labels.repeat(queries)[order],
        )

    def random_numbers(self, purpose: str, number: int, count: int) -> Array:
        """Return 64-bit numbers that depend on the seed and the arguments alone."""
        stream = hashlib.shake_128(f"{purpose} {self.seed} {number}".encode())
        return np.frombuffer(stream.digest(8 * count), "<u8")

    def _choices(
        self, values: range, purpose: str, number: int, count: int
    ) -> list[int]:
        if len(values) == 1:
            return [values[0]] * count
        numbers = self.random_numbers(purpose, number, count).tolist()
        return [values[each % len(values)] for each in numbers]

    def _queries(self, number: int, classes: Sequence[int]) -> list[int]:
        """Return the queries of each class."""
        if self._dirichlet is None:
            return [self.queries] * len(classes)
        from scipy.special import gammaincinv

        uniform = self.random_numbers("proportions", number, len(classes)) / 2.0**64
        weights = np.clip(gammaincinv(self._dirichlet, uniform), 1e-100, 1e100)
        room = np.array([self._room[position] for position in classes])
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


class _Subjects:
    """Draw supports and queries from different subjects, across a whole episode.

    Samples are places in the pool's list, which goes class by class. A draw gives
    each subject a role as it meets it. That can fail, so one split of all subjects that
    serves every class is found beforehand, and stands in if many draws do.
    """

    def __init__(
        self,
        subject: Array,
        starts: list[int],
        shot: int,
        queries: int,
        class_ids: Array,
    ) -> None:
        self._subject, self._starts = subject, starts
        sizes = np.diff(starts)
        class_of, size = np.arange(len(sizes)).repeat(sizes), int(subject.max()) + 1
        by_subject = Ragged.from_sizes(
            np.bincount(subject), of=class_of[subject.argsort()]
        )
        is_support, shown = np.zeros(size, bool), np.zeros(len(sizes), np.int64)
        for position in np.argsort(sizes, kind="stable").tolist():
            own, counts = np.unique(
                subject[starts[position] : starts[position + 1]], return_counts=True
            )
            # The smallest subject that is enough comes first, and else the largest.
            for candidate in own[np.lexsort((abs(counts - shot), counts < shot))]:
                if shown[position] >= shot:
                    break
                classes, more = np.unique(
                    by_subject.between(candidate, candidate + 1)["of"],
                    return_counts=True,
                )
                if (
                    not is_support[candidate]
                    and (sizes[classes] - shown[classes] - more >= queries).all()
                ):
                    is_support[candidate] = True
                    shown[classes] += more
            if shown[position] < shot:
                raise ValueError(
                    f"found no split of the subjects that leaves class "
                    f"{class_ids[position].item()!r} {counted(shot, 'support')} and, "
                    f"from other subjects, {counted(queries, 'query')}; it has "
                    f"{counted(len(own), 'subject')}. Ask for fewer, or leave it out"
                )
        self.room = sizes - shown
        self._supports_first = np.lexsort((~is_support[subject], class_of))

    def draw(
        self,
        classes: Sequence[int],
        shots: list[int],
        queries: list[int],
        numbers: Callable[..., Array],
    ) -> tuple[list[int], list[int]]:
        """Return the supports and the queries, class by class."""
        wanted = list(zip(classes, shots, queries, strict=True))
        for attempt in range(_ATTEMPTS):
            roles: dict[int, bool] = {}
            found = []
            for label, each in enumerate(wanted):
                stream = partial(numbers, f"subjects {attempt} {label}")
                if not (both := self._walk(*each, roles, stream)):
                    break
                found.append(both)
            else:
                return [s for f in found for s in f[0]], [
                    s for f in found for s in f[1]
                ]
        shown, asked = [], []
        for label, (position, shot, size) in enumerate(wanted):
            start, stop = self._starts[position : position + 2]
            middle = stop - self.room.item(position)
            own = numbers(f"split {label}", count=shot + size).tolist()
            shown += self._supports_first[_shuffled(start, middle, own[:shot])].tolist()
            asked += self._supports_first[_shuffled(middle, stop, own[shot:])].tolist()
        return shown, asked

    def _walk(
        self,
        position: int,
        shot: int,
        queries: int,
        is_support: dict[int, bool],
        numbers: Callable[..., Array],
    ) -> tuple[list[int], list[int]] | None:
        """Go through some samples of a class at random, until both roles are full."""
        start, stop = self._starts[position : position + 2]
        steps = min(stop - start, _STEPS_FOR_EACH * (shot + queries))
        shuffle, coins = numbers(count=2 * steps).reshape(2, -1).tolist()
        shown: list[int] = []
        asked: list[int] = []
        for place, coin in zip(_shuffled(start, stop, shuffle), coins, strict=True):
            lacking = shot - len(shown), queries - len(asked)
            role = coin % sum(lacking) < lacking[0]
            if all(lacking) and bool(shown) != bool(asked):  # each role needs a subject
                role = not shown
            role = is_support.setdefault(self._subject.item(place), role)
            if lacking[not role]:
                (shown if role else asked).append(place)
                if sum(lacking) == 1:
                    return shown, asked
        return None


def span_of(values: range) -> str:
    """Write a range of ways or shots."""
    return str(values[0]) if len(values) == 1 else f"{values[0]} to {values[-1]}"


def _as_range(size: Size, name: str, minimum: int) -> range:
    if not isinstance(size, tuple | list):
        size = size, size
    if len(size) != 2:
        raise ValueError(f"{name} must be a number, or (lowest, highest), not {size!r}")
    low = as_int(size[0], name, minimum)
    return range(low, as_int(size[1], name, low) + 1)


def _subject_numbers(subjects: object, count: int) -> Array:
    """Return a number for each sample's subject."""
    subject_of = as_subjects(subjects)
    if subject_of.keys() != set(range(count)):
        raise ValueError(f"subjects must give one for each of the {count:,} samples")
    return np.unique([subject_of[n] for n in range(count)], return_inverse=True)[1]


def _shuffled(start: int, stop: int, numbers: list[int]) -> list[int]:
    """Return the start of a Fisher-Yates shuffle of a range, without making it."""
    moved: dict[int, int] = {}
    chosen, now_at = [], moved.get
    for step, number in enumerate(numbers, start):
        place = step + number % (stop - step)
        chosen.append(now_at(place, place))
        moved[place] = now_at(step, step)
    return chosen
