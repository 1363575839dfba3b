"""The report, in real Chromium."""

import os
import shutil

import numpy as np
import pyarrow.csv
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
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


def resize(browser, width, height=900):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report and returns a function that finds elements in it."""

    def find(selector):
        return browser.find_elements("css selector", selector)

    def open_report(result, width=1280, scripts=True):
        stlguide.save_report(result, tmp_path / "report.html")
        resize(browser, width)
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        browser.get((tmp_path / "report.html").as_uri())
        WebDriverWait(browser, 30, 0.02).until(lambda _: not scripts or find(".live"))
        return find

    yield open_report
    # No script error, bad attribute or blocked request. Reading pixels back brings a hint.
    assert [line for line in browser.get_log("browser") if "readback" not in line["message"]] == []


def chart(browser, title, part="output"):
    titled = f"*/span[translate(., '·\u2002', '')='{title}']"
    return browser.find_element("xpath", f"//figure[{titled}]//{part}")


def each(browser, selector, expression):
    script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
    return browser.execute_script(script, selector)


def rows(browser, selector=".rows tbody tr"):
    return each(browser, selector, "[...node.cells].map((cell) => cell.textContent)")


def strip(browser, title):
    """How many pixels of the strip under a chart are green, and how many red."""
    read = """const [canvas] = arguments;
    return [...canvas.getContext("2d").getImageData(0, canvas.height - 21, canvas.width, 1).data]"""
    pixels = np.reshape(browser.execute_script(read, chart(browser, title, "canvas")), (-1, 4))
    return [(pixels[:, :3] == rgb).all(1).sum() for rgb in ((18, 135, 90), (209, 64, 58))]


ESTOP = "G (estop == 1 -> speed <= 0.1)"


def drive(size, start):
    """The emergency stop is held throughout, and the robot moves for five rows."""
    speed = np.random.default_rng(0).uniform(0, 0.09, size).round(3)
    speed[start : start + 5] = 0.3, 0.8, 1.2, 0.7, 0.2
    return {"speed": speed, "estop": np.ones(size), "pressure": 101355 + np.arange(size) % 2}


@pytest.mark.parametrize("room", [10**7, 10**5], ids=["whole", "thinned"])
def test_zooming_to_five_rows_in_200_000(browser, show, tmp_path, monkeypatch, room):
    monkeypatch.setattr("stlguide.report.page.MOST_VALUES", room)
    log = {"time": 1_700_000_000 + np.arange(200_000) / 100, **drive(200_000, 123_456)}
    pyarrow.csv.write_csv(pyarrow.table(log), tmp_path / "log.csv")
    find = show(stlguide.check(f"{ESTOP} & G pressure > 0", tmp_path / "log.csv"))
    assert strip(browser, "speed <= 0.1")[1] > 0  # it shows even from afar
    (stretch,) = rows(browser, ".stretches tbody tr")
    assert {"1234.56 to 1234.6", "123458 to 123462", "-1.1"} <= set(stretch)

    find("[data-jump]")[0].click()
    assert find(".view")[0].text == "all 29 samples in view"
    assert [(row[0], row[-3]) for row in rows(browser, ".rows .faulty")] == [
        (str(123458 + i), speed) for i, speed in enumerate(["0.3", "0.8", "1.2", "0.7", "0.2"])
    ]
    assert find(".now")[0].text == "row 123460, time = 1700001234.58, t = 1234.58"
    assert chart(browser, "pressure").text == "101355"
    find("nav input")[0].send_keys(Keys.RIGHT)
    assert chart(browser, "speed").text == "0.7" and "row 123461" in find(".now")[0].text
    green, red = strip(browser, "speed <= 0.1")
    assert red / (green + red) == pytest.approx(5 / 28, abs=0.02)

    canvas = chart(browser, "speed", "canvas")
    ActionChains(browser, 0).move_to_element_with_offset(canvas, 26, 0).perform()
    assert chart(browser, "speed").text == "1.2"
    ActionChains(browser, 0).click_and_hold().move_by_offset(230, 0).release().perform()
    assert find(".view")[0].text == "all 7 samples in view"
    find(".whole")[0].click()
    assert ("all 200,000" if room > 10**6 else "range of 200,000") in find(".view")[0].text


@pytest.mark.parametrize("scripts", [True, False])
def test_truth_at_zero_robustness(browser, show, scripts):
    found = stlguide.check(ESTOP, drive(20, 15), dt=1)
    find = show(found, scripts=scripts)
    assert (find("h1")[0].text, found.robustness) == ("Violated", 0)
    assert find(".reason")[0].text.startswith("speed <= 0.1: fails by 0.2 at t = 15, while estop")
    readings = [chart(browser, title).text for title in (ESTOP, "estop == 1", "speed")]
    assert readings == ["false, 0", "true, 0", "0.3"]
    assert len(rows(browser, ".rows .faulty")) == 5
    if scripts:
        assert strip(browser, ESTOP)[0] == 0 < strip(browser, ESTOP)[1]
        assert strip(browser, "estop == 1")[1] == 0 < strip(browser, "estop == 1")[0]
    else:
        drawn = chart(browser, ESTOP, "div").get_attribute("innerHTML")
        assert 'fill="#d1403a"' in drawn and 'fill="#12875a"' not in drawn
        assert not any(button.is_displayed() for button in find("button"))


def test_the_slider_moves_the_robot_the_regions_and_the_cursors(browser, show, solved_example):
    solution = solved_example("crossing")
    find = show(solution)
    assert find("h1")[0].text == "Solved"
    assert [label.text for label in find(".following")] == ["car1", "car2", "car3"]
    assert "norm(x - 6, y" in find(".definitions")[0].text

    def positions():
        return [find(kind)[-1].rect for kind in (".body", ".moving", ".following", ".cursor")]

    find("nav input")[0].send_keys(Keys.HOME)
    first = positions()
    assert (find(".now")[0].text, chart(browser, "x").text) == ("sample 0, t = 0", "0")
    find("nav input")[0].send_keys(Keys.END)
    assert all(a != b for a, b in zip(first, positions(), strict=True))
    assert find(".now")[0].text == "sample 200, t = 10"
    assert float(chart(browser, "x").text) == pytest.approx(solution.states[-1, 0], rel=1e-5)

    find(".play")[0].click()
    WebDriverWait(browser, 10, 0.02).until(lambda _: 0 < float(chart(browser, "x").text) < 5.5)
    find(".decisive")[0].click()
    assert find(".play")[0].text == "Play"
    assert find(".reason b")[0].text.endswith(find(".now")[0].text.split(", ")[1])


def test_several_results_and_several_robots(browser, show):
    t = np.linspace(0, 1, 50)
    team = {f"{axis}{i}": np.sin(t + i + (axis == "y")) for i in range(3) for axis in "xy"}
    tasks = ["G (norm(x0 - x1, y0 - y1) > 0.1 & norm(x1 - x2, y1 - y2) > 0.1)", "F[0,5] x0 > 2"]
    find = show([stlguide.check(task, team, time=t) for task in tasks])
    assert find("h1")[0].text == "1 inconclusive, 1 satisfied"
    assert chart(browser, "F[0,5] (x0 > 2)").text == "unknown, -1.15853 to inf"
    find(".results a")[1].click()
    WebDriverWait(browser, 10, 0.02).until(lambda _: len(find(".live")) == 2)
    assert sum(body.is_displayed() for body in find(".body")) == 3


def test_text_dates_and_a_hole_read_the_same_with_and_without_scripts(browser, show):
    ticks = np.r_[0:40, 100:140]
    log = {
        "time": np.datetime64("2024-03-01T12:00") + ticks * np.timedelta64(250, "ms"),
        "mode": np.where(ticks < 38, "MANUAL", MARKUP),
        "speed": (ticks / 10).astype(np.float32),
    }
    found, seen = stlguide.check('G (mode != "MANUAL" -> once[0,1] speed > 3.85)', log), []
    for scripts in (True, False):
        find = show(found, scripts=scripts)
        seen.append([rows(browser), each(browser, "figure output, .now", "node.textContent")])
    assert seen[0] == seen[1] and not find("img")
    assert ["38", "2024-03-01T12:00:09.5", "9.5", "3.8", MARKUP] in rows(browser)
    assert sum(row[0] == "hole" for row in rows(browser)) == 2


def test_markup_in_a_name_stays_text(browser, show):
    task = (stlguide.signal(MARKUP) >= 1).named(MARKUP).always()
    find = show(stlguide.check(task, {MARKUP: np.arange(5.0)}, dt=1))
    assert not find("img") and browser.title.startswith("Violated")
    for place in (".reason", ".stretches", "aside", ".signals", ".subformulas", ".definitions"):
        assert "<img src=x" in find(place)[0].text


@pytest.mark.parametrize("scripts", [True, False])
def test_a_screen_of_360_pixels(browser, show, solved_example, scripts):
    long_name = "/robot/sensors/front_left/wheel_speed_in_metres_per_second"
    log = stlguide.check(f"G '{long_name}' <= 0.1", {long_name: drive(99, 9)["speed"]}, dt=1)
    for result in (solved_example("paper-a"), log):
        find = show(result, 360, scripts)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        drawings = "figure > div > :first-child, svg[role]"
        for box in each(browser, drawings, "node.getBoundingClientRect().toJSON()"):
            assert box["width"] > 300 and box["left"] >= 0 and box["right"] <= 360
        assert not scripts or find("nav input")[0].rect["width"] > 300
