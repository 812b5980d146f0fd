"""Time the user's own values: adding them, their statistics, and several in a table."""

import copy
import time
from functools import partial
from itertools import product

import numpy as np
import torch

import episodic_cm as ecm
from benchmarks.printing import print_table, print_versions
from benchmarks.simulations.random_episodes import episodes, sample_ids
from benchmarks.speed.timing import race

CLASSES, EACH, EPISODES, TEST_SET, METHODS = 20, 600, 600, 10_000, 4
GROUPS = ["base"] * 12 + ["novel"] * 8
DEFAULT = "episode_accuracy"
TRIOS = {
    "Values": [DEFAULT, "loss", "hit"],
    "Groups": ["accuracy[base]", "accuracy[novel]", "harmonic_group_recall"],
}


def best_times(contenders, rounds):
    return race(contenders, rounds, clock=time.process_time)[0]


def collect(stream, has_values):
    options = {"values": {"v": "max"}} if has_values else {}
    agg = ecm.EpisodeAggregator(CLASSES, **options)
    if has_values:
        for classes, gt, pred, value in stream:
            agg.add_episode(classes, gt, pred, values={"v": value})
    else:
        for classes, gt, pred, _ in stream:
            agg.add_episode(classes, gt, pred)
    return agg.matrix  # counts the episodes that are still buffered


def cost_of_adding(stream):
    """Return the microseconds of an episode with its value, and the ratio to none."""
    seconds = best_times(
        {has: partial(collect, stream, has) for has in (True, False)}, 7
    )
    microseconds = 1e6 * seconds[True] / len(stream)
    return f"{seconds[True] / seconds[False]:.1f} ({microseconds:.0f} µs)"


def masks(count=30, side=473):
    """Return classes, gt and pred, for masks of blobs."""
    rng = np.random.default_rng(0)
    coarse = rng.integers(2, size=(2, count, 11, 11))
    gt, pred = coarse.repeat(side // 11, 2).repeat(side // 11, 3).reshape(2, count, -1)
    return np.tile([0, 1], (count, 1)), gt, pred


def adding():
    rng, batch = np.random.default_rng(0), episodes(CLASSES, 5000)
    jobs = {
        "a value for each of 75 queries": (*batch, rng.random(batch[1].shape)),
        "a value for the episode": (*batch, rng.random(5000)),
        "a mask of 473², and a value for it": (*masks(), rng.random(30)),
    }
    rows = [
        [
            name,
            *(
                cost_of_adding(list(zip(*map(convert, arrays), strict=True)))
                for convert in (np.asarray, torch.as_tensor)
            ),
        ]
        for name, arrays in jobs.items()
    ]
    print_table(["add_episode, with / without", "arrays", "tensors"], rows)


def run(is_episodic, has_ids, scale, method, seed):
    """Return a run with a loss and a hit for each query, and an AUROC if it can."""
    rng = np.random.default_rng([method, seed])
    values = {"loss": "min", "hit": "max"} | ({"auroc": "max"} if is_episodic else {})
    agg = ecm.EpisodeAggregator(
        CLASSES,
        class_groups=GROUPS,
        values=values,
        metadata={"method": method, "seed": seed},
    )
    if is_episodic:
        classes, gt, _ = episodes(CLASSES, scale * EPISODES)
    else:
        gt = np.arange(scale * TEST_SET) % CLASSES
    loss, way = rng.exponential(1 + method / 50, gt.shape), gt.max() + 1
    pred = np.where(loss < 1.6, gt, (gt + rng.integers(1, way, gt.shape)) % way)
    given = {"loss": loss, "hit": loss < 1}
    if is_episodic:
        ids = sample_ids(classes, EACH) if has_ids else {}
        given["auroc"] = rng.random(len(gt))
        agg.add_episodes(classes, gt, pred, values=given, **ids)
    else:
        ids = np.arange(len(gt)) if has_ids else None
        agg.add_queries(gt, pred, values=given, query_ids=ids)
    return agg


def study(is_episodic, has_ids, seeds=1, scale=1):
    places = product(range(METHODS), range(seeds))
    return [run(is_episodic, has_ids, scale, *place) for place in places]


def name_of(is_episodic, has_ids):
    return ("episodes" if is_episodic else "a test set") + (", ids" if has_ids else "")


def first_calls(call, runs, metrics, rounds=3):
    """Time a call for each metric, on copies of the runs, as a second call is free."""

    def contender(metric):
        copies = [list(map(copy.copy, runs)) for _ in range(rounds)]
        return lambda: call(copies.pop(), metric)

    contenders = dict(enumerate(map(contender, metrics)))
    return np.array(list(best_times(contenders, rounds).values()))


def table(runs, metric):
    across = "seed" if len(runs) > METHODS else None
    return ecm.table(runs, rows="method", across=across, metric=metric).to_latex()


def three_metrics():
    rows = []
    for is_episodic, has_ids, seeds in product((True, False), (False, True), (1, 3)):
        runs = study(is_episodic, has_ids, seeds)
        rows.append(row := [name_of(is_episodic, has_ids), seeds])
        for trio in TRIOS.values():
            three, default, *ones = first_calls(table, runs, [trio, DEFAULT, *trio])
            row.append(f"{three / np.mean(ones):.1f}, {three / default:.1f}")
    print("Three metrics over the mean of their own tables, and over the default's.\n")
    print_table(["Runs", "Seeds", *TRIOS], rows)


def estimate(runs, metric, over):
    return runs[0].estimate(metric, over=over)


def compare(runs, metric):
    return ecm.compare(*runs[:2], metric=metric).difference


def queries(runs, _):
    return runs[0].queries()


def growth_of(call, sizes, metrics):
    """Return the time for each metric at the usual size, and the large one's ratio."""
    usual, large = (first_calls(call, runs, metrics) for runs in sizes)
    return {
        metric: f"{1e3 * seconds:.1f} ms, {ratio:.1f}"
        for metric, seconds, ratio in zip(metrics, usual, large / usual, strict=True)
    }


def growth():
    rows, columns = [], [DEFAULT, "loss", "auroc"]
    for is_episodic, has_ids in product((True, False), (False, True)):
        sizes = [study(is_episodic, has_ids, scale=scale) for scale in (1, 10)]
        metrics = columns if is_episodic else columns[:2]
        calls = {
            "estimate": (
                partial(estimate, over="samples" if has_ids else None),
                metrics,
            ),
            "compare": (compare, metrics),
            "table": (table, metrics),
            "queries": (queries, ["loss"]),
        }
        for name, (call, own) in calls.items():
            found = growth_of(call, sizes, own)
            cells = (found.get(metric, "-") for metric in columns)
            rows.append([name_of(is_episodic, has_ids), name, *cells])
    print("The time at the usual size, and the ratio of that at ten times the size.\n")
    print_table(["Runs", "Call", "accuracy", "loss", "AUROC"], rows)


def main():
    torch.set_num_threads(1)
    print_versions(np, torch)
    adding()
    three_metrics()
    growth()


if __name__ == "__main__":
    main()
