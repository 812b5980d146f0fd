"""Decide whether two runs can be compared, and on which episodes they pair.

Both must number their classes and samples alike.
"""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import list_fingerprints, task_fingerprints
from episodic_cm.core.repeats import repeats_among
from episodic_cm.core.text import preview
from episodic_cm.stats.accuracy import t_test, welch

# A p-value under this is more than sampling explains.
_BEYOND_CHANCE = 1e-4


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
    p_values = (t_test(gap.mean, *spread)[1] for gap, *spread in tests)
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
