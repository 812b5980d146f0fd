"""The header that run files, logs and pickles share: format, version and classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from episodic_cm.core import Id
from episodic_cm.core.classes import Classes, check_no_answer
from episodic_cm.core.encounters import Encounters
from episodic_cm.core.limits import check_total
from episodic_cm.core.run import Run, bare_run
from episodic_cm.inputs.arrays import as_id
from episodic_cm.inputs.class_lists import declare, with_groups, with_names
from episodic_cm.inputs.count_tables import as_counts


class NewerFormatError(ValueError):
    """A later release wrote this file."""


def make_header(kind: str, version: int, classes: Classes) -> dict[str, Any]:
    """Return the fields that every header starts with."""
    return {
        "format": kind,
        "version": version,
        "class_ids": list(classes.ids),
        "declared": classes.declared,
        # Pairs, because JSON would turn integer keys into strings.
        "class_names": list(classes.name_of.items()),
        "class_groups": list(classes.group_of.items()),
    }


def read_header(header: dict[str, Any], kind: str, newest: int) -> Classes:
    """Return the classes of a header, checked as a user's would be."""
    if header["format"] != kind:
        raise ValueError(f"its format is {header['format']!r}")
    check_version(header["version"], newest)
    ids = declare(class_ids=header["class_ids"]).ids if header["class_ids"] else ()
    classes = with_names(Classes(), dict(header["class_names"]))
    classes = with_groups(classes, dict(header["class_groups"]))
    return replace(classes, ids=ids, declared=bool(header["declared"]))


def matrix_header(kind: str, run: Run) -> dict[str, Any]:
    """Return the header of a bare matrix, in the lowest version that can hold it.

    Version 2 adds the missing answers. With version 3, the caller adds which pairs met.
    """
    version = 3 if run.encounters_with_gaps else 1 if run.no_answer is None else 2
    header = make_header(kind, version, run.classes)
    if version >= 2:
        header["no_answer"] = run.no_answer
    if run.no_answer is not None:
        header["no_answers"] = run.no_answers.tolist()
    return header


def read_bare_run(
    header: dict[str, Any], classes: Classes, counts: Any, encounters: Encounters | None
) -> Run:
    """Return a sparse matrix as a run, with what `matrix_header` said of it."""
    version, missing = header["version"], None
    no_answer = read_no_answer(header, classes) if version >= 2 else None
    if no_answer is not None or version == 2:
        missing = as_counts(header["no_answers"], "no_answers")
        if no_answer is None or missing.shape != (len(classes),):
            raise ValueError("no_answers is not one count for each class")
        check_total(np.append(counts.data, missing), "the matrix")
    return bare_run(classes, counts, no_answer, missing, encounters)


def read_no_answer(header: dict[str, Any], classes: Classes) -> Id | None:
    """Return the value that stands for no answer, checked as a user's would be."""
    no_answer = header["no_answer"]
    check_no_answer(no_answer, classes.ids)
    return None if no_answer is None else as_id(no_answer, "no_answer")


def check_version(version: int, newest: int) -> None:
    """Refuse a format version that this release does not know."""
    if version > newest:
        raise NewerFormatError(
            f"it has format version {version} and this release reads up to "
            f"{newest}; upgrade episodic_cm to open newer files"
        )
    if version not in range(1, newest + 1):
        raise ValueError(f"there is no format version {version}")
