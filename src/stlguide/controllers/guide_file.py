"""The guide file: a network's weights with what it was trained for."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import get_args

from stlguide.atomic import write_atomically
from stlguide.controllers.storage import Contents, encode, read
from stlguide.errors import InputError, located, unknown
from stlguide.guides.guide import Guide, Purpose
from stlguide.guides.law import Blueprint
from stlguide.guides.network import Design

_GRAPHS = ("equations", "margins")


def save_guide(guide: Guide, path: str | PathLike[str]) -> None:
    purpose = dict(vars(guide.purpose))
    graphs = {name: purpose.pop(name) for name in _GRAPHS}
    settings = {"purpose": purpose, "network": asdict(guide.blueprint), "record": guide.record}
    write_atomically(path, encode(Contents(guide.weights, graphs, settings), kind="guide"))


def load_guide(path: str | PathLike[str]) -> Guide:
    """The guide that `guide.save` or `stlguide train` wrote."""
    with located(str(path)):
        try:
            contents = read(Path(path), kind="guide")
            settings = contents.settings
            fields = settings["purpose"] | {name: contents.graphs[name] for name in _GRAPHS}
            fields |= {name: tuple(value) for name, value in fields.items() if type(value) is list}
            purpose = Purpose(**fields)
            blueprint = Blueprint(**settings["network"])
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"the guide's description is malformed ({error!r})") from None
        if blueprint.design not in get_args(Design):
            raise unknown("kind of network", blueprint.design, get_args(Design))
        return Guide(purpose, blueprint, contents.arrays, settings["record"])
