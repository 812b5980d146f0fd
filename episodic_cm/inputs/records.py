"""Results with a row for each query: two lists of labels, or a table of them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.classes import Classes, check_no_answer
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import scrambled
from episodic_cm.core.limits import check_class_count, check_way
from episodic_cm.core.queries import Queries, as_test_set
from episodic_cm.core.ragged import Ragged, first_places, renumbered, starts_of, tally
from episodic_cm.core.run import Run, bare_run, count_matrix
from episodic_cm.core.samples import check_one_class_each, check_subjects, id_array
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import (
    as_array,
    as_ids,
    as_int,
    is_default_index,
    is_pandas,
)
from episodic_cm.inputs.class_lists import (
    Labels,
    check_key_types,
    check_seen_ids,
    declare,
    id_list,
    is_in_order,
    listed,
    with_names,
)
from episodic_cm.inputs.count_tables import INTEGER, as_counts
from episodic_cm.inputs.labels import as_answers, is_no_answer
from episodic_cm.inputs.scores import check_wiring, columns_of, in_class_order, winners
from episodic_cm.inputs.shapes import query_shapes, refuse_shuffled_rows

_NAMES = "y_true", "y_pred"


def count_labels(
    y_true: object,
    y_pred: Any,
    counts: object,
    ignore_index: int | None,
    no_answer: Id | None,
    num_classes: int | None,
    class_ids: object,
    class_names: Labels | None,
) -> Run:
    """Return the matrix that `ConfusionMatrix.from_labels` describes."""
    refuse_shuffled_rows(y_true, y_pred, _NAMES)
    refuse_shuffled_rows(y_true, counts, ("y_true", "counts"))
    true = as_ids(as_array(y_true, "y_true", booleans=True), "y_true")
    if isinstance(class_ids, list | tuple | np.ndarray):
        class_ids = as_array(class_ids, "class_ids", booleans=True)
    elif class_ids is None and true.dtype.kind == "U" and is_in_order(class_names):
        class_ids = class_names = listed(class_names, "class_names")
    classes = declare(num_classes, class_ids, class_names)
    if (labels := columns_of(y_pred)) and not is_default_index(y_pred.columns):
        if not classes.declared:
            classes = _classes_of_columns(labels, true, class_names)
        y_pred = in_class_order(
            y_pred, classes.ids, classes.name_of, "global", "y_pred"
        )
    pred = as_answers(y_pred, no_answer, "y_pred", booleans=True)
    true, pred = query_shapes(true, pred, (), len(classes) or None, _NAMES)
    weights = _weights(counts, len(true))
    if ignore_index is not None:
        keep = true != as_int(ignore_index, "ignore_index")
        true, pred, weights = true[keep], pred[keep], weights[keep]

    truths, missing = _Column.of_array(true, "y_true"), np.zeros(len(true), bool)
    if pred.ndim == 2:
        if not classes.declared:
            classes = declare(pred.shape[1], class_names=class_names)
        check_wiring(pred, classes.ids, "y_pred")
        columns = winners(pred, "y_pred")
    else:
        if no_answer is not None:
            missing = is_no_answer(pred, no_answer)
        pred = true[:0] if missing.all() else as_ids(pred[~missing], "y_pred")
        answers = _Column.of_array(pred, "y_pred")
        if not classes.declared:
            seen = _classes_seen(truths.ids, answers.ids, ignore_index)
            classes = with_names(seen, class_names)
        columns = answers.positions(classes)
    rows = truths.positions(classes)
    matrix = count_matrix(rows[~missing], columns, weights[~missing], len(classes))
    no_answers = np.zeros(len(classes), np.int64)
    np.add.at(no_answers, rows[missing], weights[missing])
    return bare_run(classes, matrix, no_answer, no_answers)


def _weights(counts: object, size: int) -> Array:
    weights = np.ones(size, np.int64) if counts is None else as_counts(counts, "counts")
    if weights.shape != (size,):
        raise ValueError(
            f"counts has shape {weights.shape}; give one for each of the {size} labels"
        )
    return weights


def _classes_of_columns(
    labels: list[Any], true: Array, names: Labels | None
) -> Classes:
    """Return the columns of the scores if they can be class ids, or else 0..N-1."""
    columns = [str(label) for label in labels]
    if true.dtype.kind == "U":
        return declare(class_ids=sorted(columns), class_names=names)
    if all(map(INTEGER.fullmatch, columns)):
        return declare(class_ids=sorted(map(int, columns)), class_names=names)
    return declare(len(columns), class_names=names)


def _classes_seen(true: list[Id], pred: list[Id], ignore_index: int | None) -> Classes:
    if true and pred and type(true[0]) is not type(pred[0]):
        raise TypeError("one of y_true and y_pred holds strings and the other numbers")
    ids = sorted({*true, *pred})
    check_seen_ids(ids, len(ids), ignore_index, "y_pred")
    return Classes(tuple(ids))


def read_predictions(
    frame: Any,
    episode: Any,
    true: Hashable,
    pred: Hashable,
    offered: Any,
    sample: Hashable,
    empty: Run,
) -> Run:
    """Fill an empty run, from the arguments that `from_predictions` describes."""
    if not is_pandas(frame, "DataFrame"):
        raise TypeError(f"frame must be a DataFrame, not a {type(frame).__name__}")
    keys = episode
    if not isinstance(episode, list):
        keys = [] if episode is None else [episode]
    has_lists = isinstance(offered, str | int) or (
        isinstance(offered, tuple) and offered in frame.columns
    )
    named = [("episode", key) for key in keys] + [("true", true), ("pred", pred)]
    if has_lists:
        named.append(("offered", offered))
    if sample is not None:
        named.append(("sample", sample))
    _check_columns(list(frame.columns), named)
    if true == pred:
        raise ValueError(f"true and pred are both the column {true!r}")
    if empty.ignore_index is not None:
        frame = frame[(frame[true] != empty.ignore_index).fillna(True)]
    if not len(frame):
        return empty

    if empty.subject_of and sample is None:
        raise ValueError("subjects belong to sample ids; name their column in sample=")

    row_episode, episode_ids = _episodes(frame, keys)
    if (np.diff(row_episode) < 0).any():
        order = row_episode.argsort(kind="stable")
        frame, row_episode = frame.iloc[order], row_episode[order]
    is_answered = np.ones(len(frame), bool)
    if empty.no_answer is not None:
        is_answered = ~frame[pred].isin([empty.no_answer]).to_numpy(bool)
    truths = _Column.of(frame, true)
    answers = _Column.of(frame if is_answered.all() else frame[is_answered], pred)
    lists = []
    check_size = check_way if keys else check_class_count
    if has_lists:
        lists = _class_lists(frame[offered], row_episode, check_size)
    elif offered is not None:
        lists = [id_list(offered, "offered", check_size)] * len(episode_ids)
    elif not keys and empty.classes.declared:
        lists = [list(empty.classes.ids)]
    classes = _classes(empty, truths, answers, lists)
    size, may_abstain = len(classes), empty.no_answer is not None
    check_no_answer(empty.no_answer, classes.position_of)
    if lists:
        flat = classes.positions(chain.from_iterable(lists), "offered")
        offers = Ragged.from_sizes(np.array(list(map(len, lists))), classes=flat)
    else:
        asked = row_episode * size + truths.positions(classes)
        asked, _ = tally(asked, len(episode_ids) * size)
        offers = Ragged.from_sizes(np.bincount(asked // size), classes=asked % size)
        check_size(int(offers.sizes.max()))
    rows = _local_labels(truths, classes, offers, row_episode, episode_ids)
    columns = offers.sizes[row_episode]  # the way stands for no answer
    columns[is_answered] = _local_labels(
        answers, classes, offers, row_episode[is_answered], episode_ids
    )

    sample_ids, samples = id_array([]), None
    if sample is not None:
        given = _Column.of(frame, sample)
        sample_ids, position = np.unique(id_array(given.ids), return_inverse=True)
        samples = position[given.places]
        check_subjects(given.ids, empty.subject_of)
    run = replace(empty, classes=classes, sample_ids=sample_ids)
    if not keys:
        class_of = np.append(offers["classes"], -1)
        ones = np.ones(len(rows), np.uint8)
        run = as_test_set(
            run, Queries(class_of[rows], class_of[columns], ones, samples)
        )
        if samples is not None:
            check_one_class_each(run.episodes, sample_ids, classes.ids)
        return run
    episodes = Episodes.from_queries(
        np.array(episode_ids, object),
        offers,
        np.bincount(row_episode),
        rows * (offers.sizes[row_episode] + may_abstain) + columns,
        query_samples=samples,
        may_abstain=may_abstain,
    )
    if samples is not None:
        check_one_class_each(episodes, sample_ids, classes.ids)
        firsts = first_places(row_episode * len(sample_ids) + samples)
        if (differs := columns[firsts] != columns).any():
            raise ValueError(
                f"sample {sample_ids.item(samples[differs][0])!r} has two answers in "
                "one episode; if the table holds several models or seeds, make a run "
                "of each, or list every column that tells episodes apart in episode="
            )
    return replace(run, source=episodes)


class _Column(NamedTuple):
    """A column of ids, as places in a list of the different ones."""

    name: str
    places: Array
    ids: list[Id]

    @classmethod
    def of(cls, frame: Any, key: Hashable) -> "_Column":
        name, (places, distinct) = f"the column {key!r}", frame[key].factorize()
        if (missing := places < 0).any():
            raise ValueError(
                f"{name} has no value in {np.count_nonzero(missing):,} of its rows: "
                f"{preview(frame.index[missing].tolist())}; fill or drop them "
                "(read_csv needs keep_default_na=False for an id such as 'NA')"
            )
        ids = as_ids(distinct, name).tolist()
        return cls(name, places.astype(np.int64, copy=False), ids)

    @classmethod
    def of_array(cls, labels: Array, name: str) -> "_Column":
        if labels.dtype.kind != "U" and labels.size and labels.min() >= 0:
            distinct, places = renumbered(labels, int(labels.max()) + 1)
        else:
            distinct = np.unique(labels)  # return_inverse would sort every label
            places = distinct.searchsorted(labels)
        return cls(name, places, distinct.tolist())

    def positions(self, classes: Classes) -> Array:
        positions: Array = classes.positions(self.ids, self.name)[self.places]
        return positions


def _check_columns(columns: list[Any], named: list[tuple[str, Any]]) -> None:
    for role, name in named:
        if columns.count(name) != 1:
            problem = "stands twice in" if name in columns else "is not among"
            raise ValueError(
                f"{role}={name!r} {problem} the columns {preview(columns)}"
            )


def _episodes(frame: Any, keys: list[Hashable]) -> tuple[Array, Sequence[Id | None]]:
    """Return each row's episode, and their ids, in order of appearance."""
    columns = [_Column.of(frame, key) for key in keys]
    if not columns:
        return np.zeros(len(frame), np.int64), [None]
    if len(columns) == 1:
        return columns[0].places, columns[0].ids
    firsts = first_places(scrambled(*(column.places for column in columns)))
    rows, places = np.unique(firsts, return_inverse=True)
    return places, [str(tuple(c.ids[c.places[row]] for c in columns)) for row in rows]


def _class_lists(
    column: Any, row_episode: Array, check_size: Callable[[int], None]
) -> list[list[Id]]:
    """Return the class list of each episode, on which all its rows must agree."""
    name, values = f"each entry of the column {column.name!r}", column.tolist()
    if isinstance(values[0], str):
        raise TypeError(
            f"the column {column.name!r} holds text, such as {values[0][:40]!r}; turn "
            "it into lists first, as with .map(json.loads) or .str.split()"
        )
    lists = []
    for start, stop in pairwise(starts_of(np.bincount(row_episode)).tolist()):
        lists.append(id_list(values[start], name, check_size))
        if any(list(other) != lists[-1] for other in values[start + 1 : stop]):
            raise ValueError(
                f"the column {column.name!r} differs within one episode, from row "
                f"{column.index[start]!r} on; check episode="
            )
    return lists


def _classes(
    empty: Run, true: _Column, pred: _Column, lists: list[list[Id]]
) -> Classes:
    others = [(pred.name, first) for first in pred.ids[:1]]
    others += [("offered", each[0]) for each in lists]
    for name, other in others:
        if type(other) is not type(true.ids[0]):
            raise TypeError(
                f"{true.name} has ids like {true.ids[0]!r}, but {name} has ids like "
                f"{other!r}; both must hold class ids"
            )
    if empty.classes.declared:
        return empty.classes
    ids = sorted(set(chain.from_iterable(lists or [true.ids])))
    check_seen_ids(ids, len(ids), empty.ignore_index, "offered")
    check_key_types(empty.classes, ids[0])
    return replace(empty.classes, ids=tuple(ids))


def _local_labels(
    column: _Column,
    classes: Classes,
    offers: Ragged,
    row_episode: Array,
    episode_ids: Sequence[Id | None],
) -> Array:
    """Return the place of each row's id in the class list of its episode."""
    span = len(classes) + 1  # the last stands for any id that is no class
    known = np.array([classes.position_of.get(i, span - 1) for i in column.ids], int)
    keys = offers.rows * span + offers["classes"]
    wanted = row_episode * span + known[column.places]
    order = keys.argsort()
    found = order.take(keys[order].searchsorted(wanted), mode="clip")
    if (missing := keys[found] != wanted).any():
        row = missing.argmax()
        episode_id = episode_ids[row_episode[row]]
        where = "the test set" if episode_id is None else f"episode {episode_id!r}"
        raise ValueError(
            f"{column.name} holds {column.ids[column.places[row]]!r}, which is not "
            f"known to be on offer in {where}; give all classes on offer as offered=, "
            "or set no_answer= if it means that the model gave none"
        )
    labels: Array = found - offers.starts[row_episode]
    return labels
