"""Read the ids of the queries and the supports."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from episodic_cm.core.arrivals import Samples
from episodic_cm.core.types import Array, Id
from episodic_cm.inputs.arrays import INT64, as_array, as_ids
from episodic_cm.inputs.labels import check_range, local_labels
from episodic_cm.inputs.shapes import refuse_collated

# query_ids, support_ids and support_labels, each of which may be None.
SampleArguments: TypeAlias = tuple[Any, Any, Any]
_LABELS = "support_labels"


def read_samples(
    arguments: SampleArguments,
    classes: Sequence[Id],
    true: Array,
    keep: Array | None,
    label_space: str,
    ignore_index: int | None,
) -> Samples:
    """Check the samples of one episode.

    `true` holds the local labels of the queries that count, which `keep` marks among
    all that were given.
    """
    query_ids, support_ids, support_labels = arguments
    if query_ids is not None:
        query_ids = as_ids(query_ids, "query_ids")
        if query_ids.shape != (shape := true.shape if keep is None else keep.shape):
            raise ValueError(
                f"query_ids has shape {query_ids.shape}, but the queries have {shape}; "
                "give one id for each query"
            )
        if keep is not None:
            query_ids = query_ids[keep]
    if support_ids is None and support_labels is None:
        return query_ids, true, None, None
    if support_ids is None or support_labels is None:
        raise ValueError(
            "support_ids and support_labels come together: the id and the label of "
            "each sample in the support set"
        )
    ids, labels = as_ids(support_ids, "support_ids"), as_array(support_labels, _LABELS)
    if ids.ndim != 1 or ids.shape != labels.shape:
        raise ValueError(
            f"support_ids and support_labels must share a shape (S,), but have "
            f"{ids.shape} and {labels.shape}; give one of each for every sample"
        )
    if ignore_index is not None:
        ids, labels = ids[labels != ignore_index], labels[labels != ignore_index]
    if label_space != "local" or labels.dtype is not INT64:
        [labels] = local_labels(
            {_LABELS: labels}, [classes], [len(labels)], label_space
        )
    check_range(labels, len(classes), _LABELS)
    return query_ids, true, ids, labels.astype(INT64)


def by_episode(arguments: SampleArguments, count: int) -> list[SampleArguments]:
    """Split the arguments of a meta-batch into those of its episodes."""
    columns: list[Any] = []
    for values, name in zip(
        arguments, ("query_ids", "support_ids", _LABELS), strict=True
    ):
        if values is None:
            columns.append([None] * count)
            continue
        refuse_collated(values, count, name)
        array = as_array(values, name)
        if array.ndim == 1 and name == _LABELS:
            array = np.broadcast_to(array, (count, len(array)))
        if array.ndim != 2 or len(array) != count:
            raise ValueError(
                f"{name} must have a row for each of the {count} episodes, but has "
                f"shape {array.shape}; only support_labels may be shared"
            )
        columns.append(array)
    return list(zip(*columns, strict=True))
