"""Check the intervals over samples and over classes.

A simulated population has a known truth. Omniglot has none, so there two disjoint
halves are tested, and their intervals together must cover their difference.
"""

from functools import partial

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import (
    WAY,
    Population,
    evaluate,
    nearest_prototype,
    soft_k_means,
)
from benchmarks.simulations.seeds import new_rng, next_seed


def on_population(population, truth, samples, protocols, model):
    """Return, for each kind of interval: what it covered, and any false flag."""
    accuracy, gain, recall = truth
    features, seed = population.draw(samples), next_seed()
    a, equal, worse = (evaluate(each, protocols, seed, model) for each in features)
    rows = []
    for over in "samples", "episodes":
        mean, table = a.episode_accuracy(over=over), a.per_class(over=over)
        difference = ecm.compare(a, worse, over=over).difference
        rows.append(
            [
                mean.low <= accuracy <= mean.high,
                difference.low <= gain <= difference.high,
                np.mean(
                    (table["recall_low"] <= recall) & (recall <= table["recall_high"])
                ),
                ecm.compare(a, equal, over=over).per_class["significant"].any(),
            ]
        )
    return rows


def on_halves(checkpoints, protocols, model):
    """Return the same for one model on two halves of Omniglot's drawings."""
    size, drawings, _ = checkpoints[0].shape
    order = new_rng().random((size, drawings, 1)).argsort(axis=1)
    halves = []
    for half in np.split(order, 2, axis=1):
        seed = next_seed()
        features = (np.take_along_axis(each, half, axis=1) for each in checkpoints)
        halves.append([evaluate(each, protocols, seed, model) for each in features])
    (a, _), (b, _) = halves
    rows = []
    for over in "samples", "episodes":
        tables = [run.per_class(over=over) for run in (a, b)]
        recalls = [
            t[["recall_low", "recall", "recall_high"]].to_numpy().T for t in tables
        ]
        rows.append(
            [
                agree(*(ends(run.episode_accuracy(over=over)) for run in (a, b))),
                agree(
                    *(ends(ecm.compare(*half, over=over).difference) for half in halves)
                ),
                agree(*recalls).mean(),
                ecm.compare(a, b, over=over).per_class["significant"].any(),
            ]
        )
    return rows


def on_half_the_classes(checkpoints, protocols):
    """Return whether the intervals of two halves of the classes agree."""
    halves = []
    for half in np.split(new_rng().permutation(len(checkpoints[0])), 2):
        seed = next_seed()
        halves.append([evaluate(each[half], protocols, seed) for each in checkpoints])
    return [
        [
            agree(*(ends(final.episode_accuracy(over=over)) for final, _ in halves)),
            agree(*(ends(ecm.compare(*half, over=over).difference) for half in halves)),
        ]
        for over in ("classes", "episodes")
    ]


def ends(estimate):
    return estimate.low, estimate.mean, estimate.high


def agree(first, second):
    """Tell whether Newcombe's interval for the difference of two figures holds zero."""
    (low_a, a, high_a), (low_b, b, high_b) = first, second
    below, above = np.hypot(a - low_a, high_b - b), np.hypot(high_a - a, b - low_b)
    return (a - b <= below) & (b - a <= above)


def summary(name, trial, runs):
    ours, over_episodes = np.mean([trial() for _ in range(runs)], axis=0)
    return [
        name,
        *(f"{a:.1%} ({b:.0%})" for a, b in zip(ours, over_episodes, strict=True)),
    ]


def main(plan):
    runs = plan.scaled(400)
    both = [ecm.datasets.load_omniglot(name).embeddings for name in ("final", "early")]
    one_shot, five_shot = [(600, WAY, 1, 5)], [(600, WAY, 5, 5)]
    mixed = [(300, 3, 1, 8), (200, 5, 3, 2), (100, 10, 5, 4)]
    settings = [
        ("1-shot", one_shot, nearest_prototype),
        ("1-shot, 3,000 episodes", [(3000, WAY, 1, 5)], nearest_prototype),
        ("5-shot", five_shot, nearest_prototype),
        ("mixed", mixed, nearest_prototype),
        ("1-shot, transductive", one_shot, soft_k_means),
    ]
    rows, population = [], Population()
    for name, protocols, model in settings:
        trial = partial(on_halves, both, protocols, model)
        rows.append(summary(f"Omniglot, {name}", trial, runs))
    for name, protocols, model in settings:
        truth = population.truth(protocols, model, plan.scaled(300))
        trial = partial(on_population, population, truth, 50, protocols, model)
        rows.append(summary(f"Simulated, {name}", trial, runs))
    columns = ["Accuracy", "Difference", "Recall", "Runs with a false flag"]
    print_table(["Over samples (over episodes)", *columns], rows)

    rows = [
        summary(
            f"Omniglot, {name}", partial(on_half_the_classes, both, protocols), runs
        )
        for name, protocols in [("1-shot", one_shot), ("mixed", mixed)]
    ]
    print_table(["Over classes (over episodes)", *columns[:2]], rows)
