"""Check labels, and bring them into the local label space."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import INT64, as_ids, as_integers, check_choice

_LOCAL_REMEDY = (
    "; local labels are 0..way-1, scores need one column for each class, "
    "and class ids need label_space='global'"
)
# Up to this many labels, the number of numpy calls costs more than their work.
_FEW_LABELS = 2000
# Class ids that lie closer together than this are looked up in a table.
_WIDEST_TABLE = 20_000


def local_labels(
    labels: dict[str, Array],
    class_lists: Sequence[Sequence[Id]],
    sizes: Sequence[int],
    label_space: str,
) -> list[Array]:
    """Return some named arguments as integer local labels, of unchecked range.

    Each holds the labels of some episodes end to end, `sizes` for each.
    """
    if label_space == "local":
        return [
            each if each.dtype is INT64 else as_integers(each, name, _LOCAL_REMEDY)
            for name, each in labels.items()
        ]
    if label_space != "global":
        check_choice(label_space, "label_space", "local", "global")
    if len(sizes) == 1:
        return _positions_in(class_lists[0], labels)
    local = np.empty((len(labels), sum(sizes)), np.int64)
    for classes, stop, size in zip(class_lists, accumulate(sizes), sizes, strict=True):
        own = slice(stop - size, stop)
        local[:, own] = _positions_in(classes, {n: labels[n][own] for n in labels})
    return list(local)


def _positions_in(classes: Sequence[Any], labels: dict[str, Array]) -> list[Array]:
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
        if table is not None and ids.dtype is INT64 and len(ids):
            local = table.take(ids - before if before else ids, mode="clip")
            if local.item(local.argmin()) >= 0:
                found.append(local)
                continue
        found.append(_searched(as_ids(ids, name), classes, name))
    return found


def cell_codes(true: Array, pred: Array, way: int) -> Array:
    """Return ``true * way + pred`` as a new array, refusing labels out of range."""
    if len(true) <= _FEW_LABELS:
        try:  # one call checks both bounds, widens narrow integers and copies
            return np.ravel_multi_index((true, pred), (way, way))
        except ValueError:
            pass
    check_range(true, way, "gt")
    check_range(pred, way, "pred")
    codes: Array = np.multiply(true, way, dtype=np.int64)
    codes += pred
    return codes


def check_range(labels: Array, way: int, name: str) -> None:
    """Refuse a local label outside 0..way-1."""
    if not labels.size:
        return
    # Read as unsigned, a negative label is too large. argmax is faster than max.
    unsigned = labels.astype(INT64, copy=False).view(np.uint64)
    if unsigned.item(unsigned.argmax()) >= way:
        stray = labels[(labels < 0) | (labels >= way)][0]
        raise ValueError(
            f"{name} holds {stray}, but the labels of a {way}-way episode are "
            f"0..{way - 1}; pass label_space='global' for class ids, set ignore_index= "
            "to skip queries, or add an id for an extra label to episode_classes"
        )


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
        raise ValueError(
            f"{name} holds {ids[missing][0].item()!r}, which is not in its "
            f"episode_classes {preview(classes)}; with label_space='global' "
            "every label must be a class on offer"
        )
    return local
