"""The immutable value that every result is computed from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property, wraps
from itertools import compress
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from episodic_cm.core import Array, Id, Positions
from episodic_cm.core.classes import Classes, check_no_answer
from episodic_cm.core.encounters import Encounters
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_dense
from episodic_cm.core.samples import id_array, sample_classes
from episodic_cm.core.text import counted, one_line, span

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class Kind(Flag):
    """What a run holds. docs/development.md says what each kind can do."""

    MATRIX = auto()  # counts alone
    EPISODES = auto()  # several, or none yet
    ONE_EPISODE = auto()
    TEST_SET = auto()  # from `add_queries`, and stored as one episode

    EPISODIC = EPISODES | ONE_EPISODE  # these have ways and meetings
    FIXED = ONE_EPISODE | TEST_SET  # fixed test sets: only their samples can be draws


@dataclass(frozen=True, eq=False)
class Run:
    """Classes, and either the episodes that tested them or a bare matrix of counts.

    A run never changes, so what is derived from it is computed once and kept. Public
    methods must therefore hand out copies.
    """

    classes: Classes
    source: Episodes | csr_array[np.int64]
    ignore_index: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    sample_ids: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # sorted
    subject_of: Mapping[Id, Id] = field(default_factory=dict)  # by sample id
    no_answer: Id | None = None  # the `pred` that stands for none
    bare_no_answers: Array | None = None  # of each class, if there are no episodes
    bare_encounters: Encounters | None = None  # likewise, if they are known
    kind: Kind = Kind.EPISODES  # only a test set must say so: `source` shows the others
    # If a test set has ids, the order in which they came. No result depends on it.
    arrival: Array | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # "max" or "min", by name
    scores: str | None = None  # "logits" or "probabilities", if they are kept
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.source, Episodes):
            kind = Kind.MATRIX
        elif len(self.source) != 1:
            kind = Kind.EPISODES
        else:
            kind = Kind.TEST_SET if self.kind is Kind.TEST_SET else Kind.ONE_EPISODE
        object.__setattr__(self, "kind", kind)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Run) or self._description != other._description:
            return False
        if self.kind is not Kind.MATRIX:
            same_ids = self.sample_ids.tolist() == other.sample_ids.tolist()
            return same_ids and self.episodes == other.episodes
        same_totals = np.array_equal(self.true_totals, other.true_totals)
        return same_totals and not (self.counts - other.counts).count_nonzero()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "derived": {}}  # whose keys cannot be pickled

    @property
    def _description(self) -> tuple[object, ...]:
        labels = self.classes.ids, self.classes.names, self.classes.groups
        settings = self.ignore_index, self.no_answer, self.metadata, self.subject_of
        return self.kind, labels, settings, self.values, self.scores

    @property
    def episodes(self) -> Episodes:
        """The episodes, whose classes are numbered in matrix order."""
        if not isinstance(self.source, Episodes):
            raise ValueError(
                "these results need episodes, which a bare matrix lacks; "
                "keep the run with save() and read it with load()"
            )
        return self.source

    @property
    def roles(self) -> tuple[str, ...]:
        """Which samples have ids: "queries", "supports", both or neither."""
        return self.episodes.roles if self.kind is not Kind.MATRIX else ()

    @cached_property
    def sample_classes(self) -> Positions:
        """The class of each of `sample_ids`."""
        return sample_classes(self.episodes, len(self.sample_ids))

    @cached_property
    def subjects(self) -> tuple[Array, Array]:
        """The sorted ids of the samples' subjects, and the place of each sample's."""
        ids = id_array([self.subject_of[each] for each in self.sample_ids.tolist()])
        distinct, places = np.unique(ids, return_inverse=True)
        return distinct, places

    @cached_property
    def shot(self) -> str | None:
        """The supports of each class, such as "1" or "1 to 5", if they are known."""
        if "supports" not in self.roles:
            shot = self.metadata.get("shot")
            return None if shot is None else one_line(str(shot), 12)
        shots = self.episodes.offer_supports
        # A class such as "none of the above" has no supports.
        shots = shots[shots > 0] if shots.any() else shots
        return span(shots.min(), shots.max())

    @cached_property
    def counts(self) -> csr_array[np.int64]:
        """The confusion matrix."""
        if not isinstance(self.source, Episodes):
            return self.source
        return count_matrix(*_answered_cells(self.source), len(self.classes))

    @cached_property
    def no_answers(self) -> Array:
        """The queries of each class that got no answer."""
        if self.bare_no_answers is not None:
            return self.bare_no_answers
        counts = np.zeros(len(self.classes), np.int64)
        is_possible = self.kind is not Kind.MATRIX and self.no_answer is not None
        for chunk in self.episodes.chunks() if is_possible else ():
            cells = chunk.unanswered
            np.add.at(
                counts, chunk.classes_of("true")[cells], chunk.cells["count"][cells]
            )
        return counts

    @property
    def true_totals(self) -> Array:
        """The queries of each class."""
        return self._margins[0]

    @property
    def pred_totals(self) -> Array:
        """How often each class was predicted."""
        return self._margins[1]

    @property
    def correct_totals(self) -> Array:
        """The correctly classified queries of each class."""
        return self._margins[2]

    @cached_property
    def _margins(self) -> list[Array]:
        """The queries, the predictions and the hits of each class, each as (N,)."""
        # Not from the matrix, which can take more memory than the episodes do.
        margins = np.zeros((3, len(self.classes)), np.int64)
        for true, pred, count in self.cell_chunks():
            np.add.at(margins[0], true, count)
            np.add.at(margins[1], pred, count)
            np.add.at(margins[2], true, count * (true == pred))
        margins[0] += self.no_answers
        return list(margins)

    @cached_property
    def protocol(self) -> str:
        """What was tested, such as "5-way 1-shot, 600 episodes"."""
        if self.kind not in Kind.EPISODIC:
            shot = "" if self.shot is None else f"{self.shot}-shot, "
            queries = counted(int(self.true_totals.sum()), "query")
            return f"{shot}{counted(len(self.classes), 'class')}, {queries}"
        if not len(self.episodes):
            return "No episodes yet"
        ways = self.episodes.ways
        task = f"{span(ways.min(), ways.max())}-way"
        if self.shot is not None:
            task += f" {self.shot}-shot"
        return f"{task}, {counted(len(self.episodes), 'episode')}"

    def cell_chunks(self) -> Iterator[tuple[Positions, Positions, Array]]:
        """Yield true class, predicted class and count; a cell may come many times."""
        if self.kind is Kind.MATRIX:
            cells = self.counts.tocoo()
            yield cells.row, cells.col, cells.data
            return
        yield from map(_answered_cells, self.episodes.chunks())

    @cached_property
    def encounters(self) -> Encounters | None:
        """Which classes met. A matrix may not know."""
        if self.kind is Kind.MATRIX:
            return self.bare_encounters
        return Encounters.of_episodes(self.episodes, len(self.classes))

    @property
    def encounters_with_gaps(self) -> Encounters | None:
        """The same, but None unless some pairs are known never to have met."""
        encounters = self.encounters
        return encounters if encounters and encounters.have_gaps else None

    def as_matrix(self) -> Run:
        """Return the counts, the classes and which of those met, but no episodes."""
        # The undeclared classes of a test set need not be all that were on offer.
        encounters = self.encounters if self.kind in Kind.EPISODIC else None
        counts = self.counts, self.no_answer, self.no_answers
        return bare_run(self.classes, *counts, encounters)

    def take(self, positions: Array) -> Run:
        """Return some episodes, less the samples and undeclared classes of others."""
        episodes, classes = self.episodes.take(positions), self.classes
        used = sample_classes(episodes, len(self.sample_ids)) >= 0
        episodes = episodes.with_samples(used.cumsum() - used)  # their new positions
        sample_ids = self.sample_ids[used]
        if not classes.declared:
            used = np.bincount(episodes.offers["classes"], minlength=len(classes)) > 0
            episodes = episodes.with_classes(used.cumsum() - used)
            classes = replace(classes, ids=tuple(compress(classes.ids, used)))
        return replace(
            self,
            classes=classes,
            source=episodes if len(episodes) else Episodes.empty(),
            sample_ids=sample_ids,
            arrival=self.arrival if len(episodes) else None,
        )

    def dense(self) -> Array:
        """Return the counts as a new N x N array."""
        check_dense(len(self.classes))
        return self.counts.toarray()


def sparse_counts(counts: Array) -> Any:
    """Return a dense square of counts as a run holds it."""
    true, pred = np.nonzero(counts)
    return count_matrix(true, pred, counts[true, pred], len(counts))


def bare_run(
    classes: Classes,
    counts: csr_array[np.int64],
    no_answer: Id | None,
    missing: Array | None,
    encounters: Encounters | None = None,
) -> Run:
    """Return a run without episodes, in which each class had `missing` answers."""
    check_no_answer(no_answer, classes.ids)
    return Run(
        classes,
        counts,
        no_answer=no_answer,
        bare_no_answers=None if no_answer is None else missing,
        bare_encounters=encounters,
    )


def _answered_cells(episodes: Episodes) -> tuple[Positions, Positions, Array]:
    true, pred = episodes.classes_of("true"), episodes.classes_of("pred")
    kept = pred >= 0 if len(episodes.unanswered) else slice(None)
    return true[kept], pred[kept], episodes.cells["count"][kept]


def cached_on_run(
    function: Callable[Concatenate[Run, _Options], _Result],
) -> Callable[Concatenate[Run, _Options], _Result]:
    """Make a function of a run, and of hashable options, remember its results."""

    @wraps(function)
    def lookup(run: Run, /, *args: _Options.args, **kwargs: _Options.kwargs) -> _Result:
        key = function, args, tuple(kwargs.items())
        if key not in run.derived:
            run.derived[key] = function(run, *args, **kwargs)
        result: _Result = run.derived[key]
        return result

    return lookup


def count_matrix(
    true: Positions, pred: Positions, count: Array, size: int
) -> csr_array[np.int64]:
    """Build a sparse matrix in which repeated cells add up."""
    from scipy.sparse import coo_array

    count = count.astype(np.int64, copy=False)
    if size * size <= len(count):  # adding up in a small table beats sorting
        table = np.zeros(size * size, np.int64)
        np.add.at(table, true.astype(np.int64, copy=False) * size + pred, count)
        return coo_array(table.reshape(size, size)).tocsr()
    matrix = coo_array((count, (true, pred)), shape=(size, size)).tocsr()
    matrix.eliminate_zeros()
    return matrix
