"""Random plants that differ from a bundled model, as the text of a problem file."""

import re
import tomllib
from importlib.resources import files

import numpy as np

import stlguide

KINDS = ("gains", "offsets", "drift", "gust", "friction", "all")


def example(name):
    return (files("stlguide") / "examples" / f"{name}.toml").read_text()


def mismatched(name, kind, seed):
    """The example `name` with other equations. Each error is up to a quarter of the motion."""
    text, random = example(name), np.random.default_rng([seed, KINDS.index(kind), *name.encode()])
    problem, system = stlguide.loads(text), tomllib.loads(text)["system"]
    planned = stlguide.solve(problem)
    states, continuous = problem.system.states, problem.system.continuous
    speeds = np.diff(planned.states, axis=0) / (problem.dt if continuous else 1)
    speeds = np.sqrt((speeds**2).mean(axis=0))
    extents = np.maximum(np.ptp(planned.states, axis=0), 1.0)
    efforts = np.sqrt((planned.inputs**2).mean(axis=0))

    def signed(size):
        return f"({random.choice([-1, 1]) * random.uniform(0.3, 1) * size:.4f})"

    def felt(name, effort):
        if kind in ("gains", "all"):
            return f"((1 + {signed(0.25)}) * {name})"
        if kind == "friction":
            width = random.uniform(0.1, 0.25) * effort
            return f"({name} - {width:.4f} * tanh({0.7 / width:.4f} * {name}))"
        return name

    def added(speed):
        a, b = random.choice(len(states), 2, replace=False)
        terms = []
        if kind in ("offsets", "all"):
            terms.append(signed((0.25 if kind == "offsets" else 0.1) * speed))
        if kind in ("drift", "all"):
            phase = " + ".join(f"{signed(5 / extents[i])} * {states[i]}" for i in (a, b))
            terms.append(f"{signed(0.2 * speed)} * sin({phase} + {signed(3)})")
        if kind == "gust":
            at = planned.states[random.integers(problem.steps)]
            parts = (f"(({states[i]} - ({at[i]:.4f})) / {0.2 * extents[i]:.4f})^2" for i in (0, 1))
            terms.append(f"{signed(0.5 * speed)} * exp(-({' + '.join(parts)}))")
        return "".join(f" + {term}" for term in terms)

    inputs = {u: felt(u, effort) for u, effort in zip(system["inputs"], efforts, strict=True)}
    equations = system["rate" if continuous else "next"]
    for state, speed in zip(states, speeds, strict=True):
        changed = re.sub(r"\w+", lambda word: inputs.get(word[0], word[0]), equations[state])
        line = f'\n{state} = "{equations[state]}"'
        text = text.replace(line, f'\n{state} = "{changed}{added(speed)}"')
    return text
