"""Recover class lists from loops that do not hand them over."""

from collections import Counter
from typing import Any

from episodic_cm.core.text import preview
from episodic_cm.core.types import Id
from episodic_cm.inputs.arrays import as_array, as_ids, as_integers
from episodic_cm.inputs.device import fetched, on_gpu


def infer_classes(local_labels: object, global_labels: object) -> list[Any]:
    """Recover an episode's class list from the two labels of the same samples.

    A class list in the wrong order leaves accuracy unchanged, so it is easy to
    miss. Use this where the loop has no list at hand.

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
    if on_gpu(local_labels):
        local_labels, global_labels = fetched(local_labels, global_labels)
    local = as_integers(as_array(local_labels, "local_labels"), "local_labels")
    ids = as_ids(global_labels, "global_labels")
    if local.shape != ids.shape or local.ndim not in (1, 2) or not local.size:
        raise ValueError(
            "local_labels and global_labels must share a non-empty shape (n,) or "
            f"(B, n), but have {local.shape} and {ids.shape}"
        )
    if local.ndim == 1:
        return _class_list(local.tolist(), ids.tolist())
    return list(map(_class_list, local.tolist(), ids.tolist()))


def _class_list(local: list[int], ids: list[Id]) -> list[Id]:
    id_of = dict(zip(local, ids, strict=True))
    labels = sorted(id_of)
    if labels[0] != 0 or labels[-1] != len(labels) - 1:
        raise ValueError(
            f"local_labels must cover 0..way-1 but are {preview(labels)}; "
            "pass the local labels first, and use the support set's"
        )
    classes = list(map(id_of.__getitem__, labels))
    if list(map(classes.__getitem__, local)) != ids:
        label, other = next(
            pair for pair in zip(local, ids, strict=True) if id_of[pair[0]] != pair[1]
        )
        raise ValueError(
            f"local label {label} is paired with both {other!r} and {id_of[label]!r}; "
            "reshape the labels of several episodes to (B, n)"
        )
    if len(set(classes)) < len(classes):
        [(repeated, _)] = Counter(classes).most_common(1)
        raise ValueError(
            f"global label {repeated!r} is paired with several local labels; both "
            "arguments must describe the same samples"
        )
    return classes
