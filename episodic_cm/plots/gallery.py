"""A gallery of samples, as images or as text."""

import math
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, display_width, one_line
from episodic_cm.core.types import Array
from episodic_cm.inputs.arrays import as_id, as_int
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.plots.fonts import escape, text_style
from episodic_cm.plots.layout import DPI
from episodic_cm.stats.exhibits import Exhibit, exhibits

_MAX_SAMPLES, _SUPPORTS, _PIXELS = 100, 2, 400
_SIZE = 7.5  # points
_QUERY_COLOR, _SUPPORT_COLOR = "#d55e00", "0.7"


class _Tile(NamedTuple):
    picture: Image.Image | str
    caption: list[str]
    color: str


def draw(
    run: Run, show: Callable[[Any], object], k: int, true: object, pred: object
) -> Array:
    """Draw the gallery that `plot_samples` describes."""
    if as_int(k, "k", minimum=1) > _MAX_SAMPLES:
        raise ValueError(
            f"a gallery holds at most {_MAX_SAMPLES} samples; see per_sample()"
        )
    is_cell = true is not None and pred is not None
    groups = [
        _tiles(run, each, show, is_cell)
        for each in exhibits(run, k, true, pred, _SUPPORTS)
    ]
    title = _title(run, true, pred)
    groups = groups or [[_Tile("No mistakes", [], _SUPPORT_COLOR)]]
    tiles = [tile for group in groups for tile in group]
    texts = [tile.picture for tile in tiles if isinstance(tile.picture, str)]
    style = text_style([title, *texts, *(line for t in tiles for line in t.caption)])

    each = max(map(len, groups))
    tile_width, tile_height = (2.2, 0.85) if texts else (1.1, 1.1)
    across = min(len(groups), max(1, round(6.6 / tile_width) // each))
    rows = math.ceil(len(groups) / across)
    caption = 0.14 * max(len(tile.caption) for tile in tiles) + 0.15
    size = (
        max(across * each * (tile_width + 0.05), 3.3),
        rows * (tile_height + caption) + 0.35,
    )
    figure = plt.figure(figsize=size, dpi=DPI, layout="constrained")
    figure.suptitle(escape(title), fontsize="medium", wrap=True, **style)
    grid = figure.add_gridspec(rows, across * each)
    axes = np.empty((len(groups), each), object)
    for number, place in np.ndindex(axes.shape):
        axes[number, place] = ax = figure.add_subplot(grid[number * each + place])
        if place < len(groups[number]):
            _draw_tile(ax, groups[number][place], tile_width, style)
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


def _draw_tile(ax: Axes, tile: _Tile, inches: float, style: dict[str, Any]) -> None:
    characters = int(inches * 72 / (0.56 * _SIZE))
    if isinstance(tile.picture, str):
        text = one_line(tile.picture, 6 * characters)
        # Wide scripts take two columns for each character.
        width = int((characters - 2) * len(text) / max(display_width(text), 1)) or 1
        lines = textwrap.wrap(text, width, max_lines=6, placeholder=" …")
        ax.text(
            0.5,
            0.5,
            escape("\n".join(lines)),
            ha="center",
            va="center",
            fontsize=_SIZE,
            transform=ax.transAxes,
            in_layout=False,
            **style,
        )
        ax.set_facecolor("white")
    else:
        ax.imshow(np.asarray(tile.picture), cmap="gray", vmin=0, vmax=255)
    caption = "\n".join(one_line(line, characters) for line in tile.caption)
    ax.set_xlabel(escape(caption), fontsize=_SIZE, labelpad=2, **style)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=tile.color, linewidth=0.8)
