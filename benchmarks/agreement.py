"""Random formulas against rtamt and stljax, wherever their semantics equal ours.

Needs rtamt and stljax. Exits with status 1 on any disagreement.
"""

import argparse
import logging
import math
import random
import sys
from functools import partial

import jax
import numpy as np
import rtamt
import stljax.formula as stljax

import stlguide
from stlguide.stl import tree

SAMPLES = 24


def random_formula(rng, depth, *, inclusive):
    """No window that is read runs past the end, where each tool pads in its own way."""

    def below():
        return random_formula(rng, depth - 1, inclusive=inclusive)

    kind = rng.choice("p!&|>GGFFUU") if depth else "p"
    if kind == "p":
        value, threshold = stlguide.signal(rng.choice("xy")), round(rng.uniform(-1, 1), 2)
        return rng.choice([value >= threshold, value <= threshold])
    if kind == "!":
        return ~below()
    if kind in "&|":
        return {"&": tree.And, "|": tree.Or}[kind]((below(), below()))
    if kind == ">":
        return below().implies(below())
    low = rng.randint(0, 2)
    window, operands = tree.Window(low, low + rng.randint(0, 4)), [below(), below()]
    if rng.random() < 0.3 and all(map(reaches_no_further, operands)):
        window = tree.Window()
    if kind == "U":
        return tree.Until(*operands, window, inclusive)
    return {"G": tree.Always, "F": tree.Eventually}[kind](operands[0], window)


def random_past(rng, depth):
    """`prev` and the edges differ from rtamt's at the first sample, so no window lies over them."""

    def below():
        return random_past(rng, depth - 1)

    kind = rng.choice("p!&|>OOHHSS") if depth else "p"
    if kind in "OHS":
        low = rng.randint(0, 3)
        window = f"[{low}:{low + rng.randint(0, 8)}]" * (rng.random() < 0.7)
        word = {"O": "once", "H": "historically", "S": f"({below()}) since"}[kind]
        return f"{word}{window} ({below()})"
    if kind == "p":
        return f"{rng.choice('xy')} {rng.choice(['>=', '<='])} {rng.uniform(0, 1):.2f}"
    if kind == "!":
        return f"not ({below()})"
    return f"({below()}) {'->' if kind == '>' else kind} ({below()})"


def past_differences(rng):
    """A formula, and how far from rtamt `check` is at each sample, and a `Monitor` at the last."""
    step = rng.choice(["", "", "", "prev", "s_prev", "rise", "fall"])
    text = f"{step}({random_past(rng, 3)})"
    signals = {key: np.array([rng.gauss(0.5, 1) for _ in range(SAMPLES)]) for key in "xy"}
    theirs = np.array([value for _, value in evaluated_by_rtamt(text, signals)])
    own = text.replace("since", "since_exclusive")
    ours = next(stlguide.check(f"out = {own}", signals, dt=1).over_time())
    assert (ours.lower == ours.upper).all()
    monitor = stlguide.Monitor(f"F[{SAMPLES - 1},{SAMPLES - 1}] ({own})", dt=1)
    *_, streamed = (
        monitor.update({"x": x, "y": y}) for x, y in zip(*signals.values(), strict=True)
    )
    pairs = [*zip(ours.lower, theirs, strict=True), (streamed.robustness, theirs[-1])]
    return text, [0 if a == b else abs(a - b) for a, b in pairs[step not in ("", "s_prev") :]]


def reaches_no_further(formula):
    temporal = [node for node in tree.subformulas(formula) if isinstance(node, tree.Temporal)]
    return all(node.window == tree.Window() for node in temporal)


def rtamt_text(node):
    parts = [f"({rtamt_text(child)})" for child in node.children]
    if isinstance(node, tree.Comparison):
        return str(node)
    word = type(node).__name__.lower()
    if isinstance(node, tree.Temporal) and node.window.high < math.inf:
        word += f"[{node.window.low}:{node.window.high}]"
    return f"{word} {parts[0]}" if len(parts) == 1 else f"{parts[0]} {word} {parts[1]}"


def by_rtamt(formula, signals):
    return evaluated_by_rtamt(rtamt_text(formula), signals)[0][1]


def evaluated_by_rtamt(text, signals):
    spec = rtamt.StlDiscreteTimeSpecification()
    for name in signals:
        spec.declare_var(name, "float")
    spec.spec = text
    spec.parse()
    columns = {name: values.tolist() for name, values in signals.items()}
    return spec.evaluate({"time": list(range(SAMPLES)), **columns})


def stljax_formula(node):
    if isinstance(node, tree.Comparison):
        name, column = node.left.name, "xy".index(node.left.name)
        compare = stljax.GreaterThan if node.op == ">=" else stljax.LessThan
        return compare(stljax.Predicate(name, lambda states: states[:, column]), node.right.value)
    parts = [stljax_formula(child) for child in node.children]
    if isinstance(node, tree.Temporal):
        parts.append([node.window.low, node.window.high] if node.window.high < math.inf else None)
    return getattr(stljax, type(node).__name__.replace("Not", "Negation"))(*parts)


def by_stljax(formula, signals):
    with jax.disable_jit():
        return float(
            stljax_formula(formula).robustness(jax.numpy.column_stack(list(signals.values())))
        )


def future_differences(rng, peer, inclusive):
    formula = random_formula(rng, 3, inclusive=inclusive)
    signals = {key: np.array([rng.gauss(0, 1) for _ in range(SAMPLES)]) for key in "xy"}
    # Through rtamt's own text, so that the parser is compared too.
    text = rtamt_text(formula).replace("until", "until" if inclusive else "until_exclusive")
    ours = stlguide.check(text, signals, dt=1)
    assert ours.robustness == ours.robustness_upper
    return text, [abs(ours.robustness - peer(formula, signals))]


TRIALS = {
    "rtamt, future": partial(future_differences, peer=by_rtamt, inclusive=False),
    "rtamt, past": past_differences,
    "stljax": partial(future_differences, peer=by_stljax, inclusive=True),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", type=int, default=300, help="for each peer")
    count = parser.parse_args().formulas
    logging.disable(logging.WARNING)
    jax.config.update("jax_enable_x64", True)
    print("| peer | formulas | with until or since | disagreements | largest difference |")
    print("|---" * 5 + "|")
    failed = False
    for name, trial in TRIALS.items():
        rng, untils, differences = random.Random(0), 0, []
        for _ in range(count):
            text, found = trial(rng)
            differences.append(np.max(found))
            untils += "until" in text or "since" in text
            if not differences[-1] < 1e-9:
                print(f"{name} differs by {differences[-1]:g} on {text}", file=sys.stderr)
        wrong = sum(not difference < 1e-9 for difference in differences)
        print(f"| {name} | {count} | {untils} | {wrong} | {max(differences):.2g} |", flush=True)
        failed |= wrong > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
