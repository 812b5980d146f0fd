"""Sorted dot-and-interval plots."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from episodic_cm.core.classes import Classes
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, level, printable
from episodic_cm.inputs.arrays import as_int
from episodic_cm.plots.layout import Frame, room_for
from episodic_cm.plots.names import fit_names
from episodic_cm.plots.typography import LINE, Typography, escape
from episodic_cm.stats import frames
from episodic_cm.stats.confusions import FEW_MEETINGS, survey_of
from episodic_cm.stats.differences import Findings

# Blue and vermilion stay apart in all common kinds of colour blindness.
_BLUE, _VERMILION = "#0072b2", "#d55e00"
_NAME_SHARE = 0.52  # of a plot's width
_TALLEST = 700  # points


class Place(NamedTuple):
    """The user's choice of title, and of a figure's width or an Axes."""

    title: str | None
    width: float | None
    ax: Axes | None


def recall(
    run: Run, k: int | None, confidence: float, over: str | None, place: Place
) -> Axes:
    """Draw the recalls, the weakest at the top."""
    table = frames.per_class(run, confidence, over).query("queries > 0")
    rows = _first(table.sort_values("recall", kind="stable"), k).rename(
        columns={"recall": "value", "recall_low": "low", "recall_high": "high"}
    )
    xlabel = "Recall"
    if "low" in rows:
        xlabel += _interval_note(rows, confidence, table.attrs["over"])
    names = [[_name(run.classes, class_id)] for class_id in rows.index]
    frame = _begin(rows, names, (run.protocol, xlabel, ""), "No queries yet", place)
    _plot(frame.ax, rows, _BLUE)
    left, right = frame.ax.get_xlim()
    frame.ax.set_xlim(max(left, -0.02), min(right, 1.02))
    frame.fit()
    return frame.ax


def confusions(
    run: Run, k: int, confidence: float, place: Place, *, searched: bool = False
) -> Axes:
    """Draw the strongest confusions, the surest at the top."""
    rows, title = frames.top_confusions(run, k, confidence), run.protocol
    if run.has_episodes:
        xlabel = "Estimated rate when both are on offer"
        xlabel += _interval_note(rows, confidence, "episodes").replace(", ", ",\n")
        rows["value"] = rows["estimate"]
        provisional = survey_of(without_repeats(run)).coverage.provisional
        if searched:  # which leaves most pairs alone on purpose
            title = f"Search: {title}"
            provisional = bool((rows["meetings"] < FEW_MEETINGS).any())
        if len(rows) and provisional:
            title += " (provisional)"
    else:
        xlabel, rows["value"] = "Share of the true class", rows["row_rate"]
    names = [
        [_name(run.classes, true), f"→ {_name(run.classes, pred)}"]
        for true, pred in zip(rows["true"], rows["pred"], strict=True)
    ]
    frame = _begin(
        rows, names, (title, xlabel, "True → predicted"), "No confusions", place
    )
    _plot(frame.ax, rows, _VERMILION)
    frame.ax.set_xlim(left=0)
    frame.fit()
    return frame.ax


def differences(findings: Findings, k: int | None, place: Place) -> Axes:
    """Draw the clearest differences in recall, a's largest gain at the top."""
    overall, (a, b) = findings.difference, findings.names
    table = findings.per_class.dropna(subset="difference").rename(
        columns={"difference": "value"}
    )
    clearest = table.iloc[np.lexsort((-table["value"].abs(), table["p_adjusted"]))]
    rows = _first(clearest, k).sort_values("value", ascending=False, kind="stable")
    title = f"{a} − {b} = {overall}\n{'paired' if findings.paired else 'unpaired'}"
    if len(rows) < len(table):
        title += f"; the clearest {len(rows)} of {counted(len(table), 'class')}"
    xlabel = f"Recall of {a} − recall of {b}"
    xlabel += _interval_note(rows, overall.confidence, findings.per_class_over)
    names = [[_name(findings.classes, class_id)] for class_id in rows.index]
    frame = _begin(
        rows, names, (title, xlabel, ""), "No class has queries in both runs", place
    )
    frame.ax.axvline(0, color="0.3", linewidth=0.8)
    significant = rows["significant"]
    frame.explain(
        [
            _plot(frame.ax, rows[significant], _VERMILION, label="significant"),
            _plot(
                frame.ax,
                rows[~significant],
                "0.45",
                label="not significant",
                mfc="white",
            ),
        ]
    )
    frame.fit()
    return frame.ax


def _name(classes: Classes, class_id: Any) -> str:
    return printable(classes.distinct_names[classes.position_of[class_id]])


def _interval_note(rows: pd.DataFrame, confidence: float, over: str) -> str:
    note = f", with {level(confidence)} interval over {over}"
    return f"{note}\n(no bar: too few data)" if rows["low"].isna().any() else note


def _first(table: pd.DataFrame, k: int | None) -> pd.DataFrame:
    return table if k is None else table.head(as_int(k, "k", minimum=0))


def _begin(
    rows: pd.DataFrame,
    names: Sequence[Sequence[str]],
    headings: tuple[str, str, str],
    if_empty: str,
    place: Place,
) -> Frame:
    """Give `rows` their places, and set up Axes with their names."""
    if place.title is not None:
        headings = place.title, *headings[1:]
    rows["y"], count = np.arange(len(rows)), max(len(rows), 1)
    room = room_for(place.ax, place.width)
    font = Typography([*headings, *(part for name in names for part in name)], room[0])
    down = min(_TALLEST, max(1.2 * room[0], 9 * count))
    if place.ax is not None:
        title, xlabel = (
            font.wrap(text, font.title, room[0]).count("\n") + 1
            for text in headings[:2]
        )
        down = (
            room[1]
            - LINE * (title * font.title + xlabel * font.label + 2.5 * font.tick)
            - 20
        )
    labels = fit_names(
        names, font, _NAME_SHARE * room[0], max(down, 20) / (count + 0.2)
    )
    height = np.clip(count * (labels.height + 0.3 * labels.size), 80, max(down, 80))
    across = 324 if room[0] == math.inf else room[0] - labels.width - 30
    frame = Frame(place.ax, place.width, (across, height), font)

    ax = frame.ax
    frame.label(*headings)
    ax.tick_params(labelfontfamily=font.families, top=False, right=False)
    ax.tick_params(axis="x", labelsize=font.tick)
    ax.tick_params(axis="y", labelsize=labels.size, length=0, pad=4)
    ax.minorticks_off()
    ax.set_yticks(labels.shown, list(map(escape, labels.labels)), usetex=False)
    margin = max(0.6, count / 100)
    ax.set_ylim(count - 1 + margin, -margin)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ticks = int(np.clip(across / (5 * font.tick), 2, 5))
    ax.locator_params(axis="x", nbins=ticks, steps=[1, 2, 5, 10])
    if rows.empty:
        text = font.wrap(if_empty, font.tick, across)
        ax.text(
            0.5, 0.5, text, ha="center", transform=ax.transAxes, **font.at(font.tick)
        )
    return frame


def _plot(ax: Axes, rows: pd.DataFrame, color: str, **marker: Any) -> Line2D:
    many = len(rows) > 500
    if "low" in rows:
        ax.hlines(
            rows["y"],
            rows["low"],
            rows["high"],
            colors=color,
            alpha=0.25 if many else 0.55,
            linewidths=0.5 if many else 2.5,
            rasterized=many,
        )
    size = 1.5 if many else 4
    [dots] = ax.plot(
        rows["value"], rows["y"], "o", c=color, ms=size, rasterized=many, **marker
    )
    return dots
