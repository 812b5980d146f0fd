"""The variance that the delta method misses in classes with few answers.

If five positives are all found, they show no spread, though the next five may differ.
So two terms are added to the variance over draws. Both are our own, and
benchmarks/calibration/rare_classes.py is the evidence for them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.repeats import copies_of
from episodic_cm.core.run import Kind, Run
from episodic_cm.stats.inference import answers
from episodic_cm.stats.inference.answers import Statistics
from episodic_cm.stats.inference.design import Design, design_of_run
from episodic_cm.stats.inference.intervals import RateSums
from episodic_cm.stats.inference.rate_intervals import rates_of, recalls_of
from episodic_cm.stats.metrics.counts import Steps


class RareTerms(NamedTuple):
    """The two variances of a metric."""

    centring: float  # what centring each class on its own mean loses
    one_answer: float  # for one answer that could have gone the other way


def rare_terms(design: Design, statistics: Sequence[Statistics]) -> RareTerms:
    """Return the terms of a design, given one statistic for each of its runs."""
    of_sides: list[list[RareTerms]] = [[] for _ in design.sides]
    for part, own in zip(design.parts, statistics, strict=True):
        if own.steps is None:
            return RareTerms(0, 0)
        of_sides[part.side].append(_of_run(part.run, design.over, own.steps))
    centring, one_answer = np.transpose([np.mean(side, axis=0) for side in of_sides])
    return RareTerms(float(centring.sum()), float(one_answer.max()))


def class_sums(run: Run, over: str) -> RateSums:
    """Return the sums of each class's right answers over the draws of a run."""
    # The draws are the samples of a test set or else episodes, whatever the units are.
    by_sample = run.kind in Kind.FIXED and over in ("samples", "subjects")
    return recalls_of(run, "samples" if by_sample else "episodes").sums


def _of_run(run: Run, over: str, steps: Steps) -> RareTerms:
    # Answers that go together count as one. fmax takes an unknown effect as the worst.
    effects = _design_effects(run, over, steps) * copies_of(run)
    trials = np.fmax(steps.trials / effects, 1)
    sizes = steps.size * steps.trials / trials
    centring = 0.0
    if steps.rates is not None:
        centring = sizes**2 @ (steps.rates * (1 - steps.rates) + 0.25 / trials)
    return RareTerms(centring, (steps.rates_per_error * sizes.max()) ** 2)


def _design_effects(run: Run, over: str, steps: Steps) -> Array | float:
    """Return how many answers are worth one independent one, as (K,) or one number."""
    design = design_of_run(run, over)
    if not design.has_units or over == "classes":
        sums = class_sums(run, over)
        if over == "classes" and not np.nansum(sums.binomial_variance):
            return np.inf  # each class agrees with itself, and so is one trial
        return _pooled_design_effect(sums)
    # Each class has its own, or four patients with many slices would pass for many.
    if steps.group is None:
        recalls = recalls_of(run, over)
    else:
        recalls = rates_of(design, [answers.recalls(run, steps.group, len(steps.size))])
    return np.asarray(recalls.sums.n / recalls.trials)


def _pooled_design_effect(sums: RateSums) -> float:
    """Return the variance over draws, within classes, over the binomial one."""
    worst = sums.nn.sum() / sums.n.sum()  # if the answers of a draw always agreed
    has_spread = sums.draws > 1
    binomial = sums.binomial_variance[has_spread].sum()
    if not binomial:
        return float(worst)
    return float(
        np.clip(sums.clustered_variance[has_spread].sum() / binomial, 1, worst)
    )
