"""How a task depends on time, which decides what must be known of a log's clock."""

import math
from collections.abc import Collection

from stlguide.expr.tree import TIME
from stlguide.io.logs.log import Timing
from stlguide.stl import tree
from stlguide.stl.recall import Echo


def timing_of(formula: tree.Formula, names: Collection[str], echoes: Collection[Echo]) -> Timing:
    windows = [node.window for node in tree.subformulas(formula) if hasattr(node, "window")]
    lengths = {window.high if window.high < math.inf else window.low for window in windows}
    bounds = sorted(length for length in lengths | {echo.delay for echo in echoes} if length)
    return Timing(tuple(bounds), TIME in names, TIME in names or _is_anchored(formula))


def _is_anchored(node: tree.Formula) -> bool:
    """Whether it speaks of the first sample, or of a time after it, and not of the whole log."""
    if isinstance(node, tree.Always | tree.Eventually):
        return node.window != tree.Window()
    return isinstance(node, tree.Timed | tree.Comparison) or any(map(_is_anchored, node.children))
