"""Say which file an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodic_cm.core.types import PathLike


@contextmanager
def errors_with_path(path: PathLike) -> Iterator[None]:
    """Put the path in front of the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
