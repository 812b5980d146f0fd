"""The ragged table, against lists of lists."""

import numpy as np
import pytest

from episodic_cm.core.ragged import Ragged


def ragged(rows):
    values = np.array([value for row in rows for value in row], np.int64)
    return Ragged.from_sizes(np.array([len(row) for row in rows], np.int64), v=values)


def listed(table):
    return [part.tolist() for part in np.split(table["v"], table.starts[1:])[:-1]]


@pytest.mark.parametrize("seed", range(5))
def test_every_operation(seed):
    rng = np.random.default_rng(seed)
    rows = [
        rng.integers(2 ** (n + 2), size=rng.integers(4)).tolist() for n in range(40)
    ]
    table, buffers, earlier = ragged([]), {}, []
    for start in range(0, 40, 2):  # the values outgrow one type after another
        table = table.followed_by(ragged(rows[start : start + 2]), buffers, "table")
        earlier.append(table)
    assert [listed(each) for each in earlier] == [rows[:n] for n in range(2, 42, 2)]
    assert table == ragged(rows) != ragged(rows[::-1])
    assert table.sum(table["v"]).tolist() == list(map(sum, rows))
    assert listed(table.between(7, 19)) == rows[7:19]
    chosen = rng.integers(40, size=9)
    assert listed(table.take(chosen)) == [rows[n] for n in chosen]
    assert table.rows.tolist() == [n for n, row in enumerate(rows) for _ in row]


def test_a_column_that_narrowing_would_change_is_refused():
    with pytest.raises(TypeError, match="'score' must be numbers"):
        Ragged.from_sizes(np.array([2]), score=np.array(["0.25", "0.75"]))
    with pytest.raises(ValueError, match="'shift' must not be negative"):
        Ragged.from_sizes(np.array([2]), shift=np.array([-1, 3]))
