"""The cost of models in other formats than CVM, limits on it, and digests."""

import hashlib
import json

import bitmill
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Net, saved_and_loaded
from tflite_support import save_operator, schema

SIZE = 2 * 3 * 8 * 8


@pytest.mark.parametrize(
    ("build", "weight", "deployed", "size"),
    [
        (lambda n, x: n.Conv(x, n.noise(5, 3, 3, 3)), 81, 81, 2 * 5 * 36),
        (lambda n, x: n.Conv(x, n.noise(6, 1, 3, 3), n.noise(6), group=3), 28, 28, 2 * 6 * 36),
        (lambda n, x: n.MatMul(x, n.noise(8, 4)), 24, 24, SIZE // 2),
        (lambda n, x: n.Gemm(n.Flatten(x), n.noise(4, 192), n.noise(4), transB=1), 579, 577, 8),
        (lambda n, x: n.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), 4, 4, SIZE // 4),
        (lambda n, x: n.ReduceSum(x, [2, 3]), 64, 64, 6),
        (lambda n, x: n.ReduceMax(x, [2, 3]), 1, 1, 6),
        (lambda n, x: n.Relu(x), 1, 1, SIZE),
        (lambda n, x: n.Reshape(x, [-1]), 1, 1, SIZE),
        (lambda n, x: n.Concat(x, x, axis=1), 1, 1, 2 * SIZE),
        (lambda n, x: n.Clip(x, 0.0, 6.0), 2, 1, SIZE),
        (lambda n, x: n.Transpose(x), 5, 1, SIZE),
        (lambda n, x: n.Gather(x, [0, 0, 1]), 10, 1, 3 * SIZE // 2),
        (lambda n, x: n.GlobalAveragePool(x), 64, 64, 6),
        (lambda n, x: n.Einsum(x, x, equation="abij,abjk->abik"), 24, 24, SIZE),
        (lambda n, x: n.NonZero(x), 1, 1, 4 * SIZE),
    ],
)
def test_a_node_costs_its_weight_times_its_size(build, weight, deployed, size, tmp_path):
    net = Net()
    cost = bitmill.load(net.save(tmp_path, build(net, net.input(2, 3, 8, 8)))).cost()
    (node,) = (node for node in cost.nodes if node.name == net.nodes[-1].name)
    assert (node.iops, node.cvm_ops) == (weight * size, (deployed + 5) * size)
    variables = SIZE + sum(int(np.prod(constant.dims)) for constant in net.constants)
    assert sum(node.iops for node in cost.nodes if node.op == "variable") == variables
    assert cost.iops == sum(node.iops for node in cost.nodes)


def test_a_layer_costs_the_same_from_tflite(tmp_path):
    x, weights, bias = Net().noise(2, 8, 8, 3), Net().noise(5, 3, 3, 3), Net().noise(5)
    options = schema.Conv2DOptionsT(padding=1, strideW=1, strideH=1)
    cost = bitmill.load(save_operator(tmp_path, "CONV_2D", options, x, weights, bias)).cost()
    assert cost.iops == SIZE + weights.size + 5 + 82 * 2 * 5 * 36


def test_neither_rules_nor_saving_change_it(root, cli):
    path = root / "demo" / "digits.onnx"
    model = bitmill.load(path)
    assert (
        model.cost() == bitmill.load(path, optimize=False).cost() == saved_and_loaded(model).cost()
    )
    batch = model.cost({"image": (4, 1, 8, 8)})
    shown = json.loads(cli("inspect", path, "--json", "--shape=4x1x8x8").stdout)["cost"]
    assert (shown["iops"], shown["cvm_ops"]) == (batch.iops, batch.cvm_ops)
    assert [node["iops"] for node in shown["nodes"]] == [node.iops for node in batch.nodes]
    with pytest.raises(bitmill.Error, match="there is no input 'x'"):
        model.cost({"x": [1]})


def body(*nodes, inputs=(), outputs):
    def declare(names):
        types = {"i": TensorProto.INT64, "go": TensorProto.BOOL}
        return [helper.make_tensor_value_info(n, types.get(n, 1), None) for n in names]

    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs))


def loop(net, limit):
    square = helper.make_node("MatMul", ["x", "x"], ["y"])
    graph = body(square, inputs=["i", "go", "x"], outputs=["go", "y"])
    return net.Loop(limit, True, net.input(4, 4), body=graph)


def test_a_loop_costs_its_bound_times_its_body(tmp_path):
    net = Net()
    assert (
        bitmill.load(net.save(tmp_path, loop(net, 10))).cost().nodes[-1].iops == 16 + 10 * 12 * 16
    )
    for has_limit in (False, True):
        net = Net()
        path = net.save(tmp_path, loop(net, net.input(value=np.int64(3)) if has_limit else None))
        cost = bitmill.load(path).cost()
        assert cost.iops is None
        assert "(Loop): it has no fixed bound" in cost.unbounded_because
        with pytest.raises(bitmill.Error, match="no finite cost"):
            bitmill.load(path, max_cost=1e18)


def test_a_branch_costs_its_dearer_side(tmp_path):
    net = Net()
    x = net.input(4, 4)
    cheap, dear = (
        body(helper.make_node(op, [x, x], [op]), outputs=[op]) for op in ("Add", "MatMul")
    )
    y = net.If(net.input(value=True), then_branch=cheap, else_branch=dear)
    assert bitmill.load(net.save(tmp_path, y)).cost().nodes[-1].iops == 16 + 12 * 16


def test_limits_hold_for_each_run(root, cli):
    path, one = root / "demo" / "digits.onnx", np.zeros((1, 1, 8, 8), np.float32)
    iops = bitmill.load(path).cost().iops
    model = bitmill.load(path, max_cost=iops)
    model.run({"image": one})
    with pytest.raises(bitmill.Error, match=rf"over the limit of {iops}; the dearest is node '"):
        model.run({"image": one.repeat(2, 0)})
    assert f"costs {iops} iops" in cli("bench", path, f"--max-cost={iops - 1}", status=1).stderr
    assert (
        "over the memory limit of 2048" in cli("bench", path, "--max-memory=2KiB", status=1).stderr
    )

    model = bitmill.load(path, threads=1, max_memory=1e6)
    model.run({"image": one})
    with pytest.raises(bitmill.Error, match="over the memory limit"):
        model.run({"image": one.repeat(1000, 0)})


def test_a_small_file_with_vast_constants_is_refused_before_they_are_made(tmp_path):
    net = Net()
    vast = net.ConstantOfShape([200_000, 200_000])
    path = net.save(tmp_path, net.Add(net.input(1), net.ReduceSum(net.MatMul(vast, vast))))
    with pytest.raises(bitmill.Error, match=r"the dearest is node 'matmul1'"):
        bitmill.load(path, max_cost=1e12)
    with pytest.raises(bitmill.Error, match="over the memory limit"):
        bitmill.load(path, max_memory=1e9)


def test_a_digest_can_be_checked_by_hand(tmp_path, cli):
    net = Net()
    y = net.Sqrt(net.Mul(net.input(value=np.float32([[4], [-1]])), np.ones(300, np.float32)))
    path = tmp_path / "m.onnx"
    onnx.save(net.model(y), path, save_as_external_data=True, location="m.data")
    np.save(tmp_path / "x.npy", net.feed["x0"])
    lines = cli("run", path, tmp_path / "x.npy", "--digest").stdout.splitlines()
    contents = [
        path.read_bytes() + (tmp_path / "m.data").read_bytes(),
        net.feed["x0"].tobytes(),
        np.float32([2] * 300).tobytes() + b"\xff" * 1200,
    ]
    assert [line.split()[1] for line in lines[:3]] == [
        hashlib.sha256(x).hexdigest() for x in contents
    ]
    assert lines[3].split()[:3] == ["cost", str(302 + 2 * 600), "iops,"]
