"""Antecedent failure: an implication that holds only because its left side never did."""

from collections.abc import Mapping

import numpy as np

from stlguide.stl import tree
from stlguide.stl.robustness import Decisive
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Formula


def untriggered(
    formula: Formula, signals: Mapping[str, np.ndarray], timeline: Timeline
) -> tuple[Formula, ...]:
    """The implications whose left side is true at no sample at which the formula looks at them.

    Of nested ones only the outermost is given.
    """
    semantics, triggered = Decisive(signals, timeline), dict[Formula, bool]()
    waiting = [(formula, np.zeros(1, np.intp))]
    while waiting:
        node, samples = waiting.pop()
        if not len(samples) or getattr(node, "spelt", "") == "iff" or not _has_implication(node):
            continue
        children = node.children
        if isinstance(node, tree.Implies):
            with np.errstate(all="ignore"):
                lower, _ = semantics.bounds(node.left, int(samples[-1]) + 1)
            samples, children = samples[lower[samples] > 0], (node.right,)
            triggered[node] = triggered.get(node, False) or bool(len(samples))
        elif isinstance(node, tree.Timed):
            samples = _read_by(node, samples, timeline)
        waiting += [(child, samples) for child in reversed(children)]
    return tuple(node for node, ever in triggered.items() if not ever)


def _has_implication(node: Formula) -> bool:
    return any(isinstance(part, tree.Implies) for part in tree.subformulas(node))


def _read_by(node: tree.Timed, samples: np.ndarray, timeline: Timeline) -> np.ndarray:
    """From the start of the first sample's window to the end of the last one's."""
    early, late = (timeline.read_by(node, int(sample)) for sample in samples[[0, -1]])
    if isinstance(node, tree.Binary):  # its left side counts from the present on
        return np.arange(min(early.start, samples[0]), max(late.stop, samples[-1] + 1))
    return np.arange(early.start, late.stop)
