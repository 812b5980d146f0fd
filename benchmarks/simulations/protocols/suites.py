"""Protocols that report four fixed test sets and their mean."""

from typing import NamedTuple

import numpy as np

from benchmarks.simulations.protocols.model import (
    METHODS,
    SAMPLE_SD,
    TRAINING_SD,
    answer,
    chance,
    draw_effects,
    draw_samples,
    draw_skills,
)
from benchmarks.simulations.protocols.study import KnownStudy

MOST_CLASSES, EACH = 16, 50
HARDER = 0.1  # each test set is so much harder than the one before


class Suite(NamedTuple):
    """What four test sets have in common."""

    # The "same" samples, "altered" versions of them, or "other" ones. Other samples
    # also have trainings of their own.
    samples: str
    classes: tuple = (10, 10, 10, 10)
    each: int = EACH  # the samples of a class
    has_own_names: bool = False  # whether each test set names its classes differently
    has_own_ids: bool = False  # or else each numbers its samples from 0
    has_own_labels: bool = False  # whether each asks another question of a sample


GROWING = 10, 12, 14, 16
DATA_SETS = Suite("other", GROWING, has_own_names=True)
DOMAINS = Suite("other", has_own_ids=True)  # photos and sketches of the same classes
SESSIONS = Suite("same", GROWING)  # class-incremental: each session adds two classes
CORRUPTIONS = Suite("altered")  # blurred or noisy copies
PROMPTS = Suite("altered", has_own_names=True)
# Such as four findings, each present or absent, on the same X-rays.
LABELS = Suite("altered", (2, 2, 2, 2), 250, has_own_names=True, has_own_labels=True)


def four_test_sets(rng, gap, suite, seeds=(1, 1), has_ids=True, has_names=True):
    """Test on a suite. `seeds` counts the trainings of each method.

    The truth of a cell of one run is over new samples. That of several runs is over new
    trainings, on these samples. With ids, a verdict is always for new samples too.
    """
    most_seeds = max(seeds)
    study = KnownStudy(across="seed" if most_seeds > 1 else None, has_average=True)

    def draw_samples_and_trainings(classes):
        are_redrawn = has_ids or most_seeds == 1
        return (
            draw_samples(rng, classes, EACH, are_redrawn=are_redrawn),
            draw_effects(rng, TRAINING_SD, (most_seeds,), correlation=0.5),
        )

    skills = draw_skills(rng, gap, MOST_CLASSES)
    of_pool, of_trainings = draw_samples_and_trainings(MOST_CLASSES)

    for setting, classes in enumerate(suite.classes):
        gt = np.arange(classes).repeat(suite.each)
        of_samples = of_pool[:, : len(gt)]
        if suite.samples == "other":
            of_samples, of_trainings = draw_samples_and_trainings(classes)
        elif suite.samples == "altered":
            of_samples = _altered(rng, of_samples)
        if suite.has_own_labels:
            gt = rng.permutation(gt)
        ids = _sample_ids(suite, setting, len(gt)) if has_ids else None
        names = _class_names(suite, setting) if has_names else None

        for method in METHODS:
            skill = skills[method, gt] - HARDER * setting
            level = skill + of_samples[method]
            if seeds[method] > 1:
                truth, lucks = chance(level, TRAINING_SD).mean(), of_trainings[method]
            else:
                truth, lucks = chance(skill, SAMPLE_SD).mean(), [0]
            for seed in range(seeds[method]):
                pred = answer(rng, gt, level + lucks[seed], classes)
                run = study.add_run(
                    method, setting, seed, truth=truth, class_names=names
                )
                run.add_queries(gt, pred, query_ids=ids)
    return study


def _altered(rng, of_samples):
    """Return effects of the same spread, which correlate with these at 0.8."""
    return 0.8 * of_samples + 0.6 * draw_effects(rng, SAMPLE_SD, of_samples.shape[1:])


def _sample_ids(suite, setting, count):
    first = 1000 * setting if suite.has_own_ids else 0
    return first + np.arange(count)


def _class_names(suite, setting):
    kind = f"test set {setting}, class" if suite.has_own_names else "class"
    return [f"{kind} {number}" for number in range(suite.classes[setting])]
