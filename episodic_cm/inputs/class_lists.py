"""Class ids, names and groups, as users give them or as their labels imply."""

from collections import Counter
from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
    Set,
    Sized,
)
from dataclasses import replace
from typing import Any, TypeAlias

from episodic_cm.core import Array, Id
from episodic_cm.core.classes import Classes
from episodic_cm.core.limits import check_class_count
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import (
    as_array,
    as_id,
    as_ids,
    as_int,
    as_integers,
    is_pandas,
)
from episodic_cm.inputs.shapes import refuse_shuffled_rows

Labels: TypeAlias = Iterable[str | int | None] | Mapping[Any, str | int | None]


def declare(
    num_classes: int | None = None,
    class_ids: object = None,
    class_names: Labels | None = None,
    class_groups: Labels | None = None,
) -> Classes:
    """Build the classes from a constructor's arguments."""
    if num_classes is not None:
        num_classes = as_int(num_classes, "num_classes", minimum=1)
        check_class_count(num_classes)
    if class_ids is not None:
        _check_length(class_ids)
        ids = id_list(class_ids, "class_ids")
        if num_classes not in (None, len(ids)):
            raise ValueError(
                f"num_classes is {num_classes} but class_ids has {len(ids)} ids; "
                "give only class_ids"
            )
    elif num_classes is not None:
        ids = list(range(num_classes))
    elif is_in_order(class_names):
        class_names = listed(class_names, "class_names")
        ids = id_list(range(len(class_names)), "class_names")
    else:
        ids = []
    classes = Classes(tuple(ids), declared=bool(ids))
    return with_groups(with_names(classes, class_names), class_groups)


def with_names(classes: Classes, names: Labels | None) -> Classes:
    """Return the classes under other names."""
    given = _by_id(names, classes.ids, "class_names")
    # A default name is no claim, so it cannot clash in a merge.
    return replace(classes, name_of={i: n for i, n in given.items() if n != str(i)})


def with_groups(classes: Classes, groups: Labels | None) -> Classes:
    """Return the classes in other groups."""
    return replace(classes, group_of=_by_id(groups, classes.ids, "class_groups"))


def id_list(
    values: object, name: str, check_size: Callable[[int], None] = check_class_count
) -> list[Id]:
    """Return a flat, non-empty list of distinct ids."""
    if type(values) is range:  # before it is unrolled
        check_size(len(values))
    array = as_ids(values, name)
    if array.ndim != 1 or not array.size:
        hint = "; add_episodes takes a meta-batch" if name == "episode_classes" else ""
        raise ValueError(
            f"{name} must be a flat, non-empty list, but has shape {array.shape}{hint}"
        )
    check_size(len(array))
    ids: list[Id] = array.tolist()
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise ValueError(
            f"{name} repeats the id {repeated!r}; list each class once "
            "(infer_classes makes the list from per-sample labels)"
        )
    return ids


def check_key_types(classes: Classes, class_id: Id) -> None:
    """Refuse names or groups whose keys cannot be ids like `class_id`."""
    _check_key_type(classes.name_of, class_id, "class_names")
    _check_key_type(classes.group_of, class_id, "class_groups")


def check_seen_ids(
    ids: Collection[Id], total: int, ignore_index: int | None, name: str
) -> None:
    """Refuse ids that cannot become classes, of which there would be `total`."""
    refuse_ignore_index(ids, ignore_index, name)
    check_class_count(total)


def refuse_ignore_index(
    ids: Collection[Id], ignore_index: int | None, name: str
) -> None:
    """Refuse the ids of undeclared classes if one marks the queries to leave out."""
    if ignore_index is not None and ignore_index in ids:
        raise ValueError(
            f"{name} holds {ignore_index}, the ignore_index; leave it out, or if it is "
            "a real class, declare it with class_ids="
        )


def _check_key_type(text_of: Mapping[Id, object], class_id: Id, name: str) -> None:
    if text_of and not any(type(key) is type(class_id) for key in text_of):
        raise TypeError(
            f"{name} has keys like {next(iter(text_of))!r} but the class ids are like "
            f"{class_id!r}; it must map each id to its text"
        )


def check_order_is_fixed(is_fixed: bool, labels: Labels | None, name: str) -> None:
    """Refuse names or groups in matrix order while that order can still change."""
    if is_in_order(labels) and not is_fixed:
        raise ValueError(
            f"{name} must be a mapping from id, because the classes were not "
            "declared and their order can still shift"
        )


def is_in_order(labels: object) -> bool:
    """Tell names or groups given in matrix order from those given by id."""
    return labels is not None and not isinstance(labels, Mapping)


def listed(labels: Any, name: str) -> list[Any]:
    """Return names or groups that were given in matrix order."""
    if isinstance(labels, str | bytes | Set) or not isinstance(labels, Iterable):
        raise TypeError(
            f"{name} must be a list or a mapping, not a {type(labels).__name__}"
        )
    _check_length(labels)
    values = list(labels)
    series: Any = labels
    if is_pandas(series, "Series") and list(series.index) != list(range(len(values))):
        raise TypeError(
            f"{name} is a Series whose index may or may not be the class ids; "
            "pass .to_dict() if it is, or .tolist() for matrix order"
        )
    return values


def _check_length(values: object) -> None:
    """Refuse a huge range before it is unrolled."""
    if isinstance(values, Sized) and getattr(values, "ndim", 1) > 0:
        check_class_count(len(values))


def _by_id(labels: Labels | None, ids: Sequence[Id], name: str) -> dict[Id, str]:
    if labels is None:
        return {}
    if isinstance(labels, Mapping):
        text_of = {as_id(key, f"a key of {name}"): labels[key] for key in labels}
        if ids:
            _check_key_type(text_of, ids[0], name)
    else:
        values = listed(labels, name)
        check_order_is_fixed(bool(ids or not values), labels, name)
        if len(values) != len(ids):
            raise ValueError(
                f"{name} has {len(values)} entries for {len(ids)} classes; "
                "give one for each class, or a mapping from id"
            )
        text_of = dict(zip(ids, values, strict=True))
    return {
        key: str(as_id(text, f"each entry of {name}"))
        for key, text in text_of.items()
        if text is not None
    }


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
    >>> ecm.infer_classes([1, 1, 0, 0, 2, 2], [83, 83, 97, 97, 80, 80])
    [97, 83, 80]
    """
    refuse_shuffled_rows(local_labels=local_labels, global_labels=global_labels)
    local = as_integers(as_array(local_labels, "local_labels"), "local_labels")
    ids = as_ids(global_labels, "global_labels")
    if local.shape != ids.shape or local.ndim not in (1, 2) or not local.size:
        raise ValueError(
            "local_labels and global_labels must share a non-empty shape (n,) or "
            f"(B, n), but have {local.shape} and {ids.shape}"
        )
    if local.ndim == 1:
        return _class_list(local, ids)
    return list(map(_class_list, local, ids))


def _class_list(local_labels: Array, global_labels: Array) -> list[Id]:
    local, ids = local_labels.tolist(), global_labels.tolist()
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
