"""Fill the templates, so that users' text stays text in each language."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import markupsafe

from episodic_cm.core.latex import as_latex
from episodic_cm.core.text import printable
from episodic_cm.report.sections import Section

_PHONE_CHARACTERS, _PADDING = 40, 1
_LONGEST_WORD = 11  # a longer one, as in the name of a model, may break


def render(template: str, **values: Any) -> str:
    """Return a filled template."""
    return _TEMPLATES.get_template(template).render(values)


def _asset(name: str) -> markupsafe.Markup:
    """Return one of our own scripts or style sheets."""
    path = files("episodic_cm.report") / "assets" / name
    return markupsafe.Markup(path.read_text("utf-8"))


def _latex(text: str, escape: bool = True) -> str:
    return as_latex(text) if escape else text


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", printable(text))


def _html(text: object) -> markupsafe.Markup:
    # Some notebook viewers look for TeX before they parse the HTML.
    return markupsafe.escape(printable(str(text))).replace(
        "$", markupsafe.Markup("&#36;")
    )


def _breakable(text: object) -> markupsafe.Markup:
    """Let a browser break a long name after _ and /, as it does after a hyphen."""
    return markupsafe.Markup(re.sub("[_/]+", r"\g<0><wbr>", str(_html(text))))


def _figure_columns(section: Section) -> str:
    """Share out a phone's width among the columns of a table's figures.

    There each row is a CSS grid of its own, and all rows must agree on the columns.
    """
    columns = zip(*section.table, strict=True)
    figures = [
        column
        for column, side in zip(columns, section.align, strict=True)
        if side == ">" and column[0] not in section.optional
    ]
    widths = [max(_longest_word([name]), *map(len, cells)) for name, *cells in figures]
    if sum(widths) > _PHONE_CHARACTERS:  # then an interval takes two lines
        widths = list(map(_longest_word, figures))
    return " ".join(f"minmax(0, {width + _PADDING}fr)" for width in widths)


def _longest_word(texts: Sequence[str]) -> int:
    words = re.split(r"[\s_-]", " ".join(texts))
    return min(max(map(len, words)), _LONGEST_WORD)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("episodic_cm.report"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"latex": _latex, "markdown": _markdown, "text": _html}
_TEMPLATES.filters |= {"breakable": _breakable, "figure_columns": _figure_columns}
_TEMPLATES.globals["asset"] = _asset
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
