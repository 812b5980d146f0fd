import json
import re
import unicodedata

import numpy as np
import pytest
from helpers import RICE, RICE_NAMES, collect, random_episodes, words

import episodic_cm as ecm
from episodic_cm.core.text import points


def test_the_report_of_a_small_run():
    agg = collect(
        [([0, 1], [0, 0, 0, 1], [0, 1, 1, 1]), ([0, 2, 3], [0, 1], [0, 1])],
        ["hard", None],
        class_names=["ant", "bee", "cat", "dog", "eel"],
        metadata={"shot": 5},
    )
    for phrase in [
        "2 to 3-way 5-shot, 2 episodes",
        "5 classes, 6 queries (2 to 4 an episode)",
        "shot=5",
        "75.00%, 21.41% to 97.06% (95% CI over 2 episodes); 66.67% of all queries",
        "precision 77.78%, recall 83.33%, F1 72.22%",
        "1 to 4 queries a class",
        "1 class never drawn: eel",
        "1 class without queries: dog",
        "70.0% of class pairs never met",
        "ant 2 4 50.0%",
        "ant bee 1 2/3",
        "pulls what was counted toward the run's usual rate",
        "provisional",
        "this test set, not for new samples or classes",
    ]:
        assert phrase in words(agg.report())
    assert "Worst episodes" not in str(agg.report())
    assert agg.report().to_dict()["worst_episodes"][0]["episode_id"] == "hard"
    assert repr(agg) == "<EpisodeAggregator: 5 classes, 2 episodes>"
    assert "<h4>Weakest classes</h4>" in agg._repr_html_()


@pytest.mark.parametrize("count", [1, 20])
def test_distances_as_scores_are_called_out(count):
    episodes = random_episodes(0, count, way=5, queries=75, skill=0.9)
    distances = [(c, gt, 1 - np.eye(5)[pred]) for c, gt, pred in episodes]
    assert re.search("below chance.*distances", words(collect(distances).report()))
    assert "below chance" in words(ecm.ConfusionMatrix([[1, 99], [99, 1]]).report())
    for seed in range(10):
        guesses = collect(random_episodes(seed, count, skill=0))
        assert not guesses.report().to_dict()["below_chance"]


def test_class_ids_as_local_labels_are_called_out():
    def run(label_space):
        rng, agg = np.random.default_rng(1), ecm.EpisodeAggregator(77)
        agg.metadata["labels"] = label_space
        for _ in range(40):
            classes = rng.permutation(77)
            scores = classes[:, None] == classes  # a perfect model
            agg.add_episode(classes, classes, 1.0 * scores, label_space=label_space)
        return agg

    wrong, right = run("local"), run("global")
    assert 1 / 77 < wrong.metrics()["accuracy"] < 0.02
    assert wrong.report().to_dict()["near_chance"]
    assert "chance" not in words(right.report())
    comparison = ecm.compare(right, wrong, names=["right", "wrong"])
    for result in wrong.report(), wrong.to_matrix().report(), comparison:
        assert re.search("told from chance.*label_space.*order", words(result))
    assert "For wrong, the accuracy cannot be told" in words(comparison)
    for result in wrong.report(), comparison, ecm.table([right, wrong], rows="labels"):
        assert "cannot be told from chance." in result.describe()
        assert "label_space" not in result.describe()


@pytest.mark.parametrize(
    ("right", "wrong", "unanswered", "cautions"),
    [
        (52, 48, 0, ["near_chance"]),
        (45, 55, 0, ["near_chance"]),
        (51, 48, 0, []),  # too few queries
        (56, 44, 0, []),  # the interval reaches chance, but the accuracy is not near
        (5200, 4800, 0, []),  # the reverse
        (20, 80, 0, ["below_chance"]),
        (100, 5, 95, []),  # a good model that often abstains
    ],
)
def test_when_an_accuracy_is_near_chance(right, wrong, unanswered, cautions):
    pred = np.repeat([0, 1, -1], [right, wrong, unanswered])
    agg = ecm.EpisodeAggregator(2, no_answer=-1)
    agg.add_queries(np.zeros_like(pred), pred)
    for numbers in agg.report().to_dict(), agg.to_matrix().report().to_dict():
        assert [k for k in ("near_chance", "below_chance") if numbers[k]] == cautions


def test_lines_that_say_nothing_are_left_out():
    report = collect(random_episodes(0, 30, range(2), way=2), num_classes=2).report()
    numbers = report.to_dict()
    assert numbers["pairs_never_met"] == 0
    assert numbers["accuracy_over_classes"]["low"] is None
    assert numbers["episode_accuracy"]["why_none"] is None
    assert "every class was drawn" in words(report)
    assert "never met" not in words(report)
    assert "too few data" not in words(report)


def test_a_specific_reason_for_no_interval_is_printed():
    episodes = random_episodes(0, 30, range(1, 12), way=2)
    report = collect([([0, c[0]], gt, pred) for c, gt, pred in episodes]).report()
    reason = report.to_dict()["accuracy_over_classes"]["why_none"]
    assert reason.startswith("a class is on offer in every episode")
    assert f"for new classes: no interval ({reason})" in words(report)


def test_the_advice_on_episodes_settles_the_ranking(omniglot):
    needed = omniglot.report().to_dict()["episodes_needed"]
    assert f"About {needed:,} episodes" in words(omniglot.report())
    classes = np.random.default_rng(0).random((needed, 114)).argsort()[:, :5]
    longer = ecm.EpisodeAggregator(114)
    longer.add_episodes(classes, range(5), np.zeros((needed, 5)))
    assert longer.report().to_dict()["median_meetings"] == pytest.approx(20, abs=1)
    assert "provisional" not in str(longer.report())


def test_no_number_of_episodes_is_promised_for_pairs_that_cannot_meet():
    agg = collect([([n, n + 1], [0, 1], [1, 1]) for n in (0, 2, 4)] * 30)
    assert "keeps most pairs apart" in words(agg.report())


@pytest.mark.parametrize("size", [20, 50_000])
def test_it_fits_one_screen(size):
    names = [f"{'long name ' * 9}\x1b[2J\n{n}" for n in range(size)]
    episodes = random_episodes(0, 30, range(size), way=20)
    text = str(
        collect(episodes, class_names=names, metadata={"a": "b " * 500}).report()
    )
    assert len(text.splitlines()) <= 32
    assert max(map(len, text.splitlines())) <= 120
    assert "\x1b" not in text


def test_names_are_whole_in_a_notebook_and_never_alike_in_a_terminal():
    names = [f"Black-throated {c} Warbler (adult male)" for c in ("Blue", "Gray")]
    names += [f"{'a' * 90}{n}{'a' * 90}" for n in (1, 2)]
    report = ecm.ConfusionMatrix(np.ones((4, 4), int), class_names=names).report()
    assert all(f">{name}<" in report._repr_html_() for name in names)
    rows = str(report).split("Weakest classes")[1].splitlines()[2:6]
    shown = [row.rsplit(maxsplit=2)[0].strip() for row in rows]
    assert shown[:2] == names[:2]
    assert ["1" in shown[2], "2" in shown[3]] == [True, True]
    assert max(map(len, str(report).splitlines())) <= 120


@pytest.mark.parametrize("length", [20, 60])
def test_a_name_is_cut_only_where_a_line_would_pass_120_columns(length):
    names = [f"{n}_card_payment".ljust(length, "x") for n in range(12)]
    a, b = (
        collect(random_episodes(0, 300, skill=skill), class_names=names)
        for skill in (0.9, 0.5)
    )
    for result in a.report(), ecm.compare(a, b, names=["ViT-B/16", "ResNet-12"]):
        assert len(str(result).splitlines()) <= 32
        assert ("…" in str(result)) == (length == 60)
        for block in str(result).split("\n\n"):
            longest = max(map(len, block.splitlines()))
            assert 119 * ("…" in block) <= longest <= 120


def test_cautions_stay_and_the_tables_make_room_for_them():
    episodes = random_episodes(0, 40, range(200), way=5, queries=75, skill=0.9)
    wrong = [(c, gt, (np.array(pred) + 1) % 5) for c, gt, pred in episodes]
    text = str(collect(wrong * 2, num_classes=200, metadata={"shot": 1}).report())
    for caution in "came before", "below chance", "provisional", "never drawn":
        assert caution in words(text)
    assert len(text.splitlines()) <= 32
    assert not re.search(r"query_ids|support_ids|\w=[^1]", text)


def test_equal_gaps_print_alike_and_a_tiny_one_keeps_its_sign():
    assert points(0.3333 - 0.2, 1) == points(0.3667 - 0.2334, 1) == "+13.3"
    assert points(23 / 400 - 0, 1) == points(399 / 400 - 376 / 400, 1)
    assert [points(gap, 1) for gap in (-0.0003, 0.00096, 1e-17)] == [
        "-0.03",
        "+0.1",
        "0.0",
    ]


def test_a_comparison_explains_the_metric_that_it_is_by():
    a, b = (collect(random_episodes(0, 300, skill=skill)) for skill in (0.9, 0.5))
    html = ecm.compare(a, b, metric="macro_f1")._repr_html_()
    assert "The macro F1 is the plain mean" in html
    assert "accuracy" not in html.lower()


def test_columns_line_up_with_chinese_names():
    text = str(
        ecm.ConfusionMatrix(RICE, class_names=[*RICE_NAMES[:3], "e\u0301"]).report()
    )
    for block in text.split("\n\n")[1:3]:
        lines = [unicodedata.normalize("NFC", line) for line in block.splitlines()[1:]]
        widths = {
            len(line) + len(re.findall("[\u4e00-\u9fff]", line)) for line in lines
        }
        assert len(lines) > 3
        assert len(widths) == 1


def test_a_bare_matrix_says_what_it_lacks():
    cm = ecm.ConfusionMatrix([[10**6, 1], [0, 1]], class_names=["crane", "crane"])
    text = words(cm.report())
    assert "no episodes, so no pair rates and no intervals" in text
    assert "Accuracy >99.99%" in text
    assert "crane (0) crane (1) 1 <0.1%" in text


@pytest.mark.parametrize("episodes", [[], [([0], [0], [0])], random_episodes(0, 30)])
@pytest.mark.parametrize("size", [None, 12])
def test_to_dict_is_valid_json(episodes, size):
    agg = collect(episodes, np.arange(30), num_classes=size)
    for results in agg, agg.to_matrix():
        summary = results.report().to_dict()
        assert json.loads(json.dumps(summary, allow_nan=False)) == summary
        assert summary["num_queries"] == sum(len(gt) for _, gt, _ in episodes)
        assert not re.search(r"\bnan\b", str(results.report()))
