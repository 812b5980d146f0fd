"""Measure what `scores=` costs: time beside torchmetrics, bytes and peak memory.

Both sides take the same tensors, and give a confusion matrix, a top-3 accuracy, the
calibration error and the mean loss. Every result is checked too.
"""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torchmetrics
from torchmetrics import classification

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.speed.timing import race

ROUNDS = 5


class Job(NamedTuple):
    """A test loop. It is over episodes if they offer only some of the classes."""

    name: str
    classes: int
    way: int
    calls: int
    queries: int  # of each call


JOBS = [
    Job("600 5-way episodes of 20 classes", 20, 5, 600, 75),
    Job("10,000 queries of 10 classes, by 64", 10, 10, 157, 64),
    Job("The same, by 256", 10, 10, 40, 256),
    Job("50,000 queries of 1,000 classes, by 64", 1000, 1000, 782, 64),
    Job("The same, by 256", 1000, 1000, 196, 256),
]
LARGE_JOBS = [
    Job("10,000 5-way episodes", 20, 5, 10_000, 75),
    Job("50,000 queries of 1,000 classes, by 256", 1000, 1000, 196, 256),
    Job("10,000 queries of 20,000 classes, by 256", 20_000, 20_000, 40, 256),
]


def calls_of(job):
    """Yield each call's classes or None, its labels, and float32 logits."""
    rng = torch.Generator().manual_seed(0)
    lead = 1 + np.sqrt(2 * np.log(job.way))  # for an accuracy of about 90%
    for _ in range(job.calls):
        classes = torch.randperm(job.classes, generator=rng)[: job.way]
        gt = torch.randint(job.way, (job.queries,), generator=rng)
        logits = torch.randn(job.queries, job.way, generator=rng)
        logits[torch.arange(job.queries), gt] += lead
        yield classes if job.way < job.classes else None, gt, 2 * logits


def collect(job, calls, scores="logits"):
    agg = ecm.EpisodeAggregator(job.classes, scores=scores)
    for classes, gt, logits in calls:
        if classes is None:
            agg.add_queries(gt, logits)
        else:
            agg.add_episode(classes, gt, logits)
    return agg


def read(agg):
    metrics, top = agg.metrics(), agg.estimate("top3_accuracy")
    return top.mean, metrics["calibration_error"], metrics["log_loss"]


def ours(job, calls):
    agg = collect(job, calls)
    return agg.matrix, *read(agg)


def theirs(job, calls):
    matrix = classification.MulticlassConfusionMatrix(job.classes)
    top = classification.MulticlassAccuracy(job.way, top_k=3, average="micro")
    error = classification.MulticlassCalibrationError(job.way, n_bins=15)
    loss = torchmetrics.MeanMetric()
    for classes, gt, logits in calls:
        if classes is None:
            matrix.update(logits, gt)
        else:
            matrix.update(classes[logits.argmax(1)], classes[gt])
        top.update(logits, gt)
        error.update(logits, gt)
        loss.update(torch.nn.functional.cross_entropy(logits, gt), len(gt))
    return [each.compute().numpy() for each in (matrix, top, error, loss)]


def times(job):
    calls = list(calls_of(job))
    contenders = {
        "ours": partial(ours, job, calls),
        "theirs": partial(theirs, job, calls),
        "plain": lambda: collect(job, calls, scores=None).metrics(),
    }
    seconds, results = race(contenders, ROUNDS, time.process_time)
    (matrix, *metrics), (their_matrix, *their_metrics) = map(
        results.get, ("ours", "theirs")
    )
    np.testing.assert_array_equal(matrix, their_matrix)
    np.testing.assert_allclose(metrics, their_metrics, rtol=1e-3)  # they add in float32
    return [
        job.name,
        f"{1000 * seconds['ours']:.0f}",
        f"{seconds['theirs'] / seconds['ours']:.1f}",
        f"{seconds['ours'] / seconds['plain']:.1f}",
    ]


def footprint(job, scores):
    """Return the peak bytes of collecting, those of reading, and the file's."""
    tracemalloc.start()  # which does not see torch's tensors, so just our memory
    agg = collect(job, calls_of(job), scores)
    _, collecting = tracemalloc.get_traced_memory()
    tracemalloc.reset_peak()
    read(agg) if scores else agg.metrics()
    _, reading = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    with tempfile.TemporaryDirectory() as folder:
        agg.save(path := Path(folder, "run.npz"))
        return np.array([collecting, reading, path.stat().st_size])


def sizes(job):
    kept, plain = footprint(job, "logits"), footprint(job, None)
    return [
        job.name,
        f"{(kept[2] - plain[2]) / (job.calls * job.queries):.1f}",
        *(f"{kept[n] / 1e6:.1f} ({plain[n] / 1e6:.1f})" for n in (0, 1)),
    ]


def main():
    torch.set_num_threads(1)
    print_versions(np, torch, torchmetrics)
    header = ["Job", "ours, ms", "torchmetrics / ours", "ours / without scores"]
    print_table(header, map(times, JOBS))
    header = ["Job", "More bytes a query in the file", "Collecting, MB", "Reading, MB"]
    print_table(header, map(sizes, LARGE_JOBS))


if __name__ == "__main__":
    main()
