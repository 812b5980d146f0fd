"""114 Omniglot characters. README.md here has the credit and the method."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core import Array
from episodic_cm.inputs.arrays import as_id, as_int
from episodic_cm.inputs.class_lists import declare, id_list

Checkpoint: TypeAlias = Literal["final", "early"]
_SIDE = 105


class Omniglot(NamedTuple):
    """The test classes as one checkpoint sees them. Class ids are 0..113.

    Attributes
    ----------
    embeddings : ndarray of shape (114, 20, 64)
        float32, by class and drawing.
    class_names : dict of int to str
        Such as "Latin o", "Greek ο" and "Korean 07".
    class_groups : dict of int to str
        The alphabet of each class.

    Examples
    --------
    >>> ecm.datasets.load_omniglot().writers[0]
    'Balinese writer 01'
    """

    embeddings: Array
    class_names: dict[int, str]
    class_groups: dict[int, str]

    @property
    def writers(self) -> list[str]:
        """Who drew each sample id, such as "Greek writer 07", for ``subjects=``.

        Within an alphabet, drawing k of every character is by one writer.
        """
        drawings = range(1, self.embeddings.shape[1] + 1)
        groups = self.class_groups.values()
        return [f"{alphabet} writer {k:02}" for alphabet in groups for k in drawings]


def load_omniglot(checkpoint: Checkpoint = "final") -> Omniglot:
    """Return a Conv-4 prototypical network's embeddings of unseen characters.

    Parameters
    ----------
    checkpoint : {"final", "early"}
        After 1,500 or after 500 training steps.

    Returns
    -------
    Omniglot

    Examples
    --------
    >>> data = ecm.datasets.load_omniglot()
    >>> data.class_names[102], data.class_groups[102]
    ('Latin o', 'Latin')
    """
    if checkpoint not in ("final", "early"):
        raise ValueError(f"checkpoint must be 'final' or 'early', not {checkpoint!r}")
    path = files("episodic_cm.datasets") / "omniglot.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return Omniglot(
            arrays[checkpoint].astype(np.float32),
            dict(enumerate(arrays["names"].tolist())),
            dict(enumerate(arrays["alphabets"].tolist())),
        )


def omniglot_image(sample_id: int) -> Array:
    """Return one of the 2,280 drawings, for `plot_samples` or any other use.

    Parameters
    ----------
    sample_id : int
        20 × class id + drawing, the order of ``embeddings.reshape(-1, 64)``.

    Returns
    -------
    ndarray of shape (105, 105)
        uint8, with black ink (0) on white (255).

    Examples
    --------
    >>> ecm.datasets.omniglot_image(20 * 102).shape
    (105, 105)
    """
    drawings = _packed_drawings()
    if as_int(as_id(sample_id, "sample_id"), "sample_id", minimum=0) >= len(drawings):
        raise ValueError(f"sample_id must be under {len(drawings)}, not {sample_id}")
    ink = np.unpackbits(drawings[int(sample_id)], axis=1, count=_SIDE)
    return (1 - ink) * np.uint8(255)


@cache
def _packed_drawings() -> Array:
    path = files("episodic_cm.datasets") / "omniglot_drawings.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return np.asarray(arrays["ink"])


def omniglot_episodes(
    num_episodes: int = 600,
    *,
    way: int = 5,
    shot: int = 1,
    queries: int = 15,
    classes: Iterable[int] | None = None,
    checkpoint: Checkpoint = "final",
    seed: int = 0,
    with_ids: bool = False,
    with_scores: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Run a meta-test loop that gives each query its nearest prototype.

    Parameters
    ----------
    num_episodes, way, shot, queries : int
        The protocol. `shot` and `queries` are for each class, which has 20 drawings.
    classes : list of int, optional
        The ids to draw from; all 114 by default.
    checkpoint : {"final", "early"}
        The model.
    seed : int
        One seed gives both checkpoints the same episodes.
    with_ids : bool
        Add a fourth item: a dict of ``query_ids``, ``support_ids`` and
        ``support_labels``, to pass on with ``**``.
    with_scores : bool
        Give the negative squared distances as `pred`, which are logits.

    Returns
    -------
    iterator of (episode_classes, gt, pred)
        The arguments of `EpisodeAggregator.add_episode`.

    Examples
    --------
    >>> classes, gt, pred = next(ecm.datasets.omniglot_episodes(way=3, queries=2))
    >>> gt
    array([0, 0, 1, 1, 2, 2])
    """
    embeddings = load_omniglot(checkpoint).embeddings
    size, drawings, _ = embeddings.shape
    wanted = id_list(range(size) if classes is None else classes, "classes")
    pool = declare(size).positions(wanted, "classes")
    as_int(num_episodes, "num_episodes", minimum=0)
    if as_int(way, "way", minimum=1) > len(pool):
        raise ValueError(f"way is {way}, but there are only {len(pool)} classes")
    needed = as_int(shot, "shot", minimum=1) + as_int(queries, "queries", minimum=1)
    if needed > drawings:
        raise ValueError(
            f"shot + queries is {needed}, but a class has {drawings} drawings"
        )
    rng = np.random.default_rng(seed)

    def draw() -> tuple[Any, ...]:
        episode_classes = rng.choice(pool, way, replace=False)
        chosen = rng.random((way, drawings)).argsort()[:, : shot + queries]
        features = embeddings[episode_classes[:, None], chosen]
        prototypes = features[:, :shot].mean(axis=1)
        offsets = features[:, shot:].reshape(way * queries, 1, -1) - prototypes
        scores = -np.square(offsets).sum(axis=2)
        pred = scores if with_scores else scores.argmax(axis=1)
        episode = episode_classes, np.repeat(np.arange(way), queries), pred
        if not with_ids:
            return episode
        ids = drawings * episode_classes[:, None] + chosen
        return *episode, {
            "query_ids": ids[:, shot:].ravel(),
            "support_ids": ids[:, :shot].ravel(),
            "support_labels": np.repeat(np.arange(way), shot),
        }

    return (draw() for _ in range(num_episodes))
