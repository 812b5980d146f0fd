"""Combine the parts of one evaluation, refusing parts that do not belong together."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from episodic_cm.collecting.episode_ids import without_repeated_ids
from episodic_cm.collecting.repeats import padded_positions, repeat_between
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import result_fingerprints
from episodic_cm.core.limits import check_class_count, check_total
from episodic_cm.core.ragged import Buffers, starts_of
from episodic_cm.core.run import Run, count_matrix
from episodic_cm.core.samples import (
    check_one_class_each,
    check_roles,
    check_same_type,
    id_array,
)
from episodic_cm.core.text import preview
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.classes import check_key_types

_Key = TypeVar("_Key")


def merge_runs(runs: Sequence[Run]) -> Run:
    """Return the episodes of all runs in turn, each once, or the sum of matrices."""
    classes = _common_classes([run.classes for run in runs])
    metadata = agreed((run.metadata for run in runs), "metadata")
    ignored = {run.ignore_index for run in runs} - {None}
    if len(ignored) > 1:
        raise ValueError(f"the parts disagree on ignore_index: {ignored}")
    if not runs[0].has_episodes:
        return _summed(runs, classes)
    tested = [run for run in runs if len(run.episodes)]
    for run in tested:
        check_roles(run.roles, tested[0].roles)
    sample_ids, parts = numbered_alike(tested, classes)
    episodes = _joined(parts, [len(run.episodes) for run in runs])
    if len(sample_ids) and len(parts) > 1:
        check_one_class_each(episodes, sample_ids, classes.ids)
    return Run(classes, episodes, next(iter(ignored), None), metadata, sample_ids)


def numbered_alike(
    runs: Sequence[Run], classes: Classes
) -> tuple[Array, list[Episodes]]:
    """Return the sample ids of all runs, and their episodes numbered by these.

    `classes` must include those of every run, and numbers the classes likewise.
    """
    id_lists = [run.sample_ids for run in runs if len(run.sample_ids)]
    for ids in id_lists:
        check_same_type(ids.item(0), id_lists[0].item(0))
    sample_ids = np.unique(np.concatenate(id_lists or [id_array([])]))
    parts = []
    for run in runs:
        part = run.episodes
        if len(run.sample_ids):
            part = part.with_samples(sample_ids.searchsorted(run.sample_ids))
        if run.classes.ids != classes.ids:
            part = part.with_classes(classes.positions(run.classes.ids, "a run"))
        parts.append(part)
    return sample_ids, parts


def union(parts: Sequence[Classes]) -> Classes:
    """Return every class of the parts, in order of appearance."""
    id_lists = dict.fromkeys(part.ids for part in parts)
    ids: tuple[Id, ...] = tuple(dict.fromkeys(i for each in id_lists for i in each))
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
        if mapping == merged:  # the usual case, and far quicker than the loop
            continue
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
    for part in parts:
        if part.declared and len(part) < len(classes):
            lacking = [i for i in classes.ids if i not in part.position_of]
            raise ValueError(
                f"the classes of the parts disagree: one declared {preview(part.ids)} "
                f"and another has {preview(lacking)}; declare the same ids in each"
            )
        if classes.ids and not part.ids:  # it had no ids to check its keys against
            check_key_types(part, classes.ids[0])
    declared = next((part.ids for part in parts if part.declared), None)
    ids = declared or tuple(sorted(classes.ids))
    return Classes(ids, bool(declared), classes.name_of, groups)


def _summed(runs: Sequence[Run], classes: Classes) -> Run:
    parts = []
    for run in runs:
        positions = classes.positions(run.classes.ids, "a part")
        cells = run.counts.tocoo()
        parts.append((positions[cells.row], positions[cells.col], cells.data))
    true, pred, count = (np.concatenate(column) for column in zip(*parts, strict=True))
    check_total(count, "the parts")
    return Run(classes, count_matrix(true, pred, count, len(classes)))


def _joined(parts: Sequence[Episodes], sizes: list[int]) -> Episodes:
    whole = Episodes.empty()
    buffers: Buffers = {}
    for part in parts:
        whole = whole.followed_by(part, buffers)
    if len(parts) > 1 and not whole.has_id.all():
        whole = _without_padding(whole, starts_of(np.array(sizes)))
    return without_repeated_ids(whole)


def _without_padding(whole: Episodes, starts: Array) -> Episodes:
    """Drop what a sampler added to even out the parts, and refuse other repeats."""
    results = result_fingerprints(whole)
    if repeat := repeat_between(whole, results, starts):
        a, b = np.searchsorted(starts, [repeat.source, repeat.start], "right") - 1
        raise ValueError(
            f"parts {a} and {b} hold the same episodes, at least {repeat.length} in a "
            "row (one file given twice, a checkpoint and its continuation, ranks that "
            "share a seed, or two models); drop one, or compare two models. With "
            "episode_id=, repeats count once"
        )
    padding = padded_positions(whole.ids, results, starts)
    return whole.take(np.delete(np.arange(len(whole)), padding)) if padding else whole
