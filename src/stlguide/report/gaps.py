"""Where on a map each fault lies, and the shortest way from there to what the task asked."""

from dataclasses import dataclass

import numpy as np

from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, names
from stlguide.report.bodies import Body
from stlguide.report.faults import Fault
from stlguide.report.floors import of_points
from stlguide.report.record import Record
from stlguide.stl.predicates import margin_of
from stlguide.stl.tree import Formula, is_timed

_MOST_GAPS, _NEWTON_STEPS = 8, 24
_GRAZE = 0.05  # of the gap to a missed goal


@dataclass(frozen=True)
class Gap:
    fault: Fault
    body: int
    start: np.ndarray  # where the body is at the fault's worst
    end: np.ndarray  # the nearest point at which the predicate changes; else the start
    words: str

    @property
    def missed(self) -> bool:
        """Whether the place was to be reached, and not kept in or out of all along."""
        return is_timed(self.fault.formula)


def gaps_of(record: Record, bodies: list[Body]) -> list[Gap]:
    """Of the worst faults, for each body that they speak of. A name such as `apart` gets one."""
    kinds: dict[Fault | str, Fault] = {}
    for fault in record.faults if record.verdict != "inconclusive" else ():
        kinds.setdefault(fault if is_timed(fault.formula) else fault.within or fault, fault)
    found, most = [], 2 if bodies[0][0] == TIME else _MOST_GAPS
    for fault in list(kinds.values())[:most]:
        why = fault.explanation
        read = [i for i, body in enumerate(bodies) if not why.values.keys().isdisjoint(body)]
        if why.predicate is None or len(read) > 2:
            continue
        words = why.reason.rpartition(" at t = ")[0].partition(" at t = ")[0]
        for index in read:
            start = np.array([record.track(name)[why.sample] for name in bodies[index][:2]])
            moved = _edge(record, why.predicate, why.sample, bodies[index]) if not read[1:] else {}
            end = np.array([moved.get(n, at) for n, at in zip(bodies[index], start, strict=False)])
            if np.isfinite(start).all():
                found.append(Gap(fault, index, start, end, words * (index == read[0])))
    # A plan that strains towards a goal out of reach grazes the obstacles on its way.
    least = _GRAZE * min((gap.fault.robustness.min() for gap in found if gap.missed), default=0)
    return [
        g for g in found if record.log or g.missed or least >= 0 or g.fault.robustness.min() < least
    ]


def _edge(record: Record, predicate: Formula, sample: int, body: Body) -> dict[str, float]:
    """The body's coordinates where the margin is zero, by Newton's method from where it is."""
    margin = margin_of(of_points(predicate))
    read = names(margin)
    free = [place for place, name in enumerate(read) if name in body and name != TIME]
    if not free or not record.signals.keys() >= set(read):
        return {}
    tape, point = Tape(read, [margin]), np.array([record.signals[name][sample] for name in read])
    probes = np.zeros((1 + len(free), len(read)))
    probes[1 + np.arange(len(free)), free] = 1
    step, first = 1e-7 * (abs(point[free]).max() or 1), None
    for _ in range(_NEWTON_STEPS):
        value, *beside = tape(*(point + step * probes).T)[0]
        first = abs(value) if first is None else first
        if abs(value) <= 1e-3 * first < np.inf:
            return {read[place]: point[place] for place in free}
        slope = (np.array(beside) - value) / step
        point[free] -= value * slope / (slope @ slope)
    return {}
