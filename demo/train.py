"""Trains the demo's digit classifier, and writes digits.onnx and digit.png beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, 1998, UCI Machine Learning Repository, CC BY 4.0). It needs torch, onnxscript,
scikit-learn and pillow.
"""

from pathlib import Path

import onnx
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
HELD_OUT = 360


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


def digits() -> tuple[torch.Tensor, torch.Tensor]:
    """Pictures of ink on white, and their labels."""
    data = load_digits()
    images = 1 - torch.tensor(data.images, dtype=torch.float32)[:, None] / 16
    return images, torch.tensor(data.target)


def fit(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(40):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()


def export(network: nn.Module, example: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        network,
        (example,),
        path,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )
    model = onnx.load(path)
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the machine that trained it.
    onnx.save(model, path)


def main() -> None:
    torch.manual_seed(0)
    images, labels = digits()
    network = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 2 * 2, 10))
    fit(network, images[:-HELD_OUT], labels[:-HELD_OUT])
    network = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    right = network(images[-HELD_OUT:]).argmax(dim=1) == labels[-HELD_OUT:]
    print(f"{int(right.sum())} of {HELD_OUT} held-out digits are right")
    export(network, images[:2], FOLDER / "digits.onnx")

    seven = images[-HELD_OUT:][labels[-HELD_OUT:] == 7][0, 0]
    picture = Image.fromarray((seven * 255).to(torch.uint8).numpy())
    picture.resize((128, 128), Image.Resampling.BICUBIC).save(FOLDER / "digit.png")


if __name__ == "__main__":
    main()
