"""Episodes that have passed the checks on input, and are not counted yet."""

from typing import NamedTuple

from episodic_cm.core.types import Array, Id


class Batch(NamedTuple):
    """The episodes of one call, all of one way."""

    ids: list[Id | None]
    classes: Array  # (B, way) class ids
    sizes: list[int]  # the queries of each episode, at least one
    codes: Array  # true * way + pred of each query, end to end
