"""Numbers and users' names as short, honest text."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# Thai, Chinese and Japanese have no spaces, and may break after any character.
_UNSPACED = "\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef"
_WORD = re.compile(f"(?:[{_UNSPACED}]|[_/-]*[^ _/{_UNSPACED}-]+[_/-]*|[_/-]+) *")


def rounded(value: float, digits: int, whole: float = 1) -> str:
    """Round a rate, without letting it read as none or all when it is not."""
    if math.isnan(value):
        return "n/a"
    text, step = f"{value:.{digits}f}", 10**-digits
    if value > 0 and float(text) == 0:
        return f"<{step:.{digits}f}"
    if value < 0 and float(text) == 0:  # as a kappa can be
        return f">-{step:.{digits}f}"
    if value < whole and float(text) == whole:
        return f">{whole - step:.{digits}f}"
    return text


def percent(rate: float, digits: int = 1) -> str:
    """Write a fraction as a percentage."""
    return "n/a" if math.isnan(rate) else rounded(100 * rate, digits, whole=100) + "%"


def level(confidence: float) -> str:
    """Write a confidence level with the digits that it has."""
    return f"{100 * confidence:.10g}%"


def counted(number: int, noun: str) -> str:
    """Write "1 class" or "1,200 classes"."""
    if number != 1:
        endings = {"s": "ses", "y": "ies"}
        noun = noun[:-1] + endings.get(noun[-1], noun[-1] + "s")
    return f"{number:,} {noun}"


def capitalized(text: str) -> str:
    """Raise the first letter. Unlike str.capitalize, this keeps the F of "macro F1"."""
    return text[:1].upper() + text[1:]


def span(low: int, high: int) -> str:
    """Write "5" or "5 to 50"."""
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def preview(values: Sequence[object]) -> str:
    """Show a list briefly, for a message."""
    shown = list(map(repr, values[:8]))
    if len(values) > 8:
        shown = [*shown[:3], "...", repr(values[-1])]
    return f"[{', '.join(shown)}]"


def display_width(text: str) -> int:
    """Count the terminal columns of a text: Chinese takes two, an accent none."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def printable(text: str) -> str:
    """Replace line breaks and control characters by spaces."""
    if text.isprintable():
        return text
    breaking = ("Cc", "Cs", "Zl", "Zp")
    return "".join(" " if unicodedata.category(c) in breaking else c for c in text)


def printable_lines(text: str) -> str:
    """Do the same, but keep the line breaks that a caller put into a label."""
    return "\n".join(map(printable, text.split("\n")))


def one_line(text: str, width: int) -> str:
    """Fit a name on one line, cutting its middle: names often differ at the end."""
    text = printable(text)
    short, kept = text, min(len(text), width)
    while display_width(short) > width:
        kept -= 1
        short = f"{text[: kept - kept // 2]}…{text[len(text) - kept // 2 :]}"
    return short


def wrapped(text: str, width: int, most_lines: int | None = None) -> list[str]:
    """Break a text into lines of a width, between words.

    A word that is wider, or a text of too many lines, loses its middle.
    """
    room = display_width(text) if most_lines is None else width * most_lines
    while True:
        short = one_line(text, max(room, 1))
        lines = [one_line(line, width) for line in whole_lines(short, width)]
        if most_lines is None or len(lines) <= most_lines:
            return lines
        room = min(room, display_width(short)) - 1


def whole_lines(text: str, width: int) -> list[str]:
    """Break a text at spaces and after _, - and /. A line may be one longer word."""
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and display_width(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def points(difference: float, digits: int = 2, *, signed: bool = True) -> str:
    """Write a difference of two rates as a number of percentage points."""
    if math.isnan(difference):
        return "n/a"
    # Without the noise of subtraction, equal gaps round alike.
    size = round(100 * abs(difference), 10)
    if size and not round(size, digits):  # it shows its first digit, to have a sign
        digits = -math.floor(math.log10(size))
    sign = "" if not size else "-" if difference < 0 else "+" if signed else ""
    return sign + rounded(size, digits, whole=100)


class Notation(NamedTuple):
    """How the values of a metric, and the gaps between them, are written."""

    in_percent: bool = True
    digits: int = 2  # after the point

    @classmethod
    def plain(cls, spread: float, value: float) -> "Notation":
        """Show two significant digits of a ± or, without one, four of the value."""
        size, wanted = (spread, 2) if 0 < spread < math.inf else (abs(value), 4)
        if not 0 < size < math.inf:
            return cls(in_percent=False)
        exponent = int(f"{size:.{wanted - 1}e}".partition("e")[2])
        return cls(False, max(wanted - 1 - exponent, 0))

    @property
    def unit(self) -> str:
        """What follows a gap."""
        return " points" if self.in_percent else ""

    def number(self, value: float) -> str:
        """Write a value without a percent sign, as in a table."""
        if self.in_percent:
            return rounded(100 * value, self.digits, whole=100)
        return (
            "n/a"
            if math.isnan(value)
            else f"{round(value, self.digits) + 0.0:.{self.digits}f}"
        )

    def value(self, value: float) -> str:
        """Write a value, or the ± of one."""
        return percent(value, self.digits) if self.in_percent else self.number(value)

    def gap(self, difference: float, *, signed: bool = True) -> str:
        """Write a difference, without its `unit`."""
        if self.in_percent:
            return points(difference, self.digits, signed=signed)
        sign = "-" if difference < 0 else "+" if signed and difference > 0 else ""
        return sign + self.number(abs(difference))

    def size(self, difference: float) -> str:
        """Write the size of a difference, or its ±, with its `unit`."""
        return self.gap(abs(difference), signed=False) + self.unit


def scope_text(over: str, units: int, with_these_supports: bool = False) -> str:
    """Say what an interval is over and how many those were: "over 20 subjects"."""
    # Runs that differ in a seed need not have been trained anew.
    unit = {"classes": "class", "trainings": "run"}.get(over, over[:-1])
    text = f"over {counted(units, unit)}"
    return f"{text}, with these supports" if with_these_supports else text
