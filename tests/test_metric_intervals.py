"""The intervals and verdicts of metrics other than the accuracy."""

import math

import numpy as np
import pytest
from helpers import FIVE_CLASSES, collect, five_class_episodes, words
from numpy.testing import assert_allclose
from scipy import special, stats

import episodic_cm as ecm
from benchmarks.simulations import designs

METRICS = [
    key for key in ecm.EpisodeAggregator(**FIVE_CLASSES).metrics() if "ci95" not in key
]
AVERAGES = [m for m in METRICS if m.split("_")[0] in ("macro", "weighted", "harmonic")]
AVERAGES.remove("weighted_recall")  # which is the accuracy


def counts_of(episode):
    """Return an episode's matrix, with a last column for no answer."""
    classes, gt, pred = episode
    counts = np.zeros((5, 6))
    np.add.at(counts, (classes[gt], np.where(pred < 0, 5, classes[pred])), 1)
    return counts


def metric_of(counts, metric):
    right, true, named = counts.diagonal(), counts.sum(1), counts.sum(0)[:5]
    if metric == "harmonic_group_recall":
        return stats.hmean(
            [right[:2].sum() / true[:2].sum(), right[2:].sum() / true[2:].sum()]
        )
    if metric == "harmonic_group_macro_recall":
        return stats.hmean([(right / true)[:2].mean(), (right / true)[2:].mean()])
    average, name = metric.split("_")
    bottom = {"precision": named, "recall": true, "f1": (true + named) / 2}
    rates = right / bottom.get(name, true + named - right)
    return np.average(rates, weights=true if average == "weighted" else None)


def rare_terms(draws, metric):
    """Return the two terms for rare classes, from the matrix of each draw."""
    x, n = (
        np.array([f(each) for each in draws]) for f in (np.diag, lambda c: c.sum(1))
    )
    recall, held = x.sum(0) / n.sum(0), np.count_nonzero(n, axis=0)
    observed = ((x - n * recall) ** 2).sum(0) * held / (held - 1)
    effect = max(observed.sum() / (x.sum(0) @ (1 - recall)), 1) if n.max() > 1 else 1

    right, true, named = x.sum(0), n.sum(0), sum(draws).sum(0)[:5]
    average, name = metric.split("_", 1)
    trials = {"precision": named, "f1": (true + named) / 2, "iou": true + named - right}
    trials = trials.get(name, true)
    weights = true / true.sum() if average == "weighted" else np.full(5, 0.2)
    if name == "group_macro_recall":
        sizes = np.array([2, 3])
        means = np.add.reduceat(right / true, [0, 2]) / sizes
        weights = ((stats.hmean(means) / means) ** 2 / 2 / sizes).repeat(sizes)
    elif average == "harmonic":
        right, trials = (np.add.reduceat(each, [0, 2]) for each in (right, true))
        weights = (stats.hmean(right / trials) / (right / trials)) ** 2 / 2
    rates, trials = right / trials, trials / effect
    steps = weights / trials
    largest = steps.max() * (2 if name == "iou" else 1)
    return steps**2 @ (rates * (1 - rates) + 0.25 / trials), largest**2


def influences(draws, metric):
    """Return how much each draw moves a metric, by finite differences."""
    total = sum(draws)
    ends = (
        [metric_of(total + step * each, metric) for each in draws]
        for step in (1e-4, -1e-4)
    )
    return np.subtract(*ends) / 2e-4


@pytest.mark.parametrize("metric", AVERAGES)
@pytest.mark.parametrize("in_batches", [False, True])
def test_an_average_has_the_interval_of_the_delta_method(metric, in_batches):
    runs, changes, terms = [], [], []
    for skill in 0.7, 0.6:
        own = five_class_episodes(skill)
        if in_batches:
            own = [(c, gt[[n]], pred[[n]]) for c, gt, pred in own for n in range(12)]
            runs.append(agg := ecm.EpisodeAggregator(**FIVE_CLASSES))
            gt, pred = np.transpose(
                [(c[g[0]], c[p[0]] if p[0] >= 0 else -1) for c, g, p in own]
            )
            agg.add_queries(gt, pred, query_ids=range(len(gt)))
        else:
            runs.append(collect(own, **FIVE_CLASSES))
        changes.append(influences(list(map(counts_of, own)), metric))
        terms.append(rare_terms(list(map(counts_of, own)), metric))
    count, value = len(changes[0]), runs[0].metrics()[metric]
    error = (changes[0].var(ddof=1) * count + sum(terms[0])) ** 0.5 / (
        value * (1 - value)
    )
    expected = special.expit(
        stats.t.interval(0.9, count - 1, special.logit(value), error)
    )
    found = runs[0].estimate(metric, 0.9)
    assert found.mean == value
    assert_allclose([found.low, found.high], expected, rtol=1e-6)

    result, gap = ecm.compare(*runs, metric=metric), value - runs[1].metrics()[metric]
    centring, one_answer = np.transpose(terms)
    variance = np.subtract(*changes).var(ddof=1) * count
    t = stats.t(count - 1, gap, (variance + centring.sum() + one_answer.max()) ** 0.5)
    assert_allclose(
        [result.difference.low, result.difference.high], t.interval(0.95), 1e-6
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("design", designs.grid()[3::61], ids=str)
def test_every_metric_has_a_verdict_under_every_design(metric, design):
    a, b = designs.simulate(design, 0, skills=(2, 0))
    for agg in a + b:
        agg.class_groups = list("xxxyyyyyyy")
    options = designs.options(design) | {"metric": metric}
    if metric in ("kappa", "mcc") and design.form == "episodes":
        with pytest.raises(ValueError, match="offered 5 of 10"):
            ecm.compare(a, b, **options)
        return
    result = ecm.compare(a, b, **options)
    table = ecm.table(a + b, rows="method", across="seed", **options).cells
    assert (result.p_value < 0.05) == (metric != "no_answer_rate")
    assert table["best"].tolist() == [True, metric == "no_answer_rate"]
    assert (table["low"] <= table["mean"]).all()
    assert (table["mean"] < table["high"]).all()


def test_plain_shares_have_wilsons_interval_and_fewer_no_answers_win():
    a, b = (ecm.EpisodeAggregator(2, no_answer=-1, metadata={"m": n}) for n in (0, 1))
    for agg, missing in (a, 30), (b, 2):
        agg.add_queries([0] * 100, [-1] * missing + [0] * (100 - missing))
    found = b.estimate("no_answer_rate")
    assert_allclose(
        [found.low, found.high], stats.binomtest(2, 100).proportion_ci(method="wilson")
    )
    assert b.estimate("accuracy").bounds == b.episode_accuracy().bounds
    assert words(ecm.compare(a, b, metric="no_answer_rate")).startswith(
        "b is better than a: 2.00%"
    )


def test_a_macro_figure_for_new_classes_allows_for_their_spread():
    agg = collect(ecm.datasets.omniglot_episodes(3000))
    accuracy, recall = (
        agg.estimate(m, over="classes") for m in ("episode_accuracy", "macro_recall")
    )
    assert_allclose(recall.half_width, accuracy.half_width, rtol=0.1)


def test_a_macro_figure_says_why_it_has_no_interval():
    a, b = (
        collect(five_class_episodes(skill, 30), metadata={"m": skill}, **FIVE_CLASSES)
        for skill in (0.9, 0.3)
    )
    assert math.isnan(a.estimate("macro_f1").low)
    assert "needs 25 episodes of the median class" in str(a.estimate("macro_f1"))
    result = ecm.compare(a, b, metric="macro_f1")
    assert "was not tested" in words(result)
    assert "needs 25 episodes" in words(result)
    assert not ecm.table([a, b], rows="m", metric="macro_f1").cells["best"].any()
    assert "too few data" in str(ecm.EpisodeAggregator().estimate("macro_f1"))


@pytest.mark.parametrize("metric", ["f1", "episode_accuracy_ci95", None])
def test_an_unknown_metric_is_refused_with_the_known_ones(metric):
    agg = collect(five_class_episodes(0.7), metadata={"m": 0}, **FIVE_CLASSES)
    for call in (
        lambda: agg.estimate(metric),
        lambda: ecm.compare(agg, agg, metric=metric),
        lambda: ecm.table([agg], rows="m", metric=metric),
    ):
        with pytest.raises(
            ValueError, match=r"must be one of episode_accuracy, .*macro_f1"
        ):
            call()
