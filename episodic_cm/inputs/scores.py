"""Turn a row of scores for each query into the label that wins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from episodic_cm.core.ragged import starts_of
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import refuse_nan


def winners(
    scores: Array, class_lists: Sequence[Sequence[Id]], sizes: Sequence[int], name: str
) -> Array:
    """Return the column of the highest score in each row, the first on a tie.

    The rows are the queries of some episodes, `sizes` of each.
    """
    kind = scores.dtype.kind
    if kind == "U":
        raise TypeError(f"{name} has the shape of scores but holds strings")
    if kind != "f":
        _refuse_rankings(scores, class_lists, sizes, name)
    elif np.count_nonzero(np.isfinite(scores)) < scores.size:
        _refuse_rows_without_numbers(scores, name)
    best: Array = scores.argmax(axis=1)
    # Ties go to label 0, so only an episode of nothing but zeros needs a closer look.
    if len(sizes) > 1:
        starts = starts_of(np.array(sizes))
        for episode in np.flatnonzero(np.add.reduceat(best, starts[:-1]) == 0):
            _refuse_all_ties(scores[starts[episode] : starts[episode + 1]], name)
    elif not np.count_nonzero(best):
        _refuse_all_ties(scores, name)
    return best


def in_class_order(
    frame: Any, classes: Sequence[Id], name_of: Mapping[Id, str], name: str
) -> Any:
    """Return a DataFrame of scores with its columns in the order of the classes."""
    if frame.shape[1] != len(classes) or is_default_index(frame.columns):
        return frame
    columns = [str(column) for column in frame.columns]
    positions = [str(position) for position in range(len(classes))]
    ids = [str(class_id) for class_id in classes]
    names = [name_of.get(class_id, str(class_id)) for class_id in classes]
    if columns == positions:
        if set(columns) != set(ids):
            return frame
        # A CSV file turns the default columns into these strings.
        if ids != positions and type(classes[0]) is int and frame.columns[0] == "0":
            raise ValueError(
                f"the columns of {name} may be positions or class ids; pass "
                ".to_numpy() for positions, or .rename(columns=int) for ids"
            )
    for labels in ids, names, positions:
        if sorted(labels) == sorted(columns) and len(set(columns)) == len(columns):
            place_of = {column: place for place, column in enumerate(columns)}
            return frame.iloc[:, [place_of[label] for label in labels]]
    if columns != names and {*ids, *names} & set(columns):
        raise ValueError(
            f"the columns of {name} are {preview(columns)}, only some of the classes "
            f"{preview(classes)}; name every column after its class"
        )
    return frame


def is_default_index(index: Any) -> bool:
    """Tell whether pandas numbered an axis itself, so that it only gives positions."""
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def _refuse_rankings(
    scores: Array, class_lists: Sequence[Sequence[Id]], sizes: Sequence[int], name: str
) -> None:
    way = scores.shape[1]
    if way < 3 or not len(scores):  # in 2-way, [1, 0] is also a one-hot label
        return
    first = sorted(scores[0].tolist())
    if first == list(range(way)):
        listed: Array = np.arange(way)
    elif first == sorted(class_lists[0]):
        listed = np.repeat(np.sort(np.array(class_lists)), sizes, axis=0)
    else:
        return
    if (np.sort(scores) == listed).all():
        raise ValueError(
            f"each row of {name} lists every label once, as topk().indices and argsort "
            "do; pass the scores themselves, or the best label alone (if these are "
            "scores after all, convert them to float)"
        )


def _refuse_rows_without_numbers(scores: Array, name: str) -> None:
    refuse_nan(scores, name)
    if (np.isinf(scores[:, 0]) & (scores == scores[:, :1]).all(axis=1)).any():
        raise ValueError(
            f"{name} has a row that is all inf or all -inf, so no class wins; "
            "check for an overflow, or a mask that hides every class"
        )


def _refuse_all_ties(scores: Array, name: str) -> None:
    if len(scores) > 1 and (scores == scores[:, :1]).all():
        raise ValueError(
            f"{name} gives every class the same score for each query of an episode, "
            "so no class wins; check for collapsed features or an unfilled buffer"
        )
