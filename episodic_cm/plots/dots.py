"""Sorted dot-and-interval plots."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from episodic_cm.core.classes import Classes
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, level, points, printable, scope_text
from episodic_cm.inputs.arrays import as_int
from episodic_cm.plots import figure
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
from episodic_cm.stats.pairs.confusions import FEW_MEETINGS, survey_of

# Blue and vermilion stay apart in all common kinds of colour blindness.
_BLUE, _VERMILION = "#0072b2", "#d55e00"
_NAME_SHARE = 0.55  # of a plot's width
_ROWS_SHARE = 0.8  # of that too, so that with its headings it is about square
_TALLEST = 700  # points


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
    headings = run.protocol if title is None else title, xlabel, ""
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
    if run.has_episodes:
        xlabel = "Estimated rate"
        xlabel += " when both are on offer" if run.is_episodic else ""
        xlabel += _interval_note(rows, confidence).replace(", ", ",\n", 1)
        rows["value"] = rows["estimate"]
        provisional = survey_of(run).meeting_counts.provisional
        if searched:  # which leaves most pairs alone on purpose
            usual = f"Search: {usual}"
            provisional = bool((rows["meetings"] < FEW_MEETINGS).any())
        if len(rows) and provisional and run.is_episodic:
            usual += " (provisional)"
    else:
        xlabel, rows["value"] = "Share of the true class", rows["row_rate"]
    names = [
        [_name(run.classes, true), f"→ {_name(run.classes, pred)}"]
        for true, pred in zip(rows["true"], rows["pred"], strict=True)
    ]
    headings = usual if title is None else title, xlabel, "True → predicted"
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
    usual = f"{a} − {b}: {points(overall.mean).replace('-', '−')} points"
    if not findings.metric.by_episode:
        usual += f" of {findings.metric.name}"
    if len(rows) < len(table):
        usual += f"\nclearest {len(rows)} of {counted(len(table), 'class')}"
    xlabel = f"Recall of {a} − recall of {b}"
    xlabel += _interval_note(rows, overall.confidence)
    names = [[_name(findings.classes, class_id)] for class_id in rows.index]
    headings = usual if title is None else title, xlabel, ""
    if_empty, found = "No class has queries in both runs", rows["significant"]
    with _rows(rows, names, headings, if_empty, width, ax) as ax:
        ax.axvline(0, color="0.5", linewidth=0.8)
        _plot(ax, rows[found], _VERMILION, label="significant")
        _plot(ax, rows[~found], "0.5", label="not significant", mfc=ax.get_facecolor())
    return ax


def _name(classes: Classes, class_id: Any) -> str:
    return printable(classes.distinct_names[classes.position_of[class_id]])


def _interval_note(rows: pd.DataFrame, confidence: float) -> str:
    attrs = rows.attrs
    scope = scope_text(attrs["over"], attrs["units"], attrs["with_these_supports"])
    note = f", with {level(confidence)} interval {scope}"
    return f"{note}\n(no bar: too few data)" if rows["low"].isna().any() else note


def _first(table: pd.DataFrame, k: int | None) -> pd.DataFrame:
    return table if k is None else table.head(as_int(k, "k", minimum=0))


@contextmanager
def _rows(
    rows: pd.DataFrame,
    names: Sequence[Sequence[str]],
    headings: tuple[str, str, str],
    if_empty: str,
    width: float | None,
    given: Axes | None,
) -> Iterator[Axes]:
    """Give `rows` their places, and yield Axes with their names to draw on."""
    rows["y"], count = np.arange(len(rows)), max(len(rows), 1)
    given = figure.waiting_axes(given, width)
    room = figure.room_for(given, width)
    font = Typography([*headings, *(part for name in names for part in name)], room[0])
    down = min(_TALLEST, max(_ROWS_SHARE * room[0], 9 * count))
    if given is not None:  # less what the headings take
        title, xlabel = (
            font.wrap(text, font.title, 0.55 * room[0]).count("\n") + 1
            for text in headings[:2]
        )
        taken = title * font.title + xlabel * font.label + 3 * font.tick
        down = room[1] - LINE * taken
    widest, pitch = _NAME_SHARE * room[0], max(down, 20) / (count + 0.2)
    forms = whole_names(names, font) if pitch >= font.smallest else ()
    fitting = (f for f in forms if f.width <= widest and _spaced(f) <= pitch)
    labels = next(fitting, None) or cut_names(names, font, widest, pitch)
    height = np.clip(count * (_spaced(labels) + 0.4 * labels.size), 80, max(down, 80))
    across = 324 if room[0] == math.inf else room[0] - labels.width - 30
    size = np.array([across, height])

    with figure.axes_for(given, room, size) as ax:
        ax.tick_params(labelfontfamily=font.families, top=False, right=False)
        ax.tick_params(axis="x", labelsize=font.tick)
        ax.tick_params(axis="y", labelsize=labels.size, length=0, pad=4)
        ax.minorticks_off()
        texts = list(map(escape, labels.labels))
        ax.set_yticks(labels.shown, texts, linespacing=NAME_SPACING, usetex=False)
        margin = max(0.6, count / 100)
        ax.set_ylim(count - 1 + margin, -margin)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.grid(color=mpl.rcParams["text.color"], alpha=0.1, linewidth=0.6)
        ax.set_axisbelow(True)
        ticks = int(np.clip(across / (5 * font.tick), 2, 5))
        ax.locator_params(
            axis="x", nbins=ticks, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3
        )
        ax.xaxis.set_major_formatter("{x:g}")
        if rows.empty:
            text = font.wrap(if_empty, font.tick, across)
            style = font.at(font.tick)
            ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, **style)
        yield ax
        # In a figure of ours, the headings may reach over the names too.
        span = across + (labels.width + 20 if given is None else 0.3 * labels.width)
        figure.add_headings(ax, headings, font, np.array([span, max(height, 100)]))
        figure.add_legend(ax, ax.get_legend_handles_labels()[0], font, span)
        if given is None:
            figure.fit(ax, room, size)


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
