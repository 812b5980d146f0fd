"""Check the interval of a difference under every design of a grid.

The truth of a design is the mean difference over its runs. A width is the mean width of
the intervals, over 3.92 standard deviations of those differences.
"""

import sys

import numpy as np
import pandas as pd

import episodic_cm as ecm
from benchmarks.calibration.plan import RERUN_FACTOR
from benchmarks.printing import print_table
from benchmarks.simulations.designs import Design, grid, options, simulate

# Designs beside the grid, which are known to be hard and have no target.
OTHERS = [
    Design(trainings=3, paired=True),
    Design("batches", "queries", trainings=3, paired=True),
    Design(subjects=20, nested=True),
    Design("batches", "queries", subjects=20, nested=True),
    Design(subjects=12, shot=5),
    Design(subjects=12, shot=5, draws="other"),
]


def measure(design, seeds):
    """Return the coverage and the width of a design."""
    rows = []
    for seed in seeds:
        found = ecm.compare(*simulate(design, seed), **options(design)).difference
        rows.append([found.low, found.mean, found.high])
    low, mean, high = np.transpose(rows)
    coverage = np.mean((low <= mean.mean()) & (mean.mean() <= high))
    return coverage, np.mean(high - low) / (3.92 * mean.std(ddof=1))


def targets(design):
    """Return the least coverage and the largest width that a design should have."""
    if design in OTHERS or (design.ids == "none" and design.tries > 1):
        return 0, np.inf
    has_few_subjects = 0 < design.subjects <= 20
    is_hard = design.trainings == 3 or design.draws in ("own", "more shots")
    width = 1.7 if has_few_subjects or is_hard else 1.5
    if design.ids == "none" and design.form != "episodes":
        width = np.inf
    return 0.9 if has_few_subjects else 0.93, width


def misses(design, coverage, width):
    least, widest = targets(design)
    return not (coverage >= least and width <= widest)


def kind_of(design):
    if design in OTHERS:
        return str(design)
    if design.ids == "none" and design.tries > 1:
        return "Tries without ids"
    form = "Episodes" if design.form == "episodes" else "One test set"
    if design.subjects:
        return f"{form}, {design.subjects} subjects"
    return f"{form}, {'no' if design.ids == 'none' else 'with'} ids"


def main(plan):
    runs = plan.scaled(400)
    rows = []
    for number, design in plan.chosen(grid() + OTHERS):
        figures = first = measure(design, ([number, run] for run in range(runs)))
        if misses(design, *first):  # among hundreds of designs, some do by chance
            seeds = ([number, run, 1] for run in range(RERUN_FACTOR * runs))
            figures = measure(design, seeds)
        rows.append([kind_of(design), design, *figures, figures is not first])
        print(design, "| {:.1%} {:.2f}".format(*figures), file=sys.stderr, flush=True)
    found = pd.DataFrame(rows, columns=["kind", "design", "coverage", "width", "rerun"])
    print_table(
        ["Designs", "Number", "Coverage", "Width"],
        [
            [
                kind,
                str(len(own)),
                f"{own['coverage'].min():.1%} to {own['coverage'].max():.1%}",
                f"{own['width'].min():.2f} to {own['width'].max():.2f}",
            ]
            for kind, own in found.groupby("kind", sort=False)
        ],
    )
    print(f"{found['rerun'].sum()} designs were rerun. These still miss:")
    for _, design, coverage, width, _ in rows:
        if misses(design, coverage, width):
            print(f"  {design}: {coverage:.1%}, {width:.2f}")
