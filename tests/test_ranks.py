"""Real processes that share one evaluation, over the loopback interface."""

import os
import pickle
import re
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import RECIPES, ROOT, collect, sklearn_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import episodic_cm as ecm

pytestmark = pytest.mark.usefixtures("torch")


def python(*arguments):
    loopback = socket.if_indextoname(1)
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {f"{b}_SOCKET_IFNAME": loopback for b in ("GLOO", "NCCL")},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def torchrun(ranks, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--nproc-per-node={ranks} --master-addr=127.0.0.1 --master-port={port}"
    return python("-m", "torch.distributed.run", *options.split(), *arguments)


@pytest.mark.parametrize(
    ("ranks", "backend", "ids"),
    [
        (3, "gloo", ", episode_id=index"),
        (3, "gloo", ""),
        pytest.param(1, "nccl", ", episode_id=index", marks=pytest.mark.gpu),
    ],
    ids=["ids", "no ids", "nccl"],
)
def test_the_example_with_a_sampler_that_pads(ranks, backend, ids, monkeypatch):
    if backend == "gloo":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    example = (ROOT / "examples/distributed_eval.py").read_text()
    assert ", episode_id=index" in example
    Path("example.py").write_text(example.replace(", episode_id=index", ids))
    printed = torchrun(ranks, "example.py", "--episodes=100")
    assert f"Rank 0 saw {34 if ranks == 3 else 100} of 100 episodes" in printed
    assert f"through {backend}" in printed
    agg, episodes = ecm.load("run.npz"), list(ecm.datasets.omniglot_episodes(100))
    assert_array_equal(agg.matrix, sklearn_matrix(episodes, agg.class_ids))
    alone = collect(ecm.datasets.omniglot_episodes(100, with_ids=True)).per_sample()
    assert agg.per_sample()["errors"].equals(alone["errors"])


def nearest_support_accuracy(used):
    features = ecm.datasets.load_omniglot().embeddings.reshape(-1, 64)[:400, :used]
    right = []
    for episode in ecm.EpisodeSampler(np.arange(400) // 20, episodes=31):
        distances = cdist(features[episode.query_ids], features[episode.support_ids])
        right.append(episode.support_labels[distances.argmin(1)] == episode.gt)
    return np.mean(right)


@pytest.mark.parametrize(
    "devices", [("cpu", 2), pytest.param(("gpu", 1), marks=pytest.mark.gpu)], ids=str
)
def test_lightning_validates_each_epoch_and_resumes(devices):
    pytest.importorskip("lightning")
    events = pytest.importorskip(
        "tensorboard.backend.event_processing.event_accumulator"
    )
    python(ROOT / "tests/lightning_job.py", *devices)
    log = events.EventAccumulator("lightning_logs/version_0").Reload()
    assert_allclose(
        [event.value for event in log.Scalars("episode_accuracy")[:3]],
        [nearest_support_accuracy(used) for used in (4, 8, 12)],
        rtol=1e-6,
    )
    assert [image.step for image in log.Images("confusions")] == [0, 1, 2]


def gathered(parts):
    """Return what all_gather gives if these are the aggregators of the ranks."""
    group = mock.Mock(get_rank=lambda _: 0, get_world_size=lambda _: len(parts))
    group.all_gather_object = lambda found, *_, **__: found.__setitem__(
        slice(None), parts
    )
    with mock.patch.dict(sys.modules, {"torch.distributed": group}):
        return ecm.distributed.all_gather(parts[0])


def shares(count, ranks, batch_size, shuffle=None):
    """Return the indices that torch's sampler, or else Accelerate, gives each rank."""
    from torch import Generator
    from torch.utils import data

    if batch_size is None:
        options = {} if shuffle is None else {"shuffle": shuffle}
        samplers = (
            data.DistributedSampler(range(count), ranks, r, **options)
            for r in range(ranks)
        )
        return list(map(list, samplers))
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader
    loaders = []
    for rank in range(ranks):  # each is a process, and all have one seed
        seeded = Generator().manual_seed(0)
        loader = data.DataLoader(range(count), batch_size, shuffle, generator=seeded)
        loaders.append(prepare(loader, None, ranks, rank))
    return [[int(index) for batch in each for index in batch] for each in loaders]


@pytest.mark.parametrize(
    ("count", "ranks", "batch_size"),
    [
        (10, 4, None),
        (100, 8, None),
        (99, 3, None),
        (601, 64, None),
        (600, 8, 2),
        (600, 4, 4),
        (70, 4, 16),
        (101, 3, 5),
    ],
)
@pytest.mark.parametrize("ids", ["none", "episodes", "samples"])
def test_padding_counts_once(count, ranks, batch_size, ids):
    episodes = list(ecm.datasets.omniglot_episodes(count, with_ids=ids == "samples"))
    parts = [
        collect([episodes[n] for n in share], share if ids == "episodes" else None)
        for share in shares(count, ranks, batch_size)
    ]
    whole = gathered(parts)
    assert whole.num_episodes == count
    expected = sklearn_matrix([each[:3] for each in episodes], whole.class_ids)
    assert_array_equal(whole.matrix, expected)


@pytest.mark.parametrize(("count", "batch_size", "handed"), [(10, 4, 32), (5, None, 8)])
def test_a_run_that_is_shorter_than_one_step_needs_ids(count, batch_size, handed):
    episodes = list(ecm.datasets.omniglot_episodes(count))
    ranks = [([episodes[n] for n in own], own) for own in shares(count, 8, batch_size)]
    assert gathered([collect(own) for own, _ in ranks]).num_episodes == handed
    whole = gathered([collect(own, ids) for own, ids in ranks])
    assert whole.num_episodes == count
    assert_array_equal(whole.matrix, sklearn_matrix(episodes, whole.class_ids))


def answered_on(shares, gt, **options):
    """Return the test set that each rank collects, after a trip through a pickle."""
    parts = []
    for rank, share in enumerate(map(np.array, shares)):
        agg = ecm.EpisodeAggregator(**options)
        agg.add_queries(gt[share], np.full(len(share), rank), query_ids=share)
        parts.append(pickle.loads(pickle.dumps(agg)))
    return parts


@pytest.mark.parametrize("ignore_index", [None, 6])
@pytest.mark.parametrize(
    ("count", "ranks", "batch_size"),
    [(81, 4, None), (601, 64, None), (101, 3, 5), (70, 4, 6)],
)
def test_padded_queries_count_once(count, ranks, batch_size, ignore_index):
    gt, handed = np.arange(count) % 7, shares(count, ranks, batch_size)
    parts = answered_on(handed, gt, num_classes=64, ignore_index=ignore_index)
    counted = gt[gt != ignore_index]
    assert_array_equal(gathered(parts).class_counts, np.bincount(counted, minlength=64))
    assert ecm.merge(parts).class_counts.sum() > len(counted)


@pytest.mark.parametrize(
    "shares",
    [
        [[0, 1, 2, 3], [4, 5, 0]],
        [[0, 1, 2, 3], [4, 0, 5, 6]],
        [[0, 1, 2], [3, 4, 0], [5, 6, 0]],
        [[0, 1, 2], [2, 0, 1]],
    ],
    ids=["unequal ranks", "not at an end", "three answers", "two tries of each"],
)
def test_tries_are_no_padding(shares):
    parts = answered_on(shares, np.arange(7))
    assert gathered(parts) == ecm.merge(parts)


def deterministic(ids):
    agg = ecm.EpisodeAggregator(7)
    agg.add_queries(ids % 7, np.where(ids % 3, ids % 7, 0), query_ids=ids)
    return agg


def random_jobs(count):
    """Return the samples, ranks and batch sizes of some jobs; None is torch's own."""
    rng = np.random.default_rng(0)
    sizes, batches = (
        np.geomspace([20, 1], [4000, 256], 50).round().astype(int).T.tolist()
    )
    return [
        (sizes[i], int(rng.integers(2, 9)), batches[j] if n % 5 else None)
        for n, (i, j) in enumerate(rng.integers(50, size=(count, 2)))
    ]


@pytest.mark.parametrize("shuffle", [False, True])
def test_padding_that_cycles_through_a_test_set_counts_once(shuffle):
    for job in [
        (300, 2, 128),
        (277, 8, 32),
        (100, 8, 128),
        (128, 2, 128),
        *random_jobs(60),
    ]:
        parts = [deterministic(np.array(ids)) for ids in shares(*job, shuffle=shuffle)]
        assert gathered(parts) == deterministic(np.arange(job[0])), job


def test_tries_that_differ_stay_and_lose_only_their_padding():
    handed = shares(100, 2, 128)  # two whole rounds, and a part of a third
    parts = answered_on(handed, np.arange(100) % 2)
    assert_array_equal(gathered(parts).per_sample()["queries"], 2)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("ranks", [2, 3, 8])
@pytest.mark.parametrize("loop", ["by sample", "by batch", "by pass"])
def test_a_loop_that_tries_each_sample_three_times_loses_its_padding(
    loop, ranks, varies
):
    def tested(share):
        agg, step = ecm.EpisodeAggregator(7), {"by sample": 1, "by batch": 16}.get(loop)
        for ids in np.split(share, range(step, len(share), step)) if step else [share]:
            for turn in range(3):
                agg.add_queries(ids % 7, (ids + turn * varies) % 5, query_ids=ids)
        return agg

    whole = gathered([tested(np.array(share)) for share in shares(157, ranks, None)])
    assert whole == tested(np.arange(157))
    assert whole.class_counts.sum() == 471


@pytest.mark.parametrize("ranks", [2, 5, 6, 8])
def test_so_does_a_data_set_that_holds_each_sample_three_times(ranks):
    def tested(items):
        agg = ecm.EpisodeAggregator(7)
        agg.add_queries(items // 3 % 7, items % 5, query_ids=items // 3)
        return agg

    whole = gathered([tested(np.array(share)) for share in shares(471, ranks, None)])
    assert whole == tested(np.arange(471))


def test_with_ids_the_first_ranks_answer_stands():
    tasks, rng = list(ecm.datasets.omniglot_episodes(10)), np.random.default_rng(0)
    first, parts = {}, []
    for share in shares(10, 4, None):
        answers = [(*tasks[n][:2], rng.integers(5, size=75)) for n in share]
        first = dict(zip(share, answers, strict=True)) | first
        parts.append(collect(answers, share))
    whole = gathered(parts)
    assert_array_equal(whole.matrix, sklearn_matrix(first.values(), whole.class_ids))


@pytest.mark.parametrize("classes", [None, range(5)])
def test_ranks_that_each_number_from_zero_are_refused(classes):
    parts = [
        collect(ecm.datasets.omniglot_episodes(9, classes=classes, seed=n), range(9))
        for n in range(2)
    ]
    with pytest.raises(ValueError, match="must name one episode"):
        gathered(parts)


@pytest.mark.parametrize("size", [2, 20])
def test_honest_ranks_lose_nothing(size):
    options = {"way": 2, "shot": 5, "classes": range(60, 60 + size)}
    for job in range(10):
        parts = [
            collect(ecm.datasets.omniglot_episodes(150, seed=4 * job + n, **options))
            for n in range(4)
        ]
        assert gathered(parts).num_episodes == 600


def test_the_accelerate_recipe_with_ids_and_without():
    pytest.importorskip("accelerate")
    [recipe] = RECIPES["Accelerate"]
    assert "episode_ids=index" in recipe
    recipes = {"ids": recipe, "none": recipe.replace("episode_ids=index", "")}
    job = [
        "import os, torch, episodic_cm as ecm",
        "os.environ['ACCELERATE_USE_CPU'] = 'true'",
        "tasks = [(n, c, pred, gt) for n, (c, gt, pred) in "
        "enumerate(ecm.datasets.omniglot_episodes(50))]",
    ]
    for name, code in recipes.items():
        job += [
            "loader = torch.utils.data.DataLoader(tasks, 4)",
            "model = torch.nn.Identity()",
            code,
            "if accelerator.is_main_process:",
            "    print(agg.num_episodes)",
            f"    whole.save('{name}.npz')",
        ]
    job.append("torch.distributed.destroy_process_group()")
    Path("job.py").write_text("\n".join(job))
    assert re.findall(r"^\d+$", torchrun(2, "job.py"), re.MULTILINE) == ["26", "28"]
    episodes = list(ecm.datasets.omniglot_episodes(50))
    for name in recipes:
        agg = ecm.load(f"{name}.npz")
        assert_array_equal(agg.matrix, sklearn_matrix(episodes, agg.class_ids))
