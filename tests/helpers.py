"""Random episodes, and answers worked out without the library."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm

ROOT = Path(__file__).parents[1]
ABC = [[10, 1, 2], [2, 11, 3], [5, 3, 8]]
RICE = [[221, 0, 3, 0], [1, 198, 0, 9], [3, 0, 190, 2], [0, 6, 0, 203]]
RICE_NAMES = ["白枯叶病", "褐斑病", "干尖线虫病", "稻瘟病"]
FIVE_CLASSES = {"num_classes": 5, "class_groups": list("xxyyy"), "no_answer": -1}


def random_episodes(seed, count, ids=range(12), way=None, queries=None, skill=0.6):
    """Return (classes, gt, pred) triples; way and queries vary unless given."""
    rng, ids, episodes = np.random.default_rng(seed), np.array(ids), []
    for _ in range(count):
        size = way or rng.integers(1, min(len(ids), 7) + 1)
        gt = rng.integers(size, size=queries or rng.integers(1, 30))
        guess = rng.integers(size, size=len(gt))
        pred = np.where(rng.random(len(gt)) < skill, gt, guess)
        episodes.append((rng.choice(ids, size, replace=False), gt, pred))
    return episodes


def five_class_episodes(skill, count=60):
    """Return 3-way episodes for `FIVE_CLASSES`, where some queries get no answer."""
    drawn = random_episodes(0, count, range(5), 3, 12, skill)
    return [
        (c, gt, np.where((gt + np.arange(12)) % 11, pred, -1)) for c, gt, pred in drawn
    ]


def collect(episodes, episode_ids=None, **options):
    agg = ecm.EpisodeAggregator(**options)
    for number, episode in enumerate(episodes):
        episode_id = None if episode_ids is None else episode_ids[number]
        ids = episode[3] if len(episode) > 3 else {}
        agg.add_episode(*episode[:3], episode_id=episode_id, **ids)
    return agg


def two_class_run(ids, is_right, true=None, **metadata):
    """Return a test set, whose odd samples are of class 1 unless `true` is given."""
    agg, true = (
        ecm.EpisodeAggregator(2, metadata=metadata),
        ids % 2 if true is None else true,
    )
    agg.add_queries(true, np.where(is_right, true, 1 - true), query_ids=ids)
    return agg


def global_labels(episodes):
    true = np.concatenate([np.array(classes)[gt] for classes, gt, _ in episodes])
    pred = np.concatenate([np.array(classes)[pred] for classes, _, pred in episodes])
    return true, pred


def sklearn_matrix(episodes, ids):
    return confusion_matrix(*global_labels(episodes), labels=list(ids))


def state(agg):
    """Return all that a user can see of an aggregator's content."""
    return {
        "classes": (agg.class_ids, agg.class_names, agg.class_groups),
        "matrix": agg.matrix.tolist(),
        "exposure": agg.exposure.tolist(),
        "episodes": agg.episodes().to_dict("list"),
        "accuracy": agg.episode_accuracy(),
        "metadata": agg.metadata,
        "samples": agg.mistakes().to_dict("list")
        if "support" in agg.episodes()
        else None,
    }


def run_python(code, **options):
    """Run code in a new interpreter, and return the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, **options
    )


def python_blocks(markdown):
    return re.findall(r"^```python\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


_SECTIONS = (ROOT / "docs/recipes.md").read_text("utf-8").split("\n## ")[1:]
RECIPES = {section.split("\n")[0]: python_blocks(section) for section in _SECTIONS}


def sampled_episodes(seed, count, size=6, each=9, as_text=False, skill=0.7):
    """Return (classes, gt, pred, ids) of mixed ways, shots and query counts.

    The sample s belongs to the class s // each, and some samples are hard.
    """
    rng, episodes = np.random.default_rng(seed), []
    luck = np.random.default_rng(0).random(size * each) ** (1 / skill - 1)
    for _ in range(count):
        way = rng.integers(2, 5)
        classes = rng.choice(size, way, replace=False)
        drawn = [each * c + rng.permutation(each) for c in classes]
        shots, asked = rng.integers(1, 3, way), rng.integers(5, size=way)
        asked[0] += 1
        support = np.concatenate([d[:k] for d, k in zip(drawn, shots, strict=True)])
        query = rng.permutation(
            np.concatenate([d[-q:][:q] for d, q in zip(drawn, asked, strict=True)])
        )
        label_of = {c: label for label, c in enumerate(classes)}
        gt, labels = (
            np.array([label_of[s // each] for s in ids]) for ids in (query, support)
        )
        pred = np.where(
            rng.random(len(gt)) < luck[query], gt, rng.integers(way, size=len(gt))
        )
        if as_text:
            query, support = ([f"img/{s}.png" for s in ids] for ids in (query, support))
        ids = {"query_ids": query, "support_ids": support, "support_labels": labels}
        episodes.append((classes, gt, pred, ids))
    return episodes


def words(result):
    """Return printed text on one line, to look for a phrase in it."""
    return " ".join(str(result).split())
