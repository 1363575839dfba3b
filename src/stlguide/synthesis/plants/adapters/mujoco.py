"""A MuJoCo model as a plant."""

from typing import Any

import numpy as np

from stlguide.problem.problem import Problem
from stlguide.synthesis.plants.adapters.conventions import check_count, substeps, with_bounds
from stlguide.synthesis.plants.trials import TrialEnded

# After each of these MuJoCo goes on with other physics: it drops contacts, zeroes the controls, or
# resets itself, which would look like a jump to rest.
_WARNINGS = {
    "mjWARN_INERTIA": "the inertia matrix is singular",
    "mjWARN_CONTACTFULL": "contacts were dropped: raise <size memory=...>",
    "mjWARN_CNSTRFULL": "constraints were dropped: raise <size memory=...>",
    "mjWARN_BADQPOS": "the simulation diverged",
    "mjWARN_BADQVEL": "the simulation diverged",
    "mjWARN_BADQACC": "the simulation diverged",
    "mjWARN_BADCTRL": "a control was too large or not a number, so all were ignored",
}


class MujocoPlant:
    """An `MjModel`, or its MJCF or URDF file, as a plant. The state is qpos, qvel, then act."""

    random = False

    def __init__(self, model: Any) -> None:
        import mujoco

        from stlguide.models.robots.files import as_model, digest_of

        model = as_model(model)
        self._model, self._data, self._repeats = model, mujoco.MjData(model), 1
        self.identity = digest_of(model)

    def content(self) -> str | None:
        """A digest of the model as it is now. None if callbacks or plugins take part in a step."""
        import mujoco

        from stlguide.models.robots.files import digest_of

        hooked = any(getattr(mujoco, name)() for name in dir(mujoco) if name.startswith("get_mjcb"))
        if hooked or self._model.nplugin:
            return None
        return f"{digest_of(self._model)} {mujoco.mj_versionString()}"

    def fit_to(self, problem: Problem) -> Problem:
        """Check the problem against the model, and add the control ranges to its limits."""
        model, system = self._model, problem.system
        parts = f"{model.nq} of qpos, {model.nv} of qvel and {model.na} of act"
        check_count("states", system.states, model.nq + model.nv + model.na, parts)
        check_count("inputs", system.inputs, model.nu, "one for each actuator")
        self._repeats = substeps(problem, model.opt.timestep)
        limited = model.actuator_ctrllimited.astype(bool)[:, None]
        low, high = np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T.tolist()
        return with_bounds(problem, low, high)

    def __call__(self, x: np.ndarray, u: np.ndarray, t: float) -> np.ndarray:
        import mujoco

        model, data = self._model, self._data
        if t == 0:
            mujoco.mj_resetData(model, data)
            data.qpos, data.qvel, data.act = np.split(x, [model.nq, model.nq + model.nv])
        data.ctrl = u
        mujoco.mj_step(model, data, self._repeats)
        end_on_warning(data)
        return np.concatenate([data.qpos, data.qvel, data.act])


def end_on_warning(data: Any) -> None:
    """End the trial if MuJoCo has warned about `data` since this was last called."""
    import mujoco

    counts = data.warning.number
    if counts.any():
        kinds = [mujoco.mjtWarning(int(index)).name for index in np.flatnonzero(counts)]
        counts[:] = 0
        # A full buffer for drawing is the one warning that leaves the physics alone.
        if said := [_WARNINGS.get(kind, kind) for kind in kinds if kind != "mjWARN_VGEOMFULL"]:
            raise TrialEnded(f"MuJoCo warned that {'; '.join(dict.fromkeys(said))}")
