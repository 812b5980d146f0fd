"""Tell the labels that stand for no answer from real ones.

With `no_answer` declared, that is the value itself and any missing value. A CSV file
changes types, so it is also that value as text or as a number, and a blank, unless one
of those is a class.
"""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.inputs.arrays import INTEGER, as_array, is_missing, plain, to_numpy

# What stands for no answer in an array of numbers, and in one of text.
NO_NUMBER, _NO_TEXT = np.int64(-MAX_COUNT - 1), "\uffff"


def as_answers(
    pred: Any, no_answer: Id | None, name: str, *, booleans: bool = False
) -> Array:
    """Return labels or scores as an array.

    An array cannot hold None, "?" among integers, or -1 among strings. Those become a
    stand-in of the array's own type, which `split_answers` knows.
    """
    if isinstance(pred, tuple) and hasattr(pred, "indices"):
        raise TypeError(
            f"{name} is the pair of values and indices that torch's max or topk gives; "
            "pass the scores themselves, or its .indices"
        )
    if no_answer is None:
        return as_array(pred, name, booleans=booleans)
    pred = pred if isinstance(pred, list | tuple) else to_numpy(pred)
    if isinstance(pred, list | tuple) or (pred.dtype.kind in "OT" and pred.ndim):
        pred = _as_lists(pred)
        items = list(_leaves(pred))
        are_text = {isinstance(item, str) for item in items}
        if len(are_text) > 1 or any(map(is_missing, items)):
            pred = _nested_like(pred, iter(_with_stand_ins(items, no_answer)))
    return as_array(pred, name, booleans=booleans)


def split_answers(
    pred: Array, no_answer: Id | None, true: Array, class_ids: Container[Id]
) -> tuple[Array, Array]:
    """Mark the labels from `as_answers` that are answers, and return those too.

    `true` holds the true labels, and `class_ids` any further classes that are known.
    """
    if no_answer is None:
        return np.ones(len(pred), bool), pred
    is_text = pred.dtype.kind == "U"
    forms: list[Any] = [_NO_TEXT, "", str(no_answer)] if is_text else [NO_NUMBER]
    if not is_text and INTEGER.fullmatch(str(no_answer)):
        forms.append(int(no_answer))
    is_answer = pred == pred  # which NaN does not
    for form in forms:
        if (found := pred == form).any() and (
            form == no_answer or not (form in class_ids or form in true.tolist())
        ):
            is_answer &= ~found
    answers = pred[is_answer]
    if not len(answers):
        return is_answer, true[:0]
    # One "?" in a column of integers makes a reader take them all for text.
    if is_text and true.dtype.kind != "U" and isinstance(no_answer, str):
        distinct, places = np.unique(answers, return_inverse=True)
        if all(map(INTEGER.fullmatch, distinct.tolist())):
            answers = as_array(list(map(int, distinct)), "pred")[places]
    return is_answer, answers


def _with_stand_ins(items: list[Any], no_answer: Id) -> list[Any]:
    is_none = [
        is_missing(item) or (np.isscalar(item) and item == no_answer) for item in items
    ]
    marked = list(zip(items, is_none, strict=True))
    is_text = any(isinstance(item, str | bytes) for item, none in marked if not none)
    stand_in = _NO_TEXT if is_text else int(NO_NUMBER)
    return [stand_in if none else item for item, none in marked]


def _as_lists(values: Any) -> Any:
    """Return nested lists of plain items. Arrays of numbers stay whole, as one item."""
    if isinstance(values, str | bytes | int | float) or values is None:
        return plain(values)
    if isinstance(values, list | tuple):
        return list(map(_as_lists, values))
    array = to_numpy(values)
    if array.dtype.kind not in "OTU":
        return array
    return _as_lists(array.tolist()) if array.ndim else plain(array.item())


def _leaves(values: list[Any]) -> Iterator[Any]:
    for each in values:
        yield from _leaves(each) if isinstance(each, list) else [each]


def _nested_like(values: list[Any], leaves: Iterator[Any]) -> list[Any]:
    """Undo `_leaves`, with other leaves."""
    return [
        _nested_like(each, leaves) if isinstance(each, list) else next(leaves)
        for each in values
    ]
