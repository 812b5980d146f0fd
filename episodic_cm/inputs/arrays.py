"""Turn any framework's values into numpy arrays, without importing a framework."""

import os
import re
import sys
from enum import Enum, EnumMeta
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np

from episodic_cm.core import Array, Id
from episodic_cm.core.limits import MAX_COUNT
from episodic_cm.core.text import preview

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # as text
_THRESHOLD = (
    "for one logit or probability a query, apply a threshold, as in 1 * (logits > 0)"
)
_SCALAR_TYPES = frozenset({int, float, str})
_Booleans: TypeAlias = bool | Literal["keep"]


def as_array(values: object, name: str, *, booleans: _Booleans = False) -> Array:
    """Return `values` as an array of numbers or strings, which may share its memory.

    Booleans are usually a mask passed by mistake, so they count as 0 and 1 only
    where the caller allows it. With "keep", they stay booleans.
    """
    array = values if type(values) is np.ndarray else _convert(values, name, booleans)
    dtype = array.dtype
    if dtype.kind in "iuU":
        return array
    if dtype.isbuiltin == 2 and "float" in dtype.name:  # JAX's bfloat16 and float8
        return _widened(array, sys.modules["ml_dtypes"].finfo(dtype).eps)
    if dtype.kind == "f":
        return array
    if dtype.kind == "S":  # h5py and TensorFlow keep strings this way
        return _decoded(array, name)
    if dtype.kind in "OT":  # and pandas and numpy this way
        items = array.tolist()
        if not array.ndim and not isinstance(items := plain(items), str | bytes | Real):
            raise _not_an_array(items, name)
        return as_array(items, name, booleans=booleans)
    if dtype.kind == "b":
        if booleans:
            return array if booleans == "keep" else array.astype(np.int64)
        raise TypeError(
            f"{name} holds booleans; pass labels, not a mask or `pred == gt` "
            "(if False and True are the labels, convert them to integers)"
        )
    raise TypeError(f"{name} holds {dtype} values; convert them to integers or str")


def _convert(values: Any, name: str, booleans: _Booleans) -> Array:
    if isinstance(values, list | tuple | EnumMeta):
        return _convert_sequence(values, name, booleans)
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise ValueError(_missing(name, "has masked entries"))
    return to_numpy(values)


def to_numpy(values: Any) -> Array:
    """Return a container as an array, unchecked. A missing value stays None or NaN."""
    if hasattr(values, "is_cuda"):  # a torch tensor
        try:
            array: Array = values.numpy(force=True)
        except TypeError:  # numpy has no bfloat16 and no float8
            _refuse_odd_tensor(values)
            epsilon = sys.modules["torch"].finfo(values.dtype).eps
            return _widened(values.float().numpy(force=True), epsilon)
        return array
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(values, cupy.ndarray):
        return np.asarray(values.get())
    # For these three, np.asarray would put a real value in the place of a missing one.
    if hasattr(values, "column_names"):  # an Arrow table
        return np.column_stack([to_numpy(column) for column in values.columns])
    if hasattr(values, "to_pylist") and values.null_count:  # an Arrow array
        return np.fromiter(values.to_pylist(), object)
    if np.ma.is_masked(values):
        return np.array(values.tolist(), object)
    return np.asarray(plain(values))


def _refuse_odd_tensor(tensor: Any) -> None:
    """Refuse a tensor that numpy cannot hold for another reason than a short float."""
    if tensor.layout != sys.modules["torch"].strided:
        raise TypeError(
            "a sparse tensor cannot be read; pass its .to_dense()"
        ) from None
    if not tensor.is_floating_point():
        raise TypeError(
            f"a tensor of {tensor.dtype} cannot be read; convert it to another type"
        ) from None


def plain(value: Any) -> Any:
    """Return the value of an enum's member, the text of a path, or the value itself."""
    if isinstance(value, Enum):  # numpy would take the start of "Animal.CAT"
        return value.value
    if hasattr(value, "as_py"):  # an item of an Arrow array
        return value.as_py()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_missing(value: object) -> bool:
    """Tell whether an item is None, NaN, or the missing value of pandas."""
    is_nan = isinstance(value, float | np.floating) and value != value
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def _convert_sequence(values: Any, name: str, booleans: _Booleans) -> Array:
    # np.array alone would turn [1, "a"] into strings and [True, 2] into integers.
    types = set(map(type, values))
    if types <= _SCALAR_TYPES or types == {bool}:
        is_text = {each is str for each in types}
    else:
        values = [as_array(value, name, booleans=booleans) for value in values]
        is_text = {value.dtype.kind == "U" for value in values}
        shapes = {value.shape for value in values}
        if shapes == {(), (1,)}:  # a DataLoader makes a tensor of each id that it had
            values = [value.reshape(()) for value in values]
        elif len(shapes) > 1:
            raise _unequal_items(values, name)
    if len(is_text) > 1:
        if any(is_missing(np.asarray(value)[()]) for value in values):  # NaN among text
            raise ValueError(_missing(name, "holds NaN"))
        raise TypeError(
            f"{name} mixes numbers and strings; use one or the other "
            "(among integer ids, an extra class can be -1)"
        )
    array = np.array(values)
    if array.dtype.kind == "O":
        raise ValueError(f"{name} holds an integer that does not fit in 64 bits")
    return array


def _unequal_items(items: list[Array], name: str) -> ValueError:
    scores_alone = "pass the scores alone, such as outputs.logits"
    if "pred" in name and len({item.ndim for item in items}) > 1:
        shapes = preview([item.shape for item in items])
        return ValueError(
            f"{name} holds arrays of the shapes {shapes}, as the outputs of a model "
            f"may; {scores_alone}"
        )
    remedy = "add episodes of different sizes one at a time"
    if "pred" in name:
        remedy += f". If these are the outputs of a model, {scores_alone}"
    return ValueError(f"{name} has rows of unequal length; {remedy}")


def _widened(array: Array, epsilon: float) -> Array:
    """Return short floats as a float32 that remembers how few integers were exact."""
    dtype = np.dtype(np.float32, metadata={"exact": round(2 / float(epsilon))})
    return array.astype(np.float32, copy=False).view(dtype)


def _decoded(array: Array, name: str) -> Array:
    try:
        return np.asarray(np.char.decode(array, "utf-8"))
    except UnicodeError:
        raise ValueError(
            f"{name} holds bytes that are not UTF-8; decode them"
        ) from None


def _missing(name: str, found: str) -> str:
    """Return the message for a missing value."""
    remedy = "fill or drop those entries"
    if "pred" in name:
        remedy += ", or set no_answer= if the model gave no label there"
    return f"{name} {found}, so a value is missing; {remedy}"


def _not_an_array(values: object, name: str) -> TypeError:
    if is_missing(values):
        return TypeError(_missing(name, f"is or holds a {type(values).__name__}"))
    if isinstance(values, set | frozenset):
        return TypeError(f"{name} is a set, which has no order; pass a list")
    if hasattr(values, "logits"):  # the output of a Hugging Face model
        return TypeError(f"{name} is a {type(values).__name__}; pass its .logits alone")
    return TypeError(
        f"{name} must be a list, array or tensor of numbers or strings, "
        f"but it is or holds a {type(values).__name__}"
    )


def is_pandas(values: object, kind: str) -> bool:
    """Tell whether `values` is a "DataFrame" or a "Series", without loading pandas."""
    return isinstance(values, getattr(sys.modules.get("pandas"), kind, ()))


def as_integers(array: Array, name: str, remedy: str = "") -> Array:
    """Return whole numbers as an integer array that casts safely to int64."""
    kind = array.dtype.kind
    if kind == "i" or (kind == "u" and array.itemsize < 8):
        return array
    if array.size == 0:
        return np.zeros(array.shape, np.int64)
    if kind == "U":
        raise TypeError(f"{name} holds the string {str(array.flat[0])!r}{remedy}")
    exact = MAX_COUNT + 1
    if kind == "f":
        if np.isnan(array).any():
            raise ValueError(_missing(name, "holds NaN"))
        if (broken := np.isinf(array) | (array != np.trunc(array))).any():
            if "pred" in name:
                remedy = f"; {_THRESHOLD}{remedy}"
            raise ValueError(
                f"{name} holds {array[broken][0]!s}, not a whole number{remedy}"
            )
        # From this value on, a float may be another integer, rounded.
        exact = min(exact, 2 ** (np.finfo(array.dtype).nmant + 1))
        if array.dtype.metadata:
            exact = array.dtype.metadata.get("exact", exact)
    if (largest := int(np.abs(array).max())) >= exact:
        raise ValueError(
            f"{name} holds {largest}, too large to be read exactly from its type; "
            "keep such values as int64"
        )
    return array.astype(np.int64)


def copy_if_in_range(values: Array, stop: int) -> Array | None:
    """Return integers as a new int64 array if all lie in range(stop), or else None.

    For the few labels of an episode, this one numpy call takes under half the time
    of a check of the type, the minimum and the maximum.
    """
    try:
        copy: Array = np.ravel_multi_index((values,), (stop,))
    except (TypeError, ValueError):
        return None
    return copy


def as_ids(values: object, name: str) -> Array:
    """Return ids as an array of integers or of strings."""
    array = as_array(values, name)
    if array.dtype.kind in "iU":
        return array
    return as_integers(array, name, "; ids are integers or strings")


def as_id(value: object, name: str) -> Id:
    """Return one id as a plain int or str."""
    if type(value) is int or type(value) is str:
        return value
    value = plain(value)
    # TensorFlow's tensors have a shape, but no ndim.
    if isinstance(value, Integral | str | bytes) or getattr(value, "shape", None) == ():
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


def as_fraction(value: object, name: str) -> float:
    """Return an option that lies strictly between 0 and 1."""
    if not 0 < (number := _as_float(value, name)) < 1:
        raise ValueError(
            f"{name} must be a fraction between 0 and 1, not {value}; it is not in "
            "percent, so half a point is 0.005"
        )
    return number


def as_positive(value: object, name: str) -> float:
    """Return an option that is a finite number above 0."""
    if not 0 < (number := _as_float(value, name)) < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value}")
    return number


def _as_float(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def check_choice(value: object, name: str, *choices: object) -> None:
    """Refuse an option that is none of the choices."""
    if not any(isinstance(value, type(each)) and value == each for each in choices):
        *others, last = map(repr, choices)
        allowed = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"{name} must be {allowed}, not {value!r}")


def is_default_index(index: Any) -> bool:
    """Tell whether pandas numbered an axis itself, so that it only gives positions."""
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def as_switch(value: object, name: str) -> bool | None:
    """Return an option that is on, off, or left to us."""
    if not isinstance(value, np.bool_):
        check_choice(value, name, True, False, None)
    return None if value is None else bool(value)
