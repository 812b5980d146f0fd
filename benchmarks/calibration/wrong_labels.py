"""Plant wrong labels in Omniglot, and count those at the top of `per_sample()`."""

import numpy as np
from scipy.stats import sem

import episodic_cm as ecm
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import evaluate, prototype_logits
from benchmarks.simulations.seeds import new_rng, next_seed

# Episodes, way and shot. With 15 queries a class, 114-way uses every drawing each time.
SETTINGS = [(20, 114, 5), (20, 114, 1), (600, 5, 5), (600, 5, 1)]


def with_wrong_labels(features):
    """Move 2% of the samples, each to another class; return the features and ids."""
    rng, (size, samples, _) = new_rng(), features.shape
    count = round(0.02 * size * samples)
    while True:
        planted = rng.choice(size * samples, count, replace=False)
        sources = np.roll(planted, 1)
        if (planted // samples != sources // samples).all():
            break
    flat = features.reshape(size * samples, -1).copy()
    flat[planted] = flat[sources]
    return flat.reshape(features.shape), planted


def shares_at_the_top(features, protocol):
    """Return the planted share of as many top rows, without scores and with them."""
    (features, planted), seed = with_wrong_labels(features), next_seed()
    runs = (
        evaluate(features, [protocol], seed, prototype_logits, scores)
        for scores in (None, "logits")
    )
    return [run.per_sample().index[: len(planted)].isin(planted).mean() for run in runs]


def main(plan):
    features, rows = ecm.datasets.load_omniglot().embeddings, []
    for episodes, way, shot in SETTINGS:
        protocol, plantings = (episodes, way, shot, 15), range(plan.scaled(100))
        shares = np.transpose(
            [shares_at_the_top(features, protocol) for _ in plantings]
        )
        cells = (f"{each.mean():.1%} ± {sem(each):.1%}" for each in shares)
        rows.append([f"{way}-way, {shot}-shot, {episodes} episodes", *cells])
    print_table(["Planted labels at the top", "Without scores", "With scores"], rows)
