"""QONNX's operators and real models, against the executor of the qonnx package."""

import gzip
import json

import bitmill
import numpy as np
import onnx
import pytest
from support import QONNX, Net, assert_close, bits, check, run_onnxruntime, run_qonnx

GENERAL = {"domain": QONNX}
LAST = {"domain": "qonnx.custom_op.channels_last"}
MODES = ["ROUND", "half_even", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]


def quarters(net, *shape):
    """With many ties."""
    return net.input(value=np.float32(net.between(-40, 40, shape)) / 4)


def wholes(net, low, high, *shape):
    return np.float32(net.between(low, high, shape))


def quant(mode, width, zero=0.0, op="Quant", **flags):
    def build(net):
        scale = np.float32([[0.5], [1], [0.3]])
        operands = quarters(net, 2, 3, 40), scale, zero, width
        return getattr(net, op)(*operands, rounding_mode=mode, **flags, **GENERAL)

    return build


def multi_threshold(count, rows, layout):
    def build(net):
        thresholds = np.sort(wholes(net, -9, 9, rows, count))
        return net.MultiThreshold(
            quarters(net, 2, 3, 4, 3), thresholds, out_scale=2.0, out_bias=-1.0,
            out_dtype="INT8", data_layout=layout, **GENERAL,
        )  # fmt: skip

    return build


def float_quant(mode, **flags):
    def build(net):
        x = net.input(value=net.noise(4, 50) * np.float32([[0.01], [1], [30], [900]]))
        return net.FloatQuant(
            x,
            0.7,
            4.0,
            3.0,
            7.0,
            448.0,
            rounding_mode=mode,
            has_inf=0,
            has_subnormal=1,
            **flags,
            **GENERAL,
        )

    return build


def average_pool(layout):
    return lambda net: net.QuantAvgPool2d(
        net.input(value=wholes(net, -8, 7, 1, 6, 6, 6)), kernel=3, stride=3, ibits=4, obits=3,
        signed=1, data_layout=layout, **GENERAL,
    )  # fmt: skip


WINDOW = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [0, 1, 0, 1]}

# fmt: off
CASES = [
    *(quant(mode, 4.0, signed=1, narrow=0) for mode in MODES),
    quant("ROUND", 1.0, signed=1, narrow=0),
    quant("ROUND", 1.0, signed=0, narrow=0),
    quant("ROUND", 2.0, signed=1, narrow=1),
    quant("ROUND", 3.0, zero=3.0, signed=0, narrow=1),
    quant("ROUND", 12.0, op="IntQuant", signed=1, narrow=0),
    *(multi_threshold(*form) for form in [(3, 3, "NCHW"), (1, 1, "NCHW"), (40, 3, "NHWC")]),
    float_quant("ROUND", saturation=1, has_nan=0),
    float_quant("FLOOR", saturation=0, has_nan=1),
    average_pool("NCHW"),
    average_pool("NHWC"),
    lambda net: net.BipolarQuant(quarters(net, 3, 50), np.float32([[1], [2], [0.3]]), **GENERAL),
    lambda net: net.Trunc(quarters(net, 90), 0.25, 0.0, 8.0, 1.0, 4.0, rounding_mode="FLOOR",
                          signed=1, narrow=0, **GENERAL),
    lambda net: net.XnorPopcountMatMul(net.input(value=wholes(net, 0, 1, 3, 70)),
                                       wholes(net, 0, 1, 70, 9), **GENERAL),
    lambda net: net.MaxPoolNHWC(net.input(1, 6, 7, 3), **WINDOW, **GENERAL),
    lambda net: net.Im2Col(net.input(1, 6, 7, 3), kernel_size=[2, 3], stride=[2, 1],
                           pad_amount=[0, 1, 1, 1], input_shape="(1,6,7,3)", **GENERAL),
    lambda net: net.MaxPool(net.input(1, 6, 7, 3), **WINDOW, **LAST),
    lambda net: net.Conv(net.input(1, 6, 7, 3), net.noise(4, 2, 3, 3), net.noise(4),
                         dilations=[1, 1], group=1, **WINDOW, **LAST),
]
# fmt: on


@pytest.mark.parametrize("build", CASES)
def test_operator(build, tmp_path):
    net = Net(opset=13)
    path = net.save(tmp_path, build(net))
    check(path, net.feed, run_qonnx(path, net.feed), tolerance=1e-6)


def marked_norm(net):
    x = net.DebugMarker(net.input(1, 6, 7, 2), export_debug_name="x", **GENERAL)
    return net.BatchNormalization(
        x, [2.0, 3.0], [1.0, 0.0], [0.0, 5.0], [3.0, 0.0], epsilon=1.0, **LAST
    )


def test_operators_that_the_executor_fails_on(tmp_path):
    net = Net()
    path = net.save(tmp_path, marked_norm(net))
    check(path, net.feed, [np.float32(net.feed["x0"] * [1, 3] + [1, -15])])


def test_every_listed_operator_has_a_case(cli):
    net = Net()
    for build in CASES:
        build(net)
    listed = {name for name in json.loads(cli("ops", "--json").stdout)["onnx"] if "qonnx" in name}
    marked_norm(net)
    assert listed == {f"{node.domain}.{node.op_type}" for node in net.nodes}


def test_the_first_version_of_trunc(tmp_path):
    net = Net()
    y = net.Trunc(quarters(net, 90), 0.25, 0.0, 8.0, 6.0, **GENERAL)
    check(net.save(tmp_path, y), net.feed, [np.floor(net.feed["x0"]) / 4], tolerance=0)


@pytest.mark.parametrize("domain", ["", "finn", "finn.custom_op.general", "onnx.brevitas"])
def test_older_domains_are_the_same(domain, tmp_path):
    net = Net()
    y = net.Quant(quarters(net, 90), 1.0, 0.0, 3.0, signed=1, narrow=0, domain=domain)
    check(net.save(tmp_path, y), net.feed, [np.rint(net.feed["x0"].clip(-4, 3))], tolerance=0)


def test_clipped_codes_reach_the_bit_kernels(tmp_path, cli):
    """Brevitas's export in standard operators."""
    net = Net()

    def through_codes(x, scale, low, high):
        zero = low.dtype.type(0)
        codes = net.Clip(net.QuantizeLinear(x, scale, zero), low, high)
        return net.DequantizeLinear(codes, scale, zero)

    x = through_codes(net.input(1, 96, 9, 9), 0.5, np.uint8(0), np.uint8(3))
    weights = through_codes(net.noise(128, 96, 3, 3), 1.0, np.int8(-1), np.int8(1))
    path = net.save(tmp_path, through_codes(net.Conv(x, weights), 4.0, np.int8(-2), np.int8(1)))
    check(path, net.feed, tolerance=0)
    (layer,) = (s for s in json.loads(cli("inspect", path, "--json").stdout)["steps"] if s["macs"])
    assert layer["precision"] == "w2a2" or "int8 is faster" in layer["note"]
    batch = net.noise(3, 96, 9, 9)
    wanted = np.concatenate([run_onnxruntime(path, {"x0": x[None]})[0] for x in batch])
    assert_close(bitmill.load(path).run({"x0": batch}), [wanted], tolerance=0)


@pytest.mark.parametrize(
    "name",
    [
        "TFC_1W1A",
        "TFC_2W2A",
        "bnn_fc_1layer",
        "finn_tfc_w1a1",
        "fp8_linear",
        "kws_w3a3_mlperf",
        "qkeras_jettagging",
        "separable_conv_ch_last",
    ],
)
def test_models_of_the_corpus(name, corpus):
    path = corpus / "low-bit" / "qonnx" / f"{name}.onnx"
    (info,) = bitmill.load(path).inputs
    x = np.random.default_rng(0).random([extent or 1 for extent in info.shape], np.float32)
    feed = {info.name: np.rint(x * 255) if name.startswith("finn") else x}
    check(path, feed, run_qonnx(path, feed))


def test_super_resolution_differs_at_ties_alone(corpus):
    """The executor rounds each partial sum to float32, and so takes a few ties the other way."""
    path = corpus / "low-bit" / "qonnx" / "espcn_subpixel.onnx"
    x = onnx.numpy_helper.to_array(onnx.load_tensor(path.with_name("espcn.input_0.pb")))
    feed = {bitmill.load(path).inputs[0].name: x}
    (got,), (wanted,) = bitmill.load(path).run(feed).values(), run_qonnx(path, feed)
    steps = np.rint(abs(got - wanted) * 255)
    assert steps.max() <= 2
    assert (steps > 0).mean() < 1e-3


@pytest.mark.parametrize("name", ["finn_tfc_w1a1", "fp8_linear"])
def test_recorded_results(name, corpus):
    path = corpus / "low-bit" / "qonnx" / f"{name}.onnx"
    model = bitmill.load(path)
    x, wanted = (np.load(path.with_suffix(f".{part}.npy")) for part in ("input", "expected"))
    (got,) = model.run({model.inputs[0].name: x.reshape(-1, *model.inputs[0].shape[1:])}).values()
    np.testing.assert_allclose(got.ravel(), wanted.ravel(), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "correct"),
    [("TFC_1W1A", 9296), ("TFC_2W2A", 9660), ("finn_tfc_w1a1", 9296), ("kws_w3a3_mlperf", 825)],
)
def test_a_batch_reaches_the_recorded_accuracy(name, correct, corpus):
    def mnist(part, header):
        packed = (corpus / "low-bit" / "inputs" / f"mnist-t10k-{part}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    if name.startswith("kws"):
        x, labels = (np.load(corpus / "low-bit" / "inputs" / f"kws_{part}.npy") for part in "xy")
        x = x * np.float32(0.33674246)
    else:
        x = np.float32(mnist("images-idx3", 16)) / (1 if name.startswith("finn") else 255)
        labels = mnist("labels-idx1", 8)
    model = bitmill.load(corpus / "low-bit" / "qonnx" / f"{name}.onnx")
    (info,) = model.inputs
    x = x.reshape(len(labels), *info.shape[1:])
    (y,) = model.run({info.name: x}).values()
    assert ((y.ravel() if y.size == len(labels) else y.argmax(1)) == labels).sum() == correct
    assert bits(model.run({info.name: x[7:8]})) == [y[7].tobytes()]
