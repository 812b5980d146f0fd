"""Find the table of counts in a text, by the rules of docs/files.md."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.limits import MAX_COUNT, MAX_DENSE_CLASSES, check_total
from episodic_cm.inputs.count_tables import (
    FOR_RECORDS,
    MARGIN,
    RECORDS,
    CountTable,
    are_record_fields,
    field_kind,
    numbering,
)
from episodic_cm.io.notes import take_notes

_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_OPENING = re.compile(r"(?:^|[(:=\[]) *(\[)\s*\[ *[-\d]", re.MULTILINE)
_ROW_OF_COUNTS = re.compile(r"(?:^|[,; \t])\d+[,; \t]+\d+[,; \t\r]*$", re.MULTILINE)
_CLOSING = re.compile(r"\]\s*\]")
_ROW = re.compile(r"\[([^\[\]]*)\]")
_JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
_MARKDOWN_RULE = re.compile(r"^(?=.*\|)(?=.*-)[-:| \t]+$")
_EMPHASIS, _ESCAPED = (
    re.compile(r"^(\*{1,3}|__|`)(.+)\1$"),
    re.compile(r"\\([^\w\s]|_)"),
)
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


class Line(NamedTuple):
    """The cells of one line, and its number in the file."""

    number: int
    cells: list[str]


def find_table(text: str) -> CountTable:
    """Return the one table of a text, or say what is wrong with it."""
    text, notes = take_notes(text)
    try:
        return replace(_table_in(text), notes=notes)
    except ValueError:
        # Cells of free text can break a table in any way, which would hide this cause.
        if _starts_with_record_fields(text):
            raise ValueError(RECORDS) from None
        raise


def _starts_with_record_fields(text: str) -> bool:
    """Tell whether one of the first lines names a true and a predicted field."""
    for line in text[:10_000].splitlines()[:5]:
        fields = [field.strip('" ') for field in re.split("[,;\t]", line)]
        if {"true", "pred"} <= set(map(field_kind, fields)):
            return True
    return False


def _table_in(text: str) -> CountTable:
    if printed := printed_rows(text):
        return CountTable(read_counts(printed))
    if _JSON_START.match(text) and text.rstrip().endswith(("}", "]")):
        raise ValueError(
            "it is JSON, and no matrix; read it yourself, and pass its counts to "
            "ConfusionMatrix, or its records to ecm.from_predictions"
        )
    if "|" in text and any(map(_MARKDOWN_RULE.match, text.splitlines())):
        text = _markdown_as_tabs(text)
    delimiter = find_delimiter(text)
    lines = split_lines(text, delimiter)
    # Text alone on its line is a title or a note, wherever it stands.
    wide = [line for line in lines if line.cells[1:] or is_number(line.cells[0])]
    header, body = _header_and_body(wide)
    if header and _has_records(header, body):
        raise ValueError(RECORDS)
    if not body:
        raise ValueError(_no_matrix(lines))
    _refuse_second_table(body)
    if header and _has_index_and_labels(header, body):
        header, *body = (Line(n, cells[1:]) for n, cells in (header, *body))
        lines = [header, *body]
    # Totals often leave their common corner empty.
    if len(body) > 2 and len(body[-1].cells) == len(body[0].cells) - 1:
        _fill_corner_of_totals(header, body[-1])

    if not _has_row_labels(header, body):
        counts = read_counts(body)
        # Between blanks, a line of words is as likely a title as a list of names.
        if not header or delimiter == " " or len(header.cells) != counts.shape[1]:
            return CountTable(counts)
        _refuse_second_header(header, wide)
        return CountTable(counts, None, header.cells, "", _title_above(header, lines))
    counts, labels = read_labelled_counts(body)
    if not header:
        return CountTable(counts, labels)
    corners = len(header.cells) - counts.shape[1]
    if corners not in (0, 1):
        raise ValueError(
            f"line {header.number} names {len(header.cells)} columns for "
            f"{counts.shape[1]}; put names that hold the delimiter in quotes"
        )
    corner = header.cells[0] if corners else ""
    # pandas prints the name of the rows under the header, and that of the columns
    # in the corner. R has the first in the corner, and the second above.
    titles = corner, _title_above(header, lines)
    if lines.index(body[0]) > lines.index(header) + 1:
        titles = _title_above(body[0], lines), corner
    return CountTable(counts, labels, header.cells[corners:], *titles)


def _markdown_as_tabs(text: str) -> str:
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


def _header_and_body(lines: list[Line]) -> tuple[Line | None, list[Line]]:
    """Return the line that may name the columns, and the rows under it."""
    counted = [line for line in lines if _mostly_numbers(line.cells[1:] or line.cells)]
    if not counted:
        return next(
            (line for line in lines if are_record_fields(line.cells, 0)), None
        ), []
    width = usual_width(counted)
    # A title such as "Epoch 80" has a number too, but is short.
    first = next(c for c in counted if len(c.cells) == width or _all_numbers(c.cells))
    last = next(line for line in reversed(lines) if any(map(is_number, line.cells)))
    above = [line for line in lines if line.number < first.number]
    body = [line for line in lines if first.number <= line.number <= last.number]
    if above and _names_rows(above[-1], body):
        return above[-1], body
    if _names_rows(first, body[1:]) or _numbers_columns(first, body[1:]):
        return first, body[1:]
    return (above[-1] if above and len(above[-1].cells) >= width - 1 else None), body


def _names_rows(header: Line, body: list[Line]) -> bool:
    """Tell whether a line lists the classes that start the rows below it."""
    labels = [line.cells[0] for line in body]
    if is_number(header.cells[0]):  # bare numbers could be counts, unless one short
        return header.cells == labels and len(labels) == usual_width(body) - 1
    names = set(header.cells[1:])
    return 2 * len(names & set(labels)) > len(names)


def _numbers_columns(header: Line, body: list[Line]) -> bool:
    """Tell whether a line is 0..N-1 above N rows, which is one row too many."""
    numbers = numbering(len(body))
    return bool(body) and header.cells in (numbers, ["", *numbers])


def _has_row_labels(header: Line | None, body: list[Line]) -> bool:
    labels, numbers = [line.cells[0] for line in body], numbering(len(body))
    if not _mostly_numbers(labels):
        return True
    if header is None or (header.cells == numbers and len(body) == usual_width(body)):
        return False
    pandas_index = not header.cells[0] or (labels == numbers and len(body) > 1)
    return pandas_index or _names_rows(header, body)


def _has_index_and_labels(header: Line, body: list[Line]) -> bool:
    """Tell whether pandas wrote its numbering left of a column of class names."""
    numbers = [line.cells[0] for line in body]
    labels = {cell for line in body for cell in line.cells[1:2]}
    is_numbered = not header.cells[0] and numbers == numbering(len(body))
    return is_numbered and len(body) > 1 and labels == set(header.cells[2:])


def _fill_corner_of_totals(header: Line | None, last: Line) -> None:
    if (
        header
        and MARGIN.fullmatch(header.cells[-1])
        and MARGIN.fullmatch(last.cells[0])
    ):
        [totals] = read_counts([Line(last.number, last.cells[1:])])
        last.cells.append(str(totals.sum()))


def _has_records(header: Line, body: list[Line]) -> bool:
    """Tell fields from a corner beside classes that happen to be called "n" or "y"."""
    names_classes = not {*header.cells[1:]}.isdisjoint(line.cells[0] for line in body)
    return are_record_fields(header.cells, len(body)) and not names_classes


def _refuse_second_table(body: list[Line]) -> None:
    for line in body:
        if not any(map(is_number, line.cells)):
            raise ValueError(
                f"line {line.number} has text between the rows, so it holds two "
                "tables or more; keep one in each file"
            )


def _refuse_second_header(header: Line, lines: list[Line]) -> None:
    for above, line in pairwise(lines):
        if line is header and len(above.cells) == len(header.cells):
            raise ValueError(
                f"lines {above.number} and {header.number} could both name the "
                "classes; keep only the one that does"
            )


def _title_above(line: Line, lines: list[Line]) -> str:
    """Return the text that stands alone on the line before, if any."""
    above = next((a.cells for a, b in pairwise(lines) if b is line), [])
    texts = [cell for cell in above if cell]
    return texts[0] if len(texts) == 1 else ""


def _no_matrix(lines: list[Line]) -> str:
    for number, cells in lines:
        if any(map(is_number, cells)):
            shown = " ".join(cells)[:60]
            return f"line {number} is no row of counts: {shown!r}; {LAYOUTS}"
    return f"there is no matrix in it; {LAYOUTS}"


def _mostly_numbers(cells: list[str]) -> bool:
    """Allow for a bad cell, so that it is reported rather than taken for a name."""
    sample = cells[:20]
    return 2 * sum(map(is_number, sample)) > len(sample)


def _all_numbers(cells: list[str]) -> bool:
    return all(map(is_number, cells))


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
    if "{" in text[:start] and "}" in text[closing.end() :]:
        raise ValueError(
            "it is JSON or a dict, which holds more than the matrix; read it yourself, "
            "and pass its counts and names to ConfusionMatrix"
        )
    around = f"{text[:start]}\n{text[closing.end() :]}"
    if _OPENING.search(around) or len(_ROW_OF_COUNTS.findall(around)) > 1:
        raise ValueError("it holds two tables or more; keep one in each file")
    block = text[start + 1 : closing.start() + 1]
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
    counts = read_counts([Line(line, cells[1:]) for line, cells in rows], spare_columns)
    return counts, [cells[0] for _, cells in rows]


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
        raise ValueError(
            f"holds {cell[:40]}, so it has rates, not counts; save the matrix before "
            "normalising it, and without thousands separators"
        )
    if value and int(value.as_tuple().exponent) > 0:
        raise ValueError(
            f"holds {cell}, which has lost digits, as print() drops them; "
            "save the matrix again, with np.savetxt(path, matrix, fmt='%d')"
        )
    return int(value)
