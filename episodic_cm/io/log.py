"""The matrix as text: our logs, and our tables for spreadsheets (docs/files.md)."""

import csv
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.classes import NO_ANSWER, Classes
from episodic_cm.core.limits import MAX_DENSE_CLASSES
from episodic_cm.core.run import Run, bare_run, count_matrix
from episodic_cm.inputs.arrays import INTEGER
from episodic_cm.inputs.class_lists import declare, with_names
from episodic_cm.inputs.count_tables import table_run
from episodic_cm.io.files import (
    NewerFormatError,
    atomic_write,
    check_version,
    errors_with_path,
    matrix_header,
    read_bare_run,
    read_header,
)
from episodic_cm.io.text_tables import (
    find_delimiter,
    find_table,
    read_counts,
    read_labelled_counts,
    refuse_wide_start,
    split_lines,
)

_FORMAT, _VERSION = "episodic_cm log", 2
# Two marks, so that a header with a fault in one cannot pass for a comment.
_HEADER_MARK = re.compile(f'"format": "{_FORMAT}"|"crc32": ')
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# A file of too many classes has two bytes for each count. Look before reading it all.
_LARGE_FILE, _START_BYTES = 2 * MAX_DENSE_CLASSES**2, 1_000_000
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


def save_log(run: Run, path: PathLike) -> None:
    """Write a log, in the form that the suffix asks for."""
    if delimiter := _DELIMITERS.get(Path(path).suffix.lower()):
        lines = spreadsheet_lines(run, run.dense(), delimiter)
    else:
        lines = _log_lines(run, run.dense())
    with atomic_write(path, "log") as file:
        file.writelines(line.encode() for line in lines)


def load_log(path: PathLike, encoding: str, rows: str) -> Run:
    """Read a log of ours, or a matrix that another program saved."""
    with errors_with_path(path):
        if Path(path).stat().st_size > _LARGE_FILE:
            start = read_text(path, encoding, _START_BYTES)
            if not _HEADER_MARK.search(start):
                refuse_wide_start(start)
        text = read_text(path, encoding)
        if "\0" in text:
            raise ValueError(
                "it has NUL bytes: damaged, or in need of encoding='utf-16'"
            )
        if not (ours := _read_own_log(text) or read_spreadsheet(text)):
            run = table_run(find_table(text), rows, "pass rows='pred'")
            names = list(map(as_written, run.classes.names))
            return replace(run, classes=with_names(run.classes, names))
        if rows != "true":
            raise ValueError("save_log wrote it, with true classes as rows; drop rows=")
        return ours


def read_text(path: PathLike, encoding: str, size: int = -1) -> str:
    """Return the text of a file or of its first bytes, with line ends as they are."""
    with Path(path).open("rb") as file:
        data = file.read(size)
    if data.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        raise ValueError(
            "not a text file; load() reads a run file, ConfusionMatrix(np.load(path)) "
            "an array, and a workbook must be saved as CSV"
        )
    try:
        errors = "strict" if size < 0 else "ignore"  # a cut may split a character
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"not {encoding.upper().removesuffix('-SIG')} text; pass the encoding= "
            "that it was saved in, such as 'gbk', 'cp1252' or 'utf-16'"
        ) from None


def _log_lines(run: Run, counts: Array) -> Iterator[str]:
    header = matrix_header(_FORMAT, run) | {"total": int(counts.sum())}
    header["crc32"] = _checksum(header, counts)
    yield f"# {json.dumps(header)}\n"
    for row in counts:
        yield " ".join(map(str, row.tolist())) + "\n"


def _checksum(header: dict[str, Any], counts: Array) -> int:
    """Cover the content rather than its text, so that spacing is free to change."""
    fields = json.dumps({key: header[key] for key in header if key != "crc32"})
    return zlib.crc32(counts.astype("<i8").tobytes(), zlib.crc32(fields.encode()))


def _read_own_log(text: str) -> Run | None:
    if not (mark := _HEADER_MARK.search(text)):
        return None
    line = text.count("\n", 0, mark.start()) + 1
    remedy = f"only if you edited it, delete line {line}"
    try:
        start = text.rindex("#", 0, mark.start()) + 1
        header, end = json.JSONDecoder().raw_decode(text, start + 1)
        classes = read_header(header, _FORMAT, _VERSION)
        total, checksum = header["total"], header["crc32"]
    except NewerFormatError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"its header is cut or damaged ({error}); {remedy}") from None

    counts = read_counts(split_lines("\n" * (line - 1) + text[end:], " "))
    size = len(classes)
    if counts.shape != (size, size) or int(counts.sum()) != total:
        raise ValueError(
            f"it was cut or edited: its header promises {size} classes and a total of "
            f"{total}, but it has {len(counts)} rows and {counts.sum()}; {remedy}"
        )
    if _checksum(header, counts) != checksum:
        raise ValueError(f"it was damaged or edited, as its checksum shows; {remedy}")
    try:
        return read_bare_run(header, classes, _sparse(counts))
    except (KeyError, TypeError) as error:
        raise ValueError(f"its header is damaged ({error}); {remedy}") from None


def _sparse(counts: Array) -> Any:
    true, pred = np.nonzero(counts)
    return count_matrix(true, pred, counts[true, pred], len(counts))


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
    corner = None
    while lines and not (corner := _CORNER.fullmatch(lines[0].cells[0])):
        del lines[0]  # a title that somebody added
    if not corner:
        raise ValueError("the first cell of its header is cut or damaged")
    version = int(corner["version"] or 1)
    check_version(version, _TABLE_VERSION)
    header, *body = lines
    counts, labels = read_labelled_counts(body, bool(corner["no_answer"]))
    columns = labels + [NO_ANSWER] * bool(corner["no_answer"])
    if (
        columns != header.cells[1:]
        or (labels and counts.shape[1] != len(columns))
        or str(counts.sum()) != corner["total"]
    ):
        raise ValueError(
            f"its rows do not match the classes and the total on line {header.number}, "
            "so it was cut or edited; only if you edited it, clear its first cell"
        )
    no_answer = json.loads(corner["no_answer"] or "null")
    if not labels:
        return bare_run(Classes(), _sparse(counts), no_answer, np.zeros(0, np.int64))
    ids = (
        json.loads(corner["ids"])
        if corner["ids"]
        else _ids_of(corner["kind"], labels, version)
    )
    names = [as_written(label, version) for label in labels]
    try:
        classes = declare(class_ids=ids, class_names=names)
    except TypeError as error:
        raise ValueError(f"its first cell is damaged: {error}") from None
    return bare_run(
        classes, _sparse(counts[:, : len(labels)]), no_answer, counts[:, -1]
    )


def as_written(label: str, version: int = _TABLE_VERSION) -> str:
    """Remove the apostrophe that kept a label from being converted."""
    is_guarded = label[:1] == "'" and _NOT_TEXT[min(version, 2)].fullmatch(label[1:])
    return label[1:] if is_guarded else label


def _as_cell(label: Id) -> Id:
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
