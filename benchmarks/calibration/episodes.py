"""Check the intervals over episodes, on the bundled Omniglot embeddings.

The truth is a reference run of 200,000 episodes, counted here with plain numpy.
Every figure is the mean over independent runs, none of them part of the reference.
"""

import numpy as np
from scipy import stats

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.omniglot import (
    CLASSES,
    QUERIES,
    both_checkpoints,
    collect,
    draw,
)
from benchmarks.simulations.seeds import next_seed
from episodic_cm.datasets import omniglot_episodes
from episodic_cm.results import run_of
from episodic_cm.stats.inference.intervals import rate_interval
from episodic_cm.stats.pairs.confusions import strongest_pairs


def true_rates(episodes, shot, seed):
    """Return the pair rates of a long run; the diagonal is recall."""
    counts, offered = np.zeros((2, CLASSES, CLASSES))
    for classes, gt, pred in omniglot_episodes(episodes, shot=shot, seed=seed):
        np.add.at(counts, (classes[gt], classes[pred]), 1)
        offered[np.ix_(classes, classes)] += QUERIES
    return counts / np.maximum(offered, 1)  # in a small run, some pairs never meet


def wilson(hits, trials):
    """Return the naive 95% intervals, which take queries to be independent."""
    tests = map(stats.binomtest, map(int, hits), map(int, trials))
    return np.transpose([test.proportion_ci(method="wilson") for test in tests])


def coverage(truth, low, high):
    return np.mean((low <= truth) & (truth <= high))


def recall_coverage(agg, truth):
    table = agg.per_class().query("queries > 0")
    recall = truth.diagonal()[table.index]
    naive = wilson(agg.matrix.diagonal()[table.index], table["queries"])
    return (
        coverage(recall, table["recall_low"], table["recall_high"]),
        coverage(recall, *naive),
    )


def confusion_coverage(agg, truth):
    """Compare with the same intervals, less the allowance for picking the top."""
    top, plain = agg.top_confusions(10), strongest_pairs(run_of(agg), 10, 0.05)
    return (
        coverage(truth[top["true"], top["pred"]], top["low"], top["high"]),
        coverage(truth[plain.true, plain.pred], *rate_interval(plain.sums, 0.05)),
    )


def top_20_truth(agg, truth):
    tops = agg.top_confusions(20), agg.to_matrix().top_confusions(20)
    return [truth[top["true"], top["pred"]].mean() for top in tops]


def false_alarm(episodes, paired):
    """Tell whether any class is flagged between two models that are equally good."""
    if paired:  # a coin gives each model one checkpoint's answers, episode by episode
        (classes, gt, final), (_, _, early) = both_checkpoints(episodes)
        coin = np.random.default_rng(next_seed()).random((episodes, 1)) < 0.5
        a = collect(classes, gt, np.where(coin, final, early))
        b = collect(classes, gt, np.where(coin, early, final))
    else:
        a, b = collect(*draw(episodes)), collect(*draw(episodes))
    result = ecm.compare(a, b)
    assert result.paired == paired
    return result.per_class["significant"].any(), naive_alarm(a, b)


def naive_alarm(a, b):
    """Test two proportions of queries for each class, with the same adjustment."""
    hits = np.array([run.matrix.diagonal() for run in (a, b)])
    trials = np.array([run.class_counts for run in (a, b)])
    varied = trials.all(axis=0) & hits.any(axis=0) & (hits < trials).any(axis=0)
    hits, trials = hits[:, varied], trials[:, varied]
    pooled = hits.sum(axis=0) / trials.sum(axis=0)
    error = np.sqrt(pooled * (1 - pooled) * (1 / trials).sum(axis=0))
    p_values = 2 * stats.norm.sf(abs(np.subtract(*hits / trials)) / error)
    return (stats.false_discovery_control(p_values) < 0.05).any()


def widths(episodes):
    final, early = (collect(*run) for run in both_checkpoints(episodes))
    other = collect(*draw(episodes, checkpoint="early"))
    return [ecm.compare(final, b).difference.half_width for b in (early, other)]


def main(plan):
    repeats, seed = plan.scaled(100), next_seed()
    truth = {shot: true_rates(plan.scaled(200_000), shot, seed) for shot in (1, 5)}
    runs = {
        (shot, episodes): [collect(*draw(episodes, shot=shot)) for _ in range(repeats)]
        for shot, episodes in [(1, 600), (1, 2000), (1, 10_000), (5, 600), (5, 2000)]
    }
    rows = []
    for name, measure, form in [
        ("Coverage of recall intervals", recall_coverage, ".1%"),
        ("Coverage of the top 10 confusions", confusion_coverage, ".1%"),
        ("Mean true rate of the top 20", top_20_truth, ".3f"),
    ]:
        for (shot, episodes), aggs in runs.items():
            means = np.mean([measure(agg, truth[shot]) for agg in aggs], axis=0)
            setting = f"{shot}-shot, {episodes:,}"
            rows.append([name, setting, *(format(mean, form) for mean in means)])
    for paired, kind in ((True, "paired"), (False, "unpaired")):
        for episodes in (100, 600):
            alarms = [false_alarm(episodes, paired) for _ in range(3 * repeats)]
            shares = (f"{share:.1%}" for share in np.mean(alarms, axis=0))
            rows.append(
                [f"Runs with a false flag, {kind}", f"1-shot, {episodes}", *shares]
            )
    paired, unpaired = np.mean([widths(600) for _ in range(repeats)], axis=0)
    halves = f"±{paired:.2%}", f"±{unpaired:.2%}"
    rows.append(["Interval of final minus early", "1-shot, 600", *halves])
    print_table(["Measure", "Episodes", "Ours", "Naive"], rows)
    print(f"Paired width / unpaired width: {paired / unpaired:.2f}")
