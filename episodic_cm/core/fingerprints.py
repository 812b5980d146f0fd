"""A 64-bit number for each episode, which is equal where the episodes are.

Two different episodes share a fingerprint about once in 2**64, so fingerprints stand in
for comparing the episodes themselves.
"""

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.samples import roles_of

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def task_fingerprints(episodes: Episodes) -> Array:
    """Cover what was asked: the classes, the queries of each, and any samples."""
    if "tasks" not in episodes.derived:
        episodes.derived["tasks"] = episodes.by_chunk(_tasks)
    return episodes.derived["tasks"]


def result_fingerprints(episodes: Episodes) -> Array:
    """Cover what was asked and what was answered."""
    return scrambled(task_fingerprints(episodes), episodes.by_chunk(_answers))


def list_fingerprints(episodes: Episodes) -> Array:
    """Cover the class list. Unlike the others, this depends on the label order."""
    return episodes.by_chunk(_class_lists)


def _tasks(episodes: Episodes) -> Array:
    offers = episodes.offers
    parts = [offers.sum(scrambled(offers["classes"], episodes.offer_queries))]
    for role, samples in zip(roles_of(episodes), episodes.sample_columns, strict=True):
        parts.append(episodes.tables[role].sum(_scrambled_column(samples)))
    return scrambled(*parts)


def _answers(episodes: Episodes) -> Array:
    """Cover the errors, since the task then gives the right answers."""
    cells = episodes.cells
    wrong = cells.columns["true"] != cells.columns["pred"]
    pred, count = episodes.classes_of("pred")[wrong], cells["count"]
    errors = cells.where(wrong)
    if "queries" not in episodes.tables:
        true = episodes.classes_of("true")[wrong]
        return errors.sum(scrambled(true, pred, count[wrong]))
    mistaken = episodes.tables["queries"].where(wrong.repeat(count))
    return mistaken.sum(scrambled(mistaken["query"], pred.repeat(count[wrong])))


def _class_lists(episodes: Episodes) -> Array:
    offers = episodes.offers
    return offers.sum(scrambled(offers["classes"], offers.places))


def _scrambled_column(values: Array) -> Array:
    """Hash each distinct value once, if they are few."""
    span = int(values.max(initial=0)) + 1
    if span < len(values):
        return scrambled(np.arange(span)).take(values)
    return scrambled(values)


def scrambled(*columns: Array) -> Array:
    """Hash each row of some integer columns, with the mixing step of SplitMix64."""
    state = np.zeros(np.broadcast(*columns).shape, np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + _GOLDEN_RATIO
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state
