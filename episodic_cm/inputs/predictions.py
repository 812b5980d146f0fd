"""A table with a row for each query."""

from dataclasses import replace
from typing import Any

import numpy as np

from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_class_count, check_way
from episodic_cm.core.ragged import tally
from episodic_cm.core.run import Run
from episodic_cm.core.samples import check_one_class_each, id_array
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import as_ids, is_pandas
from episodic_cm.inputs.classes import check_key_types


def read_predictions(frame: Any, columns: dict[str, Any], empty: Run) -> Run:
    """Fill a run from the columns named for "episode", "true", "pred" and "sample"."""
    if not is_pandas(frame, "DataFrame"):
        raise TypeError(f"frame must be a DataFrame, not a {type(frame).__name__}")
    names = list(frame.columns)
    for role, name in columns.items():
        if names.count(name) != 1:
            problem = "stands twice in" if name in names else "is not among"
            raise ValueError(f"{role}={name!r} {problem} the columns {preview(names)}")
    if columns["true"] == columns["pred"]:
        raise ValueError(f"true and pred are both the column {columns['true']!r}")
    if empty.ignore_index is not None:
        frame = frame[(frame[columns["true"]] != empty.ignore_index).fillna(True)]
    if not len(frame):
        return empty

    episode, episode_ids = _numbered(frame, columns["episode"])
    order = (
        slice(None) if (np.diff(episode) >= 0).all() else episode.argsort(kind="stable")
    )
    (true, true_ids), (pred, pred_ids) = (
        _numbered(frame, columns[side]) for side in ("true", "pred")
    )
    classes = _classes(empty, true_ids, pred_ids, columns)
    size, episode = len(classes), episode[order]
    keys = [
        episode * size
        + classes.positions(ids, f"the column {columns[side]!r}")[codes[order]]
        for side, codes, ids in (("true", true, true_ids), ("pred", pred, pred_ids))
    ]
    offers, _ = tally(np.concatenate(keys), len(episode_ids) * size)
    ways = np.bincount(offers // size)
    check_way(int(ways.max()))
    first_offer = (np.cumsum(ways) - ways)[episode]
    true, pred = (offers.searchsorted(each) - first_offer for each in keys)

    sample_ids, samples = id_array([]), None
    if "sample" in columns:
        codes, ids = _numbered(frame, columns["sample"])
        sample_ids, position = np.unique(id_array(ids), return_inverse=True)
        samples = position[codes[order]]
    episodes = Episodes.from_queries(
        np.array(episode_ids, object),
        ways,
        offers % size,
        np.bincount(episode),
        true * ways[episode] + pred,
        samples,
    )
    if samples is not None:
        check_one_class_each(episodes, sample_ids, classes.ids)
    return replace(empty, classes=classes, source=episodes, sample_ids=sample_ids)


def _numbered(frame: Any, name: object) -> tuple[Array, list[Id]]:
    """Return a column as places in a list of its ids, in order of appearance."""
    codes, distinct = frame[name].factorize()
    if (missing := codes < 0).any():
        raise ValueError(
            f"the column {name!r} has no value in {np.count_nonzero(missing):,} of its "
            f"rows: {preview(frame.index[missing].tolist())}; fill or drop them "
            "(read_csv needs keep_default_na=False for an id such as 'NA' or 'None')"
        )
    return codes.astype(np.int64, copy=False), as_ids(
        distinct, f"the column {name!r}"
    ).tolist()


def _classes(
    empty: Run, true: list[Id], pred: list[Id], columns: dict[str, Any]
) -> Classes:
    classes = empty.classes
    if type(true[0]) is not type(pred[0]):
        raise TypeError(
            f"the column {columns['true']!r} has ids like {true[0]!r}, but "
            f"{columns['pred']!r} has ids like {pred[0]!r}; both must hold class ids"
        )
    if classes.declared:
        return classes
    ids = sorted({*true, *pred})
    check_class_count(len(ids))
    if empty.ignore_index in ids:
        raise ValueError(f"the column {columns['pred']!r} holds the ignore_index")
    check_key_types(classes, ids[0])
    return replace(classes, ids=tuple(ids))
