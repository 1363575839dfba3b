"""Running independent jobs here, on local processes or on a Dask cluster, with equal results."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from stlguide.runtime.cluster import Cluster, open_cluster
from stlguide.runtime.entries import described
from stlguide.runtime.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 512
# After this many lost workers in a row with no job finished, the job itself is the cause.
_MOST_LOSSES = 3
_SECONDS_BETWEEN_CHECKS = 1
# Workers fill the cores already, so more threads in each would only compete.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class LocalProcesses(Executor):
    """A process pool that starts afresh after a worker is killed, and takes lambdas too."""

    def __init__(self, count: int) -> None:
        from multiprocessing import Pipe

        self._count = count
        # Only this process holds the writing end, so the pipe closes however the process ends.
        self._lifeline = Pipe(duplex=False)
        self._pool = self._start()

    def _start(self) -> Any:
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            self._count, env=ONE_THREAD, initializer=_end_with_parent, initargs=self._lifeline[:1]
        )

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        try:
            return self._pool.submit(fn, *args, **kwargs)
        except BrokenExecutor:
            self._pool = self._start()
            return self._pool.submit(fn, *args, **kwargs)

    def abandon(self) -> None:
        """Stop all jobs now, running ones too, and be ready for new ones."""
        self._pool.shutdown(kill_workers=True)
        self._pool = self._start()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, kill_workers=cancel_futures)


def _end_with_parent(lifeline: Any) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def open_executor(
    workers: int = 1, scheduler: str | None = None
) -> AbstractContextManager[Executor | None]:
    """An executor on `workers` local processes, or on the Dask cluster at `scheduler`.

    One worker is this process.
    """
    whole = isinstance(workers, Integral) and not isinstance(workers, bool)
    if not (whole and 1 <= workers <= MOST_WORKERS):
        raise InputError(
            f"workers must be a whole number between 1 and {MOST_WORKERS}, not {described(workers)}"
        )
    if scheduler is None:
        return nullcontext() if workers == 1 else _open_processes(int(workers))
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(f"scheduler must be an address as text, not {described(scheduler)}")
    if workers != 1:
        raise InputError("give workers or a scheduler, not both")
    return open_cluster(scheduler)


@contextmanager
def _open_processes(count: int) -> Iterator[Executor]:
    pool = LocalProcesses(count)
    try:
        yield pool
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()


def check_executor(executor: Any) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {described(executor)}; "
            "get one from `with stlguide.open_executor(...) as executor`"
        )


def run_jobs(
    function: Callable[[Job], Result], jobs: Sequence[Job], executor: Executor | None = None
) -> Iterator[tuple[int, Result]]:
    """Yield `(index, function(jobs[index]))` as each job ends, so that it can be saved at once.

    A job whose worker was killed is run again. Put all randomness in the job and place results
    by index, and the outcome does not depend on the executor.
    """
    check_executor(executor)
    if executor is None:
        yield from enumerate(map(function, jobs))
        return
    waiting, losses = dict(enumerate(jobs)), 0
    while waiting:
        futures: dict[Future[Result], int] = {}
        ended: SimpleQueue[Future[Result]] = SimpleQueue()
        try:
            for index, job in waiting.items():
                futures[future := _submit(executor, function, job)] = index
                future.add_done_callback(ended.put)
            while futures:
                future = _next(ended, executor)
                index = futures.pop(future)  # so that a result is not kept after its use
                if not isinstance(future.exception(), BrokenExecutor):
                    losses = 0
                    del waiting[index]
                    yield index, future.result()
        finally:
            _abandon(list(futures), executor)
        losses += 1
        if waiting and losses > _MOST_LOSSES:
            raise InputError(f"a worker process died {losses} times in a row running the same jobs")


def _submit(executor: Executor, function: Callable[[Job], Result], job: Job) -> Future[Result]:
    try:
        return executor.submit(function, job)
    except RuntimeError as error:  # it is shut down, or broken for good
        raise InputError(f"the executor takes no more jobs: {error}") from None


def _next(ended: SimpleQueue[Future[Result]], executor: Executor) -> Future[Result]:
    """The next job to end, unless the executor has failed."""
    while True:
        try:
            future = ended.get(timeout=_SECONDS_BETWEEN_CHECKS)
        except Empty:
            future = None
        if isinstance(executor, Cluster):
            executor.check(future)
        if future is None:
            continue
        if future.cancelled():
            raise InputError("the executor cancelled a job; was it shut down?")
        return future


def _abandon(futures: list[Future[Any]], executor: Executor) -> None:
    if futures and isinstance(executor, LocalProcesses):
        executor.abandon()  # loky trips over cancelled futures when it later kills its workers
        return
    for future in futures:
        future.cancel()
