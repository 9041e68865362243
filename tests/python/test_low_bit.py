"""Networks of one to four bits: thresholds, the bit kernels, and the saved file."""

import json
import os
from pathlib import Path
from unittest import mock

import bitmill
import numpy as np
import pytest
from support import ISAS, QONNX, Net, bits, check, load_with_isa, run_qonnx

needs_bit_kernels = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text(), reason="bit kernels need AVX2"
)


class LowBitNet(Net):
    """Its scales are powers of two unless `is_dyadic` is cleared, so float32 is exact on it, and
    ties are common."""

    is_dyadic = True

    def numbers(self, options, *shape):
        values = self.random.choice(options, shape).astype(np.float32)
        return values if self.is_dyadic else values * (1 + self.noise(*shape) / 8)

    def quantize(self, x, width, scale=0.5, signed=0, narrow=0):
        if width == 1 and signed:
            return self.BipolarQuant(x, scale, domain=QONNX)
        return self.Quant(x, scale, 0.0, float(width), signed=signed, narrow=narrow, domain=QONNX)

    def activation(self):
        form = self.pick(1, 1, 2, 2, 3, 4), self.pick(0.5, 1.0), self.pick(0, 1), self.pick(0, 0, 1)
        return lambda x: self.quantize(x, *form[:3], narrow=form[3] * (form[0] > 1))

    def signs(self, *shape, width=1):
        scale = self.numbers([0.25, 0.5], shape[0], *[1] * (len(shape) - 1))
        return self.quantize(self.noise(*shape) / 2, width, scale, signed=1, narrow=1)

    def monotonic(self, x, depth, *shape):
        """Some scales are negative, and some zero."""
        unit = 2.0 ** -np.round(np.log2(depth) / 2)
        x = self.Mul(x, self.numbers([-4, -2, 0, 2, 4, 4], *shape) * np.float32(unit))
        for _ in range(self.between(0, 3)):
            x = self.pick(
                lambda x: self.Add(x, self.numbers([-1, -0.25, 0, 0.5], *shape)),
                lambda x: self.Sub(x, self.numbers([-0.5, 0.25], *shape)),
                lambda x: self.Div(x, self.numbers([-2, 0.5, 1], *shape)),
                lambda x: self.LeakyRelu(x, alpha=0.25),
                lambda x: self.Max(x, -0.75),
                self.Relu,
            )(x)
        return x


def random_network(net):
    shape = [net.pick(1, 2), net.pick(net.between(1, 40), net.between(40, 200))]
    shape += net.between(4, 13, 2)
    x = net.activation()(net.input(value=np.float32(net.between(-12, 12, shape)) / 4))
    for _ in range(net.between(1, 3)):
        groups = net.pick(*[g for g in (1, 1, 1, 1, 1, 2, 3, shape[1]) if shape[1] % g == 0])
        filters = groups * (net.pick(7, 64, net.between(1, 300 // groups)) if groups < 4 else 1)
        kernel, stride, dilation = net.between(1, 4, 2), net.pick(1, 1, 2), net.pick(1, 1, 2)
        spans = [(k - 1) * dilation + 1 for k in kernel]
        pads = net.between(0, net.pick(0, 1, 2), 4)
        for i in (0, 1):
            pads[i] += max(0, spans[i] - shape[2 + i])
            shape[2 + i] = (shape[2 + i] + pads[i] + pads[2 + i] - spans[i]) // stride + 1
        weights = net.signs(filters, shape[1] // groups, *kernel, width=net.pick(1, 1, 2))
        x = net.Conv(
            x, weights, group=groups, pads=pads, strides=[stride] * 2, dilations=[dilation] * 2
        )
        x = net.monotonic(x, shape[1] // groups * np.prod(kernel), filters, 1, 1)
        x, shape[1] = net.activation()(x), filters
        x = move_codes(net, x, shape)
    depth, units = int(np.prod(shape[1:])), net.between(1, 150)
    x = net.Gemm(net.Flatten(x), net.signs(units, depth, width=net.pick(1, 2)), transB=1)
    return net.pick(x, net.activation()(net.monotonic(x, depth, units)))


def move_codes(net, x, shape):
    """Updates `shape`."""
    choice = net.between(0, 7)
    if choice == 0 and min(shape[2:]) > 1:
        shape[2:] = [extent // 2 for extent in shape[2:]]
        return net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    if choice == 1:
        shape[1] *= 2
        return net.Concat(x, net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    if choice == 2 and shape[1] > 3:
        shape[1] -= 3
        return net.Slice(x, [1], [-2], [1])
    if choice == 3 and max(shape[2:]) < 8:
        shape[2:] = [extent * 2 for extent in shape[2:]]
        return net.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    if choice == 4 and shape[2] % 2 == shape[3] % 2 == 0:
        shape[1:] = shape[1] * 4, shape[2] // 2, shape[3] // 2
        return net.SpaceToDepth(x, blocksize=2)
    return x


@pytest.mark.parametrize("seed", range(120))
def test_random_networks_equal_their_float_meaning(seed, tmp_path):
    net = LowBitNet(seed, opset=13)
    path = net.save(tmp_path, random_network(net))
    check(path, net.feed, run_qonnx(path, net.feed), tolerance=0)


@pytest.mark.parametrize("seed", range(40))
def test_thresholds_change_no_bit_at_any_scale(seed, tmp_path):
    net = LowBitNet(seed)
    net.is_dyadic = False
    path = net.save(tmp_path, random_network(net))
    wanted = bits(bitmill.load(path, disabled_rules=["thresholds"]).run(net.feed))
    for isa in ISAS:
        assert bits(load_with_isa(path, isa).run(net.feed)) == wanted, isa


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("sign", [1, -1])
def test_long_sums_of_extreme_values(width, sign, tmp_path):
    net, depth = LowBitNet(), 70_001
    x = net.quantize(net.input(value=np.full((2, depth), 99, np.float32)), width, 1.0)
    weights = net.BipolarQuant(np.full((depth, 65), sign, np.float32), 1.0, domain=QONNX)
    wanted = np.full((2, 65), sign * depth * (2**width - 1), np.float32)
    path = net.save(tmp_path, net.MatMul(x, weights))
    for isa in ISAS:
        np.testing.assert_array_equal(*load_with_isa(path, isa).run(net.feed).values(), wanted)


def plain_network(net, width=2, weight_width=1, between=lambda x: x):
    x = net.quantize(net.input(1, 128, 8, 8), width)
    for _ in range(2):
        x = net.Conv(x, net.signs(128, 128, 3, 3, width=weight_width), pads=[1] * 4)
        x = net.BatchNormalization(x, *net.noise(3, 128), np.full(128, 9, np.float32))
        x = between(net.quantize(net.Relu(x), width))
    return x


def inspect(cli, path):
    return json.loads(cli("inspect", path, "--json", "--threads=1").stdout)


@needs_bit_kernels
@pytest.mark.parametrize("isa", ISAS[1:])
def test_layers_take_bit_kernels_with_thresholds(isa, tmp_path, cli):
    net = LowBitNet()
    with mock.patch.dict(os.environ, BITMILL_ISA=isa):
        report = inspect(cli, net.save(tmp_path, plain_network(net)))
    layers = [(step["kernel"], step["precision"]) for step in report["steps"] if step["macs"]]
    assert layers == [("bit-convolution", "w1a2")] * 2
    assert report["rules"]["thresholds"] == 2


@needs_bit_kernels
@pytest.mark.parametrize(
    "move",
    [
        lambda net, x: net.MaxPool(x, kernel_shape=[2, 2]),
        lambda net, x: net.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="nearest"),
        lambda net, x: net.Slice(net.Concat(x, x, axis=1), [5], [133], [1]),
        lambda net, x: net.SpaceToDepth(net.Slice(x, [0], [32], [1]), blocksize=2),
        lambda net, x: net.Concat(*[net.DepthToSpace(x, blocksize=2)] * 4, axis=1),
    ],
)
def test_no_float_lies_between_two_layers(move, tmp_path, cli):
    net = LowBitNet()
    path = net.save(tmp_path, plain_network(net, between=lambda x: move(net, x)))
    steps = inspect(cli, path)["steps"]
    first, last = (i for i, step in enumerate(steps) if step["precision"] == "w1a2")
    assert "f32" not in {step["precision"] for step in steps[first:last]}


@pytest.mark.parametrize(
    ("widths", "reason"),
    [((2, 3), "neither binary nor ternary"), ((6, 1), "its input has more than 4 bits")],
)
def test_inspect_says_why_a_layer_has_no_bit_kernel(widths, reason, tmp_path, cli):
    net = LowBitNet()
    path = net.save(tmp_path, plain_network(net, *widths))
    assert reason in cli("inspect", path).stdout
    assert {step["precision"] for step in inspect(cli, path)["steps"] if step["macs"]} == {"int8"}


@pytest.mark.parametrize(("weight_width", "ratio"), [(1, 20), (2, 12)])
def test_a_saved_file_holds_weights_as_bits(weight_width, ratio, tmp_path, cli):
    net = LowBitNet()
    path = net.save(tmp_path, plain_network(net, weight_width=weight_width))
    cli("compile", path, "-o", saved := tmp_path / "net.bml")
    assert path.stat().st_size > ratio * saved.stat().st_size
    assert inspect(cli, saved)["steps"] == inspect(cli, path)["steps"]
