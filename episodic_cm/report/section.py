"""A part of a report, in a form that can become text or HTML."""

from collections.abc import Sequence
from typing import NamedTuple

SCOPE = (
    "An interval over episodes holds for this test set, not new images or classes. "
    "Every rate holds only for the way that was tested."
)


class Section(NamedTuple):
    """A heading, then labelled facts, a table and a note. All are plain text."""

    heading: str = ""
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()  # the first row names the columns
    align: str = ""  # "<" or ">" for each column
    note: str = ""
