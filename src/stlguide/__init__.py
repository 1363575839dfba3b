"""Verified feedback controllers from signal temporal logic tasks."""

from importlib import import_module
from typing import Any

# Each public name is imported on first use, so that a program waits only for what it calls.
_HOMES = {
    "InputError": "runtime.errors",
    "Cost": "problem.problem",
    "Problem": "problem.problem",
    "load": "io.problem",
    "loads": "io.problem",
    "check": "io.check",
    "Monitor": "evaluate.monitor",
    "smooth_robustness": "evaluate.smoothing",
    "parse": "stl.vocabulary",
    "signal": "expr.tree",
    **dict.fromkeys(
        ["signals", "norm", "minimum", "maximum", "sqrt", "exp", "log"], "expr.functions"
    ),
    **dict.fromkeys(["sin", "cos", "tan", "tanh", "atan2"], "expr.functions"),
    "Solution": "synthesis.solution",
    "System": "models.system",
    "solve": "synthesis.solve",
    "replan": "synthesis.replanning",
    "load_controller": "control.loading",
    "simulate": "synthesis.simulation",
    "estimate_success": "evaluate.estimate",
    "solve_many": "synthesis.batches",
    "ModelPlant": "synthesis.plants.adapters.model",
    "GymnasiumPlant": "synthesis.plants.adapters.gymnasium",
    "MujocoPlant": "synthesis.plants.adapters.mujoco",
    "TrialEnded": "synthesis.plants.trials",
    "train": "guided.training.train",
    "Settings": "guided.online.settings",
    "Recipe": "guided.training.recipe",
    "use_compile_cache": "evaluate.device",
    "load_guide": "guided.guides.guide",
    "open_executor": "runtime.executors",
    "ball": "stl.regions",
    "box": "stl.regions",
    "polygon": "stl.regions",
    "single_integrator": "models.library",
    "double_integrator": "models.library",
    "unicycle": "models.library",
    "dynamics": "models.tracing.functions",
    "expression": "models.tracing.functions",
    "predicate": "models.tracing.functions",
    "save": "io.results",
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
