"""Save a figure for the command line."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, cast

from episodic_cm.io.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def save_figure(ax: Axes, path: Path) -> None:
    """Write the figure of `ax` in the format that the suffix names, and close it."""
    import matplotlib.pyplot as plt

    figure = cast("Figure", ax.figure)
    try:
        with atomic_write(path, "figure") as file:
            figure.savefig(file, format=path.suffix[1:].lower() or "png")
    finally:
        plt.close(figure)
