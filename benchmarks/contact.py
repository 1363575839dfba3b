"""Guided PI2 on tasks with contact, beside CMA-ES and MPPI on the same robustness and rollouts.

    python benchmarks/contact.py [PROBLEM.toml ...] [--seeds 10] [--rollouts 1250]

Each peer tries every setting of a grid on two of the seeds, and runs the best on all. Plain `solve`
has its own budget, and two seeds. Nothing in guided PI2 was chosen on `drawer`.
"""

import argparse
import itertools
import time
from functools import partial

import cma
import mujoco
import numpy as np

import stlguide
from stlguide.evaluate.rollout import rollout
from stlguide.evaluate.scores import Scores
from stlguide.guided.guides.feedforward import hats
from stlguide.runtime.cores import cores

# An arm with two servos sweeps a box, which can turn, into a bay, and then withdraws.
SWEEP = """<mujoco><option timestep="0.01" integrator="implicitfast"/><worldbody>
<body><joint name="shoulder" axis="0 0 1" damping="0.5"/>
 <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/>
 <body pos="0.3 0 0"><joint name="elbow" axis="0 0 1" damping="0.5"/>
  <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/><site name="hand" pos="0.3 0 0"/>
</body></body>
<body name="box" pos="0.42 0.22 0">
 <joint type="slide" axis="1 0 0" damping="4"/><joint type="slide" axis="0 1 0" damping="4"/>
 <joint axis="0 0 1" damping="0.02"/><geom type="box" size="0.04 0.04 0.04" mass="0.3"/>
</body></worldbody><actuator>
<velocity joint="shoulder" kv="10" ctrlrange="-1 1"/>
<velocity joint="elbow" kv="10" ctrlrange="-1.5 1.5"/></actuator></mujoco>"""
# A heavy ball, driven by forces, swings a gate open and parks behind it, clear of a puddle.
GATE = """<mujoco><option timestep="0.01" integrator="implicitfast"/><worldbody>
<body name="ball"><joint name="x" type="slide" axis="1 0 0" damping="2"/>
 <joint name="y" type="slide" axis="0 1 0" damping="2"/><geom size="0.05" mass="1"/></body>
<body pos="0.6 0.5 0"><joint axis="0 0 1" damping="0.1" frictionloss="0.02"/>
 <geom type="capsule" size="0.02" fromto="0 0 0 0 -0.5 0" mass="0.5"/></body></worldbody><actuator>
<motor joint="x" ctrlrange="-2 2"/><motor joint="y" ctrlrange="-2 2"/></actuator></mujoco>"""
# A finger gets behind the handle of a drawer, pulls it open, and shuts it again.
DRAWER = """<mujoco><option timestep="0.01" integrator="implicitfast"/><worldbody>
<body><joint name="x" type="slide" axis="1 0 0"/><joint name="y" type="slide" axis="0 1 0"/>
 <geom size="0.02" mass="0.5"/></body>
<body pos="0.3 0.15 0"><joint type="slide" axis="-1 0 0" damping="5" frictionloss="1"/>
 <geom type="capsule" size="0.01" fromto="0 -0.06 0 0 0.06 0" mass="0.1"/>
 <geom type="capsule" size="0.01" fromto="0 0.06 0 0.12 0.06 0" mass="0.1"/>
 <geom type="box" size="0.02 0.2 0.05" pos="0.14 0 0" mass="0.8"/></body></worldbody><actuator>
<velocity joint="x" kv="50" ctrlrange="-0.5 0.5"/>
<velocity joint="y" kv="50" ctrlrange="-0.5 0.5"/></actuator></mujoco>"""
KNOTS, SPREADS, SAMPLES, FEW_SEEDS = (6, 12), (0.15, 0.4), 16, 2


def sweep():
    bay = "norm(body.box[0] - 0.1, body.box[1] - 0.4) <= 0.04"
    home = "norm(site.hand[0] - 0.45, site.hand[1] - 0.1) <= 0.06"
    system = stlguide.mujoco_system(mujoco.MjModel.from_xml_string(SWEEP))
    return stlguide.Problem(system, {}, f"F ({bay} & F {home})", 8, 0.1, 0.01, "sum(ctrl^2)")


def gate():
    opened, parked = "abs(qpos[2] - 1.2) <= 0.1", "norm(qpos[0] - 1.1, qpos[1] + 0.2) <= 0.08"
    task = f"F G ({opened} & {parked}) & G norm(qpos[0] - 0.3, qpos[1]) >= 0.12"
    system = stlguide.mujoco_system(mujoco.MjModel.from_xml_string(GATE))
    return stlguide.Problem(system, {}, task, 8, 0.1, 0.01, "sum(ctrl^2)")


def drawer():
    task = "F (qpos[2] >= 0.2 & F G abs(qpos[2]) <= 0.03) & G qpos[2] >= -0.05"
    system = stlguide.mujoco_system(mujoco.MjModel.from_xml_string(DRAWER))
    return stlguide.Problem(system, {}, task, 8, 0.1, 0.01, "sum(ctrl^2)")


class Trials:
    """Scores inputs given at knots, and keeps the first and the best that solve the problem."""

    def __init__(self, problem, knots):
        self.problem, self.spent, self.first, self.cost = problem, 0, np.inf, np.inf
        self.size, self._hats = knots * len(problem.system.inputs), hats(problem.steps, knots)

    def __call__(self, samples):
        problem, saturation = self.problem, self.problem.system.saturation
        values = np.reshape(samples, (len(samples), self._hats.shape[1], -1))
        inputs = saturation(saturation.middle + saturation.scale * (self._hats @ values))
        starts, step = np.tile(problem.start, (len(inputs), 1)), problem.dynamics.step
        run = rollout(step, lambda _, k: inputs[:, k], starts, *inputs.shape[1:])
        scores = Scores(problem, *run)
        self.spent += len(inputs)
        if scores.solved.any():
            self.first = min(self.first, self.spent)
            self.cost = min(self.cost, scores.cost[scores.solved].min())
        # Robustness alone until there is enough of it, and then the cost.
        missing = np.maximum(problem.min_robustness - scores.robustness, 0) + scores.broken
        return np.where(missing > 0, np.minimum(missing, 1e6), -1 / (1 + scores.cost))


def cma_es(problem, seed, rollouts, knots, spread):
    trials = Trials(problem, knots)
    options = {"seed": seed + 1, "popsize": SAMPLES, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(trials.size), spread, options)
    while trials.spent + SAMPLES <= rollouts:
        samples = search.ask()
        search.tell(samples, trials(samples).tolist())
    return trials.first, trials.cost


def mppi(problem, seed, rollouts, knots, spread):
    """Over the whole horizon, as robustness needs that. The temperature follows the scores."""
    trials, random = Trials(problem, knots), np.random.default_rng(seed)
    mean = np.zeros(trials.size)
    while trials.spent + SAMPLES <= rollouts:
        samples = mean + spread * random.standard_normal((SAMPLES, trials.size))
        samples[0] = mean
        values = trials(samples)
        weights = np.exp(-10 * (values - values.min()) / (np.ptp(values) or 1))
        mean = weights @ samples / weights.sum()
    return trials.first, trials.cost


def ours(problem, seed, rollouts):
    solution = stlguide.solve(problem, seed, rollouts=rollouts)
    if not solution.solved:
        return np.inf, np.inf
    return next(step.rollouts for step in solution.history if step.solved), solution.cost


def timed(method, problem, rollouts, seed):
    began = time.process_time()
    return *method(problem, seed, rollouts), time.process_time() - began


def summary(runs):
    """Seeds unsolved; the median rollouts to a first plan, and cost; the worst cost; seconds."""
    first, cost, seconds = np.transpose(runs)
    return np.isinf(cost).sum(), np.median(first), np.median(cost), cost.max(), seconds.mean()


def compared(problem, seeds, rollouts, share_out):
    """The runs of each method."""

    def runs(method, seeds, rollouts=rollouts):
        return list(share_out(partial(timed, method, problem, rollouts), seeds))

    few, others = range(seeds)[:FEW_SEEDS], range(FEW_SEEDS, seeds)
    yield "guided PI2", runs(ours, range(seeds))
    yield "plain solve", runs(ours, few, None)
    for label, peer in (("CMA-ES", cma_es), ("MPPI", mppi)):
        grid = [partial(peer, knots=k, spread=s) for k, s in itertools.product(KNOTS, SPREADS)]
        tried = {method: runs(method, few) for method in grid}
        # Where no setting solves anything, the one that explores most is taken.
        best = min(reversed(grid), key=lambda method: summary(tried[method])[:3])
        yield label, tried[best] + runs(best, others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rollouts", type=int, default=1250)
    given = parser.parse_args()
    print("| task | method | solved | first plan | cost | worst | CPU s |\n" + "|---" * 7 + "|")
    problems = {path: stlguide.load(path) for path in given.problems}
    problems |= {"sweep": sweep(), "gate": gate(), "drawer": drawer()}
    with stlguide.open_executor(cores()) as executor:
        share_out = executor.map if executor else map
        for name, problem in problems.items():
            for label, runs in compared(problem, given.seeds, given.rollouts, share_out):
                unsolved, first, cost, worst, seconds = summary(runs)
                solved = f"{len(runs) - unsolved} of {len(runs)}"
                figures = f"{first:.0f} | {cost:.3f} | {worst:.3f} | {seconds:.1f}"
                print(f"| {name} | {label} | {solved} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
