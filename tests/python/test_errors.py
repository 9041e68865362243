"""Bad models and bad inputs give one clear message."""

import contextlib

import bitmill
import numpy as np
import onnx
import pytest
from support import Net, load_with_isa


def message_of(action, *arguments, **options):
    with pytest.raises(bitmill.Error) as raised:
        action(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "no graph"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_files_that_are_not_models(content, cause, tmp_path):
    path = tmp_path / "m.onnx"
    if content is not None:
        path.write_bytes(content)
    message = message_of(bitmill.load, path)
    assert message.startswith(f"{path}: ")
    assert cause in message


def test_a_file_cut_anywhere_is_refused(root, tmp_path):
    whole = (root / "demo/digits.onnx").read_bytes()
    for length in [*range(0, len(whole), 97), *range(len(whole) - 6, len(whole))]:
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        assert "cut short" in message_of(bitmill.load, tmp_path / "m.onnx")


def test_a_damaged_file_runs_or_is_refused(tmp_path):
    net = Net()
    y = net.Conv(net.input(1, 2, 6, 6), net.noise(2, 2, 1, 2), pads=[1] * 4, strides=[2, 1])
    y = net.MaxPool(y, kernel_shape=[2, 2])
    y = net.Slice(net.Transpose(net.Reshape(y, [2, -1]), perm=[1, 0]), [1], [9], [0], [2])
    whole = net.model(net.Softmax(net.Gather(y, [0, 3]))).SerializeToString()
    survivors = 0
    for _ in range(3000):
        damaged = bytearray(whole)
        damaged[net.between(0, len(whole) - 1)] = net.pick(0, 1, 2, 3, 7, 127, 128, 255)
        (tmp_path / "m.onnx").write_bytes(damaged)
        with contextlib.suppress(bitmill.Error):
            survivors += len(bitmill.load(tmp_path / "m.onnx", threads=1).run(net.feed))
    assert 0 < survivors < 3000


def test_everything_unsupported_is_listed_at_once(tmp_path):
    net = Net()
    y = net.input(1, 1, 4, 4)
    for _ in range(5):
        y = net.Frobnicate(y)
    y = net.Relu(net.Twiddle(y, domain="com.example"), sharpness=3)
    y = net.Resize(y, None, [1.0] * 4, mode="lanczos")
    _, indices = net.Abs(y, outputs=2)
    path = net.save(tmp_path, net.Cast(indices, to=onnx.TensorProto.STRING))
    assert message_of(bitmill.load, path).splitlines() == [
        f"{path}: 6 problems:",
        "  Abs node 'abs8': its output 'abs8_1' is not supported",
        "  Cast node 'cast9': element type string is not supported",
        "  Frobnicate node 'frobnicate0', 'frobnicate1', 'frobnicate2' and 2 more: "
        "the operator (opset 21) is not supported",
        "  Relu node 'relu6': attribute sharpness is not supported",
        "  Resize node 'resize7': attribute mode='lanczos' is not supported",
        "  com.example.Twiddle node 'twiddle5': the operator is not supported",
    ]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda n, x: n.MatMul(x, x), "node 'matmul0' (MatMul): cannot multiply [2, 3] by [2, 3]"),
        (lambda n, x: n.Add(x, [1]), "node 'add0' (Add): element types float32 and int64 differ"),
        (lambda n, x: n.Reshape(x, [4, -1]), "cannot reshape [2, 3] to [4, -1]"),
        (lambda n, x: n.Expand(x, [2**20, 2**20, 2, 3]), "larger than the limit"),
        (
            lambda n, x: n.Add(x, "add0_0"),
            "its input 'add0_0' is never computed, or depends on itself",
        ),
    ],
)
def test_a_malformed_graph_is_refused_at_load(build, cause, tmp_path):
    net = Net()
    assert cause in message_of(bitmill.load, net.save(tmp_path, build(net, net.input(2, 3))))


def test_an_old_opset_is_refused(tmp_path):
    net = Net(opset=6)
    assert "the oldest is 7" in message_of(bitmill.load, net.save(tmp_path, net.Relu(net.input(1))))


IMAGE = np.zeros((1, 1, 8, 8), np.float32)


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({}, "input 'image' is missing"),
        ({"picture": IMAGE}, "no input 'picture'; the inputs are: 'image' float32[?, 1, 8, 8]"),
        ({"image": IMAGE[0]}, "input 'image' must be float32[?, 1, 8, 8], not float32[1, 8, 8]"),
        ({"image": IMAGE.astype(float)}, "must be float32[?, 1, 8, 8], not float64[1, 1, 8, 8]"),
        ({"image": IMAGE.astype(complex)}, "input 'image': element type complex128"),
        ({"image": None}, "input 'image': element type object"),
        ({"image": [[1], [2, 3]]}, "input 'image': not an array"),
        ({0: IMAGE}, "names must be str"),
        (IMAGE, "inputs are a dict"),
    ],
)
def test_wrong_inputs(feed, cause, root):
    assert cause in message_of(bitmill.load(root / "demo/digits.onnx").run, feed)


def test_a_failed_run_names_its_node_and_leaves_the_model_working(tmp_path):
    net = Net()
    ids = net.input(value=np.arange(5000) % 10)
    model = bitmill.load(net.save(tmp_path, net.Gather(net.noise(10, 64), ids)), threads=2)
    message = message_of(model.run, {ids: np.arange(5000) // 499})
    assert "node 'gather0' (Gather): index 10 is out of range for an axis of length 10" in message
    assert model.run(net.feed)["gather0_0"].shape == (5000, 64)


def test_bad_options(root):
    path = root / "demo/digits.onnx"
    assert "threads must be" in message_of(bitmill.load, path, threads=-1)
    assert "device 'tpu'" in message_of(bitmill.load, path, device="tpu")
    assert "precision 'f8'" in message_of(bitmill.load, path, precision="f8")
    assert "BITMILL_ISA is 'mmx'" in message_of(load_with_isa, path, "mmx")
