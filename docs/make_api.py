"""Writes api.md from the docstrings of the public names. Run `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path

import stlguide

PAGE = Path(__file__).with_name("api.md")
OPENING = """\
# API reference

These are the public names of `stlguide`; `help(stlguide.solve)` gives a name's types and its whole
description. `python docs/make_api.py` writes this page from the docstrings.
"""
# A name stands under the heading with the longest start of its module's name.
HEADINGS = {
    "Problems and systems": ("problem", "models", "io.problem"),
    "Formulas and expressions": ("stl", "expr", "io.data"),
    "Solving and running": ("", "evaluate.estimate"),
    "Plants": ("synthesis.plants",),
    "Learning": ("guided", "evaluate.device"),
    "Checking and drawing": ("io.check", "io.requirements", "io.monitor", "evaluate", "report"),
}
METHODS = {"MPC": ("step", "reset"), "Monitor": ("update",), "Problem": ("replace",)}


class Verbatim(str):
    __repr__ = str.__str__


def signature(member) -> str:
    """Without types, which are long, and with `...` for a default that is no plain value."""
    if inspect.isclass(member) and not inspect.isfunction(member.__init__):
        return ""
    parameters = []
    for parameter in inspect.signature(member).parameters.values():
        default = parameter.default
        if default is not parameter.empty and "<" in repr(default):
            default = Verbatim("...")
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def entry(name: str, member) -> str:
    """Its signature and the first sentence of its docstring."""
    text = member.__doc__
    if not text or text.startswith(f"{name}("):  # as a dataclass writes for itself
        raise ValueError(f"stlguide.{name} needs a docstring")
    sentence = re.split(r"(?<=\.)\s|\n\n", text.strip())[0]
    return f"- `{name}{signature(member)}`\\\n  {' '.join(sentence.split())}\n"


def heading_of(member) -> str:
    module = member.__module__.removeprefix("stlguide.")
    fitting = {s: h for h, starts in HEADINGS.items() for s in starts if module.startswith(s)}
    return fitting[max(fitting, key=len)]


def page() -> str:
    sections = dict.fromkeys(HEADINGS, "")
    for name in sorted(stlguide.__all__, key=str.lower):
        member = getattr(stlguide, name)
        methods = (entry(f"{name}.{m}", getattr(member, m)) for m in METHODS.get(name, ()))
        sections[heading_of(member)] += entry(name, member) + "".join(methods)
    return OPENING + "".join(f"\n## {heading}\n\n{text}" for heading, text in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
