"""`Dynamics` from equations: a differential equation, a map, or either when it is linear."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from stlguide.expr.calculus import at_origin, gradients, hessian
from stlguide.expr.intervals import bounds
from stlguide.expr.kernel import Machine
from stlguide.expr.operators import ONE, OPERATORS, ZERO, fold, plus, times
from stlguide.expr.tables import stretch
from stlguide.expr.tape import Tape, lower
from stlguide.expr.tree import TIME, Expr, apply, names, nodes, rebuild, signal
from stlguide.models.dynamics import Path
from stlguide.models.kernel import Integrator, dense, run_affine

# Of an integrator: the error allowed, as a share of how far a state moves; the shortest explicit
# step; and the attempts after which a point counts as impossible to integrate.
_ACCURATE = 3e-8, 0.0, 20_000  # far inside the millionth of a state's range that a plan may be off
_ROUGH = 1e-3, 1 / 32, 200  # enough to compare routes, and quick even where an iterate is wild
_ARITHMETIC = ("+", "-", "*", "/", "neg")
_CALM = 2.0  # `exp` and `tanh` hide no narrow peak while their operand varies by less than this


class Equations:
    """What flows and maps share: the right-hand side's slopes and curvature."""

    def __init__(self, signals: tuple[str, ...], equations: Sequence[Expr], dt: float) -> None:
        self.dt, self._signals, self._equations = dt, signals, lower(equations)
        self._n, self._slopes = len(equations), gradients(equations, signals[:-1])
        self._entries = [(i, j) for i, row in enumerate(self._slopes) for j in row]
        self.linear = all(s.op == "number" for row in self._slopes for s in row.values())
        self.pattern = np.zeros((self._n, len(signals) - 1), bool)
        self.pattern[tuple(np.array(self._entries, int).reshape(-1, 2).T)] = True
        self.operations = float(len(nodes(self._equations)) + len(self._entries))

    @cached_property
    def _curvature(self) -> tuple[np.ndarray, Tape]:
        multipliers = [f"#multiplier {i}" for i in range(self._n)]
        total = reduce(plus, map(times, map(signal, multipliers), self._equations), ZERO)
        found = {} if self.linear else hessian(total, self._signals[:-1], round_norms=True)
        tape = Tape([*self._signals, *multipliers], list(found.values()))
        return np.array(list(found), int).reshape(-1, 2).T, tape

    @property
    def pairs(self) -> np.ndarray:
        return self._curvature[0]

    def curvature(self, points: np.ndarray, times: Any, multipliers: np.ndarray) -> np.ndarray:
        columns = *_columns(points), times, *_columns(multipliers)
        return self._curvature[1].stacked(*columns)

    def jacobian(self) -> np.ndarray:
        """Of the right-hand side, if it is linear."""
        matrix = np.zeros(self.pattern.shape)
        for i, j in self._entries:
            matrix[i, j] = self._slopes[i][j].value
        return matrix


class Map(Equations):
    """`repeats` steps of x' = f(x, u, t), which take `dt` in all."""

    def __init__(
        self, signals: tuple[str, ...], equations: Sequence[Expr], dt: float, repeats: int
    ) -> None:
        super().__init__(signals, equations, dt)
        self._repeats, self._direct = repeats, self.pattern
        self.pattern = _closure(self.pattern) if repeats > 1 else self.pattern
        self.operations *= repeats
        self._values = Tape(signals, self._equations).machine()

    @cached_property
    def _with_slopes(self) -> Machine:
        slopes = [self._slopes[i][j] for i, j in zip(*np.nonzero(self._direct), strict=True)]
        return Tape(self._signals, [*self._equations, *slopes]).machine()

    @cached_property
    def _constant(self) -> np.ndarray:
        held = np.eye(self.pattern.shape[1])
        held[: self._n] = self.jacobian()
        return np.linalg.matrix_power(held, self._repeats)[: self._n]

    def step(self, points: np.ndarray, times: Any) -> np.ndarray:
        rows = _rows(points, times)
        for _ in range(self._repeats):
            rows[:, : self._n] = self._values(rows)
            rows[:, -1] += self.dt / self._repeats
        return rows[:, : self._n].reshape(*points.shape[:-1], -1)

    def linearise(self, points: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.linear:
            return self.step(points, times), self._constant
        rows, n = _rows(points, times), self._n
        for repeat in range(self._repeats):
            values = self._with_slopes(rows)
            rows[:, :n], own = values[:, :n], dense(values[:, n:], self._direct)
            rows[:, -1] += self.dt / self._repeats
            if not repeat:
                jacobian = own
            else:
                jacobian = own[..., :n] @ jacobian
                jacobian[..., n:] += own[..., n:]
        batch = points.shape[:-1]
        return rows[:, :n].reshape(*batch, n), jacobian.reshape(*batch, n, -1)

    def curvature(self, points: np.ndarray, times: Any, multipliers: np.ndarray) -> np.ndarray:
        return super().curvature(points, times, self._repeats * multipliers)

    def path(self, points: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, Path]:
        raise AssertionError("nothing lies between the samples of a map")


class Flow(Equations):
    """dx/dt = f(x, u, t) over `dt`, integrated to a tolerance: a wide one if `rough`.

    The Jacobian is the solution of the variational equations, which the same stages carry along.
    """

    def __init__(
        self, signals: tuple[str, ...], equations: Sequence[Expr], dt: float, rough: bool
    ) -> None:
        super().__init__(signals, _defined_everywhere(equations), dt)
        self._watched = [] if rough else [*_watched(equations).items()]
        self._watched += [] if rough else [(operand, -1.0) for operand in radicands(equations)]
        self.pattern = _closure(self.pattern | np.eye(*self.pattern.shape, dtype=bool))
        self._rough, self._identity = rough, np.eye(*self.pattern.shape)[self.pattern]

    def step(self, points: np.ndarray, times: Any) -> np.ndarray:
        rows = _rows(points, times)
        return self._plain(rows[:, :-1], rows[:, -1], _NONE, 0)[0].reshape(*points.shape[:-1], -1)

    def run(self, start: Sequence[float], inputs: np.ndarray) -> np.ndarray:
        """The states under `inputs` (N, m), with no call of Python's for each step."""
        rows = np.zeros((len(inputs) + 1, len(self._signals)))
        rows[0, : self._n], rows[:-1, self._n : -1] = start, inputs
        rows[:, -1] = self.dt * np.arange(len(rows))
        self._run(rows)
        return rows[:, : self._n]

    def _run(self, rows: np.ndarray) -> None:
        self._plain.run(rows)

    def linearise(self, points: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        rows, n, batch = _rows(points, times), self._n, points.shape[:-1]
        values = self._variational(rows[:, :-1], rows[:, -1], self._identity, 0)[0]
        self.operations = self._variational.operations / max(len(rows), 1)
        jacobian = dense(values[:, n:], self.pattern)
        return values[:, :n].reshape(*batch, n), jacobian.reshape(*batch, n, -1)

    def curvature(self, points: np.ndarray, times: Any, multipliers: np.ndarray) -> np.ndarray:
        """To first order in how long a change of each rate lasts: the step, or a lag's own time."""
        decay = self._decay.stacked(*_columns(points), times)
        lasting = self.dt / (1 + self.dt * np.fmax(-decay.transpose(*range(1, decay.ndim), 0), 0))
        return super().curvature(points, times, lasting * multipliers)

    def path(self, points: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, Path]:
        after, spans, controls, count = self._plain(points, times, _NONE, 2 * len(points))
        if count > len(spans):
            after, spans, controls, _ = self._plain(points, times, _NONE, count)
        controls = np.ascontiguousarray(controls.transpose(1, 2, 0))
        return after, Path(spans[:, 0].astype(int), spans[:, 1], spans[:, 2], controls)

    @cached_property
    def _decay(self) -> Tape:
        return Tape(self._signals, [row.get(i, ZERO) for i, row in enumerate(self._slopes)])

    @cached_property
    def _terms(self) -> Tape:
        return Tape(self._signals, [] if self._rough else _term_sizes(self._equations))

    @cached_property
    def _plain(self) -> Integrator:
        return self._integrator(np.zeros_like(self.pattern))

    @cached_property
    def _variational(self) -> Integrator:
        return self._integrator(self.pattern)

    def _integrator(self, carried: np.ndarray) -> Integrator:
        """For the states, and the `carried` entries of their Jacobian."""
        n, signals = self._n, self._signals
        carried_at = [(int(i), int(c)) for i, c in zip(*np.nonzero(carried), strict=True)]
        values = {entry: signal(f"#slope {entry}") for entry in carried_at}

        def rate(i: int, c: int) -> Expr:
            parts = (
                times(slope, values.get((j, c), ZERO) if j < n else ONE if j == c else ZERO)
                for j, slope in self._slopes[i].items()
            )
            return reduce(plus, parts, ZERO)

        watched = [quantity for quantity, _ in self._watched]
        arguments = [*signals[:n], *(value.name for value in values.values()), *signals[n:]]
        field = Tape(arguments, [*self._equations, *(rate(*e) for e in values), *watched])
        entries = [(i, j) for i, j in self._entries if j < n]
        slopes = Tape(signals, [*self._equations, *(self._slopes[i][j] for i, j in entries)])
        places = np.full(carried.shape, -1, np.intc)
        places[carried] = n + np.arange(len(values))
        return Integrator(
            field.machine(),
            slopes.machine(),
            self._terms.machine(),
            np.array(entries, np.intc).reshape(-1, 2),
            places.T[carried.any(0)].copy(),
            np.array([calm for _, calm in self._watched], float),
            self.dt,
            *(_ROUGH if self._rough else _ACCURATE),
        )


class LinearFlow(Flow):
    """dx/dt = A x + B u + c. The matrix exponential is its exact step, however stiff it is."""

    @cached_property
    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The Jacobian of the step, and its value at zero."""
        from scipy.linalg import expm, matrix_balance

        n, width = self.pattern.shape
        generator = np.zeros((width + 1, width + 1))
        generator[:n, :-1] = self.jacobian()
        generator[:n, -1] = [at_origin(rate, self._signals).value for rate in self._equations]
        if not np.isfinite(generator).all():
            return np.full((n, width), np.nan), np.zeros(n)
        # Balanced, so that states of very different units keep their own precision.
        _, (scale, _) = matrix_balance(generator[:n, :n], permute=False, separate=True)
        pushes = abs(generator[:n, n:] / scale[:, None]).max(0) * self.dt
        scale = np.r_[scale, 2.0 ** -np.frexp(pushes)[1]]
        ratios = scale / scale[:, None]
        with np.errstate(all="ignore"):
            whole = expm(self.dt * generator * ratios) / ratios
        return whole[:n, :-1] * self.pattern, whole[:n, -1]

    @np.errstate(all="ignore")
    def step(self, points: np.ndarray, times: Any) -> np.ndarray:
        jacobian, offset = self.affine
        return points @ jacobian.T + offset

    def _run(self, rows: np.ndarray) -> None:
        run_affine(rows, *self.affine)

    def linearise(self, points: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.step(points, times), self.affine[0]


def flow(signals: tuple[str, ...], equations: Sequence[Expr], dt: float, rough: bool) -> Flow:
    slopes = (slope for row in gradients(equations, signals[:-1]) for slope in row.values())
    plain = all(not node.args or node.op in _ARITHMETIC for node in nodes(lower(equations)))
    if plain and TIME not in names(*equations) and all(s.op == "number" for s in slopes):
        return LinearFlow(signals, equations, dt, False)
    general = Flow(signals, equations, dt, rough)
    general.linear = False  # its Jacobians come point by point
    return general


_NONE = np.empty(0)


def _columns(values: np.ndarray) -> np.ndarray:
    """With the last axis first. `np.moveaxis` takes as long as a small tape does."""
    return values.transpose(-1, *range(values.ndim - 1))


def _rows(points: np.ndarray, times: Any) -> np.ndarray:
    """A new array (P, n + m + 1), with the time last."""
    rows = np.empty((*points.shape[:-1], points.shape[-1] + 1))
    rows[..., :-1], rows[..., -1] = points, times
    return rows.reshape(-1, rows.shape[-1])


def _closure(direct: np.ndarray) -> np.ndarray:
    """What each state depends on through any chain of other states."""
    reached, n = direct, len(direct)
    while (more := reached | (reached[:, :n].astype("f4") @ reached > 0)).sum() > reached.sum():
        reached = more
    return reached


def _watched(equations: Sequence[Expr]) -> dict[Expr, float]:
    """What could switch, or peak, and be back between two stages of an integrator, unseen."""
    watched = {}
    for node in nodes(lower(equations)):
        if node.op in ("where", "abs"):
            watched[node.args[0]] = 0.0
        elif node.op in ("min", "max"):
            watched[node.args[0] - node.args[1]] = 0.0
        elif node.op == "floor":
            watched[apply("sin", np.pi * node.args[0])] = 0.0
        elif node.op in ("interp", "lookup"):
            watched[stretch(*node.args[:2])] = 0.0
        elif node.op in ("exp", "tanh"):
            watched.setdefault(node.args[0], _CALM)
    return watched


def radicands(equations: Sequence[Expr]) -> list[Expr]:
    """The operands of roots that could be negative, where the equations have no value."""
    operands = (node.args[0] for node in nodes(lower(equations)) if _is_root(node))
    return [operand for operand in dict.fromkeys(operands) if bounds(operand, {})[0] < 0]


def _is_root(node: Expr) -> bool:
    return node.op == "sqrt" or (node.op == "^" and node.args[1].value > 0 < node.args[1].value % 1)


def _term_sizes(equations: Sequence[Expr]) -> list[Expr]:
    """Running error bounds: each equation's rounding is at most this many unit roundoffs."""
    sizes: dict[Expr, Expr] = {}
    for node in nodes(equations):
        sizes[node] = ZERO if node.op in ("number", "table") else fold("abs", (node,))
        partials = OPERATORS[node.op].partials(node, *node.args) if node.args else ()
        for operand, partial in zip(node.args, partials, strict=True):
            sizes[node] = plus(sizes[node], times(fold("abs", (partial,)), sizes[operand]))
    return [sizes[equation] for equation in equations]


def _defined_everywhere(equations: Sequence[Expr]) -> tuple[Expr, ...]:
    """With roots of negative numbers taken as zero: stages and a search's iterates stray there."""
    doubtful = set(radicands(equations))

    def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if _is_root(node) and node.args[0] in doubtful:
            least = 0 if node.op == "sqrt" else 1e-100  # a power has no slope at zero
            args = apply("max", least, args[0]), *args[1:]
        return Expr(node.op, args) if args else node

    return rebuild(lower(equations), build)
