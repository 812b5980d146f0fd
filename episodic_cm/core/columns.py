"""Named columns of one length, which is how queries travel through the library.

Every query has the columns `TRUE` and `PRED`. All others are *further* columns, such as
its sample id. Supports and whole episodes can have further columns too. Nothing that
slices, joins or saves them names one (docs/development.md).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from episodic_cm.core import Array

Columns: TypeAlias = dict[str, Array]

TRUE, PRED = "true", "pred"  # labels; a `PRED` of -1 is no answer
COUNT = "count"  # how many like queries a row stands for; 1 without this column
_LABELS = {TRUE, PRED, COUNT}

# The column of sample ids, in each table that can have one.
ROLES = {"queries": "query_ids", "supports": "support_ids"}
QUERY_IDS, SUPPORT_IDS = ROLES.values()

# What a run with `scores=` keeps of each query's row of them.
P_PRED = "p_pred"  # the probability of the answer
LOG_P_TRUE = "log_p_true"  # that of the true class may be too small for a float32
RANK = "rank"  # of the true class, from 1
BRIER = "brier_score"

_EACH = {"queries": "each query", "supports": "each support", "episodes": "an episode"}


class Column(NamedTuple):
    """What a run knows of a further column."""

    name: str  # as a caller knows it, for messages
    table: str  # "queries", "supports" or "episodes"
    is_float: bool  # or else it holds integers that are not negative


def value_column(name: str) -> str:
    """Return the column of one of the user's own values, named as messages name it."""
    return f"values[{name!r}]"


def rows_of(columns: Mapping[str, Array], keep: Array | slice) -> Columns:
    """Return the rows that a mask, a list of places or a slice keeps."""
    return {name: column[keep] for name, column in columns.items()}


def joined(parts: Sequence[Columns]) -> Columns:
    """Return the rows of one part or more, which have the same further columns."""
    if len(parts) == 1:
        return dict(parts[0])
    names = [name for name in parts[0] if name != COUNT]
    whole = {name: np.concatenate([part[name] for part in parts]) for name in names}
    if any(COUNT in part for part in parts):
        whole[COUNT] = np.concatenate(list(map(counts_of, parts)))
    return whole


def counts_of(queries: Columns) -> Array:
    """Return how many queries each row stands for."""
    return queries[COUNT] if COUNT in queries else np.ones(len(queries[TRUE]), np.uint8)


def further(columns: Mapping[str, Array]) -> Columns:
    """Return all columns but the labels and their count."""
    return {name: column for name, column in columns.items() if name not in _LABELS}


def columns_in(**tables: Mapping[str, Array]) -> frozenset[Column]:
    """Describe the further columns of some tables."""
    return frozenset(
        Column(name, table, column.dtype.kind == "f")
        for table, columns in tables.items()
        for name, column in columns.items()
        if name not in _LABELS
    )


def keeps_numbers(columns: frozenset[Column]) -> bool:
    """Tell whether each query has more than its labels and its sample id."""
    return any(c.table == "queries" and c.name != QUERY_IDS for c in columns)


def check_columns(new: frozenset[Column], earlier: frozenset[Column]) -> None:
    """Refuse queries whose further columns are not those of the earlier ones."""
    if new == earlier:
        return
    name = min(column.name for column in new ^ earlier)
    now, before = (
        next((column for column in columns if column.name == name), None)
        for columns in (new, earlier)
    )
    if now is None or before is None:
        raise ValueError(
            f"these queries {'have' if now else 'lack'} {name}, unlike the earlier "
            "ones; give them for every episode or batch, or for none"
        )
    raise ValueError(
        f"{name} is {_form(now)} here, but was {_form(before)} before; give it in one "
        "form throughout"
    )


def _form(column: Column) -> str:
    return f"{'a number' if column.is_float else 'a boolean'} for {_EACH[column.table]}"
