"""Intervals and tests in which each training of a method is one observation.

Two or three trainings can agree by luck. So no variance is below that of one query, and
no result is surer than the one over the episodes of the same runs. The runs here number
their classes alike, and are without their repeats.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.run import Run
from episodic_cm.stats import pairing
from episodic_cm.stats.accuracy import (
    Estimate,
    Moments,
    around,
    mean_of,
    t_half_width,
    t_test,
    welch,
    welch_freedom,
)
from episodic_cm.stats.differences import (
    Spread,
    Tallies,
    accuracy_spread,
    recall_spread,
)
from episodic_cm.stats.rates import class_rates, ratio


def check_one_method(runs: Sequence[Run], name: str) -> None:
    """Refuse runs that are not trainings of one method under one protocol."""
    for run in runs[1:]:
        pairing.check_ways(runs[0].episodes, run.episodes, f"one of {name}", "another")
    if len(shots := {run.shot for run in runs} - {None}) > 1:
        raise ValueError(
            f"{name} differ in their shot ({', '.join(sorted(map(str, shots)))}), so "
            "they are not trainings of one method; take one shot at a time"
        )


def refuse_copies(runs: Sequence[Run], name: str) -> None:
    """Refuse one run that stands for two trainings, which would narrow the interval."""
    for number, run in enumerate(runs):
        if len(run.episodes) > 1 and run in runs[:number]:
            raise ValueError(
                f"{name} hold one run twice; each must be another training"
            )


def accuracies(runs: Sequence[Run]) -> Array:
    """Return the mean accuracy of each run."""
    return np.array([mean_of(run.episodes.accuracy).mean for run in runs])


def mean_over(
    runs: Sequence[Run], values: Array, confidence: float, *, is_accuracy: bool
) -> Estimate:
    """Return the mean of a figure of each training, with its interval."""
    if np.isnan(values).any():
        return Estimate(
            math.nan, math.nan, math.nan, len(runs), confidence, "trainings"
        )
    variance, n = _variance_of_mean(values, _queries(runs))
    half_width = t_half_width(variance, n - 1, confidence)
    if is_accuracy and _have_episodes(runs):
        tallies = _together([run.episodes for run in runs])
        moments = Moments().plus(tallies.accuracy, tallies.sizes)
        half_width = np.fmax(half_width, moments.accuracy(confidence).half_width)
    return around(replace(mean_of(values, confidence), over="trainings"), half_width)


def figure_test(
    a: Sequence[Run],
    b: Sequence[Run],
    values: tuple[Array, Array],
    confidence: float,
    *,
    paired: bool,
    is_accuracy: bool,
) -> tuple[Estimate, float]:
    """Return the difference in a figure of each training, and the p-value."""
    estimate = mean_of(values[0] - values[1]) if paired else welch(*values)[0]
    spreads = [_spread(*values, _queries(a), _queries(b), paired)]
    if is_accuracy and _have_episodes([*a, *b]):
        first, second, share_episodes = _sides(a, b)
        spreads.append(accuracy_spread(first, second, paired=share_episodes)[1])
    half_width, p_value = _least_sure(estimate.mean, spreads, confidence)
    estimate = replace(estimate, confidence=confidence, over="trainings")
    return around(estimate, half_width, lowest=-1), float(p_value)


def recall_differences(
    a: Sequence[Run], b: Sequence[Run], confidence: float, *, paired: bool
) -> list[Array]:
    """Return each class's two recalls, and the half-width and p-value of their gap."""
    recalls = [np.array([class_rates(r)["recall"] for r in side]) for side in (a, b)]
    if paired:  # a training counts only if its partner had the class too
        recalls = [each + 0 * recalls[0] * recalls[1] for each in recalls]
    queries = [np.mean([run.true_totals for run in side], axis=0) for side in (a, b)]
    spreads = [_spread(recalls[0], recalls[1], queries[0], queries[1], paired)]
    if _have_episodes([*a, *b]):
        first, second, share_episodes = _sides(a, b)
        size = len(a[0].classes)
        spreads.append(recall_spread(first, second, size, paired=share_episodes))
    means = [_mean(each) for each in recalls]
    return [*means, *_least_sure(means[0] - means[1], spreads, confidence)]


def _least_sure(
    difference: Array | float, spreads: list[Spread], confidence: float
) -> list[Array]:
    """Return the widest interval and largest p-value. The first spread is required."""
    tests = np.array([t_test(difference, *spread, confidence) for spread in spreads])
    return list(np.maximum(tests[0], np.fmax.reduce(tests)))


def _spread(
    a: Array, b: Array, queries_a: Array, queries_b: Array, paired: bool
) -> Spread:
    if paired:
        variance, n = _variance_of_mean(a - b, np.minimum(queries_a, queries_b))
        return Spread(variance, n - 1)
    (of_a, n_a), (of_b, n_b) = (
        _variance_of_mean(a, queries_a),
        _variance_of_mean(b, queries_b),
    )
    return Spread(of_a + of_b, welch_freedom(of_a, n_a, of_b, n_b))


def _variance_of_mean(values: Array, queries: Array) -> tuple[Array, Array]:
    """Return it for each column of trainings, and how many of those are not NaN."""
    n = np.count_nonzero(~np.isnan(values), axis=0)
    variance = ratio(np.nansum((values - _mean(values)) ** 2, axis=0), n - 1)
    return ratio(np.maximum(variance, ratio(1, queries**2)), n), np.asarray(n)


def _mean(values: Array) -> Array:
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))


def _queries(runs: Sequence[Run]) -> Array:
    return np.asarray(np.mean([run.episodes.queries.sum() for run in runs]))


def _have_episodes(runs: Sequence[Run]) -> bool:
    """Tell runs that have a result over episodes from those on one fixed test set."""
    return all(len(run.episodes) > 1 for run in runs)


def _sides(a: Sequence[Run], b: Sequence[Run]) -> tuple[Tallies, Tallies, bool]:
    """Return the episodes of each side together, and whether those pair."""
    first, second = ([run.episodes for run in side] for side in (a, b))
    if all_of_them := _like(first[0], first + second):
        return _averaged(all_of_them[: len(a)]), _averaged(all_of_them[len(a) :]), True
    partners = [_like(x, [x, y]) for x, y in zip(first, second, strict=False)]
    if len(a) == len(b) and all(partners):  # each seed has episodes of its own
        return (
            _pooled([p[0] for p in partners]),
            _pooled([p[1] for p in partners]),
            True,
        )
    return _together(first), _together(second), False


def _together(runs: list[Episodes]) -> Tallies:
    """Average runs that share their episodes, and pool any others."""
    alike = _like(runs[0], runs)
    return _averaged(alike) if alike else _pooled(list(map(Tallies.of, runs)))


def _like(model: Episodes, runs: list[Episodes]) -> list[Tallies]:
    """Return the runs in the order of a model's episodes, if all have just those."""
    found = []
    for run in runs:
        shared = pairing.shared_episodes(model, run, stated=run is model)
        if not shared or not len(shared[1]) == len(model) == len(run):
            return []
        found.append(Tallies.of(shared[1], like=model))
    return found


def _averaged(runs: list[Tallies]) -> Tallies:
    return runs[0]._replace(correct=np.mean([run.correct for run in runs], axis=0))


def _pooled(runs: list[Tallies]) -> Tallies:
    parts = ((r.offers.sizes, r.offers["classes"], r.queries, r.correct) for r in runs)
    ways, classes, queries, correct = map(np.concatenate, zip(*parts, strict=True))
    return Tallies(Ragged.from_sizes(ways, classes=classes), queries, correct)
