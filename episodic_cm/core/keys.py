"""The metadata keys by which runs are arranged, and their values."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from episodic_cm.core.run import Run


def check_keys(
    runs: Sequence[Run], keys_by_option: Mapping[str, Sequence[str]]
) -> None:
    """Refuse a key that some run lacks, and list those that would do."""
    for option, keys in keys_by_option.items():
        for key, (number, run) in product(keys, enumerate(runs)):
            if key not in run.metadata:
                common = [k for k in run.metadata if all(k in r.metadata for r in runs)]
                raise ValueError(
                    f"run {number} has no metadata key {key!r}, which {option}= names. "
                    f"The keys of all runs are {common}; take one of those, or assign "
                    f"metadata[{key!r}]"
                )


def check_key(key: object, option: str, kind: str, allowed: list[str]) -> None:
    """Refuse a key that is not among those of a table's rows or columns."""
    if not isinstance(key, str) or key not in allowed:
        raise ValueError(f"{option}= takes a {kind} key, one of {allowed}, not {key!r}")


def varying_keys(runs: Sequence[Run]) -> list[str]:
    """Return the keys in which some runs differ."""
    keys = dict.fromkeys(key for run in runs for key in run.metadata)
    first = runs[0].metadata
    return [k for k in keys if any(run.metadata.get(k) != first.get(k) for run in runs)]


def is_number(value: Any) -> bool:
    """Tell whether a JSON value is a number, which True is not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def sort_key(value: Any) -> tuple[float, str]:
    """Order any JSON values: numbers by size, and then the others as text."""
    return value if is_number(value) else math.inf, str(value)


def settings_text(metadata: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Write some keys with their values, for a message: "method='a', shot=1"."""
    return ", ".join(f"{key}={metadata[key]!r}" for key in keys)


def label_of(key: str, value: Any) -> str:
    """Name a column or a line by its value; a bare number would say too little."""
    if isinstance(value, str):
        return value
    return f"{value}-{key}" if key in ("way", "shot") else f"{key} {value}"
