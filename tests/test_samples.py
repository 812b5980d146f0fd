"""Sample ids: collecting them, their checks, and the tables that they give."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from helpers import collect, sampled_episodes

import episodic_cm as ecm

EPISODES = sampled_episodes(0, 60)
PLAIN = [4, 7], [0, 1], [0, 0]
IDS = {"query_ids": [40, 70], "support_ids": [41, 71], "support_labels": [0, 1]}


def omniglot(count, **options):
    return list(ecm.datasets.omniglot_episodes(count, with_ids=True, **options))


def queries_of(episodes):
    """Return (episode, sample, true, pred, supports by class) for every query."""
    rows = []
    for number, (classes, gt, pred, ids) in enumerate(episodes):
        supports = {c: [] for c in classes}
        for sample, label in zip(
            ids["support_ids"], ids["support_labels"], strict=True
        ):
            supports[classes[label]].append(sample)
        for query in zip(ids["query_ids"], classes[gt], classes[pred], strict=True):
            rows.append((number, *query, supports))
    return rows


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("chunk_size", [10**6, 70])
def test_per_sample_and_mistakes_against_a_plain_loop(as_text, chunk_size, monkeypatch):
    monkeypatch.setattr("episodic_cm.core.ragged.CHUNK_SIZE", chunk_size)
    episodes = sampled_episodes(1, 50, as_text=as_text)
    agg, rows = collect(episodes), queries_of(episodes)
    wrong = [(e, s, t, p, sup[t], sup[p]) for e, s, t, p, sup in rows if t != p]
    assert sorted(map(tuple, agg.mistakes().to_numpy())) == sorted(wrong)
    for true, pred in (2, None), (None, 3), (2, 3):
        expected = [
            row for row in wrong if true in (None, row[2]) and pred in (None, row[3])
        ]
        assert sorted(map(tuple, agg.mistakes(true, pred).to_numpy())) == sorted(
            expected
        )

    table = agg.per_sample()
    asked, failed = Counter(row[1] for row in rows), Counter(row[1] for row in wrong)
    shown = Counter(s for *_, ids in episodes for s in ids["support_ids"])
    assert set(table.index) == {*asked, *shown}
    for sample, row in table.iterrows():
        assert [row["queries"], row["errors"], row["supports"]] == [
            asked[sample],
            failed[sample],
            shown[sample],
        ]
        answers = Counter(sorted(row[3] for row in wrong if row[1] == sample))
        assert row["taken_for"] == next(iter(dict(answers.most_common())), None)
        own = row["class_id"]
        gains = [
            (t == p) - (1 - failed[s] / asked[s])
            for _, s, t, p, sup in rows
            if t == own and sample in sup[t]
        ]
        m = sum(own in episode[0] for episode in episodes)
        effect = np.mean(gains) * m / (m - shown[sample]) if gains else np.nan
        assert row["support_effect"] == pytest.approx(effect, nan_ok=True)
    score = (table["errors"] + 2 * len(wrong) / len(rows)) / (table["queries"] + 2)
    assert score.is_monotonic_decreasing
    assert agg.episodes()["support"].tolist() == [
        len(e[3]["support_ids"]) for e in episodes
    ]


@pytest.mark.parametrize(
    "rename",
    [
        lambda s: 1000 * s,
        lambda s: s - 30,
        lambda s: s + (2**62 if s == 17 else 0),
        lambda s: f"{s:03}".encode(),
    ],
)
def test_any_ids_give_the_same_figures(rename):
    renamed = [
        (
            *episode,
            ids
            | {
                key: [rename(int(s)) for s in ids[key]]
                for key in ("query_ids", "support_ids")
            },
        )
        for *episode, ids in EPISODES
    ]
    agg, expected = collect(renamed), collect(EPISODES).per_sample()
    index = [rename(s) for s in expected.index]
    index = [s.decode() if isinstance(s, bytes) else s for s in index]
    assert agg.per_sample().loc[index].set_axis(expected.index).equals(expected)
    assert pickle.loads(pickle.dumps(agg)) == agg


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("form", ["numpy", "torch", "jax.numpy", "global", "shared"])
def test_batches_equal_single_episodes(size, form):
    episodes, agg = omniglot(200, queries=2), ecm.EpisodeAggregator()
    array = pytest.importorskip(form).asarray if form[0] in "ntj" else np.array
    for start in range(0, 200, size):
        *columns, given = zip(*episodes[start : start + size], strict=True)
        classes, gt, pred = map(np.array, columns)
        ids = {key: np.array([each[key] for each in given]) for key in given[0]}
        if form == "shared":
            ids["support_labels"] = ids["support_labels"][0]
        if form == "global":
            labels = gt, pred, ids["support_labels"]
            gt, pred, ids["support_labels"] = (
                np.take_along_axis(classes, each, 1) for each in labels
            )
        space = "global" if form == "global" else "local"
        ids = {key: array(values) for key, values in ids.items()}
        agg.add_episodes(classes, gt, pred, label_space=space, **ids)
        if form == "numpy":
            ids["query_ids"][:] = ids["support_ids"][:] = 0  # buffers may be reused
    assert agg == collect(episodes)


def test_padding_is_left_out_of_both_roles():
    agg = ecm.EpisodeAggregator(ignore_index=-1)
    agg.add_episodes(
        [[4, 7]] * 3,
        [[0, -1], [-1, -1], [1, 0]],
        [[1, 0]] * 3,
        query_ids=[[40, 0], [0, 0], [70, 40]],
        support_ids=[[41, 71, 0]] * 3,
        support_labels=[0, 1, -1],
    )
    agg.add_episode(
        [4, 7], [-1, 1], [0, 0], query_ids=[0, 70], support_ids=[0], support_labels=[-1]
    )
    assert agg.per_sample()[["queries", "errors", "supports"]].T.to_dict("list") == {
        40: [2, 1, 0],
        70: [2, 1, 0],
        41: [0, 0, 2],
        71: [0, 0, 2],
    }


@pytest.mark.parametrize(
    ("classes", "changes", "error", "message"),
    [
        (
            [7, 4],
            {},
            ValueError,
            "sample 40 is given as class 4 and as class 7.*label order.*positions",
        ),
        ([4, 7], {"query_ids": [9, 9]}, ValueError, "sample 9 is given as class"),
        ([4, 7], {"support_ids": [71, 9]}, ValueError, "sample 71 is given as"),
        ([4, 7], {"support_ids": [40, 9]}, ValueError, "sample 40 is both.*leak"),
        ([4, 7], {"query_ids": None}, ValueError, "lack query_ids"),
        ([4, 7], dict.fromkeys(IDS), ValueError, "lack query_ids"),
        (
            [4, 7],
            {"support_ids": None, "support_labels": None},
            ValueError,
            "lack support_ids",
        ),
        ([4, 7], {"support_labels": None}, ValueError, "come together"),
        ([4, 7], {"support_ids": None}, ValueError, "come together"),
        ([4, 7], {"query_ids": [40]}, ValueError, "one id for each query"),
        ([4, 7], {"support_labels": [0]}, ValueError, "share a shape"),
        ([4, 7], {"support_labels": [0, 2]}, ValueError, "support_labels holds 2"),
        ([4, 7], {"support_labels": [0, -1]}, ValueError, "support_labels holds -1"),
        ([4, 7], {"query_ids": [0.5, 1]}, ValueError, "query_ids holds 0.5"),
        ([4, 7], {"query_ids": ["a", "b"]}, TypeError, "all integers or all strings"),
        (
            [4, 7],
            {"query_ids": ["a", "b"], "support_ids": ["c", "d"]},
            TypeError,
            "all integers",
        ),
    ],
)
@pytest.mark.parametrize("batch", [0, 1, 80])
def test_a_refusal_changes_nothing(classes, changes, error, message, batch):
    agg, untouched = collect([(*PLAIN, IDS)]), collect([(*PLAIN, IDS)])
    arguments = (
        {"episode_classes": classes, "gt": [0, 1], "pred": [0, 0]} | IDS | changes
    )
    add = agg.add_episodes if batch else agg.add_episode
    if batch:
        arguments = {key: value and [value] * batch for key, value in arguments.items()}
    with pytest.raises(error, match=message):
        add(**arguments)
    assert agg == untouched
    for each in agg, untouched:  # the refused episode has no claim on sample 9
        each.add_episode(
            [5], [0], [0], query_ids=[9], support_ids=[8], support_labels=[0]
        )
    assert agg == untouched


def test_ids_cannot_start_later_but_a_refused_first_episode_decides_nothing():
    with pytest.raises(ValueError, match="have query_ids, unlike the earlier"):
        collect([PLAIN, (*PLAIN, IDS)])
    agg = ecm.EpisodeAggregator()
    with pytest.raises(ValueError, match="is given as class"):
        agg.add_episode(*PLAIN, query_ids=["a", "a"])
    agg.add_episode(*PLAIN, **IDS)
    assert agg == collect([(*PLAIN, IDS)])


def test_a_sorted_class_list_and_positions_as_ids_are_caught():
    with pytest.raises(ValueError, match="label order"):
        collect((sorted(classes), *rest) for classes, *rest in omniglot(50))
    with pytest.raises(ValueError, match="positions within an episode"):
        collect((*episode[:3], {"query_ids": range(75)}) for episode in omniglot(2))


def test_a_sample_may_repeat_within_one_role():
    ids = {"query_ids": [1, 1], "support_ids": [2, 2], "support_labels": [0, 0]}
    table = collect([([4, 7], [0, 0], [0, 1], ids)]).per_sample()
    assert table[["queries", "errors", "supports"]].to_numpy().tolist() == [
        [2, 1, 0],
        [0, 0, 2],
    ]


@pytest.mark.parametrize("as_text", [False, True])
def test_ids_survive_merging_copying_and_resuming(as_text):
    episodes = sampled_episodes(2, 60, as_text=as_text)
    whole = collect(episodes)
    parts = [
        collect(episodes[:3]),
        collect([]),
        collect(episodes[3:40]),
        collect(episodes[40:]),
    ]
    assert (
        ecm.merge(parts)
        == copy.deepcopy(whole)
        == ecm.distributed.all_gather(whole)
        == whole
    )
    collect(episodes[:7]).save("run.npz")
    resumed = ecm.load("run.npz")
    classes, gt, pred, ids = episodes[0]
    with pytest.raises(ValueError, match="is given as class"):
        resumed.add_episode(classes[::-1], gt, pred, **ids)
    for *episode, ids in episodes[7:]:
        resumed.add_episode(*episode, **ids)
    assert resumed == whole
    assert resumed.per_sample().equals(whole.per_sample())


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (([7, 4], [0, 1], [0, 0], IDS), ValueError, "is given as class"),
        (PLAIN, ValueError, "lack query_ids"),
        (
            sampled_episodes(0, 1, as_text=True)[0],
            TypeError,
            "all integers or all strings",
        ),
    ],
)
def test_parts_whose_samples_disagree(other, error, message):
    with pytest.raises(error, match=message):
        collect([(*PLAIN, IDS)]) + collect([other])


def with_other_samples(episodes):
    """Keep classes and answers, and give every sample's place to the next drawing."""

    def shifted(ids):
        return ids // 20 * 20 + (ids + 1) % 20

    return [
        (
            *episode,
            ids | {key: shifted(ids[key]) for key in ("query_ids", "support_ids")},
        )
        for *episode, ids in episodes
    ]


def test_episodes_pair_or_repeat_only_if_their_samples_agree():
    episodes = omniglot(40)
    others = with_other_samples(episodes)
    assert collect(episodes + others).num_episodes == 80
    assert (collect(episodes) + collect(others)).num_episodes == 80
    assert not ecm.compare(collect(episodes), collect(others)).paired
    assert ecm.compare(collect(episodes), collect(e[:3] for e in others)).paired
    assert collect(episodes[:1] * 2, [0, 0]).num_episodes == 1
    with pytest.raises(ValueError, match="other samples"):
        collect([episodes[0], others[0]], [0, 0])
    for agg in collect(episodes), copy.copy(collect(episodes)):
        for *episode, ids in episodes[:3]:
            agg.add_episode(*episode, **ids)
        assert (agg.num_episodes, agg.episode_accuracy().units) == (43, 40)


def test_the_report_names_the_shot_and_the_suspects():
    agg = collect(omniglot(600), class_names=ecm.datasets.load_omniglot().class_names)
    text, top = str(agg.report()), agg.per_sample().head(5)
    assert text.startswith("5-way 1-shot, 600 episodes")
    assert "Samples that were wrong most often" in text
    assert "suspect" not in (text + agg._repr_html_()).lower()
    for sample, row in top.iterrows():
        assert f"{sample} {row['name']} {row['errors']}/{row['queries']}" in " ".join(
            text.split()
        )
    assert [row["id"] for row in agg.report().to_dict()["suspect_samples"]] == list(
        top.index
    )
    assert str(collect(EPISODES).report()).startswith("2 to 4-way 1 to 2-shot")


def test_without_ids_the_error_says_what_to_pass():
    supports_only = {key: IDS[key] for key in ("support_ids", "support_labels")}
    for agg in collect([PLAIN]), collect([]), collect([(*PLAIN, supports_only)]):
        for call in agg.per_sample, agg.mistakes, lambda agg=agg: agg.plot_samples(str):
            with pytest.raises(ValueError, match="pass query_ids="):
                call()
        assert agg.report().to_dict()["suspect_samples"] is None
    queries_only = collect([(*PLAIN, {"query_ids": [1, 2]})])
    assert queries_only.mistakes().to_numpy().tolist() == [[0, 2, 7, 4, [], []]]
    assert queries_only.per_sample()["support_effect"].isna().all()
    with pytest.raises(ValueError, match="true holds 9"):
        queries_only.mistakes(9)
