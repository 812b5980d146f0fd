"""The variance that new samples, subjects or classes would add (docs/statistics.md).

A figure, such as an accuracy or a recall, is a weighted mean of a number y over some
queries. A *unit* is a sample, a subject or a class. It *touches* its own queries, and
all queries of an episode that shares it as a support or as a class on offer. This
jackknife deletes one unit at a time, with the queries that it touches.

Many figures are done at once, each with its own copy of the episodes and the units.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import scrambled
from episodic_cm.core.ragged import Ragged, chunk_bounds, ranges, renumbered, starts_of
from episodic_cm.core.run import Run, kept_on_run

# Past so many queries, an even sample of the episodes shows as well how units differ.
_MOST_QUERIES, _FEWEST_EPISODES = 200_000, 200
_NEARLY_ALL = 0.99


class Figures(NamedTuple):
    """Some rates, each over the queries of some offers."""

    size: int
    figure: Array  # of each offer in the list
    offer: Array
    hit: Array  # the offer whose class, as an answer, counts: its own, for a recall
    by_episode: bool = False  # whether episodes weigh alike, and not queries

    def where(self, keep: Array) -> Figures:
        """Return the same figures with fewer offers."""
        columns = self.figure[keep], self.offer[keep], self.hit[keep]
        return Figures(self.size, *columns, self.by_episode)


class Baseline(NamedTuple):
    """A run of the same episodes, whose y is subtracted."""

    run: Run
    offer: Array  # its offer for each of ours


class Queries(NamedTuple):
    """The queries behind some figures."""

    listed: Array  # the place of its offer in the figures' list
    unit: Array
    size: Array  # how many queries this one entry stands for
    y: Array


class Extra(NamedTuple):
    """What new units add to the variance over episodes, for each figure."""

    variance: Array  # NaN where the units are too few
    freedom: Array


def extra_variance(
    run: Run, over: str, figures: Figures, baseline: Baseline | None = None
) -> Extra:
    """Return what new samples, subjects or classes add to the variance of figures."""
    episodes = run.episodes
    episode = episodes.offers.starts.searchsorted(figures.offer, "right") - 1
    kept = _sampled(episodes, over, figures, episode)
    kept = kept[figures.figure[kept].argsort(kind="stable")]
    figures, episode = figures.where(kept), episode[kept]

    shared, stratum = _shared_units(run, over), _strata(run, over)
    firsts = starts_of(np.bincount(figures.figure, minlength=figures.size))
    work = episodes.offer_queries[figures.offer] + shared.sizes[episode]
    found = np.full((2, figures.size), np.nan)
    for start, stop in chunk_bounds(np.bincount(figures.figure, work).astype(np.int64)):
        own = np.arange(firsts[start], firsts[stop])
        block = figures.where(own)._replace(size=stop - start)
        block = block._replace(figure=block.figure - start)
        if len(own):
            queries = queries_of(run, over, block, baseline)
            problem = _Problem(run, over, block, episode[own], queries, shared, stratum)
            found[:, start:stop] = problem.solve()
    return Extra(*found)


def queries_of(
    run: Run, over: str, figures: Figures, baseline: Baseline | None = None
) -> Queries:
    """List the queries of some figures, where y is 1 for a hit and else 0."""
    if baseline is not None:
        # Each query stands twice, at half its weight. All sums by unit come out right.
        offers = baseline.offer[figures.offer]
        a = queries_of(run, over, figures)
        b = queries_of(baseline.run, over, figures._replace(offer=offers, hit=offers))
        listed, unit, count, _ = map(np.append, a, b)
        return Queries(listed, unit, count / 2, np.append(2 * a.y, -2 * b.y))
    episodes, places = run.episodes, np.arange(len(figures.offer))
    sizes = episodes.offer_queries[figures.offer]
    if over == "classes":  # the queries of an offer have one unit, so one entry will do
        unit = episodes.offers.columns["classes"][figures.offer].astype(np.int64)
        return Queries(
            places, unit, sizes, episodes.offer_correct[figures.offer] / sizes
        )
    firsts, answers, labels = _queries_by_offer(run)
    queries, listed = ranges(firsts[figures.offer], sizes), places.repeat(sizes)
    unit = _units(run, over)[episodes.tables["queries"].columns["query"][queries]]
    is_hit = answers[queries] == labels[figures.hit][listed]
    return Queries(listed, unit, np.ones(len(listed)), is_hit.astype(float))


def _sampled(episodes: Episodes, over: str, figures: Figures, episode: Array) -> Array:
    """Return the places of the offers that are read: all with queries, or a sample.

    A figure gets the same sample whether or not the offers of the others are listed.
    """
    entries = (
        episodes.offer_queries > 0 if over == "classes" else episodes.offer_queries
    )
    sizes = entries[figures.offer]
    if entries.sum() <= _MOST_QUERIES:
        return np.flatnonzero(sizes)
    listed = np.bincount(figures.figure, minlength=figures.size)
    work = figures.size * np.bincount(figures.figure, sizes, figures.size)
    # A figure with more offers than there are episodes is taken to be in them all.
    share = np.maximum(
        _MOST_QUERIES / np.maximum(work, 1),
        _FEWEST_EPISODES / np.clip(listed, 1, len(episodes)),
    )
    luck = scrambled(np.arange(len(episodes))) / 2.0**64
    return np.flatnonzero((sizes > 0) & (luck[episode] < share[figures.figure]))


@kept_on_run
def _queries_by_offer(run: Run) -> tuple[Array, Array, Array]:
    """Return each offer's first query, each query's answer, and each offer's label."""
    cells, offers = run.episodes.cells.columns, run.episodes.offers
    answers = cells["pred"].repeat(cells["count"])
    return starts_of(run.episodes.offer_queries), answers, offers.places


def _units(run: Run, over: str) -> Array:
    """Return the unit of each sample."""
    return run.subjects[1] if over == "subjects" else np.arange(len(run.sample_ids))


def _shared_units(run: Run, over: str) -> Ragged:
    """Return the units that each episode shares among its queries."""
    if over == "classes":
        offers = run.episodes.offers
        return Ragged(offers.starts, {"unit": offers.columns["classes"]})
    supports = run.episodes.tables["supports"]
    units = _units(run, over)[supports.columns["support"]]
    return Ragged(supports.starts, {"unit": units})


@kept_on_run
def _strata(run: Run, over: str) -> Array:
    """Return the stratum of each unit. Classes that share a unit are one stratum."""
    size = len(run.classes)
    if over == "classes":
        return np.zeros(size, np.int64)
    if over == "samples":
        return np.maximum(run.sample_classes, 0).astype(np.int64)
    from scipy.sparse.csgraph import connected_components

    used = np.flatnonzero(run.sample_classes >= 0)  # the others are another run's
    ids, subject = run.subjects
    ends = run.sample_classes[used], size + subject[used].astype(np.int32)
    links = csr_array((np.ones(len(used)), ends), shape=(size + len(ids),) * 2)
    return connected_components(links, directed=False)[1][size:].astype(np.int64)


class _Problem:
    """Some figures, each with episodes (rows), units, classes and strata of its own."""

    def __init__(
        self,
        run: Run,
        over: str,
        figures: Figures,
        episode: Array,
        queries: Queries,
        shared: Ragged,
        stratum: Array,
    ) -> None:
        episodes, figure, listed = run.episodes, figures.figure, queries.listed
        self._size = size = figures.size

        def own_copies(figure: Array, values: Array, span: int) -> list[Array]:
            """Return the figure and the value of each copy, and each entry's copy."""
            keys, places = renumbered(figure * span + values, size * span)
            return [*np.divmod(keys, span), places]

        row_figure, row_episode, row = own_copies(figure, episode, len(episodes))
        shared = shared.take(row_episode)
        unit_figure, unit, places = own_copies(
            np.append(figure[listed], shared.spread(row_figure)),
            np.append(queries.unit, shared["unit"]),
            len(stratum),
        )
        self._row, self._unit = row[listed], places[: len(listed)]
        self._shared = shared.sparse(
            np.ones(shared.starts[-1]), places[len(listed) :], len(unit)
        )
        self._shared.sum_duplicates()
        self._shared.data[:] = 1
        self._stratum_figure, _, self._stratum = own_copies(
            unit_figure, stratum[unit], int(stratum.max()) + 1
        )
        classes = np.zeros_like(figure)
        if over != "classes":  # new samples and subjects leave the classes as they are
            classes = episodes.offers.columns["classes"][figures.offer]
        *_, fixed = own_copies(figure, classes, len(run.classes))
        self._fixed = fixed[listed]

        weight = queries.size
        if figures.by_episode:
            weight = weight / episodes.queries[episode[listed]]
        self._weight = weight / np.bincount(figure[listed], weight)[figure[listed]]
        self._class_weight = np.bincount(self._fixed, self._weight)
        means = np.bincount(self._fixed, self._weight * queries.y) / self._class_weight
        self._residual = queries.y - means[self._fixed]
        # Each unit with each class that it has queries of.
        keys, pair = renumbered(
            self._unit * len(means) + self._fixed, len(unit) * len(means)
        )
        self._pairs = *np.divmod(keys, len(means)), pair

    def solve(self) -> Extra:
        """Return the variance and the freedom of each figure."""
        # The supports' part is noisy, so never go below what the queries alone show.
        both = self._jackknife(self._shared)
        alone = self._jackknife(csr_array(self._shared.shape))
        variance = np.maximum(np.maximum(both.variance, alone.variance), 0)
        return both._replace(variance=variance)

    def _jackknife(self, shared: csr_array) -> Extra:
        row, unit, weight, stratum = self._row, self._unit, self._weight, self._stratum
        strata = len(self._stratum_figure)
        is_alone = np.ravel(shared[row, unit]) == 0 if shared.nnz else True
        # Complex numbers carry two sums at once: the residuals, and the weights.
        values = weight * self._residual + 1j * weight
        totals = np.bincount(row, values.real) + 1j * np.bincount(row, weight)
        by_sharing = shared.copy()
        by_sharing.data = totals.repeat(np.diff(shared.indptr))
        touched = csr_array((values * is_alone, (row, unit)), shared.shape) + by_sharing
        own = stratum[touched.indices]
        a, w = touched.data.real, touched.data.imag
        a -= w * _ratio(np.bincount(own, a, strata), np.bincount(own, w, strata))[own]

        in_stratum = Ragged.from_sizes(np.ones_like(stratum))
        by_stratum = touched @ in_stratum.sparse(np.ones(len(stratum)), stratum, strata)
        of_units = [np.bincount(stratum, each, strata) for each in _across(touched)]
        of_strata = _across(by_stratum)
        # The chance that two episodes draw the same unit of a stratum: 1 / its units.
        same = _ratio(of_units[1], of_strata[1])
        spread = of_units[0] - same * of_strata[0]

        def by_figure(values: Array) -> Array:
            return np.bincount(self._stratum_figure, values, self._size)

        share = np.bincount(stratum[unit], weight, strata)
        reach = self._reach(shared, is_alone)
        p = np.where(
            share > 0, _ratio(reach, share), by_figure(reach)[self._stratum_figure]
        )
        variance = by_figure(_ratio(spread, (p <= _NEARLY_ALL) * (1 - p) ** 2))
        # A stratum whose units touch nearly everything has nothing left to compare.
        is_unmeasured = by_figure(share * (p > _NEARLY_ALL)) > 0.1
        variance[is_unmeasured | (by_figure(share) == 0)] = np.nan
        inverse_freedom = by_figure(share**2 * same / np.maximum(1 - same, same))
        return Extra(variance, 1 / np.maximum(inverse_freedom, 1e-6))

    def _reach(self, shared: csr_array, is_alone: Array | bool) -> Array:
        """Sum by stratum how much of its class the unit of each query touches."""
        weight, classes, units = self._weight, len(self._class_weight), shared.shape[1]
        unit, fixed, pair = self._pairs
        asked = np.bincount(pair, weight)
        reach = np.bincount(fixed, asked * np.bincount(pair, weight * is_alone))
        if shared.nnz:
            keys, offer = renumbered(
                self._row * classes + self._fixed, shared.shape[0] * classes
            )
            rows, offered = np.divmod(keys, classes)
            of_shared = shared @ csr_array((asked, (unit, fixed)), (units, classes))
            touched = np.ravel(of_shared[rows, offered]) * np.bincount(offer, weight)
            reach += np.bincount(offered, touched, classes)
        stratum = np.empty(classes, np.int64)
        stratum[fixed] = self._stratum[unit]
        return np.bincount(
            stratum, reach / self._class_weight, len(self._stratum_figure)
        )


def _across(table: csr_array) -> list[Array]:
    """Sum each column's products of entries from two different rows, for both parts."""
    columns, size = table.indices, table.shape[1]
    return [
        np.bincount(columns, part, size) ** 2 - np.bincount(columns, part**2, size)
        for part in (table.data.real, table.data.imag)
    ]


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 1e-15)
