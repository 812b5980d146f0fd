"""The pages keep the reader's place, by mouse, keyboard and touch, in two browsers."""

import re

import numpy as np
import pytest
from helpers import collect, random_episodes
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import episodic_cm as ecm

INTENTS = [
    f"{action}_{trouble}"
    for action in ("top_up", "card_payment", "cash_withdrawal", "transfer", "exchange")
    for trouble in (
        *("by_bank_transfer_charge", "failed", "limits", "not_recognised", "pending"),
        *("reverted", "wrong_exchange_rate", "fee_charged", "declined", "timing"),
        *("not_received_by_recipient", "via_app"),
    )
]
FIRST_ROW = "#classes tbody tr:not([hidden]) td"


def model(skill, **options):
    """Return a run whose errors go to other classes than those of another skill."""
    episodes = random_episodes(0, 400, range(60), way=5, skill=skill)
    shift = round(10 * skill)
    episodes = [(c, gt, np.where(p == gt, p, (p + shift) % 5)) for c, gt, p in episodes]
    return collect(episodes, class_names=INTENTS, **options)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    groups = [name.split("_")[0] for name in INTENTS]
    a, b = model(0.8, class_groups=groups), model(0.6, class_groups=groups)
    a.report().to_html(folder / "run.html")
    ecm.compare(a, b, names=("ours", "baseline")).to_html(folder / "comparison.html")
    return folder


@pytest.fixture(params=["run", "comparison"])
def page(pages, request):
    return pages / f"{request.param}.html"


@pytest.fixture(params=[(1280, 800), (360, 700)], ids=["laptop", "phone"])
def screen(request):
    return request.param


def click_in_place(browser, selector):
    """Click as a reader does, on what is in view, and check that the page stays."""
    place = scrolled(browser)
    assert browser.sees(selector)
    box, mouse = browser.box(selector), webdriver.ActionChains(browser, duration=0)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    mouse.w3c_actions.pointer_action.move_to_location(round(x), round(y)).click()
    mouse.perform()
    assert scrolled(browser) == place


def scroll_to(browser, selector):
    """Put a part in the upper half of the screen, where no panel covers it."""
    browser.execute_script(
        "scrollBy(0, arguments[0] - 200)", browser.box(selector)["y"]
    )


def listed(browser):
    return browser.read(f"{FIRST_ROW}:first-child")


def chosen(browser):
    return browser.read("#panel.open h2")


def scrolled(browser):
    return browser.execute_script("return Math.round(scrollY)")


def rows_shown(browser):
    return browser.execute_script("return heatmap.layout.yaxis.range")


def test_the_first_row_shows_after_a_sort_a_search_and_a_reset(each_browser, page):
    browser = each_browser
    browser.open(page)
    for act in (
        browser.one("#classes th button").click,
        lambda: browser.one("#classes input").send_keys("e"),
        browser.one("#classes .controls button").click,
    ):
        browser.execute_script(
            "document.querySelector('#classes tr:last-child td').scrollIntoView()"
        )
        assert not browser.sees(FIRST_ROW)
        act()
        assert browser.sees(FIRST_ROW)


def test_a_reload_and_back_keep_the_search_order_and_place(each_browser, page):
    browser = each_browser
    browser.open(page)
    browser.one("#classes th button").click()
    browser.one("#classes input").send_keys("Top-up")
    found = sorted(name for name in INTENTS if name.startswith("top_up"))
    assert listed(browser) == found
    first, second = browser.find_elements("css selector", f"{FIRST_ROW} button")[:2]
    first.click()
    place = scrolled(browser)
    second.click()
    browser.back()
    browser.until(lambda: chosen(browser) == found[:1])
    assert scrolled(browser) == pytest.approx(place, abs=1)  # rows have parts of pixels

    browser.refresh()
    assert (listed(browser), chosen(browser)) == (found, found[:1])
    assert browser.one("#classes input").get_property("value") == "Top-up"
    browser.until(lambda: browser.sees("#classes .chosen td"))
    browser.one("#panel .close").click()
    assert browser.sees(FIRST_ROW)


def test_only_the_page_scrolls_and_the_panel_never_moves_it(each_browser, page, screen):
    browser = each_browser
    browser.open(page, *screen)
    assert not browser.execute_script(
        """
        return [...document.querySelectorAll("main *:not(#panel)")].some(
            (e) => /auto|scroll/.test(getComputedStyle(e).overflowY)
                && e.scrollHeight > e.clientHeight + 1)
        """
    )
    assert browser.one("main > :last-child") == browser.one("#classes")
    for row in "[data-link*=' '] button", "#classes tr:nth-child(40) button":
        scroll_to(browser, row)
        click_in_place(browser, row)
        assert browser.sees("#panel.open h2")
        click_in_place(browser, "#panel .close")
        assert not chosen(browser)
        assert browser.sees(row)
    assert browser.sees("#classes th button")


def test_a_link_scrolls_to_what_it_names(each_browser, page, screen):
    browser = each_browser
    browser.open(page, *screen, address="#class=57&sort=1")
    assert browser.read(".chosen button") == [INTENTS[57]]
    assert browser.sees(".chosen button")
    assert browser.sees("#panel h2")

    browser.open(page, *screen, address="#find=exchange")
    assert browser.sees("#classes input")
    assert browser.sees(FIRST_ROW)
    click_in_place(browser, "#classes input")
    place = scrolled(browser)
    browser.press(Keys.END, "_timing", Keys.ENTER)
    assert chosen(browser) == ["exchange_timing"]
    assert browser.sees("#panel h2")
    assert scrolled(browser) == place


def test_a_reload_and_back_keep_a_place_far_down_the_table(each_browser, page, screen):
    browser, row = each_browser, "#classes tr:nth-child(45) button"
    browser.open(page, *screen, address="#sort=-1")
    scroll_to(browser, row)
    name, place = browser.read(row), scrolled(browser)

    def leave_and_return():
        browser.get("about:blank")
        browser.back()

    for act in browser.refresh, leave_and_return:
        act()
        browser.wait_for("body.ready")
        browser.until(lambda: abs(scrolled(browser) - place) <= 1)
        assert browser.read(row) == name


def test_a_zoom_fits_the_screen_and_stays_in_the_matrix(each_browser, pages, screen):
    browser = each_browser
    browser.open(pages / "run.html", *screen, address="#zoom=11.5,23.5,23.5,11.5")
    assert rows_shown(browser) == [23.5, 11.5]
    for names in ".cartesianlayer .ytick text", ".cartesianlayer .xtick text":
        box = browser.box(names)
        assert 0 <= box["top"] < box["bottom"] <= screen[1]
    zoom_out = "document.querySelector('[data-title=\"Zoom out\"]').click()"
    for _ in range(4):
        browser.execute_script(zoom_out)
    browser.until(lambda: rows_shown(browser) == [59.5, -0.5])
    assert "zoom" not in browser.current_url.partition("#")[2]
    assert browser.box(".nsewdrag")["width"] / 60 >= 7  # pixels for a cell


def test_a_zoom_scrolls_with_the_page_and_follows_the_window(each_browser, pages):
    browser = each_browser
    browser.open(pages / "run.html", 1280, 800)
    browser.one("[data-group='1']").click()
    assert browser.sees("#whole")
    assert browser.box("#heatmap")["bottom"] <= 801
    browser.until(lambda: browser.box(".main-svg")["bottom"] <= 801)
    before = browser.box(".nsewdrag")
    browser.execute_script("scrollBy(0, 150)")
    assert browser.box(".nsewdrag")["top"] == pytest.approx(before["top"] - 150, abs=1)
    browser.resize(1500, 800)
    browser.until(lambda: browser.box(".nsewdrag")["width"] > before["width"] + 100)
    browser.execute_script("whole.click()")
    browser.until(lambda: browser.box(".nsewdrag")["height"] > 9 * 60)


def test_a_reload_and_back_keep_the_place_under_a_zoom(each_browser, pages):
    browser, row = each_browser, "#classes tr:nth-child(20) button"
    browser.open(pages / "run.html", 1280, 600)
    scroll_to(browser, "#whole")
    before = scrolled(browser)
    browser.one("[data-group='1']").click()
    scroll_to(browser, row)
    browser.refresh()
    browser.until(lambda: abs(browser.box(row)["y"] - 200) <= 1)
    browser.back()
    browser.until(lambda: abs(scrolled(browser) - before) <= 1)


def test_the_arrow_keys_stay_in_a_zoom_and_over_the_panel(each_browser, pages, screen):
    browser = each_browser
    browser.open(pages / "run.html", *screen, address="#zoom=11.5,23.5,23.5,11.5")
    browser.execute_script("heatmap.focus()")
    browser.press(Keys.DOWN)
    assert chosen(browser) == [INTENTS[12]]
    browser.press(*[Keys.DOWN] * 13, Keys.LEFT)
    assert re.fullmatch(f"{INTENTS[23]} .* {INTENTS[12]}", chosen(browser)[0])
    assert rows_shown(browser) == [23.5, 11.5]
    cell, panel = browser.box("#cursor"), browser.box("#panel")
    assert cell["top"] > 0
    assert cell["left"] < panel["left"] or cell["top"] + 20 < panel["top"]


def test_the_row_names_stay_when_the_heatmap_slides(each_browser, pages):
    browser = each_browser
    browser.open(pages / "run.html", 360, 700, address="#class=50&taken-for=55")
    copy, own = (
        f"{where} .ytick [data-unformatted={INTENTS[50]}]"
        for where in ("#row-names", "#heatmap")
    )
    browser.until(lambda: browser.sees(copy))
    assert browser.box(own)["right"] < 0
    assert browser.box(copy)["y"] == pytest.approx(browser.box(own)["y"], abs=1)
    assert browser.box(copy)["right"] < browser.box("#cursor")["left"] < 360
    click_in_place(browser, copy)
    assert chosen(browser) == [INTENTS[50]]


def test_a_link_to_a_cell_outside_its_zoom_shows_its_row_or_the_zoom(
    each_browser, pages, screen
):
    browser, path = each_browser, pages / "run.html"
    browser.open(path)
    link = browser.one("[data-link*=' ']").get_attribute("data-link")
    address = "#zoom=28.5,30.5,30.5,28.5&class={}&taken-for={}"
    browser.open(path, *screen, address=address.format(*link.split()))
    assert browser.sees(f".chosen[data-link='{link}'] button")
    browser.open(path, *screen, address=address.format(59, 58))
    cells = browser.box(".nsewdrag")
    assert cells["top"] < screen[1] / 2
    assert cells["bottom"] > 50


def test_a_chosen_pair_is_marked_and_leads_to_its_class(each_browser, page):
    browser = each_browser
    browser.open(page)
    row = browser.one("[data-link*=' ']")
    webdriver.ActionChains(browser).move_to_element(row).perform()
    plain = row.value_of_css_property("background-color")
    name = row.find_element("css selector", "button")
    name.click()
    assert row.value_of_css_property("background-color") != plain
    browser.one("#panel .controls button").click()
    assert chosen(browser) == [name.get_property("textContent")]
    assert not browser.read(".chosen[data-link*=' ']")


def test_tab_goes_on_from_the_row_that_opened_the_panel(each_browser, page):
    browser = each_browser
    browser.open(page)
    first, second = browser.find_elements("css selector", "[data-link] button")[:2]
    first.send_keys(Keys.ENTER)
    browser.press(*[Keys.TAB] * (len(browser.read("#panel button")) + 1))
    assert browser.switch_to.active_element == second
    assert scrolled(browser) == 0
    # One who comes down the page passes through the panel, and is not sent back.
    browser.one("#copy").send_keys(Keys.TAB)
    browser.press(*[Keys.TAB] * len(browser.read("#panel button")))
    assert browser.switch_to.active_element == browser.one("#classes input")


def test_a_key_in_find_does_one_thing(each_browser, page):
    browser = each_browser
    browser.open(page, address="#class=3&find=top")
    for key in "Enter", "Escape":  # while they serve to compose a Chinese word
        browser.execute_script(
            "document.querySelector('input').dispatchEvent(new KeyboardEvent("
            "'keydown', {key: arguments[0], isComposing: true, bubbles: true}))",
            key,
        )
    assert (len(listed(browser)), chosen(browser)) == (12, [INTENTS[3]])
    browser.one("#classes input").send_keys(Keys.ESCAPE)
    assert (len(listed(browser)), chosen(browser)) == (60, [INTENTS[3]])
    browser.press(Keys.ESCAPE)
    assert not chosen(browser)


def test_a_link_to_a_cell_shows_it_in_the_heatmap(each_browser, pages, screen):
    each_browser.open(pages / "run.html", *screen, address="#class=50&taken-for=55")
    cell = each_browser.box(".layer-above .shapelayer > :last-child")
    assert 0 < cell["top"] < 0.55 * screen[1]
    assert 0 < cell["left"] < screen[0]
    assert each_browser.sees("#panel.open h2")


def test_the_arrow_keys_reach_the_column_of_no_answers(browser):
    agg = collect([([0, 1], [0, 0, 1], [0, -1, 1])], no_answer=-1)
    agg.report().to_html("page.html")
    browser.open("page.html")
    browser.one("#heatmap").send_keys(*[Keys.RIGHT] * 4)
    frame = browser.execute_script("return heatmap.layout.shapes.at(-1)")
    assert (frame["visible"], frame["x0"]) == (True, 1.5)
    assert "50.0%: 1 of the 2 queries got no answer." in browser.read("#panel p")


def test_the_keyboard_reaches_find_and_sees_each_row(each_browser, page):
    browser = each_browser
    browser.open(page)
    assert browser.sees("#to-find")
    browser.press(Keys.TAB, Keys.ENTER)
    assert browser.switch_to.active_element == browser.one("#classes input")
    assert browser.sees("#classes input")
    assert browser.sees(FIRST_ROW)
    browser.one("#classes tbody tr:last-child button").send_keys(Keys.SHIFT)
    for _ in range(3):
        browser.press(*[Keys.TAB] * 11, holding=Keys.SHIFT)
        browser.until(lambda: browser.sees("#classes tbody :focus"))


def test_arrow_keys_follow_a_click_and_leave_alt_alone(each_browser, pages):
    browser = each_browser
    browser.open(pages / "run.html")
    browser.click_at(30, 30, 60)
    [name] = browser.until(lambda: chosen(browser))
    place = scrolled(browser)
    browser.press(Keys.RIGHT)
    [cell] = chosen(browser)
    assert cell.startswith(f"{name} ")
    browser.press(Keys.RIGHT, holding=Keys.ALT)  # forward, where there is no step
    assert (chosen(browser), scrolled(browser)) == ([cell], place)


def test_a_zoom_to_a_group_lasts_and_a_name_chooses_its_class(each_browser, pages):
    browser = each_browser
    browser.open(pages / "run.html")
    browser.one("[data-group='1']").send_keys(Keys.ENTER)
    browser.refresh()
    browser.until(lambda: rows_shown(browser) == [23.5, 11.5])
    names = browser.read(".cartesianlayer .ytick text")
    assert sorted(names) == sorted(INTENTS[12:24])
    browser.one(".cartesianlayer .ytick text").click()
    assert chosen(browser) == names[:1]
    browser.back()
    browser.back()
    browser.until(lambda: rows_shown(browser) == [59.5, -0.5])


def test_selecting_a_number_chooses_nothing(browser, page):
    browser.open(page)
    number = browser.one("#classes tbody td[style$=right]")
    webdriver.ActionChains(browser).double_click(number).pause(0.5).perform()
    assert not chosen(browser)
    number = browser.one("#classes tbody tr:nth-child(2) td[style$=right]")
    browser.execute_script("getSelection().empty()")
    number.click()
    assert browser.until(lambda: chosen(browser)) == listed(browser)[1:2]


def test_find_spells_greek_and_puts_names_before_ids(browser):
    names = {7: "Greek ω", 1: "room 7", 2: "Latin w", 17: "omegas"}
    collect(
        [([7, 1, 2, 17], [0, 1, 2, 3], [1, 1, 2, 3])], class_names=names
    ).report().to_html("page.html")
    browser.open("page.html", address="#find=omega")
    assert listed(browser) == ["Greek ω", "omegas"]
    browser.open("page.html", address="#find=7")
    assert listed(browser) == ["room 7", "Greek ω", "omegas"]


def test_the_paragraph_is_copied(each_browser):
    browser, report = each_browser, collect(random_episodes(0, 30)).report()
    report.to_html("page.html")
    browser.open("page.html")
    browser.one("#copy").click()
    browser.until(lambda: browser.read("#copy + output") == ["Copied."])
    box = browser.one("#classes input")
    box.send_keys(Keys.CONTROL, "v")
    assert box.get_property("value") == report.describe()


def test_each_list_opens_in_place_and_says_that_it_stops(each_browser, pages, screen):
    browser = each_browser

    def open_lists():
        further = browser.find_elements("css selector", ".further")
        return [rows.is_displayed() for rows in further]

    browser.open(pages / "comparison.html", *screen)
    assert open_lists() == [False, False]
    scroll_to(browser, "#list-2 .more")
    click_in_place(browser, "#list-2 .more")
    assert open_lists() == [False, True]
    assert browser.sees("#list-2 .further button")
    for name, rows in ("#list-1", 5), ("#list-2", 100):
        assert re.findall(r"the first (\d+) of", browser.one(name).text) == [str(rows)]
    browser.refresh()
    assert open_lists() == [False, True]
    click_in_place(browser, "#list-2 .more")
    assert open_lists() == [False, False]

    browser.open(pages / "comparison.html", *screen, address="#class=3&more=1")
    scroll_to(browser, "#list-1 .further tr:nth-child(60)")
    assert browser.sees("#list-1 th:last-child")
    assert "Not tested: a test needs" in browser.read("#panel .help")[0]
    assert open_lists() == [True, True]
    assert browser.read("#panel li")[8:] == ["This list stops after 8."]


def test_find_prefers_the_starts_of_words_and_ignores_leading_zeros(browser, omniglot):
    omniglot.report().to_html("page.html")
    browser.open("page.html", address="#find=Balinese+3")
    assert listed(browser)[0] == "Balinese 03"
    browser.open("page.html", address="#find=Greek+o")
    assert listed(browser)[:2] == ["Greek ο", "Greek ω"]


def test_a_class_that_one_model_never_saw_has_no_gap(browser):
    a = collect(random_episodes(0, 50, range(6), way=3))
    ecm.compare(a, collect(random_episodes(1, 50, range(5), way=3))).to_html(
        "page.html"
    )
    browser.open("page.html", address="#class=5")
    text = browser.read("#panel")[0]
    assert "no queries for b" in text
    assert "n/a" not in text


def test_on_a_phone_headings_stay_over_their_columns(phone):
    names = "protonet_resnet12_finetuned_on_tiered", "baselineplusplusconv4large"
    ecm.compare(model(0.8), model(0.6), names=names).to_html("page.html")
    phone.open("page.html", 360, 700)
    for table in "#list-1", "#classes":
        for column in range(3, 7):
            heading = phone.box(f"{table} th:nth-child({column})")
            figure = phone.box(f"{table} td:nth-child({column})")
            assert heading["right"] == pytest.approx(figure["right"], abs=1)


def test_a_swipe_scrolls_and_taps_choose_and_zoom(phone, pages):
    phone.open(pages / "run.html", 360, 700)
    assert phone.sees(".hint")
    phone.tap(phone.one(".nsewdrag"))
    phone.wait_for("#panel.open")
    for dead in ".modebar-container", ".hoverlayer":
        assert phone.one(dead).value_of_css_property("display") == "none"
    before = scrolled(phone)
    phone.touch(*((250, y) for y in range(300, 100, -20)))
    phone.until(lambda: scrolled(phone) > before + 100)
    assert rows_shown(phone) == [59.5, -0.5]

    phone.open(pages / "run.html", 360, 700)
    phone.tap(phone.one(".annotation-text"))
    phone.until(lambda: rows_shown(phone) == [11.5, -0.5])
    name = phone.one(".cartesianlayer .ytick text")
    expected = [name.get_property("textContent")]
    phone.tap(name)
    assert phone.until(lambda: chosen(phone)) == expected


def test_on_a_phone_the_panel_hides_neither_the_end_nor_its_cross(phone, page):
    phone.open(page, 360, 500, address="#class=0")
    phone.execute_script("scrollTo(0, 1e6); panel.scrollTop = 1e6")
    assert phone.sees("#classes tbody tr:last-child button")
    assert phone.sees("#panel .close")


def test_on_a_phone_no_word_or_fraction_breaks(phone, page):
    phone.open(page, 360, 700)
    broken = phone.execute_script(
        r"""
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
        const range = document.createRange(), broken = []
        while (texts.nextNode()) {
            const text = texts.currentNode
            if (!text.parentElement.closest("td, th")) continue
            for (const word of text.data.matchAll(/[a-z]+|[\d,]+\/[\d,]+/gi)) {
                range.setStart(text, word.index)
                range.setEnd(text, word.index + word[0].length)
                if (range.getClientRects().length > 1) broken.push(word[0])
            }
        }
        return broken
        """
    )
    assert broken == []
    assert phone.execute_script("return document.documentElement.scrollWidth") <= 360


def test_a_test_set_in_batches_has_no_episodes_on_its_pages(browser):
    rng = np.random.default_rng(0)
    true, runs = np.arange(1200) % 6, []
    for skill in 0.9, 0.6:
        runs.append(ecm.EpisodeAggregator(class_names=INTENTS[:6]))
        pred = np.where(rng.random(1200) < skill, true, (true + 1) % 6)
        for ids in np.arange(1200).reshape(-1, 100):
            runs[-1].add_queries(true[ids], pred[ids], query_ids=ids)
    for result in runs[0].report(), ecm.compare(*runs):
        result.to_html("page.html")
        for address in "#class=0", "#class=0&taken-for=1":
            browser.open("page.html", address=address)
            text = browser.one("main").text + browser.title
            assert not re.search("episode|on offer|-way", text, re.IGNORECASE)
