"""Write a file so that neither a failure nor a slip in its name destroys another."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from episodic_cm.core.types import PathLike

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
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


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
