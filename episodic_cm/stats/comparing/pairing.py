"""Decide whether two runs can be compared, and on which episodes they pair.

Unless they say otherwise, these take runs that number their classes and samples alike.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress, islice

import numpy as np

from episodic_cm.collecting.merging import common_subjects, numbered_alike, union
from episodic_cm.core import Array, Id
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import list_fingerprints, task_fingerprints
from episodic_cm.core.repeats import first_tries, repeats_among
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import preview
from episodic_cm.stats.inference.intervals import Spread, added, t_test
from episodic_cm.stats.inference.moments import mean_of
from episodic_cm.stats.samples.mistakes import uses_of

# A p-value under this is more than sampling explains.
_BEYOND_CHANCE = 1e-4
_OTHER_DATA = "so these runs were tested on different data, and cannot be compared"


def aligned(runs: Sequence[Run]) -> list[Run]:
    """Return runs whose classes and samples are numbered alike."""
    classes = union([run.classes for run in runs], _OTHER_DATA)
    groups = {
        i: group for run in runs[::-1] for i, group in run.classes.group_of.items()
    }
    sample_ids, parts = numbered_alike(runs, classes)
    no_answer = next((r.no_answer for r in runs if r.no_answer is not None), None)
    subject_of = common_subjects(runs)
    if subject_of and not subject_of.keys() >= set(sample_ids.tolist()):
        subject_of = {}  # one run has subjects, and the other has further samples
    found = []
    for run, part in zip(runs, parts, strict=True):
        # Each seed may have split the classes into base and novel in its own way.
        settled = run.classes.position_of if run.classes.group_of else {}
        own_groups = {i: group for i, group in groups.items() if i not in settled}
        own_groups |= run.classes.group_of
        own = replace(classes, declared=run.classes.declared, group_of=own_groups)
        settings = run.classes, len(run.sample_ids), run.subject_of, run.no_answer
        # A run that needs no change keeps all that was worked out for it.
        if settings != (own, len(sample_ids), subject_of, no_answer):
            run = replace(
                run,
                classes=own,
                source=part,
                sample_ids=sample_ids,
                subject_of=subject_of,
                no_answer=no_answer,
            )
        found.append(run)
    return found


def check_classes(a: Sequence[Run], b: Sequence[Run]) -> None:
    """Refuse two sides that were tested on different data."""
    if offered_ids(a).isdisjoint(offered_ids(b)):
        raise ValueError(
            "a and b have no class in common, so they were tested on different data; "
            "evaluate both on the same classes, under the same ids"
        )


def check_samples(runs: Sequence[Run], name: str) -> None:
    """Refuse runs that give one sample two true classes."""
    known, class_ids = runs[0].sample_classes, runs[0].classes.ids
    for own in (run.sample_classes for run in runs[1:]):
        for place in np.flatnonzero((known >= 0) & (own >= 0) & (known != own)):
            raise ValueError(
                f"sample {runs[0].sample_ids.item(place)!r} has the class "
                f"{class_ids[known[place]]!r} in one of {name}, and "
                f"{class_ids[own[place]]!r} in another. Either the labels changed "
                "between the runs, or each run numbers its own samples; evaluate all "
                "on the same labels, with ids that name a sample in the whole data set"
            )
        known = np.maximum(known, own)


def offered_ids(runs: Sequence[Run]) -> set[Id]:
    """Return the classes that were on offer in any of some runs."""
    offered: set[Id] = set()
    for run in runs:
        times = np.bincount(run.episodes.offers.columns["classes"])
        offered.update(compress(run.classes.ids, times))
    return offered


def check_ways(first: Run, second: Run, name_a: str, name_b: str) -> None:
    """Refuse runs whose accuracies would differ even for one model."""
    a, b = first.episodes, second.episodes
    if a.ways.min() == a.ways.max() == b.ways.min() == b.ways.max():
        return
    # Such a run holds the classes that came up, which need not be all on offer.
    way_is_unknown = any(
        r.kind is Kind.TEST_SET and not r.classes.declared for r in (first, second)
    )
    if way_is_unknown and len(a) == len(b) == 1:
        return
    # The mean way, and the chance level, which a few small ways move the most.
    p_values = (_welch_test(a.ways**power, b.ways**power) for power in (1.0, -1.0))
    if not np.isin(a.ways, b.ways).any() or any(p < _BEYOND_CHANCE for p in p_values):
        raise ValueError(
            f"{name_a} has the ways {_ways(a)} and {name_b} has {_ways(b)}; accuracy "
            "depends on the way, so evaluate both with the same one"
        )


def _welch_test(a: Array, b: Array) -> Array:
    """Return the p-value of a difference of two means."""
    first, second = mean_of(a), mean_of(b)
    spreads = [Spread(*np.array([m.std**2 / m.n, m.n - 1])) for m in (first, second)]
    return t_test(first.mean - second.mean, *added(spreads))[1]


def check_one_method(runs: Sequence[Run], name: str) -> None:
    """Refuse runs that are not trainings of one method under one protocol."""
    for run in runs[1:]:
        check_ways(runs[0], run, f"one of {name}", "another")
    if len(shots := {run.shot for run in runs} - {None}) > 1:
        raise ValueError(
            f"{name} differ in their shot ({', '.join(sorted(map(str, shots)))}), so "
            "they are not trainings of one method; take one shot at a time"
        )


def refuse_copies(runs: Sequence[Run], name: str) -> None:
    """Refuse one run that stands for two trainings, which would narrow the interval."""
    for number, run in enumerate(runs):
        if len(run.episodes) > 1 and run in runs[:number]:
            raise ValueError(
                f"{name} hold one run twice; each must be another training"
            )


def in_common(a: Run, b: Run, *, stated: bool) -> tuple[Run, Run] | None:
    """Return two runs cut to the episodes that both hold, if they were paired.

    Those come first and in one order, and further tries of their tasks follow. Unless
    the caller has `stated` that the runs pair, something must show it. Other splits of
    one data set pair only if that is stated, and stay whole.
    """
    roles = ["queries"] if "queries" in a.roles and "queries" in b.roles else []
    if a.kind in Kind.FIXED and b.kind in Kind.FIXED:
        if not roles:
            if stated:
                raise ValueError(
                    "paired=True, but nothing shows which answers of a and b are to "
                    "the same sample; pass query_ids= for both, or drop paired="
                )
            return None
        if cut := on_common_samples([a, b]):
            return cut[0], cut[1]
        if stated and _share_half(_asked_samples([a, b])):
            return a, b
    elif pairs := _shared_episodes(a.episodes, b.episodes, roles, stated=stated):
        return _with_tries(a, pairs[0]), _with_tries(b, pairs[1])
    if stated:
        raise ValueError(
            "paired=True, but a and b do not hold the same episodes or samples, for "
            "even half of the shorter run: matched by id or by position, their "
            "classes, query counts or query ids differ"
        )
    return None


def partners_of(
    a: Sequence[Run], b: Sequence[Run]
) -> tuple[list[Run], list[Run]] | None:
    """Pair several runs a side, if each shares its test with just one of the other.

    That is so where a seed sets a run's episodes. Returns b in the order of a, and the
    runs of both sides, each cut to what it has in common with its partner.
    """
    if len(a) != len(b) or len(a) < 2:
        return None
    pairs: dict[int, tuple[Run, Run]] = {}  # by the partner's place in b
    for run in a:
        shared = (in_common(run, other, stated=False) for other in b)
        found = list(islice(((n, both) for n, both in enumerate(shared) if both), 2))
        if len(found) != 1 or found[0][0] in pairs:
            return None
        pairs.update(found)
    cut = [run for side in zip(*pairs.values(), strict=True) for run in side]
    return [b[place] for place in pairs], cut


def may_be_cut(runs: Sequence[Run]) -> bool:
    """Tell whether pairing could cut any of some runs, which need not be aligned.

    It cannot if they are equally long, and any two hold the same ids or none in common.
    """
    if len({len(run.episodes) for run in runs}) > 1:
        return True
    held = set()
    for run in runs:
        if run.kind in Kind.FIXED:
            if "queries" in run.roles:
                held.add(frozenset(run.sample_ids[uses_of(run).queries > 0].tolist()))
            continue
        ids = frozenset(run.episodes.ids) - {None}
        if 0 < len(ids) < len(run.episodes) or repeats_among(run.episodes).any():
            return True
        held.add(ids)
    return sum(map(len, held)) > len(frozenset().union(*held))


def share_class_lists(a: Run, b: Run) -> bool:
    """Tell whether most episodes of two runs have the same classes and query counts.

    The runs need not be aligned.
    """
    classes = union([replace(run.classes, name_of={}) for run in (a, b)])
    first, second = (
        run.episodes.with_classes(classes.positions(run.classes.ids, "a run"))
        for run in (a, b)
    )
    return _shared_episodes(first, second, [], stated=True) is not None


def on_common_samples(runs: Sequence[Run]) -> list[Run] | None:
    """Return fixed test sets cut to the samples that all hold, if that is fair.

    Otherwise a run that stopped early would be judged on other samples than the rest.
    """
    if not all(run.kind in Kind.FIXED and "queries" in run.roles for run in runs):
        return None
    is_asked = _asked_samples(runs)
    is_common = np.logical_and.reduce(is_asked)
    is_whole = (is_asked == is_common).all(axis=1)
    if is_whole.all():
        return list(runs)
    if not _share_half(is_asked) or _are_other_splits(runs, is_asked):
        return None
    return [
        run
        if whole
        else replace(run, source=run.episodes.only_queries(is_common), arrival=None)
        for run, whole in zip(runs, is_whole, strict=True)
    ]


def _asked_samples(runs: Sequence[Run]) -> Array:
    """Mark the samples that were queries of each run, as (runs, samples)."""
    return np.array([uses_of(run).queries > 0 for run in runs])


def _share_half(is_asked: Array) -> bool:
    """Tell whether the samples that all runs hold are half of the shortest one."""
    return bool(2 * is_asked.all(axis=0).sum() >= is_asked.sum(axis=1).min())


def _are_other_splits(runs: Sequence[Run], is_asked: Array) -> bool:
    """Tell whether test sets differ by design, and not by answers that are missing.

    Where each seed draws its supports and tests on the rest, a cut would keep the large
    classes and lose the small ones.
    """
    class_of = np.max([run.sample_classes for run in runs], axis=0)

    def by_class(samples: Array) -> Array:
        return np.bincount(class_of[samples], minlength=len(runs[0].classes))

    sizes = np.array(list(map(by_class, is_asked)))
    common = by_class(np.logical_and.reduce(is_asked))
    if (sizes.all(axis=0) & (common == 0)).any():
        return True
    for first, second in combinations(range(len(runs)), 2):
        if np.array_equal(sizes[first], sizes[second]):
            redrawn = by_class(is_asked[first] != is_asked[second])
            if 2 * np.count_nonzero(redrawn) > np.count_nonzero(sizes[first]):
                return True
    return False


def _shared_episodes(
    a: Episodes, b: Episodes, roles: list[str], *, stated: bool
) -> tuple[Array, Array] | None:
    """Return the positions of the episodes that both hold, if that is most of one.

    They must have the same classes and query counts, and the same samples in `roles`.
    """
    shorter = min(len(a), len(b))
    in_b = {i: position for position, i in enumerate(b.ids) if i is not None}
    by_id = [(position, in_b[i]) for position, i in enumerate(a.ids) if i in in_b]
    candidates = [(np.tile(np.arange(shorter), (2, 1)), stated)]
    if 2 * len(by_id) >= shorter:
        candidates.insert(0, (np.array(by_id).T, True))
    for (of_a, of_b), is_known in candidates:
        tasks = task_fingerprints(a, roles)[of_a]
        if not np.array_equal(tasks, task_fingerprints(b, roles)[of_b]):
            continue
        if is_known or roles or _varies(tasks) or _share_orders(a, b, shorter):
            repeats = repeats_among(a)[of_a] | repeats_among(b)[of_b]
            return of_a[~repeats], of_b[~repeats]
    return None


def _with_tries(run: Run, positions: Array) -> Run:
    """Return the episodes at some positions, and then the other tries of those."""
    episodes, firsts = run.episodes, first_tries(run.episodes)
    is_try = np.isin(firsts, firsts[positions]) & ~repeats_among(episodes)
    is_try[positions] = False
    kept = np.concatenate([positions, np.flatnonzero(is_try)])
    if np.array_equal(kept, np.arange(len(episodes))):
        return run
    return replace(run, source=episodes.take(kept))


def _share_orders(a: Episodes, b: Episodes, count: int) -> bool:
    """Look for evidence where all episodes have the same classes, which shows none."""
    first, second = (list_fingerprints(each)[:count] for each in (a, b))
    return _varies(first) and np.array_equal(first, second)


def _varies(values: Array) -> bool:
    return bool((values != values[0]).any())


def _ways(episodes: Episodes) -> str:
    ways = episodes.ways
    mean = f" ({ways.mean():.3g} on average)" if _varies(ways) else ""
    return preview(np.unique(ways).tolist()) + mean
