"""Averages over classes, where some classes have few queries or none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk

import episodic_cm as ecm
from benchmarks.simulations import imbalance

Z = stats.norm.isf(0.025)


def run_of(true, pred, name="a", seed=0, **options):
    agg = ecm.EpisodeAggregator(metadata={"model": name, "seed": seed}, **options)
    agg.add_queries(true, pred, query_ids=np.arange(len(true)))
    return agg


def with_errors(true, every):
    """Return answers of which one in so many names the first or the second class."""
    return np.where(np.arange(len(true)) % every == 1, true == 0, true)


def assert_no_winner(a, b, metric):
    assert ecm.compare(a, b, metric=metric).p_value > 0.2
    assert ecm.table([a, b], rows="model", metric=metric).cells["best"].all()


def test_the_one_answer_of_a_class_is_no_evidence():
    true = np.repeat(range(4), [1000, 300, 100, 1])
    pred = with_errors(true, 10)
    a, b = run_of(true, pred), run_of(true, [*pred[:-1], 0], "b")
    assert_allclose(ecm.compare(a, b, metric="macro_recall").difference.mean, 0.25)
    assert_no_winner(a, b, "macro_recall")


def test_nor_is_it_in_a_few_trainings_that_agree():
    true = np.repeat(range(4), [1000, 300, 100, 1])
    sides = [
        [run_of(true, [*with_errors(true, 10 + n)[:-1], last]) for n in (0, 2, 4)]
        for last in (3, 0)
    ]
    for over in "samples", "episodes":
        assert ecm.compare(*sides, metric="macro_recall", over=over).p_value > 0.2


def test_naming_a_class_once_is_no_evidence():
    true = np.repeat(range(5), 100)
    never = np.where(true == 4, 0, true)
    once = np.append(never[:-1], 4)
    assert_no_winner(run_of(true, once), run_of(true, never, "b"), "macro_precision")


@pytest.mark.parametrize("errors", [0, 1, 100])
def test_positives_that_were_all_found_may_be_missed_next_time(errors):
    true = np.repeat([0, 1], [2000, 10])
    agg = run_of(true, true | (np.arange(2010) < errors), class_groups={0: "x", 1: "y"})
    # Ten of ten leaves room for a recall of 72%.
    recalls = [
        1 - errors / 2000,
        stats.binomtest(10, 10).proportion_ci(0.95, "wilson").low,
    ]
    for metric, mean in (
        ("macro_recall", np.mean),
        ("harmonic_group_recall", stats.hmean),
    ):
        assert mean(recalls) - 0.1 < agg.estimate(metric).low < mean(recalls)


@pytest.mark.parametrize(("metric", "step"), [("macro_f1", 0.01), ("macro_iou", 0.02)])
def test_a_score_at_its_limit_reaches_z_squared_answers(metric, step):
    true = np.repeat([0, 1], [200, 50])
    found = run_of(true, true).estimate(metric)
    assert_allclose([found.low, found.high], [1 - Z**2 * step, 1])
    found = run_of(true, 1 - true).estimate("macro_recall")
    assert_allclose([found.low, found.high], [0, Z**2 * 0.01])


def test_a_perfect_score_holds_for_few_new_classes():
    agg, rng = ecm.EpisodeAggregator(), np.random.default_rng(0)
    gt = np.arange(15) % 3
    agg.add_episodes(rng.random((300, 20)).argsort()[:, :3], gt, np.tile(gt, (300, 1)))
    assert agg.estimate("macro_f1").low > 0.99
    assert_allclose(agg.estimate("macro_f1", over="classes").low, 1 - Z**2 / 20)


def test_four_patients_are_few_however_many_slices_they_have():
    subjects = np.arange(6400) // 100
    true = 1 * (subjects >= 60)
    pred = np.where(np.arange(6400) % 50 == 0, 1, true)
    agg = run_of(true, pred, subjects=subjects)
    assert agg.estimate("macro_recall", over="samples").low > 0.97
    assert agg.estimate("macro_recall").low < 0.8


def test_a_stray_answer_adds_no_class_to_an_average():
    true = np.repeat([0, 1], 100)
    stray, sloppy = np.append(true[:-1], 2), with_errors(true, 10)
    a, b = run_of(true, stray, num_classes=3), run_of(true, sloppy, "b", num_classes=3)
    for results in a, a.to_matrix():
        assert results.metrics()["macro_recall"] == pytest.approx(0.995)
    assert b.metrics()["macro_recall"] == sk.balanced_accuracy_score(true, sloppy)
    assert str(ecm.compare(a, b, metric="macro_recall")).startswith("a is better")


def test_an_ignored_class_is_not_in_the_mean_iou():
    agg = ecm.EpisodeAggregator(num_classes=3, ignore_index=0)
    agg.add_queries([0] * 7 + [1] * 50 + [2] * 50, [0] * 8 + [1] * 49 + [2] * 50)
    assert agg.metrics()["macro_iou"] == pytest.approx(0.99)


def test_the_changelogs_way_to_the_macro_score_of_earlier_releases():
    true, pred = [0, 0, 1, 1, 3], [0, 2, 1, 1, 1]
    table = run_of(true, pred, num_classes=5).per_class()
    earlier = table.dropna(subset="f1")["recall"].fillna(0).mean()
    assert earlier == sk.recall_score(true, pred, average="macro", zero_division=0)


@pytest.mark.parametrize(
    ("form", "balance"), imbalance.grid()[1::4], ids=lambda each: each.name
)
def test_every_metric_has_one_value_and_an_interval_in_range(form, balance):
    a, b = imbalance.simulate(form, balance, 0)
    for metric, value in a[0].metrics().items():
        if "ci95" in metric or np.isnan(value):
            continue
        found = a[0].estimate(metric, over=form.over)
        assert found.mean == value
        assert not found.low > value
        assert not found.high > 1
        result = ecm.compare(a, b, metric=metric, over=form.over)
        gap = result.difference
        assert (result.p_value < 0.05) == (gap.low > 0 or gap.high < 0)
