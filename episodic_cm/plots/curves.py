"""The cells of a results table as lines, such as the accuracy against the shot."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from episodic_cm.core import Array
from episodic_cm.core.keys import check_key, is_number
from episodic_cm.core.text import capitalized, printable
from episodic_cm.plots import figure
from episodic_cm.plots.typography import (
    Typography,
    escape,
    keep_plain,
    keep_texts_plain,
    without_glyph_warnings,
)
from episodic_cm.stats.studies.cells import MEASURE, Cell
from episodic_cm.stats.studies.study import Study

# The first six colours are those of Okabe and Ito, which survive colour blindness. All
# show on light and on dark backgrounds. Markers and dashes tell the lines apart in
# greyscale. No two of these lists have a common factor in their lengths, so that many
# lines each get their own style.
_COLORS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #777777 #aa4499 #999933"
_MARKERS = "os^Dv<P>X*h"
_DASHES = ["-", "--", ":", "-."]

# All sizes are in points.
_NARROWEST_PANEL, _USUAL_PANEL = 105, 230
_LOWEST_PANEL, _TALLEST_PANEL = 75, 160
_PAGE = 500  # the height that a page leaves for the panels, beside a caption
_LABELS_ACROSS, _LABELS_DOWN = 36, 16  # what the ticks and labels of a panel take
_MOST_COLUMNS = 4  # in a figure that sizes itself
_NARROWEST_TYPE = 175  # the type of a narrower panel is scaled as if for this width
_LOG_RANGE = 30  # numbers that span more than this factor get a log scale


class _Style(NamedTuple):
    """How one line is drawn and named."""

    label: str
    keywords: dict[str, Any]


class _Ticks(NamedTuple):
    """The values along the x axis, from left to right."""

    places: dict[str, float]  # by the text of each value
    labels: list[str]
    are_numbers: bool  # or else names, at 0, 1, 2, ...


class _Grid(NamedTuple):
    """How the panels of a new figure are arranged."""

    rows: int
    columns: int
    panel_width: float  # in points, with its labels


def draw(
    study: Study, x: str, panels: str | None, width: float | None, given: Any
) -> Array:
    """Draw a panel for each value of `panels`, or one, and return their Axes."""
    keys = study.spec.keys
    check_key(x, "x", "row or column", keys)
    if panels is not None:
        check_key(panels, "panels", "further", [key for key in keys if key != x])
    # An average over x has no place on that axis.
    cells = study.runs_cells if x == study.spec.average else study.cells
    line_keys = [key for key in keys if key not in (x, panels)]
    styles = _styles(study, cells, line_keys)
    by_panel = _grouped(cells, [panels] if panels else [])
    titles = [
        study.label_of(panels, c[0].place[panels]) if panels else "" for c in by_panel
    ]
    ticks = _ticks(cells, x)
    if study.spec.has_measures and x == MEASURE:
        ticks = ticks._replace(
            labels=[printable(study.heading_of(m)) for m in ticks.places]
        )
    titles_name_metrics = study.spec.has_measures and panels == MEASURE
    xlabel = capitalized(x)
    ylabels = [_ylabel(own, is_named=titles_name_metrics) for own in by_panel]

    if panels is None:
        given = figure.waiting_axes(given, width)
    axes = None if given is None else _as_axes(given, len(titles))
    room = figure.room_for(None if axes is None else axes[0], width).width
    grid = _plan(len(titles), room) if axes is None else _Grid(1, 1, room)
    texts = [
        *titles,
        xlabel,
        *ylabels,
        *ticks.labels,
        *(s.label for s in styles.values()),
    ]
    font = Typography(texts, max(grid.panel_width, _NARROWEST_TYPE))

    with _axes_for(axes, grid, len(titles)) as panel_axes:
        for ax, own, title in zip(panel_axes, by_panel, titles, strict=True):
            for line in _grouped(own, line_keys):
                _draw_line(ax, study, line, x, ticks, styles[line[0].key_by(line_keys)])
            _dress(ax, title, ticks, font, grid.panel_width - _LABELS_ACROSS)
        _label_outer(
            panel_axes, grid.columns, xlabel, ylabels, font, every=axes is not None
        )
        if line_keys:
            owner = panel_axes[0] if axes is not None else panel_axes[0].figure
            _add_legend(
                owner, list(styles.values()), font, grid.panel_width * grid.columns
            )
        if axes is None:
            _fit_height(panel_axes[0].figure, grid)
        for ax in panel_axes:
            keep_plain(ax)
    return panel_axes


def _ylabel(cells: Sequence[Cell], *, is_named: bool) -> str:
    """Name what a panel shows unless its title does, and refuse two units."""
    metrics = list(dict.fromkeys(cell.metric for cell in cells))
    if len({metric.in_percent for metric in metrics}) > 1:
        raise ValueError(
            "some of these metrics are in percent and some are not, so they cannot "
            f"share an axis; pass panels={MEASURE!r}"
        )
    name = metrics[0].title if len(metrics) == 1 and not is_named else "Value"
    return f"{name} (%)" if metrics[0].in_percent else name


def _grouped(cells: Sequence[Cell], keys: list[str]) -> list[list[Cell]]:
    groups: dict[tuple[str, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.key_by(keys), []).append(cell)
    return list(groups.values())


def _styles(
    study: Study, cells: Sequence[Cell], keys: list[str]
) -> dict[tuple[str, ...], _Style]:
    """Give each line one style for all panels."""
    styles, colors = {}, _COLORS.split()
    for number, (cell, *_) in enumerate(_grouped(cells, keys)):
        keywords = {
            "color": colors[number % len(colors)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "linestyle": _DASHES[number % len(_DASHES)],
            "linewidth": 1.1,
            "markersize": 3.5,
            "markeredgewidth": 0.8,
            "markerfacecolor": plt.rcParams["axes.facecolor"] if number % 2 else None,
        }
        label = ", ".join(study.label_of(key, cell.place[key]) for key in keys)
        styles[cell.key_by(keys)] = _Style(printable(label), keywords)
    return styles


def _ticks(cells: Sequence[Cell], x: str) -> _Ticks:
    """Place numbers by their size, and other values in their order of appearance."""
    values = {str(cell.place[x]): cell.place[x] for cell in cells}
    if not all(map(is_number, values.values())):
        places = {text: float(place) for place, text in enumerate(values)}
        return _Ticks(places, list(map(printable, values)), are_numbers=False)
    places = dict(sorted(values.items(), key=lambda item: item[1]))
    # Twelve digits drop the noise of a float such as 3 * 0.1.
    labels = [f"{number:.12g}" for number in places.values()]
    return _Ticks(places, labels, are_numbers=True)


def _as_axes(given: Any, count: int) -> Array:
    axes = np.ravel(np.array(given, object))
    if len(axes) != count or not all(isinstance(ax, Axes) for ax in axes):
        raise ValueError(f"ax must hold one Axes for each panel, which is {count}")
    return axes


def _plan(count: int, room: float) -> _Grid:
    """Arrange some panels in so many points across, which may be without limit."""
    most = _MOST_COLUMNS if math.isinf(room) else max(int(room // _NARROWEST_PANEL), 1)
    rows = math.ceil(count / most)
    columns = math.ceil(count / rows)  # which leaves the last row as full as it can be
    return _Grid(rows, columns, _USUAL_PANEL if math.isinf(room) else room / columns)


@contextmanager
def _axes_for(given: Array | None, grid: _Grid, count: int) -> Iterator[Array]:
    """Yield the user's Axes, or those of a new figure."""
    if given is not None:
        yield given
        return
    inches = round((grid.panel_width * grid.columns + 2 * figure.BORDER) / 72, 9)
    with figure.new_figure([inches, inches]) as new:
        # Unlike the tight layout of our other figures, this makes room for the legend.
        new.set_layout_engine("constrained")
        places = range(1, count + 1)
        yield np.array([new.add_subplot(grid.rows, grid.columns, n) for n in places])


def _draw_line(
    ax: Axes,
    study: Study,
    cells: list[Cell],
    x: str,
    ticks: _Ticks,
    style: _Style,
) -> None:
    points = [
        (ticks.places[str(cell.place[x])], cell.estimate.mean, *study.ends_of(cell))
        for cell in cells
    ]
    places, *values = np.array(sorted(points)).T
    mean, low, high = np.array(values) * (100 if cells[0].metric.in_percent else 1)
    color = style.keywords["color"]
    ax.fill_between(places, low, high, color=color, alpha=0.15, linewidth=0)
    # A band needs two points, so a point without a neighbour gets a bar.
    has_band = np.pad(~np.isnan(low), 1)
    is_alone = has_band[1:-1] & ~has_band[:-2] & ~has_band[2:]
    if is_alone.any():
        ax.vlines(places[is_alone], low[is_alone], high[is_alone], color, linewidth=0.8)
    ax.plot(places, mean, label=escape(style.label), **style.keywords)


def _dress(
    ax: Axes, title: str, ticks: _Ticks, font: Typography, across: float
) -> None:
    """Give a panel of so many points its title, its ticks and its grid."""
    ax.set_title(font.wrap(title, font.label, across), pad=3, **font.at(font.label))
    ax.tick_params(labelsize=font.tick, labelfontfamily=font.families, length=2, pad=2)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=plt.rcParams["text.color"], alpha=0.1, linewidth=0.6)
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3)
    ax.yaxis.set_major_formatter("{x:g}")

    places = np.array(list(ticks.places.values()), float)
    is_log = places[0] > 0 and places[-1] > _LOG_RANGE * places[0]
    # Epochs 1, 2, ... 100 span that much too, but are evenly spaced.
    if is_log := is_log and np.ptp(np.diff(np.log(places))) < np.log(3):
        ax.set_xscale("log")
    ax.minorticks_off()
    along = np.log(places) if is_log else places
    with_margins = (np.ptp(along) or 1) * (1 + 2 * plt.rcParams["axes.xmargin"])
    points = across * (along - along[0]) / with_margins
    texts = ticks.labels
    if ticks.are_numbers:
        shown = _with_room(points, [font.width([t], font.tick) + 2 for t in texts])
        ax.set_xticks(places[shown], [texts[n] for n in shown])
    else:  # a name that is left out could not be told from its neighbours
        is_tight = font.width(texts, font.tick) + 2 > across / len(texts)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if is_tight else {}
        ax.set_xticks(places, list(map(escape, texts)), rotation_mode="anchor", **slant)


def _with_room(points: Array, widths: list[float]) -> list[int]:
    """Choose the tick labels that do not touch, from the left."""
    shown = [0]
    for n in range(1, len(points)):
        if points[n] - points[shown[-1]] >= (widths[n] + widths[shown[-1]]) / 2:
            shown.append(n)
    return shown


def _label_outer(
    axes: Array,
    columns: int,
    xlabel: str,
    ylabels: list[str],
    font: Typography,
    *,
    every: bool,
) -> None:
    """Name the axes under the last panel of each column, and where a row changes."""
    for number, (ax, ylabel) in enumerate(zip(axes, ylabels, strict=True)):
        if every or number + columns >= len(axes):
            ax.set_xlabel(escape(printable(xlabel)), labelpad=2, **font.at(font.label))
        if every or number % columns == 0 or ylabel != ylabels[number - 1]:
            text = font.wrap(ylabel, font.label, _NARROWEST_PANEL)
            ax.set_ylabel(text, labelpad=2, **font.at(font.label))


def _add_legend(
    owner: Any, styles: list[_Style], font: Typography, across: float
) -> None:
    """Name the lines above the panels of a figure, or within an Axes."""
    is_figure = not isinstance(owner, Axes)
    key_width = 4.5 * font.tick  # of a line's sample, and the gap to the next entry
    labels = [font.wrap(style.label, font.tick, across - key_width) for style in styles]
    most = max(int(across // (font.width(labels, font.tick) + key_width)), 1)
    legend = owner.legend(
        [Line2D([], [], **style.keywords) for style in styles],
        ["x"] * len(styles),  # matplotlib would drop a label that begins with _
        loc="outside upper center" if is_figure else "best",
        ncols=math.ceil(len(styles) / math.ceil(len(styles) / most))
        if is_figure
        else 1,
        prop={"family": font.families, "size": font.tick},
        borderpad=0.2,
        labelspacing=0.3,
        columnspacing=1.2,
        handlelength=2.6,
        handletextpad=0.5,
        frameon=False,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, usetex=False)
    keep_texts_plain(legend)


def _fit_height(new: Any, grid: _Grid) -> None:
    """Make a figure of ours as tall as its panels and its legend need."""
    with without_glyph_warnings():
        legend = sum(each.get_window_extent().height for each in new.legends)
    on_one_page = max(_PAGE / grid.rows, _LOWEST_PANEL)
    panel = min(0.85 * grid.panel_width, _TALLEST_PANEL, on_one_page)
    new.set_figheight((grid.rows * panel + _LABELS_DOWN) / 72 + legend / new.dpi)
