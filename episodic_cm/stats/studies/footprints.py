"""What the facts say of the test data of two cells: different, or shared."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product, starmap

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.samples import id_array
from episodic_cm.stats.comparing import pairing


class Footprint:
    """The classes and samples of some aligned runs, to set beside those of others."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs, classes = runs, runs[0].classes
        self._name_of, self._offered = classes.name_of, pairing.offered_ids(runs)
        self._declared = set(classes.ids) if classes.declared else None
        # As hashes, ids of any type can be compared, and quickly.
        samples = _hashes(runs[0].sample_ids)
        order = samples.argsort()
        class_of = np.max([run.sample_classes for run in runs], axis=0)
        self._samples = samples[order]
        self._class_of = _hashes(id_array(classes.ids))[class_of[order]]
        self._subjects = set(runs[0].subjects[0].tolist() if runs[0].subject_of else ())

    def differs_from(self, other: Footprint) -> bool:
        """Tell whether a fact shows that the two had different tests."""
        if self._declared and other._declared and self._declared != other._declared:
            return True
        return self._has_other_classes(other)

    def shares_data(self, other: Footprint) -> bool:
        """Tell whether the luck of one's test data may be the other's too.

        Different tests can share their data, as the sessions of an incremental study
        do. So it takes a fact to rule that out. docs/methods.md has these steps.
        """
        have_ids = bool(len(self._samples) and len(other._samples))
        have_same_ids = have_ids and np.array_equal(self._samples, other._samples)
        if have_same_ids or not self._subjects.isdisjoint(other._subjects):
            return True
        if self._has_other_classes(other):
            return False
        if len(self._shared_samples(other)[0]):
            return True
        if any(run.kind in Kind.FIXED for run in (*self._runs, *other._runs)):
            return not have_ids
        return any(starmap(pairing.share_class_lists, product(self._runs, other._runs)))

    def _has_other_classes(self, other: Footprint) -> bool:
        """Tell whether their names, their classes or their samples' labels clash."""
        named = self._name_of.keys() & other._name_of.keys()
        if any(self._name_of[i] != other._name_of[i] for i in named):
            return True
        if self._offered.isdisjoint(other._offered):
            return True
        own, others = self._shared_samples(other)
        return bool((self._class_of[own] != other._class_of[others]).any())

    def _shared_samples(self, other: Footprint) -> tuple[Array, Array]:
        """Return the places of the samples that both hold, here and in the other."""
        places = other._samples.searchsorted(self._samples)
        own = np.flatnonzero(places < len(other._samples))
        own = own[other._samples[places[own]] == self._samples[own]]
        return own, places[own]


def _hashes(ids: Array) -> Array:
    return np.asarray(pd.util.hash_array(ids, categorize=False))
