"""Trains a digit classifier with one-bit weights and two-bit activations in Brevitas, exports it to
digits.w1a2.onnx in the current folder, and scores it in bitmill. docs/low-bit.md is its guide."""

import bitmill
import brevitas.nn as qnn
import torch
from brevitas.export import export_qonnx
from brevitas.quant import SignedBinaryWeightPerTensorConst
from torch import nn
from train import HELD_OUT, digits, fit


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = qnn.QuantConv2d(
        inputs, outputs, 3, padding=1, bias=False, weight_quant=SignedBinaryWeightPerTensorConst
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), qnn.QuantReLU(bit_width=2))


def main() -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        qnn.QuantIdentity(bit_width=8),  # So that the first layer takes the int8 kernels.
        block(1, 64),
        block(64, 64),
        nn.MaxPool2d(2),
        block(64, 128),
        nn.MaxPool2d(2),
        nn.Flatten(),
        qnn.QuantLinear(128 * 2 * 2, 10, weight_bit_width=8),
    )
    images, labels = digits()
    fit(network, images[:-HELD_OUT], labels[:-HELD_OUT])
    export_qonnx(network.eval(), images[:1], export_path="digits.w1a2.onnx", dynamo=False)

    model = bitmill.load("digits.w1a2.onnx")
    (scores,) = model.run({model.inputs[0].name: images[-HELD_OUT:].numpy()}).values()
    for name, result in [
        ("Brevitas", network(images[-HELD_OUT:])),
        ("bitmill", torch.tensor(scores)),
    ]:
        right = int((result.argmax(dim=1) == labels[-HELD_OUT:]).sum())
        print(f"{name}: {right} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
