"""Merge runs of one model that differ only in how their episodes were drawn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from episodic_cm.collecting.merging import merge_runs, numbered_alike, union
from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import list_fingerprints, try_fingerprints
from episodic_cm.core.keys import check_keys, settings_text, sort_key
from episodic_cm.core.run import Kind, Run


def pooled(runs: Sequence[Run], keys: Sequence[str]) -> Run:
    """Merge runs in the order of some metadata keys, and drop those keys.

    Each seed may number its episodes from 0, so their ids gain the keys' values.
    """
    check_keys(runs, {"pool": keys})
    for number, run in enumerate(runs):
        if run.kind in Kind.FIXED:
            raise ValueError(
                f"pool= is for seeds that redraw episodes, but run {number} is a fixed "
                "test set; give such runs to table(across=), or to compare() as a list"
            )

    def place(run: Run) -> list[tuple[float, str]]:
        return [sort_key(run.metadata[key]) for key in keys]

    ordered = sorted(runs, key=place)
    for first, second in pairwise(ordered):
        if place(first) == place(second):
            raise ValueError(
                f"two runs to pool have {settings_text(first.metadata, keys)}; drop a "
                "copy, or merge the parts of one evaluation first"
            )
    _refuse_shared_episodes(ordered, keys)
    # Without their ids, as only then does a merge see a run that was given twice.
    whole = merge_runs([_anonymous(run, keys) for run in ordered])
    ids = [
        None if each is None else f"{settings_text(run.metadata, keys)}: {each!r}"
        for run in ordered
        for each in run.episodes.ids
    ]
    return replace(whole, source=Episodes(np.array(ids, object), whole.episodes.tables))


def _anonymous(run: Run, keys: Sequence[str]) -> Run:
    metadata = {key: value for key, value in run.metadata.items() if key not in keys}
    no_ids = np.full(len(run.episodes), None)
    return replace(run, metadata=metadata, source=Episodes(no_ids, run.episodes.tables))


def _refuse_shared_episodes(runs: Sequence[Run], keys: Sequence[str]) -> None:
    """Refuse seeds that kept the episodes, and so must have changed the model."""
    _, parts = numbered_alike(runs, union([run.classes for run in runs]))
    number_of: dict[object, int] = {}
    tasks = [_Tasks.of(part, number_of) for part in parts]
    for first, second in combinations(range(len(runs)), 2):
        if tasks[first].match(tasks[second]):
            a, b = (settings_text(runs[n].metadata, keys) for n in (first, second))
            raise ValueError(
                f"pool= is for seeds that redraw episodes, but the runs with {a} and "
                f"{b} hold the same episodes, as far as their class lists and any "
                "sample ids show. If the seed changes the model, give the runs to "
                "table(across=), or to compare() as a list. If it redraws only the "
                "samples, show that with sample ids: query_ids= and support_ids="
            )


class _Tasks(NamedTuple):
    """What the episodes of a run were. Each array has shape (episodes,)."""

    ids: Array  # a number for each episode id, or -1
    class_lists: Array  # fingerprints
    samples: Array | None  # likewise, if they have ids

    @classmethod
    def of(cls, episodes: Episodes, number_of: dict[object, int]) -> "_Tasks":
        """Describe some episodes. `number_of` numbers the ids of all runs alike."""
        ids = [number_of.setdefault(each, len(number_of)) for each in episodes.ids]
        samples = try_fingerprints(episodes) if episodes.roles else None
        numbers = np.where(episodes.has_id, ids, -1)
        return cls(numbers, list_fingerprints(episodes), samples)

    def match(self, other: "_Tasks") -> bool:
        """Tell whether the class lists vary, and are the same by position or by id."""
        positions = np.arange(min(len(self.ids), len(other.ids)))
        shared, own, others = np.intersect1d(self.ids, other.ids, return_indices=True)
        by_id = own[shared >= 0], others[shared >= 0]
        for here, there in (positions, positions), by_id:
            lists = self.class_lists[here]
            if 2 * len(here) < len(positions) or len(np.unique(lists)) < 2:
                continue
            is_same = np.array_equal(lists, other.class_lists[there])
            if is_same and self.samples is not None and other.samples is not None:
                agree = np.sum(self.samples[here] == other.samples[there])
                is_same = 2 * agree > len(here)
            if is_same:
                return True
        return False
