"""The variance over draws: over episodes, or over the samples of a fixed test set.

Every function takes a `Design` and, for each of its runs, the same S `Statistics`.
The variance is that of Liang and Zeger (1986), "Longitudinal data analysis using
generalized linear models", Biometrika 73. The floors under it are our own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.ragged import Ragged, chunk_bounds, renumbered
from episodic_cm.core.run import Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Answers, Statistics
from episodic_cm.stats.inference.design import Design, Part
from episodic_cm.stats.inference.intervals import RateSums, Spread, added
from episodic_cm.stats.rates import ratio

SIGNS = np.array([1.0, -1.0])  # of the sides a and b


class DrawSums(NamedTuple):
    """Some statistics, with a row for each of them in each of its draws."""

    statistic: Array  # (rows,)
    rows: Ragged  # the same, as where each statistic's rows start
    copies: Array | None  # (rows,): how many like draws a row stands for, if not 1
    n: Array  # (sides, rows): the weight of a side's answers, which is 1 on average
    x: Array  # (sides, rows): their weighted score
    values: Array  # (runs, S): NaN for a run that does not count
    answers: Array  # (runs, S): how many each has
    floor_share: float  # how much of the floor the variance must reach to stand

    def by_statistic(self, values: Array) -> Array:
        """Add up a value of each row's draws."""
        weighted = values if self.copies is None else values * self.copies
        return self.rows.sum(weighted.astype(float, copy=False))


class OverDraws(NamedTuple):
    """What the draws show of some statistics. Each field has shape (S,)."""

    variance: Array  # NaN where the draws are too few
    freedom: Array
    is_floor: Array  # whether the variance is a floor, as the observed one was lower
    carriers: Array  # how many equal draws would give the observed variance
    wins: Array  # the draws in common in which a scored higher than b
    losses: Array
    draws: Array  # all draws


def rate_sums(design: Design, statistics: Sequence[Statistics]) -> RateSums:
    """Return the sums over the draws of a design with one side."""
    blocks = []
    for sums in sums_by_draw(design, statistics):
        [n], [x] = sums.n, sums.x
        terms = np.ones(len(n)), n, n * n, x, x * x, x * n
        blocks.append(list(map(sums.by_statistic, terms)))
    return RateSums(*np.hstack(blocks))


def sums_by_draw(
    design: Design, statistics: Sequence[Statistics]
) -> Iterator[DrawSums]:
    """Sum the answers by draw, for a few statistics at a time to bound the memory."""
    pairs = list(zip(design.parts, statistics, strict=True))
    rows = sum(
        count_answers(part.run, own) if part.drawn == "samples" else own.offers.sizes
        for part, own in pairs
    )
    for start, stop in list(chunk_bounds(np.asarray(rows))) or [(0, 0)]:
        listed = [_in_draws(part, own, start, stop) for part, own in pairs]
        yield _summed(design, listed, stop - start, _floor_share(statistics[0]))


def _floor_share(statistics: Statistics) -> float:
    """Say when the floor stands, which is made for a share of right answers."""
    if statistics.is_rate and not statistics.by_episode:
        return 1
    if statistics.measured and not statistics.is_rate:
        return 0  # never, as it would not follow the scale of the numbers
    return 1e-10  # for a mean over episodes or classes, only if all draws agree


def _in_draws(
    part: Part, statistics: Statistics, start: int, stop: int
) -> tuple[Answers, Array]:
    """List answers so that no row has two draws, and return each row's draw."""
    if part.drawn == "episodes":
        lister = answers.by_episode if statistics.by_episode else answers.by_offer
        listed = lister(part.run, statistics, start, stop)
        return listed, part.draws[listed.episode]
    if part.drawn == "cells" and statistics.measured:  # whose queries are not alike
        listed = answers.by_query(part.run, statistics, start, stop)
        return listed, part.draws[0] + listed.source
    lister = answers.by_query if part.drawn == "samples" else answers.by_outcome
    listed = lister(part.run, statistics, start, stop)
    return listed, part.draws[listed.source]


def _summed(
    design: Design, listed: list[tuple[Answers, Array]], size: int, floor_share: float
) -> DrawSums:
    """Sum the answers of `size` statistics, given each run's and the draw of each."""
    weights = [rows.size * rows.weight for rows, _ in listed]
    totals = np.array(
        [
            np.bincount(rows.statistic, weight, size)
            for (rows, _), weight in zip(listed, weights, strict=True)
        ]
    )
    shares = shares_of_runs(design, totals > 0)
    keys = [rows.statistic * design.num_draws + draw for rows, draw in listed]
    distinct, places = renumbered(np.concatenate(keys), size * design.num_draws)
    n, x = np.zeros((2, len(design.sides), len(distinct)))
    copies, values = np.ones(len(distinct)), np.full(totals.shape, np.nan)

    side_of = np.array([part.side for part in design.parts])
    for number, (part, (rows, _)) in enumerate(zip(design.parts, listed, strict=True)):
        row, places = places[: len(rows.y)], places[len(rows.y) :]
        weight, counts = weights[number], shares[number] > 0
        scores = np.bincount(rows.statistic, weight * rows.y, size)
        values[number, counts] = scores[counts] / totals[number, counts]
        if part.drawn == "cells":
            copies[row], weight = rows.size, rows.weight
        # Trainings weigh alike, however many answers each has.
        side_total = totals[side_of == part.side].sum(axis=0)
        scale = np.nan_to_num(ratio(shares[number] * side_total, totals[number]))
        weight = weight * scale[rows.statistic]
        n[part.side] += np.bincount(row, weight, len(distinct))
        x[part.side] += np.bincount(row, weight * rows.y, len(distinct))
    statistic = distinct // design.num_draws
    by_statistic = Ragged(statistic.searchsorted(np.arange(size + 1)), {})
    like_draws = copies if (copies > 1).any() else None
    return DrawSums(
        statistic, by_statistic, like_draws, n, x, values, totals, floor_share
    )


def shares_of_runs(design: Design, has_answers: Array) -> Array:
    """Return each run's share of its side, from a mask of shape (runs, S)."""
    counts = np.split(has_answers, [len(design.sides[0])])
    if design.pairs_trainings:  # a training counts only if its partner does
        counts = [counts[0] & counts[1]] * 2
    return np.vstack([side / np.maximum(side.sum(axis=0), 1) for side in counts])


def over_draws(sums: DrawSums) -> OverDraws:
    """Return the variance of a's statistics, less b's if there is a b.

    This is the cluster-robust variance (Liang and Zeger, 1986). A draw that both sides
    hold is one cluster, and that is all there is to pairing. If all are shared, it
    gives the paired t test, and if none is, Welch's.
    """
    statistic, by_statistic, is_held = sums.statistic, sums.by_statistic, sums.n > 0
    total, scores, draws = (
        np.array(list(map(by_statistic, each))) for each in (sums.n, sums.x, is_held)
    )
    mean = ratio(scores, total)
    scale = ratio(np.sqrt(ratio(draws, np.maximum(draws - 1, 0))), total)
    residuals = (sums.x - sums.n * mean[:, statistic]) * scale[:, statistic]
    squares = (SIGNS[: len(total)] @ residuals) ** 2

    # Draws of a alone, of b alone and of both are independent of each other.
    is_shared = is_held.sum(axis=0) == 2
    kinds = [*(is_held & ~is_shared), is_shared]
    counts = np.array([by_statistic(kind) for kind in kinds])
    observed = np.array([by_statistic(squares * kind) for kind in kinds])

    rates = ratio(sums.x, sums.n)
    gain = np.where(is_shared, rates[0] - rates[-1], 0)
    floor = _floor(sums, total, scores, gain, kinds) * (counts > 0)
    # A few draws can agree by luck.
    is_too_low = observed.sum(axis=0) < sums.floor_share * floor.sum(axis=0)
    variances = np.where(is_too_low, floor, observed)
    variances[:, (draws < 2).any(axis=0)] = np.nan
    spread = added(list(map(Spread, variances, np.maximum(counts - 1, 1))))
    return OverDraws(
        *spread,
        is_floor=is_too_low,
        carriers=np.nan_to_num(ratio(observed.sum(0) ** 2, by_statistic(squares**2))),
        wins=by_statistic(gain > 0),
        losses=by_statistic(gain < 0),
        draws=counts.sum(axis=0),
    )


def _floor(
    sums: DrawSums, total: Array, scores: Array, gain: Array, kinds: list[Array]
) -> Array:
    """Return the variance of independent answers in each kind of draw, as (kinds, S).

    It is at least that of one answer: no finite test shows a variance of zero.
    """
    answer = ratio(1, total)  # the share of one answer in its side, (sides, S)
    shares = sums.n * answer[:, sums.statistic]
    rate = ratio(scores.sum(axis=0), total.sum(axis=0))  # a test assumes one for both
    floors = [
        np.maximum(rate * (1 - rate) * sums.by_statistic(share * kind), one) * one
        for share, kind, one in zip(shares, kinds, answer, strict=False)
    ]
    # In a draw of both sides, at least the net gain was answered differently.
    one, differing = answer.min(axis=0), np.abs(gain) * shares.min(axis=0)
    return np.array([*floors, np.maximum(sums.by_statistic(differing), one) * one])


def count_answers(run: Run, statistics: Statistics) -> Array:
    """Count the answers of each statistic."""
    offers = statistics.offers
    queries = run.episodes.narrow_offer_queries[offers.columns["offer"]]
    return offers.sum(queries.astype(np.int64))
