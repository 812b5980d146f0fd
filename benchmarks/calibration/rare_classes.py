"""Check the interval of every metric, and of its difference, with rare classes.

The truth of a metric is scikit-learn's value on the summed counts of all runs. A width
is the mean width of the intervals, over 3.92 standard deviations of the estimates.
"""

import sys
from unittest import mock

import numpy as np
import pandas as pd
from scipy.stats import hmean
from sklearn import metrics as sk

import episodic_cm as ecm
from benchmarks.calibration.plan import RERUN_FACTOR
from benchmarks.printing import print_table
from benchmarks.simulations.imbalance import BALANCES, CLASSES, grid, simulate
from episodic_cm.stats.inference import variance
from episodic_cm.stats.inference.rare_classes import RareTerms


def metrics_of(agg):
    """List the metrics of a run. The weighted recall is the accuracy again."""
    left_out = "weighted_recall", "episode_accuracy_ci95"
    return [key for key in agg.metrics() if key not in left_out]


def counts_of(agg):
    """Return the matrix, with a last column for no answer."""
    matrix = agg.matrix
    return np.column_stack([matrix, agg.class_counts - matrix.sum(axis=1)])


def true_values(counts):
    true, pred = (each.ravel() for each in np.indices(counts.shape))
    labels, weights = (true, pred), {"sample_weight": counts.ravel()}
    right, queries = counts.diagonal(), counts.sum(axis=1)
    options = {"labels": np.flatnonzero(queries), "zero_division": 0, **weights}
    values = {
        "accuracy": sk.accuracy_score(*labels, **weights),
        "kappa": sk.cohen_kappa_score(*labels, **weights),
        "mcc": sk.matthews_corrcoef(*labels, **weights),
        "macro_iou": sk.jaccard_score(*labels, average="macro", **options),
        "no_answer_rate": counts[:, CLASSES].sum() / counts.sum(),
        "harmonic_group_recall": hmean(
            [right[:-1].sum() / queries[:-1].sum(), right[-1] / max(queries[-1], 1)]
        ),
    }
    for average in "macro", "weighted":
        scores = sk.precision_recall_fscore_support(*labels, average=average, **options)
        for name, score in zip(("precision", "recall", "f1"), scores, strict=False):
            values[f"{average}_{name}"] = score
    return values


def interval_of(runs, metric, over):
    """Return the low end, the estimate and the high end, for a run or for trainings."""
    if len(runs) == 1:
        found = runs[0].estimate(metric, over=over)
        return found.low, found.mean, found.high
    table = ecm.table(runs, rows="method", across="seed", metric=metric, over=over)
    return tuple(table.cells.loc[0, ["low", "mean", "high"]])


def measure(form, balance, seeds, metrics=None):
    """Return the coverage and the width of each metric, and of its difference."""
    rows, counts = [], [0, 0]
    for seed in seeds:
        a, b = simulate(form, balance, seed)
        counts = [counts[n] + sum(map(counts_of, s)) for n, s in enumerate((a, b))]
        has_all = all(run.class_counts.all() for run in a + b)
        for metric in (metrics := metrics or metrics_of(a[0])):
            gap = ecm.compare(a, b, metric=metric, over=form.over).difference
            ends = interval_of(a, metric, form.over), (gap.low, gap.mean, gap.high)
            for of, own in zip(("score", "difference"), ends, strict=True):
                rows.append([metric, of, *own, has_all])
    first, second = map(true_values, counts)
    found = pd.DataFrame(
        rows, columns=["metric", "of", "low", "mean", "high", "has_all"]
    )
    figures = []
    for (metric, of), own in found.groupby(["metric", "of"], sort=False):
        truth = own["mean"].mean()  # of a mean over episodes, which has no bias
        if metric in first:
            truth = first[metric] - (of == "difference") * second[metric]
        if len(given := own.dropna()):
            holds = (given["low"] <= truth) & (truth <= given["high"])
            spread = max(3.92 * given["mean"].std(), 1e-9)
            width = (given["high"] - given["low"]).mean() / spread
            figures.append(
                [metric, of, holds.mean(), width, holds[given["has_all"]].mean()]
            )
    columns = ["metric", "of", "coverage", "width", "if all classes had queries"]
    return pd.DataFrame(figures, columns=columns).set_index(["metric", "of"])


def name_of(design):
    form, balance = design
    return f"{form.name} | {balance.name}"


def calibrate(number, design, runs):
    """Measure one design of the grid, and any miss again with fresh runs."""
    form, balance = design
    found = measure(form, balance, ([number, run] for run in range(runs)))
    found["target"] = 0.9 if 0 < form.subjects <= 20 else 0.93
    missed = found.query("coverage < target").index
    if len(missed):  # among a thousand figures, some miss by chance
        seeds = ([number, run, 1] for run in range(RERUN_FACTOR * runs))
        again = measure(form, balance, seeds, list(missed.unique("metric")))
        found.loc[missed, again.columns] = again.loc[missed]
    found["rerun"] = found.index.isin(missed)
    print(name_of(design), file=sys.stderr, flush=True)
    return found.assign(form=form.name, balance=balance.name).reset_index()


def print_coverage(found):
    def span(values, style):
        return f"{values.min():{style}} to {values.max():{style}}"

    for key in "balance", "form":
        rows = []
        for name, own in found.groupby(key, sort=False):
            scores, gaps = (own[own["of"] == of] for of in ("score", "difference"))
            coverages = (span(each["coverage"], ".1%") for each in (scores, gaps))
            widths = (f"{each['width'].median():.2f}" for each in (scores, gaps))
            rows.append([name, *coverages, " / ".join(widths)])
        print_table([key, "A score covers", "A difference", "Median width"], rows)
    print(f"{found['rerun'].sum()} of {len(found):,} figures were rerun. These miss:")
    print(found.query("coverage < target").to_string(), "\n")


def widening(forms, runs):
    """Print how much the terms for rare classes widen the intervals of even ones."""

    def widths(form):
        seeds = ([run] for run in range(runs))
        found = measure(form, BALANCES[0], seeds)
        return found.query("metric not in ('kappa', 'mcc')")["width"]

    rows = []
    for form in forms:
        with mock.patch.object(variance, "rare_terms", return_value=RareTerms(0, 0)):
            without = widths(form)
        most = (widths(form) / without).groupby("of").max()
        rows.append([form.name, f"{most['score']:.2f}", f"{most['difference']:.2f}"])
    print_table(["Even classes", "A score, at most", "A difference, at most"], rows)


def main(plan):
    runs, chosen = plan.scaled(400), plan.chosen(grid(), name_of)
    print_coverage(pd.concat(calibrate(*each, runs) for each in chosen))
    forms = dict.fromkeys(form for _, (form, _) in chosen)
    widening(forms, plan.scaled(20))
