"""Our own quantizer."""

import itertools
import json
import re
import subprocess
import sys

import bitmill
import numpy as np
import pytest
from openvino_support import given, noise, op, save, start
from PIL import Image
from support import Net, bits, check_exactly


def convnet(folder):
    net = Net()
    x = net.input(1, 3, 16, 16, declared=["n", 3, "h", "w"])
    x = net.Relu(net.Conv(x, net.weights(16, 3, 3, 3), net.noise(16)))
    x = net.MaxPool(x, kernel_shape=[2, 2])
    y = net.Relu(net.Conv(x, net.weights(16, 1, 3, 3), group=16, pads=[1] * 4))
    x = net.Relu(net.Add(x, net.Conv(y, net.weights(16, 16, 1, 1))))
    x = net.Flatten(net.GlobalAveragePool(net.Conv(x, net.weights(24, 16, 3, 3))))
    return net.save(folder, net.Gemm(x, net.weights(10, 24), net.noise(10), transB=1))


def images(count, seed=1, dtype=np.float32):
    random = np.random.default_rng(seed)
    for i in range(count):
        yield {"x0": random.standard_normal((1 + i % 2, 3, 14 + i % 3, 16)).astype(dtype)}


def error(model, path, samples):
    original = bitmill.load(path)
    pairs = [[next(iter(m.run(x).values())).ravel() for m in (model, original)] for x in samples]
    got, wanted = np.concatenate(pairs, axis=1).astype(float)
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("method", "smooth", "correct_bias"),
    list(itertools.product(["mse", "minmax"], [True, False], [True, False])),
)
def test_every_choice_of_options_gives_a_model_that_runs(
    method, smooth, correct_bias, tmp_path, cli
):
    path, saved = convnet(tmp_path), tmp_path / "int8.bml"
    model = bitmill.quantize(
        path, images(12), method=method, smooth=smooth, correct_bias=correct_bias
    )
    model.save(saved)
    held_back = list(images(12))[3::4]
    assert model.inputs == bitmill.load(path).inputs
    assert list(model.report.outputs.values()) == [pytest.approx(error(model, path, held_back))]
    assert error(bitmill.load(saved), path, images(5, seed=2)) < 0.02
    check_exactly(saved, next(images(1)))
    steps = json.loads(cli("inspect", saved, "--json", "--shape=1x3x16x16").stdout)["steps"]
    assert {step["precision"] for step in steps if step["macs"] or step["kernel"] == "pool"} == {
        "int8"
    }


def test_the_file_is_the_same_on_every_machine(tmp_path, monkeypatch):
    path, files = convnet(tmp_path), set()
    for isa, threads in [("scalar", 1), ("avx2", 3), ("avx512", 2)]:
        monkeypatch.setenv("BITMILL_ISA", isa)
        bitmill.quantize(path, images(4), threads=threads).save(tmp_path / "int8.bml")
        files.add((tmp_path / "int8.bml").read_bytes())
    assert len(files) == 1


def rows(count, shape):
    random = np.random.default_rng(1)
    return [{"x0": np.float32(shape(random, (64, 64)))} for _ in range(count)]


def test_each_method_lowers_the_error_that_it_is_for(tmp_path):
    def gain(weights, shape, both=None, **without):
        net = Net()
        path, samples = net.save(tmp_path, net.MatMul(net.input(64, 64), weights)), rows(40, shape)
        errors = [
            error(bitmill.quantize(path, samples, budget=1, **o, **both or {}), path, samples)
            for o in (without, {})
        ]
        return errors[0] / errors[1]

    weights, loud = Net().weights(64, 64), np.float32([100] + 63 * [1])
    assert gain(weights / loud[:, None], lambda r, s: r.normal(size=s) * loud, smooth=False) > 5
    assert (
        gain(
            weights / loud[:, None] ** 3,
            lambda r, s: r.normal(size=s) * loud,
            {"smooth": False},
            method="minmax",
        )
        > 5
    )
    weights = np.float32([1] + 63 * [0.003])[:, None].repeat(64, 1)
    assert (
        gain(weights, lambda r, s: r.uniform(9, 10, s), {"smooth": False}, correct_bias=False) > 5
    )


def test_a_sensitive_layer_stays_in_float(tmp_path):
    """The second layer takes a small difference of two large channels."""
    net = Net()
    x = net.MatMul(net.input(64, 64), net.weights(64, 64))
    both = net.Concat(net.Add(x, 300.0), net.Sub(300.0, x), axis=1)
    y = net.MatMul(both, np.float32(np.vstack([np.eye(64), -np.eye(64)])))
    path = net.save(tmp_path, net.MatMul(y, net.weights(64, 64)))
    samples = rows(4, lambda r, s: r.normal(size=s))
    model = bitmill.quantize(path, samples, budget=0.03)
    assert [layer.is_quantized for layer in model.report.layers] == [False, True, True]
    assert model.report.layers[0].name == y[:-2]
    assert error(model, path, samples) < 0.03 < model.report.layers[0].error
    with pytest.raises(bitmill.Error, match=r"budget of 0.001 cannot be met.* 'matmul5_0'"):
        bitmill.quantize(path, samples, budget=0.001)


def test_embeddings_and_float16(tmp_path):
    net = Net()
    x = net.Gather(np.float16(net.noise(4096, 64)), net.input(value=[[1, 2]]))
    path = net.save(tmp_path, net.MatMul(x, np.float16(net.weights(64, 64))))
    samples = [{"x0": np.array([[i, 4000 - i]])} for i in range(50)]
    model = bitmill.quantize(path, samples)
    model.save(tmp_path / "int8.bml")
    assert model.run(samples[0])["matmul1_0"].dtype == np.float16
    assert error(model, path, samples) < 0.03
    assert (tmp_path / "int8.bml").stat().st_size < 0.55 * path.stat().st_size


def test_groups_in_openvino_ir(tmp_path):
    start()
    window = ([1, 1], [1, 1], [1, 1], [1, 1])
    path, feed = save(
        tmp_path, op.group_convolution(given(noise(1, 12, 20, 20)), noise(3, 5, 4, 3, 3), *window)
    )
    assert 0 < error(bitmill.quantize(path, [feed]), path, [feed]) < 0.02


def test_memory_does_not_grow_with_the_samples(tmp_path):
    script = """import sys, numpy, bitmill
samples = ({"x0": numpy.full((1, 3, 64, 64), i, "f")} for i in range(int(sys.argv[2])))
bitmill.quantize(sys.argv[1], samples)
print(open("/proc/self/status").read())"""
    peaks = []
    for count in ("10", "1000"):
        status = subprocess.check_output(
            [sys.executable, "-c", script, convnet(tmp_path), count], text=True
        )
        peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "there are no samples"),
        ([{"x0": np.zeros((0, 3, 9, 9), "f")}], {}, "there are no samples"),
        (
            [*images(2), {"x0": np.full((1, 3, 9, 9), np.nan, "f")}],
            {},
            "sample 2: input 'x0' has an infinity or a NaN",
        ),
        ([{"x0": np.zeros((3, 9, 9), "f")}], {}, r"sample 0: input 'x0' must be float32\[\?, 3"),
        ([*images(1), {"x0": np.zeros((1, 3, 2, 2), "f")}], {}, "sample 1: node 'conv0'"),
        ([{"y": 1}], {}, "sample 0: there is no input 'y'"),
        ([np.zeros(3)], {}, "inputs are a dict"),
        (next(images(1)), {}, "an iterable of input dicts"),
        (images(1), {"to": "int3"}, "cannot quantize to 'int3'"),
        (images(1), {"method": "best"}, "mse or minmax"),
        (images(1), {"budget": np.nan}, "budget must not be nan"),
    ],
)
def test_bad_samples_and_options(samples, options, message, tmp_path):
    with pytest.raises(bitmill.Error, match=message):
        bitmill.quantize(convnet(tmp_path), samples, **options)


def test_a_quantized_model_is_not_quantized_again(tmp_path):
    bitmill.quantize(convnet(tmp_path), images(2)).save(tmp_path / "int8.bml")
    with pytest.raises(bitmill.Error, match="no convolution or matrix product with float weights"):
        bitmill.quantize(tmp_path / "int8.bml", images(2))


def test_progress_can_stop_it(tmp_path):
    def interrupt(task, done, total):
        if task == "counting values":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bitmill.quantize(convnet(tmp_path), images(2), progress=interrupt)


def test_the_command_reads_folders_and_stacks(cli, tmp_path):
    path, saved, folder = convnet(tmp_path), tmp_path / "int8.bml", tmp_path / "photos"
    pixels = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), np.uint8)
    (folder / "cats").mkdir(parents=True)
    for i, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / f"cats/{i}.PNG")
    for name in ("notes.txt", "._0.png"):
        (folder / name).write_text("not a picture")
    stack = np.float32(pixels.transpose(0, 3, 1, 2))
    np.savez_compressed(tmp_path / "a.npz", x0=stack, labels=np.arange(5))
    np.savez(tmp_path / "b.npz", np.asfortranarray(stack[:, None].astype(">f4")))

    feed = {"x0": stack}
    wanted = bitmill.quantize(path, ({"x0": x[None]} for x in stack))
    for samples in ("photos", "a.npz", "b.npz"):
        done = cli("quantize", path, tmp_path / samples, "--to=int8", "--scale=1", "-o", saved)
        assert "5 of 5 layers are int8, calibrated on 5 samples" in done.stdout
        assert "measuring ranges" in done.stderr
        assert bits(bitmill.load(saved).run(feed)) == bits(wanted.run(feed))
    report = json.loads(cli("quantize", path, tmp_path / "a.npz", "--json", "-o", saved).stdout)
    assert report["layers"] == [vars(layer) for layer in wanted.report.layers]


def test_a_failed_command_leaves_the_old_file(cli, tmp_path):
    path, saved = convnet(tmp_path), tmp_path / "int8.bml"
    saved.write_text("old")
    (tmp_path / "empty").mkdir()
    np.savez(tmp_path / "good.npz", **next(images(1)))
    np.savez(tmp_path / "nan.npz", x0=np.full((1, 3, 9, 9), np.inf, "f"))
    np.savez(tmp_path / "other.npz", a=[1], b=[2])
    before = sorted(tmp_path.iterdir())
    for arguments, message in [
        (["empty"], "empty: it has no JPEG"),
        (["nan.npz"], "an infinity or a NaN"),
        (["other.npz"], "other.npz: it has no array 'x0'"),
        (["good.npz", "--budget=0"], "cannot be met"),
    ]:
        done = cli("quantize", path, tmp_path / arguments[0], *arguments[1:], "-o", saved, status=1)
        assert message in done.stderr
    cli("quantize", path, tmp_path / "good.npz", "-o", path, status=2)
    assert saved.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == before
