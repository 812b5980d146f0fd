"""Draw supports and queries from different subjects, across a whole episode."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.text import counted
from episodic_cm.inputs.metadata import as_subjects
from episodic_cm.sampling.randomness import shuffled

_ATTEMPTS, _STEPS_FOR_EACH = 20, 10


class SubjectDraws:
    """The subject of each sample, and the queries that each class has `room` for.

    Samples are places in the pool's list, which goes class by class. A draw gives
    each subject a role as it meets it. That can fail, so one split of all subjects that
    serves every class is found beforehand, and stands in if many draws do.
    """

    def __init__(
        self,
        subject: Array,
        starts: list[int],
        shots: list[int],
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
            shot = shots[position]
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
            shown, asked = [], []
            for label, each in enumerate(wanted):
                stream = partial(numbers, f"subjects {attempt} {label}")
                if not (both := self._walk(*each, roles, stream)):
                    break
                shown += both[0]
                asked += both[1]
            else:
                return shown, asked
        shown, asked = [], []
        for label, (position, shot, size) in enumerate(wanted):
            start, stop = self._starts[position : position + 2]
            middle = stop - self.room.item(position)
            own = numbers(f"split {label}", count=shot + size).tolist()
            shown += self._supports_first[shuffled(start, middle, own[:shot])].tolist()
            asked += self._supports_first[shuffled(middle, stop, own[shot:])].tolist()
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
        for place, coin in zip(shuffled(start, stop, shuffle), coins, strict=True):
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


def subject_numbers(subjects: object, count: int) -> Array:
    """Return a number for each sample's subject."""
    subject_of = as_subjects(subjects)
    if subject_of.keys() != set(range(count)):
        raise ValueError(f"subjects must give one for each of the {count:,} samples")
    return np.unique([subject_of[n] for n in range(count)], return_inverse=True)[1]
