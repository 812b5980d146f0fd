"""One variance for every design: against a plain loop, on a grid, and case by case."""

import numpy as np
import plain_rule
import pytest
from helpers import collect, random_episodes, sampled_episodes, words
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations import designs

UNITS = {
    "episodes": None,
    "samples": np.arange(54),
    "subjects": np.arange(54) % 9 // 2,
}


def answered(episodes, seed, skill):
    """Return the same episodes, as another model answers them."""
    rng = np.random.default_rng(seed)
    knows = rng.random(54) ** (1 / skill - 1)
    return [
        (c, gt, np.where(rng.random(len(gt)) < knows[ids["query_ids"]], gt, 0), ids)
        for c, gt, _, ids in episodes
    ]


def without_supports(episodes):
    return [(*each[:3], {"query_ids": each[3]["query_ids"]}) for each in episodes]


def as_one_episode(samples, tries):
    ids = np.tile(samples, tries)
    return [(np.arange(6), ids // 9, None, {"query_ids": ids})]


def only(run, samples):
    [(classes, gt, pred, ids)] = run
    kept = np.isin(ids["query_ids"], samples)
    return [(classes, gt[kept], pred[kept], {"query_ids": ids["query_ids"][kept]})]


def assert_follows_the_loop(sides, over, tested=None, **options):
    unit_of = UNITS[over]
    subjects = unit_of if over == "subjects" else None
    a, b = (
        [collect(run, num_classes=6, subjects=subjects) for run in s] for s in sides
    )
    result = ecm.compare(a, b, over=over, **options)
    spreads = plain_rule.spreads(
        tested or sides, unit_of, over_units=unit_of is not None, **options
    )
    interval, p_value = plain_rule.least_sure(result.difference.mean, spreads)
    assert_allclose([result.difference.low, result.difference.high], interval)
    assert_allclose(result.p_value, p_value)


@pytest.mark.parametrize("over", UNITS)
@pytest.mark.parametrize("draws", ["same", "other", "own"])
@pytest.mark.parametrize(
    ("trainings", "tries", "has_supports"),
    [((1, 1), 2, True), ((3, 2), 1, True), ((2, 1), 1, False), ((2, 2), 2, False)],
)
def test_episodes_follow_the_plain_loop(over, draws, trainings, tries, has_supports):
    sides = []
    for side, count in enumerate(trainings):
        sides.append(runs := [])
        for run in range(count):
            seed = {"same": 0, "other": side, "own": 3 * side + run}[draws]
            # Tiny episodes would be tries of each other by chance.
            episodes = [e for e in sampled_episodes(seed, 45) if len(e[1]) > 5] * tries
            episodes = episodes if has_supports else without_supports(episodes)
            runs.append(answered(episodes, [side, run], 0.7 + 0.1 * run))
    if tries > 1 and draws != "same":  # further tries need not stand at one position
        sides = [[run[: len(run) // 2 + 4] for run in side] for side in sides]
    assert_follows_the_loop(sides, over)


@pytest.mark.parametrize("over", ["samples", "subjects"])
@pytest.mark.parametrize("of_b", [np.arange(54), np.arange(54)[np.arange(54) % 4 > 0]])
@pytest.mark.parametrize(("count", "paired"), [(1, {}), (3, {}), (3, {"paired": True})])
def test_test_sets_follow_the_plain_loop(over, of_b, count, paired):
    a, b = (
        [
            answered(as_one_episode(samples, 3), [n, len(samples), side], 0.5)
            for n in range(count)
        ]
        for side, samples in enumerate([np.arange(54), of_b])
    )
    shared = [[only(run, of_b) for run in side] for side in (a, b)]
    assert_follows_the_loop([a, b], over, tested=shared, **paired)


# Every fifth design, which still varies each choice against every other.
@pytest.mark.parametrize("design", designs.grid()[::5], ids=str)
def test_verdicts_over_the_grid(design):
    options = designs.options(design)
    for seed, skills in enumerate([(2, -0.5), (1.3, 1.1)]):
        a, b = designs.simulate(design, seed, skills)
        result = ecm.compare(a, b, **options)
        found, differs = result.difference, result.p_value < 0.05
        assert differs == (found.low > 0 or found.high < 0)
        assert differs or (seed and result.p_value >= 0.05)
        table = ecm.table(a + b, rows="method", across="seed", **options)
        expected = [not differs or found.mean > 0, not differs or found.mean < 0]
        assert table.cells["best"].tolist() == expected
        assert_allclose(np.subtract(*table.cells["mean"]), found.mean, atol=1e-12)
    classes = result.per_class
    assert ((classes["low"] > 0) | (classes["high"] < 0))[classes["significant"]].all()
    assert_allclose(ecm.compare(b, a, **options).p_value, result.p_value)


@pytest.mark.parametrize(
    "design", [d for d in designs.grid() if d.form == "batches"][::3], ids=str
)
def test_the_cut_of_a_test_set_changes_no_verdict(design):
    whole, *others = (
        designs.simulate(design._replace(form=form), seed=0)
        for form in ("one call", "batches", "shards")
    )
    assert others[0] == others[1]
    expected = ecm.compare(
        *whole, over=None if design.subjects or design.trainings > 1 else "samples"
    )
    assert ecm.compare(*others[1]) == expected


def fixed_set(is_right, *, ids=True, batch=32, subjects=None, **metadata):
    """Return a test set in batches. With a row for each try, those share their ids."""
    agg = ecm.EpisodeAggregator(2, metadata=metadata, subjects=subjects)
    for row in np.atleast_2d(is_right):
        for rows in np.array_split(np.arange(len(row)), range(batch, len(row), batch)):
            gt = rows % 2
            agg.add_queries(
                gt, np.where(row[rows], gt, 1 - gt), query_ids=rows if ids else None
            )
    return agg


def sampled(skill, supports, **options):
    """Return a 3-way run on 180 samples, whose supports a function gives."""
    rng, agg = np.random.default_rng(0), ecm.EpisodeAggregator(3, **options)
    for _ in range(60):
        order = 60 * np.arange(3)[:, None] + rng.random((3, 60)).argsort()
        shown = supports(order)
        asked = order[~np.isin(order, shown)].reshape(3, -1)[:, :5].ravel()
        pred = np.where(rng.random(15) < skill, asked // 60, (asked // 60 + 1) % 3)
        ids = {"support_ids": shown.ravel(), "support_labels": shown.ravel() // 60}
        agg.add_episode(range(3), asked // 60, pred, query_ids=asked, **ids)
    return agg


@pytest.mark.parametrize(
    ("supports", "subjects"),
    [
        (lambda _: np.array([[0], [60], [120]]), None),
        (lambda order: order[:, :10], np.arange(180) % 6),
    ],
    ids=["fixed supports", "six subjects, all among the supports"],
)
def test_a_far_worse_model_is_not_bold(supports, subjects):
    a, b = (
        sampled(s, supports, subjects=subjects, metadata={"m": s}) for s in (0.91, 0.28)
    )
    result = ecm.compare(a, b)
    assert result.p_value < 0.0001
    assert "with these supports" in words(result)
    assert ecm.table([a, b], rows="m").cells["best"].tolist() == [True, False]


def test_short_runs_of_many_declared_classes_compete():
    runs = [
        collect(
            random_episodes(n, n, range(1000), 5, 5, skill),
            num_classes=1000,
            metadata={"m": n},
        )
        for n, skill in [(600, 0.9), (100, 0.2)]
    ]
    assert ecm.table(runs, rows="m").cells["best"].tolist() == [True, False]


def test_one_query_of_each_class_still_gives_a_test():
    def run(skill):
        rng, agg = np.random.default_rng(0), ecm.EpisodeAggregator(500)
        for classes in np.arange(500).reshape(100, 5):
            pred = np.where(rng.random(5) < skill, range(5), 0)
            agg.add_episode(classes, range(5), pred, query_ids=classes)
        return agg

    assert ecm.compare(run(0.9), run(0.3)).p_value < 0.0001


@pytest.mark.parametrize("call", ["add_queries", "add_episode"])
def test_equal_models_on_twenty_patients_rarely_differ(call):
    rng, patient, gt = (
        np.random.default_rng(0),
        np.arange(640) % 20,
        np.arange(640) // 320,
    )
    order, verdicts = rng.permutation(640).reshape(-1, 32), []
    for _ in range(100):
        runs = [ecm.EpisodeAggregator(2, subjects=patient) for _ in range(2)]
        for agg in runs:
            is_right = rng.random(640) < rng.beta(4, 1, 20)[patient]
            pred = np.where(is_right, gt, 1 - gt)
            if call == "add_queries":
                agg.add_queries(gt, pred, query_ids=np.arange(640))
            else:
                agg.add_episodes([[0, 1]] * 20, gt[order], pred[order], query_ids=order)
        verdicts.append(ecm.compare(*runs).p_value < 0.05)
    assert sum(verdicts) <= 10


def test_a_short_last_batch_weighs_no_more_than_its_queries():
    agg = fixed_set(np.arange(130) < 120, m=0)
    assert "92.31" in str(ecm.table([agg], rows="m"))


def test_shards_get_mcnemars_test():
    item = np.arange(400)
    runs = []
    for is_right in item < 320, (item >= 60) & (item < 340):
        shards = [ecm.EpisodeAggregator(2) for _ in range(2)]
        for shard, rows in zip(shards, [item[::2], item[1::2]], strict=True):
            shard.add_queries(0 * rows, 1 - is_right[rows], query_ids=rows)
        runs.append(ecm.merge(shards))
    assert_allclose(ecm.compare(*runs).p_value, stats.binomtest(60, 80).pvalue)


@pytest.mark.parametrize("as_episodes", [False, True])
def test_a_test_set_added_five_times_is_no_surer(as_episodes):
    item, gt = np.arange(200), np.arange(200) % 2
    sides = item >= 15, (item < 15) | (item >= 36)
    once = ecm.compare(*map(fixed_set, sides))
    if as_episodes:
        episodes = ([([0, 1], gt, gt ^ ~s, {"query_ids": item})] * 5 for s in sides)
        again = ecm.compare(*map(collect, episodes))
    else:
        again = ecm.compare(*(fixed_set([each] * 5) for each in sides))
    assert once.p_value == pytest.approx(0.405, abs=0.001)
    assert again.p_value > stats.ttest_rel(*(1.0 * s for s in sides)).pvalue - 1e-9


def test_tries_are_one_draw():
    rng = np.random.default_rng(0)
    greedy, tried = np.tile(rng.random(200) < 0.8, (5, 1)), rng.random((5, 200)) < 0.8
    expected = stats.ttest_rel(greedy.mean(axis=0), tried.mean(axis=0))
    for a in fixed_set(greedy), fixed_set(greedy[0]):
        result = ecm.compare(a, fixed_set(tried))
        assert result.paired
        assert_allclose(result.p_value, expected.pvalue)
        found = result.difference.low, result.difference.high
        assert_allclose(found, expected.confidence_interval())


def test_further_tries_of_paired_episodes_count():
    episodes = without_supports(e for e in sampled_episodes(0, 60) if len(e[1]) > 5)
    tries = [e for seed in range(3) for e in answered(episodes, seed, 0.6)]
    result = ecm.compare(collect(episodes), collect(tries), over="episodes")
    first, second = ([np.mean(e[1] == e[2]) for e in run] for run in (episodes, tries))
    expected = stats.ttest_rel(first, np.reshape(second, (3, -1)).mean(axis=0))
    assert result.paired
    assert_allclose(result.p_value, expected.pvalue)


@pytest.mark.parametrize("wins", range(9))
@pytest.mark.parametrize("losses", [0, 1, 4])
def test_mcnemars_interval_excludes_zero_exactly_if_p_is_small(wins, losses):
    item = np.arange(200)
    result = ecm.compare(fixed_set(item >= losses), fixed_set(item < 200 - wins))
    p_value = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert_allclose(result.p_value, p_value)
    assert (result.difference.low > 0 or result.difference.high < 0) == (p_value < 0.05)


@pytest.mark.parametrize(
    ("wins", "losses", "n"), [(1, 13, 30), (5, 0, 200), (900, 2, 5000)]
)
def test_mcnemars_interval_is_the_melded_one(wins, losses, n):
    def lower_end(wins, losses):
        rng, both = np.random.default_rng(0), wins + losses
        share = rng.beta(wins, losses + 1, 200_000) if wins else np.zeros(200_000)
        low = rng.beta(both, n - both + 1, 200_000)
        high = rng.beta(both + 1, n - both, 200_000)
        return np.quantile(np.where(share > 0.5, low, high) * (2 * share - 1), 0.025)

    item = np.arange(n)
    found = ecm.compare(
        fixed_set(item >= losses), fixed_set(item < n - wins)
    ).difference
    expected = lower_end(wins, losses), -lower_end(losses, wins)
    assert_allclose([found.low, found.high], expected, atol=0.015 * found.half_width)


def test_seeds_that_change_nothing_add_no_evidence():
    item = np.arange(1000)
    a, b = ([fixed_set(item >= errors, batch=500)] * 3 for errors in (100, 103))
    assert ecm.compare(a, b).p_value > 0.05


def test_trainings_on_a_test_set_without_ids_hold_for_it_alone():
    a, b = (
        [fixed_set(np.arange(500) < n, ids=False, m=m, seed=n) for n in right]
        for m, right in enumerate([[450, 460, 440], [400, 420, 425]])
    )
    result = ecm.compare(a, b)
    expected = stats.ttest_ind([450, 460, 440], [400, 420, 425], equal_var=False)
    assert_allclose(result.p_value, expected.pvalue)
    assert "on this test set only" in words(result)


def test_the_plus_minus_of_a_test_set_is_over_trainings_unless_asked():
    runs = [fixed_set(np.arange(500) < n, m=0, seed=n) for n in (450, 452, 449)]
    usual, wider = (
        ecm.table(runs, rows="m", across="seed", over=over)
        for over in (None, "samples")
    )
    expected = stats.ttest_1samp([0.9, 0.904, 0.898], 0).confidence_interval()
    assert_allclose(usual.cells.loc[0, ["low", "high"]].tolist(), expected)
    assert wider.cells["low"][0] < 0.875
    assert "over 3 runs that differ in seed, and their samples" in words(wider)


def test_a_scope_or_a_pairing_that_cannot_be_had_is_refused():
    runs = [fixed_set(np.arange(50) < n, ids=False, m=0, seed=n) for n in (40, 45)]
    for metric in "episode_accuracy", "macro_f1":
        with pytest.raises(ValueError, match="assign subjects"):
            ecm.table(runs, rows="m", across="seed", over="subjects", metric=metric)
    with pytest.raises(ValueError, match="pass query_ids"):
        ecm.compare(*runs, paired=True)


def test_more_supports_do_not_part_episodes_with_the_same_queries():
    [a], [b] = designs.simulate(designs.Design(draws="more shots"), seed=0)
    paired, apart = (
        ecm.compare(a, b, over="episodes", paired=p) for p in (None, False)
    )
    assert paired.paired
    assert paired == ecm.compare(a, b, over="episodes", paired=True)
    expected = stats.ttest_rel(a.episodes()["accuracy"], b.episodes()["accuracy"])
    assert_allclose(paired.p_value, expected.pvalue)
    assert paired.difference.half_width < apart.difference.half_width


def test_episodes_with_the_same_queries_are_one_draw_in_any_order():
    episodes = [e for e in sampled_episodes(0, 80) if len(e[1]) > 5]
    a, others = collect(episodes), answered(episodes, 1, 0.6)
    in_step, shuffled = (ecm.compare(a, collect(b)) for b in (others, others[::-1]))
    assert (in_step.paired, shuffled.paired) == (True, False)
    assert_allclose(shuffled.p_value, in_step.p_value)


def test_one_pool_with_other_sampler_seeds_shares_its_samples():
    def run(seed):
        return collect(ecm.datasets.omniglot_episodes(3000, with_ids=True, seed=seed))

    a, b = run(0), run(1)
    found, alone = ecm.compare(a, b), a.episode_accuracy(over="samples")
    assert found.difference.half_width < 0.75 * alone.half_width


def test_both_tries_of_a_task_count_everywhere():
    ids = {"query_ids": [0, 1], "support_ids": [2, 3], "support_labels": [0, 1]}
    agg = collect([([0, 1], [0, 1], pred, ids) for pred in ([0, 1], [1, 0])])
    summary = agg.report().to_dict()
    assert agg.metrics()["accuracy"] == agg.metrics()["episode_accuracy"] == 0.5
    assert summary["metrics"]["accuracy"] == summary["episode_accuracy"]["mean"] == 0.5


def test_without_a_test_nothing_is_bold():
    item = np.arange(100)
    a, b = (fixed_set(item < n, subjects=0 * item, m=n) for n in (90, 30))
    result, table = ecm.compare(a, b), ecm.table([a, b], rows="m")
    assert np.isnan(result.p_value)
    assert "was not tested" in words(result)
    assert "cannot be tested over subjects" in words(result)
    assert "cannot tell" not in words(result)
    assert table.cells["best"].tolist() == [False, False]
    assert "none could be tested" in words(table)


def test_a_class_without_errors_in_a_short_run_is_not_certainly_better():
    gt = np.repeat([0, 1], 15)
    wrong = np.random.default_rng(0).random((100, 30)) < 0.05
    long = collect(([0, 1], gt, gt ^ each) for each in wrong)
    result = ecm.compare(collect([([0, 1], gt, gt)] * 2), long, paired=False)
    assert not result.per_class["significant"].any()


def test_no_class_is_surer_than_over_its_trainings_alone():
    a, b = designs.simulate(designs.Design(ids="none", trainings=3), seed=0)
    recalls = ([run.per_class()["recall"] for run in side] for side in (a, b))
    alone = stats.false_discovery_control(
        stats.ttest_ind(*recalls, equal_var=False).pvalue
    )
    assert (ecm.compare(a, b).per_class["p_adjusted"] >= alone - 1e-12).all()
