"""Repeats count like any episode, and share the draw of their original."""

import itertools

import numpy as np
import pytest
from helpers import collect, random_episodes, sampled_episodes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics as sk

import episodic_cm as ecm


def omniglot(count, **options):
    return list(ecm.datasets.omniglot_episodes(count, **options))


def fixed_classes(seed, count):
    episodes = random_episodes(seed, count, way=5, queries=75)
    return [(range(5), gt, pred) for _, gt, pred in episodes]


def marks(agg):
    return agg.episodes()["repeat"].tolist()


def by_the_rule(numbers, has_errors):
    """Mark stretches by trying every lag. Equal numbers are equal episodes."""
    marked = [False] * len(numbers)
    for lag in range(1, len(numbers)):
        places = range(lag, len(numbers))
        for same, run in itertools.groupby(
            places, lambda n, lag=lag: numbers[n] == numbers[n - lag]
        ):
            stretch = list(run)
            if same and len({numbers[n] for n in stretch} & has_errors) >= 20:
                marked[stretch[0] : stretch[-1] + 1] = [True] * len(stretch)
    return marked


@pytest.mark.parametrize("seed", range(12))
def test_the_rule_on_stretches_at_once_and_under_a_progress_bar(seed):
    rng = np.random.default_rng(seed)
    pool = [([0, 1], [0] * 50, np.arange(50) < wrong) for wrong in range(50)]
    pool = [(classes, gt, pred.astype(int)) for classes, gt, pred in pool]
    numbers = (rng.integers(50, size=70) * (rng.random(70) < 0.8)).tolist()
    for _ in range(3):  # copies of any length, some of which run into themselves
        start = rng.integers(len(numbers))
        for n in range(rng.integers(15, 70)):
            numbers.append(numbers[start + n])
        numbers += rng.integers(50, size=rng.integers(3)).tolist()
    expected = by_the_rule(numbers, set(range(1, 50)))
    assert marks(collect(pool[n] for n in numbers)) == expected

    agg = ecm.EpisodeAggregator()
    for number in numbers:
        agg.add_episode(*pool[number])
        if rng.random() < 0.7:
            bar, whole = agg.episode_accuracy(), agg.estimate("episode_accuracy")
            assert (bar.units or bar.n) == marks(agg).count(False)
            assert_allclose([bar.low, bar.high], [whole.low, whole.high])


def intervals(agg):
    """Return the ends of every kind of interval of a run."""
    overs = {None, "classes", agg.per_class().attrs["over"]}
    estimates = [
        agg.estimate(metric, over=over)
        for metric in ("episode_accuracy", "accuracy", "macro_f1")
        for over in sorted(overs, key=str)
    ]
    return np.vstack(
        [
            [(each.low, each.high) for each in estimates],
            agg.per_class()[["recall_low", "recall_high"]],
            agg.top_confusions()[["low", "high"]],
        ]
    )


@pytest.mark.parametrize(
    "episodes",
    [
        omniglot(200),
        omniglot(200, with_ids=True),
        fixed_classes(0, 200),
        random_episodes(0, 200, range(6), skill=0.97),
    ],
    ids=["omniglot", "with ids", "fixed classes", "nearly perfect"],
)
def test_a_loop_that_ran_twice(episodes):
    once, twice = (collect(episodes * n, metadata={"m": n}) for n in (1, 2))
    assert marks(twice)[:200] == marks(once)
    assert all(marks(twice)[200:])
    assert_array_equal(twice.matrix, 2 * once.matrix)
    assert twice.metrics() == pytest.approx(once.metrics())
    assert_allclose(intervals(twice), intervals(once), atol=1e-9)
    assert_allclose(*(run.top_confusions()["estimate"] for run in (once, twice)))
    assert twice.episodes_for(0.001) == once.episodes_for(0.001)
    cells = ecm.table([once, twice], rows="m").cells
    assert_allclose(cells["low"][0], cells["low"][1])
    assert "200 episodes came before" in str(twice.report())
    twice.save("run.npz")
    assert ecm.load("run.npz") == twice


def test_a_paired_comparison_leaves_repeats_out():
    episodes = omniglot(200)
    once, again = collect(episodes), collect(episodes + episodes[:60])
    result = ecm.compare(again, once)
    assert (result.difference.mean, result.p_value) == (0, 1)
    assert "leaves out 60 episodes of a" in result.describe()
    early = collect(omniglot(200, checkpoint="early"))
    assert ecm.compare(again, early) == ecm.compare(once, early)
    lists = ecm.compare([again, early], [once, early], paired=True)
    assert lists.difference.mean == 0


def test_an_unpaired_comparison_is_no_surer_for_repeats():
    other = collect(omniglot(90, seed=1))
    once, twice = (ecm.compare(collect(omniglot(200) * n), other) for n in (1, 2))
    assert_allclose(twice.p_value, once.p_value)
    assert_allclose(twice.per_class["low"], once.per_class["low"], atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_all_calls_agree_on_whatever_was_added(seed):
    rng, first = np.random.default_rng(seed), sampled_episodes(seed, 90, skill=0.6)
    tries = [(c, gt, rng.permutation(pred), ids) for c, gt, pred, ids in first[:15]]
    episodes = first + tries + first[rng.integers(20) : 70] + first[:45] * (seed % 3)
    episodes = [
        (c, gt, np.where(ids["query_ids"] % 11, pred, -1), ids if seed % 2 else {})
        for c, gt, pred, ids in episodes
    ]
    agg = collect(episodes, no_answer=-1, class_groups=dict(enumerate("xxxyyy")))
    assert sum(marks(agg)) >= 50

    true = np.concatenate([c[gt] for c, gt, *_ in episodes])
    pred = np.concatenate([np.append(c, -1)[p] for c, _, p, _ in episodes])
    matrix = sk.confusion_matrix(true, pred, labels=[*range(6), -1])[:6]
    assert_array_equal(agg.matrix, matrix[:, :6])
    table, top, metrics = agg.per_class(), agg.top_confusions(), agg.metrics()
    assert_array_equal([agg.class_counts, table["queries"]], [matrix.sum(axis=1)] * 2)
    assert_allclose(table["recall"], matrix.diagonal() / matrix.sum(axis=1))
    assert_array_equal(table["episodes"], agg.meetings.diagonal())
    assert agg.per_group()["queries"].sum() == len(true)

    cell = top["true"], top["pred"]
    assert_array_equal(top["count"], matrix[cell])
    assert_array_equal(top["exposure"], agg.exposure[cell])
    assert_array_equal(top["meetings"], agg.meetings[cell])
    assert_allclose(top["pair_rate"], agg.normalized("pair")[cell])

    assert_allclose(metrics["macro_f1"], table["f1"].mean())
    assert_allclose(metrics["episode_accuracy"], agg.episodes()["accuracy"].mean())
    assert metrics.pop("episode_accuracy_ci95") == agg.episode_accuracy().half_width
    assert {key: agg.estimate(key).mean for key in metrics} == metrics
    summary = agg.report().to_dict()
    assert summary["num_queries"] == len(true)
    assert summary["metrics"].items() <= metrics.items()


def test_workers_that_share_a_seed_are_known_by_their_samples():
    episodes, early = (
        omniglot(30, with_ids=True, checkpoint=name) for name in ("final", "early")
    )
    agg = ecm.EpisodeAggregator()
    for first, again in zip(episodes, early, strict=True):
        for *episode, ids in first, again, first, again:
            agg.add_episode(*episode, **ids)
            shown = agg.episode_accuracy()
    agree = [(x[2] == y[2]).all() for x, y in zip(episodes, early, strict=True)]
    assert marks(agg) == [mark for same in agree for mark in (False, same, True, True)]
    by_task = agg.episodes()["accuracy"].to_numpy().reshape(30, 4).mean(axis=1)
    expected = stats.ttest_1samp(by_task, 0).confidence_interval()
    assert_allclose([shown.low, shown.high], expected)
    assert (shown.n, shown.units) == (120, 30)
    assert "120 episodes are tries of 30 tasks" in str(agg.report())


def test_the_same_queries_with_unknown_supports_are_no_repeat():
    episode = [0, 1], [0, 1], [0, 0], {"query_ids": [5, 6]}
    assert marks(collect([episode] * 3)) == [False] * 3


@pytest.mark.parametrize("with_ids", [False, True])
def test_distinct_ids_say_that_episodes_are_distinct(with_ids):
    episodes = omniglot(50, with_ids=with_ids)
    assert not any(marks(collect(episodes * 2, range(100))))
    parts = collect(episodes, range(50)), collect(episodes, range(50, 100))
    assert ecm.merge(parts).episode_accuracy().n == 100
    mixed = collect(episodes * 3, [*range(100), *[None] * 50])
    assert marks(mixed) == [False] * 100 + [True] * 50


@pytest.mark.parametrize(("size", "way"), [(2, 2), (3, 2), (5, 5), (7, 2), (20, 2)])
@pytest.mark.parametrize("skill", [0.5, 0.99, 1])
def test_episodes_that_agree_by_chance_all_count(size, way, skill):
    rng = np.random.default_rng(0)
    classes = rng.random((4000, size)).argsort()[:, :way]
    gt = np.repeat(range(way), 3)
    pred = np.where(rng.random((4000, len(gt))) < skill, gt, 0)
    for lists in classes, np.sort(classes):
        parts = [ecm.EpisodeAggregator() for _ in range(2)]
        parts[0].add_episodes(lists[:2000], gt, pred[:2000])
        parts[1].add_episodes(lists[2000:], gt, pred[2000:])
        assert ecm.merge(parts).episode_accuracy().n == 4000
        assert "start again" not in str(ecm.merge(parts).report())


def test_a_second_model_counts_and_the_report_says_where_it_starts():
    agg = collect(omniglot(100) + omniglot(100, checkpoint="early"))
    assert not any(marks(agg))
    assert "start again at episode #100" in str(agg.report())


@pytest.mark.parametrize(
    "parts",
    [
        [omniglot(40)] * 32,
        [fixed_classes(0, 20)] * 2,
        [omniglot(90), omniglot(30, seed=1), omniglot(90)[40:80]],
        [omniglot(40), [(c[::-1], 4 - gt, 4 - pred) for c, gt, pred in omniglot(40)]],
    ],
)
def test_parts_that_share_a_stretch_are_refused(parts):
    with pytest.raises(ValueError, match=r"parts 0 and \d hold the same.*episode_id="):
        ecm.merge(map(collect, parts))


def test_a_part_with_repeats_of_its_own_merges():
    merged = collect(omniglot(9, seed=1)) + collect(omniglot(40) * 2)
    assert (merged.num_episodes, merged.episode_accuracy().units) == (89, 49)


@pytest.mark.parametrize("wobble", [0, 0.02, 0.5])
@pytest.mark.parametrize("skill", [0.7, 0.99])
def test_a_progress_bar_over_cycling_tasks_shows_what_the_whole_run_gives(
    wobble, skill
):
    rng, agg = np.random.default_rng(0), ecm.EpisodeAggregator()
    sampler = ecm.EpisodeSampler(np.arange(200) % 10, queries=4, episodes=30)
    is_right = rng.random((30, 20)) < skill
    for number, (task, right) in enumerate([*zip(sampler, is_right, strict=True)] * 4):
        right = (
            rng.permutation(right) & (rng.random() > 0.2)
            if rng.random() < wobble
            else right
        )
        pred = np.where(right, task.gt, (task.gt + 1) % 5)
        agg.add_episode(task.classes, task.gt, pred, query_ids=task.query_ids)
        if number % 3:
            bar, whole = agg.episode_accuracy(), agg.estimate("episode_accuracy")
            assert str(bar) == str(whole)
            assert_allclose(
                [bar.low, bar.high, bar.n], [whole.low, whole.high, whole.n]
            )
