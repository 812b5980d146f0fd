"""A grid of test designs, and two simulated methods to test under each.

An answer is right if a sum of normal effects is positive. Classes, subjects, queries
and supports each have one effect that all models share and one for each method. A
training shifts every answer and each sample, and each task and each try adds noise.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

import episodic_cm as ecm

CLASSES, EACH, WAY, QUERIES, EPISODES = 10, 60, 5, 3, 100
POOL = CLASSES * EACH
TRUE = np.arange(2 * POOL) // EACH % CLASSES  # a second pool serves as other samples


class Design(NamedTuple):
    """How two methods are tested."""

    form: str = "episodes"  # or one test set in "one call", "batches" or "shards"
    ids: str = "supports"  # "none", "queries", or "supports" too
    subjects: int = 0
    # Those of b are the "same", or "other" ones, or each training has its "own".
    # With "more shots", a has five supports for the one that b has.
    draws: str = "same"
    trainings: int = 1
    tries: int = 1
    nested: bool = False  # whether each subject has one class, and not all
    shot: int = 1
    paired: bool = False  # whether the trainings of a and b share their seeds

    @property
    def can_be_entered(self):
        """Whether the library's calls can take such a test."""
        has_episodes = self.form == "episodes"
        return not (
            (self.subjects and self.ids == "none")
            or (self.ids == "supports" and self.form in ("batches", "shards"))
            or (self.draws in ("own", "more shots") and not has_episodes)
            or (self.draws == "own" and self.trainings == 1)
            or (self.draws == "more shots" and self.trainings > 1)
        )

    def __str__(self):
        changed = self._asdict().items()
        usual = Design(form="", ids="", draws="")._asdict()
        return ", ".join(f"{k}={v}" for k, v in changed if v != usual[k])


def grid():
    choices = product(
        ["episodes", "one call", "batches", "shards"],
        ["none", "queries", "supports"],
        [0, 12, 60],
        ["same", "other", "own", "more shots"],
        [1, 3, 5],
        [1, 3],
    )
    return [design for each in choices if (design := Design(*each)).can_be_entered]


def simulate(design, seed, skills=(1.3, 1.1)):
    """Return the runs of a and of b, as two lists.

    Another seed changes just what an interval claims to allow for. Without ids the
    pool stays fixed, and with query ids only, so do the supports.
    """
    rng = np.random.default_rng(seed)
    is_anonymous_test = design.form != "episodes" and design.trainings == 1
    pool_is_new = design.ids != "none" or is_anonymous_test
    as_query, as_support = _effects(design, rng if pool_is_new else None)
    if design.ids != "supports" or design.form != "episodes":
        as_support = _effects(design, None)[1]
    of_class = np.random.default_rng(0).normal(0, 0.3, (3, CLASSES))
    tasks = _tasks(design, rng if pool_is_new or design.form == "episodes" else None)
    seeds = rng.normal(0, 0.1, design.trainings) * design.paired

    sides = []
    for side, skill in enumerate(skills):
        sides.append(runs := [])
        for training in range(design.trainings):
            classes, queries, supports, noise = tasks(side)
            shared = of_class[0][TRUE] + of_class[1 + side][TRUE] + as_query[side]
            if design.trainings > 1:
                shared += seeds[training] + rng.normal(0, 0.05)
                shared += rng.normal(0, 0.2, len(shared))
            luck = skill + shared[queries] + noise
            luck += as_support[side][supports].mean(axis=2, keepdims=True)
            luck = luck.repeat(design.tries, axis=0)
            is_right = luck + rng.normal(0, 0.3, luck.shape) > 0
            given = (
                each.repeat(design.tries, 0) for each in (classes, queries, supports)
            )
            metadata = {"method": "ab"[side], "seed": training}
            runs.append(_collect(design, *given, is_right, metadata))
    return sides


def options(design):
    """Return the keywords that `compare` and `table` need for a design."""
    if design.paired:
        return {"paired": True}
    may_be_a_mask = design[:2] == ("one call", "none") and design.trainings == 1
    return {"over": "samples"} if may_be_a_mask else {}


def _subject_of(design):
    place = np.arange(2 * POOL) % EACH
    if design.nested:
        each = design.subjects // CLASSES
        return TRUE * each + place % each
    return place % max(design.subjects, 1)


def _effects(design, rng):
    """Return each sample's effect as a query and as a support, for each method."""
    rng, effects = rng or np.random.default_rng(1), []
    for shared, own in (0.7, 0.3), (0.5, 0.25):
        of_samples = rng.normal(0, shared, 2 * POOL) + rng.normal(0, own, (2, 2 * POOL))
        if count := design.subjects:
            of_subjects = rng.normal(0, shared, count) + rng.normal(0, own, (2, count))
            of_samples += 0.6 * of_subjects[:, _subject_of(design)]
        effects.append(of_samples)
    return effects


def _tasks(design, rng):
    """Return a function from a side to its classes, queries, supports and noise.

    They have the shapes (E, way), (E, way, queries), (E, way, shot) and that of the
    queries. A test set is one episode.
    """
    rng = rng or np.random.default_rng(2)

    def episodes():
        classes = rng.random((EPISODES, CLASSES)).argsort()[:, :WAY]
        drawn = rng.random((EPISODES, WAY, EACH), np.float32).argsort()[
            ..., : QUERIES + 5
        ]
        drawn = drawn + EACH * classes[..., None]
        # Supports without ids come from a pool of their own.
        supports = drawn[..., QUERIES:] + POOL * (design.ids == "queries")
        queries = drawn[..., :QUERIES]
        return classes, queries, supports, rng.normal(0, 0.4, queries.shape)

    def test_set(pool):
        queries = POOL * pool + np.arange(POOL).reshape(1, CLASSES, EACH)
        supports = POOL * (1 - pool) + np.arange(POOL).reshape(queries.shape)[..., :5]
        noise = rng.normal(0, 0.4, queries.shape)
        return np.arange(CLASSES)[None], queries, supports, noise

    drawn = [episodes() if design.form == "episodes" else test_set(n) for n in (0, 1)]

    def of_side(side):
        own = drawn[side if design.draws == "other" else 0]
        classes, queries, supports, noise = episodes() if design.draws == "own" else own
        shot = 5 if (design.draws, side) == ("more shots", 0) else design.shot
        return classes, queries, supports[..., :shot], noise

    return of_side


def _collect(design, classes, queries, supports, is_right, metadata):
    way, count = classes.shape[1], len(classes)
    gt = np.broadcast_to(np.arange(way)[:, None], queries.shape)
    pred = np.where(is_right, gt, (gt + 1 + queries % 2) % way)
    ids = {} if design.ids == "none" else {"query_ids": queries}
    if design.ids == "supports":
        labels = np.broadcast_to(np.arange(way)[:, None], supports.shape)
        ids |= {"support_ids": supports, "support_labels": labels}
    agg = ecm.EpisodeAggregator(CLASSES, metadata=metadata)
    if design.form == "episodes":
        flat = {name: each.reshape(count, -1) for name, each in ids.items()}
        agg.add_episodes(
            classes, gt.reshape(count, -1), pred.reshape(count, -1), **flat
        )
    elif design.form == "one call":
        flat = {name: each.ravel() for name, each in ids.items()}
        agg.add_episode(classes[0], gt.ravel(), pred.ravel(), **flat)
    else:
        shards = [agg, ecm.EpisodeAggregator(CLASSES)]
        order = np.random.default_rng(0).permutation(gt.size)
        for n, rows in enumerate(np.array_split(order, 3)):
            given = {name: each.ravel()[rows] for name, each in ids.items()}
            shard = shards[n % 2] if design.form == "shards" else agg
            shard.add_queries(gt.ravel()[rows], pred.ravel()[rows], **given)
        agg = ecm.merge(shards) if design.form == "shards" else agg
    if design.subjects:
        agg.subjects = _subject_of(design)
    return agg
