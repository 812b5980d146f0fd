"""Protocols whose samples come from a few patients. The truth is over new patients."""

from typing import NamedTuple

import numpy as np

from benchmarks.simulations.protocols.model import (
    METHODS,
    PATIENT_SD,
    SAMPLE_SD,
    answer,
    chance,
    draw_effects,
    draw_skills,
)
from benchmarks.simulations.protocols.study import KnownStudy

CLASSES = 3


class Task(NamedTuple):
    """Some samples of the patients, and how both methods fare on them."""

    gt: np.ndarray
    ids: np.ndarray
    levels: np.ndarray
    truths: np.ndarray
    class_names: list
    subjects: dict  # the patient of each sample id


def leave_one_patient_out(rng, gap, has_subjects=True):
    """Test each of ten patients as a fold. They have 25 to 145 samples."""
    study = KnownStudy(across="fold")
    sizes = 5 * rng.integers(5, 30, size=10)
    patient_of, of_patients = _draw_patients(rng, sizes)
    task = _draw_task(rng, gap, patient_of, of_patients)
    subjects = task.subjects if has_subjects else None

    for patient in range(len(sizes)):
        own = patient_of == patient
        for method in METHODS:
            pred = answer(rng, task.gt, task.levels[method], CLASSES)
            run = study.add_run(
                method,
                number=patient,
                truth=task.truths[method],
                class_names=task.class_names,
                subjects=subjects,
            )
            run.add_queries(task.gt[own], pred[own], query_ids=task.ids[own])
    return study


def three_tasks(rng, gap):
    """Test three tasks on the same 30 patients, who have 5 to 29 samples in each."""
    study = KnownStudy(has_average=True)
    patient_of, of_patients = _draw_patients(rng, rng.integers(5, 30, size=30))

    for setting in range(3):
        task = _draw_task(rng, gap, patient_of, of_patients, setting)
        for method in METHODS:
            pred = answer(rng, task.gt, task.levels[method], CLASSES)
            run = study.add_run(
                method,
                setting,
                truth=task.truths[method],
                class_names=task.class_names,
                subjects=task.subjects,
            )
            run.add_queries(task.gt, pred, query_ids=task.ids)
    return study


def _draw_patients(rng, sizes):
    """Return the patient of each sample, and the effect of each patient."""
    patient_of = np.arange(len(sizes)).repeat(sizes)
    return patient_of, draw_effects(rng, PATIENT_SD, sizes.shape)


def _draw_task(rng, gap, patient_of, of_patients, setting=0):
    """Return a task with classes and samples of its own."""
    gt = rng.integers(CLASSES, size=len(patient_of))
    ids = 10_000 * setting + np.arange(len(gt))
    skills = draw_skills(rng, gap, CLASSES)
    of_samples = draw_effects(rng, SAMPLE_SD, gt.shape)
    return Task(
        gt,
        ids,
        levels=skills[:, gt] + of_patients[:, patient_of] + of_samples,
        truths=chance(skills, SAMPLE_SD, PATIENT_SD).mean(axis=1),
        class_names=[f"task {setting}, class {number}" for number in range(CLASSES)],
        subjects=dict(zip(ids.tolist(), patient_of.tolist(), strict=True)),
    )
