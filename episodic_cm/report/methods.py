"""The paragraph for a paper: a result, what it holds for, and the methods behind it."""

import math
from functools import partial
from itertools import starmap
from typing import NamedTuple

from episodic_cm._version import __version__
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import capitalized, level, percent
from episodic_cm.report import comparison_wording, table_wording
from episodic_cm.report.cautions import Caution, cautions_of
from episodic_cm.report.sections import Naming
from episodic_cm.report.terms import (
    listed,
    lost_answers,
    reach_of,
    reach_of_verdict,
    result_of_test,
)
from episodic_cm.stats.comparing import planning
from episodic_cm.stats.comparing.findings import Findings
from episodic_cm.stats.inference.design import (
    Design,
    choose_over,
    design_of_run,
)
from episodic_cm.stats.inference.estimate import Estimate, notation_of
from episodic_cm.stats.inference.estimating import accuracy_of, estimate_of
from episodic_cm.stats.metrics.counts import ACCURACY, METRICS, pooled_metrics
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.means import MeanMetric, value_metrics
from episodic_cm.stats.metrics.scores import SCORE_METRICS
from episodic_cm.stats.studies.study import Study

_MOST_NAMED = 6  # of the best cells of a table


class _Method(NamedTuple):
    """Something that went into a number."""

    words: str
    is_own: bool = False  # or else it is used as its source describes it


def of_run(run: Run) -> str:
    """Describe the accuracy of a run or a bare matrix."""
    if not run.true_totals.any():
        return "Nothing has been tested yet."
    if run.kind is Kind.MATRIX:
        accuracy = percent(pooled_metrics(run)["accuracy"], 2)
        sentence = (
            f"The accuracy was {accuracy} ({run.protocol}). It comes from a matrix of "
            "counts alone, and so has no confidence interval."
        )
        return _paragraph([sentence], cautions_of([run]), [])
    usual = accuracy_of(run)
    name = "mean accuracy" if usual.n > 1 else "accuracy"
    sentences = [f"The {name} was {percent(usual.mean, 2)} ({run.protocol})."]
    widest = accuracy_of(run, choose_over(None, run))
    reported: list[tuple[Metric, Estimate]] = [
        (METRICS[ACCURACY], each) for each in dict.fromkeys([usual, widest])
    ]
    further = value_metrics(run) | (SCORE_METRICS if run.scores else {})
    reported += [(m, estimate_of(run, m, None, 0.95)) for m in further.values()]
    methods = []
    for metric, estimate in reported:
        if metric != METRICS[ACCURACY]:
            value = notation_of(estimate).value(estimate.mean)
            sentences.append(f"{capitalized(metric.the_name)} was {value}.")
        design = design_of_run(run, estimate.over)
        sentences.append(
            _interval_sentence(estimate, reach_of(design, metric, estimate))
        )
        methods += _of_estimate(estimate, design, metric)
    return _paragraph(sentences, cautions_of([run]), methods)


def of_comparison(findings: Findings) -> str:
    """Describe a verdict."""
    naming = Naming(findings.classes, is_html=True, advises=False)
    first, second = comparison_wording.names_of(findings, naming)
    ours, theirs = comparison_wording.values_of(findings)
    difference = comparison_wording.told_difference(findings)
    notation = notation_of(difference)
    protocols = " against ".join(dict.fromkeys(comparison_wording.protocols(findings)))
    sentences = [
        f"{capitalized(findings.metric.the_name)} was {ours} for {first} and {theirs} "
        f"for {second} ({protocols}), a difference of "
        f"{notation.gap(difference.mean)}{notation.unit}.",
        _interval_sentence(difference, reach_of_verdict(findings)),
    ]
    cautions = comparison_wording.cautions(findings, naming)
    if math.isnan(findings.p_value):
        return _paragraph([*sentences, "The difference was not tested."], cautions, [])
    verdict = "not significant" if findings.winner is None else "significant"
    sentences.append(
        f"It is {verdict} at the {level(1 - findings.confidence)} level, two-sided: "
        f"{result_of_test(findings)}."
    )
    gap = planning.detectable_gap(findings) if findings.winner is None else math.nan
    if not math.isnan(gap):
        sentences.append(
            "With the spread that was seen, the test had about "
            f"{level(planning.POWER)} power for a gap of "
            f"{comparison_wording.size_of(findings, gap)}."
        )
    return _paragraph(sentences, cautions, _interval(difference) + _of_test(findings))


def of_table(study: Study) -> str:
    """Describe the cells of a table, and the tests behind its bold."""
    spec, tests = study.spec, study.contests.tests
    sentences = [f"The table gives {table_wording.metrics_text(study)}."]
    sentences += _best_cells(study) + table_wording.explanation(study, "Bold")
    methods = []
    if spec.spread == "interval":
        for cell in study.runs_cells:
            methods += _of_estimate(cell.estimate, cell.design, cell.metric)
    methods += [method for test in tests for method in _of_test(test)]
    if tests:
        methods.append(_Method("the correction of Holm (1979) for multiple tests"))
    if study.averages:
        words = "a t interval and test for an average, from the variances of its cells"
        methods.append(_Method(words, is_own=True))
    cautions = cautions_of([run for runs in study.runs_of_cells for run in runs])
    if any(any(test.left_out) and not test.largest_cut for test in tests):
        cautions.append(Caution("Left out", "Some tests leave out repeats."))
    cautions += lost_answers(tests)
    return _paragraph(sentences, cautions, methods)


def _best_cells(study: Study) -> list[str]:
    """Name the top averages or else the top cells, if they fit into a sentence."""
    tops = [c for c in study.averages or study.cells if c in study.contests.tops]
    if not 0 < len(tops) <= _MOST_NAMED:
        return []
    label_of = partial(study.label_of, arrow=False)
    places = (", ".join(starmap(label_of, cell.place.items())) for cell in tops)
    means = (notation_of(c.estimate).value(c.estimate.mean) for c in tops)
    best = (f"{mean} ({place})" for mean, place in zip(means, places, strict=True))
    return [f"The best {'is' if len(tops) == 1 else 'are'} {listed(best)}."]


def _interval_sentence(estimate: Estimate, reach: str) -> str:
    if math.isnan(estimate.half_width):
        return f"There is no confidence interval {estimate.scope}: {estimate.why_none}."
    notation = notation_of(estimate)
    if estimate.is_difference:
        ends = f"{notation.gap(estimate.low)} to {notation.gap(estimate.high)}"
        ends += notation.unit
        half_width = notation.size(estimate.half_width)
    else:
        ends = f"{notation.value(estimate.low)} to {notation.value(estimate.high)}"
        half_width = notation.value(estimate.half_width)
    interval = ends if estimate.bounds else f"± {half_width}"
    scope = estimate.scope.removesuffix(", with these supports")
    return (
        f"The {level(estimate.confidence)} confidence interval {scope} is {interval}, "
        f"and holds for {reach}."
    )


def _paragraph(
    sentences: list[str], cautions: list[Caution], methods: list[_Method]
) -> str:
    """Join the results, the cautions, and the methods of others and of our own."""
    standard, own = (
        [method.words for method in dict.fromkeys(methods) if method.is_own == is_own]
        for is_own in (False, True)
    )
    used = f", with {listed(standard)}" if standard else ""
    closing = [f"We used episodic_cm {__version__}{used}."]
    if own:
        closing.append(f"That library's own adaptations include {listed(own)}.")
    return " ".join([*sentences, *(caution.text for caution in cautions), *closing])


def _of_test(findings: Findings) -> list[_Method]:
    if findings.difference.method == "McNemar":
        return [_Method("the exact test of McNemar (1947)")]
    if not findings.difference.is_adapted:
        return []
    return _of_variance(findings.design, findings.metric)


def _of_estimate(estimate: Estimate, design: Design, metric: Metric) -> list[_Method]:
    if math.isnan(estimate.half_width):
        return []
    return _interval(estimate) + _of_variance(design, metric) * estimate.is_adapted


def _interval(estimate: Estimate) -> list[_Method]:
    """Name an interval. A plain name promises the textbook's number."""
    if estimate.method == "McNemar":
        return [_Method("the melded interval of Fay and Lumbard (2021)")]
    if estimate.method == "limit":
        return [_Method("the interval of a score at its limit", is_own=True)]
    if estimate.method == "logit":
        return [_Method("an adapted Student's t interval on the logit scale")]
    if estimate.method in ("Student", "log"):
        name = "an adapted " * estimate.is_adapted + "Student's t interval"
        if estimate.method == "log":
            name += " on the log scale"
        elif estimate.bounds:
            name += " cut to the range of the score"
        return [_Method(name)]
    name = "the score interval of Wilson (1927)"
    if not estimate.is_adapted:
        return [_Method(name)]
    return [
        _Method(f"{name} at an effective sample size (Kish, 1965)"),
        _Method("the rule for the effective sample size", is_own=True),
    ]


def _of_variance(design: Design, metric: Metric) -> list[_Method]:
    """List the methods behind a variance that is not that of a textbook test."""
    standard, own = [], []
    if design.has_draws:
        if cluster := _cluster(design, metric):
            standard.append(
                f"a variance clustered by {cluster} (Liang and Zeger, 1986)"
            )
        if metric.rare_terms:
            standard.append("the delta method (Woodruff, 1971)")
            terms = (
                "two variance terms" if metric.rare_terms > 1 else "one variance term"
            )
            own.append(f"{terms} for rare classes")
    if isinstance(metric, MeanMetric) and metric.bias:
        standard.append(
            "the expected calibration error of Guo et al. (2017), in 15 bins"
        )
        own.append("a variance term for the bias of the calibration error")
    if design.has_units:
        own.append(
            f"a jackknife over {design.over} (after the multiway clustering of Cameron "
            "et al., 2011)"
        )
    if design.has_trainings and design.has_draws:
        standard.append("the degrees of freedom of Satterthwaite (1946)")
        own.append(
            "the sum of the variances over runs and over test data (after Sellam "
            "et al., 2022)"
        )
        own.append("the rule that no result is surer than over the runs alone")
    if metric.is_share or metric.rare_terms or design.has_trainings:
        own.append("a floor under the variance for results that agree by luck")
    return [*map(_Method, standard), *(_Method(words, is_own=True) for words in own)]


def _cluster(design: Design, metric: Metric) -> str:
    """Name the draws, unless each is one plain observation."""
    if design.kind in Kind.FIXED:
        return "sample" if design.has_tries else ""
    if design.has_tries:
        return "task"
    return "" if metric.by_episode else "episode"
