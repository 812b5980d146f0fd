"""The pages of a run and of a comparison: their tables, and their scripts' data."""

import base64
import io
import json
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.classes import NO_ANSWER
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted, one_line, percent, points
from episodic_cm.inputs.pictures import picture_of
from episodic_cm.io.files import atomic_write
from episodic_cm.plots import interactive
from episodic_cm.plots.view import View, confused_classes, usual_order, view_of
from episodic_cm.report import (
    comparison_wording,
    glossary,
    markup,
    methods,
    run_wording,
)
from episodic_cm.report.sections import Naming, Section, interval_text
from episodic_cm.report.summary import summarize
from episodic_cm.stats import frames
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.pairs.confusions import errors_of_rows
from episodic_cm.stats.samples.exhibits import exhibits_of_cells, suspects_of_classes

MAX_ROWS = 3_000  # a longer table makes a browser slow
# Past the first number of classes, the heatmap zooms in on at most the second.
_WHOLE_MATRIX, _ZOOM = 400, 100
_ERRORS_OF_A_CLASS = 8
_MOST_CHANGES = 100  # in each direction
_SAMPLES_OF_A_CELL, _PIXELS, _CHARACTERS = 3, 128, 400
_FIRST_CELLS, _FIRST_CLASSES = 15, 500
# The album is full at the first of these that it reaches.
_MOST_CELLS, _MOST_SAMPLES, _MOST_BYTES = 10_000, 5_000, 6_000_000


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """Fill a template, and only then touch the file."""
    page = markup.render(template, glossary=glossary, **values)
    with atomic_write(path, "page") as file:
        file.write(page.encode())


def write_comparison_page(path: PathLike, findings: Findings) -> None:
    """Write the verdict, the confusions that changed, and all classes by their gain."""
    names = Naming(findings.classes, is_html=True, advises=False)
    rows = comparison_wording.as_told(findings, findings.per_class)
    changes = findings.changes(_MOST_CHANGES, _ERRORS_OF_A_CLASS)
    changes = comparison_wording.as_told(findings, changes)
    tables = comparison_wording.change_tables(findings, changes, names, _MOST_CHANGES)
    linked = [names.classes.ids[link[0]] for table in tables for link in table.links]
    shown = _at_most(rows.sort_values("p_adjusted", kind="stable"), linked)
    shown = shown.sort_values("difference", ascending=False, kind="stable")
    classes = comparison_wording.class_table(findings, shown, names)
    if len(shown) < len(rows):
        note = f"These are the clearest {len(shown):,} of {len(rows):,} classes."
        classes = classes._replace(note=note)
    changes = changes[changes["true"].isin(shown.index)]
    cells = [
        [
            *names.link(row["true"], row["pred"]),
            percent(row["rate_a"]),
            percent(row["rate_b"]),
            _change_in_words(row["rate_a"], row["rate_b"]),
            comparison_wording.both_counts(row["count_a"], row["count_b"]),
            comparison_wording.change_verdict(row["p_adjusted"], row["significant"]),
        ]
        for row in changes.to_dict("records")
    ]
    answers = names.classes.positions(changes["pred"], "the runs").tolist()
    mentioned = [*chain(*classes.links), *answers]
    data = {
        **_names_and_ids(names, mentioned),
        "models": comparison_wording.names_of(findings, names),
        "changes": cells,
        "episodic": comparison_wording.is_episodic(findings),
    }
    summary, differing = (
        comparison_wording.summary(findings, names),
        findings.differing_metadata,
    )
    shared = {k: v for k, v in findings.a[0].metadata.items() if k not in differing}
    write_page(
        path,
        "comparison.html",
        title=summary.heading,
        subject=_subject(shared),
        description=methods.of_comparison(findings),
        summary=summary._replace(heading=""),
        tables=tables,
        classes=classes,
        caveat=comparison_wording.caveat(findings),
        episodic=comparison_wording.is_episodic(findings),
        data=data,
    )


def _change_in_words(first: float, second: float) -> str:
    gap = points(abs(first - second), 1, signed=False)
    return f"{gap} points {'more' if first > second else 'less'}"


def _subject(metadata: dict[str, Any]) -> str:
    """Say what was tested, such as the model and the data set, for the title."""
    parts = (
        value if isinstance(value, str) else f"{key} {value}"
        for key, value in metadata.items()
        if key != "shot" and not isinstance(value, list | dict)  # the protocol has that
    )
    return one_line(", ".join(parts), 150)


def _at_most(table: pd.DataFrame, needed: list[Id]) -> pd.DataFrame:
    """Return the first rows of a table of classes, and all that the page refers to."""
    is_needed = table.index.isin(needed)
    has_room = np.cumsum(~is_needed) <= MAX_ROWS - np.count_nonzero(is_needed)
    return table.iloc[np.flatnonzero(is_needed | has_room)]


def _names_and_ids(names: Naming, positions: list[int]) -> dict[str, dict[int, str]]:
    """Return what a script shows of some classes, and what it puts in the address."""
    return {
        "names": {i: names.classes.distinct_names[i] for i in positions},
        "ids": {i: str(names.classes.ids[i]) for i in positions},
    }


def write_run_page(
    path: PathLike, run: Run, show: Callable[[Any], object] | None
) -> None:
    """Write the page that `Report.to_html` describes."""
    script = interactive.plotly_script()
    summary, names = summarize(run), Naming(run.classes, is_html=True, advises=False)
    parts = run_wording.parts(run, names)
    values = {
        "title": summary["protocol"],
        "subject": _subject(run.metadata),
        "parts": parts,
        "has_intervals": run.has_episodes,
        "episodic": run.is_episodic,
    }
    if not summary["num_queries"]:
        return write_page(path, "run.html", data=None, **values)

    links = [link for part in parts.values() for link in part.links]
    linked_cells = [link for link in links if len(link) == 2]
    view = _view(run, linked_cells)
    needed = [run.classes.ids[i] for i in (*view.positions, *chain(*links))]
    per_class = _at_most(
        frames.per_class(run).sort_values("recall", kind="stable"), needed
    )
    listed = run.classes.positions(per_class.index, "the run")
    errors = pd.DataFrame(errors_of_rows(run, listed, _ERRORS_OF_A_CLASS))
    mentioned = np.union1d(listed, errors["pred"]).tolist()
    totals = np.column_stack([run.true_totals, run.correct_totals, run.no_answers])
    data: dict[str, Any] = {
        **_names_and_ids(names, mentioned),
        "totals": dict(zip(listed.tolist(), totals[listed].tolist(), strict=True)),
        "errors": errors.to_numpy().tolist(),
        "estimates": _estimates(summary, names),
        "heatmap": _heatmap(view),
        "album": None,
    }
    if show is not None:
        cells = _cells_by_interest(linked_cells, view, errors)
        suspects = [row["id"] for row in summary.get("suspect_samples") or []]
        data["album"] = make_album(run, show, cells, suspects)
    mean = summary.get("episode_accuracy")
    return write_page(
        path,
        "run.html",
        accuracy=percent(mean["mean"] if mean else summary["metrics"]["accuracy"], 2),
        classes=_class_table(per_class, summary, names),
        heatmap_note=_heatmap_note(view),
        groups=[name for name, _, _ in view.blocks],
        description=methods.of_run(run),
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
        "groups": [[start, stop] for _, start, stop in view.blocks],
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
        numbers[run_wording.scope_heading(summary, names)] = list(
            map(interval_text, *ends)
        )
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
        explanation=" ".join(
            [glossary.recall(over), glossary.PRECISION, glossary.SPECIFICITY]
        ),
        links=list(map(names.link, ids)),
    )


def _estimates(summary: dict[str, Any], names: Naming) -> list[list[object]]:
    """Return the table's numbers for each top confusion, to repeat beside its cell."""
    return [
        [
            *names.link(row["true"], row["pred"]),
            percent(row["estimate"], 0),
            interval_text(row["low"], row["high"]),
            run_wording.scope_heading(summary, names),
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


def make_album(
    run: Run, show: Callable[[Any], object], cells: Array, suspects: list[Id]
) -> dict[str, Any]:
    """Collect the suspects, and the samples of cells and classes while there is room.

    ``exhibits["true pred"]`` and ``exhibits["true"]`` list [sample, errors, chances,
    [[support, times], ...]].
    Samples are positions in the run's list, and the keys of ``samples``.
    """
    rows, columns = cells[:_MOST_CELLS].T
    found = exhibits_of_cells(run, rows, columns, _SAMPLES_OF_A_CELL)
    samples: dict[int, dict[str, str]] = {}

    def add(wanted: list[int]) -> int:
        new = [sample for sample in dict.fromkeys(wanted) if sample not in samples]
        samples.update({n: _entry(show, run.sample_ids.item(n)) for n in new})
        return sum(len(ascii(samples[sample])) for sample in new)

    first = np.searchsorted(run.sample_ids, np.array(suspects, run.sample_ids.dtype))
    size = add(first.tolist())
    of_cells: list[tuple[str, Any]] = [
        (f"{true} {pred}", [[e.sample, e.errors, e.chances, e.supports] for e in each])
        for (true, pred), each in found.items()
    ]
    of_classes: list[tuple[str, Any]] = [
        (str(true), [[*each, []] for each in samples_of_class])
        for true, samples_of_class in suspects_of_classes(
            run, _SAMPLES_OF_A_CELL
        ).items()
    ]
    # The listed confusions come first, and the most suspect classes before the rest.
    queue = (
        of_cells[:_FIRST_CELLS] + of_classes[:_FIRST_CLASSES] + of_cells[_FIRST_CELLS:]
    )
    kept = {}
    for key, exhibits in queue:
        if size > _MOST_BYTES or len(samples) > _MOST_SAMPLES:
            break
        for sample, _, _, supports in exhibits:
            size += add([sample, *(support for support, _ in supports)])
        kept[key] = exhibits
    return {
        "samples": samples,
        "suspects": first.tolist(),
        "exhibits": kept,
        "cells_left_out": len(cells) - sum(" " in key for key in kept),
    }


def _entry(show: Callable[[Any], object], sample_id: Id) -> dict[str, str]:
    picture = picture_of(show, sample_id, _PIXELS)
    if isinstance(picture, str):
        return {"id": str(sample_id), "text": one_line(picture, _CHARACTERS)}
    # Drawings and tiny images are small without loss, and would blur with it.
    lossless = max(picture.size) <= 32 or picture.getcolors(16) is not None
    file = io.BytesIO()
    picture.save(file, "webp", lossless=lossless)
    return {"id": str(sample_id), "webp": base64.b64encode(file.getvalue()).decode()}
