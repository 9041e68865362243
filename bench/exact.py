"""Scores and times exact models beside bitmill's own int8 ones, and CVM's ResNet-20 beside an int8
ResNet-20."""

import argparse
import itertools
import sys
import tempfile
import warnings
from pathlib import Path

import bitmill
import numpy as np
import torch
from accuracy import CORPUS, classifiers
from compare import print_heading, print_row, time_in_turns
from engines import Arrays, Runner, load_bitmill
from export import settle_batch_norms
from export_low_bit import Block, Layers

FORMS = ("int8", "exact")


def with_own_input(run: Runner, inputs: Arrays) -> Runner:
    return lambda _: run(inputs)


def times_of(paths: list[Path], inputs: list[Arrays]) -> list[str]:
    """Of the two models, and their ratio; on one thread, and then on two."""
    cells = []
    for threads in (1, 2):
        runners = {
            form: with_own_input(load_bitmill(path, threads), x)
            for form, path, x in zip(FORMS, paths, inputs, strict=True)
        }
        int8, exact = time_in_turns(runners, {}, 6).values()
        cells += [f"{int8:.3g}", f"{exact:.3g}", f"{exact / int8:.2f}x"]
    return cells


def save_resnet20(path: Path, sample: Arrays) -> None:
    layers = Layers(None)
    blocks = [Block(layers, *pair) for pair in itertools.pairwise([16] * 4 + [32] * 3 + [64] * 3)]
    module = torch.nn.Sequential(
        layers.first(16, 3), layers.activation(), *blocks, layers.head(64, 10)
    )
    settle_batch_norms(module)
    plain = path.with_suffix(".onnx")
    torch.onnx.export(
        module.eval(), (torch.tensor(sample["x"]),), plain, input_names=["x"], dynamo=False
    )
    bitmill.quantize(plain, [sample], budget=1).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not CORPUS.exists():
        print("skipped: the labelled pictures of the corpus are absent")
        return
    warnings.simplefilter("ignore")
    print_heading(
        "Top-1; then milliseconds on 1 and 2 threads", "float", "exact", *[*FORMS, "ratio"] * 2
    )
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{form}.bml") for form in FORMS]
        for task in classifiers(folder):
            for form, path in zip(FORMS, paths, strict=True):
                bitmill.quantize(task.path, task.calibration, form).save(path)
            scores = [task.score(load_bitmill(path, 0)) for path in (task.path, paths[1])]
            print_row(
                task.name, *(f"{x:.4g}" for x in scores), *times_of(paths, task.calibration[:1] * 2)
            )
            failed |= scores[0] - scores[1] > (2 if "ViT" in task.name else 1) + 1e-9

        cvm = CORPUS / "cvm" / "real_cifar_resnet20"
        inputs = {"data": np.load(cvm / "input.npy")}
        save_resnet20(paths[0], sample := {"x": (inputs["data"] / 64).astype(np.float32)})
        print_row("ResNet-20, and CVM's", "-", "-", *times_of([paths[0], cvm], [sample, inputs]))
    sys.exit("an exact model lost too much" if failed else 0)


if __name__ == "__main__":
    main()
