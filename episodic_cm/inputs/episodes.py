"""Read the arguments of `add_episode` and `add_episodes`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from episodic_cm.core.arrivals import Batch, Samples
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import INT64, as_array, as_id, as_ids, is_pandas
from episodic_cm.inputs.classes import id_list
from episodic_cm.inputs.labels import cell_codes, local_labels
from episodic_cm.inputs.samples import SampleArguments, by_episode, read_samples
from episodic_cm.inputs.scores import in_class_order, winners
from episodic_cm.inputs.shapes import (
    query_shapes,
    refuse_collated,
    refuse_shuffled_rows,
)


def read_episode(
    episode_classes: object,
    gt: Any,
    pred: Any,
    label_space: str,
    ignore_index: int | None,
    name_of: Mapping[Id, str],
    sample_arguments: SampleArguments | None,
) -> tuple[list[Id], Array, Samples | None]:
    """Return the classes, ``true * way + pred`` for each query, and the samples."""
    classes, keep = id_list(episode_classes, "episode_classes"), None
    # Plain labels need none of the conversions, which would cost a tenth of the call.
    if not (
        type(gt) is type(pred) is np.ndarray
        and gt.dtype is pred.dtype is INT64
        and gt.ndim == pred.ndim == 1
        and 0 < len(gt) == len(pred)
        and label_space == "local"
        and ignore_index is None
    ):
        if hasattr(pred, "iloc"):
            refuse_shuffled_rows(gt, pred, ("gt", "pred"))
            if is_pandas(pred, "DataFrame"):
                pred = in_class_order(pred, classes, name_of, "pred")
        gt, pred = as_array(gt, "gt"), as_array(pred, "pred")
        if gt.ndim != 1 or gt.shape != pred.shape or not gt.size:
            gt, pred = query_shapes(gt, pred, (), len(classes))
        if ignore_index is not None:
            keep = gt != ignore_index
            gt, pred = gt[keep], pred[keep]
        gt, pred = _localize(gt, pred, [classes], [len(gt)], label_space)
    codes = cell_codes(gt, pred, len(classes))
    if sample_arguments is None or not len(codes):
        return classes, codes, None
    return (
        classes,
        codes,
        read_samples(sample_arguments, classes, gt, keep, label_space, ignore_index),
    )


def read_batch(
    episode_classes: object,
    gt: object,
    pred: object,
    label_space: str,
    ignore_index: int | None,
    episode_ids: object,
    sample_arguments: SampleArguments | None,
) -> Batch:
    """Return the episodes of a meta-batch that have a query that counts."""
    answers = as_array(pred, "pred")
    for values, name in (episode_classes, "episode_classes"), (gt, "gt"):
        refuse_collated(values, len(answers) if answers.ndim > 1 else None, name)
    classes = _class_lists(episode_classes)
    count, way = classes.shape
    ids = _episode_ids(episode_ids, count)
    true, answers = query_shapes(as_array(gt, "gt"), answers, (count,), way)
    if true.ndim == 1:
        true = np.broadcast_to(true, answers.shape[:2])

    keep = None
    if ignore_index is None:
        sizes = [true.shape[1]] * count
        true, answers = true.ravel(), answers.reshape(-1, *answers.shape[2:])
    else:
        keep = true != ignore_index
        true, answers, kept = true[keep], answers[keep], keep.sum(axis=1)
        classes, ids = classes[kept > 0], list(compress(ids, kept))
        sizes = kept[kept > 0].tolist()
    # Local labels do not need the lists, which are slow to make for a large batch.
    plain = label_space == "local" and answers.ndim == 1 and not sample_arguments
    class_lists = [] if plain else classes.tolist()
    true, answers = _localize(true, answers, class_lists, sizes, label_space)
    codes = cell_codes(true, answers, way)
    if sample_arguments is None:
        return Batch(ids, classes, sizes, codes, None)
    given = by_episode(sample_arguments, count)
    rows = np.arange(count) if keep is None else np.flatnonzero(keep.any(axis=1))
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
        for n, row in enumerate(rows)
    ]
    return Batch(ids, classes, sizes, codes, samples)


def _localize(
    true: Array,
    answers: Array,
    class_lists: Sequence[Sequence[Id]],
    sizes: Sequence[int],
    label_space: str,
) -> tuple[Array, Array]:
    true = local_labels(true, class_lists, sizes, label_space, "gt")
    if answers.ndim == 2:
        return true, winners(answers, class_lists, sizes, "pred")
    return true, local_labels(answers, class_lists, sizes, label_space, "pred")


def _class_lists(episode_classes: object) -> Array:
    classes = as_ids(episode_classes, "episode_classes")
    if classes.ndim != 2 or not classes.size:
        raise ValueError(
            f"episode_classes must have shape (B, way), not {classes.shape}; "
            "each episode has its own class list, and add_episode takes a single one"
        )
    ordered = np.sort(classes, axis=1)
    if np.count_nonzero(repeats := ordered[:, 1:] == ordered[:, :-1]):
        row = repeats.any(axis=1).argmax()
        id_list(classes[row], f"episode_classes[{row}]")  # raises, naming the id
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
