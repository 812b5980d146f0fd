"""A table of predictions, with a row for each query, as a run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.batch import Batch, count_batches
from episodic_cm.core.classes import Classes, check_no_answer, refuse_padding
from episodic_cm.core.columns import PRED, QUERY_IDS, TRUE, Columns, value_column
from episodic_cm.core.fingerprints import hashed
from episodic_cm.core.limits import check_class_count, check_way
from episodic_cm.core.queries import as_test_set, with_classes
from episodic_cm.core.ragged import Ragged, first_places, starts_of, tally
from episodic_cm.core.run import Run
from episodic_cm.core.samples import check_one_class_each, check_subjects, id_array
from episodic_cm.core.text import preview
from episodic_cm.inputs.arrays import (
    as_array,
    as_ids,
    is_pandas,
)
from episodic_cm.inputs.class_lists import (
    check_key_types,
    check_seen_ids,
    id_list,
)
from episodic_cm.inputs.no_answers import as_answers, split_answers
from episodic_cm.inputs.records import Column
from episodic_cm.inputs.values import as_numbers, check_finite

_SUBJECTS_NEED_SAMPLES = "subjects belong to sample ids; name their column in sample="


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
    if isinstance(pred, list) or getattr(pred, "shape", ()) != ():
        raise ValueError(
            "pred= names one column, of class ids. For columns of scores, pass "
            "frame[columns] to add_queries, or to add_episode for each episode"
        )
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
    named += [("values", name) for name in empty.values]
    _check_columns(list(frame.columns), named)
    if true == pred:
        raise ValueError(f"true and pred are both the column {true!r}")
    if empty.ignore_index is not None:
        frame = frame[(frame[true] != empty.ignore_index).fillna(True)]
    if not len(frame):
        return empty

    if empty.subject_of and sample is None:
        raise ValueError(_SUBJECTS_NEED_SAMPLES)

    row_episode, episode_ids = _episodes(frame, keys)
    if (np.diff(row_episode) < 0).any():
        order = row_episode.argsort(kind="stable")
        frame, row_episode = frame.iloc[order], row_episode[order]
    truths = Column.of(frame, true)
    lists = []
    check_size = check_way if keys else check_class_count
    if has_lists:
        lists = _class_lists(frame[offered], row_episode, check_size)
    elif offered is not None:
        lists = [_class_list(offered, "offered", check_size)] * len(episode_ids)
    elif not keys and empty.classes.declared:
        lists = [list(empty.classes.ids)]
    known = {*empty.classes.ids, *chain.from_iterable(lists)}
    refuse_padding(truths.ids, known, truths.name)
    is_answered, answers = _answers(frame, pred, empty.no_answer, truths, known)
    classes = _classes(empty, truths, answers, lists)
    size = len(classes)
    check_no_answer(empty.no_answer, classes.position_of)
    if lists:
        flat = classes.positions(list(chain.from_iterable(lists)), "offered")
        offers = Ragged.from_sizes(np.array(list(map(len, lists))), classes=flat)
    else:
        asked = row_episode * size + truths.positions(classes)
        asked, _ = tally(asked, len(episode_ids) * size)
        offers = Ragged.from_sizes(np.bincount(asked // size), classes=asked % size)
        check_size(int(offers.sizes.max()))
    queries = {
        TRUE: _local_labels(truths, classes, offers, row_episode, episode_ids),
        PRED: np.full(len(frame), -1),
    }
    queries[PRED][is_answered] = _local_labels(
        answers, classes, offers, row_episode[is_answered], episode_ids
    )

    for name in empty.values:
        queries[value_column(name)] = as_numbers(frame[name], f"the column {name!r}")
    check_finite(queries, list(map(value_column, empty.values)))

    run = replace(empty, classes=classes)
    if sample is not None:
        given = Column.of(frame, sample)
        sample_ids, position = np.unique(id_array(given.ids), return_inverse=True)
        check_subjects(given.ids, empty.subject_of)
        run = replace(run, sample_ids=sample_ids)
        queries[QUERY_IDS] = position[given.places]
    if keys:
        offered, ways = offers["classes"].tolist(), offers.sizes.tolist()
        sizes = np.bincount(row_episode).tolist()
        batch = Batch(episode_ids, offered, ways, queries, sizes, {}, [], {})
        run = replace(run, source=count_batches([batch]))
    else:
        run = as_test_set(run, with_classes(queries, offers["classes"]))
    if sample is not None:
        check_one_class_each(run.episodes, run.sample_ids, classes.ids)
        if keys:
            _refuse_two_answers(queries, row_episode, run.sample_ids)
    return run


def _refuse_two_answers(
    queries: Columns, row_episode: Array, sample_ids: Array
) -> None:
    samples, pred = queries[QUERY_IDS], queries[PRED]
    firsts = first_places(row_episode * len(sample_ids) + samples)
    if (differs := pred[firsts] != pred).any():
        raise ValueError(
            f"sample {sample_ids.item(samples[differs][0])!r} has two answers in "
            "one episode; if the table holds several models or seeds, make a run "
            "of each, or list every column that tells episodes apart in episode="
        )


def _answers(
    frame: Any, key: Hashable, no_answer: Id | None, truths: Column, known: set[Id]
) -> tuple[Array, Column]:
    """Mark the rows that have an answer, and return the column of those alone."""
    if no_answer is None:
        remedy = ", or set no_answer= if the model gave none"
        return np.ones(len(frame), bool), Column.of(frame, key, remedy)
    name, (places, distinct) = f"the column {key!r}", frame[key].factorize()
    labels = as_answers(distinct, no_answer, name, booleans=True)
    is_answer, answers = split_answers(labels, no_answer, np.array(truths.ids), known)
    # A missing value has the place -1, and so takes the last item.
    is_answered = np.append(is_answer, False)[places]
    places = (is_answer.cumsum() - 1)[places[is_answered]]
    return is_answered, Column(name, places, as_ids(answers, name).tolist())


def _class_list(values: Any, name: str, check_size: Callable[[int], None]) -> list[Id]:
    """Return a class list, in which False and True are 0 and 1, as in the columns."""
    values = values if type(values) is range else as_array(values, name, booleans=True)
    return id_list(values, name, check_size)


def subjects_in(frame: Any, subjects: Any, sample: Hashable) -> Any:
    """Return `subjects` by sample id, if it names a column or may be one."""
    is_name = isinstance(subjects, str | int)
    may_be_column = is_pandas(subjects, "Series") and subjects.index.equals(frame.index)
    if not (is_name or may_be_column):
        return subjects
    if sample is None:
        raise ValueError(_SUBJECTS_NEED_SAMPLES)
    _check_columns(
        list(frame.columns), [("sample", sample)] + [("subjects", subjects)] * is_name
    )
    ids = as_ids(frame[sample], f"the column {sample!r}").tolist()
    owners = as_ids(frame[subjects] if is_name else subjects, "subjects").tolist()
    by_row = dict(zip(ids, owners, strict=True))
    clashes = [i for i, owner in zip(ids, owners, strict=True) if by_row[i] != owner]
    by_index = {} if is_name else dict(zip(subjects.index, owners, strict=True))
    has_every_id = by_index.keys() >= by_row.keys()
    if has_every_id and (clashes or any(by_index[i] != by_row[i] for i in by_row)):
        raise ValueError(
            "subjects is a Series that may give the subject of each row, or of each "
            "sample id; name its column, as in subjects='patient', or pass .to_dict() "
            "if its index holds the sample ids"
        )
    if clashes:
        raise ValueError(f"sample {clashes[0]!r} has two subjects; check sample=")
    return by_row


def _check_columns(columns: list[Any], named: list[tuple[str, Any]]) -> None:
    for role, name in named:
        if columns.count(name) != 1:
            problem = "stands twice in" if name in columns else "is not among"
            raise ValueError(
                f"{role}={name!r} {problem} the columns {preview(columns)}"
            )


def _episodes(frame: Any, keys: list[Hashable]) -> tuple[Array, Sequence[Id | None]]:
    """Return each row's episode, and their ids, in order of appearance."""
    columns = [Column.of(frame, key) for key in keys]
    if not columns:
        return np.zeros(len(frame), np.int64), [None]
    if len(columns) == 1:
        return columns[0].places, columns[0].ids
    firsts = first_places(hashed(*(column.places for column in columns)))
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
        lists.append(_class_list(values[start], name, check_size))
        first = list(values[start])
        if any(list(other) != first for other in values[start + 1 : stop]):
            raise ValueError(
                f"the column {column.name!r} differs within one episode, from row "
                f"{column.index[start]!r} on; check episode="
            )
    return lists


def _classes(empty: Run, true: Column, pred: Column, lists: list[list[Id]]) -> Classes:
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
    column: Column,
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
