"""Rows of unequal length, stored end to end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from episodic_cm.core import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Work on this many items at a time, so that temporaries stay small in any run.
CHUNK_SIZE = 150_000

Buffers: TypeAlias = dict[object, Array]


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of items, with a float or a non-negative integer in each of some columns.

    Row r owns the items ``starts[r]:starts[r + 1]``. Integers are stored in the
    narrowest type that fits, and ``ragged[name]`` widens a column, so that arithmetic
    on it cannot wrap around. Nothing ever writes to these arrays.
    """

    starts: Array
    columns: Mapping[str, Array]

    @classmethod
    def from_sizes(cls, sizes: Array, /, **columns: Array) -> Ragged:
        """Cut columns into rows of the given sizes."""
        stored = dict(columns)
        for name, column in columns.items():
            if column.dtype.kind == "f":
                continue
            # Narrowing would turn any other value into a wrong one, without a word.
            if column.dtype.kind not in "biu":
                raise TypeError(f"column {name!r} must be numbers, not {column.dtype}")
            if column.dtype.kind == "i" and column.min(initial=0) < 0:
                raise ValueError(f"column {name!r} must not be negative")
            stored[name] = narrowed(column)
        return cls(starts_of(sizes), stored)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, name: str) -> Array:
        column = self.columns[name]
        return column.astype(float if column.dtype.kind == "f" else np.int64)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Ragged)
            and np.array_equal(self.starts, other.starts)
            and self.columns.keys() == other.columns.keys()
            and all(
                np.array_equal(c, other.columns[n]) for n, c in self.columns.items()
            )
        )

    @property
    def sizes(self) -> Array:
        """The number of items in each row."""
        sizes: Array = self.starts[1:] - self.starts[:-1]
        return sizes

    @property
    def rows(self) -> Array:
        """The row of each item."""
        return self.spread(np.arange(len(self), dtype=np.int64))

    @property
    def places(self) -> Array:
        """The place of each item within its row."""
        places: Array = np.arange(self.starts[-1]) - self.spread(self.starts[:-1])
        return places

    def spread(self, row_values: Array) -> Array:
        """Give each item the value of its row."""
        return np.repeat(row_values, self.sizes)

    def sum(self, item_values: Array) -> Array:
        """Add up a value of each item along each row."""
        filled = self.sizes > 0  # reduceat gives an empty row the next row's item
        sums = np.zeros(len(self), item_values.dtype)
        sums[filled] = np.add.reduceat(item_values, self.starts[:-1][filled])
        return sums

    def between(self, start: int, stop: int) -> Ragged:
        """Return a range of rows, in time that does not depend on the others."""
        starts = self.starts[start : stop + 1]
        items = slice(starts[0], starts[-1])
        columns = {name: column[items] for name, column in self.columns.items()}
        return Ragged(starts - starts[0], columns)

    def take(self, rows: Array) -> Ragged:
        """Return the rows of the given numbers, in that order."""
        sizes = self.starts[rows + 1] - self.starts[rows]
        items = ranges(self.starts[rows], sizes)
        columns = {name: column[items] for name, column in self.columns.items()}
        return Ragged(starts_of(sizes), columns)

    def only(self, keep: Array) -> Ragged:
        """Return the rows that a mask keeps, with no index for each of their items."""
        items = self.spread(keep)
        columns = {name: column[items] for name, column in self.columns.items()}
        return Ragged(starts_of(self.sizes[keep]), columns)

    def where(self, keep: Array) -> Ragged:
        """Return all rows, with only the items that a mask keeps."""
        items = np.flatnonzero(keep)
        columns = {name: column[items] for name, column in self.columns.items()}
        return Ragged(items.searchsorted(self.starts), columns)

    def translated(self, name: str, new_values: Array) -> Ragged:
        """Return a copy with each value v of a column replaced by ``new_values[v]``."""
        column = self.columns[name]
        used = new_values[: int(column.max(initial=0)) + 1]
        if np.array_equal(used, np.arange(len(used))):  # share the memory
            return self
        column = narrowed(used)[column]
        return Ragged(self.starts, {**self.columns, name: column})

    def sparse(self, values: Array, columns: Array, width: int) -> csr_array:
        """Return a matrix with these rows, given each item's value and column."""
        from scipy.sparse import csr_array

        index = np.int32 if self.starts[-1] < 2**31 else np.int64
        arrays = values, columns.astype(index), self.starts.astype(index)
        return csr_array(arrays, shape=(len(self), width))

    def followed_by(self, tail: Ragged, buffers: Buffers, key: str) -> Ragged:
        """Join two lists of rows; `appended` explains the other arguments."""
        tail_starts = tail.starts[1:] + self.starts[-1]
        return Ragged(
            appended(self.starts, tail_starts, buffers, key),
            {
                name: appended(column, tail.columns[name], buffers, (key, name))
                for name, column in self.columns.items()
            },
        )


def appended(head: Array, tail: Array, buffers: Buffers, key: object) -> Array:
    """Join two arrays, in time that on average depends on the tail alone.

    The result is the front of ``buffers[key]``, which has room for later tails. The
    owner of `buffers` must clear them before it goes back to a shorter head.
    """
    size, dtype = len(head) + len(tail), np.promote_types(head.dtype, tail.dtype)
    buffer = buffers.get(key)
    if (
        buffer is None
        or head.base is not buffer
        or (len(buffer) < size or buffer.dtype != dtype)
    ):
        buffer = buffers[key] = np.empty(size + size // 2, dtype)
        buffer[: len(head)] = head
    buffer[len(head) : size] = tail
    return buffer[:size]


def narrowed(values: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them."""
    largest = int(values.max(initial=0))
    # Not uint64, which numpy turns into floats when it meets an int64.
    dtype = np.min_scalar_type(largest) if largest < 2**32 else np.int64
    return values.astype(dtype, copy=False)


def starts_of(sizes: Array | Sequence[int]) -> Array:
    """Return where consecutive pieces of these sizes start, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def narrow_starts_of(sizes: Array) -> Array:
    """Return the same in the narrowest type, without a wider copy on the way."""
    starts = np.zeros(len(sizes) + 1, narrowed(np.asarray(sizes.sum())).dtype)
    starts[1:] = sizes
    return starts.cumsum(out=starts, dtype=starts.dtype)


def ranges(firsts: Array, sizes: Array) -> Array:
    """Return ``range(first, first + size)`` for each pair, end to end."""
    starts = starts_of(sizes)
    numbers: Array = np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])
    return numbers


def tally(keys: Array, span: int, *weights: Array) -> list[Array]:
    """Return the distinct keys in range(span), their counts, and sums of weights.

    `keys` and each of `weights` have shape (n,). Counting beats sorting several times
    over, unless the span is far larger than n.
    """
    if span <= 4 * len(keys):
        counts = np.bincount(keys)
        used = np.flatnonzero(counts > 0)
        return [used, counts[used], *(np.bincount(keys, w)[used] for w in weights)]
    if not weights:
        return list(np.unique(keys, return_counts=True))
    used, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return [used, counts, *(np.bincount(places, w) for w in weights)]


def union_of(sorted_arrays: list[Array]) -> Array:
    """Merge sorted arrays without repeats, many times faster than np.unique hashes."""
    values = np.sort(np.concatenate(sorted_arrays), kind="stable")
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def renumbered(keys: Array, span: int) -> tuple[Array, Array]:
    """Return the distinct keys in range(span), and the place of each key among them.

    That is ``np.unique(keys, return_inverse=True)``, without its sort for a small span.
    """
    if span > 4 * len(keys):
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct, places
    is_used = np.zeros(span, bool)
    is_used[keys] = True
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[keys]


def chunk_bounds(sizes: Array) -> Iterator[tuple[int, int]]:
    """Split pieces into consecutive ranges of about equal, moderate total size."""
    return chunks_at(starts_of(sizes))


def chunks_at(starts: Array) -> Iterator[tuple[int, int]]:
    """Do the same for pieces that are given by their `starts_of`."""
    firsts = starts[:-1].searchsorted(np.arange(0, starts[-1] + 1, CHUNK_SIZE))
    return pairwise(sorted({*firsts.tolist(), len(starts) - 1}))


def times_before(keys: Array) -> Array:
    """Return how often each key stood at an earlier place."""
    order = keys.argsort(kind="stable")
    times = np.empty(len(keys), np.int64)
    times[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return times


def first_places(keys: Array) -> Array:
    """Return, for each key, the first place at which it stands."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    places: Array = firsts[inverse]
    return places
