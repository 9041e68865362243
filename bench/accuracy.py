"""Scores bitmill's quantizer beside ONNX Runtime's and NNCF. Each gets the same samples to
calibrate on, and its model is scored on others, in its own runtime."""

import argparse
import io
import itertools
import logging
import re
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import bitmill
import numpy as np
from compare import print_heading, print_row
from engines import Arrays, Runner, import_openvino, load_bitmill, load_onnxruntime, load_openvino
from export_int8 import quantize_with_onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import ArrayLike, NDArray
from PIL import Image

CORPUS = Path(__file__).resolve().parents[2] / "shared/corpus"
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass
class Task:
    name: str
    path: Path
    calibration: list[Arrays]
    score: Callable[[Runner], float]
    allowed_loss: float


def photos(mean: ArrayLike, deviation: ArrayLike) -> Iterator[tuple[NDArray[Any], int]]:
    with tarfile.open(CORPUS / "data/imagenet-sample.tar") as archive:
        for member in archive:
            if file := archive.extractfile(member):
                pixels = np.asarray(Image.open(io.BytesIO(file.read())).convert("RGB"))
                image = (pixels / 255 - mean) / deviation
                yield image, int(Path(member.name).name[:3])


def classifier(name: str, path: Path, labelled: list[tuple[NDArray[Any], int]]) -> Task:
    """Top-1 in percent. Every fourth picture is for calibration."""
    key = bitmill.load(path).inputs[0].name
    samples = [
        ({key: image.transpose(2, 0, 1)[None].astype(np.float32, order="C")}, label)
        for image, label in labelled
    ]
    scored = [sample for i, sample in enumerate(samples) if i % 4]

    def score(run: Runner) -> float:
        return 100 * float(np.mean([run(x)[0].argmax() == label for x, label in scored]))

    return Task(name, path, [x for x, _ in samples[::4]], score, 1)


def sentence_encoder() -> Task:
    """The least cosine with the float model's embedding, on sentences of Python's own manual."""
    from tokenizers import Tokenizer

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    text = " ".join(" ".join(topics.values()).split())
    samples = []
    for sentence in list(dict.fromkeys(re.findall(r"[A-Z][a-z ,]{40,300}\.", text)))[:300]:
        ids = np.array([tokenizer.encode(sentence).ids])
        samples.append({"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})

    def embed(run: Runner) -> NDArray[Any]:
        means = np.array([run(x)[0][0].mean(axis=0) for i, x in enumerate(samples) if i % 4])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    wanted = embed(load_bitmill(path, 0))
    return Task(
        "MiniLM, least cosine",
        path,
        samples[::4],
        lambda run: float((embed(run) * wanted).sum(axis=1).min()),
        0.01,
    )


def classifiers(folder: Path) -> Iterator[Task]:
    if not CORPUS.exists():
        print("skipped: the labelled pictures of the corpus are absent")
        return
    cifar = np.load(CORPUS / "data/cifar10-test-1000.npz")
    labelled = list(zip(cifar["images"], cifar["labels"], strict=True))
    yield classifier("ResNet-8, top-1", CORPUS / "onnx/resnet8-cifar10-float.onnx", labelled)
    for name, file, pixels in [
        ("ResNet-18", "resnet18", IMAGENET),
        ("ResNet-50", "resnet50", IMAGENET),
        ("ViT-B/16", "vit_b16", ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))),
    ]:
        yield classifier(f"{name}, top-1", folder / f"{file}.dynamo.onnx", list(photos(*pixels)))


def with_bitmill(task: Task, folder: Path) -> Runner:
    bitmill.quantize(task.path, task.calibration).save(folder / "model.bml")
    return load_bitmill(folder / "model.bml", 0)


def with_onnxruntime(task: Task, folder: Path) -> Runner:
    quantize_with_onnxruntime(task.path, folder / "model.onnx", task.calibration)
    return load_onnxruntime(folder / "model.onnx", 0)


def with_nncf(task: Task, folder: Path) -> Runner:
    openvino = import_openvino()
    import nncf

    nncf.set_log_level(logging.ERROR)
    model = openvino.Core().read_model(task.path)
    is_transformer = sum(node.get_type_name() == "Softmax" for node in model.get_ops()) > 1
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantized = nncf.quantize(
        model, nncf.Dataset(task.calibration), model_type=kind, subset_size=len(task.calibration)
    )
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)
    return load_openvino(folder / "model.xml", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    quantizers = {"bitmill": with_bitmill}
    if not arguments.no_peers:
        quantizers |= {"onnxruntime": with_onnxruntime, "nncf": with_nncf}

    print_heading("Accuracy", "float", *quantizers)
    failed = False
    for task in itertools.chain([sentence_encoder()], classifiers(arguments.folder)):
        scores = [task.score(load_bitmill(task.path, 0))]
        for quantizer in quantizers.values():
            with tempfile.TemporaryDirectory() as folder:
                scores.append(task.score(quantizer(task, Path(folder))))
        print_row(task.name, *(f"{score:.4g}" for score in scores))
        failed |= scores[0] - scores[1] > task.allowed_loss + 1e-9
    sys.exit("bitmill's quantizer lost too much" if failed else 0)


if __name__ == "__main__":
    main()
