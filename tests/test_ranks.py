"""Real processes that share one evaluation, over the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, collect, sklearn_matrix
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
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    printed = python(*torchrun, "example.py", "--episodes=100")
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
    job = ROOT / "tests/lightning_job.py"
    python(job, *devices, 2)
    [checkpoint] = Path().rglob("*.ckpt")
    python(job, *devices, 3, checkpoint)
    log = events.EventAccumulator("lightning_logs/version_0").Reload()
    assert_allclose(
        [event.value for event in log.Scalars("episode_accuracy")],
        [nearest_support_accuracy(used) for used in (4, 8, 12)],
        rtol=1e-6,
    )
    assert [image.step for image in log.Images("confusions")] == [0, 1, 2]
