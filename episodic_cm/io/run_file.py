"""Run files, which hold every episode, and their kin for pickles (docs/files.md).

Each is an uncompressed .npz archive of a JSON header and ragged tables.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from operator import lt
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import MAX_COUNT, check_total
from episodic_cm.core.ragged import Ragged, narrowed
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.core.samples import (
    check_no_leak,
    check_one_class_each,
    check_subjects,
    id_array,
    require_ids_for_subjects,
)
from episodic_cm.inputs.arrays import as_int
from episodic_cm.inputs.metadata import as_metadata, as_subjects
from episodic_cm.io.files import (
    NewerFormatError,
    atomic_write,
    errors_with_path,
    make_header,
    matrix_header,
    read_bare_run,
    read_header,
    read_no_answer,
)

_RUN, _RUN_VERSION = "episodic_cm run", 4
_MATRIX, _MATRIX_VERSION = "episodic_cm matrix", 2
_SIZES_NAME = {
    "offers": "ways",
    "cells": "num_cells",
    "queries": "num_queries",
    "supports": "num_supports",
}
_COUNTS = range(1, MAX_COUNT + 1)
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

    def table(self, sizes_name: str, rows: int | None, **allowed: range) -> Ragged:
        """Read a table of so many rows, whose columns hold values in these ranges."""
        sizes = self.integers(sizes_name, range(MAX_COUNT))
        check_total(sizes, sizes_name)
        columns = {name: self.integers(name, allowed[name]) for name in allowed}
        table = Ragged.from_sizes(sizes, **columns)
        lengths = {len(column) for column in columns.values()}
        if lengths != {table.starts[-1]} or rows not in (None, len(table)):
            raise ValueError("its arrays differ in length")
        return table

    def integers(self, name: str, allowed: range) -> Array:
        """Read one flat array."""
        array = parse_npy(self._members.read(f"{name}.npy"))  # read() checks the CRC
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise ValueError(f"{name} is not a list of integers")
        if array.size and not all(
            int(v) in allowed for v in (array.min(), array.max())
        ):
            raise ValueError(f"{name} is out of range")
        return array


def save_run(run: Run, path: PathLike) -> None:
    """Write a run file."""
    with atomic_write(path, "run file") as file:
        _write_run(run, file)


def load_run(path: PathLike) -> Run:
    """Read a run file."""
    with (
        errors_with_path(path),
        Path(path).open("rb") as file,
        open_archive(file) as archive,
    ):
        return _read_run(archive)


def to_bytes(run: Run) -> bytes:
    """Return a run, with episodes or without, in a form that later releases read."""
    file = io.BytesIO()
    (_write_run if run.has_episodes else _write_matrix)(run, file)
    return file.getvalue()


def from_bytes(data: bytes) -> Run:
    """Undo `to_bytes`."""
    with open_archive(io.BytesIO(data)) as archive:
        is_matrix = archive.header["format"] == _MATRIX
        return _read_matrix(archive) if is_matrix else _read_run(archive)


def _write_run(run: Run, file: BinaryIO) -> None:
    ids = run.episodes.ids.tolist()
    # The lowest version that holds the run, so that earlier releases read it too.
    version = 2 if run.roles else 1
    if run.subject_of or run.no_answer is not None:
        version = 3
    if run.is_test_set:
        version = 4
    header = make_header(_RUN, version, run.classes) | {
        "ignore_index": run.ignore_index,
        "metadata": as_metadata(run.metadata),
        "episode_ids": None if ids.count(None) == len(ids) else ids,
    }
    if version >= 2:
        header |= {"roles": run.roles, "sample_ids": run.sample_ids.tolist()}
    if version >= 3:
        header |= {"subjects": list(run.subject_of.items()), "no_answer": run.no_answer}
    tables = {_SIZES_NAME[name]: table for name, table in run.episodes.tables.items()}
    if version >= 4:
        header |= {"test_set": run.is_test_set}
    if run.arrival is not None:
        queries = run.episodes.tables["queries"]
        columns = {**queries.columns, "arrival": run.arrival}
        tables[_SIZES_NAME["queries"]] = Ragged(queries.starts, columns)
    write_archive(file, header, tables)


def _read_run(archive: Archive) -> Run:
    header = archive.header
    classes = read_header(header, _RUN, _RUN_VERSION)
    no_answer = read_no_answer(header, classes) if header["version"] >= 3 else None
    labels, answers = range(len(classes)), range(len(classes) + 1)
    ids = header["episode_ids"]
    offers = archive.table("ways", None if ids is None else len(ids), classes=labels)
    cells = archive.table(
        "num_cells", len(offers), true=labels, pred=answers, count=_COUNTS
    )
    tables, sample_ids = {"offers": offers, "cells": cells}, id_array([])
    if header["version"] >= 2:
        sample_ids = _sample_ids(header["sample_ids"])
        tables |= _read_samples(archive, len(offers), range(len(sample_ids)), labels)
    episodes = Episodes(
        np.full(len(offers), None) if ids is None else _episode_ids(ids), tables
    )
    _check_episodes(episodes, len(classes), no_answer is not None)
    ignore_index = header["ignore_index"]
    if ignore_index is not None:
        as_int(ignore_index, "ignore_index")
    metadata = as_metadata(header["metadata"])
    subject_of = _subjects(header["subjects"]) if header["version"] >= 3 else {}
    run = Run(
        classes, episodes, ignore_index, metadata, sample_ids, subject_of, no_answer
    )
    if run.roles or len(sample_ids):
        _check_samples(run)
    if subject_of and len(episodes):
        require_ids_for_subjects(run.roles)
    return _read_test_set(archive, run) if header["version"] >= 4 else run


def _read_test_set(archive: Archive, run: Run) -> Run:
    """Check all that `as_test_set` promises, and return the run as a test set."""
    episodes, arrival = run.episodes, None
    if archive.header["test_set"] is not True:
        raise ValueError("test_set is not true")
    if episodes.ids.tolist() != [None] or "supports" in run.roles:
        raise ValueError("a test set is not one episode, without an id or supports")
    if not np.array_equal(episodes.offers["classes"], np.arange(len(run.classes))):
        raise ValueError("a test set does not offer every class, in order")
    if run.roles:
        samples = episodes.tables["queries"]["query"]
        arrival = archive.integers("arrival", range(len(samples)))
        if not np.array_equal(np.sort(arrival), np.arange(len(samples))):
            raise ValueError("arrival does not give each query a place of its own")
        falls = np.flatnonzero(np.diff(samples) < 0) + 1
        if not np.isin(falls, episodes.first_queries).all():
            raise ValueError("the samples of a cell are out of order")
    return replace(run, is_test_set=True, arrival=arrival)


def _read_samples(
    archive: Archive, rows: int, samples: range, labels: range
) -> dict[str, Ragged]:
    allowed = {
        "queries": {"query": samples},
        "supports": {"support": samples, "support_label": labels},
    }
    roles = archive.header["roles"]
    is_bare = roles == [] and archive.header["version"] >= 3
    if not is_bare and roles not in (["queries"], ["supports"], list(allowed)):
        raise ValueError("roles is not queries, supports or both")
    return {
        role: archive.table(_SIZES_NAME[role], rows, **allowed[role]) for role in roles
    }


def _sample_ids(ids: list[Any]) -> Array:
    is_one_type = set(map(type, ids)) in ({int}, {str}, set())
    if type(ids) is not list or not is_one_type or not all(map(lt, ids, ids[1:])):
        raise ValueError("sample_ids are not distinct, sorted, and of one type")
    return id_array(ids)


def _subjects(pairs: list[Any]) -> dict[Id, Id]:
    subject_of = dict(pairs)
    sides = subject_of.keys(), subject_of.values()
    are_ids = all(set(map(type, ids)) in ({int}, {str}, set()) for ids in sides)
    if type(pairs) is not list or len(subject_of) < len(pairs) or not are_ids:
        raise ValueError("subjects are not one id of one type for each sample")
    return as_subjects(subject_of)


def _episode_ids(ids: list[Any]) -> Array:
    given = [episode_id for episode_id in ids if episode_id is not None]
    if not set(map(type, given)) <= {int, str} or len(set(given)) < len(given):
        raise ValueError("episode_ids are not distinct integers or strings")
    return np.array(ids, object)


def _check_episodes(episodes: Episodes, size: int, may_abstain: bool) -> None:
    """Check all that `Episodes` promises, as the statistics rely on it."""
    if not episodes.cells.sizes.all():
        raise ValueError("an episode has no queries")
    check_total(episodes.cells.columns["count"], "the run")
    for chunk in episodes.chunks():
        cells, offers = chunk.cells, chunk.offers
        highest = np.maximum(cells["true"], cells["pred"] - may_abstain)
        if (highest >= cells.spread(chunk.ways)).any():
            raise ValueError("a label is outside its episode")
        if (np.diff(chunk.offers_of("true") * (size + 1) + cells["pred"]) <= 0).any():
            raise ValueError("cells are repeated or out of order")
        if (np.diff(np.sort(offers.rows * size + offers["classes"])) == 0).any():
            raise ValueError("an episode repeats a class")


def _check_samples(run: Run) -> None:
    episodes, tables = run.episodes, run.episodes.tables
    if "queries" in tables and (tables["queries"].sizes != episodes.queries).any():
        raise ValueError("an episode has more or fewer query ids than queries")
    supports = tables.get("supports")
    if (
        supports is not None
        and (supports["support_label"] >= supports.spread(episodes.ways)).any()
    ):
        raise ValueError("a support label is outside its episode")
    if (run.sample_classes < 0).any():
        raise ValueError("a sample is in no episode")
    check_one_class_each(episodes, run.sample_ids, run.classes.ids)
    check_no_leak(episodes, run.sample_ids)
    check_subjects(run.sample_ids.tolist(), run.subject_of)


def _write_matrix(run: Run, file: BinaryIO) -> None:
    counts = run.counts
    rows = Ragged.from_sizes(
        np.diff(counts.indptr), pred=counts.indices, count=counts.data
    )
    header = matrix_header(_MATRIX, run)
    write_archive(file, header, {"num_cells": rows})


def _read_matrix(archive: Archive) -> Run:
    classes = read_header(archive.header, _MATRIX, _MATRIX_VERSION)
    size = len(classes)
    cells = archive.table("num_cells", size, pred=range(size), count=_COUNTS)
    check_total(cells["count"], "the matrix")
    counts = count_matrix(cells.rows, cells["pred"], cells["count"], size)
    return read_bare_run(archive.header, classes, counts)


def write_archive(
    file: BinaryIO, header: dict[str, Any], tables: Mapping[str, Ragged]
) -> None:
    """Write each table's columns under their names, and its sizes under its key."""
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), "u1")
    }
    for sizes_name, table in tables.items():
        arrays |= {sizes_name: narrowed(table.sizes), **table.columns}
    # Uncompressed, so that a file's size bounds the memory that reading it takes.
    np.savez(file, **arrays)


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
