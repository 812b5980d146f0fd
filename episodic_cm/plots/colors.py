"""The colour scales of a heatmap, and the keys that explain them."""

import copy
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from episodic_cm.core import Array
from episodic_cm.plots.typography import Typography
from episodic_cm.plots.view import MANY_CLASSES, NO_DATA_COLOR, TENTATIVE, View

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
    view: View,
    split: bool,
    vmax: float | None,
    cmap: str | Colormap | None,
    norm: Normalize | None,
) -> Colors:
    """Return the scales; `vmax`, `cmap` and `norm` apply to the main one."""
    if vmax is not None and not (isinstance(vmax, Real) and 0 < vmax < math.inf):
        raise ValueError(f"vmax must be a positive number, not {vmax!r}")
    diagonal = _scale(view, view.full_scale) if split else None
    top = vmax or (view.error_scale if split else view.full_scale)
    if norm is not None:
        if vmax is not None or not isinstance(norm, Normalize):
            raise ValueError("norm must be a matplotlib Normalize, and replaces vmax")
        norm = copy.deepcopy(norm)  # or its limits would stick to the next figure
        norm.autoscale_None(np.ma.masked_invalid(view.errors if split else view.values))
        if not norm.scaled() or np.ma.is_masked(norm.vmin):
            raise ValueError(
                "no cell is within the reach of norm; give it vmin and vmax"
            )
        # A logarithmic scale has no place for zero, which must not look like no data.
        colors = _scale(view, top, cmap).get_cmap().with_extremes(bad="white")
        return Colors(
            ScalarMappable(norm, colors), diagonal, np.ma.is_masked(norm(np.zeros(1)))
        )
    if not split or cmap is not None or view.is_difference:
        return Colors(_scale(view, top, cmap), diagonal)
    # Few shades keep a raster of millions of noisy cells small.
    shades = np.linspace(0.25, 1, 5 if len(view) > MANY_CLASSES else 256)
    oranges = ListedColormap(colormaps["YlOrBr"](shades)).with_extremes(under="white")
    # Zero falls just under the scale and is white, so the rarest error still shows.
    errors = ScalarMappable(Normalize(top * 1e-15, top), oranges)
    return Colors(errors, diagonal, white_zero=True)


def _scale(
    view: View, top: float, cmap: str | Colormap | None = None
) -> ScalarMappable:
    bottom, usual = (-top, "RdBu") if view.is_difference else (0, "Blues")
    return ScalarMappable(
        Normalize(bottom, top), colormaps.get_cmap(usual if cmap is None else cmap)
    )


def colorbar_points(colors: Colors, font: Typography) -> float:
    """Estimate the width of the colour bars with their labels."""
    return (6.2 if colors.diagonal is None else 7.8) * font.key + 4


def add_colorbars(
    ax: Axes, view: View, colors: Colors, font: Typography, points: float
) -> None:
    """Add a bar for each scale beside `ax`, which is so many points high.

    They are children of `ax`, so that no other subplot moves.
    """
    bars = [(colors.main, view.values, view.quantity, 0.0, 1.0)]
    if colors.diagonal is not None:
        # Short bars have room for one word.
        quantity = f": {view.quantity}" if points > 26 * font.key else ""
        bars = [
            (colors.main, view.errors, f"errors{quantity}", 0, 0.45),
            (colors.diagonal, view.values.diagonal(), f"correct{quantity}", 0.55, 0.45),
        ]
    fractions: Any = ax.transAxes
    inches_right = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, fractions)
    place, thickness = blended_transform_factory(inches_right, fractions), font.key / 72
    for scale, values, label, bottom, height in bars:
        low, high = scale.get_clim()
        ends = ((values < low) & (values != 0)).any(), (values > high).any()
        bar = ax.figure.colorbar(
            scale,
            cax=ax.inset_axes(
                (0.7 * thickness, bottom, thickness, height), transform=place
            ),
            extend=[["neither", "max"], ["min", "both"]][int(ends[0])][int(ends[1])],
            format=StrMethodFormatter("{x:g}" if view.by else "{x:.0f}"),
        )
        if type(scale.norm) is Normalize:
            ticks = int(np.clip(height * points / (2.5 * font.key), 1, 5))
            bar.locator = MaxNLocator(
                ticks, steps=[1, 2, 5, 10], integer=view.by is None
            )
        bar.minorformatter = NullFormatter()
        text = font.wrap(
            label[0].upper() + label[1:], font.key, max(height * points, 50)
        )
        bar.set_label(text, labelpad=3, **font.at(font.key))
        bar.ax.tick_params(
            labelsize=font.key,
            length=2,
            width=0.6,
            pad=2,
            labelfontfamily=font.families,
        )
        bar.ax.spines[:].set_visible(False)


def legend_keys(view: View, colors: Colors, *, enlarged: bool) -> list[Patch]:
    """Explain what is on no colour bar."""
    keys: dict[str, Any] = {"no errors": {"fc": "white"}} if colors.white_zero else {}
    if np.isnan(view.values).any():
        keys["no data"] = {"fc": NO_DATA_COLOR}
    if view.tentative.any():
        if len(view) > MANY_CLASSES:
            keys[f"paler: {TENTATIVE}"] = {
                "fc": colors.main.get_cmap()(0.7),
                "alpha": 0.4,
            }
        else:
            keys[TENTATIVE] = {"fc": "white", "hatch": HATCH}
    if enlarged:
        keys["top errors enlarged"] = {"fc": colors.main.get_cmap()(0.7)}
    return [
        Patch(ec="0.6", lw=0.5, label=label, **look) for label, look in keys.items()
    ]
