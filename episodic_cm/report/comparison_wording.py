"""The wording of a comparison."""

import math

from episodic_cm.core.text import counted, level, one_line, percent, percent_range
from episodic_cm.report.section import NAME_WIDTH, SCOPE, Section
from episodic_cm.stats.comparison import Findings

_MAX_ROWS = 10


def sections(findings: Findings) -> list[Section]:
    """Put the findings into words and a table."""
    per_class = findings.per_class
    found = per_class[per_class["significant"]].sort_values("p_adjusted", kind="stable")
    facts = [
        ("Accuracy", str(findings.difference)),
        *(
            []
            if findings.difference.over == "classes"
            else [("", _over_classes(findings))]
        ),
        ("Test", _test(findings)),
        ("Classes", _classes(findings, len(found))),
    ]
    if differing := findings.differing_metadata:
        pairs = (
            f"{key}: {_value(a)} against {_value(b)}"
            for key, (a, b) in differing.items()
        )
        facts.append(("Metadata", "; ".join(one_line(pair, 100) for pair in pairs)))
    table = [
        [
            "class",
            "recall a",
            "recall b",
            f"{level(findings.difference.confidence)} over {findings.per_class_over}",
            "adjusted p",
        ]
    ] + [
        [
            one_line(row["name"], NAME_WIDTH),
            percent(row["recall_a"]),
            percent(row["recall_b"]),
            percent_range(row["low"], row["high"]),
            _p_value(row["p_adjusted"]),
        ]
        for row in found.head(_MAX_ROWS).to_dict("records")
    ]
    clearest = Section("Clearest differences, a minus b", table=table, align="<>>>>")
    note = f"This compares two checkpoints, not two training methods. {SCOPE}"
    return [
        Section("a minus b", facts),
        *([clearest] if len(found) else []),
        Section(note=note),
    ]


def _over_classes(findings: Findings) -> str:
    half_width = findings.over_classes.half_width
    spread = "too few data" if math.isnan(half_width) else f"± {percent(half_width, 2)}"
    return f"over new classes: {spread}"


def _test(findings: Findings) -> str:
    if math.isnan(findings.p_value):
        if min(len(findings.a.episodes), len(findings.b.episodes)) < 2:
            return "cannot be tested: that takes two episodes or more in each run"
        over = findings.difference.over
        return f"cannot be tested over {over}, as they are too few; try over='episodes'"
    a, b, shared = (
        len(findings.a.episodes),
        len(findings.b.episodes),
        findings.difference.n,
    )
    if not findings.paired:
        test = "unpaired (Welch), as nothing shows that the episodes are the same"
    elif a == b == shared:
        test = "paired t test on the same episodes"
    else:
        test = (
            f"paired t test on the {shared:,} episodes in common (a has {a:,}, b {b:,})"
        )
    return f"{test}, p {_p_value(findings.p_value, '= ')}"


def _classes(findings: Findings, significant: int) -> str:
    text = "none can be tested"
    if tested := int(findings.per_class["p_adjusted"].count()):
        rate = level(1 - findings.difference.confidence)
        text = f"{significant:,} of {counted(tested, 'class')} differ "
        text += f"over {findings.per_class_over}, "
        text += f"at a false-discovery rate of {rate}"
    if lonely := findings.classes_in_one_run:
        text += f"; {lonely:,} had queries in one run only"
    return text


def _value(value: object) -> str:
    return "none" if value is None else one_line(str(value), 40)


def _p_value(p: float, equals: str = "") -> str:
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"
