"""The report, in real Chromium."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import stlguide

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">&amp;"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs Chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ["gpu", "quic", "sync", "background-networking", "component-update", "dev-shm-usage"]
    for flag in [
        "headless",
        "no-first-run",
        "window-size=1280,900",
        *(f"disable-{q}" for q in quiet),
    ]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report and returns a function that finds elements in it."""

    def open_report(result):
        stlguide.save_report(result, tmp_path / "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield open_report
    assert browser.get_log("browser") == []  # no script error, bad attribute or blocked request


def reading(browser, name):
    return browser.find_element("xpath", f"//aside//dt[.='{name}']/../dd").text


def test_the_slider_moves_the_robot_the_regions_and_the_cursors(browser, show, solved_example):
    solution = solved_example("crossing")
    find = show(solution)
    assert find("h1")[0].text == "Solved"
    titles = [title.text for title in find("h2")]
    assert titles == ["Predicates", "Inputs", "Signals", "Subformulas", "Search"]

    def positions():
        return [find(kind)[0].rect for kind in (".body", ".moving", ".cursor")]

    find("#time")[0].send_keys(Keys.HOME)
    first = positions()
    assert (find("#now")[0].text, reading(browser, "x")) == ("t = 0", "0")
    find("#time")[0].send_keys(Keys.END)
    assert all(a != b for a, b in zip(first, positions(), strict=True))
    assert find("#now")[0].text == "t = 10"
    assert float(reading(browser, "x")) == pytest.approx(solution.states[-1, 0], rel=1e-3)

    find("#play")[0].click()
    WebDriverWait(browser, 10, 0.02).until(lambda _: 0 < float(reading(browser, "x")) < 5)
    find("#decisive")[0].click()
    assert find("#play")[0].text == "Play"
    assert find("#reason")[0].text.endswith(find("#now")[0].text)


def test_several_robots_and_no_map(show):
    t = np.linspace(0, 1, 50)
    team = {f"{axis}{i}": np.sin(t + i + (axis == "y")) for i in range(3) for axis in "xy"}
    task = "G (norm(x0 - x1, y0 - y1) > 0.1 & norm(x1 - x2, y1 - y2) > 0.1)"
    assert len(show(stlguide.check(task, team, time=t))(".body")) == 3
    find = show(stlguide.check("F[0,5] (heat > 2)", {"heat": t}, time=t))
    assert find("h1")[0].text == "Inconclusive"
    assert "heat over time" in find("#scene")[0].text


def test_markup_in_a_name_stays_text(browser, show):
    task = (stlguide.signal(MARKUP) >= 1).named(MARKUP).always()
    find = show(stlguide.check(task, {MARKUP: np.arange(5.0)}, dt=1))
    assert not find("img") and browser.title.startswith("Violated")
    for place in ("#reason", "aside", "#scene svg", "#subformulas"):
        assert "<img src=x" in find(place)[0].text


def test_a_phone_needs_no_sideways_scrolling(browser, show, solved_example):
    browser.set_window_size(500, 800)
    show(solved_example("paper-a"))
    overflow = "return document.documentElement.scrollWidth - window.innerWidth"
    assert browser.execute_script(overflow) <= 0
    browser.set_window_size(1280, 900)
