"""The ways in which papers test two methods, simulated with known true values.

A protocol takes a random generator and the gap by which method 0 leads::

    study = PROTOCOLS["Sessions, 3 seeds, ids"](np.random.default_rng(0), CLEAR_GAP)
    study.table(), study.compare(), study.truth(method=0, setting="Average")

Start reading at model.py, which says how the methods answer.
"""

from functools import partial

from benchmarks.simulations.protocols.episodic import few_shot, segmentation
from benchmarks.simulations.protocols.incomplete import lost_answers, stopped_early
from benchmarks.simulations.protocols.model import CLEAR_GAP
from benchmarks.simulations.protocols.patients import leave_one_patient_out, three_tasks
from benchmarks.simulations.protocols.splits import cross_validation, hyperspectral
from benchmarks.simulations.protocols.study import AVERAGE
from benchmarks.simulations.protocols.suites import (
    CORRUPTIONS,
    DATA_SETS,
    DOMAINS,
    LABELS,
    PROMPTS,
    SESSIONS,
    four_test_sets,
)

__all__ = ["AVERAGE", "CLEAR_GAP", "PROTOCOLS"]

data_sets = partial(four_test_sets, suite=DATA_SETS)
sessions = partial(four_test_sets, suite=SESSIONS)
corruptions = partial(four_test_sets, suite=CORRUPTIONS)
domains = partial(four_test_sets, suite=DOMAINS)
by_recall = partial(hyperspectral, metric="macro_recall")

PROTOCOLS = {
    "Episodes, 2 seeds": partial(few_shot, seeds=2),
    "Episodes, 3 seeds": partial(few_shot, seeds=3),
    "Episodes, 3 shots, ids": partial(few_shot, shots=(1, 5, 10), has_ids=True),
    "Data sets, 3 seeds, ids": partial(data_sets, seeds=(3, 3)),
    "Data sets, 3 seeds, no ids": partial(data_sets, seeds=(3, 3), has_ids=False),
    "Data sets, 3 seeds against 1, ids": partial(data_sets, seeds=(3, 1)),
    "Data sets, no ids, no names": partial(data_sets, has_ids=False, has_names=False),
    "Sessions, 3 seeds, ids": partial(sessions, seeds=(3, 3)),
    "Sessions, 3 seeds, no ids": partial(sessions, seeds=(3, 3), has_ids=False),
    "Sessions, ids": sessions,
    "Sessions, no ids": partial(sessions, has_ids=False),
    "Corruptions, ids": corruptions,
    "Corruptions, no ids": partial(corruptions, has_ids=False),
    "Domains, ids": domains,
    "Domains, no ids": partial(domains, has_ids=False),
    "Prompts": partial(four_test_sets, suite=PROMPTS),
    "Labels": partial(four_test_sets, suite=LABELS),
    "Hyperspectral, recall, 3 shots": partial(by_recall, seeds=5, shots=(1, 5, 15)),
    "Hyperspectral, recall, own splits": partial(
        by_recall, seeds=10, share_splits=False
    ),
    "Hyperspectral, kappa": partial(hyperspectral, metric="kappa", seeds=10),
    "Folds, 5, ids": cross_validation,
    "Folds, 3 times 5, ids": partial(cross_validation, repeats=3),
    "Folds, 3 times 5, no ids": partial(cross_validation, repeats=3, has_ids=False),
    "Patients, one out": partial(leave_one_patient_out, has_subjects=False),
    "Patients, one out, subjects": leave_one_patient_out,
    "Patients, 3 tasks, subjects": three_tasks,
    "Lost, 1% and 9%": partial(lost_answers, shares=(0.01, 0.09)),
    "Lost, 15% and 22%": partial(lost_answers, shares=(0.15, 0.22)),
    "Lost, 15% and 35%": partial(lost_answers, shares=(0.15, 0.35)),
    "Stopped at 50%": partial(stopped_early, done=0.5),
    "Stopped at 91%": partial(stopped_early, done=0.91),
    "Stopped at 20%, 3 seeds": partial(stopped_early, done=0.2, seeds=3),
    "Stopped at 75%, 3 seeds": partial(stopped_early, done=0.75, seeds=3),
    "Segmentation": segmentation,
}
