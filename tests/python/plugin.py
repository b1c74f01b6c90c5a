"""The publishing side of the camera_viz protocol, as NVIDIA's camera plugin speaks it."""

import os
import socket
import struct
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import driver

SLOTS, TOTAL = 4, 2 << 20
POSIX_DESCRIPTOR = PINNED = DEVICE = 1
READ_WRITE = 3


class Plugin:
    def __init__(self, path, width, height):
        self.width, self.height, self.stride = width, height, width * height * 4
        self.stream, self.free, self.sequence = driver.Stream(), list(range(SLOTS)), 0
        self.handle, self.address = c_uint64(), c_void_p()
        size, none = c_size_t(TOTAL), c_uint64(0)
        properties = struct.pack("4i16x", PINNED, POSIX_DESCRIPTOR, DEVICE, 0)
        access = struct.pack("3i", DEVICE, 0, READ_WRITE)
        driver.call("cuMemCreate", byref(self.handle), size, properties, none)
        driver.call("cuMemAddressReserve", byref(self.address), size, none, none, none)
        driver.call("cuMemMap", self.address, size, none, self.handle, none)
        driver.call("cuMemSetAccess", self.address, size, access, c_size_t(1))
        self.listener = socket.create_server(path, family=socket.AF_UNIX)

    def accept(self):
        self.viewer, _ = self.listener.accept()
        shape = (self.width, self.height, 0, SLOTS, 0, 9, self.width * 4, self.stride, TOTAL)
        file = c_int()
        export = (byref(file), self.handle, POSIX_DESCRIPTOR, c_uint64(0))
        driver.call("cuMemExportToShareableHandle", *export)
        socket.send_fds(self.viewer, [struct.pack("<4s7I3Q", b"ICUD", 1, *shape)], [file.value])
        os.close(file.value)

    def publish(self, level, timestamp):
        if not self.free:
            magic, released = struct.unpack("<4sI", self.viewer.recv(8, socket.MSG_WAITALL))
            assert magic == b"IREL"
            self.free.append(released)
        slot, self.sequence = self.free.pop(), self.sequence + 1
        self.stream.fill(self.address.value + slot * self.stride, level, self.stride)
        self.stream.synchronize()
        self.viewer.send(struct.pack("<4sIQQ", b"IFRM", slot, self.sequence, timestamp))

    def close(self):
        self.viewer.close()
        self.listener.close()
        driver.call("cuMemUnmap", self.address, c_size_t(TOTAL))
        driver.call("cuMemAddressFree", self.address, c_size_t(TOTAL))
        driver.call("cuMemRelease", self.handle)
