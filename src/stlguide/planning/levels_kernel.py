"""From a trajectory to the margins of a table of rows, and to the levels of its schedule."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.stlguide.expr.kernel import LANES, Machine
from cython.cimports.stlguide.stl.kernel import Reader

_OUT_OF_REACH = cython.declare(cython.double, 1e12)
_HOPELESS = cython.declare(cython.double, 1e9)


@cython.final
@cython.cclass
class Part:
    """A formula whose rows begin at `first`: its pieces, then `chords`, each of one piece.

    Nodes are given by their places in `reader`. Each of `predicates` is a node, its piece, and
    whether it is excused at the last sample. The `kept` nodes hold between samples too, and the
    `arrivals` are places that are paid for. Each of `clashes` is a node, one of its pieces, and a
    piece that negates it. The `held` pieces read an input.
    """

    def __init__(
        self,
        reader: Reader,
        first: int,
        held: np.ndarray,
        chords: list,
        predicates: list,
        kept: list,
        arrivals: list,
        clashes: list,
    ):
        self.reader, self.first, self.pieces = reader, first, len(held)
        self.held = held.astype(np.uint8)
        self.chords, self.kept, self.arrivals = [
            np.array(each, np.intc) for each in (chords, kept, arrivals)
        ]
        self.predicates, self.clashes = [
            np.array(each, np.intc).reshape(-1, 3) for each in (predicates, clashes)
        ]


@cython.final
@cython.cclass
class Leveller:
    """`machine` gives the rows from a stage's signals, its time, and perhaps the next states.

    The first of `parts` is the task, which needs `margin`, and any other the limits. `extra`
    (rows or 1, stages) is taken off the margins.
    """

    def __init__(
        self,
        machine: Machine,
        parts: list,
        times: np.ndarray,
        width: int,
        margin: float,
        enough: float,
        extra: np.ndarray,
        row_size: np.ndarray,
    ):
        self.machine, self.parts, self.task, self.times = machine, parts, parts[0], times
        self.rows, self.stages, self.width = machine.outputs, len(times), width
        self.margin, self.enough, self.extra, self.row_size = margin, enough, extra, row_size
        self.margins, self.pretended = np.empty((2, self.rows, self.stages))
        self.marks, self.bridges = np.empty((2, self.rows, self.stages), np.uint8)

    def margins_of(self, trajectories: cython.const[cython.double][:, :, ::1]) -> np.ndarray:
        """(rows, batch, stages), with -inf for NaN."""
        found = np.empty((self.rows, trajectories.shape[0], self.stages))
        view: cython.double[:, :, ::1] = found
        for b in range(trajectories.shape[0]):
            self.measure(cython.address(trajectories[b, 0, 0]))
            for row in range(self.rows):
                own = cython.address(self.margins[row, 0])
                memcpy(cython.address(view[row, b, 0]), own, 8 * self.stages)
        return found

    def levels(
        self, trajectories: cython.const[cython.double][:, :, ::1], without: list | None = None
    ) -> np.ndarray:
        """(rows, batch, stages); -inf where a row is free.

        An entry of `without` is None, or a row with a first and last stage at which it is to be
        avoided.
        """
        found = np.empty((self.rows, trajectories.shape[0], self.stages))
        view: cython.double[:, :, ::1] = found
        level = cython.declare(cython.double[3], [-INFINITY, 0, self.margin])
        row: cython.int
        first: cython.int
        last: cython.int
        for b in range(trajectories.shape[0]):
            self.measure(cython.address(trajectories[b, 0, 0]))
            if without and without[b]:
                row, first, last = without[b]
                for s in range(first, last + 1):
                    self.margins[row, s] -= _OUT_OF_REACH
            self.schedule(True)
            for row in range(self.rows):
                for s in range(self.stages):
                    view[row, b, s] = level[self.marks[row, s]]
        return found

    def given(self, margins: cython.const[cython.double][:, :]) -> tuple:
        """The levels (rows, stages), and the `bridging`, for `margins` (stages, rows)."""
        found = np.empty((self.rows, self.stages))
        bridges = np.empty((self.rows, self.stages), np.uint8)
        view: cython.double[:, ::1] = found
        steps: cython.uchar[:, ::1] = bridges
        level = cython.declare(cython.double[3], [-INFINITY, 0, self.margin])
        for row in range(self.rows):
            for s in range(self.stages):
                self.margins[row, s] = margins[s, row] if margins[s, row] > -INFINITY else -INFINITY
        self.schedule(True)
        for row in range(self.rows):
            for s in range(self.stages):
                view[row, s], steps[row, s] = level[self.marks[row, s]], self.bridges[row, s]
        return found, bridges.view(bool)[:, :-1]

    def screen(
        self,
        trajectories: cython.const[cython.double][:, :, ::1],
        levels: cython.const[cython.double][:, :, :],
        kept: cython.double[:, :, :],
        count: cython.int,
        near: cython.double,
    ) -> np.ndarray:
        """Copy into `kept` the levels of the `count` nearest rows at each stage, and of all that
        are `near`, in their sizes. Says which trajectories break a row that was not kept yet."""
        broken = np.zeros(trajectories.shape[0], bool)
        nearest: cython.double[:, ::1] = np.empty((self.stages, count))  # in order
        room = self.margins
        for b in range(trajectories.shape[0]):
            self.measure(cython.address(trajectories[b, 0, 0]))
            nearest[:, :] = INFINITY
            for row in range(self.rows):
                per_size = 1 / self.row_size[row]
                for s in range(self.stages):
                    room[row, s] = (room[row, s] - levels[row, b, s]) * per_size
                    place: cython.int = count - 1
                    if room[row, s] < nearest[s, place]:
                        while place and nearest[s, place - 1] > room[row, s]:
                            nearest[s, place], place = nearest[s, place - 1], place - 1
                        nearest[s, place] = room[row, s]
            for row in range(self.rows):
                for s in range(self.stages):
                    if not room[row, s] > max(nearest[s, count - 1], near):
                        if room[row, s] < 0 and kept[row, b, s] == -INFINITY:
                            broken[b] = True
                        kept[row, b, s] = levels[row, b, s]
        return broken

    def shortfalls(self, trajectories: cython.const[cython.double][:, :, ::1]) -> tuple:
        """The robustness (batch,), and by how many of its sizes each row falls short in all."""
        robustness = np.empty(trajectories.shape[0])
        totals = np.zeros((self.rows, trajectories.shape[0]))
        view: cython.double[:, ::1] = totals
        lacks: cython.double[::1] = np.zeros(self.stages)
        for b in range(trajectories.shape[0]):
            self.measure(cython.address(trajectories[b, 0, 0]))
            self.schedule(False)
            robustness[b] = self.robustness
            for row in range(self.rows):
                for s in range(self.stages if self.lacking(row, cython.address(lacks[0])) else 0):
                    view[row, b] += lacks[s]
        return robustness, totals

    def bridging(self, trajectory: cython.const[cython.double][:, ::1]) -> np.ndarray:
        """(rows, steps): the pieces that carry what is kept from one sample to the next."""
        self.measure(cython.address(trajectory[0, 0]))
        self.schedule(True)
        return np.array(self.bridges, bool)[:, :-1]

    def measure(self, trajectory):
        slots, width = self.machine.slots, self.width
        for lot in range((self.stages + LANES - 1) // LANES):
            first: cython.int = lot * LANES
            lanes: cython.int = min(LANES, self.stages - first)
            for p in range(lanes):
                here = trajectory + (first + p) * width
                after = here + width if first + p + 1 < self.stages else here
                for i in range(width):
                    slots[i * LANES + p] = here[i]
                slots[width * LANES + p] = self.times[first + p]
                for i in range(width + 1, self.machine.inputs):
                    slots[i * LANES + p] = after[i - width - 1]
            self.machine.run(lanes)
            for row in range(self.rows):
                result, out = self.machine.result(row), cython.address(self.margins[row, first])
                extra = cython.address(self.extra[row if self.extra.shape[0] > 1 else 0, first])
                for p in range(lanes):
                    value = result[p] - extra[p]
                    out[p] = value if value > -INFINITY else -INFINITY

    def schedule(self, whole):
        """Unless `whole`, it leaves out choices among rows that are all met."""
        part: Part
        stages: cython.Py_ssize_t = self.stages
        memset(cython.address(self.bridges[0, 0]), 0, self.rows * self.stages)
        for part in self.parts:
            reader: Reader = part.reader
            reader.safe = INFINITY if whole else max(self.margin, 0)
            self._demand(part)
            bridges = cython.address(self.bridges[part.first, 0])
            enough: cython.double = self.enough if part is self.task else INFINITY
            for i in range(part.kept.shape[0]):
                reader.bridge(part.kept[i], cython.address(part.held[0]), enough, bridges)
            # Each place of arrival is kept where it is first met, so that it can only come sooner.
            for i in range(part.arrivals.shape[0]):
                place: cython.p_const_double = reader.value(part.arrivals[i])
                soonest: cython.int = 0
                for s in range(self.stages):
                    if place[soonest] < min(place[s], self.margin):
                        soonest = s
                reader.demand_too(part.arrivals[i], soonest, INFINITY)

            for row in range(part.first, part.first + part.pieces):
                marks, steps = (
                    cython.address(self.marks[row, 0]),
                    cython.address(self.bridges[row, 0]),
                )
                ahead: cython.uchar = not part.held[row - part.first]
                marks[0] = steps[0]
                for s in range(1, stages):
                    marks[s] = steps[s] | (steps[s - 1] & ahead)
            for i in range(part.chords.shape[0]):
                marks = cython.address(self.marks[part.first + part.pieces + i, 0])
                memcpy(marks, bridges + part.chords[i] * self.stages, self.stages)
            self._require(part, MARGIN if part is self.task else TRUE)
        self.robustness = self.task.reader.value(self.task.reader.nodes - 1)[0]

    def _demand(self, part):
        """In `F a & G (a -> F b)`, leaving `a` looks nearer than reaching `b`, but never helps."""
        reader: Reader = part.reader
        margins = cython.address(self.margins[part.first, 0])
        enough: cython.double = self.enough if part is self.task else INFINITY
        reader.read(margins, self.stages)
        reader.demand(reader.nodes - 1, 0, enough)
        if not part.clashes.shape[0]:
            return
        memset(cython.address(self.marks[0, 0]), 0, part.pieces * self.stages)
        self._require(part, MARGIN)
        pretended: cython.p_double = cython.NULL
        for i in range(part.clashes.shape[0]):
            due, piece = reader.due(part.clashes[i, 0]), part.clashes[i, 1]
            for s in range(self.stages if due else 0):
                if due[s] and self.marks[part.clashes[i, 2], s]:
                    if not pretended:
                        pretended = cython.address(self.pretended[0, 0])
                        memcpy(pretended, margins, 8 * part.pieces * self.stages)
                    self.pretended[piece, s] = self.margins[piece, s] - _OUT_OF_REACH
        if pretended:
            reader.read(pretended, self.stages)
            reader.demand(reader.nodes - 1, 0, enough)
            reader.read(margins, self.stages)

    def _require(self, part, mark):
        for i in range(part.predicates.shape[0]):
            due = part.reader.due(part.predicates[i, 0])
            marks = cython.address(self.marks[part.first + part.predicates[i, 1], 0])
            stages: cython.int = self.stages - part.predicates[i, 2] if due else 0
            for s in range(stages):
                marks[s] = mark if due[s] else marks[s]

    def lacking(self, row, out):
        """Whether a row is anywhere below its level. If so, `out` says by how many of its sizes."""
        margins, marks = cython.address(self.margins[row, 0]), cython.address(self.marks[row, 0])
        level = cython.declare(cython.double[3], [-INFINITY, 0, self.margin])
        short: cython.int = self.robustness == -INFINITY
        stages: cython.Py_ssize_t = self.stages
        marked: cython.uchar = 0
        for s in range(stages):
            marked |= marks[s]
        for s in range(stages if marked else 0):
            short |= margins[s] < level[marks[s]]
        for s in range(self.stages if short else 0):
            lack: cython.double = level[marks[s]] - margins[s]
            out[s] = min(lack / self.row_size[row], _HOPELESS) if lack > 0 else 0
            if self.robustness == -INFINITY:
                out[s] = _HOPELESS
        return short
