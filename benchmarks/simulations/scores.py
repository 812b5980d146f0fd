"""Two simulated methods whose logits are calibrated, or too sharp by a known factor.

For each class on offer, a model sees standard normal noise, and for the true class its
skill on top. The skill times that evidence is then the exact log-likelihood ratio, so
those logits are calibrated. Subjects, samples, supports and episodes each give a part
of the noise. So answers go together, and each still has the same distribution.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

import episodic_cm as ecm

CLASSES, WAY, QUERIES, EPISODES = 10, 5, 3, 100
METRICS = ["top2_accuracy", "log_loss", "brier_score", "calibration_error"]
_SEED_SPREAD = 0.05  # the standard deviation of the skill over trainings
_OWN_SHARE = 0.3  # of the variance of each effect; both methods share the rest
_TRUTH_QUERIES = 1_000_000


class Design(NamedTuple):
    """How two methods are tested."""

    name: str
    over: str
    size: int = 0  # of a test set, or 0 for episodes
    has_ids: bool = True
    subjects: int = 0
    seeds: int = 1
    data_sets: int = 1
    skills: tuple = (1.5, 1.3)  # for accuracies of 64% and 58%

    def skill_of(self, method, data_set):
        """Return a method's mean skill. Each further data set is a little easier."""
        return self.skills[method] + 0.1 * data_set


def simulate(design, sharpness, seed):
    """Return the runs of two methods, whose logits are times `sharpness[method]`."""
    rng, runs = np.random.default_rng(seed), ([], [])
    lucks = rng.normal(0, _SEED_SPREAD, (2, design.seeds)) * (design.seeds > 1)
    for data_set in range(design.data_sets):
        draw = _test_set if design.size else _episodes
        arguments, effects = draw(design, rng)
        lasting = _noise(effects, rng)
        gt = arguments["gt"]
        if data_set:  # with the same ids, a table would take them for the same samples
            arguments["query_ids"] = arguments["query_ids"] + data_set * design.size
        for method, number in np.ndindex(lucks.shape):
            skill = design.skill_of(method, data_set) + lucks[method, number]
            evidence = 0.9**0.5 * lasting[method]
            evidence += 0.1**0.5 * rng.normal(size=evidence.shape)
            evidence[..., 0] += skill
            # So far the true class came first.
            order = (np.arange(WAY) - gt[..., None]) % WAY
            logits = sharpness[method] * skill * np.take_along_axis(evidence, order, -1)
            metadata = {"method": method, "data_set": data_set, "seed": number}
            runs[method].append(_collect(design, arguments, logits, metadata))
    return runs


def _test_set(design, rng):
    """Return what a loop passes but the logits, and the effects on each query.

    An effect is its variance, and for each query the number of what it comes from.
    """
    samples = np.arange(design.size)
    arguments = {"gt": rng.integers(WAY, size=design.size), "query_ids": samples}
    return arguments, _effects_of_samples(design, samples, 1)


def _episodes(design, rng):
    """Return the same for one-shot episodes, of 60 samples a class."""
    classes = rng.random((EPISODES, CLASSES)).argsort()[:, :WAY]
    places = rng.random((EPISODES, WAY, 60), np.float32).argsort()[..., : 1 + QUERIES]
    drawn = 60 * classes[..., None] + places
    supports, queries = drawn[..., 0], drawn[..., 1:].reshape(EPISODES, -1)
    gt = np.tile(np.arange(WAY).repeat(QUERIES), (EPISODES, 1))
    arguments = {"episode_classes": classes, "gt": gt}
    each = np.arange(gt.size).reshape(gt.shape)
    if design.has_ids:
        arguments |= {"query_ids": queries, "support_ids": supports}
        arguments["support_labels"] = np.arange(WAY)
    else:  # the pool is endless, so no sample comes twice
        queries, supports = each, each[:, ::QUERIES]
    return arguments, [
        *_effects_of_samples(design, queries, 0.5),
        (0.2, supports.repeat(QUERIES, axis=1)),
        (0.1, each // gt.shape[1]),
        (0.2, each),
    ]


def _effects_of_samples(design, samples, variance):
    if not design.subjects:
        return [(variance, samples)]
    return [(0.7 * variance, samples), (0.3 * variance, samples % design.subjects)]


def _noise(effects, rng):
    """Add up the effects, to standard normal noise for each method and class."""
    total = 0
    for variance, sources in effects:
        drawn = rng.normal(0, variance**0.5, (3, sources.max() + 1, WAY))
        mixed = (1 - _OWN_SHARE) ** 0.5 * drawn[0] + _OWN_SHARE**0.5 * drawn[1:]
        total = total + mixed[:, sources]
    return total


def _collect(design, arguments, logits, metadata):
    size = WAY if design.size else CLASSES
    names = [f"{metadata['data_set']}.{each}" for each in range(size)]
    agg = ecm.EpisodeAggregator(class_names=names, scores="logits", metadata=metadata)
    (agg.add_queries if design.size else agg.add_episodes)(pred=logits, **arguments)
    if design.subjects:
        agg.subjects = np.arange(design.size or 60 * CLASSES) % design.subjects
    return agg


def true_values(design, method, sharpness):
    """Return each of `METRICS`, as its mean over all trainings and the data sets."""
    # Gauss-Hermite's rule, for the mean over a normal skill.
    lucks, weights = np.polynomial.hermite_e.hermegauss(3 if design.seeds > 1 else 1)
    values = [
        [
            _true_values(design.skill_of(method, data_set) + luck, sharpness)
            for luck in _SEED_SPREAD * lucks
        ]
        for data_set in range(design.data_sets)
    ]
    return np.average(np.mean(values, axis=0), axis=0, weights=weights)


@cache
def _true_values(skill, sharpness):
    """Return the metrics of very many independent queries, without the library."""
    evidence = np.random.default_rng(0).normal(size=(WAY, _TRUTH_QUERIES))
    evidence[0] += skill
    log_p = log_softmax(sharpness * skill * evidence, axis=0)
    p, ahead = np.exp(log_p), (evidence > evidence[0]).sum(axis=0)
    brier = np.square(p).sum(axis=0) - 2 * p[0] + 1
    # Sharper logits are too sure of every query, so no bins are needed.
    chance_of_right = np.exp(log_softmax(skill * evidence, axis=0).max(axis=0))
    excess = p.max(axis=0) - chance_of_right
    return np.mean([ahead < 2, -log_p[0], brier, excess], axis=1)
