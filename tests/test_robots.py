"""MuJoCo models as systems, against plain MuJoCo."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pytest
import random_robots
from robots import replay_error

import stlguide
from stlguide import InputError
from stlguide.cli import main
from stlguide.evaluate.judge import replay
from stlguide.expr.tape import Tape
from stlguide.io.sweep import Sweep
from stlguide.models.robots.robot import Robot

# A free body carries a ball joint, a hinge and a slide, and one motor lags.
MIXED = """<mujoco><option timestep="0.002" integrator="{}"/>
<default><geom contype="0" conaffinity="0"/><joint damping="0.01"/></default><worldbody>
<geom name="box" type="box" size=".3 .2 .4" pos="1 0 0" euler="10 20 30"/>
<geom name="pole" type="cylinder" size=".2 .5" pos="-1 0 0" euler="40 0 0"/>
<geom name="floor" type="plane" size="1 1 1" pos="0 0 -3"/>
<body name="base" pos="0 0 .5"><freejoint/><geom name="hull" type="box" size=".1 .15 .05"/>
 <body pos=".2 0 0"><joint name="a" type="ball" range="0 60"/><geom size=".05" pos=".1 0 0"/>
  <body pos=".2 0 0"><joint name="b" range="-90 90"/><joint name="c" type="slide" axis="1 0 0"/>
   <geom name="tip" type="capsule" size=".04 .1" pos=".1 0 0"/><site name="hand" pos=".1 0 .1"/>
</body></body></body></worldbody>
<tendon><fixed range="-1 1"><joint joint="b" coef="1"/><joint joint="c" coef="2"/></fixed></tendon>
<actuator><motor joint="a" gear="0 .1 0" ctrlrange="-1 1"/>
<general joint="b" gear=".1" dyntype="filter" dynprm=".1" actrange="-2 2"/></actuator></mujoco>"""
ARM = """<mujoco><include file="links.xml"/><option timestep="0.01"/>
<actuator><motor joint="a" ctrlrange="-20 20"/><motor joint="b" ctrlrange="-20 20"/></actuator>
<keyframe><key name="up" qpos="-1 0.2"/></keyframe></mujoco>"""
LINKS = """<mujoco><worldbody><geom name="lamp" size=".05" pos=".6 0 .45"/>
<body><joint name="a" axis="0 1 0" range="-120 120" damping=".2"/>
 <geom type="capsule" size=".03" fromto="0 0 0 .4 0 0"/>
 <body pos=".4 0 0"><joint name="b" axis="0 1 0" range="-120 120" damping=".2"/>
  <geom name="forearm" type="capsule" size=".03" fromto="0 0 0 .4 0 0"/>
  <site name="hand" pos=".4 0 0"/></body></body></worldbody></mujoco>"""
LIFT = """task = "F shelf & G distance(geom.forearm, geom.lamp) >= 0.02"
min_robustness = 0.01
horizon = 1.5
dt = 0.1
[system]
mujoco = "arm.xml"
start = { qpos = [0, 0.5] }
[define]
shelf = "ball(site.hand, (0.5, 0, 0.1), 0.08)"
[cost]
running = "sum(qvel^2) + 0.01 * sum(ctrl^2)"
"""


def write_arm(folder):
    for name, text in (("arm.xml", ARM), ("links.xml", LINKS), ("lift.toml", LIFT)):
        (folder / name).write_text(text)
    return folder / "lift.toml"


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    return write_arm(tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="module")
def solved(lift):
    return stlguide.solve(stlguide.load(lift))


def mixed(integrator="Euler"):
    return mujoco.MjModel.from_xml_string(MIXED.format(integrator))


def random_points(robot, count, seed=0):
    rest = np.r_[robot.start, np.zeros(len(robot.inputs))]
    return rest + np.random.default_rng(seed).normal(0, 0.15, (count, len(rest)))


def slopes_of(function, points):
    nudges = 1e-5 * np.eye(points.shape[-1])
    ahead, behind = (function(points[:, None] + sign * nudges) for sign in (1, -1))
    return (ahead - behind).swapaxes(1, 2) / 2e-5


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_steps_are_mujocos_and_slopes_match_differences(integrator):
    robot, model = Robot(mixed(integrator)), mixed(integrator)
    dynamics, points, data = robot.dynamics(0.02), random_points(robot, 3), mujoco.MjData(model)
    after, path = dynamics.path(points, np.zeros(3))
    data.qpos, data.qvel, data.act, data.ctrl = np.split(points[1], np.cumsum([13, 11, 1]))
    for substep in range(1, 11):
        mujoco.mj_step(model, data)
        state = np.r_[data.qpos, data.qvel, data.act]
        np.testing.assert_allclose(path.at(np.array([1]), np.array([substep / 10]))[0], state)
    assert (after[1] == state).all()
    expected = slopes_of(lambda at: dynamics.step(at, 0.0), points)
    np.testing.assert_allclose(dynamics.linearise(points, 0.0)[1], expected, rtol=0.03, atol=0.01)


def test_outputs_have_the_slopes_and_curvature_of_differences():
    robot = Robot(mixed())
    states = random_points(robot, 12)[:, :13]
    states[6:, 0] += 0.8  # into the box
    gaps = [f"distance(geom.{pair})" for pair in ("hull, geom.box", "floor, geom.tip")]
    outputs = robot.outputs(["site.hand[0]", "body.base[2]", "geom.tip[1]", *gaps])
    values, slopes = outputs.linearise(states)
    assert values[:, 3].min() < 0 < values[:, 3].max()
    np.testing.assert_allclose(slopes, slopes_of(outputs, states), atol=1e-3)
    # Exact between a hinge and what lies beyond it.
    weights = np.tile([1.0, 0, 2, 0, 0], (12, 1))
    second = slopes_of(lambda at: weights[0] @ outputs.linearise(at)[1], states)
    np.testing.assert_allclose(
        outputs.curvature(states, weights)[:, 11:, 11:], second[:, 11:, 11:], atol=1e-6
    )


@pytest.mark.parametrize("geoms", ["tip, geom.box", "pole, geom.tip"])
def test_a_bound_is_never_below_a_positive_distance(geoms):
    robot, hand = Robot(mixed()), [f"site.hand[{axis}]" for axis in range(3)]
    (bound,) = robot.bounds(gap := f"distance(geom.{geoms})", hand)
    states = random_points(robot, 300)[:, :13]
    states[:, :3] *= [6, 3, 1]
    *point, distance = robot.outputs([*hand, gap])(states).T
    room = Tape(hand, [bound])(*point)[0] - distance
    assert 0 <= room[distance > 0].min() < 0.2
    assert not robot.bounds("distance(geom.hull, geom.box)", hand)  # the hand moves on the hull


def test_a_diverging_step_is_nan_and_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    robot = Robot(mixed())
    points = random_points(robot, 3)
    points[0, 17], points[1, -1] = 1e9, np.nan
    for dt in (0.002, 0.02):
        after, jacobian = robot.dynamics(dt).linearise(points, 0.0)
        assert np.isnan(after).all(1).tolist() == [True, True, False]
        assert np.isfinite(jacobian[2]).all()
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_threads_change_no_result():
    robot = Robot(mixed())
    dynamics, points = robot.dynamics(0.02), random_points(robot, 120).reshape(4, 30, -1)
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda part: dynamics.linearise(part, 0.0), points))
    for part, whole in zip(zip(*apart, strict=True), dynamics.linearise(points, 0.0), strict=True):
        assert (np.array(part) == whole).all()


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        ({"qpos[11]": 1.6, "qpos[12]": -0.5}, "qpos[11] <= 1.57"),
        ({"qpos[9]": 0.6}, "norm(qpos[8], qpos[9], qpos[10]) <= 0.4999"),
        ({"qpos[12]": 0.6}, "2 * qpos[12] <= 1"),
        ({"act": [2.1]}, "act[0] <= 2"),
    ],
)
def test_the_models_ranges_are_limits(start, limit):
    problem = stlguide.Problem(stlguide.mujoco_system(mixed()), start, "F t >= 0", 0.02, 0.02)
    assert problem.system.saturation.high == (1, np.inf)
    (fault,) = replay(problem, np.zeros((1, 2))).faults
    assert limit in fault


def test_a_plan_replays_in_plain_mujoco(lift, solved):
    assert solved.solved and solved.states.shape == (16, 4)
    assert replay_error(lift, solved.states, solved.inputs, 0.1) == 0
    assert pickle.loads(pickle.dumps(solved.problem)) == solved.problem
    plant = stlguide.MujocoPlant(lift.with_name("arm.xml"))
    assert stlguide.simulate(solved.problem, solved.policy, plant=plant).solved


def test_what_fails_only_at_the_models_own_steps_is_not_solved():
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body name="ball"><joint name="z" type="slide"/><geom size=".1"/>'
        '</body></worldbody><actuator><motor joint="z"/></actuator></mujoco>'
    )
    thrown = stlguide.mujoco_system(model), {"qvel": [1]}, "G body.ball[2] <= 0.04", 0.2, 0.2
    (fault,) = replay(stlguide.Problem(*thrown), np.zeros((1, 1))).faults
    assert "between samples" in fault
    assert replay(stlguide.Problem(*thrown, between_samples=False), np.zeros((1, 1))).solved


def test_a_quadrotor_holds_its_plan_whichever_sign_its_quaternion_has(tmp_path):
    path = Path(__file__).parent.parent / "examples/robots/quadrotor.toml"
    hop = {"task": "F ball(body.drone, (0.8, 0.4, 1), 0.2)", "horizon": 1.5, "dt": 0.1}
    problem = stlguide.load(path, hop | {"start.qpos": [0, 0, 1, 1, 0, 0, 2]})
    solution = stlguide.solve(problem)
    assert solution.solved and replay_error(path, solution.states, solution.inputs, 0.1) == 0
    solution.policy.save(tmp_path / "controller")
    policy, plant = stlguide.load_controller(tmp_path / "controller"), stlguide.ModelPlant(problem)
    flip = np.where(np.isin(np.arange(13), [3, 4, 5, 6]), -1, 1)
    assert stlguide.simulate(problem, policy, plant=lambda *at: flip * plant(*at)).solved
    tilted = solution.states[3] + 0.05 * np.eye(13)[4]
    assert (policy(flip * tilted, 0.3) == policy(tilted, 0.3)).all()
    assert abs(policy(tilted, 0.3) - solution.inputs[3]).max() > 0.01


def test_urdf_joints_get_motors_and_fixed_links_keep_their_names(tmp_path):
    problem = stlguide.load(path := random_robots.write(tmp_path, "urdf", 0))
    assert problem.system.saturation.high[0] == 150 and problem.system.saturation.low[-1] == -20
    run = replay(problem, np.ones((problem.steps, len(problem.system.inputs))))
    assert replay_error(path, run.states[:4], run.inputs[:3], problem.dt) < 1e-9


def test_logs_of_joints_are_checked_on_positions(lift, solved, tmp_path, capsys):
    stlguide.save(solved, tmp_path)
    log = tmp_path / "trajectory.csv"
    assert log.read_text().startswith("t,qpos[0],qpos[1],qvel[0],qvel[1],ctrl[0],ctrl[1]\n")
    assert stlguide.check(solved.problem, log).robustness == solved.robustness
    monitor = stlguide.Monitor(solved.problem)
    assert [monitor.update(state) for state in solved.states][-1].verdict != "violated"
    task = ["--task", "F site.hand[2] >= 0.7", "--problem", str(lift)]
    assert main(["check", str(log), *task]) == 1
    listed = tmp_path / "needs.toml"
    listed.write_text('define.top = 5\nrequirements.low = "G site.hand[2] <= top"')
    assert main(["check", str(log), "--requirements", str(listed), *task[2:]]) == 0
    assert "site.hand[2]" in capsys.readouterr().out
    assert 'class="moving"' in (tmp_path / "report.html").read_text()


def test_a_task_on_joints_alone_still_draws_the_robot(solved):
    joints = solved.problem.replace(task="G norm(qpos) <= 5")
    assert "x across, z up" in stlguide.picture(stlguide.check(joints, solved.states))


def test_replanning_and_noise(solved):
    pushed = solved.states[:5].copy()
    pushed[-1, 2] += 0.3
    assert stlguide.replan(solved, pushed, solved.inputs[:4]).solved
    chances = [
        stlguide.estimate_success(
            solved.problem.replace(min_robustness=0, uncertainty={"noise": {"qvel": sigma}}),
            solved.policy,
            runs=40,
        ).probability
        for sigma in (0.001, 3)
    ]
    assert chances[0] == 1 > chances[1]


def test_a_keyframe_gives_the_start(lift):
    text = LIFT.replace("start = { qpos = [0, 0.5] }", 'keyframe = "up"')
    (path := lift.with_name("up.toml")).write_text(text)
    assert stlguide.load(path, {"start.qvel": [1, 2]}).start == (-1, 0.2, 1, 2)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("links.xml", 'damping=".2"', 'damping=".3"'), ("lamp.obj", "v 0 0 .1", "v 0 0 .2")],
)
def test_a_changed_include_or_mesh_invalidates_a_sweep(tmp_path, file, old, new):
    path = write_arm(tmp_path)
    corners, faces = (
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\n",
        "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    )
    (tmp_path / "lamp.obj").write_text(corners + faces)
    meshed = LINKS.replace("<worldbody>", '<asset><mesh file="lamp.obj"/></asset><worldbody>')
    (tmp_path / "links.xml").write_text(meshed.replace('size=".05"', 'type="mesh" mesh="lamp"'))
    list(Sweep(path, [{}], 1, {"time_limit": 0}, tmp_path / "out").run(None))
    assert Sweep(path, [{}], 1, {"time_limit": 0}, tmp_path / "out").resumed == 1
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert Sweep(path, [{}], 1, {"time_limit": 0}, tmp_path / "out").resumed == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "lift.toml",
            "site.hand",
            "site.hnad",
            "define.shelf: .*'site.hnad'; did you mean 'site.hand'",
        ),
        ("lift.toml", "site.hand", "body.hand", "define.shelf: .*unknown name 'body.hand'"),
        ("lift.toml", "geom.lamp", "geom.lump", "task: .*unknown name 'geom.lump'"),
        ("lift.toml", "geom.lamp", "site.hand", r"task: .*distance\(geom.A, geom.B\)"),
        ("lift.toml", "geom.lamp", "geom.forearm", "task: .*two different geoms"),
        ("lift.toml", "arm.xml", "leg.xml", "system.mujoco: .*leg.xml: no such file"),
        ("lift.toml", "[0, 0.5]", "[0, 0, 0]", r"system.start: qpos: .*2.*3"),
        ("lift.toml", "dt = 0.1", "dt = 0.025", "dt: .*the model's steps of 0.01"),
        ("lift.toml", "[define]", 'inputs = ["u"]\n[define]', "system.inputs: .*MuJoCo"),
        ("lift.toml", "[define]", 'keyframe = "down"\n[define]', "unknown keyframe 'down'"),
        ("links.xml", "</worldbody>", "", "system.mujoco: .*arm.xml: XML"),
        ("arm.xml", 'joint="b"', 'joint="c"', "system.mujoco: .*arm.xml: .*'c'"),
        ("arm.xml", ARM.splitlines()[1], "", "system.mujoco: .*no actuator"),
    ],
)
def test_mistakes_are_named(tmp_path, file, old, new, message):
    path = write_arm(tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        stlguide.load(path)


def test_what_needs_equations_is_refused(solved):
    for refused in (
        lambda: stlguide.solve(solved.problem, method="pi2", plant=lambda x, u, t: x),
        lambda: stlguide.train(solved.problem, recipe="paper"),
    ):
        with pytest.raises(InputError, match="needs a system's equations"):
            refused()
