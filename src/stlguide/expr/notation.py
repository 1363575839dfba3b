"""How the language is written: what the parser reads, and what a node prints."""

import math
import re
from collections.abc import Iterable

COMPARISONS = ("<=", "<", ">=", ">", "==", "!=")
# How tightly each operator binds.
PREFIX, SIGN, ATOM = 5, 9, 11
BINDING = {"->": 1, "<->": 1, "xor": 1, "|": 2, "&": 3, **dict.fromkeys(COMPARISONS, 6)}
BINDING |= dict.fromkeys(["U", "Ux", "W", "Wx", "S", "Sx"], 4)  # x marks the exclusive forms
BINDING |= {"+": 7, "-": 7, "*": 8, "/": 8, "@": 8, "%": 8, "^": 10}

# These words are operators only where an operator can stand, so a signal may be called F or U.
PREFIX_WORDS = {"F": "F", "eventually": "F", "ev": "F", "G": "G", "always": "G", "alw": "G"}
PREFIX_WORDS["not"] = "!"
INFIX_WORDS = {"U": "U", "until": "U", "until_exclusive": "Ux"}
INFIX_WORDS |= {"and": "&", "or": "|", "implies": "->"}
# These are common as names, and give way to one wherever it could stand. They print unquoted.
SOFT_PREFIX_WORDS = {"once": "O", "O": "O", "historically": "H", "H": "H"}
SOFT_PREFIX_WORDS |= dict.fromkeys(["next", "X", "s_next"], "X")
SOFT_PREFIX_WORDS |= {"prev": "Y", "Y": "Y", "s_prev": "sY"}
SOFT_INFIX_WORDS = {"since": "S", "S": "S", "since_exclusive": "Sx", "iff": "<->", "xor": "xor"}
SOFT_INFIX_WORDS |= dict.fromkeys(["unless", "W", "weak_until"], "W") | {"unless_exclusive": "Wx"}
CONSTANT_WORDS = ("pi", "π", "inf", "∞", "true", "false")

NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")
ENTRY = re.compile(rf"({NAME.pattern})((?:\[(?:0|[1-9][0-9]{{0,8}})\])+)")  # x[0], or x[0][1]
CALL = re.compile(rf"({NAME.pattern})\((.*)\)")

# Written out, a graph from a Python function can be exponentially long.
_LONGEST = 1_000_000

Pieces = list["str | tuple[Printable, int]"]  # text, or an operand and its least binding


class Printable:
    __slots__ = ()

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        """How tightly this node binds, and its text around its operands."""
        raise NotImplementedError


def show(value: Printable, *, expand: bool = False) -> str:
    """Text that parses back to `value`. A named formula appears by its name, unless `expand`."""
    written: list[str] = []
    stack: Pieces = [(value, 0)]
    while stack and len(written) < _LONGEST:
        piece = stack.pop()
        if isinstance(piece, str):
            written.append(piece)
            continue
        node, least = piece
        binding, pieces = node.layout(expand)
        stack += reversed(pieces if binding >= least else ["(", *pieces, ")"])
    return "".join(written) + ("..." if stack else "")


def separated(separator: str, operands: Iterable[Printable], least: int) -> Pieces:
    pieces: Pieces = []
    for operand in operands:
        pieces += [separator, (operand, least)]
    return pieces[1:]


def infix(op: str, operands: Iterable[Printable]) -> tuple[int, Pieces]:
    return BINDING[op], separated(f" {op} ", operands, BINDING[op] + 1)


def show_number(value: float) -> str:
    if math.isnan(value):
        return "(0 / 0)"
    return "pi" if value == math.pi else repr(float(value)).removesuffix(".0")


def show_name(name: str, *, as_formula: bool = False) -> str:
    if name.startswith(
        ("prev(", "delay(", "distance(geom.")
    ):  # the signal that stands for this text
        return name
    stem = entry[1] if (entry := ENTRY.fullmatch(name)) else name
    word = keyword(stem)
    taken = word in PREFIX_WORDS or word in INFIX_WORDS or word in CONSTANT_WORDS
    taken |= as_formula and (word in SOFT_PREFIX_WORDS or word in SOFT_INFIX_WORDS)
    if NAME.fullmatch(stem) and not taken:
        return name
    quote = next((quote for quote in "`\"'" if quote not in name), "`")
    return quote + name + quote


def keyword(word: str) -> str:
    """The form in which `word` is listed among the operators: `ALW_` is `alw`, `f` is not `F`."""
    word = word.removesuffix("_")
    return word.lower() if len(word) > 1 else word
