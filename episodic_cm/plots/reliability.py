"""The reliability diagram: how often a model is right, by how sure it says it is."""

import math

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from episodic_cm.core import Array
from episodic_cm.core.columns import P_PRED
from episodic_cm.core.run import Run
from episodic_cm.core.text import percent
from episodic_cm.plots import figure
from episodic_cm.plots.figure import Headings, Size
from episodic_cm.plots.typography import Typography
from episodic_cm.stats.metrics.keys import metric_for
from episodic_cm.stats.metrics.means import mean_value
from episodic_cm.stats.metrics.scores import BINS, SCORE_METRICS, bins_of, kept_of

_BLUE = "#0072b2"
# All sizes are in points.
_USUAL_SIDE, _TALLEST, _LOWEST = 260, 330, 50
_LABELS_ACROSS, _LABELS_DOWN = 40, 90
_XLABEL, _YLABEL = "Probability of the answer", "Accuracy, or share of queries"


def draw(run: Run, width: float | None, ax: Axes | None) -> Axes:
    """Draw each bin's accuracy against its mean probability, above its size."""
    metric_for("calibration_error", run)  # which refuses a run without scores
    if not len(run.episodes):
        raise ValueError("there are no queries yet, so there is no calibration to draw")
    error = mean_value(run, SCORE_METRICS["calibration_error"])
    title = f"{run.protocol}\nECE: {percent(error, 2)}"
    headings = Headings(title, _XLABEL, _YLABEL)

    users_axes = figure.waiting_axes(ax, width)
    room = figure.room_for(users_axes, width)
    font = Typography(headings, room.width)
    side = _USUAL_SIDE if room.width == math.inf else room.width - _LABELS_ACROSS
    inner = Size(side, max(min(side, _TALLEST, room.height - _LABELS_DOWN), _LOWEST))
    with figure.axes_for(users_axes, room, inner) as ax:
        counts = _draw_bins(ax, run)
        _write_counts(ax, counts, font, inner)
        _dress(ax, font)
        figure.add_headings(ax, headings, font, inner)
        figure.add_legend(ax, ax.get_legend_handles_labels()[0], font, inner.width)
        if users_axes is None:
            figure.fit(ax, room, inner)
    return ax


def _draw_bins(ax: Axes, run: Run) -> Array:
    """Draw the bins that have queries, and return how many each of all has."""
    bins = bins_of(run)
    counts = bins.sums()
    held = np.flatnonzero(counts)
    confidence = bins.sums(kept_of(run)[P_PRED])[held] / counts[held]
    accuracy = confidence + bins.sums(bins.misses)[held] / counts[held]
    ink = mpl.rcParams["text.color"]
    # With no line between them, which would lend weight to a bin of a few queries.
    ax.plot(confidence, accuracy, "o", color=_BLUE, ms=4.5, label="accuracy", zorder=3)
    ax.plot([0, 1], [0, 1], "--", color=ink, lw=0.8, label="calibrated")
    shares, centres = counts[held] / counts.sum(), (held + 0.5) / BINS
    ax.bar(
        centres,
        shares,
        0.94 / BINS,
        color=ink,
        alpha=0.15,
        lw=0,
        label="queries",
    )
    return counts


def _write_counts(ax: Axes, counts: Array, font: Typography, inner: Size) -> None:
    """Write each bin's queries in a strip under the diagram, as small bars vanish."""
    size = min(font.key, 0.8 * inner.width / BINS)
    texts = {place: f"{counts[place]:,}" for place in np.flatnonzero(counts)}
    strip = (font.width(texts.values(), size) + size) / inner.height
    for place, text in texts.items():
        at = (place + 0.5) / BINS, -0.015
        ax.text(*at, text, rotation=90, ha="center", va="top", **font.at(size))
    ax.set(xlim=(0, 1.02), ylim=(-strip / (1 - min(strip, 0.5)), 1.03))


def _dress(ax: Axes, font: Typography) -> None:
    ticks = np.linspace(0, 1, 6)
    ax.set(xticks=ticks, yticks=ticks)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.tick_params(labelsize=font.tick, labelfontfamily=font.families)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color=mpl.rcParams["text.color"], alpha=0.1, linewidth=0.6)
    ax.set_axisbelow(True)
