"""Run files, which hold every episode, and their kin for pickles (docs/files.md).

Reading checks all that the rest of the library takes for granted about a run.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import lt
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.columns import (
    COUNT,
    PRED,
    QUERY_IDS,
    ROLES,
    SUPPORT_IDS,
    TRUE,
    Column,
    value_column,
)
from episodic_cm.core.encounters import Encounters
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import MAX_COUNT, check_total
from episodic_cm.core.queries import queries_of, stored_order
from episodic_cm.core.ragged import narrowed
from episodic_cm.core.run import Kind, Run, count_matrix
from episodic_cm.core.samples import (
    check_no_leak,
    check_one_class_each,
    check_subjects,
    id_array,
    require_ids_for_subjects,
)
from episodic_cm.inputs import probabilities
from episodic_cm.inputs.arrays import as_int, check_choice
from episodic_cm.inputs.metadata import as_metadata, as_subjects
from episodic_cm.inputs.values import check_finite, declare_values
from episodic_cm.io.archive import Archive, open_archive, write_archive
from episodic_cm.io.files import atomic_write, errors_with_path
from episodic_cm.io.headers import (
    make_header,
    matrix_header,
    read_bare_run,
    read_header,
    read_no_answer,
)

_RUN, _RUN_VERSION = "episodic_cm run", 5
_MATRIX, _MATRIX_VERSION = "episodic_cm matrix", 3
# For each table of the episodes, the array that says how many rows each episode owns.
_SIZES_NAME = {
    "offers": "ways",
    "cells": "num_cells",
    "queries": "num_queries",
    "supports": "num_supports",
    "episodes": "num_rows",
}
# The arrays of the samples, by their table and column.
_SAMPLE_ARRAYS = {
    ("queries", QUERY_IDS): "query",
    ("supports", SUPPORT_IDS): "support",
    ("supports", TRUE): "support_label",
}
_KINDS = {Kind.EPISODES: "episodes", Kind.TEST_SET: "test set"}
_LISTS = "asked", "offered"  # the tables of a matrix's `Encounters`
_COUNTS = range(1, MAX_COUNT + 1)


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
    write = _write_run if run.kind is not Kind.MATRIX else _write_matrix
    write(run, file)
    return file.getvalue()


def from_bytes(data: bytes) -> Run:
    """Undo `to_bytes`."""
    with open_archive(io.BytesIO(data)) as archive:
        is_matrix = archive.header["format"] == _MATRIX
        return _read_matrix(archive) if is_matrix else _read_run(archive)


def _lowest_version(run: Run) -> int:
    """Return the first version that holds a run, so that earlier releases read it."""
    if _listed_columns(run) or run.values or run.scores:
        return 5
    if run.kind is Kind.TEST_SET:
        return 4
    if run.subject_of or run.no_answer is not None:
        return 3
    return 2 if run.roles else 1


def _write_run(run: Run, file: BinaryIO) -> None:
    ids, version = run.episodes.ids.tolist(), _lowest_version(run)
    header = make_header(_RUN, version, run.classes) | {
        "ignore_index": run.ignore_index,
        "metadata": as_metadata(run.metadata),
        "episode_ids": None if ids.count(None) == len(ids) else ids,
    }
    if version >= 2:
        header |= {"roles": run.roles, "sample_ids": run.sample_ids.tolist()}
    if version >= 3:
        header |= {"subjects": list(run.subject_of.items()), "no_answer": run.no_answer}
    if version == 4:
        header |= {"test_set": True}
    columns = _listed_columns(run)
    if version >= 5:
        header["kind"] = _KINDS.get(run.kind, _KINDS[Kind.EPISODES])
        header["columns"] = [column._asdict() for column in columns]
        header |= {"values": dict(run.values), "scores": run.scores}

    array_names = _SAMPLE_ARRAYS | _array_names(columns)
    arrays = {} if run.arrival is None else {"arrival": run.arrival}
    for key, table in run.episodes.tables.items():
        arrays[_SIZES_NAME[key]] = narrowed(table.sizes)
        for name, column in table.columns.items():
            arrays[array_names.get((key, name), name)] = column
    write_archive(file, header, arrays)


def _listed_columns(run: Run) -> list[Column]:
    """Return the further columns that only a header can name: all but sample ids."""
    columns = run.episodes.columns
    return sorted(c for c in columns if (c.table, c.name) not in _SAMPLE_ARRAYS)


def _array_names(columns: list[Column]) -> dict[tuple[str, str], str]:
    """Name the array of each by its number, as a column's name can be any text."""
    return {(c.table, c.name): f"column_{n}" for n, c in enumerate(columns)}


def _read_run(archive: Archive) -> Run:
    header = archive.header
    classes = read_header(header, _RUN, _RUN_VERSION)
    version = header["version"]
    no_answer = read_no_answer(header, classes) if version >= 3 else None
    sample_ids = _sample_ids(header["sample_ids"] if version >= 2 else [])
    episodes = _read_episodes(archive, len(classes), len(sample_ids))
    _check_episodes(episodes, len(classes), may_abstain=no_answer is not None)
    if header["ignore_index"] is not None:
        as_int(header["ignore_index"], "ignore_index")
    run = Run(
        classes=classes,
        source=episodes,
        ignore_index=header["ignore_index"],
        metadata=as_metadata(header["metadata"]),
        sample_ids=sample_ids,
        subject_of=_subjects(header["subjects"]) if version >= 3 else {},
        no_answer=no_answer,
        values=declare_values(header["values"] if version >= 5 else None),
        scores=header["scores"] if version >= 5 else None,
    )
    _check_declared(run)
    if run.roles or len(sample_ids):
        _check_samples(run)
    if run.subject_of and len(episodes):
        require_ids_for_subjects(episodes.columns)
    return _read_test_set(archive, run) if _holds_test_set(header) else run


def _holds_test_set(header: dict[str, Any]) -> bool:
    if header["version"] < 5:
        if header["version"] == 4 and header["test_set"] is not True:
            raise ValueError("test_set is not true")
        return bool(header["version"] == 4)
    if header["kind"] not in _KINDS.values():
        raise ValueError(f"there is no kind {header['kind']!r}")
    return bool(header["kind"] == _KINDS[Kind.TEST_SET])


def _read_episodes(archive: Archive, num_classes: int, num_samples: int) -> Episodes:
    ids = archive.header["episode_ids"]
    labels, answers = range(num_classes), range(num_classes + 1)  # or no answer
    columns = {
        "offers": {"classes": archive.integers("classes", labels)},
        "cells": {
            name: archive.integers(name, allowed)
            for name, allowed in ((TRUE, labels), (PRED, answers), (COUNT, _COUNTS))
        },
    }
    for (table, name), array_name in _SAMPLE_ARRAYS.items():
        if table in _roles(archive.header):
            allowed = labels if name == TRUE else range(num_samples)
            array = archive.integers(array_name, allowed)
            columns.setdefault(table, {})[name] = array
    for column, array in _read_listed_columns(archive):
        columns.setdefault(column.table, {})[column.name] = array

    count = len(archive.integers("ways", _COUNTS)) if ids is None else len(ids)
    tables = {
        name: archive.table(_SIZES_NAME[name], count, own)
        for name, own in columns.items()
    }
    return Episodes(np.full(count, None) if ids is None else _episode_ids(ids), tables)


def _roles(header: dict[str, Any]) -> list[str]:
    """Return the tables that have sample ids."""
    if header["version"] < 2 or (header["version"] > 2 and header["roles"] == []):
        return []
    if header["roles"] not in (["queries"], ["supports"], list(ROLES)):
        raise ValueError("roles is not queries, supports or both")
    return list(header["roles"])


def _read_listed_columns(archive: Archive) -> Iterator[tuple[Column, Array]]:
    listed = archive.header["columns"] if archive.header["version"] >= 5 else []
    columns = [Column(**each) for each in listed]
    array_names, taken = _array_names(columns), {TRUE, PRED, COUNT, *ROLES.values()}
    for column in columns:
        is_new = isinstance(column.name, str) and column.name not in taken
        if not is_new or column.table not in ("queries", "episodes"):
            raise ValueError(f"no run has the column {column.name!r} of {column.table}")
        taken.add(column.name)
        name = array_names[column.table, column.name]
        if column.is_float:
            yield column, archive.floats(name)
        else:
            yield column, archive.integers(name, range(MAX_COUNT))


def _read_test_set(archive: Archive, run: Run) -> Run:
    """Check all that `as_test_set` promises, and return the run as a test set."""
    episodes, arrival = run.episodes, None
    has_other_tables = "supports" in episodes.tables or "episodes" in episodes.tables
    if episodes.ids.tolist() != [None] or has_other_tables:
        raise ValueError("a test set is not one episode, without an id or supports")
    if not np.array_equal(episodes.offers["classes"], np.arange(len(run.classes))):
        raise ValueError("a test set does not offer every class, in order")
    if "queries" in episodes.tables:
        places = np.arange(episodes.queries[0])
        if (stored_order(queries_of(episodes), len(run.classes)) != places).any():
            raise ValueError("the queries of a cell are out of order")
        if run.roles:
            arrival = archive.integers("arrival", range(len(places)))
            if not np.array_equal(np.sort(arrival), places):
                raise ValueError("arrival does not give each query a place of its own")
    return replace(run, kind=Kind.TEST_SET, arrival=arrival)


def _are_ids(values: Iterable[Any]) -> bool:
    """Tell whether some values are all integers or all strings."""
    return set(map(type, values)) in ({int}, {str}, set())


def _sample_ids(ids: list[Any]) -> Array:
    if type(ids) is not list or not _are_ids(ids) or not all(map(lt, ids, ids[1:])):
        raise ValueError("sample_ids are not distinct, sorted, and of one type")
    return id_array(ids)


def _subjects(pairs: list[Any]) -> dict[Id, Id]:
    subject_of = dict(pairs)
    are_ids = _are_ids(subject_of) and _are_ids(subject_of.values())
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
    for name, sizes in ("queries", episodes.queries), ("episodes", 1):
        if name in episodes.tables and (episodes.tables[name].sizes != sizes).any():
            raise ValueError(f"a column has more or fewer items than there are {name}")
    for chunk in episodes.chunks():
        cells, offers = chunk.cells, chunk.offers
        # No answer is stored as the label just past those of the episode.
        highest = np.maximum(cells["true"], cells["pred"] - int(may_abstain))
        if (highest >= cells.spread(chunk.ways)).any():
            raise ValueError("a label is outside its episode")
        # Each key is one number for a pair, which sorts as the pair does.
        cell_keys = chunk.offers_of("true") * (size + 1) + cells["pred"]
        offer_keys = offers.rows * size + offers["classes"]
        if (np.diff(cell_keys) <= 0).any():
            raise ValueError("cells are repeated or out of order")
        if (np.diff(np.sort(offer_keys)) == 0).any():
            raise ValueError("an episode repeats a class")


def _check_declared(run: Run) -> None:
    """Check that a run has the columns which its declarations promise."""
    check_choice(run.scores, "scores", *probabilities.KINDS)
    if not len(run.episodes):
        return
    tables = run.episodes.tables
    held = {c.name: tables[c.table].columns[c.name] for c in run.episodes.columns}
    for name in map(value_column, run.values):
        check_finite(held, [name])
        if held[name].dtype.kind != "f" and held[name].max() > 1:
            raise ValueError(f"{name} is neither floats nor booleans")
    for name, (low, high) in probabilities.RANGES.items() if run.scores else ():
        column = tables["queries"].columns[name]
        if column.min() < low or column.max() > high:
            raise ValueError(f"{name} is out of range")


def _check_samples(run: Run) -> None:
    episodes, tables = run.episodes, run.episodes.tables
    if "supports" in tables:
        supports = tables["supports"]
        if (supports[TRUE] >= supports.spread(episodes.ways)).any():
            raise ValueError("a support label is outside its episode")
    if (run.sample_classes < 0).any():
        raise ValueError("a sample is in no episode")
    check_one_class_each(episodes, run.sample_ids, run.classes.ids)
    check_no_leak(episodes, run.sample_ids)
    check_subjects(run.sample_ids.tolist(), run.subject_of)


def _write_matrix(run: Run, file: BinaryIO) -> None:
    counts = run.counts
    arrays = {
        "num_cells": np.diff(counts.indptr),
        PRED: counts.indices,
        COUNT: counts.data,
    }
    if encounters := run.encounters_with_gaps:
        for name in _LISTS:
            table = getattr(encounters, name)
            arrays |= {f"num_{name}": table.sizes, name: table.columns["classes"]}
    narrow = {name: narrowed(array) for name, array in arrays.items()}
    write_archive(file, matrix_header(_MATRIX, run), narrow)


def _read_matrix(archive: Archive) -> Run:
    classes = read_header(archive.header, _MATRIX, _MATRIX_VERSION)
    size = len(classes)
    pred, count = archive.integers(PRED, range(size)), archive.integers(COUNT, _COUNTS)
    cells = archive.table("num_cells", size, {PRED: pred, COUNT: count})
    check_total(cells["count"], "the matrix")
    counts = count_matrix(cells.rows, cells["pred"], cells["count"], size)
    encounters = None
    if archive.header["version"] >= 3:
        asked, offered = (
            archive.table(
                f"num_{name}", None, {"classes": archive.integers(name, range(size))}
            )
            for name in _LISTS
        )
        if len(asked) != len(offered):
            raise ValueError("its arrays differ in length")
        encounters = Encounters(asked, offered, size)
    return read_bare_run(archive.header, classes, counts, encounters)
