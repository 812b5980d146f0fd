"""An `Episode` of ours, as it comes back from the user's loop or a DataLoader."""

from typing import Any

import numpy as np

SEARCH_MARK = "search-"


def ids_of(episode: Any) -> list[str]:
    """Return the id of an episode, or the ids of a batch that a DataLoader made."""
    if not all(hasattr(episode, field) for field in ("id", "classes", "query_ids")):
        raise TypeError(
            f"episode must be an Episode, not a {type(episode).__name__}; "
            "add_episode takes the class list and labels of your own sampler"
        )
    ids = list(episode.id) if is_batch(episode) else [episode.id]
    return [str(episode_id) for episode_id in ids]


def is_batch(episode: Any) -> bool:
    """Tell whether a DataLoader gave an episode's fields a batch axis."""
    return isinstance(episode.id, list | tuple)


def class_lists_of(batch: Any) -> Any:
    """Return the classes of a batch, whose lists of strings came out transposed."""
    return (
        np.array(batch.classes).T if isinstance(batch.classes, list) else batch.classes
    )
