"""Time each kind of input against the streaming peers, and masks against numpy."""

from functools import partial

import numpy as np
import torch
import torcheval.metrics
import torchmetrics

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes
from benchmarks.speed.collecting import ours
from benchmarks.speed.timing import race

ROUNDS, COUNT = 7, 2000
# Classes, way, and queries of each class.
PROTOCOLS = (20, 5, 15), (100, 5, 15), (160, 20, 30)
PEERS = (
    torchmetrics.classification.MulticlassConfusionMatrix,
    torcheval.metrics.MulticlassConfusionMatrix,
)


def kinds_of_input(size, way, queries):
    """Return the same episodes in each form, as a list of arguments."""
    classes, gt, pred = episodes(size, COUNT, way=way, queries=queries)
    scores = np.random.default_rng(0).random((*pred.shape, way), np.float32)
    np.put_along_axis(scores, pred[..., None], 1, axis=2)
    forms = {
        "arrays": (classes, gt, pred),
        "scores": (classes, gt, scores),
        "lists": (classes.tolist(), gt.tolist(), pred.tolist()),
        "string ids": (np.array(string_ids(size))[classes].tolist(), gt, pred),
        "tensors": map(torch.from_numpy, (classes, gt, pred)),
        "tensor scores": map(torch.from_numpy, (classes, gt, scores)),
    }
    return {name: list(zip(*form, strict=True)) for name, form in forms.items()}


def string_ids(size):
    return [f"n{number:08}" for number in range(size)]


def ours_by_name(size, stream):
    agg = ecm.EpisodeAggregator(class_ids=string_ids(size))
    for classes, gt, pred in stream:
        agg.add_episode(classes, gt, pred)
    return agg.matrix


def peer(metric_type, size, stream):
    """Make the conversions that this input needs, and no others."""
    metric = metric_type(num_classes=size)
    number_of = {name: number for number, name in enumerate(string_ids(size))}
    is_text = isinstance(stream[0][0][0], str)
    for classes, gt, pred in stream:
        ids = torch.as_tensor([number_of[c] for c in classes] if is_text else classes)
        pred = torch.as_tensor(pred)
        labels = pred.argmax(1) if pred.ndim == 2 else pred
        metric.update(ids[labels], ids[torch.as_tensor(gt)])
    return metric.compute().numpy()


def against_peers(size, way, queries):
    ratios = {}
    for name, stream in kinds_of_input(size, way, queries).items():
        collect = ours_by_name if name == "string ids" else ours
        contenders = {each: partial(peer, each, size, stream) for each in PEERS}
        seconds, results = race(
            {"ours": partial(collect, size, stream), **contenders}, 3
        )
        assert all(np.array_equal(results["ours"], each) for each in results.values())
        ratios[f"faster peer / {name}"] = min(map(seconds.get, PEERS)) / seconds["ours"]
    return ratios


def other_calls(size, way, queries):
    batch = classes, gt, pred = episodes(size, COUNT, way=way, queries=queries)
    real = (np.take_along_axis(classes, labels, 1) for labels in (gt, pred))
    by_id = list(zip(classes, *real, strict=True))
    fours = list(zip(*(np.split(part, COUNT // 4) for part in batch), strict=True))

    def collect(method, stream, **options):
        agg = ecm.EpisodeAggregator(size)
        for classes, gt, pred in stream:
            method(agg, classes, gt, pred, **options)
        return agg.matrix

    one, many = ecm.EpisodeAggregator.add_episode, ecm.EpisodeAggregator.add_episodes
    contenders = {
        "local": partial(collect, one, list(zip(*batch, strict=True))),
        "global labels / local": partial(collect, one, by_id, label_space="global"),
        "batches of 4 / single": partial(collect, many, fours),
    }
    seconds, results = race(contenders, ROUNDS)
    assert all(np.array_equal(results["local"], each) for each in results.values())
    local = seconds.pop("local")
    return {name: each / local for name, each in seconds.items()}


def masks(side, ignore_index, label_space, noise):
    """Return our time over that of an unchecked bincount, on masks of blobs."""
    rng, stream = np.random.default_rng(0), []
    for _ in range(30):
        classes = np.array([0, rng.integers(1, 21)])
        coarse = rng.integers(2, size=(2, 12, 12))
        gt, pred = coarse.repeat(side // 12 + 1, 1).repeat(side // 12 + 1, 2)
        gt, pred = gt[:side, :side].ravel(), pred[:side, :side].ravel()
        pred = pred ^ (rng.random(len(pred)) < noise)
        if label_space == "global":
            gt, pred = classes[gt], classes[pred]
        if ignore_index:
            gt[np.flatnonzero(np.diff(gt))] = ignore_index
        stream.append((classes, gt, pred))

    def with_us():
        agg = ecm.EpisodeAggregator(21, ignore_index=ignore_index)
        for number, episode in enumerate(stream):
            agg.add_episode(*episode, label_space=label_space, episode_id=number)
        return agg.matrix

    def with_bincount():
        total = np.zeros((21, 21), int)
        for classes, gt, pred in stream:
            if ignore_index:
                keep = gt != ignore_index
                gt, pred = gt[keep], pred[keep]
            ids = classes if label_space == "local" else np.arange(21)
            counts = np.bincount(gt * len(ids) + pred, minlength=len(ids) ** 2)
            total[np.ix_(ids, ids)] += counts.reshape(len(ids), -1)
        return total

    seconds, results = race({"ours": with_us, "numpy": with_bincount}, ROUNDS)
    assert np.array_equal(*results.values())
    return seconds["ours"] / seconds["numpy"]


def main():
    torch.set_num_threads(1)
    print_versions(np, torch, torchmetrics, torcheval)
    found = [against_peers(*each) | other_calls(*each) for each in PROTOCOLS]
    header = [f"N = {size}, {way}-way, {way * q} queries" for size, way, q in PROTOCOLS]
    rows = [[name, *(f"{each[name]:.1f}" for each in found)] for name in found[0]]
    print_table(["Ratio of times", *header], rows)
    kinds = (473, 0), (1500, 0), (473, 0.2)
    rows = [
        [
            f"{space} labels" + (", some ignored" if ignored else ""),
            *(f"{masks(side, ignored, space, noise):.1f}" for side, noise in kinds),
        ]
        for space in ("local", "global")
        for ignored in (None, 255)
    ]
    print_table(
        ["A mask / np.bincount", "473²", "1,500²", "473², a fifth of it noise"], rows
    )


if __name__ == "__main__":
    main()
