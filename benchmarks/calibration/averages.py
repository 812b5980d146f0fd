"""Check the averages of a table, and the pairing of runs whose seed sets the episodes.

The truth is the mean over all runs of a design. A width is the mean width of the
intervals, over 3.92 standard deviations of the estimates.
"""

from itertools import product
from unittest import mock

import numpy as np

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.studies import Study, simulate
from episodic_cm.stats.inference.intervals import t_half_width
from episodic_cm.stats.studies import averages

FORMS = {
    "episodes": {},
    "episodes with ids": {"has_ids": True},
    "a test set": {"form": "a test set"},
    "a test set with ids": {"form": "a test set", "has_ids": True},
}
KINDS = {
    "Separate data sets, one run": {},
    "Separate data sets, 3 seeds": {"seeds": 3},
    "One checkpoint on all, 3 seeds": {"seeds": 3, "one_checkpoint": True},
    "Shots on one data set, one run": {"data_sets": 1, "shots": 4},
    "Shots on one data set, 3 seeds": {"data_sets": 1, "shots": 4, "seeds": 3},
}


def figures(means, half_widths):
    """Return the coverage and the width of some intervals."""
    means, half_widths = np.array(means), np.array(half_widths)
    holds = abs(means - means.mean()) <= half_widths
    return holds.mean(), half_widths.mean() / (1.96 * means.std(ddof=1))


def average_and_gap(study, seed, metric):
    """Return the first method's average and its gap to the second, each with a ±."""
    options = {"across": "seed", "over": "samples" if study.has_ids else None}
    key = "shot" if study.shots > 1 else "dataset"
    # A table shows only the verdict on a gap, so look at what its test is given.
    with mock.patch.object(averages, "t_test", wraps=averages.t_test) as test:
        table = ecm.table(
            simulate(study, seed),
            rows="method",
            columns=key,
            average=key,
            metric=metric,
            **options,
        )
    first, second = table.cells.tail(2).itertuples()
    half_width = t_half_width(*test.call_args.args[1:], 0.95).item()
    return first.mean, first.high - first.mean, first.mean - second.mean, half_width


def measured(trial, number, runs):
    """Return the figures of the intervals of a trial, from fresh runs if one misses."""
    for count, fresh in (runs, 0), (5 * runs, 1):
        rows = np.transpose([trial([number, run, fresh]) for run in range(count)])
        found = [figures(*rows[n : n + 2]) for n in range(0, len(rows), 2)]
        if all(coverage >= 0.93 for coverage, _ in found):
            break
    return [f"{coverage:.1%}, {width:.2f}" for coverage, width in found]


def of_averages(runs):
    settings = [(*each, "episode_accuracy") for each in product(KINDS, FORMS)]
    settings += [
        (kind, "a test set with ids", "macro_f1") for kind in list(KINDS)[:3:2]
    ]
    rows = []
    for number, (kind, form, metric) in enumerate(settings):
        study = Study(**KINDS[kind], **FORMS[form])

        def trial(seed, study=study, metric=metric):
            return average_and_gap(study, seed, metric)

        name = form if metric == "episode_accuracy" else f"{form}, {metric}"
        rows.append([kind, name, *measured(trial, number, runs)])
    print_table(["Cells", "Tested on", "An average", "A difference"], rows)


def of_pairing(runs):
    rows = []
    for number, (form, seeds) in enumerate(product(list(FORMS)[:2], [3, 5])):
        study = Study(data_sets=1, seeds=seeds, seed_draws=True, **FORMS[form])

        def trial(seed, study=study):
            both = simulate(study, seed)
            result = ecm.compare(both[: study.seeds], both[study.seeds :][::-1])
            assert result.paired
            return result.difference.mean, result.difference.half_width

        rows.append([form, seeds, *measured(trial, number, runs)])
    print_table(["Each seed has its own", "Seeds", "A difference"], rows)


def main(runs):
    runs *= 4  # each run gives one yes or no
    of_averages(runs)
    of_pairing(runs)
