"""Check the intervals of a top-k accuracy, the two losses and the calibration error.

A table gives no interval for the difference of two averages, but a test. So there the
two methods are equal, and the difference counts as covered if the test finds none.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

import episodic_cm as ecm
from benchmarks.calibration.plan import RERUN_FACTOR
from benchmarks.printing import print_table
from benchmarks.simulations.scores import METRICS, Design, simulate, true_values

DESIGNS = [
    Design("Episodes, no ids", "episodes", has_ids=False),
    Design("Episodes, over samples", "samples"),
    Design("A test set of 2,000", "samples", 2000),
    Design("A test set with 20 errors", "samples", 380, skills=(3, 2.8)),
    Design("Episodes with 20 errors", "episodes", has_ids=False, skills=(3.7, 3.5)),
    Design("A test set, 20 subjects", "subjects", 1000, subjects=20),
    Design("Episodes, 30 subjects", "subjects", subjects=30),
    Design("Episodes, no ids, 3 seeds", "episodes", has_ids=False, seeds=3),
    Design("A test set, 3 seeds", "samples", 600, seeds=3),
    Design(
        "The average of 4 test sets", "samples", 400, data_sets=4, skills=(1.5, 1.5)
    ),
]
# The factors on the logits of a and b. Only the second pair has a difference in which
# the calibration error of one side is much more biased than that of the other.
SHARPNESS = {"calibrated": (1, 1), "a little too sure": (1.3, 1), "too sure": (3, 3)}


def holds(low, high, truth):
    """Return 1 if an interval holds the truth, 0 if not, and NaN if there is none."""
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def of_one_cell(design, a, b, metric, truths):
    """Tell whether the interval of a holds, and that of a minus b."""
    options = {"metric": metric, "over": design.over}
    if design.seeds > 1:
        found = ecm.table(a, rows="method", across="seed", **options).cells.iloc[0]
    else:
        found = a[0].estimate(**options)
    gap = ecm.compare(a, b, **options).difference
    return (
        holds(found.low, found.high, truths[0]),
        holds(gap.low, gap.high, truths[0] - truths[1]),
    )


def of_the_average(design, a, b, metric, truths):
    """Tell whether the interval of a's average holds, and the test finds no winner."""
    layout = {"rows": "method", "columns": "data_set", "average": "data_set"}
    cells = ecm.table(a + b, metric=metric, over=design.over, **layout).cells
    averages = cells[cells["data_set"] == "Average"]
    found, p_value = averages.iloc[0], averages["p_adjusted"].min()
    is_a_tie = np.nan if np.isnan(p_value) else float(p_value >= 0.05)
    return holds(found.low, found.high, truths[0]), is_a_tie


def measure(design, sharpness, metrics, seeds):
    """Return the coverage of each metric and of its difference, and what had none."""
    check = of_one_cell
    if design.data_sets > 1:
        check, sharpness = of_the_average, sharpness[:1] * 2
    both = [true_values(design, method, sharpness[method]) for method in (0, 1)]
    truths, rows = dict(zip(METRICS, np.transpose(both), strict=True)), []
    for seed in seeds:
        a, b = simulate(design, sharpness, seed)
        rows.append(np.ravel([check(design, a, b, m, truths[m]) for m in metrics]))
    columns = pd.MultiIndex.from_product([metrics, ["score", "difference"]])
    found = pd.DataFrame(rows, columns=columns.set_names(["metric", "of"]))
    return pd.DataFrame({"coverage": found.mean(), "no_interval": found.isna().mean()})


def calibrate(number, design, models, runs):
    """Measure one design and pair of models, and any miss again with fresh runs."""
    sharpness, aim = SHARPNESS[models], 0.9 if design.subjects else 0.92
    found = measure(design, sharpness, METRICS, ([number, n] for n in range(runs)))
    is_missed = found["coverage"] < aim
    if is_missed.any():  # among so many figures, some do by chance
        missed = found.index[is_missed]
        seeds = ([number, n, 1] for n in range(RERUN_FACTOR * runs))
        again = measure(design, sharpness, list(missed.unique("metric")), seeds)
        found.loc[missed] = again.loc[missed]
    found = found.assign(rerun=is_missed, misses=found["coverage"] < aim)
    print(design.name, models, found.to_string(), sep="\n", file=sys.stderr, flush=True)
    return found.reset_index().assign(design=design.name, models=models)


def main(plan):
    grid = plan.chosen(product(DESIGNS, SHARPNESS), lambda each: each[0].name)
    parts = [calibrate(number, *each, plan.scaled(400)) for number, each in grid]
    rows = [
        [
            f"{part['design'][0]}, {part['models'][0]}",
            *(
                "{:.1f} / {:.1f}".format(*both)
                for both in 100 * part["coverage"].to_numpy().reshape(-1, 2)
            ),
        ]
        for part in parts
    ]
    print_table(["In percent: a metric / its difference", *METRICS], rows)
    found = pd.concat(parts).set_index(["design", "models", "metric", "of"])
    reruns, misses = found["rerun"].sum(), found["misses"].sum()
    print(f"Of {len(found)} figures, {reruns} were rerun, and {misses} still miss.")
    for names, coverage in found.query("misses")["coverage"].items():
        print(f"Covers only {coverage:.1%}: {', '.join(names)}")
    for names, share in found.query("no_interval > 0")["no_interval"].items():
        print(f"No interval in {share:.2%} of the runs: {', '.join(names)}")
