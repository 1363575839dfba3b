"""Ways in which a misread clock could pass a violation."""

import datetime as dt
import random

import numpy as np
import pyarrow as pa
import pytest

from stlguide import InputError, Monitor, check
from stlguide.cli import main


def saved(folder, heading, stamps, values):
    rows = "".join(f"{stamp},{value}\n" for stamp, value in zip(stamps, values, strict=True))
    (folder / "run.csv").write_text(f"{heading},x\n{rows}")
    return str(folder / "run.csv")


@pytest.mark.parametrize(
    ("heading", "start", "step", "scale"),
    [
        ("timestamp", 87_310_000, 4000, 1e-6),
        ("timestamp", 0, 4, 1e-3),
        ("timestamp", 87_310, 1, 1e-3),
        ("time", 5000, 20, 1e-3),
        ("time", 0, 10, 1e-3),
        ("t", 0, 4000, 1e-6),
        ("t", 0, 200, 1e-3),
        ("time(millisecond)", 0, 1, 1e-3),
        ("time", 0.5, 4000.25, 1e-6),
        ("timestamp", 1_500_000_000, 4000, 1e-6),  # 25 minutes after boot, like an epoch in s
        ("timestamp", 1_500_000_000_000, 4_000_000, 1e-9),
        ("TimeUS", 87_310_000, 4000, 1e-6),
        ("time_boot_ms", 0, 1, 1e-3),
        ("time_usec", 0, 4000, 1e-6),
    ],
)
def test_ticks_need_their_unit(heading, start, step, scale, tmp_path):
    stamps, x = [start + k * step for k in range(200)], [3 * (k == 150) for k in range(200)]
    path = saved(tmp_path, heading, stamps, x)
    for trace in (path, {heading: stamps, "x": x}):
        with pytest.raises(InputError, match="--time-scale"):
            check("G[0,30] x <= 1", trace)
        assert check("G[0,30] x <= 1", trace, time_scale=scale).verdict == "violated"


@pytest.mark.parametrize(
    ("stamps", "task"),
    [
        (range(2000), "G (x > 0 -> F[0,5] x > 0)"),
        (np.cumsum(np.arange(2000) % 4 + 1), "G[0,5] x > 0"),
        (range(0, 100, 10), "G[0,5] x > 0"),
        (range(1990, 2030), "G[0,5] x > 0"),
        (range(0, 86_400, 60), "G[0,600] x > 0"),
        (range(0, 100, 10), "G[0,30] x > 0"),
        (range(1_700_000_000, 1_700_001_000, 10), "G[0,30] x > 0"),
        (range(87_310_000, 87_400_000, 4000), "G x > 0"),  # for which the unit does not matter
    ],
)
def test_other_whole_numbers_are_taken_as_they_are(stamps, task):
    assert check(task, {"time": list(stamps), "x": [1] * len(stamps)}).robustness == 1


@pytest.mark.parametrize("spelling", [repr, "{:.9g}".format, "{:.8f}".format, "{:.15g}".format])
def test_stamps_rounded_to_single_precision(spelling, tmp_path):
    rng = random.Random(0)
    for _ in range(8):
        step, size = rng.choice([0.1, 0.01, 0.04]), rng.randint(6, 400)
        stamps = (np.arange(size, dtype=np.float32) * np.float32(step)).tolist()
        at = rng.randrange(2, size - 1)
        path = saved(tmp_path, "t", map(spelling, stamps), 5 * (np.arange(size) == at))
        assert check(f"G[0,{at * step:.6g}] x <= 1", path).robustness == -4
        assert check(f"G[{at * step:.6g},inf] x <= 1", path).robustness == -4
        assert check(f"G[0,{(at - 1) * step:.6g}] x <= 1", path).robustness == 1


def test_double_precision_stays_exact():
    trace = {"t": [0, 0.1, 0.2, 0.3000001, 0.4], "x": [0, 0, 0, 5, 0]}
    assert check("F[0,0.3] x >= 1", trace).verdict == "violated"


def test_stamps_too_coarse_for_the_window():
    trace = {"time": np.arange(50) // 10, "x": np.arange(50) == 9}
    with pytest.raises(InputError, match="too coarse"):
        check("F[0,0.5] x", trace)
    assert check("F[0,1] x", trace)
    with pytest.raises(InputError, match="too coarse"):  # as an epoch is in single precision
        check("F[0,0.5] x", {**trace, "time": np.float32(1.7e9 + np.arange(50) / 10)})


def test_a_hole_is_unknown_unless_the_user_allows_it(tmp_path, capsys):
    stamps = [*np.arange(10) / 10, *(60 + np.arange(5) / 10)]
    path = saved(tmp_path, "t", stamps, [0] * 14 + [2])
    assert main(["check", path, "--task", "G[0,60] x <= 1"]) == 3
    assert "after row 11" in capsys.readouterr().out
    assert main(["check", path, "--task", "G[0,60] x <= 1", "--max-gap", "inf"]) == 0
    assert main(["check", path, "--task", "G[0,0.9] x <= 1"]) == 0
    assert check("G x <= 1", path).reason.endswith("(row 16, x = 2)")
    batch = check("G x <= 1", {"t": stamps, "x": np.zeros((2, 15))})
    assert batch.verdict.tolist() == ["inconclusive"] * 2


@pytest.mark.parametrize(
    "stamps",
    [
        ("01/19/2021 23:59:59", "01/20/2021 00:00:00", "01/20/2021 00:00:01.5"),
        ("12/1/2021 23:59:59", "13/1/2021 0:00:00", "13/1/2021 0:00:01.5"),
        ("1/19/2021 11:59:59 PM", "1/20/2021 12:00:00 AM", "1/20/2021 12:00:01.500 AM"),
        ("01.02.2021 23:59:59", "02.02.2021 00:00:00", '"02.02.2021 00:00:01,5"'),
        ("31-Jan-2021 23:59:59", "01-Feb-2021 00:00:00", "01-Feb-2021 00:00:01.5"),
        ("2021/1/9 23:59:59", "2021/1/10 0:00:00", "2021/01/10 01:00:01.5 +01:00"),
        ("01/02/21 9:59:59", "01/02/21 10:00:00", "01/02/21 10:00:01.5"),  # one day, in any order
        ("0 days 23:59:59", "1 days 00:00:00", "1 days 00:00:01.500000"),
        ("9:59:59", "10:00:00", "10:00:01.5"),
    ],
)
def test_dates_whose_order_is_plain(stamps, tmp_path):
    found = check("G[0,1] x <= 3", saved(tmp_path, "time", stamps, [1, 2, 9]))
    assert (found.times.tolist(), found.robustness) == ([0, 1, 2.5], 1)


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (("01/02/2021 23:59:59", "01/03/2021 00:00:00"), "day or month"),
        (("13/01/2021", "01/14/2021"), "row 3: the date is not a valid one"),
        (("30/02/2021", "31/02/2021"), "row 2: the date is not a valid one"),
        (("13/01/2021 10:00", "soon"), "row 3: .* 'soon'"),
        (("13/01/2021 10:00", "10:01"), "row 3"),
    ],
)
def test_other_dates_are_refused(stamps, message, tmp_path):
    with pytest.raises(InputError, match=message):
        check("G x <= 3", saved(tmp_path, "time", stamps, [1, 2]))


def test_the_order_of_dates_may_show_only_late_in_a_long_file(tmp_path):
    start, count = dt.datetime(2021, 3, 1), 80_000
    stamps = (f"{start + dt.timedelta(seconds=14 * k):%d/%m/%Y %H:%M:%S}" for k in range(count))
    found = check("G x <= 0", saved(tmp_path, "time", stamps, [0] * count))
    assert (found.times == 14 * np.arange(count)).all()
    assert found.trace.stamp(1) == "2021-03-01T00:00:14"


@pytest.mark.parametrize("step", [2, 10, 16.67, 20])
def test_a_task_that_would_see_a_thousandth_of_the_log(step):
    trace = {"t": step * np.arange(20_000), "x": np.arange(20_000) == 100}
    with pytest.raises(InputError, match="--time-scale"):
        check("G[0,30] !x", trace)
    assert check("G (x -> F[0,30] !x)", trace)


def test_the_clock_by_its_own_name_is_as_logged():
    trace = {"timestamp": [87_000, 87_010], "sampled": [86_999, 87_005]}
    assert check("G timestamp - sampled <= 2", trace).robustness == -3
    assert check("G t <= 10", trace, time_scale=1).robustness == 0


def test_a_unit_that_the_task_does_not_depend_on_is_not_asked_for():
    found = check("G x < 1", {"TimeUS": [5_000_000, 5_500_000], "x": [0, 2]})
    assert found.explanation.time == 0.5


def test_a_date_beside_the_time_of_day(tmp_path):
    pd = pytest.importorskip("pandas")
    (path := tmp_path / "run.csv").write_text(
        "Date,Time,x\n13/01/2024,0:00,0\n14/01/2024,1:00,5\n15/01/2024,0:30,0\n"
    )
    typed = {"date": pd.date_range("2024-01-13", periods=3), "x": [0, 5, 0]}
    typed["time"] = [dt.time(0), dt.time(1), dt.time(0, 30)]
    for trace in (path, pd.read_csv(path), pd.DataFrame(typed)):
        assert (check("G x < 9", trace).times / 3600).tolist() == [0, 25, 48.5]
    with pytest.raises(InputError, match="or minutes and seconds"):
        check("G[0,60] x < 9", saved(tmp_path, "time", ["00:00", "00:01"], [0, 0]))


@pytest.mark.parametrize("heading", ["Elapsed Time (s)", "timestamps", "tout"])
def test_rarer_names_of_the_clock(heading, tmp_path):
    assert not check("G[0,1] x < 1", saved(tmp_path, heading, [0, 0.5, 1], [0, 0, 5]))
    assert check("G[0,1] x < 1", {heading: [0, 0.5, 1], "x": [0, 0, 5]}, dt=1)


def test_a_monitor_reads_stamps_as_check_does():
    def last(stamps, **options):
        monitor = Monitor("G[0,0.3] x < 1", **options)
        return [monitor.update({"x": k // 3}, t) for k, t in enumerate(stamps)][-1].verdict

    steps = np.arange(4)
    for stamps in (17 * 10**17 + 10**8 * steps, 1.7e12 + 100 * steps, np.float32(steps / 10)):
        assert last(stamps) == last(list(stamps)) == "violated"
    with pytest.raises(InputError, match="sample 1: the unit of time is unknown"):
        last(87_000_000 + 10**5 * steps)
    assert last(87_000_000 + 10**5 * steps, time_scale=1e-6) == "violated"
    assert last(17 * 10**17 + 10**8 * steps, dt=0.1) == "violated"
    assert last([5000.25, 5020.5]) == last([None] * 2, dt=4000) == "satisfied"


def test_a_temperature_is_not_the_clock(tmp_path):
    trace = {"T": [20.0, 60.0, 61.0], "x": [0, 5, 0]}
    for given in (trace, saved(tmp_path, "T", *trace.values())):
        with pytest.raises(InputError, match="no column is called t or time"):
            check("G[0,2] x <= 1", given)
        assert check("G[0,2] (x <= 1 & T < 99)", given, dt=1).robustness == -4
        assert check("G[0,39] x <= 1", given, time="T")
    with pytest.raises(InputError, match="unknown name 'T'"):
        check("G T <= 50", {"t": [0, 1], "x": [0, 0]})
    assert check("G[0,1] x <= 1", {"T (s)": [0, 1, 2], "x": [0, 0, 5]})


def test_dt_must_agree_with_the_stamps(tmp_path):
    trace = {"t": [0, 1, 2, 3], "x": [0, 0, 5, 0]}
    for given in (trace, saved(tmp_path, "t", *trace.values())):
        with pytest.raises(InputError, match=r"dt is 0\.1, but the stamps in 't'"):
            check("G[0,0.2] x <= 1", given, dt=0.1)
        assert check("G[0,1] x <= 1", given, dt=1)


def test_an_empty_batch_is_not_true():
    for empty in (np.empty((0, 3)), np.empty((2, 0, 3), int)):
        with pytest.raises(InputError, match="the batch is empty"):
            check("G x > 0", {"x": empty}, dt=1)
    batch = check("G x > 0", {"x": np.ones((2, 3))}, dt=1)
    assert batch and not batch[batch.robustness < 0]


def indexes():
    pd = pytest.importorskip("pandas")
    hours = pd.date_range("2024-01-01", periods=4, freq="h")
    return [
        hours,
        hours.rename("when").tz_localize("Europe/Paris"),
        hours - hours[0],
        hours.to_period(),
        hours.to_period().rename("time"),
        pd.RangeIndex(0, 4 * 3600, 3600, name="time"),
        pd.Index([0.0, 3600, 7200, 10_800], name="t"),
    ]


@pytest.mark.parametrize("kind", range(7))
def test_an_index_of_pandas_is_the_clock_in_parquet_too(kind, tmp_path):
    pd, index = pytest.importorskip("pandas"), indexes()[kind]
    frame = pd.DataFrame({"T": [20.0, 21, 22, 9000], "x": [0, 0, 5, 9]}, index)
    column = frame.rename_axis("time").reset_index()
    for number, table in enumerate([frame, column, column.set_index("time", drop=False)]):
        table.to_parquet(path := tmp_path / f"{number}.parquet")
        for trace in (table, path, pa.table(table)):
            assert check("G[0,7200] (x <= 1 & T < 99)", trace).robustness == -4


def test_a_column_t_beside_an_index_of_dates_is_ambiguous():
    frame = pytest.importorskip("pandas").DataFrame({"t": range(4), "x": 0}, indexes()[0])
    with pytest.raises(InputError, match="time could be"):
        check("G[0,1] x <= 1", frame)
    assert check("G[0,3600] t <= 1", frame, time="index").robustness == 0


def test_durations_are_seconds_and_nat_is_no_value(tmp_path):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    lags = [dt.timedelta(milliseconds=ms) for ms in (100, 200, 700, 100, 100)]
    times = [dt.timedelta(seconds=k) for k in range(5)]
    for lost in (False, True):
        columns = {"time": times, "lag": [lags[0], None, *lags[2:]] if lost else lags}
        pd.DataFrame(columns).to_parquet(path := tmp_path / "run.parquet")
        arrays = {name: np.array(values, "timedelta64[ms]") for name, values in columns.items()}
        frames = (
            pd.DataFrame(columns),
            pl.LazyFrame(columns),
            pl.DataFrame(columns),
            pa.table(columns),
        )
        for trace in (columns, arrays, path, *frames):
            if lost:
                with pytest.raises(InputError, match=r"(sample 1|row 2): .*'lag'"):
                    check("G lag <= 1", trace)
            else:
                assert check("G[0,2] lag <= 0.5", trace).robustness == pytest.approx(-0.2)
    for stamps in (["NaT"], ["2024-01-01", "NaT"], ["NaT", "2024-01-01"]):
        columns = {"time": np.array(stamps, "datetime64[D]"), "x": [0] * len(stamps)}
        for trace in (columns, pd.DataFrame(columns), pd.DataFrame(columns).set_index("time")):
            with pytest.raises(InputError, match=r"sample \d: .* is empty"):
                check("G x <= 1", trace)


def test_text_and_flags_in_any_table():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    columns = {"t": [0, 1, 2], "mode": ["OFF", "AUTO", "AUTO"], "on": [True, True, False]}
    frame, polars = pd.DataFrame(columns), pl.DataFrame(columns)
    packed = frame.astype({"mode": "category"}), polars.cast({"mode": pl.Categorical})
    for trace in (columns, frame, polars, pa.table(columns), *packed):
        found = check('G (mode == "AUTO" -> on)', trace)
        assert found.verdict == "violated" and "sample 2" in found.reason
        assert 'mode = "AUTO"' in found.reason
        assert check('G (mode == "OFF" -> on)', trace)


def test_a_word_that_could_never_match_is_refused(tmp_path):
    (path := tmp_path / "run.csv").write_text("t,nav,mode,armed\n0,2,OFF,True\n1,3,AUTO,False\n")
    for task, message in [
        ('nav != "AUTO"', "holds only values like 2"),
        ('nav != "3.0"', "did you mean '3'"),
        ('prev(mode) != "auto"', "did you mean 'AUTO'"),
        ('armed != "false"', "did you mean 'False'"),
    ]:
        with pytest.raises(InputError, match=message):
            check(f"G {task}", path)
    assert check('G (nav != "4" & mode != "FAULT")', path)


def test_the_log_says_whether_equal_signals_are_text(tmp_path):
    columns = {"t": [0, 1, 2], "mode": ["OFF", "OFF", "AUTO"], "gear": [1, 1, 1.0]}
    (path := tmp_path / "run.csv").write_text("t,mode,gear\n0,OFF,1\n1,OFF,1\n2,AUTO,1.0\n")
    task = "G (mode != prev(mode) -> gear != prev(gear))"
    for trace in (columns, path):
        assert check(task, trace).verdict == "violated"
        assert 'prev(mode) = "OFF"' in check("G mode == prev(mode)", trace).reason
        with pytest.raises(InputError, match="not a number"):
            check("G (mode != prev(mode) & mode > 0)", trace)
    monitor, rows = Monitor(task), zip(*columns.values(), strict=True)
    verdicts = [monitor.update(dict(zip(columns, row, strict=True))).verdict for row in rows]
    assert verdicts == ["satisfied", "satisfied", "violated"]
    with pytest.raises(InputError, match="not a number"):  # a bad cell makes no column of text
        check("G x == prev(x)", saved(tmp_path, "t", [0, 1], [1, "N/A"]))
