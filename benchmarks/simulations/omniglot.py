"""Runs of the bundled Omniglot episodes, without sample ids."""

import numpy as np

import episodic_cm as ecm
from benchmarks.simulations.seeds import next_seed
from episodic_cm.datasets import omniglot_episodes

CLASSES, QUERIES = 114, 15


def draw(episodes, **options):
    """Return classes, gt and pred, with one row for each episode."""
    options.setdefault("seed", next_seed())
    columns = zip(*omniglot_episodes(episodes, **options), strict=True)
    return [np.array(column) for column in columns]


def collect(classes, gt, pred):
    agg = ecm.EpisodeAggregator(CLASSES)
    agg.add_episodes(classes, gt, pred)
    return agg


def both_checkpoints(episodes):
    seed = next_seed()
    return (draw(episodes, seed=seed, checkpoint=name) for name in ("final", "early"))
