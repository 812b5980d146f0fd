"""A 64-bit number for each episode, which is equal where the episodes are.

Label order does not matter. Two different episodes share a fingerprint about once
in 2**64, so fingerprints stand in for comparing the episodes themselves.
"""

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.types import Array


def task_fingerprints(episodes: Episodes) -> Array:
    """Cover what was asked: the classes on offer and the queries of each."""
    offers = episodes.offers
    return offers.sum(scrambled(offers["classes"], episodes.offer_queries))


def result_fingerprints(episodes: Episodes) -> Array:
    """Cover what was asked and what was answered."""
    true, pred = episodes.classes_of("true"), episodes.classes_of("pred")
    answers = episodes.cells.sum(scrambled(true, pred, episodes.cells["count"]))
    return scrambled(task_fingerprints(episodes), answers)


def scrambled(*columns: Array) -> Array:
    """Hash each row of some integer columns, with the mixing step of SplitMix64."""
    state = np.zeros(np.broadcast(*columns).shape, np.uint64)
    for column in columns:
        state += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state
