"""Time every public call on a small run, and with each size in turn ten times larger.

Each call gets a fresh copy of the run, so nothing is known from an earlier one.
"""

import copy
import io
import os
import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.random_episodes import episodes, sample_ids
from benchmarks.speed.timing import race

SMALL = {"episodes": 3000, "classes": 70, "way": 6, "queries": 8, "parts": 12}


def make_case(folder, count, size, way, queries, parts):
    os.chdir(folder)
    batch = classes, gt, pred = episodes(size, count, way=way, queries=queries)
    ids = sample_ids(classes, each=3 * queries, queries=queries)
    groups = [f"group {number % 4}" for number in range(size)]

    def run(pred, rows=slice(None), **metadata):
        agg = ecm.EpisodeAggregator(size, class_groups=groups, metadata=metadata)
        given = {name: values[rows] for name, values in ids.items()}
        agg.add_episodes(classes[rows], gt[rows], pred[rows], **given)
        return agg

    agg, pieces = run(pred), np.array_split(np.arange(count), parts)
    true, called = (np.take_along_axis(classes, x, 1).ravel() for x in (gt, pred))
    shy = ecm.EpisodeAggregator(size, no_answer=-1)
    shy.add_episodes(classes, gt, np.where(ids["query_ids"] % 9, pred, -1), **ids)
    test_sets = [ecm.EpisodeAggregator(size) for _ in range(2)]
    for each, answers in zip(test_sets, (called, np.roll(called, 1)), strict=True):
        each.add_episode(range(size), true, answers, query_ids=np.arange(len(true)))
    agg.save("run.npz")
    agg.save_log("log.txt")
    agg.save_log("log.csv")
    return SimpleNamespace(
        folder=folder,
        size=size,
        batch=batch,
        ids=ids,
        agg=agg,
        shy=shy,
        test_sets=test_sets,
        subjects=np.arange(3 * queries * size) % (3 * queries) // 2,
        other=run(np.where(np.arange(count)[:, None] % 9, pred, gt)),
        parts=[run(pred, rows) for rows in pieces],
        models=[run(pred, rows, model=n) for n, rows in enumerate(pieces)],
        frame=pd.DataFrame(
            {"task": np.arange(count).repeat(way * queries), "y": true, "guess": called}
        ),
        labels=np.arange(size).repeat(3 * queries),
        protocol={"way": way, "queries": queries, "episodes": count},
    )


def add_one_by_one(case):
    agg = ecm.EpisodeAggregator(case.size)
    for episode in zip(*case.batch, strict=True):
        agg.add_episode(*episode)
    return agg.episode_accuracy()


def add_in_batches(case):
    agg, (true, pred) = ecm.EpisodeAggregator(), case.frame[["y", "guess"]].T.to_numpy()
    for start in range(0, len(true), 64):
        agg.add_queries(true[start : start + 64], pred[start : start + 64])
    return agg.episode_accuracy()


def answer(source, sink):
    for episode in source:
        sink.add(episode, np.where(episode.query_ids % 7, episode.gt, 0))


def search(case):
    episodes = ecm.ConfusionSearch(case.labels, **case.protocol)
    answer(episodes, episodes)
    return episodes.top_confusions()


def with_subjects(case):
    case.agg.subjects = case.subjects
    return case.agg


def png(ax):
    ax.figure.savefig(io.BytesIO())
    plt.close()


def picture(sample_id):
    return np.eye(28) * (sample_id % 2)


CALLS = {
    "add_episode": add_one_by_one,
    "add_episodes": lambda c: ecm.EpisodeAggregator().add_episodes(*c.batch),
    "add_episodes, sample ids": lambda c: ecm.EpisodeAggregator().add_episodes(
        *c.batch, **c.ids
    ),
    "add_queries, batches of 64": add_in_batches,
    "infer_classes": lambda c: ecm.infer_classes(c.ids["support_labels"], c.batch[0]),
    "EpisodeSampler and add": lambda c: answer(
        ecm.EpisodeSampler(c.labels, **c.protocol), ecm.EpisodeAggregator()
    ),
    "the same in batches of 100": lambda c: answer(
        ecm.EpisodeSampler(c.labels, **c.protocol).batches(100), ecm.EpisodeAggregator()
    ),
    "EpisodeSampler, subjects": lambda c: list(
        ecm.EpisodeSampler(c.labels, subjects=c.subjects, **c.protocol)
    ),
    "ConfusionSearch": search,
    "from_predictions": lambda c: ecm.from_predictions(
        c.frame, episode="task", true="y", pred="guess"
    ),
    "from_labels": lambda c: ecm.ConfusionMatrix.from_labels(c.frame.y, c.frame.guess),
    "matrix": lambda c: c.agg.matrix,
    "normalized('pair'), meetings": lambda c: (
        c.agg.normalized("pair"),
        c.agg.meetings,
    ),
    "to_frame": lambda c: c.agg.to_frame(),
    "metrics": lambda c: c.agg.metrics(),
    "episode_accuracy over samples": lambda c: c.agg.episode_accuracy(over="samples"),
    "episode_accuracy over classes": lambda c: c.agg.episode_accuracy(over="classes"),
    "estimate macro_f1 over samples": lambda c: c.agg.estimate(
        "macro_f1", over="samples"
    ),
    "episodes_for": lambda c: c.agg.episodes_for(0.001),
    "per_class": lambda c: c.agg.per_class(),
    "per_group, group_rates": lambda c: (c.agg.per_group(), c.agg.group_rates()),
    "top_confusions": lambda c: c.agg.top_confusions(),
    "per_sample": lambda c: c.agg.per_sample(),
    "mistakes": lambda c: c.agg.mistakes(),
    "episodes, select": lambda c: c.agg.select(c.agg.episodes()["accuracy"] > 0.8),
    "report": lambda c: str(c.agg.report()),
    "report, subjects": lambda c: str(with_subjects(c).report()),
    "per_subject": lambda c: with_subjects(c).per_subject(),
    "report, no answers": lambda c: str(c.shy.report()),
    "compare, one test set": lambda c: str(ecm.compare(*c.test_sets)),
    "to_html": lambda c: c.agg.report().to_html("page.html", show=picture),
    "compare": lambda c: str(ecm.compare(c.agg, c.other)),
    "compare macro_f1, describe": lambda c: ecm.compare(
        c.agg, c.other, metric="macro_f1"
    ).describe(),
    "compare trainings": lambda c: str(ecm.compare(c.models[::2], c.models[1::2])),
    "top_changes": lambda c: ecm.compare(c.agg, c.other).top_changes(),
    "Comparison.to_html": lambda c: ecm.compare(c.agg, c.other).to_html("both.html"),
    "table": lambda c: ecm.table(c.models, rows="model").to_latex(),
    "merge": lambda c: ecm.merge(c.parts),
    "save": lambda c: c.agg.save("new.npz"),
    "load": lambda _: ecm.load("run.npz"),
    "pickle": lambda c: pickle.loads(pickle.dumps(c.agg)),
    "save_log": lambda c: [c.agg.save_log(name) for name in ("new.txt", "new.csv")],
    "load_log": lambda _: [ecm.load_log(name) for name in ("log.txt", "log.csv")],
    "plot": lambda c: png(c.agg.plot()),
    "plot_recall": lambda c: png(c.agg.plot_recall()),
    "plot_confusions": lambda c: png(c.agg.plot_confusions()),
    "plot_samples": lambda c: png(c.agg.plot_samples(picture)[0]),
    "plot_interactive": lambda c: c.agg.plot_interactive().to_json(),
    "Comparison.plot_matrix": lambda c: png(ecm.compare(c.agg, c.other).plot_matrix()),
}


def seconds_of(call, case):
    os.chdir(case.folder)
    fresh = copy.copy(case)
    # Copying takes long, so only the runs that the call names are copied.
    for name in {"agg", *call.__code__.co_names} & {"agg", "other", "shy"}:
        setattr(fresh, name, copy.copy(getattr(case, name)))
    for name in {*call.__code__.co_names} & {"models", "test_sets"}:
        setattr(fresh, name, list(map(copy.copy, getattr(case, name))))
    return race({"call": partial(call, fresh)}, rounds=1)[0]["call"]


def row_of(name, cases, rounds=3):
    """Let the sizes take turns, so that they share the noise."""
    times = [[seconds_of(CALLS[name], case) for case in cases] for _ in range(rounds)]
    small, *larger = np.min(times, axis=0)
    return [name, f"{1000 * small:.0f}", *(f"{each / small:.1f}" for each in larger)]


def main(names):
    plt.switch_backend("agg")
    all_sizes = [SMALL] + [SMALL | {key: 10 * SMALL[key]} for key in SMALL]
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            make_case(tempfile.mkdtemp(dir=folder), *sizes.values())
            for sizes in all_sizes
        ]
        rows = [row_of(name, cases) for name in names]
        os.chdir(Path(folder).parent)
    print_table(["Call", "ms", *(f"10 × {key}" for key in SMALL)], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CALLS))
