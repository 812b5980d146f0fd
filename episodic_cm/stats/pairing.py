"""Decide whether two runs can be compared, and on which episodes they pair.

All but `aligned` take runs that number their classes and samples alike.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic_cm.collecting.merging import common_subjects, numbered_alike, union
from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import list_fingerprints, task_fingerprints
from episodic_cm.core.repeats import repeats_among, without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import preview
from episodic_cm.stats.accuracy import t_test, welch, welch_freedom

# A p-value under this is more than sampling explains.
_BEYOND_CHANCE = 1e-4
_OTHER_DATA = "so these runs were tested on different data, and cannot be compared"


class TwoRuns(NamedTuple):
    """Two runs; if they are paired, they hold the same episodes in the same order."""

    a: Run
    b: Run
    paired: bool

    @property
    def distinct(self) -> list[Run]:
        """The runs whose episodes count: both, or one for both if they are paired."""
        return [self.a] if self.paired else [self.a, self.b]


def aligned(runs: Sequence[Run]) -> list[Run]:
    """Return runs whose classes and samples are numbered alike."""
    classes = union([run.classes for run in runs], _OTHER_DATA)
    groups = {
        i: group for run in runs[::-1] for i, group in run.classes.group_of.items()
    }
    classes = replace(classes, group_of=groups)
    sample_ids, parts = numbered_alike(runs, classes)
    no_answer = next((r.no_answer for r in runs if r.no_answer is not None), None)
    subject_of = common_subjects(runs)
    if subject_of and not subject_of.keys() >= set(sample_ids.tolist()):
        subject_of = {}  # one run has subjects, and the other has further samples
    return [
        replace(
            run,
            classes=classes,
            source=part,
            sample_ids=sample_ids,
            subject_of=subject_of,
            no_answer=no_answer,
        )
        for run, part in zip(runs, parts, strict=True)
    ]


def pair_up(a: Run, b: Run, paired: bool | None) -> TwoRuns:
    """Return what the tests see of two aligned runs, or refuse to compare them."""
    if len(a.episodes) == len(b.episodes) == 1:
        # On one test set, the supports are part of the model, and may differ.
        a, b = (
            replace(r, source=r.episodes.with_tables(("offers", "cells", "queries")))
            for r in (a, b)
        )
        if not (a.roles and b.roles):  # only query ids show which answers pair
            paired = False
    if paired is not False:
        if shared := shared_episodes(a.episodes, b.episodes, stated=bool(paired)):
            return TwoRuns(
                replace(a, source=shared[0]), replace(b, source=shared[1]), True
            )
        if paired:
            raise ValueError(
                "paired=True, but a and b do not hold the same episodes: matched by id "
                "or by position, their classes, query counts or samples differ"
            )
    check_classes([a.episodes], [b.episodes])
    check_ways(a.episodes, b.episodes, "a", "b")
    return TwoRuns(without_repeats(a), without_repeats(b), False)


def check_classes(a: Sequence[Episodes], b: Sequence[Episodes]) -> None:
    """Refuse two sides that were tested on different data."""
    in_a, in_b = (
        np.concatenate([e.offers["classes"] for e in side]) for side in (a, b)
    )
    if not np.isin(in_a, in_b).any():
        raise ValueError(
            "a and b have no class in common, so they were tested on different data; "
            "evaluate both on the same classes, under the same ids"
        )


def check_ways(a: Episodes, b: Episodes, name_a: str, name_b: str) -> None:
    """Refuse runs whose accuracies would differ even for one model."""
    if a.ways.min() == a.ways.max() == b.ways.min() == b.ways.max():
        return
    # The mean way, and the chance level, which a few small ways move the most.
    tests = (welch(a.ways**power, b.ways**power) for power in (1.0, -1.0))
    p_values = (
        t_test(gap.mean, of_a + of_b, welch_freedom(of_a, len(a), of_b, len(b)))[1]
        for gap, (of_a, of_b) in tests
    )
    if not np.isin(a.ways, b.ways).any() or any(p < _BEYOND_CHANCE for p in p_values):
        raise ValueError(
            f"{name_a} has the ways {_ways(a)} and {name_b} has {_ways(b)}; accuracy "
            "depends on the way, so evaluate both with the same one"
        )


def shared_episodes(
    a: Episodes, b: Episodes, *, stated: bool
) -> tuple[Episodes, Episodes] | None:
    """Return the episodes that both runs hold, in one order, if that is most of one.

    Unless the caller has `stated` that they pair, something must show it.
    """
    shorter = min(len(a), len(b))
    in_b = {i: position for position, i in enumerate(b.ids) if i is not None}
    by_id = [(position, in_b[i]) for position, i in enumerate(a.ids) if i in in_b]
    candidates = [(np.tile(np.arange(shorter), (2, 1)), stated)]
    if 2 * len(by_id) >= shorter:
        candidates.insert(0, (np.array(by_id).T, True))
    for (of_a, of_b), is_known in candidates:
        tasks = task_fingerprints(a.with_tables(b.tables))[of_a]
        if not np.array_equal(tasks, task_fingerprints(b.with_tables(a.tables))[of_b]):
            continue
        if is_known or _varies(tasks) or _share_samples_or_orders(a, b, shorter):
            repeats = repeats_among(a)[of_a] | repeats_among(b)[of_b]
            return _taken(a, of_a[~repeats]), _taken(b, of_b[~repeats])
    return None


def _share_samples_or_orders(a: Episodes, b: Episodes, count: int) -> bool:
    """Look for evidence where all episodes have the same classes, which shows none."""
    if "queries" in a.tables and "queries" in b.tables:
        return True
    first, second = (list_fingerprints(each)[:count] for each in (a, b))
    return _varies(first) and np.array_equal(first, second)


def _taken(episodes: Episodes, positions: Array) -> Episodes:
    is_all = np.array_equal(positions, np.arange(len(episodes)))
    return episodes if is_all else episodes.take(positions)


def _varies(values: Array) -> bool:
    return bool((values != values[0]).any())


def _ways(episodes: Episodes) -> str:
    ways = episodes.ways
    mean = f" ({ways.mean():.3g} on average)" if _varies(ways) else ""
    return preview(np.unique(ways).tolist()) + mean


def matching_offers(a: Episodes, b: Episodes) -> Array:
    """For paired episodes, return the offer of b that has the class of each of a's."""
    if a.offers == b.offers:
        return np.arange(a.offers.starts[-1])
    in_a, in_b = (np.lexsort((e.offers["classes"], e.offers.rows)) for e in (a, b))
    offers = np.empty_like(in_b)
    offers[in_a] = in_b
    return offers
