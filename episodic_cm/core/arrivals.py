"""Episodes that have passed the checks on input, and are not counted yet."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.ragged import Ragged
from episodic_cm.core.types import Array, Id

# Plain tuples, as making one is part of every add.
# The ids of an episode's queries and their local labels, then the same for its
# supports. The ids of either role may be unknown.
Samples: TypeAlias = tuple[Array | None, Array, Array | None, Array | None]
# An episode's id, classes, true * way + pred of each query, and samples, with classes
# and samples as numbers.
Arrival: TypeAlias = tuple[Id | None, Sequence[int], Array, Samples | None]


class Batch(NamedTuple):
    """The episodes of one call, all of one way."""

    ids: list[Id | None]
    classes: Array  # (B, way) class ids
    sizes: list[int]  # the queries of each episode, at least one
    codes: Array  # true * way + pred of each query, end to end
    samples: list[Samples] | None


class Counted(NamedTuple):
    """Episodes of one way, whose many queries were counted on the way in."""

    ids: list[Id | None]
    classes: Array  # (B, way) class ids
    tables: Array  # (B, way, way) counts, none of them all zero


def roles_given(samples: Samples | None) -> tuple[str, ...]:
    """Return the roles whose ids an episode came with."""
    if samples is None:
        return ()
    if samples[2] is None:
        return ("queries",)
    return ("supports",) if samples[0] is None else ("queries", "supports")


def count_arrivals(arrivals: Sequence[Arrival]) -> Episodes:
    """Count episodes, all of which have samples in the same roles."""
    ids, classes, codes, samples = zip(*arrivals, strict=True)
    query_samples = supports = None
    if roles := roles_given(samples[0]):
        queries, _, shown, labels = zip(*samples, strict=True)
        if "queries" in roles:
            query_samples = _joined(queries)
        if "supports" in roles:
            sizes = np.fromiter(map(len, shown), np.int64)
            supports = Ragged.from_sizes(
                sizes, support=_joined(shown), support_label=_joined(labels)
            )
    return Episodes.from_queries(
        np.fromiter(ids, object),
        np.fromiter(map(len, classes), np.int64),
        np.fromiter(chain.from_iterable(classes), np.int64),
        np.fromiter(map(len, codes), np.int64),
        _joined(codes),
        query_samples,
        supports,
    )


def _joined(arrays: Sequence[Any]) -> Array:
    """Join many short, contiguous int64 arrays, faster than np.concatenate does."""
    return np.frombuffer(b"".join(arrays), np.int64)
