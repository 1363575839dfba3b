"""Random problems that are solvable by construction.

    python benchmarks/random_problems.py FOLDER [--first 0] [--count 200]

A pilot flies a random system on a winding tour within its limits. Goals, obstacles and time windows
are then fitted around that witness, with obstacles on the straight way between the goals. A problem
is kept only if the judge accepts the witness and does not accept doing nothing.
"""

import argparse
import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import random_machines as machines
import random_systems as vehicles
from random_flights import FINER, finely, fly, winding_route
from random_scenes import Scene
from random_systems import Model, short
from random_tasks import SHAPES, Shape, Tour

import stlguide
from stlguide.evaluate.judge import judge, replay
from stlguide.expr.tape import Tape
from stlguide.stl.predicates import margin_of

# Each maker with its share of the problems.
SYSTEMS = {
    vehicles.single_integrator: 4,
    vehicles.double_integrator: 4,
    vehicles.unicycle: 3,
    vehicles.bicycle: 2,
    vehicles.aircraft: 2,
    vehicles.team: 2,
    machines.quadrotor: 1.5,
    machines.pendulum: 1,
    machines.cart_pole: 1,
    machines.tanks: 0.75,
    machines.thermostat: 0.75,
}
COSTS = ["energy", "energy", "mixed", "fuel", "length", "none"]


@dataclass(frozen=True)
class RandomProblem:
    text: str  # a problem file
    system: str
    shape: str
    cost: str
    witness: np.ndarray  # inputs that solve it, (N, m)
    witness_cost: float


def random_problem(seed: int) -> RandomProblem:
    rng = np.random.default_rng(seed)
    shares = np.array(list(SYSTEMS.values()))
    maker = list(SYSTEMS)[rng.choice(len(SYSTEMS), p=shares / shares.sum())]
    cost = str(rng.choice(COSTS))
    for attempt in count():
        if attempt % 25 == 0:  # some shapes do not suit some systems
            shape = SHAPES[rng.integers(len(SHAPES))]
        if found := _attempt(rng, maker(rng), shape, cost):
            title = f"# Random problem {seed}: {maker.__name__}, {shape.write.__name__}, {cost}.\n"
            return RandomProblem(
                title + found[0], maker.__name__, shape.write.__name__, cost, *found[1:]
            )


def _attempt(rng, model: Model, shape: Shape, cost: str):
    if shape.stops[0] > model.most_stops or (shape.waits and not model.can_wait):
        return None
    stops = rng.integers(shape.stops[0], min(shape.stops[1], model.most_stops) + 1)
    wait = int(rng.integers(4, 14)) if model.can_wait and (shape.waits or rng.random() < 0.3) else 0
    slack = rng.choice([1.0, 1.05, 1.2, 1.5])
    bare = stlguide.loads(_toml(model, "t >= 0", 0, 1, {}, [], {}))
    flight = fly(
        rng,
        model,
        bare,
        [winding_route(rng, model, b, stops, shape.laps) for b in model.bodies],
        wait,
        slack if shape.laps == 1 else 1,
    )
    if flight is None:
        return None
    states, inputs, arrivals = flight
    steps, margin = len(inputs), short(model.size * rng.uniform(0.003, 0.012), 1)
    fine = finely(bare, states, inputs)
    paths = [np.column_stack([fine[x] for x in body]) for body in model.bodies]
    scene = Scene(rng, model, paths, fine["t"], margin)

    clauses, visits = [], [np.array([0, *times[:stops]]) for times in arrivals]
    for body, path in enumerate(paths):
        samples = path[::FINER]
        goals = []
        for stop in range(stops):
            held = [samples[k : k + wait + 1] for k in arrivals[body][stop::stops]]
            goals.append(
                scene.goal(
                    body,
                    samples[arrivals[body][0] :]
                    if shape.write.__name__ == "settle"
                    else np.vstack(held),
                )
            )
        named = stlguide.loads(_toml(model, "t >= 0", 0, 1, scene.define, [], {})).definitions
        depths = Tape(model.bodies[body], [margin_of(named[goal]) for goal in goals])(*samples.T)

        def decoy(body=body):
            return scene.goal(body, scene.anywhere()[None], "spot")

        def door(k, body=body, samples=samples):
            ends = samples[visits[body][[0, -1]]]
            for share in rng.uniform(0.4, 0.9, 6):
                if names := scene.obstacle(
                    ends[0] + share * (ends[1] - ends[0]), "door", (k + 1) * model.dt
                ):
                    return names[body]
            return decoy()

        inside, near = [d >= margin for d in depths], [d > -margin for d in depths]
        tour = Tour(
            goals,
            inside,
            near,
            arrivals[body][:stops],
            wait,
            steps,
            model.dt,
            slack,
            decoy,
            door,
            rng,
        )
        clauses.append(shape.write(tour))

    routes = [path[FINER * visit] for path, visit in zip(paths, visits, strict=True)]
    always = ["!" + name for name in scene.obstacles(routes, [v * model.dt for v in visits])]
    if (apart := scene.separations()) is None or (scene.dimensions > 1 and not always):
        return None
    always, limits = always + apart, []
    if model.watched and (scene.dimensions == 1 or rng.random() < 0.5):
        bounds = [
            f"abs({x}) <= {1.05 * abs(fine[x]).max() + 1.1 * margin:.4g}" for x in model.watched
        ]
        (limits if rng.random() < 0.4 else always).extend(bounds)
    if scene.dimensions > 1 and rng.random() < 0.3:  # a fence around the scene
        for x in (x for body in model.bodies for x in body):
            low, high = fine[x].min() - 0.05 * model.size, fine[x].max() + 0.05 * model.size
            limits.append(f"{low:.4g} <= {x} <= {high:.4g}")
    task = " & ".join(clauses + ([f"G ({' & '.join(always)})"] if always else []))

    text = _toml(model, task, margin, steps, scene.define, limits, _cost(model, cost))
    try:
        problem = stlguide.loads(text)
    except stlguide.InputError:  # windows that were rounded past each other or past the horizon
        return None
    run = judge(problem, states, inputs)
    if not run.solved or replay(problem, np.full_like(inputs, model.rest)).solved:
        return None
    if always:
        kept = stlguide.loads(_toml(model, " & ".join(always), 0, 1, scene.define, [], {})).task
        assert Tape(list(fine), [margin_of(kept)])(*fine.values())[0].min() >= margin
    return text, inputs, run.cost


def _cost(model: Model, kind: str) -> dict[str, str]:
    scale = {name: max(map(abs, bound)) for name, bound in model.bounds.items()}
    first = next(iter(scale.values()))
    efforts = [f"({u} - {model.rest:g})" if model.rest else u for u in scale]
    efforts = [
        u if s == first else f"({u} * {first / s:.3g})"
        for u, s in zip(efforts, scale.values(), strict=True)
    ]
    energy = " + ".join(f"{u}^2" for u in efforts)
    if kind == "none":
        return {}
    if kind == "fuel":
        return {"running": " + ".join(f"abs({u})" for u in efforts)}
    if kind == "length" and model.speed:
        return {"running": f"norm({', '.join(model.speed)})"}
    if kind == "energy":
        return {"running": energy}
    home = " + ".join(f"({x} - {model.start[x]:g})^2" for body in model.bodies for x in body)
    weight = (first / model.size) ** 2
    return {
        "running": f"{energy} + {0.3 * weight:.2g} * ({home})",
        "final": f"{10 * model.dt * weight:.2g} * ({home})",
    }


def _toml(model: Model, task: str, margin: float, steps: int, define, limits, cost) -> str:
    if model.round_limit:
        groups = np.reshape(list(model.bounds), (len(model.bodies), -1))
        own = [f"norm({', '.join(group)}) <= {model.bounds[group[0]][1]:g}" for group in groups]
    else:
        own = [f"{low:g} <= {name} <= {high:g}" for name, (low, high) in model.bounds.items()]
    start = ", ".join(f"{name} = {value:g}" for name, value in model.start.items())
    tables = {
        "system.rate" if model.continuous else "system.next": dict(
            zip(model.start, model.equations, strict=True)
        ),
        "define": model.define | define,
        "cost": cost,
    }
    lines = [
        f'task = "{task}"\nmin_robustness = {margin:g}',
        f"horizon = {steps * model.dt:.10g}\ndt = {model.dt:g}\n",
        f"[system]\nstart = {{ {start} }}\ninputs = {json.dumps(list(model.bounds))}",
        f"limits = {json.dumps(own + limits)}",
    ]
    for title, table in tables.items():
        lines += [f"\n[{title}]"] * bool(table) + [
            f'{key} = "{text}"' for key, text in table.items()
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(args.first, args.first + args.count):
        made = random_problem(seed)
        (args.folder / f"{seed:04}-{made.system}-{made.shape}.toml").write_text(made.text)
