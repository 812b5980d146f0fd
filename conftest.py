"""Test settings that the docstring examples share with tests/."""

import gc
import os

import matplotlib.pyplot as plt
import pytest

import episodic_cm

os.environ["MPLBACKEND"] = "agg"  # for the processes that tests start
plt.switch_backend("agg")
gc.set_threshold(100_000)  # with the frameworks loaded, a full collection is slow


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn skips into failures where everything is meant to be installed."""
    report = yield
    if report.skipped and os.environ.get("EPISODIC_CM_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture(autouse=True, scope="session")
def _ecm_in_examples(doctest_namespace):
    doctest_namespace["ecm"] = episodic_cm
