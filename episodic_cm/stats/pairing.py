"""Decide whether two runs can be compared, and on which episodes they pair.

Both must number their classes and samples alike.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import scrambled, task_fingerprints
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array
from episodic_cm.stats.t_tests import t_test, welch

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


def shared_episodes(a: Episodes, b: Episodes) -> tuple[Episodes, Episodes] | None:
    """Return the episodes that both runs hold, in one order, if that is most of one."""
    by_id = []
    if a.ids.tolist() != b.ids.tolist():  # or else ids and positions say the same
        in_b = {i: position for position, i in enumerate(b.ids) if i is not None}
        by_id = [(n, in_b[i]) for n, i in enumerate(a.ids) if i in in_b]
    shorter = min(len(a), len(b))
    if 2 * len(by_id) >= shorter:
        first, second = map(Episodes.take, (a, b), np.array(by_id).T)
        if _are_the_same(first, second):
            return first, second
    first, second = a.between(0, shorter), b.between(0, shorter)
    return (first, second) if _are_the_same(first, second) else None


def _are_the_same(a: Episodes, b: Episodes) -> bool:
    tasks = task_fingerprints(a.with_tables(b.tables))
    if not np.array_equal(tasks, task_fingerprints(b.with_tables(a.tables))):
        return False
    if _varies(tasks):
        return True
    # Every episode has the same classes, so agreeing on them shows nothing.
    have_ids = a.has_id.all() and b.has_id.all()
    if have_ids and a.ids.tolist() != b.ids.tolist():
        return False
    orders = _label_orders(a)
    if np.array_equal(orders, _label_orders(b)) and (have_ids or _varies(orders)):
        return True
    return _rise_and_fall_together(a.accuracy, b.accuracy)


def _label_orders(episodes: Episodes) -> Array:
    offers = episodes.offers
    labels = np.arange(offers.starts[-1]) - offers.spread(offers.starts[:-1])
    return offers.sum(scrambled(offers["classes"], labels))


def _rise_and_fall_together(a: Array, b: Array) -> bool:
    if not (_varies(a) and _varies(b)):  # then pairing changes no test
        return True
    correlation, freedom = np.corrcoef(a, b)[0, 1], len(a) - 2
    t = correlation * np.sqrt(freedom / max(1 - correlation**2, 1e-12))
    return bool(freedom and stdtr(freedom, -t) < _BEYOND_CHANCE)


def _varies(values: Array) -> bool:
    return bool((values != values[0]).any())


def _ways(episodes: Episodes) -> str:
    ways = episodes.ways
    mean = f" ({ways.mean():.3g} on average)" if _varies(ways) else ""
    return preview(np.unique(ways).tolist()) + mean
