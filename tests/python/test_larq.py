"""Larq's operators in TFLite files, against the interpreter of larq-compute-engine."""

import subprocess
import sys

import bitmill
import numpy as np
import pytest
from support import Net, check
from tflite_support import Writer, quantized


@pytest.fixture
def run_larq(root, build, tmp_path):
    if not (build / "larq" / "larq_compute_engine").is_dir():
        pytest.skip("larq-compute-engine does not install here")

    def run(path, x):
        np.save(tmp_path / "x.npy", x)
        files = [root / "tools" / "run_larq.py", path, tmp_path / "x.npy", tmp_path / "y.npy"]
        command = [sys.executable, *files, "--reference"]
        subprocess.run(command, env={"PYTHONPATH": build / "larq"}, check=True, timeout=60)
        return [np.load(tmp_path / "y.npy")]

    return run


def words(channels, *shape):
    return np.zeros((*shape, -(-channels // 32)), np.int32)


def packed(is_negative):
    room = [(0, 0)] * (is_negative.ndim - 1) + [(0, -is_negative.shape[-1] % 32)]
    return np.packbits(np.pad(is_negative, room), -1, bitorder="little").view(np.int32)


@pytest.mark.parametrize("seed", range(60))
def test_random_layers(seed, tmp_path, run_larq):
    net, writer = Net(seed), Writer()
    groups, padding, pad_values = net.pick(1, 1, 2), net.pick(0, 1), net.pick(0, 1)
    if seed % 3 == 0:  # The interpreter crashes on thresholds with padding of zeros.
        pad_values = 1
    channels = 2 * net.between(1, 80) if groups == 1 else 64 * net.between(1, 2)
    filters, kernel = groups * net.between(1, 70), net.between(1, 3, 2)
    stride, dilation = net.pick(1, 2), net.pick(1, 1, 2)
    x = np.float32(net.between(-2, 2, (1, 11, 14, channels)))
    if seed % 5 == 0:
        x = np.int8(x)
    signs = writer.add(
        "LceQuantize", {}, [writer.input(quantized(x, 0.5, zero=1) if seed % 5 == 0 else x)],
        [words(channels, *x.shape[:3])],
    )  # fmt: skip
    extents = [
        -((padding * (k - 1) * dilation - extent) // stride)
        for extent, k in zip(x.shape[1:3], kernel, strict=True)
    ]
    options = {
        "channels_in": channels,
        "padding": padding,
        "pad_values": pad_values,
        "fused_activation_function": net.pick(0, 0, 1, 2, 3),
        **{f"stride_{side}": stride for side in ("height", "width")},
        **{f"dilation_{side}_factor": dilation for side in ("height", "width")},
    }
    weights = packed(net.noise(filters, *kernel, channels // groups) < 0)
    y = np.zeros((1, *extents, filters), np.float32)
    if seed % 3 > 0:
        scaling = [np.float32(net.between(-9, 9, filters)) / 4 for _ in range(2)]
        if seed % 3 == 1:
            y = quantized(np.int8(y), 1 / 4, zero=-3)
        result = writer.add("LceBconv2d", options, [*signs, weights, *scaling, None], [y])
    else:
        middle = np.prod(kernel) * channels // groups // 2
        thresholds = np.int32(middle + np.array(net.between(-5, 5, filters)))
        thresholds[:2] = [-(2**31), 2**31 - 1][:filters]
        operands = [*signs, weights, None, None, thresholds]
        signs = writer.add("LceBconv2d", options, operands, [words(filters, 1, *extents)])
        pool = {
            "filter_height": 2,
            "filter_width": 3,
            "stride_height": 1,
            "stride_width": 1,
            "padding": 0,
        }
        signs = writer.add("LceBMaxPool2d", pool, signs, [words(filters, 1, *extents)])
        result = writer.add("LceDequantize", {}, signs, [y])
    writer.graph.outputs = result
    path = writer.save(tmp_path)
    check(path, {"t0": x}, run_larq(path, x), tolerance=0)


def test_packed_signs_go_in_and_out(tmp_path):
    x = Net().noise(1, 2, 3, 41)
    writer = Writer()
    writer.graph.outputs = writer.add("LceQuantize", {}, [writer.input(x)], [packed(x < 0)])
    check(writer.save(tmp_path), {"t0": x}, [packed(x < 0)])
    writer = Writer()
    writer.graph.outputs = writer.add("LceDequantize", {}, [writer.input(packed(x < 0))], [x])
    check(writer.save(tmp_path), {"t0": packed(x < 0)}, [np.sign(x)], tolerance=0)


@pytest.mark.parametrize(
    "name", ["HB1-FN", "HB12-FN", "binaryNet_places365", "shallowNet_places365"]
)
def test_models_of_the_corpus(name, corpus, run_larq):
    """Their first layers are float32, where another order of sums now and then turns a sign."""
    path = corpus / "low-bit" / "lce" / f"{name}.tflite"
    model = bitmill.load(path)
    x = np.random.default_rng(0).random((6, 227, 227, 3), np.float32)
    (y,) = model.run({model.inputs[0].name: x}).values()
    equal = [i for i in range(6) if np.array_equal(y[i], run_larq(path, x[[i]])[0][0])]
    assert len(equal) >= 4
    check(path, {model.inputs[0].name: x[equal[:1]]}, [y[equal[:1]]], tolerance=0)
