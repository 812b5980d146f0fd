"""All that a comparison finds, of two runs or of two sets of trainings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.classes import Classes
from episodic_cm.core.repeats import without_repeats
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted
from episodic_cm.stats import frames
from episodic_cm.stats.comparing import pairing
from episodic_cm.stats.comparing.changes import Changes, changes_of
from episodic_cm.stats.comparing.differences import (
    Differences,
    benjamini_hochberg,
    differences_of,
)
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.design import (
    Design,
    check_over_samples,
    choose_over,
    count_units,
    design_of,
)
from episodic_cm.stats.inference.estimate import Estimate, around, between
from episodic_cm.stats.inference.estimating import over_for
from episodic_cm.stats.inference.intervals import error_level
from episodic_cm.stats.inference.moments import mean_of
from episodic_cm.stats.inference.obstacles import (
    why_no_interval,
    why_only_over_episodes,
)
from episodic_cm.stats.inference.statistic import (
    episode_values,
    is_of_whole_episodes,
    statistic_of,
    value_of,
)
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.metrics.keys import metric_for
from episodic_cm.stats.samples.mistakes import count_asked


@dataclass(frozen=True, eq=False)
class Findings:
    """The tests of a against b, each made when it is first asked for.

    Each side is a run, or several, and all number their classes and samples alike.
    The runs of `tested` stand in the order of those of `a` and `b`.
    """

    names: tuple[str, str]
    a: Sequence[Run]
    b: Sequence[Run]
    tested: tuple[Sequence[Run], Sequence[Run]]  # the episodes that the tests read
    metric: Metric
    confidence: float
    asked_over: str | None  # by the caller
    paired: bool  # the same episodes or samples; for trainings, matched in `tested`
    shares_draws: bool
    # By what they are over. The findings on other metrics of these runs share them.
    designs: dict[str, Design] = field(default_factory=dict)

    @cached_property
    def over(self) -> str:
        """What the verdict is over."""
        runs = [*self.a, *self.b]
        return over_for(self.metric, runs, self.asked_over, choose_over(None, *runs))

    @cached_property
    def design(self) -> Design:
        """The draws and the units of the verdict."""
        return self._design_over(self.over)

    @cached_property
    def class_design(self) -> Design:
        """The same for single classes, for which new classes mean nothing."""
        over = None if self.asked_over == "classes" else self.asked_over
        return self._design_over(choose_over(over, *self.a, *self.b))

    @property
    def classes(self) -> Classes:
        """The classes of both sides."""
        return self.a[0].classes

    @property
    def left_out(self) -> list[int]:
        """How many episodes of a, and of b, were not tested; on test sets, samples."""

        def length(runs: Sequence[Run]) -> int:
            have_ids = all("queries" in run.roles for run in runs)
            if self.design.kind in Kind.FIXED and have_ids:
                return count_asked(*runs)
            return sum(len(run.episodes) for run in runs)

        sides = zip((self.a, self.b), self.tested, strict=True)
        return [length(given) - length(tested) for given, tested in sides]

    @cached_property
    def largest_cut(self) -> float:
        """The largest share of a run's episodes or samples that was cut off."""

        def lengths(runs: Sequence[Run]) -> Array:
            return np.array([_length(without_repeats(run)) for run in runs])

        given, tested = lengths([*self.a, *self.b]), lengths(self.design.runs)
        return float(np.max((given - tested) / given))

    @property
    def classes_left_out(self) -> int:
        """How many classes had queries, but none that were tested."""
        given, tested = (
            np.count_nonzero(sum(run.true_totals for run in runs))
            for runs in ([*self.a, *self.b], self.design.runs)
        )
        return int(given - tested)

    @cached_property
    def values(self) -> list[Array]:
        """The metric of each run of a, and of b, on the episodes that were tested."""
        return [np.array([value_of(r, self.metric) for r in s]) for s in self.tested]

    @cached_property
    def why_untested(self) -> str:
        """What speaks against a test of the metric before it is tried, or ""."""
        is_of_runs = self.design.kind in Kind.FIXED and self.is_of_whole_episodes
        if is_of_runs and self.design.has_trainings and self.largest_cut:
            return (
                "the runs differ in their samples, and a cut cannot change this value"
            )
        return why_no_interval(self.design, self.metric)

    @property
    def is_of_whole_episodes(self) -> bool:
        """Whether the metric is a mean of one number for each episode."""
        return is_of_whole_episodes(self.metric, self.design.runs)

    @cached_property
    def overall(self) -> Differences | None:
        """The test of the metric, unless something speaks against one."""
        if self.why_untested:
            return None
        statistics = [statistic_of(r, self.metric, self.over) for r in self.design.runs]
        return differences_of(self.design, statistics, self.confidence)

    @property
    def p_value(self) -> float:
        """Of the test that the metric is the same, or NaN."""
        return math.nan if self.overall is None else float(self.overall.p_value[0])

    @cached_property
    def additions(self) -> list[str]:
        """What the variance of the test allows for, beyond that of a plain t test."""
        design, test = self.design, self.overall
        if test is None or test.is_exact:
            return []
        additions = []
        if design.has_trainings:
            additions += [f"the luck of the {design.noun}s"] * design.has_draws
        else:
            if not (self.metric.by_episode or design.kind in Kind.FIXED):
                additions.append("answers that share an episode")
            if design.has_tries:
                additions.append("tries or repeats")
            if not (self.paired and design.shares_all_draws):
                additions += _shared_draws(design)
        additions += [f"new {design.over}"] * design.has_units
        additions += ["rare classes"] * (
            design.has_draws and self.metric.rare_terms > 0
        )
        additions += ["the metric's bias"] * bool(test.variance.biases.any())
        additions += ["results that agree by luck"] * test.variance.has_floor.item()
        return additions

    @cached_property
    def difference(self) -> Estimate:
        """The metric of a, less that of b."""
        estimate, test = self._bare_difference(), self.overall
        if test is None:
            return replace(estimate, why_none=self.why_untested)
        estimate = replace(
            estimate,
            mean=float(test.difference[0]),
            with_these_supports=test.variance.with_these_supports.item(),
            is_adapted=bool(self.additions),
        )
        if test.is_exact:
            return between(estimate, test.low, test.high, "McNemar")
        if not test.variance.total.variance:  # which the floors rule out for a score
            return replace(estimate, why_none="the difference never varies")
        return around(estimate, (test.high - test.low) / 2, self.metric.range)

    @cached_property
    def over_classes(self) -> Estimate:
        """The same difference, with its interval for new classes."""
        if reason := why_only_over_episodes(self.metric, self.design.runs):
            why_none = f"the value {reason}"
            return replace(self._bare_difference(), over="classes", why_none=why_none)
        return replace(self, asked_over="classes").difference

    @property
    def winner(self) -> int | None:
        """The side that is significantly better, 0 for a and 1 for b, if either is."""
        if not self.p_value < error_level(self.confidence):
            return None
        return int((self.difference.mean > 0) == self.metric.lower_is_better)

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """The tests of each class's recall."""
        design = self.class_design
        recalls = list(map(answers.recalls, design.runs))
        tests = differences_of(design, recalls, self.confidence)
        p_adjusted = benjamini_hochberg(tests.p_value)
        columns = {
            "recall_a": tests.variance.values[0],
            "recall_b": tests.variance.values[1],
            "difference": tests.difference,
            "low": np.maximum(tests.low, -1),
            "high": np.minimum(tests.high, 1),
            "p_adjusted": p_adjusted,
            "significant": p_adjusted < error_level(self.confidence),
        }
        table = frames.class_table(self.classes, columns)
        frames.with_scope(table, design, tests.variance.with_these_supports)
        table.attrs |= self._extent(design)
        return table

    def changes(self, k: int, of_each_class: int = 0) -> pd.DataFrame:
        """Return the k confusions that fell most, the k that rose most, and more.

        That is, also the largest changes of each true class. The largest come first.
        """
        found = self._changes.largest(k, of_each_class)
        rates = found.counts / found.exposure
        counts = found.counts.astype(np.int64)
        meetings = found.meetings.astype(np.int64)
        return frames.pair_table(
            self.classes,
            found.true,
            found.pred,
            rate_a=rates[0],
            rate_b=rates[1],
            difference=rates[0] - rates[1],
            count_a=counts[0],
            count_b=counts[1],
            meetings_a=meetings[0],
            meetings_b=meetings[1],
            p_adjusted=found.p_adjusted,
            significant=found.p_adjusted < error_level(self.confidence),
        )

    def count_changes(self, sign: int) -> int:
        """Count the listed confusions that a has more (1) or less (-1) than b."""
        return int(np.count_nonzero(sign * self._changes.added > 0))

    @property
    def differing_metadata(self) -> dict[str, tuple[list[Any], list[Any]]]:
        """The values of both sides, or None, for each key on which they differ."""
        keys = dict.fromkeys(key for run in (*self.a, *self.b) for key in run.metadata)
        values = {key: (_values(self.a, key), _values(self.b, key)) for key in keys}
        return {key: (a, b) for key, (a, b) in values.items() if a != b}

    @property
    def classes_in_one_run(self) -> int:
        """The number of classes with queries on one side but not on the other."""
        a, b = (self.per_class[name].to_numpy() for name in ("recall_a", "recall_b"))
        return int(np.count_nonzero(np.isnan(a) != np.isnan(b)))

    @cached_property
    def _changes(self) -> Changes:
        return changes_of(self.class_design)

    def _design_over(self, over: str) -> Design:
        if over not in self.designs:
            has_trainings = len(self.a) + len(self.b) > 2
            self.designs[over] = design_of(
                *self.tested,
                over=over,
                shares_draws=self.shares_draws,
                is_in_step=self.paired and not has_trainings,
                pairs_trainings=self.paired and has_trainings,
            )
        return self.designs[over]

    def _extent(self, design: Design) -> dict[str, Any]:
        """Return what an interval is said to be over, and how many those were."""
        if design.has_trainings:
            count = len(self.a) if self.paired else len(design.parts)
            return {"over": "trainings", "units": count}
        if design.over == "episodes" and not self.paired:  # none but by chance
            apart = design_of(*self.tested, over="episodes", shares_draws=False)
            return {"over": "episodes", "units": count_units(apart)}
        return {"over": design.over, "units": count_units(design)}

    def _bare_difference(self) -> Estimate:
        """Return the difference without its interval, with `n` and `std`."""
        a, b = self.values
        mean = float(a.mean() - b.mean())
        if not self.design.has_trainings:  # the observations are episodes
            a, b = (episode_values(run, self.metric) for run in self.design.runs)
        is_known = self.design.has_trainings or self.metric.by_episode
        if np.isnan(mean) or not is_known:
            std = math.nan
        elif self.paired and len(a) == len(b):
            std = mean_of(a - b).std
        else:
            std = math.hypot(mean_of(a).std, mean_of(b).std)
        n = min(len(a), len(b)) if self.paired else len(a) + len(b)
        fields = self._extent(self.design)
        fields |= {"is_difference": True, "in_percent": self.metric.in_percent}
        return Estimate(mean, math.nan, std, n, self.confidence, **fields)


def findings_of(
    a: Sequence[Run],
    b: Sequence[Run],
    names: tuple[str, str],
    metric: Metric | str,
    over: str | None,
    paired: bool | None,
    confidence: float,
) -> Findings:
    """Check that two sides can be compared, and settle on which episodes."""
    error_level(confidence)
    runs = pairing.aligned([*a, *b])
    a, b = runs[: len(a)], runs[len(a) :]
    if not isinstance(metric, Metric):
        metric = metric_for(metric, *runs)
    pairing.check_classes(a, b)
    pairing.check_samples(runs, "the runs")
    if paired and len(a) != len(b):
        raise ValueError(
            f"paired=True matches trainings by position, but there are {len(a)} "
            f"against {len(b)}"
        )
    choose_over(over, *runs, classes=True)
    if paired is None and (partners := pairing.partners_of(a, b)):
        b, tested, is_paired = *partners, True
    else:
        tested, is_paired = _tested(a, b, paired)
    first, second = tested[: len(a)], tested[len(a) :]
    pairing.check_ways(first[0], second[0], *names)
    findings = Findings(
        names,
        a,
        b,
        (first, second),
        metric,
        confidence,
        over,
        is_paired,
        shares_draws=paired is not False,
    )
    if findings.over == over and len(runs) > 2:
        check_over_samples(findings.design, over)
    return findings


def _tested(a: list[Run], b: list[Run], paired: bool | None) -> tuple[list[Run], bool]:
    """Return what the tests read of a's runs and then of b's, and whether they pair."""
    runs = a + b
    if paired is False:
        return runs, False
    if len(runs) == 2:
        shared = pairing.in_common(a[0], b[0], stated=bool(paired))
        return list(shared or runs), shared is not None
    if paired:
        runs = list(map(without_repeats, runs))  # or equal answers would differ
    return pairing.on_common_samples(runs) or runs, bool(paired)


def _length(run: Run) -> int:
    """Count the episodes of a run, or the samples of a test set that has their ids."""
    if run.kind in Kind.FIXED and "queries" in run.roles:
        return count_asked(run)
    return len(run.episodes)


def _shared_draws(design: Design) -> list[str]:
    """Say what two runs share, if that is not all."""
    classes_only = design.draws_with_other_queries
    found = []
    if whole := design.draws_in_common - classes_only:
        have_ids = all("queries" in run.roles for run in design.runs)
        what = "in common" if have_ids else "with the same classes"
        found.append(f"{counted(whole, design.noun)} {what}")
    if classes_only:
        verb = "shares only its" if classes_only == 1 else "share only their"
        found.append(f"{counted(classes_only, 'episode')} that {verb} classes")
    return found


def _values(runs: Sequence[Run], key: str) -> list[Any]:
    values = [run.metadata.get(key) for run in runs]
    return [value for n, value in enumerate(values) if value not in values[:n]]
