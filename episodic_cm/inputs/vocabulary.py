"""The words by which a table says what its rows and columns hold."""

import re
from collections.abc import Sequence

_KINDS = {
    "true": r"y?true|truth|actual|gt|gold|targets?|reference|observed|expected|real"
    r"|真实\w*|实际\w*",
    "pred": r"y?pred(s|icted|ictions?)?|guess(es|ed)?|chosen|outputs?|estimated?"
    r"|hat|预测\w*",
    "count": r"n|num|counts?|freq|frequency",
    "label": r"y|class(es)?|labels?|ids?|idx|index|names?|model|ground",
}
_INITIALS = {"t": "true", "a": "true", "p": "pred"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")
_AFFIXES = (
    re.compile(r"(?P<word>(y_)?[^\W_]+)[ _:.=-]+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)[ _.(-]+(?P<word>[^\W_]+)\)?"),
)
MARGIN = re.compile(r"all|sum|(grand )?totals?", re.IGNORECASE)


def side_named(text: str) -> str | None:
    """Return "true" or "pred", whichever a text mentions first, if any."""
    return next((kind for kind in _kinds(text) if kind in ("true", "pred")), None)


def field_kind(text: str) -> str | None:
    """Return what a field of this name holds, if it has our words and no others."""
    kinds = set(_kinds(text))
    telling = kinds - {"label"} or kinds
    return telling.pop() if len(telling) == 1 else None


def are_record_fields(names: Sequence[str]) -> bool:
    """Tell whether column names are those of records, such as true, pred and count."""
    return len(set(map(field_kind, names[:50])) - {None}) > 1


def without_side(labels: list[str], *, initials: bool) -> tuple[str | None, list[str]]:
    """Split labels such as "Actual oak" into their common side and the class names."""
    classes = labels[:-1] if labels[1:] and MARGIN.fullmatch(labels[-1]) else labels
    for affix in _AFFIXES:
        found = [match for label in classes if (match := affix.fullmatch(label))]
        words = {match["word"] for match in found}
        if len(found) == len(classes) and len(words) == 1:
            word = words.pop()
            side = side_named(word) or (
                _INITIALS.get(word.lower()) if initials else None
            )
            if side:
                return side, [match["name"] for match in found] + labels[len(classes) :]
    return None, labels


def _kinds(text: str) -> list[str | None]:
    return [
        next((k for k in _KINDS if re.fullmatch(_KINDS[k], word.lower())), None)
        for word in _WORD.findall(text[:200])
    ]
