import re

import pytest
from helpers import collect

import episodic_cm as ecm

collect_ignore = ["lightning_job.py"]  # a program that test_ranks.py starts

SLOW_FIXTURES = {"chromium", "each_browser", "jnp", "torch"}
SLOW_TOPICS = {"cli", "datasets", "docs", "faults", "ranks", "recipes"}
SLOW_TOPICS |= {"concurrency", "gallery", "plots", "seaborn", "small_figures"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that start processes or frameworks, fuzz files or draw a lot."""
    for item in items:
        topic = item.path.stem.removeprefix("test_")
        needs = SLOW_FIXTURES.intersection(item.fixturenames)
        if needs or topic in SLOW_TOPICS or re.search("torch|jax", item.name):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def chromium():
    from browser import Chromium

    if not Chromium.is_installed:
        pytest.skip("needs chromium and chromedriver")
    with Chromium() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    # Errors in a script end up here, and so do requests that the page's policy blocks.
    assert chromium.get_log("browser") == []


@pytest.fixture(scope="session")
def firefox():
    from browser import Firefox

    if not Firefox.is_installed:
        pytest.skip("needs firefox-esr and geckodriver")
    with Firefox() as browser:
        yield browser


@pytest.fixture(params=["browser", "firefox"], ids=["chromium", "firefox"])
def each_browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def phone(browser):
    browser.emulate("TouchEmulationEnabled", enabled=True)
    yield browser
    browser.emulate("TouchEmulationEnabled", enabled=False)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jnp():
    return pytest.importorskip("jax.numpy")


@pytest.fixture
def omniglot():
    data = ecm.datasets.load_omniglot()
    return collect(
        ecm.datasets.omniglot_episodes(600),
        num_classes=114,
        class_names=data.class_names,
        class_groups=data.class_groups,
        metadata={"shot": 1},
    )
