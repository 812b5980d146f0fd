"""A 64-bit number for each episode, which is equal where the episodes are.

Two different episodes share a fingerprint about once in 2**64, so fingerprints stand in
for comparing the episodes themselves.
"""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import QUERY_IDS
from episodic_cm.core.episodes import Episodes

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def task_fingerprints(episodes: Episodes, roles: Sequence[str] | None = None) -> Array:
    """Hash what was asked: the classes, the queries of each, and the samples.

    Those are the samples of some roles, or by default of all that have ids.
    """
    roles = episodes.roles if roles is None else roles
    if "tasks" not in episodes.derived:
        episodes.derived["tasks"] = episodes.by_chunk(_query_counts)
    samples = (sample_fingerprints(episodes, role) for role in roles)
    return hashed(episodes.derived["tasks"], *samples)


def class_fingerprints(episodes: Episodes) -> Array:
    """Hash the classes on offer, in whatever order."""
    return episodes.by_chunk(
        lambda c: c.offers.sum(_hashed_column(c.offers["classes"]))
    )


def sample_fingerprints(episodes: Episodes, role: str) -> Array:
    """Hash the ids of the "queries" or of the "supports", in whatever order."""
    if role not in episodes.derived:
        episodes.derived[role] = episodes.by_chunk(
            lambda c: c.tables[role].sum(_hashed_column(c.samples(role)))
        )
    return episodes.derived[role]


def try_fingerprints(episodes: Episodes) -> Array:
    """Hash what the tries of one task share: its queries, and any supports."""
    roles = episodes.roles
    return hashed(*(sample_fingerprints(episodes, role) for role in roles))


def result_fingerprints(episodes: Episodes) -> Array:
    """Hash what was asked and what was answered."""
    if "results" not in episodes.derived:
        answers = episodes.by_chunk(_answers)
        episodes.derived["results"] = hashed(task_fingerprints(episodes), answers)
    return episodes.derived["results"]


def list_fingerprints(episodes: Episodes) -> Array:
    """Hash the class list. Unlike the others, this depends on the label order."""
    return episodes.by_chunk(_class_lists)


def _query_counts(episodes: Episodes) -> Array:
    offers = episodes.offers
    return offers.sum(hashed(offers["classes"], episodes.offer_queries))


def _answers(episodes: Episodes) -> Array:
    """Hash the errors, since the task then gives the right answers."""
    cells = episodes.cells
    wrong = cells.columns["true"] != cells.columns["pred"]
    pred, count = episodes.classes_of("pred")[wrong], cells["count"]
    errors = cells.where(wrong)
    if "queries" not in episodes.roles:
        true = episodes.classes_of("true")[wrong]
        return errors.sum(hashed(true, pred, count[wrong]))
    mistaken = episodes.tables["queries"].where(wrong.repeat(count))
    return mistaken.sum(hashed(mistaken[QUERY_IDS], pred.repeat(count[wrong])))


def _class_lists(episodes: Episodes) -> Array:
    offers = episodes.offers
    return offers.sum(hashed(offers["classes"], offers.places))


def _hashed_column(values: Array) -> Array:
    """Hash each distinct value once, if they are few."""
    span = int(values.max(initial=0)) + 1
    if span < len(values):
        return hashed(np.arange(span)).take(values)
    return hashed(values)


def hashed(*columns: Array) -> Array:
    """Hash each row of some integer columns, which broadcast to one shape, as uint64.

    This is the mixing step of SplitMix64 (Steele, Lea and Flood, 2014).
    """
    state = np.zeros(np.broadcast(*columns).shape, np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + _GOLDEN_RATIO
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state
