"""Check the metrics other than the accuracy, where no class is rare.

The truth of a metric is its value on the summed counts of a very long test.
"""

from functools import partial

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations import designs
from benchmarks.simulations.embeddings import (
    Population,
    on_omniglot,
    on_population,
    on_test_set,
)
from benchmarks.simulations.seeds import next_seed

METRICS = "macro_f1", "macro_precision", "macro_iou", "harmonic_group_recall"


def grouped(runs):
    for agg in runs:
        size = len(agg.class_ids)
        agg.class_groups = ["novel" if c < size // 4 else "base" for c in range(size)]
    return runs


def simulated(design):
    return [side[0] for side in designs.simulate(design, next_seed())]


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


def main(plan):
    runs = plan.scaled(400)
    checkpoints = [ecm.datasets.load_omniglot(c).embeddings for c in ("final", "early")]
    population = Population()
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
