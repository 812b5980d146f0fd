"""From a run to the columns of its queries, and from those to a test set.

A test set is stored as one episode. That offers every class, in matrix order, and sorts
the queries of each cell by their further columns. So it does not show how the queries
were cut into calls, files or ranks.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.batch import Batch, count_batches
from episodic_cm.core.columns import (
    COUNT,
    PRED,
    QUERY_IDS,
    TRUE,
    Columns,
    further,
    rows_of,
)
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import narrowed
from episodic_cm.core.run import Kind, Run


def queries_of(episodes: Episodes, arrival: Array | None = None) -> Columns:
    """Return all queries, with their classes in place of their labels.

    They stand in the order of the cells or, given a test set's `arrival`, of adding.
    """
    true, pred = episodes.classes_of("true"), episodes.classes_of("pred")
    count = episodes.cells["count"]
    if "queries" not in episodes.tables:
        return {TRUE: true, PRED: pred, COUNT: count}
    labels = {TRUE: true.repeat(count), PRED: pred.repeat(count)}
    queries = labels | dict(episodes.tables["queries"].columns)
    return queries if arrival is None else rows_of(queries, arrival.argsort())


def with_classes(queries: Columns, classes: Array) -> Columns:
    """Return the same queries, with each label c replaced by ``classes[c]``."""
    or_none = np.append(classes, -1)
    return queries | {TRUE: classes[queries[TRUE]], PRED: or_none[queries[PRED]]}


def as_test_set(run: Run, queries: Columns) -> Run:
    """Return a run with some queries, which number classes and samples like it."""
    size, arrival = len(run.classes), None
    if further(queries):
        order = stored_order(queries, size)
        queries = rows_of(queries, order)
        arrival = narrowed(order) if QUERY_IDS in queries else None
    whole = Batch(
        [None], range(size), [size], queries, [len(queries[TRUE])], {}, [], {}
    )
    return replace(
        run, source=count_batches([whole]), kind=Kind.TEST_SET, arrival=arrival
    )


def stored_order(queries: Columns, size: int) -> Array:
    """Sort the queries of so many classes by cell, by sample, and by the rest."""
    cells = queries[TRUE].astype(np.int64) * (size + 1) + queries[PRED] % (size + 1)
    names = sorted(further(queries), key=lambda name: (name != QUERY_IDS, name))
    keys = [cells, *(queries[name] for name in names)]
    return np.lexsort([k if k.dtype.kind == "f" else narrowed(k) for k in keys[::-1]])


def mixing_error() -> ValueError:
    """Return the error for a run that would hold both episodes and a test set."""
    return ValueError(
        "a run holds either episodes or one test set from add_queries, and cannot mix "
        "or merge them; collect each in an aggregator of its own"
    )
