"""The page of a run: its tables, its heatmap, and the data of its script."""

import json
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core import Array, PathLike
from episodic_cm.core.classes import NO_ANSWER
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted, percent
from episodic_cm.plots import interactive
from episodic_cm.plots.view import View, confused_classes, usual_order, view_of
from episodic_cm.report import glossary, methods, pages, run_wording
from episodic_cm.report.album import make_album
from episodic_cm.report.sections import Naming, Section, interval_text
from episodic_cm.report.summary import summarize
from episodic_cm.stats import frames
from episodic_cm.stats.pairs.confusions import PICKING, errors_of_rows

# Past the first number of classes, the heatmap zooms in on at most the second.
_WHOLE_MATRIX, _ZOOM = 400, 100


def write_run_page(
    path: PathLike, run: Run, show: Callable[[Any], object] | None
) -> None:
    """Write the page that `Report.to_html` describes."""
    plotly = interactive.plotly_script()  # first, as plotly may not be installed
    summary, names = summarize(run), Naming(run.classes, is_html=True, advises=False)
    parts = run_wording.parts(run, names)
    if run.kind in Kind.EPISODIC and summary["worst_episodes"]:
        parts["episodes"] = run_wording.worst_episodes(summary["worst_episodes"], names)
    of_any_run = {
        "title": summary["protocol"],
        "subject": pages.subject_of(run.metadata),
        "parts": parts,
        "has_intervals": run.kind is not Kind.MATRIX,
        "episodic": run.kind in Kind.EPISODIC,
    }
    if not summary["num_queries"]:
        pages.write_page(path, "run.html", data=None, **of_any_run)
        return

    # Whatever a table links to must be in the heatmap and the table of classes.
    links = [link for part in parts.values() for link in part.links]
    linked_cells = [link for link in links if len(link) == 2]
    view = _view(run, linked_cells)
    needed = [run.classes.ids[at] for at in (*view.positions, *chain(*links))]
    weakest_first = frames.per_class(run).sort_values("recall", kind="stable")
    per_class = pages.rows_that_fit(weakest_first, needed)

    with_rows = run.classes.positions(per_class.index, "the run")
    errors = pd.DataFrame(errors_of_rows(run, with_rows, pages.PAIRS_OF_A_CLASS))
    album = None
    if show is not None:
        cells = _cells_by_interest(linked_cells, view, errors)
        suspects = [row["id"] for row in summary.get("suspect_samples") or []]
        album = make_album(run, show, cells, suspects)
    mentioned = np.union1d(with_rows, errors["pred"]).tolist()
    script_data = {
        **pages.names_and_ids(run.classes, mentioned),
        "totals": _totals(run, with_rows),
        # Rows of true, pred and count; with episodes, also exposure and meetings.
        "errors": errors.to_numpy().tolist(),
        "estimates": _estimates(summary, names, run.kind),
        "heatmap": _heatmap(view),
        "album": album,
    }
    mean = summary.get("episode_accuracy")
    pages.write_page(
        path,
        "run.html",
        accuracy=percent(mean["mean"] if mean else summary["metrics"]["accuracy"], 2),
        classes=_class_table(per_class, summary, names),
        heatmap_note=_heatmap_note(view),
        groups=view.blocks,
        description=methods.of_run(run),
        data=script_data,
        plotly=plotly if len(view) else "",
        **of_any_run,
    )


def _totals(run: Run, positions: Array) -> dict[int, dict[str, int]]:
    return {
        at: {
            "total": run.true_totals.item(at),
            "correct": run.correct_totals.item(at),
            "unanswered": run.no_answers.item(at),
        }
        for at in positions.tolist()
    }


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
    # In the order of the columns of "errors".
    grids = [view.counts, view.exposure, view.meetings]
    if view.exposure is None and view.never_met is not None:
        grids[1] = np.where(view.never_met, 0, np.array(None))  # all that a log knows
    figure = interactive.draw(view, titled=False)
    # Two frames, which heatmap.js puts around the chosen row and the chosen cell.
    frame = {"type": "rect", "visible": False, "x0": 0, "x1": 1, "y0": 0, "y1": 1}
    figure.add_shape(frame, xref="paper", line={"color": "#0072b2", "width": 1.5})
    figure.add_shape(frame, line={"color": "black", "width": 2.5})
    # The page has its own background, and its own button that resets the zoom.
    tools = [*figure.layout.modebar.remove, "autoScale2d", "resetScale2d"]
    figure.update_layout(legend_bgcolor="rgba(0, 0, 0, 0)", modebar_remove=tools)
    return {
        "figure": json.loads(figure.to_json()),
        "narrowest": interactive.narrowest(view),
        "classes": view.positions.tolist(),
        "grids": [grid.tolist() for grid in grids if grid is not None],
    }


def _class_table(
    per_class: pd.DataFrame, summary: dict[str, Any], names: Naming
) -> Section:
    classes, over = names.classes, per_class.attrs.get("over")
    ids = per_class.index.tolist()
    words = {"class": [names.of(class_id) for class_id in ids]}
    if classes.name_of:
        words["id"] = list(map(str, ids))
    if classes.groups:
        words["group"] = [classes.group_of.get(class_id, "") for class_id in ids]
    numbers = {"recall": list(map(percent, per_class["recall"]))}
    if over:
        ends = per_class["recall_low"], per_class["recall_high"]
        heading = run_wording.scope_heading(summary, names)
        numbers[heading] = list(map(interval_text, *ends))
    numbers["precision"] = list(map(percent, per_class["precision"]))
    numbers["specificity"] = [percent(rate, 2) for rate in per_class["specificity"]]
    numbers["queries"] = [f"{count:,}" for count in per_class["queries"]]
    if "no_answer" in per_class:
        counts = per_class["no_answer"]
        shares = zip(counts / per_class["queries"], counts, strict=True)
        numbers[NO_ANSWER] = [f"{percent(rate)} ({count:,})" for rate, count in shares]
    note = run_wording.units_note(summary)
    if left_out := len(classes) - len(ids):
        note += " This table holds the weakest classes and those in the heatmap. "
        note += f"It leaves out {counted(left_out, 'class')}."
    return Section.of_columns(
        words | numbers,
        words=len(words),
        note=note.strip(),
        optional=["specificity"],
        highest_first=[NO_ANSWER],
        explanation=" ".join(
            [glossary.recall(over), glossary.PRECISION, glossary.SPECIFICITY]
        ),
        links=list(map(names.link, ids)),
    )


def _estimates(summary: dict[str, Any], names: Naming, kind: Kind) -> dict[str, str]:
    """Return the table's estimate of each top confusion, to repeat beside its cell."""
    sentences = {}
    # With episodes, the panel gives a cell two rates.
    rate = "the rate with both on offer" if kind in Kind.EPISODIC else "that rate"
    for row in summary["top_confusions"]:
        if "estimate" in row:
            true, pred = names.link(row["true"], row["pred"])
            scope = run_wording.scope_heading(summary, names)
            interval = interval_text(row["low"], row["high"])
            if row["low"] is not None:
                interval += f", which {PICKING}"
            sentences[f"{true} {pred}"] = (
                f" Allowing for luck, {rate} is about {percent(row['estimate'], 0)} "
                f"({scope}: {interval})."
            )
    return sentences


def _cells_by_interest(
    linked: list[tuple[int, int]], view: View, errors: pd.DataFrame
) -> Array:
    """Return each cell with errors that a reader can choose, as rows (true, pred).

    Those that the tables link to come first, and then those with the most errors.
    """
    rows, columns = np.nonzero(view.errors[:, : len(view)] > 0)
    in_heatmap = {
        "true": view.positions[rows],
        "pred": view.positions[columns],
        "count": view.counts[rows, columns],
    }
    cells = pd.concat([pd.DataFrame(in_heatmap), errors[list(in_heatmap)]])
    cells = cells.sort_values("count", ascending=False, kind="stable")
    distinct = dict.fromkeys([*linked, *zip(cells["true"], cells["pred"], strict=True)])
    return np.array(list(distinct), np.int64).reshape(-1, 2)
