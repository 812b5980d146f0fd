"""The labelled .csv and .tsv tables that we write for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterator

from episodic_cm.core.arrays import Array
from episodic_cm.core.classes import Classes, declare
from episodic_cm.io.rows import split_rows
from episodic_cm.io.table import read_labelled

# The corner cell says whether labels are ids, and its total gives a cut file away.
_CORNER = re.compile(r'(true (id|class) \\ predicted \(total (\d+)\)) *"?([,;\t]?)')
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# What a spreadsheet would run or convert, or a reader would trim or skip.
_NOT_TEXT = re.compile(
    r"'*([-=+@#＝＋－＠\s].*|.*\s|[\d\W]*|[\d.]+e[-+]?\d+|true|false)",
    re.IGNORECASE | re.DOTALL,
)


def spreadsheet_lines(classes: Classes, counts: Array, delimiter: str) -> Iterator[str]:
    """Yield the lines of the table."""
    named = any(class_id in classes.name_of for class_id in classes.ids)
    labels = [
        "'" + label if isinstance(label, str) and _NOT_TEXT.fullmatch(label) else label
        for label in (classes.names if named else classes.ids)
    ]
    corner = f"true {'class' if named else 'id'} \\ predicted (total {counts.sum()})"
    yield "\ufeff"  # without this mark, Excel garbles names outside ASCII
    yield _line([corner, *labels], delimiter)
    for label, row in zip(labels, counts, strict=True):
        yield _line([label, *row.tolist()], delimiter)


def _line(cells: list[str | int], delimiter: str) -> str:
    # Quote all text: a spreadsheet set to another delimiter must not split a name.
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()


def read_spreadsheet(text: str) -> tuple[Classes, Array] | None:
    """Read a table of ours, or return None if the text is something else."""
    if not (match := _CORNER.search(text, 0, 10_000)):
        return None
    corner, kind, total, delimiter = match.groups()
    rows = split_rows(text, delimiter or ",")
    while rows and rows[0].cells[0] != corner:  # a title that somebody added
        del rows[0]
    if not rows:
        raise ValueError(f"its header no longer starts with the cell {corner!r}")
    header, *body = rows
    labels, counts = read_labelled(body)
    if (
        labels != header.cells[1:]
        or counts.shape[1] != len(labels)
        or str(counts.sum()) != total
    ):
        raise ValueError(
            f"its rows do not match the classes and the total on line {header.line}, "
            "so it was cut or edited; to read an edited table, clear its first cell"
        )
    if kind == "id" and labels and not all(map(_INTEGER.fullmatch, labels)):
        return declare(class_ids=list(map(_as_written, labels))), counts
    return classes_from_labels(labels), counts


def classes_from_labels(labels: list[str]) -> Classes:
    """Return the classes of any table: labels are names, and plain integers ids too."""
    if labels and all(map(_INTEGER.fullmatch, labels)):
        return declare(class_ids=list(map(int, labels)))
    return declare(class_names=list(map(_as_written, labels)) or None)


def _as_written(label: str) -> str:
    return label[1:] if label[:1] == "'" and _NOT_TEXT.fullmatch(label[1:]) else label
