"""The wording of a comparison."""

import math

import pandas as pd

from episodic_cm.core.repeats import repeats_among
from episodic_cm.core.text import counted, level, percent, scope_text
from episodic_cm.report import glossary
from episodic_cm.report.sections import Naming, Section, scope_note
from episodic_cm.stats.findings import Findings
from episodic_cm.stats.mistakes import episodes_with_a_subject_twice

CHANGES = 5  # in each direction
_MAX_ROWS = 10


def sections(findings: Findings, names: Naming) -> list[Section]:
    """Put the findings into words and tables."""
    found = findings.per_class.query("significant").nsmallest(_MAX_ROWS, "p_adjusted")
    clearest = class_table(findings, found, names)._replace(
        heading="Clearest differences"
    )
    return [
        summary(findings, names),
        *([clearest] if len(found) else []),
        *change_tables(findings, findings.changes(CHANGES), names),
        Section(note=caveat(findings)),
    ]


def summary(findings: Findings, names: Naming) -> Section:
    """Say which is better, by how much, and on what evidence."""
    (a, b), difference = _names(findings, names), findings.difference
    of_a, of_b = (percent(each, 2) for each in findings.accuracies)
    if not findings.p_value < 1 - difference.confidence:
        verdict = (
            f"The data cannot tell whether {a} or {b} is better: {of_a} against {of_b}"
        )
    elif difference.mean > 0:
        verdict = f"{a} is better than {b}: {of_a} against {of_b}"
    else:
        verdict = f"{b} is better than {a}: {of_b} against {of_a}"
    facts = [("Gain", f"{a} minus {b}: {'+' * (difference.mean > 0)}{difference}")]
    others = findings.over_classes
    if others and difference.over != "classes" and not math.isnan(others.half_width):
        scope = scope_text("classes", others.units or 0)
        facts.append(
            ("", f"for new classes: ± {percent(others.half_width, 2)} ({scope})")
        )
    facts += _about_each(findings, a, b)
    facts += [("Test", _test(findings, names)), ("Classes", _classes(findings))]
    if differing := findings.differing_metadata:
        pairs = (
            f"{names.fit(key, 40)}: {_values(x, names)} against {_values(y, names)}"
            for key, (x, y) in differing.items()
        )
        facts.append(("Metadata", "; ".join(pairs)))
    return Section(f"{verdict} accuracy.", facts, explanation=glossary.COMPARISON)


def caveat(findings: Findings) -> str:
    """Say how far the verdict reaches."""
    over = findings.difference.over
    what = "trained models, not their methods"
    if over == "trainings":
        what = "training methods"
    return f"This compares two {what}. {scope_note(over)}"


def class_table(findings: Findings, rows: pd.DataFrame, names: Naming) -> Section:
    """List some rows of the table of classes."""
    a, b = _names(findings, names)
    interval = f"{level(findings.difference.confidence)} {findings.class_scope}"
    ends = zip(rows["low"], rows["high"], strict=True)
    marks = rows["significant"] * (1 + (rows["difference"] > 0))
    columns = {
        "class": list(map(names.of, rows.index)),
        f"recall of {a}": list(map(percent, rows["recall_a"])),
        f"of {b}": list(map(percent, rows["recall_b"])),
        "gain": list(map(signed, rows["difference"])),
        interval: [
            "n/a" if math.isnan(x) else f"{signed(x)} to {signed(y)}" for x, y in ends
        ],
        "adjusted p": list(map(_p_text, rows["p_adjusted"])),
        "": [("", "▼ loss", "▲ win")[mark] for mark in marks],
    }
    return Section.of_columns(
        columns,
        words=1,
        explanation=glossary.differences(a, b),
        links=list(map(names.link, rows.index)),
    )


def change_tables(
    findings: Findings, changes: pd.DataFrame, names: Naming
) -> list[Section]:
    """List the confusions that fell most, and those that rose most."""
    (a, b), tables = _names(findings, names), []
    for word, sign in ("less", -1), ("more", 1):
        rows = changes[sign * changes["difference"] > 0].head(CHANGES)
        columns = {
            "true": list(map(names.of, rows["true"])),
            "taken for": list(map(names.of, rows["pred"])),
            f"by {a}": [percent(rate, 0) for rate in rows["rate_a"]],
            f"by {b}": [percent(rate, 0) for rate in rows["rate_b"]],
            "change": [signed(change, 0) for change in rows["difference"]],
        }
        heading = f"What {a} confuses {word} (estimated rates, not tested)"
        if links := list(map(names.link, rows["true"], rows["pred"])):
            tables.append(Section.of_columns(columns, 2, heading=heading, links=links))
    if tables:
        tables[-1] = tables[-1]._replace(explanation=glossary.CHANGES)
    return tables


def signed(difference: float, digits: int = 1) -> str:
    """Write a difference of two rates, with its sign."""
    return "n/a" if math.isnan(difference) else f"{difference:+.{digits}%}"


def _names(findings: Findings, names: Naming) -> list[str]:
    a, b = (names.fit(name, 22) for name in findings.names)
    return [a, b] if a != b else [f"{a} (1)", f"{b} (2)"]


def _about_each(findings: Findings, a: str, b: str) -> list[tuple[str, str]]:
    """State the protocol, and what else sets either side apart."""

    def both(texts: list[str]) -> str:
        of_a, of_b = texts
        return of_a if of_a == of_b else f"{of_a} for {a}; {of_b} for {b}"

    sides = findings.a, findings.b
    facts = [("Tested", both([runs[0].protocol for runs in sides]))]
    repeats = [
        sum(int(repeats_among(r.episodes).sum()) for r in runs) for runs in sides
    ]
    if any(repeats):
        text = both([counted(count, "episode") for count in repeats])
        facts.append(("Repeats", f"left out, as they came before: {text}"))
    if findings.a[0].no_answer is not None:
        rates = [
            sum(r.no_answers.sum() for r in runs)
            / sum(r.true_totals.sum() for r in runs)
            for runs in findings.tested
        ]
        facts.append(
            ("No answer", f"counted as wrong: {both([percent(r, 2) for r in rates])}")
        )
    if all(runs[0].subject_of and len(runs[0].roles) == 2 for runs in findings.tested):
        twice = [episodes_with_a_subject_twice(runs[0]) for runs in findings.tested]
        text = both([counted(count, "episode") for count in twice])
        facts.append(("Subjects", f"one was among both supports and queries in {text}"))
    return facts


def _test(findings: Findings, names: Naming) -> str:
    a, b = _names(findings, names)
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
            return "cannot be tested over a single episode." + names.advice(
                "Pass query_ids, or over='samples'."
            )
        return f"cannot be tested over {over}, as they are too few." + names.advice(
            "Try over='episodes'."
        )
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
    return f"{test}, p {_p_text(findings.p_value, '= ')}"


def _classes(findings: Findings) -> str:
    significant = int(findings.per_class["significant"].sum())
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


def _p_text(p: float, equals: str = "") -> str:
    if math.isnan(p):
        return "n/a"
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"
