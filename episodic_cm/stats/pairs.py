"""How often classes met, and how often they were confused when they did."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.core.types import Array
from episodic_cm.stats.coverage import Coverage
from episodic_cm.stats.intervals import rate_interval
from episodic_cm.stats.meetings import Meetings, Pairs
from episodic_cm.stats.shrinkage import Prior

# The intervals of the top confusions allow for picking a list of this length.
_LIST_LENGTH = 10
_MOST_SURVEYED_PAIRS = 100_000
# Counting the meetings of all pairs may take this long, or this long for each offer.
_NANOSECONDS, _NANOSECONDS_EACH = 2e8, 100


class Survey(NamedTuple):
    """All pairs that met, in every row of the matrix or in a sample of rows."""

    pairs: Pairs
    weight: float  # the rows that each one stands for
    coverage: Coverage


def exposure(episodes: Episodes, index_of: Array, *, meetings: bool = False) -> Array:
    """Count the queries of i with j on offer, or the episodes that had some.

    Class c counts toward row and column ``index_of[c]``, or not at all if that is
    negative, so one function serves the whole matrix, a zoom and groups.
    """
    index = index_of[episodes.offers.columns["classes"]]
    kept = index >= 0
    places = episodes.offers.rows[kept], index[kept]
    shape = len(episodes), int(index_of.max(initial=-1)) + 1
    queries = episodes.offer_queries[kept]
    weights = np.minimum(queries, 1) if meetings else queries
    asked = csr_array((weights, places), shape=shape)
    offered = csr_array((np.ones_like(queries), places), shape=shape)
    return np.asarray((asked.T @ offered).toarray(order="C"))


@kept_on_run
def survey_of(run: Run) -> Survey:
    """Look at the pairs of a run as a whole."""
    meetings, size = _meetings(run), len(run.classes)
    share = _MOST_SURVEYED_PAIRS / max(min(meetings.count, size**2), 1)
    # Spread evenly from the rarest class to the commonest.
    by_queries = np.argsort(run.true_totals, kind="stable")
    count = min(size, max(math.ceil(share * size), 20))
    rows = np.sort(by_queries[(2 * np.arange(count) + 1) * size // max(2 * count, 1)])
    pairs, weight = (
        Pairs.join(list(meetings.all_pairs(rows))),
        size / count if count else 1,
    )

    budget = max(_NANOSECONDS, _NANOSECONDS_EACH * len(run.episodes.offer_queries))
    if weight > 1 and meetings.cost_of_all_rows <= budget:
        histogram, is_exact = meetings.histogram(), True
    else:
        found = np.bincount(pairs.sums.episodes.astype(np.int64), minlength=1)
        histogram, is_exact = (found * size // max(count, 1)), weight == 1
    histogram[0] = size * (size - 1) - histogram.sum()
    return Survey(pairs, weight, Coverage(histogram, is_exact))


@kept_on_run
def prior_of(run: Run) -> Prior:
    """Learn how the pair rates of a run are spread."""
    survey = survey_of(run)
    return Prior.fit(survey.pairs.sums, survey.weight)


def pairs_that_met(run: Run) -> Pairs:
    """Return every one of them, however many there are."""
    if (survey := survey_of(run)).weight == 1:
        return survey.pairs
    return Pairs.join(list(_meetings(run).all_pairs(np.arange(len(run.classes)))))


def errors_of_rows(run: Run, classes: Array, k: int) -> dict[str, Array]:
    """Return the k commonest errors of each of some classes, the commonest first."""
    if not run.has_episodes:
        cells = run.counts[classes].tocoo()
        true = classes[cells.row]
        kept = _commonest(true, cells.data * (true != cells.col), k)
        return {"true": true[kept], "pred": cells.col[kept], "count": cells.data[kept]}
    true, pred, sums = Pairs.join(
        [
            pairs.where(_commonest(pairs.true, pairs.sums.x, k))
            for pairs in _meetings(run).all_pairs(classes)
        ]
    )
    counts = {"count": sums.x, "exposure": sums.n, "meetings": sums.episodes}
    return {"true": true, "pred": pred} | {
        name: column.astype(np.int64) for name, column in counts.items()
    }


def _commonest(row: Array, count: Array, k: int) -> Array:
    """Index the k largest positive counts of each row."""
    order = np.flatnonzero(count)
    order = order[np.lexsort((-count[order], row[order]))]
    rank = np.arange(len(order)) - row[order].searchsorted(row[order])
    return order[rank < k]


def adjusted(run: Run, alpha: float) -> float:
    """Return an error level that allows for picking the largest of many noisy rates."""
    return alpha * min(1, _LIST_LENGTH / max(survey_of(run).coverage.pairs_met, 1))


@kept_on_run
def strongest_pairs(run: Run, k: int, alpha: float) -> Pairs:
    """Return the k confusions with the highest lower bounds at an error level."""
    survey = survey_of(run)
    best = survey.pairs.where(np.zeros(0, int))
    whole = [survey.pairs.where(survey.pairs.sums.x > 0)]
    for pairs in whole if survey.weight == 1 else _meetings(run).confused_pairs():
        best = Pairs.join([best, pairs])
        low, _ = rate_interval(best.sums, alpha)
        best = best.where(_largest(k, low, best.sums.x, best.true, best.pred))
    return best


def strongest_cells(
    run: Run, k: int, alpha: float = 0.05
) -> tuple[Array, Array, Array]:
    """Return true, pred and count of the top confusions; by row share if need be."""
    if run.has_episodes:
        true, pred, sums = strongest_pairs(run, k, adjusted(run, alpha))
        return true, pred, sums.x.astype(np.int64)
    cells = run.counts.tocoo()
    wrong = cells.row != cells.col
    true, pred, count = cells.row[wrong], cells.col[wrong], cells.data[wrong]
    top = _largest(k, count / run.true_totals[true], count, true, pred)
    return true[top], pred[top], count[top]


def pair_figures(run: Run, k: int, alpha: float) -> dict[str, Array]:
    """Return the columns that episodes add to the cells of `strongest_cells`."""
    alpha = adjusted(run, alpha)
    sums = strongest_pairs(run, k, alpha).sums
    low, high = rate_interval(sums, alpha)
    mean = prior_of(run).mean(sums) if len(low) else low
    return {
        "exposure": sums.n.astype(np.int64),
        "meetings": sums.episodes.astype(np.int64),
        "pair_rate": sums.rate,
        "estimate": np.clip(mean, low, high),
        "low": low,
        "high": high,
    }


@kept_on_run
def _meetings(run: Run) -> Meetings:
    return Meetings(run)


def _largest(k: int, score: Array, count: Array, true: Array, pred: Array) -> Array:
    """Index the k cells of highest score; ties go by count, then matrix order."""
    cutoff = np.partition(score, -k)[-k] if 0 < k < len(score) else -np.inf
    near = np.flatnonzero(score >= cutoff)
    return near[np.lexsort((pred[near], true[near], -count[near], -score[near]))[:k]]
