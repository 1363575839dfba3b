"""Text to tokens, with every spelling of a symbol that is read."""

import re
from collections.abc import Callable
from typing import NamedTuple

from stlguide.expr.notation import INFIX_WORDS, NAME, SOFT_INFIX_WORDS, keyword
from stlguide.runtime.errors import InputError

LONGEST_TEXT = 200_000

_SYMBOLS = {
    "!": "! ~ ¬",
    "&": "& && ∧",
    "|": "| || ∨",
    "->": "-> => → ⇒ ⟹",
    "<->": "<-> <=> ↔ ⇔ ⟺",
    "xor": "⊕",
    "G": "□ ◻ ☐",
    "F": "◇ ◊ ♢ ⋄",
    "<=": "<= ≤ ⩽",
    ">=": ">= ≥ ⩾",
    "!=": "!= !== ~= ≠",
    "-": "- −",
    "*": "* × ·",
    "^": "^ **",
    **{symbol: symbol for symbol in ["==", "<", ">", "+", *"/@%()[],:;="]},
}
_MEANING = {
    spelling: kind for kind, spellings in _SYMBOLS.items() for spelling in spellings.split()
}
_HINTS = {
    "/*": "the comment is not closed",
    "=<": "write <=",
    **dict.fromkeys("`'\"", "the quoted name is not closed"),
    **dict.fromkeys("{}", "write an interval as F[0,5] and group with ( )"),
}

# A name with a unit or an index, such as `speed (m/s)` or `joint[2]`, needs no quotes if known.
_SUFFIXED = re.compile(NAME.pattern + r" ?[(\[][^()\[\]]+[)\]]")
_TOKEN = re.compile(
    r"(?P<comment>(?:#|//|@ ?topic\().*|/\*[\s\S]*?\*/)"  # rtamt's ROS annotations say nothing here
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<word>{NAME.pattern}|∞)"
    r"""|(?P<name>`[^`]+`|"[^"]*"|'[^']+')"""
    rf"|{'|'.join(map(re.escape, sorted([*_MEANING, *_HINTS], key=len, reverse=True)))}|\S"
)
# What would be a divisor, if `//` were Python's: a bracket, or one word and then no further word.
_DIVISOR = re.compile(r"//\s*(?:\(|([\w.]+)\s*(?:([<>=!)])|[-+*/^%&|]|$))")
_OPERAND_STARTS = ("number", "name", "(", "!", "F", "G")


class Token(NamedTuple):
    kind: str  # "number", "word", "name" (never an operator), "end", or an operator's core spelling
    text: str
    start: int


def marked(text: str, start: int, message: str) -> InputError:
    """An error that shows the text around `start`, with a mark under it."""
    line_start = text.rfind("\n", 0, start) + 1
    line, column = text[line_start:].partition("\n")[0], start - line_start
    place = f"column {column + 1}"
    if "\n" in text.strip():
        place = f"line {len(text[: start + 1].splitlines())}, {place}"
    skipped = max(0, column - 50)
    excerpt = "".join(c if c.isprintable() else " " for c in line[skipped : column + 25])
    return InputError(f"{message} ({place})\n  {excerpt}\n  {' ' * (column - skipped)}^")


class Tokens:
    """The tokens of a text, and where its items and their generators lie."""

    def __init__(self, text: str, is_plain: Callable[[str], bool]) -> None:
        self.text, self.tokens = text, _tokenise(text, is_plain)
        self.loops: dict[int, int] = {}  # from an item's first token to its first `for`
        self.item_ends: dict[int, int] = {}  # from that `for` to the closing bracket
        self._lists: dict[int, int] = {}  # from a bracket with a , or : in it to its partner
        brackets: list[list[int]] = []  # of each open one: its place, and its latest item's
        for place, token in enumerate(self.tokens):
            if token.kind in ("(", "["):
                brackets.append([place, place + 1])
            elif not brackets:
                continue
            elif token.kind in (")", "]"):
                opening, item = brackets.pop()
                if item in self.loops:
                    self.item_ends[self.loops[item]] = place
                elif item > opening + 1:
                    self._lists[opening] = place
            elif (item := brackets[-1][1]) not in self.loops:
                if token.kind in (",", ":"):
                    brackets[-1][1] = place + 1
                elif token[:2] == ("word", "for") and self._ends_operand(place - 1):
                    self.loops[item] = place

    def opens_window(self, place: int) -> bool:
        """Whether the bracket at `place` is an interval, as in `F[0,1] p`, and not an index."""
        if place not in self._lists:
            return False
        return self.starts_operand(self._lists[place] + 1)

    def holds_list(self, place: int) -> bool:
        return place in self._lists

    def starts_operand(self, place: int) -> bool:
        """Whether the token at `place` can only begin an operand, and not follow one."""
        token = self.tokens[place]
        if token.kind != "word":
            return token.kind in _OPERAND_STARTS
        if keyword(token.text) in SOFT_INFIX_WORDS:
            return not self.joins(place)
        return token.text not in ("for", "if") and keyword(token.text) not in INFIX_WORDS

    def joins(self, place: int) -> bool:
        """Whether an operand follows the word at `place` and any interval, as after an operator."""
        interval = self.tokens[place + 1].kind == "[" and self.holds_list(place + 1)
        after = self.tokens[(self._lists[place + 1] if interval else place) + 1]
        if after.kind == "word":
            return after.text not in ("for", "if") and keyword(after.text) not in INFIX_WORDS
        return after.kind in _OPERAND_STARTS

    def starts_line(self, place: int) -> bool:
        return "\n" in self.text[self.tokens[place - 1].start : self.tokens[place].start]

    def is_text(self, place: int) -> bool:
        """Whether it is in double quotes and all that follows `==` or `!=`, as a log's text is."""
        token = self.tokens[place]
        return self.may_be_text(place) and self.text[token.start] == '"'

    def may_be_text(self, place: int) -> bool:
        token = self.tokens[place]
        quoted = token.kind == "name" and self.text[token.start] in "'\""
        compared = quoted and self.tokens[place - 1].kind in ("==", "!=")
        return compared and self.tokens[place + 1].kind not in (*"+-*/^%@[",)

    def variables(self) -> set[str]:
        """Those of all loops."""
        found, listing = set(), False
        for token in self.tokens if self.loops else ():
            if token.kind == "word" and token.text in ("for", "in"):
                listing = token.text == "for"
            elif listing:
                found.add(token.text)
        return found

    def _ends_operand(self, place: int) -> bool:
        """Elsewhere `for` is a name like any other."""
        ends = self.tokens[place].kind in ("number", "word", "name", ")", "]")
        return ends and self.tokens[place + 2].kind in ("word", "(")


def _tokenise(text: str, is_plain: Callable[[str], bool]) -> list[Token]:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the text is too long: {len(text):,} characters, over {LONGEST_TEXT:,}")
    tokens, position = list[Token](), 0
    while match := _TOKEN.search(text, position):
        kind, found, (start, position) = match.lastgroup, match.group(), match.span()
        if kind == "comment":
            if tokens and _divides(text, tokens[-1], match, is_plain):
                both = "write floor(a / b) to divide, or # for a comment"
                raise marked(text, start, f"// is ambiguous here: {both}")
            continue
        if kind == "name":
            found = found[1:-1]
        elif kind == "word" and (whole := _SUFFIXED.match(text, start)) and is_plain(whole[0]):
            kind, found, position = "name", whole.group(), whole.end()
        elif kind is None:
            if found not in _MEANING:
                hint = f": {_HINTS[found]}" if found in _HINTS else ""
                raise marked(text, start, f"unknown character {found!r}{hint}")
            kind = _MEANING[found]
            position += kind in "FG" and text.startswith("_[", position)
        tokens.append(Token(kind, found, start))
    return [*tokens, Token("end", "", len(text.rstrip()))]


def _divides(
    text: str, before: Token, comment: re.Match[str], is_plain: Callable[[str], bool]
) -> bool:
    """Whether a comment could be a floor division, of which half would be dropped unseen."""
    if before.kind not in ("number", "word", "name", ")", "]"):
        return False
    if not (after := _DIVISOR.match(comment[0])) or "\n" in text[before.start : comment.start()]:
        return False
    return not after[1] or bool(after[2]) or after[1][0].isdigit() or is_plain(after[1])
