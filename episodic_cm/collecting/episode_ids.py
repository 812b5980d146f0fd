"""An id names one episode, which counts once however often it is given."""

import numpy as np

from episodic_cm.core.episodes import Episodes
from episodic_cm.core.fingerprints import result_fingerprints
from episodic_cm.core.types import Id


def positions_by_id(episodes: Episodes, offset: int = 0) -> dict[Id, int]:
    """Return where each id first stands, counting from `offset`."""
    backwards = np.flatnonzero(episodes.has_id)[::-1]
    ids, positions = episodes.ids[backwards].tolist(), (backwards + offset).tolist()
    return dict(zip(ids, positions, strict=True))


def without_repeated_ids(episodes: Episodes) -> Episodes:
    """Keep the first episode of each id, and refuse an id whose episodes differ."""
    first_of = positions_by_id(episodes)
    if len(first_of) == np.count_nonzero(episodes.has_id):
        return episodes
    repeats = {
        position: first
        for position, episode_id in enumerate(episodes.ids)
        if (first := first_of.get(episode_id, position)) != position
    }
    later, firsts = np.array(list(repeats.items())).T
    check_same(episodes.take(firsts), episodes.take(later))
    return episodes.take(np.delete(np.arange(len(episodes)), later))


def check_same(recorded: Episodes, again: Episodes) -> None:
    """Refuse episodes that come again under their ids, but with other content."""
    differs = result_fingerprints(recorded) != result_fingerprints(again)
    if differs.any():
        raise ValueError(
            f"episode_id {again.ids[differs][0]!r} was already recorded with other "
            "classes or counts, or other samples; an id must name one episode of one "
            "model, across all processes"
        )
