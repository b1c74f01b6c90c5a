"""What the extension has to know of other libraries' CUDA streams. It imports none of them."""

import contextlib
import operator
import sys
from typing import Any

Stream = Any
"""A handle, or a stream of PyTorch, CuPy or any library with `__cuda_stream__`."""

_TORCH_POOL_SIZE = 32
_gpus_with_known_torch_streams: set[int] = set()
_known_cupy_streams: dict[int, object] = {}  # Kept, as the extension asks the driver about them.


def handle_of(stream: Stream) -> int:
    """The driver's handle of `stream`."""
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle: Any = getattr(stream, "ptr", stream)
    if isinstance(handle, bool) or not hasattr(handle, "__index__") or handle < 0:
        raise TypeError(f"stream= takes a CUDA stream or its handle, and not {stream!r}")
    return operator.index(handle)


def new_capture_candidates(gpu: int) -> list[int]:
    """Streams, not named before, on which the application may capture a CUDA graph."""
    found = []
    # A library may be half imported, or its GPU may have failed. Then it is capturing nothing.
    with contextlib.suppress(AttributeError, RuntimeError):
        torch = sys.modules.get("torch")
        if torch and gpu not in _gpus_with_known_torch_streams and torch.cuda.is_initialized():
            # PyTorch deals its streams out of a fixed pool in turn, so one round sees them all.
            found += [torch.cuda.Stream(gpu).cuda_stream for _ in range(_TORCH_POOL_SIZE)]
            _gpus_with_known_torch_streams.add(gpu)
    if cupy := sys.modules.get("cupy"):
        with contextlib.suppress(AttributeError, RuntimeError):
            stream = cupy.cuda.get_current_stream(gpu)
            if stream.ptr and stream.ptr not in _known_cupy_streams and stream.is_capturing():
                _known_cupy_streams[stream.ptr] = stream
                found.append(stream.ptr)
    return found
