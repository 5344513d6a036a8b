"""Operations in progress on the CPU, and their futures."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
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


def time_left(deadline: int) -> int:
    """As a limit, until a time of the monotonic clock."""
    return max(deadline - time.monotonic_ns(), 1)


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
        self.collectives: deque[HostWork] = deque()  # oldest first, as the engine finishes them
        self._transfers: set[HostWork] = set()
        self._retiring = threading.Lock()  # for taking works out of those two
        self._sweep_at = 0
        self._lock = threading.Lock()  # for the rest
        self._thread: threading.Thread | None = None
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self.collectives) + len(self._transfers)

    def add(self, work: "HostWork") -> None:
        if len(self) >= self._sweep_at:
            self.sweep()
        if work.in_order:
            self.collectives.append(work)
        else:
            self._transfers.add(work)

    def retire(self, work: "HostWork") -> None:
        """Concludes one that the engine is done with, and if it is a collective, first those before it."""
        with self._retiring:
            if not work.in_order:
                work.conclude()
                self._transfers.discard(work)
            while work.in_order and not work.is_concluded():
                try:
                    self.collectives[0].conclude()
                finally:
                    self.collectives.popleft()  # not sooner, since other threads look without the lock

    def finish_collectives(self) -> None:
        try:
            newest = self.collectives[-1]
        except IndexError:
            return
        newest.wait()

    def sweep(self) -> bool:
        """Finishes those that nobody has waited for, as far as the engine has. Returns whether any is left."""
        for work in (*self.collectives.copy(), *self._transfers.copy()):
            work.is_completed()
        self._sweep_at = 2 * len(self) + 4
        return len(self) != 0

    def run_in_order(self, task: Callable[[], None]) -> None:
        with self._lock:
            # A future's callback, which runs on the thread, may be about to wait for the task.
            if not self._is_closed and threading.current_thread() is not self._thread:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._serve, args=[self._tasks], name="baton", daemon=True)
                    self._thread.start()
                self._tasks.put(task)
                return
        task()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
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
        self.in_order = in_order
        self._lock = threading.Lock()  # for the future
        self._future: Future | None = None
        backlog.add(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        limit = nanoseconds(timeout)
        deadline = time.monotonic_ns() + limit if limit else 0
        try:
            finished = all(part.wait(limit and time_left(deadline)) for part in self._parts)
        except dist.DistBackendError:
            self._backlog.retire(self)
            raise
        if not finished:
            raise dist.DistBackendError(f"baton: the operation has not finished after {limit / 1e9:g} s, and goes on")
        self._backlog.retire(self)
        return True

    def is_completed(self) -> bool:
        with suppress(dist.DistBackendError):
            if not all(part.test() for part in self._parts):
                return False
        self._backlog.retire(self)
        return True

    def conclude(self) -> None:
        """For the backlog: takes the last steps unless the operation failed, and lets go of its tensors."""
        if (operation := self._operation) is None:
            return
        try:
            for part in self._parts:
                part.wait()
            operation.finish()
        except dist.DistBackendError:
            pass  # whoever waits for it hears of that
        finally:
            self._operation = None

    def is_concluded(self) -> bool:
        return self._operation is None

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

        if self.in_order:
            self._backlog.run_in_order(complete)
        else:
            threading.Thread(target=complete, name="baton", daemon=True).start()
        return future
