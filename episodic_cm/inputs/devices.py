"""Shrink large torch tensors on a GPU, and copy only the result to the host.

Copying a mask, or its scores, can take far longer than the model did. So scores become
the columns that win, and masks become their distinct pairs of labels, with counts.

Nothing is checked here, and nothing is lost that a check needs. So the host gives the
same counts and the same errors. Whatever is unusual stays as it is, to be copied whole.
"""

import sys
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import COUNT, PRED, TRUE, Columns, joined, rows_of
from episodic_cm.inputs.arrays import as_array, to_numpy
from episodic_cm.inputs.calls import Call, Rules
from episodic_cm.inputs.scores import ALL_MINUS_INF, HAS_NAN

# Under this many numbers, one copy is faster than the kernels that would shrink them.
_FEWEST_NUMBERS = 40_000
# The temporaries take some 40 bytes a query, and the GPU may be nearly full.
_QUERIES_AT_A_TIME = 2**21
_EPISODE = "episode"  # the column that says whose a pair of labels is


def is_large_on_device(values: Any) -> bool:
    """Tell whether copying something whole would be slower than shrinking it first."""
    # CUDA alone: on Apple's GPUs, torch.unique is reported to be slow, and to miscount.
    return getattr(values, "is_cuda", False) and values.numel() >= _FEWEST_NUMBERS


def shrink(call: Call, rules: Rules) -> None:
    """Shrink the labels of a call whose `pred` is large and on a device."""
    queries: dict[str, Any] = call.queries
    pred, axes = queries[PRED], len(call.lead) + 1
    if not _is_plain(pred) or pred.shape[: axes - 1] != call.lead:
        return
    # All scores are needed if they are kept, and to check a run's first for faults.
    has_scores = (
        pred.shape[axes:] == (call.ways[0],)
        and call.ways[0] > 1  # or else the one column holds labels
        and pred.is_floating_point()
        and not (rules.is_first or rules.scores)
    )
    if pred.ndim != axes + has_scores:
        return
    gt = queries[TRUE]
    is_mask = is_large_on_device(gt) and _is_plain(gt) and gt.device == pred.device
    is_mask &= len(queries) == 2
    if not is_mask:
        gt = queries[TRUE] = as_array(gt, "gt")
    shape = pred.shape[:axes]
    if gt.shape not in (shape, shape[-1:]):  # episodes may share their gt
        return

    with suppress(sys.modules["torch"].cuda.OutOfMemoryError):
        pieces = _pieces(pred, axes)
        answers = map(_winners, pieces) if has_scores else iter(pieces)
        if is_mask:
            pairs = list(map(_distinct_pairs, _pieces(gt.expand(shape), axes), answers))
            if all(pairs):
                queries |= _by_episode(joined(pairs), call.lead)
                call.has_winners = has_scores
        elif has_scores:
            best = np.concatenate(list(map(to_numpy, answers)), axis=1)
            queries[PRED], call.has_winners = best.reshape(shape), True


def _is_plain(values: Any) -> bool:
    """Tell whether this is a dense tensor, of a type that all of torch supports."""
    torch = sys.modules["torch"]
    integers = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
    floats = torch.float16, torch.bfloat16, torch.float32, torch.float64
    is_dense = torch.is_tensor(values) and values.layout == torch.strided
    return is_dense and values.numel() > 0 and values.dtype in (*integers, *floats)


def _pieces(values: Any, axes: int) -> Any:
    """Cut a tensor along its queries, into views that have an axis of episodes."""
    values = values.detach() if axes == 2 else values.detach()[None]
    return values.split(max(_QUERIES_AT_A_TIME // len(values), 1), dim=1)


def _winners(scores: Any) -> Any:
    """Return the column of each row's highest score, in the narrowest type."""
    torch = sys.modules["torch"]
    types = torch.int8, torch.int16, torch.int32
    dtype = next(each for each in types if scores.shape[-1] <= torch.iinfo(each).max)
    top, best = scores.max(dim=-1)  # the first on a tie
    best = best.to(dtype).masked_fill_(top == -np.inf, ALL_MINUS_INF)
    return best.masked_fill_(top != top, HAS_NAN)  # a NaN is the top of its row


def _distinct_pairs(true: Any, answers: Any) -> Columns:
    """Return each episode's pairs of labels with their counts, or else no column."""
    torch = sys.modules["torch"]
    ranges = range(len(true)), _range_of(true), _range_of(answers)
    shape = [each.stop - each.start for each in ranges]
    if not 0 < prod(shape) < 2**62:
        return {}
    keys = torch.arange(len(true), device=true.device)[:, None]
    for labels, values in zip((true, answers), ranges[1:], strict=True):
        keys = keys * len(values) + (labels.long() - values.start)
    keys = keys.int() if prod(shape) < 2**31 else keys  # which sorts faster
    distinct, counts = torch.unique(keys, return_counts=True)
    distinct, counts = to_numpy(torch.stack([distinct.long(), counts]))  # one copy
    if counts.sum() != true.numel():  # a faulty kernel must not give wrong counts
        return {}
    places = np.unravel_index(distinct, shape)
    labels = (
        place + values.start for place, values in zip(places, ranges, strict=True)
    )
    return dict(zip((_EPISODE, TRUE, PRED, COUNT), (*labels, counts), strict=True))


def _range_of(labels: Any) -> range:
    """Return the range of some labels, which is empty unless all are exact integers."""
    torch = sys.modules["torch"]
    low, high = torch.stack([labels.min(), labels.max()]).tolist()
    if labels.is_floating_point():
        exact = 2 / torch.finfo(labels.dtype).eps
        if not (-exact < low <= high < exact and torch.equal(labels, labels.trunc())):
            return range(0)
    return range(int(low), int(high) + 1)


def _by_episode(pairs: Columns, lead: tuple[int, ...]) -> Columns:
    """Give each column the shape (*lead, P).

    An episode with fewer than P pairs is filled up with its last one, at a count of 0.
    """
    episode = pairs.pop(_EPISODE)
    sizes = np.bincount(episode)[:, None]
    places = np.arange(sizes.max())
    rows: Array = sizes.cumsum(axis=0) - sizes + np.minimum(places, sizes - 1)
    pairs = rows_of(pairs, episode.argsort(kind="stable")[rows])
    pairs[COUNT] *= places < sizes
    return {name: column.reshape(*lead, -1) for name, column in pairs.items()}
