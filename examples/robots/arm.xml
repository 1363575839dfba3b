<!-- An arm of three links on a pedestal, under gravity, with a bench, a lamp and a shelf. -->
<mujoco>
  <option timestep="0.01"/>
  <default>
    <joint axis="0 -1 0" damping="0.5" armature="0.02" range="-160 160"/>
    <geom contype="0" conaffinity="0"/>
    <motor ctrlrange="-40 40"/>
  </default>
  <worldbody>
    <geom name="pedestal" type="box" pos="0 0 0.15" size="0.06 0.06 0.15"/>
    <geom name="bench" type="box" pos="0.75 0 0.04" size="0.3 0.2 0.04"/>
    <geom name="lamp" pos="0.88 0 0.62" size="0.1"/>
    <geom name="shelf" type="box" pos="0.75 0 0.95" size="0.2 0.2 0.015"/>
    <body pos="0 0 0.3">
      <joint name="shoulder"/>
      <geom name="upper" type="capsule" size="0.03" fromto="0 0 0 0.45 0 0"/>
      <body pos="0.45 0 0">
        <joint name="elbow"/>
        <geom name="forearm" type="capsule" size="0.025" fromto="0 0 0 0.4 0 0"/>
        <body pos="0.4 0 0">
          <joint name="wrist"/>
          <geom name="hand" type="capsule" size="0.018" fromto="0 0 0 0.25 0 0"/>
          <site name="tip" pos="0.25 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
    <motor joint="wrist"/>
  </actuator>
</mujoco>
