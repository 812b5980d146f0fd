"""Prototype classifiers, tested on Omniglot's embeddings or on simulated ones."""

import numpy as np
from scipy.special import softmax

import episodic_cm as ecm
from benchmarks.simulations.seeds import new_rng, next_seed

WAY = 5


def nearest_prototype(support, queries):
    """Take (E, way, shot, D) and (E, Q, D) features, and return (E, Q) labels."""
    return prototype_logits(support, queries).argmax(axis=2)


def prototype_logits(support, queries):
    """Return (E, Q, way) negative squared distances, less what a row has in common."""
    return closeness(support.mean(axis=2), queries)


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


def evaluate(features, protocols, seed, model=nearest_prototype, scores=None):
    """Test (classes, samples, D) features; a protocol is (E, way, shot, queries)."""
    rng, (size, samples, _) = np.random.default_rng(seed), features.shape
    agg = ecm.EpisodeAggregator(size, scores=scores)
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

    def truth(self, protocols, model, runs):
        """Return the accuracy, the recalls and the gain over the worse model."""
        figures, total = [], sum(protocol[0] for protocol in protocols)
        short = [
            (round(500 * episodes / total), *rest) for episodes, *rest in protocols
        ]
        for _ in range(runs):
            good, _, worse = self.draw(300)
            seed = next_seed()
            a, b = (evaluate(each, short, seed, model) for each in (good, worse))
            accuracy = a.episode_accuracy().mean
            gain = accuracy - b.episode_accuracy().mean
            figures.append([accuracy, gain, *a.per_class(over="episodes")["recall"]])
        accuracy, gain, *recall = np.mean(figures, axis=0)
        return accuracy, gain, np.array(recall)


def on_omniglot(checkpoints, episodes, shot=1):
    seed, protocol = next_seed(), [(episodes, WAY, shot, 15)]
    return [evaluate(each, protocol, seed) for each in checkpoints]


def on_population(population, episodes):
    good, _, worse = population.draw(50)
    seed = next_seed()
    return [evaluate(each, [(episodes, WAY, 1, 5)], seed) for each in (good, worse)]


def on_test_set(population, size):
    """Test two nearest-centre models, on classes that are up to five times rarer."""
    good, _, worse = population.draw(size // 4)
    shares = np.linspace(1, 5, 20) / 60
    gt = new_rng().choice(20, size, p=shares)
    place = np.cumsum(gt[:, None] == np.arange(20), axis=0)[np.arange(size), gt]
    runs = [ecm.EpisodeAggregator(20) for _ in range(2)]
    for agg, features in zip(runs, (good, worse), strict=True):
        distances = np.square(features[gt, place] - population.centres).sum(axis=2)
        agg.add_queries(gt, -distances.T, query_ids=np.arange(size))
    return runs
