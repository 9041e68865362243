"""Seeded random graphs. `--graphs N` sets how many are run with and without optimising."""

import math

import bitmill
import numpy as np
import onnx
import pytest
from support import Net, assert_close, check

MOST_ELEMENTS = 20_000


class Grower:
    """Each public method adds a few nodes after `x`, and gives the result and its shape; or None if
    it does not suit the shape."""

    def __init__(self, seed):
        self.net = net = Net(seed)
        shape = [net.pick(1, 2), net.pick(1, 4, 6), net.pick(1, 3, 8), net.pick(1, 6, 17)]
        self.values = [(net.input(*shape), shape)]
        kinds = [name for name in vars(Grower) if not name.startswith("_")]
        kinds += ["binary", "binary", "transpose", "reshape", "convolution", "constant"]
        for _ in range(net.between(2, 24)):
            self.x, self.shape = net.pick(*self.values[-3:], *self.values[-1:] * 3)
            self.rank = len(self.shape)
            self.axis = net.between(0, self.rank - 1)
            grown = getattr(self, net.pick(*kinds))(net, self.x, self.shape)
            if grown and math.prod(grown[1]) <= MOST_ELEMENTS:
                self.values.append(grown)
        self.values.append((net.Neg(self.values[-1][0]), None))
        self.outputs = dict.fromkeys([self.values[-1][0], net.pick(*self.values[1:])[0]])

    def _resized(self, extent):
        return [*self.shape[: self.axis], extent, *self.shape[self.axis + 1 :]]

    def _fitting(self):
        """An earlier value that broadcasts to this one."""
        return self.net.pick(
            *[
                y
                for y, other in self.values
                if len(other) <= self.rank
                and all(a in (1, b) for a, b in zip(other[::-1], self.shape[::-1], strict=False))
            ]
        )

    def unary(self, net, x, shape):
        return net.pick(net.Relu, net.Tanh, net.Neg, net.Sigmoid, net.Abs, net.HardSwish)(x), shape

    def binary(self, net, x, shape):
        operands = net.pick((x, y := self._fitting()), (y, x))
        if net.pick(0, 0, 1):
            return net.Mul(net.Tanh(operands[0]), operands[1]), shape
        return net.pick(net.Add, net.Sub, net.Max, net.Min)(*operands), shape

    def constant(self, net, x, shape):
        values = net.noise(*[net.pick(1, extent) for extent in shape[self.axis :]])
        values = net.pick(values, values, np.ones_like(values), net.noise(1)[0])
        return net.pick(net.Add, net.Mul, net.Sub, net.Max, net.Min)(x, values), shape

    def choice(self, net, x, shape):
        """Continuous, so that rounding cannot change much."""
        y = self._fitting()
        condition = net.pick(net.Less, net.GreaterOrEqual)(x, y)
        return net.Where(net.pick(condition, net.Not(condition)), x, y), shape

    def conversion(self, net, x, shape):
        return net.Cast(net.Cast(x, to=onnx.TensorProto.DOUBLE), to=onnx.TensorProto.FLOAT), shape

    def transpose(self, net, x, shape):
        order = net.random.permutation(self.rank).tolist()
        return net.Transpose(x, perm=order), [shape[i] for i in order]

    def reshape(self, net, x, shape):
        axis = self.axis
        part = net.pick(*[d for d in range(1, 9) if shape[axis] % d == 0])
        split = [*shape[:axis], shape[axis] // part, part, *shape[axis + 1 :]]
        merged = [*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
        shape = net.pick(split, merged) if self.rank < 5 else merged
        return net.Reshape(x, shape), shape

    def expand(self, net, x, shape):
        wider = [net.pick(1, 3) if extent == 1 else extent for extent in shape]
        return net.Expand(x, wider), wider

    def reduce(self, net, x, shape):
        axes = list(range(self.axis, min(self.axis + net.pick(1, 1, 2), self.rank)))
        reduced = [1 if i in axes else extent for i, extent in enumerate(shape)]
        return net.pick(net.ReduceMean, net.ReduceMax)(x, axes), reduced

    def slice(self, net, x, shape):
        start, end, step = net.pick((0, 99999, 2), (-1, -99999, -2))
        return net.Slice(x, [start], [end], [self.axis], [step]), self._resized(
            (shape[self.axis] + 1) // 2
        )

    def gather(self, net, x, shape):
        indices = net.between(-shape[self.axis], shape[self.axis] - 1, net.pick(1, 4))
        return net.Gather(x, indices, axis=self.axis), self._resized(len(indices))

    def pad(self, net, x, shape):
        y = net.Pad(
            x,
            [1, 2],
            net.pick(0.0, 0.0, 1.0),
            [self.axis],
            mode=net.pick("constant", "constant", "edge"),
        )
        return y, self._resized(shape[self.axis] + 3)

    def concat(self, net, x, shape):
        y = net.pick(*[y for y, other in self.values if other == shape])
        return net.Concat(x, y, axis=self.axis), self._resized(2 * shape[self.axis])

    def convolution(self, net, x, shape):
        if self.rank not in (3, 4):
            return None
        filters, groups = net.pick((shape[1], 1), (shape[1], shape[1]), (6, 1), (2, 1))
        weights = net.weights(filters, shape[1] // groups, *[net.pick(1, 3)] * (self.rank - 2))
        y = net.Conv(x, weights, net.noise(filters), auto_pad="SAME_UPPER", group=groups)
        return y, [shape[0], filters, *shape[2:]]

    def pool(self, net, x, shape):
        if self.rank not in (3, 4) or min(shape[2:]) < 2:
            return None
        pad, axes = net.pick(0, 1), self.rank - 2
        settings = {"kernel_shape": [2] * axes, "pads": [pad] * axes + [0] * axes}
        y = (
            net.MaxPool(x, **settings)
            if net.pick(0, 1)
            else net.AveragePool(x, count_include_pad=net.pick(0, 1), **settings)
        )
        return y, [*shape[:2], *[extent - 1 + pad for extent in shape[2:]]]

    def product(self, net, x, shape):
        return net.MatMul(x, net.weights(5, shape[-1]).T.copy()), [*shape[:-1], 5]

    def softmax(self, net, x, shape):
        return net.Softmax(x, axis=self.axis), shape

    def norm(self, net, x, shape):
        axes = list(range(self.axis, self.rank))
        centred = net.pick(x, net.Sub(x, net.ReduceMean(x, axes)))
        size = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes), 0.5))
        return net.Div(centred, size), shape

    def gate(self, net, x, shape):
        if self.rank < 3:
            return None
        return net.Mul(x, net.Sigmoid(net.GlobalAveragePool(x))), shape


def grow(seed, folder):
    grower = Grower(seed)
    return grower.net.save(folder, *grower.outputs), grower.net.feed


@pytest.mark.parametrize("seed", range(200))
def test_against_onnxruntime(seed, tmp_path):
    check(*grow(seed, tmp_path), scale=1)


def test_optimising_changes_no_answer(tmp_path, pytestconfig):
    for seed in range(pytestconfig.getoption("graphs")):
        path, feed = grow(1000 + seed, tmp_path)
        expected = bitmill.load(path, optimize=False).run(feed).values()
        try:
            assert_close(bitmill.load(path, threads=1 + seed % 2).run(feed), expected, scale=1)
        except AssertionError as error:
            raise AssertionError(f"seed {1000 + seed}") from error


@pytest.mark.parametrize("seed", range(40))
def test_traced_and_requested_tensors_are_the_file_s_own(seed, tmp_path):
    path, feed = grow(seed, tmp_path)
    model = bitmill.load(path)
    plain = bitmill.load(path, optimize=False).trace(feed)
    traced = model.trace(feed)
    assert_close(traced, [plain[name] for name in traced], scale=1)
    for name, output in model.run(feed).items():
        np.testing.assert_array_equal(traced[name], output)
    names = list(plain)[::3]
    assert_close(model.run(feed, names), [plain[name] for name in names], scale=1)
