"""One fixed test set, trainings, the ceiling, and subjects."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import collect, random_episodes, sampled_episodes, two_class_run, words
from numpy.testing import assert_allclose
from scipy import special, stats

import episodic_cm as ecm
from episodic_cm.stats.comparing import mcnemar

ITEM = np.arange(400)


def fixed_split(is_right, *, ids=True, subjects=None, **metadata):
    gt = np.arange(len(is_right)) % 2
    given = {"query_ids": range(len(gt))} if ids else {}
    episode = [0, 1], gt, np.where(is_right, gt, 1 - gt), given
    return collect([episode], metadata=metadata, subjects=subjects)


def wilson(hits, total):
    return stats.binomtest(hits, total).proportion_ci(method="wilson")


@pytest.mark.parametrize("ids", [True, False])
def test_one_test_set_has_wilsons_intervals(ids):
    agg = fixed_split(np.arange(100) < 80, ids=ids, model="a")
    over = {} if ids else {"over": "samples"}
    found = agg.episode_accuracy(**over)
    assert_allclose([found.low, found.high], wilson(80, 100))
    assert "95% CI over 100 samples" in str(found)
    assert_allclose(agg.per_class(**over).iloc[0, -2:].tolist(), wilson(40, 50))
    assert_allclose(agg.top_confusions(**over)[["low", "high"]], [wilson(10, 50)] * 2)
    assert ecm.table([agg], rows="model", **over).cells["low"][0] == found.low
    assert (str(found) in words(agg.report())) is ids
    assert np.isnan(agg.metrics()["episode_accuracy_ci95"]) != ids


def test_a_confusion_says_why_its_interval_is_wider_than_a_recalls():
    true = np.arange(77).repeat(35)
    pred = true.copy()
    pred[:20], pred[35:50] = 2, np.arange(3, 18)  # 20 of 35 confused, and 20 right
    agg = ecm.EpisodeAggregator()
    agg.add_queries(true, pred)
    classes, confusions = words(agg.report()).split("Strongest confusions")
    assert "57.1% 40.9% to 72.0%" in classes
    assert re.search(r"20/35 \d+% 27.5% to 72.0%", confusions)
    remark = "allows for picking the worst pairs"
    for text in confusions, agg._repr_html_(), agg.plot_confusions().get_xlabel():
        assert remark in words(text)
    bare = agg.to_matrix()
    for text in classes, agg.plot_recall().get_xlabel(), bare.report():
        assert remark not in words(text)


@pytest.mark.parametrize("lonely", [1, 6, 8])
@pytest.mark.parametrize("episodes", [0, 6], ids=["test set", "episodes"])
def test_a_pair_without_an_interval_comes_after_those_with_one(lonely, episodes):
    # The first classes have one subject each, and the most errors.
    rng, true = np.random.default_rng(0), np.arange(8).repeat(60)
    item = np.arange(len(true))
    subject = np.where(true < lonely, true, 8 + item // 10)
    is_wrong = rng.random(len(true)) < np.where(true < lonely, 0.9, 0.06)
    pred = np.where(is_wrong, (true + rng.integers(1, 8, len(true))) % 8, true)
    agg = ecm.EpisodeAggregator(subjects=dict(enumerate(subject.tolist())))
    if not episodes:
        agg.add_queries(true, pred, query_ids=item)
    for own in (item[n::episodes] for n in range(episodes)):
        agg.add_episode(range(8), true[own], pred[own], query_ids=own)

    everything = agg.top_confusions(100)
    by_strength = agg.top_confusions(100, over="samples")
    assert by_strength["true"][0] < lonely
    expected = by_strength.sort_values(
        "true", key=lambda true: true < lonely, kind="stable"
    )
    columns = ["true", "pred", "count"]
    assert (
        everything[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()
    )
    assert everything["low"].isna().equals(everything["true"] < lonely)
    for k in 1, 3, 10:
        assert agg.top_confusions(k).equals(everything.head(k))
    listed = pd.DataFrame(agg.report().to_dict()["top_confusions"])
    assert listed[columns].equals(everything[columns].head(10))
    for _, rows in listed.groupby(listed["low"].isna()):
        assert rows["sorted_by"].is_monotonic_decreasing


def test_two_models_on_one_test_set_get_mcnemars_test():
    item = np.arange(400)
    first, second = item < 320, (item >= 60) & (item < 340)
    a, b = fixed_split(first, m="a"), fixed_split(second, m="b")
    result = ecm.compare(a, b)
    assert_allclose(result.p_value, stats.binomtest(60, 80).pvalue)
    assert_allclose(result.per_class["p_adjusted"], stats.binomtest(30, 40).pvalue)
    assert "McNemar" in str(result)
    assert ecm.table([a, b], rows="m").cells["best"].tolist() == [True, False]

    bare = [fixed_split(each, ids=False) for each in (first, second)]
    assert np.isnan(ecm.compare(*bare).p_value)
    unpaired = ecm.compare(*bare, over="samples")
    expected = stats.chi2_contingency([[320, 80], [280, 120]], correction=False).pvalue
    assert not unpaired.paired
    assert_allclose(unpaired.p_value, expected, rtol=0.05)


def test_other_supports_do_not_part_two_runs_on_one_test_set():
    def run(support, pred):
        ids = {"query_ids": [0, 1], "support_ids": [support], "support_labels": [0]}
        return collect([([0, 1], [0, 1], pred, ids)])

    assert ecm.compare(run(7, [0, 1]), run(8, [0, 0])).paired


def test_patients_of_one_test_set_count_as_patients():
    patient = np.arange(400) // 40
    a, b = (fixed_split(patient < n, subjects=patient) for n in (8, 6))
    found, by_patient = a.episode_accuracy(), wilson(8, 10)
    assert "over 10 subjects" in str(found)
    assert found.low < by_patient.low < by_patient.high < found.high
    expected = stats.ttest_rel(1.0 * (np.arange(10) < 8), 1.0 * (np.arange(10) < 6))
    assert expected.pvalue < ecm.compare(a, b).p_value < 1.2 * expected.pvalue
    assert ecm.compare(a, b, over="samples").p_value < 1e-20


def test_seeds_that_agree_by_rounding_prove_nothing():
    a, b = ([fixed_split(np.arange(10) < n, ids=False)] * 3 for n in (9, 8))
    result = ecm.compare(a, b)
    assert result.p_value > 0.05
    assert not result.per_class["significant"].any()


def test_trainings_are_never_surer_than_their_episodes():
    rng, episodes = np.random.default_rng(0), random_episodes(0, 200, way=5, queries=75)
    variants = [
        [
            (c, gt, np.where(rng.random(75) < 0.002, gt, pred))
            for c, gt, pred in episodes
        ]
        for _ in range(3)
    ]
    runs = [collect(v, metadata={"m": "a", "seed": n}) for n, v in enumerate(variants)]
    averaged = np.mean([run.episodes()["accuracy"] for run in runs], axis=0)
    cell = ecm.table(runs, rows="m", across="seed").cells.iloc[0]
    expected = stats.ttest_1samp(averaged, 0).confidence_interval()
    assert expected.low - 0.001 < cell["low"] < expected.low

    others = [collect(random_episodes(n, 200, way=5, queries=75)) for n in (1, 2)]
    pooled = np.concatenate([run.episodes()["accuracy"] for run in others])
    floor = stats.ttest_ind(averaged, pooled, equal_var=False).pvalue
    assert ecm.compare(runs, others).p_value >= floor - 1e-12


def test_trainings_that_share_a_seed_pair():
    right = {"a": [9445, 9363, 9516], "b": [9366, 9315, 9440]}
    a, b = (
        [
            fixed_split(np.arange(10_000) < n, ids=False, m=m, seed=s)
            for s, n in enumerate(right[m])
        ]
        for m in right
    )
    assert ecm.compare(a, b).p_value == pytest.approx(0.31, abs=0.01)
    expected = stats.ttest_rel(*right.values()).pvalue
    assert ecm.compare(a, b, paired=True).p_value == pytest.approx(expected)
    for paired in None, True:
        table = ecm.table(a + b[::-1], rows="m", across="seed", paired=paired)
        assert table.cells["best"].tolist() == [True, not paired]
    with pytest.raises(ValueError, match="3 against 2"):
        ecm.compare(a, b[:2], paired=True)
    with pytest.raises(ValueError, match="matches trainings by"):
        ecm.table(a + b[:2], rows="m", across="seed", paired=True)


def test_runs_of_two_shots_are_not_trainings():
    runs = [collect(random_episodes(n, 9, way=5), metadata={"shot": n}) for n in (1, 5)]
    with pytest.raises(ValueError, match=r"differ in their shot \(1, 5\)"):
        ecm.compare(runs, runs)


@pytest.mark.parametrize("over", [None, "episodes", "samples"])
def test_bold_is_the_verdict_of_compare(over):
    first = sampled_episodes(0, 400)
    worst = collect(first).per_sample().index[0]
    second = [
        (c, gt, np.where(i["query_ids"] == worst, gt, p), i) for c, gt, p, i in first
    ]
    runs = [collect(each, metadata={"m": n}) for n, each in enumerate([second, first])]
    is_decided = ecm.compare(*runs, over=over).p_value < 0.05
    assert is_decided == (over == "episodes")
    table = ecm.table(runs, rows="m", over=over)
    assert table.cells["best"].tolist() == [True, not is_decided]
    assert table.cells["low"][0] == runs[0].episode_accuracy(over=over).low
    assert f"lower over {over or 'samples'}" in words(table)


@pytest.mark.parametrize(
    ("ids", "names"), [(range(20, 30), None), (range(12), {0: "van"})]
)
def test_each_data_set_has_its_best(ids, names):
    runs = [
        collect(
            random_episodes(0, 50, classes, 5, 20, skill),
            class_names=named,
            metadata={"data": data, "method": skill},
        )
        for data, classes, named, skills in [
            ("birds", range(12), {0: "wren"}, [0.9, 0.7]),
            ("cars", ids, names, [0.3, 0.5]),
        ]
        for skill in skills
    ]
    best = ecm.table(runs, rows=["data", "method"]).cells["best"]
    assert best.tolist() == [True, False, False, True]


def test_the_ceiling():
    perfect, flawed = ([0, 1], [0, 1], [0, 1]), ([0, 1], [0, 1], [1, 0])
    for count in 0, 3:
        agg = collect([perfect] * (100 - count) + [flawed] * count, metadata={"m": 1})
        found = agg.episode_accuracy()
        assert_allclose([found.low, found.high], wilson(100 - count, 100))
    assert "97.00 +1.97/-5.45" in str(ecm.table([agg], rows="m"))
    wide = collect([([0, 1], [0] * 9, [0] * (9 - n) + [1] * n) for n in (1, 5)])
    assert (wide.episode_accuracy().low, wide.episode_accuracy().high) == (0, 1)
    assert (float(found), f"{found:.1%}", f"{found}") == (0.97, "97.0%", str(found))


EPISODES = sampled_episodes(0, 60)
SUBJECTS = [f"patient {sample // 3}" for sample in range(54)]


def test_subjects_are_kept_merged_and_reported():
    agg = collect(EPISODES, subjects=SUBJECTS)
    first, later = collect(EPISODES[:9]), collect(EPISODES[9:])
    later.subjects = dict(enumerate(SUBJECTS))
    agg.save("run.npz")
    assert (
        agg == first + later == ecm.load("run.npz") == pickle.loads(pickle.dumps(agg))
    )
    assert agg != collect(EPISODES)
    assert agg.select(np.arange(60) < 5).subjects == dict(enumerate(SUBJECTS))

    queries = pd.DataFrame(
        (SUBJECTS[sample], wrong)
        for _, gt, pred, ids in EPISODES
        for sample, wrong in zip(ids["query_ids"], gt != pred, strict=True)
    )
    table, expected = agg.per_subject(), queries.groupby(0)[1].agg(["size", "sum"])
    assert_allclose(table.sort_index()[["queries", "errors"]], expected)
    assert table["accuracy"].is_monotonic_increasing
    twice = sum(
        bool({*ids["query_ids"] // 3} & {*ids["support_ids"] // 3})
        for *_, ids in EPISODES
    )
    assert f"{twice} episodes had one subject among both" in words(agg.report())
    assert "95% over 18 subjects" in str(agg.report())


def test_every_sample_needs_one_subject():
    agg = collect(EPISODES)
    with pytest.raises(ValueError, match="sample 50 has no subject"):
        agg.subjects = SUBJECTS[:50]
    assert agg.subjects is None
    for call in agg.per_subject, lambda: agg.per_class(over="subjects"):
        with pytest.raises(ValueError, match="assign subjects"):
            call()
    with pytest.raises(ValueError, match="has no subject"):
        collect(EPISODES, subjects=SUBJECTS[:50])
    with pytest.raises(ValueError, match="has no subject"):
        agg + ecm.EpisodeAggregator(subjects=SUBJECTS[:50])
    with pytest.raises(ValueError, match="pass query_ids"):
        collect([EPISODES[0][:3]], subjects=SUBJECTS)
    with pytest.raises(ValueError, match=r"subjects\[0\] is both"):
        ecm.merge(ecm.EpisodeAggregator(subjects=[name]) for name in "ab")


@pytest.mark.parametrize(
    "subjects",
    [[[0, "a"]], [[n, 1.5] for n in range(54)], {"0": 1}, [[0, 1]] * 54, None],
)
def test_a_file_with_bad_subjects_is_refused(subjects):
    collect(EPISODES, subjects=SUBJECTS).save("run.npz")
    with np.load("run.npz") as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes()) | {"subjects": subjects}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), "u1")
    np.savez("run.npz", **arrays)
    with pytest.raises(ValueError, match="damaged"):
        ecm.load("run.npz")


def test_new_writers_are_less_sure_than_new_drawings():
    writers = ecm.datasets.load_omniglot().writers
    agg = collect(ecm.datasets.omniglot_episodes(3000, with_ids=True), subjects=writers)
    assert (len(writers), len(agg.per_subject())) == (2280, 80)
    wider, narrower = (agg.episode_accuracy(over=o) for o in ("subjects", "samples"))
    assert wider.half_width > 1.5 * narrower.half_width


def test_a_run_that_stopped_early_is_judged_on_its_own_samples():
    old, new = (
        two_class_run(ITEM, ITEM >= 40),
        two_class_run(ITEM[:100], ITEM[:100] >= 28),
    )
    result = ecm.compare(old, new, names=("old", "new"))
    assert words(result).startswith("new is better than old: 72.00% against 60.00%")
    assert_allclose(result.p_value, stats.binomtest(12, 12).pvalue)
    assert result.paired
    assert result.top_changes()["count_a"].sum() == 40
    for text in words(result), result.describe():
        assert "leaves out 300 samples of old" in text
    assert_allclose(ecm.compare(old, new, paired=False).difference.mean, 0.9 - 0.72)


@pytest.mark.parametrize(("start", "is_cut"), [(50, True), (51, False)])
def test_the_cut_takes_half_of_the_shorter_run(start, is_cut):
    a, b = (
        two_class_run(ITEM[:100], ITEM[:100] > 9),
        two_class_run(ITEM[start:], ITEM[start:] % 5 > 0),
    )
    result = ecm.compare(a, b)
    assert result.paired == ("leaves out" in words(result)) == is_cut
    if not is_cut:
        with pytest.raises(ValueError, match="half of the shorter run"):
            ecm.compare(a, b, paired=True)


@pytest.mark.parametrize("metric", ["episode_accuracy", "macro_f1", "kappa"])
@pytest.mark.parametrize("paired", [None, True])
def test_trainings_are_cut_to_what_all_hold_with_its_tries(metric, paired):
    def sides(lengths):
        runs = []
        for seed, length in enumerate(lengths):
            is_right = np.random.default_rng(seed).random((400, 2)) < 0.9 - seed / 20
            runs.append(
                two_class_run(ITEM[:length].repeat(2), is_right[:length].ravel())
            )
        return runs[:2], runs[2:]

    found, expected = (
        ecm.compare(*sides(lengths), metric=metric, paired=paired)
        for lengths in ([400, 150, 400, 300], [150] * 4)
    )
    assert found == expected
    assert "leaves out 250 samples of a" in words(found)


def test_one_episode_is_cut_like_a_test_set_and_keeps_its_supports():
    def run(ids, errors):
        given = {"query_ids": ids, "support_ids": [900, 901], "support_labels": [0, 1]}
        return collect([([0, 1], ids % 2, (ids % 2) ^ (ids < errors), given)])

    result = ecm.compare(run(ITEM, 40), run(ITEM[:100], 28))
    assert result == ecm.compare(run(ITEM[:100], 40), run(ITEM[:100], 28))
    assert "with these supports" in words(result)


@pytest.mark.parametrize("paired", [None, True, False])
def test_a_sample_with_two_true_classes_is_refused(paired):
    ids, right = ITEM[:100], ITEM[:100] > 20
    a, b = (
        two_class_run(ids, right, m=0, fold=0),
        two_class_run(ids, right, (ids % 2) ^ (ids >= 90), m=0, fold=1),
    )
    other = two_class_run(ids + 100, right)
    for call in (
        lambda: ecm.compare(a, b, paired=paired),
        lambda: ecm.compare([a, b], [other, other], paired=paired),
        lambda: ecm.table([a, b], rows="m", across="fold", paired=paired),
    ):
        with pytest.raises(
            ValueError, match=r"sample 90 has the class 0.*whole data set"
        ):
            call()


def test_episodes_whose_samples_changed_class_are_refused_too():
    a, b = (
        collect([([0, 1], gt, gt, {"query_ids": [5, 6]})] * 2)
        for gt in ([0, 1], [1, 0])
    )
    with pytest.raises(ValueError, match="sample 5 has the class 0"):
        ecm.compare(a, b)


def test_trainings_without_ids_cannot_be_over_samples():
    runs = []
    for number in range(4):
        runs.append(ecm.EpisodeAggregator(metadata={"m": number // 2, "seed": number}))
        runs[-1].add_queries(ITEM % 2, (ITEM % 2) ^ (30 + number > ITEM))
    with pytest.raises(ValueError, match="pass query_ids"):
        ecm.compare(runs[:2], runs[2:], over="samples")
    with pytest.raises(ValueError, match="pass query_ids"):
        ecm.table(runs[:2], rows="m", across="seed", over="samples")
    assert "on this test set only" in words(ecm.compare(runs[:2], runs[2:]))


def test_mcnemars_test_needs_no_c_long():
    # Where a long has 32 bits, scipy's bdtr warns of every int64.
    wins, losses = np.array([3e9, 5, 0]), np.array([3e9 + 1e5, 0, 0])
    z = (1e5 - 1) / np.sqrt(wins[0] + losses[0])
    assert_allclose(
        mcnemar.p_value_of(wins, losses), [2 * special.ndtr(-z), 1 / 16, 1], 1e-3
    )
