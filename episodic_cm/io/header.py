"""The JSON header that all our files share: a format, a version and the classes."""

from dataclasses import replace
from typing import Any

from episodic_cm.core.classes import Classes
from episodic_cm.inputs.classes import declare, with_groups, with_names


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


def check_version(version: int, newest: int) -> None:
    """Refuse a format version that this release does not know."""
    if version > newest:
        raise NewerFormatError(
            f"it has format version {version} and this release reads up to "
            f"{newest}; upgrade episodic_cm to open newer files"
        )
    if version not in range(1, newest + 1):
        raise ValueError(f"there is no format version {version}")
