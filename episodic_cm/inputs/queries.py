"""Read the arguments of `add_queries`."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.classes import PADDING, Classes, check_no_answer, refuse_padding
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import INTEGER, as_ids
from episodic_cm.inputs.devices import is_large_on_device, shrunk
from episodic_cm.inputs.labels import Rules
from episodic_cm.inputs.no_answers import as_answers, split_answers
from episodic_cm.inputs.scores import check_wiring, columns_of, in_class_order, winners
from episodic_cm.inputs.shapes import as_query_ids, query_shapes, refuse_shuffled_rows


class GivenQueries(NamedTuple):
    """The Q queries of one call that count, with the ids as the caller gave them."""

    true: Array  # (Q,)
    is_answered: Array  # (Q,)
    answers: Array  # for the queries that got one
    samples: Array | None  # (Q,)
    weights: Array | None  # (Q,): how many queries each stands for, if not 1


def read_queries(
    gt: Any,
    pred: Any,
    query_ids: object,
    classes: Classes,
    rules: Rules,
    weights: Array | None = None,
) -> GivenQueries | None:
    """Check a batch, and return its queries that are not ignored, if there are any."""
    if is_large_on_device(pred):
        # After a fault, the whole tensors are read below, and give the error.
        with suppress(TypeError, ValueError):
            ids = classes.as_array if classes.declared else None
            has_ids = query_ids is not None
            if small := shrunk(gt, pred, ids, rules, has_query_ids=has_ids):
                return read_queries(
                    small.gt, small.pred, query_ids, classes, rules, small.weights
                )
    refuse_shuffled_rows(gt=gt, pred=pred, query_ids=query_ids)
    true, columns = as_ids(gt, "gt"), classes.ids if classes.declared else None
    if labels := columns_of(pred):
        columns = columns or _ids_of_columns(labels, true, classes)
        pred = in_class_order(pred, columns, classes.name_of, "global", "pred")
    pred = as_answers(pred, rules.no_answer, "pred")
    if true.shape[:1] == pred.shape[:1] == (0,):
        as_query_ids(query_ids, (0,))
        return None
    true, pred = query_shapes(true, pred, (), len(columns) if columns else None)
    samples = as_query_ids(query_ids, true.shape)

    if rules.ignore_index is not None:
        keep = true != rules.ignore_index
        true, pred = true[keep], pred[keep]
        samples, weights = (a if a is None else a[keep] for a in (samples, weights))
    if not len(true):
        return None
    if not classes.declared:
        refuse_padding(true[true == PADDING].tolist(), classes.position_of, "gt")
    if rules.no_answer is not None:
        check_no_answer(rules.no_answer, true.tolist())
    if pred.ndim == 2:
        is_answered, answers = _best_classes(pred, true, columns, classes, rules)
        return GivenQueries(true, is_answered, answers, samples, weights)
    is_answered, answers = split_answers(
        pred, rules.no_answer, true, classes.position_of
    )
    return GivenQueries(true, is_answered, as_ids(answers, "pred"), samples, weights)


def _best_classes(
    scores: Array,
    true: Array,
    columns: tuple[Id, ...] | None,
    classes: Classes,
    rules: Rules,
) -> tuple[Array, Array]:
    """Return which rows of scores give an answer, and the class id of each answer."""
    if columns is None:
        raise ValueError(
            "pred holds scores, but nothing says which class each column is; declare "
            "the classes with num_classes=, class_ids= or class_names=, or pass labels"
        )
    if not classes.declared and (strays := set(true.tolist()).difference(columns)):
        raise ValueError(
            f"gt holds {strays.pop()!r}, which is not among the columns of pred, "
            f"{preview(columns)}; give a column of scores for every class"
        )
    if rules.is_first:
        check_wiring(scores, columns, "pred")
    best = winners(scores, "pred", rules.no_answer is not None)
    is_answered = best >= 0
    return is_answered, np.array([columns[i] for i in best[is_answered].tolist()])


def _ids_of_columns(labels: list[Any], true: Array, classes: Classes) -> tuple[Id, ...]:
    """Return the classes that a table's columns stand for, where none were declared.

    They are sorted, so that a tie goes to the first in matrix order.
    """
    id_of = {name: class_id for class_id, name in classes.name_of.items()}
    texts = [str(label) for label in labels]
    if isinstance(labels[0], str) and id_of.keys() >= set(texts):
        return tuple(sorted(id_of[text] for text in texts))
    if true.dtype.kind != "U" and all(map(INTEGER.fullmatch, texts)):
        return tuple(sorted(map(int, texts)))
    return tuple(sorted(texts))
