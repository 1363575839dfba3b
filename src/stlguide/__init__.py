"""Verified feedback controllers from signal temporal logic tasks."""

from importlib import import_module
from typing import Any

# Each public name is imported on first use, so that a program waits only for what it calls.
_HOMES = {
    "InputError": "errors",
    "Cost": "problem",
    "Problem": "problem",
    "load": "files.problem",
    "loads": "files.problem",
    "check": "files.check",
    "Monitor": "monitor",
    "smooth_robustness": "smoothing",
    "parse": "vocabulary",
    "signal": "expressions.tree",
    **dict.fromkeys(["signals", "norm", "minimum", "maximum", "sqrt", "exp", "log"], "functions"),
    **dict.fromkeys(["sin", "cos", "tan", "tanh", "atan2"], "functions"),
    "Solution": "solution",
    "System": "systems.system",
    "solve": "synthesis.solve",
    "replan": "synthesis.replanning",
    "load_controller": "controllers.loading",
    "simulate": "synthesis.simulation",
    "estimate_success": "synthesis.uncertainty.estimate",
    "solve_many": "synthesis.batches",
    "ModelPlant": "adapters.model",
    "GymnasiumPlant": "adapters.gymnasium",
    "MujocoPlant": "adapters.mujoco",
    "TrialEnded": "synthesis.plants.trials",
    "train": "offline.train",
    "load_guide": "controllers.guide_file",
    "open_executor": "executors",
    "ball": "systems.regions",
    "box": "systems.regions",
    "polygon": "systems.regions",
    "single_integrator": "systems.library",
    "double_integrator": "systems.library",
    "unicycle": "systems.library",
    "dynamics": "systems.tracing",
    "expression": "systems.tracing",
    "predicate": "systems.tracing",
    "save": "files.results",
    "save_report": "report.page",
    **dict.fromkeys(["picture", "save_picture", "save_animation"], "report.picture"),
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stlguide' has no attribute {name!r}")
    return getattr(import_module(f"stlguide.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
