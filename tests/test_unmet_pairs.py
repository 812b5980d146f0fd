"""A log or a matrix keeps which pairs of classes never met."""

import base64
import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import ABC, ROOT, collect, random_episodes
from numpy.testing import assert_array_equal

import episodic_cm as ecm


def grey(results, **options):
    ax = results.plot(split_colors=False, annotate=False, figsize=(3, 3), **options)
    return np.ma.getmaskarray(ax.collections[0].get_array())


def never_met(episodes, ids):
    met = {(c[t], other) for c, gt, _ in episodes for t in gt for other in c}
    return np.array([[(i, j) not in met for j in ids] for i in ids])


def through_a_log(results):
    results.save_log("log.txt")
    return ecm.load_log("log.txt")


def header():
    return json.loads(Path("log.txt").read_text().partition("\n")[0][1:])


@pytest.mark.parametrize("options", [{}, {"no_answer": -1, "num_classes": 14}])
@pytest.mark.parametrize("count", [8, 60])  # fewer offers than cells, and more
def test_a_matrix_has_the_grey_cells_of_its_run(count, options):
    episodes = random_episodes(0, count, way=3, queries=2)
    agg = collect(episodes, **options)
    expected, size = never_met(episodes, agg.class_ids), len(agg.class_ids)
    matrix, log = agg.to_matrix(), through_a_log(agg)
    assert header()["version"] == 3
    assert_array_equal(np.loadtxt("log.txt", dtype=int), agg.matrix)
    for results in (
        agg,
        matrix,
        pickle.loads(pickle.dumps(matrix)),
        log,
        through_a_log(log),
    ):
        assert_array_equal(grey(results)[:, :size], expected)
    zoom = agg.class_ids[:1:-2]
    assert_array_equal(grey(log, classes=zoom), grey(agg, classes=zoom))
    assert matrix == log
    assert_array_equal(log.normalized(), agg.normalized())
    agg.save_log("table.csv")
    assert ecm.load_log("table.csv") == log


def test_a_log_without_such_pairs_keeps_its_old_version():
    test_set = ecm.EpisodeAggregator(3)
    test_set.add_queries([0, 1], [0, 0])
    for agg in collect(random_episodes(0, 40, range(4), way=3)), test_set:
        through_a_log(agg)
        assert header()["version"] == 1


def test_after_a_merge_a_pair_is_grey_if_it_met_in_no_part():
    lists = [random_episodes(n, 5, range(2 * n, 7 + 2 * n), 3) for n in range(3)]
    parts = [collect(each).to_matrix() for each in lists]
    whole = ecm.merge([through_a_log(parts[0]), *parts[1:]])
    episodes = [episode for each in lists for episode in each]
    assert_array_equal(grey(whole), never_met(episodes, whole.class_ids))

    # In another program's matrix, any pair may have met.
    foreign = ecm.ConfusionMatrix(np.eye(11, dtype=int))
    assert not grey(whole + foreign).any()
    from_labels = ecm.ConfusionMatrix.from_labels
    assert not grey(from_labels([0, 1], [0, 0]) + from_labels([2], [2])).any()


def test_the_grey_cells_follow_their_classes_into_another_order():
    names, episodes = list("abcdef"), random_episodes(0, 5, range(6), 3)
    collect(episodes, class_names=names).save_log("log.txt")
    turned = ecm.load_log("log.txt", class_names=names[::-1])
    assert_array_equal(grey(turned), never_met(episodes, range(5, -1, -1)))


def test_only_a_matrix_that_knows_calls_its_zeros_no_errors():
    agg = collect(random_episodes(0, 40, range(20), way=3))
    for results, expected in [
        (through_a_log(agg), ["no errors", "no data"]),
        (ecm.ConfusionMatrix(agg.matrix + np.eye(20, dtype=int)), ["zero"]),
    ]:
        assert [
            text.get_text() for text in results.plot().get_legend().texts
        ] == expected
        layout = results.plot_interactive().to_json()
        assert ("never met" in layout) == ("no errors" in layout) == (len(expected) > 1)


def test_the_page_of_a_log_says_that_a_pair_never_met(browser):
    agg = collect([([0, 1], [0, 1], [1, 1]), ([1, 2], [0, 1], [0, 1])])
    through_a_log(agg).report().to_html("page.html")
    for true, text in (0, "never met"), (1, "0 of the 2 queries"):
        browser.open("page.html", address=f"#class={true}&taken-for=2")
        assert text in browser.one("#panel").text


def test_a_long_run_makes_a_small_matrix_and_so_do_many_classes():
    for size in 12, 300_000:
        classes = np.random.default_rng(0).integers(size // 2, size=(5000, 1)) * 2 + [
            0,
            1,
        ]
        agg = ecm.EpisodeAggregator()
        agg.add_episodes(classes, [0, 1], [[0, 0]] * 5000)
        assert len(pickle.dumps(agg.to_matrix())) < 3000 + 40 * len(agg.class_ids)


def stored_run():
    episodes = [(["b", "a"], [0, 1], [1, -1]), (["b", "c"], [0, 1], [0, 1])]
    return collect(episodes, no_answer=-1)


def test_a_stored_log_and_matrix_of_version_3_open():
    data = ROOT / "tests/data"
    for stored in (
        ecm.load_log(data / "log_v3.txt"),
        pickle.loads((data / "matrix_v3.pickle").read_bytes()),
    ):
        assert stored == stored_run().to_matrix()
        assert np.argwhere(grey(stored)).tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("bits", "message"),
    [(b"\xff\x80", "never met has a count"), (b"\x00" * 9999, "one bit for each cell")],
    ids=["a pair with a count", "too long"],
)
def test_a_header_that_contradicts_its_matrix_is_refused(bits, message):
    ecm.ConfusionMatrix(ABC).save_log("log.txt")
    packed = base64.b64encode(zlib.compress(bits)).decode()
    fields = header() | {"version": 3, "no_answer": None, "never_met": packed}
    del fields["crc32"]
    counts = np.array(ABC, "<i8").tobytes()
    fields["crc32"] = zlib.crc32(counts, zlib.crc32(json.dumps(fields).encode()))
    np.savetxt("log.txt", ABC, "%d", header=json.dumps(fields))
    with pytest.raises(ValueError, match=message):
        ecm.load_log("log.txt")
