"""What the user tells about a run besides its episodes: notes, and subjects."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from episodic_cm.core import Id
from episodic_cm.inputs.arrays import as_ids, is_default_index, is_pandas


def as_metadata(metadata: object) -> dict[str, Any]:
    """Return a deep copy of `metadata`, as a run file will give it back."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not a {type(metadata).__name__}")
    plain = plain_copy(metadata, checks_keys=True)
    try:
        copy: dict[str, Any] = json.loads(json.dumps(plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"metadata must be JSON ({error}); convert a tensor with .item() or "
            ".tolist(), and anything else with str()"
        ) from None
    return copy


class Metadata(dict[str, Any]):
    """A dict that refuses a bad value when it is set, not when the run is saved."""

    def __setitem__(self, key: str, value: object) -> None:
        self.update({key: value})

    def __ior__(self, other: Any) -> "Metadata":  # type: ignore[override,misc]
        self.update(other)
        return self

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Set several values, or none of them."""
        super().update(as_metadata(dict(*args, **kwargs)))

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        """Set a value that is missing, and return the value."""
        if key not in self:
            self[key] = default
        return self[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # so that a checkpoint with it needs no library


def plain_copy(value: object, *, checks_keys: bool = False) -> Any:
    """Copy nested dicts, lists and arrays as dicts and lists, whatever they hold."""
    if isinstance(value, Mapping):
        for key in value if checks_keys else ():
            if not isinstance(key, str):
                raise TypeError(f"metadata has the key {key!r}; JSON keys are strings")
        return {k: plain_copy(v, checks_keys=checks_keys) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain_copy(item, checks_keys=checks_keys) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def as_subjects(subjects: Any) -> dict[Id, Id]:
    """Return the subject of each sample id, from a mapping or a sequence."""
    if subjects is None:
        return {}
    if is_pandas(subjects, "Series") and not is_default_index(subjects.index):
        raise TypeError(
            "subjects is a Series whose index may or may not be the sample ids; "
            "pass .to_dict() if it is, or .to_numpy() to go by position"
        )
    is_mapping = isinstance(subjects, Mapping)
    values = as_ids(list(subjects.values()) if is_mapping else subjects, "subjects")
    if values.ndim != 1:
        raise ValueError(
            f"subjects must give one id for each sample, but has shape {values.shape}"
        )
    ids = (
        as_ids(list(subjects), "the keys of subjects").tolist() if is_mapping else None
    )
    return dict(zip(ids or range(len(values)), values.tolist(), strict=True))


def as_keys(keys: object, name: str) -> list[str]:
    """Return a metadata key, a list of them, or None, as a list."""
    listed = [] if keys is None else [keys] if isinstance(keys, str) else keys
    if isinstance(listed, list | tuple) and all(isinstance(k, str) for k in listed):
        return list(listed)
    raise TypeError(f"{name} must be a metadata key or a list of them, not {keys!r}")
