"""The samples that a page holds, as small pictures or text."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.run import Run
from episodic_cm.core.text import one_line
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.stats.samples.exhibits import (
    Exhibit,
    exhibits_of_cells,
    suspects_of_classes,
)
from episodic_cm.stats.samples.mistakes import suspects_heading

_SAMPLES_OF_A_LINK, _PIXELS, _CHARACTERS = 3, 128, 400
_FIRST_CELLS, _FIRST_CLASSES = 15, 500
# The album is full at the first of these that it reaches.
_MOST_CELLS, _MOST_SAMPLES, _MOST_BYTES = 10_000, 5_000, 6_000_000

# A class as (true,), or a cell as (true, pred), by position.
_Link = tuple[int, ...]


@dataclass
class _Pictures:
    """What `show` gave for some samples, by their position in the run's list."""

    run: Run
    show: Callable[[Any], object]
    entries: dict[int, dict[str, str]] = field(default_factory=dict)
    size: int = 0  # about the bytes that they take in the page

    @property
    def is_full(self) -> bool:
        return self.size > _MOST_BYTES or len(self.entries) > _MOST_SAMPLES

    def add(self, *samples: int) -> None:
        for sample in samples:
            if sample not in self.entries:
                entry = _entry(self.show, self.run.sample_ids.item(sample))
                self.entries[sample] = entry
                self.size += len(ascii(entry))


def make_album(
    run: Run, show: Callable[[Any], object], cells: Array, suspects: list[Id]
) -> dict[str, Any]:
    """Collect the suspects, and the samples of cells and classes while there is room.

    `cells` holds a row (true, pred) for each cell, the most interesting first.
    """
    pictures = _Pictures(run, show)
    suspect_ids = np.array(suspects, run.sample_ids.dtype)
    suspect_samples = np.searchsorted(run.sample_ids, suspect_ids).tolist()
    pictures.add(*suspect_samples)

    kept: dict[_Link, list[Exhibit]] = {}
    for link, exhibits in _by_priority(run, cells):
        if pictures.is_full:
            break
        for exhibit in exhibits:
            pictures.add(exhibit.sample, *(support for support, _ in exhibit.supports))
        kept[link] = exhibits
    cells_kept = sum(len(link) == 2 for link in kept)
    return {
        "samples": pictures.entries,
        "suspects": suspect_samples,
        "heading_of_class": suspects_heading(run, "this class"),
        # The keys are written as the `data-link` of a table's row is.
        "exhibits": {
            " ".join(map(str, link)): [exhibit._asdict() for exhibit in exhibits]
            for link, exhibits in kept.items()
        },
        "cells_left_out": len(cells) - cells_kept,
    }


def _by_priority(run: Run, cells: Array) -> list[tuple[_Link, list[Exhibit]]]:
    """Return the listed confusions, the suspects' classes, and the other cells."""
    true, pred = cells[:_MOST_CELLS].T
    of_cells = list(exhibits_of_cells(run, true, pred, _SAMPLES_OF_A_LINK).items())
    of_classes = [
        ((position,), exhibits)
        for position, exhibits in suspects_of_classes(run, _SAMPLES_OF_A_LINK).items()
    ]
    return [
        *of_cells[:_FIRST_CELLS],
        *of_classes[:_FIRST_CLASSES],
        *of_cells[_FIRST_CELLS:],
    ]


def _entry(show: Callable[[Any], object], sample_id: Id) -> dict[str, str]:
    picture = picture_of(show, sample_id, _PIXELS)
    if isinstance(picture, str):
        return {"id": str(sample_id), "text": one_line(picture, _CHARACTERS)}
    # Drawings and tiny images are small without loss, and would blur with it.
    lossless = max(picture.size) <= 32 or picture.getcolors(16) is not None
    file = io.BytesIO()
    picture.save(file, "webp", lossless=lossless)
    return {"id": str(sample_id), "webp": base64.b64encode(file.getvalue()).decode()}
