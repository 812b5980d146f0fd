"""The design of a test: which answers are one draw, and what its units are.

That is all that `variance.py` needs to know about how some runs were tested. The runs
here number their classes and samples alike.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pandas as pd

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import (
    class_fingerprints,
    hashed,
    result_fingerprints,
    sample_fingerprints,
    try_fingerprints,
)
from episodic_cm.core.ragged import times_before
from episodic_cm.core.repeats import copies_of, count_tasks, first_tries
from episodic_cm.core.run import Kind, Run, cached_on_run
from episodic_cm.inputs.arrays import check_choice
from episodic_cm.stats.samples.mistakes import uses_of

# After this many episodes of a class, supports that never changed are no accident.
_FIXED_SUPPORT_EPISODES = 10
_UNKNOWN = np.uint64(0)  # a key that matches nothing


class Part(NamedTuple):
    """One run of a design."""

    run: Run
    side: int  # 0 for a, and 1 for b
    drawn: str  # "episodes"; on a fixed test set "samples", or without ids "cells"
    # The draw of each of those. Every query of a cell is a draw of its own. If the run
    # keeps its queries, each has a number too: they count up from the first cell's.
    draws: Array

    @property
    def own_draws(self) -> Array:
        """The `draws` that the run has, as it need not have every sample."""
        if self.drawn == "samples":
            return np.asarray(self.draws[uses_of(self.run).queries > 0])
        return self.draws

    @property
    def length(self) -> int:
        """How many episodes it is worth or, on a fixed test set, its samples."""
        if self.drawn == "cells":
            return int(self.run.true_totals.sum())
        return round(len(self.own_draws) / copies_of(self.run))


@dataclass(frozen=True, eq=False)
class Design:
    """One side or two, each of one run or of several trainings."""

    parts: Sequence[Part]
    over: str  # what the units are; "episodes" for none
    num_draws: int  # all `Part.draws` lie under this
    pairs_trainings: bool = False  # whether the sides' trainings match by position

    @cached_property
    def sides(self) -> list[list[Run]]:
        """The runs of a and, if there is one, of b."""
        return [
            [part.run for part in self.parts if part.side == side]
            for side in range(self.parts[-1].side + 1)
        ]

    @property
    def runs(self) -> list[Run]:
        """The runs of all sides."""
        return [part.run for part in self.parts]

    @property
    def has_trainings(self) -> bool:
        """Whether a side has several runs."""
        return len(self.parts) > len(self.sides)

    @cached_property
    def kind(self) -> Kind:
        """The kinds of all runs together."""
        return reduce(or_, (run.kind for run in self.runs))

    @property
    def noun(self) -> str:
        """What a text counts the length of these runs in: "sample" or "episode"."""
        return "sample" if self.kind in Kind.FIXED else "episode"

    @property
    def has_draws(self) -> bool:
        """Whether draws add a variance.

        They do not where trainings share a test set, but nothing matches its samples.
        """
        is_matched = all(part.drawn == "samples" for part in self.parts)
        return not (self.has_trainings and self.kind in Kind.FIXED) or is_matched

    @property
    def has_units(self) -> bool:
        """Whether there are units that may reach over several draws."""
        if self.over == "samples":
            return self.kind not in Kind.FIXED
        return self.over != "episodes"

    @cached_property
    def has_tries(self) -> bool:
        """Whether some draw of a run has several tries, or repeats."""
        return any(
            uses_of(part.run).queries.max() > 1
            if part.drawn == "samples"
            else count_tasks(part.run.episodes) < len(part.run.episodes)
            for part in self.parts
        )

    @cached_property
    def _held(self) -> Array:
        """Which draws each side holds, as (2, draws)."""
        held = np.zeros((2, self.num_draws), bool)
        for part in self.parts:
            held[part.side, part.own_draws] = True
        return held

    @property
    def draws_in_common(self) -> int:
        """The number of draws that a and b both hold."""
        return int(np.count_nonzero(self._held.all(axis=0)))

    @property
    def shares_all_draws(self) -> bool:
        """Whether neither side has a draw of its own."""
        return np.array_equal(*self._held)

    @property
    def draws_with_other_queries(self) -> int:
        """How many of the draws in common have, by their ids, only the same classes."""
        for part in self.parts:
            if part.drawn != "episodes" or "queries" not in part.run.roles:
                return 0
        queries = np.zeros((2, self.num_draws), np.uint64)
        for run, side, _, draws in self.parts:
            queries[side, draws] = sample_fingerprints(run.episodes, "queries")
        differs = queries[0] != queries[1]
        return int(np.count_nonzero(self._held.all(axis=0) & differs))

    @cached_property
    def lots(self) -> Array:
        """A pseudo-random number in [0, 1) for each draw of episodes, to sample by.

        It follows from what the draw holds, so that no order of the episodes matters.
        """
        content = np.zeros(self.num_draws, np.uint64)
        for part in self.parts:
            if part.drawn == "episodes":
                np.add.at(content, part.draws, result_fingerprints(part.run.episodes))
        # Draws that are alike must not all get one lot.
        return (hashed(content, times_before(content)) / 2.0**64).astype(np.float32)

    @property
    def shares_most_draws(self) -> bool:
        """Whether the draws in common are half of the shortest run: no accident."""
        return 2 * self.draws_in_common >= min(part.length for part in self.parts)


def design_of(
    *sides: Sequence[Run],
    over: str,
    shares_draws: bool = True,
    is_in_step: bool = False,
    pairs_trainings: bool = False,
) -> Design:
    """Find the draws of some runs.

    Unless `shares_draws`, only the runs of one side have draws in common. Runs that
    are `is_in_step` are known to hold the same episodes at the same positions.
    """
    runs = [(run, side) for side, own in enumerate(sides) for run in own]
    groups = [runs]
    if not shares_draws:
        groups = [[(run, side) for run in own] for side, own in enumerate(sides)]
    parts, num_draws = [], 0
    for group in groups:
        for part in _parts(group, over, is_in_step):
            parts.append(part._replace(draws=part.draws + num_draws))
        num_draws = max(int(part.draws.max(initial=0)) for part in parts) + 1
    return Design(parts, over, num_draws, pairs_trainings)


@cached_on_run
def design_of_run(run: Run, over: str) -> Design:
    """Return the design of one run by itself."""
    return design_of([run], over=over)


def _parts(runs: list[tuple[Run, int]], over: str, is_in_step: bool) -> Iterator[Part]:
    """Yield runs that may share draws. The first numbers are those of samples."""
    by_sample = over in ("samples", "subjects")
    episodic = [r.episodes for r, _ in runs if not (by_sample and r.kind in Kind.FIXED)]
    episode_draws = _matched(episodic, trusts_ids=not is_in_step)
    samples = np.arange(len(runs[0][0].sample_ids))
    next_draw = len(samples) + sum(map(len, episodic))
    for run, side in runs:
        if not (by_sample and run.kind in Kind.FIXED):
            yield Part(run, side, "episodes", len(samples) + next(episode_draws))
        elif "queries" in run.roles:
            yield Part(run, side, "samples", samples)
        else:
            cells = next_draw + np.arange(run.episodes.cells.starts[-1])
            if "queries" in run.episodes.tables:  # with the end of the last cell
                cells = next_draw + run.episodes.first_queries.astype(np.int64)
            next_draw = int(cells[-1]) + 1
            yield Part(run, side, "cells", cells)


def _matched(runs: list[Episodes], *, trusts_ids: bool) -> Iterator[Array]:
    """Yield the draw of each episode of each run.

    The tries and repeats of one task are one draw. A run's draws are matched one to one
    with those of the runs before it, by the strongest of `_keys` that has a match.
    """
    labels = _id_numbers(runs) if trusts_ids and len(runs) > 1 else None
    known = np.zeros((0, 0), np.uint64)  # the keys of each draw so far, (keys, draws)
    for number, episodes in enumerate(runs):
        firsts, own = np.unique(first_tries(episodes), return_inverse=True)
        if len(runs) == 1:
            yield own
            return
        keys = _keys(episodes, labels[number] if labels else None)[:, firsts]
        draws = np.full(len(firsts), -1)
        is_free = np.ones(known.shape[1], bool)
        for old, new in zip(known, keys, strict=False):
            free = np.flatnonzero(is_free & (old != _UNKNOWN))
            open_ = np.flatnonzero((draws < 0) & (new != _UNKNOWN))
            of_old, of_new = _match_in_order(old[free], new[open_])
            draws[open_[of_new]] = free[of_old]
            is_free[free[of_old]] = False
        is_new = draws < 0
        draws[is_new] = known.shape[1] + np.arange(np.count_nonzero(is_new))
        known = np.hstack([known, keys[:, is_new]]) if number else keys
        yield draws[own]


def _id_numbers(runs: list[Episodes]) -> list[Array]:
    """Return a number for each episode id, alike in all runs, and -1 for no id."""
    numbers = pd.factorize(np.concatenate([episodes.ids for episodes in runs]))[0]
    return np.split(numbers, np.cumsum([len(episodes) for episodes in runs])[:-1])


def _keys(episodes: Episodes, ids: Array | None) -> Array:
    """Return what can show that two episodes are one draw, as (keys, episodes).

    That is their queries and supports, their queries, or their classes: first under
    one episode id, and then in order or at one position.
    """
    positions = np.arange(len(episodes))
    labels = positions if ids is None else ids
    classes, unknown = class_fingerprints(episodes), np.full(len(episodes), _UNKNOWN)

    def under_one_id(fingerprints: Array) -> Array:
        return np.where(labels >= 0, hashed(fingerprints, labels), _UNKNOWN)

    by_samples = [unknown] * 4
    if "queries" in episodes.roles:
        tasks = try_fingerprints(episodes)
        queries = sample_fingerprints(episodes, "queries")
        by_samples = [under_one_id(tasks), tasks, under_one_id(queries), queries]
    return np.array([*by_samples, under_one_id(classes), hashed(classes, positions)])


def _match_in_order(first: Array, second: Array) -> tuple[Array, Array]:
    """Return the places of equal keys; the k-th of a value matches the other's k-th."""
    if np.array_equal(first, second):
        return np.arange(len(first)), np.arange(len(second))
    numbered = (hashed(keys, times_before(keys)) for keys in (first, second))
    _, in_first, in_second = np.intersect1d(
        next(numbered), next(numbered), assume_unique=True, return_indices=True
    )
    return in_first, in_second


def knows_samples(run: Run) -> bool:
    """Tell whether a run's queries have ids, or the caller said they are samples."""
    return "queries" in run.roles or run.kind is Kind.TEST_SET


def choose_over(over: str | None, *runs: Run, classes: bool = False) -> str:
    """Check what an interval is to be over; by default the most that is known."""
    known = all(map(knows_samples, runs))
    have_subjects = all(run.subject_of and knows_samples(run) for run in runs)
    if over is None:
        return "subjects" if have_subjects else "samples" if known else "episodes"
    choices = "episodes", "samples", "subjects", "classes"
    check_choice(over, "over", *(choices if classes else choices[:-1]))
    if over == "subjects" and not have_subjects:
        raise ValueError("over='subjects' needs those of all samples; assign subjects")
    have_samples = all(knows_samples(run) or run.kind in Kind.FIXED for run in runs)
    if over == "samples" and not have_samples:
        raise ValueError(
            "over='samples' needs the ids of the samples; pass query_ids= with every "
            "episode, and support_ids= with support_labels= to allow for new supports"
        )
    return over


def one_try_each(run: Run) -> Run:
    """Return the first episode of each draw, to judge how the samples were drawn."""
    is_later = first_tries(run.episodes) < np.arange(len(run.episodes))
    if not is_later.any():
        return run
    return replace(run, source=run.episodes.without(is_later))


def check_over_samples(design: Design, over: str | None) -> None:
    """Refuse to leave out the variance over samples that the caller asked for."""
    if over == "samples" and not design.has_draws:
        raise ValueError(
            "over='samples' for several trainings must know which of their answers are "
            "to the same sample; pass query_ids= with every run, or drop over= for a "
            "result on this test set only"
        )


@cached_on_run
def has_fixed_supports(run: Run) -> Array:
    """Tell, as (N,), whether the supports of each class count as part of the model.

    They do if they are unknown, or the same in every episode.
    """
    size = len(run.classes)
    if len(run.roles) < 2:
        return np.ones(size, bool)
    run = one_try_each(run)
    offered = run.episodes.offers["classes"]
    offers = np.bincount(offered, minlength=size)
    shown = np.bincount(run.sample_classes[uses_of(run).supports > 0], minlength=size)
    uses = np.bincount(offered, run.episodes.offer_supports, size)
    is_constant = shown * offers <= uses
    is_no_accident = (offers >= _FIXED_SUPPORT_EPISODES) & (shown > 0)
    return np.asarray(is_constant & (is_no_accident | is_constant.all()))


def count_units(design: Design) -> int:
    """Count the episodes, samples, subjects or classes that a design is over."""
    runs = design.runs
    if design.over == "episodes":
        return len(np.unique(np.concatenate([part.draws for part in design.parts])))
    if design.over == "classes":
        return int(np.count_nonzero(sum(run.true_totals for run in runs)))
    is_used = np.zeros(len(runs[0].sample_ids), bool)
    without_ids = 0
    for run in runs:
        if "queries" not in run.roles:
            without_ids += int(run.true_totals.sum())
            continue
        is_used[run.episodes.samples("queries")] = True
        if "supports" in run.roles:
            varies = ~has_fixed_supports(run)[run.sample_classes]
            is_used |= varies & (run.sample_classes >= 0)
    if design.over == "samples" or not is_used.any():
        return int(np.count_nonzero(is_used)) + without_ids
    return len(np.unique(runs[0].subjects[1][is_used]))
