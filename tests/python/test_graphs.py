"""Whole graphs: what the rules and fusion make of them, and that the answer stays."""

import bitmill
import numpy as np
import pytest
from support import Net, bits, check

KINDS = ["unary", "binary", "constant", "transpose", "reshape", "reduce", "slice", "pad", "concat"]
KINDS += ["conv", "matmul", "softmax"]


def random_step(net, x, shape, earlier):
    """One more operator on `x`, and its shape. `earlier` holds values with their shapes."""
    rank = len(shape)
    axis = net.between(0, rank - 1)
    kind = net.pick(*KINDS, "binary", "conv")
    if kind == "binary":
        fitting = [
            y
            for y, other in earlier
            if len(other) == rank and all(a in (1, b) for a, b in zip(other, shape, strict=True))
        ]
        return net.pick(net.Add, net.Sub, net.Mul, net.Max)(net.pick(*fitting), x), shape
    if kind == "constant":
        constant = net.noise(*[net.pick(1, extent) for extent in shape[axis:]])
        return net.pick(net.Add, net.Mul)(x, constant), shape
    if kind == "transpose":
        order = net.random.permutation(rank).tolist()
        return net.Transpose(x, perm=order), [shape[i] for i in order]
    if kind == "reshape":
        part = net.pick(*[d for d in range(1, 9) if shape[axis] % d == 0])
        split = [*shape[:axis], shape[axis] // part, part, *shape[axis + 1 :]]
        merged = [*shape[:axis], int(np.prod(shape[axis : axis + 2])), *shape[axis + 2 :]]
        shape = net.pick(split, merged) if rank < 5 else merged
        return net.Reshape(x, shape), shape

    def resized(extent):
        return [*shape[:axis], extent, *shape[axis + 1 :]]

    if kind == "reduce":
        return net.pick(net.ReduceMean, net.ReduceMax)(x, [axis]), resized(1)
    if kind == "slice":
        return net.Slice(x, [0], [99999], [axis], [2]), resized((shape[axis] + 1) // 2)
    if kind == "pad":
        return net.Pad(x, [1, 2], net.pick(0.0, 1.0), [axis]), resized(shape[axis] + 3)
    if kind == "concat":
        return net.Concat(
            x, net.pick(*[y for y, other in earlier if other == shape]), axis=axis
        ), resized(2 * shape[axis])
    if kind == "conv" and rank in (3, 4):
        filters, size = net.pick(shape[1], 6), net.pick(1, 3)
        weights = net.weights(filters, shape[1], *[size] * (rank - 2))
        return net.Conv(x, weights, net.noise(filters), auto_pad="SAME_UPPER"), [
            shape[0],
            filters,
            *shape[2:],
        ]
    if kind == "matmul" and rank > 1:
        return net.MatMul(x, net.weights(5, shape[-1]).T.copy()), [*shape[:-1], 5]
    if kind == "softmax":
        return net.Softmax(x, axis=axis), shape
    return net.pick(net.Relu, net.Tanh, net.Neg, net.Sigmoid)(x), shape


@pytest.mark.parametrize("seed", range(300))
def test_random_graph(seed, tmp_path):
    net = Net(seed)
    shape = [net.pick(1, 2), net.pick(1, 4, 6), net.pick(1, 3, 8), net.pick(1, 6, 17)]
    values = [(net.input(*shape), shape)]
    for _ in range(net.between(2, 16)):
        values.append(random_step(net, *net.pick(*values[-2:], values[-1]), values))
    outputs = dict.fromkeys([values[-1][0], net.pick(*values[1:])[0]])
    check(net.save(tmp_path, *outputs), net.feed, tolerance=1e-4)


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
        "Convolution+Add+Add",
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
        *["MatMul+Add"] * 3,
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
    for _ in range(30):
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
