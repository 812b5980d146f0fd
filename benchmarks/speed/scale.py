"""Measure time and peak memory from 100,000 to a million episodes (Linux).

Each size runs in a process of its own, with 100,000 classes. Guessing at random
fills nearly every cell of every episode, which is the worst case for memory.
"""

import itertools
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes
from benchmarks.speed.timing import race

CLASSES, BLOCK, SHORT, ROUNDS = 100_000, 10_000, 2048, 5


def life_of_a_run(count, accuracy):
    """Return the seconds of each step, and the peak memory before loading."""
    ecm.ConfusionMatrix([[1]]).report()  # keeps imports out of the timings
    agg, seconds = ecm.EpisodeAggregator(CLASSES), {"collect": 0.0}
    for seed in range(count // BLOCK):
        stream = zip(*episodes(CLASSES, BLOCK, accuracy, seed), strict=True)
        start = time.perf_counter()
        for episode in stream:
            agg.add_episode(*episode)
        seconds["collect"] += time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.npz")
        steps = {"report": lambda: str(agg.report()), "save": lambda: agg.save(path)}
        timed, _ = race(steps, rounds=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        loading, results = race({"load": lambda: ecm.load(path)}, rounds=1)
        megabytes, timed = path.stat().st_size / 1e6, timed | loading
    assert results["load"].episode_accuracy() == agg.episode_accuracy()
    return {f"{step}, s": s for step, s in (seconds | timed).items()} | {
        "file, MB": megabytes,
        "peak memory, MB": peak,
    }


def in_own_process(*args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(life_of_a_run, *args).result()


def late_against_early():
    """Time a loop with a progress bar, on a new run and on one of a million."""
    early, late = ecm.EpisodeAggregator(CLASSES), ecm.EpisodeAggregator(CLASSES)
    for seed in range(1_000_000 // BLOCK):
        late.add_episodes(*episodes(CLASSES, BLOCK, seed=seed))
    seeds = itertools.count(1000)

    def loop(agg, streams, with_bar):
        for episode in streams.pop():
            agg.add_episode(*episode)
            if with_bar:
                agg.episode_accuracy()

    def fresh_streams():
        batches = (episodes(CLASSES, SHORT, seed=next(seeds)) for _ in range(ROUNDS))
        return [list(zip(*batch, strict=True)) for batch in batches]

    rows = []
    for name, bar in (("add_episode", False), ("and episode_accuracy()", True)):
        aggs = {"early": early, "late": late}
        loops = {age: partial(loop, aggs[age], fresh_streams(), bar) for age in aggs}
        seconds, _ = race(loops, ROUNDS)
        each = f"{1e6 * seconds['early'] / SHORT:.0f}"
        rows.append([name, each, f"{seconds['late'] / seconds['early']:.2f}"])
    print_table(["Each episode", "µs early", "after a million / early"], rows)


def main():
    print_versions(np)
    for model, accuracy in (("80% accuracy", 0.8), ("Random guesses", 0.2)):
        small, large = (in_own_process(n, accuracy) for n in (100_000, 1_000_000))
        rows = [
            [
                key,
                f"{small[key]:.3g}",
                f"{large[key]:,.4g}",
                f"{large[key] / small[key]:.1f}",
            ]
            for key in small
        ]
        print_table([model, "100,000 episodes", "1,000,000", "ratio"], rows)
    late_against_early()


if __name__ == "__main__":
    main()
