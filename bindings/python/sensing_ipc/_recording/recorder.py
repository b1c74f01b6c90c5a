"""`python -m sensing_ipc record`."""

import contextlib
import os
import signal
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from .._errors import Error
from .._subscriber import Subscriber
from .backlog import Backlog
from .progress import Progress
from .track import Track
from .writer import RecordingWriter, unique

_BACKLOG_BYTES = 128 << 20
_FLUSH_INTERVAL = 0.1


def record(
    streams: Sequence[str],
    output: Path,
    *,
    force: bool,
    frames: int | None,
    duration: float,
    until_end: bool,
    lossless: bool,
    depth: int,
) -> None:
    """Record until a limit or a signal. For the main thread. Raises Error or OSError."""
    if output.exists() and not force:  # Before any publisher is disturbed. Opening checks again.
        raise Error(f"{output} exists. Choose another name, or pass --force to overwrite it")
    should_stop = _stop_condition(duration)
    backlog = Backlog(_BACKLOG_BYTES)
    tracks: dict[str, Track] = {}
    for stream in dict.fromkeys(streams):
        source = Subscriber(
            stream,
            delivery="lossless" if lossless else "queue",
            depth=depth,
            max_held=1,
            reconnect=not until_end,
            wait="sleep",
            label="record",
        )
        name = unique(Path(stream).name.lstrip(".") or "stream", tracks)
        tracks[name] = Track(name, source, backlog, frames)

    with _receiving(tracks.values(), backlog):
        file = output.open("wb" if force else "xb")
        try:
            with file:
                if not file.seekable():
                    raise Error(f"{output} is a pipe or a terminal. A recording needs a file")
                _write(file, tracks, backlog, should_stop)
        except OSError as cause:
            raise Error(f"{output}: {cause.strerror}. The whole frames in it will replay") from None
        finally:
            if not force and not any(track.recorded for track in tracks.values()):
                output.unlink()
    for track in tracks.values():
        if track.failure:
            raise track.failure
    if not any(track.recorded for track in tracks.values()):
        raise Error("no frame arrived. `sensing_ipc ls` lists the streams that have a publisher")


def _stop_condition(duration: float) -> Callable[[], bool]:
    """Signals are only noted, as an exception could land in the middle of a chunk."""
    deadline = time.monotonic() + duration
    caught: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda which, _: caught.append(which))
    return lambda: bool(caught) or time.monotonic() >= deadline


@contextlib.contextmanager
def _receiving(tracks: Collection[Track], backlog: Backlog) -> Iterator[None]:
    for track in tracks:
        track.start()
    try:
        yield
    finally:
        for track in tracks:
            track.stop()
        backlog.unbound()
        for track in tracks:
            track.join()


def _write(
    file: BinaryIO, tracks: dict[str, Track], backlog: Backlog, should_stop: Callable[[], bool]
) -> None:
    writer = RecordingWriter(file, tracks)
    progress = Progress()
    began = flushed = time.monotonic()
    try:
        while True:
            receiving = any(track.is_alive() for track in tracks.values())
            if frame := backlog.take(_FLUSH_INTERVAL if receiving else 0):
                writer.write(*frame)
                tracks[frame[0].stream].count(frame[0])
            elif not receiving:
                break
            now = time.monotonic()
            if now - flushed >= _FLUSH_INTERVAL:
                writer.flush()
                flushed = now
            if should_stop():
                for track in tracks.values():
                    track.stop()
            if progress.due():
                size = f"{now - began:.0f} s, {file.tell() / 1e6:.1f} MB"
                progress.show(" | ".join([size, *(track.report() for track in tracks.values())]))
        writer.finish()
        file.flush()
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())
    finally:
        for track in tracks.values():
            progress.say(track.report())
