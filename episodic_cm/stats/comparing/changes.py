"""The confusions that changed between two sides, and whether they really did."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array, Positions
from episodic_cm.core.fingerprints import task_fingerprints
from episodic_cm.core.ragged import ranges, renumbered
from episodic_cm.stats.comparing import mcnemar
from episodic_cm.stats.comparing.differences import (
    benjamini_hochberg,
    differences_of,
    has_one_answer_each,
)
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import Design, Part
from episodic_cm.stats.inference.draws import SIGNS
from episodic_cm.stats.pairs.confusions import largest_of_rows, meetings_of

# A pair whose counts differ in fewer draws than this is not tested.
FEWEST_DIFFERENT_DRAWS = 5
# Nor is one past this place in its direction, which bounds the work.
MOST_TESTS = 100


class Changes(NamedTuple):
    """The pairs of classes whose rates differ, the most errors saved or added first."""

    true: Positions  # (pairs,)
    pred: Positions
    counts: Array  # (2, pairs): of a and of b, summed over a side's trainings
    meetings: Array  # (2, pairs), likewise
    exposure: Array  # (2, pairs), likewise
    added: Array  # (pairs,): the errors that a makes more than b, at equal exposure
    p_adjusted: Array  # (pairs,): NaN where there was no test

    def take(self, places: Array) -> "Changes":
        """Return those at some places."""
        return Changes(*(column.take(places, axis=-1) for column in self))

    def largest(self, k: int, of_each_class: int) -> "Changes":
        """Return the k that fell most, the k that rose most, and some of each class."""
        chosen = _first_of_both_directions(self.added, k)
        if of_each_class:
            of_classes = largest_of_rows(self.true, abs(self.added), of_each_class)
            chosen = np.union1d(chosen, of_classes)
        return self.take(chosen)


class _Errors(NamedTuple):
    """The pairs with an error on either side, in matrix order."""

    pairs: Array  # (pairs,): true * N + pred
    counts: Array  # (2, pairs)
    differing: Array  # (pairs,): the draws in which the sides' counts differ


def changes_of(design: Design) -> Changes:
    """List the pairs that met on both sides and whose rates differ, and test some."""
    pairs, counts, differing = _errors_of(design)
    meetings, exposure = _exposures(design, pairs)
    # The difference in rate, times the harmonic mean of the two exposures.
    crossed = counts[0] * exposure[1] - counts[1] * exposure[0]
    added = 2 * crossed / exposure.sum(axis=0)
    true, pred = np.divmod(pairs, len(design.runs[0].classes))
    p_adjusted = np.full(len(pairs), np.nan)
    changes = Changes(true, pred, counts, meetings, exposure, added, p_adjusted)

    order = (-abs(added)).argsort(kind="stable")[: np.count_nonzero(added)]
    is_testable = (differing >= FEWEST_DIFFERENT_DRAWS) & exposure.all(axis=0)
    tested = order[is_testable[order]]
    tested = tested[_first_of_both_directions(added[tested], MOST_TESTS)]
    if len(tested):
        p_values = _p_values(design, changes.take(tested), differing[tested])
        p_adjusted[tested] = benjamini_hochberg(p_values, int(is_testable.sum()))
    return changes.take(order)


def _first_of_both_directions(added: Array, k: int) -> Array:
    """Index the first k positive values and the first k negative ones, in order."""
    return np.union1d(np.flatnonzero(added > 0)[:k], np.flatnonzero(added < 0)[:k])


def _p_values(design: Design, changes: Changes, differing: Array) -> Array:
    if has_one_answer_each(design):  # this needs only the errors, not each whole class
        wins = (differing + changes.counts[0] - changes.counts[1]) / 2
        return mcnemar.p_value_of(wins, differing - wins)
    rates = [answers.pair_rates(run, changes.true, changes.pred) for run in design.runs]
    return differences_of(design, rates, 0.95).p_value  # at any level


def _exposures(design: Design, pairs: Array) -> Array:
    """Return the meetings and the exposure of some pairs, as (2, sides, pairs)."""
    found = np.zeros((2, 2, len(pairs)))
    known: dict[bytes, Array] = {}  # runs on the same episodes have the same
    for run, side, *_ in design.parts:
        asked = task_fingerprints(run.episodes, []).tobytes()
        if asked not in known:
            known[asked] = meetings_of(run).exposures(pairs)
        found[:, side] += known[asked]
    return found


def _errors_of(design: Design) -> _Errors:
    """Count the errors of each pair, and the draws in which they differ."""
    listed = [_errors_in_draws(part) for part in design.parts]
    all_pairs = np.concatenate([pair for pair, _, _ in listed])
    pairs, places = renumbered(all_pairs, len(design.runs[0].classes) ** 2)
    counts, differing = np.zeros((2, len(pairs))), np.zeros(len(pairs))
    gains = csr_array((len(pairs), design.num_draws))  # a's errors less b's
    for part, (_, draw, count) in zip(design.parts, listed, strict=True):
        pair, places = places[: len(draw)], places[len(draw) :]
        own = np.bincount(pair, count, len(pairs))
        counts[part.side] += own
        share = 1 / len(design.sides[part.side])
        if part.drawn == "cells":  # queries without ids are all draws of their own
            differing += own * share
        else:
            gain = count * share * SIGNS[part.side]
            gains = gains + csr_array((gain, (pair, draw)), shape=gains.shape)
    differing += np.diff((abs(gains) > 1e-9).indptr)
    return _Errors(pairs, counts, np.round(differing, 9))


def _errors_in_draws(part: Part) -> tuple[Array, Array, Array]:
    """Return the pair, the draw and the count of a run's errors."""
    pair, episode, cell, count = map(
        np.concatenate, zip(*answers.errors_by_chunk(part.run), strict=True)
    )
    if part.drawn != "samples":
        return pair, part.draws[episode if part.drawn == "episodes" else cell], count
    episodes, count = part.run.episodes, count.astype(np.int64)
    queries = ranges(episodes.first_queries[cell].astype(np.int64), count)
    draws = part.draws[episodes.samples("queries")[queries]]
    return pair.repeat(count), draws, np.ones(len(draws))
