"""The most suspect samples, for a report and for the command that lists them."""

from typing import Any

from episodic_cm.core.classes import NAME_WIDTH
from episodic_cm.core.run import Run
from episodic_cm.report import glossary
from episodic_cm.report.json_values import as_json
from episodic_cm.report.section import Naming, Section
from episodic_cm.stats import sample_tables


def records(run: Run, k: int) -> list[dict[str, Any]]:
    """Return the most suspect samples that had errors."""
    return list(as_json(sample_tables.suspects(run, k).reset_index()))


def section(
    rows: list[dict[str, Any]], names: Naming, *, whole_ids: bool = False
) -> Section:
    """List samples with their errors."""
    table = [["sample", "class", "wrong", "taken for"]] + [
        [
            str(row["id"]) if whole_ids else names.fit(str(row["id"]), NAME_WIDTH),
            names.of(row["class_id"]),
            f"{row['errors']:,}/{row['queries']:,}",
            names.of(row["taken_for"]),
        ]
        for row in rows
    ]
    return Section(
        "Most suspect samples",
        table=table,
        align="<<><",
        explanation=glossary.SUSPECTS,
        links=[names.link(row["class_id"], row["taken_for"]) for row in rows],
    )
