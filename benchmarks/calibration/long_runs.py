"""Check runs so long that the jackknife reads only a sample of their episodes."""

from functools import partial

import numpy as np

from benchmarks.calibration.samples import summary
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import WAY, Population, evaluate
from benchmarks.simulations.seeds import next_seed


def main(plan):
    runs = plan.scaled(400)
    population, counts, exposure = Population(), 0, 0
    for _ in range(plan.scaled(300)):
        agg = evaluate(population.draw(100)[0], [(2000, WAY, 1, 5)], next_seed())
        counts, exposure = counts + agg.matrix, exposure + agg.exposure
    rates, accuracy = counts / exposure, counts.trace() / counts.sum()

    def trial(count, samples):
        agg = evaluate(population.draw(samples)[0], [(count, WAY, 1, 5)], next_seed())
        return [covered(agg, over) for over in ("samples", "episodes")]

    def covered(agg, over):
        mean, table = agg.episode_accuracy(over=over), agg.per_class(over=over)
        top = agg.top_confusions(over=over)
        figures = [
            (mean.low, accuracy, mean.high),
            (table["recall_low"], rates.diagonal(), table["recall_high"]),
            (top["low"], rates[top["true"], top["pred"]], top["high"]),
        ]
        return [np.mean((low <= true) & (true <= high)) for low, true, high in figures]

    rows = [
        summary(
            f"{count:,} of {samples} samples a class",
            partial(trial, count, samples),
            runs,
        )
        for count, samples in [(10_000, 30), (50_000, 100)]
    ]
    print_table(["Episodes", "Accuracy", "Recall", "Top ten confusions"], rows)
