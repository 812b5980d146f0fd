"""The user's own numbers, of each query or of each episode."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from episodic_cm.core import Array
from episodic_cm.core.columns import Columns, value_column
from episodic_cm.core.limits import check_kept_queries
from episodic_cm.inputs.arrays import as_array, check_choice


def declare_values(values: object) -> dict[str, str]:
    """Return which way is better for each value, from the constructor's argument."""
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not all(isinstance(k, str) for k in values):
        raise TypeError(
            "values must say which way is better for each name, as in "
            f"{{'auroc': 'max', 'loss': 'min'}}, not {values!r}"
        )
    for name, direction in values.items():
        check_choice(direction, value_column(name), "max", "min")
    return {str(name): str(direction) for name, direction in values.items()}


def given_values(values: object, declared: Collection[str]) -> dict[str, Any]:
    """Return the values of a call by their columns, if they are the declared ones."""
    values = {} if values is None else values
    if not isinstance(values, Mapping):
        raise TypeError(
            f"values must be a dict of numbers by name, not a {type(values).__name__}"
        )
    if values.keys() != set(declared):
        raise ValueError(
            f"this call gives the values {list(values)}, but the run declares "
            f"{list(declared)}. Every call gives all that were declared, as in "
            "EpisodeAggregator(values={'loss': 'min'})"
        )
    return {value_column(name): values[name] for name in declared}


def as_numbers(values: object, name: str) -> Array:
    """Return a value as an array of our own, of floats or of booleans."""
    array = as_array(values, name, booleans="keep")
    if array.dtype.kind == "U":
        raise TypeError(f"{name} holds strings; a value is a number or a boolean")
    check_kept_queries(array.size)
    return array.astype(bool if array.dtype == bool else float)


def check_finite(columns: Columns, names: Collection[str]) -> None:
    """Refuse NaN and inf in some named columns."""
    for name in names:
        if not np.isfinite(numbers := columns[name]).all():
            raise ValueError(
                f"{name} holds {numbers[~np.isfinite(numbers)][0]}; a value must be "
                "finite, except on an ignored query"
            )
