"""Find the header, the labels and the counts in a text; docs/files.md has the rules."""

import re
from dataclasses import replace
from itertools import pairwise

from episodic_cm.inputs.count_tables import (
    MARGIN,
    RECORDS,
    CountTable,
    are_record_fields,
    field_kind,
    numbering,
)
from episodic_cm.io.notes import take_notes
from episodic_cm.io.text_cells import (
    LAYOUTS,
    Line,
    find_delimiter,
    is_markdown,
    is_number,
    markdown_as_tabs,
    printed_rows,
    read_counts,
    read_labelled_counts,
    split_lines,
    usual_width,
)

_JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
# The headings of scikit-learn's classification_report, along a line or down the side.
_SCORE_HEADINGS = re.compile(
    r"^(?![ \t]*#).*precision\W+recall\W+f1-score\W+support"
    r"|^[^\w\n#]*precision.*\n\W*recall.*\n\W*f1-score.*\n\W*support",
    re.MULTILINE,
)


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
    if "f1-score" in text and _SCORE_HEADINGS.search(text):
        raise ValueError(
            "it holds a classification report, which does not say what was confused "
            "with what; save confusion_matrix(true, pred) in a file of its own, or "
            "pass the labels to ConfusionMatrix.from_labels"
        )
    if is_markdown(text):
        text = markdown_as_tabs(text)
    delimiter = find_delimiter(text)
    lines = split_lines(text, delimiter)

    header, body = _header_and_body(_without_titles(lines))
    if header and _has_records(header, body):
        raise ValueError(RECORDS)
    if not body:
        raise ValueError(_no_matrix(lines))
    _refuse_second_table(body)
    if header and _has_index_and_labels(header, body):
        header, body = header.without_first(), [row.without_first() for row in body]
        lines = [header, *body]
    if header:
        _fill_corner_of_totals(header, body)

    if _has_row_labels(header, body):
        return _table_with_row_labels(header, body, lines)
    # Between blanks, a line of words is as likely a title as a list of names.
    return _table_without_row_labels(None if delimiter == " " else header, body, lines)


def _without_titles(lines: list[Line]) -> list[Line]:
    """Drop text that is alone on its line: a title or a note, wherever it stands."""
    return [line for line in lines if len(line.cells) > 1 or is_number(line.cells[0])]


def _table_without_row_labels(
    header: Line | None, body: list[Line], lines: list[Line]
) -> CountTable:
    counts = read_counts(body)
    if not header or len(header.cells) != counts.shape[1]:
        return CountTable(counts)
    _refuse_second_header(header, _without_titles(lines))
    return CountTable(counts, None, header.cells, "", _title_above(header, lines))


def _table_with_row_labels(
    header: Line | None, body: list[Line], lines: list[Line]
) -> CountTable:
    counts, labels = read_labelled_counts(body)
    if not header:
        return CountTable(counts, labels)
    corners = len(header.cells) - counts.shape[1]  # the cells above the labels
    if corners not in (0, 1):
        raise ValueError(
            f"line {header.number} names {len(header.cells)} columns for "
            f"{counts.shape[1]}; put names that hold the delimiter in quotes"
        )
    corner = header.cells[0] if corners else ""
    has_line_under_header = lines.index(body[0]) > lines.index(header) + 1
    if has_line_under_header:  # as pandas prints the name of the rows
        of_rows, of_columns = _title_above(body[0], lines), corner
    else:  # as R prints them
        of_rows, of_columns = corner, _title_above(header, lines)
    return CountTable(counts, labels, header.cells[corners:], of_rows, of_columns)


def _header_and_body(lines: list[Line]) -> tuple[Line | None, list[Line]]:
    """Return the line that may name the columns, and the rows under it."""
    # The first cell may be a label, so it counts only if it is alone.
    numeric = [line for line in lines if _mostly_numbers(line.cells[1:] or line.cells)]
    if not numeric:  # records of words, perhaps
        fields = (line for line in lines if are_record_fields(line.cells, 0))
        return next(fields, None), []

    width = usual_width(numeric)
    # A title such as "Epoch 80" has a number too, but is short.
    first = next(n for n in numeric if len(n.cells) == width or _all_numbers(n.cells))
    last = next(line for line in reversed(lines) if any(map(is_number, line.cells)))
    body = [line for line in lines if first.number <= line.number <= last.number]
    above = next((line for line in reversed(lines) if line.number < first.number), None)

    if above and _names_rows(above, body):
        return above, body
    # Classes that are numbers make the header look like a first row.
    if _names_rows(first, body[1:]) or _numbers_columns(first, body[1:]):
        return first, body[1:]
    is_wide_enough = above is not None and len(above.cells) >= width - 1
    return above if is_wide_enough else None, body


def _names_rows(header: Line, body: list[Line]) -> bool:
    """Tell whether a line lists the classes that start the rows below it."""
    labels = [line.cells[0] for line in body]
    # Bare numbers could be counts. But a header over labelled rows is one cell shorter.
    if is_number(header.cells[0]):
        return header.cells == labels and len(labels) == usual_width(body) - 1
    names = set(header.cells[1:])  # most must match; a total need not
    return 2 * len(names & set(labels)) > len(names)


def _numbers_columns(header: Line, body: list[Line]) -> bool:
    """Tell whether a line is 0..N-1 above N rows, which is one row too many."""
    numbers = numbering(len(body))
    return bool(body) and header.cells in (numbers, ["", *numbers])


def _has_row_labels(header: Line | None, body: list[Line]) -> bool:
    """Tell whether the first column holds classes, which may be numbers too."""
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


def _fill_corner_of_totals(header: Line, body: list[Line]) -> None:
    """Add the grand total, which a row and a column of totals often leave empty."""
    last = body[-1]
    is_one_short = len(body) > 2 and len(last.cells) == len(body[0].cells) - 1
    are_totals = MARGIN.fullmatch(header.cells[-1]) and MARGIN.fullmatch(last.cells[0])
    if is_one_short and are_totals:
        [totals] = read_counts([last.without_first()])
        last.cells.append(str(totals.sum()))


def _has_records(header: Line, body: list[Line]) -> bool:
    """Tell fields from a corner beside classes that happen to be called "n" or "y"."""
    in_header_and_rows = set(header.cells[1:]) & {line.cells[0] for line in body}
    return are_record_fields(header.cells, len(body)) and not in_header_and_rows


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
