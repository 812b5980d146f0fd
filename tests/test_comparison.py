import numpy as np
import pytest
from helpers import collect, random_episodes
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm

A = random_episodes(0, 80, range(8), skill=0.8)
OTHERS = random_episodes(1, 50, range(8), skill=0.5)
rng = np.random.default_rng(2)
B = [(c, gt, np.where(rng.random(len(gt)) < 0.2, 0, pred)) for c, gt, pred in A]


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
    rates, variances, sizes = [], [], []
    for n, x in queries_and_hits(A, i), queries_and_hits(OTHERS, i):
        p = x.sum() / n.sum()
        variances.append(max(clustered(n, x), n.sum() * p * (1 - p)) / n.sum() ** 2)
        rates.append(p)
        sizes.append(len(n))
    spread = sum(v**2 / (m - 1) for v, m in zip(variances, sizes, strict=True))
    return rates[0] - rates[1], sum(variances), sum(variances) ** 2 / spread


@pytest.mark.parametrize("paired", [True, False])
def test_formulas(paired):
    other = B if paired else OTHERS
    result = ecm.compare(collect(A), collect(other), confidence=0.9)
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
    assert (result.difference.mean, result.difference.high, result.p_value) == (0, 0, 1)
    assert (result.per_class["p_adjusted"] == 1).all()
    assert "0 of 8 classes differ" in str(result)


@pytest.mark.parametrize("other_classes", [[0, 1], [0, 2]])
def test_a_single_episode_proves_nothing(other_classes):
    a = collect([([0, 1], [0, 1], [0, 1])])
    result = ecm.compare(a, collect([(other_classes, [0, 1], [1, 0])]))
    assert (result.difference.mean, result.p_value) == (1, 1)
    assert np.isnan(result.difference.low)
    assert (result.per_class["p_adjusted"] == 1).all()
    assert "no interval" in str(result)


@pytest.mark.parametrize("extra", [0, 1], ids=["paired", "unpaired"])
def test_zero_variance_is_not_certainty(extra):
    right, wrong = ([0, 1], [0, 1], [0, 1]), ([0, 1], [0, 1], [1, 0])
    few = ecm.compare(collect([right] * 2), collect([wrong] * (2 + extra)))
    many = ecm.compare(collect([right] * 30), collect([wrong] * (30 + extra)))
    assert few.p_value > 0.05 > 1e-6 > many.p_value > 0
    assert not few.per_class["significant"].any()
    assert many.per_class["significant"].all()
    assert (
        ecm.compare(collect([right] * 2), collect([right] * (2 + extra))).p_value == 1
    )


def test_classes_that_only_one_run_saw():
    a = collect(random_episodes(0, 20, [0, 1, 2], way=2), class_names={0: "zero"})
    b = collect(random_episodes(1, 20, [1, 2, 3], way=2), class_names={3: "three"})
    table = ecm.compare(a, b).per_class
    assert table["name"].tolist() == ["zero", "1", "2", "three"]
    assert table["difference"].isna().tolist() == [True, False, False, True]
    assert table.loc[[0, 3], "p_adjusted"].tolist() == [1, 1]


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
    with pytest.raises(ValueError, match="both 'cat' and 'dog'"):
        ecm.compare(a, collect(random_episodes(0, 5, way=5), class_names={0: "dog"}))
    with pytest.raises(TypeError, match="some are strings"):
        ecm.compare(a, collect(random_episodes(0, 5, list("abcde"), way=5)))
