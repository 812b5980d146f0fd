"""The page of a comparison: its tables, and the data of its script."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from episodic_cm.core import PathLike
from episodic_cm.core.run import Kind
from episodic_cm.core.text import percent, points
from episodic_cm.report import comparison_wording as wording
from episodic_cm.report import methods, pages
from episodic_cm.report.sections import Naming, Section
from episodic_cm.stats.comparing.changes import MOST_TESTS
from episodic_cm.stats.comparing.findings import Findings

_MOST_CHANGES = 100  # in each direction


def write_comparison_page(path: PathLike, findings: Findings) -> None:
    """Write the verdict, the confusions that changed, and all classes by their gain."""
    names = Naming(findings.classes, is_html=True, advises=False)
    # With one more than a class's panel lists, it can tell that there are more.
    changes = findings.changes(_MOST_CHANGES, pages.PAIRS_OF_A_CLASS + 1)
    changes = wording.as_told(findings, changes)
    lists = wording.change_tables(findings, changes, names, _MOST_CHANGES)
    classes = _class_table(findings, lists, names)

    summary, differing = wording.summary(findings, names), findings.differing_metadata
    shared = {k: v for k, v in findings.a[0].metadata.items() if k not in differing}
    pages.write_page(
        path,
        "comparison.html",
        title=summary.heading,
        subject=pages.subject_of(shared),
        description=methods.of_comparison(findings),
        summary=summary._replace(heading=""),
        lead=wording.lead_of_changes(findings, changes, _MOST_CHANGES),
        lists=lists,
        classes=classes,
        caveat=wording.caveat(findings),
        episodic=findings.design.kind in Kind.EPISODIC,
        data=_script_data(findings, changes, classes, names),
    )


def _class_table(findings: Findings, lists: list[Section], names: Naming) -> Section:
    """Return the table of all classes, or of the clearest and those in the lists."""
    rows = wording.as_told(findings, findings.per_class)
    listed = [names.classes.ids[true] for each in lists for true, _ in each.links]
    shown = pages.rows_that_fit(rows.sort_values("p_adjusted", kind="stable"), listed)
    shown = shown.sort_values("difference", ascending=False, kind="stable")
    table = wording.class_table(findings, shown, names)
    if len(shown) == len(rows):
        return table
    note = f"These are the clearest {len(shown):,} of {len(rows):,} classes."
    return table._replace(note=note)


def _script_data(
    findings: Findings, changes: pd.DataFrame, classes: Section, names: Naming
) -> dict[str, Any]:
    """Return what comparison.js reads, for the classes that have a row."""
    with_rows = [position for [position] in classes.links]
    has_row = changes["true"].isin([names.classes.ids[at] for at in with_rows])
    records = [_change(row, names) for row in changes[has_row].to_dict("records")]
    answers = [record["answer"] for record in records]
    models = wording.names_of(findings, names)
    rows = zip(with_rows, classes.table[1:], strict=True)
    return {
        **pages.names_and_ids(names.classes, with_rows + answers),
        "models": models,
        "classes": {position: _class_in_words(row, models) for position, row in rows},
        "changes": records,
        "untested": (
            f"Not tested: {wording.what_a_test_needs(findings)}. Only the first "
            f"{MOST_TESTS} such pairs of each list get one."
        ),
        "changesOfAClass": pages.PAIRS_OF_A_CLASS,
        "episodic": findings.design.kind in Kind.EPISODIC,
    }


def _class_in_words(row: Sequence[str], models: tuple[str, str]) -> dict[str, str]:
    """Turn a row of the table of classes into the sentences of its panel."""
    _, *recalls, gap, interval, p, outcome = row
    ours, theirs = (
        f"{'no queries' if recall == 'n/a' else recall} for {model}"
        for recall, model in zip(recalls, models, strict=True)
    )
    words = {"recalls": f"Recall: {ours}, and {theirs}."}
    if gap == "n/a":
        return words | {"gap": "", "verdict": "There is no gap without queries."}
    verdict = f"Allowing for all classes, that may be luck: adjusted p {p}."
    if outcome:
        verdict = f"That is more than luck: adjusted p {p}."
    elif p == "n/a":
        verdict = "Its data are too few for a test."
    bounds = "" if interval == "n/a" else f" ({interval})"
    return words | {"gap": f"{gap} points", "verdict": f"{bounds}. {verdict}"}


def _change(row: dict[Any, Any], names: Naming) -> dict[str, Any]:
    truth, answer = names.link(row["true"], row["pred"])
    size = points(abs(row["difference"]), 1, signed=False)
    return {
        "truth": truth,
        "answer": answer,
        "rates": [percent(row["rate_a"]), percent(row["rate_b"])],
        "gap": f"{size} points {'more' if row['difference'] > 0 else 'less'}",
        "errors": wording.both_counts(row["count_a"], row["count_b"]),
        "verdict": wording.change_verdict(row["p_adjusted"], row["significant"]),
    }
