"""Test sets that were cut short, relabelled, or saved twice."""

import numpy as np
import pytest
from helpers import collect
from numpy.testing import assert_allclose
from scipy import special, stats

import episodic_cm as ecm
from episodic_cm.stats.comparing import mcnemar

ITEM = np.arange(400)


def run_of(ids, is_right, true=None, **metadata):
    agg, true = (
        ecm.EpisodeAggregator(2, metadata=metadata),
        ids % 2 if true is None else true,
    )
    agg.add_queries(true, np.where(is_right, true, 1 - true), query_ids=ids)
    return agg


def words(result):
    return " ".join(str(result).split())


def test_a_run_that_stopped_early_is_judged_on_its_own_samples():
    old, new = run_of(ITEM, ITEM >= 40), run_of(ITEM[:100], ITEM[:100] >= 28)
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
        run_of(ITEM[:100], ITEM[:100] > 9),
        run_of(ITEM[start:], ITEM[start:] % 5 > 0),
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
            runs.append(run_of(ITEM[:length].repeat(2), is_right[:length].ravel()))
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
        run_of(ids, right, m=0, fold=0),
        run_of(ids, right, (ids % 2) ^ (ids >= 90), m=0, fold=1),
    )
    other = run_of(ids + 100, right)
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


@pytest.mark.parametrize("tries", [1, 2])
def test_a_checkpoint_does_not_merge_with_its_continuation_or_itself(tries):
    ids = np.tile(ITEM, tries)
    is_right = np.random.default_rng(0).random(len(ids)) < 0.8
    whole, checkpoint = run_of(ids, is_right), run_of(ids[:-150], is_right[:-150])
    rest, empty = run_of(ids[-150:], is_right[-150:]), ecm.EpisodeAggregator()
    assert checkpoint + rest == whole
    for parts in [whole, empty, whole], [checkpoint, empty, whole]:
        with pytest.raises(ValueError, match=r"parts 0 and 2 give the same.*drop one"):
            ecm.merge(parts)


def test_parts_that_differ_or_have_few_errors_merge_as_tries():
    for first, second in (ITEM >= 19, ITEM >= 19), (ITEM >= 90, ITEM >= 91):
        assert (run_of(ITEM, first) + run_of(ITEM, second)).class_counts.sum() == 800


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
