"""Other people's real models, read in place from the corpus."""

import bitmill
import numpy as np
import pytest
from support import check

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
