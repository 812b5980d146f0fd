import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ABC,
    FIVE_CLASSES,
    collect,
    five_class_episodes,
    random_episodes,
    sampled_episodes,
    sklearn_matrix,
    state,
)
from numpy.testing import assert_array_equal

import episodic_cm as ecm
from episodic_cm.cli import main

EPISODES = random_episodes(0, 60, [3, 5, 8])


@pytest.fixture(autouse=True)
def _files(_in_scratch_folder):
    collect(EPISODES[:30]).save("a.npz")
    collect(EPISODES[30:]).save("b.npz")
    collect(EPISODES).save("all.npz")
    np.savetxt("log.txt", ABC)
    np.save("matrix.npy", np.asfortranarray(ABC))
    Path("names.txt").write_text("\ufeffant\r\nbee \r\nΩ\r\n\r\n", "utf-8", newline="")


def run(capsys, line):
    assert main(line.split()) == 0
    out, err = capsys.readouterr()
    assert not err
    return out


@pytest.mark.parametrize("path", ["a.npz", "log.txt", "matrix.npy"])
def test_report(capsys, path):
    expected = ecm.load(path) if path == "a.npz" else ecm.ConfusionMatrix(ABC)
    assert run(capsys, f"report {path}") == f"{expected.report()}\n"
    expected.class_names = dict(
        zip(expected.class_ids, ["ant", "bee", "Ω"], strict=True)
    )
    out = run(capsys, f"report {path} --json --names names.txt --html page.html")
    assert json.loads(out) == expected.report().to_dict()
    assert ">Ω</td>" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("path", ["log.txt", "matrix.npy"])
def test_rows_of_predictions(capsys, path):
    expected = ecm.ConfusionMatrix(np.transpose(ABC)).report()
    assert run(capsys, f"report {path} --rows pred") == f"{expected}\n"


def test_plot(capsys):
    run(capsys, "plot a.npz -o a.svg --classes 8 3 --names names.txt --title Mine")
    drawn = Path("a.svg").read_text("utf-8")
    assert all(f"<!-- {text} -->" in drawn for text in ("Mine", "Ω", "ant", "other"))
    assert "<!-- bee -->" not in drawn
    run(capsys, "plot log.txt -o b.svg --normalize none --order recall")
    assert "<!-- 11 -->" in Path("b.svg").read_text("utf-8")
    run(
        capsys, "plot a.npz -o c.pdf --normalize pair --top 2 --split-colors --vmax 0.5"
    )
    assert Path("c.pdf").read_bytes().startswith(b"%PDF")


def test_compare(capsys):
    expected = ecm.compare(ecm.load("a.npz"), ecm.load("b.npz"), confidence=0.9)
    assert run(capsys, "compare a.npz b.npz --confidence 0.9") == f"{expected}\n"


def test_samples(capsys):
    agg = collect(sampled_episodes(0, 40, as_text=True))
    agg.save("ids.npz")
    top = list(agg.per_sample().index[:3])
    lines = run(capsys, "samples ids.npz --top 3").splitlines()
    assert [line.split()[0] for line in lines[2:]] == top
    assert [
        row["id"] for row in json.loads(run(capsys, "samples ids.npz --top 3 --json"))
    ] == top


def test_table(capsys):
    runs = [
        collect(EPISODES[n::3], metadata={"model": "ab"[n > 0], "seed": n})
        for n in range(3)
    ]
    for number, agg in enumerate(runs):
        agg.save(f"{number}.npz")
    table = ecm.table(runs, rows="model", across="seed")
    for form, expected in (
        ("text", f"{table}\n"),
        ("latex", table.to_latex()),
        ("markdown", table.to_markdown()),
    ):
        assert (
            run(
                capsys,
                f"table 0.npz 1.npz 2.npz --rows model --across seed --format {form}",
            )
            == expected
        )


def test_plot_at_column_width(capsys):
    run(capsys, "plot log.txt -o a.svg --width 3.3 --fmt .0% --norm log --vmax 1")
    assert 'width="237.6pt"' in Path("a.svg").read_text("utf-8")
    assert "<!-- 77% -->" in Path("a.svg").read_text("utf-8")


def test_merge(capsys):
    run(capsys, "merge a.npz b.npz -o all.npz")
    assert state(ecm.load("all.npz")) == state(collect(EPISODES))
    run(capsys, "merge log.txt matrix.npy -o sum.csv")
    assert_array_equal(ecm.load_log("sum.csv").matrix, 2 * np.array(ABC))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("report", "required: FILE"),
        ("report absent.npz", "absent.npz"),
        ("report .", "'.'"),
        ("report names.txt", "names.txt: there is no matrix"),
        ("report cut.npy", "cut.npy: not a whole .npy array"),
        ("report log.txt --encoding nope", "no encoding"),
        ("report a.npz --names a.npz", "a.npz: not a text file"),
        ("report a.npz --names short.txt", "has 1 names, but a.npz has 3"),
        ("report a.npz --html a.npz", "is an input"),
        ("report a.npz --names names.txt --html ./names.txt", "is an input"),
        ("report a.npz --html b.npz", "names a run file"),
        ("plot a.npz -o b.npz", "names a run file"),
        ("report a.npz --rows pred", "drop --rows"),
        ("report named.csv --names names.txt", "data call 'bee'"),
        ("samples a.npz", "pass query_ids="),
        ("compare a.npz b.npz --over samples", "needs the ids of the samples"),
        ("demo -o .", "run.npz of your own"),
        ("plot a.npz -o a.docx", "docx"),
        ("plot a.npz -o absent/a.png", "No such folder"),
        ("plot a.npz -o a.png --top x", "invalid int"),
        ("plot a.npz -o a.png --classes 4", "classes holds '4'"),
        ("plot log.txt -o a.png --normalize pair", "need episodes"),
        ("compare a.npz log.txt", "compare needs episodes"),
        ("merge all.npz all.npz -o c.npz", "hold the same episodes"),
        ("merge a.npz log.txt -o c.npz", "mixes aggregators"),
        ("merge a.npz b.npz -o b.npz", "is an input"),
        ("merge a.npz b.npz -o c.txt", "ends in .npz"),
        ("demo --episodes -1", "at least 1"),
    ],
)
def test_bad_input_gives_one_line_and_touches_nothing(capsys, line, message):
    Path("cut.npy").write_bytes(Path("matrix.npy").read_bytes()[:-8])
    Path("run.npz").write_bytes(Path("a.npz").read_bytes())
    ecm.ConfusionMatrix(ABC, class_names=["bee", "ant", "Ω"]).save_log("named.csv")
    Path("short.txt").write_text("ant")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_even_into_an_ascii_pipe():
    result = subprocess.run(
        [sys.executable, "-m", "episodic_cm", "demo", "--episodes", "300"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout.startswith("5-way 1-shot, 300 episodes")
    assert not result.stderr
    folder = Path("episodic-cm-demo")
    expected = sklearn_matrix(list(ecm.datasets.omniglot_episodes(300)), range(114))
    assert_array_equal(ecm.load(folder / "run.npz").matrix, expected)
    assert_array_equal(np.loadtxt(folder / "confusion_matrix_log.txt"), expected)
    assert '"webp":"' in (folder / "report.html").read_text("utf-8")
    figures = {path.stem for path in folder.glob("*.png")}
    assert figures == {
        "heatmap",
        "most_confused",
        "confusions",
        "suspect_samples",
        "latin_o_as_omicron",
    }


def test_the_command_line_answers_too(capsys):
    a, b = (
        collect(five_class_episodes(skill), metadata={"m": skill}, **FIVE_CLASSES)
        for skill in (0.7, 0.6)
    )
    a.save("a.npz")
    b.save("b.npz")
    result = ecm.compare(a, b, metric="macro_f1")
    needed = result.episodes_for(0.01)
    for command, expected in {
        "estimate a.npz --metric macro_f1 macro_iou": a.estimate("macro_iou"),
        "estimate a.npz --half-width 0.01": f"{a.episodes_for(0.01):,} episodes",
        "report a.npz --describe": a.report().describe(),
        "compare a.npz b.npz --metric macro_f1 --describe": result.describe(),
        "compare a.npz b.npz --metric macro_f1 --gap 0.01": f"{needed:,} episodes",
        "table a.npz b.npz --rows m --describe": ecm.table([a, b], rows="m").describe(),
    }.items():
        assert main(command.split()) == 0
        assert str(expected) in capsys.readouterr().out
    assert main(["estimate", "a.npz", "--half-width", "5"]) == 2
    assert "percent" in capsys.readouterr().err
