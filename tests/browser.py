"""Headless browsers, for the tests, the benchmarks and the pictures of the docs."""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = [
    "headless",
    "disable-gpu",
    "disable-quic",
    "disable-sync",
    "disable-background-networking",
    "disable-component-update",
    "no-first-run",
]


class Reader:
    """What a reader does and sees, in any browser."""

    def load(self, path, address="", ready="body.ready"):
        self.get("about:blank")  # or a new address alone would not load the page
        self.get(Path(path).resolve().as_uri() + address)
        self.wait_for(ready)

    def refresh(self):
        """Reload as a reader does. The driver's own call is Firefox's hard reload."""
        self.execute_script("document.body.className = ''; location.reload()")
        self.wait_for("body.ready")

    def one(self, selector):
        return self.find_element("css selector", selector)

    def read(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])]"
        return self.execute_script(f"{script}.map(e => e.textContent)", selector)

    def box(self, selector):
        script = "return document.querySelector(arguments[0]).getBoundingClientRect()"
        return self.execute_script(script, selector)

    def until(self, condition):
        return WebDriverWait(self, 20, 0.02).until(lambda _: condition())

    def wait_for(self, selector):
        return self.until(lambda: self.read(selector))

    def point_at(self, row, column, size):
        """Move the mouse to a cell of a square heatmap, and return its tooltip."""
        x, y = self.execute_script(
            """
            const area = document.querySelector(".nsewdrag"), [down, across] = arguments
            let box = area.getBoundingClientRect()
            scrollBy(0, box.top + down * box.height - innerHeight / 3)
            box = area.getBoundingClientRect()
            return [box.left + across * box.width, box.top + down * box.height]
            """,
            (row + 0.5) / size,
            (column + 0.5) / size,
        )
        mouse = webdriver.ActionChains(self, duration=0)
        for place in (0, 0), (x, y):  # leaving takes the last tooltip away
            mouse.w3c_actions.pointer_action.move_to_location(*map(round, place))
            mouse.w3c_actions.pointer_action.pause(0.1)
        mouse.perform()
        return self.wait_for(".hovertext .line")

    def click_at(self, row, column, size):
        self.point_at(row, column, size)
        webdriver.ActionChains(self).click().perform()

    def press(self, *keys, holding=None):
        keyboard = webdriver.ActionChains(self)
        if holding:
            keyboard.key_down(holding).send_keys(*keys).key_up(holding).perform()
        else:
            keyboard.send_keys(*keys).perform()

    def sees(self, selector):
        """Whether the first match is on the screen, with nothing over it."""
        return self.execute_script(
            """
            const part = document.querySelector(arguments[0])
            const {left, top, width, height} = part.getBoundingClientRect()
            const at = document.elementFromPoint(left + width / 2, top + height / 2)
            return part.contains(at)
            """,
            selector,
        )


class Chromium(Reader, webdriver.Chrome):
    is_installed = bool(shutil.which("chromium") and shutil.which("chromedriver"))

    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in FLAGS + ["no-sandbox"] * is_root:  # or it does not start as root
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def open(
        self,
        path,
        width=1366,
        height=680,
        *,
        dark=False,
        ready="body.ready",
        address="",
    ):
        self.resize(width, height)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.emulate("EmulatedMedia", features=[scheme])
        self.load(path, address, ready)

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.emulate("DeviceMetricsOverride", **screen, mobile=False)

    def emulate(self, setting, **values):
        self.execute_cdp_cmd(f"Emulation.set{setting}", values)

    def touch(self, *points):
        """Put a finger on the first point, move it through the rest, and lift it."""
        kinds = ["Start", *["Move"] * (len(points) - 1), "End"]
        for kind, point in zip(kinds, [*points, None], strict=True):
            fingers = [{"x": point[0], "y": point[1]}] if point else []
            event = {"type": f"touch{kind}", "touchPoints": fingers}
            self.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    def tap(self, part):
        box = self.execute_script(
            "arguments[0].scrollIntoView({block: 'center', inline: 'center'});"
            "return arguments[0].getBoundingClientRect()",
            part,
        )
        self.touch((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))


class Firefox(Reader, webdriver.Firefox):
    is_installed = bool(shutil.which("firefox-esr") and shutil.which("geckodriver"))

    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr")
        options.add_argument("-headless")
        options.enable_bidi = True  # for a viewport as narrow as a phone's
        service = webdriver.FirefoxService(shutil.which("geckodriver"))
        super().__init__(options=options, service=service)

    def open(self, path, width=1366, height=680, *, address=""):
        self.resize(width, height)
        self.load(path, address)

    def resize(self, width, height):
        self.browsing_context.set_viewport(
            self.current_window_handle, viewport={"width": width, "height": height}
        )
