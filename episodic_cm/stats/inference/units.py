"""The variance that new samples, subjects or classes add to that over draws.

This finds the units of a design, and lists the answers for `jackknife.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array
from episodic_cm.core.columns import QUERY_IDS, SUPPORT_IDS
from episodic_cm.core.ragged import chunk_bounds
from episodic_cm.core.repeats import copies_of
from episodic_cm.core.run import Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import Design, Part, has_fixed_supports
from episodic_cm.stats.inference.draws import SIGNS, count_answers, shares_of_runs
from episodic_cm.stats.inference.intervals import Spread
from episodic_cm.stats.inference.jackknife import Jackknife, Stack
from episodic_cm.stats.rates import ratio

# Past so many queries, an even sample of the episodes shows as well how units differ.
_MOST_QUERIES, _FEWEST_EPISODES = 200_000, 200
# Past this share of its offers, a statistic holds only for the supports that it had.
_MOST_WITH_FIXED_SUPPORTS = 0.1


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
        (part, _sampled(design, part, own))
        for part, own in pairs
        if part.drawn != "cells"
    ]
    units, stratum = _units(design)
    shared = _shared_units(design, pairs, units)
    has_answers = np.array([own.offers.sizes > 0 for own in statistics])
    shares = shares_of_runs(design, has_answers)[
        [p.drawn != "cells" for p in design.parts]
    ]
    work = sum(_work(part.run, own, design.over) for part, own in pairs)
    found = np.full((3, size), np.nan)
    for start, stop in chunk_bounds(np.asarray(work)):
        stack = _stack(design.over, pairs, shares, units, start, stop)
        if len(stack.y):
            found[:, start:stop] = _jackknife(
                design.over, stack, stop - start, shared, stratum
            )
    variance, freedom, lost_supports = found
    freedom = np.minimum(freedom, min(each.most_freedom for each in statistics))
    return Spread(variance, freedom), with_these_supports | (lost_supports == 1)


class _Shared(NamedTuple):
    """The units on which all answers of each draw depend, as (draws, units)."""

    by_queries: csr_array  # if the score is a number of the whole episode
    by_all: csr_array  # those, and its supports or classes


def _jackknife(
    over: str, stack: Stack, size: int, shared: _Shared, stratum: Array
) -> Array:
    """Return the variance, the freedom, and whether supports were left out: (3, S)."""
    jackknife = Jackknife(stack, size, shared.by_all, stratum)
    alone = both = jackknife.spread(shared.by_queries)
    if shared.by_all.nnz > shared.by_queries.nnz:
        both = jackknife.spread(shared.by_all)
    # Supports that hold nearly all units cannot be varied, so they are the model's.
    lost_supports = np.isnan(both.variance) & (over != "classes")
    variance, freedom, noise = np.where(lost_supports, alone, both)
    # The supports' part is noisy, so never go below what the queries alone show.
    variance = np.maximum(variance, np.fmax(alone.variance, 0))
    if over == "subjects" and shared.by_queries.nnz:
        # One number for a whole episode says little of each of its subjects, so then
        # all parts are noisy. Without this, ten subjects cover 80%.
        variance += noise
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
        scale = SIGNS[part.side] * ratio(shares[number, start:stop], total)
        weight = weight * scale[rows.statistic]
        run = np.full(len(draw), number, np.int32)
        tables.append(Stack(rows.statistic, run, draw, unit, true, weight, rows.y))
    stack = Stack(*map(np.concatenate, zip(*tables, strict=True)))
    return stack if stack.weight.all() else stack.where(stack.weight != 0)


def _work(run: Run, statistics: Statistics, over: str) -> Array:
    """Return about how many entries the jackknife has for each statistic."""
    offers, tables = statistics.offers, run.episodes.tables
    sharing = tables.get("offers" if over == "classes" else "supports")
    shared = 0 if sharing is None else offers.sum(sharing.sizes[offers["episode"]])
    return np.asarray(count_answers(run, statistics) + shared)


def _sampled(design: Design, part: Part, statistics: Statistics) -> Statistics:
    """Return statistics over all offers or, in a long run, over those of some draws.

    A statistic gets the same sample whether or not the others list their offers.
    """
    episodes, offers = part.run.episodes, statistics.offers
    if design.over == "classes":  # the jackknife then has a row for each offer
        in_all, rows = np.count_nonzero(episodes.narrow_offer_queries), offers.sizes
    else:
        in_all, rows = episodes.queries.sum(), count_answers(part.run, statistics)
    most = _MOST_QUERIES * copies_of(part.run)
    if part.drawn != "episodes" or in_all <= most:
        return statistics
    share = np.maximum(
        most / np.maximum(len(offers) * rows, 1),
        # A statistic with more offers than there are episodes is taken to be in all.
        _FEWEST_EPISODES / np.clip(offers.sizes, 1, len(episodes)),
    )
    lots = design.lots[part.draws][offers.columns["episode"]]
    is_read = lots < offers.spread(share.astype(np.float32))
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
) -> _Shared:
    """Return the units on which each draw that is read depends."""
    is_whole = any(statistics.is_of_whole_episodes for _, statistics in pairs)
    of_queries, others = [], []
    for part, statistics in pairs:
        run, tables = part.run, part.run.episodes.tables
        is_read = np.zeros(len(run.episodes), bool)
        is_read[statistics.offers.columns["episode"]] = True
        if part.drawn != "episodes":
            continue
        draws = part.draws[is_read]
        if design.over == "classes":
            table = tables["offers"].only(is_read)
            others.append((table.spread(draws), table["classes"]))
            continue
        if is_whole:
            table = tables["queries"].only(is_read)
            of_queries.append((table.spread(draws), units[table.columns[QUERY_IDS]]))
        if "supports" in run.roles:
            table = tables["supports"].only(is_read)
            is_fixed = has_fixed_supports(run)[run.sample_classes]
            table = table.where(~is_fixed[table.columns[SUPPORT_IDS]])
            others.append((table.spread(draws), units[table.columns[SUPPORT_IDS]]))

    num_units = max(len(design.runs[0].classes), int(units.max(initial=0)) + 1)

    def as_matrix(links: list[tuple[Array, Array]]) -> csr_array:
        rows, columns = np.hstack([np.zeros((2, 0), np.int64), *links])
        shape = design.num_draws, num_units
        return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)

    return _Shared(as_matrix(of_queries), as_matrix(of_queries + others))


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
