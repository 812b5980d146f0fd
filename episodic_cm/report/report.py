"""The object that `report()` returns."""

import copy
from typing import Any

from episodic_cm.core.run import Run
from episodic_cm.core.types import PathLike
from episodic_cm.io.atomic import atomic_write
from episodic_cm.report import html, run_wording, text
from episodic_cm.report.summary import summarize

# A page with more cells is tens of megabytes, and slow to hover over.
_MAX_PAGE_CLASSES = 400


class Report:
    """A one-screen summary, made by ``report()``. Print it, or show it in a notebook.

    Examples
    --------
    >>> import episodic_cm as ecm
    >>> report = ecm.ConfusionMatrix([[3, 1], [0, 4]]).report()
    >>> report.to_dict()["metrics"]["accuracy"]
    0.875
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._summary = summarize(run)
        self._sections = run_wording.sections(self._summary, run.classes)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, unrounded.

        Returns
        -------
        dict
            Valid JSON: an undefined figure is None.
        """
        return copy.deepcopy(self._summary)

    def to_html(self, path: PathLike) -> None:
        """Write one page, which works offline, with an interactive heatmap.

        Above 400 classes, the heatmap shows those in the strongest confusions.

        Parameters
        ----------
        path : str or path
            The file to write, atomically.

        Raises
        ------
        ImportError
            If plotly, the extra ``html``, is not installed.
        """
        from episodic_cm.plots import interactive, view

        cells = view.select(self._run, "true", None, _MAX_PAGE_CLASSES, None)
        figure = interactive.draw(cells).to_html(
            full_html=False,
            include_plotlyjs=True,
            div_id="heatmap",
            config={"displaylogo": False},
        )
        if cells.has_other:
            figure += f"<p>These are the {len(cells)} most confused classes.</p>"
        with atomic_write(path, "page") as file:
            file.write(html.page(self._sections, figure).encode())

    def __eq__(self, other: object) -> bool:
        return self._run == other._run if isinstance(other, Report) else NotImplemented

    def __repr__(self) -> str:
        return text.render(self._sections)

    def _repr_html_(self) -> str:
        return html.render(self._sections)
