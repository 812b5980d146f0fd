"""The pages, as a reader uses them in Chromium."""

import base64
import io
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import ABC, collect, random_episodes, sampled_episodes
from numpy.testing import assert_allclose
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import episodic_cm as ecm
from episodic_cm.cli import main
from episodic_cm.report import album

NAMES = ["<b>a</b> &amp; $x$", "</script><img src=x>", "猫%{z}<!--"]
BIRDS = [f"Black-throated {c} Warbler (adult male)" for c in ("Blue", "Green", "Gray")]
NUMBERED = [f"kind{n}" for n in range(30)]
EPISODES = [([0, 1], [0, 0, 0, 0, 1], [0, 1, 1, 1, 1]), ([2, 0], [0, 1], [1, 1])]
FIRST_CELL = ".overview [data-link*=' '] button"


def panel(browser):
    return browser.read("#panel :is(h2, p, li)")


def printed(browser):
    if not shutil.which("pdftotext"):
        pytest.skip("needs poppler-utils")
    Path("page.pdf").write_bytes(base64.b64decode(browser.print_page()))
    text = subprocess.check_output(["pdftotext", "-layout", "page.pdf", "-"], text=True)
    return text.replace("ﬁ", "fi")


def listed(browser, column=1):
    return browser.read(f"#classes tbody tr:not([hidden]) td:nth-child({column})")


@pytest.mark.parametrize("size", [3, 40])
def test_cells_say_both_rates_and_names_stay_text(browser, size):
    agg = collect(
        EPISODES,
        num_classes=size,
        class_names=dict(enumerate(NAMES)),
        class_groups={0: "<i>g"},
        metadata={"shot": "<i>"},
    )
    agg.report().to_html("page.html")
    browser.open("page.html")
    a, b, c = NAMES
    assert browser.point_at(0, 1, size) == [
        f"true: {a}",
        f"predicted: {b}",
        "60%: 3 of the 5 queries of the true class",
        "75%: 3 of the 4 queries with both on offer",
    ]
    assert browser.point_at(0, 0, size)[2:] == [
        "40.0%: 2 of the 5 queries of the true class"
    ]
    assert browser.point_at(1, 2, size)[2].startswith("never met")
    browser.click_at(0, 1, size)
    assert panel(browser)[:3] == [
        f"{a} taken for {b}",
        f"60.0%: 3 of the 5 queries of {a}.",
        f"75.0%: 3 of the 4 queries that had {b} on offer.",
    ]
    [estimate] = agg.top_confusions().query("true == 0")["estimate"]
    assert f"the rate with both on offer is about {estimate:.0%}" in panel(browser)[3]
    assert "allows for picking the worst pairs" in panel(browser)[3]
    browser.click_at(1, 2, size)
    assert (
        panel(browser)[1] == f"This pair never met: no query of {b} had {c} on offer."
    )
    assert set(NAMES) <= set(browser.read(".cartesianlayer .ytick text"))
    if size == 3:
        assert browser.read(".cartesianlayer .xtick text") == NAMES
    assert {a, c} <= set(browser.read("td"))
    assert browser.read(".modebar-btn[data-title^=Zoom]")
    assert not browser.read(".modebar-btn[data-title*=Share]")
    assert "<i>g" in browser.read(".annotation-text")
    assert browser.title == "2-way <i>-shot, 2 episodes"
    assert not browser.read("b, i, img")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")


def test_the_first_screen_and_the_table_of_classes(browser, omniglot):
    omniglot.report().to_html("page.html")
    browser.open("page.html", 1366, 680)
    tables = browser.find_elements("css selector", "main > .overview table")[:3]
    assert max(table.rect["y"] + table.rect["height"] for table in tables) < 680
    assert browser.read("h2 strong") == [f"{omniglot.episode_accuracy().mean:.2%}"]
    assert len(browser.read(".cartesianlayer .ytick")) == 114

    per_class = omniglot.per_class()
    assert listed(browser) == list(per_class.sort_values("recall", kind="stable").name)
    queries = browser.one("#classes th:last-child button")
    for descending in False, True:
        queries.send_keys(Keys.ENTER)
        expected = sorted(per_class["queries"], reverse=descending)
        assert listed(browser, 8) == list(map(str, expected))
    browser.one("#classes input").send_keys("greek Ω")
    assert listed(browser) == ["Greek ω"]

    browser.one("#classes tr:not([hidden]) td button").send_keys(Keys.ENTER)
    omega = omniglot.class_names.index("Greek ω")
    row = omniglot.matrix[omega]
    assert f"{row[omega]} of the {row.sum()} queries" in panel(browser)[1]
    assert browser.read(".chosen button") == ["Greek ω"]
    frame = browser.execute_script("return heatmap.layout.shapes.at(-2)")
    assert (frame["visible"], frame["y0"]) == (True, omega - 0.5)
    rivals = {omniglot.class_names[i] for i in np.flatnonzero(row) if i != omega}
    assert set(browser.read("#panel li button")) == rivals
    browser.one("#panel li button").send_keys(Keys.ENTER)
    assert f": {np.sort(row)[-2]} of the {row.sum()} queries" in panel(browser)[1]


def test_arrow_keys_on_a_bare_matrix(browser):
    ecm.ConfusionMatrix(ABC, class_names=list("abc")).report().to_html("page.html")
    browser.open("page.html")
    assert len(list(filter(None, browser.read(".heatmap-label")))) == 9
    browser.one("#heatmap").send_keys(Keys.RIGHT, *[Keys.DOWN] * 4)
    assert panel(browser) == ["c taken for a", "31.2%: 5 of the 16 queries of c."]


def test_a_cell_shows_its_samples_and_their_supports(browser):
    agg = collect(sampled_episodes(0, 200))
    agg.report().to_html("page.html", show=lambda n: np.full((4, 4), n, np.uint8))
    browser.open("page.html")
    browser.one(FIRST_CELL).click()
    wrong = agg.mistakes(*agg.top_confusions().loc[0, ["true", "pred"]])
    errors, captions = Counter(wrong["sample"]), browser.read("#panel figcaption")
    shown = [re.match(r"query (\d+)wrong (\d+)", text) for text in captions]
    shown = [(int(match[1]), int(match[2])) for match in shown if match]
    assert [count for _, count in shown] == sorted(errors.values())[:-4:-1]
    assert all(errors[sample] == count for sample, count in shown)
    drew = Counter(wrong[wrong["sample"] == shown[0][0]]["pred_support"].sum())
    support, times = re.match(r"support (\d+)in (\d+)", captions[1]).groups()
    assert drew[int(support)] == int(times) == max(drew.values())
    for image in browser.find_elements("css selector", "img"):
        assert image.get_property("naturalWidth") == 4
        data = base64.b64decode(image.get_attribute("src").split(",")[1])
        pixel = Image.open(io.BytesIO(data)).convert("L").getpixel((0, 0))
        assert pixel == int(image.get_attribute("alt"))
    assert len(browser.read("#suspects img")) == 5


def test_sample_text_stays_text_and_a_full_album_says_so(browser, monkeypatch):
    monkeypatch.setattr(album, "_MOST_SAMPLES", 6)
    agg = collect(sampled_episodes(0, 200, as_text=True))
    agg.report().to_html("page.html", show=lambda _: NAMES[1])
    browser.open("page.html")
    browser.one(FIRST_CELL).click()
    assert set(browser.read("#panel blockquote")) == {NAMES[1]}
    first, second = browser.find_elements("css selector", "#panel blockquote")[:2]
    assert first.rect["x"] == second.rect["x"]  # texts are stacked
    assert not browser.read("img")
    assert "leaves out the samples of the 29 cells" in browser.read("main")[0]
    browser.one(".overview tr[data-link*=' ']:last-child button").click()
    assert panel(browser)[-1] == "This page leaves out these samples."


def test_a_failing_show_leaves_the_old_page():
    Path("page.html").write_text("old")
    with pytest.raises(ValueError, match=r"show failed for sample \d+: KeyError"):
        collect(sampled_episodes(0, 50)).report().to_html("page.html", show={}.pop)
    with pytest.raises(ValueError, match="pass query_ids"):
        collect(EPISODES).report().to_html("page.html", show=str)
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_phone_in_the_dark(browser):
    collect(EPISODES, class_names=BIRDS).report().to_html("page.html")
    browser.open("page.html", 390, 800, dark=True)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
    assert browser.one(".nsewdrag").rect["width"] >= 130
    assert sorted(listed(browser)) == sorted(BIRDS)
    ink = browser.one("body").value_of_css_property("color")
    assert ink.startswith("rgba(230")
    assert (
        browser.one(".ytick text").value_of_css_property("fill").startswith("rgb(230")
    )
    assert not browser.one("#panel").is_displayed()
    browser.one(FIRST_CELL).click()
    assert browser.one("#panel").is_displayed()
    browser.one("#panel .close").click()
    assert not browser.one("#panel").is_displayed()


def test_in_print_headings_stay_with_their_rows(browser, omniglot):
    omniglot.report().to_html("page.html")
    browser.open("page.html", address="#class=102&taken-for=38")
    browser.one("#classes input").send_keys("greek")
    text = printed(browser)
    for heading in "Weakest classes", "All classes", "Groups (", "Worst episodes":
        [sheet] = [sheet for sheet in text.split("\f") if heading in sheet]
        assert re.search(r"\d%", sheet.split(heading)[1].split("\n", 1)[1])
    assert all(name in text for name in omniglot.class_names)
    sheets = [s for s in text.split("\f") if re.search(r"Korean +\d+\.\d%.*\d% +\d", s)]
    assert len(sheets) > 1
    assert all(re.search("class +id +group +recall", sheet) for sheet in sheets)
    assert "Latin o taken for Greek ο" in text


def test_a_printed_list_says_how_many_rows_it_has(each_browser):
    runs = [
        collect(random_episodes(seed, 400, range(30), way=5), class_names=NUMBERED)
        for seed in (0, 1)
    ]
    ecm.compare(*runs).to_html("page.html")
    each_browser.open("page.html", address="#more=list-1")
    text = printed(each_browser)
    pair = re.compile(r"kind\d+ +kind\d+")
    opened, closed = text.split("confuses more")
    for part, rows in (opened, 100), (closed, 5):
        assert len(pair.findall(part)) == rows
        assert re.findall(r"the first (\d+) of \d+ pairs", part) == [str(rows)]
    first_sheet, second_sheet, *_ = text.split("\f")
    assert len(pair.findall(first_sheet)) > 10
    assert "taken for" in second_sheet


def test_the_downloaded_picture_is_dark_on_white_in_the_dark_too(browser):
    collect(EPISODES).report().to_html("page.html")
    browser.open("page.html", dark=True)
    assert browser.one(".main-svg").value_of_css_property("background-color") == (
        "rgba(0, 0, 0, 0)"
    )
    address = browser.execute_async_script("Plotly.toImage(heatmap).then(arguments[0])")
    picture = Image.open(io.BytesIO(base64.b64decode(address.split(",")[1])))
    assert picture.getchannel("A").getextrema() == (255, 255)
    assert picture.getpixel((0, 0)) == (255, 255, 255, 255)


def test_the_first_click_on_no_answer_sorts_the_most_first(browser):
    gt, pred = [0, 0, 1, 1, 2, 2], [1, 1, -1, 1, -1, -1]
    collect([([0, 1, 2], gt, pred)], no_answer=-1).report().to_html("page.html")
    browser.open("page.html")
    for expected in ["2", "1", "0"], ["0", "1", "2"]:
        browser.one("#classes th:last-child button").click()
        assert listed(browser) == expected


def test_scores_and_values_are_explained(browser):
    agg = ecm.EpisodeAggregator(6, scores="logits", values={"<b>": "min", "f": "max"})
    agg.add_queries(
        range(6), 3 * np.eye(6), values={"<b>": np.arange(6.0), "f": np.ones(6)}
    )
    agg.report().to_html("page.html")
    browser.open("page.html")
    text = " ".join(browser.read(".help"))
    assert "lower is better for <b>, higher is better for f." in text
    assert all(term in text for term in ("p_pred is", "Top-5 is", "Brier score"))


def test_without_scripts_the_tables_show(browser):
    collect(EPISODES, class_names=BIRDS).report().to_html("page.html")
    browser.emulate("ScriptExecutionDisabled", value=True)
    try:
        browser.open("page.html", ready="td")
        text = browser.one("main").text
    finally:
        browser.emulate("ScriptExecutionDisabled", value=False)
    assert all(part in text for part in [*BIRDS, "Strongest confusions", "JavaScript"])
    assert "Find" not in text


def test_a_large_run_says_what_is_left_out(browser):
    episodes = [([5, 7, 3100, 9], [0, 1, 2, 3], [1, 1, 0, 3])]
    collect(episodes, num_classes=3200).report().to_html("page.html")
    browser.open("page.html")
    notes = " ".join(browser.read(".note"))
    assert "the 3 of 3,200 classes that take part in any confusion" in notes
    assert "It leaves out 200 classes" in notes
    browser.one(FIRST_CELL).click()
    assert panel(browser)[0] == "5 taken for 7"


def test_a_class_outside_the_heatmap_lists_its_errors(browser):
    agg = collect(random_episodes(0, 600, range(500), way=5))
    agg.report().to_html("page.html")
    browser.open("page.html")
    drawn = browser.read(".cartesianlayer .ytick text")
    true = next(int(name) for name in listed(browser) if name not in drawn)
    browser.one(f"#classes [data-link='{true}'] button").send_keys(Keys.ENTER)
    pred = int(browser.read("#panel li button")[0])
    browser.one("#panel li button").click()
    cell = agg.class_ids.index(true), agg.class_ids.index(pred)
    assert (
        f"{agg.matrix[cell]} of the {agg.exposure[cell]} queries" in panel(browser)[2]
    )


@pytest.mark.parametrize("size", [2, 500])
def test_runs_without_errors_or_episodes(browser, size):
    agg = ecm.EpisodeAggregator(size)
    agg.report().to_html("page.html")
    assert "No episodes yet" in Path("page.html").read_text("utf-8")
    agg.add_episode([0, 1], [0], [0], query_ids=[3])
    for results in agg, agg.to_matrix():
        results.report().to_html("page.html", show=str if results is agg else None)
        browser.open("page.html")
        browser.one("#classes td button").send_keys(Keys.ENTER)
        assert panel(browser) == [
            "0",
            "100.0%: 1 of the 1 queries of this class were right.",
        ]


def test_the_page_of_a_comparison(browser):
    names = [*NAMES, *BIRDS]
    runs = [
        collect(random_episodes(0, 80, range(6), skill=skill), class_names=names)
        for skill in (0.9, 0.5)
    ]
    for name, run in zip("ab", runs, strict=True):
        run.save(f"{name}.npz")
    assert main(["compare", "a.npz", "b.npz", "--html", "page.html"]) == 0
    browser.open("page.html")
    result = ecm.compare(*runs)
    a, b = (f"{run.episode_accuracy().mean:.2%}" for run in runs)
    assert browser.read("h1") == [f"a is better than b: {a} against {b} accuracy."]
    assert f"a minus b: {result.difference}" in browser.read("td")
    table = result.per_class.sort_values("difference", ascending=False)
    assert_allclose(
        np.array(listed(browser, 4), float), 100 * table["difference"], atol=0.1
    )
    assert listed(browser, 7) == ["▲ win" * each for each in table["significant"]]
    top = result.top_changes(30).iloc[0]
    browser.one("[data-link*=' '] button").click()
    assert panel(browser)[0] == f"{top.true_name} taken for {top.pred_name}"
    assert f"{top.rate_a:.1%} by a, and {top.rate_b:.1%} by b" in panel(browser)[1]
    browser.one(f"#classes [data-link='{top.true}'] button").click()
    browser.refresh()
    assert browser.read("#panel li button")[0] == top.pred_name
    assert "Plotly" not in Path("page.html").read_text("utf-8")
    assert sorted(listed(browser)) == sorted(names)
    browser.one("input").send_keys("green")
    assert listed(browser, 2) == [f"{result.per_class.loc[4, 'recall_a']:.1%}"]
    assert not browser.read("b, img")
    assert BIRDS[0] in result._repr_html_()


def test_the_address_holds_the_choice(browser):
    ids = ["a&b=#1", "<img src=x>", "__proto__"]
    collect([(ids, [0, 0, 1, 2], [0, 1, 1, 0])]).report().to_html("page.html")
    browser.open("page.html")
    browser.one(FIRST_CELL).click()
    cell, address = panel(browser), browser.current_url
    browser.one("#classes td button").click()
    assert panel(browser) != cell
    browser.back()
    browser.until(lambda: panel(browser) == cell)
    browser.back()
    browser.until(lambda: panel(browser)[0] == "Choose a class or a cell")
    browser.open("page.html", address="#" + address.partition("#")[2])
    assert panel(browser) == cell
    for text in "<img src=y>", "constructor", "__proto__&taken-for=%E0%A4":
        browser.open("page.html", address=f"#class={text}")
        assert panel(browser) == ["This page does not hold what the address asks for."]
        assert not browser.read("img")


def in_view(browser, selector, lowest):
    box = browser.box(selector)
    width = browser.execute_script("return innerWidth")
    return (
        0 <= box["top"] < box["bottom"] <= lowest
        and 0 <= box["left"] < box["right"] <= width
    )


@pytest.mark.parametrize("width", [1366, 390])
def test_keys_search_and_what_is_in_view(browser, omniglot, width):
    omniglot.report().to_html("page.html")
    browser.open("page.html", width, 700)
    row = browser.one(FIRST_CELL)
    row.send_keys(Keys.ENTER)
    assert browser.switch_to.active_element.get_attribute("id") == "panel"
    names = {Keys.UP: "ArrowUp", Keys.DOWN: "ArrowDown", Keys.LEFT: "ArrowLeft"}
    frame = ".layer-above .shapelayer > :last-child"
    for keys in [Keys.UP], [Keys.DOWN] * 50 + [Keys.LEFT] * 50:
        browser.execute_script(
            "for (const key of arguments[0])"
            "heatmap.dispatchEvent(new KeyboardEvent('keydown', {key}))",
            [names[key] for key in keys[::4]],
        )
        assert in_view(
            browser, frame, 700 if width > 1000 else browser.box("#panel")["top"]
        )
        assert in_view(browser, "#panel h2", 700)
    browser.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert not browser.read("#panel.open")
    assert browser.switch_to.active_element == browser.one("#heatmap")
    row.send_keys(Keys.ENTER)
    browser.press(Keys.ESCAPE)
    assert browser.switch_to.active_element == row
    row.send_keys(Keys.ENTER)
    browser.press(Keys.TAB, holding=Keys.SHIFT)
    assert browser.switch_to.active_element == row

    first = listed(browser)
    browser.one("#classes input").send_keys("latin a", Keys.ENTER)
    assert listed(browser)[0] == panel(browser)[0] == "Latin a"
    browser.one("#panel .close").click()
    browser.one("#classes th button").send_keys(Keys.ENTER)
    browser.one("#classes .controls button").send_keys(Keys.ENTER)
    assert listed(browser) == first
    browser.one("#classes input").send_keys("greek")
    browser.get("about:blank")
    browser.back()
    browser.wait_for("body.ready")
    is_filled = bool(browser.one("#classes input").get_property("value"))
    assert len(listed(browser)) == (24 if is_filled else 114)


def test_a_double_click_zooms_out_and_keeps_the_choice(browser):
    collect(random_episodes(0, 50)).report().to_html("page.html")
    browser.open("page.html", address="#class=3")

    def left_edge():
        return browser.execute_script("return heatmap.layout.xaxis.range[0]")

    for reset in (
        webdriver.ActionChains(browser).double_click().perform,
        browser.one("#whole").click,
    ):
        browser.point_at(2, 2, 12)
        drag = webdriver.ActionChains(browser).click_and_hold()
        drag.move_by_offset(40, 40).move_by_offset(60, 60).release().perform()
        browser.until(lambda: left_edge() > 1)
        browser.point_at(7, 7, 12)
        reset()
        browser.until(lambda: left_edge() == -0.5)
        browser.execute_async_script("setTimeout(arguments[0], 450)")
        assert panel(browser)[0] == "3"


@pytest.mark.parametrize("width", [1366, 360])
def test_long_names_show_with_their_figures_and_all_that_a_run_knows(browser, width):
    names = [f"balance_not_updated_after_cheque_or_deposit_{n}" for n in range(6)]
    options = {"class_names": names, "subjects": np.arange(54) % 9, "no_answer": -1}
    episodes = sampled_episodes(0, 100)
    shy = [(c, gt, np.where(i["query_ids"] % 5, p, -1), i) for c, gt, p, i in episodes]
    a, b = collect(shy + shy[:3], **options), collect(episodes, **options)
    for result in a.report(), ecm.compare(a, b, names=("few_shot_large", "baseline")):
        result.to_html("page.html")
        browser.open("page.html", width, 700, address="#class=0")
        text = browser.one("main").text
        for words in (
            "3 episodes",
            "No answer",
            "9 subjects",
            "both supports and queries",
        ):
            assert words in text
        assert not re.search(r"ecm\.|\w\(\)|_ids|over=", text)
        overflows = browser.execute_script(
            "return [...document.querySelectorAll('html, .scroll:has(table)')]"
            ".map(each => each.scrollWidth - each.clientWidth)"
        )
        assert max(overflows) == 0


def test_the_other_column_has_its_own_key_and_words(browser):
    agg = collect(random_episodes(0, 900, range(450), way=5))
    agg.report().to_html("page.html")
    browser.open("page.html")
    assert "other" in browser.read(".cbtitle text")
    drawn = [
        agg.class_ids.index(int(n)) for n in browser.read(".cartesianlayer .ytick text")
    ]
    lines = browser.point_at(0, 100, 101)
    true = int(lines[0].removeprefix("true: "))
    rest = 1 - agg.normalized()[agg.class_ids.index(true), drawn].sum()
    assert "outside this heatmap" in lines[2]
    assert float(re.search(r"([\d.]+)%", lines[1])[1]) == pytest.approx(
        100 * rest, abs=0.1
    )


def test_a_class_shows_its_samples_that_were_wrong_most_often(browser):
    agg = collect(sampled_episodes(0, 200))
    agg.report().to_html("page.html", show=str)
    browser.open("page.html", address="#class=2")
    expected = agg.per_sample().query("class_id == 2").index[:3]
    assert browser.read("#panel blockquote") == list(map(str, expected))
    assert "Samples of this class that were wrong most often:" in panel(browser)
    worst = agg.mistakes().query(f"sample == {agg.per_sample().index[0]}")["pred"]
    assert f"{worst.mode()[0]} ({worst.value_counts().max()}×)" in browser.read("td")
