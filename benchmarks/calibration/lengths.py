"""Check the lengths that `episodes_for` names: a pilot, and then a test so long."""

from functools import partial

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import (
    Population,
    on_omniglot,
    on_population,
    on_test_set,
)


def main(plan):
    runs = plan.scaled(400)
    checkpoints = [ecm.datasets.load_omniglot(c).embeddings for c in ("final", "early")]
    population = Population()
    tests = {
        "Omniglot, over episodes": (partial(on_omniglot, checkpoints), 600, "episodes"),
        "Simulated, over samples": (partial(on_population, population), 600, "samples"),
        "A test set": (partial(on_test_set, population), 1000, None),
    }
    rows = []
    for name, (test, pilot, over) in tests.items():
        pairs = [test(5 * pilot) for _ in range(plan.scaled(50))]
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
