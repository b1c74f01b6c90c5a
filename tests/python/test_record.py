"""What the recorder writes, and what other tools make of it."""

import re
import resource
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import sensing_ipc as si
from commands import finished, run, started
from recordings import (
    DTYPES,
    FORMATS,
    SAMPLES,
    Sample,
    publish,
    publisher_of,
    record,
    replay,
    sample,
)
from sensing_ipc._recording.reader import Recording
from support import GRAY, PATIENCE, eventually, run_script

FRAMES = [sample(GRAY, time) for time in range(10)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rig.mcap"


def contents(path):
    return [bytes(frame.data) for frame in Recording(path)]


def test_replay_gives_back_every_layout_byte_time_and_metadata(path, memory):
    assert "front: 5 frames, 0 dropped, 3 lost" in record(path, SAMPLES, memory)
    replayed, said = replay(path, SAMPLES, memory=memory)
    assert replayed == SAMPLES
    assert f"in {memory} memory" in said


def test_an_independent_reader_finds_standard_messages(path):
    highlevel, typesys = map(pytest.importorskip, ("rosbags.highlevel", "rosbags.typesys"))
    record(path, SAMPLES)
    topics, humble = {}, typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    with highlevel.AnyReader([path]) as bag:
        for connection, _, raw in bag.messages():
            message = bag.deserialize(raw, connection.msgtype)
            topics.setdefault(connection.topic, []).append(message)
            if not connection.topic.endswith("/info"):
                assert humble.hash_rihs01(connection.msgtype) == bag.typestore.hash_rihs01(
                    connection.msgtype
                )
                assert bytes(humble.serialize_cdr(message, connection.msgtype)) == raw

    images = dict(zip(FORMATS, topics["/formats/image"], strict=True))
    for sent, image in zip(SAMPLES["formats"], images.values(), strict=True):
        assert image.data.tobytes() == sent.data
        assert image.header.stamp.sec * 10**9 + image.header.stamp.nanosec == sent.capture_time_ns
        assert len(image.data) == image.height * image.step * (
            1.5 if image.encoding == "nv12" else 1
        )
    assert {f: image.encoding for f, image in images.items() if image.encoding != f} == {
        **{"gray8": "mono8", "gray16": "mono16", "depth16": "16UC1", "depth32f": "32FC1"},
        **{"i420": "8UC1", "p010": "16UC1", "yuyv": "yuv422_yuy2", "uyvy": "yuv422"},
    }
    assert [(m.encoding, m.width, m.height, len(m.data)) for m in topics["/front/image"][1:]] == [
        *[("nv12", 6, 4, 36), ("8UC1", 5, 6, 30), ("8UC1", 5, 6, 30), ("yuv422_yuy2", 6, 3, 36)]
    ]

    points = topics["/stream_3d_points/tensor_float64"]
    assert [[axis.size for axis in m.layout.dim] for m in points[:3]] == [[2, 3], [0, 3], [5, 3]]
    assert points[0].data.tobytes() == SAMPLES["3d points"][0].data
    assert sum(len(m) for topic, m in topics.items() if "/tensor_" in topic) == 3 + len(DTYPES)
    info = topics["/front/info"][1]
    assert (info.version, info.stream, info.sequence, info.lost) == (1, "front", 2, 3)
    assert (info.sensor_id, info.clock, info.metadata_name) == (7, "device", "acme.exposure/1")


def test_a_restart_as_another_sensor_is_recorded_and_replayed(path):
    runs = [FRAMES[:2], [replace(each, sensor_id=2, clock="tai") for each in FRAMES[2:4]]]
    with started("record", "camera", "-o", path, "--frames", 4) as recorder:
        for samples in runs:
            with publisher_of("camera", samples[0]) as publisher:
                publisher.wait_for_subscribers(1, PATIENCE)
                publish(publisher, samples)
        finished(recorder)
    with (
        si.Subscriber("camera", delivery="lossless") as source,
        started("replay", path, "--wait-for", 1, "--memory", "host") as player,
    ):
        assert [Sample.of(source.receive(PATIENCE)) for _ in range(4)] == runs[0] + runs[1]
        finished(player)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_frames_outlive_a_signal(path, ending):
    with (
        publisher_of("camera", FRAMES[0]) as publisher,
        started("record", "camera", "-o", path) as recorder,
    ):
        publisher.wait_for_subscribers(1, PATIENCE)
        publish(publisher, FRAMES)
        eventually(lambda: path.exists() and path.stat().st_size and len(contents(path)) == 10)
        recorder.send_signal(ending)
        finished(recorder, -ending if ending == signal.SIGKILL else 0)
    recording = Recording(path)
    assert [bytes(frame.data) for frame in recording] == [each.data for each in FRAMES]
    assert recording.cut_short == (ending == signal.SIGKILL)


def test_a_full_disk_is_reported_and_leaves_its_whole_frames(path):
    with (
        publisher_of("camera", FRAMES[0]) as publisher,
        started("record", "camera", "-o", path) as recorder,
    ):
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (20_500, 20_500))  # Mid-frame.
        publisher.wait_for_subscribers(1, PATIENCE)
        publish(publisher, FRAMES)
        assert "File too large. The whole frames in it will replay" in finished(recorder, 1)
    replayed, said = replay(path, ["camera"])
    assert replayed["camera"] == FRAMES[:5]
    assert "cut short" in said


def test_a_stalled_recorder_holds_nobody_up_and_reports_its_drops(path):
    with (
        publisher_of("camera", FRAMES[0]) as publisher,
        started("record", "camera", "-o", path, "--until-end") as recorder,
    ):
        publisher.wait_for_subscribers(1, PATIENCE)
        recorder.send_signal(signal.SIGSTOP)
        for level in range(200):
            publisher.publish(np.full(GRAY.shape, level, np.uint8), timeout=0)
        recorder.send_signal(signal.SIGCONT)
        publisher.close()
        said = finished(recorder)
    kept, dropped = map(int, re.findall(r"camera: (\d+) frames, (\d+) dropped", said)[-1])
    assert (kept + dropped, kept) == (200, len(contents(path)))
    assert dropped > 0
    assert sum(each.lost for each in replay(path, ["camera"])[0]["camera"]) == dropped


def test_it_overwrites_only_when_asked(path):
    path.write_text("precious")
    assert "--force" in run("record", "camera", "-o", path, status=1)
    assert path.read_text() == "precious"
    run("record", "camera", "-o", path, "--force", "--duration", 0.01, status=1)
    assert contents(path) == []


def test_recording_nothing_is_a_failure(path):
    assert "no frame arrived" in run("record", "typo", "-o", path, "--duration", 0.01, status=1)
    assert not path.exists()


def test_a_pipe_is_refused():
    assert "needs a file" in run("record", "camera", "-o", "/dev/stdout", "--force", status=1)
    with started("replay", "/dev/stdin", stdin=subprocess.PIPE) as player:
        assert "needs a file" in finished(player, status=1)


def test_a_refusal_is_reported_and_leaves_no_file(path):
    with si.Publisher("camera", GRAY, memory="host"):
        assert "lossless" in run("record", "camera", "-o", path, "--lossless", status=1)
    assert not path.exists()


def test_paths_are_recorded_under_distinct_names(path, stream_directory):
    streams = {f"{stream_directory}/{name}": FRAMES[:1] for name in (".a-b", "a-b", "a_b")}
    record(path, streams)
    assert sorted(frame.info.stream for frame in Recording(path)) == ["a-b", "a-b_2", "a_b"]


@pytest.mark.parametrize(
    ("missing", "extra", "arguments"),
    [("mcap", "record", ["replay", "file"]), ("aiohttp", "view", ["view"])],
)
def test_a_missing_extra_is_named_in_one_line(missing, extra, arguments):
    script = f"""
        import runpy, sys
        sys.modules["{missing}"] = None
        runpy.run_module("sensing_ipc", run_name="__main__")
    """
    (line,) = run_script(script, *arguments, status=1)[1].splitlines()
    assert f"needs {missing}. Run: pip install 'sensing_ipc[{extra}]'" in line
