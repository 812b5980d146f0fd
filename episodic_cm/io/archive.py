"""An uncompressed .npz archive of a JSON header and ragged tables.

np.load would trust the sizes that a file claims. This reader checks them first.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import Columns
from episodic_cm.core.limits import MAX_COUNT, check_total
from episodic_cm.core.ragged import Ragged
from episodic_cm.io.headers import (
    NewerFormatError,
)

_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Archive:
    """An archive that is open for reading."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self._members = members
        self.header = json.loads(parse_npy(members.read("header.npy")).tobytes())

    def table(self, sizes_name: str, rows: int | None, columns: Columns) -> Ragged:
        """Read the sizes of a table of so many rows, and cut its columns by them."""
        sizes = self.integers(sizes_name, range(MAX_COUNT))
        check_total(sizes, sizes_name)
        table = Ragged.from_sizes(sizes, **columns)
        lengths = {len(column) for column in columns.values()}
        if lengths != {table.starts[-1]} or rows not in (None, len(table)):
            raise ValueError("its arrays differ in length")
        return table

    def integers(self, name: str, allowed: range) -> Array:
        """Read one flat array of integers."""
        array = self._array(name)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise ValueError(f"{name} is not a list of integers")
        extremes = (array.min(), array.max()) if array.size else ()
        if not all(int(value) in allowed for value in extremes):
            raise ValueError(f"{name} is out of range")
        return array

    def floats(self, name: str) -> Array:
        """Read one flat array of floats, none of which is NaN."""
        array = self._array(name)
        if array.ndim != 1 or array.dtype.kind != "f" or np.isnan(array).any():
            raise ValueError(f"{name} is not a list of floats")
        return array

    def _array(self, name: str) -> Array:
        return parse_npy(self._members.read(f"{name}.npy"))  # read() checks the CRC


def write_archive(
    file: BinaryIO, header: dict[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write a header, and some flat arrays under their names."""
    header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
    # Uncompressed, so that a file's size bounds the memory that reading it takes.
    np.savez(file, header=header_bytes, **arrays)


@contextmanager
def open_archive(file: BinaryIO) -> Iterator[Archive]:
    """Open an archive, and turn whatever goes wrong in reading it into a ValueError."""
    if file.read(2) != b"PK":
        raise ValueError("not a run file; load_log reads a matrix log")
    size = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as members:
            for member in members.infolist():
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError("it is compressed, and run files are not")
                if max(member.file_size, member.compress_size) > size:
                    raise ValueError(f"{member.filename!r} is larger than the file")
            yield Archive(members)
    except NewerFormatError:
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"damaged, or not a run file that save() wrote ({error})"
        ) from error


def parse_npy(data: bytes) -> Array:
    """Return a read-only view of the numbers in the bytes of a .npy file."""
    stream = io.BytesIO(data)
    try:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError("only .npy format 1.0 is read")
        shape, transposed, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "iuf":
            raise ValueError(f"it holds {dtype} values")
        values = np.frombuffer(data, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if transposed else "C")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"not a whole .npy array of numbers: {error}") from None
