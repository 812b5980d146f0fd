"""Say which file an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodic_cm.io.atomic import PathLike


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the path in front of the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
