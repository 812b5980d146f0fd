"""Time the same amount of data in different shapes, and a paper's table."""

import copy
import time
from functools import partial

import numpy as np
import pandas as pd

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import collected, episodes, sample_ids
from benchmarks.simulations.studies import Study, simulate
from benchmarks.speed.timing import race


def ratio(first, second, rounds=3):
    seconds, _ = race({0: first, 1: second}, rounds)
    return f"{seconds[0]:.3g}", f"{seconds[1]:.3g}", f"{seconds[0] / seconds[1]:.3g}"


def first_report(agg):
    """Return a call that reports on a fresh copy each time."""
    copies = [copy.copy(agg) for _ in range(3)]
    return lambda: str(copies.pop().report())


def merging(parts):
    return partial(ecm.merge, [collected(100, 25, seed=seed) for seed in range(parts)])


def reports(size, way, offers=600_000):
    wide, narrow = (collected(size, offers // w, way=w, queries=5) for w in (way, 5))
    return ratio(first_report(wide), first_report(narrow))


def intervals(size, over):
    """Time the interval of the macro F1 against that of the accuracy."""
    batch = episodes(size, 10_000)
    subjects = np.arange(100 * size) % 50 if over == "subjects" else None
    agg = ecm.EpisodeAggregator(size, subjects=subjects)
    agg.add_episodes(*batch, **sample_ids(batch[0], 100))
    copies = [copy.copy(agg) for _ in range(6)]
    return ratio(
        lambda: copies.pop().estimate("macro_f1", over=over),
        lambda: copies.pop().estimate("episode_accuracy", over=over),
    )


def printing(size, way, count, paired):
    """Time printing a comparison against its table of classes, on fresh copies."""
    batches = [episodes(size, count, 0.8 - n / 50, seed=n, way=way) for n in (0, 1)]
    runs = [ecm.EpisodeAggregator(size) for _ in batches]
    for agg, (classes, gt, pred) in zip(runs, batches, strict=True):
        agg.add_episodes(batches[0][0] if paired else classes, gt, pred)
    copies = [list(map(copy.copy, runs)) for _ in range(6)]
    return ratio(
        lambda: str(ecm.compare(*copies.pop())),
        lambda: ecm.compare(*copies.pop()).per_class,
    )


def comparisons():
    rows = []
    for size, way, count in [
        (20, 5, 600),
        (20, 5, 10_000),
        (160, 20, 3000),
        (200, 100, 300),
        (200, 100, 3000),
        (1000, 100, 300),
        (1000, 100, 3000),
    ]:
        both = (printing(size, way, count, paired) for paired in (True, False))
        figures = [f"{times} ({seconds} s)" for seconds, _, times in both]
        rows.append([f"{size:,}", way, f"{count:,}", *figures])
    print_table(["Classes", "Way", "Episodes", "Paired", "Unpaired"], rows)


def second_read():
    agg = collected(1000, 5000, way=50)
    return ratio(agg._repr_html_, first_report(agg))


def predictions():
    classes, gt, pred = episodes(100, 13_334)
    true, called = (np.take_along_axis(classes, x, 1).ravel() for x in (gt, pred))
    rows = {"task": np.arange(len(true)) // 75, "y": true, "guess": called}
    frame = pd.DataFrame(rows).sample(frac=1, random_state=0)
    return ratio(
        partial(ecm.from_predictions, frame, episode="task", true="y", pred="guess"),
        partial(pd.crosstab, frame["y"], frame["guess"]),
    )


def progress_bar(count, cycle, wobble, with_ids):
    """Return a loop that reads the accuracy after each episode of a cycling list.

    `wobble` is the share of episodes whose answers differ from those of the last cycle.
    """
    classes, gt, pred = episodes(100, cycle)
    ids = sample_ids(classes, 100)["query_ids"] if with_ids else [None] * cycle
    others = episodes(100, count, seed=1)[2]
    differs = np.random.default_rng(0).random(count) < wobble

    def loop():
        agg = ecm.EpisodeAggregator()
        for number in range(count):
            own = number % cycle
            answers = others[number] if differs[number] else pred[own]
            agg.add_episode(classes[own], gt[own], answers, query_ids=ids[own])
            agg.episode_accuracy()

    return loop


def cycling(*setting):
    return ratio(progress_bar(8000, *setting), progress_bar(800, *setting), rounds=2)


def bar_on_test_set(count, with_ids):
    """Return a loop that reads the accuracy after each batch of 64 queries."""
    ids = np.arange(count).reshape(-1, 64)
    gt, pred = ids % 100, np.where(ids % 7, ids % 100, 0)

    def loop():
        agg = ecm.EpisodeAggregator(100)
        for batch in zip(gt, pred, ids, strict=True):
            agg.add_queries(*batch[:2], query_ids=batch[2] if with_ids else None)
            agg.episode_accuracy()

    return loop


def table_seconds():
    runs = [collected(100, 10_000, accuracy=0.7 + n / 1000) for n in range(100)]
    for number, run in enumerate(runs):
        run.metadata = {"model": number // 5, "setting": number % 5}
    start = time.perf_counter()
    ecm.table(runs, rows="model", columns="setting").to_latex()
    return time.perf_counter() - start


def whole_study():
    """Time a table of 10 methods, 5 shots and 3 seeds, on one data set and on 11."""

    def table(data_sets, **options):
        study = Study(methods=10, data_sets=data_sets, shots=5, seeds=3, episodes=600)
        runs = simulate(study._replace(seed_draws=True), 0)
        copies = [list(map(copy.copy, runs)) for _ in range(2)]
        options |= {"columns": "dataset", "across": "seed", "compete": "method"}
        return lambda: ecm.table(
            copies.pop(), rows=["shot", "method"], **options
        ).to_latex()

    tables = {"1": table(1), "11": table(11), "average": table(11, average="dataset")}
    seconds, _ = race(tables, rounds=2)
    print(f"A study of 11 data sets: {seconds['11']:.1f} s, which is", end=" ")
    print(f"{seconds['11'] / seconds['1']:.1f} times that of one;", end=" ")
    print(f"{seconds['average'] / seconds['11']:.2f} times as long with the average")


def sampler_microseconds(samples, size):
    sampler = ecm.EpisodeSampler(np.arange(samples) % size, queries=5, episodes=5000)
    return 1e6 * race({0: partial(list, sampler)}, 3)[0][0] / len(sampler)


def main():
    rows = {
        "merge: 4,000 parts / 400": ratio(merging(4000), merging(400)),
        "report, 2,000 classes: 1,000-way / 5-way": reports(2000, 1000),
        "the same, of a tenth as many episodes": reports(2000, 1000, 60_000),
        "report, 5,200 classes: 1,000-way / 5-way": reports(5200, 1000),
        "report, 20,000 classes: 1,000-way / 5-way": reports(20_000, 1000),
        "report, 50,000 classes: 50,000-way / 5-way": reports(50_000, 50_000, 50_000),
        "progress bar, 8,000 episodes / 800: a cycle of 100": cycling(100, 0, False),
        "the same, with a cycle of 10": cycling(10, 0, False),
        "the same, 100 with 2% new answers": cycling(100, 0.02, False),
        "the same, 100 with new answers and query ids": cycling(100, 1, True),
        **{
            f"progress bar, 320,000 queries / 32,000{', with ids' * with_ids}": ratio(
                bar_on_test_set(320_000, with_ids), bar_on_test_set(32_000, with_ids)
            )
            for with_ids in (False, True)
        },
        **{
            f"macro F1 / accuracy, over {over}, {size:,} classes": intervals(size, over)
            for over in ("episodes", "samples", "subjects")
            for size in (20, 1623)
        },
        "showing a run again / the first time": second_read(),
        "from_predictions / pd.crosstab, a million rows": predictions(),
    }
    print_table(["a / b", "a, s", "b, s", "ratio"], [[n, *rows[n]] for n in rows])
    comparisons()
    whole_study()
    print(f"A table of 100 runs of 10,000 episodes: {table_seconds():.2f} s")
    growth = sampler_microseconds(10**6, 100_000) / sampler_microseconds(2000, 100)
    print(f"Drawing an episode from a million samples / from 2,000: {growth:.1f}")


if __name__ == "__main__":
    main()
