"""What the ids of samples promise: one class each, and one role in an episode."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.columns import QUERY_IDS, SUPPORT_IDS, Column
from episodic_cm.core.episodes import Episodes


def id_array(ids: Sequence[Id]) -> Array:
    """Return sample ids as int64, or as objects if they are strings."""
    return np.array(ids, object if ids and isinstance(ids[0], str) else np.int64)


def check_same_type(new: Id, earlier: Id) -> None:
    """Refuse a sample id of another type than an earlier one."""
    if isinstance(new, str) != isinstance(earlier, str):
        raise TypeError(
            f"the sample id {new!r} is unlike the others; sample ids must be "
            "all integers or all strings"
        )


def check_subjects(sample_ids: Iterable[Id], subject_of: Mapping[Id, Id]) -> None:
    """Refuse a sample without a subject, if any sample has one."""
    for sample_id in sample_ids if subject_of else ():
        if sample_id not in subject_of:
            raise ValueError(
                f"sample {sample_id!r} has no subject; subjects must give one for each "
                f"sample id, and has ids like {next(iter(subject_of))!r}"
            )


def require_ids_for_subjects(columns: Iterable[Column]) -> None:
    """Refuse subjects for queries that have these columns, unless one is their id."""
    if all(column.name != QUERY_IDS for column in columns):
        raise ValueError(
            "subjects belong to sample ids, which these queries lack; pass "
            "query_ids= with every episode or batch"
        )


def claims(episodes: Episodes) -> tuple[Array, Array]:
    """Return the sample and the class of each query and support, both as (uses,)."""
    classes = []
    offered = episodes.offers.columns["classes"]
    if "queries" in episodes.roles:
        classes.append(offered.repeat(episodes.offer_queries))
    if "supports" in episodes.roles:
        classes.append(offered[episodes.support_offers])
    return np.concatenate(episodes.sample_columns), np.concatenate(classes)


def sample_classes(episodes: Episodes, size: int) -> Array:
    """Return the class of each of `size` samples, or -1 if it was never used."""
    class_of = np.full(size, -1, np.int32)
    for chunk in episodes.chunks() if episodes.roles else ():
        samples, classes = claims(chunk)
        class_of[samples] = classes
    return class_of


def check_one_class_each(
    episodes: Episodes, sample_ids: Array, class_ids: tuple[Id, ...]
) -> None:
    """Refuse episodes that use a sample under two classes."""
    class_of = sample_classes(episodes, len(sample_ids))
    for chunk in episodes.chunks():
        samples, classes = claims(chunk)
        is_conflict = class_of[samples] != classes
        if is_conflict.any():
            use = is_conflict.argmax()
            both = class_ids[class_of[samples[use]]], class_ids[classes[use]]
            raise two_classes_error(sample_ids.item(samples[use]), *both)


def check_no_leak(episodes: Episodes, sample_ids: Array) -> None:
    """Refuse an episode that has a sample among both its queries and its supports."""
    for chunk in episodes.chunks() if len(episodes.roles) == 2 else ():
        queries, supports = chunk.tables["queries"], chunk.tables["supports"]
        asked = queries.rows * len(sample_ids) + queries[QUERY_IDS]
        shown = np.sort(supports.rows * len(sample_ids) + supports[SUPPORT_IDS])
        leaks = np.append(shown, -1)[shown.searchsorted(asked)] == asked
        if leaks.any():
            raise leak_error(sample_ids.item(queries[QUERY_IDS][leaks][0]))


def leak_error(sample_id: Id) -> ValueError:
    """Return the error for a sample that is both a query and a support."""
    return ValueError(
        f"sample {sample_id!r} is both a support and a query of one episode, which "
        "leaks the answer; if the ids are only positions within each set, pass the "
        "data set's own indices"
    )


def two_classes_error(sample_id: Id, first: Id, second: Id) -> ValueError:
    """Return the error for a sample that stands under two classes."""
    return ValueError(
        f"sample {sample_id!r} is given as class {first!r} and as class {second!r}. "
        "Either episode_classes is not in label order (never sort it), or the ids are "
        "only positions within an episode, a batch or a part, and not within the "
        'whole data set. A sample that is "none of the above" in some episodes only '
        "needs a second id for those"
    )
