"""Fit the names of a plot's rows into the room beside them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from episodic_cm.core.text import display_width, wrapped
from episodic_cm.plots.layout import thinned
from episodic_cm.plots.typography import LINE, Typography

_FREE_COLUMNS = 48  # where a figure can grow at will
_MOST_LINES = 3
_GAP = 0.4  # lines, between names that have several


class RowNames(NamedTuple):
    """The rows that are named, their labels, and the points that those take."""

    shown: range
    labels: list[str]
    size: float
    width: float
    height: float  # of the tallest


def fit_names(
    names: Sequence[Sequence[str]], font: Typography, across: float, pitch: float
) -> RowNames:
    """Wrap names into so many points across and down, in the largest type that can.

    A name comes in parts, which each start a line if it needs more than one. What
    still does not fit in the smallest type loses its middle, or is left out.
    """
    shown = thinned(len(names), pitch, 1.1 * font.smallest)
    names, pitch = [names[row] for row in shown], pitch * shown.step
    texts = [" ".join(parts) for parts in names]
    unit = font.column_width(texts)
    for size in font.sizes():
        columns = (
            _FREE_COLUMNS if across == math.inf else max(int(across / unit / size), 4)
        )
        lines = min(
            _MOST_LINES * max(map(len, names), default=1),
            int(pitch / (LINE * size) - _GAP),
        )
        if shown.step > 1 and size > 7:
            continue
        if pitch >= 1.1 * size and all(
            len(_lines(parts, columns, None)) <= max(lines, 1) for parts in names
        ):
            break
    wrapped_names = [_lines(parts, columns, max(lines, 1)) for parts in names]
    labels = ["\n".join(each) for each in wrapped_names]
    uses = Counter(labels)
    for place, row in enumerate(shown):
        if uses[labels[place]] > 1:  # cut alike; the row's number tells them apart
            cut = wrapped(f"{row + 1}: {texts[place]}", columns, max(lines, 1))
            labels[place] = "\n".join(cut)
    most = max(map(len, wrapped_names), default=1)
    height = LINE * size * (most + _GAP if most > 1 else 1)
    return RowNames(shown, labels, size, font.width(labels, size), height)


def _lines(parts: Sequence[str], columns: int, most: int | None) -> list[str]:
    text = " ".join(parts)
    if display_width(text) <= columns or (most is not None and most < len(parts)):
        return wrapped(text, columns, most)
    lines = [line for part in parts for line in wrapped(part, columns)]
    if most is None or len(lines) <= most:
        return lines
    each = most // len(parts)
    return [line for part in parts for line in wrapped(part, columns, each)]
