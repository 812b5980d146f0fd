"""Check the shapes of an episode or a meta-batch, and find each query's cell."""

import numpy as np

from episodic_cm.core.arrays import INT64, Array, Id, as_array, as_id, as_ids
from episodic_cm.core.classes import id_list
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.labels import check_range, local_labels, localize


def read_episode(
    episode_classes: object,
    gt: object,
    pred: object,
    label_space: str,
    ignore_index: int | None,
) -> tuple[list[Id], Array]:
    """Return the class list, and ``true * way + pred`` for each query that counts."""
    classes = id_list(episode_classes, "episode_classes")
    way = len(classes)
    true, called = as_array(gt, "gt"), as_array(pred, "pred")
    if true.ndim != 1 or true.shape != called.shape or not true.size:
        true, called = episode_shapes(true, called, way)
    if ignore_index is not None:
        keep = true != ignore_index
        true, called = true[keep], called[keep]
    if label_space != "local":
        _check_global(label_space)
        true, called = localize(true, called, np.array([classes]), 0)
    elif not (true.dtype is called.dtype is INT64 and called.ndim == 1):
        true, called = local_labels(true, called)
    try:
        # One call checks both bounds, widens narrow integers and copies.
        return classes, np.ravel_multi_index((true, called), (way, way))
    except ValueError:
        check_range(true, way, "gt")
        check_range(called, way, "pred")
        raise


def episode_shapes(
    gt: Array, pred: Array, way: int | None, names: tuple[str, str] = ("gt", "pred")
) -> tuple[Array, Array]:
    """Return `gt` as (Q,) and `pred` as (Q,) or (Q, way); None allows any way."""
    gt_name, pred_name = names
    gt, pred = _without_column_axis(gt, 2), _without_column_axis(pred, 2)
    if gt.ndim != 1:
        raise ValueError(
            f"{gt_name} must have shape (Q,), not {gt.shape}; use .argmax(-1) on "
            "one-hot labels, .reshape(-1) on masks, and add_episodes for a meta-batch"
        )
    if not gt.size:
        raise ValueError(f"{gt_name} is empty; there must be at least one query")
    if pred.ndim not in (1, 2):
        raise ValueError(
            f"{pred_name} must be labels (Q,) or scores (Q, way), not {pred.shape}; "
            "use .reshape(-1) on masks, and add_episodes for a meta-batch"
        )
    if len(pred) != len(gt):
        raise ValueError(
            f"{gt_name} has {len(gt)} queries but {pred_name} has shape {pred.shape}; "
            "give one label or one row of scores for each query"
        )
    if pred.ndim == 2 and way is not None:
        _check_score_columns(pred, way, pred_name)
    return gt, pred


def read_batch(
    episode_classes: object,
    gt: object,
    pred: object,
    label_space: str,
    ignore_index: int | None,
    episode_ids: object,
) -> tuple[list[Id], Episodes]:
    """Return class ids, and the counted episodes whose `classes` index them."""
    classes = _batch_classes(episode_classes)
    size, way = classes.shape
    ids = _batch_ids(episode_ids, size)
    true, called = _batch_shapes(as_array(gt, "gt"), as_array(pred, "pred"), size, way)
    queries = np.full(size, true.shape[1])
    if ignore_index is None:
        true, called = true.ravel(), called.reshape(-1, *called.shape[2:])
    else:
        keep = true != ignore_index
        true, called, queries = true[keep], called[keep], keep.sum(axis=1)
        classes, ids, queries = (a[queries > 0] for a in (classes, ids, queries))
    if label_space != "local":
        _check_global(label_space)
    if not true.size:
        return [], Episodes.empty()

    # So far only the episode. Explicit int64, as numpy 1 on Windows would use int32.
    cells = np.repeat(np.arange(len(classes), dtype=np.int64), queries)
    if label_space == "local":
        true, called = local_labels(true, called)
    else:
        true, called = localize(true, called, classes, cells)
    for name, labels in (("gt", true), ("pred", called)):
        check_range(labels, way, name)
        cells *= way
        cells += labels
    distinct, positions = np.unique(classes.ravel(), return_inverse=True)
    ways = np.full(len(classes), way, np.int64)
    return distinct.tolist(), Episodes.from_queries(ids, ways, positions, cells)


def _batch_classes(episode_classes: object) -> Array:
    classes = as_ids(episode_classes, "episode_classes")
    if classes.ndim != 2 or not classes.size:
        raise ValueError(
            f"episode_classes must have shape (B, way), not {classes.shape}; "
            "each episode has its own class list, and add_episode takes a single one"
        )
    ordered = np.sort(classes, axis=1)
    if (repeats := ordered[:, 1:] == ordered[:, :-1]).any():
        row = repeats.any(axis=1).argmax()
        id_list(classes[row], f"episode_classes[{row}]")  # raises, naming the id
    return classes


def _batch_ids(episode_ids: object, size: int) -> Array:
    if episode_ids is None:
        return np.full(size, None)
    if isinstance(episode_ids, list | tuple):  # may mix integers and strings
        ids = np.array([as_id(i, "each of episode_ids") for i in episode_ids], object)
    else:
        ids = as_ids(episode_ids, "episode_ids").astype(object)
    if ids.shape != (size,):
        raise ValueError(
            f"episode_ids has shape {ids.shape}; give one id for each of the "
            f"{size} episodes"
        )
    return ids


def _batch_shapes(gt: Array, pred: Array, size: int, way: int) -> tuple[Array, Array]:
    gt, pred = _without_column_axis(gt, 3), _without_column_axis(pred, 3)
    if pred.ndim not in (2, 3) or len(pred) != size or not pred.size:
        raise ValueError(
            f"pred must be labels ({size}, Q) or scores ({size}, Q, {way}) with Q > 0, "
            f"not {pred.shape}; reshape a flattened meta-batch"
        )
    shape = pred.shape[:2]
    if gt.shape not in (shape, shape[1:]):
        raise ValueError(
            f"gt must have shape {shape} or {shape[1:]} to match pred, not {gt.shape}; "
            "reshape a flattened meta-batch, and use .argmax(-1) on one-hot labels"
        )
    if pred.ndim == 3:
        _check_score_columns(pred, way, "pred")
    return np.broadcast_to(gt, shape), pred


def _without_column_axis(array: Array, ndim: int) -> Array:
    return array[..., 0] if array.ndim == ndim and array.shape[-1] == 1 else array


def _check_score_columns(scores: Array, way: int, name: str) -> None:
    if scores.shape[-1] != way:
        raise ValueError(
            f"{name} has {scores.shape[-1]} scores a query for {way} classes; give "
            "one column for each class, in order, and an id to any extra column"
        )


def _check_global(label_space: str) -> None:
    if label_space != "global":
        raise ValueError(
            f"label_space must be 'local' or 'global', not {label_space!r}"
        )
