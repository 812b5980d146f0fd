"""What a user's `show` function returns for a sample: an image or a text."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from episodic_cm.core import Array, Id
from episodic_cm.core.text import printable
from episodic_cm.inputs.arrays import as_array

_CHANNELS = 1, 3, 4


def picture_of(
    show: Callable[[Any], object], sample_id: Id, side: int
) -> Image.Image | str:
    """Return a sample as text, or as an image of at most `side` pixels each way."""
    if not callable(show):
        raise TypeError(
            "show must be a function from a sample id to its image or text, "
            f"not a {type(show).__name__}"
        )
    try:
        shown = show(sample_id)
        if isinstance(shown, str):
            return printable(shown)
        if isinstance(shown, os.PathLike):
            with Image.open(os.fspath(shown)) as file:
                image = _from_pil(file)
        elif isinstance(shown, Image.Image):
            image = _from_pil(shown)
        else:
            image = _from_array(shown)
    except Exception as error:
        raise ValueError(
            f"show failed for sample {sample_id!r}: {type(error).__name__}: {error}"
        ) from error
    image.thumbnail((side, side))
    return image


def _from_pil(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # converting would clip 16-bit and float pixels
        return _from_array(np.asarray(image))
    return image.convert("L" if image.mode in ("1", "L") else "RGBA")


def _from_array(shown: object) -> Image.Image:
    if isinstance(shown, tuple):
        raise TypeError("it returned a tuple; return the image alone")
    pixels = as_array(shown, "its result", booleans=True)
    if pixels.ndim == 3:
        is_tensor = hasattr(shown, "requires_grad")
        if pixels.shape[0] in _CHANNELS and (
            is_tensor or pixels.shape[2] not in _CHANNELS
        ):
            pixels = pixels.transpose(1, 2, 0)
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise ValueError(
            f"its result has shape {pixels.shape}, but an image is (H, W), or has 1, "
            "3 or 4 channels"
        )
    return Image.fromarray(_as_bytes(pixels))


def _as_bytes(pixels: Array) -> Array:
    """Scale from 0..1 or 0..255, or else from the image's own range."""
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    values = np.nan_to_num(pixels.astype(float), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif low >= 0 and high <= 255 and pixels.dtype.kind != "f":
        low, high = 0, 255
    scaled: Array = np.round(255 * (values - low) / (high - low or 1)).astype(np.uint8)
    return scaled
