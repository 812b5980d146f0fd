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


def equal_trainings(train, count):
    both = train(2 * count)
    return both[:count], both[count:]


def equal_on_small_test_set():
    """Return two equal models on 400 queries of 20 classes, some easy and some hard."""
    ids = np.arange(400)
    gt, odds = ids % 20, new_rng().choice(logit([0.65, 0.95]), len(ids))
    both = ecm.EpisodeAggregator(), ecm.EpisodeAggregator()
    for agg in both:
        agg.add_episode(range(20), gt, answers(gt, 20, odds), query_ids=ids)
    return both


def classes(runs):
    settings = {
        "A test set of 400": equal_on_small_test_set,
        "A fixed split, 3 seeds": partial(equal_trainings, fixed_split, 3),
        "A fixed split, 5 seeds": partial(equal_trainings, fixed_split, 5),
        "Shared episodes, 3 seeds": partial(equal_trainings, shared_episodes, 3),
        "Shared episodes, 5 seeds": partial(equal_trainings, shared_episodes, 5),
    }
    rows = []
    for name, test in settings.items():
        tables = [ecm.compare(*test()).per_class for _ in range(runs)]
        flagged = np.mean([table["significant"].any() for table in tables])
        rows.append([name, f"{flagged:.1%}"])
    print_table(["Equal methods", "A class is flagged"], rows)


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


def main(plan):
    runs = plan.scaled(400)
    classes(runs)
    changes(runs, Population())
