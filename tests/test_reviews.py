"""What a reviewer asks: the intervals of other metrics, and a test's length."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from helpers import collect, global_labels, random_episodes, sampled_episodes
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import f1_score, multilabel_confusion_matrix

import episodic_cm as ecm
from benchmarks.simulations import designs
from episodic_cm.cli import main

OPTIONS = {"num_classes": 5, "class_groups": list("xxyyy"), "no_answer": -1}
METRICS = [
    key for key in ecm.EpisodeAggregator(**OPTIONS).metrics() if "ci95" not in key
]
AVERAGES = [m for m in METRICS if m.split("_")[0] in ("macro", "weighted", "harmonic")]
AVERAGES.remove("weighted_recall")  # which is the accuracy


def words(result):
    return " ".join(str(result).split())


def episodes(skill, count=60):
    drawn = random_episodes(0, count, range(5), 3, 12, skill)
    return [
        (c, gt, np.where((gt + np.arange(12)) % 11, pred, -1)) for c, gt, pred in drawn
    ]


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
    if average == "harmonic":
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
        own = episodes(skill)
        if in_batches:
            own = [(c, gt[[n]], pred[[n]]) for c, gt, pred in own for n in range(12)]
            runs.append(agg := ecm.EpisodeAggregator(**OPTIONS))
            gt, pred = np.transpose(
                [(c[g[0]], c[p[0]] if p[0] >= 0 else -1) for c, g, p in own]
            )
            agg.add_queries(gt, pred, query_ids=range(len(gt)))
        else:
            runs.append(collect(own, **OPTIONS))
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
        collect(episodes(skill, 30), metadata={"m": skill}, **OPTIONS)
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
    agg = collect(episodes(0.7), metadata={"m": 0}, **OPTIONS)
    for call in (
        lambda: agg.estimate(metric),
        lambda: ecm.compare(agg, agg, metric=metric),
        lambda: ecm.table([agg], rows="m", metric=metric),
    ):
        with pytest.raises(
            ValueError, match=r"must be one of episode_accuracy, .*macro_f1"
        ):
            call()


@pytest.mark.parametrize("paired", [True, False])
def test_the_episodes_for_a_half_width_or_a_gap(paired):
    a, b = (collect(episodes(skill), **OPTIONS) for skill in (0.7, 0.68))
    first, second = (run.episodes()["accuracy"] for run in (a, b))
    z = stats.norm.isf(0.025)
    assert a.episodes_for(half_width=0.01) == math.ceil((z * first.std() / 0.01) ** 2)
    spread = (first - second).std() if paired else math.hypot(first.std(), second.std())
    result = ecm.compare(a, b, paired=paired)

    def power(gap, count):
        freedom = (count - 1) * (1 if paired else 2)
        critical = stats.t.isf(0.025, freedom)
        return stats.nct.sf(critical, freedom, gap / spread * count**0.5)

    for gap in 0.01, spread / 2, spread, 1.5 * spread:
        needed = result.episodes_for(gap=gap)
        assert power(gap, needed - 1) < 0.8 <= power(gap, needed)


def test_a_test_set_needs_samples():
    agg = ecm.EpisodeAggregator()
    agg.add_queries([0] * 100, [0] * 80 + [1] * 20)
    assert agg.episodes_for(0.02) == pytest.approx(1.96**2 * 0.16 / 0.02**2, rel=0.02)


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, math.nan])
def test_a_length_needs_a_fraction_and_a_pilot(value):
    agg = collect(episodes(0.7), **OPTIONS)
    for call in agg.episodes_for, ecm.compare(agg, agg).episodes_for:
        with pytest.raises(ValueError, match=r"between 0 and 1.*percent"):
            call(value)
        with pytest.raises(TypeError):
            call()
    for count in 0, 1, 9:
        with pytest.raises(ValueError, match="too short or too even"):
            collect([([0, 1], [0, 1], [0, 0])] * count).episodes_for(0.01)


def test_cannot_tell_says_what_would_help():
    result = ecm.compare(*designs.simulate(designs.Design(ids="none"), 1))
    gap = 2.8 * result.difference.std / result.difference.n**0.5
    named = re.search(r"true gap of ([\d.]+) points", words(result))[1]
    assert float(named) == pytest.approx(100 * gap, rel=0.02)
    assert "will not help" not in words(result)

    result = ecm.compare(*designs.simulate(designs.Design(subjects=12), 2))
    assert "more episodes will not help; more subjects would" in words(result)
    with pytest.raises(ValueError, match="takes more subjects"):
        result.episodes_for(gap=0.01)
    assert result.episodes_for(gap=0.2) < 100


def test_the_text_speaks_of_the_winner_and_the_tables_of_a():
    [good], [bad] = designs.simulate(designs.Design(ids="none"), 0, skills=(2, 0.5))
    ours, turned = (
        ecm.compare(*runs, names=names)
        for runs, names in [
            ((good, bad), ("new", "old")),
            ((bad, good), ("old", "new")),
        ]
    )
    assert str(turned) == str(ours)
    assert turned.describe() == ours.describe()
    assert f"new minus old: +{100 * ours.difference.mean:.2f} ± " in str(turned)
    assert turned.difference.mean == -ours.difference.mean < 0
    assert turned.top_changes()["difference"][0] == -ours.top_changes()["difference"][0]


def test_specificity():
    own = random_episodes(0, 40, range(6))
    offered, named = Counter(), Counter()
    for classes, gt, pred in own:
        for label, c in enumerate(classes):
            offered[c] += np.sum(gt != label)
            named[c] += np.sum((gt != label) & (pred == label))
    agg = collect(own)
    assert_allclose(
        agg.per_class()["specificity"], [1 - named[c] / offered[c] for c in range(6)]
    )
    negatives = multilabel_confusion_matrix(*global_labels(own))[:, 0]
    assert_allclose(
        agg.to_matrix().per_class()["specificity"], negatives[:, 0] / negatives.sum(1)
    )


def test_the_macro_f1_of_each_subject():
    own, subjects = sampled_episodes(0, 30), np.arange(54) // 4
    own = [
        (c, gt, np.where(ids["query_ids"] % 7, pred, -1), ids)
        for c, gt, pred, ids in own
    ]
    table = collect(own, subjects=subjects, no_answer=-1).per_subject()
    true, pred = global_labels([each[:3] for each in own])
    pred[np.concatenate([each[2] for each in own]) < 0] = -1
    owner = subjects[np.concatenate([each[3]["query_ids"] for each in own])]
    for subject in set(owner):
        y, guess = true[owner == subject], pred[owner == subject]
        expected = f1_score(y, guess, labels=np.unique(y), average="macro")
        assert_allclose(table["macro_f1"][subject], expected)


def test_a_shot_for_each_class():
    labels, shots = np.repeat(list("abcd"), 9), {"a": 1, "b": 4, "c": 2, "d": 1}
    for subjects in None, np.arange(36):
        sampler = ecm.EpisodeSampler(
            labels, way=3, shot=shots, queries=3, episodes=20, subjects=subjects
        )
        for number, episode in enumerate(sampler):
            assert Counter(labels[episode.support_ids]) == {
                c: shots[c] for c in episode.classes
            }
            assert episode.support_ids.tolist() == sampler[number].support_ids.tolist()
    assert (
        sampler[0].id
        != ecm.EpisodeSampler(
            labels, way=3, shot=shots | {"a": 2}, queries=3, subjects=subjects
        )[0].id
    )
    for bad, message in [
        ({"a": 1}, "no shot for the class 'b'"),
        (shots | {"b": 8}, "'b'"),
        (shots | {"c": -1}, "at least"),
    ]:
        with pytest.raises(ValueError, match=message):
            ecm.EpisodeSampler(labels, way=3, shot=bad, queries=3)


def test_the_command_line_answers_too(capsys):
    a, b = (
        collect(episodes(skill), metadata={"m": skill}, **OPTIONS)
        for skill in (0.7, 0.6)
    )
    a.save("a.npz")
    b.save("b.npz")
    result = ecm.compare(a, b, metric="macro_f1")
    needed = result.episodes_for(0.01)
    for command, expected in {
        "estimate a.npz --metric macro_f1 macro_iou": a.estimate("macro_iou"),
        "estimate a.npz --half-width 0.01": f"{a.episodes_for(0.01):,} episodes",
        "report a.npz --describe": a.report().describe(),
        "compare a.npz b.npz --metric macro_f1 --describe": result.describe(),
        "compare a.npz b.npz --metric macro_f1 --gap 0.01": f"{needed:,} episodes",
        "table a.npz b.npz --rows m --describe": ecm.table([a, b], rows="m").describe(),
    }.items():
        assert main(command.split()) == 0
        assert str(expected) in capsys.readouterr().out
    assert main(["estimate", "a.npz", "--half-width", "5"]) == 2
    assert "percent" in capsys.readouterr().err
