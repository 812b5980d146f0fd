"""Collect episodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from episodic_cm.collecting.store import Store
from episodic_cm.core import Array, Id, PathLike
from episodic_cm.core.classes import Classes, check_no_answer
from episodic_cm.core.episodes import Episodes
from episodic_cm.core.run import Kind, Run
from episodic_cm.core.text import counted
from episodic_cm.inputs import probabilities
from episodic_cm.inputs.arrays import as_id, as_int, check_choice, is_pandas
from episodic_cm.inputs.calls import (
    episode_call,
    meta_batch_call,
    queries_call,
    query_columns,
    support_columns,
)
from episodic_cm.inputs.class_lists import Labels, declare
from episodic_cm.inputs.drawn import (
    SEARCH_MARK,
    as_class_ids,
    class_lists_of,
    ids_of,
    is_batch,
)
from episodic_cm.inputs.metadata import Metadata, as_metadata, as_subjects
from episodic_cm.inputs.predictions import read_predictions, subjects_in
from episodic_cm.inputs.shapes import as_mask
from episodic_cm.inputs.values import declare_values
from episodic_cm.inputs.way_in import read
from episodic_cm.io import run_file
from episodic_cm.matrix import ConfusionMatrix
from episodic_cm.results import Results, Scope, from_run, run_of
from episodic_cm.sampling.pool import Episode
from episodic_cm.stats.inference.estimate import Estimate
from episodic_cm.stats.inference.running import RunningAccuracy
from episodic_cm.stats.metrics.keys import check_value_names, metric_for

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LabelSpace: TypeAlias = Literal["local", "global"]
Subjects: TypeAlias = Mapping[Any, Id] | ArrayLike
Values: TypeAlias = Mapping[str, object]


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
    no_answer : int or str, optional
        The `pred` of a model that gave none, such as -1 or "?". It is wrong for
        accuracy and recall, and is no class.
    metadata : dict, optional
        JSON values to save with the run and show in the report. Figure titles
        use ``"shot"``.
    subjects : sequence or mapping, optional
        The patient, writer or speaker of each sample id. Intervals that were over
        samples are then over subjects.
    values : dict, optional
        Numbers of your own that every call will give, each with the way that is
        better: ``{"auroc": "max", "loss": "min"}``. Each name is then a metric.
    scores : {"logits", "probabilities"}, optional
        What the rows of `pred` are, which must then be scores in every call. Logits
        are any scores whose softmax gives the probabilities. The run keeps four numbers
        of each row, for top-k accuracies, losses and the calibration.

    Examples
    --------
    >>> agg = ecm.EpisodeAggregator(class_names=["ant", "bee", "moth"])
    >>> agg.add_episode([2, 0], gt=[0, 0, 1], pred=[0, 1, 1])
    >>> agg.matrix
    array([[1, 0, 0],
           [0, 0, 0],
           [1, 0, 1]])
    """

    _OWN_ATTRIBUTES: ClassVar = {"_store", "_accuracy"}

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        class_ids: ArrayLike | None = None,
        class_names: Labels | None = None,
        class_groups: Labels | None = None,
        ignore_index: int | None = None,
        no_answer: Id | None = None,
        metadata: Mapping[str, Any] | None = None,
        subjects: Subjects | None = None,
        values: Mapping[str, Literal["max", "min"]] | None = None,
        scores: Literal["logits", "probabilities"] | None = None,
    ) -> None:
        check_choice(scores, "scores", *probabilities.KINDS)
        directions = declare_values(values)
        check_value_names(directions)
        classes = declare(num_classes, class_ids, class_names, class_groups)
        if ignore_index is not None:
            ignore_index = as_int(ignore_index, "ignore_index")
        if no_answer is not None:
            no_answer = as_id(no_answer, "no_answer")
            check_no_answer(no_answer, classes.ids)
        self._start_from(
            Run(
                classes,
                Episodes.empty(),
                ignore_index,
                as_metadata(metadata),
                subject_of=as_subjects(subjects),
                no_answer=no_answer,
                values=directions,
                scores=scores,
            )
        )

    def add_episode(
        self,
        episode_classes: object,
        gt: object,
        pred: object,
        *,
        label_space: LabelSpace = "local",
        episode_id: Id | None = None,
        query_ids: object = None,
        support_ids: object = None,
        support_labels: object = None,
        values: Values | None = None,
    ) -> None:
        """Record one episode, or refuse it and change nothing.

        Lists and numpy, pandas, torch, JAX and CuPy arrays all work, and may be
        reused after the call. Several threads may call this at once.

        Parameters
        ----------
        episode_classes : array-like of shape (way,)
            Item k is the class id of local label k. Never sort this list;
            `infer_classes` recovers it from the labels.
        gt : array-like of shape (Q,)
            The true labels.
        pred : array-like of shape (Q,) or (Q, way)
            Predicted labels, or scores: the highest wins, the first on a tie.
            The columns of a table are matched to the classes: integers are labels in
            `label_space`, and strings are ids or names.
        label_space : {"local", "global"}
            Whether labels are 0..way-1 or class ids.
        episode_id : int or str, optional
            Makes repeats harmless: the same id with the same counts is recorded
            once, and with other counts is an error.
        query_ids : array-like of shape (Q,), optional
            Which sample each query is: its index in the data set, or a string such
            as its path. Give them for every episode or for none.
        support_ids, support_labels : array-like of shape (S,), optional
            The same for the support set, with its labels in `label_space`.
        values : dict, optional
            Each declared value: one number for the episode, or an array of shape (Q,).
            Booleans for each query are a rate.

        Raises
        ------
        ValueError, TypeError
            If the input cannot be read in exactly one way, or if a sample stands under
            two classes or in both roles.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], gt=[0, 0, 1], pred=[0, 1, 1])
        >>> agg.add_episode([3, 9], gt=[1], pred=[[0.2, 0.8]])  # scores
        >>> agg.class_ids, agg.class_counts.tolist()
        ([3, 7, 9], [1, 2, 1])
        """
        store = self._store
        queries = query_columns(gt, pred, query_ids, values, store.values)
        supports = support_columns(support_ids, support_labels)
        call = episode_call(episode_classes, episode_id, queries, supports)
        store.add(read(call, store.rules(label_space)))

    def add_episodes(
        self,
        episode_classes: object,
        gt: object,
        pred: object,
        *,
        label_space: LabelSpace = "local",
        episode_ids: ArrayLike | None = None,
        query_ids: object = None,
        support_ids: object = None,
        support_labels: object = None,
        values: Values | None = None,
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
        query_ids : array-like of shape (B, Q), optional
            As in `add_episode`.
        support_ids, support_labels : array-like of shape (B, S), optional
            As in `add_episode`. The labels may be (S,) if all episodes share them.
        values : dict, optional
            Each declared value, of shape (B,) or (B, Q).

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(3)
        >>> agg.add_episodes([[0, 1], [2, 1]], gt=[0, 1], pred=[[0, 1], [1, 1]])
        >>> agg.num_episodes
        2
        """
        queries = query_columns(gt, pred, query_ids, values, self._store.values)
        supports = support_columns(support_ids, support_labels)
        call = meta_batch_call(episode_classes, episode_ids, queries, supports)
        self._store.add(read(call, self._store.rules(label_space)))

    def add(
        self,
        episode: Episode,
        pred: object,
        *,
        label_space: LabelSpace = "local",
        values: Values | None = None,
    ) -> None:
        """Record the answer to an episode of an `EpisodeSampler`, with all its ids.

        Parameters
        ----------
        episode : Episode
            One episode, or a batch of them from `EpisodeSampler.batches` or a
            ``DataLoader``.
        pred : array-like of shape (Q,) or (Q, way), after any batch axis
            Labels or scores, in the order of ``episode.query_ids``.
        label_space : {"local", "global"}
            Whether the labels in `pred` are 0..way-1 or class ids.
        values : dict, optional
            As in `add_episode`, or for a batch as in `add_episodes`.

        Raises
        ------
        ValueError
            As `add_episode` does, or if a `ConfusionSearch` drew the episode.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.EpisodeSampler(list("aabb"), way=2, queries=1):
        ...     agg.add(episode, pred=episode.gt)
        >>> agg.num_episodes
        600
        """
        if any(each.startswith(SEARCH_MARK) for each in ids_of(episode)):
            raise ValueError(
                "a ConfusionSearch drew this episode to be hard, so it would lower the "
                "accuracy; give the answer to that search's own add()"
            )
        add_drawn(self, episode, pred, label_space, values)

    def add_queries(
        self,
        gt: object,
        pred: object,
        *,
        query_ids: object = None,
        values: Values | None = None,
    ) -> None:
        """Record a batch of one test set, or refuse it and change nothing.

        This is for an ordinary test loop, in which all classes are on offer. No result
        depends on how the test set was cut into batches, files or ranks. To all other
        calls it is one episode, whose intervals are over its samples or subjects.

        Parameters
        ----------
        gt : array-like of shape (Q,)
            The true class ids. An empty batch records nothing.
        pred : array-like of shape (Q,) or (Q, N)
            Class ids, or scores with a column for each declared class, in matrix order.
            A table names its columns by id or name, and needs no declared classes.
        query_ids : array-like of shape (Q,), optional
            Which sample each query is. Pairing and subjects need them. An id that comes
            again is another try and counts, so a resumed loop must skip what is done.
        values : dict, optional
            Each declared value, of shape (Q,).

        Raises
        ------
        ValueError, TypeError
            As `add_episode` does, or if the run holds episodes.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(class_names=["ant", "bee"])
        >>> agg.add_queries([0, 0, 1], [0, 0, 1], query_ids=[0, 1, 2])
        >>> agg.add_queries([1], [[0.9, 0.1]], query_ids=[3])
        >>> print(agg.episode_accuracy())
        75.00%, 30.06% to 95.44% (95% CI over 4 samples)
        """
        queries = query_columns(gt, pred, query_ids, values, self._store.values)
        call = queries_call(queries, self._store.classes)
        self._store.add(read(call, self._store.rules("global")), Kind.TEST_SET)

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

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], gt=[0], pred=[0], episode_id="task 1")
        >>> agg.has_episode("task 1"), agg.has_episode("task 2")
        (True, False)
        """
        return as_id(episode_id, "episode_id") in self._store

    @property
    def num_episodes(self) -> int:
        """The number of recorded episodes; 1 for a test set from `add_queries`."""
        return len(self._store)

    @property
    def metadata(self) -> dict[str, Any]:
        """The JSON values that are saved with the run. Change or replace the dict."""
        return self._store.metadata

    @metadata.setter
    def metadata(self, metadata: Mapping[str, Any] | None) -> None:
        self._store.metadata = Metadata(as_metadata(metadata))

    @property
    def subjects(self) -> dict[Id, Id] | None:
        """The subject of each sample id, or None. Assign a sequence or a mapping."""
        return dict(self._store.subject_of) or None

    @subjects.setter
    def subjects(self, subjects: Subjects | None) -> None:
        self._store.subject_of = as_subjects(subjects)

    @property
    def exposure(self) -> Array:
        """The queries of class i while j was on offer, as an (N, N) int64 array."""
        from episodic_cm.stats.pairs.exposure import pair_counts

        return pair_counts(self._run, meetings=False)

    @property
    def meetings(self) -> Array:
        """The episodes with queries of i and j on offer, as an (N, N) int64 array."""
        from episodic_cm.stats.pairs.exposure import pair_counts

        return pair_counts(self._run, meetings=True)

    def episode_accuracy(
        self, confidence: float = 0.95, *, over: Scope | None = None
    ) -> Estimate:
        """Return the mean accuracy over episodes: the number that papers report.

        On a fixed test set it is the share of right answers. With the default `over`,
        it is cheap enough for a progress bar, unless a test set has tries or subjects.

        Parameters
        ----------
        confidence : float
            The level of the interval.
        over : {"episodes", "samples", "subjects", "classes"}, optional
            Whether it holds for more episodes of this test set, as in papers and by
            default, or for new samples, subjects or classes. On a fixed test set, the
            default is its subjects or samples.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> for episode in ecm.datasets.omniglot_episodes(600):
        ...     agg.add_episode(*episode)
        >>> agg.episode_accuracy()
        94.04% ± 0.59% (95% CI over 600 episodes)
        """
        store, running = self._store, None
        is_over_samples = over in (None, "samples") and not store.subject_of
        if store.kind is Kind.EPISODES and over in (None, "episodes"):
            running = self._accuracy.of(store.episodes(), confidence)
        elif store.kind is Kind.TEST_SET and is_over_samples:
            running = self._accuracy.of_test_set(store.queries_from, confidence)
        return running or self.estimate("episode_accuracy", confidence, over=over)

    def estimate(
        self, metric: str, confidence: float = 0.95, *, over: Scope | None = None
    ) -> Estimate:
        """Return a key of `metrics`, such as the macro F1, with its interval.

        An average over classes has no interval if the median class has fewer than 25
        episodes, or samples on a fixed test set. The printed estimate then says so.

        Parameters
        ----------
        metric : str
            Any key of `metrics` but ``episode_accuracy_ci95``, so one of your own
            `values` too. ``accuracy`` and the macro scores also take one of the
            `class_groups`, as in ``"macro_iou[foreground]"``. With `scores`, there are
            also ``"top2_accuracy"``, ``"top3_accuracy"`` and so on.
        confidence : float
            The level of the interval.
        over : {"episodes", "samples", "subjects", "classes"}, optional
            As in `episode_accuracy`.

        Returns
        -------
        Estimate

        Raises
        ------
        ValueError
            If the metric is unknown, or does not apply to this run.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_queries([0] * 50 + [1] * 50, [0] * 60 + [1] * 40)
        >>> print(agg.estimate("macro_f1"))
        89.90%, 81.32% to 94.79% (95% CI over 100 samples)
        """
        from episodic_cm.stats.inference.estimating import estimate_of

        run = self._run
        return estimate_of(run, metric_for(metric, run), over, confidence)

    def episodes_for(self, half_width: float, confidence: float = 0.95) -> int:
        """Return how many episodes in all give `episode_accuracy` such a ±.

        The run so far is the pilot. For a fixed test set the answer is a number of
        samples, which come from as many more subjects, if it has subjects.

        Parameters
        ----------
        half_width : float
            The ± to reach, as a fraction: 0.005 is half a point.
        confidence : float
            The level of the interval.

        Returns
        -------
        int

        Raises
        ------
        ValueError
            If the pilot is too short or too even to show a spread.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episodes([[0, 1]] * 4, [0, 1], [[0, 1], [0, 0], [0, 1], [0, 1]])
        >>> agg.episodes_for(half_width=0.02)
        601
        """
        from episodic_cm.stats.comparing.planning import draws_for_half_width

        return draws_for_half_width(self._run, half_width, confidence)

    def episodes(self) -> pd.DataFrame:
        """Return the episodes, in the order in which they were added.

        Returns
        -------
        DataFrame
            ``episode_id``, ``way``, ``queries``, ``correct``, ``accuracy``,
            ``classes`` (the class list) and ``repeat``, which marks exact copies of
            earlier ones. With support ids, ``support`` is their number. Each of the
            `values` follows, as the episode's own number or its queries' mean.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episodes([[7, 3], [3, 9]], gt=[0, 1], pred=[[0, 1], [0, 0]])
        >>> agg.episodes()[["classes", "queries", "accuracy"]]
          classes  queries  accuracy
        0  [7, 3]        2       1.0
        1  [3, 9]        2       0.5
        """
        from episodic_cm.stats import frames

        run = self._run
        return frames.episode_table(run).join(frames.values_of_episodes(run))

    def queries(self) -> pd.DataFrame:
        """Return all that the run keeps of each query.

        The rows are not in the order of adding, so join them to your own by ``sample``.

        Returns
        -------
        DataFrame
            ``episode`` (its position in the run), ``sample`` if there are query ids,
            and the class ids ``true`` and ``pred``. With `scores`, ``p_pred`` and
            ``p_true`` are the probabilities of those two, ``rank`` is the true class's
            from 1, and ``log_loss`` and ``brier_score`` are the query's losses. Each of
            the `values` follows that was given for each query.

        Raises
        ------
        ValueError
            If the run keeps only the counts of its queries.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(values={"loss": "min"})
        >>> agg.add_episode([7, 3], [0, 1], [0, 0], values={"loss": [0.2, 1.5]})
        >>> agg.queries()
           episode  true  pred  loss
        0        0     7     7   0.2
        1        0     3     7   1.5
        """
        from episodic_cm.stats import frames

        return frames.query_table(self._run)

    def per_sample(self) -> pd.DataFrame:
        """Return what happened to each sample, those that were wrong most often first.

        They may be mislabelled, or just hard. Samples with equal counts come in the
        order of their ids, as do all mistakes on a test set that asks each sample once.
        This needs `query_ids`.

        With `scores`, there is also ``p_true``, the mean probability that the sample's
        own class got. The lowest then comes first, which finds far more wrong labels.

        Returns
        -------
        DataFrame
            Indexed by id: ``class_id``, ``name``, ``queries``, ``errors``,
            ``error_rate``, ``taken_for`` (its commonest wrong class id, or None),
            ``supports``, and ``support_effect``, the change in its class's recall
            while it was a support. That last is noisy above one shot.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], [0, 0, 1], [0, 1, 1], query_ids=[70, 71, 30])
        >>> agg.per_sample()[["class_id", "errors", "taken_for"]]
            class_id  errors taken_for
        id
        71         7       1         3
        30         3       0      None
        70         7       0      None
        """
        from episodic_cm.stats.samples import mistakes

        return mistakes.per_sample(self._run)

    def per_subject(self) -> pd.DataFrame:
        """Return how the queries of each of the `subjects` fared, the weakest first.

        Returns
        -------
        DataFrame
            Indexed by subject: ``queries``, ``errors``, ``accuracy``, and the
            ``macro_f1`` over the classes of which that subject had queries.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(subjects=["p1", "p1", "p2"])
        >>> agg.add_queries([0, 1, 1], [0, 0, 1], query_ids=[0, 1, 2])
        >>> agg.per_subject()[["queries", "accuracy"]]
                 queries  accuracy
        subject
        p1             2       0.5
        p2             1       1.0
        """
        from episodic_cm.stats.samples import mistakes

        return mistakes.per_subject(self._run)

    def mistakes(self, true: Id | None = None, pred: Id | None = None) -> pd.DataFrame:
        """Return the wrong queries, with the supports that they were compared to.

        Parameters
        ----------
        true, pred : class id or name, optional
            Keep only the mistakes with this true class, or this answer, or both.
            `pred` may be the run's `no_answer`.

        Returns
        -------
        DataFrame
            A row for each wrong query: ``episode`` (its position in the run),
            ``sample``, the class ids ``true`` and ``pred``, and ``true_support`` and
            ``pred_support``, the ids of those classes' supports if they are known.
            With `scores`, ``p_pred`` and ``p_true`` are the two classes' probabilities.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], [0, 0, 1], [0, 1, 1], query_ids=[70, 71, 30])
        >>> agg.mistakes(true=7)[["sample", "true", "pred"]]
           sample  true  pred
        0      71     7     3
        """
        from episodic_cm.stats.samples import mistakes

        return mistakes.mistakes(self._run, true, pred)

    def plot_samples(
        self,
        show: Callable[[Any], object],
        k: int = 12,
        *,
        true: Id | None = None,
        pred: Id | None = None,
        width: float | None = None,
    ) -> Array:
        """Draw the samples behind the errors.

        Parameters
        ----------
        show : callable
            Takes a sample id, and returns its image (an array, a PIL image, a tensor
            with channels first, or a `pathlib.Path`), or a str to show as text.
        k : int
            The most samples to show. Those that were never wrong are left out.
        true, pred : class id or name, optional
            With neither, show the first samples of `per_sample`: those that were wrong
            most often or, with `scores`, the most suspect.
            With one, show those of that row or column. With both, show
            each beside the supports of `pred` that drew it most often.
        width : float, optional
            The width of the whole figure, in inches.

        Returns
        -------
        ndarray of Axes
            One for each sample; for a cell with supports, a row for each sample.
            Save the figure with ``axes.flat[0].figure.savefig(path)``.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([3, 4], gt=[0], pred=[1], query_ids=[61])
        >>> axes = agg.plot_samples(ecm.datasets.omniglot_image)
        """
        from episodic_cm.plots import gallery

        return gallery.draw(self._run, show, k, true, pred, width)

    def plot_calibration(
        self, *, width: float | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the reliability diagram, which shows if the probabilities hold.

        The queries are put into 15 bins by the probability of their answer. Each bin's
        accuracy is drawn against its mean probability. Under the diagonal, the model
        is overconfident. This needs `scores`.

        Parameters
        ----------
        width : float, optional
            The width of the whole figure in inches, such as a paper's column.
        ax : Axes, optional
            Draw here, instead of in a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(scores="logits")
        >>> for episode in ecm.datasets.omniglot_episodes(100, with_scores=True):
        ...     agg.add_episode(*episode)
        >>> ax = agg.plot_calibration(width=3.3)
        """
        from episodic_cm.plots import reliability

        return reliability.draw(self._run, width, ax)

    def group_rates(self) -> pd.DataFrame:
        """Return how alike the classes of two groups look, as a pooled pair rate.

        This is not a share of a group's queries, and its rows do not sum to anything.
        For that, see ``recall`` and ``to_other_groups`` in `per_group`.

        Returns
        -------
        DataFrame
            Row g, column h: how often a query of group g was taken for one given
            wrong class of group h, when that class was on offer.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator(2, class_groups=["base", "novel"])
        >>> agg.add_episode([0, 1], gt=[0, 1, 1], pred=[0, 0, 1])
        >>> float(agg.group_rates().loc["novel", "base"])
        0.5
        """
        from episodic_cm.stats import frames

        return frames.group_rates(self._run)

    def select(self, mask: ArrayLike) -> EpisodeAggregator:
        """Return a new aggregator with some of the episodes.

        Parameters
        ----------
        mask : array-like of bool
            One for each row of `episodes`, such as ``agg.episodes()["way"] == 5``.

        Returns
        -------
        EpisodeAggregator

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episodes([[7, 3], [3, 9]], gt=[0, 1], pred=[[0, 1], [0, 0]])
        >>> agg.select(agg.episodes()["accuracy"] < 1)
        <EpisodeAggregator: 2 classes, 1 episode>
        """
        run = self._run
        return self._like(run.take(np.flatnonzero(as_mask(mask, len(run.episodes)))))

    def to_matrix(self) -> ConfusionMatrix:
        """Return the counts and classes, without the episodes.

        Its heatmaps still show the pairs of classes that never met in grey.

        Returns
        -------
        ConfusionMatrix

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], gt=[0, 0, 1], pred=[0, 1, 1])
        >>> agg.to_matrix()
        <ConfusionMatrix: 2 classes, 3 queries>
        """
        return from_run(ConfusionMatrix, self._run.as_matrix())

    def save(self, path: PathLike) -> None:
        """Write the whole run, atomically, for `load` to read.

        Parameters
        ----------
        path : str or path
            Must end in ``.npz``.

        Examples
        --------
        >>> agg = ecm.EpisodeAggregator()
        >>> agg.add_episode([7, 3], gt=[0, 0, 1], pred=[0, 1, 1])
        >>> agg.save("run.npz")
        """
        run_file.save_run(self._run, path)

    def __repr__(self) -> str:
        size = counted(self.num_episodes, "episode")
        if self._store.kind is Kind.TEST_SET:
            size = counted(int(self._run.true_totals.sum()), "query")
        return f"<EpisodeAggregator: {counted(len(self._classes), 'class')}, {size}>"

    def _start_from(self, run: Run) -> None:
        self._store, self._accuracy = Store(run), RunningAccuracy()

    @property
    def _run(self) -> Run:
        return self._store.run()

    @property
    def _classes(self) -> Classes:
        classes = self._store.classes
        return classes if classes.declared else self._run.classes

    @property
    def _order_is_fixed(self) -> bool:
        return self._store.classes.declared

    def _set_classes(self, classes: Classes) -> None:
        self._store.classes = classes


def add_drawn(
    agg: EpisodeAggregator,
    episode: Episode,
    pred: object,
    label_space: LabelSpace,
    values: Values | None = None,
) -> None:
    """Add an episode of ours or a batch of them, whoever drew it."""
    classes = class_lists_of(episode) if is_batch(episode) else episode.classes
    gt, labels = episode.gt, episode.support_labels
    if label_space == "global":
        gt, labels = as_class_ids(gt, classes), as_class_ids(labels, classes)
    options: dict[str, Any] = {
        "label_space": label_space,
        "query_ids": episode.query_ids,
        "support_ids": episode.support_ids,
        "support_labels": labels,
        "values": values,
    }
    if is_batch(episode):
        agg.add_episodes(classes, gt, pred, episode_ids=episode.id, **options)
    else:
        agg.add_episode(classes, gt, pred, episode_id=episode.id, **options)


def tested_runs(aggregators: Iterable[object], name: str) -> list[Run]:
    """Return the runs of some aggregators, each of which must have episodes."""
    if not isinstance(aggregators, Iterable) or isinstance(aggregators, str | Mapping):
        raise TypeError(f"{name} must be a list of aggregators")
    runs = []
    for agg in aggregators:
        if not isinstance(agg, EpisodeAggregator):
            raise TypeError(
                f"{name} is a {type(agg).__name__} or holds one, but a table or "
                "compare needs episodes; save() runs, and read them with load()"
            )
        runs.append(run_of(agg))
    if not runs or not all(len(run.episodes) for run in runs):
        raise ValueError(f"{name} has no episodes, or holds a run without any")
    return runs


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

    Examples
    --------
    >>> agg = ecm.EpisodeAggregator()
    >>> agg.add_episode([7, 3], gt=[0, 0, 1], pred=[0, 1, 1])
    >>> agg.save("run.npz")
    >>> ecm.load("run.npz") == agg
    True
    """
    return from_run(EpisodeAggregator, run_file.load_run(path))


def from_predictions(
    frame: pd.DataFrame,
    *,
    episode: Hashable | list[Hashable],
    true: Hashable,
    pred: Hashable,
    offered: Hashable | ArrayLike = None,
    sample: Hashable = None,
    **options: Any,
) -> EpisodeAggregator:
    """Make an aggregator from a table with a row for each query.

    Parameters
    ----------
    frame : DataFrame
        Its rows may be in any order.
    episode : column name, list of them, or None
        What tells the episodes apart. With None, the table is one test set, as from
        `add_queries`, and a sample that comes again is another try.
    true, pred : column name
        Class ids, not local labels.
    offered : column name or list of ids, optional
        The column with each episode's class list, or the one list of them all.
        Without it, an episode offered the classes that have queries in it, and a test
        set those and the declared ones.
    sample : column name, optional
        The id of each query's sample, as for `query_ids`.
    **options
        Those of `EpisodeAggregator`, such as `class_names` and `metadata`. `subjects`
        may also name a column, and each name in `values` is one. With `no_answer`, a
        blank prediction is one.

    Returns
    -------
    EpisodeAggregator

    Raises
    ------
    ValueError
        If a column is unknown or has missing values, a label was not on offer, or a
        sample has two answers in one episode.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"task": [0, 0, 1], "y": list("aba"), "guess": list("abc")})
    >>> columns = {"episode": "task", "true": "y", "pred": "guess"}
    >>> ecm.from_predictions(rows, offered=["a", "b", "c"], **columns)
    <EpisodeAggregator: 3 classes, 2 episodes>
    """
    if not is_pandas(frame, "DataFrame"):
        raise TypeError(f"frame must be a DataFrame, not a {type(frame).__name__}")
    if options.get("scores") is not None:
        raise ValueError(
            "from_predictions reads one answer for each query, so it takes no scores=; "
            "pass the scores to add_queries, or to add_episode"
        )
    options["subjects"] = subjects_in(frame, options.get("subjects"), sample)
    empty = EpisodeAggregator(**options)._run
    run = read_predictions(frame, episode, true, pred, offered, sample, empty)
    return from_run(EpisodeAggregator, run)
