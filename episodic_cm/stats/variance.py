"""One variance for every statistic and every design (docs/statistics.md).

Stack the answers of all runs, with a sign for each side. Then

    variance = draws + units + trainings.

Every function takes a `Design` and, for each of its runs, the same S `Statistics`.
The way in which the three parts combine, and the floors under them, are our own.
benchmarks/calibrate_designs.py is the evidence for them.

Liang and Zeger (1986), "Longitudinal data analysis using generalized linear models",
    Biometrika 73.
Satterthwaite (1946), "An approximate distribution of estimates of variance components",
    Biometrics Bulletin 2.
Sellam et al. (2022), "The MultiBERTs: BERT reproductions for robustness analysis",
    ICLR.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array
from episodic_cm.core.fingerprints import hashed
from episodic_cm.core.ragged import Ragged, chunk_bounds, renumbered
from episodic_cm.core.run import Run
from episodic_cm.stats import answers
from episodic_cm.stats.answers import Answers, Statistics
from episodic_cm.stats.design import Design, Part, has_fixed_supports
from episodic_cm.stats.intervals import RateSums
from episodic_cm.stats.jackknife import Jackknife, Stack
from episodic_cm.stats.rates import ratio

# Past so many queries, an even sample of the episodes shows as well how units differ.
_MOST_QUERIES, _FEWEST_EPISODES = 200_000, 200
# Past this share of its offers, a statistic holds only for the supports that it had.
_MOST_WITH_FIXED_SUPPORTS = 0.1
_SIGNS = np.array([1.0, -1.0])


class Spread(NamedTuple):
    """A variance and the degrees of freedom of Student's t, each of shape (S,)."""

    variance: Array  # NaN where the data are too few
    freedom: Array


class Variance(NamedTuple):
    """The statistics of a design, and how sure they are. Each field ends in axis S."""

    values: Array  # (sides, S): each side's mean over its trainings
    total: Spread  # of a's statistic, less b's if there is a b
    of_draws: Array  # the parts of that variance
    of_units: Array
    of_trainings: Spread  # zero without several
    with_these_supports: Array  # whether it does not allow for new ones
    wins: Array  # the draws in common in which a scored higher than b
    losses: Array
    draws: Array  # all draws


def variance_of(
    design: Design, statistics: Sequence[Statistics], *, with_units: bool = True
) -> Variance:
    """Return the variance over all that a design has: draws, units and trainings.

    With trainings, its terms are those of the Multi-Bootstrap (Sellam et al., 2022).
    """
    blocks = [(s.values, s.answers, *_over_draws(s)) for s in _sums(design, statistics)]
    of_runs, answered, variance, freedom, wins, losses, draws = (
        np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True)
    )
    if not design.has_draws:
        variance, freedom = np.zeros_like(variance), np.ones_like(freedom)
    scope = design if with_units else replace(design, over="episodes")
    units, with_these_supports = over_units(scope, statistics)
    on_test_data = Spread(variance + units.variance, np.minimum(freedom, units.freedom))
    side_of = np.array([part.side for part in design.parts])
    sides = [side_of == side for side in range(len(design.sides))]
    trainings = _over_trainings(
        [of_runs[own] for own in sides],
        [answered[own].mean(axis=0) for own in sides],
        design.pairs_trainings,
    )
    return Variance(
        np.array([_mean(of_runs[own]) for own in sides]),
        added([on_test_data, *trainings]),
        variance,
        units.variance,
        added(trainings) if trainings else Spread(np.zeros_like(variance), freedom),
        with_these_supports,
        wins,
        losses,
        draws,
    )


def added(spreads: Sequence[Spread]) -> Spread:
    """Add independent variances, with Satterthwaite's (1946) degrees of freedom."""
    variance = np.sum([each.variance for each in spreads], axis=0)
    noise = [ratio(each.variance**2, each.freedom) for each in spreads]
    return Spread(variance, ratio(variance**2, np.sum(noise, axis=0)))


def rate_sums(design: Design, statistics: Sequence[Statistics]) -> RateSums:
    """Return the sums over the draws of a design with one side."""
    blocks = []
    for sums in _sums(design, statistics):
        [n], [x] = sums.n, sums.x
        terms = np.ones(len(n)), n, n * n, x, x * x, x * n
        blocks.append(list(map(sums.by_statistic, terms)))
    return RateSums(*np.hstack(blocks))


def draws_of_classes(part: Part) -> Array:
    """Count the draws of each class of a run that has queries."""
    alone = Design([part._replace(side=0)], "episodes", int(part.draws.max()) + 1)
    draws = rate_sums(alone, [answers.recalls(part.run)]).draws
    return np.asarray(draws[draws > 0])


class _DrawSums(NamedTuple):
    """Some statistics, with a row for each of them in each of its draws."""

    statistic: Array  # (rows,)
    copies: Array  # (rows,): how many like draws a row stands for
    n: Array  # (sides, rows): the weight of a side's answers, which is 1 on average
    x: Array  # (sides, rows): their weighted score
    values: Array  # (runs, S): NaN for a run that does not count
    answers: Array  # (runs, S): how many each has
    is_pooled_rate: bool

    def by_statistic(self, values: Array) -> Array:
        """Add up a value of each row's draws."""
        return np.bincount(self.statistic, values * self.copies, self.values.shape[1])


def _sums(design: Design, statistics: Sequence[Statistics]) -> Iterator[_DrawSums]:
    """Sum the answers by draw, for a few statistics at a time to bound the memory."""
    pairs = list(zip(design.parts, statistics, strict=True))
    rows = sum(
        _queries(part.run, own) if part.drawn == "samples" else own.offers.sizes
        for part, own in pairs
    )
    for start, stop in list(chunk_bounds(np.asarray(rows))) or [(0, 0)]:
        listed = [_in_draws(part, own, start, stop) for part, own in pairs]
        is_pooled_rate = statistics[0].is_rate and not statistics[0].by_episode
        yield _summed(design, listed, stop - start, is_pooled_rate)


def _in_draws(
    part: Part, statistics: Statistics, start: int, stop: int
) -> tuple[Answers, Array]:
    """List answers so that no row has two draws, and return each row's draw."""
    if part.drawn == "episodes":
        lister = answers.by_episode if statistics.by_episode else answers.by_offer
        listed = lister(part.run, statistics, start, stop)
        return listed, part.draws[listed.episode]
    lister = answers.by_query if part.drawn == "samples" else answers.by_outcome
    listed = lister(part.run, statistics, start, stop)
    return listed, part.draws[listed.source]


def _summed(
    design: Design, listed: list[tuple[Answers, Array]], size: int, is_pooled_rate: bool
) -> _DrawSums:
    """Sum the answers of `size` statistics, given each run's and the draw of each."""
    weights = [rows.size * rows.weight for rows, _ in listed]
    totals = np.array(
        [
            np.bincount(rows.statistic, weight, size)
            for (rows, _), weight in zip(listed, weights, strict=True)
        ]
    )
    shares = _shares(design, totals > 0)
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
    return _DrawSums(statistic, copies, n, x, values, totals, is_pooled_rate)


def _shares(design: Design, has_answers: Array) -> Array:
    """Return each run's share of its side, from a mask of shape (runs, S)."""
    counts = np.split(has_answers, [len(design.sides[0])])
    if design.pairs_trainings:  # a training counts only if its partner does
        counts = [counts[0] & counts[1]] * 2
    return np.vstack([side / np.maximum(side.sum(axis=0), 1) for side in counts])


def _over_draws(sums: _DrawSums) -> tuple[Array, Array, Array, Array, Array]:
    """Return the variance and freedom over draws, and the wins, losses and draws.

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
    squares = (_SIGNS[: len(total)] @ residuals) ** 2

    # Draws of a alone, of b alone and of both are independent of each other.
    is_shared = is_held.sum(axis=0) == 2
    kinds = [*(is_held & ~is_shared), is_shared]
    counts = np.array([by_statistic(kind) for kind in kinds])
    observed = np.array([by_statistic(squares * kind) for kind in kinds])

    rates = ratio(sums.x, sums.n)
    gain = np.where(is_shared, rates[0] - rates[-1], 0)
    floor = _floor(sums, total, scores, gain, kinds) * (counts > 0)
    # A few draws can agree by luck. The floor is made for a share of queries, so a
    # mean over episodes or over classes has it only if all draws agree.
    tolerance = 1 if sums.is_pooled_rate else 1e-10
    is_too_low = observed.sum(axis=0) < tolerance * floor.sum(axis=0)
    variances = np.where(is_too_low, floor, observed)
    variances[:, (draws < 2).any(axis=0)] = np.nan
    spread = added(list(map(Spread, variances, np.maximum(counts - 1, 1))))
    return *spread, by_statistic(gain > 0), by_statistic(gain < 0), counts.sum(axis=0)


def _floor(
    sums: _DrawSums, total: Array, scores: Array, gain: Array, kinds: list[Array]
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


def _over_trainings(
    values: list[Array], answered: list[Array], are_paired: bool
) -> list[Spread]:
    """Return the spread of the mean of each side that has several trainings.

    For each side, `values` has shape (trainings, S), and `answered` (S,).
    """
    if are_paired:
        values, answered = [values[0] - values[1]], [np.minimum(*answered)]
    spreads = []
    for own, answers_each in zip(values, answered, strict=True):
        if len(own) > 1:
            count = np.count_nonzero(~np.isnan(own), axis=0)
            squares = np.nansum((own - _mean(own)) ** 2, axis=0)
            # A few trainings can agree by luck, so never go under one answer.
            variance = np.maximum(ratio(squares, count - 1), ratio(1, answers_each**2))
            spreads.append(Spread(ratio(variance, count), count - 1.0))
    return spreads


def _mean(values: Array) -> Array:
    """Return the mean of each column's numbers; unlike np.nanmean, with no warning."""
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))


def over_units(
    design: Design, statistics: Sequence[Statistics]
) -> tuple[Spread, Array]:
    """Return what new units add, and where that holds only for these supports."""
    size = len(statistics[0].offers)
    pairs = list(zip(design.parts, statistics, strict=True))
    with_these_supports = _has_fixed_supports(design.over, pairs)
    if not design.has_units:
        return Spread(np.zeros(size), np.full(size, np.inf)), with_these_supports

    pairs = [
        (part, _sampled(part, own, design.over))
        for part, own in pairs
        if part.drawn != "cells"
    ]
    units, stratum = _units(design)
    shared = _shared_units(design, pairs, units)
    has_answers = np.array([own.offers.sizes > 0 for own in statistics])
    shares = _shares(design, has_answers)[[p.drawn != "cells" for p in design.parts]]
    work = sum(_work(part.run, own, design.over) for part, own in pairs)
    found = np.full((3, size), np.nan)
    for start, stop in chunk_bounds(np.asarray(work)):
        stack = _stack(design.over, pairs, shares, units, start, stop)
        if len(stack.y):
            found[:, start:stop] = _jackknife(
                design.over, stack, stop - start, shared, stratum
            )
    variance, freedom, lost_supports = found
    return Spread(variance, freedom), with_these_supports | (lost_supports == 1)


def _jackknife(
    over: str, stack: Stack, size: int, shared: csr_array, stratum: Array
) -> Array:
    """Return the variance, the freedom, and whether supports were left out: (3, S)."""
    jackknife = Jackknife(stack, size, shared, stratum)
    alone = jackknife.without_sharing()
    both = jackknife.with_sharing() if shared.nnz else alone
    # Supports that hold nearly all units cannot be varied, so they are the model's.
    lost_supports = np.isnan(both[0]) & (over != "classes")
    variance, freedom = np.where(lost_supports, alone, both)
    # The supports' part is noisy, so never go below what the queries alone show.
    variance = np.maximum(variance, np.fmax(alone[0], 0))
    found = np.array([variance, freedom, lost_supports & ~np.isnan(variance)])

    # Where a class has one unit, new units are like new classes: pool the classes.
    rest = stack.where(np.isnan(variance)[stack.statistic])
    if rest.true.any():
        rest = rest._replace(true=np.zeros_like(rest.true))
        pooled = _jackknife(over, rest, size, shared, np.zeros_like(stratum))
        found = np.where(np.isnan(variance), pooled, found)
    return found


def _stack(
    over: str,
    pairs: list[tuple[Part, Statistics]],
    shares: Array,
    units: Array,
    start: int,
    stop: int,
) -> Stack:
    """Stack the answers of the statistics in range(start, stop) from all runs."""
    tables = []
    for number, (part, statistics) in enumerate(pairs):
        if over == "classes":
            rows = answers.by_offer(part.run, statistics, start, stop)
            unit, true = rows.true, np.zeros_like(rows.true)
        else:
            rows = answers.by_query(part.run, statistics, start, stop)
            unit, true = units[rows.source], rows.true
        draw = part.draws[rows.episode if part.drawn == "episodes" else rows.source]
        weight = rows.size * rows.weight
        total = np.bincount(rows.statistic, weight, stop - start)
        scale = _SIGNS[part.side] * ratio(shares[number, start:stop], total)
        weight = weight * scale[rows.statistic]
        run = np.full(len(draw), number, np.int32)
        tables.append(Stack(rows.statistic, run, draw, unit, true, weight, rows.y))
    stack = Stack(*map(np.concatenate, zip(*tables, strict=True)))
    return stack if stack.weight.all() else stack.where(stack.weight != 0)


def _queries(run: Run, statistics: Statistics) -> Array:
    """Count the answers of each statistic."""
    offers = statistics.offers
    queries = run.episodes.narrow_offer_queries[offers.columns["offer"]]
    return offers.sum(queries.astype(np.int64))


def _work(run: Run, statistics: Statistics, over: str) -> Array:
    """Return about how many entries the jackknife has for each statistic."""
    offers, tables = statistics.offers, run.episodes.tables
    sharing = tables.get("offers" if over == "classes" else "supports")
    shared = 0 if sharing is None else offers.sum(sharing.sizes[offers["episode"]])
    return np.asarray(_queries(run, statistics) + shared)


def _sampled(part: Part, statistics: Statistics, over: str) -> Statistics:
    """Return statistics over all offers or, in a long run, over those of some draws.

    A statistic gets the same sample whether or not the others list their offers.
    """
    episodes, offers = part.run.episodes, statistics.offers
    if over == "classes":  # the jackknife then has a row for each offer
        in_all, rows = np.count_nonzero(episodes.narrow_offer_queries), offers.sizes
    else:
        in_all, rows = episodes.queries.sum(), _queries(part.run, statistics)
    if part.drawn != "episodes" or in_all <= _MOST_QUERIES:
        return statistics
    share = np.maximum(
        _MOST_QUERIES / np.maximum(len(offers) * rows, 1),
        # A statistic with more offers than there are episodes is taken to be in all.
        _FEWEST_EPISODES / np.clip(offers.sizes, 1, len(episodes)),
    )
    uniform = (hashed(part.draws) / 2.0**64).astype(np.float32)
    is_read = uniform[offers.columns["episode"]] < offers.spread(
        share.astype(np.float32)
    )
    return statistics._replace(offers=offers.where(is_read))


def _units(design: Design) -> tuple[Array, Array]:
    """Return the unit of each sample, and the stratum of each unit.

    Classes that share a unit, as they may share a subject, are one stratum.
    """
    from scipy.sparse.csgraph import connected_components

    first, num_classes = design.runs[0], len(design.runs[0].classes)
    if design.over == "classes":
        return np.zeros(0, np.int64), np.zeros(num_classes, np.int64)
    units = np.arange(len(first.sample_ids))
    if design.over == "subjects":
        units = first.subjects[1]
    classes = np.concatenate([run.sample_classes for run in design.runs])
    nodes = np.tile(num_classes + units, len(design.runs)).astype(np.int32)
    size = num_classes + int(units.max(initial=0)) + 1
    ends = classes[classes >= 0], nodes[classes >= 0]
    links = csr_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))
    return units, connected_components(links, directed=False)[1][num_classes:]


def _shared_units(
    design: Design, pairs: list[tuple[Part, Statistics]], units: Array
) -> csr_array:
    """Return the units on which each draw that is read depends, as (draws, units)."""
    draws, shared = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for part, statistics in pairs:
        run = part.run
        is_read = np.zeros(len(run.episodes), bool)
        is_read[statistics.offers.columns["episode"]] = True
        if design.over == "classes":
            table: Ragged = run.episodes.offers.only(is_read)
            shared.append(table["classes"])
        elif "supports" in run.roles and part.drawn == "episodes":
            table = run.episodes.tables["supports"].only(is_read)
            is_fixed = has_fixed_supports(run)[run.sample_classes]
            table = table.where(~is_fixed[table.columns["support"]])
            shared.append(units[table.columns["support"]])
        else:
            continue
        draws.append(table.spread(part.draws[is_read]))
    ends = np.concatenate(draws), np.concatenate(shared)
    shape = design.num_draws, int(ends[1].max(initial=0)) + 1
    return csr_array((np.ones(len(ends[0]), bool), ends), shape=shape)


def _has_fixed_supports(over: str, pairs: list[tuple[Part, Statistics]]) -> Array:
    """Tell, for each statistic, whether it treats the supports as the model's."""
    found = np.zeros(len(pairs[0][1].offers), bool)
    for part, statistics in pairs:
        run, offers = part.run, statistics.offers
        # A test set without supports may be that of an ordinary classifier.
        has_supports = part.drawn == "episodes" or "supports" in run.roles
        if over in ("samples", "subjects") and has_supports:
            classes = run.episodes.offers.columns["classes"][offers.columns["offer"]]
            fixed = offers.sum(has_fixed_supports(run)[classes].astype(np.int32))
            found |= fixed > _MOST_WITH_FIXED_SUPPORTS * offers.sizes
    return found
