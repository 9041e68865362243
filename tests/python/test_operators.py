"""Operators without kernels of their own, beyond what ONNX's node tests reach."""

import numpy as np
import onnx
import pytest
from support import Net, check


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqnc,bnchw->bqnhw", [(2, 5, 3, 4), (2, 3, 4, 6, 7)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij, ...jk -> ...ki", [(2, 1, 3, 4), (5, 4, 6)]),
        ("iji->j", [(3, 4, 3)]),
        ("i,j", [(3,), (4,)]),
        ("ab,cb->", [(3, 4), (5, 1)]),
        ("Ba,aA", [(2, 3), (3, 4)]),
    ],
)
def test_einsum(equation, shapes, tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Einsum(*(net.input(*s) for s in shapes), equation=equation))
    check(path, net.feed, [np.asarray(np.einsum(equation, *net.feed.values()))])


@pytest.mark.parametrize("seed", range(18))
def test_grid_sample(seed, tmp_path):
    net = Net(seed)
    y = net.GridSample(
        net.input(2, 3, 5, 6),
        net.input(2, 4, 7, 2),
        mode=("nearest", "linear", "cubic")[seed % 3],
        padding_mode=("zeros", "border", "reflection")[seed // 3 % 3],
        align_corners=seed // 9,
    )
    check(net.save(tmp_path, y), net.feed)


@pytest.mark.parametrize("seed", range(8))
def test_a_detectors_tail(seed, tmp_path):
    """Suppression decides how many regions there are, and so the shapes of all that follows."""
    net = Net(seed)
    corners = np.abs(net.noise(1, 60, 2)) * 4
    boxes = net.input(value=np.concatenate([corners, corners + np.abs(net.noise(1, 60, 2)) * 5], 2))
    kept = net.NonMaxSuppression(boxes, net.input(1, 2, 60), [9], [0.3], [0.5])
    regions = net.Gather(net.Squeeze(boxes, [0]), net.Gather(kept, 2, axis=1))
    features = net.RoiAlign(
        net.input(1, 4, 9, 11),
        regions,
        net.Gather(kept, 0, axis=1),
        output_height=2,
        output_width=3,
        sampling_ratio=net.pick(0, 2),
        coordinate_transformation_mode=net.pick("half_pixel", "output_half_pixel"),
    )
    check(net.save(tmp_path, kept, *net.TopK(features, [2], axis=1, outputs=2)), net.feed)


def test_float16_is_computed_in_float32_on_the_kernels(tmp_path, steps):
    net = Net()
    x, weights = (
        net.noise(1, 8, 6, 6).astype(np.float16),
        net.weights(8, 8, 1, 1).astype(np.float16),
    )
    path = net.save(tmp_path, net.Relu(net.Conv(net.Conv(net.input(value=x), weights), weights)))
    matrix = weights[..., 0, 0].astype(np.float64)
    exact = np.einsum("oi,nihw->nohw", matrix @ matrix, x).clip(0)
    check(path, net.feed, [exact.astype(np.float16)], tolerance=2**-10)
    assert [step for step in steps(path) if "copy" not in step] == [
        "Convert",
        "Convolution",
        "Convolution+Clamp",
        "Convert",
    ]


def test_a_models_own_float16_round_trip_stays(tmp_path):
    net = Net()
    half = net.Cast(net.Neg(net.input(value=np.float32([1.0001]))), to=onnx.TensorProto.FLOAT16)
    check(
        net.save(tmp_path, net.Cast(net.Add(half, half), to=1)),
        net.feed,
        [np.float32([-2])],
        tolerance=0,
    )


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_onnxruntimes_quantized_arithmetic(op, tmp_path):
    net = Net()
    a, b = (net.input(value=np.uint8(net.between(0, 255, 500))) for _ in range(2))
    operands = a, 0.013, np.uint8(100), b, 0.027, np.uint8(140), 0.031, np.uint8(120)
    model = net.model(getattr(net, op)(*operands, domain="com.microsoft"))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, tmp_path / "m.onnx")
    check(tmp_path / "m.onnx", net.feed)
