"""Tensors that are shrunk where they are, against those that are copied whole."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import confusion_matrix

import episodic_cm as ecm
from episodic_cm.inputs import devices

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def shrink(torch, monkeypatch):
    """Return a switch that sends all tensors down the path for large ones, or none."""

    def switch(is_on):
        decision = torch.is_tensor if is_on else lambda _: False
        monkeypatch.setattr(devices, "is_large_on_device", decision)

    return switch


@pytest.fixture
def copied(torch, monkeypatch):
    """Return a list that gets the bytes of each tensor that is copied to the host."""
    sizes, to_numpy = [], torch.Tensor.numpy

    def counting(tensor, **options):
        sizes.append(tensor.numel() * tensor.element_size())
        return to_numpy(tensor, **options)

    monkeypatch.setattr(torch.Tensor, "numpy", counting)
    return sizes


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_call(rng, torch, device):
    """Return the options of an aggregator, and a function that makes one call on it."""
    method = pick(rng, "add_episode", "add_episodes", "add_queries")
    is_global = method == "add_queries" or rng.random() < 0.4
    pool = np.array(pick(rng, [0, 1, 2, 3], [7, 0, 200, 3], [-5, 40_000, 2**40, 9]))
    ignore, no_answer = (
        pick(rng, None, 255, -100, 0),
        pick(rng, None, None, -1, 99, "?"),
    )
    options = {"ignore_index": ignore, "no_answer": no_answer}
    if rng.random() < 0.8:
        options["class_ids"] = pool.tolist()
    count, way = (
        3 if method == "add_episodes" else 1,
        4 if method == "add_queries" else 3,
    )
    classes = np.array(
        [rng.permutation(pool)[:way] if way < 4 else pool for _ in range(count)]
    )

    def labels(special, odd):
        local = rng.integers(way, size=(count, 30))
        values = np.take_along_axis(classes, local, 1) if is_global else local
        values = values.astype(float)
        if isinstance(special, int):
            values[rng.random(values.shape) < 0.2] = special
            values[0] = special if rng.random() < 0.1 else values[0]
        if rng.random() < 0.15:
            values[-1, rng.integers(30, size=2)] = pick(rng, *odd), pick(rng, *odd)
        types = ["int64"] * 5 + [
            "uint8",
            "int16",
            "float32",
            "float16",
            "bfloat16",
            "bool",
        ]
        name = pick(rng, *types) if np.isfinite(values).all() else "float32"
        return torch.tensor(values).to(getattr(torch, name))

    odd = -1, -2, 4, 5, 156, 255, 256, -100, 2**33, 0.5, np.nan, np.inf
    gt, pred = labels(ignore, odd), labels(no_answer, odd)
    if rng.random() < 0.5:
        scores = rng.integers(3, size=(count, way, 30)).astype(float)  # with many ties
        for value in np.nan, np.inf, -np.inf:
            if rng.random() < 0.2:
                scores[-1, pick(rng, 1, slice(None)), rng.integers(30)] = value
        name = pick(rng, "float32", "float16", "bfloat16", "float64", "int64")
        pred = torch.tensor(scores).to(getattr(torch, name)).transpose(1, 2)
    gt, pred, classes = (
        torch.as_tensor(each).to(device) for each in (gt, pred, classes)
    )
    gt = pick(rng, gt, gt, gt, gt.T.contiguous().T, gt[:, :-1])

    given = (
        {}
        if method == "add_queries"
        else {"label_space": "global" if is_global else "local"}
    )
    if rng.random() < 0.15:
        given["query_ids"] = np.arange(count * 30).reshape(count, 30).squeeze() + 100
    if method != "add_episodes" or rng.random() < 0.2:
        gt = gt[0]
    if rng.random() < 0.15:
        gt = gt.cpu().tolist()
    arguments = {
        "add_episodes": (classes, gt, pred),
        "add_episode": (classes[0], gt, pred[0]),
        "add_queries": (gt, pred[0]),
    }[method]

    def call(agg):
        getattr(agg, method)(*arguments, **given)

    def start(agg):  # since a run's first scores are copied whole
        ids = {"query_ids": [0]} if "query_ids" in given else {}
        if method == "add_queries":
            agg.add_queries(pool[[3]], pool[[3]], **ids)
        else:
            agg.add_episode(pool[[2, 3]], [1], [1], **ids)

    return options, [start, call] if rng.random() < 0.9 else [call]


def outcome(options, calls):
    agg = ecm.EpisodeAggregator(**options)
    try:
        for call in calls:
            call(agg)
    except (TypeError, ValueError) as error:
        return type(error), str(error), agg
    return None, "", agg


@pytest.mark.parametrize("seed", range(5))
def test_both_paths_give_the_same_counts_or_the_same_error(torch, device, shrink, seed):
    rng, refused = np.random.default_rng(seed), 0
    for _ in range(300):
        options, calls = random_call(rng, torch, device)
        shrink(False)
        expected = outcome(options, calls)
        shrink(True)
        assert outcome(options, calls) == expected
        refused += expected[0] is not None
    assert 60 < refused < 240


@pytest.mark.parametrize("method", ["add_episode", "add_episodes", "add_queries"])
@pytest.mark.parametrize("form", ["int64", "float32", "scores"])
@pytest.mark.parametrize(
    ("ignore", "none"), [(255, -1), (-100, 1000), (2**20, -(2**22))]
)
def test_the_bytes_copied_for_a_mask_do_not_grow_with_its_pixels(
    torch, device, shrink, copied, method, form, ignore, none
):
    shrink(True)
    agg, sizes = ecm.EpisodeAggregator(3, ignore_index=ignore, no_answer=none), []
    for times in 1, 10, 1000:
        gt = torch.tensor([0, 1, 2, 2, ignore], device=device).repeat(times)
        pred = torch.tensor([0, 2, 2, none, 77], device=device).repeat(times)
        if form == "scores":
            rows = [[1, 0, 0], [0, 0, 1], [0, 0, np.inf], [-np.inf] * 3, [np.nan] * 3]
            pred = torch.tensor(rows, device=device).repeat(times, 1)
        else:
            gt, pred = (each.to(getattr(torch, form)) for each in (gt, pred))
        copied.clear()
        if method == "add_queries":
            agg.add_queries(gt, pred)
        elif method == "add_episode":
            agg.add_episode([0, 1, 2], gt, pred)
        else:
            agg.add_episodes([[0, 1, 2]], gt[None], pred[None])
        sizes.append(sum(copied))
    assert 0 < sizes[1] == sizes[2] < 100  # the first call may copy all
    assert agg.matrix.tolist() == [[1011, 0, 0], [0, 0, 1011], [0, 0, 1011]]
    assert agg.per_class()["no_answer"].tolist() == [0, 0, 1011]


@pytest.mark.parametrize("method", ["add", "add_queries"])
def test_of_wide_scores_only_the_winners_are_copied(
    torch, device, shrink, copied, method
):
    shrink(True)
    agg = ecm.EpisodeAggregator(200)
    sampler = ecm.EpisodeSampler(np.arange(400) // 2, way=200, queries=1, episodes=2)
    for episode in sampler:
        true = np.array(episode.classes)[episode.gt]
        right = episode.gt if method == "add" else true
        scores = torch.eye(200, device=device, requires_grad=True)[right]
        copied.clear()
        if method == "add":
            agg.add(episode, scores)
        else:
            agg.add_queries(true, scores, query_ids=episode.query_ids)
    assert copied == [200 * 2]  # as int16
    assert agg.matrix.trace() == 400


def test_only_large_cuda_tensors_are_shrunk(torch):
    def on(device, size):
        return SimpleNamespace(
            is_cpu=False, is_cuda=device == "cuda", numel=lambda: size
        )

    assert devices.is_large_on_device(on("cuda", 40_000))
    for values in on("cuda", 640), on("mps", 10**6), torch.empty(200, 200), [0] * 10**5:
        assert not devices.is_large_on_device(values)


def test_two_class_winners_beside_host_labels_take_a_byte_each(
    torch, device, shrink, copied
):
    shrink(True)
    agg, gt = ecm.EpisodeAggregator(2), np.arange(500) % 2
    for _ in range(2):
        copied.clear()
        agg.add_queries(gt, torch.eye(2, device=device)[gt * (np.arange(500) > 99)])
    assert copied == [500]
    assert agg.matrix.tolist() == [[500, 0], [100, 400]]


@pytest.fixture
def volumes(torch, device, shrink, monkeypatch):
    """Return a function that adds two masks, in pieces, and checks their counts."""
    shrink(True)
    monkeypatch.setattr(devices, "_QUERIES_AT_A_TIME", 256)
    gt, pred = np.random.default_rng(0).integers(3, size=(2, 2, 1000), dtype=np.uint8)

    def add():
        agg = ecm.EpisodeAggregator(3)
        tensors = (torch.tensor(each, device=device) for each in (gt, pred))
        agg.add_episodes([[0, 1, 2]] * 2, *tensors)
        assert_array_equal(agg.matrix, confusion_matrix(gt.ravel(), pred.ravel()))
        assert_array_equal(agg.episodes()["correct"], (gt == pred).sum(axis=1))

    return add


def test_a_volume_is_shrunk_in_pieces(torch, volumes, copied):
    with mock.patch.object(torch, "unique", wraps=torch.unique) as unique:
        volumes()
    assert max(call.args[0].numel() for call in unique.call_args_list) == 256
    assert max(copied) < 1000


def test_it_is_copied_whole_if_memory_runs_out_or_counts_are_lost(
    torch, volumes, copied
):
    def losing(keys, unique=torch.unique, **options):
        return unique(keys[:, 1:], **options)

    for fault in torch.cuda.OutOfMemoryError("full"), losing:
        copied.clear()
        with mock.patch.object(torch, "unique", side_effect=fault):
            volumes()
        assert copied[-2:] == [2000, 2000]


@pytest.mark.parametrize("error", [RuntimeError, TypeError, ValueError])
def test_no_other_error_of_a_device_is_swallowed(torch, volumes, error):
    failing = mock.patch.object(torch, "unique", side_effect=error("a fault"))
    with failing, pytest.raises(error, match="a fault"):
        volumes()


def test_a_value_for_the_episode_keeps_a_mask_on_its_device(
    torch, device, shrink, copied
):
    shrink(True)
    agg = ecm.EpisodeAggregator(values={"dice": "max"})
    mask = torch.arange(50_000, device=device) % 2
    agg.add_episode([0, 1], mask, mask, values={"dice": mask.float().mean()})
    assert sum(copied) < 100
    assert agg.episodes()[["queries", "dice"]].values.tolist() == [[50_000, 0.5]]


def test_scores_that_are_kept_are_copied_whole(torch, device, shrink):
    shrink(True)
    agg = ecm.EpisodeAggregator(2, scores="probabilities")
    for _ in range(2):
        agg.add_queries(
            *(torch.tensor(x, device=device) for x in ([1], [[0.75, 0.25]]))
        )
    assert agg.queries()["p_true"].round(6).tolist() == [0.25] * 2
