"""Blueoil's frozen graphs against NumPy and TensorFlow's own results, and its meta.yaml."""

import io
import json
import tarfile

import bitmill
import numpy as np
import pytest
from blueoil_support import Frozen
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from support import Net, assert_close, check

noise = Net().noise
X, W, V, M = noise(1, 6, 8, 4), noise(3, 3, 4, 5), noise(4), noise(7, 48)
W[0, 0, 0, 0] = 0
X[0, 0, 0] = 1 / 3, 1, 5 / 3, 2  # Halfway between the levels of two bits.
SAME = {"padding": "SAME", "strides": [1, 2, 2, 1], "data_format": "NHWC"}


def windows(fill):
    """Those of SAME, with a size of 3."""
    padded = np.pad(X, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def old(graph, function, op, *operands):
    graph.define(function, op)
    return getattr(graph, function)(*operands)


def weights(graph, quantized):
    return graph.Add(quantized, graph.Mul(graph.Slice(graph.x, [0] * 4, [1] * 4), 0.0))


def distinct(graph, result):
    wholes = graph.Cast(graph.Reshape(graph.x, [-1]), DstT=np.dtype("int32"))
    return graph.Cast(f"{graph.Unique(wholes)}:{result}", DstT=np.dtype("float32"))


SIGNS, STEPS = np.where(W < 0, -1, 1), X.clip(0, 2) / 2 * 3
KEPT = abs(W) > 0.7 * abs(W).mean()
FIRST_SEEN = list(dict.fromkeys(X.astype(int).ravel()))
NORM = V, V + 1, V - 1, V * V
NORMED = (X - NORM[2]) / np.sqrt(NORM[3] + 0.001) * V + NORM[1]

# fmt: off
CASES = [
    (lambda g: g.AddV2(g.Add(g.BiasAdd(g.x, V), V), g.x), 2 * (X + V)),
    (lambda g: g.Mul(g.Sub(V, g.x), g.Relu(g.x)), (V - X) * X.clip(0)),
    (lambda g: g.Maximum(g.Minimum(g.x, V), -0.5), np.minimum(X, V).clip(-0.5)),
    (lambda g: g.LeakyRelu(g.x, alpha=0.1), np.maximum(X, X / 10)),
    (lambda g: g.Softmax(g.x), softmax(X)),
    (lambda g: g.Conv2D(g.x, W, **SAME), np.einsum("nhwcij,ijco->nhwo", windows(0), W)),
    (lambda g: g.AvgPool(g.x, ksize=[1, 3, 3, 1], **SAME), np.nanmean(windows(np.nan), (4, 5))),
    (lambda g: g.MaxPool(g.x, ksize=[1, 3, 3, 1], **SAME), windows(-99).max((4, 5))),
    (lambda g: g.FusedBatchNorm(g.x, *NORM, epsilon=0.001), NORMED),
    (lambda g: g.FusedBatchNormV3(g.x, *NORM, epsilon=0.001, is_training=False), NORMED),
    (lambda g: g.MatMul(g.Reshape(g.x, [48, -1]), M, transpose_a=True, transpose_b=True),
     (M @ X.reshape(48, 4)).T),
    (lambda g: g.SpaceToDepth(g.x, block_size=2),
     X.reshape(1, 3, 2, 4, 2, 4).swapaxes(2, 3).reshape(1, 3, 4, 16)),
    (lambda g: g.DepthToSpace(g.x, block_size=2),
     X.reshape(1, 6, 8, 2, 2).swapaxes(2, 3).reshape(1, 12, 16, 1)),
    (lambda g: g.ResizeNearestNeighbor(g.x, [12, 4]), X.repeat(2, 1)[:, :, ::2]),
    (lambda g: g.ConcatV2(g.Split(3, g.x, num_split=2) + ":1", g.x, -1),
     np.concatenate([X[..., 2:], X], -1)),
    (lambda g: g.Slice(g.x, [0, 1, 2, 1], [1, -1, 3, 2]), X[:, 1:, 2:5, 1:3]),
    (lambda g: g.StridedSlice(g.x, [0, 4, 1], [0, 0, 2], [1, -2, 1], ellipsis_mask=1,
                              shrink_axis_mask=4), X[..., 4:0:-2, 1]),
    (lambda g: g.Pad(g.x, [[0, 0], [1, 2], [0, 0], [3, 0]]),
     np.pad(X, [[0, 0], [1, 2], [0, 0], [3, 0]])),
    (lambda g: g.Transpose(g.x, [0, 3, 1, 2]), X.transpose(0, 3, 1, 2)),
    (lambda g: g.GatherV2(g.Gather(g.x, [0, 0]), [3, 1], 2), X[[0, 0]][:, :, [3, 1]]),
    (lambda g: g.Reshape(g.x, g.Prod(g.Shape(g.x), [0], keep_dims=True)), X.ravel()),
    (lambda g: distinct(g, 0), FIRST_SEEN),
    (lambda g: distinct(g, 1), [FIRST_SEEN.index(x) for x in X.astype(int).ravel()]),
    (lambda g: g.LinearMidTreadHalfQuantizer(g.x, 2, 2.0), np.floor(STEPS + 0.5) / 3 * 2),
    (lambda g: old(g, "QTZ_linear_mid_tread_half", "Round", g.x, 2, 2.0), np.rint(STEPS) / 3 * 2),
    (lambda g: weights(g, g.BinaryMeanScalingQuantizer(W)), SIGNS * abs(W).mean()),
    (lambda g: weights(g, old(g, "QTZ_binary_mean_scaling", "Sign", W)),
     np.sign(W) * abs(W).mean()),
    (lambda g: weights(g, g.BinaryChannelWiseMeanScalingQuantizer(W)),
     SIGNS * abs(W).mean((0, 1, 2))),
    (lambda g: weights(g, g.QTZ_binary_channel_wise_mean_scaling(W)),
     SIGNS * abs(W).mean((0, 1, 2))),
    (lambda g: weights(g, g.twn_weight_quantizer(W)), SIGNS * KEPT * abs(W[KEPT]).mean()),
    (lambda g: weights(g, g.ttq_weight_quantizer(W, 2.0, 3.0, 0.2)),
     np.where(W < 0, -3, 2) * (abs(W) > 0.2 * abs(W).max())),
]
# fmt: on


@pytest.mark.parametrize(("build", "wanted"), CASES)
def test_operator(build, wanted, tmp_path):
    graph = Frozen(X)
    check(graph.save(tmp_path, build(graph)), {"images": X}, [np.float32(wanted)])


def test_every_listed_operator_has_a_case(cli, tmp_path):
    graph = Frozen(X)
    graph.save(tmp_path, [build(graph) for build, _ in CASES][-1])
    assert set(json.loads(cli("ops", "--json").stdout)["blueoil"]) == graph.ops


def test_an_embedding_of_pixels_is_looked_up_as_codes(tmp_path, cli):
    pixels, table, filters = (
        np.float32(Net().between(0, 255, (1, 12, 9, 3))),
        noise(256, 10),
        noise(1, 1, 30, 64),
    )
    graph = Frozen(pixels)
    found = graph.Unique(graph.Reshape(graph.Cast(graph.x, DstT=np.dtype("int32")), [-1]))
    rows = graph.Gather(graph.Gather(table, found), f"{found}:1")
    x = graph.Reshape(graph.Reshape(rows, [1, 12, 9, 3, 10]), [1, 12, 9, 30])
    x = graph.LinearMidTreadHalfQuantizer(x, 2, 3.0)
    y = graph.Conv2D(x, graph.BinaryMeanScalingQuantizer(filters), padding="VALID")
    codes = np.floor(table.clip(0, 3) + 0.5)[pixels.astype(int)].reshape(1, 12, 9, 30)
    wanted = codes @ np.sign(filters[0, 0]) * abs(filters).mean()
    check(path := graph.save(tmp_path, y), {"images": pixels}, [wanted])
    steps = json.loads(cli("inspect", path, "--json").stdout)["steps"]
    assert [step["precision"] for step in steps if "Gather" in step["ops"]] == ["int8"]


def test_bad_graphs_are_refused(tmp_path):
    graph = Frozen(X)
    with pytest.raises(bitmill.Error, match=r"m\.pb: Erf node 'n1': the operator is not supported"):
        bitmill.load(graph.save(tmp_path, graph.Erf(graph.x)))
    with pytest.raises(bitmill.Error, match="its input 'nothing' is never computed"):
        bitmill.load(graph.save(tmp_path, "nothing"))
    with pytest.raises(bitmill.Error, match="node 'n2' depends on itself"):
        bitmill.load(path := graph.save(tmp_path, graph.Relu("n2")))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(bitmill.Error, match="cut short"):
        bitmill.load(path)


def test_the_toy_graph_matches_tensorflow(corpus):
    folder = corpus / "low-bit" / "blueoil"
    with tarfile.open(folder / "toy_graph_tensors.tar.gz") as archive:
        dump = {
            member.name.rsplit("/")[-1][4:-6]: np.load(
                io.BytesIO(archive.extractfile(member).read())
            )
            for member in archive
            if member.name.endswith("0.npy")
        }
    feed = {"images_placeholder": dump["images_placeholder"]}
    check(folder / "toy_graph.pb", feed, [dump["output"]])
    model = bitmill.load(folder / "toy_graph.pb")
    tensors = model.run(feed, model.tensor_names)
    assert len(tensors) > 20
    assert_close(tensors, [dump[name.replace("/", "_")] for name in tensors])


@pytest.mark.parametrize(("name", "correct"), [("cifar10", 83), ("cifar10_stride2", 80)])
def test_a_batch_reaches_the_recorded_accuracy(name, correct, corpus, tmp_path):
    x, labels = (np.load(corpus / "low-bit" / "inputs" / f"cifar10_{part}.npy") for part in "xy")
    path = corpus / "low-bit" / "blueoil" / f"lmnet_quantize_{name}.pb"
    bitmill.load(path).save(saved := tmp_path / "m.bml")
    assert path.stat().st_size > 20 * saved.stat().st_size
    for model in map(bitmill.load, (path, saved)):
        y = model.run({"images_placeholder": np.float32(x) / 255})["output"]
        assert (y.argmax(1) == labels).sum() == correct


def test_run_names_the_classes_of_the_meta_file(corpus, tmp_path, cli):
    Image.fromarray(np.load(corpus / "low-bit/inputs/cifar10_x.npy")[1]).save(tmp_path / "x.png")
    done = cli("run", corpus / "low-bit/blueoil/lmnet_quantize_cifar10.pb", tmp_path / "x.png")
    assert done.stdout.splitlines()[1].endswith("ship")


def run_with_meta(cli, folder, x, file, before=None, after=None, *options, status=0):
    """On a model that does nothing. JSON is YAML too."""
    meta = {"CLASSES": ["cat", "dog"], "PRE_PROCESSOR": before, "POST_PROCESSOR": after}
    (folder / "meta.yaml").write_text(json.dumps(meta))
    path = Frozen(x).save(folder, "images")
    done = cli("run", path, file, "-o", folder / "y.npz", *options, status=status)
    return done if status else (np.load(folder / "y.npz")["output"], done.stdout)


def test_pictures_are_prepared_as_the_meta_file_says(tmp_path, cli):
    picture = Image.fromarray(np.uint8(Net().between(0, 255, (37, 53, 3))))
    picture.save(file := tmp_path / "x.png")
    x = np.float32(picture.resize((16, 48), Image.Resampling.NEAREST))[None]
    resize = {"Resize": {"size": [48, 16]}}
    got, _ = run_with_meta(cli, tmp_path, x, file, [resize, {"DivideBy255": None}])
    np.testing.assert_array_equal(got, x / 255)
    steps = [resize, {"PerImageStandardization": None}], [{"Softmax": None}]
    got, _ = run_with_meta(cli, tmp_path, x, file, *steps)
    np.testing.assert_allclose(got, softmax((x - x.mean()) / x.std()), atol=1e-6)

    done = run_with_meta(cli, tmp_path, x, file, [{"Spin": None}], status=1)
    assert "meta.yaml: Spin: the step is not supported" in done.stderr
    assert run_with_meta(cli, tmp_path, x, file, [{"Spin": None}], None, "--no-meta")[0].max() <= 1
    assert (
        "meta.yaml: Resize: "
        in run_with_meta(cli, tmp_path, x, file, [{"Resize": 3}], status=1).stderr
    )


def test_boxes_are_decoded_as_the_meta_file_says(tmp_path, cli):
    x = np.zeros((1, 2, 3, 2, 7), np.float32)
    x[..., 2] = -20
    x[0, 1, 2, 0] = 0, np.log(3), 20, 0, 0, 0, np.log(2)
    x[0, 1, 2, 1] = 0, 0, 20, 0, 0, 0, 0  # Nearly the same box.
    np.save(file := tmp_path / "x.npy", x := x.reshape(1, 2, 3, 14))
    steps = [
        {"FormatYoloV2": {"anchors": [[1, 1], [1, 1.5]], "image_size": [64, 96]}},
        {"ExcludeLowScoreBox": {"threshold": 0.05}},
        {"NMS": {"iou_threshold": 0.5, "per_class": True}},
    ]
    got, printed = run_with_meta(cli, tmp_path, x, file, None, steps)
    np.testing.assert_allclose(got, [[64, 24, 32, 48, 0, 0.5], [64, 16, 32, 64, 1, 0.75]], 1e-6)
    assert printed.splitlines()[-1].split() == [
        "1",
        "0.7500",
        "64.0",
        "16.0",
        "32.0",
        "64.0",
        "dog",
    ]
    steps[2]["NMS"]["per_class"] = False
    assert run_with_meta(cli, tmp_path, x, file, None, steps)[0][:, 4].tolist() == [1]
