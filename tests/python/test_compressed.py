"""Models whose weights alone are quantized."""

import json

import ml_dtypes
import numpy as np
import pytest
from openvino_support import given, noise, op, ov, save, start
from support import Net, check


@pytest.fixture
def bits_per_weight(cli):
    def measure(path, weights):
        return (
            8 * json.loads(cli("inspect", path, "--json").stdout)["cost"]["weight_bytes"] / weights
        )

    return measure


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize(("rows", "depth", "block"), [(1, 600, 32), (70, 512, 128), (5, 17, 16)])
def test_matmul_n_bits(bits, zeros, rows, depth, block, tmp_path, bits_per_weight):
    net = Net()
    columns, blocks = 93, -(-depth // block)
    codes = net.random.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8)
    scales = net.noise(columns, blocks) / 99
    levels = np.full((columns, blocks), 2 ** (bits - 1))

    def unpacked(packed):
        pairs = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
        return packed if bits == 8 else pairs

    if zeros == "packed":
        zeros = net.random.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8)
        levels = unpacked(zeros)[:, :blocks]
    elif zeros == "float":
        levels = zeros = net.noise(columns, blocks) + 8
    x, bias = net.input(2, rows, depth), net.noise(columns)
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    y = net.MatMulNBits(x, codes, scales, zeros, None, bias, domain="com.microsoft", **sizes)
    path = net.save(tmp_path, y)
    if zeros is not None and zeros.dtype == np.float32:  # ONNX Runtime has that for 4 bits alone.
        weights = (unpacked(codes) - levels[..., None]) * scales[..., None]
        check(path, net.feed, [net.feed[x] @ weights.reshape(columns, -1)[:, :depth].T + bias])
    else:
        check(path, net.feed)
    assert depth < 99 or bits_per_weight(path, depth * columns) < bits + 2.5


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("block", [0, 64])
def test_dequantized_matrices_and_tables(dtype, block, tmp_path, bits_per_weight):
    net = Net()
    limits = ml_dtypes.iinfo(dtype)

    def matrix(axis):
        shape = [(4, 256), (256, 4)][axis] if block else (256,)
        codes, zeros = (
            net.random.integers(limits.min, limits.max + 1, s).astype(dtype)
            for s in [(256, 256), shape]
        )
        return net.DequantizeLinear(
            codes, net.noise(*shape), zeros, axis=axis if block else 1 - axis, block_size=block
        )

    path = net.save(tmp_path, net.MatMul(net.input(3, 256), matrix(0)))
    check(path, net.feed)
    assert bits_per_weight(path, 256 * 256) <= limits.bits + 1

    net = Net()
    path = net.save(tmp_path, net.Gather(matrix(1), net.input(value=[[3, -1], [200, 3]])))
    check(path, net.feed)
    assert bits_per_weight(path, 256 * 256) <= 9


def test_quantizing_to_four_bits_saturates_there(tmp_path):
    net = Net()
    grid = (np.float32(0.1), np.array(-2, ml_dtypes.int4))
    y = net.DequantizeLinear(net.QuantizeLinear(net.input(100), *grid), *grid)
    check(net.save(tmp_path, y), net.feed)


@pytest.mark.parametrize(("kind", "groups"), [("u8", 1), ("u4", 4), ("i4", 2)])
def test_compressed_ir(kind, groups, tmp_path, bits_per_weight):
    start()
    codes = np.random.default_rng(0).integers(0, 8, (80, groups, 256 // groups))
    scales, zeros = noise(80, groups, 1), codes[..., :1]

    def real(values):
        return op.convert(op.constant(values - 4 * (kind == "i4"), getattr(ov.Type, kind)), "f32")

    weights = op.reshape(
        op.multiply(op.subtract(real(codes), real(zeros)), scales), [80, 256], False
    )
    path, feed = save(tmp_path, op.matmul(given(noise(5, 256)), weights, False, True))
    check(path, feed, [feed["x0"] @ np.float32((codes - zeros) * scales).reshape(80, 256).T])
    assert bits_per_weight(path, codes.size) <= int(kind[1]) + 1
