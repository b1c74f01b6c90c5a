"""The two ends of each way to pass a numbered frame between Python processes.

A sender is a context manager that gives `prepare(number)`, which fills a frame and returns the call
that sends it. A receiver calls `sink(number, in_hand, usable)` for each frame until that is true.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import functools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import monotonic_ns
from typing import Any

import sensing_ipc as si

Prepare = Callable[[int], Callable[[], object]]
Sink = Callable[[int, int, int], bool]

NUMBER = struct.Struct("q")
FULL_HD = (1080, 1920, 4)


@dataclass(frozen=True)
class Trial:
    """One run of one row."""

    name: str
    size: int
    waiting: str
    named_stream: bool
    queue: Any


Sender = Callable[[Trial], contextlib.AbstractContextManager[Prepare]]


def receive_ours(subscriber: si.Subscriber, waiting: str, take: Callable[[si.Frame], bool]) -> None:
    """Call `take` with each frame until it is true."""

    async def in_asyncio() -> None:
        while not take(await subscriber.async_receive()):
            pass

    if waiting == "asyncio":
        asyncio.run(in_asyncio())
    elif waiting == "latest":
        while not ((frame := subscriber.latest()) and take(frame)):
            pass
    else:
        while not take(subscriber.receive()):
            pass


def subscribe(trial: Trial, **options: Any) -> si.Subscriber:
    wait = trial.waiting if trial.waiting in ("poll", "sleep") else "adaptive"
    return si.Subscriber(trial.name, wait=wait, **options)


@contextlib.contextmanager
def send_host(trial: Trial) -> Iterator[Prepare]:
    def prepare(number: int) -> Callable[[], object]:
        loan = publisher.loan()
        NUMBER.pack_into(loan, 0, number)
        return loan.publish

    with si.Publisher(trial.name, si.tensor((trial.size,), "uint8"), memory="host") as publisher:
        publisher.wait_for_subscribers()
        yield prepare


def receive_host(trial: Trial, sink: Sink) -> None:
    def take(frame: si.Frame) -> bool:
        in_hand = monotonic_ns()
        (number,) = NUMBER.unpack_from(frame)
        return sink(number, in_hand, monotonic_ns())

    with subscribe(trial) as subscriber:
        receive_ours(subscriber, trial.waiting, take)


def open_iceoryx2(trial: Trial) -> tuple[Any, Any, Any]:
    """The node, and its services for frames of a fixed size and for events."""
    import iceoryx2

    class Payload(ctypes.Structure):
        _fields_ = (("number", ctypes.c_int64), ("rest", ctypes.c_uint8 * (trial.size - 8)))

    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    node = iceoryx2.NodeBuilder.new().create(iceoryx2.ServiceType.Ipc)
    name = iceoryx2.ServiceName.new(trial.name)
    frames = node.service_builder(name).publish_subscribe(Payload).max_subscribers(1)
    return node, frames.open_or_create(), node.service_builder(name).event().open_or_create()


@contextlib.contextmanager
def send_iceoryx2(trial: Trial) -> Iterator[Prepare]:
    def prepare(number: int) -> Callable[[], object]:
        sample = publisher.loan_uninit()
        sample.payload().contents.number = number
        send: Callable[[], object] = sample.assume_init().send
        return send if trial.waiting == "latest" else lambda: (send(), notifier.notify())

    _node, frames, events = open_iceoryx2(trial)
    publisher, notifier = frames.publisher_builder().create(), events.notifier_builder().create()
    trial.queue.get()
    yield prepare


def receive_iceoryx2(trial: Trial, sink: Sink) -> None:
    _node, frames, events = open_iceoryx2(trial)
    subscriber, listener = frames.subscriber_builder().create(), events.listener_builder().create()
    trial.queue.put("ready")
    blocking = trial.waiting != "latest"
    while True:
        if blocking:
            listener.blocking_wait()
        while (sample := subscriber.receive()) is not None:
            in_hand = monotonic_ns()
            if sink(sample.payload().contents.number, in_hand, monotonic_ns()):
                return
            sample.delete()


class GpuWork:
    """The same kernels for every contender: a fill, and a first kernel over the whole frame."""

    def __init__(self) -> None:
        import torch.multiprocessing

        self.torch = torch
        self.stream = torch.cuda.Stream()
        torch.cuda.set_stream(self.stream)
        self.output = torch.empty(FULL_HD, dtype=torch.uint8, device="cuda")

    def fill(self, tensor: Any, number: int) -> None:
        tensor.view(self.torch.int32).fill_(number)
        self.stream.synchronize()

    def read(self, tensor: Any, in_hand: int, sink: Sink) -> bool:
        self.torch.bitwise_not(tensor, out=self.output)
        self.stream.synchronize()
        done = monotonic_ns()
        least, most = map(int, self.output.view(self.torch.int32).aminmax())
        return sink(~least if least == most else 0, in_hand, done)


@contextlib.contextmanager
def send_cuda(trial: Trial) -> Iterator[Prepare]:
    def prepare(number: int) -> Callable[[], object]:
        loan = publisher.loan()
        work.fill(work.torch.from_dlpack(loan), number)
        return loan.publish

    work = GpuWork()
    layout = si.image("rgba8", FULL_HD[1], FULL_HD[0])
    stream = work.stream if trial.named_stream else None
    with si.Publisher(trial.name, layout, memory="cuda", stream=stream) as publisher:
        publisher.wait_for_subscribers()
        yield prepare


def receive_cuda(trial: Trial, sink: Sink, *, capsule: bool = False, prime: bool = False) -> None:
    """With `capsule`, PyTorch is spared finding its current stream, which it does slowly."""

    def take(frame: si.Frame) -> bool:
        in_hand = monotonic_ns()
        with frame:
            tensor = work.torch.from_dlpack(frame.__dlpack__(stream=-1) if capsule else frame)
            return work.read(tensor, in_hand, sink)

    work = GpuWork()
    stream = work.stream if trial.named_stream else None
    with subscribe(trial, stream=stream, prime=prime) as subscriber:
        receive_ours(subscriber, trial.waiting, take)


@contextlib.contextmanager
def send_torch(trial: Trial) -> Iterator[Prepare]:
    def prepare(number: int) -> Callable[[], object]:
        tensor = work.torch.empty(FULL_HD, dtype=work.torch.uint8, device="cuda")
        work.fill(tensor, number)
        return lambda: trial.queue.put(tensor)

    work = GpuWork()
    yield prepare


def receive_torch(trial: Trial, sink: Sink) -> None:
    work = GpuWork()
    while not work.read(trial.queue.get(), monotonic_ns(), sink):
        pass


ENDS: dict[str, tuple[Sender, Callable[[Trial, Sink], None]]] = {
    "host": (send_host, receive_host),
    "iceoryx2": (send_iceoryx2, receive_iceoryx2),
    "cuda": (send_cuda, receive_cuda),
    "capsule": (send_cuda, functools.partial(receive_cuda, capsule=True)),
    "prime": (send_cuda, functools.partial(receive_cuda, prime=True)),
    "torch": (send_torch, receive_torch),
}
