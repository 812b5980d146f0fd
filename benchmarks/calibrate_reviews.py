"""Check the answers to a reviewer: other metrics, the length of a test, and changes.

The truth of a metric is its value on the summed counts of a very long test.
"""

from functools import partial

import designs
import numpy as np
from calibrate_episodes import both_checkpoints, collect, draw
from calibrate_samples import WAY, Population, evaluate, new_rng, seeds
from workload import print_table

import episodic_cm as ecm

METRICS = "macro_f1", "macro_precision", "macro_iou", "harmonic_group_recall"


def grouped(runs):
    for agg in runs:
        size = len(agg.class_ids)
        agg.class_groups = ["novel" if c < size // 4 else "base" for c in range(size)]
    return runs


def on_omniglot(checkpoints, episodes, shot=1):
    seed, protocol = next(seeds), [(episodes, WAY, shot, 15)]
    return [evaluate(each, protocol, seed) for each in checkpoints]


def on_population(population, episodes):
    good, _, worse = population.draw(50)
    seed = next(seeds)
    return [evaluate(each, [(episodes, WAY, 1, 5)], seed) for each in (good, worse)]


def on_test_set(population, size):
    """Test two nearest-centre models, on classes that are up to five times rarer."""
    good, _, worse = population.draw(size // 4)
    shares = np.linspace(1, 5, 20) / 60
    gt = new_rng().choice(20, size, p=shares)
    place = np.cumsum(gt[:, None] == np.arange(20), axis=0)[np.arange(size), gt]
    runs = [ecm.EpisodeAggregator(20) for _ in range(2)]
    for agg, features in zip(runs, (good, worse), strict=True):
        distances = np.square(features[gt, place] - population.centres).sum(axis=2)
        agg.add_queries(gt, -distances.T, query_ids=np.arange(size))
    return runs


def simulated(design):
    return [side[0] for side in designs.simulate(design, next(seeds))]


def coverage(test, over, runs):
    """Return how often the intervals of each metric, and of its difference, hold."""
    totals, ends = [0, 0], []
    for _ in range(runs):
        a, b = grouped(test())
        totals = [totals[0] + a.matrix, totals[1] + b.matrix]
        found = [
            (
                a.estimate(m, over=over),
                ecm.compare(a, b, metric=m, over=over).difference,
            )
            for m in METRICS
        ]
        ends.append([[(each.low, each.high) for each in both] for both in found])
    first, second = (
        ecm.ConfusionMatrix(total, class_groups=a.class_groups).metrics()
        for total in totals
    )
    truth = np.array([[first[m], first[m] - second[m]] for m in METRICS])
    low, high = np.moveaxis(ends, -1, 0)
    holds, given = ((low <= truth) & (truth <= high)).sum(0), np.isfinite(low).sum(0)
    return [
        " / ".join(
            f"{h / g:.1%}" if g > runs / 2 else "none"
            for h, g in zip(*each, strict=True)
        )
        for each in zip(holds, given, strict=True)
    ]


def metrics(runs, checkpoints, population):
    with_subjects = designs.Design("batches", "queries", subjects=60)
    settings = {
        "Omniglot, 1-shot, 700": (partial(on_omniglot, checkpoints, 700), "episodes"),
        "Omniglot, 1-shot, 2,000": (
            partial(on_omniglot, checkpoints, 2000),
            "episodes",
        ),
        "Omniglot, 5-shot, 700": (
            partial(on_omniglot, checkpoints, 700, 5),
            "episodes",
        ),
        "Simulated, 120, over samples": (
            partial(on_population, population, 120),
            "samples",
        ),
        "Simulated, 600, over samples": (
            partial(on_population, population, 600),
            "samples",
        ),
        "A test set of 600": (partial(on_test_set, population, 600), None),
        "A test set of 4,000": (partial(on_test_set, population, 4000), None),
        "A test set of 60 subjects": (partial(simulated, with_subjects), None),
    }
    rows = [[name, *coverage(*each, runs)] for name, each in settings.items()]
    print_table(["Metric / its difference", *METRICS], rows)


def lengths(runs, checkpoints, population):
    """Run a pilot, and then a new test of the length that it names."""
    tests = {
        "Omniglot, over episodes": (partial(on_omniglot, checkpoints), 600, "episodes"),
        "Simulated, over samples": (partial(on_population, population), 600, "samples"),
        "A test set": (partial(on_test_set, population), 1000, None),
    }
    rows = []
    for name, (test, pilot, over) in tests.items():
        pairs = [test(5 * pilot) for _ in range(runs // 8)]
        gap = np.mean(
            [a.metrics()["accuracy"] - b.metrics()["accuracy"] for a, b in pairs]
        )
        wish = 0.8 * test(pilot)[0].episode_accuracy().half_width
        ratios, found = [], []
        for _ in range(runs):
            a, b = test(pilot)
            longer, _ = test(a.episodes_for(half_width=wish))
            ratios.append(longer.episode_accuracy().half_width / wish)
            needed = ecm.compare(a, b, over=over).episodes_for(gap=gap)
            found.append(ecm.compare(*test(needed), over=over).p_value < 0.05)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        near = f"{np.mean(abs(np.array(ratios) - 1) <= 0.2):.1%}"
        rows.append([name, spread, near, f"{100 * gap:.2f}", f"{np.mean(found):.1%}"])
    print_table(
        ["Pilot", "Half-width / wish", "Within 20%", "True gap, points", "Found"], rows
    )


def equal_on_omniglot(episodes, paired):
    if not paired:
        return collect(*draw(episodes)), collect(*draw(episodes))
    # A coin gives each model one checkpoint's answers, episode by episode.
    (classes, gt, final), (_, _, early) = both_checkpoints(episodes)
    coin = new_rng().random((episodes, 1)) < 0.5
    return [collect(classes, gt, np.where(c, final, early)) for c in (coin, ~coin)]


def equal_on_population(population, paired):
    first, second, _ = population.draw(50)
    seed, protocol = next(seeds), [(600, WAY, 1, 5)]
    other_seed = seed if paired else next(seeds)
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
    checkpoints = [ecm.datasets.load_omniglot(c).embeddings for c in ("final", "early")]
    population = Population()
    metrics(runs, checkpoints, population)
    lengths(runs, checkpoints, population)
    changes(runs, population)
