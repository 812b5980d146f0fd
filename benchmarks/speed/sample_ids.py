"""Measure what sample ids cost: time to add and to report, and bytes a query."""

import copy
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import QUERIES, WAY, episodes, sample_ids
from benchmarks.speed.timing import race

ROUNDS = 7


def collect(size, stream):
    agg = ecm.EpisodeAggregator(size)
    if len(stream[0]) == 3:
        for classes, gt, pred in stream:
            agg.add_episode(classes, gt, pred)
    else:
        for classes, gt, pred, queries, supports, labels in stream:
            agg.add_episode(
                classes,
                gt,
                pred,
                query_ids=queries,
                support_ids=supports,
                support_labels=labels,
            )
    agg.episode_accuracy()  # counts the episodes that are still buffered
    return agg


def streams(size, each, count, shot):
    """Return the same episodes without ids and with them."""
    batch = episodes(size, count)
    ids = sample_ids(batch[0], each, shot).values()
    return {
        "without": list(zip(*batch, strict=True)),
        "with": list(zip(*batch, *ids, strict=True)),
    }


def memory_and_file(size, stream):
    tracemalloc.start()
    agg = collect(size, stream)
    memory, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    with tempfile.TemporaryDirectory() as folder:
        agg.save(path := Path(folder, "run.npz"))
        return agg, np.array([memory, path.stat().st_size])


def costs(size, each, shot):
    short = streams(size, each, 10_000, shot)
    adding, _ = race({key: partial(collect, size, short[key]) for key in short}, ROUNDS)
    runs, sizes = {}, {}
    for key, stream in streams(size, each, 100_000, shot).items():
        agg, sizes[key] = memory_and_file(size, stream)
        if key == "with":
            agg.subjects = np.arange(size * each) % each % 20
        runs[key] = [copy.copy(agg) for _ in range(3)]  # a second report is free
    reporting, _ = race(
        {key: lambda key=key: runs[key].pop().report() for key in runs}, 3
    )
    extra_bytes = (sizes["with"] - sizes["without"]) / (100_000 * WAY * QUERIES)
    return [
        f"{size:,} × {each}, {shot}-shot",
        *(
            f"{seconds['with'] / seconds['without']:.1f}"
            for seconds in (adding, reporting)
        ),
        *(f"{extra:.1f}" for extra in extra_bytes),
    ]


def main():
    print_versions(np)
    ecm.ConfusionMatrix([[1]]).report()  # keeps imports out of the timings
    header = [
        "Classes × samples",
        "add_episode",
        "report(), with subjects too",
        "bytes a query",
        "in the file",
    ]
    print_table(header, [costs(20, 600, 1), costs(114, 20, 5), costs(1623, 60, 1)])


if __name__ == "__main__":
    main()
