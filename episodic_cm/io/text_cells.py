"""Split a text into lines of cells, and read cells as counts.

The text may be delimited, a Markdown table, or an array as print() writes it.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.limits import MAX_COUNT, MAX_DENSE_CLASSES, check_total
from episodic_cm.inputs.count_tables import (
    FOR_RECORDS,
    MARGIN,
)

_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# The "[[1" of a printed array, alone or after "array(", "cm =" or "Matrix:".
_OPENING = re.compile(r"(?:^|[(:=\[]) *(\[)\s*\[ *[-\d]", re.MULTILINE)
_ROW_OF_COUNTS = re.compile(r"(?:^|[,; \t])\d+[,; \t]+\d+[,; \t\r]*$", re.MULTILINE)
_CLOSING = re.compile(r"\]\s*\]")
_ROW = re.compile(r"\[([^\[\]]*)\]")
_MARKDOWN_RULE = re.compile(r"^(?=.*\|)(?=.*-)[-:| \t]+$")
_EMPHASIS = re.compile(r"^(\*{1,3}|__|`)(.+)\1$")
_ESCAPED = re.compile(r"\\([^\w\s]|_)")
# Loose on purpose: "1,234" and "-3" are bad counts, to be refused, and not names.
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?%?")
# Room for titles, a header, labels and totals around the largest matrix.
_MAX_CELLS, _MAX_LINES = MAX_DENSE_CLASSES + 2, 2 * MAX_DENSE_CLASSES
TOO_LARGE = f"a log holds at most {MAX_DENSE_CLASSES:,} classes"
LAYOUTS = (
    "we read a square of counts, with class names above it, to its left, both or "
    f"neither, and the print() of a whole array; {FOR_RECORDS}"
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_ROUND_THOUSAND = re.compile(r"[1-9]\d{0,2}\.000")
_COUNT_WITH_POINTS = re.compile(r"0|[1-9]\d{0,2}(\.\d{3})*")


class _FractionError(ValueError):
    """A cell is no whole number. Only the whole table can tell why."""


class Line(NamedTuple):
    """The cells of one line, and its number in the file."""

    number: int
    cells: list[str]

    def without_first(self, count: int = 1) -> "Line":
        """Return the line without its first cells."""
        return Line(self.number, self.cells[count:])


def is_markdown(text: str) -> bool:
    """Tell whether a text has the rule that stands under a Markdown table's header."""
    return "|" in text and any(map(_MARKDOWN_RULE.match, text.splitlines()))


def markdown_as_tabs(text: str) -> str:
    """Return the rows of Markdown tables as tab-separated text, on the same lines."""
    rows = []
    for line in text.splitlines():
        is_row = "|" in line and not _MARKDOWN_RULE.match(line)
        inner = line.strip().removeprefix("|").removesuffix("|") if is_row else ""
        cells = (cell.strip() for cell in re.split(r"(?<!\\)\|", inner))
        bare = (_EMPHASIS.sub(r"\2", cell) for cell in cells)
        rows.append([_ESCAPED.sub(r"\1", cell) for cell in bare])
    table = io.StringIO()
    csv.writer(table, delimiter="\t").writerows(rows)
    return table.getvalue()


def printed_rows(text: str) -> list[Line] | None:
    """Return the rows of a printed array, or None if the text has none."""
    if "[" not in text:
        return None
    text = _COMMENT.sub("", text)
    if not (opening := _OPENING.search(text)):
        return None
    start = opening.start(1)
    line = text.count("\n", 0, start) + 1
    if not (closing := _CLOSING.search(text, start)):
        raise ValueError(f"the array that starts on line {line} is cut off")
    _refuse_other_content(before=text[:start], after=text[closing.end() :])
    return _bracketed_rows(text[start + 1 : closing.start() + 1], line)


def _refuse_other_content(before: str, after: str) -> None:
    """Refuse what stands around a printed array, unless it is a mere title or note."""
    if "{" in before and "}" in after:
        raise ValueError(
            "it is JSON or a dict, which holds more than the matrix; read it yourself, "
            "and pass its counts and names to ConfusionMatrix"
        )
    around = f"{before}\n{after}"
    if _OPENING.search(around) or len(_ROW_OF_COUNTS.findall(around)) > 1:
        raise ValueError("it holds two tables or more; keep one in each file")


def _bracketed_rows(block: str, line: int) -> list[Line]:
    """Split what is within an array's outer brackets, which open on some line."""
    if "..." in block:
        raise ValueError(
            f"print() left rows and columns out of the array on line {line}; "
            "save the matrix again, with np.savetxt"
        )
    if stray := _ROW.sub("", block).strip(", \t\r\n"):
        raise ValueError(
            f"the array on line {line} has {stray[:40]!r} between its rows"
        )
    rows, done = [], 0
    for row in _ROW.finditer(block):
        line += block.count("\n", done, row.start())
        done = row.start()
        rows.append(Line(line, row[1].replace(",", " ").split()))
    return rows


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
    # The end of the text is enough to tell, and is past any titles.
    end = text.rstrip("\r\n\t;, ")[-20_000:]
    last_lines = re.split("[\r\n]+", end)[-50:]
    rows = [line for line in last_lines if not re.match(r"\s*#(\s|$)", line)]

    def numbers_found(delimiter: str) -> int:
        separator = None if delimiter == " " else delimiter
        cells = (cell for row in rows for cell in row.split(separator))
        return sum(is_number(cell.strip(' "')) for cell in cells)

    candidates = [each for each in "\t;," if each in text]
    return max([*candidates, " "], key=numbers_found)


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
    # Leave out what may be a label or a total, so that no table is refused wrongly.
    if len(first) != len(row) or not all(map(is_number, first)):
        row = row[1:]
    totals = 1 if MARGIN.fullmatch(first[-1]) else 0
    if sum(map(is_number, row)) - totals > MAX_DENSE_CLASSES:
        raise ValueError(TOO_LARGE)


def _nonempty_lines(text: str, delimiter: str) -> Iterator[Line]:
    if delimiter == " ":
        text = text.replace("\t", " ")
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        # An apostrophe guards a name, with any blanks that it has.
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
    return [line.without_first(indent) for line in lines if len(line.cells) > indent]


def read_counts(rows: list[Line], spare_columns: int = 0) -> Array:
    """Return rows of counts as an int64 matrix, or name the line that is wrong."""
    width = usual_width(rows)
    if max(len(rows), width - spare_columns) > MAX_DENSE_CLASSES:
        raise ValueError(TOO_LARGE)
    _refuse_grouped_digits(rows)
    block = []
    for line, cells in rows:
        try:
            block.append(np.fromiter(map(_count, cells), np.int64))
        except _FractionError as error:
            advice = _advice_on_fractions(rows, spare_columns)
            raise ValueError(f"line {line} {error}; {advice}") from None
        except ValueError as error:
            raise ValueError(f"line {line} {error}") from None
        if len(cells) != width:
            raise ValueError(
                f"line {line} is {'short' if len(cells) < width else 'long'}: "
                f"it has {len(cells)} counts where others have {width}"
            )
    counts = np.array(block, np.int64).reshape(len(rows), width)
    check_total(counts, "the log")
    return counts


def read_labelled_counts(
    rows: list[Line], spare_columns: int = 0
) -> tuple[Array, list[str]]:
    """Return the counts after the first cell of each row, and those cells."""
    for line, cells in rows:
        if not cells[0]:
            raise ValueError(f"line {line} has an empty cell for its class")
    counts = read_counts([row.without_first() for row in rows], spare_columns)
    return counts, [row.cells[0] for row in rows]


def _refuse_grouped_digits(rows: list[Line]) -> None:
    """Refuse 2.000 beside plain integers: much of the world means 2000 by it."""
    distinct = set().union(*(row.cells for row in rows))
    doubtful = set(filter(_ROUND_THOUSAND.fullmatch, distinct))
    if doubtful and any("." not in cell for cell in distinct):
        line, cell = next((n, c) for n, cells in rows for c in cells if c in doubtful)
        raise ValueError(
            f"line {line} holds {cell}, which may be {cell[:-4]} or {cell[:-4]}000; "
            "write counts without thousands separators"
        )


def _advice_on_fractions(rows: list[Line], spare_columns: int) -> str:
    """Name a cause of fractions only if the whole table bears it out."""
    if _is_normalised(rows, spare_columns):
        return "it has rates, not counts, so save the matrix before normalising it"
    if all(_COUNT_WITH_POINTS.fullmatch(cell) for row in rows for cell in row.cells):
        return "if its points set thousands apart, write the counts without them"
    return LAYOUTS


def _is_normalised(rows: list[Line], spare_columns: int) -> bool:
    """Tell whether a square sums to 1 or 100: in each row, each column, or in all."""
    try:
        rates = np.array([row.cells for row in rows], float)
    except ValueError:  # it has words, or rows of unequal length
        return False
    if not 0 <= rates.shape[1] - len(rows) <= spare_columns or (rates > 100).any():
        return False
    rates = np.where(rates > 0, rates, 0)  # a class without queries may have NaN
    return any(
        np.allclose(sums[sums > 0], whole, rtol=0.05)  # the rates may be rounded
        for sums in (rates.sum(axis=1), rates.sum(axis=0), rates.sum(keepdims=True))
        for whole in (1, 100)
        if sums.any()
    )


@lru_cache(maxsize=4096)  # a large matrix repeats a few cells, mostly "0"
def _count(cell: str) -> int:
    if not cell:
        raise ValueError("has an empty cell, which may be a zero or a lost count")
    if not _PLAIN_NUMBER.fullmatch(cell):
        raise ValueError(f"holds {cell[:40]!r}, which is not a plain count; {LAYOUTS}")
    value = Decimal(cell)  # float would round above 2**53
    if value < 0:
        raise ValueError(f"has a negative count, {cell}")
    if value > MAX_COUNT:
        raise ValueError(f"holds {cell[:40]}, which is too large for int64")
    if value != int(value):
        raise _FractionError(f"holds {cell[:40]}, which is no whole number")
    if value and int(value.as_tuple().exponent) > 0:  # 1.2e+03 may have been 1234
        raise ValueError(
            f"holds {cell}, which has lost digits, as print() drops them; "
            "save the matrix again, with np.savetxt(path, matrix, fmt='%d')"
        )
    return int(value)
