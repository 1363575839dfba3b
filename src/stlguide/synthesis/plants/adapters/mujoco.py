"""A MuJoCo model as a plant."""

import hashlib
import os
from typing import Any

import numpy as np

from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError
from stlguide.synthesis.plants.adapters.conventions import check_count, substeps, with_bounds
from stlguide.synthesis.plants.trials import TrialEnded


class MujocoPlant:
    """`model` is an `MjModel` or the path of its XML. The state is qpos, qvel, then act."""

    def __init__(self, model: Any) -> None:
        import mujoco

        if isinstance(model, str | os.PathLike):
            try:
                model = mujoco.MjModel.from_xml_path(os.fspath(model))
            except ValueError as error:
                raise InputError(f"{model}: {error}") from None
        self._model, self._data, self._repeats = model, mujoco.MjData(model), 1
        binary = np.empty(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, binary)
        self.identity = hashlib.sha256(binary.tobytes()).hexdigest()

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
        # On divergence MuJoCo resets itself and goes on, which would look like a jump to rest.
        kinds = mujoco.mjtWarning
        diverged = kinds.mjWARN_BADQPOS, kinds.mjWARN_BADQVEL, kinds.mjWARN_BADQACC
        if any(data.warning[kind].number for kind in diverged):
            raise TrialEnded("the simulation diverged")
        return np.concatenate([data.qpos, data.qvel, data.act])
