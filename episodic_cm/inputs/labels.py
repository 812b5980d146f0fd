"""From labels or scores to the cells of an episode's own matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id, LocalLabels
from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import as_ids, as_integers, check_choice
from episodic_cm.inputs.no_answers import split_answers
from episodic_cm.inputs.scores import check_wiring, winners

_LOCAL_REMEDY = (
    "; local labels are 0..way-1, scores need one column for each class, "
    "and class ids need label_space='global'"
)
# Up to this many labels, the number of numpy calls costs more than their work.
_FEW_LABELS = 2000
# Class ids that lie closer together than this are looked up in a table, which is
# several times as fast as a search.
_WIDEST_TABLE = 20_000
# An episode of so many queries and so few classes is counted on the way in.
FEWEST_MASK_QUERIES, MOST_MASK_CLASSES = 40_000, 181
# Several passes over this many labels stay in the processor's cache.
_BLOCK = 2**15
_PROBE = 2000


@dataclass(frozen=True, slots=True)
class Rules:
    """What the caller has stated about the labels."""

    label_space: str
    ignore_index: int | None
    no_answer: Id | None
    name_of: Mapping[Id, str]
    is_first: bool  # whether the run has no episode yet

    def __post_init__(self) -> None:
        check_choice(self.label_space, "label_space", "local", "global")


def read_cells(
    gt: Array, pred: Array, classes: Sequence[Id], sizes: Sequence[int], rules: Rules
) -> tuple[LocalLabels, Array]:
    """Return the true local label and the cell of each query, both of shape (n,).

    The arguments hold some episodes end to end, with `sizes` queries each, so `gt` has
    shape (n,), and `pred` that or (n, way). A cell is ``true * columns + pred``.
    """
    way, may_abstain = len(classes) // len(sizes), rules.no_answer is not None
    is_answer, are_ids = None, rules.label_space == "global" and pred.ndim == 1
    if pred.ndim == 2:
        if rules.is_first:
            check_wiring(pred[: sizes[0]], classes[:way], "pred")
        pred = winners(pred, "pred", may_abstain)
        if may_abstain:
            is_answer, pred = pred >= 0, np.maximum(pred, 0)
    elif may_abstain:
        class_ids = classes if are_ids else range(way)
        is_answer, answers = split_answers(pred, rules.no_answer, gt, class_ids)
        pred = _filled(is_answer, as_ids(answers, "pred"), as_ids(gt, "gt"))
    if are_ids:
        gt, pred = labels_of_ids({"gt": gt, "pred": pred}, classes, sizes)
    elif rules.label_space == "global":
        [gt] = labels_of_ids({"gt": gt}, classes, sizes)
    if len(gt) <= _FEW_LABELS and not may_abstain:
        # One call checks the types and the bounds, which halves the time of a usual
        # episode. What it refuses, the lines below convert or explain.
        try:
            return gt, np.ravel_multi_index((gt, pred), (way, way))
        except (TypeError, ValueError):
            pass
    gt, pred = local_labels(gt, way, "gt"), local_labels(pred, way, "pred")
    if is_answer is not None:
        pred = np.where(is_answer, pred, way)
    return gt, gt * (way + may_abstain) + pred


def _filled(is_answer: Array, answers: Array, gt: Array) -> Array:
    """Let the right label stand in for no answer, until all are checked."""
    if (answers.dtype.kind == "U") != (gt.dtype.kind == "U"):
        return np.resize(answers, len(gt))  # which those checks refuse
    pred = gt.astype(np.result_type(gt, answers))
    pred[is_answer] = answers
    return pred


def labels_of_ids(
    labels: dict[str, Array], classes: Sequence[Id], sizes: Sequence[int]
) -> list[LocalLabels]:
    """Return the local labels of the class ids in some named arguments."""
    if len(sizes) == 1:
        return _labels_in(classes, labels)
    way = len(classes) // len(sizes)
    local = np.empty((len(labels), sum(sizes)), np.int64)
    for episode, stop in enumerate(accumulate(sizes)):
        own = slice(stop - sizes[episode], stop)
        offered = classes[episode * way : (episode + 1) * way]
        local[:, own] = _labels_in(offered, {n: labels[n][own] for n in labels})
    return list(local)


def local_labels(labels: Array, way: int, name: str) -> LocalLabels:
    """Return labels as int64, refusing any outside 0..way-1."""
    labels = as_integers(labels, name, _LOCAL_REMEDY).astype(np.int64, copy=False)
    is_stray = (labels < 0) | (labels >= way)
    if np.count_nonzero(is_stray):
        stray = labels[is_stray][0]
        remedy = "set ignore_index= to skip such samples"
        if name == "pred":
            remedy = "set no_answer= if it means that the model gave none"
        raise ValueError(
            f"{name} holds {stray}, but the labels of a {way}-way episode are "
            f"0..{way - 1}; pass label_space='global' for class ids, {remedy}, or add "
            "an id for an extra label to episode_classes"
        )
    return labels


def _labels_in(classes: Sequence[Any], labels: dict[str, Array]) -> list[Array]:
    """Return the place in a class list of each id in some named arguments."""
    ordered, table, found = sorted(classes), None, []
    low, high = ordered[0], ordered[-1]
    if type(low) is int and high - low < _WIDEST_TABLE and low > -MAX_COUNT:
        # Every id outside the table's range is clipped to a -1 at one of its ends.
        before = 0 if 0 < low <= high < _WIDEST_TABLE else low - 1
        table = np.empty(high - before + 2, np.int64)
        table.fill(-1)
        for position, class_id in enumerate(classes):
            table[class_id - before] = position
    for name, ids in labels.items():
        if table is not None and ids.dtype == np.int64 and len(ids):
            local = table.take(ids - before if before else ids, mode="clip")
            if not np.count_nonzero(local < 0):
                found.append(local)
                continue
        found.append(_searched(as_ids(ids, name), classes, name))
    return found


def _searched(ids: Array, classes: Sequence[Id], name: str) -> Array:
    on_offer = np.array(classes)
    if ids.size and (ids.dtype.kind == "U") != (on_offer.dtype.kind == "U"):
        raise TypeError(
            f"{name} holds ids like {ids[0].item()!r} but episode_classes holds "
            f"ids like {classes[0]!r}; use one type for both"
        )
    order = on_offer.argsort()
    local: Array = order.take(on_offer.searchsorted(ids, sorter=order), mode="clip")
    if np.count_nonzero(missing := on_offer[local] != ids):
        stray = ids[missing][0].item()
        other = "no_answer=" if name == "pred" else "ignore_index="
        raise ValueError(
            f"{name} holds {stray!r}, which is not in its "
            f"episode_classes {preview(classes)}; with label_space='global' "
            f"every label must be a class on offer, or the run's {other}"
        )
    return local


def count_mask(gt: Array, pred: Array, classes: Sequence[Id], rules: Rules) -> Array:
    """Check the labels of one episode, and return the queries of each of its cells."""
    way = len(classes)
    table = np.zeros(way * (way + (rules.no_answer is not None)), np.int64)
    for true, answers, weights in _pieces(gt, pred):
        if rules.ignore_index is not None:
            keep = true != rules.ignore_index
            true, answers = true[keep], answers[keep]
            weights = None if weights is None else weights[keep]
        _, cells = read_cells(true, answers, classes, [len(true)], rules)
        table += np.bincount(cells, weights, len(table)).astype(np.int64, copy=False)
    return table


def _pieces(gt: Array, pred: Array) -> Iterator[tuple[Array, Array, Array | None]]:
    """Yield `gt`, `pred` and any run lengths of a mask, in small pieces."""
    # Most neighbours in a mask are equal, so run-length encoding saves most work.
    probe = slice(len(gt) // 2, len(gt) // 2 + _PROBE)
    if len(_changes(gt[probe], pred[probe])) < _PROBE / 10:
        edges = np.concatenate([[0], _changes(gt, pred) + 1, [len(gt)]])
        yield gt[edges[:-1]], pred[edges[:-1]], edges[1:] - edges[:-1]
        return
    for start in range(0, len(gt), _BLOCK):
        yield gt[start : start + _BLOCK], pred[start : start + _BLOCK], None


def _changes(gt: Array, pred: Array) -> Array:
    return np.flatnonzero((gt[1:] != gt[:-1]) | (pred[1:] != pred[:-1]))
