"""Text to expressions and formulas, by precedence climbing.

A parser generator would add its start-up to every command, and could not say as exactly what is
wrong: the same brackets hold numbers or formulas, and a name may be either.

Values are built as they are read. So the body of a generator is read once for each turn of its
loops, and a definition with parameters once for each call.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stlguide.expr import arrays
from stlguide.expr.arrays import Array, Numeric, constant, whole_number
from stlguide.expr.conditions import Conditions, Truth, connect, each, single, throughout
from stlguide.expr.notation import BINDING, COMPARISONS, NAME, PREFIX, SIGN, keyword
from stlguide.expr.shapes import entry_name
from stlguide.expr.tree import Expr, number
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl import texts, tree
from stlguide.stl.cursor import Cursor
from stlguide.stl.functions import OF_FORMULAS
from stlguide.stl.names import Names, Template, Value, mismatch
from stlguide.stl.predicates import is_true
from stlguide.stl.printing import brief
from stlguide.stl.size import DEEPEST, TOO_DEEP
from stlguide.stl.tokens import Token, Tokens
from stlguide.stl.tree import Formula, Window

_NUMBERS = {"pi": math.pi, "π": math.pi, "inf": math.inf, "∞": math.inf}
_CONNECTIVES = {"&": tree.And, "|": tree.Or}
_EQUIVALENCES = {"->": tree.Implies, "<->": Formula.iff, "xor": lambda p, q: ~p.iff(q)}
_WAITS = {"U": Formula.until, "W": Formula.unless, "S": Formula.since}
_WINDOWED = {"F": tree.Eventually, "G": tree.Always, "O": tree.Once, "H": tree.Historically}
_SHIFTS: dict[str, Any] = {
    "X": tree.Next,
    "Y": tree.Previous,
    "sY": partial(tree.Previous, strong=True),
}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

Bindings = dict[str, Any]


@dataclass
class Scope(Names):
    """Reads texts with these names."""

    _read: dict[str, Tokens] = field(default_factory=dict)

    def tokens(self, text: str) -> Tokens:
        if text not in self._read:
            self._read[text] = Tokens(text, self.is_plain)
        return self._read[text]

    def value(self, text: str, kind: Any = Value) -> Any:
        return Parser(text, self).whole(kind)

    def expression(self, text: str) -> Expr:
        """An array of one entry will do."""
        found = self.value(text, Numeric)
        return entries[0] if len(entries := arrays.flat(found)) == 1 else self.value(text, Expr)


class Parser(Cursor):
    def __init__(self, text: str, scope: Scope, depth: int = 0) -> None:
        super().__init__(scope.tokens(text), scope)
        self.scope, self.sizes, self.depth = scope, scope.sizes, depth

    def skip_time(self) -> None:
        self.position += 3 * self.indexed_by_time()

    def whole(self, kind: Any) -> Any:
        first = self.peek()
        value = self.climb(0)
        if self.peek().kind != "end":
            raise self.unexpected("an operator")
        self.sizes.check_value(value := self.require(value, kind, first))
        return value

    def require(self, value: Any, kind: Any, token: Token) -> Any:
        if kind is Truth:
            value = self.as_truth(value)
        if not isinstance(value, kind):
            raise self.error(token, mismatch(value, kind))
        return value

    def as_truth(self, value: Any) -> Any:
        """Where a formula is needed, a log's signal is a Boolean. All else stays as it is."""
        if not self.scope.logged:
            return value
        if isinstance(value, list):
            return list(map(self.as_truth, value))
        if isinstance(value, Array) and all(map(texts.signal_in, value.entries.flat)):
            return each(arrays.elementwise(texts.is_set, value).entries)
        return texts.is_set(value) if texts.signal_in(value) else value

    def operand(self, kind: Any, weakest: int) -> Any:
        first = self.peek()
        return self.require(self.climb(weakest), kind, first)

    def made(self, token: Token, function: Any, *arguments: Any) -> Any:
        """The result of an operation, whose entries count towards the limit of expansion."""
        value = self.at(token, function, *arguments)
        if isinstance(value, Array | Conditions) and value.entries.dtype == object:
            self.at(token, self.sizes.expand, value.entries.size)
        elif isinstance(value, Formula) and value.spelt:  # it holds an operand twice
            self.at(token, self.sizes.check, value)
        return value

    def climb(self, weakest: int) -> Any:
        """Read on while operators bind tighter than `weakest`."""
        first = self.peek()
        self.depth += 1
        if self.depth > 2 * DEEPEST:  # an operator and its brackets make one level
            raise self.error(first, TOO_DEEP)
        left = self.prefix()
        while self.peek().kind == "[" and isinstance(left, Array | Conditions):
            left = self.at(self.peek(1), left.__getitem__, self.index())
            self.skip_time()
        while BINDING.get(op := self.infix(), 0) > weakest:
            left = self.require(left, Truth if BINDING[op] < PREFIX else Numeric, first)
            if op in COMPARISONS:
                left = self.chain(left)
            elif BINDING[op] < PREFIX:
                left = self.connective(op, left)
            else:
                token, right = self.take(), self.operand(Numeric, BINDING[op] - (op == "^"))
                left = self.made(token, arrays.combine, op, left, right)
        self.depth -= 1
        return left

    def chain(self, left: Any) -> Any:
        links, first = list[Truth](), self.infix()
        if first in ("==", "!=") and (flag := self.flag(left, first)) is not None:
            return flag
        while (op := self.infix()) in COMPARISONS:
            token = self.take()
            if links and (first[0] != op[0] or op == "!="):
                raise self.error(token, "a chain of comparisons must run one way; join them with &")
            right = self.operand(Numeric, BINDING[op])
            links.append(link := self.made(token, arrays.compare, left, op, right))
            self.at(token, self.sizes.check_terms, *tree.margins(single(link)))
            left = right
        return connect(tree.And, *links) if len(links) > 1 else links[0]

    def flag(self, left: Any, op: str) -> Formula | None:
        """`mode == "AUTO"` or `armed == true`, if that is what follows."""
        place, right = self.position + 1, self.peek(1)
        if not self.scope.logged:
            return None
        if self.knows(right.text):  # it is that name, if the name needs quotes
            is_text = self.source.is_text(place) and bool(NAME.fullmatch(right.text))
        else:
            is_text = (self.source.may_be_text if self.scope.strict else self.source.is_text)(place)
        if is_text:
            self.position += 2
            return self.at(right, texts.reads, left, op, right.text)
        word = keyword(right.text) if right.kind == "word" and not self.knows(right.text) else ""
        if word not in ("true", "false") or not texts.signal_in(left):
            return None
        self.position += 2
        return texts.is_set(left) if (word == "true") == (op == "==") else ~texts.is_set(left)

    def connective(self, op: str, left: Any) -> Any:
        token = self.peek()
        if op in _CONNECTIVES:
            operands = [left]
            while self.infix() == op:
                self.take()
                operands.append(self.operand(Truth, BINDING[op]))
            return self.made(token, connect, _CONNECTIVES[op], *operands)
        word = self.take().text
        window = Window() if op in _EQUIVALENCES else self.window()
        right = self.operand(Truth, BINDING[op])
        if BINDING.get(self.infix()) == BINDING[op]:
            other = self.peek().text
            choices = f"(a {word} b) {other} c or a {word} (b {other} c)"
            raise self.error(self.peek(), f"tools group this differently; add brackets: {choices}")
        if op in _EQUIVALENCES:
            return self.made(token, connect, _EQUIVALENCES[op], left, right)
        left, right = (self.at(token, single, side) for side in (left, right))
        waiting = partial(_WAITS[op[0]], inclusive=op in _WAITS)
        return self.made(token, waiting, left, right, window.low, window.high)

    def window(self) -> Window:
        if self.peek().kind != "[":
            return Window()
        opening = self.take()
        low, low_unit = self.duration()
        self.expect(",", ":")
        high, high_unit = self.duration()
        low, high = low / (low_unit or high_unit or 1), high / (high_unit or low_unit or 1)
        self.expect(*("])" if high == math.inf else "]"))
        return self.at(opening, Window, low, high)

    def duration(self) -> tuple[float, float | None]:
        """A bound, and how many of its unit make a second, if it has one."""
        length = self.at(self.peek(), constant, self.operand(Expr, 0))
        return length, next((_PER_SECOND[unit] for unit in _PER_SECOND if self.accept(unit)), None)

    def prefix(self) -> Any:
        token = self.peek()
        kind = (token.kind == "word" and self.prefix_word()) or token.kind
        if kind not in ("number", "word", "name", "(", "[", "+", "-", "!", *_WINDOWED, *_SHIFTS):
            raise self.unexpected("a number, a name or '('")
        self.take()
        match kind:
            case "number":
                if math.isinf(float(token.text)):
                    raise self.error(token, "this number is too large")
                return number(float(token.text))
            case "+":
                return self.operand(Numeric, SIGN)
            case "-":
                return self.made(token, lambda value: -value, self.operand(Numeric, SIGN))
            case "!":
                return self.made(token, connect, tree.Not, self.operand(Truth, PREFIX))
            case _ if kind in _WINDOWED:
                window = self.window()
                return _WINDOWED[kind](self.timed_operand(), window)
            case _ if kind in _SHIFTS:
                return _SHIFTS[kind](self.timed_operand())
            case "(" | "[":
                items = self.items(")" if kind == "(" else "]")
                if kind == "(" and len(items) == 1:
                    return items[0]
                rows = items[0] if len(items) == 1 and isinstance(items[0], list) else items
                if any(isinstance(row, Truth) for row in rows):
                    rows = self.as_truth(rows)
                return self.made(token, arrays.stack, rows)
        return self.call(token) if self.is_call(token.text) else self.name(token)

    def timed_operand(self) -> Formula:
        return self.at(self.peek(), single, self.operand(Truth, PREFIX))

    def is_call(self, name: str) -> bool:
        """After any other name than a function's, a bracket on a new line begins a statement."""
        if self.peek().kind != "(":
            return False
        known = name in self.scope.functions or self.scope.is_template(name)
        return known or not self.source.starts_line(self.position)

    def items(self, closing: str) -> list[Any]:
        """What stands between commas. A generator gives a list."""
        items: list[Any] = []
        while not items or self.accept(","):
            loops = self.source.loops.get(self.position)
            items.append(self.climb(0) if loops is None else self.generator(loops))
        self.expect(closing)
        return items

    def generator(self, loops: int) -> list[Any]:
        """`body for ... in ... if ...`, where the first `for` is the token at `loops`."""
        body, outer, token = self.position, self.bound, self.tokens[loops]
        self.position, self.depth = loops, self.depth + 2
        turns = [outer]
        while self.peek().text in ("for", "if") and turns:
            turns = self.clause(turns, loops - body)
        end, values = self.position if turns else self.source.item_ends.get(loops, loops), []
        for bound in self.sizes.turns(turns):
            self.position, self.bound = body, bound
            values.append(self.climb(0))
            if self.position != loops:
                raise self.unexpected("an operator")
            if len(values) == 1 and isinstance(values[0], Formula):
                self.at(token, self.sizes.check, values[0], 0, len(turns))
        self.position, self.bound, self.depth = end, outer, self.depth - 2
        return values

    def clause(self, turns: list[Bindings], body: int) -> list[Bindings]:
        """The turns that follow from one more `for` or `if`, for a body of that many tokens."""
        token = self.take()
        variables = self.variables() if token.text == "for" else []
        start, first, found = self.position, self.peek(), []
        for bound in self.sizes.turns(turns):
            self.position, self.bound = start, bound
            rows = self.operand(Array | Conditions if variables else Formula, 0)
            self.at(token, self.sizes.expand, self.position - start)
            if variables:
                self.at(
                    token,
                    self.sizes.expand,
                    len(rows) * (body if self.peek().kind in (")", "]") else 1),
                )
                found += [bound | self.at(first, _unpacked, variables, row) for row in rows]
            elif self.at(first, is_true, rows):
                self.at(token, self.sizes.expand, body)
                found.append(bound)
        return found

    def index(self) -> tuple[int | slice, ...]:
        parts: list[int | slice] = []
        self.take()
        while not parts or self.accept(","):
            start = None if self.peek().kind == ":" else self.place()
            if self.accept(":") or start is None:
                parts.append(slice(start, None if self.peek().kind in (",", "]") else self.place()))
            else:
                parts.append(start)
        self.expect("]")
        return tuple(parts)

    def place(self) -> int:
        """Only a written minus counts from the end, so `x[i - 1]` cannot wrap round unseen."""
        first = self.peek()
        place = self.at(first, whole_number, self.operand(Expr, 0))
        if place < 0 and first.kind != "-":
            raise self.error(first, f"the index {place} is out of range: the first is 0")
        return place

    def name(self, token: Token) -> Value:
        name = token.text
        if token.kind == "word" and not self.knows(name):
            if (word := keyword(name)) in _NUMBERS:
                return number(_NUMBERS[word])
            if word in ("true", "false"):
                return tree.Constant(word == "true")
        if not name:
            raise self.error(token, "a name cannot be empty")
        while self.peek().kind == "[" and not self.indexed_by_time() and self.is_stem(name):
            name = entry_name(name, self.index())  # of an array that is not known as a whole
        value = self.bound[name] if name in self.bound else self.at(token, self.scope.lookup, name)
        self.skip_time()
        if isinstance(value, Template):
            raise self.error(token, f"write {value.usage(name)}")
        if self.peek().kind == "[" and not isinstance(value, Array | Conditions):
            raise self.error(self.peek(), f"{name} is not an array, so it takes no index")
        return value

    def call(self, token: Token) -> Value:
        name, functions = token.text, self.scope.functions
        template = self.scope.definitions.get(name)
        if name not in functions and not isinstance(template, Template):
            if self.knows(name):
                raise self.error(token, f"{name!r} is not a function; to multiply, write *")
            known = [*functions, *filter(self.scope.is_template, self.scope.definitions)]
            raise self.error(token, str(unknown("function", name, known)))
        self.take()
        arguments = self.items(")")
        if isinstance(template, Template):
            return self.expanded(token, template, arguments)
        if name in OF_FORMULAS:
            arguments = self.as_truth(arguments)
        return self.made(token, functions[name], *arguments)

    def expanded(self, token: Token, template: Template, arguments: list[Any]) -> Value:
        """A call of a definition. A formula is named after it, as `at(3, stations[1])`."""
        if len(arguments) != len(template.parameters):
            raise self.error(token, f"write {template.usage(token.text)}")
        inner = Parser(template.text, self.scope, self.depth + 2)
        values = [self.require(argument, Value, token) for argument in arguments]
        inner.bound = dict(zip(template.parameters, values, strict=True))
        self.at(token, self.sizes.expand, len(inner.tokens))
        label = f"{token.text}({', '.join(map(_label, values))})"
        with located(label):
            value = inner.whole(Value)
        return value.named(label) if isinstance(value, Truth) else value


def _unpacked(variables: list[str], row: Any) -> Bindings:
    if len(variables) == 1:
        return {variables[0]: row}
    if (shape := arrays.shape_of(row))[:1] != (len(variables),):
        raise InputError(f"{len(variables)} variables cannot take a row of shape {shape}")
    return dict(zip(variables, row, strict=True))


def _label(argument: Any) -> str:
    with suppress(InputError):
        argument = number(constant(argument))
    if isinstance(argument, Conditions):
        argument = throughout(argument)
    return brief(argument) if isinstance(argument, Numeric | Formula) else str(argument)
