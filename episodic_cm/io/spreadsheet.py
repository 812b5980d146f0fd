"""Our labelled table of counts for spreadsheets, as CSV or TSV (docs/files.md)."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.classes import NO_ANSWER, Classes
from episodic_cm.core.run import Run, bare_run, sparse_counts
from episodic_cm.inputs.arrays import INTEGER
from episodic_cm.inputs.class_lists import declare
from episodic_cm.io.headers import (
    check_version,
)
from episodic_cm.io.text_cells import (
    Line,
    find_delimiter,
    read_labelled_counts,
    split_lines,
)

_TABLE_VERSION = 3
# The corner cell says whether labels are ids, and its total gives a cut file away.
_CORNER = re.compile(
    r"true (?P<kind>id|class) \\ predicted \(total (?P<total>\d+)\)"
    r"(?: v(?P<version>\d+))?"
    r'(?: no answer (?P<no_answer>-?\d+|"(?:[^"\\]|\\.)*"))?'
    r"(?: ids (?P<ids>\[.*\]))?"
)
# What a spreadsheet would run or convert, or a reader would trim or skip.
_FORMULA_OR_NUMBER = r"[-=+@#＝＋－＠\s].*|.*\s|[\d\W]*|[\d.]+e[-+]?\d+|true|false"
_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
# Such as "MARCH1", "3-Oct", "2024-01-02T10:00" and "10 am"; it must have a digit.
_DATE_OR_TIME = rf"(?=.*\d)[\d\W]*({_MONTH}[\d\W]*)?((?<=\d)t[\d\W]+z?|[ap]m?)?"
_DATE_IN_CHINESE = r"\d[\d\s年月日时分秒]+"
# By the table's version; version 3 guards what version 2 does.
_NOT_TEXT = {
    version: re.compile(f"'*({'|'.join(patterns)})", re.IGNORECASE | re.DOTALL)
    for version, patterns in {
        1: [_FORMULA_OR_NUMBER],
        2: [_FORMULA_OR_NUMBER, _DATE_OR_TIME, _DATE_IN_CHINESE],
    }.items()
}
_LONGEST_PLAIN_ID = 11  # digits; a spreadsheet shows and saves more as 1.23E+11
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


class _Corner(NamedTuple):
    """What the first cell says of a table. JSON is still text here."""

    kind: str  # of the labels: "id" or "class"
    total: str
    version: int
    no_answer: str | None
    ids: str | None


def spreadsheet_lines(run: Run, counts: Array, delimiter: str) -> Iterator[str]:
    """Yield the lines of the table."""
    classes, version = run.classes, 2 if run.no_answer is None else 3
    named = any(class_id in classes.name_of for class_id in classes.ids)
    kind = "class" if named else "id"
    labels = [_as_cell(label) for label in (classes.names if named else classes.ids)]
    corner = f"true {kind} \\ predicted (total {run.true_totals.sum()}) v{version}"
    columns = labels
    if run.no_answer is not None:
        corner += f" no answer {json.dumps(run.no_answer)}"
        columns = [*labels, NO_ANSWER]
        counts = np.column_stack([counts, run.no_answers])
    if _ids_of(kind, list(map(str, labels)), _TABLE_VERSION) != list(classes.ids):
        corner += f" ids {json.dumps(classes.ids)}"
    for cell in map(str, [corner, *labels]):
        if len(cell) > csv.field_size_limit() or _UNWRITABLE.search(cell):
            raise ValueError(
                f"the cell {cell[:40]!r} is too long for a table, or has a character "
                "that none can hold; save the log as .txt, which holds anything"
            )
    yield "\ufeff"  # without this mark, Excel garbles names outside ASCII
    yield _line([corner, *columns], delimiter)
    for label, row in zip(labels, counts, strict=True):
        yield _line([label, *row.tolist()], delimiter)


def read_spreadsheet(text: str) -> Run | None:
    """Read a table of ours, or return None if the text is something else."""
    if not _CORNER.search(text, 0, 10_000):
        return None
    # Whatever the names hold, the last row ends in a delimiter and a count.
    last_count = re.search(r'([,;\t]) *"?\d[\d.]*\W*$', text[-1000:])
    lines = split_lines(text, last_count[1] if last_count else find_delimiter(text))
    corner, (header, *body) = _from_corner_on(lines)

    extra_columns = [NO_ANSWER] if corner.no_answer else []
    counts, labels = read_labelled_counts(body, len(extra_columns))
    columns = labels + extra_columns
    has_all_columns = not labels or counts.shape[1] == len(columns)
    has_total = str(counts.sum()) == corner.total
    if not (columns == header.cells[1:] and has_all_columns and has_total):
        raise ValueError(
            f"its rows do not match the classes and the total on line {header.number}, "
            "so it was cut or edited; only if you edited it, clear its first cell"
        )
    no_answer = json.loads(corner.no_answer or "null")
    square = sparse_counts(counts[:, : len(labels)])
    unanswered = counts[:, len(labels) :].sum(axis=1)  # zeros without that column
    classes = _classes_of(corner, labels) if labels else Classes()
    return bare_run(classes, square, no_answer, unanswered)


def _from_corner_on(lines: list[Line]) -> tuple[_Corner, list[Line]]:
    """Return the corner, and the lines without any title that somebody added."""
    for at, line in enumerate(lines):
        if match := _CORNER.fullmatch(line.cells[0]):
            corner = _Corner(
                kind=match["kind"],
                total=match["total"],
                version=int(match["version"] or 1),
                no_answer=match["no_answer"],
                ids=match["ids"],
            )
            check_version(corner.version, _TABLE_VERSION)
            return corner, lines[at:]
    raise ValueError("the first cell of its header is cut or damaged")


def _classes_of(corner: _Corner, labels: list[str]) -> Classes:
    if corner.ids:
        ids = json.loads(corner.ids)
    else:
        ids = _ids_of(corner.kind, labels, corner.version)
    names = [as_written(label, corner.version) for label in labels]
    try:
        return declare(class_ids=ids, class_names=names)
    except TypeError as error:
        raise ValueError(f"its first cell is damaged: {error}") from None


def as_written(label: str, version: int = _TABLE_VERSION) -> str:
    """Remove the apostrophe that kept a label from being converted."""
    is_guarded = label[:1] == "'" and _NOT_TEXT[min(version, 2)].fullmatch(label[1:])
    return label[1:] if is_guarded else label


def _as_cell(label: Id) -> Id:
    """Put an apostrophe before a label that a spreadsheet would run or convert."""
    if isinstance(label, int):
        return label if len(str(label)) <= _LONGEST_PLAIN_ID else f"'{label}"
    return f"'{label}" if _NOT_TEXT[2].fullmatch(label) else label


def _ids_of(kind: str, labels: list[str], version: int) -> list[Id]:
    """Return the ids that the labels imply, unless the corner lists others."""
    if kind == "class":
        return list(range(len(labels)))
    if all(map(INTEGER.fullmatch, labels)):
        return list(map(int, labels))
    return [as_written(label, version) for label in labels]


def _line(cells: list[Id], delimiter: str) -> str:
    # Quote all text: a spreadsheet set to another delimiter must not split a name.
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()
