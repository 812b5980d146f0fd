"""The colour scales of a heatmap, and the bars and keys that explain them."""

import copy
import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from episodic_cm.core import Array
from episodic_cm.plots.heatmap_text import Plan
from episodic_cm.plots.typography import Typography
from episodic_cm.plots.view import (
    FEW_CLASSES,
    MANY_CLASSES,
    NO_DATA_COLOR,
    TENTATIVE,
    View,
)

SCALE_KEYWORDS = {"vmin", "vmax", "cmap", "norm", "center", "robust"}
BAR_KEYWORDS = {"cbar", "cbar_ax", "cbar_kws"}
HATCH = "////"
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
    if "norm" in scale:
        if scale.keys() & {"vmin", "vmax"} or not isinstance(scale["norm"], Normalize):
            raise ValueError("norm must be a matplotlib Normalize, and replaces vmax")
        # A copy, or its limits would stick to the next figure.
        norm = scale["norm"] = copy.deepcopy(scale["norm"])
        norm.autoscale_None(np.ma.masked_invalid(view.errors if split else view.values))
        if not norm.scaled() or np.ma.is_masked(norm.vmin):
            raise ValueError(
                "no cell is within the reach of norm; give it vmin and vmax"
            )
    elif not scale.get("robust"):
        only_errors = split or np.isnan(view.values.diagonal()).all()
        top = top or (view.error_scale if only_errors else view.full_scale)
        usual |= {"vmin": -top if view.is_difference else 0, "vmax": top}
        if split and not view.is_difference and scale.keys() <= {"vmax"}:
            # Few shades keep a raster of millions of noisy cells small.
            shades = np.linspace(0.25, 1, 5 if len(view) > MANY_CLASSES else 256)
            if len(view) <= FEW_CLASSES:
                shades = np.linspace(0.04, 0.9, 256)
            oranges = ListedColormap(colormaps["YlOrBr"](shades))
            # Zero falls just under the scale, so the rarest error still shows.
            usual |= {"cmap": oranges.with_extremes(under="white"), "vmin": top * 1e-15}
    return usual | scale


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
    values = view.errors if split else view.values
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


def draw_diagonal(ax: Axes, view: View) -> PolyCollection:
    """Cover the diagonal with cells on a scale of their own."""
    top, values = view.full_scale, view.values.diagonal()
    tested = np.flatnonzero(~np.isnan(values))
    edge = 0.5 if len(view) <= FEW_CLASSES else 0
    diagonal = PolyCollection(
        list(tested[:, None, None] + np.array([(0, 0), (0, 1), (1, 1), (1, 0)])),
        array=values[tested],
        cmap="RdBu" if view.is_difference else "Blues",
        norm=Normalize(-top if view.is_difference else 0, top),
        edgecolors="white" if len(view) <= FEW_CLASSES else "face",
        linewidths=0.8 if len(view) > MANY_CLASSES else edge,
        rasterized=len(view) > FEW_CLASSES,
        zorder=1.2,
    )
    ax.add_collection(diagonal, autolim=False)
    diagonal.update_scalarmappable()
    return diagonal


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
