"""Where parts are worked on: this machine's threads, or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ctxsvc.adapters.files.text import quoted
from ctxsvc.errors import InvalidArgument, Unavailable, invalid
from ctxsvc.memory.cores import core_count

T = TypeVar("T")

DASK_WAIT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Workers:
    """`submit` gives a future. `failures` are what it raises when the workers are at fault."""

    submit: Callable[[Callable[[], Any]], Any]
    threads: int
    failures: tuple[type[BaseException], ...] = ()

    def results(self, tasks: Iterable[Callable[[], T]], ahead: int) -> Iterator[T]:
        """In order, with at most `ahead` tasks begun and not yet taken.

        Of several faults in the input, the first is raised, however many workers there are.
        """
        pending: deque[Any] = deque()
        fault = None
        remaining = iter(tasks)
        try:
            while True:
                try:
                    task = next(remaining, None)
                except InvalidArgument as error:
                    task, fault = None, error
                if task is None:
                    break
                pending.append(self.submit(task))
                if len(pending) >= ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except self.failures as error:
            raise Unavailable(
                f"the Dask cluster failed ({quoted(error)}); check that its workers are up and "
                "have this release of ctxsvc[dask]"
            ) from None
        finally:
            for future in pending:
                future.cancel()
        if fault:
            raise fault


@contextmanager
def local_workers() -> Iterator[Workers]:
    with ThreadPoolExecutor(core_count(), thread_name_prefix="ctxsvc-batch") as pool:
        yield Workers(pool.submit, core_count())


@contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise invalid("dask", "is not installed; run pip install 'ctxsvc[dask]'") from None
    dask: Any = distributed
    with ExitStack() as stack:
        try:
            client = _connected(dask.Client, address)
        except ValueError:
            problem = f"is {quoted(address)}; give a scheduler's address, such as tcp://host:8786"
            raise invalid("dask", problem) from None
        except (OSError, RuntimeError, TypeError):
            raise Unavailable(
                f"no Dask scheduler answers at {quoted(address)}; start one, or check the address"
            ) from None
        stack.enter_context(client)
        try:
            client.wait_for_workers(1, timeout=DASK_WAIT_SECONDS)
        except OSError:
            raise Unavailable(
                f"the Dask scheduler at {quoted(address)} has no workers; start some"
            ) from None
        failures = (dask.KilledWorker, CancelledError, OSError, ImportError, RuntimeError)
        submit = partial(client.submit, _call, pure=False)
        yield Workers(submit, sum(client.nthreads().values()), failures)


def _connected(kind: Any, address: str) -> Any:
    """A client that fails to start must be closed: left to the collector, it can deadlock."""
    client = kind.__new__(kind)
    try:
        client.__init__(address, timeout=DASK_WAIT_SECONDS, set_as_default=False)
    except BaseException:
        with suppress(Exception):
            client.close()
        client.status = "closed"
        raise
    return client


def _call(task: Callable[[], T]) -> T:
    return task()
