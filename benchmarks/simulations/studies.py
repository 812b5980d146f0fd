"""A simulated study: several methods, on several data sets or shots, with seeds.

As in designs.py, an answer is right if a sum of normal effects is positive.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

import episodic_cm as ecm

CLASSES, EACH, WAY, QUERIES = 10, 40, 5, 3


class Study(NamedTuple):
    """What is tested, and what the runs have in common."""

    form: str = "episodes"  # or "a test set"
    has_ids: bool = False
    methods: int = 2
    data_sets: int = 4
    shots: int = 1
    seeds: int = 1
    seed_draws: bool = False  # whether a seed also sets the episodes of all methods
    episodes: int = 100


def simulate(study, seed):
    """Return the runs of a study, with method, dataset, shot and seed as metadata.

    Another seed gives other episodes and trainings. It gives other samples too, if
    they have ids or are the test set of a single run.
    """
    rng, fixed, runs = np.random.default_rng(seed), np.random.default_rng(0), []
    is_episodic = study.form == "episodes"
    has_new_samples = study.has_ids or (not is_episodic and study.seeds == 1)
    luck = rng.normal(0, 0.08, (study.methods, study.seeds, study.data_sets))

    for data in range(study.data_sets):
        source = rng if has_new_samples else fixed
        of_samples = source.normal(0, 0.7, CLASSES * EACH)
        of_samples = of_samples + source.normal(0, 0.3, (study.methods, CLASSES * EACH))
        of_samples += fixed.normal(0, 0.3, CLASSES).repeat(EACH)
        tasks = [
            _tasks(study, rng) for _ in range(study.seeds if study.seed_draws else 1)
        ]
        settings = product(range(study.shots), range(study.methods), range(study.seeds))
        for shot, method, number in settings:
            classes, samples, of_tasks = tasks[number % len(tasks)]
            skill = 0.5 + 0.15 * (data % 4) + 0.2 * shot - 0.1 * method
            skill += luck[method, number, data] * (study.seeds > 1)
            noise = rng.normal(0, 0.4, samples.shape)
            is_right = skill + of_samples[method][samples] + of_tasks + noise > 0
            agg = ecm.EpisodeAggregator(
                class_names=[f"{data}.{each}" for each in range(CLASSES)],
                metadata={
                    "method": f"method {method}",
                    "dataset": f"data set {data}",
                    "shot": 2**shot,
                    "seed": number,
                },
            )
            _add(agg, study, classes, samples, is_right)
            runs.append(agg)
    return runs


def _tasks(study, rng):
    """Return the classes as (E, way), the samples as (E, way, Q), and their effect."""
    if study.form != "episodes":
        samples = np.arange(CLASSES * EACH).reshape(1, CLASSES, EACH)
        return np.arange(CLASSES)[None], samples, 0
    classes = rng.random((study.episodes, CLASSES)).argsort()[:, :WAY]
    places = rng.random((study.episodes, WAY, EACH), np.float32).argsort()[
        ..., :QUERIES
    ]
    of_tasks = rng.normal(0, 0.4, (study.episodes, WAY, 1))
    return classes, EACH * classes[..., None] + places, of_tasks


def _add(agg, study, classes, samples, is_right):
    way = classes.shape[1]
    gt = np.broadcast_to(np.arange(way)[:, None], samples.shape)
    pred = np.where(is_right, gt, (gt + 1 + samples % 2) % way)
    gt, pred, samples = (each.reshape(len(gt), -1) for each in (gt, pred, samples))
    if study.form == "episodes":
        agg.add_episodes(
            classes, gt, pred, query_ids=samples if study.has_ids else None
        )
    else:
        agg.add_queries(gt[0], pred[0], query_ids=samples[0] if study.has_ids else None)
