"""Simulated tests of two methods on classes that are far from even.

As in designs.py, an answer is right if a sum of normal effects is positive. Here the
classes differ in how many queries they get, and in how often they are named.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

import episodic_cm as ecm

CLASSES, EPISODES, POOL, IGNORED = 6, 220, 660, -100
SKILLS = np.array([1.5, 1.3, 0.6, 0.9, 1.1, 1.4])  # recalls of 70% to 90%
GROUPS = ["base"] * 5 + ["novel"]
SLICES = 10  # the samples of one patient


class Balance(NamedTuple):
    """How the queries are spread. The odd classes come last."""

    name: str
    in_test_set: tuple = (120,) * CLASSES  # the queries of each class
    in_episode: tuple = (4,) * CLASSES
    in_all: int = 0  # if not 0, the last class has just so many queries in the run
    is_shunned: bool = False  # whether the last class is hardly ever predicted
    is_rarely_drawn: bool = False  # whether the last two come up about twice in a run


class Form(NamedTuple):
    """How the test is run, and what its intervals are to be over."""

    name: str
    over: str
    way: int = 0  # 0 for one test set
    subjects: int = 0  # who each have all classes
    has_patients: bool = False  # who each have one class
    trainings: int = 1


BALANCES = [
    Balance("even"),
    Balance("a long tail", (660, 110, 50, 30, 14, 8), (12, 6, 3, 2, 1, 1)),
    Balance("a class of 1", (400, 200, 100, 100, 100, POOL), in_all=1),
    Balance("a class of 10", (400, 200, 100, 100, 100, POOL), in_all=10),
    Balance("hardly predicted", is_shunned=True),
    Balance("rarely drawn", is_rarely_drawn=True),
]
FORMS = [
    Form("Episodes", "episodes", way=3),
    Form("Episodes, over samples", "samples", way=CLASSES),
    Form("Episodes, 60 subjects", "subjects", way=3, subjects=60),
    Form("Episodes, 3 trainings", "episodes", way=CLASSES, trainings=3),
    Form("A test set", "samples"),
    Form("A test set, 12 subjects", "subjects", subjects=12),
    Form("A test set, patients", "subjects", has_patients=True),
    Form("A test set, 3 trainings", "samples", trainings=3),
    Form("A test set without ids, 3 trainings", "episodes", trainings=3),
]


def grid():
    return list(product(FORMS, BALANCES))


def simulate(form, balance, seed):
    """Return the runs of a and of b, which is a little worse, as two lists.

    Another seed changes just what an interval claims to allow for.
    """
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    subject_of = _subject_of(form)
    of_samples = _effects(fixed if form.over == "episodes" else rng, subject_of)
    is_one_fixed_test = form.over == "episodes" and not form.way
    classes, samples, is_asked = _queries(
        form, balance, fixed if is_one_fixed_test else rng
    )
    skills = np.where(_is_shunned(balance), -3, SKILLS)[classes][..., None]
    of_tasks = rng.normal(0, 0.4, skills.shape) if form.way else 0

    sides = [], []
    for side, training in product(range(2), range(form.trainings)):
        luck = skills - 0.15 * side + of_samples[side][samples] + of_tasks
        if form.trainings > 1:
            luck = (
                luck + rng.normal(0, 0.1) + rng.normal(0, 0.1, CLASSES)[samples // POOL]
            )
        is_right = luck + rng.normal(0, 0.4, samples.shape) > 0
        agg = ecm.EpisodeAggregator(
            CLASSES,
            class_groups=GROUPS,
            ignore_index=IGNORED,
            no_answer=-1,
            metadata={"method": "ab"[side], "seed": training},
            subjects=subject_of,
        )
        gt = np.where(is_asked, classes[..., None], IGNORED)
        pred = np.where(is_right, gt, _errors(classes, samples.shape, balance, rng))
        _add(agg, form, classes, gt, pred, samples)
        sides[side].append(agg)
    return sides


def _is_shunned(balance):
    return (np.arange(CLASSES) == CLASSES - 1) & balance.is_shunned


def _subject_of(form):
    samples = np.arange(CLASSES * POOL)
    if form.has_patients:
        return samples // SLICES
    return samples % form.subjects if form.subjects else None


def _effects(rng, subject_of):
    """Return each sample's effect under each method, as (2, samples)."""

    def drawn(count):
        return rng.normal(0, 0.7, count) + rng.normal(0, 0.3, (2, count))

    effects = drawn(CLASSES * POOL)
    if subject_of is not None:
        effects += 0.6 * drawn(subject_of.max() + 1)[:, subject_of]
    return effects


def _queries(form, balance, rng):
    """Return the classes as (E, way), and the samples and a mask as (E, way, most).

    The mask marks the samples that are queries. A test set is one episode.
    """
    is_rare = (np.arange(CLASSES) >= CLASSES - 2) & balance.is_rarely_drawn
    if form.way:
        odds = np.where(is_rare, 0.005, 1)
        ranks = rng.exponential(size=(EPISODES, CLASSES)) / odds
        classes, sizes = ranks.argsort()[:, : form.way], np.array(balance.in_episode)
        firsts = rng.integers(120, size=(*classes.shape, 1))
        places = (firsts + 7 * np.arange(sizes.max())) % 120  # of 120 samples a class
        sizes = sizes[classes]
        if form.way == CLASSES:  # all are on offer, so a rare one seldom has queries
            sizes *= ~is_rare[classes] | (rng.random(classes.shape) < 2 / EPISODES)
    else:
        classes, places = np.arange(CLASSES)[None], np.arange(POOL)
        sizes = np.where(is_rare, rng.poisson(2, CLASSES), balance.in_test_set)[None]
    samples = POOL * classes[..., None] + places
    is_asked = np.arange(samples.shape[-1]) < sizes[..., None]
    if balance.in_all:
        of_last = np.flatnonzero(is_asked & (samples // POOL == CLASSES - 1))
        is_asked.flat[of_last[balance.in_all :]] = False
    return classes, samples, is_asked


def _errors(classes, shape, balance, rng):
    """Return a wrong answer for each sample: none, or another class on offer."""
    pull = np.sqrt(balance.in_test_set) * np.where(_is_shunned(balance), 0.01, 1)
    if balance.in_all:
        pull[-1] = np.sqrt(balance.in_all)
    way = classes.shape[1]
    limits = (pull[classes][:, None] * (1 - np.eye(way))).cumsum(axis=-1)
    luck = rng.random(shape) * limits[..., -1:]
    labels = (luck[..., None] > limits[:, :, None]).sum(axis=-1)
    named = np.take_along_axis(classes[:, None], labels, axis=-1)
    return np.where(rng.random(shape) < 0.1, -1, named)


def _add(agg, form, classes, gt, pred, samples):
    gt, pred, samples = (each.reshape(len(gt), -1) for each in (gt, pred, samples))
    has_ids = form.over != "episodes"
    if form.way:
        ids = samples if has_ids else None
        agg.add_episodes(classes, gt, pred, label_space="global", query_ids=ids)
    else:
        agg.add_queries(gt[0], pred[0], query_ids=samples[0] if has_ids else None)
