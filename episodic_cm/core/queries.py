"""A test set whose queries came in batches, as a run of one episode.

That episode offers every class, in matrix order, and lists the samples of each cell in
their order. So it does not show how the queries were cut into calls, files or ranks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged, narrowed
from episodic_cm.core.run import Run


class Queries(NamedTuple):
    """Queries in the order in which they came. Every array has shape (rows,)."""

    true: Array  # a place in some list of class ids
    pred: Array  # likewise, or -1 for no answer
    size: Array  # the queries that a row stands for: 1, if they have ids
    sample: Array | None  # a place in some list of sample ids

    @classmethod
    def of(cls, episodes: Episodes, arrival: Array | None) -> Queries:
        """Return the queries of a test set's one episode."""
        true, pred = episodes.classes_of("true"), episodes.classes_of("pred")
        count = episodes.cells["count"]
        if arrival is None:
            return cls(true, pred, count, None)
        samples = episodes.samples("queries")
        stored = cls(
            true.repeat(count), pred.repeat(count), np.ones_like(samples), samples
        )
        return stored.where(arrival.argsort())

    @classmethod
    def join(cls, parts: Sequence[Queries]) -> Queries:
        """Return the queries of one part or more, in turn. All have ids, or none."""
        true, pred, count, sample = zip(*parts, strict=True)
        samples = None if sample[0] is None else np.concatenate(sample)
        joined = np.concatenate(true), np.concatenate(pred), np.concatenate(count)
        return cls(*joined, samples)

    def where(self, keep: Array | slice) -> Queries:
        """Return the rows that a mask, a list of places or a slice keeps."""
        samples = None if self.sample is None else self.sample[keep]
        return Queries(self.true[keep], self.pred[keep], self.size[keep], samples)

    def renumbered(self, classes: Array, samples: Array) -> Queries:
        """Return the same queries, with class c as classes[c], and samples likewise."""
        return Queries(
            classes[self.true],
            np.append(classes, -1)[self.pred],
            self.size,
            None if self.sample is None else samples[self.sample],
        )


def as_test_set(run: Run, queries: Queries) -> Run:
    """Return a run with some queries, which number classes and samples like it."""
    size, may_abstain = len(run.classes), run.no_answer is not None
    answers = np.where(queries.pred < 0, size, queries.pred)
    cells = queries.true.astype(np.int64) * (size + may_abstain) + answers
    weights: Array | None = queries.size
    arrival = samples = None
    if queries.sample is not None:
        arrival = narrowed(np.lexsort((narrowed(queries.sample), narrowed(cells))))
        cells, weights, samples = cells[arrival], None, queries.sample[arrival]
    episode = Episodes.from_queries(
        np.array([None]),
        Ragged.from_sizes(np.array([size]), classes=np.arange(size)),
        np.array([len(cells)]),
        cells,
        weights,
        samples,
        may_abstain=may_abstain,
    )
    return replace(run, source=episode, is_test_set=True, arrival=arrival)


def mixing_error() -> ValueError:
    """Return the error for a run that would hold both episodes and a test set."""
    return ValueError(
        "a run holds either episodes or one test set from add_queries, and cannot mix "
        "or merge them; collect each in an aggregator of its own"
    )
