"""The strongest confusions, and whether pairs met often enough to rank them.

A repeat of an episode is no further evidence, so the survey and the ranking skip it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array, Positions
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.stats.inference.design import knows_samples
from episodic_cm.stats.inference.intervals import RateSums, rate_interval
from episodic_cm.stats.pairs.meetings import Meetings, PairSums
from episodic_cm.stats.pairs.shrinkage import GRID, Prior

FEW_MEETINGS = 5
ENOUGH_MEETINGS = 20
# What sets a top confusion's interval apart from a recall's, for all that shows one.
PICKING = "allows for picking the worst pairs"
# The intervals of the top confusions allow for picking a list of this length.
_LIST_LENGTH = 10
_MOST_SURVEYED_PAIRS = 100_000
# All meetings are counted if they are this few, or this few for each offer.
_MOST_MEETINGS, _MOST_MEETINGS_EACH = 40_000_000, 20


@dataclass(frozen=True)
class MeetingCounts:
    """How many ordered pairs of different classes met 0, 1, 2, ... times."""

    histogram: Array
    is_exact: bool  # or else scaled up from a sample of the classes

    @property
    def pairs(self) -> int:
        """The number of pairs."""
        return int(self.histogram.sum())

    @property
    def pairs_met(self) -> int:
        """The number of pairs that have exposure."""
        return int(self.histogram[1:].sum())

    @property
    def mean(self) -> float:
        """The meetings of the average pair. There must be a pair."""
        return float(self.histogram @ np.arange(len(self.histogram)) / self.pairs)

    @property
    def median(self) -> float:
        """The meetings of the median pair. There must be a pair."""
        middle = [(self.pairs - 1) // 2, self.pairs // 2]
        return float(np.searchsorted(self.histogram.cumsum(), middle, "right").mean())

    @property
    def provisional(self) -> bool:
        """Whether the ranking of confusions rests on too few meetings."""
        return self.pairs > 0 and self.median < FEW_MEETINGS

    def episodes_needed(self, episodes: int) -> int | None:
        """Estimate when the median pair will have met enough; None if it may never."""
        # With classes drawn evenly, meetings are close to Poisson: the median stays
        # within one of the mean, and the mean is the finer guide.
        typical = self.mean if abs(self.mean - self.median) < 1 else self.median
        if not typical:
            return None
        needed = episodes * ENOUGH_MEETINGS / typical
        return math.ceil(float(f"{needed:.2g}"))


class Survey(NamedTuple):
    """All pairs that met, in every row of the matrix or in a sample of rows."""

    pairs: PairSums
    weight: float  # the rows that each one stands for
    meeting_counts: MeetingCounts


@cached_on_run
def survey_of(run: Run) -> Survey:
    """Look at the pairs of a run as a whole."""
    run = without_repeats(run)
    meetings, size = meetings_of(run), len(run.classes)
    share = _MOST_SURVEYED_PAIRS / max(min(meetings.count, size**2), 1)
    # Spread evenly from the rarest class to the commonest.
    by_queries = np.argsort(run.true_totals, kind="stable")
    count = min(size, max(math.ceil(share * size), 20))
    middles = (2 * np.arange(count, dtype=np.int64) + 1) * size // max(2 * count, 1)
    rows = np.sort(by_queries[middles])
    pairs = PairSums.join(list(meetings.all_pairs(rows)))
    weight = size / count if count else 1

    budget = max(_MOST_MEETINGS, _MOST_MEETINGS_EACH * run.episodes.offers.starts[-1])
    if weight > 1 and meetings.count <= budget:
        histogram, is_exact = meetings.histogram(), True
    else:
        found = np.bincount(pairs.sums.draws.astype(np.int64), minlength=1)
        histogram, is_exact = (found * size // max(count, 1)), weight == 1
    histogram[0] = size * (size - 1) - histogram.sum()
    return Survey(pairs, weight, MeetingCounts(histogram, is_exact))


@cached_on_run
def prior_of(run: Run) -> Prior:
    """Learn how the pair rates of a run are spread."""
    survey = survey_of(run)
    # As in its intervals, the known samples of one test set count as independent.
    is_test_set = run.kind in Kind.FIXED and knows_samples(run)
    return Prior.fit(survey.pairs.sums, survey.weight, are_alike=not is_test_set)


def pairs_that_met(run: Run) -> PairSums:
    """Return every one of them, however many there are."""
    if (survey := survey_of(run)).weight == 1:
        return survey.pairs
    return PairSums.join(list(meetings_of(run).all_pairs(np.arange(len(run.classes)))))


def errors_of_rows(run: Run, classes: Positions, k: int) -> dict[str, Array]:
    """Return the k commonest errors of each of some classes, the commonest first."""
    if run.kind not in Kind.EPISODIC:
        cells = run.counts[classes].tocoo()
        true = classes[cells.row]
        kept = largest_of_rows(true, cells.data * (true != cells.col), k)
        return {"true": true[kept], "pred": cells.col[kept], "count": cells.data[kept]}
    true, pred, sums = PairSums.join(
        [
            pairs.where(largest_of_rows(pairs.true, pairs.sums.x, k))
            for pairs in meetings_of(run).all_pairs(classes)
        ]
    )
    counts = {"count": sums.x, "exposure": sums.n, "meetings": sums.draws}
    return {"true": true, "pred": pred} | {
        name: column.astype(np.int64) for name, column in counts.items()
    }


def largest_of_rows(row: Array, count: Array, k: int) -> Array:
    """Index the k largest positive counts of each row, given two (cells,) arrays."""
    order = np.flatnonzero(count)
    order = order[np.lexsort((-count[order], row[order]))]
    rank = np.arange(len(order)) - row[order].searchsorted(row[order])
    return order[rank < k]


def selection_adjusted(run: Run, alpha: float) -> float:
    """Return an error level that allows for picking the largest of many noisy rates.

    It is Bonferroni's correction, loosened by the length of the list. The rule is ours,
    and benchmarks/calibration/episodes.py checks it.
    """
    return alpha * min(
        1, _LIST_LENGTH / max(survey_of(run).meeting_counts.pairs_met, 1)
    )


@cached_on_run
def strongest_pairs(run: Run, k: int, alpha: float) -> PairSums:
    """Return the k confusions with the highest lower bounds at an error level."""
    survey = survey_of(run)
    best = survey.pairs.where(np.zeros(0, int))
    blocks: Iterable[PairSums] = meetings_of(without_repeats(run)).confused_pairs()
    if survey.weight == 1:  # it holds all pairs already
        blocks = [survey.pairs.where(survey.pairs.sums.x > 0)]
    for pairs in blocks:
        best = PairSums.join([best, pairs])
        low = lowest_rates(run, best.sums, alpha)
        best = best.where(_largest(k, low, best.sums.x, best.true, best.pred))
    return best


def lowest_rates(run: Run, sums: RateSums, alpha: float) -> Array:
    """Return the lower bounds on this test set, by which pairs are ranked."""
    if run.kind is Kind.TEST_SET:  # each query is a draw of its own
        sums = RateSums(sums.n, sums.n, sums.n, sums.x, sums.x, sums.x)
    return rate_interval(sums, alpha)[0]


def strongest_cells(run: Run, k: int) -> tuple[Positions, Positions]:
    """Return the two classes of the top confusions; by row share if need be."""
    if run.kind is not Kind.MATRIX:
        true, pred, _ = strongest_pairs(run, k, selection_adjusted(run, 0.05))
        return true, pred
    cells = run.counts.tocoo()
    wrong = cells.row != cells.col
    true, pred, count = cells.row[wrong], cells.col[wrong], cells.data[wrong]
    top = _largest(k, count / run.true_totals[true], count, true, pred)
    return true[top], pred[top]


@cached_on_run
def meetings_of(run: Run) -> Meetings:
    """Index the offers of a run by class."""
    return Meetings(run)


def _largest(k: int, score: Array, count: Array, true: Array, pred: Array) -> Array:
    """Index the k cells of highest score; ties go by count, then matrix order."""
    cutoff = np.partition(score, -k)[-k] if 0 < k < len(score) else -np.inf
    near = np.flatnonzero(score >= cutoff)
    return near[np.lexsort((pred[near], true[near], -count[near], -score[near]))[:k]]


def top_probabilities(run: Run, k: int) -> Array:
    """Return each pair's P(rate > c), as (N, N), with c such that they add up to k."""
    pairs, prior, size = pairs_that_met(run), prior_of(run), len(run.classes)
    posteriors, inverse = prior.posterior(pairs.sums)
    # The last row is that of the pairs that never met.
    masses = np.vstack([posteriors, np.exp(prior.log_mass(GRID))])
    times = np.append(np.bincount(inverse), size * (size - 1) - len(inverse))
    # The mass above each point of the grid, from the top down.
    tails = np.pad(masses[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    place = np.interp(k, times @ tails, np.arange(tails.shape[1]))
    step = min(int(place), tails.shape[1] - 2)
    between = tails[:, step : step + 2] @ [step + 1 - place, place - step]
    probability = np.clip(between, 0, 1)
    matrix = np.full((size, size), probability[-1], np.float32)
    matrix[pairs.true, pairs.pred] = probability[inverse]
    return matrix
