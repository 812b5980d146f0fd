"""Check that the arguments of a call line up, query by query."""

from collections import Counter
from itertools import accumulate, combinations
from math import prod
from operator import mul
from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, Columns
from episodic_cm.inputs.arrays import is_pandas

COLLATE_REMEDY = (
    "a default DataLoader turns the lists of a batch into one item for each position: "
    "undo that with torch.stack(items, dim=1), or np.array(items).T for strings"
)


def query_shapes(
    gt: Array,
    pred: Array,
    batch: tuple[int, ...],
    way: int | None,
    names: tuple[str, str] = ("gt", "pred"),
) -> tuple[Array, Array]:
    """Return `gt` as (Q,) or (*batch, Q), and `pred` as (*batch, Q[, way]).

    `batch` is (B,) for a meta-batch, or empty. A way of None allows any.
    """
    gt_name, pred_name = names
    axes = len(batch) + 1
    if gt.ndim == axes + 1 and gt.shape[-1] == 1:  # a column of labels
        gt = gt[..., 0]
    if pred.ndim == axes + 1 and pred.shape[-1] == 1:
        pred = pred[..., 0]

    lead = f"{batch[0]}, Q" if batch else "Q"
    if gt.shape[:-1] not in ((), batch) or not gt.ndim:
        shapes = f"({lead}) or (Q,)" if batch else "(Q,)"
        cure = _cure(gt, pred, batch, way, names)
        if _is_one_hot(gt):
            cure = f"use .argmax(-1) on one-hot labels; {cure}"
        raise ValueError(f"{gt_name} must have shape {shapes}, not {gt.shape}; {cure}")
    if not gt.size:
        raise ValueError(f"{gt_name} is empty; there must be queries (Q > 0)")
    if pred.ndim not in (axes, axes + 1) or pred.shape[: len(batch)] != batch:
        raise ValueError(
            f"{pred_name} must be labels ({lead}) or scores ({lead}, way), not "
            f"{pred.shape}; {_cure(gt, pred, batch, way, names)}"
        )
    if pred.shape[axes - 1] != gt.shape[-1]:
        if pred.shape[axes - 1 :] == (way or pred.shape[axes - 1], gt.shape[-1]):
            raise ValueError(
                f"{pred_name} has shape {pred.shape}, with a column for each query; "
                f"transpose it to a row for each: pass {pred_name}.swapaxes(-1, -2)"
            )
        raise ValueError(
            f"{gt_name} has {gt.shape[-1]} queries but {pred_name} has shape "
            f"{pred.shape}; {gt_name} must have shape {pred.shape[:axes]}, with a "
            "label for each label or row of scores"
        )
    if pred.ndim > axes and way is not None and pred.shape[-1] != way:
        raise ValueError(
            f"{pred_name} has {pred.shape[-1]} scores a query for {way} classes; give "
            "one column for each class, in order, and an id to any extra column"
        )
    return gt, pred


def _cure(
    gt: Array,
    pred: Array,
    batch: tuple[int, ...],
    way: int | None,
    names: tuple[str, str],
) -> str:
    """Say how to flatten labels or scores that have too many axes, or too few."""
    gt_name, pred_name = names
    flat = f"{batch[0]}, -1" if batch else "-1"
    is_shared = (
        gt.ndim == 1 and bool(batch) and pred.size >= gt.size * batch[0] * (way or 1)
    )
    labels = "" if is_shared else f"{gt_name}.reshape({flat}) and "
    cures = {}
    for axis in _class_axes(pred, gt.shape if not is_shared else batch + gt.shape, way):
        classes, moved = pred.shape[axis], pred_name
        # A plain reshape would mix the scores of different queries.
        if prod(pred.shape[axis + 1 :]) > 1:
            moved += (
                f".reshape({prod(pred.shape[:axis])}, {classes}, -1).swapaxes(1, 2)"
            )
        cures[f"{labels}{moved}.reshape({flat}, {classes})"] = axis
    if len(cures) == 1:
        cure = f"pass {next(iter(cures))}"
    elif cures:
        cure = "; ".join(
            f"if axis {a} holds the classes, pass {c}" for c, a in cures.items()
        )
    else:
        cure = (
            f"reshape the labels of masks or tokens to ({flat},), and any scores to "
            f"({flat}, way), once they have the labels' axes in order, and then the "
            "classes"
        )
    if batch:
        return f"reshape a flattened meta-batch, or masks: {cure}"
    return f"{cure}; use add_episodes for a meta-batch"


def _class_axes(scores: Array, shape: tuple[int, ...], way: int | None) -> list[int]:
    """Return the axes of some scores that can be their classes, given their queries."""
    rest = {
        axis: scores.shape[:axis] + scores.shape[axis + 1 :]
        for axis, size in enumerate(scores.shape)
        if size > 1 and way in (size, None)
    }
    same_shape = [axis for axis in rest if rest[axis] == shape]
    return same_shape or [axis for axis in rest if _line_up(rest[axis], shape)]


def _line_up(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Tell whether one shape only joins axes of the other, and so flattens alike."""
    ours, theirs = ({1, *accumulate(shape, mul)} for shape in (first, second))
    return prod(first) == prod(second) and (ours <= theirs or theirs <= ours)


def _is_one_hot(labels: Array) -> bool:
    if not labels.ndim or labels.dtype.kind == "U":
        return False
    return bool(labels.min(initial=0) >= 0 and np.allclose(labels.sum(axis=-1), 1))


def check_further_shapes(
    queries: Columns, episodes: Columns, batch: tuple[int, ...]
) -> None:
    """Refuse a further column without an item for each query, or for each episode."""
    shape = queries[TRUE].shape
    for name, column in queries.items():
        if column.shape != shape and name != PRED:
            raise ValueError(
                f"{name} has shape {column.shape}, but the queries have {shape}; "
                f"give one {'id' if name == QUERY_IDS else 'number'} for each query"
            )
    for name, column in episodes.items():
        if column.shape != (batch or (1,)):
            raise ValueError(
                f"{name} has shape {column.shape}; give one for each of the "
                f"{batch[0]} episodes, or one for each query, as {shape}"
            )


def support_shapes(ids: Array, labels: Array, batch: tuple[int, ...]) -> None:
    """Refuse supports whose ids and labels are not both (*batch, S)."""
    if not ids.ndim or ids.shape[:-1] != batch or ids.shape != labels.shape:
        wanted = f"({batch[0]}, S)" if batch else "(S,)"
        raise ValueError(
            f"support_ids and support_labels must share a shape {wanted}, but have "
            f"{ids.shape} and {labels.shape}; give one of each for every sample"
        )


def refuse_collated(values: Any, batch_size: int | None, name: str) -> None:
    """Refuse a list that a DataLoader may have made by transposing a batch's lists.

    `batch_size` is what the other arguments say, if they say anything.
    """
    if not isinstance(values, list | tuple) or len(values) < 2:
        return
    item = values[0]
    is_tensor = hasattr(item, "requires_grad") and item.ndim == 1
    is_text = isinstance(item, tuple) and item and isinstance(item[0], str)
    if not (is_tensor or is_text) or len(item) != batch_size:
        return
    problem = f"is a list of {len(values)} items of {batch_size}, so it is transposed"
    if len(values) == batch_size:
        problem = (
            "is a square list, whose items may be episodes (then pass "
            "torch.stack(items), or np.array(items)) or may not"
        )
    raise ValueError(f"{name} {problem}; {COLLATE_REMEDY}")


def refuse_shuffled_rows(**arguments: Any) -> None:
    """Refuse pandas objects that label the same rows in different orders."""
    labelled = [(name, v.index) for name, v in arguments.items() if hasattr(v, "iloc")]
    for (first, ours), (second, theirs) in combinations(labelled, 2):
        if not ours.equals(theirs) and Counter(ours) == Counter(theirs):
            raise ValueError(
                f"{first} and {second} have the same index in different orders; "
                "reindex one like the other, or pass .to_numpy() to go by position"
            )


def refuse_shuffled_queries(arguments: dict[str, Any], is_meta_batch: bool) -> None:
    """Do the same for the arguments that have an item for each query, or support.

    In a meta-batch, such an argument is a list with a pandas object for each episode,
    or one Series that they share.
    """
    if not is_meta_batch:
        refuse_shuffled_rows(**arguments)
        return
    lists = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, list | tuple) and value and hasattr(value[0], "iloc")
    }
    for own in zip(*lists.values(), strict=False):
        shared = {name: v for name, v in arguments.items() if is_pandas(v, "Series")}
        refuse_shuffled_rows(**shared, **dict(zip(lists, own, strict=True)))


def as_mask(mask: Any, size: int) -> Array:
    """Return a boolean for each of so many episodes."""
    if is_pandas(mask, "Series") and sorted(mask.index) == list(range(size)):
        mask = mask.sort_index()  # it may come from a sorted table
    array = np.asarray(mask)
    if array.shape != (size,) or (size and array.dtype != bool):
        raise ValueError(
            f"mask must be one boolean for each of the {size:,} episodes, but has "
            f"shape {array.shape} and type {array.dtype}"
        )
    return array
