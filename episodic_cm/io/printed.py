"""The print() of a numpy array, a tensor or a nested list."""

import re

from episodic_cm.io.lines import Line

_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_OPENING = re.compile(r"(?:^|[(:=\[]) *(\[)\s*\[ *[-\d]", re.MULTILINE)
_ROW_OF_COUNTS = re.compile(r"(?:^|[,; \t])\d+[,; \t]+\d+[,; \t\r]*$", re.MULTILINE)
_CLOSING = re.compile(r"\]\s*\]")
_ROW = re.compile(r"\[([^\[\]]*)\]")


def printed_rows(text: str) -> list[Line] | None:
    """Return the rows of a printed array, or None if the text has none."""
    if "[" not in text:
        return None
    text = _COMMENT.sub("", text)
    if not (opening := _OPENING.search(text)):
        return None
    start = opening.start(1)
    line = text.count("\n", 0, start) + 1
    if not (closing := _CLOSING.search(text, start)):
        raise ValueError(f"the array that starts on line {line} is cut off")
    around = f"{text[:start]}\n{text[closing.end() :]}"
    if _OPENING.search(around) or len(_ROW_OF_COUNTS.findall(around)) > 1:
        raise ValueError("it holds two tables or more; keep one in each file")
    block = text[start + 1 : closing.start() + 1]
    if "..." in block:
        raise ValueError(
            f"print() left rows and columns out of the array on line {line}; "
            "save the matrix again, with np.savetxt"
        )
    if stray := _ROW.sub("", block).strip(", \t\r\n"):
        raise ValueError(
            f"the array on line {line} has {stray[:40]!r} between its rows"
        )
    rows, done = [], 0
    for row in _ROW.finditer(block):
        line += block.count("\n", done, row.start())
        done = row.start()
        rows.append(Line(line, row[1].replace(",", " ").split()))
    return rows
