"""A small problem and a plant that differs from it, for tests that solve many times."""

import math

import numpy as np

TEXT = """
task = "F[0,4] goal & G !rock"
min_robustness = 0.05
horizon = 4
dt = 0.1

[system]
start = { x = 0, y = 0 }
inputs = ["ux", "uy"]
limits = ["norm(ux, uy) <= 1.5"]

[system.rate]
x = "gain * ux"
y = "uy"

[define]
gain = 1
radius = 0.4
goal = "norm(x - 2, y - 1) <= radius"
rock = "norm(x - 1, y - 0.3) <= 0.4"

[cost]
running = "ux^2 + uy^2"
"""
# The same plant as a problem file and as a function.
WINDY_TEXT = (
    TEXT.replace("system.rate", "system.next")
    .replace('"gain * ux"', '"x + 0.1 * (0.8 * ux - 0.2 * sin(y))"')
    .replace('y = "uy"', 'y = "y + 0.1 * (uy - 0.15)"')
)
# A speed that follows its input ten thousand times within a step.
LAGGING = """
task = "F abs(x - 1) <= 0.2"
min_robustness = 0.05
horizon = 3
dt = 0.1
cost.running = "u^2"

[system]
start = { x = 0, v = 0 }
inputs = ["u"]
limits = ["abs(u) <= 2"]
rate = { x = "v", v = "1e5 * (u - v)" }
"""


def windy(x, u, t):
    return [x[0] + 0.1 * (0.8 * u[0] - 0.2 * math.sin(x[1])), x[1] + 0.1 * (u[1] - 0.15)]


class Recorded:
    """`windy`, keeping every call. `fault(trial, t)` may raise, or return a state to give."""

    def __init__(self, fault=lambda trial, t: None):
        self.trials, self.fault = [], fault

    def __call__(self, x, u, t):
        if t == 0:
            self.trials.append([])
        self.trials[-1].append((x.copy(), u.copy(), t))
        given = self.fault(len(self.trials), t)
        return windy(x, u, t) if given is None else given


class Noisy:
    """`windy`, pushed at random at each step. It does not say that it is random."""

    def __init__(self, sigma, seed=0):
        self.sigma, self.random, self.runs = sigma, np.random.default_rng(seed), 0

    def __call__(self, x, u, t):
        self.runs += t == 0
        return windy(x, u, t) + self.sigma * self.random.standard_normal(2)
