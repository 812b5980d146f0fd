"""Turn a row of scores for each query into the label that wins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import as_array, to_numpy
from episodic_cm.inputs.no_answers import NO_NUMBER

# What a row of scores gives if it has no winner.
ALL_MINUS_INF, HAS_NAN = -1, -2
_NO_WINNER = (
    "has a row that is all inf or all -inf, so no class wins; check for an overflow, "
    "or for a mask that hides every class. With no_answer= set, all -inf is no answer"
)


def winners(scores: Array, name: str, may_abstain: bool) -> Array:
    """Return the column of the highest score in each row, the first on a tie.

    A row of all -inf names no class. It gives -1 if the model `may_abstain`.
    """
    if scores.dtype.kind == "U":
        raise TypeError(f"{name} has the shape of scores but holds strings")
    best: Array = scores.argmax(axis=1)
    is_float = scores.dtype.kind == "f"
    is_finite = not is_float or np.count_nonzero(np.isfinite(scores)) == scores.size
    if not is_finite:
        best[np.isneginf(scores).all(axis=1)] = ALL_MINUS_INF
        best[np.isnan(scores).any(axis=1)] = HAS_NAN  # argmax picks it without a word
    if may_abstain and (is_missing := scores == NO_NUMBER).any():
        best[is_missing.any(axis=1)] = HAS_NAN
    if may_abstain or not is_finite:
        check_winners(best, name, may_abstain)
    return best


def check_winners(best: Array, name: str, may_abstain: bool) -> None:
    """Refuse the rows of scores that had no winner, unless those are no answer."""
    lowest = best.min(initial=0)
    if lowest == HAS_NAN:
        raise ValueError(
            f"{name} holds NaN or a missing score; check the code that produced it"
        )
    if lowest == ALL_MINUS_INF and not may_abstain:
        raise ValueError(f"{name} {_NO_WINNER}")


def check_wiring(scores: Array, classes: Sequence[Id], name: str) -> None:
    """Refuse scores that show a fault in the loop.

    This is for the first episode of a run. A later one may look like this by chance.
    """
    if scores.dtype.kind == "f":  # `winners` sees to the rows that give no answer
        scores = scores[~np.isneginf(scores).all(axis=1)]
    if scores.dtype.kind == "U" or not len(scores):
        return
    way, ties = len(classes), (scores == scores[:, :1]).all(axis=1)
    if scores.dtype.kind == "f" and np.isinf(scores[ties, 0]).any():
        raise ValueError(f"{name} {_NO_WINNER}")
    if len(scores) > 1 and way > 1 and ties.all():
        raise ValueError(
            f"{name} gives every class the same score for each query of an episode, "
            "so no class wins; check for collapsed features or an unfilled buffer"
        )
    if scores.dtype.kind == "f" or way < 3:  # in 2-way, [1, 0] is also a one-hot label
        return
    ordered = np.sort(scores)
    is_ranking = ordered[0].tolist() in (list(range(way)), sorted(classes))
    if is_ranking and (ordered == ordered[0]).all():
        raise ValueError(
            f"each row of {name} lists every label once, as topk().indices and argsort "
            "do; pass the scores themselves, or the best label alone (if these are "
            "scores after all, convert them to float)"
        )


def columns_of(table: Any) -> list[Any] | None:
    """Return the column labels of a pandas, polars or Arrow table, or else None."""
    if not hasattr(table, "columns"):
        return None
    labels = list(getattr(table, "column_names", table.columns))
    return labels if len(labels) > 1 else None  # one column holds labels


def in_class_order(
    table: Any,
    classes: Sequence[Id],
    name_of: Mapping[Id, str],
    label_space: str,
    name: str,
) -> Array:
    """Return a table of scores as an array, with its columns in the classes' order."""
    columns = columns_of(table)
    if columns is None:  # one column of labels, in which some may be missing
        return to_numpy(table)
    scores = as_array(table, name)
    if len(columns) != len(classes):
        return scores  # the check on shapes has the better message
    found = [str(column) for column in columns]
    positions = [str(position) for position in range(len(classes))]
    ids = [str(class_id) for class_id in classes]
    if isinstance(columns[0], str):
        wanted = "the ids or the names of the classes"
        readings = [ids, [name_of.get(i, str(i)) for i in classes]]
        # A CSV file turns the default columns into these strings.
        if found == positions and label_space == "local" and set(found) == set(ids):
            readings.append(positions)
    elif label_space == "local":
        wanted = "local labels, which integers are unless label_space='global', of"
        readings = [positions]
    else:
        wanted, readings = "the ids of the classes", [ids]

    place_of = {label: place for place, label in enumerate(found)}
    orders = {
        tuple(map(place_of.__getitem__, labels))
        for labels in readings
        if len(place_of) == len(found) and place_of.keys() == set(labels)
    }
    if len(orders) == 1:
        return scores[:, list(orders.pop())]
    problem = "can be read in two ways for" if orders else f"are not {wanted}"
    raise ValueError(
        f"the columns of {name}, {preview(columns)}, {problem} {preview(classes)}; "
        "label each by its class, or pass np.asarray() of it to go by position"
    )
