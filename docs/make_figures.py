"""Draw the pictures of figures.md by running its code. The last needs Chromium."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n!\[.*?\]\((.*?)\))?", re.DOTALL)


def screenshot(page, image):
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-sync hide-scrollbars"
    )
    flags += " disable-background-networking disable-component-update"
    flags += " window-size=1100,1900 user-data-dir=profile"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium does not start as root without it
    options = [f"--{flag}" for flag in flags.split()]
    command = ["chromium", *options, f"--screenshot={image}", page.resolve().as_uri()]
    subprocess.run(command, check=True, capture_output=True)


def main():
    matplotlib.use("agg")
    (DOCS / "images").mkdir(exist_ok=True)
    names = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for code, image in BLOCK.findall((DOCS / "figures.md").read_text("utf-8")):
            exec(code, names)
            if plt.get_fignums():
                plt.savefig(DOCS / image, dpi=110)
                plt.close()
            elif image:
                screenshot(Path("report.html"), DOCS / image)
        os.chdir(DOCS)


if __name__ == "__main__":
    main()
