"""Write and read the matrix as text. Our own log is here too (docs/files.md)."""

import base64
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from episodic_cm.core import Array, PathLike
from episodic_cm.core.encounters import Encounters
from episodic_cm.core.limits import MAX_DENSE_CLASSES
from episodic_cm.core.run import Run, sparse_counts
from episodic_cm.inputs.class_lists import with_names
from episodic_cm.inputs.count_tables import table_run
from episodic_cm.io.files import atomic_write, errors_with_path
from episodic_cm.io.headers import (
    NewerFormatError,
    matrix_header,
    read_bare_run,
    read_header,
)
from episodic_cm.io.spreadsheet import as_written, read_spreadsheet, spreadsheet_lines
from episodic_cm.io.text_cells import read_counts, refuse_wide_start, split_lines
from episodic_cm.io.text_tables import find_table

_FORMAT, _VERSION = "episodic_cm log", 3
# Two marks, so that a header with a fault in one cannot pass for a comment.
_HEADER_MARK = re.compile(f'"format": "{_FORMAT}"|"crc32": ')
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# A file of too many classes has two bytes for each count. Look before reading it all.
_LARGE_FILE, _START_BYTES = 2 * MAX_DENSE_CLASSES**2, 1_000_000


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
        ours = _read_own_log(text) or read_spreadsheet(text)
        if ours is None:
            run = table_run(find_table(text), rows, "pass rows='pred'")
            # It may be a table of ours whose corner was cleared.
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
    if encounters := run.encounters_with_gaps:
        header["never_met"] = _packed(~encounters.met(np.arange(len(counts))))
    header["crc32"] = _checksum(header, counts)
    yield f"# {json.dumps(header)}\n"
    for row in counts:
        yield " ".join(map(str, row.tolist())) + "\n"


def _packed(mask: Array) -> str:
    """Write a mask as a bit for each cell, compressed, in base64."""
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()


def _unpacked(text: str, size: int) -> Array:
    """Undo `_packed`, for a mask of shape (size, size)."""
    length = -(-(size**2) // 8)
    # With a limit, so that a short header cannot take much memory.
    data = zlib.decompressobj().decompress(base64.b64decode(text), length + 1)
    if len(data) != length:
        raise ValueError("never_met is not one bit for each cell")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=size**2)
    return bits.view(bool).reshape(size, size)


def _read_encounters(header: dict[str, Any], counts: Array) -> Encounters | None:
    if header["version"] < 3:
        return None
    never_met = _unpacked(header["never_met"], len(counts))
    if counts.any(where=never_met):
        raise ValueError("a pair that never met has a count")
    return Encounters.of_table(~never_met)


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

    body = "\n" * (line - 1) + text[end:]  # so that errors name the file's own lines
    counts = read_counts(split_lines(body, " "))
    size = len(classes)
    if counts.shape != (size, size) or int(counts.sum()) != total:
        raise ValueError(
            f"it was cut or edited: its header promises {size} classes and a total of "
            f"{total}, but it has {len(counts)} rows and {counts.sum()}; {remedy}"
        )
    if _checksum(header, counts) != checksum:
        raise ValueError(f"it was damaged or edited, as its checksum shows; {remedy}")
    try:
        encounters = _read_encounters(header, counts)
        return read_bare_run(header, classes, sparse_counts(counts), encounters)
    except (KeyError, TypeError, zlib.error) as error:
        raise ValueError(f"its header is damaged ({error}); {remedy}") from None
