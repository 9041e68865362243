"""Each kernel on seeded, ragged shapes; `check` says against what."""

import numpy as np
import pytest
from support import Net, check


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def ragged(net):
    return net.pick(1, 2, 3, 7, 8, 16, 17, 24, 33, 48, 65, 80, 130)


def with_epilogue(net, y):
    """Ends that the kernels finish in registers, ends that they leave to the program, and none."""
    return net.pick(
        lambda: [y],
        lambda: [net.Relu(y)],
        lambda: [net.Mul(y, net.Sigmoid(y))],
        lambda: [y, net.Clip(net.Add(y, 0.5), -0.25, 1.0)],
        lambda: [net.Add(net.Tanh(y), net.Abs(y))],
    )()


def window(net, rank, largest=5):
    kernel = net.between(1, largest, rank)
    return {
        "kernel_shape": kernel,
        "strides": net.between(1, 3, rank),
        "dilations": net.pick([1] * rank, net.between(1, 2, rank)),
        "pads": [net.between(0, k - 1) for k in kernel * 2],
    }


def spatial(net, rank):
    return net.between(9, {1: 150, 2: 24, 3: 11}[rank], rank)


@seeds(60)
def test_convolution(seed, tmp_path):
    net = Net(seed)
    rank, groups = net.pick(1, 2, 2, 3), net.pick(1, 1, 2, 5)
    channels, filters = net.pick(1, 3, 8, 19, 70), ragged(net)
    attributes = window(net, rank, 3 if rank == 3 else 5)
    x = net.input(net.pick(1, 2), groups * channels, *spatial(net, rank))
    weights = net.weights(groups * filters, channels, *attributes["kernel_shape"])
    weights = net.pick(weights, weights, net.input(value=weights))
    y = net.Conv(
        x, weights, net.pick(None, net.noise(groups * filters)), group=groups, **attributes
    )
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(30)
def test_winograd(seed, tmp_path, cli):
    net = Net(seed)
    channels, filters = net.between(24, 90, 2)
    size, pads = net.pick(net.between(8, 10, 2), net.between(12, 37, 2)), net.between(0, 2, 4)
    batch = net.pick(1, 3)
    x = net.input(batch, channels, *size)
    y = net.Conv(x, net.weights(filters, channels, 3, 3), net.noise(filters), pads=pads)
    output = [size[i] + pads[i] + pads[i + 2] - 2 for i in range(2)]
    y = net.Add(y, net.Conv(net.input(batch, 2, *output), net.weights(filters, 2, 1, 1)))
    y = net.Conv(net.Relu(y), net.weights(filters, filters, 3, 3), pads=[1] * 4)
    path = net.save(tmp_path, *with_epilogue(net, y))
    assert "winograd" in cli("inspect", path).stdout
    check(path, net.feed)


@seeds(50)
def test_depthwise(seed, tmp_path):
    net = Net(seed)
    rank, channels = net.pick(1, 2, 2, 2, 3), ragged(net)
    attributes = window(net, rank)
    if seed % 2:
        kernel, stride = net.pick(3, 5, 7), net.pick(1, 2)
        attributes = {"kernel_shape": [kernel] * rank, "strides": [stride] * rank}
        attributes["auto_pad"] = net.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    x = net.input(net.pick(1, 2), channels, *spatial(net, rank))
    weights = net.weights(channels, 1, *attributes["kernel_shape"])
    y = net.Conv(x, weights, net.noise(channels), group=channels, **attributes)
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(40)
def test_transposed_convolution(seed, tmp_path):
    net = Net(seed)
    rank, groups = net.pick(1, 2, 2, 3), net.pick(1, 1, 3)
    channels, filters = net.pick(1, 5, 18), net.pick(1, 4, 19)
    attributes = window(net, rank, 4)
    attributes["output_padding"] = [net.between(0, s - 1) for s in attributes["strides"]]
    x = net.input(net.pick(1, 2), groups * channels, *net.between(5, 9, rank))
    weights = net.weights(groups * channels, filters, *attributes["kernel_shape"])
    y = net.ConvTranspose(x, weights, net.noise(groups * filters), group=groups, **attributes)
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(40)
def test_pool(seed, tmp_path):
    net = Net(seed)
    rank = net.pick(1, 2, 2, 3)
    attributes = window(net, rank) | {"ceil_mode": net.pick(0, 1)}
    x = net.input(net.pick(1, 2), ragged(net), *spatial(net, rank))
    if seed % 2:
        y = net.MaxPool(x, **attributes)
    else:
        y = net.AveragePool(x, count_include_pad=net.pick(0, 1), **attributes)
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(50)
def test_matmul(seed, tmp_path):
    net = Net(seed)
    rows, depth, columns = net.pick(ragged(net), 300), net.pick(ragged(net), 1100), ragged(net)
    left, right = net.pick(([], []), ([3], []), ([2, 3], [2, 3]), ([2, 1], [3]), ([], [2]))
    a = net.input(*left, rows, depth)
    b = net.noise(*right, depth, columns) / np.float32(np.sqrt(depth))
    order = [*range(len(right)), len(right) + 1, len(right)]
    b = net.pick(
        lambda: b,
        lambda: net.input(value=b),
        lambda: net.Transpose(net.input(value=b.transpose(order).copy()), perm=order),
    )()
    y = net.Add(net.MatMul(a, b), net.noise(*net.pick([columns], [rows, 1], [rows, columns])))
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(30)
def test_attention(seed, tmp_path, steps):
    net = Net(seed)
    batch, heads, queries, keys = net.pick(1, 2), net.pick(1, 3), ragged(net), ragged(net)
    depth, width = net.pick(4, 32, 70), net.pick(5, 64, 70)
    q = net.Transpose(net.input(batch, queries, heads, depth), perm=[0, 2, 1, 3])
    k = net.Transpose(net.input(batch, keys, heads, depth), perm=[0, 2, 3, 1])
    v = net.Transpose(net.input(batch, keys, heads, width), perm=[0, 2, 1, 3])
    scores = net.pick(net.Div, net.Mul)(net.MatMul(q, k), 0.9)
    if shape := net.pick(None, [batch, 1, 1, keys], [queries, keys], [heads, queries, 1]):
        scores = net.Add(
            scores, net.input(value=np.where(net.noise(*shape) < 1, 0, np.float32(-np.inf)))
        )
    weights = net.Softmax(scores)
    weights = (
        net.pick(weights, net.Where(net.IsNaN(weights), 0.0, weights)) if seed % 2 else weights
    )
    path = net.save(tmp_path, net.Transpose(net.MatMul(weights, v), perm=[0, 2, 1, 3]))
    assert "Attention" in steps(path)
    check(path, net.feed)


@seeds(50)
def test_reduction(seed, tmp_path):
    net = Net(seed)
    shape = [net.pick(1, 2, 5), ragged(net), net.pick(1, 3, 20), net.pick(ragged(net), 600)]
    axes = net.random.permutation(4)[: net.between(1, 3)]
    x = net.Transpose(net.input(*shape), perm=net.random.permutation(4).tolist())
    reduce = net.pick(net.ReduceSum, net.ReduceMean, net.ReduceMax, net.ReduceMin, net.ReduceL2)
    y = reduce(net.Add(x, 0.25), axes, keepdims=net.pick(0, 1))
    check(net.save(tmp_path, y, net.Sqrt(net.Abs(y))), net.feed, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(5_000_001,), (3, 4099), (2, 7001, 3), (2049, 300)])
def test_long_sums_stay_accurate(shape, tmp_path):
    net = Net()
    values = net.noise(*shape) + 100
    axis = int(np.argmax(shape))
    y = net.ReduceMean(net.input(value=values), [axis])
    expected = values.mean(axis, np.float64, keepdims=True).astype(np.float32)
    check(net.save(tmp_path, y), net.feed, [expected], tolerance=1e-6)


@seeds(24)
def test_chained_layers(seed, tmp_path, cli):
    """Layers whose activations are large enough to be passed band by band."""
    net = Net(seed)
    channels, wide = net.pick(3, 8), net.pick(40, 75)
    x = net.input(net.pick(1, 1, 3), channels, *net.between(76, 110, 2))
    if seed % 3 == 0:
        x = net.Mul(net.Conv(x, net.weights(wide, channels, 1, 1)), net.noise(1, 1, 1))
        x, channels = net.Mul(x, net.Sigmoid(net.GlobalAveragePool(x))), wide
    y = net.HardSwish(net.Conv(x, net.weights(wide, channels, 3, 1), pads=net.between(0, 3, 4)))
    for kind in net.between(0, 2, net.between(1, 2)):
        shape = window(net, 2)
        if kind == 0:
            y = net.Conv(y, net.weights(wide, 1, *shape["kernel_shape"]), group=wide, **shape)
        elif kind == 1:
            y = net.Conv(y, net.weights(wide, wide, 1, 2), strides=[2, 3], pads=[4, 0, 5, 1])
        else:
            y = net.AveragePool(y, ceil_mode=1, **shape)
    path = net.save(tmp_path, *with_epilogue(net, net.Conv(y, net.weights(5, wide, 1, 1))))
    assert "convolution+" in cli("inspect", path, "--threads=1").stdout
    check(path, net.feed)


@seeds(30)
def test_softmax_and_norms(seed, tmp_path):
    net = Net(seed)
    channels, width = 2 * ragged(net), net.pick(ragged(net), 500) + 2
    x = net.input(2, channels, 3, width)
    gain, bias = net.noise(channels), net.noise(channels)
    outputs = [
        net.Softmax(x, axis=net.between(-4, 3)),
        net.LogSoftmax(x, axis=net.between(1, 3)),
        net.LayerNormalization(x, net.noise(width), net.noise(width)),
        net.LayerNormalization(x, net.noise(3, width), axis=2),
        net.InstanceNormalization(x, gain, bias),
        net.GroupNormalization(x, gain, bias, num_groups=2),
        net.BatchNormalization(x, gain, bias, net.noise(channels), np.abs(gain) + 1),
        net.LRN(x, size=3, alpha=0.5),
    ]
    check(net.save(tmp_path, *outputs), net.feed)


@seeds(40)
def test_resize(seed, tmp_path):
    net = Net(seed)
    channels = ragged(net)
    x = net.input(net.pick(1, 2), channels, *net.between(4, 13, 2))
    if seed % 2:
        x = net.Conv(x, net.weights(channels, channels, 1, 1))
    mode = net.pick("nearest", "linear", "cubic")
    mapping = net.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    scales = [net.pick(0.5, 1.0, 2.0, 2.5, 4.0) for _ in range(2)]
    y = net.Resize(
        x,
        None,
        [1.0, 1.0, *scales],
        mode=mode,
        coordinate_transformation_mode=mapping,
        nearest_mode=net.pick("floor", "round_prefer_floor", "round_prefer_ceil", "ceil"),
    )
    check(net.save(tmp_path, *with_epilogue(net, y)), net.feed)


@seeds(30)
def test_transpose_pad_and_concat(seed, tmp_path):
    net = Net(seed)
    shape = [net.pick(1, 3), ragged(net), net.pick(2, 5), net.pick(ragged(net), 300)]
    x = net.Transpose(net.input(*shape), perm=net.random.permutation(4).tolist())
    outputs = [
        x,
        net.Concat(x, net.Neg(x), x, axis=net.between(0, 3)),
        net.Pad(x, net.between(0, 2, 8), 1.5),
        net.Pad(x, net.between(0, 2, 8), mode="edge"),
        net.Slice(x, [-1, 0], [-1000, 1000], [1, 3], [-2, 3]),
    ]
    check(net.save(tmp_path, *outputs), net.feed, tolerance=0)


SPECIAL = np.float32(
    [0, -0.0, 1, -1, 0.5, -2.5, 3.5, 20, -20, 1e-20, 1e20, np.inf, -np.inf, np.nan]
)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Abs", np.abs),
        ("Ceil", np.ceil),
        ("Exp", np.exp),
        ("Floor", np.floor),
        ("Log", np.log),
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Round", np.rint),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Sign", np.sign),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Sqrt", np.sqrt),
        ("Tanh", np.tanh),
    ],
)
def test_special_values(op, function, tmp_path):
    net = Net()
    outputs = [getattr(net, op)(net.input(value=[x])) for x in SPECIAL]
    with np.errstate(all="ignore"):
        expected = list(function(SPECIAL.astype(np.float64)).astype(np.float32)[:, None])
    check(net.save(tmp_path, *outputs), net.feed, expected, tolerance=4e-7)


def test_nan_survives_maxima(tmp_path):
    net = Net()
    values = net.noise(1, 37, 4, 4)
    values[0, ::5, 1, 2] = np.nan
    x = net.input(value=values)
    outputs = net.MaxPool(x, kernel_shape=[4, 4]), net.ReduceMax(x, [1]), net.Max(0.0, x)
    expected = (
        values.max((2, 3), keepdims=True),
        values.max(1, keepdims=True),
        np.maximum(values, 0),
    )
    check(net.save(tmp_path, *outputs), net.feed, expected, tolerance=0)
