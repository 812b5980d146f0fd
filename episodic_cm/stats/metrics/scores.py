"""The metrics of a run that keeps its scores: top-k, two losses and the calibration.

Brier (1950), "Verification of forecasts expressed in terms of probability", Monthly
    Weather Review 78.
Guo, Pleiss, Sun and Weinberger (2017), "On calibration of modern neural networks",
    ICML.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import BRIER, LOG_P_TRUE, P_PRED, RANK, Columns
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.run import Run, cached_on_run
from episodic_cm.stats.metrics.means import MeanMetric, Measured, of_each_query

BINS = 15
_LOG_OF_ZERO = math.log(2.0**-52)  # so that the mean loss stays finite
_FEWEST_ERRORS = 10  # with fewer, the intervals cover as little as half the time
_ROUNDING = 1e-5  # of a bin's width: a float32 of 0.2 is still in (2/15, 3/15]


def needs_scores(run: Run) -> str:
    """Say so if a run keeps no scores."""
    if run.scores:
        return ""
    return (
        "it needs scores; pass scores='logits' or 'probabilities' to EpisodeAggregator"
    )


def kept_of(run: Run) -> Ragged:
    """Return the table that holds the numbers of each query."""
    return run.episodes.tables["queries"]


def shown_columns(run: Run) -> Columns:
    """Return the numbers of each query as users see them."""
    kept = kept_of(run)
    return {
        "p_pred": kept[P_PRED],
        "p_true": np.exp(kept[LOG_P_TRUE]),
        "rank": kept[RANK],
        "log_loss": _log_loss(run).numbers,
        "brier_score": kept[BRIER],
    }


def mean_confidence(run: Run) -> float | None:
    """Return the mean probability of the answers, weighed like the mean accuracy."""
    if not (run.scores and len(run.episodes)):
        return None
    return float(of_each_query(kept_of(run), kept_of(run)[P_PRED]).of_episodes.mean())


def _log_loss(run: Run) -> Measured:
    kept = kept_of(run)
    log_p = kept[LOG_P_TRUE]
    return of_each_query(kept, 0 - np.where(log_p == -np.inf, _LOG_OF_ZERO, log_p))


def _brier_score(run: Run) -> Measured:
    return of_each_query(kept_of(run), kept_of(run)[BRIER])


@dataclass(frozen=True)
class _TopK:
    """Whether the true class is among the k with the highest scores."""

    k: int

    def __call__(self, run: Run) -> Measured:
        kept = kept_of(run)
        # In a small episode too, a class that is ruled out has no place.
        places = kept.spread(np.minimum(run.episodes.ways, self.k))
        return of_each_query(kept, kept.columns[RANK] <= places)


@dataclass(frozen=True)
class _NeedsMoreClasses:
    """Say why a run has no top k, or return ""."""

    k: int

    def __call__(self, run: Run) -> str:
        way = int(run.episodes.ways.max(initial=0))
        if run.scores and 0 < way <= self.k:
            return (
                f"at most {way:,} classes were on offer, so all are in the top {self.k}"
            )
        return needs_scores(run)


def top_k_metric(k: int) -> MeanMetric:
    """Return the entry of a top-k accuracy."""
    return MeanMetric(
        name=f"top-{k} accuracy",
        meaning=f"the share of queries whose class is among a model's {k} best guesses",
        by_episode=True,
        is_share=True,
        why_not=_NeedsMoreClasses(k),
        measure=_TopK(k),
    )


class Bins(NamedTuple):
    """The queries of a run, by the probability of their answers."""

    of_queries: Array  # the bin of each: (0, 1/15] is the first, and also holds 0
    misses: Array  # of each: 1 if it is right or else 0, less that probability

    def sums(self, numbers: Array | None = None) -> Array:
        """Add up a number of each query, or count them, as (BINS,)."""
        return np.bincount(self.of_queries, numbers, BINS)


@cached_on_run
def bins_of(run: Run) -> Bins:
    """Sort the queries into the bins of Guo et al. (2017)."""
    kept = kept_of(run)
    confidence = kept[P_PRED]
    bins = np.clip(np.ceil(confidence * BINS - _ROUNDING) - 1, 0, BINS - 1)
    return Bins(bins.astype(np.uint8), (kept.columns[RANK] == 1) - confidence)


def _calibration_error(run: Run) -> Measured:
    # Turned by the sign of its bin's gap, the misses add up to the sizes of the gaps.
    bins = bins_of(run)
    signs = np.sign(bins.sums(bins.misses))
    return of_each_query(kept_of(run), signs[bins.of_queries] * bins.misses)


def _calibration_bias(run: Run, design_effect: float) -> float:
    """Return what noise may add: up to 0.8 standard errors for each uncertain gap.

    That is the mean size of a normal variable. The rule is ours, and
    benchmarks/calibration/ checks it.
    """
    bins = bins_of(run)
    gaps = bins.sums(bins.misses)
    errors = np.sqrt(design_effect * bins.sums(bins.misses**2))
    return float(0.8 * errors[abs(gaps) < 3 * errors].sum() / len(bins.misses))


_LOSS: dict[str, Any] = {
    "in_percent": False,
    "lower_is_better": True,
    "by_episode": True,
    "why_not": needs_scores,
    "is_skewed": True,
    "fewest_errors": _FEWEST_ERRORS,
}
SCORE_METRICS = {
    "log_loss": MeanMetric(
        name="log loss",
        meaning="high if a model gives the true class a low probability",
        highest=math.inf,
        measure=_log_loss,
        **_LOSS,
    ),
    # That of Brier (1950), which sums over all classes.
    "brier_score": MeanMetric(
        name="Brier score",
        meaning="the squared error of a model's probabilities, from 0 to 2",
        highest=2,
        measure=_brier_score,
        **_LOSS,
    ),
    "calibration_error": MeanMetric(
        name="calibration error",
        meaning="how far a model's confidence is from its accuracy, on average",
        lower_is_better=True,
        why_not=needs_scores,
        measure=_calibration_error,
        fewest_errors=_FEWEST_ERRORS,
        bias=_calibration_bias,
    ),
}
