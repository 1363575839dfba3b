"""Solves every example, and writes gallery.md and its pictures. Run `make gallery`."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow.csv
from selenium import webdriver

import stlguide

ROOT = Path(__file__).resolve().parents[1]
PICTURES = ROOT / "docs" / "pictures"
BUNDLED = sorted((ROOT / "src" / "stlguide" / "examples").glob("*.toml"))
GROUPS = {
    "Robots and fleets": [
        *sorted((ROOT / "examples" / "robots").glob("*.toml")),
        ROOT / "examples" / "fleet.toml",
    ],
    "Scenes": [path for path in BUNDLED if not path.stem.startswith(("paper", "stlpy"))],
    "From Varnai and Dimarogonas": [path for path in BUNDLED if path.stem.startswith("paper")],
    "From Kurtz and Lin's stlpy": [path for path in BUNDLED if path.stem.startswith("stlpy")],
}
OPENING = """\
# Gallery

Each example, solved with default settings, above a link to its problem file. All but the first
three are bundled: `stlguide example pendulum` writes one out. `make gallery` draws this page.
"""
CLOSING = """\
## A report

![A report zoomed to five violating rows of 200,000](pictures/report.png)
"""


def cell(path: Path) -> str:
    solution = stlguide.solve(stlguide.load(path))
    print(path.stem, "solved" if solution.solved else "NOT SOLVED")
    stlguide.save_picture(solution, PICTURES / f"{path.stem}.svg")
    picture, source = f"pictures/{path.stem}.svg", path.relative_to(ROOT).as_posix()
    return f"[![{path.stem}]({picture})]({picture})<br>[{path.stem}](../{source})"


def table(cells: list[str]) -> str:
    rows = [[*cells[start : start + 3], "", ""][:3] for start in range(0, len(cells), 3)]
    rows.insert(1, [":-:"] * 3)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def photograph_a_report(folder: Path) -> None:
    """Of a made-up drive, in which the robot creeps once while its emergency stop is held."""
    t, noise = np.arange(200_000) / 100, np.random.default_rng(0).normal(size=200_000)
    estop = t % 300 > 280
    speed = np.where(estop, 0.01 * abs(noise), 2 + np.sin(t / 20) + 0.05 * noise).round(3)
    speed[119_000:119_005] = 0.3, 0.8, 1.2, 0.7, 0.2
    log = {"time": 1_700_000_000 + t, "speed": speed, "estop": estop.astype(int)}
    pyarrow.csv.write_csv(pyarrow.table(log), "drive.csv")
    stlguide.save_report(stlguide.check("G (estop == 1 -> speed <= 0.1)", "drive.csv"), "r.html")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "hide-scrollbars", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as chrome:
        size = {"width": 1080, "height": 765, "deviceScaleFactor": 1.5, "mobile": False}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        chrome.implicitly_wait(30)
        chrome.get((folder / "r.html").as_uri())
        chrome.find_element("css selector", ".live [data-jump]").click()
        chrome.execute_script("scrollTo(0, 0)")
        chrome.save_screenshot(PICTURES / "report.png")


if __name__ == "__main__":
    parts = [f"## {title}\n\n{table(list(map(cell, paths)))}" for title, paths in GROUPS.items()]
    (ROOT / "docs" / "gallery.md").write_text("\n".join([OPENING, *parts, CLOSING]), "utf-8")
    if shutil.which("chromium") and shutil.which("chromedriver"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            photograph_a_report(Path(scratch))
