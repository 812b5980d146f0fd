"""Check that equal models are seldom told apart, by a class or by a changed pair."""

from functools import partial

import numpy as np
from scipy.special import logit

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import WAY, Population, evaluate
from benchmarks.simulations.omniglot import both_checkpoints, collect, draw
from benchmarks.simulations.random_episodes import answers, episodes
from benchmarks.simulations.seeds import new_rng, next_seed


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
    rng, (classes, gt, _) = new_rng(), episodes(100, 600, seed=next_seed())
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


def equal_on_omniglot(episodes, paired):
    if not paired:
        return collect(*draw(episodes)), collect(*draw(episodes))
    # A coin gives each model one checkpoint's answers, episode by episode.
    (classes, gt, final), (_, _, early) = both_checkpoints(episodes)
    coin = new_rng().random((episodes, 1)) < 0.5
    return [collect(classes, gt, np.where(c, final, early)) for c in (coin, ~coin)]


def equal_on_population(population, paired):
    first, second, _ = population.draw(50)
    seed, protocol = next_seed(), [(600, WAY, 1, 5)]
    other_seed = seed if paired else next_seed()
    return evaluate(first, protocol, seed), evaluate(second, protocol, other_seed)


def equal_on_test_set(population, trainings):
    gt, sides = np.arange(20).repeat(100), ([], [])
    for side, features in zip(sides, population.draw(100), strict=False):
        for _ in range(trainings):
            centres = population.centres + new_rng().normal(
                0, 0.05 * (trainings > 1), (20, 1, 8)
            )
            distances = np.square(features.reshape(len(gt), -1) - centres).sum(axis=2)
            side.append(agg := ecm.EpisodeAggregator(20))
            agg.add_queries(gt, -distances.T, query_ids=np.arange(len(gt)))
    return sides


def changes(runs, population):
    settings = {
        "Omniglot, 3,000 episodes, paired": partial(equal_on_omniglot, 3000, True),
        "Omniglot, 3,000 episodes, unpaired": partial(equal_on_omniglot, 3000, False),
        "Simulated, with ids, paired": partial(equal_on_population, population, True),
        "Simulated, with ids, unpaired": partial(
            equal_on_population, population, False
        ),
        "A test set of 2,000": partial(equal_on_test_set, population, 1),
        "The same, with 3 trainings": partial(equal_on_test_set, population, 3),
    }
    rows = []
    for name, test in settings.items():
        tables = [ecm.compare(*test()).top_changes(10**6) for _ in range(runs)]
        marked = np.mean([table["significant"].any() for table in tables])
        rows.append([name, f"{marked:.1%}"])
    print_table(["Equal models", "A pair is marked"], rows)


def main(runs):
    runs *= 4  # each run gives one yes or no
    trainings(runs)
    one_test_set(runs)
    changes(runs, Population())
