"""The samples that a page holds, as small pictures or text."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from episodic_cm.core.run import Run
from episodic_cm.core.text import one_line
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.stats.exhibits import exhibits_of_cells

_SAMPLES_OF_A_CELL, _PIXELS, _CHARACTERS = 3, 128, 400
# The album is full at the first of these that it reaches.
_MOST_CELLS, _MOST_SAMPLES, _MOST_BYTES = 10_000, 5_000, 6_000_000


def make_album(
    run: Run, show: Callable[[Any], object], cells: Array, suspects: list[Id]
) -> dict[str, Any]:
    """Collect the suspects, and the samples of the first cells while there is room.

    ``cells["true pred"]`` lists [sample, errors, chances, [[support, times], ...]].
    Samples are positions in the run's list, and the keys of ``samples``.
    """
    rows, columns = cells[:_MOST_CELLS].T
    found = exhibits_of_cells(run, rows, columns, _SAMPLES_OF_A_CELL)
    samples: dict[int, dict[str, str]] = {}

    def add(wanted: list[int]) -> int:
        new = [sample for sample in dict.fromkeys(wanted) if sample not in samples]
        samples.update({n: _entry(show, run.sample_ids.item(n)) for n in new})
        return sum(len(ascii(samples[sample])) for sample in new)

    first = np.searchsorted(run.sample_ids, np.array(suspects, run.sample_ids.dtype))
    size, kept = add(first.tolist()), {}
    for (true, pred), exhibits in found.items():
        if size > _MOST_BYTES or len(samples) > _MOST_SAMPLES:
            break
        for exhibit in exhibits:
            size += add([exhibit.sample, *(support for support, _ in exhibit.supports)])
        kept[f"{true} {pred}"] = [
            [e.sample, e.errors, e.chances, e.supports] for e in exhibits
        ]
    return {
        "samples": samples,
        "suspects": first.tolist(),
        "cells": kept,
        "cells_left_out": len(cells) - len(kept),
    }


def _entry(show: Callable[[Any], object], sample_id: Id) -> dict[str, str]:
    picture = picture_of(show, sample_id, _PIXELS)
    if isinstance(picture, str):
        return {"id": str(sample_id), "text": one_line(picture, _CHARACTERS)}
    # Drawings and tiny images are small without loss, and would blur with it.
    lossless = max(picture.size) <= 32 or picture.getcolors(16) is not None
    file = io.BytesIO()
    picture.save(file, "webp", lossless=lossless)
    return {"id": str(sample_id), "webp": base64.b64encode(file.getvalue()).decode()}
