"""Quantized layers. Every instruction set must give the plain evaluator's bytes."""

import json

import bitmill
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from support import Net, check, check_exactly, run_onnxruntime

MICROSOFT = {"domain": "com.microsoft"}


def codes(net, dtype, *shape, extreme=False):
    limits = np.iinfo(dtype)
    if extreme:
        return np.full(shape, net.pick(limits.min, limits.max), dtype)
    return net.random.integers(limits.min, limits.max + 1, shape).astype(dtype)


def zero_points(net, dtype, *shape):
    """Half of them are symmetric, which is what the kernels for four bytes need."""
    middle = np.full(shape, 128 if dtype == np.uint8 else 0, dtype)
    return net.pick(middle, codes(net, dtype, *shape))


def operand(net, value):
    return net.pick(value, value, net.input(value=value))


@pytest.mark.parametrize("seed", range(150))
def test_integer_convolutions_are_exact(seed, tmp_path):
    net = Net(seed)
    rank = net.pick(1, 2, 2, 2, 2, 3)
    kernel = [net.pick(1, 3, 3, 3, 5, 7 if rank < 3 else 2)] * rank
    kernel = net.pick(kernel, kernel, net.between(1, 4, rank))
    groups, channels, filters = net.pick(
        (1, net.between(1, 70), net.between(1, 90)),
        (1, net.pick(16, 64, 300), net.pick(8, 32, 96)),
        (net.between(2, 4), net.between(1, 9), net.between(1, 20)),
        (net.between(2, 170), 1, 1),
    )
    window = {
        "strides": [net.pick(1, 1, 2, 3)] * rank,
        "dilations": [net.pick(1, 1, 1, 2)] * rank,
        "pads": net.between(0, net.pick(0, 1, 3), 2 * rank),
        "group": groups,
    }
    extents = [2 * k + net.between(0, 14 if rank < 3 else 2) for k in kernel]
    x_type, w_type = net.pick(np.uint8, np.int8), net.pick(np.uint8, np.int8)
    extreme = seed % 4 == 0
    x = codes(net, x_type, net.pick(1, 2), groups * channels, *extents, extreme=extreme)
    w = codes(net, w_type, groups * filters, channels, *kernel, extreme=extreme)
    x_zero, w_zero = codes(net, x_type), zero_points(net, w_type, len(w))
    y = net.ConvInteger(net.input(value=x), operand(net, w), operand(net, x_zero), w_zero, **window)

    oracle = Net()
    centred = (w.T.astype(float) - w_zero).T
    sums = oracle.Conv(x.astype(float) - x_zero, centred, **window)
    (wanted,) = ReferenceEvaluator(oracle.model(sums)).run(None, {})
    np.testing.assert_array_equal(check_exactly(net.save(tmp_path, y), net.feed)[0], wanted)


@pytest.mark.parametrize("seed", range(80))
def test_integer_products_are_exact(seed, tmp_path):
    net = Net(seed)
    rows, columns = net.pick(1, 7, 50, 300), net.between(1, 140)
    depth = net.pick(net.between(1, 70), 256, net.between(2050, 2300))
    a_type, b_type = net.pick(np.uint8, np.int8), net.pick(np.uint8, np.int8)
    a = codes(net, a_type, *net.pick((), (2,)), rows, depth, extreme=seed % 3 == 0)
    b = codes(net, b_type, *net.pick((), (), (2,)), depth, columns, extreme=seed % 3 == 0)
    a_zero, b_zero = codes(net, a_type), zero_points(net, b_type, *net.pick((), (columns,)))
    operands = (operand(net, value) for value in (b, a_zero, b_zero))
    y = net.MatMulInteger(net.input(value=a), *operands)
    wanted = (a.astype(float) - a_zero) @ (b.astype(float) - b_zero)
    np.testing.assert_array_equal(check_exactly(net.save(tmp_path, y), net.feed)[0], wanted)


@pytest.mark.parametrize("channels", [917, 2000])
def test_the_largest_sums_survive_winograd(channels, tmp_path):
    net = Net()
    x = net.input(value=np.full((1, channels, 12, 12), 255, np.uint8))
    y = net.ConvInteger(x, np.full((16, channels, 3, 3), -128, np.int8), None, np.int8(127))
    (sums,) = check_exactly(net.save(tmp_path, y), net.feed)
    assert (sums == -9 * channels * 255 * 255).all()


class Qdq:
    """Builds layers between QuantizeLinear and DequantizeLinear."""

    def __init__(self, net):
        self.net = net
        self.dtype = net.pick(np.uint8, np.int8)

    def rounded(self, x):
        scale = np.float32(self.net.random.uniform(0.02, 0.05))
        zero = codes(self.net, self.dtype) // 2 + self.dtype(64 * (self.dtype == np.uint8))
        zero = self.net.pick(zero, self.dtype(np.iinfo(self.dtype).min))
        self.codes, self.scale = self.net.QuantizeLinear(x, scale, zero), scale
        return self.net.DequantizeLinear(self.codes, scale, zero)

    def convolve(self, x, channels, filters, size=1, op="Conv", **window):
        net, groups = self.net, window.get("group", 1)
        shape = (filters, channels // groups) if op == "Conv" else (channels, filters)
        scales = np.float32(
            net.random.uniform(0.5, 1, filters) / 60 / size / (channels / groups) ** 0.5
        )
        weights = codes(net, np.int8, *shape, size, size)
        weights = net.DequantizeLinear(weights, scales, axis=int(op != "Conv"))
        whole = net.DequantizeLinear(
            np.int32(codes(net, np.int8, filters)), scales * self.scale, axis=0
        )
        bias = net.pick(None, whole, net.noise(filters) / 4)
        return getattr(net, op)(x, weights, bias, pads=[size // 2] * 4, **window)

    def block(self, x, channels):
        net, rounded, convolve = self.net, self.rounded, self.convolve
        return net.pick(
            lambda: net.Relu(convolve(x, channels, channels, 3)),
            lambda: net.Clip(
                convolve(x, channels, channels, net.pick(3, 5), group=channels), 0.0, 1.5
            ),
            lambda: net.Add(x, rounded(convolve(x, channels, channels))),
            lambda: net.Relu(net.Add(convolve(x, channels, channels), x)),
            lambda: net.HardSwish(rounded(convolve(x, channels, channels))),
            lambda: net.Mul(x, rounded(net.Sigmoid(x))),
            lambda: net.Mul(x, rounded(net.GlobalAveragePool(x))),
            lambda: net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[net.pick(1, 2)] * 2),
            lambda: net.AveragePool(x, kernel_shape=[2, 3], pads=[1] * 4),
            lambda: convolve(
                rounded(net.Concat(x, rounded(net.Abs(x)), axis=1)), 2 * channels, channels
            ),
            lambda: convolve(net.Concat(x, rounded(net.Neg(x)), axis=1), 2 * channels, channels),
            lambda: convolve(x, channels, channels, 2, "ConvTranspose", strides=[2, 2]),
            lambda: net.Resize(x, None, [1.0, 1, 2, 1]),
            lambda: net.Pad(net.Slice(x, [0], [9], [3]), [0, 0, 1, 0, 0, 0, 0, 2]),
            lambda: net.Transpose(
                net.MatMul(x, rounded(net.Transpose(x, perm=[0, 1, 3, 2]))), perm=[0, 1, 3, 2]
            ),
        )()


@pytest.mark.parametrize("seed", range(200))
def test_random_quantized_networks(seed, tmp_path):
    """After one block, a code is ONNX Runtime's or at a tie its neighbour."""
    net = Net(seed)
    qdq = Qdq(net)
    channels = net.pick(3, 16, 24, 70)
    x = qdq.rounded(net.input(net.pick(1, 2), channels, net.between(2, 12), net.between(3, 20)))
    x = qdq.rounded(qdq.block(x, channels))
    path = net.save(tmp_path, qdq.codes)
    (got,), (wanted,) = check_exactly(path, net.feed), run_onnxruntime(path, net.feed)
    assert abs(got.astype(int) - wanted).max() <= 3
    assert (got != wanted).sum() <= 2 + got.size // 100

    for _ in range(4):
        x = qdq.rounded(qdq.block(x, channels))
    check_exactly(net.save(tmp_path, x), net.feed)


def mobile_network(net):
    x = net.Relu(net.Conv(net.input(1, 3, 20, 20), net.weights(16, 3, 3, 3), net.noise(16)))
    y = net.Conv(x, net.weights(16, 1, 3, 3), group=16, pads=[1] * 4)
    y = net.Mul(y, net.Sigmoid(net.Conv(net.GlobalAveragePool(y), net.weights(16, 16, 1, 1))))
    x = net.LeakyRelu(net.Add(x, net.Conv(y, net.weights(16, 16, 1, 1))))
    pools = [
        pool(x, kernel_shape=[3, 3], strides=[3, 3]) for pool in (net.MaxPool, net.AveragePool)
    ]
    x = net.Flatten(net.Concat(*pools, axis=1))
    x = net.Gemm(x, net.weights(30, 32 * 36), net.noise(30), transB=1)
    return net.Softmax(net.MatMul(x, net.weights(10, 30).T))


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("kind", ["QUInt8", "QInt8"])
def test_what_onnxruntime_quantizes_runs_in_int8(form, kind, tmp_path, cli):
    net = Net()
    original, path = net.save(tmp_path, mobile_network(net)), tmp_path / "int8.onnx"
    kind = quantization.QuantType[kind]
    if form == "dynamic":
        quantization.quantize_dynamic(original, path, weight_type=kind)
    else:
        reader = type("Reader", (), {"get_next": iter([net.feed, None]).__next__})()
        form = quantization.QuantFormat[form]
        quantization.quantize_static(
            original, path, reader, form, activation_type=kind, weight_type=kind
        )
    (wanted,) = run_onnxruntime(original, net.feed)
    check(path, net.feed, [wanted], tolerance=0.05)
    steps = json.loads(cli("inspect", path, "--json").stdout)["steps"]
    assert {step["precision"] for step in steps if step["macs"]} == {"int8"}
    assert "plain" not in {step["kernel"] for step in steps if np.prod(step["shape"]) > 1}


def quantized(net, *shape):
    return (
        net.input(value=codes(net, np.uint8, *shape)),
        np.float32(0.03),
        np.uint8(net.between(90, 160)),
    )


RESULT = (np.float32(0.0437), np.uint8(101))
CASES = {
    "QLinearAdd": lambda n: (*quantized(n, 5, 33), *quantized(n, 33), *RESULT),
    "QLinearMul": lambda n: (*quantized(n, 5, 33), *quantized(n, 5, 1), *RESULT),
    "QLinearSigmoid": lambda n: (*quantized(n, 300), np.float32(1 / 256), np.uint8(0)),
    "QLinearLeakyRelu": lambda n: (*quantized(n, 300), *RESULT, {"alpha": 0.2}),
    "QLinearSoftmax": lambda n: (
        *quantized(n, 3, 4, 5),
        np.float32(1 / 256),
        np.uint8(0),
        {"opset": 13, "axis": 1},
    ),
    "QLinearConcat": lambda n: (*RESULT, *quantized(n, 2, 9), *quantized(n, 2, 40), {"axis": -1}),
    "QLinearWhere": lambda n: (n.noise(40) > 0, *quantized(n, 40), *quantized(n, 3, 40), *RESULT),
    "QLinearGlobalAveragePool": lambda n: (
        *quantized(n, 2, 5, 7, 19),
        *RESULT,
        {"channels_last": 1},
    ),
    "QLinearAveragePool": lambda n: (
        *quantized(n, 1, 5, 7, 9),
        *RESULT,
        {"kernel_shape": [2, 3], "pads": [1] * 4},
    ),
    "QGemm": lambda n: (
        *quantized(n, 9, 4),
        *quantized(n, 20, 9),
        np.arange(20, dtype=np.int32),
        *RESULT,
        {"transA": 1, "transB": 1, "alpha": 0.1},
    ),
    "QuantizeLinear": lambda n: (n.input(50), *RESULT),
    "DequantizeLinear": lambda n: quantized(n, 50),
    "DynamicQuantizeMatMul": lambda n: (n.input(3, 9), *quantized(n, 9, 20), n.noise(20)),
    "MatMulIntegerToFloat": lambda n: sum(
        zip(quantized(n, 3, 9), quantized(n, 9, 20), strict=True), ()
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_onnxruntimes_own_operators(name, tmp_path):
    net = Net()
    operands = list(CASES[name](net))
    attributes = operands.pop() if isinstance(operands[-1], dict) else {}
    y = getattr(net, name)(*operands, **attributes, **MICROSOFT)
    path = net.save(tmp_path, net.Cast(y, to=1))
    (got,), (wanted,) = bitmill.load(path).run(net.feed).values(), run_onnxruntime(path, net.feed)
    close = np.isclose(got, wanted, atol=1e-5)
    assert got.shape == wanted.shape
    assert close.mean() > 0.9
    assert (abs(got - wanted)[~close] == 1).all()  # A tie may round the other way.


def test_each_of_those_has_a_case(cli):
    listed = json.loads(cli("ops", "--json").stdout)["onnx"]
    assert {name[14:] for name in listed if "microsoft" in name} == {*CASES, "MatMulNBits"}
