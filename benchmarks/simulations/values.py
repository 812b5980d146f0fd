"""Simulated tests of two methods that report more than their answers.

As in designs.py, each query has a margin, which is a sum of normal effects. Its answer
is right if that is positive, and each of its values is a function of the margin too.
"""

from typing import NamedTuple

import numpy as np

import episodic_cm as ecm

CLASSES, WAY, QUERIES, EPISODES, IGNORED = 20, 4, 3, 160, -100
GROUPS = np.array(["base"] * 12 + ["novel"] * 8)
SKILLS = 1.3, 1.1  # of a and b
NOVEL_HANDICAP = 0.5
DIRECTIONS = {
    "loss": "min",
    "skewed loss": "min",
    "hit": "max",
    "near 99%": "max",
    "auroc": "max",
}


class Design(NamedTuple):
    """How two methods are tested, and what their intervals are to be over."""

    name: str
    over: str
    form: str = "episodes"  # or a "test set" in batches, or in "one call"
    has_ids: bool = True
    subjects: int = 0  # who each have all classes
    runs: int = 1  # of each method: trainings on the same data, unless they are folds
    has_folds: bool = False  # whether each run has samples of its own
    each: int = 30  # the samples of a class
    # Whether half of an episode's classes are unknown, and their queries are ignored.
    is_open_set: bool = False


class Test(NamedTuple):
    """What one run saw and answered. A test set is one episode."""

    classes: np.ndarray  # (E, way)
    supports: np.ndarray  # (E, way)
    queries: np.ndarray  # (E, Q), as are the rest
    gt: np.ndarray
    pred: np.ndarray
    margin: np.ndarray


def simulate(design, seed):
    """Return the tests of a and of b, which is a little worse, as two lists.

    Another seed changes just what an interval claims to allow for.
    """
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    sides = [], []
    for number in range(design.runs):
        if number == 0 or design.has_folds:
            as_query, as_support = _effects(design, rng, fixed)
            classes, supports, queries, gt = _tasks(design, rng)
        for side, skill in enumerate(SKILLS):
            margin = skill + as_query[side][queries] + rng.normal(0, 0.5, gt.shape)
            if design.form == "episodes":
                margin += np.take_along_axis(as_support[side][supports], gt, axis=1)
            if design.runs > 1:
                margin += rng.normal(0, 0.1)
            way = classes.shape[1]
            pred = np.where(margin > 0, gt, (gt + rng.integers(1, way, gt.shape)) % way)
            sides[side].append(Test(classes, supports, queries, gt, pred, margin))
    return sides


def values_of(test):
    """Return each value of a test: (E, Q) for those of queries, and (E,) for the AUROC.

    The later half of the queries stand for those of unknown classes. A known query
    scores its margin and an unknown one the opposite, so every query moves the AUROC.
    """
    known, unknown = np.split(test.margin, 2, axis=1)
    return {
        "loss": np.logaddexp(0, -test.margin),
        "skewed loss": np.exp(-2 * test.margin),
        "hit": test.margin > 0.5,
        "near 99%": test.margin > -1.45,
        "auroc": (known[:, :, None] > -unknown[:, None]).mean(axis=(1, 2)),
    }


def collect(design, test, **metadata):
    """Return a test as a run."""
    values = values_of(test)
    if design.form == "test set":  # a batch is no episode
        del values["auroc"]
    agg = ecm.EpisodeAggregator(
        CLASSES,
        class_groups=GROUPS.tolist(),
        ignore_index=IGNORED if design.is_open_set else None,
        values={name: DIRECTIONS[name] for name in values},
        subjects=_subject_of(design) if design.subjects else None,
        metadata=metadata,
    )
    classes, supports, queries, gt, pred, _ = test
    if design.is_open_set:
        way = WAY // 2
        classes, supports = classes[:, :way], supports[:, :way]
        gt, pred = np.where(gt < way, gt, IGNORED), pred % way
    ids = {"query_ids": queries} if design.has_ids else {}
    if design.form == "test set":
        values = {name: each[0] for name, each in values.items()}
        agg.add_queries(gt[0], pred[0], values=values, **{k: ids[k][0] for k in ids})
        return agg
    if design.has_ids and design.form == "episodes":
        ids |= {"support_ids": supports, "support_labels": np.arange(classes.shape[1])}
    agg.add_episodes(classes, gt, pred, values=values, **ids)
    return agg


def _subject_of(design):
    return np.arange(CLASSES * design.each) % design.each % design.subjects


def _effects(design, rng, fixed):
    """Return each sample's effect as a query and as a support, as (2, samples)."""

    def drawn(rng, count):  # most of it is the same for both methods
        return rng.normal(0, 0.7, count) + rng.normal(0, 0.3, (2, count))

    true = np.arange(CLASSES * design.each) // design.each
    of_classes = 0.5 * drawn(rng if design.over == "classes" else fixed, CLASSES)
    of_classes -= NOVEL_HANDICAP * (GROUPS == "novel")
    pool = fixed if design.over == "episodes" and not design.has_folds else rng
    of_samples = drawn(pool, len(true))
    if design.subjects:
        of_samples += 0.6 * drawn(pool, design.subjects)[:, _subject_of(design)]
    return of_classes[:, true] + of_samples, 0.5 * of_samples


def _tasks(design, rng):
    """Return the classes, the supports, the queries and their labels."""
    if design.form != "episodes":
        queries = np.arange(CLASSES * design.each)[None]
        return np.arange(CLASSES)[None], None, queries, queries // design.each
    classes = rng.random((EPISODES, CLASSES)).argsort()[:, :WAY]
    drawn = rng.random((EPISODES, WAY, design.each), np.float32).argsort()
    drawn = drawn[..., : 1 + QUERIES] + design.each * classes[..., None]
    gt = np.tile(np.arange(WAY).repeat(QUERIES), (EPISODES, 1))
    return classes, drawn[..., 0], drawn[..., 1:].reshape(gt.shape), gt
