"""Turn any framework's values into numpy arrays, without importing a framework."""

import sys
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from episodic_cm.core.limits import MAX_COUNT

Array: TypeAlias = NDArray[Any]
Id: TypeAlias = int | str

INT64 = np.dtype(np.int64)
# numpy has no bfloat16. This float32 remembers how few integers were exact in it.
_WIDENED_BFLOAT16 = np.dtype(np.float32, metadata={"exact": 256})
_SCALAR_TYPES = frozenset({int, float, str})


def as_array(values: object, name: str) -> Array:
    """Return `values` as an array of numbers or strings, which may share its memory."""
    array = values if type(values) is np.ndarray else _convert(values, name)
    if array.dtype is INT64:  # by far the most common case, and the cheapest test
        return array
    kind = array.dtype.kind
    if kind in "iufU":
        return array
    if kind in "OT":  # pandas and numpy keep strings this way
        return as_array(array.tolist(), name) if array.ndim else _refuse(values, name)
    if kind == "V" and array.dtype.name == "bfloat16":  # JAX's
        return array.astype(_WIDENED_BFLOAT16)
    if kind == "b":
        raise TypeError(
            f"{name} holds booleans; pass labels, not a mask or `pred == gt` "
            "(if False and True are the labels, convert them to integers)"
        )
    raise TypeError(
        f"{name} holds {array.dtype} values; convert them to integers or str"
    )


def _convert(values: Any, name: str) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        if values.dtype is torch.bfloat16:
            return np.asarray(values.float().numpy(force=True)).view(_WIDENED_BFLOAT16)
        array: Array = values.numpy(force=True)
        return array
    if isinstance(values, list | tuple):
        return _convert_sequence(values, name)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop them or use ignore_index=")
    return np.asarray(values)


def _convert_sequence(values: Any, name: str) -> Array:
    # np.array alone would turn [1, "a"] into strings and [True, 2] into integers.
    types = set(map(type, values))
    if types <= _SCALAR_TYPES:
        is_text = {each is str for each in types}
    else:
        values = [as_array(value, name) for value in values]
        is_text = {value.dtype.kind == "U" for value in values}
        if len({value.shape for value in values}) > 1:
            raise ValueError(
                f"{name} has rows of unequal length; "
                "add episodes of different sizes one at a time"
            )
    if len(is_text) > 1:
        raise TypeError(f"{name} mixes numbers and strings; use one or the other")
    array = np.array(values)
    if array.dtype.kind == "O":
        raise ValueError(f"{name} holds an integer that does not fit in 64 bits")
    return array


def _refuse(values: object, name: str) -> Array:
    if isinstance(values, set | frozenset):
        raise TypeError(f"{name} is a set, which has no order; pass a list")
    raise TypeError(
        f"{name} must be a list, array or tensor of numbers or strings, "
        f"but it is or holds a {type(values).__name__}"
    )


def as_integers(array: Array, name: str, remedy: str = "") -> Array:
    """Return whole numbers as an integer array that casts safely to int64."""
    kind = array.dtype.kind
    if kind == "i" or (kind == "u" and array.itemsize < 8):
        return array
    if array.size == 0:
        return np.zeros(array.shape, np.int64)
    if kind == "U":
        raise TypeError(f"{name} holds the string {str(array.flat[0])!r}{remedy}")
    if kind == "f":
        refuse_nan(array, name)
        if (broken := np.isinf(array) | (array != np.trunc(array))).any():
            raise ValueError(
                f"{name} holds {array[broken][0]!s}, not a whole number{remedy}"
            )
    exact = MAX_COUNT + 1
    if kind == "f":  # from this value on, a float may be another integer, rounded
        exact = min(exact, 2 ** (np.finfo(array.dtype).nmant + 1))
        if array.dtype.metadata:
            exact = array.dtype.metadata.get("exact", exact)
    if (largest := int(np.abs(array).max())) >= exact:
        raise ValueError(
            f"{name} holds {largest}, too large to be read exactly from its type; "
            "keep such values as int64"
        )
    return array.astype(np.int64)


def refuse_nan(array: Array, name: str) -> None:
    """Raise if a float array holds NaN, which argmax would pick without a word."""
    if np.isnan(array).any():
        raise ValueError(f"{name} holds NaN; check the code that produced it")


def as_ids(values: object, name: str) -> Array:
    """Return class ids as an array of integers or of strings."""
    array = as_array(values, name)
    if array.dtype.kind in "iU":
        return array
    return as_integers(array, name, "; ids are integers or strings")


def as_id(value: object, name: str) -> Id:
    """Return one id as a plain int or str."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, Integral | str) or getattr(value, "ndim", None) == 0:
        item: Id = as_ids(value, name).item()
        return item
    raise TypeError(f"{name} must be an integer or a string, not {value!r}")


def as_int(value: object, name: str, minimum: int | None = None) -> int:
    """Return an integer option, refusing booleans and values under `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def check_total(counts: Array, name: str) -> None:
    """Refuse non-negative counts whose sum would wrap around in int64."""
    if counts.sum(dtype=float) > MAX_COUNT / 2 and counts.sum(dtype=object) > MAX_COUNT:
        raise ValueError(f"the counts of {name} add up to more than int64 can hold")
