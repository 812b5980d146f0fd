import numpy as np
import pytest
from helpers import collect, random_episodes, words
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations import designs

A = random_episodes(0, 80, range(8), skill=0.8)
OTHERS = random_episodes(1, 50, range(8), skill=0.5)
rng = np.random.default_rng(2)
B = [(c, gt, np.where(rng.random(len(gt)) < 0.2, 0, pred)) for c, gt, pred in A]


def episodes_of(count, **options):
    return list(ecm.datasets.omniglot_episodes(count, **options))


def accuracies(episodes):
    return [np.mean(gt == pred) for _, gt, pred in episodes]


def queries_and_hits(episodes, i):
    rows = [((c[g] == i).sum(), (c[g][g == p] == i).sum()) for c, g, p in episodes]
    return np.array([row for row in rows if row[0]]).T


def clustered(n, x):
    return len(n) / (len(n) - 1) * ((x - n * x.sum() / n.sum()) ** 2).sum()


def paired_test(i):
    (n, a), (_, b) = queries_and_hits(A, i), queries_and_hits(B, i)
    variance = max(clustered(n, a - b), abs(a - b).sum()) / n.sum() ** 2
    return (a - b).sum() / n.sum(), variance, len(n) - 1


def unpaired_test(i):
    sides = queries_and_hits(A, i), queries_and_hits(OTHERS, i)
    rates, sizes = [x.sum() / n.sum() for n, x in sides], [len(n) for n, _ in sides]
    p = sum(x.sum() for _, x in sides) / sum(n.sum() for n, _ in sides)
    observed = [clustered(n, x) / n.sum() ** 2 for n, x in sides]
    variances = max(observed, [p * (1 - p) / n.sum() for n, _ in sides], key=sum)
    spread = sum(v**2 / (m - 1) for v, m in zip(variances, sizes, strict=True))
    return rates[0] - rates[1], sum(variances), sum(variances) ** 2 / spread


@pytest.mark.parametrize("paired", [True, False])
def test_formulas(paired):
    other = B if paired else OTHERS
    result = ecm.compare(collect(A), collect(other), confidence=0.9, paired=paired)
    samples = accuracies(A), accuracies(other)
    test = (
        stats.ttest_rel(*samples)
        if paired
        else stats.ttest_ind(*samples, equal_var=False)
    )
    assert result.paired is paired
    assert_allclose(result.p_value, test.pvalue)
    overall = result.difference
    assert_allclose([overall.low, overall.high], test.confidence_interval(0.9))
    assert ("Welch" in str(result)) is not paired

    tests = map(paired_test if paired else unpaired_test, range(8))
    difference, variance, freedom = np.transpose(list(tests))
    t = stats.t(freedom, difference, np.sqrt(variance))
    p_values = stats.false_discovery_control(2 * np.minimum(t.cdf(0), t.sf(0)))
    table = result.per_class
    assert_allclose(table["recall_a"], collect(A).per_class()["recall"])
    assert_allclose(table["difference"], difference)
    assert_allclose(table[["low", "high"]].T, t.interval(0.9))
    assert_allclose(table["p_adjusted"], p_values)
    assert table["significant"].tolist() == (p_values < 0.1).tolist()


def test_pairing_survives_other_orders_of_episodes_labels_and_classes():
    order = np.random.default_rng(0).permutation(len(B))
    flipped = [(c[::-1], len(c) - 1 - gt, len(c) - 1 - pred) for c, gt, pred in B]
    shuffled = [flipped[i] for i in order]
    a, expected = collect(A, range(len(A))), ecm.compare(collect(A), collect(B))
    for b in (
        collect(shuffled, order, class_ids=range(7, -1, -1)),
        collect(flipped),
        collect(flipped, order),  # ids that do not match, over positions that do
    ):
        result = ecm.compare(a, b)
        assert (result.paired, result.difference) == (True, expected.difference)
        assert result.per_class.equals(expected.per_class)
    assert not ecm.compare(a, collect(shuffled)).paired


def test_other_query_counts_are_not_paired():
    a = collect([([0, 1], [0, 0, 1], [0, 0, 1])] * 3)
    b = collect([([0, 1], [0, 1, 1], [0, 0, 1])] * 3)
    assert not ecm.compare(a, b).paired


def test_identical_runs():
    result = ecm.compare(collect(A), collect(A))
    assert (result.difference.mean, result.p_value) == (0, 1)
    one_query = 1 / sum(len(gt) for _, gt, _ in A)
    assert_allclose(result.difference.high, stats.t.isf(0.025, 79) * one_query)
    assert (result.per_class["p_adjusted"] == 1).all()
    assert "0 of 8 classes differ" in str(result)


@pytest.mark.parametrize("other_classes", [[0, 1], [0, 2]])
def test_a_single_episode_proves_nothing(other_classes):
    a = collect([([0, 1], [0, 1], [0, 1])])
    result = ecm.compare(a, collect([(other_classes, [0, 1], [1, 0])]))
    assert result.difference.mean == 1
    assert np.isnan([result.difference.low, result.p_value]).all()
    assert result.per_class["p_adjusted"].isna().all()
    assert not result.per_class["significant"].any()
    assert "cannot be tested" in str(result)
    assert "no interval" in str(result)


@pytest.mark.parametrize("paired", [True, False])
def test_zero_variance_is_not_certainty(paired):
    def compare(count, answers):
        a = collect([([0, 1], [0, 1], [0, 1])] * count, range(count))
        ids = range(count) if paired else range(count, 2 * count + 1)
        result = ecm.compare(a, collect([([0, 1], [0, 1], answers)] * len(ids), ids))
        assert result.paired is paired
        return result

    few, many = compare(2, [1, 0]), compare(30, [1, 0])
    assert few.p_value > 0.05 > 1e-6 > many.p_value > 0
    assert not few.per_class["significant"].any()
    assert many.per_class["significant"].all()
    assert compare(2, [0, 1]).p_value == 1


def test_classes_that_only_one_run_saw():
    a = collect(random_episodes(0, 20, [0, 1, 2], way=2), class_names={0: "zero"})
    b = collect(random_episodes(1, 20, [1, 2, 3], way=2), class_names={3: "three"})
    table = ecm.compare(a, b).per_class
    assert table["name"].tolist() == ["zero", "1", "2", "three"]
    assert table["difference"].isna().tolist() == [True, False, False, True]
    assert table["p_adjusted"].isna().tolist() == [True, False, False, True]
    assert "2 had queries in one run only" in words(ecm.compare(a, b))


def test_the_final_checkpoint_beats_the_early_one(omniglot):
    early = collect(ecm.datasets.omniglot_episodes(600, checkpoint="early"))
    result = ecm.compare(omniglot, early)
    assert result.paired
    assert result.difference.low > 0


def test_refusals():
    a = collect(random_episodes(0, 5, way=5), class_names={0: "cat"})
    with pytest.raises(ValueError, match=r"ways \[5\] and b has \[2\]"):
        ecm.compare(a, collect(random_episodes(0, 5, way=2)))
    with pytest.raises(ValueError, match="b has no episodes"):
        ecm.compare(a, ecm.EpisodeAggregator())
    with pytest.raises(TypeError, match="b is a ConfusionMatrix"):
        ecm.compare(a, a.to_matrix())
    with pytest.raises(ValueError, match=r"both 'cat' and 'dog'.*different data"):
        ecm.compare(a, collect(random_episodes(0, 5, way=5), class_names={0: "dog"}))
    with pytest.raises(TypeError, match="some are strings"):
        ecm.compare(a, collect(random_episodes(0, 5, list("abcde"), way=5)))


def test_ways_that_differ_by_more_than_sampling_are_refused():
    five = collect(episodes_of(60))
    for mixed in (
        episodes_of(60, way=20) + episodes_of(1),
        episodes_of(40, seed=1) + episodes_of(30, way=6),
    ):
        with pytest.raises(ValueError, match="accuracy depends on the way"):
            ecm.compare(five, collect(mixed))
    for seed in range(20):  # one sampler of varying ways
        a, b = (collect(random_episodes([seed, run], 40)) for run in range(2))
        assert not ecm.compare(a, b).paired


@pytest.mark.parametrize("size", [None, 114])
def test_runs_with_no_class_in_common_are_refused(size):
    a, b = (
        collect(episodes_of(9, classes=range(n, n + 9)), num_classes=size)
        for n in (0, 9)
    )
    with pytest.raises(ValueError, match="no class in common"):
        ecm.compare(a, b)


def test_metadata_that_differ_are_listed():
    a = collect(A, metadata={"shot": 5, "data": "birds"})
    text = words(
        ecm.compare(a, collect(B, metadata={"shot": 1, "data": "birds", "lr": 2}))
    )
    assert "shot: 5 against 1; lr: none against 2" in text
    assert "birds" not in text


@pytest.mark.parametrize("ids", [range(80), None])
def test_runs_pair_on_the_episodes_in_common(ids):
    result = ecm.compare(collect(A, ids), collect(B[:79], ids))
    assert result == ecm.compare(collect(A[:79]), collect(B[:79]))
    assert "paired t test on the 79 episodes in common" in words(result)
    for text in words(result), result.describe():
        assert "leaves out 1 episode of a" in text


def test_a_small_overlap_does_not_pair():
    assert ecm.compare(
        collect(A[:50], range(50)), collect(B[20:], range(20, 80))
    ).paired
    assert not ecm.compare(
        collect(A[:50], range(50)), collect(B[40:], range(40, 80))
    ).paired


@pytest.mark.parametrize("shuffled", [True, False])
def test_runs_over_the_same_five_classes_pair_only_on_evidence(shuffled):
    def run(seed, ids=None, **options):
        episodes = episodes_of(200, classes=range(5), seed=seed, **options)
        if not shuffled:
            episodes = [(range(5), c[gt], c[pred]) for c, gt, pred in episodes]
        return collect(episodes, ids)

    assert not ecm.compare(run(0), run(1)).paired
    assert not ecm.compare(run(0, range(200)), run(1, range(200, 400))).paired
    early = run(0, checkpoint="early")
    assert ecm.compare(run(0), early).paired is shuffled
    assert ecm.compare(run(0), early, paired=True).paired
    assert not ecm.compare(run(0), early, paired=False).paired
    assert ecm.compare(
        run(0, range(200)), run(0, range(200), checkpoint="early")
    ).paired


def test_a_stated_pairing_must_be_possible_and_names_may_come_from_numpy():
    with pytest.raises(ValueError, match="do not hold the same episodes"):
        ecm.compare(collect(A), collect(OTHERS), paired=True)
    names = tuple(np.array(["new", "old"]))
    assert "new" in str(ecm.compare(collect(A), collect(B), names=names))


def test_the_first_line_says_who_won():
    good, bad = collect(A), collect(OTHERS)
    high, low = (f"{np.mean(accuracies(each)):.2%}" for each in (A, OTHERS))
    verdict = f"new is better than old: {high} against {low} accuracy."
    assert str(ecm.compare(good, bad, names=("new", "old"))).startswith(verdict)
    assert verdict in ecm.compare(bad, good, names=("old", "new"))._repr_html_()
    assert str(ecm.compare(good, good)).startswith(
        "The data cannot tell whether a or b"
    )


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
