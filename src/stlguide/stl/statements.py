"""A task of several statements, as rtamt's specification files have them.

specification Name             # these three say nothing here
from messages import Type
input float speed
const float limit = 3.5        # these two name a value for the statements that follow
fast = speed > limit
out = always not fast          # the last statement is the task; its name may be left out
"""

from typing import Any

from stlguide.expr.conditions import Truth, throughout
from stlguide.expr.notation import CONSTANT_WORDS
from stlguide.stl.cursor import NOT_EQUALITY
from stlguide.stl.names import Value
from stlguide.stl.parser import Parser, Scope
from stlguide.stl.tokens import Token
from stlguide.stl.tree import Formula

_QUALIFIERS = ("specification", "input", "output", "internal", "const")
_TYPES = ("float", "real", "int", "long", "bool", "complex")


def read_specification(text: str, scope: Scope) -> Formula:
    """The formula that `text` spells, in one statement or several."""
    return _Statements(text, scope).task()


class _Statements(Parser):
    def __init__(self, text: str, scope: Scope) -> None:
        super().__init__(text, scope)
        self.declaring, self.declared = {*_QUALIFIERS, *_TYPES}, {"out"}
        self.unused: dict[str, Token] = {}  # formulas that have been given a name

    def task(self) -> Formula:
        while True:
            target, first = self.target(), self.peek()
            value = self.operand(Value, 0)
            while self.accept(";"):
                pass
            if target is None or self.peek().kind == "end":
                break
            self.sizes.check_value(value)
            if isinstance(value, Truth):
                value, self.unused[target.text] = value.named(target.text), target
            self.bound[target.text] = value
        if self.peek().kind != "end":
            raise self.unexpected("an operator")
        if target and target.text not in self.declared and not isinstance(value, Truth):
            raise self.error(self.tokens[self.tokens.index(target) + 1], NOT_EQUALITY)
        self.sizes.check_value(value := self.require(value, Truth, first))
        for name, token in self.unused.items():
            why = "only the last statement is the task, so join them there with &"
            raise self.error(token, f"{name} would not be checked: {why}")
        return throughout(value)

    def name(self, token: Token) -> Value:
        self.unused.pop(token.text, None)
        return super().name(token)

    def target(self) -> Token | None:
        """Pass over declarations, and over the `name =` that may begin a statement."""
        while self.declaration():
            pass
        token = self.peek()
        if token.kind != "word" or self.peek(1).kind != "=":
            return None
        if token.text in self.bound:
            raise self.error(token, f"the name {token.text!r} is defined twice")
        taken = token.text in (*CONSTANT_WORDS, "t") or self.knows(token.text)
        if taken and token.text.partition(".")[0] not in self.declared:
            raise self.error(self.peek(1), f"{token.text} has a meaning already; {NOT_EQUALITY}")
        self.position += 2
        return token

    def declaration(self) -> bool:
        words: list[Any] = [self.peek(k).kind == "word" and self.peek(k).text for k in range(4)]
        if all(words) and words[::2] == ["from", "import"]:
            self.declaring.add(words[3])
            self.position += 4
            return True
        if words[0] not in self.declaring or not words[1] or self.goes_on():
            return self.accept(";")
        self.take()
        if words[0] == "specification" or words[0] not in _QUALIFIERS:
            self.declared.add(words[1])
            self.position += self.peek(1).kind != "="
        return True

    def goes_on(self) -> bool:
        """Whether a word such as `input` is a signal with an operator after it: `input and x`."""
        ends = self.peek(2).kind == ";" or self.source.starts_line(self.position + 2)
        return bool(self.infix(1)) and not (ends and not self.knows(self.peek().text))
