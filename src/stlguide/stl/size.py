"""Limits on the size and nesting of formulas, counted with every definition written out."""

from stlguide.expr.tree import Expr
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import Formula

DEEPEST = 100
MOST_SUBFORMULAS = 20_000
MOST_TERMS = 1_000_000
TOO_DEEP = f"nested too deeply: the limit is {DEEPEST} levels"


class SizeCheck:
    """Measures each shared part once, so an exponential blow-up is refused in linear time."""

    def __init__(self) -> None:
        self._terms: dict[Expr, int] = {}
        self._formulas: dict[int, tuple[Formula, int, int]] = {}  # holding it keeps its id unique

    def check_terms(self, root: Expr) -> None:
        stack = [root]
        while stack:
            if waiting := [arg for arg in stack[-1].args if arg not in self._terms]:
                stack += waiting
                continue
            node = stack.pop()
            self._terms[node] = 1 + sum(self._terms[arg] for arg in node.args)
            if self._terms[node] > MOST_TERMS:
                raise InputError(f"too large: over {MOST_TERMS:,} terms when written out")

    def check(self, formula: Formula, above: int = 0) -> tuple[int, int]:
        """The number of subformulas and the depth, if both are within the limits."""
        if id(formula) not in self._formulas:
            if above > DEEPEST:
                raise InputError(TOO_DEEP)
            below = [self.check(child, above + 1) for child in formula.children]
            depth = 1 + max((depth for _, depth in below), default=0)
            self._formulas[id(formula)] = formula, 1 + sum(size for size, _ in below), depth
        _, size, depth = self._formulas[id(formula)]
        if depth > DEEPEST:
            raise InputError(TOO_DEEP)
        if size > MOST_SUBFORMULAS:
            raise InputError(f"too large: over {MOST_SUBFORMULAS:,} subformulas when written out")
        return size, depth
