"""Intervals over more episodes, or new samples, subjects or classes.

docs/statistics.md has the formulas. Every run here is without its repeats.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtr, stdtrit

from episodic_cm.core import Array
from episodic_cm.core.fingerprints import scrambled
from episodic_cm.core.ragged import chunk_bounds, tally
from episodic_cm.core.run import Run, count_matrix, kept_on_run
from episodic_cm.inputs.arrays import check_choice
from episodic_cm.stats.accuracy import (
    Estimate,
    between,
    error_level,
    moments_of,
    t_half_width,
)
from episodic_cm.stats.intervals import RateSums, rate_interval, sums_by_class
from episodic_cm.stats.jackknife import (
    Baseline,
    Extra,
    Figures,
    extra_variance,
    queries_of,
)
from episodic_cm.stats.mistakes import uses_of
from episodic_cm.stats.pair_sums import offers_by_class
from episodic_cm.stats.rates import ratio

# After this many episodes of a class, supports that never changed are no accident.
_FIXED_SUPPORT_EPISODES = 10
# A figure has no interval if such classes hold more than this share of its queries.
_MOST_UNMEASURED = 0.1
_MOST_OFFERS = 100_000


def is_one_test_set(run: Run) -> bool:
    """Tell whether a run is a single episode, whose supports count as the model's."""
    return run.has_episodes and len(run.episodes) == 1


def knows_samples(run: Run) -> bool:
    """Tell whether a run has the ids that an interval over samples needs."""
    return "queries" in run.roles if is_one_test_set(run) else len(run.roles) == 2


def choose_over(over: str | None, *runs: Run, classes: bool = False) -> str:
    """Check what an interval is to be over; by default the most that is known."""
    known = all(map(knows_samples, runs))
    have_subjects = all(r.subject_of for r in runs)
    if over is None:
        return "episodes" if not known else "subjects" if have_subjects else "samples"
    choices = "episodes", "samples", "subjects", "classes"
    check_choice(over, "over", *(choices if classes else choices[:-1]))
    if over == "subjects" and not have_subjects:
        raise ValueError("over='subjects' needs those of all samples; assign subjects")
    is_stated = over == "samples" and all(map(is_one_test_set, runs))
    if over in ("samples", "subjects") and not (known or is_stated):
        raise ValueError(
            f"over={over!r} needs the ids of both queries and supports; pass "
            "query_ids=, support_ids= and support_labels= with every episode"
        )
    return over


def usual_over(run: Run) -> str:
    """Return what the headline accuracy is over: episodes, as in papers, if it can."""
    return choose_over(None, run) if is_one_test_set(run) else "episodes"


def count_units(over: str, *runs: Run) -> int:
    """Count the episodes, samples, subjects or classes of runs that number alike."""
    if over == "episodes":
        return sum(len(run.episodes) for run in runs)
    if over == "classes":
        return int(np.count_nonzero(sum(run.true_totals for run in runs)))
    if not all(map(knows_samples, runs)):
        return sum(int(run.true_totals.sum()) for run in runs)
    is_used = np.any(
        [
            uses_of(r).queries > 0 if is_one_test_set(r) else r.sample_classes >= 0
            for r in runs
        ],
        axis=0,
    )
    if over == "samples":
        return int(np.count_nonzero(is_used))
    return len(np.unique(runs[0].subjects[1][is_used]))


def accuracy_figure(run: Run) -> Figures:
    """Return the mean accuracy over episodes as a figure."""
    offers = np.arange(run.episodes.offers.starts[-1])
    return Figures(1, np.zeros_like(offers), offers, offers, by_episode=True)


def recall_figures(run: Run, group_of: Array | None = None) -> Figures:
    """Return the recall of each class, or of each group of them."""
    group_of = np.arange(len(run.classes)) if group_of is None else group_of
    figure = group_of[run.episodes.offers.columns["classes"]]
    offers = np.arange(len(figure))
    return Figures(int(group_of.max(initial=-1)) + 1, figure, offers, offers)


def pair_figures(run: Run, true: Array, pred: Array) -> Figures:
    """Return the rates of some pairs of classes."""
    by_class, parts = offers_by_class(run), [np.zeros((3, 0), np.int64)]
    sizes = np.diff(by_class.indptr)
    for start, stop in chunk_bounds(sizes[true] + sizes[pred]):
        own, rival = by_class[true[start:stop]], by_class[pred[start:stop]]
        asked = own.multiply(rival > 0).tocoo()
        offered = rival.multiply(own > 0).tocoo()
        parts.append(np.array([asked.row + start, asked.data - 1, offered.data - 1]))
    return Figures(len(true), *np.hstack(parts))


@kept_on_run
def accuracy_over(run: Run, over: str | None, confidence: float) -> Estimate:
    """Return the mean accuracy of the episodes, with its interval."""
    over = usual_over(run) if over is None else choose_over(over, run, classes=True)
    moments, alpha = moments_of(run.episodes), error_level(confidence)
    if over == "episodes":
        return moments.accuracy(confidence)
    estimate = replace(
        moments.mean(confidence), over=over, units=count_units(over, run)
    )
    if not moments.n or (moments.n == 1 and over == "classes"):
        return estimate
    run = _thinned(run)
    figure = accuracy_figure(run)
    if moments.needs_rate_interval:  # which one test set does too
        interval = interval_over(run, over, lambda: figure, moments.rate_sums())
        low, high = interval(alpha)
    else:
        extra = extra_over(run, over, figure)
        variance, mean = estimate.std**2 / moments.n + extra.variance, estimate.mean
        freedom = np.minimum(extra.freedom, moments.n - 1)
        step = t_half_width(variance, freedom, confidence) / (mean * (1 - mean))
        low, high = expit(logit(mean) - step), expit(logit(mean) + step)
    if np.isnan(low[0]):
        return replace(estimate, half_width=math.nan)
    return between(estimate, low, high)


def _thinned(run: Run) -> Run:
    """Return a sample of a very long run, which spares listing all its offers."""
    episodes = run.episodes
    wanted = max(_MOST_OFFERS * len(episodes) // episodes.offers.starts[-1], 1000)
    stride = len(episodes) // int(wanted)
    return run if stride < 2 else _one_episode_in(run, stride)


@kept_on_run
def _one_episode_in(run: Run, stride: int) -> Run:
    firsts = np.arange(0, len(run.episodes) - stride + 1, stride)
    chosen = firsts + (scrambled(firsts) % np.uint64(stride)).astype(np.int64)
    return replace(run, source=run.episodes.take(chosen))


def interval_over(
    run: Run, over: str, listing: Callable[[], Figures], sums: RateSums
) -> Callable[[float], tuple[Array, Array]]:
    """Return a function from an error level to the bounds of some rates.

    `sums` are their sums over episodes. Only other scopes need their long `listing`.
    """
    if over == "episodes":
        return partial(rate_interval, sums)
    figures = listing()
    if is_one_test_set(run):
        sums = unit_sums(run, over, figures)
        samples, units, share = sums.n, sums.episodes, np.zeros(figures.size)
    else:
        extra = extra_over(run, over, figures)
        samples, units = _population(run, over, figures), extra.freedom + 1
        share = ratio(extra.variance, sums.rate * (1 - sums.rate))
        share = np.where(
            np.isnan(share) & (extra.variance >= 0), ratio(1, samples), share
        )
        # Few units tell little about their spread, so lean toward independent samples.
        share = ((units - 1) * share + ratio(2, samples)) / (units + 1)
    # Student's t for subjects with many samples, and the normal for those with one.
    freedom = (units - 1) / np.maximum(1 - ratio(units, samples), 1e-3) ** 2
    freedom[units == samples] = np.inf

    def interval(alpha: float) -> tuple[Array, Array]:
        return rate_interval(sums, 2 * ndtr(stdtrit(freedom, alpha / 2)), share)

    return interval


def extra_over(
    run: Run, over: str, figures: Figures, baseline: Baseline | None = None
) -> Extra:
    """Return the jackknife's variance, or NaN where the supports never changed."""
    extra = extra_variance(run, over, figures, baseline)
    if over != "classes" and (is_fixed := _has_fixed_supports(run)).any():
        queries = run.episodes.offer_queries[figures.offer]
        fixed = is_fixed[run.episodes.offers.columns["classes"][figures.offer]]
        surplus = np.bincount(
            figures.figure, queries * (fixed - _MOST_UNMEASURED), figures.size
        )
        extra.variance[surplus > 0] = np.nan
    return extra


def unit_sums(run: Run, over: str, figures: Figures) -> RateSums:
    """Return the sums of one test set, with its units in the place of episodes."""
    if knows_samples(run):
        return sums_by_class(*by_unit(run, over, figures), figures.size)
    cells = run.episodes.cells  # without ids, each query is a sample
    size = len(run.episodes.offer_queries) + 1
    counts = count_matrix(cells["true"], cells["pred"], cells["count"], size)
    hits = np.ravel(counts[figures.offer, figures.hit]) if len(figures.offer) else None
    n, x = (
        np.bincount(figures.figure, each, figures.size).astype(float)
        for each in (run.episodes.offer_queries[figures.offer], hits)
    )
    return RateSums(n, n, n, x, x, x)


def by_unit(
    run: Run, over: str, figures: Figures, baseline: Baseline | None = None
) -> tuple[Array, Array, Array]:
    """Return the figure, the queries and the sum of y of each unit in each figure."""
    listed, unit, count, y = queries_of(run, over, figures, baseline)
    span = len(run.sample_ids)
    keys = figures.figure[listed] * span + unit
    keys, _, queries, hits = tally(keys, figures.size * span, count, count * y)
    return keys // span, queries, hits


def _population(run: Run, over: str, figures: Figures) -> Array:
    """Estimate how many samples, or classes, each figure is about."""
    size = len(run.classes)
    classes = run.episodes.offers.columns["classes"][figures.offer]
    keys, _ = tally(figures.figure * size + classes, figures.size * size)
    members = np.ones(size) if over == "classes" else _class_sizes(run)
    return np.bincount(keys // size, members[keys % size], figures.size)


@kept_on_run
def _class_sizes(run: Run) -> Array:
    """Estimate the size of each class from how often its samples recur."""
    episodes, uses, size = run.episodes, uses_of(run), len(run.classes)
    class_of, offered = np.maximum(run.sample_classes, 0), episodes.offers["classes"]
    drawn = (episodes.offer_queries + episodes.offer_supports).astype(float)
    pairs = np.bincount(offered, drawn, size) ** 2  # of draws from different episodes
    pairs -= np.bincount(offered, drawn**2, size)
    times = (uses.queries + uses.supports).astype(float)
    recurrences = np.maximum(np.bincount(class_of, times * (times - 1), size), 1)
    seen = np.bincount(class_of, times > 0, size)
    return np.asarray(np.maximum(seen, pairs / recurrences))


@kept_on_run
def _has_fixed_supports(run: Run) -> Array:
    """Tell, for each class, whether all its episodes had the same supports."""
    offered, size = run.episodes.offers["classes"], len(run.classes)
    offers = np.bincount(offered, minlength=size)
    shown = np.bincount(run.sample_classes[uses_of(run).supports > 0], minlength=size)
    uses = np.bincount(offered, run.episodes.offer_supports, size)
    is_constant = shown * offers <= uses
    return np.asarray((offers >= _FIXED_SUPPORT_EPISODES) & (shown > 0) & is_constant)
