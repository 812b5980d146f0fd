"""Check the labels of queries, and bring them into the local label space."""

from typing import Any

import numpy as np

from episodic_cm.core.arrays import Array, as_array, as_ids, as_integers, refuse_nan
from episodic_cm.core.classes import preview

_LOCAL_REMEDY = (
    "; local labels are 0..way-1, scores need one column for each class, "
    "and class ids need label_space='global'"
)


def best_scores(scores: Array, name: str) -> Array:
    """Return the column of the highest score in each row, the first on a tie."""
    if scores.dtype.kind == "U":
        raise TypeError(f"{name} has the shape of scores but holds strings")
    refuse_nan(scores, name)
    best: Array = scores.argmax(axis=1)
    return best


def local_labels(gt: Array, pred: Array) -> tuple[Array, Array]:
    """Return integer labels from local labels (Q,), or scores (Q, way) in `pred`."""
    if pred.ndim == 2:
        pred = best_scores(pred, "pred")
    return as_integers(gt, "gt", _LOCAL_REMEDY), as_integers(
        pred, "pred", _LOCAL_REMEDY
    )


def localize(
    gt: Array, pred: Array, classes: Array, episode: Array | int
) -> tuple[Array, Array]:
    """Return local labels from global ids (Q,), or scores (Q, way) in `pred`.

    Query q belongs to the class list ``classes[episode[q]]``.
    """
    true = _find(gt, classes, episode, "gt")
    if pred.ndim == 2:
        return true, best_scores(pred, "pred")
    return true, _find(pred, classes, episode, "pred")


def _find(labels: Array, classes: Array, episode: Array | int, name: str) -> Array:
    labels = as_ids(labels, name)
    if labels.size and (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise TypeError(
            f"{name} holds ids like {labels[0].item()!r} but episode_classes holds "
            f"ids like {classes[0, 0].item()!r}; use one type for both"
        )
    # Number every (episode, class), so that one search serves all episodes.
    known = np.unique(classes)
    first_key = len(known) * np.arange(len(classes), dtype=np.int64)
    offers = (first_key[:, None] + np.searchsorted(known, classes)).ravel()
    wanted = first_key[episode] + np.searchsorted(known, labels)
    order = np.argsort(offers)
    found = order.take(np.searchsorted(offers[order], wanted), mode="clip")
    local: Array = found % classes.shape[1]
    if (missing := classes[episode, local] != labels).any():
        query = missing.argmax()
        on_offer = classes[np.broadcast_to(episode, labels.shape)[query]].tolist()
        raise ValueError(
            f"{name} holds {labels[query].item()!r}, which is not in its "
            f"episode_classes {preview(on_offer)}; with label_space='global' "
            "every label must be a class on offer"
        )
    return local


def check_range(labels: Array, way: int, name: str) -> None:
    """Refuse a local label outside 0..way-1."""
    if labels.size and (labels.min() < 0 or labels.max() >= way):
        stray = labels[(labels < 0) | (labels >= way)][0]
        raise ValueError(
            f"{name} holds {stray}, but the labels of a {way}-way episode are "
            f"0..{way - 1}; pass label_space='global' for class ids, set ignore_index= "
            "to skip queries, or add an id for an extra label to episode_classes"
        ) from None


def infer_classes(local_labels: object, global_labels: object) -> list[Any]:
    """Recover an episode's class list from the two labels of the same samples.

    A class list in the wrong order leaves accuracy unchanged, so nothing can
    detect it later. Use this where the loop has no list at hand.

    Parameters
    ----------
    local_labels : array-like of shape (n,) or (B, n)
        Labels in 0..way-1. Use the support set's: it has every class.
    global_labels : array-like of the same shape
        The class ids of the same samples.

    Returns
    -------
    list
        The class id of each local label, or one such list for each of B episodes.

    Raises
    ------
    ValueError
        If the labels do not pair one to one, or a local label has no sample.

    Examples
    --------
    >>> infer_classes([1, 1, 0, 0, 2, 2], [83, 83, 97, 97, 80, 80])
    [97, 83, 80]
    """
    local = as_integers(as_array(local_labels, "local_labels"), "local_labels")
    ids = as_ids(global_labels, "global_labels")
    if local.shape != ids.shape or local.ndim not in (1, 2) or not local.size:
        raise ValueError(
            "local_labels and global_labels must share a non-empty shape (n,) or "
            f"(B, n), but have {local.shape} and {ids.shape}"
        )
    if local.ndim == 2:
        return [infer_classes(*episode) for episode in zip(local, ids, strict=True)]

    labels, first, inverse = np.unique(local, return_index=True, return_inverse=True)
    if labels[0] != 0 or labels[-1] != len(labels) - 1:
        raise ValueError(
            f"local_labels must cover 0..way-1 but are {preview(labels.tolist())}; "
            "pass the local labels first, and use the support set's"
        )
    classes = ids[first]
    if (clash := classes[inverse] != ids).any():
        sample = clash.argmax()
        raise ValueError(
            f"local label {local[sample]} is paired with both "
            f"{classes[local[sample]].item()!r} and {ids[sample].item()!r}; "
            "reshape the labels of several episodes to (B, n)"
        )
    distinct, uses = np.unique(classes, return_counts=True)
    if uses.max() > 1:
        raise ValueError(
            f"global label {distinct[uses.argmax()].item()!r} is paired with several "
            "local labels; both arguments must describe the same samples"
        )
    return list(classes.tolist())
