"""A place among the tokens of a text, and what can be told by looking ahead from it."""

from collections.abc import Callable
from typing import Any

from stlguide.expr.notation import (
    BINDING,
    INFIX_WORDS,
    PREFIX_WORDS,
    SOFT_INFIX_WORDS,
    SOFT_PREFIX_WORDS,
    keyword,
)
from stlguide.expr.tree import TIME
from stlguide.runtime.errors import InputError
from stlguide.stl.names import Names
from stlguide.stl.tokens import Token, Tokens, marked

NOT_EQUALITY = "write == to compare, or >= and <="


class Cursor:
    def __init__(self, source: Tokens, names: Names) -> None:
        self.source, self.text, self.tokens, self.names = source, source.text, source.tokens, names
        self.position = 0
        self.bound: dict[str, Any] = {}  # parameters, and the variables of generators

    def knows(self, name: str) -> bool:
        return name in self.bound or name in self.names

    def is_stem(self, name: str) -> bool:
        """Whether `name` with an index may be a signal's name, though there is no such array."""
        names = self.names
        if name in self.bound or name in names.definitions or name in names.arrays:
            return False
        return not names.strict or any(each.startswith(f"{name}[") for each in names.signals)

    def peek(self, ahead: int = 0) -> Token:
        place = self.position + ahead
        return self.tokens[place if place < len(self.tokens) else -1]

    def take(self) -> Token:
        self.position += 1
        return self.peek(-1)

    def accept(self, text: str) -> bool:
        """Take the next token if it is this word or sign."""
        found = self.peek().text == text and self.peek().kind != "name"
        self.position += found
        return found

    def expect(self, *texts: str) -> None:
        if not any(map(self.accept, texts)):
            raise self.unexpected(repr(texts[0]))

    def variables(self) -> list[str]:
        """Those of a loop, up to its `in`."""
        bracketed, found = self.accept("("), list[str]()
        while not found or self.accept(","):
            if self.peek().kind != "word" or self.peek().text in (*found, "in"):
                raise self.unexpected("a new variable")
            found.append(self.take().text)
        if bracketed:
            self.expect(")")
        self.expect("in")
        return found

    def error(self, token: Token, message: str) -> InputError:
        return marked(self.text, token.start, message)

    def unexpected(self, wanted: str) -> InputError:
        token = self.peek()
        if token.kind == "=":
            return self.error(token, NOT_EQUALITY)
        found = "the text ends" if token.kind == "end" else f"found {token.text[:40]!r}"
        return self.error(token, f"expected {wanted}, but {found}")

    def at(self, token: Token, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, marking `token` in any error."""
        try:
            return function(*arguments)
        except InputError as error:
            raise self.error(token, str(error)) from None

    def infix(self, ahead: int = 0) -> str:
        """The binary operator that the next token spells, or nothing."""
        token = self.peek(ahead)
        if token.kind == "word":
            word, assigned = keyword(token.text), self.peek(ahead + 1).kind == "="
            return "" if assigned else INFIX_WORDS.get(word) or SOFT_INFIX_WORDS.get(word, "")
        return token.kind if token.kind in BINDING else ""

    def prefix_word(self) -> str:
        """The operator that the next word spells, unless what follows shows it to be a name."""
        word, after = self.peek(), self.peek(1)
        if not (op := PREFIX_WORDS.get(keyword(word.text), "")):
            return self._soft_prefix_word()
        is_name = self.knows(word.text)
        if self.names.strict and not is_name:
            return op
        if after.kind == "[":
            if word.text in self.bound or self.names.is_compound(word.text):
                return op if self.source.opens_window(self.position + 1) else ""
            return "" if self.indexed_by_time(1) else op
        if after.kind in ("+", "-"):
            looks_like_sign = self._sign_follows()
            if looks_like_sign and is_name:
                both = f"`{word.text}` for the signal or {word.text} (...) for the operator"
                raise self.error(word, f"{word.text} is ambiguous here; write {both}")
            return op if looks_like_sign else ""
        if after[:2] == ("word", "U") and not is_name:
            return op
        return op * self._operand_follows()

    def _soft_prefix_word(self) -> str:
        word, after = self.peek().text, self.peek(1)
        if not (op := SOFT_PREFIX_WORDS.get(keyword(word), "")):
            return ""
        if after.kind == "(" and (word == "prev" or self.names.is_template(word)):
            return ""  # a call
        is_name = self.knows(word)
        if is_name and self.source.starts_line(self.position + 1):
            return ""  # the end of a statement
        surely = len(word) > 1 and not is_name
        if after.kind == "[":
            is_list = self.source.holds_list(self.position + 1)
            return op * (self.source.opens_window(self.position + 1) or (surely and is_list))
        if after.kind in ("+", "-"):
            # With no list of signals, `next -1` is more likely a difference.
            return op * (surely and (self.names.strict or op in "OH") and self._sign_follows())
        return op * self._operand_follows()

    def _operand_follows(self) -> bool:
        is_call = self.names.is_template(self.peek(1).text) and self.peek(2).kind == "("
        return is_call or self.source.starts_operand(self.position + 1)

    def _sign_follows(self) -> bool:
        sign = self.peek(1)
        return self.text[sign.start - 1].isspace() and self.peek(2).start == sign.start + 1

    def indexed_by_time(self, ahead: int = 0) -> bool:
        spelt = [self.peek(ahead + step).text for step in range(3)]
        return spelt == ["[", TIME, "]"] and TIME not in self.bound
