"""What all pages share, and the page of a comparison."""

from typing import Any

from episodic_cm.core.types import PathLike
from episodic_cm.io.atomic import atomic_write
from episodic_cm.report import comparison_wording, glossary, markup
from episodic_cm.report.section import Naming
from episodic_cm.stats.comparison import Findings

MAX_ROWS = 3_000  # a longer table makes a browser slow


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """Fill a template, and only then touch the file."""
    page = markup.render(template, glossary=glossary, **values)
    with atomic_write(path, "page") as file:
        file.write(page.encode())


def write_comparison_page(path: PathLike, findings: Findings) -> None:
    """Write the summary of a comparison, and its classes, the clearest first."""
    names = Naming(findings.classes, whole=True)
    rows = findings.per_class.sort_values("p_adjusted", kind="stable")
    classes = comparison_wording.class_table(findings, rows.head(MAX_ROWS), names)
    if len(rows) > MAX_ROWS:
        note = f"These are the clearest {MAX_ROWS:,} of {len(rows):,} classes."
        classes = classes._replace(note=note)
    first, *others = comparison_wording.sections(findings, names)
    write_page(
        path,
        "comparison.html",
        title=first.heading,
        first=first._replace(heading=""),
        others=others,
        classes=classes,
    )
