"""What the page of a run and that of a comparison share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core import Id, PathLike
from episodic_cm.core.classes import Classes
from episodic_cm.core.text import one_line
from episodic_cm.io.files import atomic_write
from episodic_cm.report import glossary, markup

PAIRS_OF_A_CLASS = 8  # that its panel lists
_MOST_ROWS = 3_000  # a longer table makes a browser slow
_SUBJECT_WIDTH = 150


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """Fill a template, and only then touch the file."""
    page = markup.render(template, glossary=glossary, **values)
    with atomic_write(path, "page") as file:
        file.write(page.encode())


def subject_of(metadata: dict[str, Any]) -> str:
    """Say what was tested, such as the model and the data set, for the title."""
    parts = (
        value if isinstance(value, str) else f"{key} {value}"
        for key, value in metadata.items()
        if key != "shot" and not isinstance(value, list | dict)  # the protocol has that
    )
    return one_line(", ".join(parts), _SUBJECT_WIDTH)


def rows_that_fit(table: pd.DataFrame, needed: list[Id]) -> pd.DataFrame:
    """Return the first rows of a table of classes, and all that the page refers to."""
    is_needed = table.index.isin(needed)
    has_room = np.cumsum(~is_needed) <= _MOST_ROWS - np.count_nonzero(is_needed)
    return table.iloc[np.flatnonzero(is_needed | has_room)]


def names_and_ids(
    classes: Classes, positions: Iterable[int]
) -> dict[str, dict[int, str]]:
    """Return what a script shows of some classes, and what it puts in the address."""
    names = {at: classes.distinct_names[at] for at in positions}
    return {"names": names, "ids": {at: str(classes.ids[at]) for at in names}}
