"""Number the ids of classes and samples, as episodes arrive with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id, Positions, StoreNumbers
from episodic_cm.core.batch import Batch
from episodic_cm.core.classes import Classes
from episodic_cm.core.columns import QUERY_IDS, SUPPORT_IDS, TRUE
from episodic_cm.core.ragged import starts_of
from episodic_cm.core.samples import (
    check_same_type,
    check_subjects,
    id_array,
    leak_error,
)
from episodic_cm.inputs.arrays import copy_if_in_range
from episodic_cm.inputs.class_lists import check_key_types, check_seen_ids

# Ids from 0 up to here are their own numbers, and take 5 bytes each, used or not.
_OWN_NUMBERS = 2**23
_UNCLAIMED = -1


class ClassNumbers:
    """A number for each class: its position if declared, or its order of arrival.

    A number means nothing until an episode refers to it, so a refused episode may leave
    some behind.
    """

    def __init__(self, classes: Classes, ignore_index: int | None) -> None:
        self.classes = classes  # its ids are out of date unless they were declared
        self._ignore_index = ignore_index
        # Ids 0..N-1 are their own numbers. Looking them up in a large dict would miss
        # the processor's cache, and make an episode cost more as N grows.
        self._own_numbers = len(classes) if classes.are_numbered else 0
        self._number_of = {} if classes.are_numbered else dict(classes.position_of)

    def numbers_of(self, ids: Sequence[Any], first: bool, name: str) -> Sequence[int]:
        """Return the numbers of some ids; `first` says that no number is in use yet."""
        if isinstance(ids[0], int) and min(ids) >= 0 and max(ids) < self._own_numbers:
            return ids
        numbers: list[Any] = list(map(self._number_of.get, ids))
        return self._with_new_ids(ids, first, name) if None in numbers else numbers

    def id_of(self, number: int) -> Id:
        """Return the id that has a number."""
        return (
            self.classes.ids[number]
            if self.classes.declared
            else list(self._number_of)[number]
        )

    def in_matrix_order(
        self, columns: Iterable[StoreNumbers]
    ) -> tuple[Classes, Positions]:
        """Return the classes that some columns use, and each number's position."""
        if self.classes.declared:
            return self.classes, np.arange(len(self.classes))
        ids = list(self._number_of)
        used = np.flatnonzero(_used(columns, len(ids))).tolist()
        used.sort(key=ids.__getitem__)
        positions = np.zeros(len(ids), np.int64)
        positions[used] = np.arange(len(used))
        classes = replace(self.classes, ids=tuple(ids[number] for number in used))
        return classes, positions

    def _with_new_ids(self, ids: Sequence[Id], first: bool, name: str) -> list[int]:
        classes, number_of = self.classes, self._number_of
        if classes.declared:
            classes.positions(ids, name)  # which raises
        if first:
            number_of.clear()
            check_key_types(classes, ids[0])
        earlier = next(iter(number_of), ids[0])
        if type(earlier) is not type(ids[0]):
            raise TypeError(
                f"{name} holds {min(ids)!r} but the classes so far have ids "
                f"like {earlier!r}; ids must be all integers or all strings"
            )
        new = set(ids).difference(number_of)
        check_seen_ids(new, len(number_of) + len(new), self._ignore_index, name)
        return [number_of.setdefault(class_id, len(number_of)) for class_id in ids]


class ClaimedTwiceError(Exception):
    """Its arguments are a sample id, and the two class numbers that it was given."""


class SampleNumbers:
    """A number for each sample id, and the class number that it was claimed for.

    A refused episode may leave numbers and claims behind. Numbers mean nothing until an
    episode refers to them, and `recall` drops the claims.
    """

    def __init__(self, subject_of: Mapping[Id, Id]) -> None:
        self.subject_of = subject_of
        self._class_of: Array = np.zeros(0, np.int32)
        # Empty while all ids are their own numbers, as a data set's indices are.
        self._number_of: dict[Id, int] = {}
        self._first_new_number = 0

    def number(self, batch: Batch) -> None:
        """Check the samples of a batch whose classes are numbered, and number them."""
        queries, supports = batch.queries, batch.supports
        if QUERY_IDS in queries and supports:
            _refuse_leaks(batch)
        offered, numbers = np.array(batch.classes, np.int32), []
        for rows, name, sizes in (
            (queries, QUERY_IDS, batch.sizes),
            (supports, SUPPORT_IDS, batch.support_sizes),
        ):
            if name in rows:
                classes = rows[TRUE]
                if len(sizes) > 1:
                    classes = classes + np.repeat(starts_of(batch.ways)[:-1], sizes)
                classes = offered.take(classes) if len(offered) else classes
                numbers.append((rows, name, self._claimed(rows[name], classes)))
        for rows, name, own in numbers:  # last, so that a refused batch keeps its ids
            rows[name] = own

    def _claimed(self, ids: Array, classes: StoreNumbers) -> StoreNumbers:
        """Return the numbers of some ids, if each may be of its class. All are (n,)."""
        numbers = self.numbers_of(ids)
        known = self._class_of.take(numbers)
        if not np.count_nonzero(known != classes):
            return numbers
        is_new = known == _UNCLAIMED
        if self.subject_of:
            check_subjects(ids[is_new].tolist(), self.subject_of)
        self._class_of[numbers[is_new]] = classes[is_new]
        known = self._class_of[numbers]  # a new sample may have come twice
        is_conflict = known != classes
        if np.count_nonzero(is_conflict):
            place = is_conflict.argmax()
            raise ClaimedTwiceError(ids.item(place), known[place], classes[place])
        return numbers

    def numbers_of(self, ids: Array) -> StoreNumbers:
        """Return the numbers of some ids, as a new int64 array."""
        if not self._number_of:
            numbers = copy_if_in_range(ids, len(self._class_of))
            if numbers is not None:
                return numbers
            numbers = copy_if_in_range(ids, _OWN_NUMBERS)
            if numbers is not None:
                self._make_room(int(numbers.max(initial=-1)))
                return numbers
        listed = ids.tolist()
        try:
            return np.fromiter(map(self._number_of.__getitem__, listed), np.int64)
        except KeyError:
            return self._with_new_ids(listed)

    def recall(self, claims: Iterable[tuple[Array, Array]]) -> None:
        """Keep only these claims, each of some sample numbers and their classes."""
        class_of = np.full(len(self._class_of), _UNCLAIMED, np.int32)
        for samples, classes in claims:
            class_of[samples] = classes
        self._class_of = class_of

    def in_sorted_order(self, columns: Iterable[Array]) -> tuple[Array, Array]:
        """Return the sorted ids that some columns use, and each number's position."""
        used = _used(columns, len(self._class_of))
        ids = numbers = np.flatnonzero(used)
        if self._number_of:
            own = numbers[numbers < self._first_new_number].tolist()
            others = [pair for pair in self._number_of.items() if used[pair[1]]]
            pairs = sorted([*zip(own, own, strict=True), *others])
            ids = id_array([sample_id for sample_id, _ in pairs])
            numbers = np.array([number for _, number in pairs], np.int64)
        positions = np.zeros(len(used), np.int64)
        positions[numbers] = np.arange(len(numbers))
        return ids, positions

    def _with_new_ids(self, ids: list[Id]) -> Array:
        if not self._number_of:
            self._first_new_number = len(self._class_of)
        number_of, first = self._number_of, self._first_new_number
        check_same_type(ids[0], 0 if first else next(iter(number_of), ids[0]))
        self._make_room(first + len(number_of) + len(ids))
        numbers = [
            # The ids that were their own numbers so far stay so.
            each
            if isinstance(each, int) and 0 <= each < first
            else number_of.setdefault(each, first + len(number_of))
            for each in ids
        ]
        return np.array(numbers, np.int64)

    def _make_room(self, number: int) -> None:
        if (missing := number + 1 - len(self._class_of)) > 0:
            spare = np.full(missing + number // 2, _UNCLAIMED, np.int32)
            self._class_of = np.concatenate([self._class_of, spare])


def _refuse_leaks(batch: Batch) -> None:
    """Refuse a batch in which an episode has a sample in both roles."""
    asked = iter(batch.queries[QUERY_IDS].tolist())
    shown = iter(batch.supports[SUPPORT_IDS].tolist())
    for num_queries, num_supports in zip(batch.sizes, batch.support_sizes, strict=True):
        own_supports = set(islice(shown, num_supports))
        if leaks := own_supports.intersection(islice(asked, num_queries)):
            raise leak_error(min(leaks))


def _used(columns: Iterable[Array], size: int) -> Array:
    """Mark the numbers in range(size) that occur in some columns."""
    is_used = np.zeros(size, bool)
    for column in columns:
        is_used[column] = True
    return is_used
