"""Episodes with very many queries and few classes, such as segmentation masks."""

from collections.abc import Iterator, Sequence

import numpy as np

from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.labels import cell_codes, local_labels

FEWEST_MASK_QUERIES = 40_000
# Several passes over this many labels stay in the processor's cache.
_BLOCK = 2**15
_PROBE = 2000


def is_mask(queries: int, way: int) -> bool:
    """Tell whether an episode is best counted at once, in a way x way table."""
    return queries >= FEWEST_MASK_QUERIES and way * way <= _BLOCK


def count_mask(
    gt: Array,
    pred: Array,
    classes: Sequence[Id],
    label_space: str,
    ignore_index: int | None,
) -> Array:
    """Check the labels of one episode, and return its table of counts."""
    way = len(classes)
    table = np.zeros(way * way, np.int64)
    for true, answers, repeats in _pieces(gt, pred):
        if ignore_index is not None:
            keep = true != ignore_index
            true, answers = true[keep], answers[keep]
            repeats = None if repeats is None else repeats[keep]
        labels = {"gt": true, "pred": answers}
        true, answers = local_labels(labels, [classes], [len(true)], label_space)
        counts = np.bincount(cell_codes(true, answers, way), repeats, len(table))
        table += counts.astype(np.int64, copy=False)
    return table.reshape(way, way)


def _pieces(gt: Array, pred: Array) -> Iterator[tuple[Array, Array, Array | None]]:
    """Yield all labels in small pieces, with how often each repeats if it does."""
    # Most neighbours in a mask are equal, and then the first can stand for them all.
    probe = slice(len(gt) // 2, len(gt) // 2 + _PROBE)
    if len(_changes(gt[probe], pred[probe])) < _PROBE / 10:
        edges = np.concatenate([[0], _changes(gt, pred) + 1, [len(gt)]])
        yield gt[edges[:-1]], pred[edges[:-1]], edges[1:] - edges[:-1]
        return
    for start in range(0, len(gt), _BLOCK):
        yield gt[start : start + _BLOCK], pred[start : start + _BLOCK], None


def _changes(gt: Array, pred: Array) -> Array:
    return np.flatnonzero((gt[1:] != gt[:-1]) | (pred[1:] != pred[:-1]))
