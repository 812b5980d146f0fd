"""Draw the pictures of the docs by running their code. The page needs Chromium."""

import os
import re
import sys
import tempfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n!\[.*?\]\((.*?)\))?", re.DOTALL)


def screenshot(page, image):
    sys.path.append(str(DOCS.parent / "tests"))
    from browser import Chromium

    with Chromium() as browser:
        browser.open(page, 1280, 1250)
        browser.one("[data-link*=' '] button").click()
        browser.save_screenshot(image)


def draw(page):
    names = {}
    for code, image in BLOCK.findall(page.read_text("utf-8")):
        exec(code, names)
        if plt.get_fignums():
            plt.savefig(page.parent / image, dpi=110)
            plt.close()
        elif image:
            screenshot(Path("report.html"), page.parent / image)


def main():
    matplotlib.use("agg")
    (DOCS / "images").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        draw(DOCS.parent / "README.md")
        draw(DOCS / "figures.md")
        os.chdir(DOCS)


if __name__ == "__main__":
    main()
