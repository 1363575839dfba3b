"""A Dask cluster as an executor that reports its own failure, where Dask would wait for ever."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from stlguide.runtime.errors import InputError

Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # a scheduler with many jobs is slow to answer
_WORKER_SECONDS = 30  # killed workers may be started again


class Cluster(Executor):
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._executor = client.get_executor(pure=False)
        self._had_workers = self._told = False
        self._empty_since: float | None = None
        self._check_workers()

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        self._check_connection()
        return self._executor.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait and not cancel_futures)

    def check(self, ended: Future[Any] | None) -> None:
        """Raise if the cluster has failed. `ended` is the latest job, or None after a silence."""
        from distributed import KilledWorker

        if ended is None or ended.cancelled():
            self._check_connection()
            self._check_workers()
        elif isinstance(error := ended.exception(), KilledWorker):
            deaths = error.allowed_failures + 1
            raise InputError(f"a Dask worker died {deaths} times in a row running the same job")
        else:
            self._had_workers, self._empty_since = True, None

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise self._lost()

    def _check_workers(self) -> None:
        try:
            workers = self._client.nthreads(callback_timeout=_ANSWER_SECONDS)
        except OSError:
            raise self._lost() from None
        if workers:
            self._had_workers, self._empty_since = True, None
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
        elif self._had_workers:
            if time.monotonic() - self._empty_since > _WORKER_SECONDS:
                raise InputError(f"the Dask cluster at {self._address} has lost all its workers")
        elif not self._told:  # the first ones may stand in a queue for hours
            self._told = True
            logging.getLogger("stlguide").warning("Waiting for a worker at %s", self._address)

    def _lost(self) -> InputError:
        return InputError(f"the Dask scheduler at {self._address} no longer answers")


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'stlguide[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from None
    with _without_tracebacks(), client:
        yield Cluster(client, address)


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask logs one for each call that a lost scheduler cuts off; our error says it once."""

    def plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    names = [*logging.root.manager.loggerDict]
    loggers = [logging.getLogger(n) for n in names if n.startswith(("distributed", "tornado"))]
    for logger in loggers:
        logger.addFilter(plain)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(plain)
