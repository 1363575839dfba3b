"""A compact big-M program: the largest robustness on HiGHS, or the least quadratic cost on SCIP.

Only a choice costs a binary: a whole box at one sample shares one, conjunctions cost none, and
each M is the least that the reachable states allow.
"""

import time
from functools import cache

import numpy as np
from exchange import PROBLEM, report

STEPS, NODES = PROBLEM["steps"], PROBLEM["nodes"]
A, B, LINES = (np.array(PROBLEM[key]) for key in ("A", "B", "half_planes"))
N, M = B.shape
FAR, MOST_ROBUSTNESS = 100.0, 1.0  # for a signal with no limit; no target is wider than 2
LOW, HIGH = np.clip(PROBLEM["low"], -FAR, FAR), np.clip(PROBLEM["high"], -FAR, FAR)


def reachable() -> list[tuple[np.ndarray, np.ndarray]]:
    boxes, step = [(np.array(PROBLEM["start"]),) * 2], np.c_[A, B]
    for _ in range(STEPS):
        low, high = np.r_[boxes[-1][0], LOW[N:]], np.r_[boxes[-1][1], HIGH[N:]]
        middle, half = step @ (low + high) / 2, abs(step) @ (high - low) / 2
        boxes.append((np.maximum(middle - half, LOW[:N]), np.minimum(middle + half, HIGH[:N])))
    return boxes


def build(variable, binary, add, level, top):
    """States and inputs, constrained so that robustness reaches `level`, which is at most `top`."""
    boxes = reachable()
    states = [[variable(*bounds) for bounds in zip(*box, strict=True)] for box in boxes]
    inputs = [[variable(LOW[N + j], HIGH[N + j]) for j in range(M)] for _ in range(STEPS)]

    def dot(weights, variables):
        return sum(float(w) * v for w, v in zip(weights, variables, strict=True) if w)

    for k in range(STEPS):
        for i in range(N):
            add(states[k + 1][i] == dot(np.r_[A[i], B[i]], states[k] + inputs[k]))

    def options(index, k):
        kind, children, first, last = NODES[index]
        if kind == "or":
            return [option for child in children for option in options(child, k)]
        if kind == "eventually":
            samples = range(k + first, min(k + last, STEPS) + 1)
            return [option for s in samples for option in options(children[0], s)]
        return [(index, k)]

    @cache
    def chosen(index, k):
        require(index, k, switch := binary())
        return switch

    def require(index, k, on):
        kind, children, first, last = NODES[index]
        samples = range(k + first, min(k + last, STEPS) + 1)
        if kind == "predicate":
            *slope, offset = LINES[children]
            least = np.minimum(slope * boxes[k][0], slope * boxes[k][1]).sum() + offset
            if least < top - 1e-6:  # HiGHS refuses a coefficient that is only rounding
                add(
                    dot(slope, states[k]) + float(offset) - level + float(top - least) * (1 - on)
                    >= 0
                )
        elif kind in ("and", "always"):
            for child in children:
                for s in samples if kind == "always" else [k]:
                    require(child, s, on)
        elif kind == "until":
            events = {s: binary() for s in samples}
            add(sum(events.values()) == on)
            for s in range(k, samples.stop):
                require(children[0], s, sum(event for at, event in events.items() if at >= s))
            for s, event in events.items():
                require(children[1], s, event)
        else:
            add(sum(chosen(*option) for option in options(index, k)) >= on)

    require(len(NODES) - 1, 0, 1)
    return states, inputs


def on_highs() -> None:
    import highspy

    model = highspy.Highs()
    model.silent()
    model.setOptionValue("time_limit", float(PROBLEM["limit"]))
    level = model.addVariable(0, MOST_ROBUSTNESS)
    _, inputs = build(model.addVariable, model.addBinary, model.addConstr, level, MOST_ROBUSTNESS)
    columns, plans = [[u.index for u in row] for row in inputs], []

    def keep(values):
        plans.append((time.perf_counter() - started, np.array(values)[columns].tolist()))

    model.cbMipImprovingSolution.subscribe(lambda event: keep(event.data_out.mip_solution))
    started = time.perf_counter()
    model.maximize(level)
    finish(plans, time.perf_counter() - started, model.getModelStatus().name == "kOptimal")


def on_scip() -> None:
    import pyscipopt

    model, plans = pyscipopt.Model(), []
    model.hideOutput()
    model.setParams({"nlp/disable": True, "limits/time": PROBLEM["limit"], "limits/gap": 1e-4})
    level = PROBLEM["margin"]
    states, inputs = build(
        lambda low, high: model.addVar(lb=low, ub=high),
        lambda: model.addVar(vtype="B"),
        model.addCons,
        level,
        level,
    )
    # Each square has its own bound from above, which SCIP approximates better than one sum.
    stages = [(x + u, PROBLEM["running"]) for x, u in zip(states, inputs, strict=False)]
    for variables, weights in [*stages, (states[-1], PROBLEM["final"])]:
        for value, weight in zip(variables, weights, strict=False):
            if weight:
                model.addCons(value * value <= model.addVar(obj=weight))

    def keep(model, _):
        best = model.getBestSol()
        plan = [[model.getSolVal(best, u) for u in row] for row in inputs]
        plans.append((time.perf_counter() - started, plan))

    model.attachEventHandlerCallback(keep, [pyscipopt.SCIP_EVENTTYPE.BESTSOLFOUND])
    started = time.perf_counter()
    model.optimize()
    finish(plans, time.perf_counter() - started, model.getStatus() in ("optimal", "gaplimit"))


def finish(plans, seconds: float, proven: bool) -> None:
    for found, inputs in plans:
        report(seconds=found, inputs=inputs)
    report(finished=seconds, proven=proven)


on_scip() if "running" in PROBLEM else on_highs()
