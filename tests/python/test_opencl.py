"""The OpenCL back end against the CPU, on the first OpenCL device."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import bitmill
import numpy as np
import pytest
from cvm_cases import CASES
from cvm_support import Cvm
from support import Net, assert_close, bits
from test_exact import FORMS, make_exact
from test_low_bit import LowBitNet, plain_network, random_network
from test_random_graphs import grow

pytestmark = pytest.mark.skipif(len(bitmill.devices()) == 1, reason="there is no OpenCL device")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "bitmill"


@pytest.fixture
def inspect(cli):
    return lambda path, *options: json.loads(
        cli("inspect", path, "--json", "--device=opencl", *options).stdout
    )


def on_both(path, feed, **options):
    return bitmill.load(path, device="opencl", **options).run(feed), bitmill.load(path).run(feed)


def assert_near(path, feed, **options):
    got, wanted = on_both(path, feed, **options)
    assert_close(got, wanted.values(), scale=1)


def assert_same(path, feed):
    got, wanted = on_both(path, feed)
    assert bits(got) == bits(wanted)


def every_root(net):
    """In ragged shapes. Each output has a kernel or two of its own."""
    x, rows, ids = net.input(2, 6, 9, 7), net.input(3, 5, 150), net.input(value=np.array([[1, -2]]))
    q, k, v = (net.input(2, 3, *shape) for shape in [(5, 8), (8, 37), (37, 10)])
    hidden = net.Add(net.MatMul(q, k), np.triu(np.full((5, 37), -np.inf, np.float32), 3))
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2], "ceil_mode": 1}
    codes = net.QuantizeLinear(x, 0.05, np.uint8(120))
    nibbles = net.DequantizeLinear(np.int8(net.between(-8, 7, (150, 9))), 0.1)
    return [
        net.Conv(x, net.weights(10, 3, 3, 2), net.noise(10), group=2, dilations=[2, 1],
                 pads=[1] * 4),
        net.Gelu(net.Conv(x, net.weights(6, 1, 3, 3), group=6, strides=[2, 1], pads=[1] * 4)),
        net.ConvTranspose(x, net.weights(6, 4, 3, 3), strides=[2, 2]),
        net.Conv(rows, net.input(4, 5, 3)),
        net.ConvInteger(codes, np.int8(net.between(-128, 127, (5, 6, 2, 2))), np.uint8(120),
                        pads=[1] * 4),
        net.MatMul(rows, net.input(3, 150, 33)),
        net.MatMul(rows, nibbles),
        net.MatMul(net.Softmax(hidden), v),
        net.MaxPool(x, **window),
        net.AveragePool(x, count_include_pad=1, **window),
        net.AveragePool(x, **window),
        net.Resize(x, None, [1.0, 1.0, 1.7, 2.0], mode="cubic"),
        net.Softmax(net.Tanh(rows)),
        net.LayerNormalization(net.Add(rows, rows), net.noise(150), net.noise(150)),
        net.ReduceMean(net.Exp(rows), [2]),
        net.ReduceMax(x, [0, 2]),
        net.Concat(net.Pad(x, [0, 0, 1, 0, 0, 0, 2, 0], 1.5), x, axis=2),
        net.Gather(x, ids, axis=2),
        net.GatherND(x, ids),
        net.GatherElements(net.input(3, 2), ids),
        net.Cast(net.Cast(net.Sin(x), to=10), to=1),
        net.Where(net.And(net.Less(ids, 0), net.Equal(net.Div(ids, 2), -1)), ids, 7),
    ]  # fmt: skip


@pytest.mark.parametrize("optimize", [True, False])
def test_every_root_is_on_the_device(optimize, tmp_path, inspect):
    net = Net()
    path = net.save(tmp_path, *every_root(net))
    got, wanted = on_both(path, net.feed, optimize=optimize)
    half = list(wanted)[-2]  # Its rounding magnifies the last bit.
    np.testing.assert_allclose(got.pop(half), wanted.pop(half), atol=1e-3)
    assert_close(got, wanted.values())
    if optimize:
        assert {step["device"] for step in inspect(path)["steps"]} == {"opencl"}


def test_random_graphs(tmp_path, pytestconfig):
    for seed in range(pytestconfig.getoption("graphs") // 50):
        try:
            assert_near(*grow(seed, tmp_path))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error


@pytest.mark.parametrize("seed", range(6))
def test_low_bit_networks_are_exact(seed, tmp_path):
    net = LowBitNet(seed)
    assert_same(net.save(tmp_path, random_network(net)), net.feed)


def test_low_bit_layers_count_bits(tmp_path, inspect):
    net = LowBitNet()
    steps = inspect(path := net.save(tmp_path, plain_network(net)))["steps"]
    assert ["popcount" in step["source"] for step in steps if step["macs"]] == [True] * 2
    assert_same(path, net.feed)


@pytest.mark.parametrize("form", ["residual", "Gelu", "layer norm", "causal attention"])
def test_exact_models_are_exact(form, tmp_path):
    net, _, path = make_exact(tmp_path, FORMS[form])
    assert_same(path, {"x0": net.noise(2, 3, 8, 8)})


def test_every_operator_of_cvm_is_exact(tmp_path):
    cvm, heads = Cvm(), []
    cvm.variable(np.array([1]))
    for op, inputs, attributes, wanted, _ in CASES:
        shapes = [np.shape(y) for y in (wanted if isinstance(wanted, tuple) else [wanted])]
        operands = [cvm.variable(x) for x in inputs]
        if inputs and abs(inputs[0]).max() < 2**30:  # Or else it would fold.
            reach = max(int(abs(inputs[0]).max()), 1)
            (larger,) = cvm.add("broadcast_max", [operands[0], [0, 0]], inputs[0].shape)
            (operands[0],) = cvm.add(
                "cvm_clip", [larger], inputs[0].shape, precision=reach.bit_length() + 1
            )
        heads += cvm.add(op, operands, *shapes, **attributes)
    assert_same(cvm.save(tmp_path, heads), {"data": np.int8([-1])})


@pytest.mark.parametrize(
    "name",
    [
        "cvm/real_cifar_resnet20",
        "low-bit/blueoil/lmnet_quantize_cifar10.pb",
        "tflite/resnet8-cifar10-int8.tflite",
    ],
)
def test_models_of_the_corpus(name, corpus, inspect):
    (info,) = bitmill.load(corpus / name).inputs
    x = np.random.default_rng(0).random([extent or 1 for extent in info.shape])
    assert_near(
        corpus / name, {info.name: (x if info.dtype.kind == "f" else x * 99).astype(info.dtype)}
    )
    layers = [step for step in inspect(corpus / name)["steps"] if "Softmax" not in str(step["ops"])]
    assert {step["device"] for step in layers} == {"opencl"}


def residual_layer(net):
    x = net.input(1, 8, 6, 6, declared=["n", 8, 6, 6])
    return net.Relu(net.Add(net.Conv(x, net.weights(8, 8, 3, 3), net.noise(8), pads=[1] * 4), x))


def test_a_layer_with_its_epilogue_is_one_launch(tmp_path, inspect, cli):
    net = Net()
    y = residual_layer(net)
    net.nodes[0].name = "*/ evil"
    path = net.save(tmp_path, y)
    (layer,) = (step for step in inspect(path)["steps"] if step["ops"])
    assert layer["ops"] == ["Convolution", "Add", "Add", "Clamp"]
    assert "evil" not in layer["source"]
    assert layer["source"] in cli("inspect", path, "--device=opencl", "--source").stdout


def test_other_operators_run_on_the_cpu_between(tmp_path, inspect):
    net = Net()
    x = net.Relu(net.input(5, 2, 3))
    y = net.LSTM(x, net.noise(1, 16, 3), net.noise(1, 16, 4), hidden_size=4)
    path = net.save(tmp_path, net.Tanh(net.CumSum(net.Atan(y), 0)), net.NonZero(x))
    assert_near(path, net.feed)
    assert {step["device"] for step in inspect(path)["steps"]} == {"cpu", "opencl"}


def test_threads_and_shapes_share_one_model(tmp_path):
    net = Net()
    path = net.save(tmp_path, residual_layer(net))
    model, feeds = (
        bitmill.load(path, device="opencl"),
        [{"x0": net.noise(n, 8, 6, 6)} for n in (1, 9, 2)],
    )
    with ThreadPoolExecutor(4) as pool:
        for feed, got in zip(feeds * 8, pool.map(model.run, feeds * 8), strict=True):
            assert_close(got, bitmill.load(path).run(feed).values())


def test_fast_precision_halves_the_weights_that_fit(tmp_path, inspect):
    net = Net()
    x = net.input(4, 64)
    path = net.save(
        tmp_path, net.MatMul(x, net.noise(64, 32)), net.MatMul(net.Relu(x), net.noise(64, 32) * 1e6)
    )
    got, wanted = on_both(path, net.feed, precision="fast")
    assert_close(got, wanted.values(), tolerance=1e-3)
    steps = inspect(path, "--precision=fast")["steps"]
    assert [(step["precision"], step["weight_bytes"]) for step in steps if step["macs"]] == [
        ("f16", 4096),
        ("f32", 8192),
    ]


def test_the_cache_spares_the_compiler_and_survives_damage(tmp_path, inspect, cache):
    net = Net()
    path = net.save(tmp_path, residual_layer(net))
    assert [inspect(path)["compiled_programs"] for _ in range(2)] == [1, 0]
    (entry,) = cache.iterdir()
    for damaged in (entry.read_bytes()[:-9], entry.read_bytes()[:-1] + b"?", b""):
        entry.write_bytes(damaged)
        assert [inspect(path)["compiled_programs"] for _ in range(2)] == [1, 0]
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert inspect(path)["compiled_programs"] == 1


def test_tuned_tiles_are_kept_and_change_no_bit(tmp_path, inspect):
    net = Net()
    path = net.save(tmp_path, residual_layer(net))
    plain, tuned = (
        bitmill.load(path, device="opencl", tune=tune).run(net.feed) for tune in (False, True)
    )
    assert bits(plain) == bits(tuned)
    later = inspect(path)
    assert (later["compiled_programs"], later["steps"]) == (0, inspect(path, "--tune")["steps"])


def test_a_bad_index_or_divisor_names_its_node(tmp_path):
    net = Net()
    ids = net.input(value=np.array([1]))
    path = net.save(tmp_path, net.Gather(net.noise(3, 2), ids), net.Div(7, ids))
    model = bitmill.load(path, device="opencl")
    for bad, node in [(3, "gather0"), (-(2**40), "gather0"), (0, "div1")]:
        with pytest.raises(bitmill.Error, match=f"node '{node}'"):
            model.run({"x0": np.array([bad])})
    assert_near(path, net.feed)


def test_what_the_device_lacks_is_an_error(tmp_path, cli, monkeypatch):
    assert "opencl:0" in cli("devices").stdout
    net = Net()
    x = net.input(1, 1, declared=["m", "n"])
    path = net.save(tmp_path, net.MatMul(net.Transpose(x), x))
    assert (
        "there is no device 'opencl:99'"
        in cli("bench", path, "--device=opencl:99", status=1).stderr
    )
    done = cli("inspect", path, "--device=opencl", "--shape=1x400000", status=1)
    assert "the device has too little memory" in done.stderr
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "no OpenCL driver has a device" in cli("bench", path, "--device=opencl", status=1).stderr
    assert cli("devices").stdout.startswith("cpu")


@pytest.mark.skipif("pthread" not in str(bitmill.devices()), reason="it needs PoCL")
def test_a_failed_build_shows_the_log(tmp_path, cli, monkeypatch):
    net = Net()
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dget_global_id=no_such_thing[")
    done = cli("inspect", net.save(tmp_path, net.Relu(net.input(3))), "--device=opencl", status=1)
    assert "could not build the kernels" in done.stderr


def low_bit_layers(net):
    x = net.quantize(net.input(1, 40, 4, 3), 2, signed=1)
    return [net.quantize(net.Conv(x, net.signs(9, 40, 3, 3, width=2), pads=[1] * 4), 2)]


@pytest.mark.skipif(shutil.which("oclgrind") is None, reason="Oclgrind is not installed")
@pytest.mark.parametrize("model", [every_root, low_bit_layers, *range(8)])
def test_no_kernel_races_or_strays(model, tmp_path, build):
    net = LowBitNet()
    path, feed = (
        (net.save(tmp_path, *model(net)), net.feed) if callable(model) else grow(model, tmp_path)
    )
    np.savez(tmp_path / "x.npz", **feed)
    checker = [
        "oclgrind",
        "--data-races",
        "--uniform-writes",
        "--check-api",
        "--log",
        tmp_path / "log",
    ]
    run = [
        build / "bitmill",
        "run",
        path,
        tmp_path / "x.npz",
        "--device=opencl",
        "-o",
        tmp_path / "y.npz",
    ]
    subprocess.run(checker + run, check=True, timeout=120, stdout=subprocess.DEVNULL)
    assert (tmp_path / "log").read_text() == ""
    got = np.load(tmp_path / "y.npz")
    assert_close(got, map(bitmill.load(path).run(feed).get, got), 1e-3, scale=1)
