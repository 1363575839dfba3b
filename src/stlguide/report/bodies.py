"""Which signals are the coordinates of one body, and which parts of a condition speak of it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stlguide.expr.notation import CALL, NAME
from stlguide.expr.shapes import arrays_among, entry_names
from stlguide.expr.tree import TIME, Expr, names

Body = tuple[str, ...]

_RATES = re.compile(r"^[vuad]_?[xyz]|vel|acc|twist|force|angular|orientation", re.IGNORECASE)


def bodies_among(
    states: Sequence[str], read: list[list[str]], paired: list[list[str]]
) -> list[Body]:
    """Signals named alike but for x, y and z; or the rows of a matrix; or else the two that
    regions most often share. `read` lists the states of each condition, and `paired` of those
    that may be regions."""
    known, used, found = set(states), {name for group in read for name in group}, []
    for name in states:
        for match in re.finditer("[xX]", name):
            letters = "xyz" if match[0] == "x" else "XYZ"
            siblings = (name[: match.start()] + c + name[match.end() :] for c in letters)
            body = tuple(sibling for sibling in siblings if sibling in known)
            if len(body) > 1 and used.intersection(body):
                found.append(body)
    if places := [body for body in found if not _RATES.search(body[0])]:
        return places
    rows = [
        tuple(entry for entry in entry_names(row, shape[1:]) if entry in used)[:3]
        for name, shape in arrays_among(states).items()
        if len(shape) == 2 and not _RATES.search(name)
        for row in entry_names(name, shape[:1])
    ]
    if places := [row for row in rows if len(row) > 1]:
        return places
    pairs = Counter(tuple(group) for group in paired if len(group) == 2)
    return [pair for pair, _ in pairs.most_common(1)]


def parts_by_body(margin: Expr, bodies: Sequence[Body]) -> Iterator[tuple[Body, Expr]]:
    """The largest parts of a choice, such as a quantifier over a fleet, that each read one body."""
    read = set(names(margin)) - {TIME}
    if body := next((body for body in bodies if read & set(body[:2]) and read <= set(body)), None):
        yield body, margin
    elif margin.op == "neg":
        yield from ((body, -part) for body, part in parts_by_body(margin.args[0], bodies))
    elif margin.op in ("min", "max", "rank") and sum(not read.isdisjoint(b) for b in bodies) > 1:
        yield from (found for part in margin.args for found in parts_by_body(part, bodies))


def shared_name(given: Sequence[str]) -> str:
    """Of a place that all name: `at(0, dock)` and `at(1, dock)` share `dock`, and `cart(0)` and
    `cart(1)` share `cart`."""
    calls = [call for name in given if (call := CALL.fullmatch(name))]
    if len(calls) < len(given) or len({(call[1], call[2].count(", ")) for call in calls}) > 1:
        return given[-1]
    columns = zip(*(call[2].split(", ") for call in calls), strict=True)
    arguments = [column[0] if len(set(column)) == 1 else "·" for column in columns]
    shared = [argument for argument in arguments if argument != "·"]
    if len(shared) < min(len(arguments), 2) and all(map(NAME.match, shared)):
        return shared[0] if shared else calls[0][1]
    return f"{calls[0][1]}({', '.join(arguments)})"
