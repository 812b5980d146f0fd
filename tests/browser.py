"""A headless Chromium, for the tests, the benchmarks and the pictures of the docs."""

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


class Browser(webdriver.Chrome):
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
        screen = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.emulate("DeviceMetricsOverride", **screen, mobile=False)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.emulate("EmulatedMedia", features=[scheme])
        self.get("about:blank")  # or a new address alone would not load the page
        self.get(Path(path).resolve().as_uri() + address)
        self.wait_for(ready)

    def emulate(self, setting, **values):
        self.execute_cdp_cmd(f"Emulation.set{setting}", values)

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
