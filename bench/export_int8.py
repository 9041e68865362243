"""Quantizes the exported benchmark set with ONNX Runtime's quantizer, so that all the engines can
be timed on the same QDQ files: uint8 activations, and int8 weights with a scale for each filter."""

import argparse
import logging
import sys
from collections.abc import Iterable
from pathlib import Path

import onnx
from compare import make_inputs
from engines import Arrays
from onnxruntime import quantization


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[Arrays]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def quantize_with_onnxruntime(path: Path, target: Path, samples: Iterable[Arrays]) -> None:
    """In a transformer it takes the layers with weights alone: a quantized mask ruins one."""
    logging.disable(logging.WARNING)
    model = onnx.load(path)
    if model.opset_import[0].version < 13:  # The first with a scale for each filter.
        model = onnx.version_converter.convert_version(model, 13)
    is_transformer = sum(node.op_type == "Softmax" for node in model.graph.node) > 1
    quantization.quantize_static(
        model,
        target,
        Reader(samples),
        op_types_to_quantize=["Conv", "Gemm", "MatMul"] if is_transformer else None,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"MatMulConstBOnly": True},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for path in sorted(parser.parse_args().folder.glob("*.dynamo.onnx")):
        target = path.with_name(path.name.replace(".dynamo.", ".int8."))
        if not target.exists():
            print(f"quantizing {path.name}", file=sys.stderr)
            quantize_with_onnxruntime(path, target, [make_inputs(path)])


if __name__ == "__main__":
    main()
