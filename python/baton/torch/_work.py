"""Operations in progress on the CPU, and their futures."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from queue import SimpleQueue

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .. import _groups
from ._operation import Operation

_LONGEST_TIME = 1 << 62


def nanoseconds(duration: timedelta | None) -> int:
    """PyTorch too has 0 for no limit."""
    if not duration or duration < timedelta():
        return _groups.FOR_EVER
    return min(duration // timedelta(microseconds=1) * 1000, _LONGEST_TIME)


class Work(dist.Work):  # type: ignore[misc]
    """By itself, one that has finished."""

    def __init__(self, results: list[Tensor]) -> None:
        super().__init__()
        self._results = results

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Exception | None:
        try:
            if self.is_completed():
                self.wait()
        except RuntimeError as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._results

    def get_future(self) -> Future:
        future = Future()
        future.set_result(self.result())
        return future


FINISHED = Work([])


class Works(Work):
    """Several as one."""

    def __init__(self, parts: list[Work]) -> None:
        super().__init__([])
        self._parts = parts

    def wait(self, timeout: timedelta | None = None) -> bool:
        return all(part.wait(timeout) for part in self._parts)

    def is_completed(self) -> bool:
        return all(part.is_completed() for part in self._parts)


class Backlog:
    """A group's unfinished works. It keeps their tensors alive, and has a thread that completes their futures."""

    def __init__(self) -> None:
        self._works: set[HostWork] = set()
        self._sweep_at = 0
        self._lock = threading.Lock()  # for starting the thread
        self._thread: threading.Thread | None = None
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def add(self, work: "HostWork") -> None:
        if len(self._works) >= self._sweep_at:
            self.sweep()
        self._works.add(work)

    def discard(self, work: "HostWork") -> None:
        self._works.discard(work)

    def sweep(self) -> bool:
        """Finishes those that nobody has waited for, as far as the engine has. Returns whether any is left."""
        for work in self._works.copy():
            work.is_completed()
        self._sweep_at = 2 * len(self._works) + 4
        return bool(self._works)

    def run_in_order(self, task: Callable[[], None]) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, args=[self._tasks], name="baton", daemon=True)
                self._thread.start()
        if threading.current_thread() is self._thread:
            task()  # for a future's callback, which may be about to wait for it
        else:
            self._tasks.put(task)

    def close(self) -> None:
        self._tasks.put(None)
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()

    @staticmethod
    def _serve(tasks: "SimpleQueue[Callable[[], None] | None]") -> None:
        while task := tasks.get():
            task()
            del task  # or it would keep its tensors until the next


class HostWork(Work):
    def __init__(
        self, parts: list[_groups.Work], operation: Operation, results: list[Tensor], backlog: Backlog, in_order: bool
    ) -> None:
        """Works that are `in_order` finish in the order in which they were started."""
        super().__init__(results)
        self._parts = parts
        self._operation: Operation | None = operation
        self._backlog = backlog
        self._in_order = in_order
        self._lock = threading.Lock()
        self._future: Future | None = None
        backlog.add(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        limit = nanoseconds(timeout)
        deadline = time.monotonic_ns() + limit if limit else 0
        try:
            finished = all(part.wait(limit and max(deadline - time.monotonic_ns(), 1)) for part in self._parts)
        except dist.DistBackendError:
            self._backlog.discard(self)
            raise
        if not finished:
            raise dist.DistBackendError(f"baton: the operation has not finished after {limit / 1e9:g} s, and goes on")
        with self._lock:
            if self._operation is not None:
                self._operation.finish()
                self._operation = None
        self._backlog.discard(self)
        return True

    def is_completed(self) -> bool:
        try:
            return all(part.test() for part in self._parts) and self.wait()
        except dist.DistBackendError:
            self._backlog.discard(self)
            return True

    def source_rank(self) -> int:
        return self._parts[0].source()

    _source_rank = source_rank

    def get_future(self) -> Future:
        with self._lock:
            if self._future is not None:
                return self._future
            # Only an exception in a callback makes a future that PyTorch's C++ code sees as failed.
            finished = Future()
            failures: list[Exception] = []
            results = self._results

            def outcome(_finished: Future) -> list[Tensor]:
                if failures:
                    raise failures[0]
                return results

            self._future = future = finished.then(outcome)

        def complete() -> None:
            try:
                self.wait(timedelta.max)  # with a limit, it leaves the work to a thread that is better placed
            except Exception as error:
                failures.append(error)
            finished.set_result(results)

        if self._in_order:
            self._backlog.run_in_order(complete)
        else:
            threading.Thread(target=complete, name="baton", daemon=True).start()
        return future
