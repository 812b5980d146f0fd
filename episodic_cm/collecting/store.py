"""The one mutable thing in the library: a growing list of episodes."""

import threading
from typing import NoReturn

import numpy as np

from episodic_cm.collecting.encoder import Encoder
from episodic_cm.collecting.episode_ids import (
    check_same,
    positions_by_id,
    without_repeated_ids,
)
from episodic_cm.collecting.repeats import Repeat, RepeatFinder
from episodic_cm.core.arrivals import (
    Arrival,
    Batch,
    Counted,
    Samples,
    count_arrivals,
)
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import result_fingerprints
from episodic_cm.core.ragged import Buffers
from episodic_cm.core.run import Run
from episodic_cm.core.text import counted
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.metadata import Metadata, as_metadata

# Counting costs the same few numpy calls for one episode as for hundreds, so small
# episodes wait for company. A large one would hold too much memory while waiting.
_MAX_WAITING_EPISODES = 1024
_MAX_WAITING_QUERIES = 1000
_MAX_WAITING_BATCH = 64


class EpisodeStore:
    """Episodes, safe from threads and interrupts, and cheap to append to.

    Every change takes effect in a single step, on `_state`. What is written before
    that step (a code, an entry of `_position_of`, a key of the finder, the
    tail of a buffer) means nothing until an episode refers to it.
    """

    def __init__(self, run: Run) -> None:
        self._encoder = Encoder(run)
        self.class_codes = self._encoder.classes
        self.ignore_index = run.ignore_index
        self.metadata = Metadata(run.metadata)
        self._withdrawals = 0  # how often episodes were taken back
        episodes = self._encoder.adopt(run)
        self._state: tuple[Episodes, list[Arrival]] = episodes, []
        self._position_of = positions_by_id(episodes)
        self._finder = RepeatFinder()
        self._buffers: Buffers = {}
        # The last run, and the episodes and classes that it was made from.
        self._last_run = run, episodes, self.class_codes.classes
        # Re-entrant, so that a signal handler can save in the middle of an add.
        self._lock = threading.RLock()

    def __len__(self) -> int:
        episodes, waiting = self._state
        return len(episodes.ids) + len(waiting)

    def __contains__(self, episode_id: Id) -> bool:
        with self._lock:
            return self._find(episode_id) is not None

    def add(self, episode: tuple[Id | None, list[Id], Array, Samples | None]) -> None:
        """Append one episode, if it has queries."""
        episode_id, classes, codes, samples = episode
        if not len(codes):
            return None
        with self._lock:
            episodes, waiting = self._state
            size = len(episodes.ids) + len(waiting)
            offered = self.class_codes.encode(classes, size == 0)
            if samples or self._encoder.roles:
                samples = self._encoder.encode_samples(
                    samples, offered, size, self.episodes
                )
            arrival = episode_id, offered, codes, samples
            if not self._admit(arrival, size):
                return self._extend(count_arrivals([arrival]))
            waiting = self._state[1]
            waiting.append(arrival)
            if (
                len(waiting) >= _MAX_WAITING_EPISODES
                or len(codes) > _MAX_WAITING_QUERIES
            ):
                self.episodes()

    def add_batch(self, batch: Batch) -> None:
        """Append all episodes of a batch, or none."""
        if not batch.ids:
            return None
        with self._lock:
            size, count = len(self), len(batch.ids)
            if count > _MAX_WAITING_BATCH or max(batch.sizes) > _MAX_WAITING_QUERIES:
                return self._extend(self._encoder.count(batch, size, self.episodes))
            new = self._encoder.split(batch, size, self.episodes)
            if not all(map(self._admit, new, range(size, size + count))):
                return self._extend(count_arrivals(new))
            self._state[1].extend(new)
            if len(self._state[1]) >= _MAX_WAITING_EPISODES:
                self.episodes()

    def add_counted(self, counted: Counted) -> None:
        """Append episodes that are counted already: all, or none."""
        if counted.ids:
            with self._lock:
                self._extend(
                    self._encoder.encode_counted(counted, len(self), self.episodes)
                )

    def episodes(self) -> Episodes:
        """Return all episodes so far, with their classes as codes."""
        with self._lock:
            episodes, waiting = self._state
            if waiting:
                self._state = (
                    episodes.followed_by(count_arrivals(waiting), self._buffers),
                    [],
                )
                self._finder.thin()
            return self._state[0]

    def edition(self) -> tuple[Episodes, int]:
        """Return the episodes, and a number that changes when some are taken back."""
        with self._lock:
            return self.episodes(), self._withdrawals

    def run(self) -> Run:
        """Return all that is held, as the same object until something changes."""
        with self._lock:
            episodes, classes = self.episodes(), self.class_codes.classes
            metadata = as_metadata(self.metadata)
            run, last_episodes, last_classes = self._last_run
            is_same = episodes is last_episodes and classes is last_classes
            # As text, or 1 would pass for 1.0 and True.
            if not (is_same and repr(metadata) == repr(run.metadata)):
                sample_ids, ordered = self._encoder.samples.in_sorted_order(episodes)
                in_matrix_order = self.class_codes.in_matrix_order(ordered)
                run = Run(*in_matrix_order, self.ignore_index, metadata, sample_ids)
                self._last_run = run, episodes, classes
            return run

    def _admit(self, arrival: Arrival, position: int) -> bool:
        """Prepare a position for an episode, unless its id may be known already."""
        if (episode_id := arrival[0]) is not None:
            if episode_id in self._position_of:
                return False
            self._position_of[episode_id] = position
        finder = (
            self._finder if len(self._finder.keys) == position else self._caught_up()
        )
        if repeat := finder.follow_one(arrival):
            self._refuse(repeat)
        return True

    def _extend(self, new: Episodes) -> None:
        """Append counted episodes, less those whose id is known."""
        episodes, new = self.episodes(), self._unknown(new)
        if not len(new):
            return
        finder = self._caught_up()
        for source, position in finder.follow(new):
            if repeat := finder.repeat(source, position):
                self._refuse(repeat)
        self._position_of.update(positions_by_id(new, len(episodes)))
        self._state = episodes.followed_by(new, self._buffers), []

    def _find(self, episode_id: Id) -> int | None:
        position = self._position_of.get(episode_id)
        if position is None or position >= len(self):
            return None
        return position if self.episodes().ids[position] == episode_id else None

    def _unknown(self, new: Episodes) -> Episodes:
        new = without_repeated_ids(new)
        known = {
            position: earlier
            for episode_id, position in positions_by_id(new).items()
            if (earlier := self._find(episode_id)) is not None
        }
        if not known:
            return new
        again, earliers = np.array(list(known.items())).T
        check_same(self.episodes().take(earliers), new.take(again))
        return new.take(np.delete(np.arange(len(new)), again))

    def _caught_up(self) -> RepeatFinder:
        """Return the finder, after it has seen exactly the stored episodes."""
        episodes = self.episodes()
        if len(self._finder.keys) != len(episodes):
            finder = RepeatFinder()
            for _ in finder.follow(episodes):  # what is stored stays
                pass
            self._finder = finder
        return self._finder

    def _refuse(self, repeat: Repeat) -> NoReturn:
        """Take back the start of a replay, which passed for chance at the time."""
        episodes = self.episodes()
        source, start = repeat.source, repeat.start
        # A key depends on the episode before it, so the very first may differ.
        if source and start <= len(episodes) and repeat.length < start - source:
            before = episodes.take(np.array([source - 1, start - 1]))
            start -= len(set(result_fingerprints(before))) == 1
        kept = min(start, len(episodes))
        self._withdrawals += 1
        self._buffers = {}  # earlier results still use the old ones
        self._state = episodes.between(0, kept), []
        raise ValueError(
            f"the last {repeat.length} episodes repeat those from position {source} "
            "on, as when a seeded loop runs twice. None of them is kept, so the run "
            f"has {counted(kept, 'episode')}. Start a new aggregator, or use another "
            "seed; if they are new episodes after all, give each its own episode_id"
        )
