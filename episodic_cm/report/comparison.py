"""The wording of a comparison."""

import pandas as pd

from episodic_cm.core.text import counted, level, one_line, percent, percent_range
from episodic_cm.report.section import NAME_WIDTH, SCOPE, Section
from episodic_cm.stats.accuracy import Estimate

_MAX_ROWS = 10


def sections(
    difference: Estimate, p_value: float, paired: bool, per_class: pd.DataFrame
) -> list[Section]:
    """Put the fields of a `Comparison` into words and a table."""
    test = "paired t test on the same episodes"
    if not paired:
        test = "unpaired (Welch), as the runs hold different episodes"
    found = per_class[per_class["significant"]].sort_values("p_adjusted", kind="stable")
    tested = counted(int(per_class["difference"].count()), "class")
    rate = level(1 - difference.confidence)
    facts = [
        ("Accuracy", str(difference)),
        ("Test", f"{test}, p {_p_value(p_value, '= ')}"),
        (
            "Classes",
            f"{len(found):,} of {tested} differ, at a false-discovery rate of {rate}",
        ),
    ]
    table = [["class", "recall a", "recall b", "a minus b", "adjusted p"]] + [
        [
            one_line(row["name"], NAME_WIDTH),
            percent(row["recall_a"]),
            percent(row["recall_b"]),
            percent_range(row["low"], row["high"]),
            _p_value(row["p_adjusted"]),
        ]
        for row in found.head(_MAX_ROWS).to_dict("records")
    ]
    clearest = Section("Clearest differences", table=table, align="<>>>>")
    note = f"This compares two checkpoints, not two training methods. {SCOPE}"
    return [
        Section("a minus b", facts),
        *[clearest] * (len(found) > 0),
        Section(note=note),
    ]


def _p_value(p: float, equals: str = "") -> str:
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.3g}"
