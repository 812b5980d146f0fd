"""Test settings that the docstring examples share with tests/."""

import gc
import os

import pytest

os.environ["MPLBACKEND"] = "agg"
gc.set_threshold(100_000)  # with the frameworks loaded, a full collection is slow


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn skips into failures where everything is meant to be installed."""
    report = yield
    if report.skipped and os.environ.get("EPISODIC_CM_NO_SKIPS"):
        report.outcome = "failed"
    return report
