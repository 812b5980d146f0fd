"""The labelled .csv and .tsv tables that we write for spreadsheets."""

import csv
import io
import json
import re
from collections.abc import Iterator

from episodic_cm.core.classes import Classes
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.classes import declare
from episodic_cm.inputs.table import INTEGER
from episodic_cm.io.counts import read_labelled_counts
from episodic_cm.io.header import check_version
from episodic_cm.io.lines import find_delimiter, split_lines

_VERSION = 2
# The corner cell says whether labels are ids, and its total gives a cut file away.
_CORNER = re.compile(
    r"true (?P<kind>id|class) \\ predicted \(total (?P<total>\d+)\)"
    r"(?: v(?P<version>\d+))?(?: ids (?P<ids>\[.*\]))?"
)
# What a spreadsheet would run or convert, or a reader would trim or skip.
_FORMULA_OR_NUMBER = r"[-=+@#＝＋－＠\s].*|.*\s|[\d\W]*|[\d.]+e[-+]?\d+|true|false"
_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE_OR_TIME = rf"(?=.*\d)[\d\W]*({_MONTH}[\d\W]*)?((?<=\d)t[\d\W]+z?|[ap]m?)?"
_DATE_IN_CHINESE = r"\d[\d\s年月日时分秒]+"
_NOT_TEXT = {
    version: re.compile(f"'*({'|'.join(patterns)})", re.IGNORECASE | re.DOTALL)
    for version, patterns in {
        1: [_FORMULA_OR_NUMBER],
        2: [_FORMULA_OR_NUMBER, _DATE_OR_TIME, _DATE_IN_CHINESE],
    }.items()
}
_LONGEST_PLAIN_ID = 11  # digits; a spreadsheet shows and saves more as 1.23E+11
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def spreadsheet_lines(classes: Classes, counts: Array, delimiter: str) -> Iterator[str]:
    """Yield the lines of the table."""
    named = any(class_id in classes.name_of for class_id in classes.ids)
    kind = "class" if named else "id"
    labels = [_as_cell(label) for label in (classes.names if named else classes.ids)]
    corner = f"true {kind} \\ predicted (total {counts.sum()}) v{_VERSION}"
    if _ids_of(kind, list(map(str, labels)), _VERSION) != list(classes.ids):
        corner += f" ids {json.dumps(classes.ids)}"
    for cell in map(str, [corner, *labels]):
        if len(cell) > csv.field_size_limit() or _UNWRITABLE.search(cell):
            raise ValueError(
                f"the cell {cell[:40]!r} is too long for a table, or has a character "
                "that none can hold; save the log as .txt, which holds anything"
            )
    yield "\ufeff"  # without this mark, Excel garbles names outside ASCII
    yield _line([corner, *labels], delimiter)
    for label, row in zip(labels, counts, strict=True):
        yield _line([label, *row.tolist()], delimiter)


def read_spreadsheet(text: str) -> tuple[Classes, Array] | None:
    """Read a table of ours, or return None if the text is something else."""
    if not _CORNER.search(text, 0, 10_000):
        return None
    # Whatever the names hold, the last row ends in a delimiter and a count.
    last_count = re.search(r'([,;\t]) *"?\d[\d.]*\W*$', text[-1000:])
    lines = split_lines(text, last_count[1] if last_count else find_delimiter(text))
    corner = None
    while lines and not (corner := _CORNER.fullmatch(lines[0].cells[0])):
        del lines[0]  # a title that somebody added
    if not corner:
        raise ValueError("the first cell of its header is cut or damaged")
    version = int(corner["version"] or 1)
    check_version(version, _VERSION)
    header, *body = lines
    counts, labels = read_labelled_counts(body)
    if (
        labels != header.cells[1:]
        or counts.shape[1] != len(labels)
        or str(counts.sum()) != corner["total"]
    ):
        raise ValueError(
            f"its rows do not match the classes and the total on line {header.number}, "
            "so it was cut or edited; only if you edited it, clear its first cell"
        )
    if not labels:
        return Classes(), counts
    ids = (
        json.loads(corner["ids"])
        if corner["ids"]
        else _ids_of(corner["kind"], labels, version)
    )
    names = [as_written(label, version) for label in labels]
    try:
        return declare(class_ids=ids, class_names=names), counts
    except TypeError as error:
        raise ValueError(f"its first cell is damaged: {error}") from None


def as_written(label: str, version: int = _VERSION) -> str:
    """Remove the apostrophe that kept a label from being converted."""
    is_guarded = label[:1] == "'" and _NOT_TEXT[version].fullmatch(label[1:])
    return label[1:] if is_guarded else label


def _as_cell(label: Id) -> Id:
    if isinstance(label, int):
        return label if len(str(label)) <= _LONGEST_PLAIN_ID else f"'{label}"
    return f"'{label}" if _NOT_TEXT[_VERSION].fullmatch(label) else label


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
