"""Signals at different rates, in one file or several."""

import random

import numpy as np
import pytest

from stlguide import InputError, check
from stlguide.cli import main


def table(path, **signals):
    """A row for each value, as a recorder exports them. A signal is pairs of time and value."""
    rows = sorted(
        (
            (time, place, value)
            for place, pairs in enumerate(signals.values())
            for time, value in pairs
        ),
        key=lambda row: row[:2],
    )
    lines = [f"{time},{',' * k}{value}{',' * (len(signals) - k - 1)}" for time, k, value in rows]
    path.write_text("\n".join([",".join(["time", *signals]), *lines]))
    return str(path)


def steady(start, stop, step, value):
    return [(round(time, 6), value) for time in np.arange(start, stop + step / 2, step).tolist()]


def test_each_signal_keeps_its_last_value(tmp_path):
    rng = random.Random(0)
    for _ in range(25):
        a, b = (
            [
                (time / 8, rng.randint(0, 9))
                for time in sorted([0, *rng.sample(range(1, 40), count)])
            ]
            for count in (rng.randint(3, 12), rng.randint(3, 12))
        )
        moments = sorted({time for time, _ in a + b})
        held = [[[v for time, v in own if time <= now][-1] for now in moments] for own in (a, b)]
        whole = table(tmp_path / "both.csv", a=a, b=b)
        apart = [table(tmp_path / "a.csv", a=a), table(tmp_path / "b.csv", b=b)]
        for log in (whole, apart, pytest.importorskip("pandas").read_csv(whole)):
            found = check("G a <= b", log, max_gap=np.inf)
            assert found.times.tolist() == moments
            assert [found.signals[name].tolist() for name in "ab"] == held


def test_signals_with_one_stamp_change_together_and_repeats_all_count(tmp_path):
    path = table(tmp_path / "run.csv", a=[(0, 0), (1, 5), (2, 9), (2, 5)], b=[(0, 1), (1, 6)])
    assert check("G[0,1] a < b", path).robustness == 1
    assert check("G a < b", path).robustness == -3


def test_a_signal_that_falls_silent_is_unknown(tmp_path):
    fast = steady(0, 20, 0.05, 1)
    for slow in (steady(0, 5, 0.2, 9), steady(0, 5, 0.2, 9) + steady(15, 20, 0.2, 9)):
        path = table(tmp_path / "run.csv", v=fast, d=slow)
        found = check("G v < d", path)
        assert found.verdict == "inconclusive" and "d = unknown" in found.reason
        assert check("G[0,5] v < d", path) and check("G v < 2", path)
        assert check("G v < d", path, max_gap=16)


def test_a_log_that_goes_on_without_the_only_signal_read(tmp_path):
    def verdicts(first, last, **options):
        path = table(tmp_path / "run.csv", v=steady(0, 60, 0.1, 1), d=steady(first, last, 0.2, 9))
        return {check(task, path, **options).verdict for task in ("G d > 1", "!F d < 1")}

    assert verdicts(0, 10) == verdicts(50, 60) == {"inconclusive"}
    assert verdicts(3, 57) == verdicts(0, 10, max_gap=np.inf) == {"satisfied"}


def test_a_slower_rate_excuses_no_hole_in_the_faster(tmp_path):
    idle, flight = steady(0, 19, 1, 1), steady(20, 30, 0.01, 1)
    for lost in (0, 200):
        own = idle + flight[:500] + flight[500 + lost :]
        alone = table(tmp_path / "alone.csv", v=own)
        for path in (alone, table(tmp_path / "both.csv", v=own, d=steady(0.005, 30, 1, 9))):
            assert check("G v < 2", path).verdict == ("inconclusive" if lost else "satisfied")


def test_a_short_hole_in_a_fast_signal_leaves_a_slow_one_known(tmp_path):
    fast = steady(0, 4.1, 0.01, 1) + steady(4.9, 10, 0.01, 1)
    path = table(tmp_path / "run.csv", v=fast, d=steady(0, 10, 1, 9))
    for window in ("[0,4.2]", "[4.8,6]", "[4.4,4.6]"):
        assert check(f"G{window} v < d", path).verdict == "inconclusive"
    assert "after row" in check("G v < d", path).reason
    assert check("G (v < 2 | d > 2)", path) and check("G[4.9,10] v < d", path)


def test_topics_may_begin_and_end_a_little_apart(tmp_path):
    path = table(tmp_path / "run.csv", v=steady(0.4, 19.5, 0.01, 1), d=steady(0, 20, 0.1, 9))
    assert check("G[0,20] v < d", path).robustness == 8


def test_a_slow_signal_does_not_excuse_a_late_one(tmp_path):
    path = table(tmp_path / "run.csv", v=steady(20, 100, 0.1, 1), d=steady(0, 100, 10, 9))
    assert check("G v < d", path).verdict == "inconclusive"


def test_a_signal_that_dies_after_a_few_values(tmp_path):
    path = table(tmp_path / "run.csv", v=steady(0, 60, 1, 1), d=steady(0, 0.5, 0.1, 9))
    for task in ("G v < d", "G[0,60] d > 1"):
        assert check(task, path).verdict == "inconclusive"


def test_a_signal_is_unknown_before_its_first_value(tmp_path):
    early = [(0, 5), *steady(0.1, 10, 0.1, 1)]
    path = table(
        tmp_path / "run.csv", v=early, soon=steady(0.15, 10, 0.2, 3), late=steady(6, 10, 0.1, 3)
    )
    assert check("G (v < 9 & soon > 2)", path).robustness == 1
    assert check("G (v < 2 & soon > 2)", path).robustness == -3  # before `soon` began
    assert check("G v < soon", path).verdict == "inconclusive"  # only its assumed value fails
    assert check("G (v < 9 & late > 2)", path).verdict == "inconclusive"
    assert check("F[0,2] late > 2", path).verdict == "inconclusive"
    assert check("G[6,10] late > 2", path) and not check("G late > 2", path)


def test_what_is_written_on_change_holds_through_a_window(tmp_path):
    modes = [(0, "OFF"), (1, "MANUAL"), (7, "AUTO")]
    path = table(tmp_path / "run.csv", v=steady(0, 10, 0.5, 1), mode=modes)
    assert check('G[5,9] mode == "AUTO"', path).verdict == "violated"
    assert check('G[8,10] mode == "AUTO"', path)


def test_a_lost_value_is_not_a_slower_rate(tmp_path):
    rows = [f"{k},{'' if k == 4 else 0},{'' if k % 2 else 1}" for k in range(12)]
    (path := tmp_path / "run.csv").write_text("\n".join(["t,x,y", *rows]))
    assert check("G y <= 1", path)
    with pytest.raises(InputError, match="row 6: the cell in column 'x' is empty"):
        check("G x <= y", path)
    assert check("G x <= y", path, max_gap=2)


@pytest.mark.parametrize("size", [3, 6, 200])
def test_a_lost_value_never_passes(size):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(size)
    for place in {1, size // 2, size - 1}:
        stamps = np.arange(size) + rng.uniform(-0.1, 0.1, size)
        x = np.where(np.arange(size) == place, np.nan, 0)
        with pytest.raises(InputError, match=f"sample {place}: .* is empty"):
            check("G x <= 1", pd.DataFrame({"t": stamps, "x": x, "y": 1}))


def test_a_row_for_another_signal_explains_an_empty_cell(tmp_path):
    uneven = [(time, 1) for time in (0, 0.1, 0.5, 0.6, 0.7, 0.8, 0.9)]
    assert check("G v < d", table(tmp_path / "run.csv", v=uneven, d=[(0, 9), (0.3, 2)]))


def test_rows_for_a_slow_signal_among_bursts_of_a_fast_one(tmp_path):
    bursts = [(round(0.04 * k + 0.001 * j, 3), 1) for k in range(100) for j in range(3)]
    assert check("G v < d", table(tmp_path / "run.csv", v=bursts, d=steady(0.02, 3.98, 0.04, 9)))


def test_files_are_separate_runs_unless_joined(tmp_path, capsys):
    (tmp_path / "gps.csv").write_text(
        "time,speed\n2024-01-01T00:00:00Z,1\n2024-01-01T00:00:01Z,3\n"
    )
    (tmp_path / "scan.csv").write_text("timestamp,d,speed\n1704067200000,9,0\n1704067201500,2,0\n")
    command = ["check", str(tmp_path / "gps.csv"), str(tmp_path / "scan.csv"), "--task"]
    assert main([*command, "G gps.speed < d"]) == 2
    assert main([*command, "G gps.speed < d", "--join"]) == 1
    assert f"t = 1.5 (row 3 of {command[2]}" in capsys.readouterr().out
    assert main([*command, "G speed < d", "--join"]) == 2
    assert "'speed' is ambiguous" in capsys.readouterr().err


def test_joined_clocks_of_different_precision(tmp_path):
    def clocks(stamps):
        return [(stamp, 5 * (k == 3)) for k, stamp in enumerate(stamps)]

    dates = [f"2024-01-01T00:00:00.{k}Z" for k in range(6)]
    epoch, single = [1704067200 + k / 10 for k in range(6)], np.arange(6, dtype="f4") / 10
    for rough, exact in ((epoch, dates), (single.tolist(), np.arange(6) / 10)):
        files = (
            table(tmp_path / "a.csv", a=clocks(rough)),
            table(tmp_path / "b.csv", b=clocks(exact)),
        )
        assert check("G a == b", files) and check("G[0,0.3] a + b < 9", files).robustness == -1


def test_the_parts_of_a_split_log_follow_one_another(tmp_path):
    spans = {"a": (0, 2), "b": (2.1, 4), "c": (30, 32)}
    a, b, c = (table(tmp_path / f"{n}.csv", x=steady(*span, 0.1, 0)) for n, span in spans.items())
    assert check("G[0,4] x <= 1", [b, a])
    assert check("G x <= 1", [a, b, c]).verdict == "inconclusive"
