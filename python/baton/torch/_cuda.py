"""Operations on CUDA tensors. The host only queues them, on the current stream or on one of the group's own."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .._groups import Group
from ._operation import Operation
from ._work import FINISHED, Work, nanoseconds


class CudaWork(Work):
    def __init__(self, group: Group, stream: torch.cuda.Stream, results: list[Tensor]) -> None:
        super().__init__(results)
        self._group = group
        self._device = stream.device
        self._event = stream.record_event()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Makes the current stream wait. With a timeout, the host waits too."""
        torch.cuda.current_stream(self._device).wait_event(self._event)
        limit = nanoseconds(timeout)
        deadline = time.monotonic_ns() + limit
        while limit and not self._event.query():
            if time.monotonic_ns() > deadline:
                raise dist.DistBackendError(f"baton: the operation has not finished after {limit / 1e9:g} s")
            time.sleep(0.001)
        self._group.check()
        return True

    def is_completed(self) -> bool:
        return bool(self._event.query())

    def get_future(self) -> Future:
        """It is complete at once, and whoever uses it waits for the stream on which its result was set."""
        future = Future(devices=[self._device])
        stream = torch.cuda.Stream(self._device)
        with torch.cuda.stream(stream):
            future.set_result(self.result())
        return future


class Lane:
    """Ranks whose operations on the GPU take effect in one order. All of them make it, and first use it, together."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self._stream: torch.cuda.Stream | None = None

    def collectives(self, operation: Operation, results: list[Tensor], is_async: bool) -> Work:
        def enqueue(device: int, stream: int) -> None:
            for order in operation.orders:
                self.group.enqueue(order, device, stream)

        return self._queue([operation], results, is_async, enqueue)

    def transfers(self, operations: Sequence[Operation], results: list[Tensor]) -> Work:
        orders = [order for operation in operations for order in operation.orders]
        return self._queue(operations, results, True, lambda *where: self.group.enqueue_transfers(orders, *where))

    def finish(self) -> None:
        """The host waits for all that is queued, and for the last steps of asynchronous calls."""
        self.group.finish_queued()
        if self._stream is not None:
            self._stream.synchronize()

    def _queue(
        self, operations: Sequence[Operation], results: list[Tensor], is_async: bool, enqueue: Callable[..., None]
    ) -> Work:
        device = operations[0].device
        stream = current = torch.cuda.current_stream(device)
        if is_async:
            stream = self._stream = self._stream or torch.cuda.Stream(device, priority=-1)
            stream.wait_stream(current)
        elif self._stream is not None and not torch.cuda.is_current_stream_capturing():
            current.wait_stream(self._stream)  # for the last steps there, which the library knows nothing of
        enqueue(device, stream.cuda_stream)
        with torch.cuda.stream(stream):
            for operation in operations:
                operation.finish()
        if not is_async:
            return FINISHED
        for operation in operations:
            for tensor in operation.kept:
                tensor.record_stream(stream)
        return CudaWork(self.group, stream, results)
