"""The one mutable thing in the library: a growing list of episodes."""

import copy
import threading
from collections.abc import Mapping
from itertools import count

import numpy as np

from episodic_cm.collecting.merging import (
    check_same,
    positions_by_id,
    without_repeated_ids,
)
from episodic_cm.collecting.numbering import (
    ClaimedTwiceError,
    ClassNumbers,
    SampleNumbers,
)
from episodic_cm.core import Id
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Batch, Episodes
from episodic_cm.core.ragged import Buffers
from episodic_cm.core.run import Run
from episodic_cm.core.samples import (
    check_roles,
    check_subjects,
    require_ids_for_subjects,
    two_classes_error,
)
from episodic_cm.inputs.labels import Rules
from episodic_cm.inputs.metadata import Metadata, as_metadata

# Counting costs the same few numpy calls for one episode as for hundreds, so small
# episodes wait for company. A large one would hold too much memory while waiting.
_MAX_WAITING_EPISODES = 1024
_MAX_WAITING_QUERIES = 1000


class EpisodeStore:
    """Episodes, safe from threads and interrupts, and cheap to append to.

    Every change takes effect in a single step, on `_state`. What is written before
    that step (a number, an entry of `_position_of`, the tail of a buffer) means
    nothing until an episode refers to it.
    """

    def __init__(self, run: Run) -> None:
        self.metadata = Metadata(copy.deepcopy(run.metadata))
        self._ignore_index, self._roles = run.ignore_index, run.roles
        self._no_answer = run.no_answer
        self._class_numbers = ClassNumbers(run.classes, run.ignore_index)
        self._sample_numbers = samples = SampleNumbers(run.subject_of)
        episodes = run.episodes.with_samples(samples.numbers_of(run.sample_ids))
        samples.recall(episodes)
        self._state: tuple[Episodes, list[Batch]] = episodes, []  # counted, waiting
        self._position_of = positions_by_id(episodes)
        self._buffers: Buffers = {}
        self._rules: Rules | None = None  # of the last call
        # The last run, and the episodes and classes that it was made from.
        self._last_run = run, episodes, self.classes
        # Re-entrant, so that a signal handler can save in the middle of an add.
        self._lock = threading.RLock()

    def __len__(self) -> int:
        counted, waiting = self._state
        return waiting[-1].end if waiting else len(counted.ids)

    def __contains__(self, episode_id: Id) -> bool:
        with self._lock:
            return self._find(episode_id) is not None

    @property
    def classes(self) -> Classes:
        """The names and groups, and the ids if they were declared."""
        return self._class_numbers.classes

    @classes.setter
    def classes(self, classes: Classes) -> None:
        self._class_numbers.classes, self._rules = classes, None

    @property
    def subject_of(self) -> Mapping[Id, Id]:
        """The subject of each sample id, if there are subjects."""
        return self._sample_numbers.subject_of

    @subject_of.setter
    def subject_of(self, subject_of: Mapping[Id, Id]) -> None:
        with self._lock:
            if subject_of and len(self):
                require_ids_for_subjects(self._roles)
            check_subjects(self.run().sample_ids.tolist(), subject_of)
            # Samples are checked when first claimed, so forget those that were refused.
            self._sample_numbers.recall(self.episodes())
            self._sample_numbers.subject_of = subject_of

    def rules(self, label_space: str) -> Rules:
        """Return how the labels of the next episode are to be read."""
        rules = self._rules
        if rules is None or rules.is_first or rules.label_space != label_space:
            name_of, is_first = self.classes.name_of, not len(self)
            rules = Rules(
                label_space, self._ignore_index, self._no_answer, name_of, is_first
            )
            self._rules = rules
        return rules

    def add(self, batch: Batch | None) -> None:
        """Append all episodes of a batch, or none. A known id is not added again."""
        if batch is None:
            return
        with self._lock:
            counted, waiting = self._state
            position, ids = waiting[-1].end if waiting else len(counted.ids), batch.ids
            batch.classes = self._class_numbers.numbers_of(batch.classes, position == 0)
            if batch.queries or batch.supports or self._roles or not position:
                self._number_samples(batch, position == 0)
            if ids[0] is not None:
                if len(set(ids).difference(self._position_of)) < len(ids):
                    self._add_unknown(self._count([batch]))
                    return
                self._position_of.update(zip(ids, count(position)))
            batch.end = position + len(ids)
            self._state[1].append(batch)
            is_large = len(batch.cells) > _MAX_WAITING_QUERIES * len(ids)
            if is_large or batch.end - len(counted.ids) >= _MAX_WAITING_EPISODES:
                self.episodes()

    def episodes(self) -> Episodes:
        """Return all episodes so far, under the store's own numbers."""
        with self._lock:
            counted, waiting = self._state
            if waiting:
                new = self._count(waiting)
                self._state = counted.followed_by(new, self._buffers), []
            return self._state[0]

    def run(self) -> Run:
        """Return all that is held, as the same object until something changes."""
        with self._lock:
            episodes, classes = self.episodes(), self.classes
            metadata = as_metadata(self.metadata)
            run, last_episodes, last_classes = self._last_run
            is_same = episodes is last_episodes and classes is last_classes
            is_same &= run.subject_of is self.subject_of
            # As text, or 1 would pass for 1.0 and True.
            if not (is_same and repr(metadata) == repr(run.metadata)):
                sample_ids, ordered = self._sample_numbers.in_sorted_order(episodes)
                in_matrix_order = self._class_numbers.in_matrix_order(ordered)
                run = Run(
                    *in_matrix_order,
                    self._ignore_index,
                    metadata,
                    sample_ids,
                    self.subject_of,
                    self._no_answer,
                )
                self._last_run = run, episodes, classes
            return run

    def _number_samples(self, batch: Batch, is_first: bool) -> None:
        """Check the samples of a batch against those of all episodes before it."""
        roles: tuple[str, ...] = ("queries",) if batch.queries else ()
        if batch.supports:
            roles += ("supports",)
        if is_first:
            if self.subject_of:
                require_ids_for_subjects(roles)
            self._sample_numbers, self._roles = SampleNumbers(self.subject_of), roles
        elif roles != self._roles:
            check_roles(roles, self._roles)
        numbers = self._sample_numbers
        try:
            numbers.number(batch)
        except ClaimedTwiceError:  # but perhaps by an episode that was refused
            numbers.recall(self.episodes())
            try:
                numbers.number(batch)
            except ClaimedTwiceError as error:
                sample_id, *both = error.args
                class_ids = map(self._class_numbers.id_of, both)
                raise two_classes_error(sample_id, *class_ids) from None

    def _count(self, batches: list[Batch]) -> Episodes:
        return Episodes.from_batches(batches, self._no_answer is not None)

    def _find(self, episode_id: Id | None) -> int | None:
        position = self._position_of.get(episode_id)
        if position is None or position >= len(self):
            return None
        return position if self.episodes().ids[position] == episode_id else None

    def _add_unknown(self, new: Episodes) -> None:
        """Append counted episodes, less those whose id is known."""
        episodes, new = self.episodes(), without_repeated_ids(new)
        earlier = [self._find(episode_id) for episode_id in new.ids]
        again = np.flatnonzero([position is not None for position in earlier])
        if len(again):
            check_same(
                episodes.take(np.array(earlier)[again].astype(int)), new.take(again)
            )
        if len(new := new.without(again)):
            self._position_of.update(positions_by_id(new, len(episodes)))
            self._state = episodes.followed_by(new, self._buffers), []
