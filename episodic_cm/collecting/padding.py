"""Find what a distributed sampler handed out again, to make the ranks equally long."""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, Columns, joined
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import (
    hashed,
    list_fingerprints,
    result_fingerprints,
    task_fingerprints,
)
from episodic_cm.core.ragged import first_places, times_before


def padded_episodes(episodes: Episodes, rank_of: Array) -> Array:
    """Return the positions of the padding, given the rank of each episode."""
    sizes = np.bincount(rank_of)
    if episodes.has_id.all():
        return _padding_by_id(episodes, int(sizes.max()))
    if episodes.has_id.any() or sizes.min() < sizes.max():
        return rank_of[:0]
    return _padding_by_content(episodes, len(sizes))


def _padding_by_id(episodes: Episodes, longest_rank: int) -> Array:
    """Find each episode that has the id and the task of an earlier one."""
    tasks = task_fingerprints(episodes)
    first_of: dict[Id, int] = {}
    firsts = np.array([first_of.setdefault(i, n) for n, i in enumerate(episodes.ids)])
    # Ranks that each number their own episodes from 0 must not pass for padding.
    if (tasks == tasks[0]).all() and len(first_of) == longest_rank:
        return firsts[:0]
    is_later = firsts < np.arange(len(firsts))
    return np.flatnonzero(is_later & (tasks[firsts] == tasks))


def _padding_by_content(episodes: Episodes, num_ranks: int) -> Array:
    """Find the copies, if they end some ranks and their originals begin some."""
    # Known samples identify a task even if the model answers it in another way.
    knows_samples = len(episodes.roles) == 2
    content = (task_fingerprints if knows_samples else result_fingerprints)(episodes)
    by_rank = hashed(content, list_fingerprints(episodes)).reshape(num_ranks, -1)

    # These all have shape (steps, ranks), whose flat order is that of handing out.
    keys = by_rank.T
    turn = np.arange(keys.size).reshape(keys.shape)
    first_turn = first_places(keys.ravel()).reshape(keys.shape)
    is_copy = first_turn < turn
    is_original = np.isin(turn, first_turn[is_copy])
    was_in_an_earlier_step = first_turn < turn[:, :1]

    copies_are_last = (is_copy[1:] >= is_copy[:-1]).all()
    originals_are_first = (is_original[1:] <= is_original[:-1]).all()
    copies_follow_originals = was_in_an_earlier_step[is_copy].all()
    if copies_are_last and originals_are_first and copies_follow_originals:
        return np.flatnonzero(is_copy.T)
    return np.zeros(0, np.int64)


def padded_queries(ranks: Sequence[Columns], may_have_ignored: bool) -> Array:
    """Mark the padding among the queries of all ranks, end to end.

    A sampler pads by cycling through the data until the ranks are equally long. So the
    last round is at the ends of the ranks. Ranks that `may_have_ignored` queries no
    longer show how long they were.
    """
    queries, sizes = joined(ranks), [len(rank[TRUE]) for rank in ranks]
    is_even = may_have_ignored or len(set(sizes)) == 1
    if QUERY_IDS not in queries or len(ranks) < 2 or not is_even:
        return np.zeros(sum(sizes), bool)
    samples, rank_of = queries[QUERY_IDS], np.repeat(range(len(ranks)), sizes)
    item_of = _items(samples, rank_of)
    items = np.flatnonzero(item_of == np.arange(len(samples)))
    surplus = _last_round(samples[items], rank_of[items])
    if surplus is None:
        return np.zeros(len(samples), bool)
    is_padding = np.isin(item_of, items[surplus])

    # Whole rounds are padding too if they all agree. But they are tries if they stay
    # within the ranks, or if the last round came with tries of its own.
    kept = np.flatnonzero(~is_padding)
    firsts = kept[first_places(samples[kept])]
    are_rounds = (rank_of[kept] != rank_of[firsts]).any()
    are_rounds &= np.bincount(samples[is_padding]).max(initial=0) <= 1
    if are_rounds and np.array_equal(queries[PRED][kept], queries[PRED][firsts]):
        is_padding[kept[firsts < kept]] = True
    return is_padding


def _items(samples: Array, rank_of: Array) -> Array:
    """Return the place of the first answer to the item that each answer belongs to.

    An item is what the sampler handed out. A loop may try each several times.
    """
    on_a_rank = hashed(samples, rank_of)
    tries = np.gcd.reduce(np.unique(on_a_rank, return_counts=True)[1])
    return first_places(hashed(on_a_rank, times_before(on_a_rank) // tries))


def _last_round(samples: Array, rank_of: Array) -> Array | None:
    """Mark the items that some samples have more than others, if those end the ranks.

    The data may hold each sample m times, and a last round then has it up to m times.
    """
    times = np.bincount(samples)
    surplus = times - times.min()
    if surplus.max() > times.min():
        return None
    # From the end of each rank, for as long as its samples have an item more.
    by_rank = np.split(surplus[samples] > 0, np.flatnonzero(np.diff(rank_of)) + 1)
    ends = [np.logical_and.accumulate(has_more[::-1])[::-1] for has_more in by_rank]
    at_an_end = np.flatnonzero(np.concatenate(ends))[::-1]
    last = at_an_end[times_before(samples[at_an_end]) < surplus[samples[at_an_end]]]
    if len(last) < surplus.sum():
        return None
    is_surplus = np.zeros(len(samples), bool)
    is_surplus[last] = True
    return is_surplus
