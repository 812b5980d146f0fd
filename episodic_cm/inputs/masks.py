"""Count the distinct pairs of labels in large masks, before anything checks them.

The later steps then read a few rows in place of every pixel, which is several times as
fast. `devices.py` does the same for masks on a GPU.
"""

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import COUNT, PRED, TRUE, Columns, joined
from episodic_cm.inputs.calls import Call

FEWEST_PIXELS = 40_000  # of an episode, for this to pay
_MOST_PAIRS = 2**16  # that the ranges of the two masks allow
_BLOCK = 2**16  # several passes over this many labels stay in the processor's cache
_PROBE = 2000


def count_masks(call: Call) -> None:
    """Give like queries one row with their count, if they have nothing but labels."""
    gt, pred = call.queries[TRUE], call.queries[PRED]
    if len(call.queries) > 2 or pred.ndim > 1:
        return
    shape = len(call.ids), -1
    parts = list(map(_shrunk, gt.reshape(shape), pred.reshape(shape)))
    call.queries, call.sizes = joined(parts), [len(part[TRUE]) for part in parts]
    for name, given in (TRUE, gt), (PRED, pred):
        # Joining forgets how few integers a short float held exactly.
        call.queries[name] = call.queries[name].astype(given.dtype).view(given.dtype)


def _shrunk(gt: Array, pred: Array) -> Columns:
    """Return the rows of one mask, as few as can be had quickly."""
    rows = {TRUE: gt, PRED: pred}
    # Most neighbours in a mask are equal, so run-length encoding saves most work.
    probe = slice(len(gt) // 2, len(gt) // 2 + _PROBE)
    if len(_changes(gt[probe], pred[probe])) < _PROBE / 10:
        edges = np.concatenate([[0], _changes(gt, pred) + 1, [len(gt)]])
        rows = {TRUE: gt[edges[:-1]], PRED: pred[edges[:-1]], COUNT: np.diff(edges)}
    return _distinct_pairs(rows) or rows


def _changes(gt: Array, pred: Array) -> Array:
    return np.flatnonzero((gt[1:] != gt[:-1]) | (pred[1:] != pred[:-1]))


def _distinct_pairs(rows: Columns) -> Columns | None:
    """Return each pair once, unless the labels are no integers of a narrow range."""
    true, answers = _range_of(rows[TRUE]), _range_of(rows[PRED])
    if not 0 < len(true) * len(answers) <= _MOST_PAIRS:
        return None
    table = np.zeros(len(true) * len(answers), np.int64)
    for start in range(0, len(rows[TRUE]), _BLOCK):
        block = slice(start, start + _BLOCK)
        keys = rows[TRUE][block].astype(np.int64)
        keys *= len(answers)
        keys += rows[PRED][block].astype(np.int64, copy=False)
        keys -= true.start * len(answers) + answers.start
        weights = rows[COUNT][block] if COUNT in rows else None
        table += np.bincount(keys, weights, len(table)).astype(np.int64, copy=False)
    used = np.flatnonzero(table)
    row, column = np.divmod(used, len(answers))
    return {
        TRUE: (row + true.start).astype(rows[TRUE].dtype),
        PRED: (column + answers.start).astype(rows[PRED].dtype),
        COUNT: table[used],
    }


def _range_of(labels: Array) -> range:
    """Return the range of some labels, which is empty unless all are small integers."""
    kind = labels.dtype.kind
    if kind == "U" or (kind == "f" and (labels != np.trunc(labels)).any()):
        return range(0)
    low, high = labels.min().item(), labels.max().item()
    return (
        range(int(low), int(high) + 1) if -(2**31) < low <= high < 2**31 else range(0)
    )
