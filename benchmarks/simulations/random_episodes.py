"""Episodes whose answers are right at a fixed rate, quick to draw at any size."""

import numpy as np
from scipy.special import expit

import episodic_cm as ecm
from benchmarks.simulations.seeds import new_rng

WAY, QUERIES = 5, 15


def episodes(num_classes, count, accuracy=0.8, seed=0, way=WAY, queries=QUERIES):
    """Return classes (count, way), and gt and pred (count, way * queries)."""
    rng = np.random.default_rng(seed)
    if way**2 > num_classes:
        draws = [rng.choice(num_classes, way, replace=False) for _ in range(count)]
        classes = np.array(draws)
    else:
        classes = rng.integers(num_classes, size=(count, way))
    while (repeats := (np.diff(np.sort(classes)) == 0).any(axis=1)).any():
        classes[repeats] = rng.integers(num_classes, size=(repeats.sum(), way))
    gt = np.tile(np.repeat(np.arange(way), queries), (count, 1))
    wrong = (gt + rng.integers(1, way, size=gt.shape)) % way
    return classes, gt, np.where(rng.random(gt.shape) < accuracy, gt, wrong)


def collected(num_classes, count, **options):
    """Return an aggregator of such episodes."""
    agg = ecm.EpisodeAggregator(num_classes)
    agg.add_episodes(*episodes(num_classes, count, **options))
    return agg


def sample_ids(classes, each, shot=1, seed=0, queries=QUERIES):
    """Return the id arguments for `episodes`, from `each` samples a class."""
    rng, drawn = np.random.default_rng(seed), shot + queries
    # Evenly spaced from a random start, so that an episode has no sample twice.
    steps = rng.integers(1, each // drawn + 1, size=(*classes.shape, 1))
    starts = rng.integers(each, size=steps.shape)
    ids = each * classes[..., None] + (starts + steps * np.arange(drawn)) % each
    labels = np.repeat(np.arange(classes.shape[1]), shot)
    return {
        "query_ids": ids[..., shot:].reshape(len(ids), -1),
        "support_ids": ids[..., :shot].reshape(len(ids), -1),
        "support_labels": np.tile(labels, (len(ids), 1)),
    }


def answers(gt, way, odds):
    """Return labels that are right at some log odds."""
    rng = new_rng()
    wrong = (gt + rng.integers(1, way, gt.shape)) % way
    return np.where(rng.random(gt.shape) < expit(odds), gt, wrong)
