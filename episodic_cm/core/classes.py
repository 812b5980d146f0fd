"""Which classes there are, in which order, and what they are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from episodic_cm.core import Id, Positions
from episodic_cm.core.text import preview, printable

NO_ANSWER = "no answer"
PADDING = -100  # the label by which PyTorch and Hugging Face mark what does not count
FOR_PADDING = f"if it marks padding, as in PyTorch, set ignore_index={PADDING}"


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
    def are_numbered(self) -> bool:
        """Whether the declared ids are 0..N-1, so that each is its own position."""
        return self.declared and self.ids == tuple(range(len(self)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Names in matrix order."""
        return tuple(self.name_of.get(class_id, str(class_id)) for class_id in self.ids)

    @cached_property
    def distinct_names(self) -> tuple[str, ...]:
        """Names in matrix order, with the id after those that repeat."""
        names = list(self.names)
        for at in _repeated(names):
            names[at] += f" ({self.ids[at]!r})"
        return tuple(names)

    @cached_property
    def groups(self) -> tuple[str | None, ...] | None:
        """Groups in matrix order, or None if no group was given."""
        return tuple(map(self.group_of.get, self.ids)) if self.group_of else None

    def positions(self, ids: Collection[Id], name: str) -> Positions:
        """Look ids up, refusing unknown ones."""
        try:
            return np.fromiter(map(self.position_of.__getitem__, ids), np.int64)
        except KeyError:
            # The same one, in whatever order the ids came.
            stray = min(set(ids).difference(self.position_of), key=str)
            remedy = "check the ids, or declare them with class_ids="
            if stray == PADDING:
                remedy = FOR_PADDING
            raise ValueError(
                f"{name} holds {stray!r}, which is not among the class ids "
                f"{preview(self.ids)}; {remedy}"
            ) from None

    def find(self, wanted: Sequence[Id], name: str) -> Positions:
        """Look up ids or else names. A name that several classes share needs its id."""
        if not set(wanted) <= self.position_of.keys():
            id_of: dict[Id, Id] = dict(zip(self.distinct_names, self.ids, strict=True))
            for shared in set(wanted).intersection(self.names).difference(id_of):
                raise ValueError(
                    f"several classes are called {shared!r}; give their ids"
                )
            ids = [i if i in self.position_of else id_of.get(i, i) for i in wanted]
            wanted = list(dict.fromkeys(ids))
        return self.positions(wanted, name)


def refuse_padding(true_ids: Container[Id], known: Container[Id], name: str) -> None:
    """Refuse PyTorch's padding among true labels, where it would become a class."""
    if PADDING not in known and PADDING in true_ids:
        raise ValueError(
            f"{name} holds {PADDING}; {FOR_PADDING}. If it is a real class, declare it "
            "with class_ids="
        )


def check_no_answer(no_answer: Id | None, class_ids: Container[Id]) -> None:
    """Refuse a value that would stand both for a class and for no answer."""
    if no_answer is not None and no_answer in class_ids:
        raise ValueError(
            f"no_answer={no_answer!r} is also a class id; choose a value that is none"
        )


def _repeated(names: Sequence[str]) -> list[int]:
    """Return the positions of the names that look like another."""
    looks = [" ".join(printable(name).split()) for name in names]
    uses = Counter(looks)
    return [position for position, look in enumerate(looks) if uses[look] > 1]
