from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import collect, state
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm

GLOBAL = {"label_space": "global"}
EPISODES = [
    (({4, 7}, [0], [0]), {}, TypeError, "episode_classes is a set"),
    (([4, 4, 7], [0], [0]), {}, ValueError, "repeats the id 4.*infer_classes"),
    (([], [0], [0]), {}, ValueError, "episode_classes must be a flat, non-empty"),
    (([[4, 7]], [0], [0]), {}, ValueError, r"shape \(1, 2\); add_episodes"),
    (("47", [0], [0]), {}, ValueError, "episode_classes must be a flat"),
    (([4, "7"], [0], [0]), {}, TypeError, "mixes numbers and strings"),
    (([4, True], [0], [0]), {}, TypeError, "episode_classes holds booleans"),
    (([4.5, 7], [0], [0]), {}, ValueError, "4.5, not a whole number"),
    (([4, None], [0], [0]), {}, TypeError, "episode_classes.*NoneType"),
    (([b"a", b"\xff"], [0], [0]), {}, ValueError, "not UTF-8"),
    (([4, 2**70], [0], [0]), {}, ValueError, "does not fit in 64 bits"),
    (([4, 2**63], [0], [0]), {}, ValueError, "too large to be read exactly"),
    ((np.float32([4, 2**24 + 1]), [0], [0]), {}, ValueError, "too large.*as int64"),
    (([4, 7], [0, 0, 1], [0, 2, 1]), {}, ValueError, r"pred holds 2.*0\.\.1"),
    (([4, 7], [-1], [0]), {}, ValueError, "gt holds -1.*ignore_index"),
    (([4, 7], [4], [7]), {}, ValueError, "gt holds 4.*label_space='global'"),
    (([4, 7], [0], [True]), {}, TypeError, "pred holds booleans"),
    (([4, 7], np.array([True]), [0]), {}, TypeError, "gt holds booleans"),
    (([4, 7], [0], [0.7]), {}, ValueError, "pred holds 0.7.*scores need one column"),
    (([4, 7], [0], [[0.7]]), {}, ValueError, "pred holds 0.7"),
    (([4, 7], [0], [np.inf]), {}, ValueError, "pred holds inf"),
    (([4, 7], [np.nan], [0]), {}, ValueError, "gt holds NaN"),
    (([4, 7], [0], [[np.nan, 1]]), {}, ValueError, "pred holds NaN"),
    (([4, 7], [0], [[1j, 1]]), {}, TypeError, "pred holds complex"),
    (([4, 7], [0], [["a", "b"]]), {}, TypeError, "pred has the shape of scores"),
    (([4, 7], ["a"], [0]), {}, TypeError, "gt holds the string 'a'.*global"),
    (([4, 7], np.ma.masked_equal([0, 1], 1), [0, 0]), {}, ValueError, "gt has masked"),
    (([4, 7], iter([0]), [0]), {}, TypeError, "gt must be a list"),
    (([4, 7], [0, 1], [0]), {}, ValueError, r"2 queries but pred has shape \(1,\)"),
    (([4, 7], [], []), {}, ValueError, "gt is empty"),
    (([4, 7], 0, 0), {}, ValueError, r"gt must have shape \(Q,\)"),
    (([4, 7], np.eye(2), [0, 1]), {}, ValueError, "argmax.*one-hot"),
    (([4, 7], np.eye(2), np.eye(2)), {}, ValueError, "reshape.*masks"),
    (
        ([4, 7], [0], np.ones((1, 1, 2))),
        {},
        ValueError,
        "add_episodes for a meta-batch",
    ),
    (([4, 7], [0], [[0, 1, 2]]), {}, ValueError, "3 scores a query for 2 classes"),
    (([4, 7], [0, 1], [[0, 1], [1]]), {}, ValueError, "pred has rows of unequal"),
    (
        ([4, 7], [4], [5]),
        GLOBAL,
        ValueError,
        r"pred holds 5, which is not in.*\[4, 7\]",
    ),
    (([4, 7], [9], [4]), GLOBAL, ValueError, "gt holds 9, which is not in"),
    (([4, 7], ["4"], [4]), GLOBAL, TypeError, "gt holds ids like '4'"),
    (([4, 7], [0], [0]), {"label_space": "Local"}, ValueError, "not 'Local'"),
    (([4, 7], [0], [0]), {"episode_id": 1.5}, TypeError, "episode_id must be"),
    (([4, 7], [0], [0]), {"episode_id": True}, TypeError, "episode_id holds booleans"),
    (([1, 2], [0], [0]), {"episode_id": "e"}, ValueError, "'e' was already recorded"),
    (([1, 2, 3], [0], [1]), {"episode_id": "e"}, ValueError, "other classes or counts"),
]
TWO = [[4, 7], [7, 5]]
BATCHES = [
    (([4, 7], [0], [[0], [0]]), {}, ValueError, r"shape \(B, way\).*own class list"),
    (
        ([[4, 7], [5, 5]], [0], [[0], [0]]),
        {},
        ValueError,
        r"classes\[1\] repeats the id 5",
    ),
    (([[4, 7], [5]], [0], [[0], [0]]), {}, ValueError, "unequal length"),
    (([{4, 7}], [0], [[0]]), {}, TypeError, "is a set"),
    ((TWO, [0], [[0], [2]]), {}, ValueError, "pred holds 2"),
    ((TWO, [[0], [-1]], [[0], [0]]), {}, ValueError, "gt holds -1"),
    ((TWO, [0, 0], [0, 0]), {}, ValueError, "reshape a flattened meta-batch"),
    ((TWO, [0, 0], [[0], [0]]), {}, ValueError, r"gt must have shape \(2, 1\)"),
    ((TWO, [], [[], []]), {}, ValueError, "Q > 0"),
    ((TWO, [0], np.ones((2, 1, 3))), {}, ValueError, "3 scores a query"),
    ((TWO, [0], [[[0, 1]], [[np.nan, 0]]]), {}, ValueError, "pred holds NaN"),
    (([("a", "b"), ("c", "d")], [0], [[0], [0]]), {}, ValueError, "square list"),
    ((TWO, [7], [[4], [4]]), GLOBAL, ValueError, r"pred holds 4.*\[7, 5\]"),
    ((TWO, [0], [[0], [0]]), {"label_space": None}, ValueError, "label_space must"),
    (
        (TWO, [0], [[0], [0]]),
        {"episode_ids": [1]},
        ValueError,
        "each of the 2 episodes",
    ),
    ((TWO, [0], [[0], [0]]), {"episode_ids": [1, 1]}, ValueError, "1 was already"),
    ((TWO, [0], [[0], [0]]), {"episode_ids": [1, "e"]}, ValueError, "'e' was already"),
]


@pytest.mark.parametrize("num_classes", [None, 10])
@pytest.mark.parametrize(
    ("method", "args", "options", "error", "message"),
    [("add_episode", *case) for case in EPISODES]
    + [("add_episodes", *case) for case in BATCHES],
)
def test_a_refusal_names_the_cause_and_changes_nothing(
    num_classes, method, args, options, error, message
):
    agg, untouched = (
        collect([([1, 2], [0], [1])], ["e"], num_classes=num_classes) for _ in range(2)
    )
    with pytest.raises(error, match=message):
        getattr(agg, method)(*args, **options)
    assert state(agg) == state(untouched)
    for each in agg, untouched:
        each.add_episode([3, 1], [0], [0], episode_id=1)
    assert state(agg) == state(untouched)


@pytest.mark.parametrize(
    ("options", "classes", "error", "message"),
    [
        ({"num_classes": 5}, [1, 5], ValueError, r"holds 5.*\[0, 1, 2, 3, 4\]"),
        ({"num_classes": 5}, [1, -1], ValueError, "holds -1.*class_ids="),
        ({"num_classes": 5}, ["1", "2"], ValueError, "holds '1'"),
        ({"class_ids": [2, 1]}, [1, 0], ValueError, "holds 0"),
        ({}, ["1", "2"], TypeError, "all integers or all strings"),
    ],
)
def test_foreign_ids(options, classes, error, message):
    agg = collect([([1, 2], [0], [1])], **options)
    before = state(agg)
    with pytest.raises(error, match=message):
        agg.add_episode(classes, [0], [0])
    with pytest.raises(error, match=message):
        agg.add_episodes([classes], [0], [[0]])
    assert state(agg) == before


def test_a_refused_first_batch_does_not_fix_the_type_of_ids():
    agg = ecm.EpisodeAggregator()
    with pytest.raises(ValueError, match="already recorded"):
        agg.add_episodes(TWO, [0], [[0], [0]], episode_ids=[1, 1])
    agg.add_episode(["a"], [0], [0])
    assert agg.class_ids == ["a"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_classes": 0}, ValueError, "num_classes must be at least 1"),
        ({"num_classes": 2.0}, TypeError, "num_classes must be an integer"),
        ({"num_classes": True}, TypeError, "num_classes must be an integer"),
        ({"num_classes": 3, "class_ids": [1, 2]}, ValueError, "3 but class_ids has 2"),
        ({"class_ids": [1, 1]}, ValueError, "class_ids repeats the id 1"),
        ({"class_ids": {1, 2}}, TypeError, "class_ids is a set"),
        ({"class_ids": [1, "a"]}, TypeError, "class_ids mixes"),
        ({"class_names": "abc"}, TypeError, "list or a mapping, not a str"),
        ({"class_names": {"a", "b"}}, TypeError, "not a set"),
        ({"class_names": pd.Series(["a", "b"], [1, 0])}, TypeError, "to_dict"),
        ({"num_classes": 3, "class_names": ["a"]}, ValueError, "1 entries for 3"),
        ({"num_classes": 1, "class_names": {"0": "a"}}, TypeError, "keys like '0'"),
        ({"class_groups": ["a"]}, ValueError, "class_groups must be a mapping"),
        ({"ignore_index": "x"}, TypeError, "ignore_index must be an integer"),
        ({"metadata": [1]}, TypeError, "metadata must be a dict"),
        ({"metadata": {"a": {1: 2}}}, TypeError, "metadata has the key 1"),
        ({"metadata": {"a": object()}}, TypeError, "metadata must be JSON"),
        ({"metadata": {"a": np.nan}}, ValueError, "metadata must be JSON"),
    ],
)
def test_bad_declarations(options, error, message):
    with pytest.raises(error, match=message):
        ecm.EpisodeAggregator(**options)


@pytest.mark.parametrize(
    ("local", "ids", "message"),
    [
        ([0, 0, 1], [5, 6, 7], "local label 0 is paired with both 5 and 6"),
        ([0, 1], [5, 5], "global label 5 is paired with several"),
        ([0, 2], [5, 6], r"must cover 0\.\.way-1"),
        ([-1, 1], [5, 6], r"must cover 0\.\.way-1"),
        ([0, 1], [5], "must share a non-empty shape"),
    ],
)
def test_labels_that_do_not_pair(local, ids, message):
    with pytest.raises(ValueError, match=message):
        ecm.infer_classes(local, ids)


@pytest.mark.parametrize("batch_size", [2, 3, 4])
@pytest.mark.parametrize("classes", [[4, 7, 5], ["a", "b", "c"]])
def test_class_lists_that_a_data_loader_transposed(torch, batch_size, classes):
    labels = torch.tensor([0, 1, 2, 2, 2])
    loader = torch.utils.data.DataLoader([(classes, labels)] * 4, batch_size)
    lists, gt = next(iter(loader))
    agg = ecm.EpisodeAggregator()
    with pytest.raises(ValueError, match=r"DataLoader.*torch\.stack"):
        agg.add_episodes(lists, gt, gt)
    agg.add_episodes(
        np.array(lists).T if "a" in classes else torch.stack(lists, dim=1), gt, gt
    )
    assert agg.episodes()["classes"].tolist() == [classes] * batch_size


def test_labels_that_a_data_loader_transposed(torch):
    loader = torch.utils.data.DataLoader([(torch.tensor([4, 7]), [0, 1])] * 2, 2)
    lists, gt = next(iter(loader))
    with pytest.raises(ValueError, match="gt is a square list"):
        ecm.EpisodeAggregator().add_episodes(lists, gt, [[0, 1]] * 2)


def test_padding_does_not_become_a_class():
    agg = ecm.EpisodeAggregator(ignore_index=-1)
    with pytest.raises(ValueError, match="holds -1, the ignore_index"):
        agg.add_episode([10, 11, -1], [0], [0])
    with pytest.raises(ValueError, match="holds -1, the ignore_index"):
        agg.add_episodes([[10, 11, -1]], [0], [[0]])
    assert agg.class_ids == []
    declared = collect([([10, -1], [0], [1])], class_ids=[-1, 10], ignore_index=-1)
    assert declared.matrix.tolist() == [[0, 0], [1, 0]]


WIRING = [
    (([4, 7, 5], [0, 1], [[0, 2, 1], [1, 0, 2]]), {}, ValueError, "topk"),
    (([4, 7, 5], [4, 7], [[4, 5, 7], [7, 4, 5]]), GLOBAL, ValueError, "topk"),
    (([4, 7], [0, 1], np.zeros((2, 2))), {}, ValueError, "the same score"),
    (([4, 7], [0, 1], [[1, 1], [2, 2]]), {}, ValueError, "the same score"),
    (([4, 7], [0, 1], [[0, 1], [-np.inf] * 2]), {}, ValueError, "all inf or all -inf"),
    (([4, 7], [0], [[np.inf] * 2]), {}, ValueError, "all inf or all -inf"),
    ((TWO, [0, 1], [np.ones((2, 2)), np.eye(2)]), {}, ValueError, "the same score"),
    (([[4, 7, 5]], [0], [[[2, 0, 1]]]), {}, ValueError, "topk"),
]


@pytest.mark.parametrize(("args", "options", "error", "message"), WIRING)
def test_a_first_episode_that_shows_a_fault_in_the_loop(args, options, error, message):
    agg = ecm.EpisodeAggregator()
    add = agg.add_episode if np.ndim(args[0]) == 1 else agg.add_episodes
    with pytest.raises(error, match=message):
        add(*args, **options)
    assert agg == ecm.EpisodeAggregator()


def followed_cure(call, **arguments):
    """Return the arguments as the last expressions in an error message have them."""
    with pytest.raises(ValueError, match="pass ") as error:
        call(*arguments.values())
    for cure in str(error.value).rpartition("pass ")[2].split(";")[0].split(" and "):
        arguments[cure.partition(".")[0]] = eval(cure, arguments.copy())
    return arguments.values()


@pytest.mark.parametrize("framework", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("method", "gt_shape", "shape", "axis"),
    [
        ("add_episode", (40,), (1, 40), 1),
        ("add_episode", (40,), (40,), 0),
        ("add_episode", (5, 8), (5, 8), 0),
        ("add_episode", (5, 8), (5, 8), 2),
        ("add_episode", (40,), (5, 8), 0),
        ("add_episode", (3, 8), (3, 8), 2),
        ("add_queries", (2, 4, 5), (2, 4, 5), 1),
        ("add_queries", (2, 4, 3), (2, 4, 3), 1),
        ("add_queries", (2, 1, 4, 5), (2, 4, 5), 1),
        ("add_queries", (2, 4, 5), (2, 4, 5), 3),
        ("add_queries", (40,), (2, 4, 5), 1),
        ("add_episodes", (2, 4, 5), (2, 4, 5), 1),
        ("add_episodes", (2, 4, 5), (2, 4, 5), 3),
        ("add_episodes", (2, 20), (2, 20), 1),
        ("add_episodes", (40,), (40,), 1),
        ("from_labels", (2, 4, 5), (2, 4, 5), 1),
    ],
)
def test_the_cure_for_a_shape_gives_the_right_counts(
    framework, method, gt_shape, shape, axis
):
    rng, agg = np.random.default_rng(0), ecm.EpisodeAggregator(3)
    gt, rows = rng.integers(3, size=gt_shape), rng.random((*shape, 3))
    expected = confusion_matrix(gt.ravel(), rows.argmax(axis=-1).ravel())
    pred = np.moveaxis(rows, -1, axis).copy()
    if framework == "torch":
        gt, pred = map(pytest.importorskip("torch").from_numpy, (gt, pred))
    if method == "from_labels":
        call = ecm.ConfusionMatrix.from_labels
        agg = call(*followed_cure(call, y_true=gt, y_pred=pred))
    else:
        lists = {"add_episode": [[0, 1, 2]], "add_episodes": [[[0, 1, 2]] * 2]}
        call = partial(getattr(agg, method), *lists.get(method, []))
        call(*followed_cure(call, gt=gt, pred=pred))
    assert agg.matrix.tolist() == expected.tolist()


def test_a_cure_that_depends_on_the_axis_of_the_classes_says_so():
    with pytest.raises(ValueError, match=r"if axis 0 holds .*; if axis 1 holds"):
        ecm.EpisodeAggregator(3).add_queries(np.full((3, 8), 2), np.zeros((3, 3, 8)))


@pytest.mark.parametrize("no_answer", [None, -1])
@pytest.mark.parametrize("queries", [2, 9])  # with two, the pair has the scores' shape
def test_the_result_of_torchs_max_is_refused(torch, no_answer, queries):
    agg, gt = ecm.EpisodeAggregator(no_answer=no_answer), torch.arange(queries) % 2
    best = torch.eye(2)[gt].max(1)
    with pytest.raises(
        TypeError, match=r"pass the scores themselves, or its \.indices"
    ):
        agg.add_episode([0, 1], gt, best)
    agg.add_episode([0, 1], gt, best.indices)
    assert agg.matrix.trace() == queries


def test_columns_of_scores_are_sent_to_add_queries():
    frame = pd.DataFrame({"y": [0, 1], "0": [0.9, 0.2], "1": [0.1, 0.8]})
    for pred in ["0", "1"], frame.columns[1:]:
        with pytest.raises(ValueError, match=r"frame\[columns\] to add_queries"):
            ecm.from_predictions(frame, episode=None, true="y", pred=pred)
    agg = ecm.EpisodeAggregator()
    agg.add_queries(frame["y"], frame[["0", "1"]])
    assert agg.matrix.trace() == 2


def test_scores_whose_axes_are_swapped_get_no_expression_to_flatten_them():
    gt, scores = np.full((4, 10), 2), np.zeros((10, 4, 5))
    with pytest.raises(ValueError, match="the labels' axes in order") as error:
        ecm.EpisodeAggregator(5).add_queries(gt, scores)
    assert "pred.reshape" not in str(error.value)
