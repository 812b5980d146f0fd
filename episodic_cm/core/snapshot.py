"""The immutable values that every result is computed from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from episodic_cm.core.arrays import Array, as_array, as_integers, check_total
from episodic_cm.core.classes import Classes
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.limits import check_class_count, check_dense
from episodic_cm.core.text import counted, one_line, span

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Run:
    """All that an aggregator holds, and a run file too."""

    classes: Classes
    episodes: Episodes
    ignore_index: int | None
    metadata: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A confusion matrix, and the episodes behind it where they are known."""

    classes: Classes
    counts: csr_array[np.int64]
    episodes: Episodes | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run) -> Snapshot:
        """Sum the episodes of a run."""
        episodes = run.episodes
        true = episodes.classes[episodes.offers_of(episodes.true)]
        pred = episodes.classes[episodes.offers_of(episodes.pred)]
        counts = sum_cells(true, pred, episodes.count, len(run.classes))
        return cls(run.classes, counts, episodes, run.metadata)

    def dense(self) -> Array:
        """Return the counts as a new N x N array."""
        check_dense(len(self.classes))
        return self.counts.toarray()

    @property
    def protocol(self) -> str:
        """What was tested, such as "5-way 1-shot, 600 episodes"."""
        if self.episodes is None:
            queries = counted(int(self.counts.sum()), "query")
            return f"{counted(len(self.classes), 'class')}, {queries}"
        if not len(self.episodes):
            return "No episodes yet"
        ways, shot = self.episodes.ways, self.metadata.get("shot")
        task = f"{span(ways.min(), ways.max())}-way"
        if shot is not None:
            task += f" {one_line(str(shot), 12)}-shot"
        return f"{task}, {counted(len(self.episodes), 'episode')}"

    @property
    def true_totals(self) -> Array:
        """The queries of each class."""
        return np.asarray(self.counts.sum(axis=1))

    @property
    def pred_totals(self) -> Array:
        """How often each class was predicted."""
        return np.asarray(self.counts.sum(axis=0))


def sum_cells(true: Array, pred: Array, count: Array, size: int) -> csr_array[np.int64]:
    """Build a sparse matrix in which repeated cells add up."""
    from scipy.sparse import coo_array

    count = count.astype(np.int64, copy=False)
    cells = coo_array((count, (true, pred)), shape=(size, size))
    if size * size <= len(count):  # adding up in a small table beats sorting
        cells = coo_array(cells.toarray())
    return cells.tocsr()


def as_counts(matrix: Any) -> csr_array[np.int64]:
    """Check a user's dense or sparse matrix, and return a sparse copy."""
    from scipy.sparse import coo_array, issparse

    source: Any = matrix if issparse(matrix) else as_array(matrix, "matrix")
    if source.ndim != 2 or source.shape[0] != source.shape[1]:
        raise ValueError(
            f"matrix must be square, but has shape {source.shape}; "
            "for labels, use ConfusionMatrix.from_labels"
        )
    check_class_count(source.shape[0])
    if hasattr(matrix, "columns") and hasattr(matrix, "index"):
        rows, columns = list(matrix.index), list(matrix.columns)
        if rows != columns and set(rows) & set(columns):
            raise ValueError(
                "the rows and columns of matrix name different classes, or another "
                "order; reindex both to one list, with fill_value=0"
            )
    remedy = "; pass counts, not rates"
    if isinstance(source, np.ndarray):
        source = as_integers(source, "matrix", remedy).astype(np.int64, copy=False)
    cells = coo_array(source)
    count = as_integers(as_array(cells.data, "matrix"), "matrix", remedy)
    if count.size and count.min() < 0:
        raise ValueError(f"matrix holds the negative count {count.min()}")
    check_total(count, "matrix")
    used = count > 0
    return sum_cells(cells.row[used], cells.col[used], count[used], source.shape[0])


def as_metadata(metadata: object) -> dict[str, Any]:
    """Return a deep copy of `metadata`, as a run file will give it back."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not a {type(metadata).__name__}")
    plain = _plain(metadata)
    try:
        copy: dict[str, Any] = json.loads(json.dumps(plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"metadata must be JSON ({error}); convert that value with str()"
        ) from None
    return copy


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"metadata has the key {key!r}; JSON keys are strings")
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
