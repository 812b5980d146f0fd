"""The public types in Python's own operations."""

import copy
import json
import pickle

import numpy as np
import pytest
from helpers import ABC, ROOT, collect, random_episodes, sklearn_matrix

import episodic_cm as ecm

EPISODES = random_episodes(0, 30)


class Tagged(ecm.EpisodeAggregator):
    def __init__(self, tags):
        super().__init__()
        self.tags = tags


class TaggedMatrix(ecm.ConfusionMatrix):
    def __init__(self, tags):
        super().__init__(ABC)
        self.tags = tags


def test_equality_compares_content():
    agg = collect(EPISODES)
    assert agg == collect(EPISODES, num_classes=12)
    assert agg.report() == collect(EPISODES).report()
    assert agg.to_matrix() == ecm.ConfusionMatrix(sklearn_matrix(EPISODES, range(12)))
    for other in (
        collect(EPISODES[::-1]),
        collect(EPISODES[1:]),
        collect(EPISODES, range(30)),
        collect(EPISODES, metadata={"shot": 1}),
        collect(EPISODES, class_names={0: "ant"}),
        collect(EPISODES, class_groups={0: "ant"}),
        collect(EPISODES, ignore_index=-1),
        agg.to_matrix(),
        None,
    ):
        assert agg != other
    assert agg.to_matrix() != collect(EPISODES[1:]).to_matrix()
    assert ecm.ConfusionMatrix(ABC) != ecm.ConfusionMatrix(ABC, class_ids=[2, 1, 0])


def test_results_with_undefined_figures_equal_their_copies():
    one = collect(EPISODES[:1])
    estimate = one.episode_accuracy()
    assert {estimate} == {pickle.loads(pickle.dumps(estimate))}
    assert ecm.compare(one, one) == ecm.compare(one, one)
    assert ecm.compare(one, one) != ecm.compare(collect(EPISODES), collect(EPISODES))


def test_sum_is_the_merge():
    parts = [collect(EPISODES[n : n + 10]) for n in (0, 10, 20)]
    assert sum(parts) == collect(EPISODES)
    assert sum(part.to_matrix() for part in parts) == collect(EPISODES).to_matrix()
    assert sum(parts[:1]) is not parts[0]
    with pytest.raises(TypeError):
        sum(parts, 1)


def test_asarray_is_the_matrix():
    agg = collect(EPISODES)
    for results in agg, agg.to_matrix():
        assert (
            np.asarray(results).tolist() == sklearn_matrix(EPISODES, range(12)).tolist()
        )
        assert np.asarray(results, float).dtype == float
        with pytest.raises(TypeError, match="classes of its own"):
            ecm.ConfusionMatrix(results)


@pytest.mark.parametrize("kind", [Tagged, TaggedMatrix])
def test_copies_of_a_subclass_keep_its_attributes(kind):
    original = kind(["a"])
    deep = copy.deepcopy(original), pickle.loads(pickle.dumps(original))
    for twin in (*deep, copy.copy(original), sum([original])):
        assert (type(twin), twin.tags, twin) == (kind, ["a"], original)
    assert all(twin.tags is not original.tags for twin in deep)


def test_a_pickled_matrix_names_nothing_internal():
    cm = ecm.ConfusionMatrix(
        [[2**60, 0], [3, 0]],
        class_ids=["b", "a"],
        class_names=["猫", "ant"],
        class_groups={"a": "g"},
    )
    assert pickle.dumps(cm).count(b"episodic_cm.") == 1
    assert pickle.loads(pickle.dumps(cm)) == cm
    assert pickle.loads((ROOT / "tests/data/matrix_v1.pickle").read_bytes()) == cm


def test_metadata_is_changed_in_place():
    agg = collect(EPISODES, metadata={"tags": []})
    before = agg.report()
    agg.metadata["shot"] = np.int64(5)
    agg.metadata["tags"].append("new")
    agg.metadata |= {"seed": 1}
    for attempt in (
        lambda: agg.metadata.update(good=1, bad=object()),
        lambda: agg.metadata.setdefault("bad", object()),
    ):
        with pytest.raises(TypeError, match="must be JSON"):
            attempt()
    agg.save("run.npz")
    expected = {"tags": ["new"], "shot": 5, "seed": 1}
    assert (
        ecm.load("run.npz").metadata == json.loads(json.dumps(agg.metadata)) == expected
    )
    assert type(copy.deepcopy(agg.metadata)) is dict
    assert "5-shot" in str(agg.report())
    assert before.to_dict()["metadata"] == {"tags": []}


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3", "0.4", "0.5"])
def test_a_pickled_estimate_of_every_release_opens(release):
    path = ROOT / f"tests/data/estimate_{release}.pickle"
    stored = pickle.loads(path.read_bytes())
    assert stored == ecm.Estimate(mean=0.75, half_width=0.02, std=0.1, n=100)
    assert str(stored) == "75.00% ± 2.00% (95% CI over 100 episodes)"
    assert b"episodic_cm." not in pickle.dumps(stored)


def test_a_pickled_episode_sampler_and_search_of_0_5_go_on():
    path = ROOT / "tests/data/sampling_0.5.pickle"
    episode, sampler, search = pickle.loads(path.read_bytes())
    labels, subjects = np.arange(40) % 4, np.arange(40) // 4
    fresh = ecm.EpisodeSampler(labels, way=2, queries=2, episodes=5, subjects=subjects)
    assert [episode, *sampler] == [fresh[0], *fresh]
    assert search.num_episodes == 3
    for each in search:
        search.add(each, each.gt)
    assert search.num_episodes == 6


@pytest.mark.parametrize("metric", ["episode_accuracy", "kappa", "no_answer_rate"])
def test_a_worker_process_can_return_any_result(metric):
    runs = [
        collect(
            random_episodes(seed, 30, range(4), 4, skill=0.5 + m / 9),
            metadata={"m": m, "k": 0, "seed": seed},
        )
        for m in range(2)
        for seed in range(2)
    ]
    layout = {"rows": "m", "columns": "k", "across": "seed", "average": "k"}
    for result in (
        runs[0].report(),
        ecm.compare(runs[:2], runs[2:], metric=metric),
        ecm.table(runs, metric=metric, **layout),
    ):
        text = str(result) + result.describe()
        twin = pickle.loads(pickle.dumps(result))
        assert (twin, str(twin) + twin.describe()) == (result, text)
