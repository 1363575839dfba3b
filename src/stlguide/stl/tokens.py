"""Text to tokens, with every spelling of a symbol that is read."""

import re
from collections.abc import Container
from typing import NamedTuple

from stlguide.expr.notation import NAME
from stlguide.runtime.errors import InputError

LONGEST_TEXT = 200_000

_SYMBOLS = {
    "!": "! ~ ¬",
    "&": "& && ∧",
    "|": "| || ∨",
    "->": "-> => → ⇒ ⟹",
    "G": "□ ◻ ☐",
    "F": "◇ ◊ ♢ ⋄",
    "<=": "<= ≤ ⩽",
    ">=": ">= ≥ ⩾",
    "!=": "!= !== ~= ≠",
    "-": "- −",
    "*": "* × ·",
    "^": "^ **",
    **{symbol: symbol for symbol in ["==", "<", ">", "+", "/", "(", ")", "[", "]", ",", ":"]},
}
_MEANING = {
    spelling: kind for kind, spellings in _SYMBOLS.items() for spelling in spellings.split()
}
_HINTS = {
    "=": "write == to compare, or >= and <=",
    "=<": "write <=",
    **dict.fromkeys(["<->", "<=>", "↔", "⇔"], "write (a -> b) & (b -> a)"),
    **dict.fromkeys("`'\"", "the quoted name is not closed"),
    **dict.fromkeys("{}", "write an interval as F[0,5] and group with ( )"),
}

# A name with a unit or an index, such as `speed (m/s)` or `joint[2]`, needs no quotes if known.
_SUFFIXED = re.compile(NAME.pattern + r" ?[(\[][^()\[\]]+[)\]]")
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<word>{NAME.pattern}|∞)"
    r"""|(?P<name>`[^`]+`|"[^"]+"|'[^']+')"""
    rf"|{'|'.join(map(re.escape, sorted([*_MEANING, *_HINTS], key=len, reverse=True)))}|\S"
)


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


def tokenise(text: str, known: Container[str] = ()) -> list[Token]:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the text is too long: {len(text):,} characters, over {LONGEST_TEXT:,}")
    tokens, position = [], 0
    while match := _TOKEN.search(text, position):
        kind, found, (start, position) = match.lastgroup, match.group(), match.span()
        if kind == "name":
            found = found[1:-1]
        elif kind == "word" and (whole := _SUFFIXED.match(text, start)) and whole.group() in known:
            kind, found, position = "name", whole.group(), whole.end()
        elif kind is None:
            if found not in _MEANING:
                hint = f": {_HINTS[found]}" if found in _HINTS else ""
                raise marked(text, start, f"unknown character {found!r}{hint}")
            kind = _MEANING[found]
            position += kind in "FG" and text.startswith("_[", position)
        tokens.append(Token(kind, found, start))
    return [*tokens, Token("end", "", len(text.rstrip()))]
