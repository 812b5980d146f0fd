"""Measure what recording adds to a step on a CUDA device, beside torchmetrics.

Each loop begins with a call that is not timed, since a run's first scores are copied
whole. `--device cpu` only tries this script out.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torchmetrics
from torch import nn

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions


class Task(NamedTuple):
    """One step of a test loop."""

    predict: Callable[[], torch.Tensor]  # scores have their classes last
    gt: torch.Tensor
    classes: torch.Tensor | None  # of an episode or a meta-batch; None for a test set
    num_classes: int = 21


def conv4():
    layers = []
    for channels in 3, 64, 64, 64:
        # Untrained, it needs each batch's own statistics, or its features collapse.
        norm = nn.BatchNorm2d(64, track_running_stats=False)
        layers += [nn.Conv2d(channels, 64, 3, padding=1), norm]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers).eval()


def episode():
    """Return a 5-way 1-shot prototypical network on 84 x 84 images."""
    network, images = conv4(), torch.rand(80, 3, 84, 84)

    def predict():
        features = network(images).flatten(1)
        return -torch.cdist(features[5:], features[:5])

    return Task(predict, torch.arange(75) // 15, torch.tensor([3, 17, 8, 0, 11]))


def masks(count, shape, way, *, as_scores):
    """Return the same network, with a class for each pixel of some images."""
    network, images = conv4(), torch.rand(count, 3, *shape)

    def predict():
        logits = nn.functional.interpolate(
            network(images)[:, :way], shape, mode="bilinear"
        )
        logits = logits.flatten(2).transpose(1, 2).squeeze(0)
        return logits if as_scores else logits.argmax(-1)

    stripes = torch.arange(shape[0] * shape[1]) % shape[1] * way // shape[1]
    classes = torch.arange(way).repeat(count, 1).squeeze(0)
    return Task(predict, stripes.repeat(count, 1).squeeze(0), classes)


def batch(size, num_classes):
    """Return a linear layer on the features of an ordinary test set."""
    layer, features = nn.Linear(512, num_classes), torch.rand(size, 512)
    gt = torch.randint(num_classes, (size,))
    return Task(partial(layer, features), gt, None, num_classes)


TASKS = {
    "A Conv-4 episode": episode,
    "A mask of 473², labels": partial(masks, 1, (473, 473), 2, as_scores=False),
    "The same, as 2 scores a pixel": partial(masks, 1, (473, 473), 2, as_scores=True),
    "20 masks of 400², labels": partial(masks, 20, (400, 400), 2, as_scores=False),
    "1,024 × 2,048, 19 scores a pixel": partial(
        masks, 1, (1024, 2048), 19, as_scores=True
    ),
    "add_queries: 256 × 1,000 scores": partial(batch, 256, 1000),
    "add_queries: 256 × 21,843 scores": partial(batch, 256, 21_843),
    "add_queries: 64 × 10 scores": partial(batch, 64, 10),
}


def alone(task):
    """Return a step of a loop, and a function that gives its right answers."""
    return task.predict, lambda: None


def ours(task):
    agg = ecm.EpisodeAggregator(task.num_classes)
    add = agg.add_queries
    if task.classes is not None:
        method = agg.add_episode if task.classes.ndim == 1 else agg.add_episodes
        add = partial(method, task.classes)
    return lambda: add(task.gt, task.predict()), lambda: agg.sparse_matrix.diagonal()


def theirs(task):
    """Do the same for torchmetrics, with its checks on."""
    metric = torchmetrics.classification.MulticlassConfusionMatrix(task.num_classes)
    metric.to(task.gt.device)

    def step():
        pred, gt = task.predict(), task.gt
        if task.classes is not None:  # from local labels to class ids
            labels = pred.argmax(-1) if pred.ndim > gt.ndim else pred
            pred, gt = (task.classes.gather(-1, each) for each in (labels, gt))
        metric.update(pred, gt)

    return step, lambda: metric.compute().diagonal().cpu().numpy()


def timed(loop, task, steps):
    """Return the microseconds of a step, and the right answers of each class."""
    step, result = loop(task)
    wait = torch.cuda.synchronize if task.gt.is_cuda else lambda: None
    step()
    wait()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return 1e6 * (time.perf_counter() - start) / steps, result()


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if args.device == "cuda" else args.device)
    print_versions(torch, torchmetrics)
    rows = []
    for name, make in TASKS.items():
        with torch.device(args.device):
            task = make()
        rounds = [
            [timed(loop, task, args.steps) for loop in (alone, ours, theirs)]
            for _ in range(args.rounds)
        ]
        np.testing.assert_array_equal(rounds[0][1][1], rounds[0][2][1])
        model, *others = np.min([[each[0] for each in own] for own in rounds], axis=0)
        added = np.array(others) - model
        figures = (f"{each:,.0f}" for each in (model, *added))
        rows.append([name, *figures, f"{added[0] / added[1]:.2f}"])
    print_table(
        ["µs a step", "The model", "We add", "torchmetrics adds", "Ratio"], rows
    )


if __name__ == "__main__":
    main()
