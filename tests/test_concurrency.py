import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from helpers import collect, random_episodes, sklearn_matrix
from numpy.testing import assert_array_equal

import episodic_cm as ecm

PACKAGE = str(Path(ecm.__file__).parent)


def test_threads_that_add_and_read():
    episodes, agg = random_episodes(0, 1200, range(300)), ecm.EpisodeAggregator()

    def work(thread):
        for number in range(thread % 3, len(episodes), 3):  # two threads share each
            agg.add_episode(*episodes[number], episode_id=number)
            if number % 50 == 0:
                agg.metrics()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)
    assert_array_equal(agg.matrix, sklearn_matrix(episodes, agg.class_ids))
    assert agg.episode_accuracy() == collect(episodes).episode_accuracy()


def at_line(step, event, action):
    """Run `action`, with `event` before its nth line that has state. Was there one?"""
    lines = itertools.count()

    def trace(frame, kind, _):
        # Only the methods of our mutable objects can leave something half changed.
        code = frame.f_code
        owner = frame.f_locals.get("self") if "self" in code.co_varnames else None
        is_frozen = getattr(getattr(owner, "__dataclass_params__", 0), "frozen", False)
        if not code.co_filename.startswith(PACKAGE) or owner is None or is_frozen:
            return None
        if kind == "line" and next(lines) == step:
            event()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(previous)
    return next(lines) > step


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture(params=[False, True], ids=["plain", "samples"])
def episodes(request):
    options = {"way": 3, "queries": 2, "classes": range(5), "with_ids": request.param}
    return list(ecm.datasets.omniglot_episodes(7, **options))


def add(agg, episodes, number):
    classes, gt, pred, *ids = episodes[number]
    agg.add_episode(classes, gt, pred, episode_id=number, **dict(*ids))


def started(episodes):
    agg = collect(episodes[:2], range(2))
    agg.episode_accuracy()
    add(agg, episodes, 2)  # still waiting to be counted
    return agg


def add_more(agg, episodes):
    add(agg, episodes, 3)
    agg.episode_accuracy()
    classes, gt, pred, *given = zip(*episodes[3:6], strict=True)
    ids = {key: [each[key] for each in row] for row in given for key in row[0]}
    agg.add_episodes(classes, gt, pred, episode_ids=[3, 4, 5], **ids)
    add(agg, episodes, 6)


def test_an_interrupt_at_any_line_leaves_whole_episodes(episodes):
    whole = {n: collect(episodes[:n], range(n)) for n in (3, 4, 6, 7)}
    seen = set()
    for step in itertools.count():
        agg = started(episodes)
        if not at_line(step, interrupt, partial(add_more, agg, episodes)):
            break
        count = agg.num_episodes
        seen.add(count)
        assert agg == whole[count]
        assert agg.episode_accuracy() == whole[count].episode_accuracy()
        assert [agg.has_episode(n) for n in range(7)] == [n < count for n in range(7)]
        add_more(agg, episodes)
        assert agg == whole[7]
    assert seen == set(whole)


def test_a_signal_handler_can_save_at_any_line(episodes):
    whole = {n: collect(episodes[:n], range(n)) for n in (3, 4, 6, 7)}
    for step in itertools.count():
        agg = started(episodes)
        save = partial(agg.save, "run.npz")
        if not at_line(step, save, partial(add_more, agg, episodes)):
            break
        saved = ecm.load("run.npz")
        assert saved == whole[saved.num_episodes]
        assert agg == whole[7]
    assert step > 100
