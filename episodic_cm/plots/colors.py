"""The colour scales of a heatmap, and the keys that explain them."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from episodic_cm.core.types import Array
from episodic_cm.plots.labels import text_width
from episodic_cm.plots.view import MANY_CLASSES, NO_DATA_COLOR, TENTATIVE, View

_KEY_SIZE = 8
HATCH, HATCH_COLOR = "////", (0.7, 0.7, 0.7, 0.6)


class Colors(NamedTuple):
    """One scale for all cells, or one for the errors and one for the diagonal."""

    main: ScalarMappable
    diagonal: ScalarMappable | None = None
    white_zero: bool = False

    def of(self, values: Array) -> Array:
        """Return the RGBA colour of each cell."""
        colors = self.main.to_rgba(values)
        if self.diagonal is not None:
            correct = np.diag_indices(len(values))
            colors[correct] = self.diagonal.to_rgba(values[correct])
        return colors


def choose_colors(
    view: View, split: bool, vmax: float | None, cmap: str | Colormap | None
) -> Colors:
    """Return the scales; `vmax` and `cmap` apply to the main one."""
    if vmax is not None and not (isinstance(vmax, Real) and 0 < vmax < math.inf):
        raise ValueError(f"vmax must be a positive number, not {vmax!r}")
    if not split:
        return Colors(_scale(vmax or view.full_scale, cmap))
    top, diagonal = vmax or view.error_scale, _scale(view.full_scale)
    if cmap is not None:
        return Colors(_scale(top, cmap), diagonal)
    # Few shades keep a raster of millions of noisy cells small.
    shades = np.linspace(0.25, 1, 5 if len(view) > MANY_CLASSES else 256)
    oranges = ListedColormap(colormaps["YlOrBr"](shades)).with_extremes(under="white")
    # Zero falls just under the scale and is white, so the rarest error still shows.
    errors = ScalarMappable(Normalize(top * 1e-15, top), oranges)
    return Colors(errors, diagonal, white_zero=True)


def _scale(top: float, cmap: str | Colormap | None = None) -> ScalarMappable:
    colors = colormaps.get_cmap("Blues" if cmap is None else cmap)
    return ScalarMappable(Normalize(0, top), colors)


def add_colorbars(ax: Axes, view: View, colors: Colors) -> None:
    """Add a bar for each scale, as children of `ax`, so that no other subplot moves."""
    bars = [(colors.main, view.values, "", 0.0, 1.0)]
    if colors.diagonal is not None:
        bars = [
            (colors.main, view.errors, "errors: ", 0, 0.45),
            (colors.diagonal, view.values.diagonal(), "correct: ", 0.55, 0.45),
        ]
    fractions: Any = ax.transAxes
    inches_right = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, fractions)
    place = blended_transform_factory(inches_right, fractions)
    for scale, values, prefix, bottom, height in bars:
        bar = ax.figure.colorbar(
            scale,
            cax=ax.inset_axes((0.12, bottom, 0.14, height), transform=place),
            extend="max" if (values > scale.get_clim()[1]).any() else "neither",
            ticks=MaxNLocator(5, steps=[1, 2, 5, 10], integer=view.by is None),
            format=StrMethodFormatter("{x:g}" if view.by else "{x:.0f}"),
        )
        label = (prefix + view.quantity).capitalize()
        if (
            text_width([label], _KEY_SIZE)
            > height * ax.bbox.height * 72 / ax.figure.dpi
        ):
            label = label.replace(": ", ":\n")
        bar.set_label(label, fontsize=_KEY_SIZE)
        bar.ax.tick_params(labelsize=_KEY_SIZE, length=2)
        bar.ax.spines[:].set_visible(False)


def add_legend(ax: Axes, view: View, colors: Colors, *, enlarged: bool) -> None:
    """Explain what is on no colour bar."""
    keys: dict[str, Any] = {"no errors": "white"} if colors.white_zero else {}
    if np.isnan(view.values).any():
        keys["no data"] = NO_DATA_COLOR
    if enlarged:
        keys["top errors\nenlarged"] = colors.main.get_cmap()(0.7)
    handles = [Patch(fc=keys[key], ec="0.6", lw=0.5, label=key) for key in keys]
    if view.tentative.any():
        hatch, look = (HATCH, "") if len(view) <= MANY_CLASSES else (None, "paler: ")
        label = look + TENTATIVE.replace("r ", "r\n")
        handles.append(Patch(fc="white", ec="0.6", lw=0.5, hatch=hatch, label=label))
    if handles:
        ax.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=(1, 0),
            borderaxespad=0.7,
            handlelength=1.25,
            handleheight=1.25,
            fontsize=_KEY_SIZE,
            frameon=False,
        )
