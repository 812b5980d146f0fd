"""Number the sample ids that episodes arrive with, and check how they are used."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from episodic_cm.core.arrivals import Samples
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.samples import (
    check_same_type,
    id_array,
    leak_error,
    sample_classes,
)
from episodic_cm.core.types import Array, Id

# Ids from 0 up to here are their own codes, and take 5 bytes each whether used or not.
_OWN_CODES = 2**23


class ClaimedTwiceError(Exception):
    """Its arguments are a sample id, and the two class codes that it was given."""


class SampleCodes:
    """A code for each sample id, and the class code that it was claimed for.

    A refused episode may leave codes and claims behind. Codes mean nothing until an
    episode refers to them, and `recall` drops the claims.
    """

    def __init__(self) -> None:
        self._class_of: Array = np.zeros(0, np.int32)
        self._is_support: Array = np.zeros(0, bool)  # scratch space
        # Empty while all ids are their own codes, as a data set's indices are.
        self._code_of: dict[Id, int] = {}
        self._first_new_code = 0

    def admit(self, samples: Samples, classes: Sequence[int]) -> Samples:
        """Return the samples of an episode as codes, if they pass every check."""
        query_ids, true, support_ids, labels = samples
        queries = None if query_ids is None else self.encode(query_ids)
        supports = None if support_ids is None else self.encode(support_ids)
        if queries is not None and supports is not None:
            is_support = self._is_support
            is_support[queries] = False
            is_support[supports] = True
            if np.count_nonzero(leaks := is_support[queries]):
                raise leak_error(np.asarray(query_ids)[leaks].item(0))
        on_offer = np.array(classes, np.int32)
        if queries is not None:
            self._claim(query_ids, queries, on_offer[true])
        if supports is not None:
            self._claim(support_ids, supports, on_offer[labels])
        return queries, true, supports, labels

    def encode(self, ids: Array) -> Array:
        """Return the codes of some ids, as a new int64 array."""
        if not self._code_of:
            try:  # one call checks both bounds, widens narrow integers and copies
                return np.ravel_multi_index((ids,), self._class_of.shape)
            except (TypeError, ValueError):
                if (
                    ids.dtype.kind in "iu"
                    and ids.size
                    and 0 <= ids.min() <= ids.max() < _OWN_CODES
                ):
                    self._make_room(int(ids.max()))
                    return ids.astype(np.int64)
        listed = ids.tolist()
        try:
            return np.fromiter(map(self._code_of.__getitem__, listed), np.int64)
        except KeyError:
            return self._with_new_ids(listed)

    def recall(self, episodes: Episodes) -> None:
        """Keep the claims of these episodes, and no others."""
        self._class_of = sample_classes(episodes, len(self._class_of))

    def in_sorted_order(self, episodes: Episodes) -> tuple[Array, Episodes]:
        """Return the sorted ids of some episodes, and them numbered like these."""
        used = np.zeros(len(self._class_of), bool)
        for column in episodes.sample_columns:
            used[column] = True
        ids = codes = np.flatnonzero(used)
        if self._code_of:
            own = codes[codes < self._first_new_code].tolist()
            others = [pair for pair in self._code_of.items() if used[pair[1]]]
            pairs = sorted([*zip(own, own, strict=True), *others])
            ids = id_array([sample_id for sample_id, _ in pairs])
            codes = np.array([code for _, code in pairs], np.int64)
        positions = np.zeros(len(used), np.int64)
        positions[codes] = np.arange(len(codes))
        return ids, episodes.with_samples(positions)

    def _claim(self, ids: Any, codes: Array, classes: Array) -> None:
        known = self._class_of[codes]
        if known.tobytes() == classes.tobytes():  # the fastest test of equality
            return
        if not np.count_nonzero((known != classes) & (known >= 0)):
            self._class_of[codes] = classes
            known = self._class_of[codes]  # a new code may have come twice
            if known.tobytes() == classes.tobytes():
                return
        place = ((known != classes) & (known >= 0)).argmax()
        raise ClaimedTwiceError(ids.item(place), known[place], classes[place])

    def _with_new_ids(self, ids: list[Id]) -> Array:
        if not self._code_of:
            self._first_new_code = len(self._class_of)
        code_of, first = self._code_of, self._first_new_code
        check_same_type(ids[0], 0 if first else next(iter(code_of), ids[0]))
        self._make_room(first + len(code_of) + len(ids))
        codes = [
            # The ids that were their own codes so far stay so.
            each
            if isinstance(each, int) and 0 <= each < first
            else code_of.setdefault(each, first + len(code_of))
            for each in ids
        ]
        return np.array(codes, np.int64)

    def _make_room(self, code: int) -> None:
        if (missing := code + 1 - len(self._class_of)) > 0:
            spare = np.full(missing + code // 2, -1, np.int32)
            self._is_support = np.zeros(len(self._class_of) + len(spare), bool)
            self._class_of = np.concatenate([self._class_of, spare])
