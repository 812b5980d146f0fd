"""Tests of whether two runs differ, or two sets of trainings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from episodic_cm.collecting.merging import numbered_alike, union
from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Run
from episodic_cm.stats import frames, jackknife, pairing, populations
from episodic_cm.stats.accuracy import (
    Estimate,
    mean_of,
    t_test,
    welch,
    welch_freedom,
    welch_test,
)
from episodic_cm.stats.intervals import RateSums, recall_sums, sums_by_class
from episodic_cm.stats.jackknife import Outcomes
from episodic_cm.stats.populations import choose_over
from episodic_cm.stats.rates import class_rates, ratio

_OTHER_DATA = "so these runs were tested on different data, and cannot be compared"


class TwoRuns(NamedTuple):
    """Two runs; if they are paired, they hold the same episodes in the same order."""

    a: Run
    b: Run
    paired: bool


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b. Each side is a run, or several, of the same classes."""

    names: tuple[str, str]
    a: Sequence[Run]
    b: Sequence[Run]
    difference: Estimate
    p_value: float
    paired: bool
    per_class: pd.DataFrame
    over_classes: Estimate | None = None

    @property
    def classes(self) -> Classes:
        """The classes of both sides."""
        return self.a[0].classes

    @property
    def per_class_over(self) -> str:
        """What the intervals of the classes are over."""
        return str(self.per_class.attrs["over"])

    @property
    def differing_metadata(self) -> dict[str, tuple[list[Any], list[Any]]]:
        """The values of both sides, or None, for each key on which they differ."""
        keys = dict.fromkeys(key for run in (*self.a, *self.b) for key in run.metadata)
        values = {key: (_values(self.a, key), _values(self.b, key)) for key in keys}
        return {key: (a, b) for key, (a, b) in values.items() if a != b}

    @property
    def classes_in_one_run(self) -> int:
        """The number of classes with queries on one side but not on the other."""
        recalls = self.per_class[["recall_a", "recall_b"]].to_numpy()
        return int(np.count_nonzero(np.isnan(recalls).sum(axis=1) == 1))


def compare_runs(
    a: Run,
    b: Run,
    names: tuple[str, str],
    over: str | None,
    paired: bool | None,
    confidence: float,
) -> Findings:
    """Test two runs, on the episodes that they share if there are enough of them."""
    over = choose_over(over, a, b, classes=True)
    class_over = choose_over(None if over == "classes" else over, a, b)
    a, b = aligned([a, b])
    runs = pair_up(a, b, paired)
    overall = accuracy_difference(runs, over, confidence)
    columns = recall_differences(runs, class_over, confidence)
    per_class = frames.class_table(a.classes, columns, class_over)
    over_classes, _ = accuracy_difference(runs, "classes", confidence)
    return Findings(names, [a], [b], *overall, runs.paired, per_class, over_classes)


def compare_trainings(
    a: Sequence[Run], b: Sequence[Run], names: tuple[str, str], confidence: float
) -> Findings:
    """Test two methods, with each of their trainings as one observation."""
    for side, name in zip((a, b), names, strict=True):
        refuse_copies(side, f"the runs of {name}")
    runs = aligned([without_repeats(run) for run in (*a, *b)])
    a, b = runs[: len(a)], runs[len(a) :]
    for run in runs[1:]:
        pairing.check_ways(runs[0].episodes, run.episodes, "one run", "another")
    pairing.check_classes([run.episodes for run in a], [run.episodes for run in b])
    means = [
        np.array([mean_of(run.episodes.accuracy).mean for run in side])
        for side in (a, b)
    ]
    difference, p_value = welch_test(means[0], means[1], confidence)

    (mean_a, of_a, n_a), (mean_b, of_b, n_b) = map(_recalls, (a, b))
    freedom = welch_freedom(of_a, n_a, of_b, n_b)
    columns = tested_columns(mean_a, mean_b, of_a + of_b, freedom, confidence)
    per_class = frames.class_table(runs[0].classes, columns, "trainings")
    return Findings(
        names, a, b, replace(difference, over="trainings"), p_value, False, per_class
    )


def aligned(runs: Sequence[Run]) -> list[Run]:
    """Return runs whose classes and samples are numbered alike."""
    classes = union([run.classes for run in runs], _OTHER_DATA)
    groups = {
        i: group for run in runs[::-1] for i, group in run.classes.group_of.items()
    }
    classes = replace(classes, group_of=groups)
    sample_ids, parts = numbered_alike(runs, classes)
    return [
        Run(classes, part, run.ignore_index, run.metadata, sample_ids)
        for run, part in zip(runs, parts, strict=True)
    ]


def pair_up(a: Run, b: Run, paired: bool | None) -> TwoRuns:
    """Return what the tests see of two aligned runs, or refuse to compare them."""
    if paired is not False:
        if shared := pairing.shared_episodes(
            a.episodes, b.episodes, stated=bool(paired)
        ):
            return TwoRuns(
                replace(a, source=shared[0]), replace(b, source=shared[1]), True
            )
        if paired:
            raise ValueError(
                "paired=True, but a and b do not hold the same episodes: matched by id "
                "or by position, their classes, query counts or samples differ"
            )
    pairing.check_classes([a.episodes], [b.episodes])
    pairing.check_ways(a.episodes, b.episodes, "a", "b")
    return TwoRuns(without_repeats(a), without_repeats(b), False)


def refuse_copies(trainings: Sequence[Run], name: str) -> None:
    """Refuse one run that stands for two trainings, which would narrow the interval."""
    for number, run in enumerate(trainings):
        if run in trainings[:number] and len(run.episodes) > 1:
            raise ValueError(
                f"{name} hold one run twice; each must be another training"
            )


def _recalls(trainings: Sequence[Run]) -> tuple[Array, Array, Array]:
    """Return each class's mean recall, the variance of that, and its trainings."""
    recalls = np.array([class_rates(run)["recall"] for run in trainings])
    n = np.count_nonzero(~np.isnan(recalls), axis=0)
    mean = ratio(np.nansum(recalls, axis=0), n)
    return mean, ratio(np.nansum((recalls - mean) ** 2, axis=0), n * (n - 1)), n


def _values(runs: Sequence[Run], key: str) -> list[Any]:
    values = [run.metadata.get(key) for run in runs]
    return [value for n, value in enumerate(values) if value not in values[:n]]


def accuracy_difference(
    runs: TwoRuns, over: str, confidence: float
) -> tuple[Estimate, float]:
    """Return a's mean accuracy minus b's, and the p-value."""
    a, b = runs.a.episodes, runs.b.episodes
    if runs.paired:
        gain = (a.correct - b.correct) / a.queries
        estimate = mean_of(gain, confidence)
        variance, freedom = estimate.std**2 / estimate.n, estimate.n - 1.0
        if variance == 0:  # equal by luck: assume that queries are independent
            variance = np.sum(np.abs(gain) / a.queries) / estimate.n**2
    else:
        # As in the paired test, at the rate of both runs together.
        rate = (a.accuracy.mean() + b.accuracy.mean()) / 2
        if_unvaried = [rate * (1 - rate) / each.queries.sum() for each in (a, b)]
        estimate, variance, freedom = welch(a.accuracy, b.accuracy, if_unvaried)
    if over != "episodes":
        extra, freedom = _extra_variance(runs, over)
        variance += extra
    half_width, p_value = t_test(estimate.mean, variance, freedom, confidence)
    estimate = replace(
        estimate, half_width=float(half_width), confidence=confidence, over=over
    )
    return estimate, float(p_value)


def recall_differences(runs: TwoRuns, over: str, confidence: float) -> dict[str, Array]:
    """Test the difference in each class's recall."""
    size = len(runs.a.classes)
    first, second = (recall_sums(run.episodes, size) for run in (runs.a, runs.b))
    if runs.paired:
        variance, freedom = _paired_variance(runs.a.episodes, runs.b.episodes, size)
    else:
        variance, freedom = _unpaired_variance(first, second)
    if over == "samples":
        variance = variance + sum(map(jackknife.recall_variance, _outcomes(runs)))
        sizes = [jackknife.population_of(run).size for run in (runs.a, runs.b)]
        freedom = np.min([*sizes, first.episodes, second.episodes], axis=0) - 1
    return tested_columns(first.rate, second.rate, variance, freedom, confidence)


def tested_columns(
    a: Array, b: Array, variance: Array, freedom: Array, confidence: float
) -> dict[str, Array]:
    """Return the columns that compare two recalls of each class."""
    difference = a - b
    half_width, p_value = t_test(difference, variance, freedom, confidence)
    p_adjusted = _benjamini_hochberg(p_value)
    return {
        "recall_a": a,
        "recall_b": b,
        "difference": difference,
        "low": np.maximum(difference - half_width, -1),
        "high": np.minimum(difference + half_width, 1),
        "p_adjusted": p_adjusted,
        "significant": p_adjusted < 1 - confidence,
    }


def _extra_variance(runs: TwoRuns, over: str) -> tuple[float, float]:
    if over == "samples":
        return sum(map(jackknife.accuracy_variance, _outcomes(runs))), math.inf
    a, b = runs.a.episodes, runs.b.episodes
    if runs.paired:
        return populations.class_variance(a, a.accuracy - b.accuracy)
    variances, freedoms = np.transpose(
        [populations.class_variance(e, e.accuracy) for e in (a, b)]
    )
    return float(variances.sum()), float(freedoms.min())


def _outcomes(runs: TwoRuns) -> list[Outcomes]:
    """Return the outcomes whose variances add up to that of the difference."""
    a, b, paired = runs
    if paired:
        return [Outcomes.of_difference(a, b, _matching_offers(a.episodes, b.episodes))]
    return [Outcomes.of(a), Outcomes.of(b)]


def _matching_offers(a: Episodes, b: Episodes) -> Array:
    """For paired episodes, return the offer of b that has the class of each of a's."""
    in_a, in_b = (np.lexsort((e.offers["classes"], e.offers.rows)) for e in (a, b))
    offers = np.empty_like(in_b)
    offers[in_a] = in_b
    return offers


def _paired_variance(a: Episodes, b: Episodes, size: int) -> tuple[Array, Array]:
    classes = a.offers["classes"]
    gain = a.offer_correct - b.offer_correct[_matching_offers(a, b)]
    sums = sums_by_class(classes, a.offer_queries, gain, size)
    # A few episodes can agree by luck, so never go under independent queries,
    # nor under one query: no finite sample shows a difference of exactly zero.
    floor = np.maximum(np.bincount(classes, np.abs(gain), size), 1)
    variance = ratio(np.maximum(sums.clustered_variance, floor), sums.n**2)
    return variance, sums.episodes - 1


def _unpaired_variance(a: RateSums, b: RateSums) -> tuple[Array, Array]:
    # The same two floors as in the paired test.
    of_a, of_b = (np.maximum(s.clustered_variance, s.binomial_variance) for s in (a, b))
    unvaried = of_a + of_b == 0
    of_a, of_b = ratio(of_a + unvaried, a.n**2), ratio(of_b + unvaried, b.n**2)
    return of_a + of_b, welch_freedom(of_a, a.episodes, of_b, b.episodes)


def _benjamini_hochberg(p_values: Array) -> Array:
    # scipy.stats has this too, but takes half a second to import.
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))][::-1]
    scaled = p_values[tested] * len(tested) / np.arange(len(tested), 0, -1)
    adjusted = p_values.copy()
    adjusted[tested] = np.minimum.accumulate(scaled)
    return adjusted
