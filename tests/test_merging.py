import copy
import pickle

import numpy as np
import pytest
from helpers import collect, random_episodes, sklearn_matrix, state, two_class_run
from numpy.testing import assert_array_equal

import episodic_cm as ecm

EPISODES = random_episodes(0, 90)
ITEM = np.arange(400)


@pytest.mark.parametrize("seed", range(6))
def test_any_split_equals_one_pass(seed):
    rng = np.random.default_rng(seed)
    options = {"num_classes": 12} if seed % 2 else {}
    cuts = [0, *sorted(rng.integers(91, size=4)), 90]
    parts = [collect(EPISODES[cuts[n] : cuts[n + 1]], **options) for n in range(5)]
    before, whole = [state(part) for part in parts], collect(EPISODES, **options)
    assert state(ecm.merge(iter(parts))) == state(whole)
    shuffled = ecm.merge(parts[n] for n in rng.permutation(5))
    assert shuffled.metrics() == whole.metrics()
    assert shuffled.per_class().equals(whole.per_class())
    assert shuffled.top_confusions().equals(whole.top_confusions())
    matrices = ecm.merge(part.to_matrix() for part in parts)
    assert_array_equal(matrices.matrix, sklearn_matrix(EPISODES, range(12)))
    shuffled.add_episode(*EPISODES[0])
    assert [state(part) for part in parts] == before


def test_classes_are_matched_by_id_in_the_first_declared_order():
    loose = collect([([1, 2], [0], [1])], class_names={1: "one"}, metadata={"a": 1})
    first = collect(
        [([1, 2], [0], [1])], class_ids=[2, 3, 1], metadata={"a": 1, "b": 2}
    )
    second = collect([([3, 2], [0], [1])], class_ids=[1, 2, 3], ignore_index=-1)
    merged = loose + first + second
    merged.add_episode([1], [-1], [0])
    assert (merged.class_names, merged.metadata) == (
        ["2", "3", "one"],
        {"a": 1, "b": 2},
    )
    assert merged.matrix.tolist() == [[0, 0, 0], [1, 0, 0], [2, 0, 0]]
    with pytest.raises(ValueError, match="not among the class ids"):
        merged.add_episode([9], [0], [0])


def test_padded_ranks_count_each_id_once():
    a = collect([EPISODES[0], EPISODES[2]], [0, 2])
    b = collect([EPISODES[1], EPISODES[0]], [1, 0])
    assert (a + b).episodes()["episode_id"].tolist() == [0, 2, 1]
    assert_array_equal((a + b).matrix, sklearn_matrix(EPISODES[:3], (a + b).class_ids))
    with pytest.raises(ValueError, match="episode_id 2 was already recorded"):
        a + collect([EPISODES[3]], [2])


def test_a_checkpoint_with_ids_merges_with_its_continuation():
    whole = collect(EPISODES, range(90))
    assert state(collect(EPISODES[:30], range(30)) + whole) == state(whole)


def test_the_same_episodes_without_ids_are_refused():
    first, second = collect(EPISODES[:40]), collect(EPISODES[40:])
    for parts in (
        [first, first],
        [collect(EPISODES), first],
        [first, second, collect(EPISODES[:35], class_ids=range(11, -1, -1))],
        [first + second, second],
        [first, collect(EPISODES, range(90))],
    ):
        with pytest.raises(ValueError, match=r"same episodes.*episode_id="):
            ecm.merge(parts)
    assert (
        first + collect(EPISODES[40:65] + EPISODES[:2] + EPISODES[65:])
    ).num_episodes == 92


def test_perfect_episodes_inside_another_part_are_no_twins():
    perfect, flawed = ([0, 1], [0, 1], [0, 1]), ([0, 1], [0, 1], [0, 0])
    merged = collect([perfect] * 25) + collect([flawed] + [perfect] * 25)
    assert merged.num_episodes == 51


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            {"num_classes": 3},
            {"num_classes": 4},
            r"classes of the parts disagree.*\[3\]",
        ),
        ({"class_names": ["a", "b"]}, {"class_names": ["a", "c"]}, "both 'b' and 'c'"),
        ({"class_groups": {0: "x"}}, {"class_groups": {0: "y"}}, r"class_groups\[0\]"),
        ({"metadata": {"shot": 1}}, {"metadata": {"shot": 5}}, r"metadata\['shot'\]"),
        ({"ignore_index": -1}, {"ignore_index": 255}, "disagree on ignore_index"),
    ],
)
def test_parts_that_disagree(first, second, message):
    with pytest.raises(ValueError, match=message):
        ecm.EpisodeAggregator(**first) + ecm.EpisodeAggregator(**second)


def test_other_refusals():
    agg = collect([([5], [0], [0])])
    with pytest.raises(ValueError, match=r"another has \[5\]"):
        agg + ecm.EpisodeAggregator(3)
    with pytest.raises(TypeError, match=r"to_matrix\(\)"):
        agg + agg.to_matrix()
    with pytest.raises(TypeError, match="some are strings"):
        agg + collect([(["5"], [0], [0])])
    with pytest.raises(TypeError, match="parts holds a str"):
        ecm.merge(["run.npz"])
    with pytest.raises(TypeError, match="must be a list"):
        ecm.merge(agg)
    with pytest.raises(ValueError, match="nothing to merge"):
        ecm.merge([])
    with pytest.raises(ValueError, match="more than int64"):
        ecm.merge([ecm.ConfusionMatrix([[2**62]])] * 2)


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda agg: pickle.loads(pickle.dumps(agg)),
        copy.copy,
        ecm.distributed.all_gather,
    ],
)
def test_copies_are_whole_and_independent(duplicate):
    agg = collect(EPISODES, range(90), class_names={3: "c"}, metadata={"shot": 1})
    before, twin = state(agg), duplicate(agg)
    assert state(twin) == before
    twin.add_episode(*EPISODES[0], episode_id=0)
    twin.add_episode([40], [0], [0])
    assert twin.num_episodes == 91
    assert state(agg) == before


@pytest.mark.parametrize("tries", [1, 2])
def test_a_checkpoint_does_not_merge_with_its_continuation_or_itself(tries):
    ids = np.tile(ITEM, tries)
    is_right = np.random.default_rng(0).random(len(ids)) < 0.8
    whole, checkpoint = (
        two_class_run(ids, is_right),
        two_class_run(ids[:-150], is_right[:-150]),
    )
    rest, empty = two_class_run(ids[-150:], is_right[-150:]), ecm.EpisodeAggregator()
    assert checkpoint + rest == whole
    for parts in [whole, empty, whole], [checkpoint, empty, whole]:
        with pytest.raises(ValueError, match=r"parts 0 and 2 give the same.*drop one"):
            ecm.merge(parts)


def test_parts_that_differ_or_have_few_errors_merge_as_tries():
    for first, second in (ITEM >= 19, ITEM >= 19), (ITEM >= 90, ITEM >= 91):
        assert (
            two_class_run(ITEM, first) + two_class_run(ITEM, second)
        ).class_counts.sum() == 800
