"""What the recorder and the viewer cost, each as a process of its own beside a paced publisher."""

import argparse
import contextlib
import http.client
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sensing_ipc as si

NV12 = si.image("nv12", 1920, 1080)
RATE_HZ, PICTURES_HZ, SIDE = 60, 15, 640
Process = subprocess.Popen[str]


def ticks(rate: float) -> Iterator[float]:
    """The seconds since the start, at that rate."""
    began, count = time.monotonic(), 0
    while True:
        time.sleep(max(0, began + count / rate - time.monotonic()))
        yield time.monotonic() - began
        count += 1


@contextlib.contextmanager
def camera(layout: si.Layout, memory: str) -> Iterator[si.Publisher]:
    """Publishes noise, which is the JPEG encoder's worst case."""
    content, done = np.random.default_rng(1).bytes(layout.nbytes), threading.Event()

    def publish() -> None:
        for _ in ticks(RATE_HZ):
            if done.is_set():
                return
            publisher.publish(content)

    with si.Publisher("camera", layout, memory=memory) as publisher:
        thread = threading.Thread(target=publish)
        thread.start()
        try:
            yield publisher
        finally:
            done.set()
            thread.join()


@contextlib.contextmanager
def command(*arguments: str) -> Iterator[Process]:
    """Runs until the block ends."""
    line = [sys.executable, "-m", "sensing_ipc", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            yield run
        finally:
            run.send_signal(signal.SIGINT)
            for last in run.communicate()[0].splitlines()[-1:]:
                print(f"  it said: {last}")


def usage(process: Process) -> tuple[float, float]:
    """Seconds of CPU so far, and resident MB that are its own, so not the publisher's slots."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    _, resident, shared, *_ = map(int, Path(f"/proc/{process.pid}/statm").read_text().split())
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, (resident - shared) * os.sysconf("SC_PAGESIZE") / 1e6


def record(memory: str, seconds: float, folder: str) -> None:
    """The recorder's rate, CPU and memory."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        camera(NV12, memory) as publisher,
        command("record", "camera", "-o", f"{scratch}/camera.mcap") as recorder,
    ):
        publisher.wait_for_subscribers(1, 30)
        time.sleep(1)
        samples = []
        for elapsed in ticks(4 / seconds):
            samples.append((*usage(recorder), publisher.statistics().subscribers[0].received))
            if len(samples) == 5:
                cpu, sizes, frames = zip(*samples, strict=True)
                print(
                    f"record {NV12} in {memory} memory:"
                    f" {(frames[-1] - frames[0]) / elapsed:.1f} Hz,"
                    f" {(cpu[-1] - cpu[0]) / elapsed:.0%} of a core, MB at each quarter:",
                    *(f"{size:.0f}" for size in sizes),
                )
                return


def view(layout: si.Layout, memory: str, seconds: float) -> None:
    """The viewer's CPU with no page open, and with one that asks as the real one does."""
    with camera(layout, memory), command("view", "camera") as viewer:
        assert viewer.stdout
        url = urllib.parse.urlsplit(viewer.stdout.readline().strip())
        page = http.client.HTTPConnection(url.netloc)

        def fetch() -> bytes:
            page.request("GET", f"/picture?name=camera&side={SIDE}&{url.query}")
            response = page.getresponse()
            body = response.read()
            assert response.status in (200, 204), body
            return body

        while not fetch():
            time.sleep(0.05)
        start = usage(viewer)[0]
        time.sleep(seconds)
        idle, times = usage(viewer)[0], []
        for elapsed in ticks(PICTURES_HZ):
            if elapsed >= seconds:
                break
            began = time.perf_counter()
            fetch()
            times.append(time.perf_counter() - began)
        print(
            f"view {layout} in {memory} memory: {(idle - start) / seconds:.1%} of a core unwatched,"
            f" {(usage(viewer)[0] - idle) / elapsed:.1%} watched,"
            f" {np.median(times) * 1e3:.1f} ms a picture"
        )


def main() -> None:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("record", "view"))
    parser.add_argument("--memory", choices=("host", "cuda"), default="host")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--folder", default=".", help="for the recording: 187 MB a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["SENSING_IPC_DIR"]:
        if options.what == "record":
            record(options.memory, options.seconds, options.folder)
            return
        for layout in (NV12, si.image("depth16", 1280, 720), si.tensor((20, 360, 640), "uint8")):
            view(layout, options.memory, options.seconds)


if __name__ == "__main__":
    main()
