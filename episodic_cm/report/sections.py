"""The parts of a report, in a form that can become text or HTML, and that text."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from episodic_cm.core import Id
from episodic_cm.core.classes import Classes
from episodic_cm.core.text import display_width, level, one_line, percent, scope_text
from episodic_cm.report.cautions import Caution

_LIMITS = {
    "episodes": "An interval over episodes holds for this test set, not for new "
    "samples or classes.",
    "samples": "An interval over samples holds for new ones of these classes, if they "
    "are independent.",
    "subjects": "An interval over subjects holds for new subjects of these classes.",
}
_WIDTH = 88
_LABEL_WIDTH = 10


class Section(NamedTuple):
    """A heading, then labelled facts, a table and a note. All are plain text."""

    heading: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()  # the first row names the columns
    align: str = ""  # "<" or ">" for each column
    note: str = ""
    # The rest is for HTML only, whose reader may never have seen the library.
    explanation: str = ""
    links: Sequence[tuple[int, ...]] = ()  # each row's class or cell, by position
    shown: int = 0  # the rows that a page shows until asked for more; 0 for all
    optional: Sequence[str] = ()  # the columns that a narrow page leaves out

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
    """Users' text as a report shows it: whole, or cut to fit a terminal."""

    classes: Classes
    whole: bool
    advises: bool = True  # a page's reader has no use for advice on how to call us

    def of(self, class_id: Id) -> str:
        """Return the name of a class, which no other class has."""
        names = self.classes.distinct_names if self.whole else self.classes.short_names
        return names[self.classes.position_of[class_id]]

    def link(self, *class_ids: Id) -> tuple[int, ...]:
        """Return the link to a class, or to the cell of two."""
        return tuple(map(self.classes.position_of.__getitem__, class_ids))

    def fit(self, text: str, width: int) -> str:
        """Return any other text, of which a terminal has room for some columns."""
        return text if self.whole else one_line(text, width)

    def advice(self, text: str) -> str:
        """Return a sentence for the author, to follow another, or nothing."""
        return f" {text}" if self.advises and text else ""

    def facts(self, cautions: list[Caution]) -> list[tuple[str, str]]:
        """Return some cautions as the facts of a section."""
        return [(label, text + self.advice(advice)) for label, text, advice in cautions]

    def listed(self, class_ids: list[Id], width: int) -> str:
        """List as many classes as fit, and at most a dozen."""
        for shown in range(min(len(class_ids), 12), 0, -1):
            names = list(map(self.of, class_ids[:shown]))
            text = ", ".join([*names, "…"] if shown < len(class_ids) else names)
            if self.fit(text, width) == text:
                break
        return text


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
    scope = (
        scope_text(over, units)
        if names.advises or over == "trainings"
        else f"over {over}"
    )
    return f"{level(confidence)} {scope}"


def scope_note(over: str, with_these_supports: bool) -> str:
    """Say how far the intervals reach."""
    if with_these_supports:
        return f"{_LIMITS[over]} It holds with these supports, and not for new ones."
    return _LIMITS[over]


def render(sections: list[Section]) -> str:
    """Return the sections, a blank line apart."""
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def _lines(section: Section) -> Iterator[str]:
    if section.heading:
        yield textwrap.fill(section.heading, _WIDTH)
    for label, fact in section.facts:
        yield textwrap.fill(
            fact,
            _WIDTH,
            initial_indent=f"  {label:{_LABEL_WIDTH}}",
            subsequent_indent=" " * (2 + _LABEL_WIDTH),
        )
    widths = [max(map(display_width, c)) for c in zip(*section.table, strict=True)]
    for row in section.table:
        cells = map(_padded, row, widths, section.align)
        yield ("  " + "  ".join(cells)).rstrip()
    indent = "  " if section.heading else ""
    yield from textwrap.wrap(
        section.note, _WIDTH, initial_indent=indent, subsequent_indent=indent
    )


def _padded(cell: str, width: int, align: str) -> str:
    padding = " " * (width - display_width(cell))
    return cell + padding if align == "<" else padding + cell
