"""Time a whole benchmark on cached features, and a test set in batches.

The first runs from sampling to the accuracy, against easyfsl's `evaluate` with its own
sampler and `PrototypicalNetworks`. The second is against torchmetrics and torcheval.
"""

from functools import partial

import numpy as np
import torch
import torcheval.metrics
import torchmetrics
from torch.utils.data import DataLoader, TensorDataset

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import QUERIES, WAY
from benchmarks.speed.sampler import easyfsl_sampler
from benchmarks.speed.timing import race

BATCH_VALUES = 2**19  # of the queries' features; more would leave the processor's cache


def cached_features(size, each, width):
    rng = np.random.default_rng(0)
    labels = np.arange(size).repeat(each)
    centres = rng.normal(size=(size, width)) * 1.5 / width**0.25
    features = centres[labels] + rng.normal(size=(len(labels), width))
    return torch.tensor(features, dtype=torch.float32), labels


def ours(x, labels, shot, episodes, batch):
    sampler = ecm.EpisodeSampler(labels, way=WAY, shot=shot, episodes=episodes)
    agg = ecm.EpisodeAggregator()
    for tasks in sampler.batches(batch) if batch else sampler:
        prototypes = x[tasks.support_ids].unflatten(-2, (WAY, shot)).mean(-2)
        agg.add(tasks, -torch.cdist(x[tasks.query_ids], prototypes))
    return agg.episode_accuracy().mean


def easyfsl(x, labels, shot, episodes):
    sampler = easyfsl_sampler(labels, shot, QUERIES, episodes)
    from easyfsl.methods.prototypical_networks import PrototypicalNetworks
    from easyfsl.utils import evaluate

    data = TensorDataset(x, torch.from_numpy(labels))
    collate = sampler.episodic_collate_fn
    loader = DataLoader(data, batch_sampler=sampler, collate_fn=collate)
    return evaluate(PrototypicalNetworks(), loader, device="cpu", use_tqdm=False)


def benchmark(size, each, width, shot, episodes):
    job = *cached_features(size, each, width), shot, episodes
    contenders = {
        "batches": partial(ours, *job, BATCH_VALUES // (WAY * QUERIES * width)),
        "loop": partial(ours, *job, None),
        "easyfsl": partial(easyfsl, *job),
    }
    seconds, accuracy = race(contenders, 3)
    assert abs(accuracy["batches"] - accuracy["loop"]) < 1e-4  # ties may round apart
    assert abs(accuracy["batches"] - accuracy["easyfsl"]) < 0.02
    ratios = (f"{seconds['easyfsl'] / seconds[n]:.1f}" for n in ("batches", "loop"))
    return [f"{size} × {each}, {width}", shot, f"{episodes:,}", *ratios]


def our_test_set(size, stream):
    agg = ecm.EpisodeAggregator(size)
    for gt, pred in stream:
        agg.add_queries(gt, pred)
    return agg.matrix


def peer_test_set(metric_type, size, stream):
    metric = metric_type(num_classes=size)
    for gt, pred in stream:
        metric.update(pred, gt)
    return metric.compute().numpy()


def test_set(size, queries, as_scores):
    gt = torch.randint(size, (queries,))
    scores = torch.randn(queries, size)
    pred = scores if as_scores else scores.argmax(1)
    job = size, list(zip(gt.split(64), pred.split(64), strict=True))
    peers = torchmetrics.classification, torcheval.metrics
    contenders = {"ours": partial(our_test_set, *job)}
    for peer in peers:
        contenders[peer] = partial(peer_test_set, peer.MulticlassConfusionMatrix, *job)
    seconds, matrices = race(contenders, 3)
    for peer in peers:
        np.testing.assert_array_equal(matrices["ours"], matrices[peer])
    ratios = (f"{seconds[peer] / seconds['ours']:.1f}" for peer in peers)
    return [f"{size:,}", f"{queries:,}", "scores" if as_scores else "labels", *ratios]


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    header = ["Classes × samples, features", "Shot", "Episodes"]
    rows = [
        benchmark(*setting, episodes)
        for setting in [(20, 600, 64, 1), (50, 60, 128, 5), (20, 600, 640, 1)]
        for episodes in (600, 6000)
    ]
    print_table([*header, "easyfsl / batches", "easyfsl / a loop"], rows)
    rows = [
        test_set(*setting, as_scores)
        for setting in [(10, 10_000), (1000, 5000), (1000, 50_000)]
        for as_scores in (False, True)
    ]
    header = ["Classes", "Queries", "pred", "torchmetrics / ours", "torcheval / ours"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
