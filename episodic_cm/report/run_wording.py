"""The wording of the report on a run or a bare matrix."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from episodic_cm.core.classes import NO_ANSWER
from episodic_cm.core.limits import MAX_SEARCH_CLASSES
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted, percent, span
from episodic_cm.report import glossary, terminal
from episodic_cm.report.cautions import cautions_of
from episodic_cm.report.sections import (
    Naming,
    Section,
    interval_heading,
    interval_text,
    scope_note,
)
from episodic_cm.report.summary import summarize
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import estimate_of
from episodic_cm.stats.metrics.means import value_metrics
from episodic_cm.stats.pairs.confusions import ENOUGH_MEETINGS, PICKING
from episodic_cm.stats.samples.mistakes import suspects_heading, suspects_meaning

_GROUPS = 5
_METADATA_WIDTH = 150
_OPENERS = "tested", "accuracy", "cautions", "sampling"  # which share the first heading
_OF_EVERY_RUN = "opening", "weakest", "confusions", "scope"
_WHY_ESTIMATE = (
    "A few episodes can go badly by luck, so the estimate pulls what was counted "
    "toward the run's usual rate."
)
_WHY_ESTIMATE_OF_TEST_SET = _WHY_ESTIMATE.replace("episodes", "queries")
_NO_EPISODES = "A matrix or log has no episodes, so no pair rates and no intervals."


def sections(run: Run, names: Naming) -> list[Section]:
    """Return the report as it is printed, or shown in a notebook."""
    found = parts(run, names)
    facts = [fact for key in _OPENERS if key in found for fact in found.pop(key).facts]
    found = {"opening": Section(run.protocol, facts), **found}
    if not names.is_html:
        # The tables of groups, samples and subjects come on top of one screen.
        main = [key for key in found if key in _OF_EVERY_RUN]
        fitted = terminal.fit_to_screen([found[key] for key in main])
        found.update(zip(main, fitted, strict=True))
    return list(found.values())


def parts(run: Run, names: Naming) -> dict[str, Section]:
    """Return, by name, the parts of a report that have something to say."""
    summary, kind = summarize(run), run.kind
    facts = [("Tested", _tested(summary))] if kind in Kind.EPISODIC else []
    if metadata := summary["metadata"]:
        pairs = ", ".join(f"{key}={value}" for key, value in metadata.items())
        facts.append(("Metadata", names.fit(pairs, _METADATA_WIDTH)))
    if not summary["num_queries"]:
        return {"tested": Section(facts=facts)}
    tables = {
        "groups": _groups(summary, names, kind),
        "weakest": _weakest(summary, names, kind),
        "confusions": _confusions(summary, names, kind),
        "suspects": suspects(run, summary.get("suspect_samples") or [], names),
        "subjects": _subjects(summary.get("weakest_subjects") or [], names),
    }
    if kind is Kind.MATRIX:
        note = _NO_EPISODES + names.advice("For those, keep the run with save().")
    else:
        note = scope_note(summary["recall_over"], summary["with_these_supports"])
    if kind in Kind.EPISODIC:
        note += f" {glossary.ONE_WAY}"
    return {
        "cautions": Section(facts=names.facts(cautions_of([run]))),
        "tested": Section(facts=facts),
        "accuracy": Section(
            facts=_accuracy(summary) + _values(run, names),
            explanation=glossary.further_metrics(
                summary["metrics"], value_metrics(run).values()
            ),
        ),
        "sampling": Section(facts=_sampling(summary, names, kind)),
        **{key: part for key, part in tables.items() if len(part.table) > 1},
        "scope": Section(note=note),
    }


def _tested(summary: dict[str, Any]) -> str:
    text = f"{counted(summary['num_classes'], 'class')}, "
    text += counted(summary["num_queries"], "query")
    if each := summary["queries_per_episode"]:
        text += f" ({span(each['min'], each['max'])} an episode)"
    return text


def _accuracy(summary: dict[str, Any]) -> list[tuple[str, str]]:
    metrics = summary["metrics"]
    accuracy = pooled = percent(metrics["accuracy"], 2)
    wider = []
    if mean := summary.get("episode_accuracy"):
        accuracy = str(_estimate(mean))
        if percent(mean["mean"], 2) != pooled:
            accuracy += f"; {pooled} of all queries"
        if (confidence := summary["mean_p_pred"]) is not None:
            accuracy += f"; mean p_pred {percent(confidence, 2)}"
        wider = [("", text) for text in _wider_intervals(summary)]
    macro = ", ".join(
        f"{name} {percent(metrics[f'macro_{name.lower()}'], 2)}"
        for name in ("precision", "recall", "F1")
    )
    return [("Accuracy", accuracy), *wider, ("Macro", macro), *_scores(metrics)]


def _scores(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """Give the metrics of the scores one line, if the run keeps those."""
    if "calibration_error" not in metrics:
        return []
    parts = [
        f"log loss {metrics['log_loss']:.3g}",
        f"Brier score {metrics['brier_score']:.3g}",
        f"calibration error {percent(metrics['calibration_error'], 2)}",
    ]
    if "top5_accuracy" in metrics:
        parts.append(f"top-5 {percent(metrics['top5_accuracy'], 2)}")
    return [("Scores", ", ".join(parts))]


def _values(run: Run, names: Naming) -> list[tuple[str, str]]:
    """Give each of the user's own values a line."""
    texts = [
        f"{names.fit(metric.name)} {estimate_of(run, metric, None, 0.95)}"
        for metric in value_metrics(run).values()
    ]
    return [("" if number else "Values", text) for number, text in enumerate(texts)]


def _estimate(numbers: dict[str, Any]) -> Estimate:
    """Undo what `summarize` made of an estimate."""
    numbers = numbers | {"why_none": numbers["why_none"] or Estimate.why_none}
    values = {name: math.nan if v is None else v for name, v in numbers.items()}
    ends = values.pop("low"), values.pop("high")
    estimate = Estimate(**values)  # type: ignore[arg-type]
    is_centred = ends == (estimate.low, estimate.high)
    return estimate if is_centred else replace(estimate, bounds=ends)


def _wider_intervals(summary: dict[str, Any]) -> Iterator[str]:
    """Give the accuracy's interval for each kind of new data that the run knows of."""
    mean = summary["episode_accuracy"]
    kinds = ["samples", "subjects"]
    if mean["n"] > 1:
        kinds.append("classes")
    for over in kinds:
        estimate = summary[f"accuracy_over_{over}"]
        if estimate is None or over == mean["over"]:
            continue
        if (reason := estimate["why_none"]) is None:
            interval = interval_text(estimate["low"], estimate["high"], 2)
            yield f"for new {over}: {interval} ({_estimate(estimate).scope})"
        elif reason != Estimate.why_none:  # "too few data" would tell a reader nothing
            yield f"for new {over}: no interval ({reason})"


def scope_heading(summary: dict[str, Any], names: Naming) -> str:
    """Name the column of intervals in the tables of groups, classes and confusions."""
    return interval_heading(summary["recall_over"], summary["recall_units"], names)


def units_note(summary: dict[str, Any]) -> str:
    """Say how many samples or subjects the interval of one class rests on."""
    each = summary.get("units_per_class")
    if not each or each["min"] == summary["recall_units"]:
        return ""
    units = f"{span(each['min'], each['max'])} {summary['recall_over']}"
    return f"Each interval rests on its class's own {units}."


def _sampling(
    summary: dict[str, Any], names: Naming, kind: Kind
) -> list[tuple[str, str]]:
    each = summary["queries_per_class"]
    queries = f"{span(each['min'], each['max'])} queries a class"
    facts = [("Sampling", f"{queries} (median {each['median']:,.0f})")]
    never_drawn = summary.get("classes_never_drawn", [])
    not_asked = set(summary["classes_without_queries"]) - set(never_drawn)
    for ids, fate in (
        (never_drawn, "never drawn"),
        (sorted(not_asked, key=names.link), "without queries"),
    ):
        if ids:
            listed = names.listed(ids)
            facts.append(("", f"{counted(len(ids), 'class')} {fate}: {listed}"))
    if summary.get("episodes_with_a_subject_twice") == 0:
        facts.append(("", "no subject was among both supports and queries"))
    if kind in Kind.EPISODIC and (coverage := _coverage(summary, names)):
        facts.append(("", coverage))
    return facts


def _coverage(summary: dict[str, Any], names: Naming) -> str:
    """Say whether all classes were drawn, and how many of their pairs never met."""
    remarks = []
    # Undeclared classes are just those that were drawn.
    if names.classes.declared and not summary["classes_never_drawn"]:
        remarks.append("every class was drawn")
    if share := summary["pairs_never_met"]:
        about = "about " if summary["pairs_are_sampled"] else ""
        remarks.append(f"{about}{percent(share)} of class pairs never met")
    return "; ".join(remarks)


def _groups(summary: dict[str, Any], names: Naming, kind: Kind) -> Section:
    rows, heading = [row for row in summary["groups"] or [] if row["queries"]], "Groups"
    if len(rows) > _GROUPS:
        heading = f"Weakest of {len(rows):,} groups"
        rows = sorted(rows, key=lambda row: row["recall"])[:_GROUPS]
    if (harmonic := summary["metrics"].get("harmonic_group_recall")) is not None:
        heading += f" (harmonic mean of the recalls: {percent(harmonic, 2)})"
    columns = {
        "group": [row["group"] for row in rows],
        "classes": [f"{row['classes']:,}" for row in rows],
        "recall": [percent(row["recall"]) for row in rows],
    }
    if kind is not Kind.MATRIX:
        columns[scope_heading(summary, names)] = _intervals(
            rows, "recall_low", "recall_high"
        )
    columns["to other groups"] = [percent(row["to_other_groups"]) for row in rows]
    return Section.of_columns(columns, 1, heading=heading, explanation=glossary.GROUPS)


def _intervals(rows: list[dict[str, Any]], low: str, high: str) -> list[str]:
    return [interval_text(row[low], row[high]) for row in rows]


def _weakest(summary: dict[str, Any], names: Naming, kind: Kind) -> Section:
    rows, over = summary["weakest_classes"], summary.get("recall_over")
    columns = {"class": [names.of(row["id"]) for row in rows]}
    if kind in Kind.EPISODIC:
        columns["episodes"] = [f"{row['episodes']:,}" for row in rows]
    columns["queries"] = [f"{row['queries']:,}" for row in rows]
    if "no_answer_rate" in summary["metrics"]:
        columns[NO_ANSWER] = [f"{row['no_answer']:,}" for row in rows]
    columns["recall"] = [percent(row["recall"]) for row in rows]
    if over:
        intervals = _intervals(rows, "recall_low", "recall_high")
        columns[scope_heading(summary, names)] = intervals
    return Section.of_columns(
        columns,
        words=1,
        heading="Weakest classes",
        note=units_note(summary),
        explanation=glossary.recall(over),
        links=[names.link(row["id"]) for row in rows],
    )


def _confusions(summary: dict[str, Any], names: Naming, kind: Kind) -> Section:
    rows, heading = summary["top_confusions"], "Strongest confusions"
    columns = {
        "true": [names.of(row["true"]) for row in rows],
        "taken for": [names.of(row["pred"]) for row in rows],
    }
    note, explanation = "", glossary.ROW_SHARE
    if kind is Kind.MATRIX:
        columns["count"] = [f"{row['count']:,}" for row in rows]
        columns["row share"] = [percent(row["row_rate"]) for row in rows]
    else:
        heading += ", surest first"
        note, explanation = _WHY_ESTIMATE_OF_TEST_SET, glossary.RATE
        if kind in Kind.EPISODIC:
            heading += " (among queries that had both classes on offer)"
            note, explanation = _WHY_ESTIMATE, glossary.PAIR_RATE
            columns["episodes"] = [f"{row['meetings']:,}" for row in rows]
        columns["counted"] = [f"{row['count']:,}/{row['exposure']:,}" for row in rows]
        columns["estimate"] = [percent(row["estimate"], 0) for row in rows]
        columns[scope_heading(summary, names)] = _intervals(rows, "low", "high")
        note += f" An interval's low end {PICKING}."
        if summary["recall_over"] != "episodes" and kind in Kind.EPISODIC:
            note += " The order is by what is sure on this test set, not for new data."
    if summary.get("provisional"):
        note += f"\n{_provisional(summary, names)}"
    return Section.of_columns(
        columns,
        words=2,
        heading=heading,
        note=note,
        explanation=explanation,
        links=[names.link(row["true"], row["pred"]) for row in rows],
    )


def _provisional(summary: dict[str, Any], names: Naming) -> str:
    median, needed = summary["median_meetings"], summary["episodes_needed"]
    times = "once" if median == 1 else f"{median:g} times"
    outlook = (
        f"About {needed:,} episodes in all would bring that to {ENOUGH_MEETINGS}."
        if needed
        else "The sampler keeps most pairs apart, so more episodes may not help."
    )
    if summary["num_classes"] <= MAX_SEARCH_CLASSES:
        outlook += names.advice("ecm.ConfusionSearch finds the worst in far fewer.")
    return f"This ranking is provisional: the median pair met {times}. {outlook}"


def worst_episodes(rows: list[dict[str, Any]], names: Naming) -> Section:
    """List episodes with their classes, for the page alone."""
    columns = {
        "classes": [names.listed(row["classes"]) for row in rows],
        "episode": [f"#{row['position']}" for row in rows],
        "accuracy": [percent(row["accuracy"]) for row in rows],
    }
    return Section.of_columns(columns, words=1, heading="Worst episodes")


def suspects(run: Run, rows: list[dict[str, Any]], names: Naming) -> Section:
    """List samples with their errors."""
    table, links = [["sample", "class", "wrong", "most often taken for"]], []
    for row in rows:
        ids = [i for i in (row["class_id"], row["taken_for"]) if i is not None]
        answer = names.of(ids[1]) if ids[1:] else NO_ANSWER
        sample = str(row["id"])
        wrong = f"{row['errors']:,}/{row['queries']:,}"
        table.append([sample, names.of(ids[0]), wrong, f"{answer} ({row['times']:,}×)"])
        links.append(names.link(*ids))
    align = "<<><"
    if run.scores:
        chances = ["p_true", *(percent(row["p_true"], 2) for row in rows)]
        table = [[*line, chance] for line, chance in zip(table, chances, strict=True)]
        align += ">"
    heading, explanation = suspects_heading(run), suspects_meaning(run)
    return Section(
        heading, table=table, align=align, explanation=explanation, links=links
    )


def _subjects(rows: list[dict[str, Any]], names: Naming) -> Section:
    columns = {
        "subject": [str(row["subject"]) for row in rows],
        "accuracy": [percent(row["accuracy"]) for row in rows],
        "queries": [f"{row['queries']:,}" for row in rows],
    }
    return Section.of_columns(
        columns, 1, heading="Weakest subjects", explanation=glossary.SUBJECTS
    )


def cells(run: Run) -> Section:
    """Show a small matrix as it is."""
    names, counts = list(run.classes.distinct_names), run.dense()
    header = ["true \\ predicted", *names]
    if run.no_answer is not None:
        header, counts = [*header, NO_ANSWER], np.column_stack([counts, run.no_answers])
    rows = zip(names, counts.tolist(), strict=True)
    table = [header] + [[name, *(f"{n:,}" for n in row)] for name, row in rows]
    return Section(table=table, align="<" + ">" * (len(header) - 1))
