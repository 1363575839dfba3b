"""Running independent jobs here, on local processes or on a Dask cluster, with equal results."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

from stlguide.runtime.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 512
# After this many lost workers in a row with no job finished, the job itself is the cause.
_MOST_LOSSES = 3
_CONNECT_SECONDS = 5
# Workers fill the cores already, so more threads in each would only compete.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class LocalProcesses(Executor):
    """A process pool that starts afresh after a worker is killed, and takes lambdas too."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = self._start()

    def _start(self) -> Any:
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(self._count, env=_ONE_THREAD)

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


@contextmanager
def open_executor(workers: int = 1, scheduler: str | None = None) -> Iterator[Executor | None]:
    """The Dask cluster at `scheduler`, or `workers` local processes. One worker is this process."""
    if not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"workers must be between 1 and {MOST_WORKERS}, not {workers}")
    if scheduler is not None:
        if workers != 1:
            raise InputError("give workers or a scheduler, not both")
        with _connect(scheduler) as client:
            yield client.get_executor(pure=False)
    elif workers == 1:
        yield None
    else:
        pool = LocalProcesses(workers)
        try:
            yield pool
        except BaseException:
            pool.shutdown(cancel_futures=True)
            raise
        pool.shutdown()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'stlguide[dask]'") from None
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler!r}: {error}") from None


def run_jobs(
    function: Callable[[Job], Result], jobs: Sequence[Job], executor: Executor | None = None
) -> Iterator[tuple[int, Result]]:
    """Yield `(index, function(jobs[index]))` as each job ends, so that it can be saved at once.

    A job whose worker was killed is run again. Put all randomness in the job and place results
    by index, and the outcome does not depend on the executor.
    """
    if executor is None:
        yield from enumerate(map(function, jobs))
        return
    waiting, losses = dict(enumerate(jobs)), 0
    while waiting:
        futures = {executor.submit(function, job): index for index, job in waiting.items()}
        try:
            for future in as_completed(futures):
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


def _abandon(futures: list[Future[Any]], executor: Executor) -> None:
    if futures and isinstance(executor, LocalProcesses):
        executor.abandon()  # loky trips over cancelled futures when it later kills its workers
        return
    for future in futures:
        future.cancel()
