"""Number the class ids that episodes arrive with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_class_count
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.classes import check_key_types


class ClassCodes:
    """A code for each class: its position if declared, or else its order of arrival.

    A code means nothing until an episode refers to it, so a refused episode may leave
    some behind.
    """

    def __init__(self, classes: Classes, ignore_index: int | None) -> None:
        self.classes = classes  # its ids are out of date unless they were declared
        self._ignore_index = ignore_index
        # Ids 0..N-1 are their own codes. Looking them up in a large dict would miss
        # the processor's cache, and make an episode cost more as N grows.
        numbered = classes.declared and classes.ids == tuple(range(len(classes)))
        self._own_codes = len(classes) if numbered else 0
        self._code_of = {} if numbered else dict(classes.position_of)

    def encode(self, ids: Sequence[Any], first: bool) -> Sequence[int]:
        """Return the codes of some ids; `first` says that no code is in use yet."""
        if self._own_codes and type(ids[0]) is int:
            ordered = sorted(ids)  # cheaper than min and max together
            if ordered[0] >= 0 and ordered[-1] < self._own_codes:
                return ids
        codes: list[Any] = list(map(self._code_of.get, ids))
        return self._with_new_ids(ids, first) if None in codes else codes

    def encode_array(self, ids: Array, first: bool) -> Array:
        """Return the codes of a flat array of ids."""
        if ids.dtype.kind != "U" and 0 <= ids.min() <= ids.max() < self._own_codes:
            return ids.copy()
        distinct, inverse = np.unique(ids, return_inverse=True)
        codes: Array = np.array(self.encode(distinct.tolist(), first))[inverse]
        return codes

    def decode(self, code: int) -> Id:
        """Return the id that has a code."""
        return (
            self.classes.ids[code]
            if self.classes.declared
            else list(self._code_of)[code]
        )

    def in_matrix_order(self, episodes: Episodes) -> tuple[Classes, Episodes]:
        """Return the classes of some episodes, and the episodes numbered like them."""
        if self.classes.declared:
            return self.classes, episodes
        ids = list(self._code_of)
        used = np.flatnonzero(np.bincount(episodes.offers["classes"])).tolist()
        used.sort(key=ids.__getitem__)
        positions = np.zeros(len(ids), np.int64)
        positions[used] = np.arange(len(used))
        classes = replace(self.classes, ids=tuple(ids[code] for code in used))
        return classes, episodes.with_classes(positions)

    def _with_new_ids(self, ids: Sequence[Id], first: bool) -> list[int]:
        classes, code_of = self.classes, self._code_of
        if classes.declared:
            return list(classes.positions(ids, "episode_classes"))
        if first:
            code_of.clear()
            check_key_types(classes, ids[0])
        earlier = next(iter(code_of), ids[0])
        if type(earlier) is not type(ids[0]):
            raise TypeError(
                f"episode_classes holds {ids[0]!r} but earlier episodes had ids "
                f"like {earlier!r}; ids must be all integers or all strings"
            )
        new = [class_id for class_id in ids if class_id not in code_of]
        if self._ignore_index in new:
            raise ValueError(
                f"episode_classes holds {self._ignore_index}, the ignore_index; leave "
                "padding out of the list, or declare a real class with class_ids="
            )
        check_class_count(len(code_of) + len(new))
        return [code_of.setdefault(class_id, len(code_of)) for class_id in ids]
