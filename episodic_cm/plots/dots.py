"""Sorted dot-and-interval plots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, level, one_line
from episodic_cm.inputs.arrays import as_int
from episodic_cm.plots.fonts import escape, text_style
from episodic_cm.plots.layout import MAX_NAME_WIDTH, Frame, thinned
from episodic_cm.stats import tables
from episodic_cm.stats.comparison import Findings
from episodic_cm.stats.coverage import FEW_MEETINGS
from episodic_cm.stats.pairs import survey_of

# Blue and vermilion stay apart in all common kinds of colour blindness.
_BLUE, _VERMILION = "#0072b2", "#d55e00"


def recall(
    run: Run,
    k: int | None,
    confidence: float,
    over: str | None,
    title: str | None,
    ax: Axes | None,
) -> Axes:
    """Draw the recalls, the weakest at the top."""
    table = tables.per_class(run, confidence, over).query("queries > 0")
    rows = _first(table.sort_values("recall", kind="stable"), k).rename(
        columns={"recall": "value", "recall_low": "low", "recall_high": "high"}
    )
    xlabel = "Recall"
    if "low" in rows:
        xlabel += _interval_note(rows, confidence, table.attrs["over"])
    title = run.protocol if title is None else title
    frame = _begin(rows, title, xlabel, "No queries yet", ax)
    _plot(frame.ax, rows, _BLUE)
    left, right = frame.ax.get_xlim()
    frame.ax.set_xlim(max(left, -0.02), min(right, 1.02))
    return _finish(frame, rows)


def confusions(
    run: Run,
    k: int,
    confidence: float,
    title: str | None,
    ax: Axes | None,
    *,
    searched: bool = False,
) -> Axes:
    """Draw the strongest confusions, the surest at the top."""
    classes, protocol = run.classes, run.protocol
    rows = tables.top_confusions(run, k, confidence)
    if run.has_episodes:
        xlabel = "Estimated rate when both are on offer"
        xlabel += _interval_note(rows, confidence, "episodes").replace(", ", ",\n")
        rows["value"] = rows["estimate"]
        provisional = survey_of(run).coverage.provisional
        if searched:  # which leaves most pairs alone on purpose
            protocol, provisional = (
                f"Search: {protocol}",
                bool((rows["meetings"] < FEW_MEETINGS).any()),
            )
        if len(rows) and provisional:
            protocol += " (provisional)"
    else:
        xlabel, rows["value"] = "Share of the true class", rows["row_rate"]
    rows["name"] = [
        " → ".join(
            one_line(classes.distinct_names[position], MAX_NAME_WIDTH)
            for position in classes.positions(pair, "a confusion")
        )
        for pair in zip(rows["true"], rows["pred"], strict=True)
    ]
    title = protocol if title is None else title
    frame = _begin(rows, title, xlabel, "No confusions", ax, 2 * MAX_NAME_WIDTH + 3)
    frame.ax.set_ylabel("True → predicted")
    _plot(frame.ax, rows, _VERMILION)
    frame.ax.set_xlim(left=0)
    return _finish(frame, rows)


def differences(
    findings: Findings,
    k: int | None,
    title: str | None,
    ax: Axes | None,
) -> Axes:
    """Draw the clearest differences in recall, a's largest gain at the top."""
    overall, paired = findings.difference, findings.paired
    table = findings.per_class.dropna(subset="difference").rename(
        columns={"difference": "value"}
    )
    clearest = table.iloc[np.lexsort((-table["value"].abs(), table["p_adjusted"]))]
    rows = _first(clearest, k).sort_values("value", ascending=False, kind="stable")
    if title is None:
        title = f"a − b = {overall}\n{'paired' if paired else 'unpaired'}"
        if len(rows) < len(table):
            title += f"; the clearest {len(rows)} of {counted(len(table), 'class')}"
    xlabel = "Recall of a − recall of b"
    xlabel += _interval_note(rows, overall.confidence, findings.per_class_over)
    frame = _begin(rows, title, xlabel, "No class has queries in both runs", ax)
    frame.ax.axvline(0, color="0.3", linewidth=0.8)
    significant = rows["significant"]
    _plot(frame.ax, rows[significant], _VERMILION, label="significant")
    _plot(frame.ax, rows[~significant], "0.45", label="not significant", mfc="white")
    frame.ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    return _finish(frame, rows)


def _interval_note(rows: pd.DataFrame, confidence: float, over: str) -> str:
    note = f", with {level(confidence)} interval over {over}"
    return f"{note}\n(no bar: too few data)" if rows["low"].isna().any() else note


def _first(table: pd.DataFrame, k: int | None) -> pd.DataFrame:
    return table if k is None else table.head(as_int(k, "k", minimum=0))


def _begin(
    rows: pd.DataFrame,
    title: str,
    xlabel: str,
    if_empty: str,
    ax: Axes | None,
    name_width: int = MAX_NAME_WIDTH,
) -> Frame:
    """Give `rows` their places and labels, and set the Axes up for them."""
    rows["y"] = np.arange(len(rows))
    rows["name"] = [one_line(name, name_width) for name in rows["name"]]
    style = text_style([title, "→−", *rows["name"]])
    frame = Frame(ax, 4.5, float(np.clip(0.2 * len(rows), 1.2, 10.5)))
    ax = frame.ax
    ax.set_title(escape(title), fontsize="medium", **style)
    ax.set_xlabel(escape(xlabel), **style)
    ax.yaxis.label.update(style)
    ax.tick_params(axis="y", length=0, labelfontfamily=style["fontfamily"])
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    if rows.empty:
        ax.text(0.5, 0.5, if_empty, ha="center", transform=ax.transAxes)
    return frame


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


def _finish(frame: Frame, rows: pd.DataFrame) -> Axes:
    ax, count = frame.ax, max(len(rows), 1)
    shown, size = thinned(len(rows), frame.points[1] / count, largest=9)
    names = [escape(name) for name in rows["name"].iloc[list(shown)]]
    ax.set_yticks(list(shown), names, fontsize=size, usetex=False)
    margin = max(0.6, count / 100)
    ax.set_ylim(count - 1 + margin, -margin)
    frame.fit()
    return ax
