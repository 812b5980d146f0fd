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
    answered = scores if best.min() >= 0 else scores[best >= 0]
    if kind == "probabilities":
        _check_probabilities(answered)
    else:
        _check_logits(answered, is_first)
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


def _check_logits(scores: Array, is_first: bool) -> None:
    if scores.max(initial=0) == np.inf:
        raise ValueError("pred holds inf, which is no logit; check for an overflow")
    if is_first and len(scores) > 1 and not _why_no_probabilities(scores):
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
    rows, is_answered = np.arange(len(scores)), best >= 0
    rank = _ranks(scores, true, best)

    # Rows of one layout are summed in one order, so no batch size changes a digit.
    scores = np.ascontiguousarray(scores, np.result_type(scores, np.float32))
    # Each class gets a weight, and its probability is its share of the row's.
    if kind == "logits":
        top = np.where(is_answered, scores[rows, best], 0)
        weights = np.exp(scores - top[:, None])
        log_own = scores[rows, true].astype(float) - top
    else:
        weights = np.maximum(scores, 0)  # for the -inf of no answer
        log_own = np.log(weights[rows, true], dtype=float)
    of_best, own = weights[rows, best], weights[rows, true].astype(float)
    # Summed apart from the true class, the rest keeps its digits beside a near 1.
    weights[rows, true] = 0
    rest = np.einsum("ij->i", weights)  # faster than sum() for a few classes
    total = np.where(is_answered, own + rest, 1)
    missing = np.where(is_answered, rest, 1)  # from the true class's probability

    log_p_true = np.minimum(log_own - np.log(total), 0)  # which it is, but for rounding
    np.maximum(log_p_true, _LOWEST_FLOAT32, out=log_p_true, where=log_own > -np.inf)
    brier = (np.einsum("ij,ij->i", weights, weights) + missing**2) / total**2
    return {
        P_PRED: (of_best / total).astype(np.float32),
        LOG_P_TRUE: log_p_true.astype(np.float32),
        RANK: rank,
        BRIER: np.minimum(brier, 2).astype(np.float32),
    }


def _ranks(scores: Array, true: LocalLabels, best: LocalLabels) -> Array:
    """Rank the true class. The first wins a tie, so a rank of 1 is a right answer."""
    way, ranks = scores.shape[1], np.ones(len(scores), np.int32)
    wrong = np.flatnonzero(best != true)
    scores, true = scores[wrong], true[wrong, None]
    own = scores[np.arange(len(wrong))[:, None], true]
    is_ahead = (scores > own) | ((scores == own) & (np.arange(way) < true))
    # A class that is ruled out is in no top k.
    ranks[wrong] = np.where(own[:, 0] == -np.inf, way, is_ahead.sum(axis=1)) + 1
    return ranks
