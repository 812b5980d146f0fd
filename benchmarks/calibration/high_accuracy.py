"""Check the interval of an accuracy near 100%."""

import numpy as np
from scipy.special import logit

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import answers
from benchmarks.simulations.seeds import new_rng


def main(plan):
    runs = plan.scaled(400)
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
