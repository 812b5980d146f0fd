"""Write a file so that a failure leaves the old one whole, and name it in errors."""

from __future__ import annotations

import errno
import os
import secrets
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from episodic_cm.core import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = {
    "run file": ".npz",
    "log": ".txt .csv .tsv .log",
    "page": ".html .htm",
    "figure": ".png .pdf .svg .svgz .eps .ps .pgf .jpg .jpeg .tif .tiff .webp .gif",
    "program": ".py .ipynb",
    "binary file": ".npy .pt .pth .ckpt .safetensors .pkl .pickle .h5 .hdf5 .mat "
    ".parquet .xls .xlsx .ods .zip .gz .bz2 .xz",
}
_KIND_OF = {suffix: kind for kind in _SUFFIXES for suffix in _SUFFIXES[kind].split()}
_PAUSES = 0.01, 0.04, 0.15, 0.3, 0.5  # seconds between tries, about one in all
_WRITERS = "use save() for an .npz run file, save_log() for text, to_html() for a page"


@contextmanager
def atomic_write(path: PathLike, kind: str) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once it is complete."""
    _check_suffix(path, kind)
    target = Path(path).resolve()  # write through a link, as open() would
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "Not a writable file", os.fspath(path))
    # Not mkstemp, whose files only their owner can read.
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with _create(draft, like=target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft, str(draft)):
            raise
        # The user has never heard of the draft, so name their file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Move a file into place, which Windows refuses while the target is being read."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


def _check_suffix(path: PathLike, kind: str) -> None:
    named = _KIND_OF.get(Path(path).suffix.lower())
    if kind == "run file" and named != kind:
        raise ValueError(
            f"a run file ends in .npz, unlike {os.fspath(path)!r}; {_WRITERS}"
        )
    if named not in (None, kind):
        raise ValueError(
            f"{os.fspath(path)!r} names a {named}, not a {kind}; {_WRITERS}"
        )


def _create(draft: Path, like: Path) -> BinaryIO:
    """Create a file with the permissions of another, or the usual ones."""
    if not like.exists():
        return draft.open("xb")
    mode = stat.S_IMODE(like.stat().st_mode)
    file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
    # The umask may have taken some away. Network and bucket mounts refuse this.
    with suppress(OSError):
        draft.chmod(mode)
    return file


def save_figure(ax: Axes, path: Path) -> None:
    """Write the figure of `ax` in the format that the suffix names, and close it."""
    import matplotlib.pyplot as plt

    figure = cast("Figure", ax.figure)
    try:
        _check_suffix(path, "figure")
        # Under its own name, as a .pgf file names its images after itself.
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, path.name)
            figure.savefig(draft, format=path.suffix[1:].lower() or "png")
            images = set(draft.parent.iterdir()) - {draft}
            for made in [*images, draft]:  # the figure last, once all it needs is there
                with atomic_write(path.with_name(made.name), "figure") as file:
                    file.write(made.read_bytes())
    finally:
        plt.close(figure)


@contextmanager
def errors_with_path(path: PathLike) -> Iterator[None]:
    """Put the path in front of the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
