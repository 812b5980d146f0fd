"""Sections as text for a terminal."""

import textwrap
from collections.abc import Iterator

from episodic_cm.core.text import display_width
from episodic_cm.report.section import Section

_WIDTH = 88
_LABEL_WIDTH = 10


def render(sections: list[Section]) -> str:
    """Return the sections, a blank line apart."""
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def _lines(section: Section) -> Iterator[str]:
    if section.heading:
        yield section.heading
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
