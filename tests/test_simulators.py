"""Systems that can only be simulated: step functions, and MuJoCo models with contact."""

import mujoco
import numpy as np
import pytest

import stlguide
from stlguide import InputError
from stlguide.evaluate.judge import follow

# A ram, and a sled that is out of its reach for any look-ahead from the start.
SLED = """<mujoco><option timestep="0.025" integrator="implicitfast"/><worldbody>
<geom name="post" size=".1" pos="0 2 0"/>
<body name="ram"><joint name="ram" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>
<body name="sled" pos="1.1 0 0"><joint type="slide" axis="1 0 0" damping="20"/>
 <geom size=".1" mass="1"/></body></worldbody>
<actuator><velocity joint="ram" kv="100" ctrlrange="-1 1"/></actuator></mujoco>"""


class Backlash:
    """A mass drags a load, once it has taken up the play between them."""

    calls = 0

    def __call__(self, x, u):
        self.calls += len(x)
        place = x[:, 0] + 0.1 * x[:, 1]
        return np.c_[place, x[:, 1] + 0.1 * u[:, 0], x[:, 2].clip(place - 0.3, place + 0.3)]


def dragging(step, **changes):
    system = stlguide.simulated_system(step, ["x", "v", "load"], ["u"], 0.1, limits="abs(u) <= 3")
    task = "F (load >= 0.5 & F load <= 0.2) & G x <= 1.3"
    return stlguide.Problem(system, [0, 0, 0], task, 4, 0.1, 0.02, "u^2").replace(**changes)


@pytest.fixture(scope="module")
def sled():
    system = stlguide.mujoco_system(mujoco.MjModel.from_xml_string(SLED))
    return stlguide.Problem(
        system, {}, "F G abs(body.sled[0] - 1.6) <= 0.05", 4, 0.1, 0.01, "ctrl[0]^2"
    )


@pytest.mark.parametrize(
    ("rollouts", "guide"), [(45, "ppc"), (150, "ppc"), (600, "ppc"), (90, "none")]
)
def test_every_simulated_step_is_counted(rollouts, guide):
    problem = dragging(step := Backlash())
    solution = stlguide.solve(problem, rollouts=rollouts, guide=guide)
    solution.policy(problem.start, 0.0)
    assert rollouts / 2 < step.calls / problem.steps <= solution.rollouts <= rollouts
    assert solution.solved or rollouts < 600


def test_the_guide_leads_through_three_integrators():
    def step(x, u):
        return x + 0.1 * np.c_[x[:, 1:], u]

    system = stlguide.simulated_system(step, ["x", "v", "a"], ["j"], 0.1, limits="abs(j) <= 4")
    problem = stlguide.Problem(system, [0, 0, 0], "F[0,4] G abs(x - 1) <= 0.1", 6, 0.1, 0.02, "j^2")
    assert stlguide.solve(problem, rollouts=600).solved
    assert not stlguide.solve(problem, rollouts=600, guide="none").solved


def test_plain_solve_takes_differences_where_they_help():
    solution = stlguide.solve(dragging(Backlash()))
    assert (solution.solved, solution.method) == (True, "auto")


def test_plain_solve_turns_to_pi2_where_they_are_zero(tmp_path):
    problem = dragging(lambda x, u: Backlash()(x, u.round()))
    solution = stlguide.solve(problem)
    assert (solution.solved, solution.method) == (True, "pi2")
    stlguide.save(solution, tmp_path)
    assert follow(problem, stlguide.load_controller(tmp_path / "controller.safetensors")).solved


def test_a_body_is_pushed_and_a_seed_gives_one_result(sled):
    one, other = (stlguide.solve(sled, rollouts=500) for _ in range(2))
    assert one.solved
    assert np.array_equal(one.inputs, other.inputs)
    assert follow(sled, one.policy).solved


@pytest.mark.parametrize("seed", [1, 2])
def test_a_far_body_is_reached_in_time_whatever_the_seed(sled, seed):
    assert stlguide.solve(sled, seed, rollouts=500).solved


def test_only_loose_bodies_have_gaps(sled):
    robot = sled.system.simulator
    for name in ("body.sled[0]", "qpos[1]"):
        assert robot.gaps([name])(np.array(sled.start)) == pytest.approx([0.9])
    assert not robot.misleads(["body.ram[0]", "qpos[0]", "geom.post[1]"])


def test_differences_agree_with_the_slopes():
    dynamics = dragging(Backlash(), dt=0.2).dynamics
    _, (slopes,) = dynamics.linearise(np.array([[1.0, 1, 0, 0]]), 0.0)
    assert slopes == pytest.approx(np.array([[1, 0.2, 0, 0.01], [0, 1, 0, 0.2], [1, 0.2, 0, 0.01]]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: dragging(None), "step"),
        (lambda: dragging(Backlash(), dt=0.25), "not a whole number of the model's steps"),
        (lambda: stlguide.solve(dragging(lambda x, u: x[0])), "it must return that shape"),
        (
            lambda: stlguide.solve(dragging(Backlash()), rollouts=5),
            "rollouts: this simulator needs",
        ),
        (lambda: stlguide.simulated_system(Backlash(), ["x"], ["u"], 0), "dt: must be positive"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_the_search_on_a_surrogate_nears_the_least_cost_before_one_pass_would_end():
    def step(x, u):
        return x + 0.1 * np.c_[x[:, 1], u]

    system = stlguide.simulated_system(step, ["x", "v"], ["u"], 0.1, limits="abs(u) <= 3")
    problem = stlguide.Problem(system, [0, 0], "F x >= 1", 3, 0.1, 0.01, "u^2")
    solution = stlguide.solve(problem, rollouts=300)
    least = 1.01**2 / (0.1**3 * (np.arange(30) ** 2).sum())
    assert next(step.rollouts for step in solution.history if step.solved) < 50
    assert least * (1 - 1e-6) <= solution.cost <= 1.1 * least
