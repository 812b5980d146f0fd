"""The one mutable thing in the library: a run that a loop adds to."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from episodic_cm.collecting.contents import EpisodeList, QueryList
from episodic_cm.collecting.numbering import (
    ClaimedTwiceError,
    ClassNumbers,
    SampleNumbers,
)
from episodic_cm.core import Id
from episodic_cm.core.batch import Batch
from episodic_cm.core.classes import Classes
from episodic_cm.core.columns import Columns, check_columns, keeps_numbers, value_column
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import MAX_KEPT_QUERIES, check_kept_queries
from episodic_cm.core.queries import mixing_error, queries_of
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.samples import (
    check_subjects,
    require_ids_for_subjects,
    two_classes_error,
)
from episodic_cm.inputs.calls import Rules
from episodic_cm.inputs.metadata import Metadata, plain_copy


class Store:
    """A growing run, which is safe from threads and interrupts, and cheap to add to.

    It checks each batch against those before it, numbers its classes and samples, and
    hands it to its content.
    """

    def __init__(self, run: Run) -> None:
        self.metadata = Metadata(plain_copy(run.metadata))
        self.values = run.values  # as declared, which never changes
        self._columns = run.episodes.columns
        # No fewer than it holds, and cheaper to keep up than the exact number.
        self._most_queries = int(run.episodes.cells.columns["count"].sum())
        self._class_numbers = ClassNumbers(run.classes, run.ignore_index)
        self._sample_numbers = samples = SampleNumbers(run.subject_of)
        episodes = run.episodes.with_samples(samples.numbers_of(run.sample_ids))
        self._content: EpisodeList | QueryList = (
            QueryList(queries_of(episodes, run.arrival), len(run.classes))
            if run.kind is Kind.TEST_SET
            else EpisodeList(episodes)
        )
        self._rules: Rules | None = None  # of the last call
        # Re-entrant, so that a signal handler can save in the middle of an add.
        self._lock = threading.RLock()
        # The last run, and the content and the classes that it was made from.
        self._last_run = run, self._content.whole(), self.classes
        self._forget_refused_samples()

    def __len__(self) -> int:
        return len(self._content)

    def __contains__(self, episode_id: Id) -> bool:
        with self._lock:
            return episode_id in self._content

    @property
    def kind(self) -> Kind:
        """Whether this holds `Kind.EPISODES`, however many, or a `Kind.TEST_SET`."""
        return self._content.kind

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
                require_ids_for_subjects(self._columns)
            check_subjects(self.run().sample_ids.tolist(), subject_of)
            # Samples are checked when first claimed, so forget those that were refused.
            self._forget_refused_samples()
            self._sample_numbers.subject_of = subject_of

    def rules(self, label_space: str) -> Rules:
        """Return how the next call is to be read."""
        rules = self._rules
        if rules is None or rules.is_first or rules.label_space != label_space:
            run, is_first = self._last_run[0], not len(self)
            rules = self._rules = Rules(
                label_space,
                self.classes,
                run.ignore_index,
                run.no_answer,
                is_first,
                tuple(map(value_column, run.values)),
                run.scores,
            )
        return rules

    def add(self, batch: Batch | None, kind: Kind = Kind.EPISODES) -> None:
        """Append all of a batch of episodes or of a test set, or nothing."""
        if batch is None:
            return
        with self._lock:
            content = self._content
            length = len(content)
            if kind is not content.kind:
                if length:
                    raise mixing_error()
                content = QueryList()
            if batch.classes:
                name = "episode_classes" if kind is not Kind.TEST_SET else "gt"
                numbers_of = self._class_numbers.numbers_of
                batch.classes = numbers_of(batch.classes, not length, name)
            # Most batches have labels alone, and so nothing more to check.
            has_more = len(batch.queries) > 2 or batch.supports or batch.episodes
            if has_more or self._columns or not length:
                self._check_and_number(batch, is_first=not length)
            content.add(batch, length)
            self._content = content

    def episodes(self) -> Episodes:
        """Return all episodes so far, under the store's own numbers."""
        with self._lock:
            assert isinstance(self._content, EpisodeList)
            return self._content.whole()

    def queries_from(self, row: int) -> Columns:
        """Return the last rows of a test set, in time proportional to them."""
        with self._lock:
            assert isinstance(self._content, QueryList)
            return self._content.from_row(row)

    def run(self) -> Run:
        """Return all that is held, as the same object until something changes."""
        with self._lock:
            content, classes = self._content.whole(), self.classes
            # A list in it may have been given a bad value, which only saving minds.
            metadata = plain_copy(self.metadata)
            run, last_content, last_classes = self._last_run
            is_same = content is last_content and classes is last_classes
            is_same &= run.subject_of is self.subject_of
            # As text, or 1 would pass for 1.0 and True.
            if not (is_same and repr(metadata) == repr(run.metadata)):
                run = replace(run, metadata=metadata, subject_of=self.subject_of)
                run = self._content.into(run, self._class_numbers, self._sample_numbers)
                self._last_run = run, content, classes
            return run

    def _check_and_number(self, batch: Batch, *, is_first: bool) -> None:
        """Check the further columns of a batch, and number its samples."""
        columns = batch.columns
        if is_first:
            if self.subject_of:
                require_ids_for_subjects(columns)
            self._sample_numbers = SampleNumbers(self.subject_of)
            self._columns = columns
        check_columns(columns, self._columns)
        if keeps_numbers(columns):
            self._check_room(sum(batch.sizes))
        try:
            return self._sample_numbers.number(batch)
        except ClaimedTwiceError:  # but perhaps by a batch that was refused
            self._forget_refused_samples()
        try:
            return self._sample_numbers.number(batch)
        except ClaimedTwiceError as error:
            sample_id, *both = error.args
            class_ids = map(self._class_numbers.id_of, both)
            raise two_classes_error(sample_id, *class_ids) from None

    def _check_room(self, queries: int) -> None:
        """Refuse so many more queries if the run could not keep their numbers."""
        if self._most_queries + queries > MAX_KEPT_QUERIES:
            # Some of those may have been refused, or have come again.
            self._most_queries = int(self.run().episodes.queries.sum())
            check_kept_queries(self._most_queries + queries)
        self._most_queries += queries

    def _forget_refused_samples(self) -> None:
        self._sample_numbers.recall(self._content.claims())
