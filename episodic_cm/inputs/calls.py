"""The arguments of `add_episode`, `add_episodes` and `add_queries`, as one `Call`.

The three differ only in how they name their classes and episodes, so those are read
here. `way_in.py` reads all the rest.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.batch import Batch
from episodic_cm.core.classes import Classes
from episodic_cm.core.columns import PRED, QUERY_IDS, SUPPORT_IDS, TRUE, further
from episodic_cm.core.limits import check_way
from episodic_cm.inputs.arrays import INTEGER, as_id, as_ids, check_choice, is_pandas
from episodic_cm.inputs.class_lists import id_list
from episodic_cm.inputs.scores import columns_of
from episodic_cm.inputs.shapes import refuse_collated, refuse_shuffled_rows
from episodic_cm.inputs.values import given_values


@dataclass(frozen=True, slots=True)
class Rules:
    """What the caller has stated, of the run and of this call."""

    label_space: str
    classes: Classes  # whose ids count only if they were declared
    ignore_index: int | None
    no_answer: Id | None
    is_first: bool  # whether the run is still empty
    value_columns: tuple[str, ...]
    scores: str | None  # "logits" or "probabilities", if they are to be kept

    def __post_init__(self) -> None:
        check_choice(self.label_space, "label_space", "local", "global")


@dataclass(slots=True)
class Call(Batch):
    """A batch on its way in. At first, its columns are the caller's own objects.

    All its episodes have one way. That is 0 while a test set's classes are unknown.
    """

    lead: tuple[int, ...]  # the axis of the episodes: (B,) in a meta-batch, or none
    is_test_set: bool = False
    has_winners: bool = False  # whether `PRED` holds what `scores.winners` gives

    def first_classes(self, rules: Rules) -> Sequence[Id]:
        """Return the class list of the first episode."""
        return self.classes[: self.ways[0]] or rules.classes.ids


def query_columns(
    gt: object,
    pred: object,
    query_ids: object,
    values: object,
    declared: Collection[str],
) -> dict[str, Any]:
    """Name the arguments that may have an item for each query."""
    columns = {TRUE: gt, PRED: pred}
    if query_ids is not None:
        columns[QUERY_IDS] = query_ids
    if values is not None or declared:
        columns |= given_values(values, declared)
    return columns


def support_columns(support_ids: object, support_labels: object) -> dict[str, Any]:
    """Name those that have one for each support."""
    if support_ids is None and support_labels is None:
        return {}
    if support_ids is None or support_labels is None:
        raise ValueError(
            "support_ids and support_labels come together: the id and the label of "
            "each sample in the support set"
        )
    return {SUPPORT_IDS: support_ids, TRUE: support_labels}


def episode_call(
    episode_classes: object,
    episode_id: object,
    queries: dict[str, Any],
    supports: dict[str, Any],
) -> Call:
    """Return the call of `add_episode`."""
    classes = id_list(episode_classes, "episode_classes", check_way)
    own_id = None if episode_id is None else as_id(episode_id, "episode_id")
    return Call((own_id,), classes, (len(classes),), queries, (), supports, (), {}, ())


def meta_batch_call(
    episode_classes: object,
    episode_ids: object,
    queries: dict[str, Any],
    supports: dict[str, Any],
) -> Call:
    """Return the call of `add_episodes`."""
    given = {"episode_classes": episode_classes}
    given |= by_argument(queries, "gt") | by_argument(supports, "support_labels")
    tables: dict[str, Any] = {
        name: v for name, v in given.items() if is_pandas(v, "DataFrame")
    }
    # Their rows are episodes, and so are those of a value that is a Series.
    tables |= {n: v for n, v in further(queries).items() if is_pandas(v, "Series")}
    refuse_shuffled_rows(**tables, episode_ids=episode_ids)
    count = _count_rows(given.pop("pred"))
    for name, values in given.items():
        refuse_collated(values, count, name)

    classes = _class_lists(episode_classes)
    count, way = classes.shape
    ids, offered = _episode_ids(episode_ids, count), classes.ravel().tolist()
    return Call(ids, offered, [way] * count, queries, (), supports, (), {}, (count,))


def queries_call(queries: dict[str, Any], classes: Classes) -> Call:
    """Return the call of `add_queries`."""
    offered: Sequence[Id] = ()
    if not classes.declared and (labels := columns_of(queries[PRED])):
        offered = _ids_of_columns(labels, as_ids(queries[TRUE], "gt"), classes)
    way = len(classes) if classes.declared else len(offered)
    return Call((None,), offered, (way,), queries, (), {}, (), {}, (), is_test_set=True)


def by_argument(columns: dict[str, Any], labels: str) -> dict[str, Any]:
    """Return columns under their arguments' names, given that of the true labels."""
    return {labels if name == TRUE else name: v for name, v in columns.items()}


def _count_rows(values: Any) -> int | None:
    """Return the length of something that has two axes or more, without a copy."""
    if isinstance(values, list | tuple) and values:
        is_nested = isinstance(values[0], list | tuple)
        axes: int = getattr(values[0], "ndim", 0)
        return len(values) if is_nested or axes else None
    shape: Sequence[int] = getattr(values, "shape", ())
    return shape[0] if len(shape) > 1 else None


def _class_lists(episode_classes: object) -> Array:
    classes = as_ids(episode_classes, "episode_classes")
    if classes.ndim != 2 or not classes.size:
        raise ValueError(
            f"episode_classes must have shape (B, way), not {classes.shape}; "
            "each episode has its own class list, and add_episode takes a single one"
        )
    check_way(classes.shape[1])
    ordered = np.sort(classes)
    if np.count_nonzero(ordered[:, 1:] == ordered[:, :-1]):
        for row, ids in enumerate(classes):
            id_list(ids, f"episode_classes[{row}]")  # raises, naming the id
    return classes


def _episode_ids(episode_ids: object, count: int) -> list[Id | None]:
    if episode_ids is None:
        return [None] * count
    if isinstance(episode_ids, list | tuple):  # may mix integers and strings
        ids = np.array([as_id(i, "each of episode_ids") for i in episode_ids], object)
    else:
        ids = as_ids(episode_ids, "episode_ids")
    if ids.shape != (count,):
        raise ValueError(
            f"episode_ids has shape {ids.shape}; give one id for each of the "
            f"{count} episodes"
        )
    return list(ids.tolist())


def _ids_of_columns(labels: list[Any], true: Array, classes: Classes) -> Sequence[Id]:
    """Return the classes that a table's columns stand for, where none were declared.

    They are sorted, so that a tie goes to the first in matrix order.
    """
    id_of = {name: class_id for class_id, name in classes.name_of.items()}
    texts = [str(label) for label in labels]
    if isinstance(labels[0], str) and id_of.keys() >= set(texts):
        return sorted(id_of[text] for text in texts)
    if true.dtype.kind != "U" and all(map(INTEGER.fullmatch, texts)):
        return sorted(map(int, texts))
    return sorted(texts)
