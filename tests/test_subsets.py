"""Groups of classes, selections of episodes, and runs from a table of predictions."""

import numpy as np
import pandas as pd
import pytest
from helpers import collect, global_labels, random_episodes, sampled_episodes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import jaccard_score

import episodic_cm as ecm

EPISODES = random_episodes(0, 60)
GROUPS = np.array(["base"] * 7 + ["novel"] * 4 + [None])
COLUMNS = {"episode": "task", "true": "y", "pred": "guess"}


def test_groups():
    agg = collect(EPISODES, num_classes=12, class_groups=GROUPS.tolist())
    (true, pred), table = global_labels(EPISODES), agg.per_group()
    assert table.index.tolist() == ["base", "novel", "(no group)"]
    for group in "base", "novel":
        own = GROUPS[true] == group
        expected = [
            sum(group == GROUPS),
            own.sum(),
            np.mean((true == pred)[own]),
            np.mean(GROUPS[pred[own]] != group),
        ]
        assert_allclose(table.loc[group][:4], expected)
        # The same interval as that of one class with the group's queries and errors.
        merged = [
            ([0, 1], 0 * g[m], 1 * (g != p)[m])
            for c, g, p in EPISODES
            if (m := GROUPS[c[g]] == group).any()
        ]
        assert_allclose(
            table.loc[group][4:], collect(merged).per_class().loc[0][-2:].astype(float)
        )
    metrics = agg.metrics()
    assert_allclose(metrics["harmonic_group_recall"], stats.hmean(table["recall"][:2]))
    assert_allclose(metrics["macro_iou"], jaccard_score(true, pred, average="macro"))
    assert agg.to_matrix().per_group().equals(table.iloc[:, :4])
    assert f"novel 4 {table['recall']['novel']:.1%}" in " ".join(
        str(agg.report()).split()
    )
    assert "pair rate" in str(agg.group_rates())


def test_a_harmonic_mean_needs_two_tested_groups():
    agg = collect([([0, 1], [0, 0], [0, 1])], class_groups={0: "base", 1: "novel"})
    assert np.isnan(agg.metrics()["harmonic_group_recall"])
    agg.add_episode([0, 1], [1], [0])
    assert agg.metrics()["harmonic_group_recall"] == 0
    assert "harmonic_group_recall" not in collect(EPISODES).metrics()
    with pytest.raises(ValueError, match="assign class_groups"):
        collect(EPISODES).per_group()


@pytest.mark.parametrize("episodes", [EPISODES, sampled_episodes(0, 60)])
@pytest.mark.parametrize("kept", [[], [5], [3, 4, 40]])
@pytest.mark.parametrize("size", [None, 12])
def test_select(episodes, kept, size):
    options = {"num_classes": size, "metadata": {"shot": 1}}
    agg = collect(episodes, range(60), **options)
    table = agg.episodes().sort_values("accuracy")
    chosen = agg.select(table["episode_id"].isin(kept))
    chosen.save("chosen.npz")
    assert (
        chosen
        == ecm.load("chosen.npz")
        == collect([episodes[n] for n in kept], kept, **options)
    )
    for mask in [True], np.arange(60) % 2:
        with pytest.raises(ValueError, match="one boolean for each of the 60"):
            agg.select(mask)


def frame_of(episodes):
    rows = [
        (f"t{number}", *query)
        for number, (classes, gt, pred, ids) in enumerate(episodes)
        for query in zip(classes[gt], classes[pred], ids["query_ids"], strict=True)
    ]
    return pd.DataFrame(rows, columns=["task", "y", "guess", "file"])


@pytest.mark.parametrize("kind", [int, float, str, "category"])
def test_from_predictions(kind):
    frame = frame_of(sampled_episodes(0, 40, as_text=True)).sample(
        frac=1, random_state=0
    )
    frame = frame.astype({"y": kind, "guess": kind})
    expected = ecm.EpisodeAggregator(metadata={"shot": 1})
    classes = sorted(set(frame["y"]))
    for task, rows in frame.groupby("task", sort=False):
        expected.add_episode(
            classes,
            rows["y"],
            rows["guess"],
            label_space="global",
            episode_id=task,
            query_ids=rows["file"],
        )
    agg = ecm.from_predictions(
        frame, offered=classes, sample="file", metadata={"shot": 1}, **COLUMNS
    )
    assert agg == expected
    assert_array_equal(agg.matrix, pd.crosstab(frame["y"], frame["guess"]))


def test_from_predictions_with_declared_classes_and_ignored_rows():
    frame = pd.DataFrame({"task": [0, 0, 1], "y": [7, -1, -1], "guess": [3, None, 9]})
    agg = ecm.from_predictions(
        frame, offered=[3, 7], class_ids=[7, 5, 3], ignore_index=-1, **COLUMNS
    )
    assert (agg.num_episodes, agg.matrix[0].tolist()) == (1, [0, 0, 1])
    assert ecm.from_predictions(frame[:0], **COLUMNS).num_episodes == 0


@pytest.mark.parametrize(
    ("changes", "options", "error", "message"),
    [
        ({}, {"pred": "Guess"}, ValueError, r"pred='Guess' is not among.*'guess'"),
        ({}, {"pred": "y"}, ValueError, "both the column 'y'"),
        (
            {"guess": [1, None]},
            {},
            ValueError,
            r"'guess' has no value in 1 of its rows: \[1\]",
        ),
        ({"task": [None, "a"]}, {}, ValueError, "'task' has no value"),
        ({"guess": [0.2, 0.9]}, {}, ValueError, "'guess' holds 0.2"),
        ({"guess": ["1", "2"]}, {}, TypeError, "both must hold class ids"),
        ({}, {"class_ids": [1]}, ValueError, "the column 'y' holds 2"),
        ({"guess": [1, 3]}, {}, ValueError, "holds 3.*episode 0.*offered=.*no_answer="),
        ({}, {"offered": [1, 3]}, ValueError, "'y' holds 2"),
        ({}, {"offered": [1, 2, 2]}, ValueError, "offered repeats the id 2"),
        ({}, {"offered": "list"}, ValueError, "offered='list' is not among"),
        ({"list": ["[1, 2]"] * 2}, {"offered": "list"}, TypeError, "json.loads"),
        ({"list": [[1, 2], [1, 3]]}, {"offered": "list"}, ValueError, "differs within"),
        ({}, {"sample": "task"}, ValueError, "is given as class"),
    ],
)
def test_bad_predictions(changes, options, error, message):
    frame = pd.DataFrame({"task": [0, 0], "y": [1, 2], "guess": [1, 1]} | changes)
    with pytest.raises(error, match=message):
        ecm.from_predictions(frame, **COLUMNS | options)


def test_one_query_an_episode_needs_the_classes_on_offer():
    episodes = random_episodes(0, 300, way=5, queries=1, skill=0.9)
    frame = pd.DataFrame(
        [(n, c, c[gt[0]], c[pred[0]]) for n, (c, gt, pred) in enumerate(episodes)],
        columns=["task", "list", "y", "guess"],
    )
    with pytest.raises(ValueError, match="offered="):
        ecm.from_predictions(frame, **COLUMNS)
    agg = ecm.from_predictions(frame, offered="list", **COLUMNS)
    assert agg == collect(episodes, range(300))


def test_stacked_models_and_one_test_set():
    frame = pd.DataFrame(
        {"model": list("AABB"), "task": 0, "y": [1, 2] * 2, "guess": [1, 2, 2, 1]}
    ).assign(file=lambda rows: rows["y"])
    with pytest.raises(ValueError, match="sample 1 has two answers"):
        ecm.from_predictions(frame, sample="file", **COLUMNS)
    both = ecm.from_predictions(frame, **COLUMNS | {"episode": ["model", "task"]})
    assert both.episodes()["accuracy"].tolist() == [1, 0]
    one = ecm.from_predictions(frame[2:], **COLUMNS | {"episode": None})
    assert (one.matrix.tolist(), one.num_episodes) == ([[0, 1], [1, 0]], 1)
