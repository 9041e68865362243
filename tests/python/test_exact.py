"""quantize(to="exact"): close to the float model, with integers alone inside."""

import json

import bitmill
import numpy as np
import pytest
from support import Net, check_exactly


def layer(net, x, channels=16):
    return net.Conv(x, net.weights(16, channels, 3, 3), net.noise(16), pads=[1] * 4)


def tokens(net, x):
    return net.Transpose(net.Reshape(x, [0, 16, -1]), perm=[0, 2, 1])


def attention(net, x, masked=False):
    x = tokens(net, x)
    q, k, v = (net.MatMul(x, net.weights(16, 16)) for _ in "qkv")
    scores = net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), 0.125)
    if masked:
        scores = net.Add(scores, np.triu(np.full((64, 64), -np.inf, np.float32), 1))
    return net.Add(x, net.MatMul(net.Softmax(scores), v))


def gate(net, x):
    return net.Sigmoid(net.Conv(net.GlobalAveragePool(x), net.weights(16, 16, 1, 1)))


FORMS = {
    **{op: lambda n, x, op=op: layer(n, getattr(n, op)(x)) for op in
       ["Relu", "Gelu", "HardSwish", "HardSigmoid", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Abs",
        "Mish"]},
    "relu6": lambda n, x: layer(n, n.Clip(n.Mul(x, 4.0), 0.0, 6.0)),
    "swish": lambda n, x: layer(n, n.Mul(x, n.Sigmoid(x))),
    "residual": lambda n, x: n.Relu(n.Add(layer(n, y := n.Relu(x)), y)),
    "difference": lambda n, x: n.Max(n.Sub(1.5, layer(n, x)), x),
    "batch norm": lambda n, x: n.BatchNormalization(n.Relu(x), *n.noise(3, 16),
                                                    abs(n.noise(16)) + 1),
    "squeeze-excite": lambda n, x: layer(n, n.Mul(x, gate(n, x))),
    "max pool": lambda n, x: layer(n, n.MaxPool(n.Relu(x), kernel_shape=[3, 3], pads=[1] * 4)),
    "average pool": lambda n, x: n.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "concatenation": lambda n, x: layer(n, n.Concat(n.Relu(x), layer(n, x), axis=1), 32),
    "resize": lambda n, x: layer(n, n.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="linear")),
    "pad and slice": lambda n, x: n.Pad(n.Slice(x, [3], [9], [1]), [0, 1, 0, 2] * 2, 0.5),
    "transposed": lambda n, x: n.ConvTranspose(x, n.weights(16, 4, 2, 2), strides=[2, 2]),
    "softmax": lambda n, x: n.Softmax(x, axis=1),
    "layer norm": lambda n, x: n.LayerNormalization(tokens(n, x), n.noise(16), n.noise(16)),
    "instance norm": lambda n, x: n.InstanceNormalization(x, n.noise(16), n.noise(16)),
    "unit length": lambda n, x: n.Div(x, n.Sqrt(n.ReduceSum(n.Mul(x, x), [1]))),
    "choice": lambda n, x: n.Where(n.Less(x, 0.0), n.Mul(x, 0.5), x),
    "attention": attention,
    "causal attention": lambda n, x: attention(n, x, masked=True),
}  # fmt: skip


def make_exact(folder, build, **options):
    net = Net()
    path = net.save(
        folder, build(net, layer(net, net.input(1, 3, 8, 8, declared=["n", 3, 8, 8]), 3))
    )
    model = bitmill.quantize(
        path, [{"x0": net.noise(4, 3, 8, 8)} for _ in range(8)], "exact", **options
    )
    model.save(folder / "exact.bml")
    return net, path, folder / "exact.bml"


@pytest.mark.parametrize("form", FORMS)
def test_integer_forms_follow_the_float_ones(form, tmp_path, cli):
    net, path, exact = make_exact(tmp_path, FORMS[form])
    feed = {"x0": net.noise(3, 3, 8, 8)}
    (got,), (wanted,) = check_exactly(exact, feed), bitmill.load(path).run(feed).values()
    assert np.linalg.norm(got - wanted) < 0.04 * np.linalg.norm(wanted)
    check_exactly(exact, {"x0": feed["x0"] * 1e9})

    steps = json.loads(cli("inspect", exact, "--json").stdout)["steps"]
    while steps[-1]["kernel"] == "copy":
        steps.pop()
    assert "f32" not in {step["precision"] for step in steps[1:-1]}


def test_what_cannot_be_exact_is_refused(tmp_path):
    with pytest.raises(bitmill.Error, match=r"node 'cumsum1' \(CumSum\): .* has no integer form"):
        make_exact(tmp_path, lambda net, x: net.CumSum(x, 1))
    with pytest.raises(bitmill.Error, match="shapes that depend on values"):
        make_exact(tmp_path, lambda net, x: net.NonZero(x))
    with pytest.raises(bitmill.Error, match=r"the budget of 1e-05 cannot be met"):
        make_exact(tmp_path, FORMS["Relu"], budget=1e-5)


def test_the_command_makes_an_exact_model(root, tmp_path, cli):
    picture, saved = root / "demo" / "digit.png", tmp_path / "digits.bml"
    cli("quantize", root / "demo" / "digits.onnx", picture, "--to=exact", "-o", saved)
    assert cli("run", saved, picture, "--top=1").stdout.splitlines()[1].split()[0] == "7"


def test_a_real_classifier_loses_under_a_point(corpus):
    data = np.load(corpus / "data" / "cifar10-test-1000.npz")
    x = np.float32(data["images"].transpose(0, 3, 1, 2))
    plain = bitmill.load(path := corpus / "onnx" / "resnet8-cifar10-float.onnx")
    name = plain.inputs[0].name
    exact = bitmill.quantize(path, [{name: x[[i]]} for i in range(100)], "exact")
    right = [
        sum(
            next(iter(m.run({name: x[[i]]}).values())).argmax() == data["labels"][i]
            for i in range(100, 1000)
        )
        for m in (plain, exact)
    ]
    assert right[1] >= right[0] - 9
