import math
import random
from importlib.resources import files

import jax
import jax.numpy as jnp
import naive
import numpy as np
import pytest
from scipy.special import logsumexp

from stlguide import InputError, load, smooth_robustness
from stlguide.stl.robustness import evaluate


@pytest.mark.parametrize("even", [True, False])
def test_tends_to_the_exact_value(even):
    rng = random.Random(even)
    for _ in range(150):
        formula = naive.random_formula(rng)
        signals, times = naive.random_trace(rng, 14, even)
        exact = evaluate(formula, signals, times).lower
        assert smooth_robustness(formula, signals, time=times, sharpness=math.inf) == exact
        sharp = smooth_robustness(formula, signals, time=times, sharpness=1e4)
        assert sharp == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_is_the_log_sum_exp_of_each_window(jitter):
    x, times = np.random.default_rng(0).normal(size=40), np.arange(40.0)
    times[-1] += jitter
    inner = [-logsumexp(-3 * x[k + 2 : k + 13]) for k in range(21)]
    found = smooth_robustness("F[0,20] G[2,12] x > 0", {"x": x}, time=times, sharpness=3)
    assert found == pytest.approx(logsumexp(inner) / 3)


def test_gradient_under_vmap_and_jit_matches_differences():
    # The windows run past the end, where the lower bound is -inf.
    task = "F[0,9] G[0,2] x > 0 & x > -3 U[1,9] x > 1"
    x = np.random.default_rng(1).normal(size=(3, 7))

    def robustness(x):
        return smooth_robustness(task, {"x": x}, dt=1, sharpness=2)

    slopes = jax.jit(jax.vmap(jax.grad(robustness)))(x)
    nudges = 1e-6 * np.eye(7)
    differences = (robustness(x[:, None] + nudges) - robustness(x[:, None] - nudges)) / 2e-6
    np.testing.assert_allclose(slopes, differences, atol=1e-4)


def test_gradient_at_a_tie_a_zero_norm_and_for_a_parameter():
    def robustness(u, most):
        return smooth_robustness("G (norm(u, u) <= most & u <= most)", {"u": u, "most": most}, dt=1)

    by_u, by_most = jax.jit(jax.grad(robustness, (0, 1)))(jnp.zeros(4), 1.0)
    np.testing.assert_allclose(by_u, -1 / 8, rtol=1e-5)
    assert by_most == pytest.approx(1)


def test_memory_under_grad_is_far_from_quadratic():
    def memory(size):
        task = f"G[0,{size // 4}] (x > 0 U[0,{size // 2}] x > 1)"
        _, backward = jax.eval_shape(
            lambda x: jax.vjp(lambda x: smooth_robustness(task, {"x": x}, dt=1), x), jnp.zeros(size)
        )
        return sum(leaf.size for leaf in jax.tree.leaves(backward))

    assert memory(10_000) < 20 * memory(1_000)


def test_takes_a_problems_states():
    problem = load(files("stlguide") / "examples" / "paper-b.toml")
    states = np.linspace(problem.start, (1, 3.5), 501)
    exact = evaluate(problem.task, {"x": states[:, 0], "y": states[:, 1]}, problem.times).lower
    assert smooth_robustness(problem, states, sharpness=1e5) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("signals", "options", "message"),
    [
        ({"x": [1, 2]}, {}, "give dt="),
        ({"x": [1, 2]}, {"time": [1, 0]}, "increasing"),
        ({"xx": [1, 2]}, {"dt": 1}, "did you mean 'xx'"),
        ({"x": [1, 2], "y": [1, 2, 3]}, {"dt": 1}, "common last axis"),
        ({"x": [1, 2]}, {"dt": 1, "sharpness": 0}, "sharpness"),
    ],
)
def test_bad_input(signals, options, message):
    with pytest.raises(InputError, match=message):
        smooth_robustness("G x > 0", signals, **options)
