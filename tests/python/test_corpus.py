"""Other people's real models, read in place from the corpus."""

import tarfile

import bitmill
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import assert_close, check, run_onnxruntime

SHAPES = {
    "magika-standard-v3_3": (2, 2048),
    "mnist-8": (1, 1, 28, 28),
    "ppocr-cls": (2, 3, 48, 192),
    "resnet8-cifar10-float": (1, 3, 32, 32),
    "ultraface-rfb-320": (1, 3, 240, 320),
    "yunet-n-dynamic": (1, 3, 160, 224),
}


@pytest.mark.parametrize("name", SHAPES)
def test_float_models_match_onnxruntime(name, corpus):
    path = corpus / "onnx" / f"{name}.onnx"
    (info,) = bitmill.load(path).inputs
    values = np.random.default_rng(0).uniform(0, 256 if info.dtype.kind == "i" else 1, SHAPES[name])
    # Scores are judged on the scale of a probability: noise has no faces, and near zero ONNX
    # Runtime's sigmoid moves in steps of 3e-8.
    check(path, {info.name: values.astype(info.dtype)}, scale=1)


@pytest.mark.parametrize(("rate", "length"), [(16000, 576), (8000, 288)])
def test_silero_streams_with_its_state(rate, length, corpus):
    path = corpus / "onnx/silero-vad.onnx"
    model = bitmill.load(path)
    session = onnxruntime.InferenceSession(path)
    ours = theirs = np.zeros((2, 1, 128), np.float32)
    for chunk in np.sin(np.arange(20 * length, dtype=np.float32) ** 1.1 / 30).reshape(20, 1, -1):
        feed = {"input": chunk, "sr": np.array(rate)}
        outputs = model.run(feed | {"state": ours})
        expected = session.run(None, feed | {"state": theirs})
        assert_close(outputs, expected, tolerance=1e-4, scale=1)
        ours, theirs = outputs["stateN"], expected[1]


def test_the_integer_shufflenet_matches_onnxruntime(corpus):
    """ONNX Runtime is exact only on CPUs with VNNI, so the top class is what must agree."""
    path = corpus / "onnx/shufflenet-v2-int8-qoperator.onnx"
    model = bitmill.load(path)
    with tarfile.open(corpus / "data/imagenet-sample.tar") as archive:
        for member in archive.getmembers()[:4]:
            pixels = np.asarray(Image.open(archive.extractfile(member))) / 255
            image = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
            feed = {"input": image.transpose(2, 0, 1)[None].astype(np.float32, order="C")}
            assert model.run(feed)["output"].argmax() == run_onnxruntime(path, feed)[0].argmax()


def test_the_qdq_resnet_reaches_its_recorded_accuracy(corpus):
    model = bitmill.load(corpus / "onnx/resnet8-cifar10-int8-qdq.onnx")
    samples = np.load(corpus / "data/cifar10-test-1000.npz")
    images = samples["images"][:, None].astype(np.float32)
    answers = [model.run({"input_1": image})["dense"].argmax() for image in images]
    assert abs((answers == samples["labels"]).sum() - 884) <= 5


@pytest.mark.parametrize(
    ("name", "data", "prepare", "recorded"),
    [
        ("mnist-8", "mnist", lambda image: image[None, None] / 255, 984),
        ("resnet8-cifar10-float", "cifar10", lambda image: image.transpose(2, 0, 1)[None], 876),
    ],
)
def test_classifiers_reach_their_recorded_accuracy(name, data, prepare, recorded, corpus):
    model = bitmill.load(corpus / "onnx" / f"{name}.onnx")
    samples = np.load(corpus / "data" / f"{data}-test-1000.npz")
    answers = [
        model.run({model.inputs[0].name: prepare(image).astype(np.float32)}).popitem()[1].argmax()
        for image in samples["images"]
    ]
    assert (answers == samples["labels"]).sum() == recorded
