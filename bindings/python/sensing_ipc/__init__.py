"""Sensor frames between processes, in GPU or host memory, without copies."""

from ._core import Array, Frame, Layout, Loan, cuda_problem, image, tensor, wait_for_cleanup
from ._errors import (
    AccessDenied,
    Closed,
    CudaError,
    CudaUnavailable,
    EndOfStream,
    Error,
    Forked,
    InvalidArgument,
    LayoutMismatch,
    LimitReached,
    MemoryMismatch,
    MetadataMismatch,
    OutOfMemory,
    ProtocolError,
    PublisherLost,
    StreamInUse,
)
from ._metadata import MetadataType
from ._publisher import Publisher
from ._statistics import (
    CopyCount,
    Event,
    PublisherStatistics,
    SubscriberStatistics,
    SubscriberStatus,
)
from ._subscriber import Subscriber
from ._utilities import graph_capture, inspect, list_streams

__all__ = [
    "AccessDenied",
    "Array",
    "Closed",
    "CopyCount",
    "CudaError",
    "CudaUnavailable",
    "EndOfStream",
    "Error",
    "Event",
    "Forked",
    "Frame",
    "InvalidArgument",
    "Layout",
    "LayoutMismatch",
    "LimitReached",
    "Loan",
    "MemoryMismatch",
    "MetadataMismatch",
    "MetadataType",
    "OutOfMemory",
    "ProtocolError",
    "Publisher",
    "PublisherLost",
    "PublisherStatistics",
    "StreamInUse",
    "Subscriber",
    "SubscriberStatistics",
    "SubscriberStatus",
    "cuda_problem",
    "graph_capture",
    "image",
    "inspect",
    "list_streams",
    "tensor",
    "wait_for_cleanup",
]
