"""Sections as text for a terminal: at most one screen, with names as whole as fit."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from episodic_cm.core.text import display_width, one_line, printable
from episodic_cm.report.sections import Section

_SCREEN_LINES = 32
_FEWEST_ROWS = 3  # of a table, however many cautions need room
_PROSE_WIDTH, _TABLE_WIDTH = 88, 120
_NARROWEST_NAME = 12
_LABEL_WIDTH = 10
_GAP = "  "  # before each column


def render(sections: Sequence[Section], *, cut_names: bool = True) -> str:
    """Return the sections, a blank line apart."""
    return "\n\n".join("\n".join(_lines(section, cut_names)) for section in sections)


def fit_to_screen(
    sections: Sequence[Section], fewest: int = _FEWEST_ROWS
) -> list[Section]:
    """Drop the last rows of the longest tables, until the text fits one screen."""
    fitted = list(sections)
    for _ in range(len(render(fitted).splitlines()) - _SCREEN_LINES):
        # Of two tables that are equally long, the later one gives way.
        longest = max(range(len(fitted)), key=lambda at: (len(fitted[at].table), at))
        table = fitted[longest].table
        if len(table) - 1 > fewest:
            fitted[longest] = fitted[longest]._replace(table=table[:-1])
    return fitted


def _lines(section: Section, cut_names: bool) -> Iterator[str]:
    yield from _prose(section.heading)
    for label, fact in section.facts:
        yield from _prose(fact, opening=f"{_GAP}{label:{_LABEL_WIDTH}}")
    table = [list(map(printable, row)) for row in section.table]
    if table and cut_names:
        table = _within_width(table, section.align)
    widths = _column_widths(table)
    for row in table:
        yield (_GAP + _GAP.join(map(_padded, row, widths, section.align))).rstrip()
    for paragraph in section.note.split("\n"):
        yield from _prose(paragraph, opening=_GAP if section.heading else "")


def _prose(text: str, opening: str = "") -> list[str]:
    """Wrap a text. It breaks only at spaces, so a name like ViT-B/16 stays whole."""
    return textwrap.wrap(
        text,
        _PROSE_WIDTH,
        initial_indent=opening,
        subsequent_indent=" " * len(opening),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _column_widths(table: list[list[str]]) -> list[int]:
    return [max(map(display_width, column)) for column in zip(*table, strict=True)]


def _within_width(table: list[list[str]], align: str) -> list[list[str]]:
    """Cut the longest names and headings, as little as it takes to fit a line."""
    widths = _column_widths(table)
    room = _TABLE_WIDTH - len(_GAP) * len(widths)
    limit = min(max(widths), room)
    while limit > _NARROWEST_NAME and sum(min(each, limit) for each in widths) > room:
        limit -= 1
    header, *body = table
    names = [row[at] for row in body for at, side in enumerate(align) if side == "<"]
    short = _cut_apart({*header, *names}, limit)
    return [[short.get(cell, cell) for cell in row] for row in table]


def _cut_apart(names: set[str], width: int) -> dict[str, str]:
    """Cut names to a width, but never so that two of them print alike."""
    by_look = defaultdict(list)
    for name in names:
        by_look[one_line(name, width)].append(name)
    short: dict[str, str] = {}
    for look, alike in by_look.items():
        looks = [look]
        if len(alike) > 1:
            # Start shortly before the place where they differ.
            shared = os.path.commonprefix(alike)  # noqa: RUF071 (these are not paths)
            start = max(len(shared) - width // 4, 0)
            looks = [one_line(f"…{name[start:]}", width) for name in alike]
        are_distinct = len(set(looks)) == len(alike)
        short.update(zip(alike, looks if are_distinct else alike, strict=True))
    return short


def _padded(cell: str, width: int, align: str) -> str:
    padding = " " * (width - display_width(cell))
    return cell + padding if align == "<" else padding + cell
