"""The confusions that changed between two sides, and whether they really did."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from episodic_cm.core import Array, Positions
from episodic_cm.core.ragged import renumbered, tally
from episodic_cm.stats import answers
from episodic_cm.stats.accuracy import error_level
from episodic_cm.stats.confusions import largest_of_rows, meetings_of, prior_of
from episodic_cm.stats.design import Design, Part
from episodic_cm.stats.differences import benjamini_hochberg, differences_of
from episodic_cm.stats.mistakes import mistakes_of
from episodic_cm.stats.rates import ratio
from episodic_cm.stats.variance import variance_of

# A pair whose counts differ in fewer draws than this is neither listed nor tested.
FEWEST_DIFFERENT_DRAWS = 5


class Changes(NamedTuple):
    """The pairs of classes that are listed, the largest change first."""

    true: Positions  # (pairs,)
    pred: Positions
    rates: Array  # (2, pairs): the estimates of a and of b
    counts: Array  # (2, pairs), summed over a side's trainings
    meetings: Array  # (2, pairs), likewise
    exposure: Array  # (2, pairs), likewise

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
    listed = _differing_pairs(design)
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
    changes = Changes(*(np.concatenate(c, axis=-1) for c in zip(*blocks, strict=True)))
    change = abs(changes.rates[0] - changes.rates[1])
    return changes.where((-change).argsort(kind="stable")[: np.sum(change >= 0)])


def are_significant(design: Design, changes: Changes, confidence: float) -> Array:
    """Test all listed pairs, at a false-discovery rate of 1 - confidence."""

    def pair_rates(pairs: Changes) -> list[answers.Statistics]:
        return [answers.pair_rates(r, pairs.true, pairs.pred) for r in design.runs]

    # Units cost far more time than draws, and can only raise a p-value. So a pair that
    # is not significant without them, and on the normal scale, needs no closer look.
    alpha = error_level(confidence)
    found = variance_of(design, pair_rates(changes), with_units=False)
    gap = abs(found.values[0] - found.values[1])
    p_values = 2 * ndtr(-gap / np.sqrt(found.total.variance))
    if (is_open := benjamini_hochberg(p_values) < alpha).any():
        rates = pair_rates(changes.where(is_open))
        tests = differences_of(design, rates, confidence, are_many=True)
        p_values[is_open] = np.nan_to_num(tests.p_value, nan=1)
    return np.asarray(benjamini_hochberg(p_values) < alpha)


def _differing_pairs(design: Design) -> Array:
    """Return true * N + pred of the pairs whose counts differ in enough draws."""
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
    return np.asarray(pairs[draws >= FEWEST_DIFFERENT_DRAWS - 1e-9])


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
