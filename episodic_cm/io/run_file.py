"""Run files: every episode, in an .npz archive (docs/files.md)."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from episodic_cm.core.arrays import Array, as_int, check_total
from episodic_cm.core.episodes import Episodes, starts_of
from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.core.snapshot import Run, as_metadata
from episodic_cm.io.atomic import PathLike, atomic_write
from episodic_cm.io.errors import naming
from episodic_cm.io.header import (
    NewerFormatError,
    check_version,
    describe_classes,
    read_classes,
)
from episodic_cm.io.npy import parse_npy

_FORMAT, _VERSION = "episodic_cm run", 1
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


def save_run(run: Run, path: PathLike) -> None:
    """Write a run file."""
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(
            f"a run file ends in .npz, unlike {os.fspath(path)!r}; "
            "save_log writes the matrix as text"
        )
    with atomic_write(path) as file:
        write_run(run, file)


def load_run(path: PathLike) -> Run:
    """Read a run file."""
    with Path(path).open("rb") as file, naming(path):
        return read_run(file)


def write_run(run: Run, file: BinaryIO) -> None:
    """Write a run to an open file."""
    episodes = run.episodes
    ids = episodes.ids.tolist()
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        **describe_classes(run.classes),
        "ignore_index": run.ignore_index,
        "metadata": run.metadata,
        "episode_ids": None if ids.count(None) == len(ids) else ids,
    }
    arrays: dict[str, Any] = {
        name: _narrowed(getattr(episodes, name))
        for name in ("ways", "classes", "num_cells", "true", "pred", "count")
    }
    # Uncompressed, so that a file's size bounds the memory that reading it takes.
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), "u1"), **arrays)


def read_run(file: BinaryIO) -> Run:
    """Read a run from an open file, or raise ValueError."""
    if file.read(2) != b"PK":
        raise ValueError("not a run file; load_log reads a matrix log")
    size = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError("it is compressed, and run files are not")
                if max(member.file_size, member.compress_size) > size:
                    raise ValueError(f"{member.filename!r} is larger than the file")
            return _read_archive(archive)
    except NewerFormatError:
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"damaged, or not a run file that save() wrote ({error})"
        ) from error


def _read_archive(archive: zipfile.ZipFile) -> Run:
    header = json.loads(parse_npy(archive.read("header.npy")).tobytes())
    check_version(header, _FORMAT, _VERSION)
    classes = read_classes(header)
    size = len(classes)

    ways = _read_integers(archive, "ways", 1, size, np.int64)
    num_cells = _read_integers(archive, "num_cells", 1, size**2, np.int64)
    ids = header["episode_ids"]
    episodes = Episodes(
        np.full(len(ways), None) if ids is None else _episode_ids(ids),
        starts_of(ways),
        _read_integers(archive, "classes", 0, size - 1, np.int32),
        starts_of(num_cells),
        _read_integers(archive, "true", 0, size - 1, np.int32),
        _read_integers(archive, "pred", 0, size - 1, np.int32),
        _read_integers(archive, "count", 1, MAX_COUNT, np.int64),
    )
    _check_episodes(episodes, size)
    ignore_index = header["ignore_index"]
    if ignore_index is not None:
        as_int(ignore_index, "ignore_index")
    return Run(classes, episodes, ignore_index, as_metadata(header["metadata"]))


def _narrowed(array: Array) -> Array:
    return array.astype(np.min_scalar_type(array.max(initial=0)))


def _read_integers(
    archive: zipfile.ZipFile, name: str, low: int, high: int, dtype: type
) -> Array:
    array = parse_npy(archive.read(f"{name}.npy"))  # read() checks the CRC
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(f"{name} is not a list of integers")
    if array.size and not low <= int(array.min()) <= int(array.max()) <= high:
        raise ValueError(f"{name} is out of range")
    return array.astype(dtype)


def _episode_ids(ids: list[Any]) -> Array:
    given = [episode_id for episode_id in ids if episode_id is not None]
    if not set(map(type, given)) <= {int, str} or len(set(given)) < len(given):
        raise ValueError("episode_ids are not distinct integers or strings")
    return np.array(ids, object)


def _check_episodes(episodes: Episodes, size: int) -> None:
    """Check all that `Episodes` promises, as the statistics rely on it."""
    cell_columns = episodes.true, episodes.pred, episodes.count
    if (
        not len(episodes) == len(episodes.ways) == len(episodes.num_cells)
        or len(episodes.classes) != episodes.offer_starts[-1]
        or any(len(column) != episodes.cell_starts[-1] for column in cell_columns)
    ):
        raise ValueError("its arrays differ in length")
    check_total(episodes.count, "the run")
    for chunk in episodes.chunks():
        ways = np.repeat(chunk.ways, chunk.num_cells)
        if (np.maximum(chunk.true, chunk.pred) >= ways).any():
            raise ValueError("a label is outside its episode")
        if (np.diff(chunk.offers_of(chunk.true) * size + chunk.pred) <= 0).any():
            raise ValueError("cells are repeated or out of order")
        if (np.diff(np.sort(chunk.offer_episodes * size + chunk.classes)) == 0).any():
            raise ValueError("an episode repeats a class")
