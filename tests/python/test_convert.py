"""`convert` and `letterbox`. The arithmetic has its own tests in C++; these are of the binding."""

import numpy as np
import pytest

import driver
import sensing_ipc as si
from support import PATIENCE, noise, values

PICTURE = noise((6, 8, 3))
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALISED = ((PICTURE / 255 - MEAN) / STD).transpose(2, 0, 1)


def test_an_array_becomes_a_numpy_array():
    assert np.array_equal(si.convert(PICTURE, "bgr8"), PICTURE[..., ::-1])
    assert np.array_equal(si.convert(PICTURE, source_format="bgr8"), PICTURE[..., ::-1])
    assert np.array_equal(si.convert(PICTURE[::-1, ::2]), PICTURE[::-1, ::2])
    assert np.array_equal(si.convert(PICTURE[..., 0], "rgba8")[..., 1], PICTURE[..., 0])
    assert np.array_equal(si.convert(PICTURE, order="chw"), PICTURE.transpose(2, 0, 1))
    assert np.array_equal(si.convert(PICTURE, crop=(1, 2, 4, 3)), PICTURE[2:5, 1:5])
    assert si.convert(PICTURE, "gray8", size=(5, 3)).shape == (3, 5)
    assert si.convert(np.full((2, 2), 1023, "uint16"), "gray8", source_bits=10).min() == 255


def test_a_frame_becomes_a_models_input(connect, computing_memory):
    publisher, subscriber = connect(si.image("rgb8", 8, 6, alignment=64), computing_memory)
    publisher.publish(PICTURE)
    frame = subscriber.receive(PATIENCE)
    planar = values(si.convert(frame, "rgb8", mean=MEAN, std=STD))
    assert planar.dtype == np.float32
    np.testing.assert_allclose(planar, NORMALISED, atol=1e-5)
    half = values(si.convert(frame, dtype=np.float16, order="hwc", scale=1))
    assert half.dtype == np.float16
    assert np.array_equal(half, PICTURE)


def test_yuv_follows_its_layout_however_it_comes(connect, computing_memory):
    layout = si.image("nv12", 8, 4, matrix="bt709", range="full")
    stacked = np.vstack([noise((4, 8)), np.full((2, 8), 128, np.uint8)])
    publisher, subscriber = connect(layout, computing_memory)
    publisher.publish(stacked)
    for result in (
        si.convert(subscriber.receive(PATIENCE)),
        si.convert(stacked, source_format=layout),
        si.convert([stacked[:4], stacked[4:]], source_format=layout),
    ):
        assert np.array_equal(values(result), stacked[:4, :, None].repeat(3, 2))
    limited = np.clip((stacked[:4] - 16.0) * 255 / 219, 0, 255)
    np.testing.assert_allclose(si.convert(stacked, source_format="nv12")[..., 0], limited, atol=1)


def test_it_fills_a_batch_entry_or_a_part_of_an_image():
    batch, canvas = np.zeros((3, 3, 6, 8), np.float32), np.zeros((10, 12, 3), np.uint8)
    entry = batch[1]
    assert si.convert(PICTURE, mean=MEAN, std=STD, out=entry) is entry
    np.testing.assert_allclose(batch[1], NORMALISED, atol=1e-5)
    assert not batch[::2].any()
    si.convert(PICTURE, out=canvas[2:8, 3:11])
    assert np.array_equal(canvas[2:8, 3:11], PICTURE)
    assert canvas.sum() == PICTURE.sum()


def test_stages_chain_through_a_loan(connect, computing_memory):
    camera, frames = connect(si.image("rgb8", 8, 6), computing_memory)
    stage, tensors = connect(si.tensor((3, 6, 8), "float32"), computing_memory, name="stage")
    camera.publish(PICTURE)
    si.convert(frames.receive(PATIENCE), mean=MEAN, std=STD, out=stage.loan()).publish()
    np.testing.assert_allclose(values(tensors.receive(PATIENCE)), NORMALISED, atol=1e-5)
    assert stage.statistics().copies.frames == 0


def test_a_letterbox_says_where_the_picture_landed():
    result, placed = si.letterbox(PICTURE, size=(8, 10), fill=200)
    assert placed == (1, 1, 0, 2)
    assert np.array_equal(result[2:8], PICTURE)
    assert (result[:2] == 200).all()
    assert si.letterbox(PICTURE, size=(16, 16))[1].to_source(16, 14) == (8, 6)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (PICTURE.astype("float32"), {}, "float32"),
        (PICTURE[None], {}, "2 or 3 dimensions"),
        (PICTURE, {"format": "nv12"}, "destination must be"),
        (PICTURE, {"size": (0, 4)}, "width and height"),
        (PICTURE, {"crop": (6, 0, 4, 4)}, "crop"),
        (PICTURE, {"dtype": "uint8", "mean": 0.5}, "float32 or float16"),
        (PICTURE, {"source_format": "rgba8"}, r"\(6, 8, 4\)"),
        (PICTURE, {"out": np.broadcast_to(PICTURE, (6, 8, 3))}, "read-only"),
        (PICTURE, {"out": np.zeros((6, 8, 3), "uint8")[:, ::-1]}, "contiguous"),
        (PICTURE, {"out": np.zeros((3, 2, 6, 8), "float32")[:, 0]}, "contiguous"),
        (PICTURE, {"out": np.zeros((3, 6, 8), "float32"), "size": (6, 8)}, "disagrees"),
        (PICTURE, {"out": np.zeros((6, 8, 3), "uint8"), "dtype": "float16"}, "disagrees"),
        (PICTURE, {"out": PICTURE}, "overlap"),
    ],
)
def test_a_mistake_is_refused_with_the_cause(source, options, cause):
    with pytest.raises(ValueError, match=cause):
        si.convert(source, **options)


def test_it_never_writes_to_a_frame_or_across_memories(connect, cuda):
    publisher, subscriber = connect(si.image("rgb8", 8, 6), "cuda")
    publisher.publish(PICTURE)
    frame = subscriber.receive(PATIENCE)
    with pytest.raises(si.InvalidArgument, match="read-only"):
        si.convert(driver.DeviceArray(PICTURE), out=frame)
    with pytest.raises(si.MemoryMismatch):
        si.convert(PICTURE, out=publisher.loan())
    with pytest.raises(si.MemoryMismatch):
        si.convert(frame, out=PICTURE.copy())


def test_on_a_named_stream_it_only_queues_and_keeps_the_frame(connect, kernels):
    publisher, subscriber = connect(si.image("rgb8", 8, 6), "cuda")
    stream = driver.Stream()
    publisher.publish(PICTURE)
    frame = subscriber.receive(PATIENCE, stream=stream)
    si.convert(frame, "bgr8")  # A kernel's first launch loads it, which waits.
    stream.delay(0.2)
    result = si.convert(frame, "bgr8")
    del frame
    assert not stream.done()
    while not stream.done():
        publisher.publish(PICTURE + 1, stream=driver.Stream())
    assert np.array_equal(values(result), PICTURE[..., ::-1])
