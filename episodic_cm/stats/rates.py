"""Rates that follow from the summed matrix alone."""

import numpy as np

from episodic_cm.core.run import Run
from episodic_cm.core.types import Array


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """Divide, giving NaN and no warning where the denominator is zero."""
    result = np.full(np.broadcast(numerator, denominator).shape, np.nan)
    np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))
    return result


def class_rates(run: Run) -> dict[str, Array]:
    """Return the precision, recall, F1 and IoU of each class."""
    correct = run.correct_totals.astype(float)
    true = run.true_totals.astype(float)
    pred = run.pred_totals.astype(float)
    return {
        "precision": ratio(correct, pred),
        "recall": ratio(correct, true),
        "f1": ratio(2 * correct, true + pred),
        "iou": ratio(correct, true + pred - correct),
    }
