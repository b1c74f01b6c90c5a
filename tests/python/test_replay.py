"""Replaying files: old ones, cut ones, bad ones, and at what pace."""

import io
import os
import random
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from mcap.reader import NonSeekingReader
from mcap.writer import Writer

import sensing_ipc as si
from commands import finished, run, started
from recordings import SAMPLES, replay
from sensing_ipc._recording import frame_info, player
from sensing_ipc._recording.reader import Recording
from support import GRAY, PATIENCE, eventually

VERSION_1 = Path(__file__).parent / "data" / "version_1.mcap"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rig.mcap"


def rewrite(path, edit):
    """Copy the first stream as another tool would, compressed, with `edit` on each message."""
    with path.open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros2")
        messages = NonSeekingReader(io.BytesIO(VERSION_1.read_bytes())).iter_messages(
            ["/front/info", "/front/image"], log_time_order=False
        )
        for schema, channel, message in messages:
            if channel.id not in channels:
                kind = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", kind)
            if schema.name == frame_info.SCHEMA_NAME:
                info = frame_info.FrameInfo.decode(message.data)
                message.data = edit(info)
            when = message.sequence * 10**8
            writer.add_message(channels[channel.id], when, message.data, when)
        writer.finish()


def play(path, **options):
    defaults = {"speed": float("inf"), "loop": False, "wait_for": 0, "gpu": 0, "rename": ()}
    player.replay(path, memory="host", **{**defaults, **options})


def test_a_recording_of_version_1_replays_whole():
    assert replay(VERSION_1, SAMPLES)[0] == SAMPLES


def test_a_file_that_is_cut_anywhere_gives_all_its_whole_frames(path):
    whole, frames = VERSION_1.read_bytes(), list(Recording(VERSION_1))
    ends = [0]
    for _, channel, message in NonSeekingReader(io.BytesIO(whole)).iter_messages(
        log_time_order=False
    ):
        if not channel.topic.endswith("/info"):
            ends.append(whole.index(message.data, ends[-1]) + len(message.data))
    cuts = [8, len(whole) - 1, *ends[1::4], *(end - 1 for end in ends[1::4])]
    for cut in cuts + random.Random(1).sample(range(8, len(whole)), 40):
        path.write_bytes(whole[:cut])
        recording = Recording(path)
        assert list(recording) == frames[: sum(end <= cut for end in ends[1:])], cut
        assert recording.cut_short


def test_damage_never_gives_a_wrong_frame(path):
    whole, frames, errors = VERSION_1.read_bytes(), list(Recording(VERSION_1)), []
    for place in random.Random(2).sample(range(len(whole)), 60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert list(Recording(path)) == frames, place
        except si.Error as cause:
            errors.append(str(cause))
    assert any("damaged at byte" in each and "crc" in each for each in errors)


def test_a_second_recording_in_the_file_is_not_passed_over(path):
    path.write_bytes(VERSION_1.read_bytes() * 2)
    with pytest.raises(si.Error, match="more follows"):
        list(Recording(path))


@pytest.mark.parametrize("content", [b"", b"\x89MC", b"cameras: []\n" * 10])
def test_another_kind_of_file_is_called_so(path, content):
    path.write_bytes(content)
    with pytest.raises(si.Error, match="it is not a recording"):
        play(path)


def test_another_programs_mcap_is_called_so(path):
    writer = Writer(str(path))
    writer.start()
    writer.add_message(writer.register_channel("/imu", "json", 0), 1, b"{}", 1)
    writer.finish()
    (line,) = run("replay", path, status=1).splitlines()
    assert line.endswith("rig.mcap: it is an MCAP file, but not a recording of sensing_ipc")


def test_a_later_version_is_refused_by_number(path):
    rewrite(path, lambda info: info.encode()[:4] + b"\x02\0\0\0anything")
    with pytest.raises(si.Error, match="format version 2, and this release reads version 1"):
        play(path)


@pytest.mark.parametrize("name", ["../outside", "{top}/outside", "..", ".", "", "a\0b", "a\nb"])
def test_names_in_a_file_stay_in_the_stream_directory(path, name, stream_directory, monkeypatch):
    inner = Path(stream_directory, "inner")
    inner.mkdir()
    monkeypatch.setenv("SENSING_IPC_DIR", str(inner))
    monkeypatch.chdir(inner)
    rewrite(path, lambda info: replace(info, stream=name.format(top=stream_directory)).encode())
    with pytest.raises(si.Error, match="name"):
        play(path)
    assert (os.listdir(stream_directory), os.listdir(inner)) == (["inner"], [])


def test_a_stream_can_be_renamed_beside_its_live_camera(path):
    rewrite(path, frame_info.FrameInfo.encode)
    with si.Publisher("front", GRAY, memory="host"):
        with pytest.raises(si.StreamInUse):
            play(path)
        assert replay(path, ["old"], "--rename", "front=old")[0] == {"old": SAMPLES["front"]}


@pytest.mark.parametrize("speed", [0.5, 1, 4])
def test_frames_keep_their_pace_times_the_speed(path, speed, monkeypatch):
    now, published = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds + 1e-9))
    monkeypatch.setattr(si.Publisher, "publish", lambda *_, **__: published.append(now[0]))
    rewrite(path, frame_info.FrameInfo.encode)
    play(path, speed=speed)
    assert published == pytest.approx([i * 0.1 / speed for i in range(5)], abs=1e-6)


def test_a_loop_is_one_stream_until_it_is_interrupted(path):
    rewrite(path, frame_info.FrameInfo.encode)
    options = ("--loop", "--speed", 50, "--wait-for", 1, "--memory", "host")
    with (
        si.Subscriber("front", delivery="lossless", reconnect=False) as source,
        started("replay", path, *options) as process,
    ):
        received = [source.receive(PATIENCE).tobytes() for _ in range(15)]
        process.send_signal(signal.SIGINT)
        finished(process)
        assert received == [each.data for each in SAMPLES["front"]] * 3
        eventually(lambda: source.state == "ended")
