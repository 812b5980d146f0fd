"""Random numbers and shuffles that depend on a seed and an episode's number alone.

They come from a hash. So episodes can be drawn in any order and process, and no release
of numpy can change them.
"""

import hashlib

import numpy as np

from episodic_cm.core import Array

LONGEST_ROW = 200  # for `shuffled_rows`, whose time grows with the square of it


def random_numbers(seed: int, purpose: str, number: int, count: int) -> Array:
    """Return so many 64-bit numbers for one purpose in one episode."""
    return np.frombuffer(_random_bytes(seed, purpose, number, count), "<u8")


def random_rows(seed: int, purpose: str, numbers: range, count: int) -> Array:
    """Return the `random_numbers` of some episodes, as a row for each."""
    rows = [_random_bytes(seed, purpose, number, count) for number in numbers]
    return np.frombuffer(b"".join(rows), "<u8").reshape(-1, count)


def _random_bytes(seed: int, purpose: str, number: int, count: int) -> bytes:
    return hashlib.shake_128(f"{purpose} {seed} {number}".encode()).digest(8 * count)


def shuffled(start: int, stop: int, numbers: list[int]) -> list[int]:
    """Return the start of a Fisher-Yates shuffle of a range, without making it."""
    moved: dict[int, int] = {}
    chosen, now_at = [], moved.get
    for step, number in enumerate(numbers, start):
        place = step + number % (stop - step)
        chosen.append(now_at(place, place))
        moved[place] = now_at(step, step)
    return chosen


def shuffled_rows(sizes: Array, numbers: Array) -> Array:
    """Return ``shuffled(0, size, row)`` for each size and row of numbers.

    `sizes` has shape (rows,) or (1,), and `numbers` and the result (rows, picks).
    """
    steps = np.arange(numbers.shape[1])[:, None]
    offsets = numbers.T % (sizes - steps).astype(np.uint64)
    places = steps + offsets.astype(np.int64, order="C")
    # Undo the swaps, the last first, to find where each chosen item began.
    for step in reversed(range(len(places) - 1)):
        later = places[step + 1 :]
        later[later == places[step]] = step
    return np.ascontiguousarray(places.T)
