"""Groups of processes, through the C functions of libbaton_torch.so. It deals in addresses, and knows no tensors."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from enum import IntEnum
from importlib import metadata
from itertools import chain
from types import FrameType
from typing import NoReturn

from . import prefix

Extent = tuple[int, int]  # an address and a number of bytes

NOTHING: Extent = (0, 0)
ANY_RANK = -1
NO_OPERATOR = -1
FOR_EVER = 0  # as a time, which is otherwise in nanoseconds


class Pattern(IntEnum):
    BARRIER, BROADCAST, GATHER, SCATTER, ALL_GATHER, ALL_TO_ALL, REDUCE, ALL_REDUCE, REDUCE_SCATTER = range(9)


class Operator(IntEnum):
    SUM, PRODUCT, MIN, MAX, BIT_AND, BIT_OR, BIT_XOR = range(7)


class Element(IntEnum):
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, HALF, BFLOAT16, FLOAT, DOUBLE = range(12)


def _load() -> ctypes.CDLL:
    name = "libbaton_torch.so"
    try:
        return ctypes.CDLL(str(prefix() / "lib" / name))
    except metadata.PackageNotFoundError:  # a source tree, with its build on the loader's path
        return ctypes.CDLL(name)


_library = _load()
_library.baton_torch_error.restype = c_char_p


def _function(name: str, *parameters: type) -> Callable[..., int]:
    function = _library["baton_torch_" + name]
    function.argtypes = parameters
    function.restype = c_int64
    return function


_call_from = _function("call_from", c_char_p, c_int)
_make_id = _function("make_id", c_char_p, c_bool)
_form = _function("form", c_char_p, c_int, c_int, c_int64)
_subset = _function("subset", c_void_p, c_char_p, c_int, c_int64)
_set_timeout = _function("set_timeout", c_void_p, c_int64)
_check = _function("check", c_void_p)
_abort = _function("abort", c_void_p)
_leave = _function("leave", c_void_p)
_free_group = _function("free_group", c_void_p)
_run = _function("run", c_void_p, c_char_p)
_start = _function("start", c_void_p, c_char_p)
_start_transfer = _function("start_transfer", c_void_p, c_char_p)
_test = _function("test", c_void_p)
_wait = _function("wait", c_void_p, c_int64)
_source = _function("source", c_void_p)
_free_work = _function("free_work", c_void_p)
_enqueue = _function("enqueue", c_void_p, c_char_p, c_int, c_void_p)
_enqueue_transfers = _function("enqueue_transfers", c_void_p, c_char_p, c_int, c_int, c_void_p)
_finish_queued = _function("finish_queued", c_void_p, c_int64)

_ID_BYTES = 128
_REFUSED = -1

# What a failed group raises. baton.torch puts PyTorch's own class here.
failure_type: type[Exception] = RuntimeError


def _raise(code: int) -> NoReturn:
    message = "baton: " + _library.baton_torch_error().decode(errors="replace")
    raise (ValueError if code == _REFUSED else failure_type)(message)


def _checked(result: int) -> int:
    return result if result >= 0 else _raise(result)


_pack_short_collective = struct.Struct("11q").pack
_pack_transfer = struct.Struct("5q").pack


def collective(
    pattern: int,
    inputs: Sequence[Extent],
    outputs: Sequence[Extent],
    root: int = 0,
    operator: int = NO_OPERATOR,
    element: int = 0,
    varying: bool = False,
) -> bytes:
    """An order for a collective, as src/api/torch/order.hpp describes it."""
    if len(inputs) == 1 == len(outputs):
        return _pack_short_collective(pattern, root, operator, element, varying, 1, 1, *inputs[0], *outputs[0])
    words = (pattern, root, operator, element, varying, len(inputs), len(outputs), *chain(*inputs, *outputs))
    return struct.pack(f"{len(words)}q", *words)


def transfer(receives: bool, peer: int, tag: int, extent: Extent) -> bytes:
    return _pack_transfer(receives, peer, tag, *extent)


def note_caller(libraries: tuple[str, ...]) -> None:
    """Has a trace ascribe this thread's next calls to the innermost line that is in none of those folders."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(libraries):
        frame = frame.f_back
    if frame is not None:
        _checked(_call_from(os.fsencode(frame.f_code.co_filename), frame.f_lineno))


def make_id(one_machine: bool) -> bytes:
    group_id = ctypes.create_string_buffer(_ID_BYTES)
    _checked(_make_id(group_id, one_machine))
    return group_id.raw


class Work:
    """An operation on host memory, which must stay allocated until this has finished or raised."""

    __slots__ = ("_address",)
    _free = _free_work  # still here while the interpreter shuts down

    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self) -> None:
        self._free(self._address)

    def test(self) -> bool:
        return _checked(_test(self._address)) != 0

    def wait(self, limit: int = FOR_EVER) -> bool:
        return _checked(_wait(self._address, limit)) != 0

    def source(self) -> int:
        return _checked(_source(self._address))


class Group:
    """One rank of a group; see src/api/clique/clique.hpp."""

    __slots__ = ("_address",)
    _free = _free_group

    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self) -> None:
        self._free(self._address)

    @staticmethod
    def form(group_id: bytes, rank: int, size: int, timeout: int) -> "Group":
        return Group(_checked(_form(group_id.ljust(_ID_BYTES), rank, size, timeout)))

    def subset(self, ranks: Sequence[int], timeout: int) -> "Group":
        return Group(_checked(_subset(self._address, struct.pack(f"{len(ranks)}i", *ranks), len(ranks), timeout)))

    def set_timeout(self, timeout: int) -> None:
        _checked(_set_timeout(self._address, timeout))

    def check(self) -> None:
        _checked(_check(self._address))

    def abort(self) -> None:
        """Does nothing once the group has been left."""
        _abort(self._address)

    def leave(self) -> None:
        _checked(_leave(self._address))

    def run(self, order: bytes) -> None:
        if code := _run(self._address, order):
            _raise(code)

    def start(self, order: bytes) -> Work:
        return Work(_checked(_start(self._address, order)))

    def start_transfer(self, order: bytes) -> Work:
        return Work(_checked(_start_transfer(self._address, order)))

    # The first of these is a collective, and the group then serves only that device.

    def enqueue(self, order: bytes, device: int, stream: int) -> None:
        _checked(_enqueue(self._address, order, device, stream))

    def enqueue_transfers(self, orders: Sequence[bytes], device: int, stream: int) -> None:
        _checked(_enqueue_transfers(self._address, b"".join(orders), len(orders), device, stream))

    def finish_queued(self, limit: int = FOR_EVER) -> None:
        """Aborts the group if the limit passes first."""
        _checked(_finish_queued(self._address, limit))
