"""Text to expressions and formulas, by precedence climbing.

A parser generator would add its start-up to every command, and could not say as exactly what is
wrong: the same brackets hold numbers or formulas, and a name may be either.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from stlguide.expr.notation import (
    BINDING,
    COMPARISONS,
    INFIX_WORDS,
    PREFIX,
    PREFIX_WORDS,
    SIGN,
    keyword,
)
from stlguide.expr.operators import FUNCTIONS
from stlguide.expr.tape import lower
from stlguide.expr.tree import TIME, Expr, apply, number, signal
from stlguide.runtime.errors import InputError, unknown
from stlguide.stl import tree
from stlguide.stl.size import DEEPEST, TOO_DEEP, SizeCheck
from stlguide.stl.tokens import Token, marked, tokenise
from stlguide.stl.tree import Formula, Window

_NUMBERS = {"pi": math.pi, "π": math.pi, "inf": math.inf, "∞": math.inf}
_FOREIGN = ("once", "historically", "since", "next", "prev", "rise", "fall", "iff", "xor", "unless")

Value = Expr | Formula


@dataclass
class Scope:
    """What names mean. Unless `strict`, a name that is not listed is a signal too.

    `helpers` are functions that make a formula of expressions and points (tuples of them).
    """

    signals: Collection[str] = ()
    definitions: Mapping[str, Value] = field(default_factory=dict)
    helpers: Mapping[str, Callable[..., Formula]] = field(default_factory=dict)
    strict: bool = True
    sizes: SizeCheck = field(default_factory=SizeCheck)

    def __contains__(self, name: object) -> bool:
        return name in self.signals or name in self.definitions

    def lookup(self, name: str) -> Value:
        if name in self.definitions:
            return self.definitions[name]
        if name in self.signals or name == TIME or not self.strict:
            return signal(name)
        raise unknown("name", name, [*self.signals, *self.definitions])

    def value(self, text: str) -> Value:
        return _Parser(text, self).whole(Value)

    def formula(self, text: str) -> Formula:
        return _Parser(text, self).whole(Formula)

    def expression(self, text: str) -> Expr:
        return _Parser(text, self).whole(Expr)


def constant(expression: Any) -> float:
    """The value of an expression that reads no signal."""
    if not isinstance(expression, Expr) or (folded := lower([expression])[0]).op != "number":
        raise InputError("expected a fixed number")
    return folded.value


class _Parser:
    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope = text, scope
        self.tokens = tokenise(text, scope)
        self.position = self.depth = 0

    def whole(self, kind: Any) -> Any:
        first = self.peek()
        value = self.climb(0)
        if self.peek().kind != "end":
            raise self.unexpected("an operator")
        self.require(value, kind, first)
        if isinstance(value, Formula):
            self.scope.sizes.check(value)
        else:
            self.scope.sizes.check_terms(value)
        return value

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        self.position += 1
        return self.peek(-1)

    def expect(self, *kinds: str) -> None:
        if self.peek().kind not in kinds:
            raise self.unexpected(repr(kinds[0]))
        self.take()

    def error(self, token: Token, message: str) -> InputError:
        return marked(self.text, token.start, message)

    def unexpected(self, wanted: str) -> InputError:
        token = self.peek()
        for near in (token, self.peek(-1)):
            if near.kind == "word" and near.text in _FOREIGN and near.text not in self.scope:
                return self.error(near, f"the operator {near.text!r} is not supported")
        found = "the text ends" if token.kind == "end" else f"found {token.text[:40]!r}"
        return self.error(token, f"expected {wanted}, but {found}")

    def at(self, token: Token, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, marking `token` in any error."""
        try:
            return function(*arguments)
        except InputError as error:
            raise self.error(token, str(error)) from None

    def require(self, value: Any, kind: Any, token: Token) -> Any:
        if isinstance(value, kind):
            return value
        if isinstance(value, tuple):
            message = "a list can only be a region's point; intervals are closed, as in F[0,5]"
        elif kind is Formula:
            message = "expected a formula, but this is a number; compare it, as in x >= 0"
        else:
            message = "expected a number, but this is a formula"
        raise self.error(token, message)

    def operand(self, kind: Any, weakest: int) -> Any:
        first = self.peek()
        return self.require(self.climb(weakest), kind, first)

    def infix(self, ahead: int = 0) -> str:
        """The binary operator that the next token spells, or nothing."""
        token = self.peek(ahead)
        if token.kind == "word":
            return INFIX_WORDS.get(keyword(token.text), "")
        return token.kind if token.kind in BINDING else ""

    def climb(self, weakest: int) -> Any:
        """Read on while operators bind tighter than `weakest`."""
        first = self.peek()
        self.depth += 1
        if self.depth > 2 * DEEPEST:  # an operator and its brackets make one level
            raise self.error(first, TOO_DEEP)
        left = self.prefix()
        while BINDING.get(op := self.infix(), 0) > weakest:
            self.require(left, Formula if BINDING[op] < PREFIX else Expr, first)
            if op in COMPARISONS:
                left = self.chain(left)
            elif BINDING[op] < PREFIX:
                left = self.connective(op, left)
            else:
                self.take()
                left = apply(op, left, self.operand(Expr, BINDING[op] - (op == "^")))
        self.depth -= 1
        return left

    def chain(self, left: Expr) -> Formula:
        links: list[tree.Comparison] = []
        while (op := self.infix()) in COMPARISONS:
            token = self.take()
            if links and (links[0].op[0] != op[0] or op == "!="):
                raise self.error(token, "a chain of comparisons must run one way; join them with &")
            links.append(tree.Comparison(left, op, self.operand(Expr, BINDING[op])))
            self.at(token, self.scope.sizes.check_terms, links[-1].margin)
            left = links[-1].right
        return tree.And(tuple(links)) if len(links) > 1 else links[0]

    def connective(self, op: str, left: Formula) -> Formula:
        if op in "&|":
            operands = [left]
            while self.infix() == op:
                self.take()
                operands.append(self.operand(Formula, BINDING[op]))
            return (tree.And if op == "&" else tree.Or)(tuple(operands))
        word = self.take().text
        window = Window() if op == "->" else self.window()
        right = self.operand(Formula, BINDING[op])
        if BINDING.get(self.infix()) == BINDING[op]:
            choices = f"(a {word} b) {word} c or a {word} (b {word} c)"
            raise self.error(self.peek(), f"tools group this differently; add brackets: {choices}")
        return (
            tree.Implies(left, right) if op == "->" else tree.Until(left, right, window, op == "U")
        )

    def window(self) -> Window:
        if self.peek().kind != "[":
            return Window()
        opening = self.take()
        low = self.at(self.peek(), constant, self.operand(Expr, 0))
        self.expect(",", ":")
        high = self.at(self.peek(), constant, self.operand(Expr, 0))
        self.expect(*("])" if high == math.inf else "]"))
        return self.at(opening, Window, low, high)

    def prefix(self) -> Any:
        token = self.peek()
        kind = (token.kind == "word" and self.prefix_word()) or token.kind
        if kind not in ("number", "word", "name", "(", "[", "+", "-", "!", "F", "G"):
            raise self.unexpected("a number, a name or '('")
        self.take()
        match kind:
            case "number":
                if math.isinf(float(token.text)):
                    raise self.error(token, "this number is too large")
                return number(float(token.text))
            case "+":
                return self.operand(Expr, SIGN)
            case "-":
                return -self.operand(Expr, SIGN)
            case "!":
                return tree.Not(self.operand(Formula, PREFIX))
            case "F" | "G":
                window = self.window()
                temporal = tree.Eventually if kind == "F" else tree.Always
                return temporal(self.operand(Formula, PREFIX), window)
            case "(" | "[":
                items = self.items(")" if kind == "(" else "]")
                return items[0] if kind == "(" and len(items) == 1 else items
        return self.call(token) if self.peek().kind == "(" else self.name(token)

    def prefix_word(self) -> str:
        """The operator that the next word spells, unless what follows shows it to be a name."""
        word, after = self.peek(), self.peek(1)
        op = PREFIX_WORDS.get(keyword(word.text), "")
        is_name = word.text in self.scope
        if not op or (self.scope.strict and not is_name):
            return op
        if after.kind == "[":
            return "" if self.indexed_by_time(1) else op
        if after.kind in ("+", "-"):
            looks_like_sign = self.text[after.start - 1].isspace() and (
                self.peek(2).start == after.start + 1
            )
            if looks_like_sign and is_name:
                both = f"`{word.text}` for the signal or {word.text} (...) for the operator"
                raise self.error(word, f"{word.text} is ambiguous here; write {both}")
            return op if looks_like_sign else ""
        if after.kind == "word":
            return "" if self.infix(1) and (is_name or after.text != "U") else op
        return op if after.kind in ("number", "name", "(", "!", "F", "G") else ""

    def indexed_by_time(self, ahead: int = 0) -> bool:
        return [self.peek(ahead + step).text for step in range(3)] == ["[", TIME, "]"]

    def items(self, closing: str) -> tuple[Any, ...]:
        items = [self.climb(0)]
        while self.peek().kind == ",":
            self.take()
            items.append(self.climb(0))
        self.expect(closing)
        return tuple(items)

    def name(self, token: Token) -> Value:
        if token.kind == "word" and token.text not in self.scope:
            if (word := keyword(token.text)) in _NUMBERS:
                return number(_NUMBERS[word])
            if word in ("true", "false"):
                return tree.Constant(word == "true")
            if word in _FOREIGN and self.peek().kind in ("[", "word") and not self.infix():
                raise self.unexpected("an operator")
        if self.indexed_by_time():
            self.position += 3
        return self.at(token, self.scope.lookup, token.text)

    def call(self, token: Token) -> Value:
        name, helpers = token.text, self.scope.helpers
        if name in _FOREIGN:
            raise self.unexpected("an operator")
        if name not in FUNCTIONS and name not in helpers:
            if name in self.scope:
                raise self.error(token, f"{name!r} is not a function; to multiply, write *")
            raise self.error(token, str(unknown("function", name, [*FUNCTIONS, *helpers])))
        self.take()
        arguments = self.items(")")
        if name in helpers:
            return self.at(token, helpers[name], *arguments)
        if FUNCTIONS[name] not in (None, len(arguments)):
            raise self.error(token, f"{name} takes {FUNCTIONS[name]} argument(s)")
        return apply(name, *(self.require(argument, Expr, token) for argument in arguments))
