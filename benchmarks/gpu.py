"""Measure what recording adds to a real loop on a CUDA device, beside torchmetrics."""

from functools import partial

import numpy as np
import torch
import torchmetrics
from torch import nn
from workload import episodes, print_table, print_versions, race

import episodic_cm as ecm

COUNT, CLASSES, ROUNDS = 300, 21, 15


def conv4():
    layers = []
    for channels in 3, 64, 64, 64:
        layers += [nn.Conv2d(channels, 64, 3, padding=1), nn.BatchNorm2d(64)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers).cuda().eval()


def classification():
    """Return a 5-way 1-shot prototypical network on 84 x 84 images, and its labels."""
    network, images = conv4(), torch.rand(80, 3, 84, 84, device="cuda")

    def predict():
        features = network(images).flatten(1)
        return -torch.cdist(features[5:], features[:5])

    classes, gt, _ = episodes(CLASSES, COUNT)
    return predict, classes, gt[0]


def segmentation():
    """Return the same network with two classes for each of 473 x 473 pixels."""
    network, image = conv4(), torch.rand(1, 3, 473, 473, device="cuda")

    def predict():
        logits = nn.functional.interpolate(network(image)[:, :2], 473, mode="bilinear")
        return logits.argmax(1).flatten()

    classes = np.column_stack([np.zeros(COUNT, int), 1 + np.arange(COUNT) % 20])
    return predict, classes, np.arange(473**2) % 473 // 300


def alone(predict, class_lists, gt):
    for _ in class_lists:
        predict()
    torch.cuda.synchronize()


def ours(predict, class_lists, gt):
    agg = ecm.EpisodeAggregator(CLASSES)
    for number, classes in enumerate(class_lists):
        agg.add_episode(classes, gt, predict(), episode_id=number)
    return agg.matrix


def theirs(predict, class_lists, gt, **options):
    metric = torchmetrics.classification.MulticlassConfusionMatrix(CLASSES, **options)
    metric.cuda()
    for classes in class_lists:
        pred = predict()
        metric.update(classes[pred.argmax(1) if pred.ndim == 2 else pred], classes[gt])
    return metric.compute().cpu().numpy()


@torch.inference_mode()
def main():
    print(torch.cuda.get_device_name())
    print_versions(torch, torchmetrics)
    loops = {
        "the model alone": alone,
        "add_episode": ours,
        "torchmetrics": theirs,
        "torchmetrics, unchecked": partial(theirs, validate_args=False),
    }
    rows = []
    for task in classification, segmentation:
        predict, *labels = task()
        class_lists, gt = (torch.tensor(each, device="cuda") for each in labels)
        given = predict, list(class_lists), gt
        seconds, results = race({n: partial(loops[n], *given) for n in loops}, ROUNDS)
        np.testing.assert_array_equal(results["add_episode"], results["torchmetrics"])
        base, *others = (1e6 * each / COUNT for each in seconds.values())
        added = [each - base for each in others]
        figures = [f"{base:.0f}", *(f"+{each:.0f}" for each in added)]
        rows.append([task.__name__, *figures, f"{added[0] / added[1]:.2f}"])
    print_table(["µs an episode", *loops, "ours / torchmetrics"], rows)


if __name__ == "__main__":
    main()
