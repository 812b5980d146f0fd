"""The page of a run or a bare matrix: its tables, and the data for its script."""

import json
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, percent, percent_range
from episodic_cm.core.types import Array, PathLike
from episodic_cm.plots import interactive
from episodic_cm.plots.view import View, confused_classes, usual_order, view_of
from episodic_cm.report import glossary, run_wording
from episodic_cm.report.album import make_album
from episodic_cm.report.pages import MAX_ROWS, write_page
from episodic_cm.report.section import Naming, Section, interval_text
from episodic_cm.report.summary import summarize
from episodic_cm.stats import tables
from episodic_cm.stats.pairs import errors_of_rows

# Past the first number of classes, the heatmap zooms in on at most the second.
_WHOLE_MATRIX, _ZOOM = 400, 100
_ERRORS_OF_A_CLASS = 8


def write_run_page(
    path: PathLike, run: Run, show: Callable[[Any], object] | None
) -> None:
    """Write the page that `Report.to_html` describes."""
    script = interactive.plotly_script()
    summary, names = summarize(run), Naming(run.classes, whole=True)
    parts = run_wording.parts(summary, names)
    values = {"title": run.protocol, "parts": parts, "episodic": run.has_episodes}
    if not summary["num_queries"]:
        return write_page(path, "run.html", data=None, **values)

    links = [link for part in parts.values() for link in part.links]
    linked_cells = [link for link in links if len(link) == 2]
    view = _view(run, linked_cells)
    per_class = _listed_classes(run, [*view.positions, *chain(*links)])
    listed = per_class["position"].to_numpy()
    errors = pd.DataFrame(errors_of_rows(run, listed, _ERRORS_OF_A_CLASS))
    mentioned = np.union1d(listed, errors["pred"]).tolist()
    data = {
        "names": {i: run.classes.distinct_names[i] for i in mentioned},
        "totals": {i: int(run.true_totals[i]) for i in listed.tolist()},
        "correct": {i: int(run.correct_totals[i]) for i in listed.tolist()},
        "errors": errors.to_numpy().tolist(),
        "estimates": _estimates(summary, names),
        "heatmap": _heatmap(view),
        "album": None,
    }
    if show is not None:
        cells = _cells_by_interest(linked_cells, view, errors)
        suspects = [row["id"] for row in summary.get("suspect_samples") or []]
        data["album"] = make_album(run, show, cells, suspects)
    accuracy = summary.get("episode_accuracy") or {
        "mean": summary["metrics"]["accuracy"]
    }
    return write_page(
        path,
        "run.html",
        accuracy=percent(accuracy["mean"], 2),
        # Advice for the author is of no use to a reader.
        headline=[f for f in parts["accuracy"].facts if f[1] != run_wording.NEEDS_IDS],
        classes=_class_table(per_class, names),
        heatmap_note=_heatmap_note(view),
        data=data,
        plotly=script if len(view) else "",
        **values,
    )


def _view(run: Run, linked_cells: list[tuple[int, int]]) -> View:
    chosen = np.arange(len(run.classes))
    if len(chosen) > _WHOLE_MATRIX:
        ranked = chain(*linked_cells, confused_classes(run, _ZOOM).tolist())
        chosen = np.fromiter(dict.fromkeys(ranked), np.int64)[:_ZOOM]
    return view_of(run, "true", chosen, usual_order(run))


def _heatmap_note(view: View) -> str:
    total = len(view.run.classes)
    if len(view) == total:
        return ""
    if not len(view):
        return "No query was mistaken, so the heatmap is left out."
    which = "the strongest confusions" if len(view) == _ZOOM else "any confusion"
    return (
        f"The heatmap shows the {len(view)} of {total:,} classes that take part in "
        f"{which}. “Other” holds the rest of each row."
    )


def _heatmap(view: View) -> dict[str, Any] | None:
    if not len(view):
        return None
    grids = view.counts, view.exposure, view.meetings
    figure = interactive.draw(view, titled=False)
    return {
        "figure": json.loads(figure.to_json()),
        "narrowest": interactive.narrowest(view),
        "classes": view.positions.tolist(),
        "grids": [grid.tolist() for grid in grids if grid is not None],
    }


def _listed_classes(run: Run, needed: list[int]) -> pd.DataFrame:
    """Return the weakest classes in order, with all that the page refers to."""
    table = tables.per_class(run)
    table["position"] = np.arange(len(table))
    table = table.sort_values("recall", kind="stable")
    is_needed = table["position"].isin(needed)
    return table[is_needed | ((~is_needed).cumsum() <= MAX_ROWS - is_needed.sum())]


def _class_table(per_class: pd.DataFrame, names: Naming) -> Section:
    classes, over = names.classes, per_class.attrs.get("over")
    ids = per_class.index.tolist()
    words = {"class": [names.of(class_id) for class_id in ids]}
    if classes.name_of:
        words["id"] = list(map(str, ids))
    if classes.groups:
        words["group"] = [classes.group_of.get(class_id, "") for class_id in ids]
    figures = {"recall": list(map(percent, per_class["recall"]))}
    if over:
        ends = per_class["recall_low"], per_class["recall_high"]
        figures[f"95% over {over}"] = list(map(interval_text, *ends))
    figures["precision"] = list(map(percent, per_class["precision"]))
    figures["queries"] = [f"{count:,}" for count in per_class["queries"]]
    columns, note = words | figures, ""
    if left_out := len(classes) - len(ids):
        note = "This table holds the weakest classes and those in the heatmap. "
        note += f"It leaves out {counted(left_out, 'class')}."
    return Section(
        table=[list(columns), *zip(*columns.values(), strict=True)],
        align="<" * len(words) + ">" * len(figures),
        note=note,
        explanation=f"{glossary.recall(over)} {glossary.PRECISION}",
        links=[(position,) for position in per_class["position"]],
    )


def _estimates(summary: dict[str, Any], names: Naming) -> list[list[object]]:
    """Return the table's figures for each top confusion, to repeat beside its cell."""
    return [
        [
            *names.link(row["true"], row["pred"]),
            percent(row["estimate"], 0),
            percent_range(row["low"], row["high"]),
        ]
        for row in summary["top_confusions"]
        if "estimate" in row
    ]


def _cells_by_interest(
    first: list[tuple[int, int]], view: View, errors: pd.DataFrame
) -> Array:
    """Return each cell with errors that a reader can choose, as (true, pred)."""
    rows, columns = np.nonzero(view.errors[:, : len(view)] > 0)
    shown = view.positions[rows], view.positions[columns], view.counts[rows, columns]
    cells = np.vstack([np.column_stack(shown), errors.to_numpy()[:, :3]])
    by_count = cells[np.argsort(-cells[:, 2], kind="stable"), :2].tolist()
    distinct = dict.fromkeys([*first, *map(tuple, by_count)])
    return np.array(list(distinct), np.int64).reshape(-1, 2)
