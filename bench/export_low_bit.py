"""Exports three architectures from Brevitas with binary weights, and the same ones as int8 QDQ.

The weights are seeded noise. The first and the last layer keep 8 bits, as is usual.
"""

import argparse
import itertools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import brevitas.nn as qnn
import torch
from brevitas.export import export_qonnx
from brevitas.quant import SignedBinaryActPerTensorConst, SignedBinaryWeightPerTensorConst
from export import settle_batch_norms
from export_int8 import quantize_with_onnxruntime
from torch import nn

POOL = 0


@dataclass
class Layers:
    """For activations of so many bits, or None for a float network."""

    bits: int | None

    def first(self, filters: int, size: int, stride: int = 1) -> nn.Module:
        shape = 3, filters, size, stride, size // 2
        if self.bits is None:
            return nn.Sequential(nn.Conv2d(*shape, bias=False), nn.BatchNorm2d(filters))
        layer = qnn.QuantConv2d(*shape, bias=False, weight_bit_width=8)
        return nn.Sequential(qnn.QuantIdentity(bit_width=8), layer, nn.BatchNorm2d(filters))

    def convolution(self, channels: int, filters: int, size: int, stride: int = 1) -> nn.Module:
        shape = channels, filters, size, stride, size // 2
        binary = {"bias": False, "weight_quant": SignedBinaryWeightPerTensorConst}
        layer = qnn.QuantConv2d(*shape, **binary) if self.bits else nn.Conv2d(*shape, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(filters))

    def activation(self) -> nn.Module:
        if self.bits == 1:
            return qnn.QuantIdentity(act_quant=SignedBinaryActPerTensorConst)
        return qnn.QuantReLU(bit_width=self.bits) if self.bits else nn.ReLU()

    def head(self, channels: int, classes: int = 1000) -> nn.Module:
        last = (
            qnn.QuantLinear(channels, classes, weight_bit_width=8)
            if self.bits
            else nn.Linear(channels, classes)
        )
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), last)


def stack(layers: Layers, widths: list[int]) -> nn.Module:
    """A layer that narrows has a window of 1x1, and the others one of 3x3."""
    channels = widths[0]
    parts = [layers.first(channels, 3), layers.activation()]
    for filters in widths[1:]:
        if filters == POOL:
            parts.append(nn.MaxPool2d(2))
            continue
        parts += [
            layers.convolution(channels, filters, 1 if filters < channels else 3),
            layers.activation(),
        ]
        channels = filters
    return nn.Sequential(*parts, layers.head(channels))


def vgg16(layers: Layers) -> nn.Module:
    return stack(
        layers, [64, 64, POOL, 128, 128, POOL, *[256] * 3, POOL, *[512, 512, 512, POOL] * 2]
    )


def darknet19(layers: Layers) -> nn.Module:
    stages = [
        [64],
        [128, 64, 128],
        [256, 128, 256],
        [512, 256] * 2 + [512],
        [1024, 512] * 2 + [1024],
    ]
    return stack(layers, [32, *(width for stage in stages for width in [POOL, *stage])])


class Block(nn.Module):
    def __init__(self, layers: Layers, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.body = nn.Sequential(
            layers.convolution(channels, filters, 3, stride),
            layers.activation(),
            layers.convolution(filters, filters, 3),
        )
        self.shortcut = layers.convolution(channels, filters, 1, 2) if stride > 1 else nn.Identity()
        self.activation = layers.activation()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.activation(self.body(x) + self.shortcut(x))


def resnet18(layers: Layers) -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [Block(layers, *pair) for pair in itertools.pairwise(widths)]
    stem = layers.first(64, 7, 2), layers.activation(), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *blocks, layers.head(512))


def export(build: Callable[[Layers], nn.Module], bits: int | None, path: Path) -> None:
    print(f"exporting {path.name}", file=sys.stderr)
    torch.manual_seed(0)
    module, image = build(Layers(bits)), torch.randn(1, 3, 224, 224)
    settle_batch_norms(module)
    names = {"input_names": ["image"], "output_names": ["output"]}
    if bits:
        export_qonnx(module.eval(), image, export_path=str(path), dynamo=False, **names)
        return
    plain = path.with_name(path.name.replace(".int8.", ".float."))
    torch.onnx.export(module.eval(), (image,), plain, dynamo=False, **names)
    quantize_with_onnxruntime(plain, path, [{"image": image.numpy()}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for build in (vgg16, darknet19, resnet18):
        for form, bits in [("int8", None), ("w1a2", 2), ("w1a1", 1)]:
            if not (path := folder / f"{build.__name__}.{form}.onnx").exists():
                export(build, bits, path)


if __name__ == "__main__":
    main()
