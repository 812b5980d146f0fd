"""A labelled data set, and the drawing of one episode from it.

The random numbers come from a hash of the seed and the episode's number. So episodes
can be drawn in any order and process, and no release of numpy can change them.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.ragged import starts_of
from episodic_cm.core.text import counted, preview
from episodic_cm.inputs.arrays import as_ids, as_int


class Episode(NamedTuple):
    """One few-shot task. A sample's id is its position in the data set.

    Attributes
    ----------
    id : str
        The same in every process, and different for other seeds or arguments.
    classes : ndarray of shape (way,), or list of str
        The class id of each local label.
    support_ids, support_labels : ndarray of shape (way * shot,)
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
        self, labels: object, way: int, shot: int, queries: int, seed: int
    ) -> None:
        ids = as_ids(labels, "labels")
        if ids.ndim != 1 or not ids.size:
            raise ValueError(
                "labels must be a flat list with the class id of each sample, "
                f"but has shape {ids.shape}"
            )
        self.way, self.shot = as_int(way, "way", 2), as_int(shot, "shot", 1)
        self.queries, self.seed = as_int(queries, "queries", 1), as_int(seed, "seed")
        class_ids, class_of, sizes = np.unique(
            ids, return_inverse=True, return_counts=True
        )
        self.class_ids = (
            class_ids if class_ids.dtype.kind == "U" else class_ids.astype(np.int64)
        )
        if self.way > len(sizes):
            raise ValueError(
                f"way is {way}, but labels has {counted(len(sizes), 'class')}"
            )
        if (few := sizes < self.shot + self.queries).any():
            raise ValueError(
                f"shot + queries is {self.shot + self.queries}, but there are fewer "
                f"samples of {counted(int(few.sum()), 'class')}, down to "
                f"{sizes.min()}: {preview(class_ids[few].tolist())}; ask for fewer, "
                "or leave those classes out"
            )
        self._members = class_of.argsort(kind="stable").astype(np.int64)
        self._starts = starts_of(sizes)
        protocol = f"{self.way} {self.shot} {self.queries} ".encode()
        digest = hashlib.sha256(protocol + class_of.astype("<i8").tobytes())
        self.name = f"{digest.hexdigest()[:8]}-{self.seed}"

    def __len__(self) -> int:
        return len(self.class_ids)

    def uniform_classes(self, number: int) -> list[int]:
        """Return the positions of an episode's classes, drawn evenly."""
        numbers = self.random_numbers("classes", number, self.way)
        return _distinct(len(self), self.way, iter(numbers.tolist()))

    def episode(self, episode_id: str, number: int, classes: Sequence[int]) -> Episode:
        """Draw the samples of an episode whose classes are at these positions."""
        way, shot, each = self.way, self.shot, self.shot + self.queries
        numbers = self.random_numbers("samples", number, way * (each + self.queries))
        stream, places = iter(numbers[: way * each].tolist()), []
        for position in classes:
            start, stop = self._starts[position : position + 2].tolist()
            places.append([start + n for n in _distinct(stop - start, each, stream)])
        samples = self._members[np.array(places)]
        # Shuffled, so that a transductive model learns nothing from their order.
        order = numbers[way * each :].argsort(kind="stable").astype(np.int64)
        class_ids = self.class_ids[list(classes)]
        return Episode(
            episode_id,
            # A DataLoader cannot batch an array of strings.
            class_ids.tolist() if class_ids.dtype.kind == "U" else class_ids,
            samples[:, :shot].flatten(),
            np.arange(way, dtype=np.int64).repeat(shot),
            samples[:, shot:].ravel()[order],
            order // self.queries,
        )

    def random_numbers(self, purpose: str, number: int, count: int) -> Array:
        """Return 64-bit numbers that depend on the seed and the arguments alone."""
        stream = hashlib.shake_128(f"{purpose} {self.seed} {number}".encode())
        return np.frombuffer(stream.digest(8 * count), "<u8")


def _distinct(size: int, count: int, numbers: Iterator[int]) -> list[int]:
    """Return the start of a Fisher-Yates shuffle of range(size), without making it."""
    moved: dict[int, int] = {}
    chosen = []
    for step in range(count):
        place = step + next(numbers) % (size - step)
        chosen.append(moved.get(place, place))
        moved[place] = moved.get(step, step)
    return chosen
