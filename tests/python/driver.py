"""The CUDA driver through ctypes: the real one, or the stand-in that LD_LIBRARY_PATH leads to."""

import ctypes
import functools
from ctypes import byref, c_int, c_size_t, c_ubyte, c_uint64, c_void_p

import numpy as np

NON_BLOCKING = 1
ILLEGAL_ADDRESS = 700
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)


@functools.cache
def library():
    return ctypes.CDLL("libcuda.so.1")


def is_stand_in():
    return hasattr(library(), "stand_in_reset")


def attempt(name, *arguments):
    address = c_void_p()
    library().cuGetProcAddress_v2(name.encode(), byref(address), 12000, c_uint64(0), None)
    return ctypes.CFUNCTYPE(c_int)(address.value)(*arguments)


def call(name, *arguments):
    result = attempt(name, *arguments)
    assert result == 0, f"{name} failed with {result}"


def start():
    """Make the primary context current on this thread."""
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)


def calls(name):
    return library().stand_in_calls(name.encode())


def live(kind):
    return library().stand_in_live(kind.encode())


def pinned(size):
    address = c_void_p()
    call("cuMemHostAlloc", byref(address), c_size_t(size), 0)
    return np.ctypeslib.as_array((c_ubyte * size).from_address(address.value))


class BorrowedStream:
    def __init__(self, handle):
        self.handle = c_void_p(handle)

    def delay(self, seconds):
        usleep = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)
        call("cuLaunchHostFunc", self.handle, usleep, c_void_p(int(seconds * 1e6)))

    def fill(self, address, value, size):
        call("cuMemsetD8Async", c_void_p(address), c_ubyte(value), c_size_t(size), self.handle)

    def copy(self, to, source, size):
        call("cuMemcpyDtoDAsync", c_void_p(to), c_void_p(source), c_size_t(size), self.handle)

    def download(self, target, address):
        to = c_void_p(target.ctypes.data)
        call("cuMemcpyDtoHAsync", to, c_void_p(address), c_size_t(target.nbytes), self.handle)

    def done(self):
        return attempt("cuStreamQuery", self.handle) == 0

    def synchronize(self):
        call("cuStreamSynchronize", self.handle)

    def begin_capture(self):
        call("cuStreamBeginCapture", self.handle, 0)

    def end_capture(self):
        """Whether the capture was still valid."""
        graph = c_void_p()
        valid = attempt("cuStreamEndCapture", self.handle, byref(graph)) == 0
        if valid:
            call("cuGraphDestroy", graph)
        return valid


class Stream(BorrowedStream):
    def __init__(self, flags=NON_BLOCKING):
        start()
        self.handle = c_void_p()
        call("cuStreamCreate", byref(self.handle), flags)

    def __cuda_stream__(self):
        return (0, self.handle.value)

    def __del__(self):
        attempt("cuStreamDestroy", self.handle)


class DeviceArray:
    """A copy of a NumPy array on the GPU, with `__cuda_array_interface__` alone."""

    def __init__(self, values, **fields):
        values = np.ascontiguousarray(values)
        stream, address = Stream(), c_void_p()
        call("cuMemAlloc", byref(address), c_size_t(values.nbytes))
        source = c_void_p(values.ctypes.data)
        call("cuMemcpyHtoDAsync", address, source, c_size_t(values.nbytes), stream.handle)
        stream.synchronize()
        self.address = address.value
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": values.shape,
            "typestr": values.dtype.str,
            "data": (self.address, False),
            **fields,
        }
