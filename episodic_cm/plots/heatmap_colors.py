"""The colour scales of a heatmap, and the bars and keys that explain them."""

import copy
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from episodic_cm.core import Array
from episodic_cm.core.text import percent
from episodic_cm.plots.heatmap_content import Content, sets_the_colors
from episodic_cm.plots.heatmap_layout import Layout
from episodic_cm.plots.typography import Typography
from episodic_cm.plots.view import (
    FEW_CLASSES,
    MANY_CLASSES,
    NO_DATA_COLOR,
    OTHER,
    TENTATIVE,
    View,
)

_SCALE_KEYWORDS = {"vmin", "vmax", "cmap", "norm", "center", "robust"}
HATCH = "////"
_SQUARE = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
# For "other": no hue of the two scales, and not the grey of no data either.
_NEUTRAL = "#f7f5f9", "#6f6680"
_HALF_BAR = 0.45  # the length of each of two colour bars


class Layers(NamedTuple):
    """The cells as they are drawn. Split colours add layers on top of seaborn's."""

    mesh: QuadMesh
    diagonal: PolyCollection | None = None
    other: PolyCollection | None = None


def scale_keywords(content: Content) -> dict[str, Any]:
    """Return the main colour scale: that of the errors, if the diagonal has its own."""
    view, is_split = content.view, content.is_split
    asked = _asked_scale(content.keywords)
    has_orange_errors = is_split and not view.is_difference and "cmap" not in asked
    usual: dict[str, Any] = {"cmap": "RdBu" if view.is_difference else "Blues"}
    if has_orange_errors:
        usual["cmap"] = _oranges(view)
    if "norm" in asked:
        return usual | _with_scaled_norm(asked, _values_on_main_scale(content))
    if asked.get("robust"):  # seaborn finds the limits
        return usual | asked

    only_errors = is_split or np.isnan(view.values.diagonal()).all()
    top = asked.get("vmax") or (view.error_scale if only_errors else view.full_scale)
    usual |= {"vmin": -top if view.is_difference else 0, "vmax": top}
    if has_orange_errors and not sets_the_colors(asked):
        # Zero falls just under the scale, so the rarest error still shows.
        usual["cmap"] = usual["cmap"].with_extremes(under="white")
        usual["vmin"] = top * 1e-15
    return usual | asked


def _asked_scale(given: dict[str, Any]) -> dict[str, Any]:
    """Return the caller's keywords on the scale, checked."""
    asked = {name: given[name] for name in _SCALE_KEYWORDS & given.keys()}
    if isinstance(asked.get("cmap"), str):  # for the better error
        asked["cmap"] = colormaps.get_cmap(asked["cmap"])
    if (top := asked.get("vmax")) is not None:
        is_valid = isinstance(top, Real) and asked.get("vmin", 0) < top < math.inf
        if not is_valid:
            raise ValueError(f"vmax must be a number above vmin or 0, not {top!r}")
    return asked


def _values_on_main_scale(content: Content) -> Array:
    return content.view.single_errors if content.is_split else content.view.values


def _oranges(view: View) -> ListedColormap:
    # Few shades keep a raster of millions of noisy cells small.
    shades = np.linspace(0.25, 1, 5 if len(view) > MANY_CLASSES else 256)
    if len(view) <= FEW_CLASSES:
        shades = np.linspace(0.04, 0.9, 256)
    return ListedColormap(colormaps["YlOrBr"](shades))


def _with_scaled_norm(scale: dict[str, Any], values: Array) -> dict[str, Any]:
    """Return a scale with a copy of its norm, whose limits would stick otherwise."""
    scale, norm = dict(scale), copy.deepcopy(scale["norm"])
    if isinstance(norm, str):  # the name of a scale, such as "log"
        named = ScalarMappable(norm=norm)  # type: ignore[arg-type]
        named.set_clim(scale.pop("vmin", None), scale.pop("vmax", None))
        norm = named.norm
    if scale.keys() & {"vmin", "vmax"} or not isinstance(norm, Normalize):
        raise ValueError(
            "norm must be a matplotlib Normalize, which replaces vmax, or the name of "
            "a scale"
        )
    norm.autoscale_None(np.ma.masked_invalid(values))
    if not norm.scaled() or np.ma.is_masked(norm.vmin):
        raise ValueError("no cell is within the reach of norm; give it vmin and vmax")
    return scale | {"norm": norm}


def bar_keywords(
    content: Content, layout: Layout, scale: dict[str, Any]
) -> dict[str, Any]:
    """Return seaborn's keywords on the main colour bar, where the caller's win."""
    view, given, font = content.view, content.keywords, layout.font
    asked = given.get("cbar_kws", {})
    length = _HALF_BAR if content.is_split else 1  # as a share of the matrix's side
    is_level = asked.get("location") in ("top", "bottom")
    is_level |= asked.get("orientation") == "horizontal"

    ours: dict[str, Any] = {}
    ours["format"] = StrMethodFormatter("{x:g}" if view.by else "{x:.0f}")
    if "vmin" in scale and "vmax" in scale:
        ours["extend"] = _arrows(_values_on_main_scale(content), scale)
    if "norm" not in scale:
        ours["ticks"] = _bar_ticks(view, length * layout.matrix.height, font)
    keywords = {"cbar": given.get("cbar", layout.has_bar)}

    if "cbar_ax" in given:
        if content.is_split and keywords["cbar"]:  # two bars share the caller's Axes
            given["cbar_ax"].set_axis_off()
            first_half = (0, 0, length, 1) if is_level else (0, 0, 1, length)
            keywords["cbar_ax"] = given["cbar_ax"].inset_axes(first_half)
        return keywords | {"cbar_kws": ours | asked}

    if not is_level:
        ours |= _upright_bar(layout, length)
    bar = ours | asked
    if content.is_split:  # it takes the first half of its place
        bar["shrink"] = length * asked.get("shrink", 1)
        bar.setdefault("anchor", (0, 1) if is_level else (0, 0))
    return keywords | {"cbar_kws": bar}


def _arrows(values: Array, scale: dict[str, Any]) -> str:
    """Return which ends of a bar show that some values lie beyond them."""
    is_under = ((values < scale["vmin"]) & (values != 0)).any()
    is_over = (values > scale["vmax"]).any()
    if is_under:
        return "both" if is_over else "min"
    return "max" if is_over else "neither"


def _upright_bar(layout: Layout, length: float) -> dict[str, float]:
    """Make a bar one em thick. matplotlib wants its sizes as shares of the Axes."""
    em, (width, height) = layout.font.key, layout.matrix
    # In the user's Axes, no layout may come to make room for the bar's labels.
    taken = (1.3 if layout.is_own_figure else 3.5) * em
    return {
        "aspect": length * height / em,
        "pad": 0.7 * em / width,
        "fraction": min(taken / width, 0.3),
    }


def _bar_ticks(view: View, points: float, font: Typography) -> MaxNLocator:
    count = int(np.clip(points / (2.5 * font.key), 1, 5))
    return MaxNLocator(count, steps=[1, 2, 5, 10], integer=view.by is None)


def add_layers(ax: Axes, content: Content, layout: Layout, mesh: QuadMesh) -> Layers:
    """With split colours, cover the cells that are not on the errors' scale."""
    if not content.is_split:
        return Layers(mesh)
    diagonal = _draw_diagonal(ax, content.view, mesh)
    other = _draw_other(ax, content.view, is_flat=layout.numbers is not None)
    return Layers(mesh, diagonal, other)


def _draw_diagonal(ax: Axes, view: View, mesh: QuadMesh) -> PolyCollection:
    """Cover the diagonal with cells on a scale of their own."""
    top, places = view.full_scale, np.arange(len(view))
    cmap = "Greens" if mesh.get_cmap().name.startswith("Blues") else "Blues"
    if view.is_difference:
        return _cover(ax, view, places, places, "RdBu", Normalize(-top, top))
    return _cover(ax, view, places, places, cmap, Normalize(0, top))


def _draw_other(ax: Axes, view: View, *, is_flat: bool) -> PolyCollection | None:
    """Cover any "other" column in a neutral colour: one shade, if it has numbers."""
    if OTHER not in view.extra_columns or view.is_difference:
        return None
    shades = [_NEUTRAL[0]] * 2 if is_flat else _NEUTRAL
    cmap = LinearSegmentedColormap.from_list("neutral", list(shades))
    rows, columns = np.arange(len(view)), np.full(len(view), len(view))
    top = float(np.nanmax(view.values[rows, columns], initial=0)) or 1
    return _cover(ax, view, rows, columns, cmap, Normalize(0, top))


def _cover(
    ax: Axes, view: View, rows: Array, columns: Array, cmap: Any, norm: Normalize
) -> PolyCollection:
    """Draw some cells again, on another scale."""
    values = view.values[rows, columns]
    has_data = ~np.isnan(values)
    corners = np.column_stack([columns, rows])[has_data]
    edge = 0.5 if len(view) <= FEW_CLASSES else 0
    cells = PolyCollection(
        list(corners[:, None] + _SQUARE),
        array=values[has_data],
        cmap=cmap,
        norm=norm,
        edgecolors="white" if len(view) <= FEW_CLASSES else "face",
        linewidths=0.8 if len(view) > MANY_CLASSES else edge,
        rasterized=len(view) > FEW_CLASSES,
        zorder=1.2,
    )
    ax.add_collection(cells, autolim=False)
    cells.update_scalarmappable()
    return cells


def fills_of(view: View, layers: Layers) -> Array:
    """Return the colour that each cell shows, as (rows, columns, RGBA)."""
    mesh, diagonal, other = layers
    fills = mesh.to_rgba(view.values)
    if diagonal:
        fills[np.diag_indices(len(view))] = diagonal.to_rgba(view.values.diagonal())
    if other:
        fills[:, len(view)] = other.to_rgba(view.values[:, len(view)])
    fills[fills[..., 3] == 0] = 1  # what is transparent shows as white
    return np.asarray(fills)


def zero_is_off_scale(mesh: QuadMesh) -> bool:
    """Tell whether the scale has no place for zero, as a logarithmic one has none."""
    return np.ma.is_masked(mesh.norm(np.zeros(1)))


def finish_bars(content: Content, layout: Layout, layers: Layers) -> None:
    """Add the diagonal's colour bar beside the main one, and label both."""
    main: Any = layers.mesh.colorbar
    if main is None:
        return
    view, font, height = content.view, layout.font, layout.matrix.height
    asked = content.keywords.get("cbar_kws", {}).get("label")
    bars = {main: asked or view.quantity.capitalize()}
    if layers.diagonal:
        height *= _HALF_BAR
        shift = 1 / _HALF_BAR - 1  # in lengths of the main bar, to the far end
        is_upright = main.orientation == "vertical"
        place = (0, shift, 1, 1) if is_upright else (shift, 0, 1, 1)
        second = main.ax.figure.colorbar(
            layers.diagonal,
            cax=main.ax.inset_axes(place),
            orientation=main.orientation,
            format=main.formatter,
            ticks=_bar_ticks(view, height, font),
        )
        # Short bars have room for one word.
        quantity = f": {asked or view.quantity}" if height > 12 * font.key else ""
        bars = {main: f"Errors{quantity}", second: f"Correct{quantity}"}
    for bar, label in bars.items():
        text = font.wrap(label, font.key, max(height, 50)) if asked != "" else ""
        bar.set_label(text, labelpad=3, **font.at(font.key))
        bar.minorformatter = NullFormatter()
        bar.ax.tick_params(labelsize=font.key, length=2, width=0.6, pad=2)
        bar.ax.tick_params(labelfontfamily=font.families)
        bar.outline.set_visible(False)


def legend_keys(content: Content, layout: Layout, layers: Layers) -> list[Patch]:
    """Explain what is on no colour bar."""
    view, mesh = content.view, layers.mesh
    keys: dict[str, Any] = {}
    cmap = mesh.get_cmap()
    if zero_is_off_scale(mesh) or (tuple(cmap.get_under()) != cmap(0)):
        keys[view.meaning_of_zero] = {"fc": "white"}
    if not content.has_data.all():
        keys["no data"] = {"fc": NO_DATA_COLOR}
    if view.tentative.any():
        if len(view) > MANY_CLASSES:
            keys[f"paler: {TENTATIVE}"] = {"fc": cmap(0.7), "alpha": 0.4}
        else:
            keys[TENTATIVE] = {"fc": "white", "hatch": HATCH}
    if layout.enlarges_errors:
        keys["top errors enlarged"] = {"fc": cmap(0.7)}
    if layers.other and layout.numbers is None:
        darkest = percent(layers.other.get_clim()[1], 0)
        keys[f"{OTHER}: {darkest}"] = {"fc": _NEUTRAL[1]}
    return [Patch(ec="0.6", lw=0.5, label=name, **look) for name, look in keys.items()]
