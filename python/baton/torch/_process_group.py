"""torch.distributed's ProcessGroup. Methods have the names that PyTorch calls, which differ between its releases."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import accumulate, chain
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._groups import ANY_RANK, NOTHING, Extent, Group, Pattern, collective, note_caller, transfer
from ._cuda import Lane
from ._operation import Operation, reduction
from ._short_forms import short_form
from ._work import FINISHED, Backlog, HostWork, Work, Works, nanoseconds, time_left

Tensors = list[Tensor]

_BARRIER = collective(Pattern.BARRIER, [NOTHING], [NOTHING])
_ALL_RANKS = None  # the key of the lane for collectives and batches
_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


def _only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"baton: a call takes one tensor for each rank, but was given {len(tensors)}")
    return tensors[0]


def _require_fit(call: str, whole: Tensor, part: Tensor, parts: int = 1) -> None:
    if whole.dtype != part.dtype or whole.numel() != parts * part.numel():
        raise ValueError(
            f"baton: {call} needs {parts * part.numel()} elements of {part.dtype}, "
            f"but was given {whole.numel()} of {whole.dtype}"
        )


def _block(extent: Extent, index: int, blocks: int) -> Extent:
    size = extent[1] // blocks
    return extent[0] + index * size, size


def _vary(extents: Sequence[Extent]) -> bool:
    return any(size != extents[0][1] for _, size in extents)


@dataclass(frozen=True)
class _Capabilities:
    """What PyTorch asks of the backend for one kind of device."""

    supports_coalescing: bool
    supports_splitting: bool = False
    supports_time_estimate: bool = False

    def name(self) -> str:
        return "baton"


class ProcessGroupBaton(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, store: dist.Store, rank: int, size: int, native: Group, timeout: int) -> None:
        super().__init__(rank, size)
        self.native = native
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._is_traced = bool(os.environ.get("BATON_TRACE"))
        self._name = self._description = ""
        self._backlog = Backlog()
        self._lanes: dict[int | None, Lane] = {}  # by the peer of lone transfers; they last as long as the group
        self._batch: list[tuple[Operation, Tensors]] | None = None  # transfers on the GPU, while coalescing
        self._coalesced: list[Work] = []

    # ---- Collectives

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Work:
        if _ALL_RANKS in self._lanes:  # a lone transfer may be matched only after the barrier
            self._lanes[_ALL_RANKS].finish()
        operation = Operation()
        operation.orders.append(_BARRIER)
        own_timeout = nanoseconds(getattr(opts, "timeout", timeout))
        if not own_timeout:
            return self._launch(operation, [], opts)
        self.native.set_timeout(own_timeout)
        try:
            return self._launch(operation, [], opts)
        finally:
            self.native.set_timeout(self._timeout)

    @short_form([1], "root")
    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        root = 0 if opts is None else opts.rootRank
        operation = Operation()
        data = (operation.input if root == self._rank else operation.output)(_only(tensors))
        operation.orders.append(collective(Pattern.BROADCAST, [NOTHING], [data], root))
        return self._launch(operation, tensors, opts)

    @short_form([1], "op")
    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        return self.allreduce_coalesced([_only(tensors)], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        operation = Operation()
        for tensor in tensors:
            operator, element, averages = reduction(opts, tensor.dtype)
            data = [operation.output(tensor, True, self._size if averages else 1)]
            operation.orders.append(collective(Pattern.ALL_REDUCE, data, data, 0, operator, element))
        return self._launch(operation, tensors, opts)

    @short_form([1], "root", "op")
    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        root = 0 if opts is None else opts.rootRank
        tensor = _only(tensors)
        operator, element, averages = reduction(opts, tensor.dtype)
        operation = Operation()
        if root == self._rank:
            data = result = operation.output(tensor, True, self._size if averages else 1)
        else:
            data, result = operation.input(tensor), NOTHING
        operation.orders.append(collective(Pattern.REDUCE, [data], [result], root, operator, element))
        return self._launch(operation, tensors, opts)

    @short_form([2, 1])
    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self.allgather_coalesced([[tensor] for tensor in _only(outputs)], inputs, opts)

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        """`outputs` has a list like `inputs` for each rank."""
        self._require_one_each("all_gather", outputs)
        operation = Operation()
        for tensor, *blocks in zip(inputs, *outputs, strict=True):
            _require_fit("all_gather", blocks[self._rank], tensor)
            results = [operation.output(block) for block in blocks]
            data = operation.input(tensor, results[self._rank])
            operation.orders.append(collective(Pattern.ALL_GATHER, [data], results, varying=_vary(results)))
        return self._launch(operation, list(chain(*outputs)), opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        operation = Operation()
        for output, tensor in zip(outputs, inputs, strict=True):
            _require_fit("all_gather", output, tensor, self._size)
            result = operation.output(output)
            data = operation.input(tensor, _block(result, self._rank, self._size))
            operation.orders.append(collective(Pattern.ALL_GATHER, [data], [result]))
        return self._launch(operation, outputs, opts)

    @short_form([2, 1], "root")
    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        root = 0 if opts is None else opts.rootRank
        tensor = _only(inputs)
        blocks = self._blocks_like(tensor, "gather", outputs) if root == self._rank else []
        operation = Operation()
        results = [operation.output(block) for block in blocks] or [NOTHING]
        operation.orders.append(collective(Pattern.GATHER, [operation.input(tensor)], results, root))
        return self._launch(operation, blocks, opts)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        root = 0 if opts is None else opts.rootRank
        operation = Operation()
        result = NOTHING
        if root == self._rank:
            _require_fit("gather", output, tensor, self._size)
            result = operation.output(output)
        operation.orders.append(collective(Pattern.GATHER, [operation.input(tensor)], [result], root))
        return self._launch(operation, [output], opts)

    @short_form([1, 2], "root")
    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        root = 0 if opts is None else opts.rootRank
        output = _only(outputs)
        blocks = self._blocks_like(output, "scatter", inputs) if root == self._rank else []
        operation = Operation()
        result = operation.output(output)
        data = [operation.input(block) for block in blocks] or [NOTHING]
        operation.orders.append(collective(Pattern.SCATTER, data, [result], root))
        return self._launch(operation, outputs, opts)

    @short_form([1, 2], "op")
    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        output, blocks = _only(outputs), _only(inputs)
        self._require_one_each("reduce_scatter", blocks)
        _require_fit("reduce_scatter", blocks[self._rank], output)
        if any(block.dtype != output.dtype for block in blocks):
            raise ValueError(f"baton: every tensor of this reduce_scatter must be of {output.dtype}")
        operation = Operation()
        self._add_reduce_scatter(operation, output, blocks, opts)
        return self._launch(operation, outputs, opts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        operation = Operation()
        for output, tensor in zip(outputs, inputs, strict=True):
            _require_fit("reduce_scatter", tensor, output, self._size)
            self._add_reduce_scatter(operation, output, [tensor], opts)
        return self._launch(operation, outputs, opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        self._require_one_each("all_to_all", outputs)
        self._require_one_each("all_to_all", inputs)
        _require_fit("all_to_all", outputs[self._rank], inputs[self._rank])
        operation = Operation()
        results = [operation.output(block) for block in outputs]
        data = [operation.input(block) for block in inputs]
        operation.orders.append(collective(Pattern.ALL_TO_ALL, data, results, varying=True))
        return self._launch(operation, outputs, opts)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        if output.dtype != tensor.dtype:
            raise ValueError(f"baton: all_to_all_single has an input of {tensor.dtype} and an output of {output.dtype}")
        operation = Operation()
        results = self._split(output, operation.output(output), output_splits)
        data = self._split(tensor, operation.input(tensor), input_splits)
        if (sent := data[self._rank][1]) != (expected := results[self._rank][1]):
            raise ValueError(f"baton: in all_to_all_single this rank sends itself {sent} bytes, but expects {expected}")
        # Other ranks may have splits although this one has none. But the GPUs' direct route must be chosen unasked.
        varying = tensor.is_cpu or bool(output_splits or input_splits)
        operation.orders.append(collective(Pattern.ALL_TO_ALL, data, results, varying=varying))
        return self._launch(operation, [output], opts)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _add_reduce_scatter(self, operation: Operation, output: Tensor, blocks: Tensors, opts: Any) -> None:
        operator, element, averages = reduction(opts, output.dtype)
        result = operation.output(output, False, self._size if averages else 1)
        data = [operation.input(block) for block in blocks]
        operation.orders.append(collective(Pattern.REDUCE_SCATTER, data, [result], 0, operator, element, _vary(data)))

    def _require_one_each(self, call: str, blocks: Sequence[object]) -> None:
        if len(blocks) != self._size:
            raise ValueError(f"baton: {call} needs a list of {self._size} tensors, but was given {len(blocks)}")

    def _blocks_like(self, model: Tensor, call: str, lists: list[Tensors]) -> Tensors:
        blocks: Tensors = _only(lists)
        self._require_one_each(call, blocks)
        for block in blocks:
            _require_fit(call, block, model)
        return blocks

    def _split(self, tensor: Tensor, extent: Extent, splits: list[int]) -> list[Extent]:
        rows = tensor.size(0)
        splits = splits or [rows // self._size] * self._size
        if len(splits) != self._size or sum(splits) != rows or min(splits) < 0:
            raise ValueError(f"baton: all_to_all_single cannot deal {rows} rows to {self._size} ranks as {splits}")
        row = rows and extent[1] // rows
        sizes = [int(count) * row for count in splits]
        return list(zip(accumulate(sizes, initial=extent[0]), sizes, strict=False))

    def _launch(self, operation: Operation, results: Tensors, opts: Any) -> Work:
        if self._is_traced:
            note_caller(_LIBRARIES)
        is_async = getattr(opts, "asyncOp", True)
        if operation.device is not None and operation.device >= 0:
            work = self._lane(_ALL_RANKS).collectives(operation, results, is_async)
        elif is_async:
            parts = [self.native.start(order) for order in operation.orders]
            work = HostWork(parts, operation, results, self._backlog, True)
        else:
            if self._backlog.collectives:
                self._backlog.finish_collectives()
            for order in operation.orders:
                self.native.run(order)
            operation.finish()
            return FINISHED
        return self._noted(work)

    # ---- Sends and receives

    def send(self, tensors: Tensors, destination: int, tag: int) -> Work:
        return self._transfer(tensors, False, destination, tag)

    def recv(self, tensors: Tensors, source: int, tag: int) -> Work:
        return self._transfer(tensors, True, source, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        if _only(tensors).is_cuda:
            raise ValueError("baton: a receive into a CUDA tensor must name its source")
        return self.recv(tensors, ANY_RANK, tag)

    recvAnysource = recv_anysource

    def _transfer(self, tensors: Tensors, receives: bool, peer: int, tag: int) -> Work:
        operation = Operation()
        try:
            data = (operation.output if receives else operation.input)(_only(tensors))
        except ValueError:
            self.drop_batch()  # PyTorch would never end it, and later transfers would vanish into it
            raise
        if self._is_traced:
            note_caller(_LIBRARIES)
        if operation.device == -1:
            part = self.native.start_transfer(transfer(receives, peer, tag, data))
            return self._noted(HostWork([part], operation, tensors, self._backlog, False))
        if self._batch is not None:
            operation.orders.append(transfer(receives, peer, tag, data))
            self._batch.append((operation, tensors))
            return FINISHED  # PyTorch drops it, and takes that of the batch
        operation.orders.append(transfer(receives, int(peer > self._rank), tag, data))
        return self._lane(peer).transfers([operation], tensors)

    def _lane(self, peer: int | None) -> Lane:
        if peer not in self._lanes:
            ranks = range(self._size) if peer is _ALL_RANKS else sorted({self._rank, peer})
            self._lanes[peer] = Lane(self.native.subset(ranks, self._timeout))
        return self._lanes[peer]

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = []

    def _end_coalescing(self, device: torch.device) -> Work:
        batch, works = self._batch, self._coalesced
        self.drop_batch()
        if batch:
            operations, results = zip(*batch, strict=True)
            works.append(self._lane(_ALL_RANKS).transfers(operations, list(chain(*results))))
        return works[0] if len(works) == 1 else Works(works)

    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing

    def drop_batch(self) -> None:
        self._batch, self._coalesced = None, []

    def _noted(self, work: Work) -> Work:
        if self._batch is not None:
            self._coalesced.append(work)
        return work

    # ---- Its life

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = nanoseconds(timeout)
        for group in (self.native, *(lane.group for lane in self._lanes.values())):
            group.set_timeout(self._timeout)

    def finish_or_abort(self, deadline: int) -> None:
        """Gives what is in progress until that time of the monotonic clock."""
        while self._backlog.sweep():
            if time.monotonic_ns() > deadline:
                return self.abort()
            time.sleep(0.01)
        for lane in self._lanes.values():
            with suppress(dist.DistBackendError):
                lane.group.finish_queued(time_left(deadline))

    def abort(self) -> None:
        self.native.abort()
        self.shutdown()

    def shutdown(self) -> None:
        while self._lanes:
            lane = self._lanes.popitem()[1]
            with suppress(dist.DistBackendError):
                lane.finish()
            lane.group.leave()
        self._backlog.sweep()  # for transfers, which cannot be looked at afterwards
        self.native.leave()
        self._backlog.sweep()  # for collectives, which leaving has finished
        self._backlog.close()

    # ---- What PyTorch otherwise learns from a backend written in C++

    def getBackendName(self) -> str:
        return "baton"

    def get_group_store(self) -> dist.Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _get_backend(self, device: torch.device) -> _Capabilities:
        return _Capabilities(supports_coalescing=device.type == "cuda")
