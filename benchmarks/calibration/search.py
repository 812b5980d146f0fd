"""Check the estimates of the top confusions, and the search for them, on Omniglot.

The truth is 600,000 even episodes, which is about 900 meetings for each pair.
"""

import time

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import nearest_prototype

CLASSES, DRAWINGS, WAY, QUERIES, TOP = 114, 20, 5, 15, 10
FEATURES = ecm.datasets.load_omniglot().embeddings.reshape(CLASSES * DRAWINGS, -1)
LABELS = np.repeat(range(CLASSES), DRAWINGS)
GT = np.repeat(range(WAY), QUERIES)


def even_batches(count, shot, rng):
    """Yield the classes and the answers of even episodes, 2,000 at a time."""
    for size in np.diff([*range(0, count, 2000), count]):
        classes = rng.random((size, CLASSES), np.float32).argsort()[:, :WAY]
        ids = (
            DRAWINGS * classes[..., None] + rng.random((size, WAY, DRAWINGS)).argsort()
        )
        queries = ids[..., shot : shot + QUERIES].reshape(size, -1)
        yield classes, nearest_prototype(FEATURES[ids[..., :shot]], FEATURES[queries])


def true_rates(episodes, shot):
    counts, offered = np.zeros((2, CLASSES, CLASSES))
    for classes, pred in even_batches(episodes, shot, np.random.default_rng(0)):
        np.add.at(counts, (classes[:, GT], np.take_along_axis(classes, pred, 1)), 1)
        np.add.at(offered, (classes[:, :, None], classes[:, None]), QUERIES)
    np.fill_diagonal(counts, 0)
    return counts / np.maximum(offered, 1)  # in a small run, some pairs never meet


def even_run(count, shot, seed):
    agg = ecm.EpisodeAggregator(CLASSES)
    for classes, pred in even_batches(
        count, shot, np.random.default_rng([count, seed])
    ):
        agg.add_episodes(classes, GT, pred)
    return agg


def searched(count, shot, seed):
    search = ecm.ConfusionSearch(LABELS, shot=shot, episodes=count, seed=seed)
    for episode in search:
        support = FEATURES[episode.support_ids].reshape(1, WAY, shot, -1)
        search.add(
            episode, nearest_prototype(support, FEATURES[episode.query_ids][None])[0]
        )
    return search


def judge(results, truth):
    top = results.top_confusions(TOP, over="episodes")  # as the truth is
    rates = truth[top["true"], top["pred"]]
    return [
        np.sum(rates >= np.sort(truth, axis=None)[-TOP]),
        rates.mean(),
        top["estimate"].mean(),
        top["pair_rate"].mean(),
        np.mean((top["low"] <= rates) & (rates <= top["high"])),
        np.mean(top["high"] - top["low"]),
    ]


def own_milliseconds(size):
    """Time a search's own work, around a model that costs next to nothing."""
    search = ecm.ConfusionSearch(np.repeat(range(size), 20))
    rng = np.random.default_rng(0)
    guesses, wrong = rng.integers(WAY, size=(3000, 75)), rng.random((3000, 75)) < 0.05
    start = time.perf_counter()
    for episode, guess, is_wrong in zip(search, guesses, wrong, strict=True):
        search.add(episode, np.where(is_wrong, guess, episode.gt))
    return 1000 * (time.perf_counter() - start) / len(search)


def main(plan):
    runs = plan.scaled(100)
    rows, forms = [], [".1f", ".2f", ".2f", ".2f", ".1%", ".2f"]
    plans = [("even", even_run, count) for count in (600, 2000, 3000, 30_000)]
    for shot in 1, 5:
        truth = true_rates(plan.scaled(600_000), shot)
        for name, collect, count in [*plans, ("search", searched, 3000)]:
            trials = [judge(collect(count, shot, seed), truth) for seed in range(runs)]
            figures = map(format, np.mean(trials, axis=0), forms)
            rows.append([f"{shot}-shot, {count:,} {name}", *figures])
    columns = (
        "True top ten found",
        "True rate",
        "estimate",
        "pair_rate",
        "Coverage",
        "Width",
    )
    print_table(["Episodes", *columns], rows)
    for size in 114, 2000:
        print(
            f"A search's own work at {size:,} classes: {own_milliseconds(size):.2f} ms"
        )
