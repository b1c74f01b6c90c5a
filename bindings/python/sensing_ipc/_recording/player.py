"""`python -m sensing_ipc replay`."""

import collections
import contextlib
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path

from .._errors import Error, LimitReached
from .._publisher import Publisher
from .frame_info import FrameInfo
from .progress import Progress
from .reader import RecordedFrame, Recording

MAX_STREAMS = 256
_MAX_CATCH_UP = 0.1  # Seconds. Any later, and the schedule moves rather than send a burst.
_STILL_INTERVAL_NS = 10**8  # Between the laps of a recording of one frame.


class _Pace:
    """Lets recorded times pass at `speed`."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._origin = -math.inf

    def wait_until(self, time_ns: int) -> None:
        position = time_ns / 1e9 / self._speed
        if time.monotonic() - (self._origin + position) > _MAX_CATCH_UP:
            self._origin = time.monotonic() - position
        while (left := self._origin + position - time.monotonic()) > 0:
            time.sleep(min(left, 60))

    def postpone(self, seconds: float) -> None:
        self._origin += seconds


class _Outlets:
    """A publisher for each stream, made when its first frame is due."""

    def __init__(
        self, renamed: dict[str, str], memory: str, gpu: int, wait_for: int, progress: Progress
    ) -> None:
        self._renamed = renamed
        self._memory, self._gpu, self._wait_for = memory, gpu, wait_for
        self._progress = progress
        self._publishers: dict[str, Publisher] = {}
        self._previous: dict[str, FrameInfo] = {}

    def prepare(self, info: FrameInfo) -> float:
        """Make the stream what `info` says, and return the seconds spent opening it."""
        before = self._previous.get(info.stream)
        self._previous[info.stream] = info
        if before is None or _fixed_facts(before) != _fixed_facts(info):
            began = time.monotonic()
            self._open(info)
            return time.monotonic() - began
        if before.layout != info.layout:
            self._publishers[info.stream].reconfigure(info.layout)
        return 0

    def publish(self, frame: RecordedFrame) -> None:
        info, publisher = frame.info, self._publishers[frame.info.stream]
        if missing := info.lost + info.dropped:
            publisher.report_lost(missing % 2**64)
        publisher.publish(
            frame.data, capture_time_ns=info.capture_time_ns, metadata=info.metadata or None
        )

    def close(self) -> None:
        for publisher in self._publishers.values():
            publisher.close()

    def _open(self, info: FrameInfo) -> None:
        # The library refuses the other bad names. Only the user may give a path.
        if re.search("[/\0-\x1f]", info.stream) and info.stream not in self._renamed:
            raise Error(f"the file's stream {info.stream!r} is not a plain name. Use --rename")
        if len(self._previous) > MAX_STREAMS:
            raise LimitReached(f"a recording may have {MAX_STREAMS} streams")
        if earlier := self._publishers.get(info.stream):
            earlier.close()
        publisher = self._publishers[info.stream] = Publisher(
            self._renamed.get(info.stream, info.stream),
            info.layout,
            memory=self._memory,
            gpu=self._gpu,
            sensor_id=info.sensor_id,
            clock=info.clock,
            metadata=info.metadata_type,
            allow_lossless=True,
        )
        waiting = f", waiting for subscribers: {self._wait_for}" if self._wait_for else ""
        self._progress.say(f"{publisher.name}: {info.layout} in {publisher.memory} memory{waiting}")
        publisher.wait_for_subscribers(self._wait_for)


def _fixed_facts(info: FrameInfo) -> tuple[object, ...]:
    """What only a new publisher can change."""
    return info.sensor_id, info.clock, info.metadata_type


def replay(
    path: Path,
    *,
    speed: float,
    loop: bool,
    wait_for: int,
    memory: str,
    gpu: int,
    rename: Sequence[tuple[str, str]],
) -> None:
    """Publish a recording's frames. Raises Error or OSError, after the frames before the fault."""
    recording, progress, pace = Recording(path), Progress(), _Pace(speed)
    renamed = dict(rename)
    lap = lap_start_ns = 0
    with contextlib.closing(_Outlets(renamed, memory, gpu, wait_for, progress)) as outlets:
        while loop or lap == 0:
            counts: collections.Counter[str] = collections.Counter()
            first_ns = length_ns = 0
            for frame in recording:
                first_ns = first_ns if counts else frame.time_ns
                length_ns = max(length_ns, frame.time_ns - first_ns)
                pace.wait_until(lap_start_ns + frame.time_ns - first_ns)
                pace.postpone(outlets.prepare(frame.info))
                outlets.publish(frame)
                counts[frame.info.stream] += 1
                if progress.due():
                    progress.show(f"{length_ns / 1e9:.0f} s, {counts.total()} frames")
            if not counts:
                raise Error(f"{path}: it holds no whole frame of a sensing_ipc recording")
            if lap == 0:
                _summarise(recording, counts, renamed, progress)
            intervals = max(counts.values()) - 1
            lap_start_ns += length_ns + (
                length_ns // intervals if intervals else _STILL_INTERVAL_NS
            )
            lap += 1


def _summarise(
    recording: Recording, counts: dict[str, int], renamed: dict[str, str], progress: Progress
) -> None:
    for stream, frames in counts.items():
        progress.say(f"{renamed.get(stream, stream)}: {frames} frames replayed")
    for stream in renamed.keys() - counts.keys():
        progress.say(f"--rename had no effect on {stream!r}: the file has no such stream")
    if recording.cut_short:
        progress.say("The recording was cut short. All its whole frames were replayed")
