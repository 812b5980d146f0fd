"""The wording of a comparison."""

import math

import pandas as pd

from episodic_cm.core.text import counted, level, percent, percent_range, scope_text
from episodic_cm.report import glossary
from episodic_cm.report.sections import Naming, Section, scope_note
from episodic_cm.stats.findings import Findings

_MAX_ROWS = 10


def sections(findings: Findings, names: Naming) -> list[Section]:
    """Put the findings into words and a table."""
    per_class = findings.per_class
    a, b = (names.fit(name, 40) for name in findings.names)
    found = per_class[per_class["significant"]].sort_values("p_adjusted", kind="stable")
    facts = [("Accuracy", str(findings.difference))]
    if findings.over_classes and findings.difference.over != "classes":
        half_width = findings.over_classes.half_width
        spread = (
            "too few data" if math.isnan(half_width) else f"± {percent(half_width, 2)}"
        )
        scope = scope_text("classes", findings.over_classes.units or 0)
        facts.append(("", f"for new classes: {spread} ({scope})"))
    facts += [
        ("Test", _test(findings, a, b)),
        ("Classes", _classes(findings, len(found))),
    ]
    if differing := findings.differing_metadata:
        pairs = (
            f"{names.fit(key, 40)}: {_values(x, names)} against {_values(y, names)}"
            for key, (x, y) in differing.items()
        )
        facts.append(("Metadata", "; ".join(pairs)))

    clearest = class_table(findings, found.head(_MAX_ROWS), names)._replace(
        heading=f"Clearest differences, {a} minus {b}"
    )
    note = "This compares two checkpoints, not two training methods. "
    note += scope_note(findings.difference.over)
    if findings.difference.over == "trainings":
        note = "This compares two training methods on these test episodes."
    return [
        Section(f"{a} minus {b}", facts, explanation=glossary.COMPARISON),
        *([clearest] if len(found) else []),
        Section(note=note),
    ]


def class_table(findings: Findings, rows: pd.DataFrame, names: Naming) -> Section:
    """List some rows of the table of classes."""
    a, b = (names.fit(name, 40) for name in findings.names)
    interval = f"{level(findings.difference.confidence)} {findings.class_scope}"
    table = [["class", f"recall {a}", f"recall {b}", interval, "adjusted p"]] + [
        [
            names.of(row["id"]),
            percent(row["recall_a"]),
            percent(row["recall_b"]),
            "n/a" if math.isnan(row["low"]) else percent_range(row["low"], row["high"]),
            p_text(row["p_adjusted"]),
        ]
        for row in rows.reset_index().to_dict("records")
    ]
    return Section(table=table, align="<>>>>", explanation=glossary.DIFFERENCES)


def _test(findings: Findings, a: str, b: str) -> str:
    over, shared = findings.difference.over, findings.difference.n
    in_a, in_b = len(findings.a[0].episodes), len(findings.b[0].episodes)
    if over == "trainings":
        if math.isnan(findings.p_value):
            return "cannot be tested: that takes two trainings of each"
        test = f"Welch's, on {len(findings.a):,} and {len(findings.b):,} trainings"
        if findings.paired:
            test = f"paired t test on {len(findings.a):,} trainings of each"
    elif math.isnan(findings.p_value):
        if min(in_a, in_b) < 2:
            return "cannot be tested: one test set needs query ids, or over='samples'"
        return f"cannot be tested over {over}, as they are too few; try over='episodes'"
    elif findings.paired and shared == 1:
        kind = "McNemar's exact test" if over == "samples" else "paired t test"
        test = f"{kind} on the same queries"
    elif not findings.paired:
        test = "unpaired (Welch), as nothing shows that both had the same queries"
    elif in_a == in_b == shared:
        test = "paired t test on the same episodes"
    else:
        test = f"paired t test on the {shared:,} episodes in common "
        test += f"({a} has {in_a:,}, {b} {in_b:,})"
    return f"{test}, p {p_text(findings.p_value, '= ')}"


def _classes(findings: Findings, significant: int) -> str:
    text = "none can be tested"
    if tested := int(findings.per_class["p_adjusted"].count()):
        rate = level(1 - findings.difference.confidence)
        text = f"{significant:,} of {counted(tested, 'class')} differ "
        text += f"{findings.class_scope}, at a false-discovery rate of {rate}"
    if lonely := findings.classes_in_one_run:
        text += f"; {lonely:,} had queries in one run only"
    return text


def _values(values: list[object], names: Naming) -> str:
    return names.fit(", ".join("none" if v is None else str(v) for v in values), 40)


def p_text(p: float, equals: str = "") -> str:
    """Write a p-value."""
    if math.isnan(p):
        return "n/a"
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"
