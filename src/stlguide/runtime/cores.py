"""Spare cores take the jobs that are due next. Results are the same with any number of them.

The processes start once this one has done enough work to repay that, and are kept for later solves.
Nobody waits for one that has yet to start.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar

from stlguide.runtime.budget import Budget
from stlguide.runtime.executors import ONE_THREAD
from stlguide.runtime.garbage import seldom_collected

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_CORES = 8
_WORK_BEFORE = 400.0  # about as long as a process takes to start
_IDLE_SECONDS, _SECONDS_BETWEEN_CHECKS = 60.0, 0.02


def waves(count: int, size: int) -> Iterator[range]:
    """Numbers in groups that grow from `size`. A job may depend on the earlier groups."""
    first = 0
    while first < count:
        yield range(first, min(first + size, count))
        first, size = first + size, min(2 * size, MOST_CORES)


def foreseen(work: float, done: int, wave: range) -> float:
    """The `work` of the jobs that are `done`, and of the next two unless one is under way.

    Two cores are usual, and there the second job of a pair costs no more time.
    """
    paired = done < wave.stop and (done - wave.start) % 2
    return work if paired else work * (1 + 2 / done)


@cache
def cores() -> int:
    """How many this process may use. One of many workers has one."""
    import multiprocessing

    from loky import cpu_count

    alone = multiprocessing.parent_process() is None and not getattr(sys, "frozen", False)
    return min(cpu_count(), MOST_CORES) if alone else 1


class Ahead(Generic[Job, Result]):
    """Runs `function(job, budget)`: an object that can be pickled, and depends on nothing else."""

    def __init__(self, function: Callable[[Job, Budget], Result], budget: Budget) -> None:
        self._function, self._budget = function, budget
        self._pickled: bytes | None = None

    def __call__(self, jobs: Sequence[Job]) -> Generator[Result, None, None]:
        """The results in order. Only what is taken counts as work; closing it cancels the rest."""
        running: dict[int, _Spare] = {}
        try:
            for place, job in enumerate(jobs):
                if place not in running or not (done := running[place].result(self._budget)):
                    later = [i for i in range(place + 1, len(jobs)) if i not in running]
                    running |= self._hand_out({i: jobs[i] for i in later})
                    done = _run(self._function, job, self._budget.part(), self._budget)
                result, work, rollouts = done
                self.expect(work)
                self._budget.work += work
                self._budget.rollouts += rollouts
                yield result
                self._budget.check()
        finally:
            for spare in running.values():
                spare.release(self)

    def expect(self, work: float) -> None:
        """Note work of this kind, done or to come."""
        _POOL.expect(work, type(self._function).__module__)

    def _hand_out(self, jobs: dict[int, Job]) -> dict[int, "_Spare"]:
        spares = _POOL.take(len(jobs) * (self._pickled != b""), self)
        if spares and self._pickled is None:
            from loky.backend.reduction import dumps

            self._pickled = b""
            with suppress(Exception):  # what holds a user's object may have to stay here
                self._pickled = bytes(dumps(self._function))
        if not self._pickled:
            for spare in spares:
                spare.release(self)
            return {}
        for spare, job in zip(spares, jobs.values(), strict=False):
            spare.send(self._pickled, job)
        return dict(zip(jobs, spares, strict=False))


def _run(
    function: Callable[[Job, Budget], Result], job: Job, own: Budget, whole: Budget
) -> tuple[Result, float, int]:
    try:
        return function(job, own), own.work, own.rollouts
    except BaseException:
        whole.rollouts += own.rollouts
        raise


class _Spare:
    """A process that answers each job, with None if it was cancelled or failed."""

    def __init__(self, module: str) -> None:
        from loky.backend import get_context

        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, module), env=ONE_THREAD, daemon=True).start()
        theirs.close()
        self.owner: object = None
        self.alive, self._function = True, b""
        self._starting, self._busy = True, False  # its first answer says that it has started

    def is_free(self) -> bool:
        while self.owner is None and self.alive and self._pipe.poll():
            self._receive()
        return self.owner is None and self.alive and not self._busy

    def send(self, function: bytes, job: Any) -> None:
        self._busy, known, self._function = True, function is self._function, function
        with suppress(OSError):
            self._pipe.send((None if known else function, job))

    def result(self, budget: Budget) -> Any:
        if self._starting and self._pipe.poll():
            self._receive()
        if self._starting:
            return self.release(self.owner)
        while not self._pipe.poll(_SECONDS_BETWEEN_CHECKS):
            budget.check()
        answer, self.owner = self._receive(), None
        return answer

    def release(self, owner: object) -> None:
        if self.owner is owner:
            with suppress(OSError):
                self._pipe.send(None)
            self.owner = None

    def _receive(self) -> Any:
        self.alive = False  # until the whole answer is in, as Ctrl-C may cut it in two
        with suppress(EOFError, OSError):
            answer = self._pipe.recv()
            self.alive, self._busy, self._starting = True, self._busy and self._starting, False
            return answer


class _Pool:
    def __init__(self) -> None:
        self._spares: list[_Spare] = []
        self._lock, self._work = threading.Lock(), 0.0
        cores.cache_clear()

    def expect(self, work: float, module: str) -> None:
        """Start the processes if they are due."""
        self._work += work
        if self._work < _WORK_BEFORE:
            return
        with self._lock:
            self._spares = [spare for spare in self._spares if spare.alive]
            with suppress(OSError):
                self._spares += [_Spare(module) for _ in range(cores() - 1 - len(self._spares))]

    def take(self, count: int, owner: object) -> list[_Spare]:
        with self._lock:
            spares = [spare for spare in self._spares if spare.is_free()][:count]
            for spare in spares:
                spare.owner = owner
            return spares


@seldom_collected()
def _serve(pipe: Any, module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    import_module(module)

    function: Any = None
    with suppress(EOFError, OSError):
        pipe.send(None)
        while pipe.poll(_IDLE_SECONDS):
            if message := pipe.recv():
                pickled, job = message
                answer = None
                # Whatever goes wrong here does so again, and is reported, where the job is due.
                with suppress(Exception):
                    function = None if pickled else function
                    function = function or pickle.loads(pickled)
                    answer = _run(function, job, own := Budget(cancelled=pipe.poll), own)
                pipe.send(answer)


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.__init__)  # type: ignore[misc]
