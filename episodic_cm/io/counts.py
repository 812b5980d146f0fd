"""Read the cells of a table as exact counts."""

import re
from decimal import Decimal
from functools import lru_cache

import numpy as np

from episodic_cm.core.limits import MAX_COUNT, MAX_DENSE_CLASSES, check_total
from episodic_cm.core.types import Array
from episodic_cm.io.lines import TOO_LARGE, Line, usual_width

LAYOUTS = (
    "we read a square of counts, with class names above it, to its left, both or "
    "neither, and the print() of a whole array"
)

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_ROUND_THOUSAND = re.compile(r"[1-9]\d{0,2}\.000")


def read_counts(rows: list[Line]) -> Array:
    """Return rows of counts as an int64 matrix, or name the line that is wrong."""
    width = usual_width(rows)
    if max(len(rows), width) > MAX_DENSE_CLASSES:
        raise ValueError(TOO_LARGE)
    _refuse_grouped_digits(rows)
    block = []
    for line, cells in rows:
        try:
            block.append(np.fromiter(map(_count, cells), np.int64))
        except ValueError as error:
            raise ValueError(f"line {line} {error}") from None
        if len(cells) != width:
            raise ValueError(
                f"line {line} is {'short' if len(cells) < width else 'long'}: "
                f"it has {len(cells)} counts where others have {width}"
            )
    counts = np.array(block, np.int64).reshape(len(rows), width)
    check_total(counts, "the log")
    return counts


def read_labelled_counts(rows: list[Line]) -> tuple[Array, list[str]]:
    """Return the counts after the first cell of each row, and those cells."""
    for line, cells in rows:
        if not cells[0]:
            raise ValueError(f"line {line} has an empty cell for its class")
    counts = read_counts([Line(line, cells[1:]) for line, cells in rows])
    return counts, [cells[0] for _, cells in rows]


def _refuse_grouped_digits(rows: list[Line]) -> None:
    """Refuse 2.000 beside plain integers: much of the world means 2000 by it."""
    distinct = set().union(*(row.cells for row in rows))
    doubtful = set(filter(_ROUND_THOUSAND.fullmatch, distinct))
    if doubtful and any("." not in cell for cell in distinct):
        line, cell = next((n, c) for n, cells in rows for c in cells if c in doubtful)
        raise ValueError(
            f"line {line} holds {cell}, which may be {cell[:-4]} or {cell[:-4]}000; "
            "write counts without thousands separators"
        )


@lru_cache(maxsize=4096)  # a large matrix repeats a few cells, mostly "0"
def _count(cell: str) -> int:
    if not cell:
        raise ValueError("has an empty cell, which may be a zero or a lost count")
    if not _PLAIN_NUMBER.fullmatch(cell):
        raise ValueError(f"holds {cell[:40]!r}, which is not a plain count; {LAYOUTS}")
    value = Decimal(cell)  # float would round above 2**53
    if value < 0:
        raise ValueError(f"has a negative count, {cell}")
    if value > MAX_COUNT:
        raise ValueError(f"holds {cell[:40]}, which is too large for int64")
    if value != int(value):
        raise ValueError(
            f"holds {cell[:40]}, so it has rates, not counts; save the matrix before "
            "normalising it, and without thousands separators"
        )
    if value and int(value.as_tuple().exponent) > 0:
        raise ValueError(
            f"holds {cell}, which has lost digits, as print() drops them; "
            "save the matrix again, with np.savetxt(path, matrix, fmt='%d')"
        )
    return int(value)
