"""camera_viz's YAML, as people type it."""

from pathlib import Path

import pytest

import sensing_ipc as si
from sensing_ipc._viewer.config import load
from sensing_ipc._viewer.feed import Source

SHIPPED = (Path(__file__).parents[2] / "examples" / "cameras.yaml").read_text()
CAMERAS = [
    Source("front", "/tmp/front.sock", 1920, 1080),
    Source("left", "/tmp/left.sock", 1280, 720),
    Source("right", "/tmp/right.sock", 1280, 720),
]


@pytest.fixture
def read(tmp_path):
    def from_content(content):
        path = tmp_path / "rig.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return from_content


@pytest.mark.parametrize(
    "content",
    [
        SHIPPED,
        SHIPPED.replace("\n", "\r\n").encode("utf-8-sig"),
        SHIPPED.encode("utf-16"),
        SHIPPED.replace("cameras:", "Cameras:").replace("socket:", "SOCKET:"),
        SHIPPED.replace("cuda_ipc", "CUDA_IPC").replace("false", '"No"').replace("true", "ON"),
        SHIPPED.replace("1280", '"1280"').replace("720", "0720"),
        f"---\nsource: local\n{SHIPPED}  -\ndisplay: {{mode: window}}\n...\n",
        SHIPPED + "  - {name: usb, type: v4l2, device: /dev/video0}\n",
    ],
    ids=["shipped", "windows", "utf-16", "keys", "values", "numbers", "other keys", "other types"],
)
def test_spellings_of_one_rig_agree(read, content):
    assert read(content) == CAMERAS


def test_names_stay_as_typed_and_merges_work(read):
    content = """
        small: &small {type: cuda_ipc, width: 64, height: 48, enabled: yes}
        cameras:
          - {<<: *small, name: no, socket: 010}
          - {<<: [*small], name: 1.10, socket: ~/a.sock, width: 32}
          - &loop {<<: *loop, socket: bare}
    """
    assert read(content) == [
        Source("no", "010", 64, 48),
        Source("1.10", str(Path.home() / "a.sock"), 32, 48),
        Source("bare", "bare"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file must hold keys and values"),
        ("cameras: front", "needs a list named `cameras`"),
        ("cameras:\n- name: a\n", "line 2: the camera 'a' needs a `socket`"),
        ("cameras:\n- socket: a\n  socket: b\n", "line 3: `socket` is given twice"),
        ("cameras:\n- socket: a\n- socket: a\n", "line 3: two cameras are named 'a'"),
        ("cameras:\n- {socket: a, enabled: maybe}", "must be true or false, not 'maybe'"),
        ("cameras:\n- {socket: a, width: wide}", "must be a whole number, not 'wide'"),
        ("cameras:\n- {socket: a, enabled: no}", "no camera is enabled"),
        ("cameras:\n\t- socket: a", "line 2"),
        (SHIPPED.replace("name: left", "name:\xa0left"), "Line 15 has a no-break space"),
        ("#" * 2**21, "may have 1048576 bytes"),
    ],
    ids=range(11),
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(si.InvalidArgument, match=r"rig\.yaml") as raised:
        read(content)
    assert message in str(raised.value)
