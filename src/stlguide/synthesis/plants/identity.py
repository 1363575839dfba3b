"""What can be known of a plant without running it."""

import inspect
from functools import partial
from typing import Any

from stlguide.synthesis.plants.adapters.model import ModelPlant
from stlguide.synthesis.plants.adapters.mujoco import MujocoPlant


def name_of(plant: Any) -> str:
    """What names the plant's folder in a journal. Different plants may share it."""
    if hasattr(plant, "identity"):
        return str(plant.identity)
    while isinstance(plant, partial):
        plant = plant.func
    code = plant if inspect.isroutine(plant) else type(plant)
    return f"{code.__module__}:{code.__qualname__}"


def content_of(plant: Any) -> str | None:
    """A digest of all that decides the plant's runs, or None if code of the user's has a say."""
    return plant.content() if type(plant) in (ModelPlant, MujocoPlant) else None


def is_random(plant: Any) -> bool | None:
    """Whether runs of one policy differ, or None if only running it twice can tell."""
    return None if content_of(plant) is None else plant.random
