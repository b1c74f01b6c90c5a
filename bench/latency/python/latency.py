"""Times frames from one Python process to another, beside iceoryx2 and torch.multiprocessing.

Time runs from the publish call for a finished frame until the consumer has read its first bytes, or
on the GPU until its first kernel over the frame is done. "In hand" is when its receive returns.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import json
import math
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sensing_ipc as si
from contenders import ENDS, Trial

FULL_HD_BYTES = 1920 * 1080 * 4
CORES = sorted(os.sched_getaffinity(0))
LOCKSTEP = 0  # As a rate: each frame goes when the one before has been read.

# Between the two workers.
queue: Any = None
last_read: Any = None


@dataclass
class Row:
    """One line of the table, and what its trials measured, in microseconds."""

    case: str
    input: str
    contender: str
    options: str
    ends: str
    size: int
    rate: int
    waiting: str
    named_stream: bool = False
    samples: dict[str, list[float]] = field(default_factory=dict)
    dropped: int = 0

    def obstacle(self) -> str | None:
        """Why this machine cannot run it."""
        needs = {"host": None, "iceoryx2": "iceoryx2"}.get(self.ends, "torch")
        if needs and not importlib.util.find_spec(needs):
            return f"{needs} is not installed"
        return si.cuda_problem() if needs == "torch" else None


def all_rows() -> list[Row]:
    rows = []
    for label, size, rate in (
        ("64 B, in lockstep", 64, LOCKSTEP),
        ("1080p RGBA, in lockstep", FULL_HD_BYTES, LOCKSTEP),
        ("64 B at 1000 Hz", 64, 1000),
    ):
        where = ("Python, host, polling", label)
        rows += [
            Row(*where, "sensing_ipc", "latest() in a loop", "host", size, rate, "latest"),
            Row(*where, "sensing_ipc", "receive(), wait=poll", "host", size, rate, "poll"),
            Row(*where, "iceoryx2", "receive() in a loop", "iceoryx2", size, rate, "latest"),
        ]
    where = ("Python, host, waiting", "64 B at 120 Hz")
    rows += [
        Row(*where, "sensing_ipc", "receive()", "host", 64, 120, "adaptive"),
        Row(*where, "sensing_ipc", "asyncio", "host", 64, 120, "asyncio"),
        Row(*where, "sensing_ipc", "receive(), wait=sleep", "host", 64, 120, "sleep"),
        Row(*where, "iceoryx2", "event listener", "iceoryx2", 64, 120, "sleep"),
    ]
    where = ("Python, GPU", "1080p RGBA at 120 Hz")
    for options, ends, waiting, named in (
        ("receive()", "cuda", "adaptive", False),
        ("receive(), stream named", "cuda", "adaptive", True),
        ("receive(), stream named, capsule", "capsule", "adaptive", True),
        ("receive(), stream named, prime", "prime", "adaptive", True),
        ("asyncio, stream named", "cuda", "asyncio", True),
        ("wait=poll", "cuda", "poll", False),
        ("wait=poll, stream named", "cuda", "poll", True),
    ):
        rows.append(Row(*where, "sensing_ipc", options, ends, 0, 120, waiting, named))
    return [*rows, Row(*where, "torch.multiprocessing", "Queue", "torch", 0, 120, "sleep")]


def start_worker(*shared: Any) -> None:
    global queue, last_read
    queue, last_read = shared


def pin(index: int | None) -> None:
    """Keep this thread on one core, or on none, so that the threads that it starts are free."""
    os.sched_setaffinity(0, CORES if index is None else [CORES[index % len(CORES)]])


def produce(row: Row, name: str, frames: int) -> list[tuple[int, int]]:
    """When each publish call began and ended."""
    times = []
    pin(None)
    with ENDS[row.ends][0](Trial(name, row.size, row.waiting, row.named_stream, queue)) as prepare:
        pin(0)
        start = time.monotonic()
        for number in range(1, frames + 1):
            if row.rate != LOCKSTEP:
                time.sleep(max(start + number / row.rate - time.monotonic(), 0))
            while row.rate == LOCKSTEP and last_read.value < number - 1:
                pass
            send = prepare(number)
            began = time.monotonic_ns()
            send()
            times.append((began, time.monotonic_ns()))
        time.sleep(0.05)  # Tearing down would disturb the last frames.
    return times


def consume(row: Row, name: str, frames: int) -> tuple[dict[int, tuple[int, int]], float]:
    """When each frame was in hand and usable, and the share of a core that it took."""
    times: dict[int, tuple[int, int]] = {}
    began = (0.0, 0.0)
    pin(None)

    def sink(number: int, in_hand: int, usable: int) -> bool:
        nonlocal began
        if not next(reversed(times), 0) < number <= frames:
            raise RuntimeError(f"{row.contender} delivered a wrong frame")
        times[number] = (in_hand, usable)
        if len(times) == 1:
            pin(1)
            began = (time.process_time(), time.monotonic())
        last_read.value = number
        return number == frames

    try:
        ENDS[row.ends][1](Trial(name, row.size, row.waiting, row.named_stream, queue), sink)
    finally:
        last_read.value = frames  # After a failure too, or the producer would wait for ever.
    return times, (time.process_time() - began[0]) / (time.monotonic() - began[1])


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[max(math.ceil(percent / 100 * len(values)), 1) - 1]


def measure(rows: list[Row], rounds: int, seconds: float, warm_up: int) -> None:
    """The contenders take turns, in an order that is reversed from round to round."""
    context = multiprocessing.get_context("spawn")
    last_read = context.RawValue("q")
    setup = (1, context, start_worker, (context.Queue(), last_read))
    names = (f"latency-{os.getpid()}-{number}" for number in itertools.count())
    with ProcessPoolExecutor(*setup) as producer, ProcessPoolExecutor(*setup) as consumer:
        for turn in range(rounds):
            for row in rows[:: -1 if turn % 2 else 1]:
                task = (row, next(names), warm_up + math.ceil(seconds * (row.rate or 10_000)))
                last_read.value = 0
                sending, receiving = (
                    producer.submit(produce, *task),
                    consumer.submit(consume, *task),
                )
                sent, (arrived, cpu) = sending.result(), receiving.result()
                timed = [(*sent[n - 1], *times) for n, times in arrived.items() if n > warm_up]
                found = {
                    name: [(times[index] - times[0]) / 1e3 for times in timed]
                    for index, name in enumerate(("publish", "in_hand", "usable"), 1)
                }
                found["round"], found["cpu"] = [percentile(found["usable"], 50)], [100 * cpu]
                for name, values in found.items():
                    row.samples.setdefault(name, []).extend(values)
                row.dropped += len(sent) - warm_up - len(timed)


def describe(row: Row) -> dict[str, Any]:
    """In the shape of the C++ benchmark's rows."""
    line = {key: getattr(row, key) for key in ("case", "input", "contender", "options")}
    if not row.samples:
        return {**line, "skipped": row.obstacle()}
    usable = row.samples["usable"]
    return {
        **line,
        "p50_us": percentile(usable, 50),
        "p99_us": percentile(usable, 99),
        "max_us": max(usable),
        "round_p50_us": row.samples["round"],
        "percentiles_us": [percentile(usable, percent) for percent in range(101)],
        "publish_us": percentile(row.samples["publish"], 50),
        "timed": len(usable),
        "verified": len(usable),
        "dropped": row.dropped,
        "in_hand_p50_us": percentile(row.samples["in_hand"], 50),
        "in_hand_p99_us": percentile(row.samples["in_hand"], 99),
        "subscriber_cpu_percent": percentile(row.samples["cpu"], 50),
    }


def print_table(lines: list[dict[str, Any]]) -> None:
    keys = ["p50_us", "p99_us", "in_hand_p50_us", "in_hand_p99_us", "publish_us"]
    keys += ["subscriber_cpu_percent", "dropped"]
    titles = ["p50", "p99", "in hand", "p99", "publish", "sub %", "dropped"]
    for heading, group in itertools.groupby(lines, lambda line: f"{line['case']}: {line['input']}"):
        print(f"\n{heading:<50}" + "".join(f"{title:>9}" for title in titles) + "   spread")
        for line in group:
            print(f"  {line['contender']} ({line['options']})".ljust(50), end="")
            if "skipped" in line:
                print("skipped:", line["skipped"])
            else:
                spread = f"   {min(line['round_p50_us']):.2f}-{max(line['round_p50_us']):.2f}"
                print("".join(f"{line[key]:9.2f}" for key in keys) + spread)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="", help="a pattern that picks cases")
    parser.add_argument("--input", default="", help="a pattern that picks inputs")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each trial")
    parser.add_argument("--quick", action="store_true", help="a few frames, to see that it runs")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    asked = parser.parse_args()

    rows = [row for row in all_rows() if re.search(asked.case, row.case, re.IGNORECASE)]
    rows = [row for row in rows if re.search(asked.input, row.input, re.IGNORECASE)]
    with tempfile.TemporaryDirectory() as os.environ["SENSING_IPC_DIR"]:
        plan = (1, 0.02, 2) if asked.quick else (asked.rounds, asked.seconds, 32)
        measure([row for row in rows if not row.obstacle()], *plan)
    lines = list(map(describe, rows))
    print_table(lines)
    if asked.json:
        asked.json.write_text(json.dumps({"rows": lines}))


if __name__ == "__main__":
    main()
