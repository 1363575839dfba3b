"""Swing Gymnasium's pendulum up and hold it there, from a model with the wrong constants.

Needs `pip install 'stlguide[gymnasium]'`.
"""

import math

import gymnasium

import stlguide

# The environment's true constants are 15 and 3, and it integrates by Euler's method. Its bounds on
# the torque are not repeated here: the adapter adds them.
MODEL = """
task = "F[0,7] G upright"
min_robustness = 0.02
horizon = 10
dt = 0.05

[system]
start = { angle = 3.14, spin = 0 }
inputs = ["torque"]
limits = ["abs(spin) <= 7.9"]

[system.rate]
angle = "spin"
spin = "12 * sin(angle) + 3.5 * torque"

[define]
upright = "cos(angle) >= 0.95"

[cost]
running = "torque^2"
"""


def angle_and_spin(observation):
    cosine, sine, spin = observation
    return math.atan2(sine, cosine), spin


# Resetting with this seed leaves the pendulum hanging nearly straight down.
plant = stlguide.GymnasiumPlant(gymnasium.make("Pendulum-v1"), angle_and_spin, angles=[0], seed=34)
problem = stlguide.loads(MODEL).replace(start=plant.start)
solution = stlguide.solve(problem, plant=plant, trials=10)
print(f"solved: {solution.solved}, cost {solution.cost:.3f}, {solution.details}")
