"""The one mutable thing in the library: a growing list of episodes, or a test set."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from operator import itemgetter
from typing import TypeVar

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
from episodic_cm.core.episodes import Batch, Episodes, NumberedBatch
from episodic_cm.core.queries import Queries, as_test_set, mixing_error
from episodic_cm.core.ragged import Buffers
from episodic_cm.core.run import Run
from episodic_cm.core.samples import (
    check_roles,
    check_subjects,
    claims,
    require_ids_for_subjects,
    roles_in,
    two_classes_error,
)
from episodic_cm.inputs.labels import Rules
from episodic_cm.inputs.metadata import Metadata, plain_copy
from episodic_cm.inputs.queries import GivenQueries

# Counting costs the same few numpy calls for one episode as for hundreds, so small
# episodes are buffered. A large one would hold too much memory there.
_MAX_BUFFERED_EPISODES = 1024
_MAX_BUFFERED_QUERIES = 1000
_Result = TypeVar("_Result")


class EpisodeStore:
    """Episodes or a test set, safe from threads and interrupts, and cheap to add to.

    Every change takes effect in a single step, on `_state` or `_queries`. What is
    written before that step (a number, an entry of `_position_of`, the spare room
    of an array) means nothing until an episode or a query refers to it.
    """

    def __init__(self, run: Run) -> None:
        self.metadata = Metadata(plain_copy(run.metadata))
        self._ignore_index, self._roles = run.ignore_index, run.roles
        self._no_answer = run.no_answer
        self._class_numbers = ClassNumbers(run.classes, run.ignore_index)
        self._sample_numbers = samples = SampleNumbers(run.subject_of)
        episodes = run.episodes.with_samples(samples.numbers_of(run.sample_ids))
        # The batches of a test set, each after the number of rows before it.
        self._queries: list[tuple[int, Queries]] = []
        # The classes of a test set stay on offer, even those that no query names.
        self._first_classes = np.arange(len(run.classes) if run.is_test_set else 0)
        if run.is_test_set:
            self._queries.append((0, Queries.of(episodes, run.arrival)))
            episodes = Episodes.empty()
        # The episodes that are counted, and a buffer of batches that are not yet.
        self._state: tuple[Episodes, list[NumberedBatch]] = episodes, []
        self._position_of = positions_by_id(episodes)
        self._spare_room: Buffers = {}
        self._rules: Rules | None = None  # of the last call
        # Re-entrant, so that a signal handler can save in the middle of an add.
        self._lock = threading.RLock()
        # The last run, and the content and the classes that it was made from.
        self._last_run = run, self._content(), self.classes
        self._forget_refused_samples()

    def __len__(self) -> int:
        if self._queries:
            return 1
        counted, buffer = self._state
        return buffer[-1].end if buffer else len(counted.ids)

    def __contains__(self, episode_id: Id) -> bool:
        with self._lock:
            return self._find(episode_id) is not None

    @property
    def is_test_set(self) -> bool:
        """Whether this holds queries from `add_queries`, and not episodes."""
        return bool(self._queries)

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
            self._forget_refused_samples()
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
            if self._queries:
                raise mixing_error()
            position, ids = len(self), batch.ids
            numbered = self._numbered(batch, position)
            if ids[0] is not None:
                if len(set(ids).difference(self._position_of)) < len(ids):
                    self._add_unknown(self._count([numbered]))
                    return
                self._position_of.update(zip(ids, count(position)))
            counted, buffer = self._state
            buffer.append(numbered)
            is_large = len(batch.cells) > _MAX_BUFFERED_QUERIES * len(ids)
            if is_large or numbered.end - len(counted.ids) >= _MAX_BUFFERED_EPISODES:
                self.episodes()

    def add_queries(self, given: GivenQueries | None) -> None:
        """Append all queries of a batch to the test set, or none."""
        if given is None:
            return
        with self._lock:
            if len(self) and not self._queries:
                raise mixing_error()
            number = self._class_numbers.numbers_of_labels
            true = number(given.true, not self._queries, "gt")
            pred = np.full(len(true), -1, np.int32)
            pred[given.is_answered] = number(given.answers, False, "pred")
            ids = given.samples
            samples = self._number_samples(
                roles_in(ids, None),
                lambda numbers: None if ids is None else numbers.claimed(ids, true),
            )
            size = np.ones(len(true), "u1") if given.weights is None else given.weights
            start, last = self._queries[-1] if self._queries else (0, None)
            start += len(last.true) if last else 0
            self._queries.append((start, Queries(true, pred, size, samples)))

    def queries_from(self, row: int) -> Queries:
        """Return the last rows of a test set, in time proportional to them."""
        with self._lock:
            first = bisect_right(self._queries, row, key=itemgetter(0)) - 1
            (start, batch), *later = self._queries[first:]
            parts = [
                batch.where(slice(row - start, None)),
                *(each for _, each in later),
            ]
            return Queries.join(parts)

    def episodes(self) -> Episodes:
        """Return all episodes so far, under the store's own numbers."""
        with self._lock:
            counted, buffer = self._state
            if buffer:
                new = self._count(buffer)
                self._state = counted.followed_by(new, self._spare_room), []
            return self._state[0]

    def run(self) -> Run:
        """Return all that is held, as the same object until something changes."""
        with self._lock:
            content, classes = self._content(), self.classes
            # A list in it may have been given a bad value, which only saving minds.
            metadata = plain_copy(self.metadata)
            run, last_content, last_classes = self._last_run
            is_same = content is last_content and classes is last_classes
            is_same &= run.subject_of is self.subject_of
            # As text, or 1 would pass for 1.0 and True.
            if not (is_same and repr(metadata) == repr(run.metadata)):
                run = replace(run, metadata=metadata, subject_of=self.subject_of)
                if isinstance(content, Queries):
                    run = self._with_queries(run, content)
                else:
                    run = self._with_episodes(run, content)
                self._last_run = run, content, classes
            return run

    def _content(self) -> Episodes | Queries:
        """Return all that was added, as the same object until more is."""
        if len(self._queries) > 1:
            self._queries = [(0, self.queries_from(0))]
        return self._queries[0][1] if self._queries else self.episodes()

    def _with_episodes(self, run: Run, episodes: Episodes) -> Run:
        """Put episodes into a run, with positions in place of the store's numbers."""
        offered = episodes.offers.columns["classes"]
        classes, positions = self._class_numbers.in_matrix_order([offered])
        ids, places = self._sample_numbers.in_sorted_order(episodes.sample_columns)
        episodes = episodes.with_samples(places).with_classes(positions)
        return replace(run, classes=classes, source=episodes, sample_ids=ids)

    def _with_queries(self, run: Run, queries: Queries) -> Run:
        """Do the same for a test set."""
        seen = self._first_classes, queries.true, queries.pred[queries.pred >= 0]
        classes, positions = self._class_numbers.in_matrix_order(seen)
        samples = [] if queries.sample is None else [queries.sample]
        ids, places = self._sample_numbers.in_sorted_order(samples)
        run = replace(run, classes=classes, sample_ids=ids)
        return as_test_set(run, queries.renumbered(positions, places))

    def _numbered(self, batch: Batch, position: int) -> NumberedBatch:
        """Check the ids of a batch against the episodes before it, and number them."""
        is_first = position == 0
        classes = self._class_numbers.numbers_of(
            batch.class_ids, is_first, "episode_classes"
        )
        queries = supports = None
        if is_first or self._roles or batch.queries or batch.supports:
            queries, supports = self._number_samples(
                roles_in(batch.queries, batch.supports),
                lambda numbers: numbers.of_batch(batch, classes),
            )
        return NumberedBatch(
            batch, classes, queries, supports, position + len(batch.ids)
        )

    def _number_samples(
        self, roles: tuple[str, ...], number: Callable[[SampleNumbers], _Result]
    ) -> _Result:
        """Let `number` check the samples of a batch against all those before it."""
        if not len(self):
            if self.subject_of:
                require_ids_for_subjects(roles)
            self._sample_numbers, self._roles = SampleNumbers(self.subject_of), roles
        elif roles != self._roles:
            check_roles(roles, self._roles)
        try:
            return number(self._sample_numbers)
        except ClaimedTwiceError:  # but perhaps by a batch that was refused
            self._forget_refused_samples()
        try:
            return number(self._sample_numbers)
        except ClaimedTwiceError as error:
            sample_id, *both = error.args
            class_ids = map(self._class_numbers.id_of, both)
            raise two_classes_error(sample_id, *class_ids) from None

    def _forget_refused_samples(self) -> None:
        content = self._content()
        if isinstance(content, Episodes):
            chunks = content.chunks() if content.sample_columns else ()
            self._sample_numbers.recall(map(claims, chunks))
        elif content.sample is not None:
            self._sample_numbers.recall([(content.sample, content.true)])

    def _count(self, batches: list[NumberedBatch]) -> Episodes:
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
            self._state = episodes.followed_by(new, self._spare_room), []
