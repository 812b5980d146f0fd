"""Collect episodes."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from episodic_cm.core.arrays import Array, Id, as_id, as_int
from episodic_cm.core.classes import Classes, Labels, declare
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.intake import read_batch, read_episode
from episodic_cm.core.limits import check_dense
from episodic_cm.core.merging import merge_runs
from episodic_cm.core.snapshot import Run, Snapshot, as_metadata
from episodic_cm.core.store import EpisodeStore
from episodic_cm.core.text import counted
from episodic_cm.io import run_file
from episodic_cm.io.atomic import PathLike
from episodic_cm.matrix import ConfusionMatrix
from episodic_cm.results import Results
from episodic_cm.stats.accuracy import Estimate, Moments

if TYPE_CHECKING:
    import pandas as pd

LabelSpace: TypeAlias = Literal["local", "global"]


class EpisodeAggregator(Results):
    """Collect few-shot episodes into one confusion matrix of the real classes.

    Without `num_classes`, `class_ids` or a sequence of `class_names`, the classes
    are the ids seen so far, sorted. With them, any other id is an error.

    Parameters
    ----------
    num_classes : int, optional
        Declares the ids 0..num_classes-1.
    class_ids : sequence of int or of str, optional
        Declares these ids, in this order.
    class_names, class_groups : sequence or mapping, optional
        In matrix order, or by id. A mapping may hold ids that the run lacks.
    ignore_index : int, optional
        Queries with this `gt` are left out, whatever their `pred`.
    metadata : dict, optional
        JSON values to save with the run and show in the report. Figure titles
        use ``"shot"``.

    Examples
    --------
    >>> agg = EpisodeAggregator(class_names=["ant", "bee", "moth"])
    >>> agg.add_episode([2, 0], gt=[0, 0, 1], pred=[0, 1, 1])
    >>> agg.matrix
    array([[1, 0, 0],
           [0, 0, 0],
           [1, 0, 1]])
    """

    _labels: Classes  # without ids unless they were declared
    _store: EpisodeStore
    _moments: Moments  # of the episodes that `episode_accuracy` has seen
    _summed: Snapshot | None  # the last sum, valid until an episode is added

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
        class_groups: Labels | None = None,
        ignore_index: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        classes = declare(num_classes, class_ids, class_names, class_groups)
        if ignore_index is not None:
            ignore_index = as_int(ignore_index, "ignore_index")
        self._start(Run(classes, Episodes.empty(), ignore_index, as_metadata(metadata)))

    def add_episode(
        self,
        episode_classes: object,
        gt: object,
        pred: object,
        *,
        label_space: LabelSpace = "local",
        episode_id: Id | None = None,
    ) -> None:
        """Record one episode, or refuse it and change nothing.

        Lists and numpy, pandas, torch and JAX arrays all work, and may be reused
        after the call. Several threads may call this at once.

        Parameters
        ----------
        episode_classes : array-like of shape (way,)
            Item k is the class id of local label k. Never sort this list;
            `infer_classes` recovers it from the labels.
        gt : array-like of shape (Q,)
            The true labels.
        pred : array-like of shape (Q,) or (Q, way)
            Predicted labels, or scores: the highest wins, the first on a tie.
        label_space : {"local", "global"}
            Whether labels are 0..way-1 or class ids.
        episode_id : int or str, optional
            Makes repeats harmless: the same id with the same counts is recorded
            once, and with other counts is an error.

        Raises
        ------
        ValueError, TypeError
            If the input cannot be read in exactly one way.
        """
        classes, cells = read_episode(
            episode_classes, gt, pred, label_space, self._ignore_index
        )
        if episode_id is not None:
            episode_id = as_id(episode_id, "episode_id")
        if len(cells):
            self._store.add(classes, cells, episode_id)

    def add_episodes(
        self,
        episode_classes: object,
        gt: object,
        pred: object,
        *,
        label_space: LabelSpace = "local",
        episode_ids: ArrayLike | None = None,
    ) -> None:
        """Record a meta-batch of B episodes, all or nothing.

        Parameters
        ----------
        episode_classes : array-like of shape (B, way)
            The class list of each episode.
        gt : array-like of shape (B, Q), or (Q,) if all episodes share it
            The true labels.
        pred : array-like of shape (B, Q) or (B, Q, way)
            Predicted labels or scores.
        label_space : {"local", "global"}
            Whether labels are 0..way-1 or class ids.
        episode_ids : array-like of shape (B,), optional
            As `episode_id` in `add_episode`.

        Examples
        --------
        >>> agg = EpisodeAggregator(3)
        >>> agg.add_episodes([[0, 1], [2, 1]], gt=[0, 1], pred=[[0, 1], [1, 1]])
        >>> agg.num_episodes
        2
        """
        classes, batch = read_batch(
            episode_classes, gt, pred, label_space, self._ignore_index, episode_ids
        )
        self._store.extend(classes, batch)

    def has_episode(self, episode_id: Id) -> bool:
        """Tell whether an episode is recorded, so that a resumed loop can skip it.

        The loop must still draw the episode and skip only the model. Otherwise a
        reseeded sampler replays old episodes under new ids.

        Parameters
        ----------
        episode_id : int or str
            As given to `add_episode`.

        Returns
        -------
        bool
        """
        return as_id(episode_id, "episode_id") in self._store

    @property
    def num_episodes(self) -> int:
        """The number of recorded episodes."""
        return len(self._store)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the metadata. Assign a new dict to change it."""
        return as_metadata(self._metadata)

    @metadata.setter
    def metadata(self, metadata: Mapping[str, Any] | None) -> None:
        self._metadata = as_metadata(metadata)

    @property
    def exposure(self) -> Array:
        """The queries of class i while j was on offer, as an (N, N) int64 array."""
        return self._pair_counts(meetings=False)

    @property
    def meetings(self) -> Array:
        """The episodes with queries of i and j on offer, as an (N, N) int64 array."""
        return self._pair_counts(meetings=True)

    def episode_accuracy(self, confidence: float = 0.95) -> Estimate:
        """Return the mean accuracy over episodes: the figure that papers report.

        Its cost does not grow with the run, so a progress bar can call it.

        Parameters
        ----------
        confidence : float
            The level of the interval, which is Student's t.

        Returns
        -------
        Estimate
        """
        moments = self._moments  # first, so that another thread cannot pass `episodes`
        episodes = self._store.episodes()
        for chunk in episodes.between(moments.n, len(episodes)).chunks():
            moments = moments.plus(chunk.accuracy)
        self._moments = moments
        return moments.estimate(confidence)

    def metrics(self) -> dict[str, float]:  # noqa: D102 (the base documents it)
        accuracy = self.episode_accuracy()
        return super().metrics() | {
            "episode_accuracy": accuracy.mean,
            "episode_accuracy_ci95": accuracy.half_width,
        }

    def episodes(self) -> pd.DataFrame:
        """Return the episodes, in the order in which they were added.

        Returns
        -------
        DataFrame
            ``episode_id``, ``way``, ``queries``, ``correct``, ``accuracy`` and
            ``classes``, the class list.
        """
        from episodic_cm.stats import tables

        run = self._run()
        return tables.episode_table(
            run.classes, run.episodes, np.arange(len(run.episodes))
        )

    def group_rates(self) -> pd.DataFrame:
        """Return the pair rate of the errors between groups of classes.

        Returns
        -------
        DataFrame
            Row g, column h: how often a query of group g was given one particular
            wrong class of group h, when that class was on offer.
        """
        from episodic_cm.stats import tables

        return tables.group_rates(self._run())

    def to_matrix(self) -> ConfusionMatrix:
        """Return the counts and classes, without the episodes.

        Returns
        -------
        ConfusionMatrix
        """
        return ConfusionMatrix._of(self._snapshot())

    def save(self, path: PathLike) -> None:
        """Write the whole run, atomically, for `load` to read.

        Parameters
        ----------
        path : str or path
            Must end in ``.npz``.
        """
        run_file.save_run(self._run(), path)

    def __repr__(self) -> str:
        classes = counted(len(self._classes()), "class")
        return (
            f"<EpisodeAggregator: {classes}, {counted(self.num_episodes, 'episode')}>"
        )

    # A pickle holds a run file, so it stays readable when the internals change.
    def __getstate__(self) -> bytes:
        file = io.BytesIO()
        run_file.write_run(self._run(), file)
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        self._start(run_file.read_run(io.BytesIO(state)))

    def _start(self, run: Run) -> None:
        classes = run.classes
        self._labels = classes if classes.declared else replace(classes, ids=())
        self._ignore_index = run.ignore_index
        self._metadata = run.metadata
        self._moments = Moments()
        self._summed = None
        self._store = EpisodeStore(classes)
        if len(run.episodes):
            self._store.extend(classes.ids, run.episodes)

    @classmethod
    def _of(cls, run: Run) -> EpisodeAggregator:
        aggregator = cls.__new__(cls)
        aggregator._start(run)
        return aggregator

    @classmethod
    def _merged(cls, parts: Sequence[EpisodeAggregator]) -> EpisodeAggregator:
        return cls._of(merge_runs([part._run() for part in parts]))

    def _run(self) -> Run:
        ids, episodes = self._store.in_matrix_order()
        classes = (
            self._labels if self._labels.declared else replace(self._labels, ids=ids)
        )
        return Run(classes, episodes, self._ignore_index, self._metadata)

    def _snapshot(self) -> Snapshot:
        run, summed = self._run(), self._summed
        if summed and summed.episodes and len(summed.episodes) == len(run.episodes):
            return replace(summed, classes=run.classes, metadata=run.metadata)
        self._summed = snapshot = Snapshot.of(run)
        return snapshot

    def _classes(self) -> Classes:
        return self._labels if self._labels.declared else self._run().classes

    def _relabel(self, names: Labels | None, groups: Labels | None) -> None:
        self._labels = self._labels.with_names(names).with_groups(groups)

    def _pair_counts(self, *, meetings: bool) -> Array:
        from episodic_cm.stats.pairs import exposure

        run = self._run()
        check_dense(len(run.classes))
        return exposure(run.episodes, np.arange(len(run.classes)), meetings=meetings)


def load(path: PathLike) -> EpisodeAggregator:
    """Read a run file that `EpisodeAggregator.save` wrote.

    Parameters
    ----------
    path : str or path
        The ``.npz`` file.

    Returns
    -------
    EpisodeAggregator
        Ready to take more episodes.

    Raises
    ------
    ValueError
        If the file is damaged, is no run file, or has a newer format.
    """
    return EpisodeAggregator._of(run_file.load_run(path))
