"""Turn the ids of arriving episodes into numbers, and check them against the run."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from episodic_cm.collecting.class_codes import ClassCodes
from episodic_cm.collecting.sample_codes import ClaimedTwiceError, SampleCodes
from episodic_cm.core.arrivals import (
    Arrival,
    Batch,
    Counted,
    Samples,
    count_arrivals,
    roles_given,
)
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.run import Run
from episodic_cm.core.samples import check_roles, two_classes_error

Stored: TypeAlias = Callable[[], Episodes]


class Encoder:
    """The codes of a run's classes and samples.

    `position` is where an episode would stand in the run; at 0, no code is in use.
    `stored` fetches the episodes so far, which only a conflict needs.
    """

    def __init__(self, run: Run) -> None:
        self.classes = ClassCodes(run.classes, run.ignore_index)
        self.samples, self.roles = SampleCodes(), run.roles

    def adopt(self, run: Run) -> Episodes:
        """Return the episodes of the run that this was made for, in its codes."""
        episodes = run.episodes.with_samples(self.samples.encode(run.sample_ids))
        self.samples.recall(episodes)
        return episodes

    def split(self, batch: Batch, position: int, stored: Stored) -> list[Arrival]:
        """Return the episodes of a batch one by one."""
        way, stop = batch.classes.shape[1], 0
        flat = self.classes.encode(batch.classes.ravel().tolist(), position == 0)
        new: list[Arrival] = []
        for n, size in enumerate(batch.sizes):
            offered, start, stop = flat[n * way : (n + 1) * way], stop, stop + size
            samples = batch.samples[n] if batch.samples else None
            if samples or self.roles:
                samples = self.encode_samples(
                    samples, offered, position + n, stored, new
                )
            new.append((batch.ids[n], offered, batch.codes[start:stop], samples))
        return new

    def count(self, batch: Batch, position: int, stored: Stored) -> Episodes:
        """Return the episodes of a batch, counted."""
        if batch.samples or self.roles:
            return count_arrivals(self.split(batch, position, stored))
        count, way = batch.classes.shape
        return Episodes.from_queries(
            np.fromiter(batch.ids, object),
            np.full(count, way, np.int64),
            self.classes.encode_array(batch.classes.ravel(), position == 0),
            np.array(batch.sizes),
            batch.codes,
        )

    def encode_counted(self, new: Counted, position: int, stored: Stored) -> Episodes:
        """Return episodes that were counted on the way in, and have no samples."""
        classes = self.classes.encode_array(new.classes.ravel(), position == 0)
        self.encode_samples(None, (), position, stored)
        return Episodes.from_tables(np.fromiter(new.ids, object), classes, new.tables)

    def encode_samples(
        self,
        samples: Samples | None,
        classes: Sequence[int],
        position: int,
        stored: Stored,
        unstored: Sequence[Arrival] = (),
    ) -> Samples | None:
        """Check the samples of an episode against those of all episodes before it."""
        roles = roles_given(samples)
        if position == 0:
            self.samples, self.roles = SampleCodes(), roles
        elif roles != self.roles:
            check_roles(roles, self.roles)
        if samples is None:
            return None
        try:
            return self.samples.admit(samples, classes)
        except ClaimedTwiceError:  # but perhaps by an episode that was refused
            earlier = stored()
            if unstored:
                earlier = earlier.followed_by(count_arrivals(unstored), {})
            self.samples.recall(earlier)
        try:
            return self.samples.admit(samples, classes)
        except ClaimedTwiceError as error:
            sample_id, *both = error.args
            raise two_classes_error(
                sample_id, *map(self.classes.decode, both)
            ) from None
