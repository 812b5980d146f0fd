"""The parts of a report, in a form that can become text or HTML."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from episodic_cm.core import Id
from episodic_cm.core.classes import Classes
from episodic_cm.core.text import level, one_line, percent, scope_text
from episodic_cm.report.cautions import Caution

_LIMITS = {
    "episodes": "An interval over episodes holds for this test set, not for new "
    "samples or classes.",
    "samples": "An interval over samples holds for new ones of these classes, if they "
    "are independent.",
    "subjects": "An interval over subjects holds for new subjects of these classes.",
}
_LONGEST_NAME = 100  # in a sentence, where more could pass the width of a terminal
_LIST_WIDTH, _LIST_LENGTH = 44, 12


class Section(NamedTuple):
    """A heading, then labelled facts, a table and a note. All are plain text."""

    heading: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()  # the first row names the columns
    align: str = ""  # "<" or ">" for each column
    note: str = ""  # a terminal keeps its line breaks
    # The rest is for HTML only, whose reader may never have seen the library.
    explanation: str = ""
    links: Sequence[tuple[int, ...]] = ()  # each row's class or cell, by position
    shown: int = 0  # the rows that a page shows until asked for more; 0 for all
    in_all: int = 0  # the rows that there are, if the table may hold only the first
    optional: Sequence[str] = ()  # the columns that a narrow page leaves out
    highest_first: Sequence[str] = ()  # the columns that a first click sorts downwards

    @classmethod
    def of_columns(
        cls, columns: dict[str, list[str]], words: int, **rest: Any
    ) -> "Section":
        """Make a table, whose first columns hold words and the others numbers."""
        table = [list(columns), *zip(*columns.values(), strict=True)]
        return cls(
            table=table, align="<" * words + ">" * (len(columns) - words), **rest
        )


class Naming(NamedTuple):
    """How a report shows users' text, and who reads it."""

    classes: Classes
    is_html: bool  # which has room for all text, unlike a terminal
    advises: bool = True  # a page's reader has no use for advice on how to call us

    def of(self, class_id: Id) -> str:
        """Return the name of a class, which no other class has."""
        return self.classes.distinct_names[self.classes.position_of[class_id]]

    def link(self, *class_ids: Id) -> tuple[int, ...]:
        """Return the link to a class, or to the cell of two."""
        return tuple(map(self.classes.position_of.__getitem__, class_ids))

    def fit(self, text: str, width: int = _LONGEST_NAME) -> str:
        """Return users' text for a sentence. A terminal has room for some columns."""
        return text if self.is_html else one_line(text, width)

    def advice(self, text: str) -> str:
        """Return a sentence for the author, to follow another, or nothing."""
        return f" {text}" if self.advises and text else ""

    def facts(self, cautions: list[Caution]) -> list[tuple[str, str]]:
        """Return some cautions as the facts of a section."""
        return [(label, text + self.advice(advice)) for label, text, advice in cautions]

    def listed(self, class_ids: list[Id]) -> str:
        """List the first of some classes, and as many more as fit."""
        first, *others = map(self.of, class_ids[:_LIST_LENGTH])
        shown = [self.fit(first)]
        for name in others:
            longer = ", ".join([*shown, name])
            if self.fit(longer, _LIST_WIDTH) != longer:
                break
            shown.append(name)
        return ", ".join(shown if len(shown) == len(class_ids) else [*shown, "…"])


def interval_text(low: float | None, high: float | None, digits: int = 1) -> str:
    """Write the interval of a rate, or say that there is none."""
    if low is None or high is None or math.isnan(low):
        return "too few data"
    return f"{percent(max(low, 0), digits)} to {percent(min(high, 1), digits)}"


def interval_heading(
    over: str, units: int, names: Naming, confidence: float = 0.95
) -> str:
    """Name a column of intervals of single classes, or of pairs.

    A page's reader would take the whole run's count for that of each class.
    """
    has_count = names.advises or over == "trainings"
    scope = scope_text(over, units) if has_count else f"over {over}"
    return f"{level(confidence)} {scope}"


def scope_note(over: str, with_these_supports: bool) -> str:
    """Say how far the intervals reach."""
    if with_these_supports:
        return f"{_LIMITS[over]} It holds with these supports, and not for new ones."
    return _LIMITS[over]
