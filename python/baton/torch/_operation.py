"""From tensors to the addresses that the engine takes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .._groups import Element, Extent, Operator

_Op = ReduceOp.RedOpType
_OPERATORS = {
    _Op.SUM: Operator.SUM,
    _Op.AVG: Operator.SUM,
    _Op.PRODUCT: Operator.PRODUCT,
    _Op.MIN: Operator.MIN,
    _Op.MAX: Operator.MAX,
    _Op.BAND: Operator.BIT_AND,
    _Op.BOR: Operator.BIT_OR,
    _Op.BXOR: Operator.BIT_XOR,
}
_ELEMENTS = {
    torch.int8: Element.INT8,
    torch.int16: Element.INT16,
    torch.int32: Element.INT32,
    torch.int64: Element.INT64,
    torch.uint8: Element.UINT8,
    torch.uint16: Element.UINT16,
    torch.uint32: Element.UINT32,
    torch.uint64: Element.UINT64,
    torch.float16: Element.HALF,
    torch.bfloat16: Element.BFLOAT16,
    torch.float32: Element.FLOAT,
    torch.float64: Element.DOUBLE,
}
_COMPLEX_PARTS = {torch.complex32: Element.HALF, torch.complex64: Element.FLOAT, torch.complex128: Element.DOUBLE}


def _list_reductions() -> dict[tuple[int, torch.dtype], tuple[int, int, bool]]:
    reductions = {}
    for op, operator in _OPERATORS.items():
        elements = {
            dtype: element
            for dtype, element in _ELEMENTS.items()
            if not (dtype.is_floating_point and op in (_Op.BAND, _Op.BOR, _Op.BXOR))
            and not (
                op == _Op.AVG and dtype in (torch.uint16, torch.uint32, torch.uint64)
            )  # PyTorch cannot divide them
        }
        if operator == Operator.SUM:
            elements |= _COMPLEX_PARTS
        for dtype, element in elements.items():
            reductions[int(op), dtype] = (int(operator), int(element), op == _Op.AVG)
        if op != _Op.AVG:  # a sum of truths is a truth
            reductions[int(op), torch.bool] = (Operator.MAX if op == _Op.SUM else operator, Element.UINT8, False)
    return reductions


_REDUCTIONS = _list_reductions()


def reduction(options: Any, dtype: torch.dtype) -> tuple[int, int, bool]:
    """The engine's operator and element, and whether the result is then to be divided by the number of ranks."""
    op = _Op.SUM if options is None else options.reduceOp.op
    found = _REDUCTIONS.get((int(op), dtype))
    if found is None:
        raise ValueError(f"baton: ReduceOp.{op.name} is not supported for {dtype}")
    return found


def is_plain(tensor: Tensor) -> bool:
    """Whether its values are the bytes from its address on."""
    return tensor.layout is torch.strided and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def _divide(tensor: Tensor, divisor: int) -> None:
    tensor.div_(divisor, rounding_mode=None if tensor.is_floating_point() or tensor.is_complex() else "trunc")


def _overlaps(extent: Extent, others: Sequence[Extent]) -> bool:
    """`others` are sorted, disjoint and not empty."""
    address, size = extent
    before = bisect_left(others, (address + size, 0))
    return size != 0 and before != 0 and sum(others[before - 1]) > address


class Operation:
    """What one call does. Where a tensor is not plain, a copy that is stands in for it. Name the outputs first."""

    __slots__ = ("device", "kept", "last_steps", "orders", "_outputs")

    def __init__(self) -> None:
        self.device: int | None = None  # a CUDA device, or -1
        self.orders: list[bytes] = []
        self.kept: list[Tensor] = []  # all that the engine and the last steps use
        self.last_steps: list[Callable[[], object]] = []
        self._outputs: list[Extent] = []

    def output(self, tensor: Tensor, is_input_too: bool = False, divisor: int = 1) -> Extent:
        self._admit(tensor)
        plain = tensor
        if not is_plain(tensor):
            if any(stride == 0 and size > 1 for stride, size in zip(tensor.stride(), tensor.shape, strict=True)):
                raise ValueError("baton: an expanded tensor cannot take a result, since its elements share memory")
            plain = self._stand_in(tensor, is_input_too)
        if divisor != 1:
            self.last_steps.append(partial(_divide, plain.data, divisor))
        if plain is not tensor:
            self.last_steps.append(partial(tensor.data.copy_, plain))
        extent = (plain.data_ptr(), plain.nbytes)
        if extent[1]:
            self._outputs.append(extent)
        return extent

    def input(self, tensor: Tensor, may_be: Extent | None = None) -> Extent:
        """It may be exactly the part of the output that `may_be` gives. If it overlaps otherwise, it is copied."""
        self._admit(tensor)
        if is_plain(tensor):
            extent = (tensor.data_ptr(), tensor.nbytes)
            self._outputs.sort()
            if extent == may_be or not _overlaps(extent, self._outputs):
                return extent
        copy = self._stand_in(tensor, True)
        return copy.data_ptr(), copy.nbytes

    def finish(self) -> None:
        """Call once, when the engine has done its part."""
        if self.last_steps:
            with torch.inference_mode():  # which may change any tensor
                for step in self.last_steps:
                    step()

    def _admit(self, tensor: Tensor) -> None:
        if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
            raise ValueError("baton: sparse, quantized and nested tensors are not supported")
        if not (tensor.is_cpu or tensor.is_cuda and torch.version.cuda):
            raise ValueError(f"baton: tensors on {tensor.device} are not supported; use the CPU or an NVIDIA GPU")
        device = tensor.get_device()
        if self.device is not None and self.device != device:
            raise ValueError("baton: the tensors of one call must be on one device")
        self.device = device
        self.kept.append(tensor.data)  # not the tensor itself, to which the program may give other storage

    def _stand_in(self, tensor: Tensor, with_values: bool) -> Tensor:
        copy = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        self.kept.append(copy)
        return copy.copy_(tensor.data) if with_values else copy
