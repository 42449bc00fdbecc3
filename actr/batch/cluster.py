"""One executor interface for batches: threads on this machine, or a Dask scheduler's workers.

A task is a picklable function that hands its work to `get_service_process` and waits, so the same task runs on both.
"""

from __future__ import annotations

import atexit
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from actr.batch.process_pool import ServiceProcess
from actr.core.errors import ActrError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

BYTES_PER_WORKER = 3 * 10**9
DEFAULT_TIMEOUT = 1800.0
"""Seconds for one mesh of a batch."""
_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_services: dict[tuple[int, str], ServiceProcess] = {}
"""By thread identifier and module name."""
_worker_state = threading.local()


def get_service_process(module_name: str, title: str) -> ServiceProcess:
    """Return the calling thread's process for `module_name`. It lasts until the cluster closes."""
    service = ServiceProcess(module_name, title, getattr(_worker_state, "thread_count", None))
    return _services.setdefault((threading.get_ident(), module_name), service)


@atexit.register
def _close_services() -> None:
    for service in list(_services.values()):
        service.close()


@dataclass(frozen=True)
class Cluster:
    executor: Executor
    count_slots: Callable[[], int]
    """Returns how many tasks can run at once."""
    dask_client: Any = None

    @property
    def is_remote(self) -> bool:
        """Whether the workers may lack this machine's files."""
        return self.dask_client is not None

    def run_on_all_workers(self, task: Callable[[], Outcome]) -> list[Outcome]:
        """Run `task` once in each Python environment: on each Dask worker, or once on this machine."""
        if self.dask_client is None:
            return [self.executor.submit(task).result()]
        client = self.dask_client
        return client.gather(
            [
                client.submit(_run_on_dask_worker, task, pure=False, workers=[address], allow_other_workers=True)
                for address in client.nthreads()
            ]
        )

    def map_unordered(
        self, prepare_task: Callable[[Item], Callable[[], Outcome]], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Outcome | Exception]]:
        """Run `prepare_task(item)()` for each item, and yield as they end. Two tasks a slot are held in memory."""
        running: dict[Future[Outcome], Item] = {}
        remaining_items = iter(items)
        while True:
            submitted = list(islice(remaining_items, max(2 * max(self.count_slots(), 1) - len(running), 0)))
            for item in submitted:
                try:
                    task = prepare_task(item)
                except (OSError, ActrError) as error:
                    yield item, error
                    continue
                running[self.executor.submit(partial(_run_on_dask_worker, task) if self.is_remote else task)] = item
            if not running and not submitted:
                return
            # Without a timeout, Ctrl-C cannot interrupt the wait on Windows.
            for future in wait(running, 1, FIRST_COMPLETED).done:
                yield running.pop(future), _get_outcome(future)


def _get_outcome(future: Future[Outcome]) -> Outcome | Exception:
    try:
        return future.result()
    except Exception as error:
        return ActrError("Every worker that took it died.") if type(error).__name__ == "KilledWorker" else error


def _run_on_dask_worker(task: Callable[[], Outcome]) -> Outcome:
    import distributed

    _worker_state.thread_count = int(distributed.get_worker().state.total_resources.get("cores", 1))
    return task()


def _read_memory_limit() -> int:
    """Return the bytes of memory of this machine, or of this container."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


@contextmanager
def _start_local_cluster(worker_count: int | None, task_count: int) -> Iterator[Cluster]:
    import loky

    core_count = loky.cpu_count()
    slot_count = worker_count or max(min(core_count, task_count, _read_memory_limit() // BYTES_PER_WORKER), 1)
    threads: list[threading.Thread] = []

    def initialize_thread() -> None:
        threads.append(threading.current_thread())
        _worker_state.thread_count = max(core_count // slot_count, 1)

    executor = ThreadPoolExecutor(slot_count, initializer=initialize_thread)
    try:
        yield Cluster(executor, lambda: slot_count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for thread in threads:
            # Killing the processes ends the threads' waits. A thread may be about to start one, hence the loop.
            while thread.is_alive():
                _close_services()
                thread.join(0.1)
        _close_services()
        _services.clear()


@contextmanager
def _connect_scheduler(address: str) -> Iterator[Cluster]:
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ActrError(f"No Dask scheduler answers at {address}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise ActrError(f"The scheduler at {address} has no workers. Start some with `dask worker`.") from error
        try:
            yield Cluster(client.get_executor(pure=False), lambda: sum(client.nthreads().values()), client)
        finally:
            _close_services()


def connect_cluster(
    scheduler: str | None, worker_count: int | None, task_count: int
) -> AbstractContextManager[Cluster]:
    """Connect to the Dask `scheduler` address, or else use `worker_count` local workers.

    By default there are as many as the cores, the memory and `task_count` allow.
    """
    return _connect_scheduler(scheduler) if scheduler else _start_local_cluster(worker_count, task_count)
