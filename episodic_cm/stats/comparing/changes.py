"""The confusions that changed between two sides, and whether they really did."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from episodic_cm.core import Array, Positions
from episodic_cm.core.fingerprints import task_fingerprints
from episodic_cm.core.ragged import renumbered, tally
from episodic_cm.stats.comparing import mcnemar
from episodic_cm.stats.comparing.differences import (
    benjamini_hochberg,
    differences_of,
    has_one_answer_each,
)
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import Design, Part
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.inference.variance import variance_of
from episodic_cm.stats.pairs.confusions import largest_of_rows, meetings_of, prior_of
from episodic_cm.stats.rates import ratio
from episodic_cm.stats.samples.mistakes import mistakes_of

# A pair whose counts differ in fewer draws than this is neither listed nor tested.
FEWEST_DIFFERENT_DRAWS = 5
_FIRST_BLOCK = 32


class Changes(NamedTuple):
    """The pairs of classes that are listed, the largest change first."""

    true: Positions  # (pairs,)
    pred: Positions
    rates: Array  # (2, pairs): the estimates of a and of b
    counts: Array  # (2, pairs), summed over a side's trainings
    meetings: Array  # (2, pairs), likewise
    exposure: Array  # (2, pairs), likewise
    squared_gains: Array  # (pairs,): the Σg² of `_differing_pairs`

    @property
    def direction(self) -> Array:
        """1 where a has more of a confusion than b, -1 where less, or else 0.

        Each side's estimates shrink towards its own usual rate, which alone can set
        them apart. So the counts must point the same way.
        """
        estimated = np.sign(self.rates[0] - self.rates[1])
        counted = self.counts * self.exposure[::-1]  # rates over one denominator
        return np.asarray(estimated * (estimated == np.sign(counted[0] - counted[1])))

    def where(self, keep: Array) -> "Changes":
        """Return those that a mask or a list of places keeps."""
        return Changes(*(column[..., keep] for column in self))

    def largest(self, k: int, of_each_class: int) -> Array:
        """Index the k that fell most, the k that rose most, and some of each class."""
        direction = self.direction
        ends = (np.flatnonzero(direction == sign)[:k] for sign in (1, -1))
        size = direction * (self.rates[0] - self.rates[1])
        of_classes = largest_of_rows(self.true, size, of_each_class)
        return np.unique(np.concatenate([*ends, of_classes[size[of_classes] > 0]]))


def changes_of(design: Design) -> Changes:
    """List the pairs that met on both sides and differ in enough draws."""
    runs, size = design.runs, len(design.runs[0].classes)
    listed, squared_gains = _differing_pairs(design)
    side_of = np.array([part.side for part in design.parts])
    blocks = [[np.zeros(0, np.int64)] * 2 + [np.zeros((2, 0))] * 4]
    others = map(meetings_of, runs[1:])
    for found in meetings_of(runs[0]).confused_pairs(*others) if len(listed) else ():
        keep = np.isin(found[0].true * size + found[0].pred, listed)
        found = [pairs.where(keep) for pairs in found]
        has_met = np.array([pairs.sums.n > 0 for pairs in found])
        rates = np.zeros(has_met.shape)
        for run, pairs, rate, met in zip(runs, found, rates, has_met, strict=True):
            if met.any():
                rate[met] = prior_of(run).mean(pairs.where(met).sums)
        totals = np.array([(p.sums.x, p.sums.draws, p.sums.n) for p in found])
        by_side = 1.0 * np.array([side_of == 0, side_of == 1])
        mean_rates = ratio(by_side @ rates, by_side @ has_met)
        totals = by_side @ totals.swapaxes(0, 1)  # (3, sides, pairs)
        blocks.append([found[0].true, found[0].pred, mean_rates, *totals])
    true, pred, rates, counts, meetings, exposure = (
        np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True)
    )
    squared_gains = squared_gains[listed.searchsorted(true * size + pred)]
    changes = Changes(true, pred, rates, counts, meetings, exposure, squared_gains)
    change = abs(changes.rates[0] - changes.rates[1])
    return changes.where((-change).argsort(kind="stable")[: np.sum(change >= 0)])


def are_significant(
    design: Design, changes: Changes, chosen: Array, confidence: float
) -> Array:
    """Tell which chosen pairs differ, at a false-discovery rate over all listed pairs.

    Testing them all can take far longer than the rest of a comparison. But a verdict of
    Benjamini and Hochberg's that holds for the lowest and for the highest p-values that
    the untested pairs could have is final. So pairs are tested in growing blocks.
    """
    alpha = error_level(confidence)
    if has_one_answer_each(design):
        return np.asarray(benjamini_hochberg(_exact_p(changes))[chosen] < alpha)

    lowest, highest = _p_bound_from_errors(design, changes), np.ones(len(changes.true))
    untested, size = _largest_of_both_directions_first(changes), _FIRST_BLOCK
    while True:
        surely, maybe = (benjamini_hochberg(p) < alpha for p in (highest, lowest))
        if np.array_equal(surely[chosen], maybe[chosen]) or not len(untested):
            return np.asarray(surely[chosen])
        block, untested, size = untested[:size], untested[size:], 2 * size
        block = block[maybe[block]]
        if len(block):
            lowest[block] = _p_without_units(design, changes.where(block))
            block = block[benjamini_hochberg(lowest)[block] < alpha]
        if len(block):
            rates = _pair_rates(design, changes.where(block))
            tests = differences_of(design, rates, confidence, are_many=True)
            lowest[block] = highest[block] = np.nan_to_num(tests.p_value, nan=1)


def _largest_of_both_directions_first(changes: Changes) -> Array:
    """Return an order of the pairs that does not depend on which are asked for."""
    rose = changes.direction > 0
    rank_in_direction = np.where(rose, rose.cumsum(), (~rose).cumsum())
    return rank_in_direction.argsort(kind="stable")


def _pair_rates(design: Design, pairs: Changes) -> list[answers.Statistics]:
    return [answers.pair_rates(run, pairs.true, pairs.pred) for run in design.runs]


def _p_without_units(design: Design, pairs: Changes) -> Array:
    """Return p-values without units, which cost most time and can only raise them."""
    found = variance_of(design, _pair_rates(design, pairs), with_units=False)
    gap = abs(found.values[0] - found.values[1])
    p_values = 2 * ndtr(-gap / np.sqrt(found.total.variance))
    return np.asarray(np.nan_to_num(p_values, nan=1))


def _exact_p(changes: Changes) -> Array:
    """Return McNemar's p-values, which need only the errors, not each whole class."""
    differing = changes.squared_gains  # since each gain is 1, 0 or -1
    wins = (differing + changes.counts[0] - changes.counts[1]) / 2
    return mcnemar.p_value_of(wins, differing - wins)


def _p_bound_from_errors(design: Design, changes: Changes) -> Array:
    """Return lower bounds on the p-values of two runs on the same episodes, or zeros.

    In an episode, a makes g more errors than b on a pair's n queries. The variance of
    the sum is at least Σ(g - n·Σg/Σn)², and the triangle inequality bounds that by Σg².
    """
    a, b = design.parts[0], design.parts[-1]
    is_plain = not design.has_trainings and a.drawn == b.drawn == "episodes"
    if not (
        is_plain
        and np.array_equal(a.draws, b.draws)
        and len(np.unique(a.draws)) == len(a.draws)  # there are no tries
        and np.array_equal(
            task_fingerprints(a.run.episodes, []), task_fingerprints(b.run.episodes, [])
        )
    ):
        return np.zeros(len(changes.true))
    gap = abs(changes.counts[0] - changes.counts[1])
    most_queries = int(a.run.episodes.narrow_offer_queries.max())
    centring = gap * np.sqrt(most_queries / changes.exposure[0])
    error = np.maximum(np.sqrt(changes.squared_gains) - centring, 1e-9)
    return np.asarray(2 * ndtr(-gap / error))


def _differing_pairs(design: Design) -> tuple[Array, Array]:
    """Return the pairs whose counts differ in enough draws, and Σg² for each.

    A pair is given as true * N + pred, and they are sorted. Its gain g in a draw is a's
    errors less b's.
    """
    size = len(design.runs[0].classes)
    errors = []
    for part in design.parts:
        true, pred, draw, count = _errors(part)
        trainings = len(design.sides[part.side])
        sign = -1 if part.side else 1
        # The queries of a cell without ids are all draws of their own.
        copies = count / trainings if part.drawn == "cells" else np.ones(len(count))
        errors.append((true * size + pred, draw, sign * count / trainings, copies))
    pair, draw, gain, copies = map(np.concatenate, zip(*errors, strict=True))
    pairs, pair = renumbered(pair, size**2)
    keys, rows, gain, copies = tally(
        pair * design.num_draws + draw, len(pairs) * design.num_draws, gain, copies
    )
    differing = (abs(gain) > 1e-9) * copies / rows
    draws = np.bincount(keys // design.num_draws, differing, len(pairs))
    is_listed = draws >= FEWEST_DIFFERENT_DRAWS - 1e-9
    squares = np.bincount(keys // design.num_draws, gain**2, len(pairs))
    return pairs[is_listed], squares[is_listed]


def _errors(part: Part) -> tuple[Array, Array, Array, Array]:
    """Return the true class, the answer, the draw and the count of a run's errors."""
    episodes = part.run.episodes
    if part.drawn == "samples":
        found = mistakes_of(part.run)
        true, pred = episodes.offers["classes"][found.true_offer], found.pred
        draw, count = part.draws[found.sample], np.ones(len(pred))
    else:
        true, pred = episodes.classes_of("true"), episodes.classes_of("pred")
        draw = (
            part.draws if part.drawn == "cells" else episodes.cells.spread(part.draws)
        )
        count = episodes.cells["count"]
    keep = (true != pred) & (pred >= 0)
    return true[keep], pred[keep], draw[keep], count[keep]
