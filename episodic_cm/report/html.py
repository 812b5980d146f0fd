"""Sections as HTML, for a notebook or as a page of their own."""

from collections.abc import Iterator, Sequence
from html import escape

from episodic_cm.report.section import Section

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 66em; margin: 2em auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 0.2em 0.8em; border-bottom: 1px solid #e4e4e4; }}
h4 {{ font-size: 1.15em; margin: 1.4em 0 0.4em; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def render(sections: Sequence[Section]) -> str:
    """Return the sections as a fragment."""
    parts = "\n".join(part for section in sections for part in _parts(section))
    # These classes tell MathJax 2 and 3 to leave dollar signs alone.
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{parts}\n</div>'


def page(sections: Sequence[Section], figure: str) -> str:
    """Return a whole page, with the HTML of a figure after the first section."""
    body = "\n".join([render(sections[:1]), figure, render(sections[1:])])
    return _PAGE.format(title=escape(sections[0].heading), body=body)


def _parts(section: Section) -> Iterator[str]:
    if section.heading:
        yield f"<h4>{_text(section.heading)}</h4>"
    rows = [_row(fact, ["th", "td"], "<<") for fact in section.facts]
    for number, cells in enumerate(section.table):
        rows.append(_row(cells, ["td" if number else "th"] * len(cells), section.align))
    if rows:
        yield "\n".join(["<table>", *rows, "</table>"])
    if section.note:
        yield f"<p>{_text(section.note)}</p>"


def _row(cells: Sequence[str], tags: list[str], align: str) -> str:
    sides = {"<": "left", ">": "right"}
    inner = "".join(
        f'<{tag} style="text-align: {sides[side]}">{_text(cell)}</{tag}>'
        for cell, tag, side in zip(cells, tags, align, strict=False)
    )
    return f"<tr>{inner}</tr>"


def _text(text: str) -> str:
    # Some notebook viewers look for TeX before they parse the HTML.
    return escape(text).replace("$", "&#36;")
