"""Check the intervals of the user's own values, and of the metrics of a group.

The truth comes from further tests, which the library never sees. It is the mean of a
value, or the score of their summed counts. A width is the mean width of the intervals,
over 3.92 standard deviations of the estimates.
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import hmean

import episodic_cm as ecm
from benchmarks.calibration.plan import RERUN_FACTOR
from benchmarks.calibration.rare_classes import interval_of
from benchmarks.printing import print_table
from benchmarks.simulations.values import (
    CLASSES,
    GROUPS,
    Design,
    collect,
    simulate,
    values_of,
)

OF_QUERIES = ["loss", "hit", "near 99%"]
MACRO_SCORES = [f"macro_{s}[novel]" for s in ("recall", "precision", "f1", "iou")]
OF_GROUPS = ["accuracy[novel]", *MACRO_SCORES, "harmonic_group_macro_recall"]
SKEWED = "skewed loss"  # which has no aim

OF_EPISODES = [
    Design("Episodes, no ids", "episodes", has_ids=False),
    Design("Episodes, over samples", "samples"),
    Design("Episodes, 10 subjects", "subjects", subjects=10),
    Design("Episodes, 60 subjects", "subjects", subjects=60, each=60),
    Design("Episodes, over classes", "classes"),
    Design("Episodes, no ids, 3 seeds", "episodes", has_ids=False, runs=3),
    Design("Episodes, over samples, 3 seeds", "samples", runs=3),
]
TEST_SETS = [
    Design("A test set, no ids", "samples", "test set", has_ids=False),
    Design("A test set", "samples", "test set"),
    Design("A test set, 10 subjects", "subjects", "test set", subjects=10),
    Design("A test set, 30 subjects", "subjects", "test set", subjects=30),
    Design("A test set, no ids, 3 seeds", "episodes", "test set", False, runs=3),
    Design("A test set, 3 seeds", "samples", "test set", runs=3),
]
OF_WHOLE_TESTS = [
    Design("5 folds", "episodes", "one call", False, runs=5, has_folds=True, each=6),
    Design("One call, 3 seeds", "episodes", "one call", runs=3, each=6),
    Design("Open set", "episodes", is_open_set=True),
]
# Each design, with the metrics that it checks.
GRID = [
    *((design, [*OF_QUERIES, "auroc", *OF_GROUPS]) for design in OF_EPISODES),
    *((design, [*OF_QUERIES, *OF_GROUPS]) for design in TEST_SETS),
    *((design, ["auroc"]) for design in OF_WHOLE_TESTS),
    (Design("Skewed, 100 queries", "samples", "test set", each=5), [SKEWED]),
    (Design("Skewed, 10 subjects", "subjects", "test set", subjects=10), [SKEWED]),
]


def counts_of(test):
    true, pred = (np.take_along_axis(test.classes, x, 1) for x in (test.gt, test.pred))
    cells = np.bincount((CLASSES * true + pred).ravel(), minlength=CLASSES**2)
    return cells.reshape(CLASSES, CLASSES)


def group_scores(counts):
    """Return the metrics in `OF_GROUPS`, by the textbook's formulas."""
    right, true, named = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    of_classes = [
        right / true,
        right / np.maximum(named, 1),
        2 * right / (true + named),
        right / (true + named - right),
    ]
    is_novel, recall = GROUPS == "novel", of_classes[0]
    return [
        right[is_novel].sum() / true[is_novel].sum(),
        *(scores[is_novel].mean() for scores in of_classes),
        hmean([recall[is_novel].mean(), recall[~is_novel].mean()]),
    ]


def true_values(design, seeds):
    """Return the truth of every metric, for a and for b."""
    means, counts = ([], []), ([], [])
    for seed in seeds:
        for side, tests in enumerate(simulate(design, seed)):
            for test in tests:
                means[side].append({k: v.mean() for k, v in values_of(test).items()})
                counts[side].append(counts_of(test))
    truths = []
    for own_means, own_counts in zip(means, counts, strict=True):
        if design.over == "classes":  # a row is then another class in each test
            scores = np.mean(list(map(group_scores, own_counts)), axis=0)
        else:
            scores = group_scores(sum(own_counts))
        of_groups = dict(zip(OF_GROUPS, scores, strict=True))
        truths.append(pd.DataFrame(own_means).mean().to_dict() | of_groups)
    return truths


def measure(design, metrics, truths, seeds):
    """Return how the interval of each metric does, and that of its difference."""
    rows = []
    for seed in seeds:
        a, b = (
            [collect(design, test, method=side, seed=n) for n, test in enumerate(tests)]
            for side, tests in enumerate(simulate(design, seed))
        )
        for metric in metrics:
            first, second = (truth[metric] for truth in truths)
            gap = ecm.compare(a, b, metric=metric, over=design.over).difference
            rows += [
                [metric, "score", *interval_of(a, metric, design.over), first],
                [metric, "difference", gap.low, gap.mean, gap.high, first - second],
            ]
    found = pd.DataFrame(rows, columns=["metric", "of", "low", "mean", "high", "truth"])
    figures = {}
    for key, own in found.groupby(["metric", "of"], sort=False):
        given = own.dropna()
        spread = max(3.92 * given["mean"].std(), 1e-9)
        figures[key] = {
            "coverage": given["truth"].between(given["low"], given["high"]).mean(),
            "width": (given["high"] - given["low"]).mean() / spread,
            "no interval": 1 - len(given) / len(own),
        }
    return pd.DataFrame(figures).T.rename_axis(["metric", "of"])


def aim_of(design, metrics):
    if metrics == [SKEWED]:
        return 0
    return 0.9 if 0 < design.subjects <= 30 else 0.92


def calibrate(number, design, metrics, runs):
    """Measure one design of the grid, and any miss again with fresh runs."""
    more_runs = range(RERUN_FACTOR * runs)
    truths = true_values(design, ([number, run, 2] for run in more_runs))
    found = measure(design, metrics, truths, ([number, run] for run in range(runs)))
    found["aim"] = aim_of(design, metrics)
    missed = found.query("coverage < aim").index
    if len(missed):  # among hundreds of figures, some miss by chance
        seeds = ([number, run, 1] for run in more_runs)
        again = measure(design, list(missed.unique("metric")), truths, seeds)
        found.loc[missed, again.columns] = again.loc[missed]
    found["rerun"] = found.index.isin(missed)
    print(design.name, found.round(3).to_string(), file=sys.stderr, flush=True)
    return found.assign(design=design.name).reset_index()


def print_coverage(found):
    """Print the least coverage of a score and of a difference, in percent."""
    kinds = found["metric"].replace(dict.fromkeys(MACRO_SCORES, "macro scores"))
    least = found.groupby(["design", kinds, "of"], sort=False)["coverage"].min()

    def cell(design, kind):
        if (design, kind, "score") not in least.index:
            return "-"
        pair = (least[design, kind, of] for of in ("score", "difference"))
        return " / ".join(f"{100 * each:.1f}" for each in pair)

    print_table(
        ["Score / difference", *kinds.unique()],
        [
            [design, *(cell(design, kind) for kind in kinds.unique())]
            for design in found["design"].unique()
        ],
    )
    widths = found.groupby([kinds, "of"], sort=False)["width"]
    print(widths.agg(["median", "max"]).round(2).to_string(), "\n")
    print(f"{found['rerun'].sum()} of {len(found):,} figures were rerun. These miss:")
    print(found.query("coverage < aim").to_string(), "\n")
    print("In these, some runs got no interval:")
    print(found.query("`no interval` > 0").to_string(), "\n")


def main(plan):
    runs, chosen = plan.scaled(400), plan.chosen(GRID, lambda each: each[0].name)
    print_coverage(
        pd.concat((calibrate(n, *each, runs) for n, each in chosen), ignore_index=True)
    )
