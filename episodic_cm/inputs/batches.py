"""Read the arguments of `add_episode`, `add_episodes` and `add` into one `Batch`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any

import numpy as np

from episodic_cm.core import Array, Id, LocalLabels, OfferIndices
from episodic_cm.core.classes import check_no_answer
from episodic_cm.core.episodes import Batch, Samples
from episodic_cm.core.limits import check_way
from episodic_cm.inputs.arrays import (
    as_array,
    as_id,
    as_ids,
    copy_if_in_range,
    is_pandas,
)
from episodic_cm.inputs.class_lists import id_list
from episodic_cm.inputs.devices import SmallCall, is_large_on_device, shrunk
from episodic_cm.inputs.labels import (
    FEWEST_MASK_QUERIES,
    MOST_MASK_CLASSES,
    Rules,
    count_mask,
    labels_of_ids,
    local_labels,
    read_cells,
)
from episodic_cm.inputs.no_answers import as_answers
from episodic_cm.inputs.scores import columns_of, in_class_order
from episodic_cm.inputs.shapes import (
    as_query_ids,
    query_shapes,
    refuse_collated,
    refuse_shuffled_rows,
)

SEARCH_MARK = "search-"


@dataclass(slots=True)
class SampleArguments:
    """The arguments on samples, each of which may be None."""

    query_ids: Any
    support_ids: Any
    support_labels: Any

    def flattened(self, episodes: Array | slice) -> "SampleArguments":
        """Return the arrays of some episodes of a batch, end to end."""
        arrays = self.query_ids, self.support_ids, self.support_labels
        return SampleArguments(
            *(a if a is None else a[episodes].ravel() for a in arrays)
        )


def sample_arguments(
    query_ids: object, support_ids: object, support_labels: object
) -> SampleArguments | None:
    """Return the arguments on samples, or None if the caller gave none."""
    if query_ids is None and support_ids is None and support_labels is None:
        return None
    return SampleArguments(query_ids, support_ids, support_labels)


def read_episode(
    episode_classes: object,
    gt: Any,
    pred: Any,
    episode_id: Id | None,
    samples: SampleArguments | None,
    rules: Rules,
    weights: Array | None = None,
) -> Batch | None:
    """Return one episode as a batch, or None if all its queries are ignored.

    `weights` says how many queries each label stands for, if a device counted them.
    """
    classes = id_list(episode_classes, "episode_classes", check_way)
    if is_large_on_device(pred):
        # After a fault, the whole tensors are read below, and give the error.
        with suppress(TypeError, ValueError):
            if small := _shrunk(gt, pred, np.array(classes), samples, rules):
                return read_episode(
                    classes,
                    small.gt,
                    small.pred,
                    episode_id,
                    samples,
                    rules,
                    small.weights,
                )
    if episode_id is not None:
        episode_id = as_id(episode_id, "episode_id")
    if samples:
        refuse_shuffled_rows(gt=gt, pred=pred, query_ids=samples.query_ids)
        refuse_shuffled_rows(
            support_ids=samples.support_ids, support_labels=samples.support_labels
        )
    elif hasattr(pred, "iloc"):
        refuse_shuffled_rows(gt=gt, pred=pred)
    if hasattr(pred, "columns"):
        pred = in_class_order(pred, classes, rules.name_of, rules.label_space, "pred")
    gt, pred = as_array(gt, "gt"), as_answers(pred, rules.no_answer, "pred")
    if gt.ndim != 1 or gt.shape != pred.shape or not gt.size:
        gt, pred = query_shapes(gt, pred, (), len(classes))
    if samples:
        _convert_samples(samples, gt.shape)
    batch = _batch([episode_id], classes, gt, pred, weights, samples, rules)
    return batch if len(batch.cells) else None


def read_batch(
    episode_classes: object,
    gt: Any,
    pred: Any,
    episode_ids: object,
    samples: SampleArguments | None,
    rules: Rules,
    weights: Array | None = None,
) -> Batch | None:
    """Return the episodes of a meta-batch that have a query that counts, if any."""
    if is_large_on_device(pred):
        # After a fault, the whole tensors are read below, and give the error.
        with suppress(TypeError, ValueError):
            lists = _class_lists(episode_classes)
            if small := _shrunk(gt, pred, lists, samples, rules):
                # A tensor is not copied twice. Other forms have further checks.
                own = lists if hasattr(episode_classes, "is_cpu") else episode_classes
                return read_batch(
                    own,
                    small.gt,
                    small.pred,
                    episode_ids,
                    samples,
                    rules,
                    small.weights,
                )
    given = {"episode_classes": episode_classes, "gt": gt, "pred": pred}
    if samples:
        given |= {field.name: getattr(samples, field.name) for field in fields(samples)}
    _refuse_shuffled_batch(given, episode_ids)
    answers = as_answers(pred, rules.no_answer, "pred")
    count = len(answers) if answers.ndim > 1 else None
    refuse_collated(episode_classes, count, "episode_classes")
    refuse_collated(gt, count, "gt")
    classes = _class_lists(episode_classes)
    count, way = classes.shape
    ids = _episode_ids(episode_ids, count)
    gt, answers = query_shapes(as_array(gt, "gt"), answers, (count,), way)
    if isinstance(pred, list | tuple) and any(map(columns_of, pred)):
        answers = np.array(
            [
                in_class_order(table, offered, rules.name_of, rules.label_space, "pred")
                for table, offered in zip(pred, classes.tolist(), strict=True)
            ]
        )
    if gt.ndim == 1:
        gt = np.tile(gt, (count, 1))
    if samples:
        _convert_samples(samples, gt.shape)

    episodes: Array | slice = slice(None)
    if rules.ignore_index is not None:
        kept = (gt != rules.ignore_index).any(axis=1)
        if not kept.any():
            return None
        if not kept.all():
            ids, episodes = list(compress(ids, kept)), kept
            classes, gt, answers = classes[kept], gt[kept], answers[kept]
    samples = samples and samples.flattened(episodes)
    answers = answers.reshape(-1, *answers.shape[2:])
    weights = None if weights is None else weights[episodes].ravel()
    offered = classes.ravel().tolist()
    return _batch(ids, offered, gt.ravel(), answers, weights, samples, rules)


def _shrunk(
    gt: Any, pred: Any, class_ids: Array, samples: SampleArguments | None, rules: Rules
) -> SmallCall | None:
    has_query_ids = samples is not None and samples.query_ids is not None
    return shrunk(gt, pred, class_ids, rules, has_query_ids=has_query_ids)


def _refuse_shuffled_batch(given: dict[str, Any], episode_ids: object) -> None:
    """Check the pandas objects among the arguments of a meta-batch."""
    tables = {name: v for name, v in given.items() if is_pandas(v, "DataFrame")}
    refuse_shuffled_rows(**tables, episode_ids=episode_ids)  # their rows are episodes
    for names in ("gt", "pred", "query_ids"), ("support_ids", "support_labels"):
        lists = {
            name: value
            for name in names
            if isinstance(value := given.get(name), list | tuple)
            and value
            and hasattr(value[0], "iloc")
        }
        shared = {
            name: given[name] for name in names if is_pandas(given.get(name), "Series")
        }
        for own in zip(*lists.values(), strict=False):
            refuse_shuffled_rows(**shared, **dict(zip(lists, own, strict=True)))


def _batch(
    ids: list[Id | None],
    classes: list[Id],
    gt: Array,
    pred: Array,
    weights: Array | None,
    samples: SampleArguments | None,
    rules: Rules,
) -> Batch:
    """Check B episodes of one size, whose arguments stand end to end.

    `classes` has B * way ids, `gt` and any `weights` have shape (B * Q,), and `pred`
    that or (B * Q, way).
    """
    count = len(ids)
    sizes, way = [len(gt) // count] * count, len(classes) // count
    if rules.no_answer is not None:
        check_no_answer(rules.no_answer, classes)
        if rules.label_space == "local" and rules.no_answer in range(way):
            raise ValueError(
                f"no_answer={rules.no_answer} is also a label of this {way}-way "
                "episode; choose a value that is none, such as -1"
            )
    is_mask = sizes[0] >= FEWEST_MASK_QUERIES and way <= MOST_MASK_CLASSES
    if is_mask and pred.ndim == 1 and not samples and weights is None:
        return _masks(ids, classes, gt, pred, rules)
    query_ids = samples.query_ids if samples else None
    if rules.ignore_index is not None:
        by_query = pred, weights, query_ids
        sizes, gt, pred, weights, query_ids = _not_ignored(count, rules, gt, *by_query)
    true, cells = read_cells(gt, pred, classes, sizes, rules)
    batch = Batch(ids, classes, sizes, cells, weights)
    if query_ids is not None:
        batch.queries = Samples(query_ids, _offers(true, sizes, way), sizes)
    if samples and samples.support_ids is not None:
        batch.supports = _supports(samples, classes, count, rules)
    return batch


def _masks(
    ids: list[Id | None], classes: list[Id], gt: Array, pred: Array, rules: Rules
) -> Batch:
    """Return a batch with one item for each cell that has queries."""
    count = len(ids)
    lists = np.array(classes, object).reshape(count, -1).tolist()
    masks = zip(gt.reshape(count, -1), pred.reshape(count, -1), lists, strict=True)
    tables = np.array([count_mask(true, said, on, rules) for true, said, on in masks])
    episode, cells = tables.nonzero()
    sizes = np.bincount(episode).tolist()
    return Batch(ids, classes, sizes, cells.copy(), tables[episode, cells])


def _supports(
    samples: SampleArguments, classes: list[Id], count: int, rules: Rules
) -> Samples:
    ids, labels = samples.support_ids, samples.support_labels
    sizes, way = [len(ids) // count] * count, len(classes) // count
    if rules.ignore_index is not None:
        sizes, labels, ids = _not_ignored(count, rules, labels, ids)
    if rules.label_space == "global":
        [labels] = labels_of_ids({"support_labels": labels}, classes, sizes)
    # A copy, since the caller may reuse the array before the batch is counted.
    local = copy_if_in_range(labels, way)
    if local is None:
        local = local_labels(labels, way, "support_labels").copy()
    return Samples(ids, _offers(local, sizes, way), sizes)


def _not_ignored(count: int, rules: Rules, labels: Array, *others: Any) -> list[Any]:
    """Return how many labels of each episode count, and the arrays without the rest."""
    keep = labels != rules.ignore_index
    sizes = [np.count_nonzero(row) for row in keep.reshape(count, len(keep) // count)]
    return [sizes, *(None if a is None else a[keep] for a in (labels, *others))]


def _offers(labels: LocalLabels, sizes: Sequence[int], way: int) -> OfferIndices:
    """Return the place of each local label's class in the lists of a batch."""
    if len(sizes) == 1:
        return labels
    offers: Array = labels.astype(int) + np.repeat(np.arange(len(sizes)) * way, sizes)
    return offers


def _convert_samples(given: SampleArguments, shape: tuple[int, ...]) -> None:
    """Replace the arguments by arrays, for queries of shape (Q,) or (B, Q)."""
    batch = shape[:-1]
    if batch:
        for field in fields(given):
            refuse_collated(getattr(given, field.name), batch[0], field.name)
    given.query_ids = as_query_ids(given.query_ids, shape)
    if given.support_ids is None and given.support_labels is None:
        return
    if given.support_ids is None or given.support_labels is None:
        raise ValueError(
            "support_ids and support_labels come together: the id and the label of "
            "each sample in the support set"
        )
    ids = as_ids(given.support_ids, "support_ids")
    labels = as_array(given.support_labels, "support_labels")
    if batch and labels.ndim == 1:
        labels = np.tile(labels, (*batch, 1))
    if not ids.ndim or ids.shape[:-1] != batch or ids.shape != labels.shape:
        wanted = f"({batch[0]}, S)" if batch else "(S,)"
        raise ValueError(
            f"support_ids and support_labels must share a shape {wanted}, but have "
            f"{ids.shape} and {labels.shape}; give one of each for every sample"
        )
    given.support_ids, given.support_labels = ids, labels


def _class_lists(episode_classes: object) -> Array:
    classes = as_ids(episode_classes, "episode_classes")
    if classes.ndim != 2 or not classes.size:
        raise ValueError(
            f"episode_classes must have shape (B, way), not {classes.shape}; "
            "each episode has its own class list, and add_episode takes a single one"
        )
    check_way(classes.shape[1])
    ordered = np.sort(classes)
    if np.count_nonzero(ordered[:, 1:] == ordered[:, :-1]):
        for row, ids in enumerate(classes):
            id_list(ids, f"episode_classes[{row}]")  # raises, naming the id
    return classes


def _episode_ids(episode_ids: object, count: int) -> list[Id | None]:
    if episode_ids is None:
        return [None] * count
    if isinstance(episode_ids, list | tuple):  # may mix integers and strings
        ids = np.array([as_id(i, "each of episode_ids") for i in episode_ids], object)
    else:
        ids = as_ids(episode_ids, "episode_ids")
    if ids.shape != (count,):
        raise ValueError(
            f"episode_ids has shape {ids.shape}; give one id for each of the "
            f"{count} episodes"
        )
    return list(ids.tolist())


def ids_of(episode: Any) -> list[str]:
    """Return the id of an episode, or the ids of a batch."""
    if not all(hasattr(episode, field) for field in ("id", "classes", "query_ids")):
        raise TypeError(
            f"episode must be an Episode, not a {type(episode).__name__}; "
            "add_episode takes the class list and labels of your own sampler"
        )
    ids = list(episode.id) if is_batch(episode) else [episode.id]
    return [str(episode_id) for episode_id in ids]


def is_batch(episode: Any) -> bool:
    """Tell whether an episode's fields have a batch axis."""
    return isinstance(episode.id, list | tuple)


def class_lists_of(batch: Any) -> Any:
    """Return the classes of a batch, as (B, way)."""
    if isinstance(batch.classes, list):  # a DataLoader transposes lists of strings
        return np.array(batch.classes).T
    return batch.classes


def as_class_ids(labels: Any, classes: Any) -> Array:
    """Return the class ids of the local labels of an episode, or of a batch."""
    return np.take_along_axis(as_ids(classes, "classes"), as_ids(labels, "labels"), -1)
