"""A MuJoCo arm visits two targets in order, and its hand stays out of a zone between them.

Needs `pip install 'stlguide[mujoco]'`.
"""

import mujoco

import stlguide

ARM = """
<mujoco>
  <option timestep="0.005" gravity="0 0 0"/>
  <default>
    <joint axis="0 0 1" damping="0.3" armature="0.02"/>
    <geom type="capsule" size="0.03" fromto="0 0 0 0.5 0 0" contype="0"/>
    <motor ctrlrange="-2 2"/>
  </default>
  <worldbody>
    <body>
      <joint name="shoulder"/> <geom mass="1"/>
      <body pos="0.5 0 0"> <joint name="elbow"/> <geom mass="0.5"/> </body>
    </body>
  </worldbody>
  <actuator> <motor joint="shoulder"/> <motor joint="elbow"/> </actuator>
</mujoco>
"""

# The model treats the joints as independent, with guessed inertias and no friction.
MODEL = """
task = "F[0,2] (first & F[0,2] second) & G !zone"
min_robustness = 0.02
horizon = 4
dt = 0.04

[system]
start = { shoulder = -0.9, elbow = 1.2, shoulder_rate = 0, elbow_rate = 0 }
inputs = ["shoulder_torque", "elbow_torque"]

[system.rate]
shoulder = "shoulder_rate"
elbow = "elbow_rate"
shoulder_rate = "shoulder_torque / 0.3"
elbow_rate = "elbow_torque / 0.06"

[define]
x = "0.5 * cos(shoulder) + 0.5 * cos(shoulder + elbow)"
y = "0.5 * sin(shoulder) + 0.5 * sin(shoulder + elbow)"
first = "norm(x - 0.8, y - 0.2) <= 0.07"
second = "norm(x - 0.1, y - 0.8) <= 0.07"
zone = "norm(x - 0.55, y - 0.62) <= 0.18"

[cost]
running = "shoulder_torque^2 + elbow_torque^2"
"""

plant = stlguide.MujocoPlant(mujoco.MjModel.from_xml_string(ARM))
solution = stlguide.solve(stlguide.loads(MODEL), plant=plant, trials=12)
print(f"solved: {solution.solved}, cost {solution.cost:.3f}, {solution.details}")
