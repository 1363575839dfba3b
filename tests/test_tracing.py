import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve

import stlguide
from stlguide import InputError
from stlguide.expr.tape import Tape
from stlguide.models.tracing.primitives import ELEMENTWISE
from stlguide.stl.predicates import margin_of

RNG = np.random.default_rng(0)
A, W1, W2 = RNG.normal(size=(3, 3)), RNG.normal(size=(16, 3)), RNG.normal(size=(3, 16))
KNOTS = np.array([-1, 0, 0.5])


@jax.jit
def hypot(a, b):
    return a * b


@jax.jit
def _interp(a, b, c):
    return a + b * c


def mass(x):
    return jnp.outer(jnp.sin(x), jnp.sin(x)) + jnp.diag(1 + x**2)


def lagrangian_pendulum(x):
    def lagrangian(angle, spin):
        return 0.5 * (2 + jnp.cos(angle)) * spin**2 + 9.81 * jnp.cos(angle)

    momentum = jax.grad(lagrangian, 1)
    force = jax.grad(lagrangian)(x[0], x[1]) - jax.grad(momentum)(x[0], x[1]) * x[1]
    return force / jax.grad(momentum, 1)(x[0], x[1])


FUNCTIONS = {
    "arithmetic": lambda x: (x**3 - 0.1 * x / (2 + x**2) + 2.0**x, x**-2, x % 0.7, x // 0.3),
    "rounding": lambda x: (jnp.round(x), jnp.ceil(x), jnp.sign(x), (3 * x).astype(int)),
    "trigonometry": lambda x: (
        jnp.arctan2(x[0], x[1]),
        *(f(x) for f in (jnp.tan, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.cbrt)),
        *(f(jnp.tanh(x)) for f in (jnp.arcsin, jnp.arccos, jnp.arctanh, jnp.log1p, jnp.expm1)),
    ),
    "products": lambda x: (A @ x, x @ A, jnp.cross(x, A[0]), jnp.einsum("i,ij,j", x, A, x)),
    "batched": lambda x: jax.vmap(jnp.dot)(mass(x), A * x),
    "norms": lambda x: (jnp.linalg.norm(x), jnp.linalg.norm(x, 1), jnp.hypot(x[0], x[1])),
    "reductions": lambda x: (x.max(), x.prod(), mass(x).mean(0), x.cumsum(), x.argmin(), x.std()),
    "choices": lambda x: (jnp.where((x > 0) & ~(x >= 1), x, -2 * x), jnp.clip(x, -0.5, 0.5)),
    "indexing": lambda x: (x[::-1], x[jnp.array([2, 0])], mass(x)[1:, :2].T, jnp.roll(x, 1)),
    "stacking": lambda x: (jnp.stack([x, x]), jnp.pad(x, 1), jnp.tile(x, 2), jnp.split(x, 3)),
    "updates": lambda x: x.at[1].set(2.0).at[jnp.array([0, 0, 7])].add(x).at[1:].mul(x[0]),
    "table": lambda x: jnp.asarray(A)[jnp.floor(abs(x[0])).astype(int), 1],
    "interp": lambda x: jnp.interp(x, np.array([-1, 0, 0.5]), A[0]),
    "solve": lambda x: (jnp.linalg.solve(mass(x), x), jnp.linalg.solve(A * x, x)),
    "inverse": lambda x: (jnp.linalg.inv(mass(x)), jnp.linalg.det(mass(x))),
    "cholesky": lambda x: cho_solve(cho_factor(mass(x)), x),
    "network": lambda x: W2 @ (jax.nn.relu(W1 @ x) + jax.nn.softplus(W1 @ x)) + jax.nn.silu(x),
    "activations": lambda x: (jax.nn.gelu(x), jax.nn.elu(x), jax.nn.softmax(x)),
    "nested": lambda x: jax.jit(jax.checkpoint(lambda y: jnp.sin(y) * x))(2 * x),
    "scan": lambda x: lax.scan(lambda c, a: (c * a + 1, c), x[0], x, reverse=True),
    "loops": lambda x: (
        lax.fori_loop(0, 3, lambda i, c: c + x[i] * c, x),
        lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, jnp.sin(c[1])), (0, x)),
    ),
    "branches": lambda x: (
        lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
        lax.switch(x.argmax(), [jnp.sin, jnp.cos, jnp.exp], x),
    ),
    "derivatives": lagrangian_pendulum,
    "constant work": lambda x: jax.scipy.linalg.expm(0.1 * A) @ x + jnp.sort(A[0]),
    "interp beyond the ends": lambda x: [
        jnp.interp(at, KNOTS, A[0], **options)
        for at in (x, x[0])
        for options in (
            {"left": "extrapolate", "right": "extrapolate"},
            {"right": "extrapolate"},
            {"left": 7.0},
            {"left": 7.0, "right": x[1]},
            {"period": 2.0},
        )
    ],
    "interp on odd knots": lambda x: (
        jnp.interp(x[0], KNOTS * x[1], A[0]),
        jnp.interp(x, np.array([0.0, 0, 1]), x),
        jax.vmap(lambda at: jnp.interp(at, KNOTS, A[0]))(x),
        jax.grad(jnp.interp)(x[0], KNOTS, A[0]),
    ),
    "computed indices": lambda x: (
        jnp.asarray(A)[(3 * x).astype(int)],
        jnp.take(A, (3 * x).astype(int), axis=1, fill_value=9),
    ),
    "apply": lambda x: (x.at[1].apply(jnp.sin), x.at[np.array([0, 0, 2])].apply(jnp.exp)),
    "namesakes": lambda x: (hypot(x[0], x[1]), _interp(x, x, x), hypot(x[0], x)),
    "derivative of hypot": lambda x: jax.grad(jnp.hypot, (0, 1))(x[0], x[1]),
    "NaN guards": lambda x: [
        (jnp.where(guard(y), 5, y), jnp.where(y < 1, 2, 3), jnp.where(y > y[0], 2, 3), y >= y[0])
        for y in (jnp.sqrt(x), jnp.log(x), jnp.sin(x) / x, 1 / jnp.floor(x))
        for guard in (jnp.isnan, jnp.isinf, lambda y: ~jnp.isfinite(y), lambda y: y != y)
    ],
    "NaN replaced": lambda x: [
        (jnp.nan_to_num(y, nan=4), jnp.nansum(y), jnp.nanmax(y), jnp.fmin(y, 1), y.argmax())
        for y in (jnp.sqrt(x), 1 / jnp.floor(x), jnp.sign(jnp.log(x)))
    ],
    "NaN through a table": lambda x: jnp.nan_to_num(jnp.interp(jnp.sqrt(x), KNOTS, A[0])),
    "masks of infinity": lambda x: (
        jnp.where(x > 0, x, -jnp.inf).argmax(),
        jax.nn.logsumexp(jnp.where(x > 0, x, -jnp.inf)),
    ),
    "narrow integers": lambda x: [
        (y, y * y, y - y[0], -y, y.cumsum(dtype=kind), (300 * x).astype(int).astype(kind))
        for kind in (jnp.int8, jnp.uint8, jnp.int16)
        for y in [(300 * x).astype(kind)]
    ],
    "saturating casts": lambda x: ((1e10 * x).astype(jnp.int32), jnp.sqrt(9 * x).astype(int)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_expressions_agree_with_jax_to_float64_rounding(name):
    def flat(x):
        return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(FUNCTIONS[name](x))])

    points = np.random.default_rng(1).normal(size=(20, 3))
    if "NaN" in name:
        points[0] = 0
    with jax.enable_x64(True):
        expected = np.asarray(jax.jit(jax.vmap(flat))(points))
    outputs = [f"out{i}" for i in range(expected.shape[1])]
    system = stlguide.dynamics(lambda _, u: flat(u), outputs, ["a", "b", "c"])
    assert not jax.config.jax_enable_x64
    found = Tape("abc", system.equations).stacked(*points.T).T
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def test_a_traced_system_equals_the_ready_made_one():
    def rates(x, u, t):
        return u[0] * jnp.cos(x[2]), u[0] * jnp.sin(x[2]), u[1]

    traced = stlguide.dynamics(rates, ["x", "y", "heading"], ["v", "w"], limits=["abs(v) <= 2"])
    assert traced == stlguide.unicycle(max_speed=2)


def test_ready_made_systems_saturate():
    system = stlguide.double_integrator(3, max_acceleration=5, max_speed=1, limits="z >= 0")
    assert system.states == ("x", "y", "z", "vx", "vy", "vz")
    assert system.saturation(np.array([4.5, 0.0, 3.375])) == pytest.approx([4, 0, 3])
    assert len(system.saturation.others) == 2
    assert stlguide.single_integrator(1, max_speed=2).saturation.high == (2,)


def test_a_predicate_keeps_its_name_and_its_margin():
    def goal(x, y):
        return (jnp.hypot(x, y) <= 6) & ~((x > 5) | (y > 4.5))

    by_truth = stlguide.predicate(goal)
    by_margin = stlguide.predicate(lambda p: 6 - jnp.linalg.norm(p), ["x", "y"])
    assert str(by_truth) == "goal"
    assert Tape("xy", [margin_of(by_truth), margin_of(by_margin)]).floats(3.0, 4.0) == [0.5, 1]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: jax.scipy.special.gammaln(x), "'lgamma' is not supported.*plant="),
        (lambda x: lax.while_loop(lambda c: c < 1, jnp.exp, x), "'while' is not supported"),
        (lambda x: x if x > 0 else -x, "cannot trace.*plant="),
        (lambda x: math.sin(x), "cannot trace"),
        (lambda x: (x * jnp.ones((2000, 2000))).sum(), "operations.*plant="),
        (lambda x: x.astype(jnp.float16), "'float16' is not supported"),
        (lambda x: x * jnp.abs(np.array([3 + 4j]))[0], "'complex128' is not supported"),
        (lambda x: x + jax.random.normal(jax.random.key(0)), "is not supported"),
        (lambda x: x.astype(int) & 5, "'and' is not supported"),
        (lambda x: (x, x), "one number, not 2"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        stlguide.expression(function)


def test_a_predicate_on_what_may_be_nan_keeps_its_margin():
    formula = stlguide.predicate(lambda x, y: (jnp.sqrt(x) < 5) & ~(1 / x >= 8 / y))
    assert Tape("xy", [margin_of(formula)]).floats(4.0, 1.0) == [3]
    with pytest.raises(InputError, match="NaN or infinity has no margin"):
        stlguide.predicate(lambda x: jnp.isnan(jnp.sqrt(x)) | (x > 1))


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: stlguide.tanh(x) * (1 + 1e-6),
        lambda x: stlguide.tanh(abs(x)),
        lambda x: stlguide.tanh(x) + stlguide.maximum(x - 2000, 0),
        lambda x: stlguide.tanh(x) * stlguide.minimum(abs(x) * 500, 1),
        lambda x: stlguide.tanh(stlguide.sqrt(x) ** 2),
    ],
    ids=["slightly", "below zero", "far out", "near zero", "undefined"],
)
def test_a_wrong_translation_is_refused(monkeypatch, wrong):
    monkeypatch.setitem(ELEMENTWISE, "tanh", wrong)
    with pytest.raises(InputError, match=r"faithfully: at x = \S+ it gives .* translation gives"):
        stlguide.expression(lambda x: jnp.tanh(x))


HILBERT = 1 / (1 + np.add.outer(np.arange(9), np.arange(9)))
SINGLE = A.astype(np.float32)
DELICATE = {
    "ties": lambda x: (
        jnp.sign(x / 7 * 7 - x),
        jnp.floor(x * 0.1 * 30 / x),
        0.1 * (3 * x) == 0.3 * x,
    ),
    "cancellation": lambda x: ((1 + x) ** 2 - 1 - 2 * x, jnp.expm1(x**9), jnp.log1p(x**10)),
    "tails": lambda x: (jnp.log(jax.nn.sigmoid(x)), jax.nn.softplus(x), jnp.exp(-(x**2)) > 0),
    "overflow": lambda x: (jnp.log(jnp.exp(x)), jnp.exp(x) / jnp.exp(x - 1), 1 / jnp.cosh(x)),
    "domains": lambda x: (jnp.sqrt(x), jnp.arccos(x), jnp.arccosh(x), x**0.3, 0 * jnp.log(x)),
    "float32 constants": lambda x: (jnp.sin(SINGLE) @ x, (jnp.asarray(SINGLE) * 3 / 3 - A) * x),
    "float32 arithmetic": lambda x: jnp.tanh(jnp.exp(SINGLE @ x.astype(jnp.float32)) - 1),
    "float32 table": lambda x: jnp.interp(x, KNOTS.astype(np.float32) / 3, SINGLE[0]),
    "large angles": lambda x: (jnp.sin(x**5 / 3), x**5 % 0.1),
    "ill conditioning": lambda x: jnp.linalg.solve(HILBERT * x[0], jnp.tile(x, 3)),
    "constant cancellation": lambda x: (
        (jnp.linalg.inv(HILBERT) @ HILBERT)[0, 1:4] * x,
        jnp.linalg.solve(HILBERT, jnp.tile(x, 3)),
        (jnp.sum(W1 - W1.mean()) + jnp.expm1(1e-15)) * x,
    ),
    "a singular matrix": lambda x: jnp.linalg.solve(jnp.outer(x, x), x),
    "chaos": lambda x: lax.fori_loop(0, 99, lambda _, y: 3.9 * y - 3.9 * y**2, jnp.sin(x) ** 2),
}


@pytest.mark.parametrize("name", DELICATE)
def test_rounding_is_no_ground_for_refusal(name):
    count = sum(part.size for part in jax.tree.leaves(jax.eval_shape(DELICATE[name], np.ones(3))))
    outputs = [f"out{i}" for i in range(count)]
    system = stlguide.dynamics(lambda _, u: DELICATE[name](u), outputs, ["a", "b", "c"])
    assert len(system.equations) == count


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("called_before", [False, True])
def test_tracing_leaves_a_function_with_a_numpy_constant_usable(compiled, called_before):
    weights = np.array([0.1, 0.2])
    function = (jax.jit if compiled else lambda f: f)(lambda x: jnp.sum(x * weights))
    if called_before:
        jax.jit(function)(1.0)
    traced = stlguide.expression(function, "x")
    assert Tape("x", [traced]).floats(1.0) == [0.1 + 0.2]
    with pytest.raises(InputError) as kept:
        stlguide.expression(lambda x: jax.scipy.special.gammaln(function(x)))
    for call in (function, jax.jit(function), jax.grad(function)):
        assert call(jnp.float32(1)) == pytest.approx(0.3)
    assert "lgamma" in str(kept.value)
