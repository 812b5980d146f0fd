"""How often classes met, and how often they were confused when they did."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import chunk_bounds, starts_of
from episodic_cm.core.run import Run, kept_on_run
from episodic_cm.core.types import Array
from episodic_cm.stats.coverage import Coverage
from episodic_cm.stats.intervals import RateSums, rate_interval

# The intervals of the top confusions allow for picking a list of this length.
_LIST_LENGTH = 10


def exposure(episodes: Episodes, index_of: Array, *, meetings: bool = False) -> Array:
    """Count the queries of i with j on offer, or the episodes that had some.

    Class c counts toward row and column ``index_of[c]``, or not at all if that is
    negative, so one function serves the whole matrix, a zoom and groups.
    """
    index = index_of[episodes.offers["classes"]]
    kept = index >= 0
    places = episodes.offers.rows[kept], index[kept]
    shape = len(episodes), int(index_of.max(initial=-1)) + 1
    queries = episodes.offer_queries[kept]
    weights = np.minimum(queries, 1) if meetings else queries
    asked = csr_array((weights, places), shape=shape)
    offered = csr_array((np.ones_like(queries), places), shape=shape)
    return np.asarray((asked.T @ offered).toarray(order="C"))


@kept_on_run
def pair_coverage(run: Run) -> Coverage:
    """Return how often the pairs of classes met."""
    return _PairSums(run).coverage()


@kept_on_run
def strongest_cells(run: Run, k: int, alpha: float) -> dict[str, Array]:
    """Rank confusions, by row share if there are no episodes."""
    if run.has_episodes:
        # The largest of many noisy rates are too high; wider intervals allow for it.
        alpha *= min(1, _LIST_LENGTH / max(pair_coverage(run).pairs_met, 1))
        return _PairSums(run).strongest(k, alpha)
    cells = run.counts.tocoo()
    wrong = cells.row != cells.col
    true, pred, count = cells.row[wrong], cells.col[wrong], cells.data[wrong]
    top = _largest(k, count / run.true_totals[true], count, true, pred)
    return {"true": true[top], "pred": pred[top], "count": count[top]}


class _PairSums:
    """Sums for all pairs of classes, made a few rows at a time to bound memory."""

    def __init__(self, run: Run) -> None:
        self._episodes, self._size = run.episodes, len(run.classes)
        offers = run.episodes.offers
        self._episode_of, self._class_of = offers.rows, offers["classes"]
        ones = np.ones(len(self._class_of), np.int8)
        self._offered = _csr_rows(ones, self._class_of, offers.starts, self._size)

    def strongest(self, k: int, alpha: float) -> dict[str, Array]:
        """Return the columns of the k confusions with the highest lower bounds."""
        whole = ("true", "pred", "count", "exposure", "meetings")
        best: dict[str, Array] = {name: np.zeros(0, np.int64) for name in whole}
        best |= {name: np.zeros(0) for name in ("pair_rate", "low", "high")}
        for true, pred, sums in self._confusions():
            found = (true, pred, sums.x, sums.n, sums.episodes, sums.rate)
            columns = zip(best, found + rate_interval(sums, alpha), strict=True)
            best = {name: np.concatenate([best[name], new]) for name, new in columns}
            top = _largest(k, best["low"], best["count"], best["true"], best["pred"])
            best = {name: column[top] for name, column in best.items()}
        return best

    def _blocks(self) -> Iterator[tuple[int, Array, Array]]:
        """Yield a first class, and the offers with queries of a range of classes.

        The offers are sorted by class; the last item says where each class starts.
        """
        episodes = self._episodes
        asked = np.flatnonzero(episodes.offer_queries)
        classes = self._class_of[asked]
        work = np.bincount(classes, episodes.ways[self._episode_of[asked]], self._size)
        starts = starts_of(np.bincount(classes, minlength=self._size))
        asked = asked[np.argsort(classes)]
        for first, stop in chunk_bounds(work.astype(np.int64)):
            offers = asked[starts[first] : starts[stop]]
            yield first, offers, starts[first : stop + 1] - starts[first]

    def coverage(self) -> Coverage:
        """Return how often the pairs met."""
        histogram = np.zeros(len(self._episodes) + 1, np.int64)
        for first, offers, starts in self._blocks():
            offered = self._offered[self._episode_of[offers]]
            met = _sum_rows(offered, np.ones_like(offers), starts).tocoo()
            found = np.bincount(met.data[met.row + first != met.col])
            histogram[: len(found)] += found
        histogram[0] = self._size * (self._size - 1) - histogram.sum()
        return Coverage(histogram)

    def _confusions(self) -> Iterator[tuple[Array, Array, RateSums]]:
        """Yield the non-zero cells off the diagonal, and their sums."""
        episodes = self._episodes
        answers = _csr_rows(
            episodes.cells["count"],
            episodes.classes_of("pred"),
            starts_of(episodes.sum_by_offer(1)),
            self._size,
        )
        for first, offers, starts in self._blocks():
            x, offered = answers[offers], self._offered[self._episode_of[offers]]
            n, ones = episodes.offer_queries[offers], np.ones_like(offers)
            confused = _sum_rows(x, ones, starts)
            confused.sort_indices()
            true = first + confused.tocoo().row
            wrong = true != confused.indices
            confused.data[:] = 1
            terms = (  # squares are floats, as those of pixel counts can pass int64
                (offered, ones),
                (offered, n),
                (offered, n.astype(float) ** 2),
                (x, ones),
                (x.astype(float).power(2), ones),
                (x, n.astype(float)),
            )
            sums = (
                _values_at(confused, _sum_rows(m, w, starts))[wrong] for m, w in terms
            )
            yield true[wrong], confused.indices[wrong], RateSums(*sums)


def _largest(k: int, score: Array, count: Array, true: Array, pred: Array) -> Array:
    """Index the k cells of highest score; ties go by count, then matrix order."""
    cutoff = np.partition(score, -k)[-k] if 0 < k < len(score) else -np.inf
    near = np.flatnonzero(score >= cutoff)
    return near[np.lexsort((pred[near], true[near], -count[near], -score[near]))[:k]]


def _csr_rows(values: Array, columns: Array, starts: Array, width: int) -> csr_array:
    if starts[-1] < 2**31:  # half the memory, and scipy keeps the narrow type
        starts = starts.astype(np.int32)
        columns = columns.astype(np.int32, copy=False)
    return csr_array((values, columns, starts), shape=(len(starts) - 1, width))


def _sum_rows(matrix: csr_array, weights: Array, starts: Array) -> csr_array:
    """Return the weighted sums of consecutive ranges of rows."""
    rows = np.arange(len(weights), dtype=np.int32)
    sums: csr_array = _csr_rows(weights, rows, starts, len(weights)) @ matrix
    return sums


def _values_at(mask: csr_array, matrix: csr_array) -> Array:
    """Return the values, none of them zero, at the ones of `mask`, in row order."""
    # Masking first spares sorting the far more numerous cells outside the mask.
    values = matrix.multiply(mask).tocsr()
    values.sort_indices()
    return np.asarray(values.data)
