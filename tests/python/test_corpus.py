"""Other people's real models, read in place from the corpus."""

import bitmill
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import assert_close, check, photos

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


def cifar(corpus):
    samples = np.load(corpus / "data/cifar10-test-1000.npz")
    return zip(samples["images"], samples["labels"], strict=True)


def normalised(photo):
    pixels = (np.asarray(photo) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return pixels.transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("name", "data", "prepare", "recorded"),
    [
        ("onnx/shufflenet-v2-int8-qoperator.onnx", photos, normalised, 332),
        ("onnx/resnet8-cifar10-int8-qdq.onnx", cifar, lambda image: image, 884),
        ("tflite/resnet8-cifar10-int8.tflite", cifar, lambda image: image - 128, 876),
        (
            "tflite/mobilenetv1-0.5-160-uint8.tflite",
            photos,
            lambda photo: photo.resize((160, 160), Image.Resampling.BILINEAR),
            269,
        ),
    ],
)
def test_integer_classifiers_are_within_half_a_point(name, data, prepare, recorded, corpus):
    model = bitmill.load(corpus / name)
    (info,) = model.inputs
    right = []
    for image, label in data(corpus):
        feed = {info.name: np.asarray(prepare(image))[None].astype(info.dtype)}
        (scores,) = model.run(feed).values()
        right.append(scores.argmax() - (scores.size == 1001) == label)  # Class 0 is the background.
    assert abs(sum(right) - recorded) <= len(right) / 200
    fast, plain = model.trace(feed), bitmill.load(corpus / name, optimize=False).trace(feed)
    codes = [key for key, tensor in fast.items() if tensor.itemsize == 1]
    assert len(codes) > 8
    assert [key for key in codes if not np.array_equal(fast[key], plain[key])] == []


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
