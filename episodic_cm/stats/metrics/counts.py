"""The metrics that follow from the counts of a confusion matrix.

Each is a function of four totals of each class. Its interval comes from its gradient in
those totals.

Cohen (1960), "A coefficient of agreement for nominal scales", Educational and
    Psychological Measurement 20.
Gorodkin (2004), "Comparing two K-category assignments by a K-category correlation
    coefficient", Computational Biology and Chemistry 28.
Xian, Schiele and Akata (2017), "Zero-shot learning: the good, the bad and the ugly",
    CVPR.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.stats.metrics.entry import Metric
from episodic_cm.stats.rates import NO_GROUP, TRIALS, groups_of, ratio

ACCURACY = "episode_accuracy"  # the default metric
_RATES_IN_WORDS = {
    "precision": "share of right answers among those that named it",
    "recall": "share of its queries that a model got right",
    "f1": "F1, which falls both when it is missed and when it is wrongly named",
    "iou": "right answers, as a share of those and all errors that involve it",
}


class Totals(NamedTuple):
    """What a metric is computed from. Each field has shape (N,)."""

    right: Array  # the right answers to a class's queries
    true: Array  # its queries, with those that got no answer
    named: Array  # the answers that named it
    counted: Array  # its weight in a mean over classes: 1 if it had queries, or 0
    group: Array  # its group among those with a name and queries, or -1


class Gradient(NamedTuple):
    """The derivative of a metric in each of the `Totals`, as (N,) or one number."""

    right: Array | float = 0
    true: Array | float = 0
    named: Array | float = 0
    counted: Array | float = 0


class Steps(NamedTuple):
    """How far one answer moves a metric, in each of its K classes or groups.

    A gradient shows no variance in a class whose few answers all agree. These do.
    """

    size: Array  # (K,): the step of one answer
    trials: Array  # (K,): how many answers could take that step; at least 1
    rates: Array | None = None  # (K,), if the metric is a mean of such rates
    group: Array | None = None  # (N,): each class's group or -1, if these are groups
    rates_per_error: int = 1  # how many of the rates fall with one error


@dataclass(frozen=True, kw_only=True)
class CountMetric(Metric):
    """A metric that is a function of the `Totals`."""

    value: Callable[[Totals], float]  # NaN if it is undefined
    gradient: Callable[[Totals], Gradient]
    # None for a plain share of the queries, whose interval allows for few answers.
    steps: Callable[[Totals], Steps] | None = None
    is_mean_of_rates: bool = False  # of classes or groups, so that `steps` has rates
    averages_classes: bool = False  # whether those are the classes' own
    needs_no_answer: bool = False  # to be listed in metrics()
    takes_group: bool = False  # whether it can be of the classes of one group
    group: str | None = None  # that group

    @property
    def rare_terms(self) -> int:
        """How many terms for rare classes its variance has."""
        return 0 if self.is_share else 1 + self.is_mean_of_rates

    def totals(self, run: Run) -> Totals:
        """Return the totals of a run, in which only the classes of any group count."""
        totals = _totals_of(run)
        if self.group is None:
            return totals
        return totals._replace(counted=totals.counted * members_of(run, self.group))


def members_of(run: Run, group: str) -> Array:
    """Mark the classes of a group."""
    return np.asarray(np.array(run.classes.groups, object) == group)


def accuracy(totals: Totals) -> float:
    """Return the share of the counted classes' queries that got their own class."""
    is_counted = totals.counted > 0
    return float(ratio(totals.right @ is_counted, totals.true @ is_counted))


def _accuracy_gradient(totals: Totals) -> Gradient:
    is_counted = totals.counted > 0
    per_answer = is_counted / (totals.true @ is_counted)
    return Gradient(right=per_answer, true=-accuracy(totals) * per_answer)


def _share(name: str, **fields: Any) -> CountMetric:
    """Return an entry for the share of right answers."""
    return CountMetric(
        name=name,
        meaning="the share of queries that a model got right",
        value=accuracy,
        gradient=_accuracy_gradient,
        is_share=True,
        **fields,
    )


def _no_answer_rate(totals: Totals) -> float:
    queries = totals.true.sum()
    return float(ratio(queries - totals.named.sum(), queries))


def _no_answer_gradient(totals: Totals) -> Gradient:
    queries = totals.true.sum()
    return Gradient(true=totals.named.sum() / queries**2, named=-1 / queries)


@dataclass(frozen=True)
class _Average:
    """A mean of one rate over the classes, in which an undefined rate counts as 0."""

    rate: str  # a key of TRIALS
    weight: str  # the field of Totals by which the classes are weighted

    def entry(self, name: str) -> CountMetric:
        mean = (
            "plain mean" if self.weight == "counted" else "mean, weighted by queries,"
        )
        return CountMetric(
            name=name,
            meaning=f"the {mean} of each class's {_RATES_IN_WORDS[self.rate]}",
            value=self.value,
            gradient=self.gradient,
            steps=self.steps,
            is_mean_of_rates=True,
            averages_classes=True,
            takes_group=self.weight == "counted",
        )

    def value(self, totals: Totals) -> float:
        weights = getattr(totals, self.weight)
        return float(ratio(np.sum(self._rates(totals) * weights), weights.sum()))

    def gradient(self, totals: Totals) -> Gradient:
        weights, rates = getattr(totals, self.weight), self._rates(totals)
        per_answer = np.nan_to_num(ratio(weights / weights.sum(), self._trials(totals)))
        right, true, named = (-per_answer * rates * c for c in TRIALS[self.rate])
        of_totals = {"right": right + per_answer, "true": true, "named": named}
        # A class that gains weight pulls the mean toward its own rate.
        pull = (rates - self.value(totals)) / weights.sum()
        of_totals[self.weight] = of_totals.get(self.weight, 0) + pull
        return Gradient(**of_totals)

    def steps(self, totals: Totals) -> Steps:
        weights = getattr(totals, self.weight)
        trials = np.maximum(self._trials(totals), 1)
        # An error lowers the IoU of its true class, and of the class that it named.
        return Steps(
            weights / weights.sum() / trials,
            trials,
            self._rates(totals),
            rates_per_error=2 if self.rate == "iou" else 1,
        )

    def _trials(self, totals: Totals) -> Array:
        counts = np.array([totals.right, totals.true, totals.named])
        return np.asarray(np.array(TRIALS[self.rate]) @ counts)

    def _rates(self, totals: Totals) -> Array:
        return np.nan_to_num(ratio(totals.right, self._trials(totals)))


@dataclass(frozen=True)
class _Harmonic:
    """The harmonic mean over the groups of a mean of their classes' recalls."""

    weight: str  # the field of Totals by which the classes of a group are weighted

    def entry(self, name: str) -> CountMetric:
        return CountMetric(
            name=name,
            meaning="high only if a model does well on every group of classes",
            value=self.value,
            gradient=self.gradient,
            steps=self.steps,
            is_mean_of_rates=True,
            averages_classes=self.weight == "counted",
            why_not=needs_groups,
        )

    def value(self, totals: Totals) -> float:
        _, means = self._of_groups(totals)
        if len(means) < 2:
            return np.nan
        return float(len(means) / np.sum(1 / means)) if means.all() else 0.0

    def gradient(self, totals: Totals) -> Gradient:
        of_weight, means = self._of_classes(totals)
        recalls, weights = _recalls(totals), getattr(totals, self.weight)
        per_answer = of_weight * weights / np.maximum(totals.true, 1)
        of_totals = {"right": per_answer, "true": -per_answer * recalls}
        # A class that gains weight pulls its group's mean toward its own recall.
        pull = of_weight * (recalls - means)
        of_totals[self.weight] = of_totals.get(self.weight, 0) + pull
        return Gradient(**of_totals)

    def steps(self, totals: Totals) -> Steps:
        if self.weight == "true":  # a group's queries are pooled, as those of one class
            queries, means = self._of_groups(totals)
            return Steps(
                _harmonic_weights(means) / queries, queries, means, totals.group
            )
        trials = np.maximum(totals.true, 1)
        return Steps(np.asarray(self.gradient(totals).right), trials, _recalls(totals))

    def _of_groups(self, totals: Totals) -> tuple[Array, Array]:
        """Return the weight and the mean recall of each group."""
        has_group, weights = totals.group >= 0, getattr(totals, self.weight)
        total, right = (
            np.bincount(totals.group[has_group], each[has_group])
            for each in (weights, weights * _recalls(totals))
        )
        return total, right / total

    def _of_classes(self, totals: Totals) -> tuple[Array, Array]:
        """Return the derivative in a class's weighted recall, and its group's mean."""
        total, means = self._of_groups(totals)
        derivatives = _harmonic_weights(means) / total
        # The zero at the end is for group -1.
        derivatives, means = np.append(derivatives, 0), np.append(means, 0)
        return derivatives[totals.group], means[totals.group]


def _recalls(totals: Totals) -> Array:
    return np.nan_to_num(ratio(totals.right, totals.true))


def _harmonic_weights(recalls: Array) -> Array:
    """Return the derivative of the harmonic mean in each recall."""
    if not recalls.all():  # the limit, as the recalls that are zero rise together
        return np.asarray((recalls == 0) * len(recalls) / np.sum(recalls == 0))
    return np.asarray(len(recalls) / (recalls * np.sum(1 / recalls)) ** 2)


@dataclass(frozen=True)
class _BeyondChance:
    """The agreement of truth and answers beyond chance, over the most it could be.

    With n queries, that agreement is n·Σright − Σ(true·named).
    """

    most: Callable[
        [Totals], tuple[float, Gradient]
    ]  # the denominator, and its gradient
    if_undefined: float  # as in scikit-learn

    def entry(self, name: str, article: str = "the ") -> CountMetric:
        return CountMetric(
            name=name,
            meaning="the agreement with the truth: 100% if perfect, 0% for guessing",
            value=self.value,
            gradient=self.gradient,
            steps=self.steps,
            lowest=-1,
            why_not=_needs_all_on_offer,
            article=article,
        )

    def value(self, totals: Totals) -> float:
        queries, (most, _) = totals.true.sum(), self.most(totals)
        if not most:
            return self.if_undefined if queries else np.nan
        agreement = queries * totals.right.sum() - totals.true @ totals.named
        return float(np.clip(agreement / most, -1, 1))  # but for rounding, it is

    def gradient(self, totals: Totals) -> Gradient:
        value, (most, of_most) = self.value(totals), self.most(totals)
        of_agreement = Gradient(
            right=totals.true.sum(),
            true=totals.right.sum() - totals.named,
            named=-totals.true,
        )
        # The quotient rule.
        both = zip(of_agreement, of_most, strict=True)
        return Gradient(*(ratio(top - value * bottom, most) for top, bottom in both))

    def steps(self, totals: Totals) -> Steps:
        # One answer moves the agreement by up to 2n.
        size = ratio(2 * totals.true.sum(), self.most(totals)[0])
        return Steps(size * totals.counted, np.maximum(totals.true, 1))


def _most_for_kappa(totals: Totals) -> tuple[float, Gradient]:
    """Return the denominator of Cohen (1960)."""
    queries = totals.true.sum()
    most = queries**2 - totals.true @ totals.named
    return most, Gradient(true=2 * queries - totals.named, named=-totals.true)


def _most_for_mcc(totals: Totals) -> tuple[float, Gradient]:
    """Return the denominator of Gorodkin (2004), with no answer as one more label."""
    true, named, queries = totals.true, totals.named, totals.true.sum()
    missing = queries - named.sum()
    # The ordered pairs of queries that differ in their class, and in their answer.
    unlike_true = queries**2 - true @ true
    unlike_named = queries**2 - named @ named - missing**2
    # If all answers agree, the MCC is 0. Count as if one differed, to get a step.
    unlike_named = max(unlike_named, 2 * (queries - 1))
    most = float(np.sqrt(unlike_true * unlike_named))
    by_true, by_named = ratio(most, unlike_true), ratio(most, unlike_named)
    return most, Gradient(
        true=by_true * (queries - true) + by_named * (queries - missing),
        named=by_named * (missing - named),
    )


def _needs_all_on_offer(run: Run) -> str:
    reason = "its chance level assumes that every query had all classes on offer"
    if run.kind is Kind.MATRIX:
        return f"{reason}, which a bare matrix cannot show"
    if run.kind is Kind.TEST_SET or (run.episodes.ways == len(run.classes)).all():
        return ""
    return (
        f"{reason}, but an episode offered {run.episodes.ways.min():,} of "
        f"{len(run.classes):,}; use the accuracy or a macro score"
    )


def needs_groups(run: Run) -> str:
    """Say so if a run has no groups."""
    return "it needs groups; assign class_groups first" * (run.classes.groups is None)


def _needs_episodes(run: Run) -> str:
    return (
        ""
        if run.kind is not Kind.MATRIX
        else "it needs episodes, which a bare matrix lacks"
    )


METRICS = {
    "accuracy": _share("accuracy", takes_group=True),
    "macro_precision": _Average("precision", "counted").entry("macro precision"),
    "macro_recall": _Average("recall", "counted").entry("macro recall"),
    "macro_f1": _Average("f1", "counted").entry("macro F1"),
    "macro_iou": _Average("iou", "counted").entry("macro IoU"),
    "weighted_precision": _Average("precision", "true").entry("weighted precision"),
    # The weights cancel the trials, which leaves the accuracy.
    "weighted_recall": _share("weighted recall"),
    "weighted_f1": _Average("f1", "true").entry("weighted F1"),
    "kappa": _BeyondChance(_most_for_kappa, np.nan).entry("Cohen's kappa", article=""),
    "mcc": _BeyondChance(_most_for_mcc, 0.0).entry("Matthews correlation"),
    "no_answer_rate": CountMetric(
        name="no-answer rate",
        meaning="the share of queries for which a model named no class",
        value=_no_answer_rate,
        gradient=_no_answer_gradient,
        is_share=True,
        lower_is_better=True,
        needs_no_answer=True,
    ),
    "harmonic_group_recall": _Harmonic("true").entry(
        "harmonic mean of the groups' recalls"
    ),
    # That of Xian et al. (2017).
    "harmonic_group_macro_recall": _Harmonic("counted").entry(
        "harmonic mean of the groups' macro recalls"
    ),
    ACCURACY: _share("accuracy", by_episode=True, why_not=_needs_episodes),
}


def pooled_metrics(run: Run) -> dict[str, float]:
    """Return every metric of a run that follows from its summed matrix."""
    return {
        key: metric.value(metric.totals(run))
        for key, metric in METRICS.items()
        if not (metric.by_episode or metric.why_not(run))
        and not (metric.needs_no_answer and run.no_answer is None)
    }


@cached_on_run
def _totals_of(run: Run) -> Totals:
    """Return the totals of each class of a run."""
    counts = run.correct_totals, run.true_totals, run.pred_totals
    right, true, named = np.array(counts, float)
    group = np.full(len(true), -1)
    if run.classes.groups is not None:
        number, names = groups_of(run)
        has_name = np.array(names, object) != NO_GROUP
        is_kept = has_name & (np.bincount(number, true, len(names)) > 0)
        group = np.where(is_kept, is_kept.cumsum() - 1, -1)[number]
    return Totals(right, true, named, 1.0 * (true > 0), group)
