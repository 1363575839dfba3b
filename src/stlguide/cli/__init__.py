"""The `stlguide` command.

Each command is the module of its name, with `add_arguments(parser)` and `run(args)`, which returns
the exit status. Only the module of the command that was asked for is imported.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from stlguide.cli.signals import Terminated
from stlguide.runtime.errors import InputError, unknown

COMMANDS = {
    "solve": "find a verified controller for a problem file",
    "check": "say whether recorded logs meet tasks, and why",
    "train": "learn a guide that speeds up later solving",
    "simulate": "replay a saved controller, with noise, another start or another plant",
    "export": "write a saved controller as C",
    "sweep": "solve a problem for many starts, seeds or parameter values",
    "example": "write out a bundled problem file, or list them",
}
BAD_INPUT, BUG, INTERRUPTED = 2, 70, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    if hasattr(sys.stdout, "reconfigure"):  # as Python does for standard error
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        print(end="", flush=True)  # so that a full disk is reported
        return status
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}", BAD_INPUT)
    except Terminated as stop:
        return _fail(f"ended by {stop.signal.name}", 128 + stop.signal)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except Exception:
        # Python's own status for a crash is 1, which here means "not solved" or "violated".
        sys.excepthook(*sys.exc_info())
        return BUG


def _fail(message: str, status: int) -> int:
    print(f"stlguide: {message}", file=sys.stderr)
    return status


def _dispatch(argv: list[str]) -> int:
    name, *rest = argv or ["--help"]
    if name in ("-h", "--help"):
        print(_overview())
        return 0
    if name == "--version":
        from importlib.metadata import version

        print("stlguide", version("stlguide"))
        return 0
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)

    command = import_module(f"stlguide.cli.{name}")
    parser = _Parser(prog=f"stlguide {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    options = parser._option_string_actions
    for word in rest[: rest.index("--") if "--" in rest else None]:
        # Before parsing, which would report a misspelt option as a missing one.
        option = word.partition("=")[0]
        if option.startswith("--") and " " not in option and option not in options:
            raise unknown("option", option, options)
    return int(command.run(parser.parse_args(rest)))


def _overview() -> str:
    return "\n".join(
        [
            "usage: stlguide COMMAND [--help] ...",
            "\nVerified feedback controllers from signal temporal logic tasks.\n\ncommands:",
            *(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
            "\nTo start: stlguide example paper-a && stlguide solve paper-a.toml --out out",
        ]
    )
