"""Which classes there are, in which order, and what they are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from episodic_cm.core.text import one_line, preview, printable
from episodic_cm.core.types import Array, Id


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
        looks = [" ".join(printable(name).split()) for name in self.names]
        uses = Counter(looks)
        return tuple(
            name if uses[look] == 1 else f"{name} ({class_id!r})"
            for name, look, class_id in zip(self.names, looks, self.ids, strict=True)
        )

    @cached_property
    def groups(self) -> tuple[str | None, ...] | None:
        """Groups in matrix order, or None if no group was given."""
        return tuple(map(self.group_of.get, self.ids)) if self.group_of else None

    def positions(self, ids: Iterable[Id], name: str) -> Array:
        """Look ids up, refusing unknown ones."""
        try:
            return np.fromiter(map(self.position_of.__getitem__, ids), np.int64)
        except KeyError as error:
            raise ValueError(
                f"{name} holds {error.args[0]!r}, which is not among the class ids "
                f"{preview(self.ids)}; check the ids, or declare them with class_ids="
            ) from None

    def short_name(self, class_id: Id, width: int) -> str:
        """Return a name on one line, wider only if it could be another class's."""
        name = printable(self.distinct_names[self.position_of[class_id]])
        for short in one_line(name, width), one_line(name, 3 * width):
            head, _, tail = short.partition("…")
            others = (
                other for other in self.distinct_names if printable(other) != name
            )
            if short == name or not any(
                o.startswith(head) and o.endswith(tail) for o in map(printable, others)
            ):
                return short
        return f"{short} ({class_id!r})"
