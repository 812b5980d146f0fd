"""Sorted dot-and-interval plots."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from episodic_cm.core.classes import Classes
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted, level, printable, scope_text
from episodic_cm.inputs.arrays import as_int
from episodic_cm.plots import figure
from episodic_cm.plots.figure import Headings, Size
from episodic_cm.plots.typography import (
    LINE,
    NAME_SPACING,
    Names,
    Typography,
    cut_names,
    escape,
    whole_names,
)
from episodic_cm.stats import frames
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.estimate import notation_of
from episodic_cm.stats.metrics.counts import ACCURACY, METRICS
from episodic_cm.stats.pairs.confusions import FEW_MEETINGS, PICKING, survey_of

# Blue and vermilion stay apart in all common kinds of colour blindness.
_BLUE, _VERMILION = "#0072b2", "#d55e00"
_NAME_SHARE = 0.55  # of a plot's width
_ROWS_SHARE = 0.8  # of that too, so that with its headings it is about square
_TALLEST, _LOWEST = 700, 80  # points, of all rows together
_USUAL_WIDTH = 324  # points beside the names, in a figure that may grow


def recall(
    run: Run,
    k: int | None,
    confidence: float,
    over: str | None,
    title: str | None,
    width: float | None,
    ax: Axes | None,
) -> Axes:
    """Draw the recalls, the weakest at the top."""
    table = frames.per_class(run, confidence, over).query("queries > 0")
    rows = _first(table.sort_values("recall", kind="stable"), k).rename(
        columns={"recall": "value", "recall_low": "low", "recall_high": "high"}
    )
    xlabel = "Recall"
    if "low" in rows:
        xlabel += _interval_note(rows, confidence)
    names = [[_name(run.classes, class_id)] for class_id in rows.index]
    headings = Headings(run.protocol if title is None else title, xlabel, "")
    with _rows(rows, names, headings, "No queries yet", width, ax) as ax:
        _plot(ax, rows, _BLUE)
        left, right = ax.get_xlim()
        ax.set_xlim(max(left, -0.02), min(right, 1.02))
    return ax


def confusions(
    run: Run,
    k: int,
    confidence: float,
    over: str | None,
    title: str | None,
    width: float | None,
    ax: Axes | None,
    *,
    searched: bool = False,
) -> Axes:
    """Draw the strongest confusions, the surest at the top."""
    rows, usual = frames.top_confusions(run, k, confidence, over), run.protocol
    if run.kind is not Kind.MATRIX:
        xlabel = "Estimated rate"
        xlabel += " when both are on offer" if run.kind in Kind.EPISODIC else ""
        note = _interval_note(rows, confidence, f",\nwhich {PICKING}")
        xlabel += note.replace(", ", ",\n", 1)
        rows["value"] = rows["estimate"]
        provisional = survey_of(run).meeting_counts.provisional
        if searched:  # which leaves most pairs alone on purpose
            usual = f"Search: {usual}"
            provisional = bool((rows["meetings"] < FEW_MEETINGS).any())
        if len(rows) and provisional and run.kind in Kind.EPISODIC:
            usual += " (provisional)"
    else:
        xlabel, rows["value"] = "Share of the true class", rows["row_rate"]
    names = [
        [_name(run.classes, true), f"→ {_name(run.classes, pred)}"]
        for true, pred in zip(rows["true"], rows["pred"], strict=True)
    ]
    headings = Headings(usual if title is None else title, xlabel, "True → predicted")
    with _rows(rows, names, headings, "No confusions", width, ax) as ax:
        _plot(ax, rows, _VERMILION)
        ax.set_xlim(left=0)
    return ax


def differences(
    findings: Findings,
    k: int | None,
    title: str | None,
    width: float | None,
    ax: Axes | None,
) -> Axes:
    """Draw the clearest differences in recall, a's largest gain at the top."""
    overall, (a, b) = findings.difference, findings.names
    table = findings.per_class.dropna(subset="difference").rename(
        columns={"difference": "value"}
    )
    clearest = table.iloc[np.lexsort((-table["value"].abs(), table["p_adjusted"]))]
    rows = _first(clearest, k).sort_values("value", ascending=False, kind="stable")
    notation = notation_of(overall)
    usual = f"{a} − {b}: {notation.gap(overall.mean).replace('-', '−')}{notation.unit}"
    if findings.metric != METRICS[ACCURACY]:
        usual += f" of {findings.metric.name}"
    if len(rows) < len(table):
        usual += f"\nclearest {len(rows)} of {counted(len(table), 'class')}"
    xlabel = f"Recall of {a} − recall of {b}"
    xlabel += _interval_note(rows, overall.confidence)
    names = [[_name(findings.classes, class_id)] for class_id in rows.index]
    headings = Headings(usual if title is None else title, xlabel, "")
    if_empty, found = "No class has queries in both runs", rows["significant"]
    with _rows(rows, names, headings, if_empty, width, ax) as ax:
        ax.axvline(0, color="0.5", linewidth=0.8)
        _plot(ax, rows[found], _VERMILION, label="significant")
        _plot(ax, rows[~found], "0.5", label="not significant", mfc=ax.get_facecolor())
    return ax


def _name(classes: Classes, class_id: Any) -> str:
    return printable(classes.distinct_names[classes.position_of[class_id]])


def _interval_note(rows: pd.DataFrame, confidence: float, remark: str = "") -> str:
    attrs = rows.attrs
    scope = scope_text(attrs["over"], attrs["units"], attrs["with_these_supports"])
    note = f", with {level(confidence)} interval {scope}{remark}"
    return f"{note}\n(no bar: too few data)" if rows["low"].isna().any() else note


def _first(table: pd.DataFrame, k: int | None) -> pd.DataFrame:
    return table if k is None else table.head(as_int(k, "k", minimum=0))


@contextmanager
def _rows(
    rows: pd.DataFrame,
    names: Sequence[Sequence[str]],
    headings: Headings,
    if_empty: str,
    width: float | None,
    ax: Axes | None,
) -> Iterator[Axes]:
    """Give `rows` their places, and yield Axes with their names to draw on."""
    rows["y"] = np.arange(len(rows))
    users_axes = figure.waiting_axes(ax, width)
    is_own_figure = users_axes is None
    room = figure.room_for(users_axes, width)
    font = Typography([*headings, *chain(*names)], room.width)
    labels, inner = _plan_rows(names, headings, font, room, is_own_figure)

    with figure.axes_for(users_axes, room, inner) as ax:
        _style_axes(ax, len(rows), labels, font, inner)
        if rows.empty:
            text = font.wrap(if_empty, font.tick, inner.width)
            style = font.at(font.tick)
            ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, **style)
        yield ax
        # In a figure of ours, the headings may reach over all of the names.
        overhang = labels.width + 20 if is_own_figure else 0.3 * labels.width
        for_headings = Size(inner.width + overhang, max(inner.height, 100))
        figure.add_headings(ax, headings, font, for_headings)
        keys, _ = ax.get_legend_handles_labels()
        figure.add_legend(ax, keys, font, for_headings.width)
        if is_own_figure:
            figure.fit(ax, room, inner)


def _plan_rows(
    names: Sequence[Sequence[str]],
    headings: Headings,
    font: Typography,
    room: Size,
    is_own_figure: bool,
) -> tuple[Names, Size]:
    """Return the labels of the rows, and the size of the Axes beside them."""
    count = max(len(names), 1)
    if is_own_figure:
        tallest = min(_TALLEST, max(_ROWS_SHARE * room.width, 9 * count))
    else:
        tallest = room.height - _height_of_headings(headings, font, room)
    widest, row_height = _NAME_SHARE * room.width, max(tallest, 20) / (count + 0.2)

    forms = whole_names(names, font) if row_height >= font.smallest else ()
    fitting = (f for f in forms if f.width <= widest and _spaced(f) <= row_height)
    labels = next(fitting, None) or cut_names(names, font, widest, row_height)
    with_air = count * (_spaced(labels) + 0.4 * labels.size)
    height = max(min(with_air, tallest), _LOWEST)
    width = _USUAL_WIDTH if room.width == math.inf else room.width - labels.width - 30
    return labels, Size(width, height)


def _height_of_headings(headings: Headings, font: Typography, room: Size) -> float:
    """Estimate the points that the title, the x label and the ticks take."""

    def lines(text: str) -> int:
        return font.wrap(text, font.title, 0.55 * room.width).count("\n") + 1

    of_title = lines(headings.title) * font.title
    of_xlabel = lines(headings.xlabel) * font.label
    return LINE * (of_title + of_xlabel + 3 * font.tick)


def _style_axes(
    ax: Axes, rows: int, labels: Names, font: Typography, inner: Size
) -> None:
    """Name the rows from the top down, on a faint grid with a few ticks."""
    ax.tick_params(labelfontfamily=font.families, top=False, right=False)
    ax.tick_params(axis="x", labelsize=font.tick)
    ax.tick_params(axis="y", labelsize=labels.size, length=0, pad=4)
    ax.minorticks_off()
    texts = list(map(escape, labels.labels))
    ax.set_yticks(labels.shown, texts, linespacing=NAME_SPACING, usetex=False)
    margin = max(0.6, rows / 100)
    ax.set_ylim(max(rows - 1, 0) + margin, -margin)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(color=mpl.rcParams["text.color"], alpha=0.1, linewidth=0.6)
    ax.set_axisbelow(True)
    ticks = int(np.clip(inner.width / (5 * font.tick), 2, 5))
    ax.locator_params(axis="x", nbins=ticks, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)
    ax.xaxis.set_major_formatter("{x:g}")


def _spaced(labels: Names) -> float:
    """Return the points that a row needs. Without cells, gaps set the names apart."""
    return 1.3 * labels.height - 0.33 * labels.size


def _plot(ax: Axes, rows: pd.DataFrame, color: str, **marker: Any) -> None:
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
    ax.plot(rows["value"], rows["y"], "o", c=color, ms=size, rasterized=many, **marker)
