"""A gallery of samples, as images or as text."""

import math
import textwrap
from collections.abc import Callable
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
from episodic_cm.stats.samples.mistakes import answer_position

_MAX_SAMPLES, _PIXELS, _MOST_LINES = 100, 400, 8
_GAP = 6  # points
_QUERY_COLOR, _SUPPORT_COLOR = "#d55e00", "0.7"


class _Tile(NamedTuple):
    picture: Image.Image | str
    caption: list[str]
    color: str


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
    room = room_for(None, width)[0]
    is_cell = true is not None and pred is not None
    groups = [_tiles(run, each, show, is_cell) for each in exhibits(run, k, true, pred)]
    groups = groups or [[_Tile("No mistakes", [], _SUPPORT_COLOR)]]
    title, tiles = _title(run, true, pred), [t for group in groups for t in group]
    texts = [tile.picture for tile in tiles if isinstance(tile.picture, str)]
    words = texts + [line for tile in tiles for line in tile.caption]
    font = Typography([title, *words], room)

    # Each group of tiles stands side by side, and a row holds whole groups.
    each, scale = max(map(len, groups)), font.key / 8
    liked = (160 if texts else 80) * scale  # the points across a tile
    across = each * min(
        len(groups), max(1, round(min(room, 480 * scale) / liked / each))
    )
    rows = math.ceil(len(groups) * each / across)
    if width is None:
        room = max(across * (liked + _GAP), 240)
    side = (room + _GAP) / across - _GAP
    size = max(SMALLEST, min(font.key, side / 10))
    columns = max(int(side / size / font.column_width(words)), 4)
    tiles = [_wrapped(tile, columns) for tile in tiles]
    body = max(
        (t.picture.count("\n") + 2.5) * LINE * size
        if isinstance(t.picture, str)
        else min(side, 1.5 * liked)
        for t in tiles
    )
    captions = LINE * size * max(len(tile.caption) for tile in tiles) + 2 + _GAP
    title = font.wrap(title, font.title, 0.97 * room)
    top = LINE * font.title * (title.count("\n") + 1)
    height = top + rows * (body + captions) + BORDER

    with new_figure([width or (room + 2 * BORDER) / 72, height / 72]) as figure:
        gap = _GAP / mpl.rcParams["font.size"]
        figure.get_layout_engine().set(h_pad=gap, w_pad=gap)
        figure.suptitle(title, y=1 - BORDER / height, **font.at(font.title))
        grid = figure.subplots(rows, across, squeeze=False).reshape(-1, each)
        waiting = iter(tiles)
        for (row, place), ax in np.ndenumerate(grid):
            if row < len(groups) and place < len(groups[row]):
                _draw_tile(ax, next(waiting), font.at(size))
            else:
                ax.set_axis_off()
    used: Array = grid[: len(groups)]
    return used if each > 1 else used[:, 0]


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
        return "Most suspect samples" + ("" if true is None else f" of {name(true)}")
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
