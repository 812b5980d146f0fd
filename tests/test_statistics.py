"""The formulas of docs/methods.md, against plain loops and scipy.stats."""

import itertools
from collections import Counter

import numpy as np
import pytest
from helpers import collect, random_episodes, sklearn_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import episodic_cm as ecm
from episodic_cm.core import ragged

SIZE = 12
PAIRS = list(itertools.product(range(SIZE), repeat=2))


@pytest.fixture(params=[(0, 8, 10**6), (1, 60, 10**6), (2, 60, 40)])
def episodes(request, monkeypatch):
    seed, count, chunk_size = request.param
    monkeypatch.setattr(ragged, "CHUNK_SIZE", chunk_size)
    return random_episodes(seed, count, range(SIZE))


def meetings(episodes, i, j):
    """Return the queries of i, and those called j, in each episode where they met."""
    rows = [
        ((c[gt] == i).sum(), ((c[gt] == i) & (c[pred] == j)).sum())
        for c, gt, pred in episodes
        if i in c[gt] and j in c
    ]
    return np.array(rows, int).reshape(-1, 2).T


def interval(n, x, alpha):
    m, total = len(n), n.sum()
    p, worst = x.sum() / total, (n**2).sum() / total
    effect = worst
    if m > 1 and 0 < p < 1:
        effect = m / (m - 1) * ((x - p * n) ** 2).sum() / (total * p * (1 - p))
    effect = ((m - 1) * min(max(effect, 1), worst) + 2 * worst) / (m + 1)

    def score_test(q):  # Wilson's bounds are its roots
        return (p - q) ** 2 - stats.norm.isf(alpha / 2) ** 2 * q * (
            1 - q
        ) * effect / total

    low = optimize.brentq(score_test, 0, p - 1e-9) if p > 0 else 0
    high = optimize.brentq(score_test, p + 1e-9, 1) if p < 1 else 1
    return low, high


def test_exposure_meetings_and_pair_rates(episodes):
    agg = collect(episodes, num_classes=SIZE)
    exposure, met, rates = agg.exposure, agg.meetings, agg.normalized("pair")
    assert exposure.dtype == met.dtype == np.int64
    for i, j in PAIRS:
        n, x = meetings(episodes, i, j)
        assert (exposure[i, j], met[i, j]) == (n.sum(), len(n))
        assert_array_equal(rates[i, j], x.sum() / n.sum() if len(n) else np.nan)


@pytest.mark.parametrize("confidence", [0.95, 0.8])
def test_recall_intervals(episodes, confidence):
    table = collect(episodes, num_classes=SIZE + 1).per_class(confidence)
    for i, row in table.iterrows():
        n, x = meetings(episodes, i, i)
        expected = interval(n, x, 1 - confidence) if len(n) else (np.nan, np.nan)
        assert_allclose([row["recall_low"], row["recall_high"]], expected, atol=1e-9)
        assert row["episodes"] == len(n)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_single_query_episodes_give_wilsons_interval(hits):
    agg = collect([([0, 1], [0], [int(n >= hits)]) for n in range(20)])
    expected = stats.binomtest(hits, 20).proportion_ci(method="wilson")
    bounds = agg.per_class().loc[0, ["recall_low", "recall_high"]].tolist()
    assert_allclose(bounds, expected, atol=1e-12)


def test_top_confusions(episodes):
    agg = collect(episodes, num_classes=SIZE)
    met = {(i, j): meetings(episodes, i, j) for i, j in PAIRS if i != j}
    alpha = 0.05 * min(1, 10 / sum(len(n) > 0 for n, _ in met.values()))
    everything = agg.top_confusions(1000)
    assert len(everything) == sum(x.sum() > 0 for _, x in met.values())
    for row in everything.to_dict("records"):
        n, x = met[row["true"], row["pred"]]
        assert [row["count"], row["exposure"], row["meetings"]] == [
            sum(x),
            sum(n),
            len(n),
        ]
        assert row["pair_rate"] == x.sum() / n.sum()
        assert row["row_rate"] == x.sum() / agg.class_counts[row["true"]]
        expected = interval(n, x, alpha)[0], interval(n, x, 0.05)[1]
        assert_allclose([row["low"], row["high"]], expected, atol=1e-9)
    assert everything["low"].is_monotonic_decreasing
    assert agg.top_confusions(3).equals(everything.head(3))
    assert agg.top_confusions(0).empty


@pytest.mark.parametrize("equal_queries", [True, False])
@pytest.mark.parametrize("errors", [0.002, 0.4], ids=["few errors", "many"])
def test_confusions_among_too_many_pairs_to_hold(errors, equal_queries):
    episodes = random_episodes(0, 200, range(900), 30, 60, skill=1 - errors)
    if equal_queries:
        gt = np.arange(60) % 30
        episodes = [(c, gt, (gt + old - pred) % 30) for c, old, pred in episodes]
    exposure, met = np.zeros((2, 900, 900), int)
    for classes, gt, _ in episodes:
        queries = np.bincount(gt, minlength=30)[:, None]
        exposure[np.ix_(classes, classes)] += queries
        met[np.ix_(classes, classes)] += queries > 0
    counts = sklearn_matrix(episodes, range(900)) * (1 - np.eye(900, dtype=int))
    agg = collect(episodes, num_classes=900)
    table = agg.top_confusions(10**6)
    assert len(table) == np.count_nonzero(counts)
    for name, expected in ("count", counts), ("exposure", exposure), ("meetings", met):
        assert_array_equal(table[name], expected[table["true"], table["pred"]])
    never = np.mean(met[~np.eye(900, dtype=bool)] == 0)
    assert agg.report().to_dict()["pairs_never_met"] == pytest.approx(never)


def test_very_high_ways_have_their_meetings_sampled():
    halves = [range(5000), range(5000, 10_000)]
    report = collect((half, np.arange(5000), [0] * 5000) for half in halves).report()
    assert "about 50.0% of class pairs never met" in " ".join(str(report).split())


def test_coverage_figures(episodes):
    summary = collect(episodes, num_classes=SIZE).report().to_dict()
    met = np.array([len(meetings(episodes, i, j)[0]) for i, j in PAIRS if i != j])
    assert summary["median_meetings"] == np.median(met)
    assert summary["pairs_never_met"] == pytest.approx(np.mean(met == 0))
    assert summary["provisional"] == (np.median(met) < 5)


def test_group_rates(episodes):
    groups = ["y", "x", "x"] * 3 + ["y", "y", "alone"]
    table = collect(episodes, num_classes=SIZE, class_groups=groups).group_rates()
    assert table.index.tolist() == table.columns.tolist() == ["y", "x", "alone"]
    for g, h in itertools.product(table.index, repeat=2):
        cells = [
            (i, j) for i, j in PAIRS if i != j and (groups[i], groups[j]) == (g, h)
        ]
        n, x = sum((meetings(episodes, *c).sum(axis=1) for c in cells), np.zeros(2))
        assert_array_equal(table.loc[g, h], x / n if n else np.nan)
    with pytest.raises(ValueError, match="assign class_groups"):
        collect(episodes).group_rates()


def test_episode_accuracy_is_students_t():
    episodes = random_episodes(1, 60)
    agg = collect(episodes)
    accuracy = [np.mean(gt == pred) for _, gt, pred in episodes]
    estimate = agg.episode_accuracy(0.9)
    expected = stats.ttest_1samp(accuracy, 0).confidence_interval(0.9)
    assert_allclose([estimate.low, estimate.high], expected)
    assert_allclose(
        [estimate.std, estimate.n], [np.std(accuracy, ddof=1), len(episodes)]
    )
    assert agg.metrics()["episode_accuracy"] == pytest.approx(np.mean(accuracy))
    assert agg.metrics()["episode_accuracy_ci95"] == agg.episode_accuracy().half_width
    assert collect(episodes[::-1]).episode_accuracy(0.9) == estimate


def test_accuracy_of_one_episode_and_of_equal_ones():
    episode = [0, 1], [0, 0, 1], [0, 1, 0]
    one = collect([episode]).episode_accuracy()
    assert np.isnan([one.low, one.high]).all()
    assert str(one) == "33.33% (no interval over 1 episode: too few data)"
    equal = collect([episode] * 7).episode_accuracy()
    assert_allclose([equal.low, equal.high], interval(np.full(7, 3), np.ones(7), 0.05))


@pytest.mark.parametrize("confidence", [0, 1, 95, np.nan])
def test_bad_confidence(confidence):
    agg = collect(random_episodes(0, 3))
    for method in agg.episode_accuracy, agg.per_class, agg.top_confusions:
        with pytest.raises(ValueError, match="confidence must lie between"):
            method(confidence=confidence)
    with pytest.raises(ValueError, match="confidence must lie between"):
        ecm.compare(agg, agg, confidence=confidence)


def test_intervals_cover_a_known_recall_when_queries_are_correlated():
    rng = np.random.default_rng(0)
    size, count, queries = 500, 3000, 15
    classes = rng.random((count, size)).argsort()[:, :5]
    gt = np.repeat(np.arange(5), queries)
    skill = rng.beta(2.4, 0.6, classes.shape)  # of one support set; the mean is 0.8
    right = rng.random((count, len(gt))) < skill[:, gt]
    agg = ecm.EpisodeAggregator(size)
    agg.add_episodes(classes, gt, np.where(right, gt, (gt + 1) % 5))
    table = agg.per_class()
    assert 0.92 < len(table.query("recall_low <= 0.8 <= recall_high")) / size < 0.99
    naive = 1.96 * np.sqrt(0.8 * 0.2 / table["queries"])
    assert np.mean(abs(table["recall"] - 0.8) < naive) < 0.75


@pytest.mark.parametrize("queries", [300, 40])
def test_confusions_of_episodes_that_offer_most_classes(queries):
    episodes = random_episodes(0, 30, range(400), way=120, queries=queries)
    agg, counts, exposure = collect(episodes, num_classes=400), Counter(), Counter()
    for classes, gt, pred in episodes:
        for true, answer in zip(gt, pred, strict=True):
            counts[classes[true], classes[answer]] += 1
            exposure.update((classes[true], other) for other in classes)
    top = agg.top_confusions(1000)
    pairs = list(zip(top["true"], top["pred"], strict=True))
    assert len(pairs) == min(sum(i != j for i, j in counts), 1000)
    assert top["count"].tolist() == [counts[pair] for pair in pairs]
    assert top["exposure"].tolist() == [exposure[pair] for pair in pairs]
