"""A solve makes many small objects and few cycles, so Python should seldom look for those."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS = 100_000  # between two collections


@contextmanager
def seldom_collected() -> Iterator[None]:
    """The caller's own threshold is put back, and one that is off or higher is left alone."""
    usual = gc.get_threshold()[0]
    if raised := 0 < usual < OBJECTS:
        gc.set_threshold(OBJECTS)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(usual)
