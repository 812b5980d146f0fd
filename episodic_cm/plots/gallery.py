"""A gallery of samples, as images or as text."""

import math
import textwrap
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from episodic_cm.core import Array
from episodic_cm.core.classes import NO_ANSWER
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, one_line, printable, wrapped
from episodic_cm.inputs.arrays import as_id, as_int
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.plots.figure import BORDER, new_figure, room_for
from episodic_cm.plots.typography import LINE, SMALLEST, Typography, escape
from episodic_cm.stats.samples.exhibits import Exhibit, exhibits
from episodic_cm.stats.samples.mistakes import answer_position, suspects_heading

_MAX_SAMPLES, _PIXELS, _MOST_LINES = 100, 400, 8
# In points, at the usual size of type.
_GAP, _IMAGE_TILE, _TEXT_TILE = 6, 80, 160
_NARROWEST, _USUAL_WIDTH = 240, 480
_QUERY_COLOR, _SUPPORT_COLOR = "#d55e00", "0.7"


class _Tile(NamedTuple):
    picture: Image.Image | str
    caption: list[str]
    color: str


class _Layout(NamedTuple):
    """A gallery with its texts wrapped. Lengths are in points."""

    title: str
    groups: list[list[_Tile]]
    group_size: int  # the tiles of the largest
    rows: int
    columns: int
    width: float
    height: float
    font_size: float


def draw(
    run: Run,
    show: Callable[[Any], object],
    k: int,
    true: object,
    pred: object,
    width: float | None,
) -> Array:
    """Draw the gallery that `plot_samples` describes."""
    if as_int(k, "k", minimum=1) > _MAX_SAMPLES:
        raise ValueError(
            f"a gallery holds at most {_MAX_SAMPLES} samples; see per_sample()"
        )
    room = room_for(None, width).width
    is_cell = true is not None and pred is not None
    # A group is a sample with any supports that are shown beside it.
    groups = [_tiles(run, each, show, is_cell) for each in exhibits(run, k, true, pred)]
    groups = groups or [[_Tile("No mistakes", [], _SUPPORT_COLOR)]]
    title = _title(run, true, pred)
    font = Typography([title, *_texts(groups)], room)
    layout = _plan(groups, title, font, room)

    inches = [width or (layout.width + 2 * BORDER) / 72, layout.height / 72]
    with new_figure(inches) as figure:
        gap = _GAP / mpl.rcParams["font.size"]
        figure.get_layout_engine().set(h_pad=gap, w_pad=gap)
        top = 1 - BORDER / layout.height
        figure.suptitle(layout.title, y=top, **font.at(font.title))
        axes = figure.subplots(layout.rows, layout.columns, squeeze=False)
        by_group = axes.reshape(-1, layout.group_size)
        for (group, place), ax in np.ndenumerate(by_group):
            if group < len(groups) and place < len(groups[group]):
                _draw_tile(ax, layout.groups[group][place], font.at(layout.font_size))
            else:
                ax.set_axis_off()
    used: Array = by_group[: len(groups)]
    return used if layout.group_size > 1 else used[:, 0]


def _texts(groups: list[list[_Tile]]) -> list[str]:
    """Return the samples that are text, and all lines of the captions."""
    tiles = list(chain(*groups))
    samples = [tile.picture for tile in tiles if isinstance(tile.picture, str)]
    return samples + [line for tile in tiles for line in tile.caption]


def _plan(
    groups: list[list[_Tile]], title: str, font: Typography, room: float
) -> _Layout:
    """Arrange the tiles in a grid, of which each row holds whole groups."""
    has_text = any(isinstance(tile.picture, str) for tile in chain(*groups))
    scale = font.key / 8  # larger type takes larger tiles
    usual_side = (_TEXT_TILE if has_text else _IMAGE_TILE) * scale
    group_size = max(map(len, groups))
    groups_that_fit = round(min(room, _USUAL_WIDTH * scale) / usual_side / group_size)
    columns = group_size * min(len(groups), max(1, groups_that_fit))
    rows = math.ceil(len(groups) * group_size / columns)

    width = room if room < math.inf else max(columns * (usual_side + _GAP), _NARROWEST)
    side = (width + _GAP) / columns - _GAP
    font_size = max(SMALLEST, min(font.key, side / 10))
    characters = max(int(side / font_size / font.column_width(_texts(groups))), 4)
    groups = [[_wrapped(tile, characters) for tile in group] for group in groups]

    def height_of(picture: Image.Image | str) -> float:
        if isinstance(picture, str):
            return (picture.count("\n") + 2.5) * LINE * font_size
        return min(side, 1.5 * usual_side)

    tiles = list(chain(*groups))
    pictures = max(height_of(tile.picture) for tile in tiles)
    captions = LINE * font_size * max(len(tile.caption) for tile in tiles) + 2 + _GAP
    title = font.wrap(title, font.title, 0.97 * width)
    title_height = LINE * font.title * (title.count("\n") + 1)
    height = title_height + rows * (pictures + captions) + BORDER
    return _Layout(title, groups, group_size, rows, columns, width, height, font_size)


def _tiles(
    run: Run, exhibit: Exhibit, show: Callable[[Any], object], is_cell: bool
) -> list[_Tile]:
    names, sample_id = run.classes.distinct_names, run.sample_ids.item(exhibit.sample)
    caption = [
        printable(f"sample {sample_id}"),
        f"wrong {exhibit.errors:,} of {exhibit.chances:,}",
    ]
    if not is_cell:
        own_name = names[run.sample_classes[exhibit.sample]]
        other = NO_ANSWER if exhibit.taken_for < 0 else names[exhibit.taken_for]
        caption = [printable(own_name), *caption, printable(f"mostly → {other}")]
    tiles = [_Tile(picture_of(show, sample_id, _PIXELS), caption, _QUERY_COLOR)]
    for support, times in exhibit.supports:
        support_id = run.sample_ids.item(support)
        caption = [printable(f"support {support_id}"), f"in {counted(times, 'error')}"]
        tiles.append(
            _Tile(picture_of(show, support_id, _PIXELS), caption, _SUPPORT_COLOR)
        )
    return tiles


def _title(run: Run, true: object, pred: object) -> str:
    def name(class_id: object) -> str:
        [position] = run.classes.find([as_id(class_id, "a class")], "a class")
        return one_line(run.classes.distinct_names[position], 60)

    if pred is None:
        return suspects_heading(run, None if true is None else name(true))
    is_answer = answer_position(run, pred) >= 0
    fate = f"taken for {name(pred)}" if is_answer else "without an answer"
    return f"{'Samples' if true is None else name(true)} {fate}"


def _wrapped(tile: _Tile, columns: int) -> _Tile:
    caption = [line for text in tile.caption for line in wrapped(text, columns, 3)]
    if isinstance(tile.picture, str):
        # Unlike a name, a long word of a text, such as an address, may be split.
        words = (textwrap.wrap(word, columns - 2) for word in tile.picture.split())
        text = " ".join(part for word in words for part in word)
        text = "\n".join(wrapped(text, columns - 2, _MOST_LINES))
        return _Tile(text, caption, tile.color)
    return tile._replace(caption=caption)


def _draw_tile(ax: Axes, tile: _Tile, style: dict[str, Any]) -> None:
    if isinstance(tile.picture, str):
        ax.text(
            0.5,
            0.5,
            escape(tile.picture),
            ha="center",
            va="center",
            transform=ax.transAxes,
            in_layout=False,
            **style,
        )
    else:
        ax.imshow(np.asarray(tile.picture), cmap="gray", vmin=0, vmax=255)
    ax.set_xlabel(escape("\n".join(tile.caption)), labelpad=2, **style)
    ax.set(xticks=[], yticks=[], anchor="N")
    ax.spines[:].set(visible=True, color=tile.color, linewidth=0.8)
