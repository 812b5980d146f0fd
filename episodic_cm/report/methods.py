"""The paragraph for a paper: a result, what it holds for, and the methods behind it."""

import math
from collections.abc import Iterable, Sequence

from episodic_cm.core.repeats import count_tasks, without_repeats
from episodic_cm.core.run import Run
from episodic_cm.core.text import level, percent, points, span
from episodic_cm.report import comparison_wording
from episodic_cm.report.sections import Naming
from episodic_cm.report.terms import (
    p_text,
    reach_of,
    test_name,
)
from episodic_cm.stats.comparing import planning
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.comparing.table_cells import Cell, TableSpec
from episodic_cm.stats.inference.design import Design, choose_over, design_of
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.estimating import estimate_of
from episodic_cm.stats.metrics import ACCURACY, METRICS, Metric, pooled_metrics
from episodic_cm.stats.samples.mistakes import uses_of

_INTERVALS = {
    "Student": "Student's t interval",
    "logit": "Student's t interval on the logit scale",
    "limit": "an interval of our own for a score at its limit",
    "Wilson": "the score interval of Wilson (1927)",
    "McNemar": "the melded interval of Fay and Lumbard (2021)",
}


def of_run(whole: Run) -> str:
    """Describe the accuracy of a run or a bare matrix."""
    run = without_repeats(whole)
    if not run.true_totals.any():
        return "Nothing has been tested yet."
    if not run.has_episodes:
        accuracy = percent(pooled_metrics(run)["accuracy"], 2)
        return (
            f"The accuracy was {accuracy} ({run.protocol}). It comes from a matrix of "
            "counts alone, and so has no confidence interval."
        )
    usual = estimate_of(run, ACCURACY, None, 0.95)
    name = "mean accuracy" if usual.n > 1 else "accuracy"
    sentences = [f"The {name} was {percent(usual.mean, 2)} ({run.protocol})."]
    widest = estimate_of(run, ACCURACY, choose_over(None, run), 0.95)
    methods = []
    for estimate in dict.fromkeys([usual, widest]):
        design = design_of([run], over=estimate.over)
        sentences.append(_interval_sentence(estimate, design))
        methods += _methods(estimate, design, METRICS[ACCURACY])
    return " ".join(sentences + _methods_sentence(methods))


def of_comparison(findings: Findings) -> str:
    """Describe a verdict."""
    naming = Naming(findings.classes, whole=True, advises=False)
    first, second = comparison_wording.names_of(findings, naming)
    ours, theirs = comparison_wording.in_order(
        findings, *(percent(values.mean(), 2) for values in findings.values)
    )
    difference, design = comparison_wording.told_difference(findings), findings.design
    protocols = comparison_wording.in_order(
        findings, *(side[0].protocol for side in findings.tested)
    )
    sentences = [
        f"The {findings.metric.name} was {ours} for {first} and {theirs} for "
        f"{second} ({' against '.join(dict.fromkeys(protocols))}), a difference of "
        f"{points(difference.mean)} points.",
        _interval_sentence(difference, design),
    ]
    if math.isnan(findings.p_value):
        return " ".join([*sentences, "The difference was not tested."])
    verdict = "not significant" if findings.winner is None else "significant"
    sentences.append(
        f"It is {verdict} at the {level(1 - findings.confidence)} level, two-sided: "
        f"{test_name(findings)}, p {p_text(findings.p_value, '= ')}."
    )
    if findings.winner is None:
        gap = points(planning.detectable_gap(findings), signed=False)
        power = level(planning.POWER)
        sentences.append(f"The test had {power} power for a gap of {gap} points.")
    return " ".join(sentences + _methods_sentence(_of_test(findings)))


def of_table(cells: Sequence[Cell], spec: TableSpec) -> str:
    """Describe the cells of a table, and the tests behind its bold."""
    tops = [cell for cell in cells if cell.is_top]
    metric = METRICS[spec.metric]
    sentences = [f"The table gives the {metric.name} in percent."]
    if tops:
        places = (", ".join(map(str, cell.row + cell.column)) for cell in tops)
        means = (percent(cell.estimate.mean, 2) for cell in tops)
        best = (f"{mean} ({place})" for mean, place in zip(means, places, strict=True))
        sentences.append(
            f"The best {'is' if len(tops) == 1 else 'are'} {_listed(best)}."
        )
    if scope := scope_of_cells(cells):
        sentences.append(
            f"The {level(spec.confidence)} confidence intervals are over {scope}."
        )
    sentences.append(f"Bold marks {meaning_of_bold(cells, spec)}.")
    methods = [m for c in cells for m in _methods(c.estimate, c.design, metric)]
    tests = [cell.test for cell in cells if cell.test is not None]
    # The tests' own intervals are not shown, so only their variances count.
    methods += [m for t in tests for m in _of_test(t) if m not in _INTERVALS.values()]
    if tests:
        methods.append("the correction of Holm (1979) for multiple tests")
    return " ".join(sentences + _methods_sentence(methods))


def scope_of_cells(cells: Sequence[Cell], mark: str = "") -> str:
    """Say what the ± of some cells is over, with a `mark` for those over trainings."""
    counts: dict[tuple[str, str], list[int]] = {}
    for estimate, design in ((cell.estimate, cell.design) for cell in cells):
        if not math.isnan(estimate.half_width):
            key = _sources(design, estimate), mark if design.has_trainings else ""
            counts.setdefault(key, []).append(estimate.units or estimate.n)
    return " or ".join(
        f"{span(min(n), max(n))} {words}{own}" for (words, own), n in counts.items()
    )


def meaning_of_bold(cells: Sequence[Cell], spec: TableSpec) -> str:
    """Say which cells are marked as best, and by which tests."""
    text = "the best of a column on the same classes"
    tests = [cell.test for cell in cells if cell.test is not None]
    if not tests:
        return f"{text}; nothing was tested"
    scopes = dict.fromkeys(_sources(test.design, test.difference) for test in tests)
    names = " or ".join(dict.fromkeys(map(test_name, tests)))
    worse = "higher" if METRICS[spec.metric].lower_is_better else "lower"
    text += f", and those that are not significantly {worse} over {' or '.join(scopes)}"
    text += f" ({names}; Holm, {level(1 - spec.confidence)})"
    if any(cell.test is None and not cell.is_top for cell in cells):
        text += "; a cell that was not tested is not marked"
    return text


def _sources(design: Design, estimate: Estimate) -> str:
    """List what a variance is over: "trainings and their samples"."""
    if not design.has_draws:
        return "trainings, on this test set only"
    text = f"trainings and their {design.over}" if design.has_trainings else design.over
    return f"{text}, with these supports" if estimate.with_these_supports else text


def _interval_sentence(estimate: Estimate, design: Design) -> str:
    if math.isnan(estimate.half_width):
        return f"There is no confidence interval {estimate.scope}: {estimate.why_none}."
    if estimate.is_difference:
        ends = f"{points(estimate.low)} to {points(estimate.high)} points"
        half_width = f"{points(estimate.half_width, signed=False)} points"
    else:
        ends = f"{percent(estimate.low, 2)} to {percent(estimate.high, 2)}"
        half_width = percent(estimate.half_width, 2)
    interval = ends if estimate.bounds else f"± {half_width}"
    scope = estimate.scope.removesuffix(", with these supports")
    return (
        f"The {level(estimate.confidence)} confidence interval {scope} is {interval}, "
        f"and holds for {reach_of(design, estimate.with_these_supports)}."
    )


def _of_test(findings: Findings) -> list[str]:
    methods = _methods(findings.difference, findings.design, findings.metric)
    if findings.difference.method == "McNemar":
        methods.insert(0, "the exact test of McNemar (1947)")
    return methods


def _methods(estimate: Estimate, design: Design, metric: Metric) -> list[str]:
    """List the methods that went into an interval, with their sources."""
    if math.isnan(estimate.half_width):
        return []
    methods = [_INTERVALS[estimate.method]]
    if not metric.is_share:
        methods.append("the delta method (Woodruff, 1971)")
    if not metric.is_share and design.has_draws:
        methods.append("two variance terms of our own for rare classes")
    if design.has_draws and (cluster := _cluster(design, estimate, metric)):
        methods.append(f"a variance clustered by {cluster} (Liang and Zeger, 1986)")
    if design.has_units:
        methods.append(
            f"a jackknife over {design.over}, as a small-sample form of multiway "
            "clustering (Cameron, Gelbach and Miller, 2011)"
        )
    if design.has_trainings and design.has_draws:
        methods.append(
            "the sum of the variances over trainings and over test data (Sellam et "
            "al., 2022), with the degrees of freedom of Satterthwaite (1946)"
        )
    return methods


def _cluster(design: Design, estimate: Estimate, metric: Metric) -> str:
    """Name the draws, unless each is one plain observation of a textbook method."""
    if design.is_fixed_test_set:
        known = (run for run in design.runs if "queries" in run.roles)
        has_tries = any(uses_of(run).queries.max() > 1 for run in known)
        return "sample" if has_tries else ""
    if any(count_tasks(run.episodes) < len(run.episodes) for run in design.runs):
        return "task"
    is_plain_mean = metric.by_episode and estimate.method != "Wilson"
    return "" if is_plain_mean else "episode"


def _methods_sentence(methods: list[str]) -> list[str]:
    return [f"We used {_listed(dict.fromkeys(methods))}."] if methods else []


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    if len(others) > 1 or any("," in item for item in others):
        return f"{'; '.join(others)}; and {last}"
    return " and ".join([*others, last])
