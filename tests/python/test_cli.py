"""The bitmill command."""

import json

import bitmill
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import Net


@pytest.fixture
def digits(root):
    return root / "demo/digits.onnx"


@pytest.fixture
def echo(cli, tmp_path):
    """What a model with this input gets from a file."""

    def run(file, shape, *options, dtype=np.float32):
        net = Net()
        y = net.Identity(net.input(value=np.zeros(1, dtype), declared=shape))
        cli("run", net.save(tmp_path, y), file, "-o", tmp_path / "out.npz", *options)
        return np.load(tmp_path / "out.npz")[y]

    return run


@pytest.fixture
def photo():
    noise = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(noise).resize((56, 40), Image.Resampling.BICUBIC)


def test_the_demo_sees_a_seven(cli, digits, tmp_path):
    labels = tmp_path / "labels.txt"
    text = digits.with_name("labels.txt").read_text()
    labels.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n")
    lines = cli(
        "run", digits, digits.with_name("digit.png"), "--labels", labels, "--top=10"
    ).stdout.splitlines()
    assert lines[1].split()[::2] == ["7", "seven"]
    assert sorted(line.split()[2] for line in lines[1:]) == sorted(text.split())


def test_arrays_by_order_by_name_and_from_npz(cli, tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Sub(net.input(2, 3), net.input(3)))
    a, b, both, out = (tmp_path / name for name in ("a.npy", "b.NPY", "both.npz", "out.npz"))
    np.save(a, np.asfortranarray(net.feed["x0"]))
    with b.open("wb") as file:
        np.save(file, net.feed["x1"].astype(">f4"))
    np.savez_compressed(both, **net.feed)
    for files in [(a, b), (f"x1={b}", f"x0={a}"), (b, f"x0={a}"), (both,)]:
        cli("run", path, *files, "-o", out)
        np.testing.assert_array_equal(np.load(out)["sub0_0"], net.feed["x0"] - net.feed["x1"])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float64"])
def test_every_element_type_passes_through(dtype, echo, tmp_path):
    np.save(tmp_path / "x.npy", values := np.arange(3).astype(dtype))
    result = echo(tmp_path / "x.npy", [3], dtype=dtype)
    assert (result.dtype, result.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.png", "RGB", {}),
        ("a.png", "P", {}),
        ("a.png", "L", {}),
        ("a.png", "RGBA", {}),
        ("a.JPG", "RGB", {"progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
    ],
)
def test_pictures_decode_as_pillow_does(name, mode, options, photo, echo, tmp_path):
    photo.convert(mode).save(tmp_path / name, **options)
    pixels = echo(tmp_path / name, [1, "height", "width", 3], dtype=np.uint8)[0]
    np.testing.assert_allclose(pixels, Image.open(tmp_path / name).convert("RGB"), atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(orientation, photo, echo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo.save(tmp_path / "a.jpg", exif=exif)
    pixels = echo(tmp_path / "a.jpg", [1, "height", "width", 3], dtype=np.uint8)[0]
    np.testing.assert_allclose(
        pixels, ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), atol=1
    )


@pytest.mark.parametrize("size", [16, 90])
def test_pictures_are_fitted_and_normalised(size, photo, echo, tmp_path):
    photo.save(tmp_path / "a.png")
    options = "--mean", "1,20,30", "--scale", "2", "--bgr"
    values = echo(tmp_path / "a.png", ["batch", 3, size, size], *options)[0].transpose(1, 2, 0)
    fitted = np.asarray(ImageOps.fit(photo, (size, size), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(values * 2 + (1, 20, 30), fitted[..., ::-1], atol=1.01)


def test_several_files_are_several_runs(cli, digits):
    picture = digits.with_name("digit.png")
    assert cli("run", digits, picture, picture).stdout.count(f"{picture}:\n") == 2


def test_inspect(cli, digits):
    report = json.loads(cli("inspect", digits, "--json", "--shape", "4x1x8x8").stdout)
    assert report["inputs"] == [{"name": "image", "dtype": "float32", "shape": [None, 1, 8, 8]}]
    assert report["cost"]["macs"] == 4 * (64 * 16 * 9 + 16 * 32 * 16 * 9 + 128 * 10)
    last = report["steps"][-1]
    assert [last[key] for key in ("ops", "kernel", "precision", "device")] == [
        ["Softmax"],
        "softmax",
        "f32",
        "cpu",
    ]


def test_open_shapes_are_asked_for(cli, tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Relu(net.input(1, 1, declared=["batch", "length"])))
    assert "float32[?, ?]" in cli("inspect", path).stdout
    assert "--shape" in cli("bench", path, status=2).stderr
    assert "float32[2, 9]" in cli("bench", path, "--shape", "x0=2,9", "--runs=1").stdout


def test_bench_profiles_each_step(cli, digits):
    report = json.loads(cli("bench", digits, "--profile", "--json", "--runs=3", "-t1").stdout)
    steps = json.loads(cli("inspect", digits, "--json", "-t1").stdout)["steps"]
    assert (report["runs"], report["threads"]) == (3, 1)
    assert [step["kernel"] for step in report["steps"]] == [step["kernel"] for step in steps]
    assert "all convolution" in cli("bench", digits, "--profile", "--runs=1").stdout


def test_version(cli):
    assert cli("--version").stdout.split() == ["bitmill", bitmill.__version__]


@pytest.mark.parametrize(
    "arguments", [[], ["run"], ["fly"], ["ops", "--loud"], ["run", "m", "-t-1"]]
)
def test_bad_usage_exits_with_2(arguments, cli):
    assert cli(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.png", "No such file"),
        ("cut.png", "bad PNG"),
        ("cut.jpg", "bad JPEG"),
        ("cut.npy", "cut short"),
        ("cut.npz", "zip archive"),
        ("notes.txt", "not a JPEG or PNG"),
    ],
)
def test_a_bad_input_exits_with_1_and_keeps_the_old_output(
    name, cause, cli, digits, photo, tmp_path
):
    photo.save(tmp_path / "cut.png")
    photo.save(tmp_path / "cut.jpg")
    np.save(tmp_path / "cut.npy", np.zeros(500))
    np.savez(tmp_path / "cut.npz", image=np.zeros(500))
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:-200])
    (tmp_path / "notes.txt").write_text("old")
    done = cli("run", digits, tmp_path / name, "-o", tmp_path / "notes.txt", status=1)
    assert done.stderr.startswith(f"bitmill: {tmp_path / name}: ")
    assert cause in done.stderr
    assert (done.stdout, (tmp_path / "notes.txt").read_text()) == ("", "old")


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    net = Net()
    path = net.save(tmp_path, getattr(net, "Bad\x1b[2J")(net.input(1)))
    assert r"Bad\x1b[2J" in cli("inspect", path, status=1).stderr
