"""Check labels, and bring them into the local label space."""

from collections.abc import Sequence

import numpy as np

from episodic_cm.core.text import preview
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import INT64, as_ids, as_integers, check_choice

_LOCAL_REMEDY = (
    "; local labels are 0..way-1, scores need one column for each class, "
    "and class ids need label_space='global'"
)
# Up to this many labels, the number of numpy calls costs more than their work.
_FEW_LABELS = 2000


def local_labels(
    labels: Array,
    class_lists: Sequence[Sequence[Id]],
    sizes: Sequence[int],
    label_space: str,
    name: str,
) -> Array:
    """Return integer local labels for some episodes, which have `sizes` of them each.

    Their range is still to be checked.
    """
    if label_space == "local":
        return (
            labels
            if labels.dtype is INT64
            else as_integers(labels, name, _LOCAL_REMEDY)
        )
    if label_space != "global":
        check_choice(label_space, "label_space", "local", "global")
    ids = as_ids(labels, name)
    if len(sizes) == 1:
        return _positions(ids, class_lists[0], name)
    local, start = np.empty(len(ids), np.int64), 0
    for classes, size in zip(class_lists, sizes, strict=True):
        own = slice(start, start + size)
        local[own] = _positions(ids[own], classes, name)
        start += size
    return local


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
    # On a short array, argmin and argmax are much faster than min and max.
    if labels.size and (
        labels.item(labels.argmin()) < 0 or labels.item(labels.argmax()) >= way
    ):
        stray = labels[(labels < 0) | (labels >= way)][0]
        raise ValueError(
            f"{name} holds {stray}, but the labels of a {way}-way episode are "
            f"0..{way - 1}; pass label_space='global' for class ids, set ignore_index= "
            "to skip queries, or add an id for an extra label to episode_classes"
        )


def _positions(ids: Array, classes: Sequence[Id], name: str) -> Array:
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
