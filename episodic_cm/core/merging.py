"""Combine the parts of one evaluation, refusing parts that do not belong together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from episodic_cm.core.arrays import Id, check_total
from episodic_cm.core.classes import Classes, preview
from episodic_cm.core.episodes import Episodes, starts_of
from episodic_cm.core.limits import check_class_count
from episodic_cm.core.snapshot import Run, Snapshot, sum_cells
from episodic_cm.core.store import EpisodeStore

# Independent parts do not share this many episodes in a row by chance.
_TWIN_EPISODES = 20

_Key = TypeVar("_Key")


def merge_runs(runs: Sequence[Run]) -> Run:
    """Return the episodes of all runs in turn, each episode id once."""
    classes = _common_classes([run.classes for run in runs])
    metadata = agreed((run.metadata for run in runs), "metadata")
    ignored = {run.ignore_index for run in runs} - {None}
    if len(ignored) > 1:
        raise ValueError(f"the parts disagree on ignore_index: {ignored}")
    _refuse_twins(
        [
            run.episodes.renumbered(classes.positions(run.classes.ids, "a part"))
            for run in runs
        ]
    )
    store = EpisodeStore(replace(classes, declared=True))
    for run in runs:
        store.extend(run.classes.ids, run.episodes)
    return Run(classes, store.episodes(), next(iter(ignored), None), metadata)


def merge_matrices(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Return the sum of matrices, with classes matched by id."""
    classes = _common_classes([snapshot.classes for snapshot in snapshots])
    parts = []
    for snapshot in snapshots:
        positions = np.array(classes.positions(snapshot.classes.ids, "a part"), int)
        cells = snapshot.counts.tocoo()
        parts.append((positions[cells.row], positions[cells.col], cells.data))
    true, pred, count = (np.concatenate(column) for column in zip(*parts, strict=True))
    check_total(count, "the parts")
    return Snapshot(classes, sum_cells(true, pred, count, len(classes)))


def union(parts: Sequence[Classes]) -> Classes:
    """Return every class of the parts, in order of appearance."""
    ids: tuple[Id, ...] = tuple(dict.fromkeys(i for part in parts for i in part.ids))
    if len(set(map(type, ids))) > 1:
        raise TypeError(
            "some class ids are integers and some are strings, so they cannot be "
            "matched; collect every part with the same type of id"
        )
    check_class_count(len(ids))
    names = agreed((part.name_of for part in parts), "class_names")
    return Classes(ids, declared=False, name_of=names)


def agreed(mappings: Iterable[Mapping[_Key, Any]], name: str) -> dict[_Key, Any]:
    """Return the union of mappings that give no key two values."""
    merged: dict[_Key, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            if merged.setdefault(key, value) != value:
                raise ValueError(
                    f"{name}[{key!r}] is both {merged[key]!r} and {value!r}; if these "
                    f"do belong together, assign them the same {name} first"
                )
    return merged


def _common_classes(parts: Sequence[Classes]) -> Classes:
    classes = union(parts)
    groups = agreed((part.group_of for part in parts), "class_groups")
    declared = [part for part in parts if part.declared]
    for part in declared:
        if lacking := [i for i in classes.ids if i not in part.position_of]:
            raise ValueError(
                f"the classes of the parts disagree: one declared {preview(part.ids)} "
                f"and another has {preview(lacking)}; declare the same ids in each"
            )
    ids = declared[0].ids if declared else tuple(sorted(classes.ids))
    return Classes(ids, bool(declared), classes.name_of, groups)


def _refuse_twins(parts: Sequence[Episodes]) -> None:
    """Refuse a part without episode ids whose opening also stands in another."""
    starts = starts_of(np.array([len(part) for part in parts]))
    # A cheap summary of each episode rules out nearly all places at once.
    summary = np.concatenate(
        [
            np.add.reduceat(part.classes, part.offer_starts[:-1]) * 1000 + part.correct
            for part in parts
        ]
    )
    steps = range(_TWIN_EPISODES)
    for number, part in enumerate(parts):
        if len(part) < len(steps) or None not in part.ids[: len(steps)]:
            continue
        opening = [part.content(step) for step in steps]
        # An earlier merge can have moved the twin inside another part. Only a
        # varied opening is evidence there: perfect episodes can repeat by chance.
        varied = len(set(opening)) > len(steps) // 2
        places = np.arange(len(summary)) if varied else starts[starts < len(summary)]
        for step in steps:
            alike = summary.take(places + step, mode="clip")
            places = places[alike == summary[starts[number] + step]]
        for place in places:
            other = int(np.searchsorted(starts, place, side="right")) - 1
            if other == number or place + len(steps) > starts[other + 1]:
                continue
            first = place - starts[other]
            if opening == [parts[other].content(first + step) for step in steps]:
                raise ValueError(
                    f"parts {min(number, other)} and {max(number, other)} hold the "
                    f"same {len(steps)} episodes in a row (one file given twice, a "
                    "checkpoint and its continuation, or ranks that share a seed); "
                    "drop one, or add episodes with episode_id= so repeats count once"
                )
