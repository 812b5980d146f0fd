"""Check the labels of a call, and make them places in its class lists."""

from collections.abc import Container, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id, LocalLabels, Positions
from episodic_cm.core.classes import Classes, check_no_answer, refuse_padding
from episodic_cm.core.columns import PRED, TRUE
from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import as_ids, as_integers, copy_if_in_range
from episodic_cm.inputs.calls import Call, Rules
from episodic_cm.inputs.class_lists import refuse_ignore_index
from episodic_cm.inputs.no_answers import split_answers

_LOCAL_REMEDY = (
    "; local labels are 0..way-1, scores need one column for each class, "
    "and class ids need label_space='global'"
)
# Up to this many labels, the number of numpy calls costs more than their work.
_FEW_LABELS = 2000
# Class ids that lie closer together than this are looked up in a table, which is
# several times as fast as a search.
_WIDEST_TABLE = 20_000


def check_labels(call: Call, rules: Rules) -> None:
    """Make all labels local ones, in arrays of our own, with -1 for no answer."""
    queries, is_answered = call.queries, None
    true, pred = queries[TRUE], queries[PRED]
    if rules.no_answer is not None:
        _check_no_answer(call, rules)
        if not call.has_winners:
            known = _known_labels(call, rules)
            is_answered, answers = split_answers(pred, rules.no_answer, true, known)
            pred = _filled(is_answered, as_ids(answers, "pred"), as_ids(true, "gt"))

    if rules.label_space == "local":
        true = _local_labels(true, call.ways[0], "gt")
        if not call.has_winners:
            pred = _local_labels(pred, call.ways[0], "pred")
    elif call.has_winners:
        [true] = _places({"gt": true}, call, call.sizes, rules)
    else:
        true, pred = _places({"gt": true, "pred": pred}, call, call.sizes, rules)
    queries[TRUE] = true
    queries[PRED] = pred if is_answered is None else np.where(is_answered, pred, -1)

    if supports := call.supports:
        name, labels = "support_labels", supports[TRUE]
        if rules.label_space == "local":
            supports[TRUE] = _local_labels(labels, call.ways[0], name)
        else:
            [supports[TRUE]] = _places({name: labels}, call, call.support_sizes, rules)


def _known_labels(call: Call, rules: Rules) -> Container[Id]:
    """Return the labels that are known to stand for classes."""
    if rules.label_space == "local":
        return range(call.ways[0])
    return call.classes or rules.classes.position_of


def _check_no_answer(call: Call, rules: Rules) -> None:
    """Refuse a call in which the value for no answer also stands for a class."""
    check_no_answer(rules.no_answer, call.classes or call.queries[TRUE].tolist())
    if rules.label_space == "local" and rules.no_answer in range(call.ways[0]):
        raise ValueError(
            f"no_answer={rules.no_answer} is also a label of this {call.ways[0]}-way "
            "episode; choose a value that is none, such as -1"
        )


def _filled(is_answer: Array, answers: Array, gt: Array) -> Array:
    """Let the right label stand in for no answer, until all are checked."""
    if (answers.dtype.kind == "U") != (gt.dtype.kind == "U"):
        return np.resize(answers, len(gt))  # which those checks refuse
    pred = gt.astype(np.result_type(gt, answers))
    pred[is_answer] = answers
    return pred


def _places(
    labels: dict[str, Array], call: Call, sizes: Sequence[int], rules: Rules
) -> list[LocalLabels]:
    """Return the local labels of the class ids in some named arguments."""
    if call.is_test_set:
        return _places_in_test_set(labels, call, rules)
    classes = call.classes
    if len(sizes) == 1:
        return _labels_in(classes, labels)
    way = len(classes) // len(sizes)
    local = np.empty((len(labels), sum(sizes)), np.int64)
    for episode, stop in enumerate(accumulate(sizes)):
        own = slice(stop - sizes[episode], stop)
        offered = classes[episode * way : (episode + 1) * way]
        local[:, own] = _labels_in(offered, {n: labels[n][own] for n in labels})
    return list(local)


def _places_in_test_set(
    labels: dict[str, Array], call: Call, rules: Rules
) -> list[Array]:
    """Do the same for a test set. Without a class list, it gets the ids that occur."""
    if rules.classes.declared:
        return [_positions(ids, rules.classes, name) for name, ids in labels.items()]
    listed = {name: as_ids(ids, name).tolist() for name, ids in labels.items()}
    true = listed["gt"]
    refuse_padding(true, rules.classes.position_of, "gt")
    if call.classes:  # the columns of a table of scores
        place_of = {class_id: place for place, class_id in enumerate(call.classes)}
        if strays := set(true).difference(place_of):
            raise ValueError(
                f"gt holds {strays.pop()!r}, which is not among the columns of pred, "
                f"{preview(call.classes)}; give a column of scores for every class"
            )
        if (ignored := place_of.get(rules.ignore_index)) is not None:
            if ignored in call.queries[PRED]:
                refuse_ignore_index(call.classes, rules.ignore_index, "pred")
            # A column that never wins is no class, so another id may take its place.
            call.classes = [true[0] if n == ignored else i for i, n in place_of.items()]
        return [np.array([place_of[class_id] for class_id in true])]
    answers = listed["pred"]
    if type(answers[0]) is not type(true[0]):
        raise TypeError(
            f"pred holds {answers[0]!r} but gt has ids like {true[0]!r}; ids must "
            "be all integers or all strings"
        )
    refuse_ignore_index(answers, rules.ignore_index, "pred")
    call.classes = true + answers  # the store gives equal ids one number
    return list(np.arange(len(call.classes)).reshape(2, -1))


def _positions(ids: Array, classes: Classes, name: str) -> Positions:
    """Return the matrix positions of some ids of declared classes."""
    own = copy_if_in_range(ids, len(classes)) if classes.are_numbered else None
    return classes.positions(as_ids(ids, name).tolist(), name) if own is None else own


def _local_labels(labels: Array, way: int, name: str) -> LocalLabels:
    """Return a copy of some labels, refusing any outside 0..way-1."""
    own = copy_if_in_range(labels, way) if len(labels) <= _FEW_LABELS else None
    if own is not None:
        return own
    labels = as_integers(labels, name, _LOCAL_REMEDY)
    if len(labels) and (labels.min() < 0 or labels.max() >= way):
        # The same one in any order, so that a mask that was counted gives it too.
        stray = labels.min() if labels.min() < 0 else labels.max()
        remedy = "set ignore_index= to skip such samples"
        if name == "pred":
            remedy = "set no_answer= if it means that the model gave none"
        raise ValueError(
            f"{name} holds {stray}, but the labels of a {way}-way episode are "
            f"0..{way - 1}; pass label_space='global' for class ids, {remedy}, or add "
            "an id for an extra label to episode_classes"
        )
    return labels.astype(np.int32)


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
        stray = min(ids[missing].tolist())
        other = "no_answer=" if name == "pred" else "ignore_index="
        raise ValueError(
            f"{name} holds {stray!r}, which is not in its "
            f"episode_classes {preview(classes)}; with label_space='global' "
            f"every label must be a class on offer, or the run's {other}"
        )
    return local
