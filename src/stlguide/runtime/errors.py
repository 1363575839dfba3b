"""The error that bad input raises, and help with wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place and the cause."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for an unknown name, with the nearest known one or else the valid ones."""
    by_lower_case = {other.lower(): other for other in known}
    message = f"unknown {kind} {name!r}"
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return InputError(f"{message}; did you mean {by_lower_case[nearest[0]]!r}?")
    valid = list(by_lower_case.values())
    listed = ", ".join(valid[:12]) + (", ..." if len(valid) > 12 else "")
    return InputError(f"{message}; known: {listed}" if valid else message)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
