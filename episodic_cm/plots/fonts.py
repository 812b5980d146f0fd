"""Make users' text appear as it was typed, in any script."""

import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

# Matplotlib's font of placeholders, which claims to have every character.
_PLACEHOLDERS = "Last Resort"


def escape(text: str) -> str:
    """Keep dollar signs from starting a formula."""
    # Unlike parse_math=False, this survives when matplotlib rebuilds the ticks.
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def text_style(texts: Iterable[str]) -> dict[str, Any]:
    """Return Text properties that can show all of `texts`, or warn once."""
    families = list(mpl.rcParams["font.family"])
    missing = {c for text in texts for c in text if unicodedata.category(c)[0] != "C"}
    missing -= _glyphs(font_manager.findfont(font_manager.FontProperties()), missing)
    if missing:
        _register_new_fonts()
    installed = font_manager.fontManager.ttflist
    # The regular face first, then by name, so that every run picks the same font.
    for font in sorted(installed, key=lambda f: (f.weight != 400, f.name)):
        usable = font.style == "normal" and not font.name.startswith(_PLACEHOLDERS)
        if missing and usable and (found := _glyphs(font.fname, missing)):
            families.append(font.name)
            missing -= found
    if missing:
        warnings.warn(
            f"No installed font has {''.join(sorted(missing)[:8])!r}. Install one "
            "that does, such as Noto Sans CJK (on Debian and Ubuntu: fonts-noto-cjk).",
            stacklevel=4,
        )
        # Listing it stops a further warning for each glyph when the figure is saved.
        families += {f.name for f in installed if f.name.startswith(_PLACEHOLDERS)}
    return {"fontfamily": families, "usetex": False}


def _glyphs(path: str, characters: set[str]) -> set[str]:
    """Return those of the characters that a font file has."""
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # removed since matplotlib listed it
        return set()
    return {char for char in characters if font.get_char_index(ord(char))}


def _register_new_fonts() -> None:
    """Add the fonts installed since matplotlib made its list, which it never renews."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, ValueError):  # one that it cannot use
            font_manager.fontManager.addfont(path)
