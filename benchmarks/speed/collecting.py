"""Time collecting against the usual ways to do it. Every result is checked too."""

from functools import partial

import numpy as np
import sklearn
import torch
import torcheval.metrics
import torchmetrics
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes
from benchmarks.speed.timing import race

EPISODES = 10_000
SLOW_EPISODES = 200  # for contenders that take milliseconds for each
ROUNDS = 9


def ours(size, stream):
    agg = ecm.EpisodeAggregator(size)
    for classes, gt, pred in stream:
        agg.add_episode(classes, gt, pred)
    return agg.matrix


def ours_batched(size, classes, gt, pred):
    agg = ecm.EpisodeAggregator(size)
    agg.add_episodes(classes, gt, pred)
    return agg.matrix


def recipe(size, stream):
    total = np.zeros((size, size), np.int64)
    for classes, gt, pred in stream:
        total += confusion_matrix(classes[gt], classes[pred], labels=range(size))
    return total


def add_at(size, stream):
    total = np.zeros((size, size), np.int64)
    for classes, gt, pred in stream:
        np.add.at(total, (classes[gt], classes[pred]), 1)
    return total


def bincount(size, classes, gt, pred):
    true, called = (np.take_along_axis(classes, labels, 1) for labels in (gt, pred))
    cells = (true * size + called).ravel()
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def torch_metric(metric_type, size, stream):
    metric = metric_type(num_classes=size)
    for classes, gt, pred in stream:
        metric.update(classes[pred], classes[gt])
    return metric.compute().numpy()


def microseconds(size):
    """Return each contender's time for one episode, the final read included."""
    batch = episodes(size, EPISODES)
    arrays = list(zip(*batch, strict=True))
    tensors = list(zip(*map(torch.from_numpy, batch), strict=True))
    metrics = torchmetrics.classification.MulticlassConfusionMatrix
    evals = torcheval.metrics.MulticlassConfusionMatrix
    fast = {
        "add_episode": partial(ours, size, arrays),
        "add_episode, torch inputs": partial(ours, size, tensors),
        "add_episodes": partial(ours_batched, size, *batch),
        "np.add.at": partial(add_at, size, arrays),
        "np.bincount": partial(bincount, size, *batch),
    }
    slow = {
        "scikit-learn": partial(recipe, size, arrays[:SLOW_EPISODES]),
        "torchmetrics": partial(torch_metric, metrics, size, tensors[:SLOW_EPISODES]),
        "torcheval": partial(torch_metric, evals, size, tensors[:SLOW_EPISODES]),
    }
    seconds, results = race(fast | slow, ROUNDS)
    counts = dict.fromkeys(fast, EPISODES) | dict.fromkeys(slow, SLOW_EPISODES)
    for name, matrix in results.items():
        np.testing.assert_array_equal(
            matrix, add_at(size, arrays[: counts[name]]), name
        )
    return {name: 1e6 * seconds[name] / counts[name] for name in seconds}


def many_classes():
    """Time `add_episode` alone, where an N x N matrix would take 80 GB."""

    def collect(fresh, stream):
        agg = fresh.pop()
        for episode in stream:
            agg.add_episode(*episode)

    contenders = {}
    for size in (20, 100_000):
        fresh = [ecm.EpisodeAggregator(size) for _ in range(ROUNDS)]
        stream = list(zip(*episodes(size, EPISODES), strict=True))
        contenders[size] = partial(collect, fresh, stream)
    seconds, _ = race(contenders, ROUNDS)
    print(
        f"add_episode at N = 100,000: {seconds[100_000] / seconds[20]:.2f} times N = 20"
    )


def main():
    torch.set_num_threads(1)
    print_versions(np, sklearn, torch, torchmetrics, torcheval)
    sizes = 20, 351, 1623
    times = [microseconds(size) for size in sizes]
    columns = [f"N = {size:,}" for size in sizes]
    rows = [[name, *(f"{t[name]:.2f}" for t in times)] for name in times[0]]
    print_table(["µs an episode", *columns], rows)
    ratios = [
        ("scikit-learn", "add_episode"),
        ("torchmetrics", "add_episode, torch inputs"),
        ("torcheval", "add_episode, torch inputs"),
        ("add_episode", "np.add.at"),
        ("add_episodes", "np.bincount"),
    ]
    rows = [[f"{a} / {b}", *(f"{t[a] / t[b]:.1f}" for t in times)] for a, b in ratios]
    print_table(["Ratio of times", *columns], rows)
    many_classes()


if __name__ == "__main__":
    main()
