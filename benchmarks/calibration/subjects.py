"""Check the intervals over subjects, on simulated patients and on Omniglot's writers.

Each run draws new subjects. The truth is the mean over all runs of a setting.
"""

import numpy as np

import episodic_cm as ecm
from benchmarks.calibration.samples import agree, ends
from benchmarks.printing import print_table
from benchmarks.simulations.embeddings import evaluate
from benchmarks.simulations.seeds import new_rng, next_seed

DIMENSIONS = 8


def draw_subjects(centres, subjects, is_nested):
    """Return the features of new subjects under two models, and whose they are."""
    rng, size = new_rng(), len(centres)
    per_class = subjects // size if is_nested else subjects
    each = max(3, 60 // per_class)
    subject = np.tile(np.arange(per_class).repeat(each), (size, 1))
    if is_nested:
        subject += per_class * np.arange(size)[:, None]
    # A subject shifts all its samples, and some are far noisier than others.
    shift = 0.4 * rng.normal(size=(subjects, DIMENSIONS))[subject]
    noise, extra = rng.lognormal([[-0.7], [-0.9]], 0.4, (2, subjects))[:, subject, None]
    good = centres + shift + noise * rng.normal(size=shift.shape)
    return good, good + extra * rng.normal(size=shift.shape), subject.ravel()


def coverage(subjects, size, is_nested, runs):
    centres = 0.8 * new_rng().normal(size=(size, 1, DIMENSIONS))
    found = {"subjects": [], "samples": []}
    for _ in range(runs):
        *features, subject = draw_subjects(centres, subjects, is_nested)
        seed, protocol = next_seed(), [(600, min(size, 5), 1, 5)]
        a, b = (evaluate(each, protocol, seed) for each in features)
        a.subjects = b.subjects = subject
        for over, rows in found.items():
            table = a.per_class(over=over)
            recalls = table[["recall_low", "recall", "recall_high"]].to_numpy()
            difference = ecm.compare(a, b, over=over).difference
            rows.append(
                [ends(a.episode_accuracy(over=over)), ends(difference), *recalls]
            )
    shares = []
    for rows in found.values():
        low, value, high = np.moveaxis(rows, 2, 0)
        holds = (low <= value.mean(axis=0)) & (value.mean(axis=0) <= high)
        shares.append([holds[:, 0].mean(), holds[:, 1].mean(), holds[:, 2:].mean()])
    return [f"{ours:.1%} ({other:.0%})" for ours, other in zip(*shares, strict=True)]


def two_halves_of_the_writers(data):
    """Tell whether the accuracies of two halves agree, over subjects and samples."""
    writers, halves = np.reshape(data.writers, (-1, 20)), []
    for half in np.split(new_rng().permutation(20), 2):
        agg = evaluate(data.embeddings[:, half], [(600, 5, 1, 5)], next_seed())
        agg.subjects = writers[:, half].ravel()
        halves.append(agg)
    return [
        agree(*(ends(agg.episode_accuracy(over=over)) for agg in halves))
        for over in ("subjects", "samples")
    ]


def main(plan):
    runs = plan.scaled(400)
    settings = [(10, 2, True), (20, 2, True), (50, 5, True), (200, 10, True)]
    settings += [(subjects, 10, False) for subjects in (10, 20, 50, 200)]
    rows = [
        [
            f"{subjects} {'nested in' if is_nested else 'crossed with'} {size} classes",
            *coverage(subjects, size, is_nested, runs),
        ]
        for subjects, size, is_nested in settings
    ]
    print_table(
        ["Over subjects (over samples)", "Accuracy", "Difference", "Recall"], rows
    )
    data = ecm.datasets.load_omniglot()
    ours, other = np.mean(
        [two_halves_of_the_writers(data) for _ in range(runs)], axis=0
    )
    print(f"Omniglot, split by writer, accuracy: {ours:.1%} ({other:.0%})\n")
