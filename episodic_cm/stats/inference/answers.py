"""Statistics as weighted means of a score, and the answers that they average.

An accuracy, a recall and a pair rate are all means of a score y over the answers to
some queries: 1 if the answer is right, or if it is a certain class, and else 0. A loss
is its own y. Put that way, `variance.py` needs to know nothing else about them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from episodic_cm.core import Array, Positions
from episodic_cm.core.ragged import Ragged, chunk_bounds, narrowed, ranges, starts_of
from episodic_cm.core.repeats import copies_of
from episodic_cm.core.run import Run, cached_on_run
from episodic_cm.stats.metrics.counts import Steps
from episodic_cm.stats.metrics.means import Measured

# From the statistic, the true class and the predicted class of some answers to their
# y, all of one length. A predicted class of -1 is no answer.
Score: TypeAlias = Callable[[Array, Positions, Positions], Array]


class Statistics(NamedTuple):
    """Some statistics of one run, which are numbered from 0."""

    # An item for each offer that a statistic is over, in a row for each statistic.
    # The columns are "offer" and its "episode". With a score, there may be "hits":
    # the offer's answers that score 1.
    offers: Ragged
    score: Score | None = None  # None gives 1 for a right answer, and else 0
    by_episode: bool = False  # whether episodes weigh alike, and not answers
    is_rate: bool = True  # whether every score is 0 or 1
    steps: Steps | None = None  # of a metric that is no share, as the only statistic
    measured: Measured | None = None  # the y of each answer, in place of a score
    bias: float = 0  # how much too large the only statistic may be on average
    most_freedom: float = math.inf  # that its units can give

    @property
    def is_of_whole_episodes(self) -> bool:
        """Whether y is a number of each episode, which all its answers stand for."""
        return self.measured is not None and self.measured.of_queries is None


class Answers(NamedTuple):
    """Rows that each stand for some answers of an episode. Each field is (rows,)."""

    statistic: Array  # counted from the first that was asked for
    episode: Array
    true: Positions
    source: Array  # its episode, offer, cell or query, by the function that listed it
    size: Array  # how many answers the row stands for
    weight: Array  # of each of them; 1 on average, and less if there are repeats
    y: Array  # their mean score


def accuracy(run: Run) -> Statistics:
    """Return the mean accuracy of the episodes, as the only statistic."""
    return Statistics(all_offers(run), by_episode=len(run.episodes) > 1)


def all_offers(run: Run) -> Ragged:
    """Return the `Statistics.offers` of one statistic that is over every answer."""
    offers = run.episodes.offers
    total = int(offers.starts[-1])
    listed = Ragged.from_sizes(
        np.array([total]),
        offer=np.arange(total, dtype=np.min_scalar_type(total)),
        episode=offers.spread(narrowed(np.arange(len(offers)))),
    )
    return _with_queries(run, listed)


@cached_on_run
def offers_by_class(run: Run) -> csr_array:
    """Return each offer's number, counted from 1, by its class and episode."""
    offers = run.episodes.offers
    total = int(offers.starts[-1])
    numbers = np.arange(1, total + 1, dtype=np.int32 if total < 2**31 else np.int64)
    return offers.sparse(numbers, offers.columns["classes"], len(run.classes)).T.tocsr()


def recalls(run: Run, group_of: Array | None = None, size: int = 0) -> Statistics:
    """Return the recall of each class, or of each of `size` groups of classes.

    `group_of` has shape (N,), and holds -1 for a class that is in no group.
    """
    by_class = offers_by_class(run)
    columns = {"offer": by_class.data - 1, "episode": by_class.indices}
    offers = Ragged(by_class.indptr.astype(np.int64), columns)
    if group_of is not None:
        members = np.flatnonzero(group_of >= 0)
        members = members[group_of[members].argsort(kind="stable")]
        sizes = np.bincount(group_of[members], offers.sizes[members], size)
        offers = Ragged.from_sizes(sizes.astype(int), **offers.take(members).columns)
    return Statistics(_with_queries(run, offers))


def pair_rates(run: Run, true: Positions, pred: Positions) -> Statistics:
    """Return how often each class `true` was taken for `pred`, when on offer."""
    by_class = offers_by_class(run)
    is_offered, offered = by_class.astype(bool), np.diff(by_class.indptr)
    sizes, offers, episodes = ([np.zeros(0, np.int32)] for _ in range(3))
    for start, stop in chunk_bounds(offered[true] + offered[pred]):
        has_rival = is_offered[pred[start:stop]]
        met = by_class[true[start:stop]].multiply(has_rival).tocsr()
        sizes.append(np.diff(met.indptr))
        offers.append(met.data - 1)
        episodes.append(met.indices)
    listed = Ragged.from_sizes(
        np.concatenate(sizes),
        offer=np.concatenate(offers),
        episode=np.concatenate(episodes),
    )
    listed = _with_queries(run, listed)

    def is_rival(statistic: Array, _: Array, answer: Array) -> Array:
        return np.asarray(answer == pred[statistic], float)

    hits = _errors_of_pairs(run, true, pred, listed)
    return Statistics(Ragged(listed.starts, {**listed.columns, "hits": hits}), is_rival)


def _errors_of_pairs(run: Run, true: Positions, pred: Positions, met: Ragged) -> Array:
    """Count the errors of each meeting of some distinct pairs, which `met` lists."""
    size, length = len(run.classes), len(run.episodes)
    wanted = pd.Index(true.astype(np.int64) * size + pred)
    meetings = met.rows * length + met.columns["episode"]  # which are sorted
    hits = np.zeros(len(meetings), np.int64)
    for errors in errors_by_chunk(run):
        pair = wanted.get_indexer(pd.Index(errors.pair))
        own = np.flatnonzero(pair >= 0)
        own = own[narrowed(pair[own]).argsort(kind="stable")]  # for a faster search
        places = meetings.searchsorted(pair[own] * length + errors.episode[own])
        hits[places] = errors.size[own]
    return hits


class Errors(NamedTuple):
    """The cells in which one class was taken for another. Each field is (cells,)."""

    pair: Array  # true * N + pred
    episode: Array
    cell: Array  # its place among all cells of the run
    size: Array  # its answers


def errors_by_chunk(run: Run) -> Iterator[Errors]:
    """Yield the errors of a run that named a class, in the order of the episodes."""
    episodes_done = cells_done = 0
    for chunk in run.episodes.chunks():
        cells, classes = chunk.cells, chunk.offers["classes"]
        is_error = cells.columns["true"] != cells.columns["pred"]
        is_error[chunk.unanswered] = False
        errors = cells.where(is_error)
        first_offer = errors.spread(chunk.offers.starts[:-1])
        true, pred = (
            classes[first_offer + errors.columns[c]] for c in ("true", "pred")
        )
        yield Errors(
            true * len(run.classes) + pred,
            errors.rows + episodes_done,
            np.flatnonzero(is_error) + cells_done,
            errors.columns["count"],
        )
        episodes_done += len(chunk)
        cells_done += len(is_error)


def _with_queries(run: Run, offers: Ragged) -> Ragged:
    has_queries = run.episodes.narrow_offer_queries[offers.columns["offer"]] > 0
    return offers if has_queries.all() else offers.where(has_queries)


def by_episode(run: Run, statistics: Statistics, start: int, stop: int) -> Answers:
    """List the answers of a mean over episodes, with a row for each and no class.

    That halves the peak memory of a report on a long run.
    """
    episodes = run.episodes
    episode, zeros = np.arange(len(episodes)), np.broadcast_to(0, len(episodes))
    weight = _weights(run, statistics, episode)
    y = statistics.measured.of_episodes if statistics.measured else episodes.accuracy
    return Answers(zeros, episode, zeros, episode, episodes.queries, weight, y)


def by_offer(run: Run, statistics: Statistics, start: int, stop: int) -> Answers:
    """List the answers of the statistics in range(start, stop), in few rows."""
    episodes, listed = run.episodes, statistics.offers.between(start, stop)
    # Where the hits of each offer are known, that halves the time of `compare`.
    if statistics.score is not None and "hits" not in listed.columns:
        return by_cell(run, statistics, start, stop)
    offer, episode = listed["offer"], listed["episode"]
    count = episodes.narrow_offer_queries[offer].astype(np.int64)
    if statistics.measured is None:
        y = listed["hits"] if statistics.score else episodes.narrow_offer_correct[offer]
        y = y / count
    elif (numbers := statistics.measured.of_queries) is None:
        y = statistics.measured.of_episodes[episode]
    else:
        y = Ragged(starts_of(episodes.offer_queries), {}).sum(numbers)[offer] / count
    return Answers(
        listed.rows,
        episode,
        episodes.offers.columns["classes"][offer],
        offer,
        count,
        _weights(run, statistics, episode),
        y,
    )


def by_outcome(run: Run, statistics: Statistics, start: int, stop: int) -> Answers:
    """List the same answers, in rows that each have one score and its own cell."""
    if statistics.score is not None:
        return by_cell(run, statistics, start, stop)
    # A test set has far more cells than classes, and all wrong answers score alike.
    offers = by_offer(run, statistics, start, stop)
    right = run.episodes.narrow_offer_correct[offers.source].astype(np.int64)
    first_cell = run.episodes.first_cells[offers.source].astype(np.int64)
    rows = Answers(*(np.tile(column, 2) for column in offers))._replace(
        source=np.concatenate([first_cell, first_cell + (right > 0)]),
        size=np.concatenate([right, offers.size - right]),
        y=np.repeat([1.0, 0.0], len(right)),
    )
    return Answers(*(column[rows.size > 0] for column in rows))


def by_cell(run: Run, statistics: Statistics, start: int, stop: int) -> Answers:
    """List the same answers, with a row for each cell of an episode's matrix."""
    episodes, listed = run.episodes, statistics.offers.between(start, stop)
    classes, offer = episodes.offers.columns["classes"], listed["offer"]
    first_cells = episodes.first_cells[offer].astype(np.int64)
    num_cells = episodes.first_cells[offer + 1] - first_cells
    cell = ranges(first_cells, num_cells)
    statistic = listed.rows.repeat(num_cells)
    episode = listed["episode"].repeat(num_cells)
    true = classes[offer].repeat(num_cells)

    cells = episodes.cells.columns
    if statistics.score is None:
        y = (cells["true"][cell] == cells["pred"][cell]).astype(float)
    else:
        answer_offer = episodes.offers.starts[episode] + cells["pred"][cell]
        pred = classes.take(answer_offer, mode="clip").astype(np.int64)
        pred[answer_offer == episodes.offers.starts[episode + 1]] = -1
        y = statistics.score(statistic + start, true, pred)
    count = cells["count"][cell].astype(np.int64)
    weight = _weights(run, statistics, episode)
    return Answers(statistic, episode, true, cell, count, weight, y)


def by_query(run: Run, statistics: Statistics, start: int, stop: int) -> Answers:
    """List the same answers, with a row for each. The run must keep its queries.

    The source of each is its sample or, without ids, its place among the queries.
    """
    cells = by_cell(run, statistics, start, stop)
    first_queries = run.episodes.first_queries[cells.source].astype(np.int64)
    queries = ranges(first_queries, cells.size)
    episode = cells.episode.repeat(cells.size)
    if statistics.measured is None:
        y = cells.y.repeat(cells.size)
    else:
        y = statistics.measured.numbers[
            episode if statistics.is_of_whole_episodes else queries
        ]
    return Answers(
        cells.statistic.repeat(cells.size),
        episode,
        cells.true.repeat(cells.size),
        run.episodes.samples("queries")[queries] if "queries" in run.roles else queries,
        np.broadcast_to(1, len(queries)),
        _weights(run, statistics, episode),
        y,
    )


def _weights(run: Run, statistics: Statistics, episode: Array) -> Array:
    """Return the weight of an answer in each of some episodes."""
    # The floors under a variance count answers, and a repeat brings no new ones.
    usual = 1 / copies_of(run)
    if not statistics.by_episode:
        return np.broadcast_to(usual, len(episode))
    queries = run.episodes.queries
    return np.asarray(usual * queries.mean() / queries[episode])
