import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import collect, global_labels, random_episodes
from numpy.testing import assert_array_equal
from sklearn.metrics import classification_report, confusion_matrix

import episodic_cm as ecm

M = [[9, 0, 4], [1, 7, 2], [3, 6, 5]]
NUMBERS, XYZ = ["0", "1", "2"], ["x", "y", "z"]
BARE = "9 0 4\n1 7 2\n3 6 5\n"
COMMAS = BARE.replace(" ", ",")
ROWS = "x,9,0,4\ny,1,7,2\nz,3,6,5\n"
NUMBERED = "0,9,0,4\n1,1,7,2\n2,3,6,5\n"


def load(text, **options):
    Path("log.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ecm.load_log("log.txt", **options)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BARE, NUMBERS),
        (BARE.strip(), NUMBERS),
        (BARE.replace("\n", "\r"), NUMBERS),
        (BARE.replace(" ", "\t"), NUMBERS),
        (BARE.replace(" ", ", "), NUMBERS),
        (BARE.replace(" ", ".0 "), NUMBERS),
        (COMMAS, NUMBERS),
        ('# {"lr": 0.1}, epoch 3\n' + BARE + "# the end; 1; 2; 3\n", NUMBERS),
        ("Results, test split\n\n   9   0   4\n\n   1 7 2 \n3\t6 5\n\n", NUMBERS),
        ("Epoch 80\n" + BARE, NUMBERS),
        ("My confusion matrix\n" + BARE, NUMBERS),
        ("0,1,2\n" + COMMAS, NUMBERS),
        (",0,1,2\n" + NUMBERED, NUMBERS),
        ("true,2,0,1\n0,4,9,0\n1,2,1,7\n2,5,3,6\n", NUMBERS),
        ("x,y,z\n" + COMMAS, XYZ),
        (ROWS, XYZ),
        (",x,y,z\n" + NUMBERED, XYZ),
        (",0,1,2\n" + ROWS, XYZ),
        (
            "\ufeff" + f",x,y,z\n{ROWS},,,\n".replace(",", ";").replace("\n", "\r\n"),
            XYZ,
        ),
        ("Title,,,,\n,,,,\n,,x,y,z\n,x,9,0,4\n,y,1,7,2\n,z,3,6,5\n", XYZ),
        ("   x  y  z\n" + ROWS.replace(",", "  "), XYZ),
        ('"x" "y" "z"\n"x" 9 0 4\n"y" 1 7 2\n"z" 3 6 5\n', XYZ),
        ("true,z,x,y\nx,4,9,0\ny,2,1,7\nz,5,3,6\n", XYZ),
        (",x,y,z,All\nx,9,0,4,13\ny,1,7,2,10\nz,3,6,5,14\nAll,13,13,11,37\n", XYZ),
        ("x,y,z,All\n9,0,4,13\n1,7,2,10\n3,6,5,14\n13,13,11,37\n", XYZ),
        (f",x,y,z\n{ROWS}Total,13,13,11\n", XYZ),
        (",x,y,All\nx,9,0,4\ny,1,7,2\nAll,3,6,5\n", ["x", "y", "All"]),
        (",x,x,z\nx,9,0,4\nx,1,7,2\nz,3,6,5\n", ["x", "x", "z"]),
        (
            ',07,NA,"F#; a, b"\n07,9,0,4\nNA,1,7,2\n"F#; a, b",3,6,5',
            ["07", "NA", "F#; a, b"],
        ),
        (str(np.array(M)), NUMBERS),
        (f"Epoch 3: {np.array(M, float)!r}\nmean: 21/37", NUMBERS),
        (f"{M}\n", NUMBERS),
        ("# folds: [[0, 1], [2, 3]]\n" + BARE, NUMBERS),
        (BARE + "Written by the test loop\n", NUMBERS),
        (",pred: x,pred: y,pred: z\n" + ROWS, XYZ),
        (
            ",x (pred),y (pred),z (pred)\n"
            + ROWS.replace(",", " (true),", 1)
            .replace("y,", "y (true),")
            .replace("z,", "z (true),"),
            XYZ,
        ),
        (",y_pred_0,y_pred_1,y_pred_2\n" + NUMBERED, NUMBERS),
        (",P-x,P-y,P-z\nA-x,9,0,4\nA-y,1,7,2\nA-z,3,6,5\n", XYZ),
        ("true,m,n,y\nm,9,0,4\nn,1,7,2\ny,3,6,5\n", ["m", "n", "y"]),
        ("True,False,Unsure\n" + COMMAS, ["True", "False", "Unsure"]),
        (",#1,y,z\n# a note\n#1" + ROWS[1:], ["#1", "y", "z"]),
        (",bg,1,2\nbg,9,0,4\n1,1,7,2\n2,3,6,5\n", ["bg", "1", "2"]),
        (",甲,乙,丙\n甲,9,0,4\n乙,1,7,2\n丙,3,6,5\n", ["甲", "乙", "丙"]),
    ],
)
def test_forms_that_people_save(text, names):
    cm = load(text)
    assert (cm.matrix.tolist(), cm.class_names, cm.class_ids) == (M, names, [0, 1, 2])


@pytest.mark.parametrize(
    ("text", "matrix", "ids"),
    [
        ("12\n", [[12]], [0]),
        ("Test results\n6 2\n1 8\n", [[6, 2], [1, 8]], [0, 1]),
        ("0 1\n1 8\n", [[0, 1], [1, 8]], [0, 1]),
        ("0,1,2\n0,9,1\n1,2,7\n", [[0, 1, 2], [0, 9, 1], [1, 2, 7]], [0, 1, 2]),
        (",90,80\n90,6,2\n80,1,8\n", [[6, 2], [1, 8]], [90, 80]),
        ("true,y\nx,6\ny,8\n", [[0, 6], [0, 8]], [0, 1]),
        (f"{2**53 + 1}\n", [[2**53 + 1]], [0]),
        ("9.007199254740993000e+15\n", [[2**53 + 1]], [0]),
    ],
)
def test_small_and_odd_matrices(text, matrix, ids):
    cm = load(text)
    assert (cm.matrix.tolist(), cm.class_ids) == (matrix, ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no matrix in it"),
        ("# note\nx,y,z\n", "no matrix in it"),
        (BARE[:-3], "line 3 is short"),
        (BARE[2:], "line 1 is short"),
        (BARE.replace("2", "2 2"), "line 2 is long"),
        (BARE[:12], "2 rows of 3.*square"),
        (BARE * 2, "6 rows of 3.*two matrices"),
        (f"First\n{BARE}Second\n{BARE}", "two matrices"),
        (COMMAS.replace("7", ""), "line 2 has an empty cell"),
        (COMMAS.replace("9", "NaN"), "line 1 holds 'NaN'"),
        (BARE.replace("7", "-7"), "line 2 has a negative count"),
        ("0.9 0.1\n0.2 0.8\n", "line 1.*rates, not counts"),
        ("90%;10%\n20%;80%\n", "line 1 holds '90%'"),
        ("1,200;3\n4;5\n", "line 1 holds '1,200'"),
        ("2.000;3\n4;5\n", "line 1.*2 or 2000"),
        ("1.2e+04 3\n4 5\n", "line 1.*lost digits"),
        ("1e999\n", "too large"),
        (f"{2**62} {2**62}\n0 0\n", "more than int64"),
        (str(np.eye(40, dtype=int)), r"print\(\) left rows and columns out.*savetxt"),
        (str(np.array([[123456789.0, 1], [2, 3]]) * 10), "lost digits"),
        (str(np.array(M))[:-4], "cut off"),
        (f"{np.array(M)}\n{np.array(M)}", "two tables"),
        (str(np.array([M, M])), "two tables"),
        ("folds: [[0, 1], [2, 3]]\n" + BARE, "two tables"),
        (f",x,y,z\n{ROWS}\nShares\n,x,y,z\nx,0.7,0,0.3\n", "line 7.*two tables"),
        ("label,prediction,freq\n1,1,90\n1,0,3\n0,0,80\n", "records.*counts="),
        (",yTrue,yPred\n0,4,4\n1,7,4\n", "records"),
        ("file,Ground truth,Predicted class\na.png,x,y\n", "records"),
        ("Result:\n7 1 | p = x\n0 9 | q = y\n", r"line 2.*'7 1 \| p = x'; we read"),
        ("x,y,z\n(n),(n),(n)\n" + COMMAS, "lines 1 and 2 could both"),
        (",p,q,r\n" + ROWS, "no column name matches"),
        (",x,y,z\n" + ROWS[:16], "column 'z' has no row"),
        (",0,1,2\n" + NUMBERED[:16], "column '2' has no row"),
        (",x,y,z,w,v\n" + ROWS, "line 1 names 6 columns for 3"),
        (",x,y,z\n" + ROWS.replace("y", ""), "line 3 has an empty cell"),
        (",x,z,x\nx,9,0,4\nx,1,7,2\nz,3,6,5\n", "row 'x' stands 2 times"),
        ("predicted,x,y,z\n" + ROWS, "rows must be true classes"),
        (f",x,y,z\n{ROWS}合计,13,13,11\n", "class or the totals"),
        (f",x,y,z\n{ROWS}Total,13,13,99\n", "class or the totals"),
        ("9 0 9\n1 7 8\n10 7 17\n", "class or the totals"),
        (BARE + "accuracy 0.57\n", "line 4 holds 'accuracy'"),
        pytest.param('"' + "x" * 200_000, "field larger", id="unclosed quote"),
        (BARE.encode("utf-16"), "not UTF-8.*encoding="),
        (BARE.encode("utf-16-le"), "NUL bytes"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message):
    with pytest.raises(ValueError, match=r"log\.txt: .*" + message):
        load(text)


@pytest.mark.parametrize("normalize", ["true", "pred", "all"])
@pytest.mark.parametrize("whole", [1, 100])
def test_a_normalised_matrix_is_called_so(normalize, whole):
    labels = global_labels(random_episodes(0, 30, range(4)))
    rates = whole * confusion_matrix(*labels, labels=range(5), normalize=normalize)
    frame = pd.DataFrame(rates, list("abcde"), list("abcde"))  # e has no queries
    with_nan = np.vstack([rates[:4], np.full(5, np.nan)])
    for text in frame.to_csv(), frame.round(2).to_string(), str(with_nan):
        with pytest.raises(ValueError, match="before normalising") as error:
            load(text)
        assert "thousands" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("12.5 3\n4 20.5\n", "we read a square of counts"),
        ("1 0.31\n0.31 1\n", "we read a square of counts"),
        ("0.9 0.1\n0.2 0.8\n0.6 0.4\n", "we read a square of counts"),
        ("0.5 1e999\n-1e999 nan\n", "we read a square of counts"),
        ("0.5 0.5\n1 x\n", "we read a square of counts"),
        ("1.234;56\n0;2.345\n", "if its points set thousands apart"),
    ],
    ids=["means", "correlations", "scores", "infinite", "a word", "thousands"],
)
def test_other_fractions_are_not_blamed_on_normalising(text, advice):
    with pytest.raises(ValueError, match=f"line 1 .* no whole number; {advice}"):
        load(text)


@pytest.mark.parametrize("size", [2, 3, 4, 9])
@pytest.mark.parametrize("skill", [0.7, 1])
@pytest.mark.parametrize("has_names", [False, True])
def test_a_classification_report_is_called_so(size, skill, has_names):
    labels = global_labels(random_episodes(0, 30, range(size), skill=skill))
    names = [f"big cat {n}" for n in range(size)] if has_names else None
    scores = pd.DataFrame(
        classification_report(*labels, target_names=names, output_dict=True)
    )
    for text in (
        classification_report(*labels, target_names=names),
        *(frame.to_csv() for frame in (scores, scores.T)),
        *(frame.to_csv(quoting=csv.QUOTE_ALL) for frame in (scores, scores.T)),
        *(frame.to_string() for frame in (scores, scores.T)),
    ):
        with pytest.raises(ValueError, match=r"classification report.*from_labels"):
            load(text)


def test_a_report_may_stand_beside_a_printed_matrix_or_in_comments():
    report = classification_report([0, 1, 2], [0, 1, 2])
    assert_array_equal(load(f"{report}\n{np.array(M)}"), M)
    np.savetxt("log.txt", M, header=report)
    assert_array_equal(ecm.load_log("log.txt"), M)


@pytest.mark.parametrize(
    "text",
    [
        "guess,x,y,z\n" + ROWS,
        ",Actual x,Actual y,Actual z\n" + ROWS,
        "true x,true y,true z\n" + COMMAS,
        ",x,y,z\n" + "".join(f"pred_{row}" for row in ROWS.splitlines(True)),
        "    Reference\nmodel x y z\n" + ROWS.replace(",", " "),
        ",Actual,,\n,x,y,z\n" + ROWS,
    ],
)
def test_rows_of_predictions_are_read_only_on_request(text):
    with pytest.raises(ValueError, match="rows='pred'"):
        load(text)
    assert_array_equal(load(text, rows="pred"), np.transpose(M))


MARKDOWN = "| true \\ pred | x | y | z |\n|:--|--:|--:|--:|\n"
MARKDOWN += "| **x** | 9 | 0 | 4 |\n| `y` | 1 | **7** | 2 |\n| z | 3 | 6 | 5 |\n"


@pytest.mark.parametrize(
    "text",
    [
        MARKDOWN,
        MARKDOWN.replace("\n", "\r"),
        f"# Results\r\n\r\nAfter 3 epochs, 2 seeds:\r\n{MARKDOWN}\nDone.",
        "\n".join(line.strip("|") for line in MARKDOWN.splitlines()),
        ",X,Z,Y\nx,9,4,0\ny,1,2,7\nz,3,5,6\n",
        "true x y z -err.-\nx 9 0 4 4\ny 1 7 2 3\nz 3 6 5 9\n-err.- 4 6 6 16\n",
        ",z,x,y,Errors\nx,4,9,0,4\ny,2,1,7,3\nz,5,3,6,9\n",
    ],
)
def test_markdown_capitals_and_margins_of_errors(text):
    cm = load(text)
    assert (cm.matrix.tolist(), cm.class_names) == (M, XYZ)


def test_classes_that_only_look_like_margins_or_capitals():
    for names in ["x", "y", "error"], ["a", "A", "b"]:
        cm = load(pd.DataFrame(M, names, names).to_csv())
        assert (cm.matrix.tolist(), cm.class_names) == (M, names)
    assert load(MARKDOWN.replace("z", r"a\|b\_c")).class_names[2] == "a|b_c"
    with pytest.raises(ValueError, match="two tables"):
        load(f"{MARKDOWN}\n{MARKDOWN}")


@pytest.mark.parametrize(
    "text",
    [
        '{"true_positive": 6,\n "false_positive": 1}',
        '[{"y": 1, "pred": 2}]',
        "file,animal,answer\n" + "a.png,cat,dog\n" * 30 + "7,cat,cat\n",
        "file,animal,answer\n" + "a.png,cat,dog\n" * 30,
        "file,a,b\n" + "".join(f"{n}.png,1,2\n" for n in range(30)),
        "1,2\n" * 31,
    ],
)
def test_records_point_to_from_predictions(text):
    with pytest.raises(ValueError, match="from_predictions"):
        load(text)


def test_rows_must_not_contradict_the_file():
    assert_array_equal(load(BARE, rows="pred"), np.transpose(M))
    ecm.ConfusionMatrix(M).save_log("ours.csv")
    for text in "true,x,y,z\n" + ROWS, Path("ours.csv").read_bytes():
        with pytest.raises(ValueError, match="drop rows="):
            load(text, rows="pred")
    with pytest.raises(ValueError, match="rows must be 'true' or 'pred'"):
        load(BARE, rows="predicted")


@pytest.mark.parametrize("name", ["a\0b", "x" * 200_000, "\ud800"], ids=len)
def test_what_saves_loads(name):
    cm = ecm.ConfusionMatrix([[1]], class_names=[name])
    with pytest.raises(ValueError, match=r"save the log as \.txt"):
        cm.save_log("log.csv")
    assert not list(Path().iterdir())
    cm.save_log("log.txt")
    assert ecm.load_log("log.txt") == cm


def test_encoding_and_names_can_be_given():
    data = ",甲,乙\n甲,6,2\n乙,1,8\n".encode("gbk")
    with pytest.raises(ValueError, match="not UTF-8"):
        load(data)
    assert load(data, encoding="gbk").class_names == ["甲", "乙"]
    assert load(BARE, class_names=XYZ).class_names == XYZ
    with pytest.raises(ValueError, match="2 entries for 3 classes"):
        load(BARE, class_names=["x", "y"])
    with pytest.raises(ValueError, match="no encoding 'klingon'"):
        load(BARE, encoding="klingon")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ids", [range(4), [3, 7, 11, 15, 19], list("abcd")])
def test_what_numpy_and_pandas_write(seed, ids):
    true, pred = global_labels(random_episodes(seed, 12, ids))
    pred[pred == ids[1]] = ids[0]  # so that crosstab leaves a column out
    expected = confusion_matrix(true, pred, labels=ids)
    np.savetxt("bare.txt", expected)
    assert_array_equal(ecm.load_log("bare.txt").matrix, expected)
    table = pd.crosstab(
        true, pred, rownames=["true"], colnames=["pred"], margins=seed % 2
    )
    square = pd.DataFrame(expected, ids, ids)
    for frame in table, square:
        for text in frame.to_csv(), frame.to_csv(sep="\t"), frame.to_string():
            cm = load(text)
            assert_array_equal(cm.matrix, expected, text)
            assert cm.class_names == list(map(str, ids))
    for text in table.T.to_csv(), table.T.to_string():
        with pytest.raises(ValueError, match="rows must be true classes"):
            load(text)


@pytest.mark.parametrize("suffix", [".txt", ".log", ".csv", ".tsv"])
@pytest.mark.parametrize("ids", [[10, 2, -1], ["2", "10", "3"], ["n1", "n0", "é"]])
def test_our_logs_keep_ids_and_exact_counts(suffix, ids):
    matrix = [[2**53 + 1, 0, 2], [0, 0, 0], [1, 0, 3]]
    ecm.ConfusionMatrix(matrix, class_ids=ids).save_log(f"log{suffix}")
    cm = ecm.load_log(f"log{suffix}")
    assert (cm.matrix.tolist(), cm.class_ids) == (matrix, ids)


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize("size", [None, 1, 3])
def test_logs_of_empty_runs(suffix, size):
    ecm.EpisodeAggregator(size).save_log(f"log{suffix}")
    assert_array_equal(ecm.load_log(f"log{suffix}").matrix, np.zeros((size or 0,) * 2))


def test_a_text_log_is_ascii_for_loadtxt_and_keeps_everything():
    options = {"class_ids": [7, 8, 9], "class_names": ["甲", "a\n#b", "c"]}
    ecm.ConfusionMatrix(M, class_groups=["g", None, "h"], **options).save_log(
        "ours.txt"
    )
    assert np.loadtxt("ours.txt", dtype=int, encoding="ascii").tolist() == M
    text = Path("ours.txt").read_text()
    for cm in load(text), load("A title\r\n" + text.replace("\n", " \r\n")):
        assert cm.class_names == options["class_names"]
        assert (cm.class_ids, cm.class_groups) == ([7, 8, 9], ["g", None, "h"])
    for changed, message in [
        (text[:-2], "line 4 is short"),
        (text[:-6], "cut or edited.*delete line 1"),
        (text * 2, "cut or edited"),
        (text.replace("9 0 4", "9 4 0"), "checksum"),
        (text.replace('"version": 1', '"version": 4'), "version 4.*upgrade"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(changed)


def test_logs_of_undeclared_classes_merge():
    collect([([1, 2], [0], [1])]).save_log("a.txt")
    collect([([2, 3], [0], [1])]).save_log("b.txt")
    merged = ecm.load_log("a.txt") + ecm.load_log("b.txt")
    assert merged.matrix.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


RISKY = [
    "=1+1",
    "+x",
    "-x",
    "@x",
    "\t=1",
    " x",
    "x ",
    "001",
    "1e5",
    "3/4",
    "TRUE",
    "MARCH1",
    "Sept 2",
    "1-Dec",
    "10:30",
    "7 pm",
    "2020-01-02T10:30Z",
    "3月1日",
    "#x",
    "",
]
PLAIN = [
    "May",
    "Korean 07",
    "crane",
    "crane",
    "稻",
    'a "b", c;=1',
    "two\nlines",
    "'Ohana",
    "All",
    "[[1]]x",
]


@pytest.mark.parametrize(("path", "delimiter"), [("log.csv", ","), ("log.tsv", "\t")])
def test_names_stay_text_in_a_spreadsheet(path, delimiter):
    names = [*RISKY, "'=1", *PLAIN]
    matrix = np.arange(len(names) ** 2).reshape(len(names), -1)
    ecm.ConfusionMatrix(matrix, class_names=names).save_log(path)
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    expected = [*(f"'{name}" for name in RISKY), "''=1", *PLAIN]
    assert header[1:] == [row[0] for row in rows] == expected
    assert_array_equal(pd.read_csv(path, sep=delimiter, index_col=0), matrix)
    cm = ecm.load_log(path)
    assert cm.class_names == names
    assert_array_equal(cm.matrix, matrix)


def test_our_table_after_a_spreadsheet_saved_it():
    ecm.ConfusionMatrix(M, class_names=XYZ).save_log("ours.csv")
    text = Path("ours.csv").read_text("utf-8-sig").replace('"', "").replace(",", ";")
    assert load(text).matrix.tolist() == M
    edited = text.replace(";9;", ";8;")
    with pytest.raises(ValueError, match="clear its first cell"):
        load(edited)
    assert load(edited[edited.index(";") :]).matrix[0, 0] == 8


@pytest.mark.parametrize("path", ["log.txt", "log.csv", "log.tsv"])
def test_any_names_come_back(path):
    rng = np.random.default_rng(0)
    pieces = [*"a1 ,;\t\n\r\"'#=-.\\é\ufeff\u2028", " 1 2 3", "All", "[[1", '"crc32": ']
    for _ in range(300):
        size = rng.integers(1, 4)
        names = ["".join(rng.choice(pieces, rng.integers(5))) for _ in range(size)]
        matrix = rng.integers(3, size=(size, size))
        ecm.ConfusionMatrix(matrix, class_names=names).save_log(path)
        cm = ecm.load_log(path)
        assert (cm.class_names, cm.matrix.tolist()) == (names, matrix.tolist())


@pytest.mark.parametrize("size", [10_000, 10_001])
@pytest.mark.parametrize("layout", ["plain", "names", "numbers", "totals"])
def test_too_many_classes_show_at_the_start_of_a_large_file(size, layout):
    names = [str(n) if layout == "numbers" else f"c{n}" for n in range(size)]
    names += ["All"] * (layout == "totals")
    lines = ["," + ",".join(names), *(name + ",0" * len(names) for name in names[:60])]
    if layout == "plain":
        lines = ["0 " * size] * 60
    with Path("large.csv").open("wb") as file:
        file.write("\n".join(lines).encode() + b"\xff")  # a fault past the start
        file.truncate(2 * 10_001**2)
    with pytest.raises(ValueError, match="at most" if size > 10_000 else "not UTF-8"):
        ecm.load_log("large.csv")


SAY_PREDICTED = [
    "Test results (rows = predicted, columns = true)",
    "# rows: predictions",
    "Note: the columns are the true labels",
    "Predicted (rows) vs ground truth (columns)",
    "true classes in columns, predicted classes in rows",
    "cols=y_true rows=y_pred",
]
SAY_TRUE = [
    "rows: actual, columns: predicted",
    "Rows are true, columns are predicted, test set",
]
TABLES = [BARE, COMMAS, f",x,y,z\n{ROWS}", f"{np.array(M)}\n"]


@pytest.mark.parametrize("note", SAY_PREDICTED + SAY_TRUE)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("is_footer", [False, True])
def test_a_note_says_what_the_rows_are(note, table, is_footer):
    text = f"{table}{note}\n" if is_footer else f"{note}\n{table}"
    rows, other = ("true", "pred") if note in SAY_TRUE else ("pred", "true")
    assert_array_equal(
        load(text, rows=rows).matrix, M if rows == "true" else np.transpose(M)
    )
    with pytest.raises(ValueError, match=r"the note .* says that"):
        load(text, rows=other)


@pytest.mark.parametrize(
    "text",
    [
        "Rows sum to the queries of predicted runs\n" + BARE,
        "# 3 rows, predicted by a Conv-4\n" + BARE,
        "rows=true / cols=pred,x,y,z\n" + ROWS,
    ],
)
def test_other_words_on_rows_turn_nothing(text):
    assert_array_equal(load(text).matrix, M)


def test_records_with_cells_of_several_lines_are_named_as_records():
    prompt = "Ex 1:\nQ: is 4, or 6, even\nA: 1\n\nEx 2:\nQ: is 7, or 9, even\nA: 0"
    rows = pd.DataFrame({"prompt": prompt, "true_label": [0, 1], "pred_label": [1, 1]})
    with pytest.raises(ValueError, match=r"lists records.*from_predictions"):
        load(rows.to_csv(index=False, quoting=csv.QUOTE_ALL))
