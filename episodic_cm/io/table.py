"""Find the matrix and its labels in a table, however it was saved."""

import re
from collections import Counter
from typing import NamedTuple

from episodic_cm.core.arrays import Array
from episodic_cm.io.cells import read_counts
from episodic_cm.io.rows import Row, find_delimiter, is_number, split_rows, usual_width

_MARGIN = re.compile(r"all|sum|(grand )?totals?", re.IGNORECASE)
_PREDICTED = re.compile(r"(y_?)?pred", re.IGNORECASE)
_PRINTED = re.compile(r"(?:^|[(:=]) *\[\[ *[-\d]", re.MULTILINE)


class Table(NamedTuple):
    """Counts whose column j belongs to the class of row ``columns[j]``."""

    counts: Array
    columns: list[int]
    labels: list[str] | None


def read_table(text: str) -> Table:
    """Read a matrix that another program saved, or say what is wrong with it."""
    if printed := _PRINTED.search(text):
        line = text.count("\n", 0, printed.start()) + 1
        raise ValueError(
            f"line {line} is print() output, which loses digits and rows; "
            "save the matrix with np.savetxt"
        )
    delimiter = find_delimiter(text)
    rows = split_rows(text, delimiter)
    header, body = _find_header(rows)
    if not _has_row_labels(header, body):
        counts = read_counts(body)
        # Between spaces, a line of words is as likely a title as a list of names.
        named = header and len(header.cells) == len(counts) and delimiter != " "
        return _in_order(counts, header.cells if header and named else None)

    labels, counts = read_labelled(body)
    if header is None:
        return _in_order(counts, labels)
    corner = len(header.cells) - counts.shape[1]
    if corner not in (0, 1):
        raise ValueError(
            f"line {header.line} names {len(header.cells)} columns for "
            f"{counts.shape[1]}; put names that hold the delimiter in quotes"
        )
    # The corner names the rows, unless pandas printed that name on the next line.
    above = rows[rows.index(body[0]) - 1]
    if (corner or above != header) and _PREDICTED.match(above.cells[0]):
        raise ValueError(
            f"line {above.line} calls the rows {above.cells[0]!r}, but rows must be "
            "true classes; transpose the table, or correct that cell"
        )
    return _matched(*_without_margins(counts, labels, header.cells[corner:]))


def read_labelled(body: list[Row]) -> tuple[list[str], Array]:
    """Return the first cell of each row, and the counts after it."""
    for row in body:
        if not row.cells[0]:
            raise ValueError(f"line {row.line} has an empty cell for its class")
    counts = read_counts([Row(row.line, row.cells[1:]) for row in body])
    return _first_column(body), counts


def _find_header(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """Return the line that may name the columns, and the rows of the matrix."""
    # Text alone on its line is a title or a note, wherever it stands.
    rows = [row for row in rows if len(row.cells) > 1 or is_number(row.cells[0])]
    numeric = [row for row in rows if _mostly_numbers(row.cells[1:] or row.cells)]
    if not numeric:
        raise ValueError("there is no matrix in it")
    width = usual_width(numeric)
    # A title such as "Epoch 80" has a number too, but is short.
    start = rows.index(
        next(
            r for r in numeric if len(r.cells) == width or all(map(is_number, r.cells))
        )
    )
    above, (first, *below) = rows[start - 1] if start else None, rows[start:]
    if above and _names_rows(above, rows[start:]):
        return above, rows[start:]
    if (
        _names_rows(first, below)
        or (len(below) == width and first.cells == _row_numbers(width))
        or (
            below
            and first.cells == ["", *_row_numbers(len(below))]
            and len(below) < width
        )
    ):
        return first, below
    return (above if above and len(above.cells) >= width - 1 else None), rows[start:]


def _names_rows(header: Row, body: list[Row]) -> bool:
    """Tell whether a line lists the classes that start the rows below it."""
    labels = _first_column(body)
    if is_number(header.cells[0]):  # bare numbers could be counts, unless one short
        return header.cells == labels and len(labels) == usual_width(body) - 1
    return 2 * len(set(header.cells[1:]) & set(labels)) > len(set(header.cells[1:]))


def _has_row_labels(header: Row | None, body: list[Row]) -> bool:
    labels, numbers = _first_column(body), _row_numbers(len(body))
    if not _mostly_numbers(labels):
        return True
    if header is None or (header.cells == numbers and len(body) == usual_width(body)):
        return False
    pandas_index = not header.cells[0] or (labels == numbers and len(body) > 1)
    return pandas_index or _names_rows(header, body)


def _in_order(counts: Array, labels: list[str] | None) -> Table:
    """Read a table whose columns can only be in the order of its rows."""
    _square(counts, labels)
    names = labels or _row_numbers(len(counts))
    counts, names, _ = _without_margins(counts, names, names)
    return _square(counts, labels and names)


def _without_margins(
    counts: Array, labels: list[str], columns: list[str]
) -> tuple[Array, list[str], list[str]]:
    """Drop a last row and column of totals, which need the name and the sums."""
    below, right = _ends_in_sums(counts), _ends_in_sums(counts.T)
    if below and _MARGIN.fullmatch(labels[-1]):
        counts, labels = counts[:-1], labels[:-1]
    if right and _MARGIN.fullmatch(columns[-1]):
        counts, columns = counts[:, :-1], columns[:-1]
    last, unpredicted = labels[-1], labels[-1] not in columns
    adds_up = _ends_in_sums(counts) and counts[:-1].any(axis=1).sum() > 1
    if (unpredicted and _MARGIN.fullmatch(last)) or (
        adds_up and (unpredicted or _ends_in_sums(counts.T))
    ):
        raise ValueError(
            f"the last row, {last!r}, may be a class or the totals; "
            "delete totals, or move the class up"
        )
    return counts, labels, columns


def _ends_in_sums(counts: Array) -> bool:
    return len(counts) > 1 and bool((counts[:-1].sum(axis=0) == counts[-1]).all())


def _matched(counts: Array, labels: list[str], columns: list[str]) -> Table:
    """Match columns to rows by name."""
    if labels == columns:
        return _square(counts, labels)
    # pandas numbers the side that was given no names.
    for numbers, names in ((labels, columns), (columns, labels)):
        if numbers == _row_numbers(len(names)) and not any(map(is_number, names)):
            return _square(counts, names)
    for side, names in (("row", labels), ("column", columns)):
        [(name, uses)] = Counter(names).most_common(1)
        if uses > 1:
            raise ValueError(
                f"{side} {name!r} stands {uses} times, so columns cannot be matched "
                "to rows; give both the same order"
            )
    row_of = {label: row for row, label in enumerate(labels)}
    for name in columns:
        if name not in row_of:
            raise ValueError(
                f"column {name!r} has no row; the file may be cut or the name "
                "misspelt, and a class without queries needs a row of zeros"
            )
    return Table(counts, [row_of[name] for name in columns], labels)


def _square(counts: Array, labels: list[str] | None) -> Table:
    height, width = counts.shape
    if height == width:
        return Table(counts, list(range(width)), labels)
    cause = "a confusion matrix is square"
    if width > 1 and height % width == 0:
        number = "two" if height == 2 * width else height // width
        cause = f"that looks like {number} matrices; keep one in each file"
    raise ValueError(f"it has {height} rows of {width} counts: {cause}")


def _mostly_numbers(cells: list[str]) -> bool:
    """Allow for a bad cell, so that it is reported rather than taken for a name."""
    sample = cells[:20]
    return 2 * sum(map(is_number, sample)) > len(sample)


def _first_column(rows: list[Row]) -> list[str]:
    return [row.cells[0] for row in rows]


def _row_numbers(count: int) -> list[str]:
    return [str(number) for number in range(count)]
