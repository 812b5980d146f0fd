"""Read a .npy array without trusting the size that its header claims."""

import io
from tokenize import TokenError

import numpy as np

from episodic_cm.core.types import Array


def parse_npy(data: bytes) -> Array:
    """Return a read-only view of the numbers in the bytes of a .npy file."""
    stream = io.BytesIO(data)
    try:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError("only .npy format 1.0 is read")
        shape, transposed, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "iuf":
            raise ValueError(f"it holds {dtype} values")
        values = np.frombuffer(data, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if transposed else "C")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"not a whole .npy array of numbers: {error}") from None
