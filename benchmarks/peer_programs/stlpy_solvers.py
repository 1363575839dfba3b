"""stlpy's solvers that need no licence, for the largest robustness: SciPy's, and SNOPT in Drake.

Each gets one try at each of a few settings, until the time is up.
"""

import sys
import time
from contextlib import suppress
from functools import cache

import numpy as np
from exchange import PROBLEM, report

with suppress(ImportError):
    import pydrake.solvers

    # stlpy imports from two modules that Drake has since merged into this one.
    for old in ("all", "branch_and_bound"):
        sys.modules[f"pydrake.solvers.{old}"] = pydrake.solvers

from stlpy import solvers
from stlpy.STL import LinearPredicate, STLTree
from stlpy.systems import LinearSystem

STEPS, START = PROBLEM["steps"], np.array(PROBLEM["start"])
A, B, LOW, HIGH = (np.array(PROBLEM[key]) for key in ("A", "B", "low", "high"))
N, M = B.shape
SYSTEM = LinearSystem(A, B, np.eye(N), np.zeros((N, M)))


@cache
def formula(index: int):
    kind, children, first, last = PROBLEM["nodes"][index]
    if kind == "predicate":
        *slope, offset = PROBLEM["half_planes"][children]
        return LinearPredicate(slope, -offset)
    parts, samples = list(map(formula, children)), list(range(first, last + 1))
    if kind == "until":  # stlpy's own leaves out the sample of the event
        ways = [
            STLTree([parts[0]] * (s + 1) + [parts[1]], "and", [*range(s + 1), s]) for s in samples
        ]
        return STLTree(ways, "or", [0] * len(ways))
    if kind in ("and", "or"):
        return STLTree(parts, kind, [0] * len(parts))
    return STLTree(parts * len(samples), "and" if kind == "always" else "or", samples)


class WithinLimits(solvers.ScipyGradientSolver):
    """This solver takes no limits, so they become a clip and a penalty. Its best plan is kept."""

    best = np.inf

    def forward_rollout(self, u):
        states = [START]
        for column in u.T[:-1].clip(LOW[N:], HIGH[N:]):
            states.append(A @ states[-1] + B @ column)
        return (np.array(states).T,) * 2

    def cost(self, flat):
        inputs = flat.reshape(M, -1)
        states = self.forward_rollout(inputs)[0]
        excess = abs(states.T - states.T.clip(LOW[:N], HIGH[:N])).sum()
        value = 10 * excess - float(np.ravel(self.spec.robustness(states, 0))[0])
        if value < min(0, self.best - 1e-3):
            self.best = value
            report(seconds=time.perf_counter() - started, inputs=inputs.T[:-1].tolist())
        return value


task, started = formula(len(PROBLEM["nodes"]) - 1), time.perf_counter()
if PROBLEM["solver"] == "SciPy":
    for method in ("slsqp", "powell"):
        WithinLimits(task, SYSTEM, START, STEPS, method, verbose=False).Solve()
elif solvers.DRAKE_ENABLED:
    for sharpness in (2.0, 5.0, 1.0, 10.0):
        solver = solvers.DrakeSmoothSolver(task, SYSTEM, START, STEPS, sharpness, verbose=False)
        solver.AddStateBounds(LOW[:N].clip(-100), HIGH[:N].clip(None, 100))
        solver.AddControlBounds(LOW[N:].clip(-100), HIGH[N:].clip(None, 100))
        if (inputs := solver.Solve()[1]) is not None:
            report(seconds=time.perf_counter() - started, inputs=inputs.T[:-1].tolist())
else:
    sys.exit("Drake is not installed")
report(finished=time.perf_counter() - started, proven=False)
