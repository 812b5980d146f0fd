"""Check that scores are what the run declared, and keep four numbers of each row."""

import numpy as np

from episodic_cm.core import Array, LocalLabels
from episodic_cm.core.columns import BRIER, LOG_P_TRUE, P_PRED, RANK, Columns, joined
from episodic_cm.core.limits import check_kept_queries

KINDS = None, "logits", "probabilities"
RANGES = {P_PRED: (0, 1), LOG_P_TRUE: (-np.inf, 0), RANK: (1, np.inf), BRIER: (0, 2)}
_SUM_TOLERANCE = 0.02 + 1e-6  # for probabilities that were rounded, or are half floats
_BLOCK = 2**17  # so many scores at a time stay in the processor's cache
_LOWEST_FLOAT32 = float(np.finfo(np.float32).min)


def score_columns(
    scores: Array, true: LocalLabels, best: LocalLabels, kind: str, is_first: bool
) -> Columns:
    """Return what is kept of (Q, way) scores, given the winners from `winners`."""
    if scores.ndim < 2:
        raise ValueError(
            f"this run declares scores={kind!r}, so pred must have a row of scores for "
            "each query, and not a label"
        )
    check_kept_queries(len(scores))
    if not np.count_nonzero(best < 0):
        return _of_answers(scores, true, best, kind, is_first)
    columns, rows = _of_no_answers(*scores.shape), np.flatnonzero(best >= 0)
    if len(rows):
        found = _of_answers(scores[rows], true[rows], best[rows], kind, is_first)
        for name, column in columns.items():
            column[rows] = found[name]
    return columns


def _of_no_answers(count: int, way: int) -> Columns:
    """Return what is kept of rows in which every class has the probability 0."""
    return {
        P_PRED: np.zeros(count, np.float32),
        LOG_P_TRUE: np.full(count, -np.inf, np.float32),
        RANK: np.full(count, way + 1, np.int32),
        BRIER: np.ones(count, np.float32),
    }


def _of_answers(
    scores: Array, true: LocalLabels, best: LocalLabels, kind: str, is_first: bool
) -> Columns:
    if kind == "probabilities":
        _check_probabilities(scores)
    elif is_first:
        _refuse_probabilities(scores)
    step = max(_BLOCK // scores.shape[1], 1)
    blocks = (slice(start, start + step) for start in range(0, len(scores), step))
    # A probability of 0 has the logarithm -inf, and so may one that underflows.
    with np.errstate(divide="ignore", over="ignore"):
        return joined([_kept(scores[b], true[b], best[b], kind) for b in blocks])


def _check_probabilities(scores: Array) -> None:
    if fault := _why_no_probabilities(scores):
        raise ValueError(
            f"this run declares scores='probabilities', but pred has {fault}. For "
            "logits, log-probabilities or negative distances, declare scores='logits'; "
            "divide counts or percentages by their sum"
        )


def _refuse_probabilities(scores: Array) -> None:
    if len(scores) > 1 and not _why_no_probabilities(scores):
        raise ValueError(
            "this run declares scores='logits', but every row of pred is "
            "probabilities, whose softmax would be taken twice; declare "
            "scores='probabilities', or pass the scores from before the softmax"
        )


def _why_no_probabilities(scores: Array) -> str:
    if (lowest := scores.min(initial=0)) < 0:
        return f"the negative score {lowest:g}"
    sums = scores.sum(axis=1, dtype=float)
    is_off = abs(sums - 1) > _SUM_TOLERANCE
    return f"a row that sums to {sums[is_off][0]:g}" if is_off.any() else ""


def _kept(scores: Array, true: LocalLabels, best: LocalLabels, kind: str) -> Columns:
    rank = _ranks(scores, true, best)

    # Rows of one layout are summed in one order, so no batch size changes a digit.
    scores = np.ascontiguousarray(scores, np.promote_types(scores.dtype, np.float32))
    # Flat places, since take() is several times as fast as a pair of indices.
    starts = np.arange(0, scores.size, scores.shape[1])
    at_true, at_best = starts + true, starts + best
    # Each class gets a weight, and its probability is its share of the row's.
    if kind == "logits":
        top = scores.take(at_best)
        if np.count_nonzero(top == np.inf):
            raise ValueError("pred holds inf, which is no logit; check for an overflow")
        weights = np.exp(scores - top[:, None])
        log_own = scores.take(at_true).astype(float) - top
    else:
        weights = scores.copy()
        log_own = np.log(scores.take(at_true), dtype=float)
    of_best, own = weights.take(at_best), weights.take(at_true).astype(float)
    # Summed apart from the true class, the rest keeps its digits beside a near 1.
    weights.put(at_true, 0)
    rest = np.einsum("ij->i", weights)  # faster than sum() for a few classes
    total = own + rest

    log_p_true = np.minimum(log_own - np.log(total), 0)  # which it is, but for rounding
    np.maximum(log_p_true, _LOWEST_FLOAT32, out=log_p_true, where=log_own > -np.inf)
    brier = (np.einsum("ij,ij->i", weights, weights) + rest * rest) / (total * total)
    return {
        P_PRED: (of_best / total).astype(np.float32),
        LOG_P_TRUE: log_p_true.astype(np.float32),
        RANK: rank,
        BRIER: np.minimum(brier, 2).astype(np.float32),
    }


def _ranks(scores: Array, true: LocalLabels, best: LocalLabels) -> Array:
    """Rank the true class. The first wins a tie, so a rank of 1 is a right answer."""
    way, ranks = scores.shape[1], np.ones(len(scores), np.int32)
    [wrong] = (best != true).nonzero()
    scores, true = scores.take(wrong, axis=0), true[wrong, None]
    own = scores[np.arange(len(wrong))[:, None], true]
    is_ahead = (scores > own) | ((scores == own) & (np.arange(way) < true))
    # A class that is ruled out is in no top k.
    ranks[wrong] = np.where(own[:, 0] == -np.inf, way, is_ahead.sum(axis=1)) + 1
    return ranks
