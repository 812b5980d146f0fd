"""The colour scales of a heatmap, and the bars and keys that explain them."""

import copy
import math
from numbers import Real
from typing import Any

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
from episodic_cm.plots.heatmap_text import Plan
from episodic_cm.plots.typography import Typography
from episodic_cm.plots.view import (
    FEW_CLASSES,
    MANY_CLASSES,
    NO_DATA_COLOR,
    OTHER,
    TENTATIVE,
    View,
)

SCALE_KEYWORDS = {"vmin", "vmax", "cmap", "norm", "center", "robust"}
BAR_KEYWORDS = {"cbar", "cbar_ax", "cbar_kws"}
HATCH = "////"
_SQUARE = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
# For "other": no hue of the two scales, and not the grey of no data either.
_NEUTRAL = "#f7f5f9", "#6f6680"
_HALF_BAR = 0.45  # the length of each of two colour bars


def scale_keywords(view: View, split: bool, given: dict[str, Any]) -> dict[str, Any]:
    """Return the main colour scale: that of the errors, if the diagonal has its own."""
    scale = {name: given[name] for name in SCALE_KEYWORDS & given.keys()}
    if isinstance(scale.get("cmap"), str):  # for the better error
        scale["cmap"] = colormaps.get_cmap(scale["cmap"])
    top = scale.get("vmax")
    if top is not None and not (
        isinstance(top, Real) and given.get("vmin", 0) < top < math.inf
    ):
        raise ValueError(f"vmax must be a number above vmin or 0, not {top!r}")
    usual: dict[str, Any] = {"cmap": "RdBu" if view.is_difference else "Blues"}
    has_orange_errors = split and not view.is_difference and "cmap" not in scale
    if has_orange_errors:
        usual["cmap"] = _oranges(view)
    if "norm" in scale:
        scale = _with_scaled_norm(scale, view.single_errors if split else view.values)
    elif not scale.get("robust"):
        only_errors = split or np.isnan(view.values.diagonal()).all()
        top = top or (view.error_scale if only_errors else view.full_scale)
        usual |= {"vmin": -top if view.is_difference else 0, "vmax": top}
        if has_orange_errors and not sets_the_colors(scale):
            # Zero falls just under the scale, so the rarest error still shows.
            usual["cmap"] = usual["cmap"].with_extremes(under="white")
            usual["vmin"] = top * 1e-15
    return usual | scale


def sets_the_colors(given: dict[str, Any]) -> bool:
    """Tell whether some keywords describe a colour scale, and not just its top."""
    return bool(
        given.keys() & {"cmap", "norm", "center", "vmin"} or given.get("robust")
    )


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


def bar_ems(view: View, split: bool, given: dict[str, Any]) -> float:
    """Estimate the width that the colour bar takes with its text, in font sizes."""
    if not given.get("cbar", True) or "cbar_ax" in given:
        return 0
    has_long_ticks = split or view.full_scale != 1
    return 5.4 + 1.6 * has_long_ticks + 1.8 * view.is_difference


def bar_keywords(
    view: View,
    plan: Plan,
    font: Typography,
    scale: dict[str, Any],
    split: bool,
    is_ours: bool,
    given: dict[str, Any],
) -> dict[str, Any]:
    """Return the keywords on the main colour bar."""
    values = view.single_errors if split else view.values
    width, height = plan.cell * view.values.shape[::-1]
    length = _HALF_BAR if split else 1
    bar: dict[str, Any] = {
        "format": StrMethodFormatter("{x:g}" if view.by else "{x:.0f}")
    }
    if "vmin" in scale and "vmax" in scale:
        under = ((values < scale["vmin"]) & (values != 0)).any()
        over = (values > scale["vmax"]).any()
        bar["extend"] = [["neither", "max"], ["min", "both"]][int(under)][int(over)]
    if "norm" not in scale:
        bar["ticks"] = _bar_ticks(view, length * height, font)
    asked = given.get("cbar_kws", {})
    is_level = asked.get("location") in ("top", "bottom")
    is_level |= asked.get("orientation") == "horizontal"
    keywords = {"cbar": given.get("cbar", plan.has_bar)}
    if "cbar_ax" in given:
        if split and keywords["cbar"]:
            given["cbar_ax"].set_axis_off()
            half = (0, 0, length, 1) if is_level else (0, 0, 1, length)
            keywords["cbar_ax"] = given["cbar_ax"].inset_axes(half)
    elif not is_level:
        bar |= {"aspect": length * height / font.key, "pad": 0.7 * font.key / width}
        # In the user's Axes, no layout may come to make room for the bar's labels.
        bar["fraction"] = min((1.3 if is_ours else 3.5) * font.key / width, 0.3)
    bar |= asked
    if split and "cbar_ax" not in given:
        bar["shrink"] = length * asked.get("shrink", 1)
        bar.setdefault("anchor", (0, 1) if is_level else (0, 0))
    return keywords | {"cbar_kws": bar}


def _bar_ticks(view: View, points: float, font: Typography) -> MaxNLocator:
    count = int(np.clip(points / (2.5 * font.key), 1, 5))
    return MaxNLocator(count, steps=[1, 2, 5, 10], integer=view.by is None)


def draw_diagonal(ax: Axes, view: View, mesh: QuadMesh) -> PolyCollection:
    """Cover the diagonal with cells on a scale of their own."""
    top, places = view.full_scale, np.arange(len(view))
    cmap = "Greens" if mesh.get_cmap().name.startswith("Blues") else "Blues"
    if view.is_difference:
        return _cover(ax, view, places, places, "RdBu", Normalize(-top, top))
    return _cover(ax, view, places, places, cmap, Normalize(0, top))


def draw_other(ax: Axes, view: View, *, is_flat: bool) -> PolyCollection | None:
    """Cover any "other" column in a neutral colour: one shade, if it has numbers."""
    if OTHER not in view.extra_columns or view.is_difference:
        return None
    shades = [_NEUTRAL[0]] * 2 if is_flat else _NEUTRAL
    cmap = LinearSegmentedColormap.from_list("neutral", list(shades))
    rows, columns = np.arange(len(view)), np.full(len(view), len(view))
    top = float(np.nanmax(view.values[rows, columns], initial=0)) or 1
    return _cover(ax, view, rows, columns, cmap, Normalize(0, top))


def key_of_other(other: PolyCollection) -> Patch:
    """Explain the darkest shade of the "other" column."""
    label = f"{OTHER}: {percent(other.get_clim()[1], 0)}"
    return Patch(fc=_NEUTRAL[1], ec="0.6", lw=0.5, label=label)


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


def fills_of(
    view: View,
    mesh: QuadMesh,
    diagonal: PolyCollection | None,
    other: PolyCollection | None,
) -> Array:
    """Return the colour that each cell shows, as (rows, columns, RGBA)."""
    fills = mesh.to_rgba(view.values)
    if diagonal:
        fills[np.diag_indices(len(view))] = diagonal.to_rgba(view.values.diagonal())
    if other:
        fills[:, len(view)] = other.to_rgba(view.values[:, len(view)])
    fills[fills[..., 3] == 0] = 1
    return np.asarray(fills)


def zero_is_off_scale(mesh: QuadMesh) -> bool:
    """Tell whether the scale has no place for zero, as a logarithmic one has none."""
    return np.ma.is_masked(mesh.norm(np.zeros(1)))


def finish_bars(
    view: View,
    mesh: Any,
    diagonal: PolyCollection | None,
    font: Typography,
    height: float,
    given: dict[str, Any],
) -> None:
    """Add the diagonal's colour bar beside the main one, and label both."""
    main, asked = mesh.colorbar, given.get("cbar_kws", {}).get("label")
    bars = {main: asked or view.quantity.capitalize()}
    if diagonal:
        height *= _HALF_BAR
        shift, is_upright = 1 / _HALF_BAR - 1, main.orientation == "vertical"
        second = main.ax.figure.colorbar(
            diagonal,
            cax=main.ax.inset_axes(
                (0, shift, 1, 1) if is_upright else (shift, 0, 1, 1)
            ),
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


def legend_keys(
    view: View, mesh: QuadMesh, has_data: Array, *, enlarged: bool
) -> list[Patch]:
    """Explain what is on no colour bar."""
    keys: dict[str, Any] = {}
    cmap = mesh.get_cmap()
    if zero_is_off_scale(mesh) or (tuple(cmap.get_under()) != cmap(0)):
        keys["no errors"] = {"fc": "white"}
    if not has_data.all():
        keys["no data"] = {"fc": NO_DATA_COLOR}
    if view.tentative.any():
        if len(view) > MANY_CLASSES:
            keys[f"paler: {TENTATIVE}"] = {"fc": cmap(0.7), "alpha": 0.4}
        else:
            keys[TENTATIVE] = {"fc": "white", "hatch": HATCH}
    if enlarged:
        keys["top errors enlarged"] = {"fc": cmap(0.7)}
    return [Patch(ec="0.6", lw=0.5, label=name, **look) for name, look in keys.items()]
