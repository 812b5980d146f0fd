"""Protocols that test on episodes."""

from itertools import product

import numpy as np

from benchmarks.simulations.protocols.model import (
    METHODS,
    SAMPLE_SD,
    SUPPORT_SD,
    TRAINING_SD,
    answer,
    chance,
    draw_effects,
    draw_samples,
    draw_skills,
    gain_from,
)
from benchmarks.simulations.protocols.study import KnownStudy

CLASSES, IMAGES = 20, 30  # the pool, and the images of each class
EPISODES, WAY, QUERIES = 150, 5, 5


def few_shot(rng, gap, seeds=1, shots=(1,), has_ids=False):
    """Test on 5-way episodes, which a seed sets for both methods.

    The truth is over new episodes and trainings. With ids, a verdict is also for new
    images.
    """
    study = KnownStudy(across="seed" if seeds > 1 else None, has_average=len(shots) > 1)
    training_sd = TRAINING_SD if seeds > 1 else 0
    of_images = draw_skills(rng, gap, CLASSES).repeat(IMAGES, axis=1)
    of_images += draw_samples(rng, CLASSES, IMAGES, are_redrawn=has_ids)
    gt = np.tile(np.arange(WAY).repeat(QUERIES), (EPISODES, 1))

    for shot, seed in product(shots, range(seeds)):
        classes, images = _draw_episodes(rng)
        of_supports = draw_effects(rng, SUPPORT_SD, (EPISODES, WAY))
        of_training = draw_effects(rng, training_sd, (), correlation=0)
        for method in METHODS:
            level = of_images[method] + gain_from(shot)
            truth = chance(level, SUPPORT_SD, training_sd).mean()
            luck = of_supports[method].repeat(QUERIES, axis=1) + of_training[method]
            pred = answer(rng, gt, level[images] + luck, WAY)
            run = study.add_run(method, shot, seed, truth=truth)
            run.add_episodes(classes, gt, pred, query_ids=images if has_ids else None)
    return study


def _draw_episodes(rng):
    """Return the classes and the query images, with a row for each episode."""
    classes = rng.random((EPISODES, CLASSES)).argsort()[:, :WAY]
    places = rng.random((EPISODES, WAY, IMAGES)).argsort()[..., :QUERIES]
    images = IMAGES * classes[..., None] + places
    return classes, images.reshape(EPISODES, -1)


def segmentation(rng, gap):
    """Test the mean IoU on four folds of five classes, as PASCAL-5i does.

    An episode is a mask of one class and the background, which is class 0 in every
    fold. The truth is over new episodes.
    """
    study = KnownStudy("macro_iou", has_average=True)
    folds, classes, episodes, pixels = 4, 5, 200, 20
    gt = np.tile(np.arange(pixels) % 2, (episodes, 1))

    for fold in range(folds):
        skills = draw_skills(rng, gap, classes)
        shown = rng.integers(classes, size=episodes)
        levels = skills[:, shown] + draw_effects(rng, SAMPLE_SD, (episodes,))
        offered = np.column_stack([np.zeros_like(shown), 1 + classes * fold + shown])
        for method in METHODS:
            pred = answer(rng, gt, levels[method][:, None], 2)
            run = study.add_run(method, fold, truth=_true_iou(skills[method]))
            run.add_episodes(offered, gt, pred)
    return study


def _true_iou(skills):
    """Return the mean IoU of some classes and their background."""
    of_classes = chance(skills, SAMPLE_SD)
    recalls = np.append(of_classes, of_classes.mean())
    # Half of a mask is background, so a class gains as many pixels as it loses.
    unions = 1 + (1 - recalls)
    return np.mean(recalls / unions)
