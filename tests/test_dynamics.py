"""Every kind of `Dynamics` against SciPy and finite differences."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import cos, sin

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import stlguide
from stlguide.models.explicit import explicit_step

DT, TIME, SHARES = 0.5, 1.0, np.linspace(0, 1, 23)


def system(*equations, continuous=True):
    sides = tuple(stlguide.parse(f"{text} >= 0").left for text in equations)
    return stlguide.System(("x", "v")[: len(sides)], ("u",), sides, continuous)


class Bend:
    """A correction of 0.1 * (sin(v), x * u) a step."""

    dt = DT

    def __call__(self, points, times):
        x, v, u = np.moveaxis(points, -1, 0)
        slopes = np.array([[0 * x, np.cos(v), 0 * x], [u, 0 * x, x]])
        return 0.1 * np.stack([np.sin(v), x * u], -1), 0.1 * np.moveaxis(slopes, (0, 1), (-2, -1))

    def curvature(self, points, times, multipliers):
        dense = np.zeros((*points.shape, 3))
        dense[..., 1, 1] = -0.1 * np.sin(points[..., 1]) * multipliers[..., 0]
        dense[..., 0, 2] = dense[..., 2, 0] = 0.1 * multipliers[..., 1]
        return dense


@dataclass(frozen=True)
class Case:
    text: str  # the equations of x and v
    function: Callable  # the same, of x, v, u and t
    units: tuple = (1, 1, 1)  # of x, v and u
    repeats: int = 0  # of a map
    corrected: bool = False

    @property
    def dynamics(self):
        made = system(*self.text.split(";"), continuous=not self.repeats)
        made = replace(made, correction=Bend() if self.corrected else None)
        return made.dynamics(DT, repeats=self.repeats or 1)

    @property
    def points(self):
        return np.random.default_rng(0).uniform(0.2, 1, (3, 3)) * self.units

    def way(self, point):
        """The true states at `SHARES` of the step; of a map, after each repeat."""
        *way, u = point
        if self.repeats:
            way = [way]
            for done in range(self.repeats):
                way.append(self.function(*way[-1], u, TIME + done * DT / self.repeats))
        else:
            rates, atol = lambda t, x: self.function(*x, u, t), 1e-13 * np.array(self.units[:2])
            times = TIME + DT * SHARES
            way = solve_ivp(rates, times[[0, -1]], way, "LSODA", times, rtol=1e-12, atol=atol).y.T
        shift = self.corrected * Bend()(point, TIME)[0]
        return way + np.linspace(0, 1, len(way))[:, None] * shift


PENDULUM = Case("v; u - 9 * sin(x)", lambda x, v, u, t: (v, u - 9 * sin(x)))
BENT_MAP = Case(
    "x + 0.1 * v * cos(t); v + 0.1 * (u - x * x * v)",
    lambda x, v, u, t: (x + 0.1 * v * cos(t), v + 0.1 * (u - x * x * v)),
    repeats=1,
)
FLOWS = {
    "pendulum": PENDULUM,
    "forced": Case("v * cos(30 * t); u * t - v", lambda x, v, u, t: (v * cos(30 * t), u * t - v)),
    "linear": Case("v + 1; u - 2 * x", lambda x, v, u, t: (v + 1, u - 2 * x)),
    "linear, stiff": Case("v; 1e6 * (u - v - x)", lambda x, v, u, t: (v, 1e6 * (u - v - x))),
    "linear, oscillating": Case("60 * v; u - 60 * x", lambda x, v, u, t: (60 * v, u - 60 * x)),
    "linear, badly scaled": Case(
        "1e-15 * v; 1e3 * u - 4e15 * x",
        lambda x, v, u, t: (1e-15 * v, 1e3 * u - 4e15 * x),
        (1e-8, 1e7, 1e4),
    ),
    "stiff": Case("v; 1e5 * (u - v - v^3 - x)", lambda x, v, u, t: (v, 1e5 * (u - v - v**3 - x))),
    "oscillating": Case(
        "40 * v; u - 40 * (x + x^3)", lambda x, v, u, t: (40 * v, u - 40 * (x + x**3))
    ),
    "badly scaled": Case(
        "1e-15 * v; 1e3 * u - 9e7 * sin(1e8 * x)",
        lambda x, v, u, t: (1e-15 * v, 1e3 * u - 9e7 * sin(1e8 * x)),
        (1e-8, 1e7, 1e4),
    ),
    "tiny and fast beside huge and slow": Case(
        "30 * (1e-9 * u * sin(20 * t) - x); 1e9 * u",
        lambda x, v, u, t: (30 * (1e-9 * u * sin(20 * t) - x), 1e9 * u),
        (1e-9, 1e9, 1),
    ),
    "corrected": replace(PENDULUM, corrected=True),
}
MAPS = {
    "map": BENT_MAP,
    "map, repeated": replace(BENT_MAP, repeats=5),
    "map, linear, repeated": Case(
        "x + 0.1 * v + 1; 0.9 * v + u", lambda x, v, u, t: (x + 0.1 * v + 1, 0.9 * v + u), repeats=4
    ),
    "map, corrected": replace(BENT_MAP, corrected=True),
}


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def differences(function, case, share=1e-4):
    """The slopes of `function` at the case's points, by each signal in its own unit."""
    nudges = share * np.diag(case.units)
    slopes = [function(case.points + h) - function(case.points - h) for h in nudges]
    return np.stack(slopes, -1) / (2 * share)


@each(FLOWS | MAPS)
def test_a_step_is_the_true_one(case):
    true = np.array([case.way(point)[-1] for point in case.points])
    dynamics, units = case.dynamics, case.units[:2]
    for found in (dynamics.step(case.points, TIME), dynamics.linearise(case.points, TIME)[0]):
        np.testing.assert_allclose(found / units, true / units, rtol=0, atol=1e-7)


@each(FLOWS | MAPS)
def test_the_jacobian_is_the_steps_slope(case):
    dynamics, units = case.dynamics, np.array(case.units)
    jacobian = np.broadcast_to(dynamics.linearise(case.points, TIME)[1], (3, 2, 3))
    slopes = differences(lambda points: dynamics.step(points, TIME) / units[:2], case)
    np.testing.assert_allclose(jacobian * units / units[:2, None], slopes, rtol=1e-3, atol=1e-4)
    assert not jacobian[:, ~dynamics.pattern].any()


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize(
    ("rates", "slopes"),
    [
        (("v", "1e5 * (u - v - v^3 - x)"), [[0, 1, 0], [-1e5, -1e5, 1e5]]),
        (("20 * v", "u - 20 * sin(x)"), [[0, 20, 0], [-20, 0, 1]]),
    ],
    ids=["stiff", "oscillating"],
)
def test_the_jacobian_is_right_at_rest_where_the_state_shows_no_error(rates, slopes, rough):
    _, jacobian = system(*rates).dynamics(DT, rough=rough).linearise(np.zeros(3), TIME)
    true = expm(DT * np.array([*slopes, [0, 0, 0]]))[:2]
    np.testing.assert_allclose(jacobian, true, atol=0.2 if rough else 1e-3)


@each(FLOWS)
def test_the_path_is_the_true_way(case):
    after, path = case.dynamics.path(case.points, np.full(3, TIME))
    for index, point in enumerate(case.points):
        true, units = case.way(point), case.units[:2]
        np.testing.assert_allclose(after[index] / units, true[-1] / units, rtol=0, atol=1e-7)
        for pieces in (path, path.halves()):
            found = pieces.at(np.full(len(SHARES), index), SHARES)
            np.testing.assert_allclose(found / units, true / units, rtol=0, atol=1e-6)


@each({name: MAPS[name] for name in ("map", "map, corrected")})
def test_the_curvature_of_one_step_of_a_map_is_exact(case):
    dynamics, multipliers = case.dynamics, np.tile([0.7, -1.3], (3, 1))
    dense = differences(lambda points: multipliers[0] @ dynamics.linearise(points, TIME)[1], case)
    found = np.zeros_like(dense)
    found[:, *dynamics.pairs] = dynamics.curvature(case.points, TIME, multipliers).T
    np.testing.assert_allclose(found, np.tril(dense), atol=1e-7)


@each(FLOWS | MAPS)
def test_a_point_does_not_depend_on_its_batch(case):
    batch = np.random.default_rng(1).uniform(0.2, 1, (2, 50, 3)) * case.units
    together = case.dynamics.step(batch, TIME + np.arange(50))
    alone = case.dynamics.step(batch[1, 40], TIME + 40)
    np.testing.assert_allclose(together[1, 40], alone, rtol=1e-12)


@pytest.mark.parametrize(
    ("rate", "gained"),
    [
        ("where(0.001 - abs(t - 1.237), 500, 0)", 1),
        ("1e6 * max(0.001 - abs(t - 1.237), 0)", 1),
        ("5e5 * (0.001 - abs(t - 1.237) + abs(0.001 - abs(t - 1.237)))", 1),
        ("500 * (floor(t - 0.236) - floor(t - 0.238))", 1),
        ("1000 * exp(-((t - 1.237) / 0.001)^2)", math.sqrt(math.pi)),
        ("250 * (tanh(1e4 * (t - 1.236)) - tanh(1e4 * (t - 1.238)))", 1),
        ("where(0.001 - abs(x - 0.237), 0.01, 1)", None),  # 0.2 to cross 0.002
    ],
)
def test_a_thin_switch_within_a_step_is_felt(rate, gained):
    (after,) = system(f"u + {rate}").dynamics(DT).step(np.zeros(2), TIME)
    assert after == pytest.approx(gained or 0.302, rel=1e-6)


def test_a_switch_at_a_sample_belongs_to_the_step_after_it():
    dynamics = system("where(t - 1, u, 0)").dynamics(DT)
    after = dynamics.step(np.array([[0.0, 1.0]] * 2), np.array([0.5, 1.0]))
    np.testing.assert_allclose(after[:, 0], [0, 0.5], atol=1e-12)


@pytest.mark.parametrize(
    ("rate", "lost", "fine"),
    [("x^2 + u", 3, 1), ("u - 1 + 0 * sqrt(x)", 0.2, 1), ("u + where(x, -1, 1)", 0.1, 1)],
    ids=["blows up", "has no value", "chatters"],
)
def test_a_step_that_cannot_be_taken_is_nan_for_that_point_alone(rate, lost, fine):
    dynamics, points = system(rate).dynamics(DT), np.array([[lost, 0], [fine, 0]], float)
    for after in (dynamics.step(points, 0), dynamics.linearise(points, 0)[0]):
        assert np.isnan(after[0, 0]) and np.isfinite(after[1, 0])


@pytest.mark.parametrize("name", ["pendulum", "linear, stiff", "oscillating", "badly scaled"])
def test_fixed_steps_keep_their_tolerance(name):
    case = FLOWS[name]
    step = explicit_step(system(*case.text.split(";")), DT, case.points, TIME, 1e-4)
    states = case.points.T[:2]
    for done in range(step.substeps):
        states = step.tape.stacked(*states, case.points[:, 2], TIME + done * DT / step.substeps)
    true, units = np.array([case.way(point)[-1] for point in case.points]), case.units[:2]
    np.testing.assert_allclose(states.T / units, true / units, rtol=0, atol=3e-4)
    assert step.substeps == 1 or "linear" not in name


@pytest.mark.parametrize("u", [0.1, 0.6, 2])
def test_a_rough_step_from_rest_survives_a_lag_that_stiffens_on_the_way(u):
    rate = stlguide.parse("195 * (2 * u - q - q^3) >= 0").left
    system = stlguide.System(("q",), ("u",), (rate,))
    (q,) = system.dynamics(1.0, rough=True).step(np.array([0.0, u]), 0.0)
    assert q + q**3 == pytest.approx(2 * u, rel=1e-3)


def test_a_state_that_swings_out_and_back_is_accurate_beside_its_net_change():
    rates = (
        stlguide.parse(f"{rate} >= 0").left for rate in ("v", "470 * (u - x) - 20 * v - 9 * x^3")
    )
    after = (
        stlguide.System(("x", "v"), ("u",), tuple(rates))
        .dynamics(1.0)
        .step(np.array([0, 0, 4.0]), 0)
    )

    def slopes(_, z):
        return z[1], 470 * (4 - z[0]) - 20 * z[1] - 9 * z[0] ** 3

    true = solve_ivp(slopes, (0, 1), [0, 0], "DOP853", rtol=1e-13, atol=1e-15)
    assert abs(true.y[1]).max() > 1e4 * abs(true.y[1, -1])
    np.testing.assert_allclose(after, true.y[:, -1], rtol=2e-7)


@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("clock", ["t - 1", "v"])
@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("exp(-(D / W)^2)", math.sqrt(math.pi)),
        ("where(W - abs(D), 1, 0)", 2),
        ("max(1 - abs(D) / W, 0)", 1),
    ],
)
def test_a_narrow_pulse_in_a_rate_is_not_stepped_over(pulse, area, clock, width):
    rate = f"{pulse} / W".replace("D", f"({clock} - 0.2321)").replace("W", str(width))
    after = system(rate, "1 + u").dynamics(DT).step(np.zeros((1, 3)), TIME)
    assert after[0, 0] == pytest.approx(area, rel=1e-4)
