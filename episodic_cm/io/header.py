"""The JSON description of classes that run files and logs share."""

from typing import Any

from episodic_cm.core.classes import Classes, declare


class NewerFormatError(ValueError):
    """A later release wrote this file."""


def check_version(header: dict[str, Any], kind: str, version: int) -> None:
    """Refuse the header of another kind of file, or of a later format."""
    if header["format"] != kind:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > version:
        raise NewerFormatError(
            f"it has format version {header['version']} and this release reads up to "
            f"{version}; upgrade episodic_cm to open newer files"
        )
    if header["version"] != version:
        raise ValueError(f"there is no format version {header['version']}")


def describe_classes(classes: Classes) -> dict[str, Any]:
    """Return the header fields of the classes."""
    # Pairs, because JSON would turn integer keys into strings.
    return {
        "class_ids": list(classes.ids),
        "declared": classes.declared,
        "class_names": list(classes.name_of.items()),
        "class_groups": list(classes.group_of.items()),
    }


def read_classes(header: dict[str, Any]) -> Classes:
    """Return the classes of a header, checked as a user's would be."""
    ids = declare(class_ids=header["class_ids"]).ids if header["class_ids"] else ()
    named = Classes().with_names(dict(header["class_names"]))
    grouped = Classes().with_groups(dict(header["class_groups"]))
    return Classes(ids, bool(header["declared"]), named.name_of, grouped.group_of)
