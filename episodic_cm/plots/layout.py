"""Make room for labels: grow a figure of ours, or shrink an Axes of the user's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from episodic_cm.core.types import Array

DPI = 200
MAX_NAME_WIDTH = 48
_BORDER = 0.15  # inches; also absorbs the change in text width between PNG and PDF
# Room for labels left, below, right and above a subplot at matplotlib's default
# spacing, as fractions of its size.
_GUTTER = np.array([0.15, 0.11, 0.0, 0.08])


class Frame:
    """An Axes to draw in: the user's, or that of a new figure of a given size."""

    def __init__(self, ax: Axes | None, width: float, height: float) -> None:
        self._own = ax is None
        if ax is None:
            figure = plt.figure(figsize=(width, height), dpi=DPI, layout="none")
            ax = figure.add_subplot()
            ax.set_position((0, 0, 1, 1))
        self.ax = ax
        # In inches: the PDF and SVG backends change the dpi when they measure text.
        self._slot = ax.bbox.transformed(ax.figure.dpi_scale_trans.inverted())

    @property
    def points(self) -> Array:
        """The width and height of the Axes, in points."""
        return np.multiply(self.ax.bbox.size, 72 / self.ax.figure.dpi)

    def fit(self) -> bool:
        """Bring all labels inside. Return whether the Axes changed its size."""
        ax, figure = self.ax, self.ax.figure
        in_layout = ax.get_in_layout()
        with _without_glyph_warnings():
            # A title wider than a user's Axes is not helped by shrinking them.
            outer = ax.get_tightbbox(for_layout_only=not self._own) or ax.bbox
        margins = np.subtract(outer.extents, ax.bbox.extents) * [-1, -1, 1, 1]
        if self._own and isinstance(figure, Figure):
            # Whole pixels, so that every cell of a large heatmap gets the same number.
            margins = np.ceil(margins + _BORDER * figure.dpi)
            size = np.round(ax.bbox.size)
            box = Bbox.from_bounds(*margins[:2], *size)
            figure.set_size_inches((margins[:2] + size + margins[2:]) / figure.dpi)
        else:
            slot = self._slot.transformed(figure.dpi_scale_trans)
            excess = np.maximum(margins - _GUTTER * np.tile(slot.size, 2), 0)
            needed = np.maximum(excess[:2] + excess[2:], 1)
            excess *= np.tile(np.minimum(0.7 / needed * slot.size, 1), 2)
            box = Bbox.from_extents(*(slot.extents + excess * [1, 1, -1, -1]))
        ax.set_position(box.transformed(figure.transSubfigure.inverted()))
        ax.set_in_layout(in_layout)  # so that the user's layout engine still applies
        return not self._own


def thinned(count: int, points_each: float, largest: float) -> tuple[range, float]:
    """Return which of some evenly spaced labels have room, and their font size."""
    size = min(largest, points_each / 1.15)
    if size >= 5:
        return range(count), size
    round_steps = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    step = next(step for step in round_steps if step * points_each >= 12)
    return range(0, count, step), 7


@contextmanager
def _without_glyph_warnings() -> Iterator[None]:
    """Hide the warning for each missing glyph: `text_style` gave one for them all."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing")
        yield
