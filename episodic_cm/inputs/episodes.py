"""Read the arguments of `add_episode` and `add_episodes`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from episodic_cm.core.arrivals import Batch, Counted, Samples
from episodic_cm.core.limits import check_way
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import INT64, as_array, as_id, as_ids, is_pandas
from episodic_cm.inputs.classes import id_list
from episodic_cm.inputs.device import from_gpu, on_gpu
from episodic_cm.inputs.labels import cell_codes, local_labels
from episodic_cm.inputs.masks import FEWEST_MASK_QUERIES, count_mask, is_mask
from episodic_cm.inputs.samples import SampleArguments, by_episode, read_samples
from episodic_cm.inputs.scores import in_class_order, winners
from episodic_cm.inputs.shapes import (
    query_shapes,
    refuse_collated,
    refuse_shuffled_rows,
)

_FEW_EPISODES = 8


def read_episode(
    episode_classes: object,
    gt: Any,
    pred: Any,
    episode_id: Any,
    sample_arguments: SampleArguments | None,
    label_space: str,
    ignore_index: int | None,
    name_of: Mapping[Id, str],
) -> tuple[Id | None, list[Id], Array, Samples | None] | Counted:
    """Return the id, classes, ``true * way + pred`` of each query, and samples."""
    # Plain labels need none of the conversions, which would cost a tenth of the call.
    is_plain = (
        type(gt) is type(pred) is np.ndarray
        and gt.dtype is pred.dtype is INT64
        and gt.ndim == pred.ndim == 1
        and 0 < len(gt) == len(pred) < FEWEST_MASK_QUERIES
        and ignore_index is None
    )
    tables = keep = None
    if not is_plain and (on_gpu(pred) or on_gpu(gt)):
        arguments = episode_classes, gt, pred, episode_id, sample_arguments
        tables, arguments = from_gpu(arguments, label_space, ignore_index, batch=False)
        episode_classes, gt, pred, episode_id, sample_arguments = arguments
    classes = id_list(episode_classes, "episode_classes", check_way)
    if episode_id is not None:
        episode_id = as_id(episode_id, "episode_id")
    if tables is not None:
        return _counted([episode_id], np.array([classes]), tables)

    if not is_plain:
        gt, pred = _query_arrays(gt, pred, classes, name_of)
        if pred.ndim == 1 and not sample_arguments and is_mask(len(gt), len(classes)):
            table = count_mask(gt, pred, classes, label_space, ignore_index)
            return _counted([episode_id], np.array([classes]), table[None])
        if ignore_index is not None:
            keep = gt != ignore_index
            gt, pred = gt[keep], pred[keep]
        gt, pred = _localize(gt, pred, [classes], [len(gt)], label_space)
    elif label_space != "local":
        labels = {"gt": gt, "pred": pred}
        gt, pred = local_labels(labels, [classes], [len(gt)], label_space)
    codes, samples = cell_codes(gt, pred, len(classes)), None
    if sample_arguments is not None and len(codes):
        samples = read_samples(
            sample_arguments, classes, gt, keep, label_space, ignore_index
        )
    return episode_id, classes, codes, samples


def read_batch(
    episode_classes: object,
    gt: object,
    pred: object,
    episode_ids: object,
    sample_arguments: SampleArguments | None,
    label_space: str,
    ignore_index: int | None,
) -> Batch | Counted:
    """Return the episodes of a meta-batch that have a query that counts."""
    are_arrays = type(episode_classes) is type(gt) is type(pred) is np.ndarray
    if not are_arrays and (on_gpu(pred) or on_gpu(gt)):
        arguments = episode_classes, gt, pred, episode_ids, sample_arguments
        tables, arguments = from_gpu(arguments, label_space, ignore_index, batch=True)
        episode_classes, gt, pred, episode_ids, sample_arguments = arguments
        if tables is not None:
            refuse_collated(episode_classes, len(tables), "episode_classes")
            classes = _class_lists(episode_classes)
            return _counted(_episode_ids(episode_ids, len(tables)), classes, tables)
    answers = as_array(pred, "pred")
    if not are_arrays:
        for values, name in (episode_classes, "episode_classes"), (gt, "gt"):
            refuse_collated(values, len(answers) if answers.ndim > 1 else None, name)
    classes = _class_lists(episode_classes)
    count, way = classes.shape
    ids = _episode_ids(episode_ids, count)
    true = as_array(gt, "gt")
    if not (true.ndim == 2 and true.shape == answers.shape) or (
        len(true) != count or not true.size
    ):
        true, answers = query_shapes(true, answers, (count,), way)
        true = np.broadcast_to(true, answers.shape[:2])
    if is_mask(true.shape[1], way) and answers.ndim == 2 and not sample_arguments:
        rows = zip(true, answers, classes.tolist(), strict=True)
        tables = np.array([count_mask(*row, label_space, ignore_index) for row in rows])
        return _counted(ids, classes, tables)

    keep = None
    if ignore_index is None:
        sizes = [true.shape[1]] * count
        true = true.ravel()
        answers = answers.ravel() if answers.ndim == 2 else answers.reshape(-1, way)
    else:
        keep = true != ignore_index
        true, answers, kept = true[keep], answers[keep], keep.sum(axis=1)
        classes, ids = classes[kept > 0], list(compress(ids, kept))
        sizes = kept[kept > 0].tolist()
    # Plain labels do not need the lists, which are slow to make for a large batch.
    is_plain = answers.ndim == 1 and label_space == "local" and not sample_arguments
    class_lists = [] if is_plain else classes.tolist()
    true, answers = _localize(true, answers, class_lists, sizes, label_space)
    codes = cell_codes(true, answers, way)
    if sample_arguments is None:
        return Batch(ids, classes, sizes, codes, None)
    given = by_episode(sample_arguments, count)
    counted = np.arange(count) if keep is None else np.flatnonzero(keep.any(axis=1))
    labels = np.split(codes // way, np.cumsum(sizes[:-1], dtype=int))
    samples = [
        read_samples(
            given[row],
            class_lists[n],
            labels[n],
            None if keep is None else keep[row],
            label_space,
            ignore_index,
        )
        for n, row in enumerate(counted)
    ]
    return Batch(ids, classes, sizes, codes, samples)


def _localize(
    true: Array,
    answers: Array,
    class_lists: Sequence[Sequence[Id]],
    sizes: Sequence[int],
    label_space: str,
) -> tuple[Array, Array]:
    if answers.ndim == 2:
        [true] = local_labels({"gt": true}, class_lists, sizes, label_space)
        return true, winners(answers, class_lists, sizes, "pred")
    if true.dtype is answers.dtype is INT64 and label_space == "local":
        return true, answers
    labels = {"gt": true, "pred": answers}
    true, answers = local_labels(labels, class_lists, sizes, label_space)
    return true, answers


def _query_arrays(
    gt: Any, pred: Any, classes: list[Id], name_of: Mapping[Id, str]
) -> tuple[Array, Array]:
    """Return `gt` as (Q,), and `pred` as (Q,) or (Q, way)."""
    if hasattr(pred, "iloc"):
        refuse_shuffled_rows(gt, pred, ("gt", "pred"))
        if is_pandas(pred, "DataFrame"):
            pred = in_class_order(pred, classes, name_of, "pred")
    gt, pred = as_array(gt, "gt"), as_array(pred, "pred")
    if gt.ndim != 1 or gt.shape != pred.shape or not gt.size:
        return query_shapes(gt, pred, (), len(classes))
    return gt, pred


def _counted(ids: list[Id | None], classes: Array, tables: Array) -> Counted:
    """Leave out the episodes whose queries were all ignored."""
    kept: Any = tables.any(axis=(1, 2))
    return Counted(list(compress(ids, kept)), classes[kept], tables[kept])


def _class_lists(episode_classes: object) -> Array:
    classes = as_ids(episode_classes, "episode_classes")
    if classes.ndim != 2 or not classes.size:
        raise ValueError(
            f"episode_classes must have shape (B, way), not {classes.shape}; "
            "each episode has its own class list, and add_episode takes a single one"
        )
    count, way = classes.shape
    check_way(way)
    if count <= _FEW_EPISODES:  # sets are faster than sorting here
        has_repeats = min(map(len, map(set, classes.tolist()))) < way
    else:
        ordered = np.sort(classes)
        has_repeats = (ordered[:, 1:] == ordered[:, :-1]).any()
    if has_repeats:
        for row, ids in enumerate(classes):
            id_list(ids, f"episode_classes[{row}]")  # raises, naming the id
    return classes


def _episode_ids(episode_ids: object, count: int) -> list[Id | None]:
    if episode_ids is None:
        return [None] * count
    if isinstance(episode_ids, list | tuple):  # may mix integers and strings
        ids = np.array([as_id(i, "each of episode_ids") for i in episode_ids], object)
    else:
        ids = as_ids(episode_ids, "episode_ids")
    if ids.shape != (count,):
        raise ValueError(
            f"episode_ids has shape {ids.shape}; give one id for each of the "
            f"{count} episodes"
        )
    return list(ids.tolist())
