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
from stlguide.stl.predicates import margin_of

RNG = np.random.default_rng(0)
A, W1, W2 = RNG.normal(size=(3, 3)), RNG.normal(size=(16, 3)), RNG.normal(size=(3, 16))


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
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_expressions_agree_with_jax_to_float64_rounding(name):
    def flat(x):
        return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(FUNCTIONS[name](x))])

    points = np.random.default_rng(1).normal(size=(20, 3))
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
        (lambda x: (x, x), "one number, not 2"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        stlguide.expression(function)
