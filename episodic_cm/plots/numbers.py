"""The numbers in the cells of a static heatmap."""

import math

import numpy as np
from matplotlib.axes import Axes

from episodic_cm.core import Array
from episodic_cm.core.text import rounded
from episodic_cm.plots.typography import Typography, escape
from episodic_cm.plots.view import View

_NARROW = {"<0.01": "<.01", ">0.99": ">.99"}  # as wide as any other rate


def cell_texts(view: View, fmt: str | None) -> dict[tuple[int, int], str]:
    """Return the number of each cell that has data."""
    texts = {}
    for row, column in np.argwhere(~np.isnan(view.values)).tolist():
        count, value = view.counts[row, column], view.values[row, column]
        if fmt is not None:
            text = _formatted(float(value) if view.by else int(count), fmt)
        elif view.is_difference:
            text = (
                f"{value:+.2f}".replace("0.", ".").replace("-", "−")
                if round(value, 2)
                else "0"
            )
        else:
            text = rounded(value, 2) if view.by and count else str(count)
        texts[row, column] = _NARROW.get(text, text)
    return texts


def number_points(
    texts: dict[tuple[int, int], str], font: Typography, size: float
) -> float:
    """Return the width that a cell needs for numbers of this size."""
    return font.width(texts.values(), 10) / 10 * size / 0.92


def write_numbers(
    ax: Axes,
    texts: dict[tuple[int, int], str],
    colors: Array,
    cell: Array,
    font: Typography,
) -> None:
    """Write the numbers in black or white, whichever stands out, if they fit."""
    size = min(1.1 * font.tick, 0.8 * cell[1], cell[0] / number_points(texts, font, 1))
    if size < font.smallest:
        return
    size = max(font.smallest, 0.92 * size)  # some air, where there is room
    linear = ((colors[..., :3] + 0.055) / 1.055) ** 2.4
    luminance = linear @ [0.2126, 0.7152, 0.0722]
    for (row, column), text in texts.items():
        # At 0.179, black and white have the same contrast ratio.
        color = "white" if luminance[row, column] < 0.179 else "black"
        if text in ("0", "<.01") and luminance[row, column] > 0.9:
            color = "#707070"  # paler, so that the larger errors catch the eye
        ax.text(
            column + 0.5,
            row + 0.5,
            escape(text),
            color=color,
            ha="center",
            va="center_baseline",
            in_layout=False,
            **font.at(math.floor(10 * size) / 10),
        )


def _formatted(value: float, fmt: str) -> str:
    try:
        return format(value, fmt)
    except (TypeError, ValueError):
        kind = (
            "counts, such as ',d'" if isinstance(value, int) else "rates, such as '.0%'"
        )
        raise ValueError(f"fmt must be a format for {kind}, not {fmt!r}") from None
