"""Matrix logs: the counts as text (docs/files.md)."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from episodic_cm.core.arrays import Array
from episodic_cm.core.classes import Classes, declare
from episodic_cm.core.snapshot import Snapshot, sum_cells
from episodic_cm.io.atomic import PathLike, atomic_write
from episodic_cm.io.cells import read_counts
from episodic_cm.io.errors import naming
from episodic_cm.io.header import (
    NewerFormatError,
    check_version,
    describe_classes,
    read_classes,
)
from episodic_cm.io.rows import split_rows
from episodic_cm.io.spreadsheet import (
    classes_from_labels,
    read_spreadsheet,
    spreadsheet_lines,
)
from episodic_cm.io.table import read_table

_FORMAT, _VERSION = "episodic_cm log", 1
# Two marks, so that a header with a fault in one cannot pass for a comment.
_HEADER_MARK = re.compile(f'"format": "{_FORMAT}"|"crc32": ')
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_BINARY_SUFFIX = re.compile(
    r"\.(np[yz]|pth?|pkl|pickle|h5|hdf5|mat|parquet|xlsx?|ods|png|jpe?g|pdf|zip|gz|bz2|xz)"
)


def save_log(snapshot: Snapshot, path: PathLike) -> None:
    """Write a log, in the form that the suffix asks for."""
    suffix = Path(path).suffix.lower()
    if _BINARY_SUFFIX.fullmatch(suffix):
        raise ValueError(
            f"a log is text, but {os.fspath(path)!r} names a binary file; "
            "use .txt, .csv or .tsv, or save() for an .npz run file"
        )
    classes, counts = snapshot.classes, snapshot.dense()
    if suffix in _DELIMITERS:
        lines = spreadsheet_lines(classes, counts, _DELIMITERS[suffix])
    else:
        lines = _log_lines(classes, counts)
    with atomic_write(path) as file:
        file.writelines(line.encode() for line in lines)


def load_log(path: PathLike, encoding: str) -> Snapshot:
    """Read a log of ours, or a matrix that another program saved."""
    with naming(path):
        return _parse(read_text(path, encoding))


def read_text(path: PathLike, encoding: str) -> str:
    """Return the text of a file, with its line ends as they are."""
    data = Path(path).read_bytes()
    if data.startswith((b"PK\x03\x04", b"\x93NUMPY")):
        raise ValueError(
            "not a text file; load() reads a run file, ConfusionMatrix(np.load(path)) "
            "an array, and a workbook must be saved as CSV"
        )
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"not {encoding.upper().removesuffix('-SIG')} text; pass the encoding= "
            "that it was saved in, such as 'gbk', 'cp1252' or 'utf-16'"
        ) from None


def _log_lines(classes: Classes, counts: Array) -> Iterator[str]:
    header = {"format": _FORMAT, "version": _VERSION, **describe_classes(classes)}
    header["total"] = int(counts.sum())
    header["crc32"] = _checksum(header, counts)
    yield f"# {json.dumps(header)}\n"
    for row in counts:
        yield " ".join(map(str, row.tolist())) + "\n"


def _checksum(header: dict[str, Any], counts: Array) -> int:
    """Cover the content rather than its text, so that spacing is free to change."""
    fields = json.dumps({key: header[key] for key in header if key != "crc32"})
    return zlib.crc32(counts.astype("<i8").tobytes(), zlib.crc32(fields.encode()))


def _parse(text: str) -> Snapshot:
    if "\0" in text:
        raise ValueError("it holds NUL bytes: damaged, or in need of encoding='utf-16'")
    if found := _read_own_log(text) or read_spreadsheet(text):
        classes, counts = found
        columns = list(range(len(classes)))
    else:
        counts, columns, labels = read_table(text)
        classes = classes_from_labels(labels) if labels else declare(len(counts))
    true, column = np.nonzero(counts)
    pred = np.array(columns, int)[column]
    return Snapshot(classes, sum_cells(true, pred, counts[true, column], len(classes)))


def _read_own_log(text: str) -> tuple[Classes, Array] | None:
    if not (mark := _HEADER_MARK.search(text)):
        return None
    line = text.count("\n", 0, mark.start()) + 1
    remedy = f"to read the counts as they stand, delete line {line}"
    try:
        start = text.rindex("#", 0, mark.start()) + 1
        header, end = json.JSONDecoder().raw_decode(text, start + 1)
        check_version(header, _FORMAT, _VERSION)
        classes, total, checksum = (
            read_classes(header),
            header["total"],
            header["crc32"],
        )
    except NewerFormatError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"its header is cut or damaged ({error}); {remedy}") from None

    counts = read_counts(split_rows("\n" * (line - 1) + text[end:], " "))
    size = len(classes)
    if counts.shape != (size, size) or int(counts.sum()) != total:
        raise ValueError(
            f"it was cut or edited: its header promises {size} classes and a total of "
            f"{total}, but it has {len(counts)} rows and {counts.sum()}; {remedy}"
        )
    if _checksum(header, counts) != checksum:
        raise ValueError(f"it was damaged or edited, as its checksum shows; {remedy}")
    return classes, counts
