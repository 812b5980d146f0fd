"""Combine the parts of one evaluation, refusing parts that do not belong together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from episodic_cm.collecting.padding import padded_episodes, padded_queries
from episodic_cm.core import Array, Id
from episodic_cm.core.classes import Classes, check_no_answer
from episodic_cm.core.columns import (
    PRED,
    QUERY_IDS,
    TRUE,
    Columns,
    check_columns,
    counts_of,
    joined,
    keeps_numbers,
    rows_of,
)
from episodic_cm.core.encounters import Encounters
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import hashed, result_fingerprints
from episodic_cm.core.limits import check_class_count, check_kept_queries, check_total
from episodic_cm.core.queries import as_test_set, mixing_error, queries_of
from episodic_cm.core.ragged import Buffers, times_before, union_of
from episodic_cm.core.repeats import STRETCH, repeat_sources
from episodic_cm.core.run import Kind, Run, bare_run, count_matrix
from episodic_cm.core.samples import (
    check_one_class_each,
    check_same_type,
    check_subjects,
    id_array,
    require_ids_for_subjects,
)
from episodic_cm.core.text import preview
from episodic_cm.inputs.class_lists import check_key_types

_Key = TypeVar("_Key")
_ASSIGN = "if these parts do belong together, assign them the same one first"


def merge_runs(runs: Sequence[Run], *, are_ranks: bool = False) -> Run:
    """Return the episodes of all runs in turn, each id once, or the sum of matrices.

    If they `are_ranks` of one job, what a sampler added to even them out is dropped.
    """
    classes = _common_classes([run.classes for run in runs])
    metadata = agreed((run.metadata for run in runs), "metadata")
    ignore_index = _setting(runs, "ignore_index")
    no_answer = _setting(runs, "no_answer")
    check_no_answer(no_answer, classes.position_of)
    if runs[0].kind is Kind.MATRIX:
        return _summed(runs, classes, no_answer)
    declared = {name: _declared(runs, name) for name in ("values", "scores")}
    tested = [run for run in runs if len(run.episodes)]
    for run in tested:
        check_columns(run.episodes.columns, tested[0].episodes.columns)
        if (run.kind is Kind.TEST_SET) != (tested[0].kind is Kind.TEST_SET):
            raise mixing_error()
    sample_ids, parts = numbered_alike(tested, classes)
    subject_of = common_subjects(runs)
    if subject_of and tested:
        require_ids_for_subjects(tested[0].episodes.columns)
    check_subjects(sample_ids.tolist(), subject_of)
    settings = ignore_index, metadata, sample_ids, subject_of, no_answer
    whole = Run(classes, Episodes.empty(), *settings, **declared)
    if tested and keeps_numbers(tested[0].episodes.columns):
        check_kept_queries(sum(int(run.episodes.queries.sum()) for run in tested))
    if tested and tested[0].kind is Kind.TEST_SET:
        shards = [queries_of(p, r.arrival) for p, r in zip(parts, tested, strict=True)]
        queries = joined(shards)
        check_total(counts_of(queries), "the parts")
        if are_ranks:
            is_padding = padded_queries(shards, ignore_index is not None)
            queries = rows_of(queries, ~is_padding)
        else:
            _refuse_shared_answers(
                shards, [n for n, r in enumerate(runs) if len(r.episodes)]
            )
        whole = as_test_set(whole, queries)
    else:
        sizes = [len(run.episodes) for run in runs]
        whole = replace(whole, source=_in_turn(parts, sizes, are_ranks))
    if len(sample_ids) and len(parts) > 1:
        check_one_class_each(whole.episodes, sample_ids, classes.ids)
    return whole


def _in_turn(parts: list[Episodes], sizes: list[int], are_ranks: bool) -> Episodes:
    """Return the episodes of some parts in turn. `sizes` lists empty parts too."""
    episodes = Episodes.empty()
    buffers: Buffers = {}
    for part in parts:
        episodes = episodes.followed_by(part, buffers)
    if len(parts) < 2:
        return episodes
    part_of = np.repeat(np.arange(len(sizes)), sizes)
    if are_ranks:
        padding = padded_episodes(episodes, part_of)
        episodes, part_of = episodes.without(padding), np.delete(part_of, padding)
    _refuse_shared_stretch(episodes, part_of)
    return without_repeated_ids(episodes)


def numbered_alike(
    runs: Sequence[Run], classes: Classes
) -> tuple[Array, list[Episodes]]:
    """Return the sample ids of all runs, and their episodes numbered by these.

    `classes` must include those of every run, and numbers the classes likewise.
    """
    id_lists = [run.sample_ids for run in runs if len(run.sample_ids)]
    for ids in id_lists:
        check_same_type(ids.item(0), id_lists[0].item(0))
    sample_ids = union_of(id_lists or [id_array([])])
    parts = []
    for run in runs:
        part = run.episodes
        if len(run.sample_ids):
            part = part.with_samples(sample_ids.searchsorted(run.sample_ids))
        if run.classes.ids != classes.ids:
            part = part.with_classes(classes.positions(run.classes.ids, "a run"))
        parts.append(part)
    return sample_ids, parts


def union(parts: Sequence[Classes], remedy: str = _ASSIGN) -> Classes:
    """Return every class of the parts, in order of appearance."""
    id_lists = dict.fromkeys(part.ids for part in parts)
    ids: tuple[Id, ...] = tuple(dict.fromkeys(i for each in id_lists for i in each))
    if len(set(map(type, ids))) > 1:
        raise TypeError(
            "some class ids are integers and some are strings, so they cannot be "
            "matched; collect every part with the same type of id"
        )
    check_class_count(len(ids))
    names = agreed((part.name_of for part in parts), "class_names", remedy)
    return Classes(ids, declared=False, name_of=names)


def common_subjects(runs: Sequence[Run]) -> dict[Id, Id]:
    """Return the subjects of all runs, which must agree on each sample."""
    subject_of = agreed((run.subject_of for run in runs), "subjects")
    if any(len(set(map(type, ids))) > 1 for ids in (subject_of, subject_of.values())):
        raise TypeError("the subjects of some parts are integers and of some strings")
    return subject_of


def agreed(
    mappings: Iterable[Mapping[_Key, Any]], name: str, remedy: str = _ASSIGN
) -> dict[_Key, Any]:
    """Return the union of mappings that give no key two values."""
    merged: dict[_Key, Any] = {}
    for mapping in mappings:
        if mapping == merged:  # the usual case, and far quicker than the loop
            continue
        for key, value in mapping.items():
            if merged.setdefault(key, value) != value:
                raise ValueError(
                    f"{name}[{key!r}] is both {merged[key]!r} and {value!r}; {remedy}"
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


def _setting(runs: Sequence[Run], name: str) -> Any:
    """Return the one value that the runs have for a setting, if any has one."""
    values = {getattr(run, name) for run in runs} - {None}
    if len(values) > 1:
        raise ValueError(f"the parts disagree on {name}: {values}")
    return next(iter(values), None)


def _declared(runs: Sequence[Run], name: str) -> Any:
    """Return a setting that all runs must have declared alike."""
    first, *others = (getattr(run, name) for run in runs)
    for other in others:
        if other != first:
            raise ValueError(
                f"the parts disagree on {name}: {first!r} and {other!r}; declare the "
                "same in each"
            )
    return first


def _summed(runs: Sequence[Run], classes: Classes, no_answer: Id | None) -> Run:
    check_total(np.concatenate([run.true_totals for run in runs]), "the parts")
    parts, missing = [], np.zeros(len(classes), np.int64)
    for run in runs:
        positions = classes.positions(run.classes.ids, "a part")
        cells = run.counts.tocoo()
        missing[positions] += run.no_answers
        parts.append((positions[cells.row], positions[cells.col], cells.data))
    true, pred, count = (np.concatenate(column) for column in zip(*parts, strict=True))
    counts = count_matrix(true, pred, count, len(classes))
    return bare_run(classes, counts, no_answer, missing, _encounters(runs, classes))


def _encounters(runs: Sequence[Run], classes: Classes) -> Encounters | None:
    """Return which classes met in any part. In one that cannot say, all may have."""
    if all(run.encounters is None for run in runs):
        return None
    parts = []
    for run in runs:
        own = run.encounters or Encounters.of_all(run.true_totals > 0)
        positions = classes.positions(run.classes.ids, "a part")
        parts.append(own.renumbered(positions, len(classes)))
    return Encounters.joined(parts)


def positions_by_id(episodes: Episodes, offset: int = 0) -> dict[Id | None, int]:
    """Return where each id first stands, counting from `offset`."""
    backwards = np.flatnonzero(episodes.has_id)[::-1]
    ids, positions = episodes.ids[backwards].tolist(), (backwards + offset).tolist()
    return dict(zip(ids, positions, strict=True))


def without_repeated_ids(episodes: Episodes) -> Episodes:
    """Keep the first episode of each id, and refuse an id whose episodes differ."""
    first_of = positions_by_id(episodes)
    if len(first_of) == np.count_nonzero(episodes.has_id):
        return episodes
    repeats = {
        position: first
        for position, episode_id in enumerate(episodes.ids)
        if (first := first_of.get(episode_id, position)) != position
    }
    later, firsts = np.array(list(repeats.items())).T
    check_same(episodes.take(firsts), episodes.take(later))
    return episodes.without(later)


def check_same(recorded: Episodes, again: Episodes) -> None:
    """Refuse episodes that come again under their ids, but with other content."""
    differs = result_fingerprints(recorded) != result_fingerprints(again)
    if differs.any():
        raise ValueError(
            f"episode_id {again.ids[differs][0]!r} was already recorded with other "
            "classes or counts, or other samples; an id must name one episode of one "
            "model, across all processes"
        )


def _refuse_shared_stretch(episodes: Episodes, part_of: Array) -> None:
    sources = repeat_sources(episodes)
    if (shared := (sources >= 0) & (part_of[sources] != part_of)).any():
        first = shared.argmax()
        raise ValueError(
            f"parts {part_of[sources[first]]} and {part_of[first]} hold the same "
            f"episodes with the same answers, at least {STRETCH} in a row (one file "
            "given twice, a checkpoint and its continuation, or ranks that share a "
            "seed); drop one. With episode_id=, such episodes count once"
        )


def _refuse_shared_answers(parts: list[Columns], numbers: list[int]) -> None:
    """Refuse two parts of a test set that agree where they overlap, errors and all."""
    if QUERY_IDS not in parts[0] or len(parts) < 2:
        return
    queries = joined(parts)
    samples, pred = queries[QUERY_IDS], queries[PRED]
    if np.bincount(samples).max() < 2:
        return
    part_of = np.repeat(range(len(parts)), [len(part[TRUE]) for part in parts])
    # The k-th try of a sample in one part stands against the k-th in another.
    asked = hashed(samples, times_before(hashed(samples, part_of)))
    answered, is_wrong = hashed(asked, pred), queries[TRUE] != pred

    def in_both(keys: Array, rows: Array | slice = slice(None)) -> Any:
        """Count the keys that each two different parts share, as (parts, parts)."""
        from scipy.sparse import csr_array, triu

        places = part_of[rows], np.unique(keys[rows], return_inverse=True)[1]
        held = csr_array((np.ones(len(places[0])), places), (len(parts), len(keys)))
        return csr_array(triu(held @ held.T, k=1))

    have_errors = in_both(answered, is_wrong) >= STRETCH
    disagree = in_both(asked) != in_both(answered)
    for first, second in zip(*(have_errors > disagree).nonzero(), strict=True):
        raise ValueError(
            f"parts {numbers[first]} and {numbers[second]} give the same answer to "
            f"every sample that they share, with {STRETCH} errors or more (one file "
            "given twice, a checkpoint and its continuation, or ranks that a sampler "
            "padded); drop one, or merge ranks with all_gather"
        )
