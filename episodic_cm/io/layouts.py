"""Find the table in a text from another program, by the rules of docs/files.md."""

from itertools import pairwise

from episodic_cm.inputs.table import RECORDS, Table, numbering
from episodic_cm.inputs.vocabulary import are_record_fields
from episodic_cm.io.counts import LAYOUTS, read_counts, read_labelled_counts
from episodic_cm.io.lines import (
    Line,
    find_delimiter,
    is_number,
    split_lines,
    usual_width,
)
from episodic_cm.io.printed import printed_rows


def find_table(text: str) -> Table:
    """Return the one table of a text, or say what is wrong with it."""
    if printed := printed_rows(text):
        return Table(read_counts(printed))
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

    if not _has_row_labels(header, body):
        counts = read_counts(body)
        # Between blanks, a line of words is as likely a title as a list of names.
        if not header or delimiter == " " or len(header.cells) != counts.shape[1]:
            return Table(counts)
        _refuse_second_header(header, wide)
        return Table(counts, None, header.cells, "", _title_above(header, lines))
    counts, labels = read_labelled_counts(body)
    if not header:
        return Table(counts, labels)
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
    return Table(counts, labels, header.cells[corners:], *titles)


def _header_and_body(lines: list[Line]) -> tuple[Line | None, list[Line]]:
    """Return the line that may name the columns, and the rows under it."""
    counted = [line for line in lines if _mostly_numbers(line.cells[1:] or line.cells)]
    if not counted:
        return next((line for line in lines if are_record_fields(line.cells)), None), []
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


def _has_records(header: Line, body: list[Line]) -> bool:
    """Tell fields from a corner beside classes that happen to be called "n" or "y"."""
    names_classes = not {*header.cells[1:]}.isdisjoint(line.cells[0] for line in body)
    return are_record_fields(header.cells) and not names_classes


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
