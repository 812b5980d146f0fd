"""Which classes there are, in which order, and what they are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from episodic_cm.core.arrays import Id, as_id, as_ids, as_int
from episodic_cm.core.limits import check_class_count

Labels: TypeAlias = Iterable[str | int | None] | Mapping[Any, str | int | None]


@dataclass(frozen=True)
class Classes:
    """Class ids in matrix order, with names and groups.

    Names and groups are kept by id, so that no reordering can detach them.
    Undeclared `ids` are those seen so far, sorted.
    """

    ids: tuple[Id, ...] = ()
    declared: bool = False
    name_of: Mapping[Id, str] = field(default_factory=dict)
    group_of: Mapping[Id, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def position_of(self) -> dict[Id, int]:
        """The row and column of each id."""
        return {class_id: position for position, class_id in enumerate(self.ids)}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Names in matrix order."""
        return tuple(self.name_of.get(class_id, str(class_id)) for class_id in self.ids)

    @cached_property
    def distinct_names(self) -> tuple[str, ...]:
        """Names in matrix order, with the id after those that repeat."""
        uses = Counter(self.names)
        return tuple(
            name if uses[name] == 1 else f"{name} ({class_id})"
            for name, class_id in zip(self.names, self.ids, strict=True)
        )

    @cached_property
    def groups(self) -> tuple[str | None, ...] | None:
        """Groups in matrix order, or None if no group was given."""
        return tuple(map(self.group_of.get, self.ids)) if self.group_of else None

    def positions(self, ids: Iterable[Id], name: str) -> list[int]:
        """Look ids up, refusing unknown ones."""
        try:
            return [self.position_of[class_id] for class_id in ids]
        except KeyError as error:
            raise ValueError(
                f"{name} holds {error.args[0]!r}, which is not among the class ids "
                f"{preview(self.ids)}; check the ids, or declare them with class_ids="
            ) from None

    def with_names(self, names: Labels | None) -> Classes:
        """Return a copy with other names."""
        given = _by_id(names, self.ids, "class_names")
        # A default name is no claim, so it cannot clash in a merge.
        return replace(self, name_of={i: n for i, n in given.items() if n != str(i)})

    def with_groups(self, groups: Labels | None) -> Classes:
        """Return a copy with other groups."""
        return replace(self, group_of=_by_id(groups, self.ids, "class_groups"))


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
        if isinstance(class_ids, range):  # refuse before it becomes an array
            check_class_count(len(class_ids))
        ids = id_list(class_ids, "class_ids")
        if num_classes not in (None, len(ids)):
            raise ValueError(
                f"num_classes is {num_classes} but class_ids has {len(ids)} ids; "
                "give only class_ids"
            )
    elif num_classes is not None:
        ids = list(range(num_classes))
    elif _is_sequence(class_names):
        class_names = _in_order(class_names, "class_names")
        ids = id_list(range(len(class_names)), "class_names")
    else:
        ids = []
    check_class_count(len(ids))
    classes = Classes(tuple(ids), declared=bool(ids))
    return classes.with_names(class_names).with_groups(class_groups)


def id_list(values: object, name: str) -> list[Id]:
    """Return a flat, non-empty list of distinct ids."""
    array = as_ids(values, name)
    if array.ndim != 1 or not array.size:
        hint = "; add_episodes takes a meta-batch" if name == "episode_classes" else ""
        raise ValueError(
            f"{name} must be a flat, non-empty list, but has shape {array.shape}{hint}"
        )
    ids: list[Id] = array.tolist()
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise ValueError(
            f"{name} repeats the id {repeated!r}; list each class once "
            "(infer_classes makes the list from per-sample labels)"
        )
    return ids


def _is_sequence(labels: object) -> bool:
    """Tell names or groups given in matrix order from those given by id."""
    return labels is not None and not isinstance(labels, Mapping)


def preview(ids: Sequence[Id]) -> str:
    """Show a list of ids briefly, for a message."""
    shown = list(map(repr, ids[:8]))
    if len(ids) > 8:
        shown = [*shown[:3], "...", repr(ids[-1])]
    return f"[{', '.join(shown)}]"


def _by_id(labels: Labels | None, ids: Sequence[Id], name: str) -> dict[Id, str]:
    if labels is None:
        return {}
    if isinstance(labels, Mapping):
        keys = [as_id(key, f"a key of {name}") for key in labels]
        values = list(labels.values())
        if ids and keys and type(ids[0]) not in set(map(type, keys)):
            raise TypeError(
                f"{name} has keys like {keys[0]!r} but the class ids are like "
                f"{ids[0]!r}; it must map each id to its text"
            )
    else:
        keys, values = list(ids), _in_order(labels, name)
        if values and not keys:
            raise ValueError(
                f"{name} must be a mapping from id, because the classes were not "
                "declared and their order can still shift"
            )
        if len(values) != len(keys):
            raise ValueError(
                f"{name} has {len(values)} entries for {len(keys)} classes; "
                "give one for each class, or a mapping from id"
            )
    return {
        key: str(as_id(value, f"each entry of {name}"))
        for key, value in zip(keys, values, strict=True)
        if value is not None
    }


def _in_order(labels: Any, name: str) -> list[Any]:
    if isinstance(labels, str | bytes | Set) or not isinstance(labels, Iterable):
        raise TypeError(
            f"{name} must be a list or a mapping, not a {type(labels).__name__}"
        )
    values = list(labels)
    keys = getattr(labels, "keys", None)  # a pandas Series is both
    if keys and list(keys()) != list(range(len(values))):
        raise TypeError(
            f"{name} is a Series whose index may or may not be the class ids; "
            "pass .to_dict() if it is, or .tolist() for matrix order"
        )
    return values
