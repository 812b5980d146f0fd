"""A paper's main table: who competes, averages, seeds, and its figure."""

import itertools
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plain_rule
import pytest
from helpers import collect, random_episodes, words
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm
from benchmarks.simulations.studies import Study, simulate
from episodic_cm.cli import main

LAYOUT = {"rows": ["shot", "method"], "columns": "dataset", "across": "seed"}
ITEM = np.arange(400)


def episodic(skill, draw=0, ids=range(12), count=40, options=None, **metadata):
    episodes = random_episodes(draw, count, ids, 5, 20, skill)
    return collect(episodes, metadata=metadata, **options or {})


def fixed(ids, is_right, true=None, options=None, **metadata):
    agg = ecm.EpisodeAggregator(metadata=metadata, **options or {})
    true = ids % 2 if true is None else true
    agg.add_queries(true, np.where(is_right, true, 1 - true), query_ids=ids)
    return agg


def accuracies(agg):
    return agg.episodes()["accuracy"].to_numpy()


def bold(runs, **options):
    return ecm.table(runs, **options).cells["best"].tolist()


def test_only_the_keys_of_compete_compete():
    skills = {(1, "a"): 0.3, (1, "b"): 0.5, (16, "a"): 0.9, (16, "b"): 0.7}
    runs = [episodic(skills[s, m], shot=s, method=m) for s, m in skills]
    assert bold(runs, rows=["shot", "method"]) == [False, False, True, False]
    for layout in {"rows": ["shot", "method"]}, {"rows": "shot", "columns": "method"}:
        table = ecm.table(runs, compete="method", **layout)
        assert table.cells["best"].tolist() == [False, True, True, False]
        assert "the best method for each shot" in words(table)
    assert not any(bold(runs, rows=["shot", "method"], compete=[]))
    latex = ecm.table(runs, rows=["shot", "method"], compete="method").to_latex()
    assert "\\\\\n\\midrule\n16 & a" in latex


@pytest.mark.parametrize(
    ("first", "second", "true", "are_rivals"),
    [
        ({}, {}, None, True),
        ({"class_names": {0: "cat"}}, {"class_names": {1: "dog"}}, None, True),
        ({"class_names": {0: "cat"}}, {"class_names": {0: "van"}}, None, False),
        ({"num_classes": 2}, {"num_classes": 3}, None, False),
        ({}, {}, ITEM // 200, False),
    ],
)
def test_cells_are_rivals_unless_a_fact_shows_other_data(
    first, second, true, are_rivals
):
    a = fixed(ITEM, ITEM > 20, options=first, m="a")
    b = fixed(ITEM, ITEM > 90, true, options=second, m="b")
    assert bold([a, b], rows="m") == [are_rivals, False]


def test_one_class_in_common_makes_rivals_and_each_cell_has_its_own_top():
    pools = {"a": range(6), "b": range(5, 11), "c": range(10, 16), "d": range(20, 26)}
    skills = {"a": 0.9, "b": 0.3, "c": 0.6, "d": 0.95}
    runs = [episodic(skills[m], ids=pools[m], m=m) for m in pools]
    # c is no rival of a, and tops b. d has no rival.
    assert bold(runs, rows="m") == [True, False, True, False]
    assert "has no tested rival" in words(ecm.table(runs, rows="m"))


def test_a_cell_that_beats_the_top_on_their_shared_samples_takes_its_bold():
    old, new = fixed(ITEM, ITEM >= 40, m=0), fixed(ITEM[:100], ITEM[:100] >= 28, m=1)
    assert bold([old, new], rows="m") == [False, True]


@pytest.mark.parametrize("seed", range(8))
def test_bold_does_not_depend_on_the_layout_or_the_order(seed):
    rng = np.random.default_rng(seed)
    form, seeds = ["episodes", "a test set"][seed % 2], 1 + 2 * (seed // 2 % 2)
    runs = simulate(
        Study(form, seed > 3, 4, 2, 2, seeds, seed_draws=seed % 3 == 0), seed
    )
    for twin in [run for run in runs if run.metadata["method"] == "method 0"]:
        runs.append(ecm.merge([twin]))  # which ties with it
        runs[-1].metadata["method"] = "a twin"
    runs = [run for run in runs if rng.random() < 0.93]
    keys, found = ["dataset", "method", "shot"], []
    for rows, columns in (
        (keys[1:], keys[:1]),
        (keys[2:], keys[:2]),
        (keys[:2], keys[2:]),
    ):
        average = "dataset" if "dataset" in columns else None
        table = ecm.table(
            [runs[n] for n in rng.permutation(len(runs))],
            rows=rows,
            columns=columns,
            across="seed",
            compete="method",
            average=average,
        )
        found.append(table.cells.set_index(keys).sort_index())
    pd.testing.assert_frame_equal(found[0], found[1], check_exact=True)
    pd.testing.assert_frame_equal(found[0].drop("Average"), found[2], check_exact=True)
    assert 0 < found[0]["best"].mean() < 1


def last_cell(runs, key, **options):
    cells = ecm.table(runs, rows="m", columns=key, average=key, **options).cells
    assert cells[key].iloc[-1] == "Average"
    return cells.iloc[-1]


def welch(variances, freedoms):
    return plain_rule.added(list(zip(variances, freedoms, strict=True)))


def assert_interval(cell, mean, variance, freedom):
    expected = stats.t.interval(0.95, freedom, mean, variance**0.5)
    assert_allclose([cell["low"], cell["high"]], expected)


def test_the_variances_of_separate_data_sets_add():
    runs = [episodic(0.5 + n / 9, n, count=30 + 9 * n, m=0, data=n) for n in range(3)]
    values = list(map(accuracies, runs))
    variance, freedom = welch([stats.sem(v) ** 2 for v in values], [29, 38, 47])
    cell = last_cell(runs, "data")
    assert_interval(cell, np.mean([v.mean() for v in values]), variance / 9, freedom)
    assert (cell["n"], cell["over"], np.isnan(cell["std"])) == (117, "episodes", True)


@pytest.mark.parametrize("has_names", [False, True])
def test_the_standard_errors_of_cells_with_the_same_episodes_add(has_names):
    runs = [
        episodic(
            0.5 + n / 9,
            options={"class_names": {0: f"class {n * has_names}"}},
            m=0,
            k=n,
        )
        for n in range(3)
    ]
    errors = np.array([stats.sem(accuracies(run)) for run in runs])
    spread = welch(errors**2, [39] * 3) if has_names else (errors.sum() ** 2, 39)
    mean = np.mean([accuracies(run) for run in runs])
    assert_interval(last_cell(runs, "k"), mean, spread[0] / 9, spread[1])


@pytest.mark.parametrize(
    ("shift", "are_shared"), [(0, True), (398, True), (400, False)]
)
def test_and_so_do_those_of_test_sets_that_share_a_sample(shift, are_shared):
    runs = [fixed(ITEM + n * shift, ITEM % 5 > 0, m=0, k=n) for n in range(2)]
    error = stats.sem(1.0 * (ITEM % 5 > 0))
    spread = (error**2, 399) if are_shared else (error**2 / 2, 798)
    assert_interval(last_cell(runs, "k"), 0.8, *spread)


def without_ids(right, data, **metadata):
    agg = ecm.EpisodeAggregator(class_ids=[f"{data}0", f"{data}1"], metadata=metadata)
    agg.add_queries([f"{data}0"] * 400, np.where(right > ITEM, f"{data}0", f"{data}1"))
    agg.metadata["data"] = data
    return agg


RIGHT = {"x": [300, 330, 312], "y": [200, 236, 205]}


@pytest.mark.parametrize("seeds_of_y", [[0, 1, 2], [3, 4, 5], [0, 1, 7]])
def test_runs_with_the_same_seed_are_averaged_first(seeds_of_y):
    runs = [
        without_ids(right, data, m=0, seed=seed)
        for data, seeds in (("x", range(3)), ("y", seeds_of_y))
        for seed, right in zip(seeds, RIGHT[data], strict=True)
    ]
    values = np.array(list(RIGHT.values())) / 400
    cell, errors = last_cell(runs, "data", across="seed"), stats.sem(values, axis=1)
    if seeds_of_y == [0, 1, 2]:
        assert_interval(cell, values.mean(), stats.sem(values.mean(0)) ** 2, 2)
        assert_allclose([cell["n"], cell["std"]], [3, values.mean(0).std(ddof=1)])
    elif seeds_of_y == [3, 4, 5]:
        assert_interval(cell, values.mean(), *welch(errors**2 / 4, [2, 2]))
        assert np.isnan(cell["std"])
    else:  # some may be one checkpoint
        assert_interval(cell, values.mean(), errors.mean() ** 2, 2)


@pytest.mark.parametrize("paired", [None, True])
def test_averages_are_tested_on_the_mean_of_each_seed(paired):
    others = {"x": [290, 322, 300], "y": [195, 225, 199]}
    runs = [
        without_ids(right, data, m=m, seed=seed)
        for m, side in enumerate([RIGHT, others])
        for data in side
        for seed, right in enumerate(side[data])
    ]
    a, b = (np.mean(list(side.values()), axis=0) for side in (RIGHT, others))
    test = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
    for factor in 0.99, 1.01:
        options = {"paired": paired, "confidence": 1 - factor * test.pvalue}
        assert last_cell(runs, "data", across="seed", **options)["best"] == (factor < 1)


def test_small_gains_on_every_data_set_add_up():
    runs = [
        episodic(0.7 - 0.004 * m, n, range(9 * n, 9 * n + 9), m=m, data=n)
        for m in range(2)
        for n in range(8)
    ]
    gaps = [
        accuracies(a) - accuracies(b) for a, b in zip(runs[:8], runs[8:], strict=True)
    ]
    variance, freedom = welch(stats.sem(gaps, axis=1) ** 2 / 64, [39] * 8)
    p_value = 2 * stats.t.sf(np.mean(gaps) / variance**0.5, freedom)
    for factor in 0.99, 1.01:
        cell = last_cell(runs, "data", confidence=1 - factor * p_value)
        assert cell["best"] == (factor < 1)


def test_a_row_that_lacks_a_cell_has_no_average():
    places = list(itertools.product("ab", "xy", [1, 5]))[:-1]
    runs = [episodic(0.7, m=m, data=data, shot=shot) for m, data, shot in places]
    by_data, by_shot = (
        ecm.table(runs, rows="m", columns=["data", "shot"], average=key).to_markdown()
        for key in ("data", "shot")
    )
    assert "y, 5-shot | Average, 1-shot | Average, 5-shot |" in by_data
    assert "x, 5-shot | x, Average | y, 1-shot | y, 5-shot | y, Average |" in by_shot
    for text in by_data, by_shot:
        assert text.splitlines()[3].endswith("| – |")
        assert text.splitlines()[3].count("–") == 2


@pytest.mark.parametrize("form", ["episodes", "a test set"])
@pytest.mark.parametrize("metric", ["episode_accuracy", "macro_f1", "no_answer_rate"])
def test_all_options_together_reach_every_form(form, metric, capsys):
    runs = simulate(Study(form, True, data_sets=2, shots=2, seeds=2), 0)[:-1]
    options = {"compete": "method", "average": "dataset", "metric": metric}
    usual, table = (
        ecm.table(runs, spread=spread, **LAYOUT, **options)
        for spread in ("interval", "std")
    )
    assert usual.cells.equals(table.cells)
    values = pd.DataFrame(
        {**run.metadata, "value": run.estimate(metric).mean} for run in runs
    ).groupby(["shot", "method", "dataset"], sort=False)["value"]
    assert_allclose(table.cells[["mean", "std"]][:8], values.agg(["mean", "std"]))

    first, alone = table.cells.iloc[0], table.cells.iloc[7]
    forms = words(table), table.to_markdown(), table._repr_html_()
    for text in [*forms, table.to_latex().replace("$\\pm$", "±")]:
        assert f"{100 * first['mean']:.2f} ± {100 * first['std']:.2f}" in text
        assert alone["mean"] == 0 or f"{100 * alone['mean']:.2f} ±" not in text
    for text in [*forms, table.to_latex(), table.describe()]:
        assert "sample standard deviation over 2 runs that differ in seed" in text
        assert "Average is the plain mean over dataset" in text
        assert "the best method for each shot and dataset" in text
        assert "training" not in text

    for number, run in enumerate(runs):
        run.save(f"{number}.npz")
    command = [
        *("table", *(f"{number}.npz" for number in range(len(runs)))),
        *["--rows", "shot", "method", "--columns", "dataset", "--across", "seed"],
        *["--metric", metric],
        *["--compete", "method", "--average", "dataset", "--spread", "std"],
    ]
    assert (
        main([*command, *["--plot", "shot", "--panels", "dataset", "-o", "a.pdf"]]) == 0
    )
    assert capsys.readouterr().out == f"{table}\n"
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert main([*command, "--plot", "shot"]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compete": "seed"}, r"compete= takes .* \['m', 'data'\], not 'seed'"),
        ({"average": "m"}, r"average= takes a column key, one of \['data'\]"),
        ({"average": ["data"]}, "average= takes a column key"),
        ({"pool": "sed"}, r"'sed', which pool= names.*\['m', 'data', 'seed'\]"),
        ({"pool": "data"}, r"in columns= and pool=.*free are \['seed'\]"),
        ({"spread": "sem"}, "spread must be"),
        ({"average": "data"}, "data='Average', which a run has"),
    ],
)
def test_a_wrong_key_gets_those_that_would_do(options, message):
    runs = [episodic(0.7, m=0, data="Average", seed=0)]
    with pytest.raises(ValueError, match=message):
        ecm.table(runs, rows="m", columns="data", **options)


def seeded(skill, seed, **metadata):
    episodes = random_episodes(seed, 40, range(12), 5, 20, skill)
    return collect(episodes, range(40), metadata={"seed": seed, **metadata})


def test_pooled_runs_merge_in_the_order_of_their_seeds(capsys):
    runs = [
        seeded(skill, seed, m=skill) for skill in (0.7, 0.66) for seed in (10, 2, 1)
    ]
    whole = [
        collect(
            [
                e
                for seed in (1, 2, 10)
                for e in random_episodes(seed, 40, range(12), 5, 20, s)
            ],
            [f"seed={seed}: {number}" for seed in (1, 2, 10) for number in range(40)],
            metadata={"m": s},
        )
        for s in (0.7, 0.66)
    ]
    assert ecm.merge(runs[:3], pool="seed") == whole[0]
    assert runs[0].metadata["seed"] == 10
    table = ecm.table(runs[:3] + runs[:2:-1], rows="m", pool="seed")
    assert table.cells.equals(ecm.table(whole, rows="m").cells)
    for text in words(table), table.describe():
        assert "The episodes of each seed are pooled" in text
        assert "(paired t test" in text

    for number, run in enumerate(runs[:3]):
        run.save(f"{number}.npz")
    assert (
        main(["merge", "0.npz", "1.npz", "2.npz", "--pool", "seed", "-o", "all.npz"])
        == 0
    )
    assert ecm.load("all.npz") == whole[0]
    assert (
        main(["table", "0.npz", "1.npz", "2.npz", "--rows", "m", "--pool", "seed"]) == 0
    )
    assert "120 episodes" in words(capsys.readouterr().out)


def test_pooling_goes_with_trainings():
    runs = [
        seeded(0.6 + n / 9, seed, m=0, net=n) for n in range(3) for seed in range(2)
    ]
    cell = ecm.table(runs, rows="m", across="net", pool="seed").cells.iloc[0]
    means = np.reshape(list(map(accuracies, runs)), (3, -1)).mean(axis=1)
    assert_allclose(
        cell[["mean", "n", "std"]].tolist(), [means.mean(), 3, means.std(ddof=1)]
    )


def test_what_cannot_be_pooled():
    again = seeded(0.7, 0)
    again.metadata["seed"] = 1
    for runs, message in [
        ([seeded(0.7, 0), again], "hold the same episodes"),
        ([seeded(0.7, 0), seeded(0.6, 0)], "two runs to pool have seed=0"),
        ([seeded(0.7, 0, lr=1), seeded(0.7, 1, lr=2)], "'lr'.* both 1 and 2"),
        ([fixed(ITEM, n < ITEM, seed=n) for n in (9, 19)], "fixed test set.*across="),
        ([again.to_matrix()], "no metadata key 'seed'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ecm.merge(runs, pool="seed")


def test_runs_pair_by_the_episodes_that_they_share():
    a, b = ([seeded(s, seed, m=s) for seed in range(3)] for s in (0.7, 0.68))
    assert all(ecm.compare(x, y).p_value < 0.002 for x, y in zip(a, b, strict=True))
    result = ecm.compare(a, b[::-1])
    assert result.paired
    assert result == ecm.compare(a, b, paired=True)
    # All three gaps are 17 answers, so their spread is taken as one answer.
    assert_allclose(result.p_value, 2 * stats.t.sf(17 * 3**0.5, 2))
    assert result.p_value < 0.05 < ecm.compare(a, b, paired=False).p_value
    assert ecm.compare(a, b[::-1], paired=True).p_value > result.p_value
    assert bold(a + b, rows="m", across="seed") == [True, False]
    assert bold(a + b, rows="m", across="seed", paired=False) == [True, True]
    for text in words(result), result.describe():
        assert "runs that differ in seed" in text
        assert "train" not in text


def test_each_pair_is_cut_to_what_it_shares():
    a, b = ([seeded(s, seed) for seed in range(3)] for s in (0.7, 0.68))
    first, short = a[0].select(np.arange(40) < 25), b[0].select(np.arange(40) < 25)
    result = ecm.compare(a, [short, *b[1:]])
    assert result == ecm.compare([first, *a[1:]], [short, *b[1:]])
    assert "leaves out 15 episodes of a" in words(result)


def test_folds_pair_by_their_samples_and_other_runs_do_not():
    a, b = (
        [fixed(ITEM + 400 * n, e + n * e <= ITEM) for n in range(3)] for e in (9, 20)
    )
    assert ecm.compare(a, b[::-1]) == ecm.compare(a, b, paired=True)
    assert not ecm.compare(a, b[:2]).paired
    assert not ecm.compare(a, [*b[:2], fixed(ITEM + 5000, ITEM > 9)]).paired
    same = [episodic(skill) for skill in (0.5, 0.6, 0.7, 0.8)]
    assert not ecm.compare(same[:2], same[2:]).paired


@pytest.mark.parametrize("by", ["true", "pair"])
def test_the_difference_heatmap_sums_the_counts_of_each_side(by):
    options = {"count": 6, "options": {"num_classes": 12}}
    sides = [[episodic(skill, n, **options) for n in range(3)] for skill in (0.8, 0.5)]
    a, b = map(ecm.merge, sides)
    expected = np.where(a.exposure > 0, a.normalized(by) - b.normalized(by), np.nan)
    mesh = ecm.compare(*sides).plot_matrix(by).collections[0]
    assert_allclose(mesh.get_array().filled(np.nan), expected)


def study_table(data_sets, methods=3, **options):
    study = Study(methods=methods, data_sets=data_sets, shots=3, seeds=2, episodes=9)
    return ecm.table(simulate(study, 0)[::-1], compete="method", **LAYOUT, **options)


@pytest.mark.parametrize("spread", ["interval", "std"])
def test_the_figure_shows_the_cells(spread):
    table = study_table(2, average="dataset", spread=spread)
    axes = table.plot("shot", panels="dataset")
    assert [ax.get_title() for ax in axes] == ["data set 1", "data set 0", "Average"]
    [legend] = axes[0].figure.legends
    assert [text.get_text() for text in legend.get_texts()] == [
        f"method {n}" for n in (2, 1, 0)
    ]
    for ax in axes:
        for line, band in zip(ax.lines, ax.collections, strict=True):
            own = table.cells.set_index(["dataset", "method", "shot"]).sort_index()
            own = own.loc[ax.get_title(), line.get_label()]
            assert_allclose(line.get_xydata(), np.c_[own.index, 100 * own["mean"]])
            low = own["low"] if spread == "interval" else own["mean"] - own["std"]
            assert_allclose(band.get_paths()[0].vertices[1:4, 1], 100 * low)


@pytest.mark.parametrize("width", [3.3, 6.8])
@pytest.mark.parametrize("data_sets", [2, 11])
def test_the_figure_fits_a_paper_and_its_lines_differ_in_greyscale(width, data_sets):
    axes = study_table(data_sets, 6).plot("shot", panels="dataset", width=width)
    figure = axes[0].figure
    figure.canvas.draw()
    assert figure.get_figwidth() == width
    assert figure.get_figheight() < 8
    boxes = [each.get_tightbbox() for each in (*axes, *figure.legends)]
    assert all(
        figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes
    )
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert min(t.get_size() for t in figure.findobj(Text) if t.get_text()) >= 6
    assert len({line.get_marker() for line in axes[0].lines}) == 6


@pytest.mark.parametrize(
    ("values", "first"),
    [
        ([0.01, 0.1, 0.5, 1.0], "0.01"),
        (np.arange(1.0, 41).tolist(), "1"),
        ([n * 0.1 for n in range(3, 40)], "0.3"),
        ([n * 10**6 for n in range(1, 30)], "1000000"),
    ],
    ids=["fractions", "whole floats", "noisy floats", "millions"],
)
@pytest.mark.parametrize("width", [2.2, 3.3, 6.8])
def test_the_figure_thins_the_ticks_of_any_numbers(values, first, width):
    runs = [episodic(0.7, count=3, x=value) for value in values]
    ax = ecm.table(runs, rows="x", compete=[]).plot("x", width=width)
    ax.figure.canvas.draw()
    labels = ax.get_xticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len(labels) >= 3
    assert not any(label.get_rotation() for label in labels)
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    assert labels[0].get_text() == first
    assert_allclose([float(label.get_text()) for label in labels], ax.get_xticks())


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_every_line_shows_on_a_light_and_on_a_dark_style(style):
    def brightness(color):  # WCAG 2's relative luminance, and its 0.05 for flare
        linear = ((np.array(to_rgb(color)) + 0.055) / 1.055) ** 2.4
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    runs = [episodic(0.7, count=3, m=m, x=x) for m in range(12) for x in (1, 2)]
    with plt.style.context(style):
        ax = ecm.table(runs, rows="m", columns="x", compete=[]).plot("x")
    assert len(ax.lines) == 12
    for line in ax.lines:
        contrast = brightness(line.get_color()) / brightness(ax.get_facecolor())
        assert max(contrast, 1 / contrast) > 2.2
    assert to_rgb(ax.lines[1].get_markerfacecolor()) == to_rgb(ax.get_facecolor())


def test_rows_and_columns_are_grouped_by_their_outer_key():
    runs = [
        episodic(0.7, count=3, dataset=dataset, shot=shot, method=method, net=net)
        for dataset in ("mini", "CUB")
        for shot in (5, 1)
        for method in ("ours", "MAML")
        for net in ("WRN", "Conv4")
    ]

    def lines(columns):
        table = ecm.table(
            runs, rows=["net", "method"], columns=columns, average="dataset"
        )
        return [re.split(r" {2,}", line.strip()) for line in str(table).splitlines()]

    shots, data_sets = ["5-shot", "1-shot"], ["mini", "CUB", "Average"]
    header, *body = lines(["shot", "dataset"])
    assert header[2:] == [f"{shot}, {data}" for shot in shots for data in data_sets]
    assert [line[:2] for line in body[:4]] == [
        [net, method] for net in ("WRN", "Conv4") for method in ("ours", "MAML")
    ]
    header, *_ = lines(["dataset", "shot"])
    assert header[2:] == [f"{data}, {shot}" for data in data_sets for shot in shots]


def test_the_figure_takes_names_other_axes_and_no_wrong_key():
    names = ["_hidden", "$5-$10"]
    runs = [episodic(0.7, m=m, data=data) for m in names for data in ("$x^$", "y")]
    table = ecm.table(runs[:-1], rows="m", columns="data", average="data")
    ax = table.plot("data")
    ax.figure.canvas.draw()
    assert [t.get_text() for t in ax.get_xticklabels()] == [r"\$x^\$", "y"]
    assert [t.get_text() for t in ax.figure.legends[0].get_texts()] == [
        "_hidden",
        r"\$5-\$10",
    ]

    _, given = plt.subplots(1, 3)
    assert list(table.plot("m", panels="data", ax=given)) == list(given)
    assert table.plot("m", ax=given[0]).get_legend() is not None
    for options, message in [
        ({"x": "seed"}, r"x= takes .*\['m', 'data'\]"),
        ({"x": "m", "panels": "m"}, r"panels= takes .*\['data'\]"),
        ({"x": "m", "panels": "data", "ax": given[0]}, "for each panel, which is 3"),
        ({"x": "m", "ax": given[0], "width": 3}, "not both"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.plot(**options)
