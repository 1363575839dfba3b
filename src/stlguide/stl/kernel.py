"""The robustness of each node of a formula along one trajectory, and its best schedule."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy, memset

KINDS = "predicate", "and", "or", "always", "eventually", "until", "release"
_TIE = cython.declare(cython.double, 1e-7)


@cython.final
@cython.cclass
class Reader:
    """`table` has a row for each node, children first, in the columns that kernel.pxd lists.

    `spans` (windows, 2, samples) are as `Timeline.span` has them.
    Demands are marked in three layers: those that stand, those being added, and steps to carry.
    They are not passed below a static node whose margin is above `safe` wherever it is due.
    """

    def __init__(
        self,
        table: np.ndarray,
        children: np.ndarray,
        spans: np.ndarray,
        unseen: float,
        recorded: bool,
        frugal: bool,
    ):
        self.table, self.children, self.spans = table, children, spans
        self.unseen, self.recorded, self.frugal = unseen, recorded, frugal
        self.safe = INFINITY
        self.nodes, self.size = len(table), spans.shape[2]
        # Rows that are never written take no memory.
        self.values, self.over = np.empty((2, self.nodes, self.size))
        self.scratch, self.queue = np.empty((3, self.size + 1)), np.empty(self.size, np.longlong)
        self.marks = np.empty((3, self.nodes + 1, self.size), np.uint8)
        self.active = np.zeros((3, self.nodes + 1), np.uint8)

    def signals(self, margins: cython.const[cython.double][:, :, ::1]) -> np.ndarray:
        """(nodes, batch, samples), for `margins` with no NaN. Predicates' rows are left empty."""
        found = np.empty((self.nodes, margins.shape[1], self.size))
        view: cython.double[:, :, ::1] = found
        for b in range(margins.shape[1]):
            self.read(cython.address(margins[0, b, 0]), margins.shape[1] * self.size)
            for node in range(self.nodes):
                if self.table[node, KIND] != PREDICATE:
                    memcpy(cython.address(view[node, b, 0]), self.value(node), 8 * self.size)
        return found

    def demands(
        self,
        margins: cython.const[cython.double][:, :, ::1],
        top: cython.int,
        sample: cython.Py_ssize_t,
        enough: float,
    ) -> np.ndarray:
        """(nodes, batch, samples): where each must hold, for the node `top` to at `sample`."""
        found = np.zeros((self.nodes, margins.shape[1], self.size), np.uint8)
        view: cython.uchar[:, :, ::1] = found
        for b in range(margins.shape[1]):
            self.read(cython.address(margins[0, b, 0]), margins.shape[1] * self.size)
            self.demand(top, sample, enough)
            for node in range(self.nodes):
                if self.due(node):
                    memcpy(cython.address(view[node, b, 0]), self.due(node), self.size)
        return found.view(bool)

    def read(self, margins, stride):
        """Predicates' rows are `stride` apart, and must stay as they are while this is in use."""
        self.margins, self.stride = margins, stride
        for node in range(self.nodes):
            kind, out = self.table[node, KIND], cython.address(self.values[node, 0])
            if kind >= UNTIL:
                self._until(node, 1 if kind == UNTIL else -1, out)
            elif kind > OR:
                child = self._operand(self.table[node, BEGIN], False)
                self._most(
                    child, 1 if kind == EVENTUALLY else -1, self.table[node, WHICH], False, out
                )
            elif kind != PREDICATE:
                self._junction(node, out, False)

    def value(self, node):
        if self.table[node, KIND] == PREDICATE:
            return self.margins + self.table[node, WHICH] * self.stride
        return cython.address(self.values[node, 0])

    def _operand(self, place, over):
        node = self.children[place]
        return cython.address(self.over[node, 0]) if over else self.value(node)

    def _junction(self, node, out, over):
        size: cython.Py_ssize_t = self.size - over
        if self.table[node, KIND] == OR and self.table[node, WHICH] > 1:
            for s in range(size):
                place: cython.int = -1
                for _ in range(self.table[node, WHICH]):
                    place = self._next_best(node, s, place, over)
                out[s] = self._operand(place, over)[s]
            return
        memcpy(out, self._operand(self.table[node, BEGIN], over), 8 * size)
        for place in range(self.table[node, BEGIN] + 1, self.table[node, END]):
            child = self._operand(place, over)
            if self.table[node, KIND] == AND:
                for s in range(size):
                    out[s] = min(out[s], child[s])
            else:
                for s in range(size):
                    out[s] = max(out[s], child[s])

    def _next_best(self, node, sample, after, over):
        """The place of the child that ranks next `after` another, or of the best for -1."""
        ceiling: cython.double = INFINITY if after < 0 else self._operand(after, over)[sample]
        best: cython.int = -1
        most: cython.double = -INFINITY
        for place in range(self.table[node, BEGIN], self.table[node, END]):
            value: cython.double = self._operand(place, over)[sample]
            if (value < ceiling or (value == ceiling and place > after)) and (
                value > most or best < 0
            ):
                best, most = place, value
        return best

    def _most(self, values, sign, window, before, out):
        """The maximum in each window, or from now until just `before` it; for `sign` -1 the
        minimum. Lemire's queue holds the samples that no later one has beaten."""
        queue, size = cython.address(self.queue[0]), self.size
        firsts = cython.address(self.spans[window, 0, 0])
        lasts = cython.address(self.spans[window, 1, 0])
        most: cython.double = -INFINITY
        if not before and lasts[0] >= size - 1:  # every window reaches the end
            done: cython.Py_ssize_t = size
            for s in range(size - 1, -1, -1):
                while done > firsts[s]:
                    done -= 1
                    most = max(most, sign * values[done])
                beyond: cython.bint = lasts[s] == size or (self.recorded and firsts[s] > lasts[s])
                out[s] = sign * (max(most, sign * self.unseen) if beyond else most)
            return
        head: cython.Py_ssize_t = 0
        tail: cython.Py_ssize_t = 0
        entered: cython.Py_ssize_t = 0
        for s in range(size):
            first = s if before else firsts[s]
            last = firsts[s] - 1 if before else lasts[s]
            while entered <= min(last, size - 1):
                while tail > head and sign * values[queue[tail - 1]] <= sign * values[entered]:
                    tail -= 1
                queue[tail], tail, entered = entered, tail + 1, entered + 1
            while head < tail and queue[head] < first:
                head += 1
            most = sign * values[queue[head]] if head < tail else -INFINITY
            if not before and (last == size or (self.recorded and first > last)):
                most = max(most, sign * self.unseen)
            out[s] = sign * most

    def _until(self, node, sign, out):
        """The event comes in the window, the left side lasts until that opens, and from there the
        unbounded `until` holds (Donze, Ferrere and Maler, 2013). `sign` -1 makes it `release`."""
        left = self._operand(self.table[node, BEGIN], False)
        right = self._operand(self.table[node, BEGIN] + 1, False)
        event, unbounded = cython.address(self.scratch[0, 0]), cython.address(self.scratch[1, 0])
        window, lasting = self.table[node, WHICH], cython.address(self.scratch[2, 0])
        unbounded[self.size] = sign * self.unseen
        for s in range(self.size - 1, -1, -1):
            met: cython.double = sign * right[s]
            if self.table[node, INCLUSIVE]:
                met = min(met, sign * left[s])
            event[s], unbounded[s] = sign * met, max(met, min(sign * left[s], unbounded[s + 1]))
        self._most(event, sign, window, False, out)
        self._most(left, -sign, window, True, lasting)
        for s in range(self.size):
            first = self.spans[window, 0, s]
            met = unbounded[first] if first <= self.spans[window, 1, s] else INFINITY
            out[s] = sign * min(sign * out[s], sign * lasting[s], met)

    def due(self, node):
        """The samples at which the schedule requires a node, or NULL for none."""
        return cython.address(self.marks[0, node, 0]) if self.active[0, node] else cython.NULL

    def demand(self, node, sample, enough):
        """Begin a schedule. Margins above `enough` count as equal."""
        memset(cython.address(self.active[0, 0]), 0, self.nodes)
        self._marks(0, node)[sample] = 1
        self._pass_down(0, node, enough)

    def demand_too(self, node, sample, enough):
        self._marks(1, node)[sample] = 1
        self._merge(node, enough)

    def _marks(self, layer, node):
        marks = cython.address(self.marks[layer, node, 0])
        if not self.active[layer, node]:
            self.active[layer, node] = 1
            memset(marks, 0, self.size)
        return marks

    def _merge(self, top, enough):
        self._pass_down(1, top, enough)
        for node in range(top + 1):
            if self.active[1, node]:
                _add(self._marks(0, node), self._marks(1, node), self.size)
                self.active[1, node] = 0

    def _pass_down(self, layer, top, enough):
        for node in range(top, -1, -1):
            kind = self.table[node, KIND]
            if kind == PREDICATE or not self.active[layer, node]:
                continue
            demand = self._marks(layer, node)
            if kind == OR and self._is_safe(node, self.value(node), demand):
                continue
            if kind == AND:
                for place in range(self.table[node, BEGIN], self.table[node, END]):
                    _add(self._marks(layer, self.children[place]), demand, self.size)
            elif kind == OR:
                self._choose(node, demand, layer, False)
            elif kind == ALWAYS:
                self._spread(
                    node, demand, self._marks(layer, self.children[self.table[node, BEGIN]])
                )
            else:
                self._witnesses(layer, node, enough)

    def _is_safe(self, node, values, demand):
        if self.safe == INFINITY or not self.table[node, STATIC]:
            return False
        for s in range(self.size):  # noqa: SIM110 (a generator would be slow)
            if not values[s] > self.safe and demand[s]:
                return False
        return True

    def _choose(self, node, demand, layer, over):
        """The children that beat the node's own value, and then the first that equal it."""
        size: cython.Py_ssize_t = self.size - over
        count: cython.int = self.table[node, WHICH]
        ties: cython.int
        own = cython.address(self.over[node, 0]) if over else cython.address(self.values[node, 0])
        wanted = cython.address(self.scratch[0, 0])
        for s in range(size):
            wanted[s] = count * demand[s]
        for ties in range(count == 1, 2):
            for place in range(self.table[node, BEGIN], self.table[node, END]):
                child = self._operand(place, over)
                marks: cython.p_uchar = cython.NULL
                for s in range(size):
                    if (child[s] == own[s] if ties else child[s] > own[s]) and wanted[s]:
                        marks = marks if marks else self._marks(layer, self.children[place])
                        marks[s], wanted[s] = 1, wanted[s] - 1

    def _spread(self, node, demand, out):
        """Mark the window of each demanded sample."""
        window = self.table[node, WHICH]
        done: cython.longlong = 0
        for s in range(self.size):
            if demand[s]:
                first = max(self.spans[window, 0, s], done)
                done = max(min(self.spans[window, 1, s] + 1, self.size), first)
                memset(out + first, 1, done - first)

    def _witnesses(self, layer, node, enough):
        """Serve the earliest open demand with the sample that serves most others too, and repeat.

        Of those, take the best event, and of equals the latest; or, if frugal, the soonest. For
        `until` the right side is the event and the left is kept; `release` swaps them.
        """
        kind, window, size = self.table[node, KIND], self.table[node, WHICH], self.size
        release: cython.bint = kind == RELEASE
        waits: cython.bint = kind != EVENTUALLY
        event_node: cython.int = self.children[self.table[node, BEGIN] + (kind == UNTIL)]
        kept_node: cython.int = self.children[self.table[node, BEGIN] + release]
        event, kept = self.value(event_node), self.value(kept_node)
        at_event, waiting = self._marks(layer, event_node), self._marks(layer, kept_node)
        first = cython.address(self.spans[window, 0, 0])
        last = cython.address(self.spans[window, 1, 0])
        score, demand = cython.address(self.scratch[0, 0]), self._marks(layer, node)
        if release:  # where the kept side lasts, no event is needed
            throughout, open_ = self._marks(0, self.nodes), self._marks(1, self.nodes)
            self._most(kept, -1, window, False, score)
            for j in range(size):
                throughout[j] = demand[j] and score[j] >= min(self.values[node, j], enough)
                open_[j] = demand[j] and not throughout[j]
            self._spread(node, throughout, waiting)
            demand = open_
        overlap: cython.bint = self.table[node, INCLUSIVE] == (
            kind == UNTIL
        )  # `kept` holds at the event too
        delay: cython.int = release and overlap
        soonest: cython.bint = self.frugal and waits and self.table[event_node, STATIC]
        largest: cython.double = 0
        for j in range(0 if self.frugal else size):
            largest = max(largest, fabs(event[j]))
        enough -= _TIE * min(largest, 1)  # a polished plan may be a hair short

        now: cython.Py_ssize_t = 0
        while now < size:
            earliest: cython.Py_ssize_t = now if release else first[now]
            kept_from: cython.Py_ssize_t = first[now] if release else now
            latest: cython.Py_ssize_t = min(last[now] - delay, size - 1)
            if not demand[now] or earliest > latest:
                now += 1
                continue
            best: cython.double = -INFINITY
            so_far: cython.double = INFINITY
            for j in range(now, latest + 1):
                before: cython.double = so_far
                if waits and j >= kept_from:
                    so_far = min(so_far, kept[j])
                score[j] = min(event[j], so_far if overlap else before)
                if j >= earliest:
                    best = max(best, score[j])

            # The demands from `now` up to `opened` have their windows open by sample j.
            opened: cython.Py_ssize_t = now
            served: cython.Py_ssize_t = 0
            most: cython.Py_ssize_t = -1
            witness, following = latest, now + 1
            for j in range(earliest, latest + 1):
                while opened < size and (opened + delay if release else first[opened]) <= j:
                    served += demand[opened]
                    opened += 1
                good: cython.bint = score[j] >= min(best, enough)
                if good and (served > most or (not soonest and event[j] >= event[witness])):
                    witness, most, following = j, served, max(opened, now + 1)
            at_event[witness] = 1
            for j in range(kept_from, witness + overlap if waits else 0):
                waiting[j] = 1
            now = following

    def bridge(self, top, held, enough, out):
        """Mark in `out` (predicates, samples) what carries the node `top` across each step.

        Both ends of a step share one branch of every `or`, so no step can jump through a wall. The
        predicates that are `held` read an input, and are judged by the first sample. A temporal
        branch needs one end of the step only; where it is chosen, that is demanded too.
        """
        due = self.due(top)
        if not due:
            return
        steps = self._marks(2, top)
        size: cython.Py_ssize_t = self.size
        for s in range(size - 1):
            steps[s] = due[s] & due[s + 1]
        if self.table[top, KIND] == OR:
            self._over_step(top, held)
            if self._is_safe(top, cython.address(self.over[top, 0]), steps):
                self.active[2, top] = 0
                return
        self._carry(top, enough, out)

    def _over_step(self, node, held):
        kind, value = self.table[node, KIND], self.value(node)
        out = cython.address(self.over[node, 0])
        if kind == PREDICATE:
            ahead = value + (not held[self.table[node, WHICH]])
            for s in range(self.size - 1):
                out[s] = min(value[s], ahead[s])
        elif kind <= OR:
            for place in range(self.table[node, BEGIN], self.table[node, END]):
                self._over_step(self.children[place], held)
            self._junction(node, out, True)
        else:
            due = self._marks(0, node)
            for s in range(self.size - 1):
                out[s] = INFINITY if due[s] or due[s + 1] else max(value[s], value[s + 1])

    def _carry(self, node, enough, out):
        kind, steps = self.table[node, KIND], self._marks(2, node)
        self.active[2, node] = 0
        if kind == PREDICATE:
            _add(out + self.table[node, WHICH] * self.size, steps, self.size)
        elif kind <= OR:
            if kind == OR:
                self._choose(node, steps, 2, True)
            for place in range(self.table[node, BEGIN], self.table[node, END]):
                if kind == AND:
                    _add(self._marks(2, self.children[place]), steps, self.size)
                if self.active[2, self.children[place]]:
                    self._carry(self.children[place], enough, out)
        else:  # the better end of each step that has neither yet
            value, due = self.value(node), self._marks(0, node)
            for s in range(self.size - 1):
                if steps[s] and not (due[s] or due[s + 1]):
                    self._marks(1, node)[s + (value[s + 1] > value[s])] = 1
            if self.active[1, node]:
                self._merge(node, enough)


@cython.cfunc
@cython.inline
def _add(marks: cython.p_uchar, more: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.void:
    for s in range(size):
        marks[s] |= more[s]
