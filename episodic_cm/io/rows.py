"""Split the text of a table into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from episodic_cm.core.limits import MAX_DENSE_CLASSES

# Loose on purpose: "1,234" and "-3" are bad counts, to be refused, and not names.
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?%?")


class Row(NamedTuple):
    """The cells of one line."""

    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    """Tell what was meant as a number from a name."""
    return _NUMBER.fullmatch(cell) is not None


def usual_width(rows: list[Row]) -> int:
    """Return the most common number of cells, the larger on a tie."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_delimiter(text: str) -> str:
    """Return the delimiter, where " " stands for any run of blanks."""
    # Names may hold any delimiter, but only the right one sets the counts apart.
    return max("\t;, ", key=lambda candidate: _numbers_found(text, candidate))


def split_rows(text: str, delimiter: str) -> list[Row]:
    """Return the rows, without comments and padding."""
    try:
        rows = list(islice(_rows(text, delimiter), 2 * MAX_DENSE_CLASSES))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    if len(rows) == 2 * MAX_DENSE_CLASSES:
        raise ValueError(f"a log holds at most {MAX_DENSE_CLASSES:,} classes")
    return _without_indent(rows)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        text = text.replace("\t", " ")
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [cell if cell[:1] == "'" else cell.strip() for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("#"):
            yield Row(reader.line_num, cells)


def _numbers_found(text: str, delimiter: str) -> int:
    """Count the numbers among the last cells, which are surely not a title."""
    lines = re.split("[\r\n]+", text.rstrip("\r\n\t;, ")[-20_000:])[-50:]
    separator = None if delimiter == " " else delimiter
    return sum(
        is_number(cell.strip(' "'))
        for line in lines
        if not line.lstrip().startswith("#")
        for cell in line.split(separator)
    )


def _without_indent(rows: list[Row]) -> list[Row]:
    """Drop the empty columns that a spreadsheet has left of the table."""
    indents = [
        next(n for n, cell in enumerate(row.cells) if cell)
        for row in rows
        if is_number(row.cells[-1])
    ]
    indent = min(indents, default=0)
    kept = (Row(row.line, row.cells[indent:]) for row in rows) if indent else rows
    return [row for row in kept if row.cells]
