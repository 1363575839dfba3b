import runpy
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import small

import stlguide

EXAMPLES = Path(__file__).parents[1] / "examples"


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
