"""Protocols that split one data set anew for each run: by supports, or into folds."""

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

# The labelled pixels of each class of a scene, in the order of their classes.
SIZES = np.array([20, 28, 46, 93, 205, 237, 386, 483])
CLASSES = len(SIZES)
PIXELS = np.arange(CLASSES).repeat(SIZES)
IS_RARE = SIZES < 30


def hyperspectral(rng, gap, metric, seeds, shots=(5,), share_splits=True):
    """Draw some pixels of each class as supports, and test on all the others.

    The truth is over new supports and trainings. A verdict is also for new pixels.
    """
    study = KnownStudy(metric, across="seed")
    skills = draw_skills(rng, gap, CLASSES)
    if metric == "macro_recall":
        # The rare classes are hard. Method 0 wins by them, and loses on the others, so
        # a comparison without them would name the wrong winner.
        skills[:, IS_RARE] -= 1.7
        skills[0] += np.where(IS_RARE, 8 * gap, -2 * gap)
    of_pixels = skills[:, PIXELS] + draw_effects(rng, SAMPLE_SD, PIXELS.shape)

    for shot in shots:
        splits = [[_draw_queries(rng, shot) for _ in range(seeds)] for _ in METHODS]
        correlation = 0.7 if share_splits else 0
        lucks = draw_effects(rng, SUPPORT_SD, (seeds, CLASSES), correlation)
        lucks += draw_effects(rng, TRAINING_SD, (seeds, 1), correlation=0)
        for method in METHODS:
            level = of_pixels[method] + gain_from(shot / 5)
            truth = _true_score(metric, level, shot)
            for seed, queries in enumerate(splits[0 if share_splits else method]):
                gt = PIXELS[queries]
                luck = lucks[method, seed, gt]
                pred = answer(rng, gt, level[queries] + luck, CLASSES)
                run = study.add_run(method, shot, seed, truth=truth)
                run.add_queries(gt, pred, query_ids=queries)
    return study


def _draw_queries(rng, shot):
    """Return the pixels that are left when each class has given its supports."""
    shuffled_within_classes = np.argsort(PIXELS + rng.random(len(PIXELS)))
    of_classes = np.split(shuffled_within_classes, SIZES.cumsum()[:-1])
    return np.concatenate([pixels[shot:] for pixels in of_classes])


def _true_score(metric, level, shot):
    """Return the true macro recall or kappa, from the level of each pixel."""
    recalls = np.bincount(PIXELS, chance(level, SUPPORT_SD, TRAINING_SD)) / SIZES
    if metric == "macro_recall":
        return recalls.mean()
    # The matrix that a test is expected to give, as shares of its queries.
    is_diagonal = np.eye(CLASSES, dtype=bool)
    rows = np.where(is_diagonal, recalls, (1 - recalls[:, None]) / (CLASSES - 1))
    matrix = rows * (SIZES - shot)[:, None] / (SIZES - shot).sum()
    by_chance = matrix.sum(axis=1) @ matrix.sum(axis=0)
    return (matrix.trace() - by_chance) / (1 - by_chance)


def cross_validation(rng, gap, repeats=1, has_ids=True):
    """Test on five folds of 500 samples, and perhaps repeat that with other folds.

    The truth is over new folds and trainings, on these samples. With ids, a verdict is
    also for new samples.
    """
    study = KnownStudy(across="fold")
    classes, each = 5, 100
    labels = np.arange(classes).repeat(each)
    levels = draw_skills(rng, gap, classes)[:, labels]
    levels += draw_samples(rng, classes, each, are_redrawn=has_ids)
    orders = [rng.permutation(len(labels)) for _ in range(repeats)]
    folds = [fold for order in orders for fold in np.split(order, 5)]

    for number, samples in enumerate(folds):
        gt, ids = labels[samples], samples if has_ids else None
        for method in METHODS:
            truth = chance(levels[method], TRAINING_SD).mean()
            level = levels[method, samples] + rng.normal(0, TRAINING_SD)
            run = study.add_run(method, number=number, truth=truth, num_classes=classes)
            run.add_queries(gt, answer(rng, gt, level, classes), query_ids=ids)
    return study
