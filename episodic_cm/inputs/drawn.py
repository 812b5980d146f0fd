"""The episodes that a sampler or a search of ours drew, as `add` gets them back."""

from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.inputs.arrays import as_ids

SEARCH_MARK = "search-"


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
