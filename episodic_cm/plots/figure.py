"""What all static plots share: a figure that matplotlib lays out, and its headings."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox

from episodic_cm.core.text import display_width
from episodic_cm.plots.typography import Typography, keep_plain, without_glyph_warnings

DPI = 200
BORDER = 3  # points
_NARROWEST, _WIDEST = 2, 40  # inches
_AT_OTHER_DPI = 1.06  # text is a little wider at some resolutions
_WITH_GUTTERS = 1.2  # an Axes and the space around it, at matplotlib's default spacing
_SPARE = 600  # points for the labels of a new figure, until `fit` has measured them
_MEASURED_NAMES = 12


class Size(NamedTuple):
    """A width and a height in points. A room is infinite where its figure may grow."""

    width: float
    height: float


class Headings(NamedTuple):
    """The title of a plot, and the labels of its axes."""

    title: str
    xlabel: str
    ylabel: str


def waiting_axes(ax: Axes | None, *sizes: object) -> Axes | None:
    """Return the Axes to draw on: those given, or the current ones if still empty.

    So ``plt.figure(figsize=...)`` and ``plt.subplot(...)`` work as they do for seaborn,
    unless the call has `sizes` of its own.
    """
    has_own_size = any(size is not None for size in sizes)
    if ax is not None or has_own_size or not plt.get_fignums():
        return ax
    figure = plt.gcf()
    if not (figure.axes or figure.images):
        if figure.get_layout_engine() is None:  # or long names would be cut off
            figure.set_layout_engine("tight")
        return figure.add_subplot()
    current = figure.gca() if figure.axes else None
    is_used = current is None or current.has_data() or current.texts or current.tables
    return None if is_used else current


def room_for(ax: Axes | None, width: float | None, figsize: Any = None) -> Size:
    """Return the points that a plot and its labels may take across and down."""
    if sum(place is not None for place in (ax, width, figsize)) > 1:
        raise ValueError("give one of ax=, width= and figsize=, not both")
    if width is not None:
        if not (isinstance(width, Real) and _NARROWEST <= width <= _WIDEST):
            raise ValueError(
                f"width is that of the figure in inches, from {_NARROWEST} to "
                f"{_WIDEST}, not {width!r}"
            )
        return Size(72 * width - 2 * BORDER, math.inf)
    if figsize is not None:
        if np.shape(figsize) != (2,) or not all(1 <= side <= 100 for side in figsize):
            raise ValueError(
                f"figsize is two sides of 1 to 100 inches, not {figsize!r}"
            )
        return Size(*(np.multiply(figsize, 72.0) - 2 * BORDER))
    if ax is None:
        return Size(math.inf, math.inf)
    # The place in the grid, as a layout engine may have moved the Axes already.
    figure: Any = ax.figure
    spec = ax.get_subplotspec()
    share = (spec.get_position(figure) if spec else ax.get_position()).size
    with_gutters = np.minimum(np.multiply(share, _WITH_GUTTERS), 1)
    points = with_gutters * figure.bbox.size * 72 / figure.dpi
    return Size(*points.round(3))  # so that equal subplots get equal type


class _Layout(TightLayoutEngine):
    """The tight layout, which alone would let a wide title or x label stick out."""

    def execute(self, fig: Any) -> None:
        """Lay a figure out; this happens at every draw, as text varies with the dpi."""
        super().execute(fig)
        if fig.axes:
            _keep_headings_on_page(fig.axes[0])


def _keep_headings_on_page(ax: Any) -> None:
    """Centre the title and the x label on the Axes, as far as the figure allows."""
    page = ax.figure.bbox.padded(-BORDER * ax.figure.dpi / 72)
    centre = ax.bbox.x0 + ax.bbox.width / 2
    for text in ax.title, ax.xaxis.label:
        if text.get_horizontalalignment() == "center":
            half = text.get_window_extent().width / 2
            shift = max(page.x0 - centre + half, 0) + min(page.x1 - centre - half, 0)
            text.set_x(0.5 + shift / ax.bbox.width)


@contextmanager
def new_figure(inches: Sequence[float]) -> Iterator[Any]:
    """Yield a figure, and close it if the drawing fails."""
    # Unlike a constrained layout, this one lets the user call plt.tight_layout().
    # Without a rect, as in that call, it measures every label once and not twice.
    no_rect: Any = None
    layout = _Layout(pad=BORDER / plt.rcParams["font.size"], rect=no_rect)
    figure = plt.figure(figsize=(inches[0], inches[1]), dpi=DPI, layout=layout)
    try:
        yield figure
    except BaseException:
        plt.close(figure)
        raise


@contextmanager
def axes_for(ax: Axes | None, room: Size, inner: Size) -> Iterator[Axes]:
    """Yield the user's Axes, or those of a figure with room to spare for `fit`.

    `inner` is the size that the Axes should get, without their labels.
    """
    if ax is not None:
        yield ax
        keep_plain(ax)
        return
    size = np.where(np.isinf(room), np.add(inner, _SPARE), np.add(room, 2 * BORDER))
    with new_figure(np.round(size / 72, 9).tolist()) as figure:
        yield figure.add_subplot()


def fit(ax: Any, room: Size, inner: Size, *, keep_shape: bool = False) -> None:
    """Size a figure of ours so that its Axes get `inner`, as far as it may grow.

    With `keep_shape`, the height follows the width that the Axes really get.
    """
    figure, may_grow = ax.figure, np.isinf(room)
    keep_plain(ax)
    with without_glyph_warnings(), _only_longest_names(ax):
        # Measure the margins that the labels need: left and bottom, right and top.
        figure.get_layout_engine().execute(figure)
        edges, inches = figure.subplotpars, figure.get_size_inches()
        before = np.array([edges.left, edges.bottom]) * inches
        after = (1 - np.array([edges.right, edges.top])) * inches

        # Keep those margins, and stretch what lies between them.
        growth = np.divide(inner, ax.bbox.size * 72 / figure.dpi)
        if keep_shape and room.width < math.inf:
            growth /= growth[0]
        between = (inches - before - after) * growth
        inches = np.where(may_grow, before + between + after, inches)
        figure.set_size_inches(inches)
        figure.subplots_adjust(*before / inches, *(1 - after / inches))
        _keep_headings_on_page(ax)


@contextmanager
def _only_longest_names(ax: Axes) -> Iterator[None]:
    """Hide the names that cannot decide a margin, as measuring hundreds is slow."""
    hidden = []
    for names in ax.get_xticklabels(), ax.get_yticklabels():
        longest_first = sorted(names, key=lambda name: -display_width(name.get_text()))
        hidden += longest_first[_MEASURED_NAMES:]
    for name in hidden:
        name.set_visible(False)
    yield
    for name in hidden:
        name.set_visible(True)


def add_headings(
    ax: Axes, headings: Headings, font: Typography, room: Size, pad: float = 6
) -> None:
    """Write the title and the two axis labels, wrapped to fit a room."""
    across, down = room.width / _AT_OTHER_DPI, room.height / _AT_OTHER_DPI
    title = font.wrap(headings.title, font.title, across)
    xlabel = font.wrap(headings.xlabel, font.label, across)
    ylabel = font.wrap(headings.ylabel, font.label, down)
    ax.set_title(title, pad=pad, **font.at(font.title))
    ax.set_xlabel(xlabel, labelpad=3, **font.at(font.label))
    ax.set_ylabel(ylabel, labelpad=3, **font.at(font.label))


class _LegendUnderLabel(Legend):
    """A legend that follows the x label, wherever the layout or the user moves it."""

    def get_bbox_to_anchor(self) -> Any:
        label = self.axes.xaxis.label.get_window_extent()
        return Bbox.from_bounds((label.x0 + label.x1) / 2, label.y0, 0, 0)


def add_legend(
    ax: Axes, keys: Sequence[Artist], font: Typography, across: float
) -> None:
    """Explain some keys under the plot, in lines of so many points."""
    if not keys:
        return
    labels = [str(key.get_label()) for key in keys]
    widths = [font.width([label], font.key) + 2.5 * font.key for label in labels]
    columns = len(keys)
    if sum(widths) > across:  # two columns may stick out a little
        columns = 2 if 2 * max(widths) < 1.2 * across else 1
    ax.legend_ = _LegendUnderLabel(
        ax,
        keys,
        labels,
        loc="upper center",
        ncols=columns,
        prop={"family": font.families, "size": font.key},
        borderaxespad=0.3,
        borderpad=0.2,
        columnspacing=0.8,
        handlelength=1.2,
        handleheight=1.2,
        handletextpad=0.5,
        frameon=False,
    )
