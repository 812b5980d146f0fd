"""Find the notes of a text that say what its rows are, such as "rows = predicted"."""

import re

from episodic_cm.inputs.count_tables import OTHER_SIDE, Clue, side_named

_AXIS = r"(?P<axis>rows?|col(?:umn)?s?)\b"
_SIDE = r"(?:ground[ -])?(?P<side>y_[a-z]+|[a-z]+)"
_NOUN = r"(?: (?:labels?|class(?:es)?|values?))?"
_LINK = r"(?:[ :=(>→-]|\b(?:are|is|the|an?|holds?|shows?|gives?|represents?)\b)+"
_FORMS = [
    # "predicted (rows)" and "true classes in the columns"
    rf"\b{_SIDE}{_NOUN}(?: ?\(| (?:are )?(?:in|as|on|along|down) (?:the )?){_AXIS}\)?",
    # "rows: actual" and "columns are the predicted labels"
    rf"\b{_AXIS}{_LINK}{_SIDE}{_NOUN}\)?",
]
# A comma that goes on to the next clause must not be left to pass for a delimiter.
_NOTES = [re.compile(f"{form}(?:,(?= ))?", re.IGNORECASE) for form in _FORMS]


def take_notes(text: str) -> tuple[str, list[Clue]]:
    """Return a text without such notes, line for line, and what they say."""
    clues = []

    def taken(note: re.Match[str]) -> str:
        side = side_named(note["side"])
        if side is None:  # as in "rows sum to one"
            return note[0]
        is_on_rows = note["axis"].lower().startswith("row")
        clues.append(Clue(side if is_on_rows else OTHER_SIDE[side], note[0].strip(",")))
        return ""

    lines = text.splitlines(keepends=True)
    for number, line in enumerate(lines):
        # The rows of a large matrix are long, and these two searches are the fastest.
        if "row" in (folded := line.lower()) or "col" in folded:
            for pattern in _NOTES:
                lines[number] = pattern.sub(taken, lines[number])
    return "".join(lines), clues
