import pickle
import runpy
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import small

import stlguide

EXAMPLES = Path(__file__).parents[1] / "examples"
PROBLEM = stlguide.loads(small.TEXT)
SLIDER = """
<mujoco><option timestep="0.05"/><worldbody><body>
  <joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/>
</body></worldbody><actuator><motor joint="x"/></actuator></mujoco>
"""
SLIDING = stlguide.loads("""
task = "F[0,2] x >= 0.5"
min_robustness = 0.01
horizon = 2
dt = 0.1
system = { start = { x = 0, v = 0 }, inputs = ["u"], rate = { x = "v", v = "u" } }
cost.running = "u^2"
""")


class Point(gymnasium.Env):
    """Each step takes 0.05, which it does not say."""

    action_space = gymnasium.spaces.Box(-2, 2, (2,), float)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), float)
    gain = 1.0

    def reset(self, *, seed=None, options=None):
        self.place = np.zeros(2)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.05 * self.gain * action
        return self.place, 0.0, False, False, {}


class Slider(gymnasium.Env, gymnasium.utils.EzPickle):
    """Built like Gymnasium's own MuJoCo environments."""

    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    observation_space, dt = Point.observation_space, 0.05

    def __init__(self, xml=SLIDER):
        gymnasium.utils.EzPickle.__init__(self, xml)
        self.model, self.gear = mujoco.MjModel.from_xml_string(xml), 1
        self.data = mujoco.MjData(self.model)
        self.position = self.data.qpos

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        return np.r_[self.position, self.data.qvel], {}

    def step(self, action):
        self.data.ctrl = self.gear * action
        mujoco.mj_step(self.model, self.data)
        return np.r_[self.position, self.data.qvel], 0.0, False, False, {}


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.fixture(scope="module")
def pendulum():
    return runpy.run_path(str(EXAMPLES / "gymnasium_pendulum.py"))


@pytest.fixture(scope="module")
def arm():
    return runpy.run_path(str(EXAMPLES / "mujoco_arm.py"))


def test_gymnasiums_pendulum_is_swung_up_and_held(pendulum):
    solution, env = pendulum["solution"], gymnasium.make("Pendulum-v1")
    assert solution.solved and np.abs(solution.inputs).max() <= 2
    heights = [env.reset(seed=34)[0][0]]
    heights += [env.step(u.astype(np.float32))[0][0] for u in solution.inputs]
    assert heights[0] < -0.99 and min(heights[140:]) > 0.95


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dt": 0.08}, "whole number of the plant's steps of 0.05"),
        ({"horizon": 12}, "max_episode_steps=240"),
        ({"start": [0, 0]}, "start=plant.start"),
    ],
)
def test_the_environments_conventions_are_checked(pendulum, changes, message):
    with pytest.raises(stlguide.InputError, match=message):
        stlguide.solve(pendulum["problem"].replace(**changes), plant=pendulum["plant"])


def test_a_longer_step_repeats_the_action(pendulum):
    plant, env = pendulum["plant"], gymnasium.make("Pendulum-v1")
    plant.fit_to(pendulum["problem"].replace(dt=0.1))
    env.reset(seed=34)
    spins = [env.step(np.float32([1]))[0][2] for _ in range(2)]
    assert plant(np.array(plant.start), np.ones(1), 0.0)[1] == spins[1]


def test_an_episode_that_terminates_is_a_failed_run(pendulum):
    class Fragile(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, observation[0] > 0, truncated, info

    env = Fragile(gymnasium.make("Pendulum-v1"))
    plant = stlguide.GymnasiumPlant(env, pendulum["angle_and_spin"], angles=[0], seed=34)
    run = stlguide.simulate(pendulum["problem"], pendulum["solution"].policy, plant=plant)
    assert not run.solved and "terminated" in run.faults[0]
    with pytest.raises(stlguide.InputError, match="Box of floats"):
        stlguide.GymnasiumPlant(gymnasium.make("CartPole-v1"))


def test_the_mujoco_arm_visits_both_targets_around_the_zone(arm):
    solution, model = arm["solution"], mujoco.MjModel.from_xml_string(arm["ARM"])
    assert solution.solved and np.abs(solution.inputs).max() <= 2
    data, hand = mujoco.MjData(model), []
    data.qpos = solution.problem.start[:2]
    for data.ctrl in solution.inputs:
        mujoco.mj_step(model, data, 8)
        mujoco.mj_kinematics(model, data)
        hand.append((data.xpos[2] + data.xmat[2].reshape(3, 3) @ [0.5, 0, 0])[:2])
    places = np.array([[0.8, 0.2], [0.1, 0.8], [0.55, 0.62]])
    first, second, zone = np.linalg.norm(np.array(hand) - places[:, None], axis=2)
    assert max(first.min(), second.min()) < 0.07 and first.argmin() < second.argmin()
    assert zone.min() > 0.18


def test_mujocos_conventions_are_checked(arm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings there
    with pytest.raises(stlguide.InputError, match=r"2 states \(x, y\), but the plant has 4"):
        stlguide.solve(stlguide.loads(small.TEXT), plant=arm["plant"])
    with pytest.raises(stlguide.TrialEnded, match="diverged"):
        arm["plant"](np.array([0, 1, 1e30, 0]), np.zeros(2), 0.0)
    with pytest.raises(stlguide.InputError, match=r"missing\.xml"):
        stlguide.MujocoPlant("missing.xml")


def test_a_problem_file_is_matched_by_name_and_may_step_more_finely():
    text = small.TEXT.replace("x = 0, y = 0", "y = 0, x = 0").replace('"ux", "uy"', '"uy", "ux"')
    plant = stlguide.ModelPlant(stlguide.loads(text, {"dt": 0.025, "define.gain": 2}))
    plant.fit_to(stlguide.loads(small.TEXT))
    np.testing.assert_allclose(plant(np.array([1.0, 5.0]), np.array([1.0, 0.0]), 0.0), [1.2, 5])


@pytest.mark.parametrize(("dt", "wrappers"), [(0.1, 1), (0.2, 1), (0.2, 2)])
def test_wrappers_that_repeat_actions_keep_the_clock(pendulum, dt, wrappers):
    env, bare = gymnasium.make("Pendulum-v1"), pendulum["plant"]
    for _ in range(wrappers):
        env = Twice(env)
    env = gymnasium.wrappers.TimeLimit(env, 100)  # in its own steps, so it is long enough
    wrapped = stlguide.GymnasiumPlant(env, pendulum["angle_and_spin"], angles=[0], seed=34)
    for plant in (bare, wrapped):
        plant.fit_to(pendulum["problem"].replace(dt=dt))
    step = np.array(bare.start), np.ones(1), 0.0
    np.testing.assert_array_equal(wrapped(*step), bare(*step))


def test_a_dt_within_a_wrappers_repeats_is_refused(pendulum):
    env = Twice(gymnasium.make("Pendulum-v1"))
    plant = stlguide.GymnasiumPlant(env, pendulum["angle_and_spin"], seed=34)
    with pytest.raises(stlguide.InputError, match="take 2 of the environment's steps at a time"):
        stlguide.simulate(pendulum["problem"], pendulum["solution"].policy, plant=plant)


def test_an_environment_without_a_clock_needs_its_step_stated():
    with pytest.raises(stlguide.InputError, match=r"GymnasiumPlant\(env, dt="):
        stlguide.solve(PROBLEM, plant=stlguide.GymnasiumPlant(Point()))
    for env, dt in ((Point(), 0.05), (Twice(Point()), 0.1)):
        plant = stlguide.GymnasiumPlant(env, dt=dt)
        plant.fit_to(PROBLEM)
        np.testing.assert_allclose(plant(np.zeros(2), np.ones(2), 0.0), [0.1, 0.1])


def test_a_journal_gives_no_verdict_on_an_edited_environment(tmp_path):
    plant = stlguide.GymnasiumPlant(env := Point(), dt=0.05)
    for env.gain, solved in ((1, True), (0.1, False)):
        assert stlguide.solve(PROBLEM, plant=plant, trials=3, journal=tmp_path).solved == solved


def test_a_journal_knows_a_mujoco_model_as_it_is_when_solving_starts(tmp_path):
    plant = stlguide.MujocoPlant(model := mujoco.MjModel.from_xml_string(SLIDER))
    for model.actuator_gear[0, 0], solved, runs in ((1, True, 0), (1, True, 0), (0, False, 1)):
        solution = stlguide.solve(SLIDING, plant=plant, trials=2, journal=tmp_path)
        assert (solution.solved, solution.details["fresh_runs"]) == (solved, runs)


def test_a_workers_copy_keeps_the_edits_to_a_mujoco_environment():
    env = Slider()
    env.gear, env.model.dof_damping[0] = 3, 5
    plant, step = stlguide.GymnasiumPlant(Twice(env)), (np.zeros(2), np.ones(1), 0.0)
    plant.fit_to(SLIDING)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plant))(*step), plant(*step))


@pytest.mark.parametrize("wrapped", [False, True], ids=["MujocoPlant", "GymnasiumPlant"])
@pytest.mark.parametrize(
    ("boxes", "control", "message"), [(0, 1e11, "control was too large"), (30, 0, "raise <size")]
)
def test_mujocos_warnings_end_the_trial(tmp_path, monkeypatch, wrapped, boxes, control, message):
    monkeypatch.chdir(tmp_path)
    pile = '<geom type="box" size="0.1 0.1 0.1"/>' * boxes
    xml = SLIDER.replace("<worldbody>", f'<size memory="16K"/><worldbody>{pile}')
    env = Slider(xml)
    plant = stlguide.GymnasiumPlant(env) if wrapped else stlguide.MujocoPlant(env.model)
    with pytest.raises(stlguide.TrialEnded, match=message):
        plant(np.zeros(2), np.array([control]), 0.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stlguide.GymnasiumPlant("Pendulum-v1"), "from gymnasium.make"),
        (lambda: stlguide.GymnasiumPlant(Point(), [0]), "observe must be a function"),
        (lambda: stlguide.GymnasiumPlant(Point(), str), "observe must return numbers"),
        (lambda: stlguide.GymnasiumPlant(Point(), angles=0), "angles must list"),
        (lambda: stlguide.GymnasiumPlant(Point(), angles=[2]), "among the 2 states"),
        (lambda: stlguide.GymnasiumPlant(Point(), seed="1"), "seed must be"),
        (lambda: stlguide.GymnasiumPlant(Point(), options=1), "options must be"),
        (lambda: stlguide.GymnasiumPlant(Point(), dt="0.1"), "dt: expected a number"),
        (lambda: stlguide.GymnasiumPlant(Point(), dt=0), "dt: expected a positive"),
        (lambda: stlguide.MujocoPlant(None), "expected an MjModel"),
        (lambda: stlguide.ModelPlant("real.toml"), "expected a Problem"),
    ],
)
def test_arguments_of_the_wrong_kind(make, message):
    with pytest.raises(stlguide.InputError, match=message):
        make()
