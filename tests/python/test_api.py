"""The Python package, as a program uses it."""

import os
from concurrent.futures import ThreadPoolExecutor

import bitmill
import numpy as np
import onnx
import pytest
from support import Net, assert_close, bits, check, run_onnxruntime


@pytest.fixture
def dense(tmp_path):
    """The path of a model of one large layer, from x0 [?, 300] to [?, 200]."""
    net = Net()
    x = net.input(1, 300, declared=["batch", 300])
    return net.save(tmp_path, net.Relu(net.MatMul(x, net.noise(300, 200))))


def rows(count):
    return {"x0": Net(count).noise(count, 300)}


def test_inputs_and_outputs_are_described_in_order(tmp_path):
    net = Net()
    ids = net.input(value=np.zeros((2, 3), np.int32), declared=["batch", 3])
    outputs = net.Shape(ids), net.Cast(ids, to=onnx.TensorProto.FLOAT16), net.Equal(ids, ids)
    model = bitmill.load(net.save(tmp_path, *outputs))
    assert model.inputs == [bitmill.TensorInfo(ids, (None, 3), np.dtype(np.int32))]
    assert [info.dtype for info in model.outputs] == [np.int64, np.float16, np.bool_]
    assert tuple(model.run(net.feed)) == tuple(info.name for info in model.outputs) == outputs


def test_fixed_input_shapes_fix_the_output_shapes(tmp_path):
    net = Net()
    model = bitmill.load(net.save(tmp_path, net.Transpose(net.input(2, 5))))
    assert model.outputs[0].shape == (5, 2)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        lambda x: list(x),
        unaligned,
    ],
)
def test_any_layout_of_an_array_works(disguise, dense):
    model = bitmill.load(dense)
    x = rows(5)["x0"]
    assert bits(model.run({"x0": disguise(x)})) == bits(model.run({"x0": x}))


def test_results_are_the_callers_own(dense):
    model = bitmill.load(dense)
    (first,) = model.run(rows(2)).values()
    kept = first.copy()
    model.run({"x0": -rows(2)["x0"]})
    del model
    np.testing.assert_array_equal(first, kept)
    assert first.flags.writeable


def test_threads_share_a_model_whose_plans_come_and_go(dense):
    model = bitmill.load(dense, threads=2, max_plans=3)
    feeds = [rows(count) for count in range(40)] * 5
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.run, feeds))
    assert [bits(result) for result in results] == [bits(model.run(feed)) for feed in feeds]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_model_runs_after_a_fork(dense):
    model = bitmill.load(dense, threads=2)
    before = bits(model.run(rows(300)))
    if (child := os.fork()) == 0:
        os._exit(bits(model.run(rows(300))) != before)
    assert os.waitpid(child, 0)[1] == 0


def test_a_loaded_model_outlives_its_file(dense):
    expected = run_onnxruntime(dense, rows(3))
    model = bitmill.load(dense)
    dense.write_bytes(b"")
    assert_close(model.run(rows(3)), expected)


@pytest.fixture
def external(tmp_path):
    """An embedding table and a layer, with their weights in a second file."""
    net = Net()
    ids = net.input(value=[[3, 8191, -1, 0]])
    model = net.model(net.MatMul(net.Gather(net.noise(8192, 256), ids), net.noise(256, 80)))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    return tmp_path / "m.onnx", net.feed


def test_external_data(external, cli):
    path, feed = external
    check(path, feed)
    assert "lookup" in cli("inspect", path).stdout


def test_external_data_that_changes_is_an_error_not_a_wrong_answer(external):
    path, feed = external
    model = bitmill.load(path)
    path.with_suffix(".data").write_bytes(bytes(9_000_000))
    with pytest.raises(bitmill.Error, match=r"m\.data has changed since it was loaded"):
        model.run(feed)


def test_a_cache_of_symbolic_links_loads(external, tmp_path):
    path, feed = external
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ("m.onnx", "m.data"):
        (snapshot / name).symlink_to(tmp_path / name)
    assert bits(bitmill.load(snapshot / "m.onnx").run(feed)) == bits(bitmill.load(path).run(feed))


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_must_lie_beside_the_model(way, external, tmp_path):
    model = onnx.load(external[0], load_external_data=False)
    inner = tmp_path / "inner"
    inner.mkdir()
    (inner / "link").symlink_to(tmp_path / "m.data")
    location = {"parent": "../m.data", "absolute": str(tmp_path / "m.data"), "link": "link"}[way]
    model.graph.initializer[0].external_data[0].value = location
    (inner / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(bitmill.Error, match="outside the model's folder"):
        bitmill.load(inner / "m.onnx")


def test_nodes_out_of_order_and_weights_listed_as_inputs(tmp_path):
    net = Net()
    model = net.model(net.Neg(net.Add(net.Relu(net.input(4)), [1.0])))
    model.graph.node.reverse()
    model.graph.input.append(onnx.helper.make_tensor_value_info("c0", 1, [1]))
    onnx.save(model, tmp_path / "m.onnx")
    check(tmp_path / "m.onnx", net.feed, [-(np.maximum(net.feed["x0"], 0) + 1)])
