import numpy as np
import pytest
from helpers import collect

import episodic_cm as ecm


@pytest.mark.parametrize(
    ("options", "ids", "names"),
    [
        ({"num_classes": np.int64(2)}, [0, 1], ["0", "1"]),
        ({"class_ids": range(81, 79, -1)}, [81, 80], ["81", "80"]),
        ({"class_ids": np.array(["z", "a"])}, ["z", "a"], ["z", "a"]),
        ({"class_names": ["crane", "crane"]}, [0, 1], ["crane", "crane"]),
        ({"class_ids": [7, 3], "class_names": {3: "c", 5: "e"}}, [7, 3], ["7", "c"]),
        ({"class_names": {3: "c"}}, [], []),
    ],
)
def test_ways_to_declare(options, ids, names):
    agg = ecm.EpisodeAggregator(**options)
    assert (agg.class_ids, agg.class_names, agg.class_groups) == (ids, names, None)


def test_names_follow_ids_while_the_order_shifts():
    agg = collect([([9, 5], [0], [1])], class_names={9: "nine", 1: "one"})
    agg.class_groups = {1: "low", 5: "low"}
    assert agg.class_names == ["5", "nine"]
    agg.add_episode([1, 9], [0], [0])
    assert agg.class_names == ["one", "5", "nine"]
    assert agg.class_groups == ["low", "low", None]
    with pytest.raises(ValueError, match="mapping from id"):
        agg.class_names = ["a", "b", "c"]
    assert agg.class_names == ["one", "5", "nine"]


def test_names_can_be_assigned_after_reading():
    agg = collect([([0, 1], [0], [1])], num_classes=2)
    assert agg.per_class()["name"].tolist() == ["0", "1"]
    agg.class_names, agg.class_groups = ["a", "b"], [1, 2]
    assert agg.per_class()["name"].tolist() == ["a", "b"]
    assert agg.class_groups == ["1", "2"]
    agg.class_names = agg.class_groups = None
    assert (agg.class_names, agg.class_groups) == (["0", "1"], None)


def test_names_do_not_slide_past_a_missing_class():
    names = ["zebra", "ant", "moth"]
    agg = collect([([2, 0], [0, 0, 1], [0, 1, 1])], class_names=names)
    agg.save("run.npz")
    agg.save_log("log.txt")
    agg.save_log("log.csv")
    merged = ecm.EpisodeAggregator(class_ids=[1, 2, 0]) + agg
    for each in (
        agg,
        merged,
        ecm.load("run.npz"),
        *map(ecm.load_log, ["log.txt", "log.csv"]),
    ):
        top = each.top_confusions()[["true_name", "pred_name", "count"]]
        assert top.to_numpy().tolist() == [["moth", "zebra", 1]]


def test_metadata_takes_numpy_values():
    agg = ecm.EpisodeAggregator(
        metadata={"shot": np.int64(1), "size": (np.float32(2),)}
    )
    assert agg.metadata == {"shot": 1, "size": [2.0]}


def test_metadata_can_be_assigned_after_reading():
    agg = collect([([0, 1], [0], [1])], metadata={"shot": 1})
    assert str(agg.report()).startswith("2-way 1-shot")
    agg.metadata = {"shot": 5}
    with pytest.raises(TypeError, match="must be JSON"):
        agg.metadata = {"shot": object()}
    assert str(agg.report()).startswith("2-way 5-shot")
