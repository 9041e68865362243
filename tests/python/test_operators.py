"""Operators without kernels of their own, beyond what ONNX's node tests reach."""

import bitmill
import ml_dtypes
import numpy as np
import onnx
import pytest
from support import Net, bits, check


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


def test_pools_without_a_case_of_onnx(tmp_path):
    net = Net()
    x = net.input(2, 3, 7, 8)
    regions = [[0, 1.2, 0.4, 9.6, 7.1], [1, -2, 3, 5.3, 14]]
    pooled = net.MaxRoiPool(x, regions, pooled_shape=[2, 3], spatial_scale=0.5)
    check(net.save(tmp_path, pooled, net.GlobalLpPool(x, p=3)), net.feed)


def test_sequences(tmp_path):
    net = Net()
    x, position = net.input(5, 3), net.input(value=-2)
    parts = net.SplitToSequence(x, 2)
    columns = net.SplitToSequence(x, axis=1, keepdims=0)
    known = net.SequenceConstruct(x, net.Neg(x))
    edited = net.SequenceInsert(net.SequenceErase(parts, position), x, 0)
    grown = net.SequenceInsert(net.SequenceInsert(net.SequenceEmpty(), x), net.Abs(x), 1)
    outputs = [
        net.SequenceAt(parts, -1),
        net.SequenceAt(columns, position),
        net.SequenceAt(known, 1),
        net.SequenceAt(edited, position),
        net.SequenceLength(net.SequenceErase(columns)),
        net.ConcatFromSequence(edited, axis=0),
        net.ConcatFromSequence(known, axis=1),
        net.ConcatFromSequence(grown, axis=-1, new_axis=1),
    ]
    path = net.save(tmp_path, *outputs)
    check(path, net.feed)
    with pytest.raises(bitmill.Error, match="index 3 is out of range"):
        bitmill.load(path).run(net.feed | {position: np.array(3)})


def test_random_numbers_have_their_distributions(tmp_path):
    net = Net()
    count = 40_000
    like = net.input(value=np.full(count, 0.2, np.float32))
    draws = [
        net.RandomNormal(shape=[count], mean=3.0, scale=2.0),
        net.RandomNormalLike(like),
        net.RandomUniform(shape=[count], low=-1.0, high=5.0, seed=7.0),
        net.Bernoulli(like),
        net.Multinomial(np.log([[1, 0.001, 3]], dtype=np.float32), sample_size=count),
    ]
    model = bitmill.load(net.save(tmp_path, *draws))
    first = model.run(net.feed)
    moments = [(y.mean(), y.std()) for y in first.values()]
    expected = [(3, 2), (0, 1), (2, 3**0.5), (0.2, 0.4), (1.5, 0.75**0.5)]
    np.testing.assert_allclose(moments, expected, atol=4 * 2 / count**0.5)
    assert abs(np.corrcoef(first[draws[0]], first[draws[1]])[0, 1]) < 4 / count**0.5
    assert not np.array_equal(model.run(net.feed)[draws[1]], first[draws[1]])
    model.reset_state()
    assert bits(model.run(net.feed)) == bits(first)


@pytest.mark.parametrize("length", [1, 7, 130, 400, 509, 1024, 1331, 2 * 263])
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_fourier_transforms_of_any_length(kind, length, tmp_path):
    net = Net()
    x = net.noise(3, length // 3 + 2, 2, 1 if kind == "rfft" else 2)
    signal = x.astype(np.float64) @ ([1] if kind == "rfft" else [1, 1j])
    y = getattr(np.fft, kind)(signal, length, axis=1)
    expected = np.stack([y.real] if kind == "irfft" else [y.real, y.imag], -1).astype(np.float32)
    y = net.DFT(net.input(value=x), length, 1, inverse=kind[0] == "i", onesided="r" in kind)
    check(net.save(tmp_path, y), net.feed, [expected])


@pytest.mark.parametrize("seed", range(12))
def test_top_k_keeps_the_first_of_equals(seed, tmp_path):
    net = Net(seed)
    x = np.round(net.noise(3, net.pick(5, 64, 700, 5000)) * net.pick(2, 100))
    x = np.sort(x) if seed % 3 == 0 else x
    x[0, ::7] = np.nan
    k, largest = net.between(1, min(x.shape[1], 200)), seed % 2
    order = np.argsort(np.nan_to_num(x, nan=1e9) * (1 - 2 * largest), kind="stable")[:, :k]
    outputs = net.TopK(net.input(value=x), [k], largest=largest, outputs=2)
    check(net.save(tmp_path, *outputs), net.feed, [np.take_along_axis(x, order, 1), order])


@pytest.mark.parametrize("seed", range(18))
def test_recurrent_layers(seed, tmp_path):
    net = Net(seed)
    name, gates, count = [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)][seed % 3]
    direction = net.pick("forward", "reverse", "bidirectional")
    ways, batch, hidden = 1 + (direction == "bidirectional"), net.pick(1, 3, 29), net.pick(5, 70)
    settings = {"direction": direction, "hidden_size": hidden}
    if seed % 2:
        names = [
            net.pick(
                "HardSigmoid", "Softsign", "ScaledTanh", "Affine", "Elu", "LeakyRelu", "Softplus"
            )
        ] * count
        names[0] = "HardSigmoid" if count > 1 else names[0]  # A gate must stay below one.
        settings |= {
            "activations": names * ways,
            "activation_alpha": [0.3] * 6,
            "activation_beta": [0.4] * 6,
        }
    if name != "RNN":
        settings[{"GRU": "linear_before_reset", "LSTM": "input_forget"}[name]] = net.pick(0, 1)
    state = [net.input(ways, batch, hidden) for _ in range(1 + (name == "LSTM"))]
    outputs = getattr(net, name)(
        net.input(6, batch, 4),
        net.weights(ways, gates * hidden, 4),
        net.weights(ways, gates * hidden, hidden),
        net.noise(ways, 2 * gates * hidden),
        net.input(value=np.int32(net.between(1, 6, batch))),
        *state,
        outputs=1 + len(state),
        **settings,
    )
    check(net.save(tmp_path, *outputs), net.feed)


def test_bfloat16_goes_in_and_out(tmp_path):
    net = Net()
    x = net.noise(300).astype(ml_dtypes.bfloat16)
    y = net.input(value=x)
    (result,) = bitmill.load(net.save(tmp_path, net.Mul(y, y))).run(net.feed).values()
    assert (result.dtype, result.tobytes()) == (x.dtype, (x * x).tobytes())
