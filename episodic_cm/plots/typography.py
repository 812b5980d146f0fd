"""Type that follows rcParams, fits its room, and shows users' text as it was typed."""

import heapq
import math
import unicodedata
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from episodic_cm.core.latex import as_latex
from episodic_cm.core.text import display_width, printable, whole_lines, wrapped

# Matplotlib's font of placeholders, which claims to have every character.
_PLACEHOLDERS = "Last Resort"
SMALLEST = 6  # points
LINE = 1.2  # the height of a line, in font sizes
NAME_SPACING = 1.0  # the lines of one name stand closer
LONGEST_NAME = 48  # columns of a line of a name, even where a figure can grow at will
# Type is scaled down, all sizes alike, until this many font sizes fit across a plot.
_FEWEST_EMS = 22


class Typography:
    """The fonts that can show some texts, and the size of each kind of label."""

    def __init__(self, texts: Iterable[str], across: float) -> None:
        """`across` is the width that the plot may take, in points."""
        self.families = _families(texts)
        scale = min(1, across / _FEWEST_EMS / mpl.rcParams["font.size"])

        def size(setting: Any, share: float = 1) -> float:
            wanted = font_manager.FontProperties(size=mpl.rcParams[setting]).get_size()
            return float(max(SMALLEST, round(wanted * scale * share, 1)))

        self.title, self.label = size("axes.titlesize"), size("axes.labelsize")
        self.tick, self.key = size("ytick.labelsize"), size("legend.fontsize", 0.8)
        # A figure that sizes itself is looked at on a screen, and can be enlarged.
        self.smallest = SMALLEST if across < math.inf else 5

    def at(self, size: float) -> dict[str, Any]:
        """Return the properties of a Text of this size."""
        return {"fontfamily": self.families, "fontsize": size, "usetex": False}

    def sizes(self) -> list[float]:
        """Return the sizes to try for tick labels, the largest first."""
        steps = math.ceil(2 * (self.tick - self.smallest))
        return [self.tick - step / 2 for step in range(steps)] + [self.smallest]

    def width(self, texts: Iterable[str], size: float) -> float:
        """Return the points that the widest line of some texts takes."""
        lines = {line for text in texts for line in text.split("\n")}
        font = font_manager.FontProperties(family=self.families, size=size)
        with without_glyph_warnings():
            boxes = [
                text_to_path.get_text_width_height_descent(line, font, ismath=False)
                for line in heapq.nlargest(4, sorted(lines), key=display_width)
            ]
        return max((float(width) for width, _, _ in boxes), default=0)

    def column_width(self, texts: Sequence[str]) -> float:
        """Return the width of one of `display_width`'s columns, in font sizes."""
        longest = max(map(display_width, texts), default=0)
        return max(1.05 * self.width(texts, 10) / 10 / max(longest, 1), 0.3)

    def wrap(self, text: str, size: float, points: float) -> str:
        """Return a text in lines of at most so many points, ready to be drawn."""
        parts = lines = list(map(printable, text.split("\n")))
        columns = max(map(display_width, lines))
        while columns > 2 and (widest := self.width(lines, size)) > points:
            longest = min(columns, max(map(display_width, lines)))
            columns = max(int(longest * points / widest), 2)
            lines = [line for part in parts for line in wrapped(part, columns)]
        return escape("\n".join(lines))


class Names(NamedTuple):
    """The labels of some of a plot's rows, and the points that they take."""

    shown: range  # the rows that have a label: all, or every nth
    labels: list[str]
    size: float  # of the type
    width: float
    height: float  # of the tallest, with the gap to the next


def whole_names(names: Sequence[Sequence[str]], font: Typography) -> Iterator[Names]:
    """Yield the ways to write names in full: largest type first, then fewest lines.

    A name comes in parts, which each start a line if it needs more than one. A line
    break within a part always stays.
    """
    wrappings = {}  # by the lines of the tallest name: the labels, and their ems across
    fewest = max((len("\n".join(parts).split("\n")) for parts in names), default=1)
    for allowed in range(1, 3 * fewest + 1):
        columns = _narrowest_wrap(names, allowed)
        lines = [_lines(parts, columns) for parts in names]
        if max(map(display_width, chain(*lines)), default=0) <= LONGEST_NAME:
            labels = ["\n".join(each) for each in lines]
            tallest = max(map(len, lines), default=1)
            wrappings[tallest] = labels, font.width(labels, 10) / 10
    for size in font.sizes():
        for tallest, (labels, ems) in wrappings.items():
            height = _ems(tallest) * size
            yield Names(range(len(names)), labels, size, ems * size, height)


def _narrowest_wrap(names: Sequence[Sequence[str]], most_lines: int) -> int:
    """Return the fewest columns at which no name takes more than so many lines."""
    longest = max((display_width(" ".join(parts)) for parts in names), default=0)
    widths = range(1, min(longest, 4 * LONGEST_NAME) + 1)

    def is_enough(columns: int) -> bool:
        return all(len(_lines(parts, columns)) <= most_lines for parts in names)

    return 1 + bisect_left(widths, True, key=is_enough)


def cut_names(
    names: Sequence[Sequence[str]], font: Typography, across: float, pitch: float
) -> Names:
    """Fit names into so many points across and down, by cutting or leaving out some."""
    shown = thinned(len(names), pitch, _ems(1) * font.smallest)
    size = font.smallest if shown.step == 1 else min(font.tick, 7)
    texts = [" ".join(names[row]) for row in shown]
    columns = int(min(max(across / font.column_width(texts) / size, 4), LONGEST_NAME))
    most = max(n for n in (1, 2, 3) if n == 1 or _ems(n) * size <= pitch)
    labels = []
    for row, text in zip(shown, texts, strict=True):
        parts = "\n".join(names[row]).split("\n")
        if len(parts) > most:
            parts = [text]
        lines = (wrapped(part, columns, most // len(parts)) for part in parts)
        labels.append("\n".join(chain.from_iterable(lines)))
    uses = Counter(labels)
    for place, row in enumerate(shown):
        if uses[labels[place]] > 1:  # cut alike; the row's number tells them apart
            cut = wrapped(f"{row + 1}: {texts[place]}", columns, most)
            labels[place] = "\n".join(cut)
    height = _ems(max((label.count("\n") + 1 for label in labels), default=1)) * size
    return Names(shown, labels, size, font.width(labels, size), height)


def thinned(count: int, pitch: float, needed: float) -> range:
    """Return which of some labels, `pitch` points apart, get the points they need."""
    if pitch >= needed:
        return range(count)
    round_steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return range(0, count, next(s for s in round_steps if s * pitch >= 1.5 * needed))


def _lines(parts: Sequence[str], columns: int) -> list[str]:
    if display_width(text := " ".join(parts)) <= columns:
        return text.split("\n")
    forced = "\n".join(parts).split("\n")
    return [line for part in forced for line in whole_lines(part, columns)]


def _ems(lines: int) -> float:
    """Return the height of a name, with a gap that sets several lines apart."""
    return 1.1 if lines == 1 else 1.05 * lines + 0.3


def escape(text: str) -> str:
    """Keep dollar signs from starting a formula."""
    # Unlike parse_math=False, this survives when matplotlib rebuilds the ticks.
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


class _PlainText(Text):
    """A text that stays plain under the pgf back end, which hands it to LaTeX."""

    written = ""  # what we wrote; a user's later text is left alone

    def get_text(self) -> str:
        """Return the text, as the back end that is drawing needs it."""
        text = super().get_text()
        canvas = type(getattr(self.figure, "canvas", None))
        if text != self.written or canvas.__name__ != "FigureCanvasPgf":
            return text
        lines = text.replace(r"\$", "$").split("\n")
        # matplotlib would take the backslash off an escaped dollar sign.
        return "\n".join(map(as_latex, lines)).replace(r"\$", r"\textdollar{}")


def keep_plain(ax: Axes) -> None:
    """Keep our texts from being read as LaTeX, whichever back end saves them later."""
    bars = [each.colorbar.ax for each in ax.collections if each.colorbar]
    for axes in ax, *bars:
        keep_texts_plain(axes)


def keep_texts_plain(artist: Artist) -> None:
    """Do the same for the texts of any artist, such as a legend."""
    for text in artist.findobj(Text):
        lines = text.get_text().split("\n")
        is_formula = is_math_text(text.get_text())  # such as the 10² of a colour bar
        if (
            type(text) is Text
            and lines != list(map(as_latex, lines))
            and not is_formula
        ):
            # matplotlib makes the texts of ticks itself, so we cannot pass it a class.
            plain: Any = text
            plain.written, plain.__class__ = text.get_text(), _PlainText


@contextmanager
def without_glyph_warnings() -> Iterator[None]:
    """Hide the warning for each missing glyph: `Typography` gave one for them all."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing")
        yield


def _families(texts: Iterable[str]) -> list[str]:
    """Return font families that can show all of `texts`, or warn once."""
    families = list(mpl.rcParams["font.family"])
    missing = {c for text in texts for c in text if unicodedata.category(c)[0] != "C"}
    missing -= _glyphs(font_manager.findfont(font_manager.FontProperties()), missing)
    if not missing:
        return families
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
            stacklevel=5,
        )
        # Listing it stops a further warning for each glyph when the figure is saved.
        families += {f.name for f in installed if f.name.startswith(_PLACEHOLDERS)}
    return families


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
