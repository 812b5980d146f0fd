"""Check the intervals over samples and over classes, and the list of suspects.

A simulated population has a known truth. Omniglot has none, so there two disjoint
halves are tested, and their intervals together must cover their difference.
"""

from functools import partial
from itertools import count

import numpy as np
from scipy.special import softmax
from workload import print_table

import episodic_cm as ecm

WAY = 5
seeds = count()


def new_rng():
    return np.random.default_rng(next(seeds))


def nearest_prototype(support, queries):
    """Take (E, way, shot, D) and (E, Q, D) features, and return (E, Q) labels."""
    return closeness(support.mean(axis=2), queries).argmax(axis=2)


def soft_k_means(support, queries):
    """Classify transductively: the queries move the prototypes."""
    prototypes = support.mean(axis=2)
    for _ in range(3):
        scores = closeness(prototypes, queries)
        weights = softmax(
            5 * scores / scores.std(axis=2).mean(axis=1)[:, None, None], axis=2
        )
        total = support.sum(axis=2) + weights.transpose(0, 2, 1) @ queries
        prototypes = total / (support.shape[2] + weights.sum(axis=1))[..., None]
    return closeness(prototypes, queries).argmax(axis=2)


def closeness(prototypes, queries):
    lengths = np.square(prototypes).sum(axis=2)[:, None]
    return 2 * queries @ prototypes.transpose(0, 2, 1) - lengths


def evaluate(features, protocols, seed, model=nearest_prototype):
    """Test (classes, samples, D) features; a protocol is (E, way, shot, queries)."""
    rng, (size, samples, _) = np.random.default_rng(seed), features.shape
    agg = ecm.EpisodeAggregator(size)
    for episodes, way, shot, queries in protocols:
        classes = rng.random((episodes, size)).argsort()[:, :way]
        drawn = rng.random((episodes, way, samples), np.float32).argsort()
        ids = classes[..., None] * samples + drawn[..., : shot + queries]
        support, query = ids[..., :shot], ids[..., shot:].reshape(episodes, -1)
        flat = features.reshape(size * samples, -1)
        agg.add_episodes(
            classes,
            np.repeat(range(way), queries),
            model(flat[support], flat[query]),
            query_ids=query,
            support_ids=support.reshape(episodes, -1),
            support_labels=np.repeat(range(way), shot),
        )
    return agg


class Population:
    """Classes with heavy-tailed samples, as two models of equal skill see them."""

    def __init__(self, size=20, dimensions=8):
        rng = new_rng()
        self.centres = rng.normal(size=(size, 1, dimensions))
        self.spreads = rng.uniform(0.35, 0.8, (size, 1, 1))

    def draw(self, samples):
        """Return the features of new samples under two equal models and a worse one."""
        rng, (size, _, dimensions) = new_rng(), self.centres.shape
        shape = size, samples, dimensions
        scale = self.spreads * np.sqrt(5 / rng.chisquare(5, (size, samples, 1)))
        clean = self.centres + scale * rng.normal(size=shape)
        return [clean + noise * rng.normal(size=shape) for noise in (0.2, 0.2, 0.45)]

    def truth(self, protocols, model):
        """Return the accuracy, the recalls and the gain over the worse model."""
        figures, total = [], sum(protocol[0] for protocol in protocols)
        short = [
            (round(500 * episodes / total), *rest) for episodes, *rest in protocols
        ]
        for _ in range(300):
            good, _, worse = self.draw(300)
            seed = next(seeds)
            a, b = (evaluate(each, short, seed, model) for each in (good, worse))
            accuracy = a.episode_accuracy().mean
            gain = accuracy - b.episode_accuracy().mean
            figures.append([accuracy, gain, *a.per_class(over="episodes")["recall"]])
        accuracy, gain, *recall = np.mean(figures, axis=0)
        return accuracy, gain, np.array(recall)


def on_population(population, truth, samples, protocols, model):
    """Return, for each kind of interval: what it covered, and any false flag."""
    accuracy, gain, recall = truth
    features, seed = population.draw(samples), next(seeds)
    a, equal, worse = (evaluate(each, protocols, seed, model) for each in features)
    rows = []
    for over in "samples", "episodes":
        mean, table = a.episode_accuracy(over=over), a.per_class(over=over)
        difference = ecm.compare(a, worse, over=over).difference
        rows.append(
            [
                mean.low <= accuracy <= mean.high,
                difference.low <= gain <= difference.high,
                np.mean(
                    (table["recall_low"] <= recall) & (recall <= table["recall_high"])
                ),
                ecm.compare(a, equal, over=over).per_class["significant"].any(),
            ]
        )
    return rows


def on_halves(checkpoints, protocols, model):
    """Return the same for one model on two halves of Omniglot's drawings."""
    size, drawings, _ = checkpoints[0].shape
    order = new_rng().random((size, drawings, 1)).argsort(axis=1)
    halves = []
    for half in np.split(order, 2, axis=1):
        seed = next(seeds)
        features = (np.take_along_axis(each, half, axis=1) for each in checkpoints)
        halves.append([evaluate(each, protocols, seed, model) for each in features])
    (a, _), (b, _) = halves
    rows = []
    for over in "samples", "episodes":
        tables = [run.per_class(over=over) for run in (a, b)]
        recalls = [
            t[["recall_low", "recall", "recall_high"]].to_numpy().T for t in tables
        ]
        rows.append(
            [
                agree(*(ends(run.episode_accuracy(over=over)) for run in (a, b))),
                agree(
                    *(ends(ecm.compare(*half, over=over).difference) for half in halves)
                ),
                agree(*recalls).mean(),
                ecm.compare(a, b, over=over).per_class["significant"].any(),
            ]
        )
    return rows


def on_half_the_classes(checkpoints, protocols):
    """Return whether the intervals of two halves of the classes agree."""
    halves = []
    for half in np.split(new_rng().permutation(len(checkpoints[0])), 2):
        seed = next(seeds)
        halves.append([evaluate(each[half], protocols, seed) for each in checkpoints])
    return [
        [
            agree(*(ends(final.episode_accuracy(over=over)) for final, _ in halves)),
            agree(*(ends(ecm.compare(*half, over=over).difference) for half in halves)),
        ]
        for over in ("classes", "episodes")
    ]


def ends(estimate):
    return estimate.low, estimate.mean, estimate.high


def agree(first, second):
    """Tell whether Newcombe's interval for the difference of two figures holds zero."""
    (low_a, a, high_a), (low_b, b, high_b) = first, second
    below, above = np.hypot(a - low_a, high_b - b), np.hypot(high_a - a, b - low_b)
    return (a - b <= below) & (b - a <= above)


def swapped_at_the_top(features, shot):
    """Swap 2% of the labels, and return their share of as many top suspects."""
    flat = features.reshape(-1, features.shape[2]).copy()
    swapped = new_rng().choice(len(flat), round(0.02 * len(flat)), replace=False)
    flat[swapped] = flat[np.roll(swapped, 1)]
    agg = evaluate(flat.reshape(features.shape), [(600, WAY, shot, 15)], next(seeds))
    return agg.per_sample().index[: len(swapped)].isin(swapped).mean()


def summary(name, trial, runs):
    ours, over_episodes = np.mean([trial() for _ in range(runs)], axis=0)
    return [
        name,
        *(f"{a:.1%} ({b:.0%})" for a, b in zip(ours, over_episodes, strict=True)),
    ]


def main(runs):
    runs *= 4  # each run gives one yes or no
    both = [ecm.datasets.load_omniglot(name).embeddings for name in ("final", "early")]
    one_shot, five_shot = [(600, WAY, 1, 5)], [(600, WAY, 5, 5)]
    mixed = [(300, 3, 1, 8), (200, 5, 3, 2), (100, 10, 5, 4)]
    settings = [
        ("1-shot", one_shot, nearest_prototype),
        ("1-shot, 3,000 episodes", [(3000, WAY, 1, 5)], nearest_prototype),
        ("5-shot", five_shot, nearest_prototype),
        ("mixed", mixed, nearest_prototype),
        ("1-shot, transductive", one_shot, soft_k_means),
    ]
    rows, population = [], Population()
    for name, protocols, model in settings:
        trial = partial(on_halves, both, protocols, model)
        rows.append(summary(f"Omniglot, {name}", trial, runs))
    for name, protocols, model in settings:
        truth = population.truth(protocols, model)
        trial = partial(on_population, population, truth, 50, protocols, model)
        rows.append(summary(f"Simulated, {name}", trial, runs))
    columns = ["Accuracy", "Difference", "Recall", "Runs with a false flag"]
    print_table(["Over samples (over episodes)", *columns], rows)

    rows = [
        summary(
            f"Omniglot, {name}", partial(on_half_the_classes, both, protocols), runs
        )
        for name, protocols in [("1-shot", one_shot), ("mixed", mixed)]
    ]
    print_table(["Over classes (over episodes)", *columns[:2]], rows)
    for shot in 1, 5:
        share = np.mean([swapped_at_the_top(both[0], shot) for _ in range(runs // 4)])
        print(f"Swapped labels among the top suspects, {shot}-shot: {share:.1%}")
