"""Protocols in which a run lacks some samples of its test set."""

from itertools import product

import numpy as np
from scipy.special import ndtr

from benchmarks.simulations.protocols.model import (
    METHODS,
    SAMPLE_SD,
    TRAINING_SD,
    answer,
    chance,
    draw_effects,
    draw_skills,
)
from benchmarks.simulations.protocols.study import KnownStudy

SAMPLES = 2000


def lost_answers(rng, gap, shares):
    """Let each model fail on a share of the samples, mostly on those hard for it.

    The truth of a cell is over new samples that its model answers. A verdict is for all
    samples.
    """
    study, classes = KnownStudy(), 4
    gt = np.arange(SAMPLES) % classes
    skills = draw_skills(rng, gap, classes)
    of_samples = draw_effects(rng, SAMPLE_SD, (SAMPLES,))

    for method, share in zip(METHODS, shares, strict=True):
        is_kept = rng.random(SAMPLES) < _chance_to_answer(of_samples[method], share)
        pred = answer(rng, gt, skills[method, gt] + of_samples[method], classes)
        run = study.add_run(method, truth=_accuracy_if_answered(skills[method], share))
        run.add_queries(gt[is_kept], pred[is_kept], query_ids=np.flatnonzero(is_kept))
    return study


def _chance_to_answer(effect, share_lost):
    """Lose none of the easiest samples, and the hardest at twice the mean rate."""
    return 1 - 2 * share_lost * ndtr(-2 * effect / SAMPLE_SD)


def _accuracy_if_answered(skills, share_lost):
    """Integrate over the effect of a sample, which has no closed form here."""
    z = np.linspace(-5, 5, 201)
    effects = SAMPLE_SD * z
    density = np.exp(-(z**2) / 2) * _chance_to_answer(effects, share_lost)
    accuracies = chance(skills[:, None] + effects).mean(axis=0)
    return np.average(accuracies, weights=density)


def stopped_early(rng, gap, done, seeds=1):
    """Stop the first run of method 1 after a share of a test that is sorted by class.

    The truth of a cell of one run is over new samples of the classes that it reached.
    That of several is over new trainings, on all these samples. A verdict is for new
    samples of all classes.
    """
    study, classes = KnownStudy(across="seed" if seeds > 1 else None), 10
    gt = np.arange(classes).repeat(SAMPLES // classes)
    skills = draw_skills(rng, gap, classes)[:, gt]
    levels = skills + draw_effects(rng, SAMPLE_SD, (SAMPLES,))
    training_sd = TRAINING_SD if seeds > 1 else 0

    for method, seed in product(METHODS, range(seeds)):
        has_stopped = method == 1 and seed == 0
        reached = np.arange(int(done * SAMPLES) if has_stopped else SAMPLES)
        if seeds > 1:
            truth = chance(levels[method], TRAINING_SD).mean()
        else:
            truth = chance(skills[method, reached], SAMPLE_SD).mean()
        pred = answer(rng, gt, levels[method] + rng.normal(0, training_sd), classes)
        run = study.add_run(method, number=seed, truth=truth, num_classes=classes)
        run.add_queries(gt[reached], pred[reached], query_ids=reached)
    return study
