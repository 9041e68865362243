"""Whole graphs: what the rules and fusion make of them, and that the answer stays."""

import bitmill
import numpy as np
import pytest
from support import Net, bits, check


def conv_norm(net, x, filters, channels, size, groups=1):
    y = net.Conv(
        x, net.weights(filters, channels // groups, size, size), auto_pad="SAME_UPPER", group=groups
    )
    return net.BatchNormalization(y, *net.noise(3, filters), np.abs(net.noise(filters)) + 0.5)


def convnet(net, x):
    """A stem, a residual block, an inverted residual with squeeze-excite, and a classifier."""
    x = net.MaxPool(net.Relu(conv_norm(net, x, 32, 3, 3)), kernel_shape=[2, 2], strides=[2, 2])
    x = net.Relu(net.Add(conv_norm(net, x, 32, 32, 3), x))
    y = net.HardSwish(conv_norm(net, x, 72, 32, 1))
    y = conv_norm(net, y, 72, 72, 5, groups=72)
    y = net.Mul(y, net.Sigmoid(y))
    gate = net.Sigmoid(net.Conv(net.GlobalAveragePool(y), net.weights(72, 72, 1, 1), net.noise(72)))
    x = net.Add(x, conv_norm(net, net.Mul(y, gate), 32, 72, 1))
    features = net.Flatten(net.GlobalAveragePool(x))
    return net.Softmax(net.Gemm(features, net.weights(10, 32), net.noise(10), transB=1))


def spelled_out_norm(net, x, width):
    centred = net.Sub(x, net.ReduceMean(x, [-1]))
    size = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), [-1]), 1e-5))
    return net.Add(net.Mul(net.Div(centred, size), net.noise(width)), net.noise(width))


def encoder_layer(net, x):
    """As old exporters write it: shapes computed at run time, and norms and GELU spelled out."""

    def linear(y, inputs, outputs):
        return net.Add(net.noise(outputs), net.MatMul(y, net.weights(outputs, inputs).T.copy()))

    def heads(order):
        shape = net.Concat(net.Shape(x, end=2), [4, 10], axis=0)
        return net.Transpose(net.Reshape(linear(x, 40, 40), shape), perm=order)

    scores = net.Div(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 10**0.5)
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = spelled_out_norm(net, net.Add(linear(net.Reshape(mixed, net.Shape(x)), 40, 40), x), 40)
    wide = linear(y, 40, 100)
    wide = net.Mul(net.Mul(wide, net.Add(net.Erf(net.Div(wide, 2**0.5)), 1.0)), 0.5)
    return spelled_out_norm(net, net.Add(linear(wide, 100, 40), y), 40)


def test_convnet_folds_its_norms_and_needs_no_transposes(tmp_path, steps):
    net = Net()
    path = net.save(tmp_path, convnet(net, net.input(1, 3, 24, 26)))
    check(path, net.feed)
    assert steps(path) == [
        "pad",
        "Convolution+Add+Clamp",
        "MaxPool",
        "Convolution+Add+Add+Clamp",
        "Convolution+Add+HardSwish",
        "Convolution+Add+Swish",
        "ReduceMean",
        "Convolution+Add+Sigmoid",
        "Multiply",
        "pack",
        "MatMul+Multiply+Add+Add",
        "ReduceMean",
        "MatMul+Add",
        "Softmax",
    ]


@pytest.mark.parametrize("batch", [1, 3])
def test_encoder_layer_is_recognised(batch, tmp_path, steps):
    net = Net()
    path = net.save(tmp_path, encoder_layer(net, net.input(batch, 21, 40)))
    check(path, net.feed)
    norm = "LayerNorm+Multiply+Add"
    assert steps(path) == [
        "MatMul+Add",
        "Attention",
        "MatMul+Add+Add",
        norm,
        "MatMul+Add+Gelu",
        "MatMul+Add+Add",
        norm,
    ]


def time_major(net, x):
    y = net.Transpose(net.MatMul(x, net.noise(40, 40)), perm=[1, 2, 0])
    return net.Transpose(
        net.Softmax(net.ReduceSum(net.Add(y, net.noise(40, 1)), [0]), axis=1), perm=[2, 0, 1]
    )


@pytest.mark.parametrize(
    ("network", "sample"),
    [
        (convnet, (3, 30, 34)),
        (convnet, (3, 2, 2)),
        (encoder_layer, (21, 40)),
        (encoder_layer, (1, 40)),
        (time_major, (50, 40)),
    ],
)
def test_a_sample_gives_the_same_bits_alone_and_in_a_batch(network, sample, tmp_path):
    net = Net()
    x = net.input(7, *sample, declared=["batch", *sample])
    model = bitmill.load(net.save(tmp_path, network(net, x)))
    (together,) = model.run(net.feed).values()
    for i, values in enumerate(net.feed[x]):
        assert bits(model.run({x: values[None]})) == [together[i].tobytes()]


def test_a_long_elementwise_graph_is_one_step(tmp_path, steps):
    net = Net()
    values = [net.input(33, 1000), net.input(1000), net.input(33, 1)]
    y = values[0]
    for _ in range(60):
        y = net.Tanh(net.pick(net.Add, net.Mul, net.Sub)(y, net.pick(*values)))
        values.append(y)
    path = net.save(tmp_path, y, values[10])
    assert len(steps(path)) == 1
    check(path, net.feed)


def test_a_zero_pad_before_max_pool_stays(tmp_path):
    net = Net()
    padded = net.Pad(net.input(value=-np.ones((1, 2, 3, 3), np.float32)), [0, 0, 1, 1, 0, 0, 1, 1])
    path = net.save(tmp_path, net.MaxPool(padded, kernel_shape=[3, 3], strides=[2, 2]))
    check(path, net.feed, [np.zeros((1, 2, 2, 2), np.float32)])


def test_shapes_may_depend_on_values(tmp_path):
    net = Net()
    x = net.input(50)
    rows = net.input(value=[5])
    picked = net.Gather(x, net.Squeeze(net.NonZero(net.Greater(x, 0.0)), [0]))
    table = net.Expand(net.Exp(picked), net.Concat(rows, [1], axis=0))
    path = net.save(tmp_path, table, net.ReduceSum(table), net.Neg(x))
    model = bitmill.load(path)
    for values, count in [(net.noise(50), 5), (net.noise(50), 2), (-np.ones(50, np.float32), 2)]:
        feed = {x: values, rows: np.array([count])}
        check(path, feed)
        assert model.run(feed)[table].shape == (count, (values > 0).sum())


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    net = Net()
    x = net.input(4, 6)
    y = net.Relu(x)
    outputs = (
        net.Identity(x),
        y,
        net.Identity(y),
        net.Reshape(y, [24]),
        net.Neg(net.noise(300)),
        net.Shape(x),
    )
    check(net.save(tmp_path, *outputs), net.feed)


def test_empty_tensors(tmp_path):
    net = Net()
    nothing, x = net.input(3, 0), net.input(3, 4)
    outputs = [
        net.Relu(nothing),
        net.Concat(nothing, x, axis=1),
        net.Add(net.MatMul(nothing, net.input(0, 4)), x),
        net.ReduceSum(nothing, [1]),
    ]
    check(net.save(tmp_path, *outputs), net.feed)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12])
def test_old_opsets(opset, tmp_path):
    net = Net(opset=opset)
    x = net.input(2, 3, 5, 4)
    scales = [1.0, 1.0, 2.0, 1.5]
    outputs = [
        net.Softmax(x),
        net.Squeeze(net.Unsqueeze(x, axes=[0, 3]), axes=[0]),
        net.ReduceSum(x, axes=[1, -1 if opset > 10 else 3], keepdims=0),
        *net.Split(x, axis=2, split=[2, 3], outputs=2),
        net.Dropout(x, outputs=2)[0],
    ]
    if opset < 11:
        outputs += [net.Clip(x, min=-0.5), net.Pad(x, pads=[0, 1, 0, 2, 0, 0, 1, 0], value=2.0)]
    if opset < 10:
        outputs += [net.Slice(x, starts=[1], ends=[-1], axes=[2])]
        outputs += [
            net.Upsample(x, scales) if opset == 9 else net.Upsample(x, scales=scales, mode="linear")
        ]
    if opset == 10:
        outputs += [net.Resize(x, [1.0, 1.0, 0.6, 2.5]), net.Resize(x, scales, mode="linear")]
    check(net.save(tmp_path, *outputs), net.feed)


def test_independent_branches_and_conditions_share_a_step(tmp_path, steps):
    net = Net()
    a, b = net.input(40, 50), net.input(40, 50)
    inside = net.And(net.Greater(a, -0.5), net.Not(net.LessOrEqual(b, a)))
    y = net.Add(net.Mul(net.Sin(a), b), net.Where(inside, net.Exp(b), net.Mul(a, 3.0)))
    path = net.save(tmp_path, y)
    assert len(steps(path)) == 1
    check(path, net.feed)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((7, 300), [1]), ((3, 9000), [1]), ((2, 5000, 3), [1]), ((40, 3, 600), [0, 1])],
)
@pytest.mark.parametrize("also_stored", [False, True])
def test_a_reduction_computes_its_input(shape, axes, also_stored, tmp_path, steps):
    net = Net()
    terms = net.Abs(net.Sub(net.input(*shape), net.input(shape[-1])))
    path = net.save(tmp_path, net.Sqrt(net.ReduceMean(terms, axes)), *[terms] * also_stored)
    assert steps(path)[-1] == "Subtract+Abs+ReduceMean+Sqrt"
    assert set(steps(path)[:-1]) <= {"reduce"}
    check(path, net.feed)


def test_softmax_and_norms_compute_their_input(tmp_path, steps):
    net = Net()
    total = net.Add(net.input(9, 70), net.input(9, 70))
    y = net.Add(net.LayerNormalization(total, net.noise(70)), total)
    path = net.save(tmp_path, y, net.Softmax(net.Mul(net.input(9, 70), 0.3)))
    assert sorted(steps(path)) == ["Add+LayerNorm+Multiply+Add", "Multiply+Softmax"]
    check(path, net.feed)


def test_a_group_norm_between_convolutions_needs_no_transpose(tmp_path, steps):
    net = Net()
    x = net.Conv(net.input(2, 1, 9, 7), net.weights(12, 1, 1, 1))
    y = net.InstanceNormalization(
        net.Reshape(x, [0, 4, -1]), np.ones(4, np.float32), np.zeros(4, np.float32)
    )
    y = net.Add(net.Mul(net.Reshape(y, net.Shape(x)), net.noise(12, 1, 1)), net.noise(12, 1, 1))
    path = net.save(tmp_path, net.Conv(y, net.weights(1, 12, 1, 1)))
    assert [step for step in steps(path) if step == "copy"] == [
        "copy"
    ] * 2  # The groups' statistics.
    check(path, net.feed)


def test_a_transpose_and_a_block_shuffle_are_one_copy(tmp_path, steps):
    net = Net()
    y = net.DepthToSpace(net.Transpose(net.input(4, 5, 6, 1), perm=[3, 0, 1, 2]), blocksize=2)
    path = net.save(tmp_path, y)
    assert steps(path) == ["copy"]
    check(path, net.feed)


def test_a_round_trip_through_float16_stays(tmp_path):
    net = Net()
    x = net.input(100)
    path = net.save(tmp_path, net.Cast(net.Cast(net.Abs(x), to=10), to=1))
    check(path, net.feed, [np.abs(net.feed[x]).astype(np.float16).astype(np.float32)], tolerance=0)


def test_float16_rounds_what_products_multiply(tmp_path):
    net = Net()
    x, weights = (
        net.input(value=net.noise(5, 300) * np.logspace(-9, 4, 300, dtype=np.float32)),
        np.eye(300, dtype=np.float32) / 3,
    )
    path = net.save(tmp_path, net.MatMul(x, weights))
    model = bitmill.load(path, precision="f16")
    a, b = (values.astype(np.float16).astype(np.float32) for values in (net.feed[x], weights))
    np.testing.assert_array_equal(*model.run(net.feed).values(), a @ b)
    with pytest.raises(
        bitmill.Error, match=r"'matmul0' \(MatMul\): 70000 is beyond the range of float16"
    ):
        model.run({x: np.full((5, 300), 7e4, np.float32)})
    with pytest.raises(
        bitmill.Error, match=r"'matmul1' \(MatMul\): .* is beyond the range of float16"
    ):
        bitmill.load(net.save(tmp_path, net.MatMul(x, weights * 1e6)), precision="f16")
