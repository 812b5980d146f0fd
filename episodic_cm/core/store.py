"""The one mutable thing in the library: an append-only list of episodes."""

import threading
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np

from episodic_cm.core.arrays import Array, Id
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes, starts_of
from episodic_cm.core.limits import check_class_count

# Counting costs the same few numpy calls for one episode as for hundreds, so small
# episodes wait for company. A large one would hold too much memory while waiting.
_MAX_WAITING_EPISODES = 512
_MAX_WAITING_QUERIES = 1000

_Waiting = tuple[Id | None, Sequence[int], Array]  # episode id, class codes, cells


class EpisodeStore:
    """Episodes, safe from threads and interrupts, and cheap to append to.

    Every change takes effect in a single step, an append or an assignment to
    `_state`. What is written before that step (a class code, an entry of
    `_index_of`, the tail of a buffer) means nothing until an episode refers to it.
    """

    def __init__(self, classes: Classes) -> None:
        self._declared = classes if classes.declared else None
        self._code_of = classes.position_of if classes.declared else {}
        # Ids 0..N-1 are their own codes. Looking them up in a large dict would miss
        # the processor's cache, and make an episode cost more as N grows.
        numbered = classes.declared and classes.ids == tuple(range(len(classes)))
        self._own_codes = len(classes) if numbered else 0
        self._index_of: dict[Id, int] = {}
        self._buffers: dict[str, Array] = {}
        self._state: tuple[Episodes, list[_Waiting]] = Episodes.empty(), []
        # Re-entrant, so that a signal handler can save in the middle of an add.
        self._lock = threading.RLock()

    def __len__(self) -> int:
        counted, waiting = self._state
        return len(counted) + len(waiting)

    def __contains__(self, episode_id: Id) -> bool:
        with self._lock:
            return self._find(episode_id) is not None

    def add(self, classes: list[Id], cells: Array, episode_id: Id | None) -> None:
        """Append one episode, given as `read_episode` returns it."""
        with self._lock:
            episode = episode_id, self._encode(classes), cells
            if episode_id is not None:
                if (index := self._find(episode_id)) is not None:
                    _check_repeat(self.episodes(), index, _count([episode]), 0)
                    return
                self._index_of[episode_id] = len(self)
            self._state[1].append(episode)
            if (
                len(self._state[1]) >= _MAX_WAITING_EPISODES
                or len(cells) > _MAX_WAITING_QUERIES
            ):
                self.episodes()

    def extend(self, classes: Sequence[Id], batch: Episodes) -> None:
        """Append all episodes, whose `classes` index the given ids, or none."""
        with self._lock:
            batch = batch.renumbered(self._encode(classes))
            counted = self.episodes()
            if np.not_equal(batch.ids, np.array(None)).any():
                batch = self._without_repeats(batch)
                for index, episode_id in enumerate(batch.ids, len(counted)):
                    if episode_id is not None:
                        self._index_of[episode_id] = index
            self._state = self._joined(counted, batch), []

    def episodes(self) -> Episodes:
        """Return all episodes so far, with classes numbered as they arrived."""
        with self._lock:
            counted, waiting = self._state
            if waiting:
                self._state = self._joined(counted, _count(waiting)), []
            return self._state[0]

    def in_matrix_order(self) -> tuple[tuple[Id, ...], Episodes]:
        """Return the class ids, and all episodes with classes numbered like them."""
        with self._lock:
            episodes = self.episodes()
            if self._declared is not None:
                return self._declared.ids, episodes
            ids = list(self._code_of)
        used = np.flatnonzero(np.bincount(episodes.classes)).tolist()
        used.sort(key=ids.__getitem__)
        positions = np.zeros(len(ids), np.int32)
        positions[used] = np.arange(len(used))
        return tuple(ids[code] for code in used), episodes.renumbered(positions)

    def _encode(self, classes: Sequence[Any]) -> Sequence[int]:
        if self._own_codes and classes and type(classes[0]) is int:
            numbers = sorted(classes)  # cheaper than min and max together
            if numbers[0] >= 0 and numbers[-1] < self._own_codes:
                return classes
        code_of = self._code_of
        codes: list[Any] = list(map(code_of.get, classes))
        if None not in codes:
            return codes
        if self._declared is not None:
            return self._declared.positions(classes, "episode_classes")
        if not len(self):  # codes that a refused batch left behind
            code_of.clear()
        earlier = next(iter(code_of), classes[0])
        if type(earlier) is not type(classes[0]):
            raise TypeError(
                f"episode_classes holds {classes[0]!r} but earlier episodes had ids "
                f"like {earlier!r}; ids must be all integers or all strings"
            )
        check_class_count(len(code_of) + sum(i not in code_of for i in classes))
        return [code_of.setdefault(class_id, len(code_of)) for class_id in classes]

    def _find(self, episode_id: Id) -> int | None:
        index = self._index_of.get(episode_id)
        if index is None or index >= len(self):
            return None
        return index if self.episodes().ids[index] == episode_id else None

    def _without_repeats(self, batch: Episodes) -> Episodes:
        keep = np.ones(len(batch), bool)
        first_in_batch: dict[Id, int] = {}
        for index, episode_id in enumerate(batch.ids):
            if episode_id is None:
                continue
            if (earlier := self._find(episode_id)) is not None:
                _check_repeat(self.episodes(), earlier, batch, index)
                keep[index] = False
            elif (earlier := first_in_batch.setdefault(episode_id, index)) != index:
                _check_repeat(batch, earlier, batch, index)
                keep[index] = False
        return batch if keep.all() else batch.where(keep)

    def _joined(self, head: Episodes, tail: Episodes) -> Episodes:
        """Return both as views of buffers that only ever grow at the end."""
        if not len(head):
            self._buffers = {}
            return tail
        tail = replace(
            tail,
            offer_starts=tail.offer_starts[1:] + head.offer_starts[-1],
            cell_starts=tail.cell_starts[1:] + head.cell_starts[-1],
        )
        columns = {}
        for name in (field.name for field in fields(Episodes)):
            old, new = getattr(head, name), getattr(tail, name)
            size = len(old) + len(new)
            buffer = self._buffers.get(name)
            if buffer is None or len(buffer) < size:
                buffer = np.empty(2 * size, old.dtype)
                buffer[: len(old)] = old
                self._buffers[name] = buffer
            buffer[len(old) : size] = new
            columns[name] = buffer[:size]
        return Episodes(**columns)


def _count(waiting: list[_Waiting]) -> Episodes:
    ids, codes, cells = zip(*waiting, strict=True)
    ways = np.fromiter(map(len, codes), np.int64)
    queries = np.fromiter(map(len, cells), np.int64)
    end_to_end = np.concatenate(cells)
    end_to_end += np.repeat(starts_of(ways * ways)[:-1], queries)
    classes = np.fromiter(chain.from_iterable(codes), np.int32)
    return Episodes.from_queries(np.array(ids, object), ways, classes, end_to_end)


def _check_repeat(old: Episodes, old_index: int, new: Episodes, index: int) -> None:
    if old.content(old_index) != new.content(index):
        raise ValueError(
            f"episode_id {new.ids[index]!r} was already recorded with other classes or "
            "counts; an id must name one episode of one model, across all processes"
        )
