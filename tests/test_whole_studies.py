"""Verdicts on the protocols of real papers, and what holds for any study."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import collect, random_episodes, words
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from episodic_cm.results import run_of
from episodic_cm.stats.comparing.pairing import may_be_cut


def answered(ids, true, is_right, has_ids=True, options=None, **metadata):
    agg = ecm.EpisodeAggregator(metadata=metadata, **options or {})
    pred = np.where(is_right, true, np.where(true == true[0], true[-1], true[0]))
    agg.add_queries(true, pred, query_ids=ids if has_ids else None)
    return agg


def bold(runs, **options):
    return ecm.table(runs, rows="m", **options).cells["best"].tolist()


def redrawn_splits(recalls, seeds, m):
    """Let each seed draw 16 supports a class, and test on the rest."""
    sizes = [800, 400, 200, 30, 28]
    true = np.repeat(range(5), sizes)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        members = (rng.permutation(np.flatnonzero(true == c)) for c in range(5))
        ids = np.concatenate([each[16:] for each in members])
        luck = np.random.default_rng([seed, m]).random(len(ids))
        is_right = luck < np.take(recalls, true[ids])
        yield answered(ids, true[ids], is_right, m=m, seed=seed)


@pytest.mark.parametrize("seeds_of_b", [range(10), range(10, 20)])
@pytest.mark.parametrize("paired", [None, True])
def test_splits_that_were_redrawn_are_not_cut(seeds_of_b, paired):
    a = list(redrawn_splits([0.8, 0.8, 0.8, 0.85, 0.85], range(10), 0))
    b = list(redrawn_splits([0.9, 0.9, 0.9, 0.3, 0.3], seeds_of_b, 1))
    result = ecm.compare(a, b, metric="macro_recall", paired=paired)
    x, y = ([run.metrics()["macro_recall"] for run in side] for side in (a, b))
    assert_allclose(result.difference.mean, np.mean(x) - np.mean(y))
    assert 0 < result.difference.low < 0.16 < result.difference.high
    assert "leaves out" not in words(result)
    assert bold(a + b, across="seed", metric="macro_recall") == [True, False]


def test_two_other_splits_share_their_common_samples_and_pair_only_if_told():
    a, b = redrawn_splits([0.8] * 5, range(2), 0)
    common = len({*a.per_sample().index} & {*b.per_sample().index})
    usual, told = ecm.compare(a, b), ecm.compare(a, b, paired=True)
    assert (usual.paired, told.paired) == (False, True)
    assert_allclose(told.p_value, usual.p_value)
    for result in usual, told:
        gap = a.metrics()["accuracy"] - b.metrics()["accuracy"]
        assert_allclose(result.difference.mean, gap)
        assert f"{common:,} samples in common" in words(result)
        assert "on the same queries" not in words(result)
    with pytest.raises(ValueError, match="even half"):
        ecm.compare(a, answered(*np.array([[9000, 9001], [0, 1], [1, 1]])), paired=True)


def test_no_cut_removes_a_class_that_every_run_tested():
    true = np.repeat([0, 1, 2], [50, 50, 6])
    a, b = (
        answered(ids, true[ids], ids % 4 > 0)
        for ids in (np.r_[:102], np.r_[:100, 102:106])
    )
    result = ecm.compare(a, b)
    assert result.per_class["difference"].notna().all()
    assert "leaves out" not in words(result)


def stopped_early():
    ids = np.arange(5000)
    true, is_first = ids // 500, ids < 1000
    shares = {"A": (90, 0), "B": (99, 75), "C": (91, 30)}
    return [
        answered(
            *(column[: 1000 if m == "A" else None] for column in (ids, true, right)),
            options={"num_classes": 10},
            m=m,
        )
        for m, (first, rest) in shares.items()
        for right in [ids * (37 + 2 * first) % 100 < np.where(is_first, first, rest)]
    ]


def test_after_a_cut_only_the_unbeaten_are_bold():
    runs = stopped_early()
    table = ecm.table(runs, rows="m")
    assert table.cells["best"].tolist() == [False, True, False]
    assert f"The best is {runs[1].metrics()['accuracy']:.2%} (B)" in table.describe()
    for text in words(table), table.to_latex(), table.to_markdown(), table.describe():
        assert "samples that a run lacks were left out" in text


def test_a_cut_comparison_speaks_only_of_the_classes_that_it_tested():
    result = ecm.compare(*stopped_early()[:2])
    for text in words(result), result.describe():
        assert "2 classes, 1,000 queries" in text
        assert "leaves 8 classes untested" in text
        assert "new samples of the tested classes only" in text
        assert "10 classes" not in text


@pytest.mark.parametrize(("kept", "is_cautioned"), [(900, False), (899, True)])
def test_a_cut_of_over_a_tenth_gets_a_caution(kept, is_cautioned):
    runs = [
        answered(ids, ids % 2, ids % 7 > 0, m=len(ids))
        for ids in (np.arange(1000), np.arange(kept))
    ]
    result, table = ecm.compare(*runs), ecm.table(runs, rows="m")
    for text in words(result), words(table), table._repr_html_():
        assert ("is not fair" in text) == ("no_answer" in text) == is_cautioned
    for text in result.describe(), table.describe():
        assert ("is not fair" in text) == is_cautioned
        assert "no_answer" not in text


ITEM = np.arange(400)
NAMES = {"class_names": ["cat", "dog"]}
OTHER_NAMES = {"class_names": ["van", "bus"]}
PATIENTS = {"subjects": np.arange(800) % 400 // 10}
OTHER_PATIENTS = {"subjects": np.arange(800) // 10}


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ({"options": PATIENTS | NAMES}, {"shift": 400, "options": PATIENTS}, True),
        ({"options": OTHER_PATIENTS}, {"shift": 400, "options": OTHER_PATIENTS}, False),
        ({"options": NAMES}, {"options": OTHER_NAMES}, True),
        ({}, {"true": ITEM // 200}, True),
        ({"options": NAMES}, {"shift": 2, "options": OTHER_NAMES}, False),
        ({}, {"shift": 2, "true": 2 + ITEM % 2}, False),
        ({}, {"shift": 1}, False),  # which changes the class of each sample
        (
            {"options": {"num_classes": 2}},
            {"shift": 398, "options": {"num_classes": 4}},
            True,
        ),
        ({}, {"shift": 400}, False),
        ({}, {"has_ids": False}, True),
        ({"has_ids": False}, {"has_ids": False, "options": {"num_classes": 4}}, True),
        ({"options": NAMES}, {"has_ids": False, "options": OTHER_NAMES}, False),
    ],
)
def test_an_average_shares_its_data_unless_the_facts_say_no(first, second, is_shared):
    def cell(k, shift=0, true=ITEM % 2, **options):
        return answered(ITEM + shift, true, ITEM // 10 % 5 > 0, m=0, k=k, **options)

    runs = [cell(0, **first), cell(1, **second)]
    average = ecm.table(runs, rows="m", columns="k", average="k").cells.iloc[-1]
    alone = ecm.table(runs[:1], rows="m", columns="k", average="k").cells.iloc[-1]
    ratio = (average["high"] - average["low"]) / (alone["high"] - alone["low"])
    assert_allclose(ratio, 1 if is_shared else 0.5**0.5, rtol=0.02)


def test_the_caption_names_the_test_of_an_average_too():
    runs = [
        answered(ITEM + 400 * k, ITEM % 2, 20 * m < ITEM, m=m, k=k)
        for m, k in itertools.product([1, 2], repeat=2)
    ]
    text = words(ecm.table(runs, rows="m", columns="k", average="k"))
    assert "McNemar's exact test, and an adapted t test for Average" in text


@pytest.mark.parametrize(
    ("has_ids", "text"),
    [(True, "100 queries a run, 500 samples in all"), (False, "a run, 500 in all")],
)
def test_folds_give_the_size_of_one_and_of_all(has_ids, text):
    folds = np.arange(500).reshape(5, -1)
    a, b = ([answered(i, i % 2, i % n > 0, has_ids) for i in folds] for n in (3, 7))
    result = ecm.compare(a, b)
    assert text in words(result)
    assert text in result.describe()


def test_two_shots_of_one_sampler_seed_share_only_their_classes():
    runs = []
    for shot in 5, 10:
        rng, agg = np.random.default_rng(shot), ecm.EpisodeAggregator()
        for episode in ecm.EpisodeSampler(np.arange(600) % 12, shot=shot, episodes=50):
            agg.add(episode, episode.gt * (rng.random(75) < 0.8))
        runs.append(agg)
    result = ecm.compare(*runs)
    for text in words(result), result.describe():
        assert "50 episodes that share only their classes" in text
        assert "in common" not in text


@pytest.mark.parametrize(
    ("metric", "opening", "terms"),
    [
        ("kappa", "Cohen's kappa was", "one variance term"),
        ("mcc", "The Matthews correlation was", "one variance term"),
        ("macro_f1", "The macro F1 was", "two variance terms"),
    ],
)
def test_the_paragraph_names_a_metric_and_its_terms(metric, opening, terms):
    runs = [answered(ITEM, ITEM % 2, ITEM % n > 0, m=n) for n in (3, 7)]
    text = ecm.compare(*runs, metric=metric).describe()
    assert text.startswith(opening)
    for each in text, ecm.table(runs, rows="m", metric=metric).describe():
        assert terms in each
        assert "the cohen" not in each.lower()


def seeded(skill, seed, order=slice(None), draw=None, **metadata):
    episodes = random_episodes(seed if draw is None else draw, 40, way=5, skill=skill)
    ids = np.arange(40)[order].tolist()
    return collect([episodes[n] for n in ids], ids, metadata={"seed": seed, **metadata})


def test_pooled_runs_stay_paired_in_any_order_of_their_episodes():
    by_rank = np.arange(40).reshape(-1, 4).T.ravel()
    a, b, shuffled = (
        ecm.merge([seeded(skill, seed, order) for seed in range(3)], pool="seed")
        for skill, order in [(0.7, slice(None)), (0.68, slice(None)), (0.68, by_rank)]
    )
    expected = stats.ttest_rel(a.episodes()["accuracy"], b.episodes()["accuracy"])
    assert_allclose(ecm.compare(a, shuffled).p_value, expected.pvalue)
    assert a.has_episode("seed=2: 39")


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), slice(25)])
def test_seeds_that_keep_the_episodes_cannot_be_pooled(order):
    runs = [seeded(0.7, 0, draw=0, m=0), seeded(0.701, 1, order, draw=0, m=0)]
    with pytest.raises(ValueError, match=r"across=.*sample ids"):
        ecm.merge(runs, pool="seed")
    with pytest.raises(ValueError, match="seed=0 and seed=1 hold the same episodes"):
        ecm.table(runs, rows="m", pool="seed")


@pytest.mark.parametrize(
    "redrawn", ["nothing", "queries", "supports", "one class list"]
)
def test_unless_something_shows_other_episodes(redrawn):
    runs = []
    for seed in range(2):
        agg = ecm.EpisodeAggregator(metadata={"seed": seed})
        for n, (classes, gt, pred) in enumerate(random_episodes(0, 30, way=3)):
            classes = np.arange(3) if redrawn == "one class list" else classes
            ids = {
                "query_ids": 10 * classes[gt] + seed * (redrawn == "queries"),
                "support_ids": 10 * classes + 5 + seed * (redrawn == "supports"),
                "support_labels": range(3),
            }
            agg.add_episode(classes, gt, np.roll(pred, seed), episode_id=n, **ids)
        runs.append(agg)
    if redrawn == "nothing":
        with pytest.raises(ValueError, match="hold the same episodes"):
            ecm.merge(runs, pool="seed")
    else:
        assert ecm.merge(runs, pool="seed").num_episodes == 60


def with_background(skill, count, **metadata):
    episodes = random_episodes(0, count, range(1, 12), 2, 20, skill)
    shifted = [([0, c[0]], gt, pred) for c, gt, pred in episodes]
    return collect(shifted, metadata=metadata)


def test_a_class_that_is_always_on_offer_allows_no_interval_over_classes():
    runs = [with_background(0.5 + n / 9, 60, m=0, seed=n) for n in range(2)]
    reason = "a class is on offer in every episode"
    assert reason in str(runs[0].episode_accuracy(over="classes"))
    assert np.isnan(runs[0].estimate("macro_f1", over="classes").half_width)
    assert reason in words(ecm.compare(*runs))
    result = ecm.compare(*runs, over="classes")
    assert np.isnan(result.p_value)
    assert reason in words(result)
    cells = ecm.table(runs, rows="m", across="seed", over="classes").cells
    assert cells["low"].isna().all()
    # Even draws would put some class in four episodes of four quite often.
    assert reason not in str(with_background(0.5, 4).episode_accuracy(over="classes"))


def random_study(seed, methods=2, sets=1, seeds=None, loses=False):
    """Return runs whose form, ids, draws and spread over seeds are all by lot."""
    rng = np.random.default_rng(seed)
    is_episodic, has_ids, has_own_draws = rng.random(3) < 0.5
    seeds, spread = seeds or rng.integers(2, 5), rng.choice([0, 0.002, 0.05])
    runs, ease = [], rng.random((sets, 300))
    for m, k, s in np.ndindex(methods, sets, seeds):
        skill = 0.6 + 0.05 * m + rng.normal(0, spread)
        place = {"m": m, "k": k, "seed": s}
        is_right = ease[k] + rng.normal(0, 0.05, 300) < skill
        if loses:  # a run keeps its easy samples, or its hard ones
            order = (ease[k] * rng.choice([-1, 1]) + rng.random(300)).argsort()
            ids = order[: rng.choice([170, 240, 300])]
            runs.append(answered(ids, ids % 6, is_right[ids], **place))
        elif is_episodic:
            draws = np.random.default_rng([seed, k, s * has_own_draws])
            classes = draws.random((60, 6)).argsort()[:, :2]
            ids = classes.repeat(3, axis=1) + 6 * draws.integers(50, size=(60, 6))
            gt = np.repeat([0, 1], 3)
            runs.append(ecm.EpisodeAggregator(metadata=place))
            options = {"query_ids": ids} if has_ids else {}
            runs[-1].add_episodes(classes, gt, gt ^ ~is_right[ids], **options)
        else:
            ids = np.arange(300)
            runs.append(answered(ids, ids % 6, is_right, has_ids, **place))
    return runs


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("seed", range(24))
def test_no_result_is_surer_than_the_runs(seed):
    metric = ["episode_accuracy", "macro_f1", "macro_recall"][seed % 3]
    runs = random_study(seed, sets=2)
    values = np.reshape([run.metrics()[metric] for run in runs], (2, 2, -1))
    layout = {"rows": "m", "columns": "k", "across": "seed", "average": "k"}
    cells = ecm.table(runs, metric=metric, **layout).cells
    own_values = [*values.reshape(4, -1), *values.mean(axis=1)]
    for cell, own in zip(cells.itertuples(), own_values, strict=True):
        low, high = stats.ttest_1samp(own, 0).confidence_interval()
        assert not cell.low > max(low, 0) + 1e-9
        assert not cell.high < min(high, 1) - 1e-9

    a, b = (
        [r for r in runs if r.metadata["m"] == m][: values.shape[2]] for m in (0, 1)
    )
    for paired in None, True, False:
        result = ecm.compare(a, b, metric=metric, paired=paired)
        x, y = values[:, 0]
        plain = stats.ttest_ind(x, y, equal_var=False)
        plain = stats.ttest_rel(x, y) if result.paired else plain
        low, high = plain.confidence_interval()
        assert result.p_value >= np.nan_to_num(plain.pvalue) - 1e-9
        assert not result.difference.low > max(low, -1) + 1e-9
        assert not result.difference.high < min(high, 1) - 1e-9


@pytest.mark.parametrize("seed", range(16))
def test_after_a_cut_no_bold_cell_is_worse_than_a_bold_rival(seed):
    runs = random_study(seed, methods=4, seeds=1, loses=True)
    best = list(itertools.compress(runs, bold(runs)))
    p_values = [ecm.compare(*two).p_value for two in itertools.combinations(best, 2)]
    assert best
    assert min(p_values, default=1) >= 0.05 / 6  # Holm's level for the smallest of six


@pytest.mark.parametrize("seed", range(12))
def test_no_result_depends_on_the_order_of_the_runs(seed):
    runs = random_study(seed, methods=3, sets=2, loses=seed % 3 == 0)
    shuffled = [runs[n] for n in np.random.default_rng(seed).permutation(len(runs))]
    found = []
    for order in runs, shuffled:
        table = ecm.table(order, rows="m", columns="k", across="seed", average="k")
        cells = table.cells.astype({"k": str}).set_index(["m", "k"]).sort_index()
        a, b = (
            [run for run in order if (run.metadata["m"], run.metadata["k"]) == (m, 0)]
            for m in (0, 1)
        )
        result = ecm.compare(a, b)
        found.append((cells, result.per_class.sort_index(), result))
    (cells, classes, result), (other_cells, other_classes, other) = found
    pd.testing.assert_frame_equal(cells, other_cells, check_exact=True)
    pd.testing.assert_frame_equal(classes, other_classes)
    assert_allclose(result.p_value, other.p_value)
    assert result.describe() == other.describe()


@pytest.mark.parametrize("form", ["episodes", "episode ids", "test set"])
def test_runs_are_cut_only_if_they_were_said_to_be_at_risk(form):
    episodes, cuts = random_episodes(0, 40), []

    def run(places):
        if form == "test set":
            return answered(places, places % 2, places % 3 > 0)
        agg = ecm.EpisodeAggregator()
        for place in places.tolist():
            own_id = place if form == "episode ids" else None
            agg.add_episode(*episodes[place], episode_id=own_id)
        return agg

    spans = [(0, 20), (0, 16), (4, 24), (20, 40)]
    runs = [run(np.arange(*span)) for span in spans]
    for a, b in itertools.product(runs, repeat=2):
        cuts.append(ecm.compare(a, b)._findings.largest_cut > 0)
        assert may_be_cut([run_of(a), run_of(b)]) >= cuts[-1]
    assert any(cuts)
    assert not may_be_cut([run_of(runs[n]) for n in (0, 0, 3)])
