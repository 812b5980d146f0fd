"""A gallery of samples, as images or as text."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox
from PIL import Image

from episodic_cm.core import Array
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, one_line, wrapped
from episodic_cm.inputs.arrays import as_id, as_int
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.plots.layout import DPI, room_for
from episodic_cm.plots.typography import LINE, SMALLEST, Typography, escape
from episodic_cm.stats.mistakes import Exhibit, exhibits

_MAX_SAMPLES, _PIXELS, _MOST_LINES = 100, 400, 8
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
    title = _title(run, true, pred)
    groups = groups or [[_Tile("No mistakes", [], _SUPPORT_COLOR)]]
    tiles = [tile for group in groups for tile in group]
    texts = [tile.picture for tile in tiles if isinstance(tile.picture, str)]
    font = Typography(
        [title, *texts, *(line for t in tiles for line in t.caption)], room
    )

    return _draw_groups(groups, title, font, width)


def _draw_groups(
    groups: list[list[_Tile]], title: str, font: Typography, width: float | None
) -> Array:
    """Lay the tiles out in a grid, each group side by side."""
    tiles, room = [tile for group in groups for tile in group], room_for(None, width)[0]
    texts = [tile.picture for tile in tiles if isinstance(tile.picture, str)]
    each, scale = max(map(len, groups)), font.key / 8
    liked = (160 if texts else 80) * scale  # the points across a tile
    across = min(len(groups), max(1, round(min(room, 480 * scale) / liked / each)))
    figure_points = (
        max(across * each * (liked + 5), 240) if width is None else 72 * width
    )
    tile_points = min(figure_points / (across * each) - 7, 1.5 * liked)
    size = max(SMALLEST, min(font.key, tile_points / 10))
    columns = int(
        tile_points
        / size
        / font.column_width([line for t in tiles for line in t.caption] + texts)
    )
    tiles = [_wrapped(tile, max(columns, 4)) for tile in tiles]
    body = (
        max(t.picture.count("\n") + 2.5 for t in tiles if isinstance(t.picture, str))
        * LINE
        * size
        if texts
        else 0
    )
    if len(texts) < len(tiles):
        body = max(body, tile_points)
    captions = LINE * size * max(len(tile.caption) for tile in tiles) + 10
    title, rows = (
        font.wrap(title, font.title, figure_points - 10),
        math.ceil(len(groups) / across),
    )
    top = LINE * font.title * (title.count("\n") + 1) + 10
    page = np.array([figure_points, top + rows * (body + captions)])
    figure = plt.figure(figsize=tuple(page / 72), dpi=DPI, layout="none")
    figure.suptitle(title, y=1 - 4 / page[1], va="top", **font.at(font.title))
    waiting, pitch = iter(tiles), figure_points / (across * each)
    axes = np.empty((len(groups), each), object)
    for number, place in np.ndindex(axes.shape):
        row, column = divmod(number * each + place, across * each)
        corner = (
            (column + 0.5) * pitch - tile_points / 2,
            page[1] - top - body - row * (body + captions),
        )
        box = Bbox.from_bounds(*corner / page, *(tile_points, body) / page)
        axes[number, place] = ax = figure.add_axes(box.bounds)
        if place < len(groups[number]):
            _draw_tile(ax, next(waiting), font.at(size))
        else:
            ax.set_axis_off()
    return axes if each > 1 else axes[:, 0]


def _tiles(
    run: Run, exhibit: Exhibit, show: Callable[[Any], object], is_cell: bool
) -> list[_Tile]:
    names, sample_id = run.classes.distinct_names, run.sample_ids.item(exhibit.sample)
    caption = [
        f"sample {sample_id}",
        f"wrong {exhibit.errors:,} of {exhibit.chances:,}",
    ]
    if not is_cell:
        own_name = names[run.sample_classes[exhibit.sample]]
        caption = [own_name, *caption, f"→ {names[exhibit.taken_for]}"]
    tiles = [_Tile(picture_of(show, sample_id, _PIXELS), caption, _QUERY_COLOR)]
    for support, times in exhibit.supports:
        support_id = run.sample_ids.item(support)
        caption = [f"support {support_id}", f"drew it {counted(times, 'time')}"]
        tiles.append(
            _Tile(picture_of(show, support_id, _PIXELS), caption, _SUPPORT_COLOR)
        )
    return tiles


def _title(run: Run, true: object, pred: object) -> str:
    def name(class_id: object) -> str:
        position = run.classes.position_of[as_id(class_id, "a class")]
        return one_line(run.classes.distinct_names[position], 60)

    if pred is None:
        return "Most suspect samples" + ("" if true is None else f" of {name(true)}")
    return f"{'Samples' if true is None else name(true)} taken for {name(pred)}"


def _wrapped(tile: _Tile, columns: int) -> _Tile:
    caption = [line for text in tile.caption for line in wrapped(text, columns, 3)]
    if isinstance(tile.picture, str):
        text = "\n".join(wrapped(tile.picture, columns - 2, _MOST_LINES))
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
        ax.set_facecolor("white")
    else:
        ax.imshow(np.asarray(tile.picture), cmap="gray", vmin=0, vmax=255)
    ax.set_xlabel(escape("\n".join(tile.caption)), labelpad=2, **style)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=tile.color, linewidth=0.8)
