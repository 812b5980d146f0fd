"""Check long runs for new samples, tests over trainings, and runs near 100%."""

from functools import partial

import numpy as np
from calibrate_samples import WAY, Population, evaluate, new_rng, seeds, summary
from scipy.special import expit, logit
from workload import episodes, print_table

import episodic_cm as ecm


def long_runs(runs):
    """Check runs so long that the jackknife reads only a sample of their episodes."""
    population, counts, exposure = Population(), 0, 0
    for _ in range(300):
        agg = evaluate(population.draw(100)[0], [(2000, WAY, 1, 5)], next(seeds))
        counts, exposure = counts + agg.matrix, exposure + agg.exposure
    rates, accuracy = counts / exposure, counts.trace() / counts.sum()

    def trial(count, samples):
        agg = evaluate(population.draw(samples)[0], [(count, WAY, 1, 5)], next(seeds))
        return [covered(agg, over) for over in ("samples", "episodes")]

    def covered(agg, over):
        mean, table = agg.episode_accuracy(over=over), agg.per_class(over=over)
        top = agg.top_confusions(over=over)
        figures = [
            (mean.low, accuracy, mean.high),
            (table["recall_low"], rates.diagonal(), table["recall_high"]),
            (top["low"], rates[top["true"], top["pred"]], top["high"]),
        ]
        return [np.mean((low <= true) & (true <= high)) for low, true, high in figures]

    rows = [
        summary(
            f"{count:,} of {samples} samples a class",
            partial(trial, count, samples),
            runs,
        )
        for count, samples in [(10_000, 30), (50_000, 100)]
    ]
    print_table(["Episodes", "Accuracy", "Recall", "Top ten confusions"], rows)


def answers(gt, way, odds):
    """Return labels that are right at some log odds."""
    rng = new_rng()
    wrong = (gt + rng.integers(1, way, gt.shape)) % way
    return np.where(rng.random(gt.shape) < expit(odds), gt, wrong)


def fixed_split(count):
    """Return trainings of one method, on 100 classes of 30 images."""
    rng, gt = new_rng(), np.arange(100).repeat(30)
    odds, runs = rng.normal(2, 1, 100)[gt] + rng.normal(0, 2, len(gt)), []
    for _ in range(count):
        runs.append(agg := ecm.EpisodeAggregator())
        luck = rng.normal(0, 0.1) + rng.normal(0, 0.3, 100)[gt]
        agg.add_episode(range(100), gt, answers(gt, 100, odds + luck))
    return runs


def shared_episodes(count):
    """Return trainings of one method, on the same 600 episodes of 100 classes."""
    rng, (classes, gt, _) = new_rng(), episodes(100, 600, seed=next(seeds))
    true, runs = np.take_along_axis(classes, gt, 1), []
    odds = rng.normal(2, 1, 100)[true] + rng.normal(0, 1, (600, 1))
    for _ in range(count):
        runs.append(agg := ecm.EpisodeAggregator())
        luck = rng.normal(0, 0.1) + rng.normal(0, 0.3, 100)[true]
        agg.add_episodes(classes, gt, answers(gt, WAY, odds + luck))
    return runs


def trainings(runs):
    rows = []
    for name, train in (
        ("A fixed split", fixed_split),
        ("Shared episodes", shared_episodes),
    ):
        for count in 3, 5:
            flags = []
            for _ in range(runs):
                both = train(2 * count)
                result = ecm.compare(both[:count], both[count:])
                flags.append(
                    [result.per_class["significant"].any(), result.p_value < 0.05]
                )
            rows.append(
                [f"{name}, {count} seeds", *(f"{f:.1%}" for f in np.mean(flags, 0))]
            )
    print_table(["Equal methods", "A class is flagged", "Accuracy is flagged"], rows)


def near_the_ceiling(runs):
    gt, rows = np.repeat([0, 1], 15), []
    for accuracy in 0.98, 0.99, 0.995:
        rows.append([f"{accuracy:.1%}"])
        for count in 10, 20, 100, 600:
            holds = []
            for _ in range(runs):
                # Most episodes are easy, and a few have many errors.
                skill = new_rng().beta(6 * accuracy, 6 * (1 - accuracy), (count, 1))
                pred = answers(np.tile(gt, (count, 1)), 2, logit(skill))
                agg = ecm.EpisodeAggregator()
                agg.add_episodes([[0, 1]] * count, gt, pred)
                found = agg.episode_accuracy()
                holds.append(found.low <= accuracy <= found.high)
            rows[-1].append(f"{np.mean(holds):.1%}")
    print_table(["True accuracy", "10 episodes", "20", "100", "600"], rows)


def one_test_set(runs):
    gt, ids, rows = np.arange(400) % 20, np.arange(400), []
    for _ in range(runs):
        odds, both = new_rng().choice(logit([0.65, 0.95]), 400), []
        for _ in range(2):
            both.append(agg := ecm.EpisodeAggregator())
            agg.add_episode(range(20), gt, answers(gt, 20, odds), query_ids=ids)
        found, result = agg.episode_accuracy(), ecm.compare(*both)
        flags = result.p_value < 0.05, result.per_class["significant"].any()
        rows.append([found.low <= 0.8 <= found.high, *flags])
    shares = [f"{share:.1%}" for share in np.mean(rows, axis=0)]
    header = ["Accuracy covers", "Accuracy is flagged", "A class is flagged"]
    print_table(["One test set", *header], [["400 queries, 20 classes", *shares]])


def main(runs):
    for part in trainings, near_the_ceiling, one_test_set, long_runs:
        part(4 * runs)  # each run gives one yes or no
