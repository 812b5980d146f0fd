"""Split the text of a table into lines of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from episodic_cm.core.limits import MAX_DENSE_CLASSES
from episodic_cm.inputs.vocabulary import MARGIN

# Loose on purpose: "1,234" and "-3" are bad counts, to be refused, and not names.
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?%?")
# Room for titles, a header, labels and totals around the largest matrix.
_MAX_CELLS, _MAX_LINES = MAX_DENSE_CLASSES + 2, 2 * MAX_DENSE_CLASSES
TOO_LARGE = f"a log holds at most {MAX_DENSE_CLASSES:,} classes"


class Line(NamedTuple):
    """The cells of one line, and its number in the file."""

    number: int
    cells: list[str]


def is_number(cell: str) -> bool:
    """Tell what was meant as a number from a name."""
    return _NUMBER.fullmatch(cell) is not None


def usual_width(lines: list[Line]) -> int:
    """Return the most common number of cells, the larger on a tie."""
    widths = Counter(len(line.cells) for line in lines)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_delimiter(text: str) -> str:
    """Return the delimiter, where " " stands for any run of blanks."""
    # Names may hold any delimiter, but only the right one sets the counts apart.
    last_lines = re.split("[\r\n]+", text.rstrip("\r\n\t;, ")[-20_000:])[-50:]
    rows = [line for line in last_lines if not re.match(r"\s*#(\s|$)", line)]

    def numbers_found(delimiter: str) -> int:
        cells = (
            cell for row in rows for cell in row.split(delimiter.strip(" ") or None)
        )
        return sum(is_number(cell.strip(' "')) for cell in cells)

    return max([each for each in "\t;," if each in text] + [" "], key=numbers_found)


def split_lines(text: str, delimiter: str) -> list[Line]:
    """Return the lines, without comments and padding."""
    lines: list[Line] = []
    hashed_names: set[str] = set()
    try:
        for line in _nonempty_lines(text, delimiter):
            # "#a" starts a row, not a comment, if a line above named that class.
            if line.cells[0].startswith("#") and line.cells[0] not in hashed_names:
                continue
            if "#" in "".join(line.cells):
                hashed_names.update(cell for cell in line.cells if cell != "#")
            lines.append(line)
            if len(lines) > _MAX_LINES or sum(map(bool, line.cells)) > _MAX_CELLS:
                raise ValueError(TOO_LARGE)
    except csv.Error as error:
        raise ValueError(str(error)) from None
    return _without_indent(lines)


def refuse_wide_start(start: str) -> None:
    """Refuse a table whose first lines already show too many classes."""
    lines = split_lines(start, find_delimiter(start))[:-1]  # the last may be cut
    wide = [line.cells for line in lines if len(line.cells) >= MAX_DENSE_CLASSES]
    if not wide:
        return
    first, row = wide[0], wide[-1]
    may_have_header = len(first) != len(row) or not all(map(is_number, first))
    may_have_totals = MARGIN.fullmatch(first[-1]) is not None
    counts = sum(map(is_number, row[may_have_header:])) - may_have_totals
    if counts > MAX_DENSE_CLASSES:
        raise ValueError(TOO_LARGE)


def _nonempty_lines(text: str, delimiter: str) -> Iterator[Line]:
    if delimiter == " ":
        text = text.replace("\t", " ")
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [cell if cell[:1] == "'" else cell.strip() for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Line(reader.line_num, cells)


def _without_indent(lines: list[Line]) -> list[Line]:
    """Drop the empty columns that a spreadsheet has left of the table."""
    indents = [
        next(n for n, cell in enumerate(line.cells) if cell)
        for line in lines
        if is_number(line.cells[-1])
    ]
    if not (indent := min(indents, default=0)):
        return lines
    return [Line(number, cells[indent:]) for number, cells in lines if cells[indent:]]
