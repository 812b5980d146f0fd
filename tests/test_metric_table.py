"""Every entry of the table of metrics, and kappa and MCC in every call."""

import numpy as np
import pytest
from helpers import collect, global_labels, random_episodes
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk

import episodic_cm as ecm
from episodic_cm.cli import main
from episodic_cm.stats.metrics.counts import METRICS, Gradient, Totals

REFERENCES = {"kappa": sk.cohen_kappa_score, "mcc": sk.matthews_corrcoef}


def random_totals(seed):
    """Return the totals of six classes, with missing answers and two groups."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, (6, 7)) + np.eye(6, 7) * rng.integers(99, size=(6, 1))
    sums = counts.diagonal(), counts.sum(1), counts.sum(0)[:6]
    return Totals(*sums, counted=np.ones(6), group=np.array([0, 0, 1, -1, 1, 1]))


def one_test_set(true, pred, **options):
    agg = ecm.EpisodeAggregator(**options)
    agg.add_queries(true, pred, query_ids=np.arange(len(true)))
    return agg


@pytest.mark.parametrize("key", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_that_of_finite_differences(key, seed):
    metric, totals = METRICS[key], random_totals(seed)
    for name, derivative in zip(Gradient._fields, metric.gradient(totals), strict=True):
        up, down = (
            [
                metric.value(totals._replace(**{name: getattr(totals, name) + nudge}))
                for nudge in step * np.eye(6)
            ]
            for step in (1e-4, -1e-4)
        )
        assert_allclose(derivative, np.subtract(up, down) / 2e-4, atol=1e-9)


@pytest.mark.parametrize("key", METRICS)
def test_the_steps_are_about_what_one_answer_does(key):
    metric, totals = METRICS[key], random_totals(0)
    moves = []
    for true, pred in np.argwhere(~np.eye(6, 7, dtype=bool)):
        was_right, is_named = np.arange(6) == true, np.arange(6) == pred
        changed = totals._replace(
            right=totals.right - was_right, named=totals.named - was_right + is_named
        )
        moves.append(abs(metric.value(changed) - metric.value(totals)))
    if metric.is_share:
        assert set(np.round(totals.true.sum() * np.array(moves), 9)) <= {0, 1}
    else:
        steps = metric.steps(totals)
        assert 0.5 < steps.size.max() * steps.rates_per_error / max(moves) < 3


@pytest.mark.parametrize("key", sorted(METRICS.keys() - REFERENCES.keys()))
def test_a_class_that_comes_twice_has_twice_its_totals(key):
    # The interval for new classes rests on this.
    totals, times = random_totals(0), np.array([1, 2, 1, 1, 1, 1])
    twice = Totals(*(each.repeat(times) for each in totals))
    doubled = Totals(*(each * times for each in totals[:4]), totals.group)
    assert METRICS[key].value(twice) == pytest.approx(METRICS[key].value(doubled))


@pytest.mark.parametrize("key", REFERENCES)
@pytest.mark.parametrize("skill", [0, 0.3, 0.9])
def test_kappa_and_mcc_are_scikit_learns_with_no_answer_as_a_label(key, skill):
    rng = np.random.default_rng(0)
    true = rng.choice(4, 300, p=[0.7, 0.2, 0.09, 0.01])
    pred = np.where(rng.random(300) < skill, true, rng.integers(-1, 5, 300))
    agg = one_test_set(true, pred, no_answer=-1)
    assert agg.metrics()[key] == pytest.approx(REFERENCES[key](true, pred))

    episodes = random_episodes(0, 30, range(4), way=4, skill=skill)
    expected = REFERENCES[key](*global_labels(episodes))
    assert collect(episodes).estimate(key).mean == pytest.approx(expected)


def test_kappa_has_the_standard_error_of_fleiss_cohen_and_everitt():
    counts = np.array([[4200, 500, 300], [400, 2500, 100], [350, 150, 1500]])
    true, pred = (each.ravel().repeat(counts.ravel()) for each in np.indices((3, 3)))
    p, n = counts / counts.sum(), counts.sum()
    rows, columns = p.sum(1), p.sum(0)
    chance, kappa = rows @ columns, sk.cohen_kappa_score(true, pred)
    scores = np.eye(3) - (columns[:, None] + rows) * (1 - kappa)
    variance = (np.sum(p * scores**2) - np.sum(p * scores) ** 2) / n / (1 - chance) ** 2
    found = one_test_set(true, pred).estimate("kappa")
    assert_allclose(found.half_width, stats.norm.isf(0.025) * variance**0.5, rtol=2e-3)


@pytest.mark.parametrize("key", REFERENCES)
def test_their_intervals_go_below_zero_and_stop_at_one(key):
    true = np.arange(40) % 2
    wrong, right, constant = (
        one_test_set(true, pred, metadata={"m": n})
        for n, pred in enumerate([1 - true, true, 0 * true])
    )
    assert wrong.estimate(key).low == wrong.estimate(key).mean == -1
    assert 0.7 < right.estimate(key).low < right.estimate(key).high == 1
    assert constant.estimate(key).low < 0 == constant.estimate(key).mean
    gap = ecm.compare(right, wrong, metric=key).difference
    assert 1.5 < gap.low < gap.mean == gap.high == 2
    table = ecm.table([wrong, right, constant], rows="m", metric=key)
    assert table.cells["best"].tolist() == [False, True, False]
    assert "-100.00 +" in str(table)
    assert "$-$100.00" in table.to_latex()


def test_one_class_alone_has_no_interval():
    agg = one_test_set([0] * 9, [0] * 9)
    assert np.isnan([agg.metrics()["kappa"], agg.estimate("mcc").low]).all()
    assert agg.metrics()["mcc"] == 0  # as in scikit-learn


@pytest.mark.parametrize("key", REFERENCES)
def test_they_are_refused_unless_all_classes_were_on_offer(key, capsys):
    agg = collect(random_episodes(0, 40, range(5), way=3), metadata={"m": 0})
    assert key not in agg.metrics()
    assert key not in one_test_set([0, 1], [0, 1]).to_matrix().metrics()
    for call in (
        lambda: agg.estimate(key),
        lambda: ecm.compare(agg, agg, metric=key),
        lambda: ecm.table([agg], rows="m", metric=key),
    ):
        with pytest.raises(ValueError, match=r"chance level.*offered 3 of 5"):
            call()
    agg.save("run.npz")
    assert main(["estimate", "run.npz", "--metric", key]) == 2
    assert "all classes on offer" in capsys.readouterr().err


@pytest.mark.parametrize("key", REFERENCES)
def test_every_command_takes_them(key, capsys):
    true = np.arange(90) % 3
    # Only one of the runs ever names class 3.
    preds = np.where(np.arange(90) < 80, true, 3), np.where(np.arange(90) < 50, true, 0)
    for name, pred in zip("ab", preds, strict=True):
        one_test_set(true, pred, metadata={"m": name}).save(f"{name}.npz")
    for command in (
        "estimate a.npz",
        "compare a.npz b.npz",
        "table a.npz b.npz --rows m",
    ):
        assert main([*command.split(), "--metric", key]) == 0
        assert f"{100 * REFERENCES[key](true, preds[0]):.2f}" in capsys.readouterr().out
