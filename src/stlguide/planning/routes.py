"""Whether two routes differ. A route's outline is an array of points along it."""

from collections.abc import Iterator

import numpy as np


def distance(outline: np.ndarray, known: np.ndarray) -> np.ndarray:
    """To each of the `known` outlines: the largest gap in any one coordinate."""
    return abs(known.reshape(len(known), outline.size) - outline.ravel()).max(1, initial=0)


def distinct(outlines: np.ndarray, apart: float) -> Iterator[int]:
    """The first outline, then the first that is `apart` from it, and so on."""
    free = np.ones(len(outlines), bool)
    while free.any():
        yield (chosen := int(free.argmax()))
        free &= distance(outlines[chosen], outlines) > apart
