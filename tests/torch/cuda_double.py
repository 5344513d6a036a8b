"""Passes pinned CPU tensors off as CUDA tensors, and the streams of the driver's double as PyTorch's.

PyTorch's own operations on them are not in any stream's order, so calls must need no copy or division.
"""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_void_p

import torch
from ranks import BUILD

DEVICE = torch.device("cuda", 0)


def cuda(name, *arguments):
    return ctypes.CDLL(BUILD / "tests/double/libcuda.so.1")[name](*arguments)


def made_by(name, *arguments):
    handle = c_void_p()
    assert cuda(name, byref(handle), *arguments) == 0, name
    return handle


class Event:
    def __init__(self, stream):
        self.handle = made_by("cuEventCreate", 0)
        assert cuda("cuEventRecord", self.handle, stream.handle) == 0

    def query(self):
        return cuda("cuEventQuery", self.handle) == 0


class Stream:
    device = DEVICE

    def __init__(self, device=None, priority=0):
        self.handle = made_by("cuStreamCreateWithPriority", 1, priority)
        self.cuda_stream = self.handle.value

    def record_event(self):
        return Event(self)

    def wait_event(self, event):
        assert cuda("cuStreamWaitEvent", self.handle, event.handle, 0) == 0

    def wait_stream(self, other):
        self.wait_event(Event(other))

    def synchronize(self):
        assert cuda("cuStreamSynchronize", self.handle) == 0


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cpu, is_cuda, device = False, True, DEVICE

    def get_device(self):
        return 0


def on_device(*values):
    size = 4 * len(values)
    memory = (ctypes.c_char * size).from_address(made_by("cuMemHostAlloc", c_size_t(size), 0).value)
    return torch.frombuffer(memory, dtype=torch.float32).copy_(torch.tensor(values)).as_subclass(OnDevice)


def install():
    """For the rest of the process. Returns the current stream."""
    assert cuda("cuInit", 0) == 0 == cuda("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
    current = Stream()
    torch.version.cuda = torch.version.cuda or "double"
    torch.cuda.Stream = Stream
    torch.cuda.current_stream = lambda device: current
    torch.cuda.stream = contextlib.nullcontext
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.Tensor.record_stream = lambda tensor, stream: None
    return current
