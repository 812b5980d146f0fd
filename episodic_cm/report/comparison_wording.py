"""The wording of a comparison. Its lists and signs speak of the winner, or of a."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from episodic_cm.core.run import Kind
from episodic_cm.core.text import counted, level, percent, points, scope_text
from episodic_cm.report import glossary, terminal
from episodic_cm.report.cautions import Caution, after, cautions_of, oddities_of
from episodic_cm.report.sections import Naming, Section, interval_heading
from episodic_cm.report.terms import (
    lost_answers,
    p_text,
    protocol_of,
    reach_of_verdict,
    result_of_test,
)
from episodic_cm.stats.comparing import planning
from episodic_cm.stats.comparing.changes import FEWEST_DIFFERENT_DRAWS
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.estimate import TOO_FEW_DATA, Estimate, notation_of

CHANGES = 5  # in each direction
_MAX_ROWS = 10
_NONE_IS_SIGNIFICANT = "None of the confusions below changed significantly"
_Item = TypeVar("_Item")


def sections(findings: Findings, names: Naming) -> list[Section]:
    """Put the findings into words and tables."""
    found, clearest = findings.per_class[findings.per_class["significant"]], []
    if len(found):
        found = as_told(findings, found.nsmallest(_MAX_ROWS, "p_adjusted"))
        table = class_table(findings, found, names)
        clearest.append(table._replace(heading="Clearest differences"))
    changes = as_told(findings, findings.changes(CHANGES))
    parts = [
        summary(findings, names),
        *clearest,
        lead_of_changes(findings, changes),
        *change_tables(findings, changes, names),
        Section(note=caveat(findings)),
    ]
    if names.is_html:
        return parts
    printed = [part for part in parts if part.heading or part.note]
    return terminal.fit_to_screen(printed, fewest=1)


def _b_wins(findings: Findings) -> bool:
    return findings.winner == 1


def in_order(findings: Findings, of_a: _Item, of_b: _Item) -> tuple[_Item, _Item]:
    """Return something of each side, first that of the side that the text speaks of."""
    return (of_b, of_a) if _b_wins(findings) else (of_a, of_b)


def as_told(findings: Findings, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of a against b, turned round if b is the winner."""
    if not _b_wins(findings):
        return table
    swaps = {"low": "high", "high": "low"}
    for name in "recall", "rate", "count", "meetings":
        swaps |= {f"{name}_a": f"{name}_b", f"{name}_b": f"{name}_a"}
    turned = table.rename(columns=swaps)[table.columns]
    signed = table.columns.intersection(["difference", "low", "high"])
    turned[signed] = -turned[signed]
    return turned


def told_difference(findings: Findings) -> Estimate:
    """Return the difference in the metric, turned round if b is the winner."""
    found = findings.difference
    if not _b_wins(findings):
        return found
    bounds = (-found.high, -found.low) if found.bounds else None
    return replace(found, mean=-found.mean, bounds=bounds)


def names_of(findings: Findings, names: Naming) -> tuple[str, str]:
    """Return two names that differ, first that of the side that the text speaks of."""
    a, b = (names.fit(name) for name in findings.names)
    return in_order(findings, *((a, b) if a != b else (f"{a} (1)", f"{b} (2)")))


def values_of(findings: Findings) -> tuple[str, str]:
    """Write the metric of each side, first of that which the text speaks of."""
    a, b = (notation_of(findings.difference).value(v.mean()) for v in findings.values)
    return in_order(findings, a, b)


def size_of(findings: Findings, gap: float) -> str:
    """Write the size of a gap in the metric, such as "1.20 points"."""
    return notation_of(findings.difference).size(gap)


def summary(findings: Findings, names: Naming) -> Section:
    """Say which is better, by how much, and on what evidence."""
    first, second = names_of(findings, names)
    ours, theirs = values_of(findings)
    verdict = f"{first} is better than {second}"
    if math.isnan(findings.p_value):
        verdict = f"{first} against {second} was not tested"
    elif findings.winner is None:
        verdict = f"The data cannot tell whether {first} or {second} is better"
    direction = " (lower is better)" * findings.metric.lower_is_better
    heading = f"{verdict}: {ours} against {theirs} {findings.metric.name}{direction}."

    facts = [("Gap", f"{first} minus {second}: {told_difference(findings)}")]
    if for_new_classes := _for_new_classes(findings):
        facts.append(("", for_new_classes))
    if findings.winner is None and not math.isnan(findings.p_value):
        facts.append(("Why", _why_undecided(findings, names)))
    facts += [("Tested", _protocols(findings, names))]
    facts += names.facts(cautions(findings, names))
    facts += [("Test", _test(findings, names)), ("Classes", _classes(findings, names))]
    if findings.differing_metadata:
        facts.append(("Metadata", _differing_metadata(findings, names)))
    return Section(heading, facts, explanation=glossary.comparison(findings.metric))


def _for_new_classes(findings: Findings) -> str:
    """Give the gap's interval over classes, where that adds to the verdict's own."""
    design = findings.design
    if design.has_trainings or design.kind in Kind.FIXED or design.over == "classes":
        return ""
    gap = findings.over_classes
    if math.isnan(gap.half_width):
        has_reason = gap.why_none not in (TOO_FEW_DATA, findings.difference.why_none)
        return f"for new classes: no interval, as {gap.why_none}" * has_reason
    return f"for new classes: ± {size_of(findings, gap.half_width)} ({gap.scope})"


def _differing_metadata(findings: Findings, names: Naming) -> str:
    texts = []
    for key, of_sides in findings.differing_metadata.items():
        ours, theirs = (_values(each, names) for each in in_order(findings, *of_sides))
        texts.append(f"{names.fit(key)}: {ours} against {theirs}")
    return "; ".join(texts)


def caveat(findings: Findings) -> str:
    """Say how far the verdict reaches."""
    what = "two trained models, not their methods"
    if min(len(findings.a), len(findings.b)) > 1:
        what = "two sets of runs"
    elif findings.design.has_trainings:
        what = "a set of runs to a single one"
    reach = reach_of_verdict(findings)
    text = f"This compares {what}. The verdict holds for {reach}."
    return (
        f"{text} {glossary.ONE_WAY}" if findings.design.kind in Kind.EPISODIC else text
    )


def class_scope(findings: Findings) -> str:
    """Say what the intervals of the classes are over, and how many those were."""
    return scope_text(
        findings.per_class.attrs["over"], findings.per_class.attrs["units"]
    )


def class_table(findings: Findings, rows: pd.DataFrame, names: Naming) -> Section:
    """List some rows of the table of classes, which are `as_told`."""
    first, second = names_of(findings, names)
    attrs = findings.per_class.attrs
    interval = interval_heading(
        attrs["over"], attrs["units"], names, findings.confidence
    )
    ends = zip(rows["low"], rows["high"], strict=True)
    # A terminal's encoding may lack the triangles.
    win, loss = ("▲ win", "▼ loss") if names.is_html else ("win", "loss")
    outcomes = np.where(rows["difference"] > 0, win, loss)
    columns = {
        "class": list(map(names.of, rows.index)),
        f"recall of {first}": list(map(percent, rows["recall_a"])),
        f"of {second}": list(map(percent, rows["recall_b"])),
        "points": [points(gap, 1) for gap in rows["difference"]],
        interval: [
            "n/a" if math.isnan(x) else f"{points(x, 1)} to {points(y, 1)}"
            for x, y in ends
        ],
        "adjusted p": list(map(p_text, rows["p_adjusted"])),
        "": np.where(rows["significant"], outcomes, "").tolist(),
    }
    return Section.of_columns(
        columns,
        words=1,
        explanation=glossary.differences(first, second),
        links=list(map(names.link, rows.index)),
    )


def _listed(changes: pd.DataFrame, most: int) -> list[pd.DataFrame]:
    """Return the confusions that fell most, and those that rose most, if any did."""
    lists = (changes[sign * changes["difference"] > 0].head(most) for sign in (-1, 1))
    return [rows for rows in lists if len(rows)]


def lead_of_changes(
    findings: Findings, changes: pd.DataFrame, most: int = CHANGES
) -> Section:
    """Say what holds for both `change_tables`, to stand before them."""
    if not (lists := _listed(changes, most)):
        return Section(note="No pair of classes is confused at another rate.")
    listed = pd.concat(lists)
    is_untested, rate = listed["p_adjusted"].isna(), None
    if listed["significant"].any():
        rate = 1 - findings.confidence
        note = f"Some pairs below are not tested: {what_a_test_needs(findings)}."
        note = note if is_untested.any() else ""
    elif is_untested.all():
        note = f"{_NONE_IS_SIGNIFICANT}: {what_a_test_needs(findings)}."
    else:
        note = f"{_NONE_IS_SIGNIFICANT}: such changes can be luck."
    is_episodic = findings.design.kind in Kind.EPISODIC
    return Section(note=note, explanation=glossary.changes(is_episodic, rate))


def change_tables(
    findings: Findings, changes: pd.DataFrame, names: Naming, most: int = CHANGES
) -> list[Section]:
    """List the confusions that fell most, and those that rose most, `as_told`."""
    lists = _listed(changes, most)
    has_verdicts = any(rows["significant"].any() for rows in lists)
    return [_change_table(findings, rows, names, has_verdicts) for rows in lists]


def _change_table(
    findings: Findings, rows: pd.DataFrame, names: Naming, has_verdicts: bool
) -> Section:
    """List some changes that all go one way."""
    first, second = names_of(findings, names)
    is_fall = rows["difference"].iloc[0] < 0
    word, fate = ("less", "saved") if is_fall else ("more", "added")
    columns = {
        "true": list(map(names.of, rows["true"])),
        "taken for": list(map(names.of, rows["pred"])),
    }
    if findings.design.kind not in Kind.FIXED:
        met = zip(rows["meetings_a"], rows["meetings_b"], strict=True)
        columns["episodes"] = [
            f"{x:,}" if x == y else both_counts(x, y) for x, y in met
        ]
    columns |= {
        "errors": list(map(both_counts, rows["count_a"], rows["count_b"])),
        f"rate of {first}": list(map(percent, rows["rate_a"])),
        f"of {second}": list(map(percent, rows["rate_b"])),
        # With no sign, since a plus is good in the table of classes.
        f"points {word}": [points(abs(x), 1, signed=False) for x in rows["difference"]],
    }
    if has_verdicts:
        verdicts = map(change_verdict, rows["p_adjusted"], rows["significant"])
        columns["significant"] = list(verdicts)
    # What fell for a rose for b.
    fell, rose = in_order(findings, *map(findings.count_changes, (-1, 1)))
    in_all = fell if is_fall else rose
    extent = f"{counted(in_all, 'pair')} in all, most errors {fate} first"
    return Section.of_columns(
        columns,
        words=2,
        heading=f"What {first} confuses {word} ({extent})",
        links=list(map(names.link, rows["true"], rows["pred"])),
        shown=CHANGES,
        in_all=in_all,
    )


def change_verdict(p_adjusted: float, is_significant: bool) -> str:
    """Say whether the change of a confusion is significant."""
    if math.isnan(p_adjusted):
        return "not tested"
    return "yes" if is_significant else "no"


def what_a_test_needs(findings: Findings) -> str:
    """Say why a pair near the top of its list may have no test."""
    are_samples = all(part.drawn != "episodes" for part in findings.class_design.parts)
    return (
        f"a test needs errors that differ in at least {FEWEST_DIFFERENT_DRAWS} "
        f"{'samples' if are_samples else 'episodes'}, and enough data"
    )


def both_counts(first: int, second: int) -> str:
    """Write a count of each side."""
    return f"{first:,} : {second:,}"


def _why_undecided(findings: Findings, names: Naming) -> str:
    seen = size_of(findings, findings.difference.mean)
    text = f"The gap that was seen, {seen}, may be luck."
    if not math.isnan(gap := planning.detectable_gap(findings)):
        text += (
            f" It takes a true gap of {size_of(findings, gap)} for a test "
            "like this to find it four times in five."
        )
    draws = f"{findings.design.noun}s"
    limit = planning.main_limit(findings)
    if not planning.more_draws_help(findings):
        return (
            f"{text} Most of the variance is from the {limit}, so more {draws} will "
            f"not help; more {limit} would."
        )
    if math.isnan(gap):
        return f"{text} The data are too few to say how many {draws} would tell."
    if (plan := planning.longer_test(findings, gap)) is None:
        return f"{text} A much smaller gap takes more {limit}, not just more {draws}."
    if draws == "samples" and findings.design.has_units:
        draws += f", with {findings.over} in proportion,"
    smaller = size_of(findings, plan.gap)
    text += f" About {plan.length:,} {draws} would find a gap of {smaller}."
    return text + names.advice("See episodes_for().")


def cautions(findings: Findings, names: Naming) -> list[Caution]:
    """Return what the tests left out, and the cautions on what they read."""
    both_names = names_of(findings, names)
    ours, theirs = in_order(findings, *map(cautions_of, findings.tested))
    found = []
    left_out = in_order(findings, *findings.left_out)
    sides = in_order(findings, findings.a, findings.b)
    for name, count, runs in zip(both_names, left_out, sides, strict=True):
        if count:
            kind = findings.design.noun
            reason = "are not in all runs"
            if any(oddities_of(run).repeats for run in runs):
                reason = f"repeat earlier ones, or {reason}"
            text = f"The test leaves out {counted(count, kind)} of {name}: those that "
            found.append(Caution("Left out", f"{text}{reason}."))
    if lost := findings.classes_left_out:
        text = f"That leaves {counted(lost, 'class')} untested."
        found[-1] = found[-1]._replace(text=f"{found[-1].text} {text}")
    found += lost_answers([findings])
    for caution in dict.fromkeys(ours + theirs):
        whose = both_names[0] if caution in ours else both_names[1]
        if caution in ours and caution in theirs:
            whose = "each side"
        found.append(caution._replace(text=after(f"For {whose},", caution.text)))
    return found


def protocols(findings: Findings) -> tuple[str, str]:
    """Say what the tests read of each side, first of that which the text speaks of."""
    is_cut = findings.largest_cut > 0
    a, b = (protocol_of(side, is_cut=is_cut) for side in findings.tested)
    return in_order(findings, a, b)


def _protocols(findings: Findings, names: Naming) -> str:
    (first, second), (ours, theirs) = names_of(findings, names), protocols(findings)
    return ours if ours == theirs else f"{ours} for {first}; {theirs} for {second}"


def _test(findings: Findings, names: Naming) -> str:
    if math.isnan(findings.p_value):
        return _why_untested(findings, names)
    design, basis = findings.design, ""
    if design.has_trainings:
        of_first, of_second = in_order(findings, len(findings.a), len(findings.b))
        basis = f" on {of_first:,} and {of_second:,} runs"
    elif findings.paired and design.kind in Kind.FIXED:
        basis = " on the same queries" * design.shares_all_draws
    elif findings.paired and any(findings.left_out):
        basis = f" on the {findings.difference.n:,} episodes in common"
    elif findings.paired:
        basis = " on the same episodes"
    elif findings.shares_draws and not design.shares_most_draws:
        basis = ", as nothing shows that both had the same queries"
    return result_of_test(findings, basis)


def _why_untested(findings: Findings, names: Naming) -> str:
    design = findings.design
    if (reason := findings.difference.why_none) != TOO_FEW_DATA:
        return f"cannot be tested: {reason}"
    if any(part.drawn == "episodes" and len(part.draws) < 2 for part in design.parts):
        if findings.design.kind not in Kind.EPISODIC and design.over == "episodes":
            return (
                "cannot be tested unless the queries of both are samples."
                + names.advice("Pass over='samples' if they are.")
            )
        return "cannot be tested over a single episode." + names.advice(
            "Pass query_ids, or over='samples'."
        )
    if findings.overall is None:
        return f"cannot be tested: {findings.difference.why_none}"
    text = f"cannot be tested over {design.over}, as they are too few."
    if design.over == "episodes" or (
        design.over == "samples" and design.kind in Kind.FIXED
    ):
        return text
    weaker = "samples" if design.kind in Kind.FIXED else "episodes"
    return text + names.advice(f"Try over='{weaker}'.")


def _classes(findings: Findings, names: Naming) -> str:
    table, (first, second) = findings.per_class, names_of(findings, names)
    gaps = table["difference"].to_numpy() * (-1 if _b_wins(findings) else 1)
    marked = gaps[table["significant"].to_numpy()]
    text = "none can be tested"
    if tested := int(table["p_adjusted"].count()):
        rate = level(1 - findings.confidence)
        text = f"{len(marked):,} of {counted(tested, 'class')} differ "
        # After any verdict but the accuracy's, a reader would think of that metric.
        text += "in recall " * (findings.metric.name != "accuracy")
        text += f"{class_scope(findings)}, at a false-discovery rate of {rate}"
        if len(marked):
            wins, losses = (marked > 0).sum(), (marked < 0).sum()
            text += f": {wins:,} in favour of {first}, {losses:,} of {second}"
        elif (gaps > 0).any() or findings.winner is not None:
            text += f". {first} is ahead in {(gaps > 0).sum():,} and behind in "
            text += f"{(gaps < 0).sum():,}, but each class alone has few data"
    if lonely := findings.classes_in_one_run:
        text += f"; {lonely:,} had queries in one run only"
    return text


def _values(values: list[object], names: Naming) -> str:
    return names.fit(", ".join("none" if v is None else str(v) for v in values), 40)
