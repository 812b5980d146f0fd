"""Make room for labels: size a figure of ours, or shrink an Axes of the user's.

Constrained layout would move the Axes again at each save. Here their size must be
final when we draw, as it decides which names and numbers fit.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation

from episodic_cm.core import Array
from episodic_cm.plots.typography import Typography, without_glyph_warnings

DPI = 200
_BORDER = 4  # points
_SLACK = 1.03  # text is this much wider at some resolutions
_NARROWEST, _WIDEST = 2, 40  # inches
# Room for labels left, below, right and above a subplot at matplotlib's default
# spacing, as fractions of its size.
_GUTTER = np.array([0.15, 0.1, 0.0, 0.08])


def room_for(ax: Axes | None, width: float | None) -> Array:
    """Return the points that a plot may take across and down, or infinity."""
    if width is not None:
        if ax is not None:
            raise ValueError("give width= or ax=, not both; an Axes has its own size")
        if not (isinstance(width, Real) and _NARROWEST <= width <= _WIDEST):
            raise ValueError(
                f"width is that of the figure in inches, from {_NARROWEST} to "
                f"{_WIDEST}, not {width!r}"
            )
        return np.array([72 * width - 2 * _BORDER, math.inf])
    if ax is None:
        return np.full(2, math.inf)
    # Rounded, so that equal subplots get equal type.
    return np.asarray(np.round(72 * _slot(ax).size, 3))


class Frame:
    """An Axes to draw in: the user's, or that of a new figure."""

    def __init__(
        self,
        ax: Axes | None,
        width: float | None,
        points: Sequence[float],
        font: Typography,
    ) -> None:
        """`points` is the size of new Axes, but `width` decides how wide they end."""
        self._own, self._width, self._font = ax is None, width, font
        self._room = room_for(ax, width)
        if ax is None:
            figure = plt.figure(figsize=np.divide(points, 72), dpi=DPI, layout="none")
            ax = figure.add_subplot()
            ax.set_position((0, 0, 1, 1))
        self.ax, self._slot = ax, _slot(ax)
        self._keys: list[Artist] = []

    @property
    def points(self) -> Array:
        """The width and height of the Axes, in points."""
        return np.multiply(self.ax.bbox.size, 72 / self.ax.figure.dpi)

    def label(self, title: str, xlabel: str, ylabel: str, title_pad: float = 6) -> None:
        """Write the title and the axis labels, wrapped to the room that there is."""
        ax, font, across = self.ax, self._font, self._room[0] / _SLACK
        down = self._room[1] if self._room[1] < math.inf else max(self.points[1], 100)
        # With `y`, matplotlib does not measure every label again to place the title.
        ax.set_title(
            font.wrap(title, font.title, across),
            y=1,
            pad=title_pad,
            **font.at(font.title),
        )
        ax.set_xlabel(font.wrap(xlabel, font.label, across), **font.at(font.label))
        ax.set_ylabel(font.wrap(ylabel, font.label, down), **font.at(font.label))

    def explain(self, keys: Sequence[Artist]) -> None:
        """Ask for a legend of these keys, under the plot."""
        self._keys = list(keys)

    def fit(self) -> None:
        """Bring all labels inside, by sizing the figure or by shrinking the Axes."""
        ax: Any = self.ax
        with without_glyph_warnings():
            margins = self._margins()
            if self._keys:
                margins[1] += self._add_legend(under=margins[1])
            in_layout = ax.get_in_layout()
            box = self._size_figure(margins) if self._own else self._shrink(margins)
            inches_to_figure = (
                ax.figure.dpi_scale_trans + ax.figure.transSubfigure.inverted()
            )
            ax.set_position(box.transformed(inches_to_figure))
            ax.set_in_layout(in_layout)  # so the user's layout engine still applies
            for artist in filter(None, [ax.title, ax.xaxis.label, ax.get_legend()]):
                self._slide_inside(artist)

    def _margins(self) -> Array:
        """Return the inches that labels take left, below, right and above."""
        ax = self.ax
        # What is too wide is not helped by smaller Axes. It was wrapped instead.
        outer = ax.get_tightbbox(for_layout_only=self._room[0] < math.inf) or ax.bbox
        pixels = np.subtract(outer.extents, ax.bbox.extents) * [-1, -1, 1, 1]
        return np.asarray(pixels / ax.figure.dpi)

    def _add_legend(self, under: float) -> float:
        ax, font = self.ax, self._font
        labels = [str(key.get_label()) for key in self._keys]
        widest = font.width(labels, font.key) + 3 * font.key
        across = min(self._room[0], max(self.points[0], 250))
        self._under_labels = ax.transAxes + ScaledTranslation(
            0, -under, ax.figure.dpi_scale_trans
        )
        legend = ax.legend(
            handles=self._keys,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=self._under_labels,
            ncols=max(1, int(across // widest)),
            prop={"family": font.families, "size": font.key},
            borderaxespad=0.3,
            borderpad=0.2,
            columnspacing=1,
            handlelength=1.2,
            handleheight=1.2,
            handletextpad=0.5,
            frameon=False,
        )
        return float(
            legend.get_window_extent().height / ax.figure.dpi + 0.3 * font.key / 72
        )

    def _size_figure(self, margins: Array) -> Bbox:
        # Whole pixels, so that every cell of a large heatmap gets the same number.
        margins = np.ceil((_SLACK * margins + _BORDER / 72) * DPI) / DPI
        size = np.round(self.points / 72 * DPI) / DPI
        if self._width is not None:
            size[0] = self._width - margins[0] - margins[2]
        whole = margins[:2] + size + margins[2:]
        figure: Any = self.ax.figure
        figure.set_size_inches(self._width or whole[0], whole[1])
        self._slot = Bbox.from_bounds(0, 0, *whole).padded(-_BORDER / 72)
        return Bbox.from_bounds(*margins[:2], *size)

    def _shrink(self, margins: Array) -> Bbox:
        slot = self._slot
        own = self.ax.bbox.transformed(self.ax.figure.dpi_scale_trans.inverted())
        gutters = np.subtract(own.extents, slot.extents) * [1, 1, -1, -1]
        margins = np.maximum(margins + 1 / 72, gutters)
        needed = margins[:2] + margins[2:]
        margins *= np.tile(np.minimum(0.85 / needed * slot.size, 1), 2)
        return Bbox.from_extents(*(slot.extents + margins * [1, 1, -1, -1]))

    def _slide_inside(self, artist: Any) -> None:
        """Move a text or a legend sideways if, centred on the Axes, it sticks out."""
        ax, to_pixels = self.ax, self.ax.figure.dpi_scale_trans
        box, slot = artist.get_window_extent(), self._slot.transformed(to_pixels)
        shift = (max(slot.x0 - box.x0, 0) + min(slot.x1 - box.x1, 0)) / ax.bbox.width
        if isinstance(artist, Legend):
            artist.set_bbox_to_anchor((0.5 + shift, 0), self._under_labels)
        else:
            artist.set_x(0.5 + shift)


def thinned(count: int, pitch: float, needed: float) -> range:
    """Return which of some labels, `pitch` points apart, get the points they need."""
    if pitch >= needed:
        return range(count)
    round_steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return range(0, count, next(s for s in round_steps if s * pitch >= 1.5 * needed))


def _slot(ax: Axes) -> Bbox:
    """Return the Axes and their gutters, in inches: backends change the dpi."""
    figure = ax.figure
    own = ax.bbox.transformed(figure.dpi_scale_trans.inverted())
    padded = Bbox.from_extents(
        *(own.extents + _GUTTER * np.tile(own.size, 2) * [-1, -1, 1, 1])
    )
    page = figure.bbox.transformed(figure.dpi_scale_trans.inverted())
    return Bbox.intersection(padded, page) or padded
