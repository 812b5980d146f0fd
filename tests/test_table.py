"""The results table, and comparisons across trainings."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import plain_rule
import pytest
from helpers import collect, random_episodes
from numpy.testing import assert_allclose
from scipy import stats

import episodic_cm as ecm


def run(skill=0.7, draw=0, way=5, count=40, ids=range(12), **metadata):
    return collect(random_episodes(draw, count, ids, way, 20, skill), metadata=metadata)


def accuracies(agg):
    return agg.episodes()["accuracy"]


def test_single_runs_have_intervals_over_episodes_and_keep_their_order():
    runs = [
        run(0.6, model="z", shot=5),
        run(0.8, model="a", shot=5),
        run(model="z", shot=1),
    ]
    table = ecm.table(iter(runs), rows="model", columns="shot")
    for agg, cell in zip(runs, table.cells.itertuples(), strict=True):
        expected = stats.ttest_1samp(accuracies(agg), 0).confidence_interval()
        assert_allclose([cell.low, cell.high], expected)
        assert (cell.model, cell.shot, cell.n, cell.over) == (
            *agg.metadata.values(),
            40,
            "episodes",
        )
    z5, a5, z1 = (
        f"{100 * c.mean:.2f} ± {100 * (c.high - c.mean):.2f}"
        for c in table.cells.itertuples()
    )
    assert table.to_markdown().splitlines()[::2][:2] == [
        "| model | 5-shot | 1-shot |",
        f"| z | {z5} | {z1} |",
    ]
    assert f"| a | **{a5}** | – |" in table.to_markdown()
    assert str(table).splitlines()[2].split() == ["a", *a5.split(), "*", "–"]
    assert f"<b>{a5}</b>" in table._repr_html_()
    for form in str(table), table.to_latex(), table.to_markdown(), table._repr_html_():
        assert "interval over 40 episodes" in " ".join(form.split())


def test_best_follows_holms_test_on_the_paired_episodes():
    runs = [
        run(skill, model=n)
        for n, skill in enumerate([0.69, 0.7, 0.696, 0.693, 0.6, 0.699])
    ]
    p_values = {
        n: stats.ttest_rel(accuracies(runs[1]), accuracies(runs[n])).pvalue
        for n in (0, 2, 3, 4, 5)
    }
    expected = [True] * 6
    for rank, n in enumerate(
        sorted(p_values, key=lambda n: np.nan_to_num(p_values[n], nan=1))
    ):
        if not p_values[n] < 0.05 / (5 - rank):
            break
        expected[n] = False
    assert 1 < sum(expected) < 6
    assert ecm.table(runs, rows="model").cells["best"].tolist() == expected


@pytest.mark.parametrize("metric", ["episode_accuracy", "macro_f1"])
def test_trainings_are_the_unit_of_their_cell(metric):
    skills = {
        "a": [0.7, 0.75, 0.8],
        "b": [0.72, 0.74],
        "c": [0.3, 0.32, 0.34],
        "d": [0.1],
    }
    runs = [run(s, model=m, seed=n) for m in skills for n, s in enumerate(skills[m])]
    table = ecm.table(
        runs, rows=["model"], across="seed", metric=metric, confidence=0.9
    )
    cells = table.cells
    values = [agg.metrics()[metric] for agg in runs[:3]]
    alone = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert_allclose(cells["mean"][0], np.mean(values))
    # The episodes add a variance, but also degrees of freedom.
    assert_allclose(
        cells["high"][0] - cells["low"][0], alone.high - alone.low, rtol=0.15
    )
    assert cells[["n", "over", "best"]].to_numpy().tolist() == [
        [3, "trainings", True],
        [2, "trainings", True],
        [3, "trainings", False],
        [40, "episodes", False],
    ]
    assert np.isnan(cells["low"][3]) == (metric == "macro_f1")
    assert str(table).count("§") == 4


def test_latex_of_the_users_own_and_other_digits():
    table = ecm.table([run(model=r"$\alpha$-Net")], rows="model")
    latex = table.to_latex(caption=r"\emph{Birds}", digits=1, escape=False)
    assert rf"$\alpha$-Net & {100 * table.cells['mean'][0]:.1f} $\pm$" in latex
    assert r"\emph{Birds}. Accuracy (\%)." in latex


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([run(model="a"), run(name="b")], {}, "run 1 has no metadata key 'model'"),
        ([run(model="a")], {"across": "seed"}, "no metadata key 'seed'"),
        (
            [run(model="a"), run(way=3, model="b")],
            {},
            r"different ways compete.*\[3\].*\[5\].*compete=",
        ),
        ([run(model="a", seed=0), run(model="a", seed=1)], {}, "differ in 'seed'"),
        (
            [run(model="a", seed=0), run(model="a", seed=1, lr=1)],
            {"across": "seed"},
            "differ in 'lr'",
        ),
        ([run(model="a"), run(draw=1, model="a")], {}, "averaged by accident"),
        ([run(model="a", seed=0)] * 2, {"across": "seed"}, "averaged by accident"),
        ([run(model="a")], {"metric": "f1"}, "metric must be one of.*macro_f1"),
        ([run(model="a")], {"columns": "model"}, "given twice"),
        ([run(model="a", n=1)], {"columns": "n"}, "rename it"),
        ([ecm.EpisodeAggregator()], {}, "no episodes"),
        ([], {}, "no episodes"),
    ],
)
def test_refusals(runs, options, message):
    with pytest.raises(ValueError, match=message):
        ecm.table(runs, rows="model", **options)


NAMES = [r"a_b % & # $x$ ~ ^ \input{x}", "[1] <b>|*c*", "* `d` -- β ✓ ✗ ≤ ≈ − ą"]


def awkward_table():
    runs = [
        run(count=3, model_name=name, data=data, shot=shot)
        for name in NAMES
        for data, shot in [("R&D_1", 1), ("R&D_1", 5), ("100%", 1)]
    ]
    return ecm.table(runs[:-1], rows="model_name", columns=["data", "shot"])


def test_pdflatex_shows_the_names_as_they_are():
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    latex = awkward_table().to_latex(caption="50% of R&D", label="tab:main_1")
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{chr(10)}{latex}\end{{document}}",
        "utf-8",
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True
    )
    text = subprocess.check_output(
        ["pdftotext", "-layout", "paper.pdf", "-"], text=True
    )
    squeezed = "".join(text.split())
    # The default font draws the underscore as a rule, and ~ and ^ as accents.
    for part in (
        "%&#$x$",
        r"\input{x}",
        "[1]<b>|*c*",
        "--β",
        "50%ofR&D.Accuracy(%)",
        "100%",
        "1-shot5-shot1-shot",
    ):
        assert part in squeezed
    assert r"\multicolumn{2}{c}{R\&D\_1}" in latex


def test_names_stay_text_in_markdown_and_html():
    table = awkward_table()
    assert r"| \[1\] \<b\>\|\*c\* |" in table.to_markdown()
    assert "[1] &lt;b&gt;|*c*" in table._repr_html_()
    assert "$" not in table._repr_html_()


def test_methods_are_compared_over_their_trainings():
    a = [
        run(skill, draw=n, seed=n, model="x")
        for n, skill in enumerate([0.8, 0.7, 0.75])
    ]
    b = [run(skill, draw=n, seed=n, model="y") for n, skill in enumerate([0.5, 0.6])]
    result = ecm.compare(a, b, names=("ProtoNet", "MAML"))
    sides = [
        [random_episodes(n, 40, range(12), 5, 20, skill) for n, skill in enumerate(s)]
        for s in ([0.8, 0.7, 0.75], [0.5, 0.6])
    ]
    spreads = plain_rule.spreads(sides, over_units=False)
    means = [np.mean([accuracies(r).mean() for r in side]) for side in (a, b)]
    interval, p_value = plain_rule.least_sure(means[0] - means[1], spreads)
    assert_allclose(result.p_value, p_value)
    assert_allclose([result.difference.low, result.difference.high], interval)
    recalls = [np.mean([r.per_class()["recall"] for r in side], 0) for side in (a, b)]
    assert_allclose(result.per_class["difference"], recalls[0] - recalls[1])
    for phrase in (
        "ProtoNet minus MAML",
        "over 5 runs",
        "on 3 and 2 runs",
        "x against y",
    ):
        assert phrase in " ".join(str(result).split())
    assert result.plot().get_xlabel().startswith("Recall of ProtoNet − recall of MAML")
    assert "a set of runs to a single one" in str(ecm.compare(a, b[:1]))
    assert ecm.compare(a[:1], b[:1]) == ecm.compare(a[0], b[0])
    for sides, options, error, message in [
        ((a, b[0]), {}, TypeError, "two lists"),
        ((a, [b[0], b[0]]), {}, ValueError, "one run twice"),
        ((a, [run(way=3)]), {}, ValueError, "depends on the way"),
        ((a, b), {"over": "samples"}, ValueError, "needs the ids"),
        ((a, b), {"names": "ab"}, TypeError, "two strings"),
    ]:
        with pytest.raises(error, match=message):
            ecm.compare(*sides, **options)


@pytest.mark.parametrize("by", ["true", "pair"])
def test_the_difference_of_two_heatmaps(by):
    a, b = run(0.8, count=12), run(0.5, draw=1, count=12)
    expected = a.normalized(by) - b.normalized(by)
    expected[(a.exposure == 0) | (b.exposure == 0)] = np.nan
    mesh = ecm.compare(a, b).plot_matrix(by).collections[0]
    assert_allclose(mesh.get_array().filled(np.nan), expected)
    assert mesh.get_clim() == (-np.nanmax(abs(expected)), np.nanmax(abs(expected)))
    change = abs(a.normalized() - b.normalized()) * (1 - np.eye(12))
    shown = {
        int(label.get_text())
        for label in ecm.compare(a, b).plot_matrix(top=2).get_yticklabels()
    }
    assert shown == set(np.unravel_index(change.argmax(), change.shape))
