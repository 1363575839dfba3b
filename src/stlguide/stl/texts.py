"""Boolean and text signals. Both are held as numbers, so all that handles signals handles them."""

from collections.abc import Collection
from functools import lru_cache

from stlguide.expr.operators import ZERO
from stlguide.expr.past import PAST
from stlguide.expr.tree import TIME, Expr, names, number
from stlguide.runtime.errors import InputError
from stlguide.stl.printing import brief
from stlguide.stl.tree import Comparison, Flag, Formula, subformulas, transformed


@lru_cache(maxsize=1024)
def code(text: str) -> float:
    """The number that stands for `text`: 52 bits of its hash, the same in every log and task."""
    from hashlib import blake2b  # late, as most tasks have no text

    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=7).digest()
    return float(int.from_bytes(digest) >> 4)


def signal_in(value: object) -> str:
    """The signal that `value` is, now or earlier; or nothing."""
    while isinstance(value, Expr) and value.op in PAST:
        value = value.args[0]
    named = isinstance(value, Expr) and value.op == "name" and value.name
    return named if named and named != TIME else ""


def is_set(value: Expr) -> Flag:
    return Flag(value, "!=", ZERO)


def reads(value: Expr, op: str, text: str) -> Flag:
    """`value == "text"`, or `!=`."""
    if not (name := signal_in(value)):
        raise InputError("only a signal can be compared with text; put a name in backticks")
    return Flag(value, op, number(code(text)), text, (name,))


def text_signals(formula: Formula) -> frozenset[str]:
    """The signals that `formula` takes for text."""
    flags = (part for part in subformulas(formula) if isinstance(part, Flag))
    return frozenset(name for flag in flags for name in flag.texts)


def words_in(formula: Formula) -> list[Flag]:
    """The comparisons of a signal with a word."""
    return [p for p in subformulas(formula) if isinstance(p, Flag) and p.text is not None]


def equates_signals(formula: Formula) -> bool:
    """Whether a part is like `a != b`, which leaves it to the log whether they are text."""
    parts = (p for p in subformulas(formula) if type(p) is Comparison and p.op in ("==", "!="))
    return any(signal_in(part.left) and signal_in(part.right) for part in parts)


def as_spelt(word: str) -> float | str:
    """The number or truth value that a word spells, or else the word in lower case."""
    word = word.strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(word, word))
    except ValueError:
        return word


def are_words(words: Collection[str]) -> bool:
    return all(isinstance(as_spelt(word), str) for word in words)


def check_word(flag: Flag, logged: Collection[str]) -> None:
    """Refuse a word that the signal could never hold, as the task would pass without reason."""
    if flag.text is None or flag.text in logged:
        return
    name, meant = flag.texts[0], as_spelt(flag.text)
    spelt = {as_spelt(word): word for word in logged}
    if meant in spelt:
        raise InputError(f"{name!r} is never {flag.text!r}; did you mean {spelt[meant]!r}?")
    if isinstance(meant, str) and spelt and not any(isinstance(each, str) for each in spelt):
        raise InputError(
            f"{name!r} is compared with the word {flag.text!r}, but holds only values like "
            f"{next(iter(logged))}; compare it with one of those"
        )


def with_texts(formula: Formula, known: frozenset[str] = frozenset()) -> Formula:
    """The formula in which what equals a text signal is text too. Other uses of one are refused."""
    while texts := text_signals(formula) | known:
        formula = transformed(formula, lambda part: _as_text(part, texts))
        if text_signals(formula) | known == texts:
            break
    return formula


def _as_text(part: Formula, texts: frozenset[str]) -> Formula:
    if not isinstance(part, Comparison) or (isinstance(part, Flag) and part.texts):
        return part
    if not (read := [name for name in names(part.left, part.right) if name in texts]):
        return part
    sides = signal_in(part.left), signal_in(part.right)
    if part.op not in ("==", "!=") or not all(sides):
        raise InputError(f"{read[0]!r} is compared with text, so it is no number: {brief(part)}")
    return Flag(part.left, part.op, part.right, None, sides)
