"""The ways to read a run whose samples have ids."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from episodic_cm.core.run import Run
from episodic_cm.core.types import Array, Id

if TYPE_CHECKING:
    import pandas as pd


class SampleViews(ABC):
    """Methods that need the `query_ids` of every episode."""

    @property
    @abstractmethod
    def _run(self) -> Run:
        """The content at this moment."""

    def mistakes(self, true: Id | None = None, pred: Id | None = None) -> pd.DataFrame:
        """Return the wrong queries, with the supports that they were compared to.

        Parameters
        ----------
        true, pred : class id, optional
            Keep only the mistakes with this true class, or this answer, or both.

        Returns
        -------
        DataFrame
            A row for each wrong query: ``episode`` (its position in the run),
            ``sample``, the class ids ``true`` and ``pred``, and ``true_support`` and
            ``pred_support``, the ids of those classes' supports if they are known.
        """
        from episodic_cm.stats import sample_tables

        return sample_tables.mistakes(self._run, true, pred)

    def plot_samples(
        self,
        show: Callable[[Any], object],
        k: int = 12,
        *,
        true: Id | None = None,
        pred: Id | None = None,
        width: float | None = None,
    ) -> Array:
        """Draw the samples behind the errors.

        Parameters
        ----------
        show : callable
            Takes a sample id, and returns its image (an array, a PIL image, a tensor
            with channels first, or a `pathlib.Path`), or a str to show as text.
        k : int
            The most samples to show. Those that were never wrong are left out.
        true, pred : class id, optional
            With neither, show the most suspect samples. With one, show those most
            often mistaken in that row or column. With both, show each beside the
            supports of `pred` that drew it most often.
        width : float, optional
            The width of the whole figure, in inches.

        Returns
        -------
        ndarray of Axes
            One for each sample; for a cell with supports, a row for each sample.
            Save the figure with ``axes.flat[0].figure.savefig(path)``.
        """
        from episodic_cm.plots import gallery

        return gallery.draw(self._run, show, k, true, pred, width)
