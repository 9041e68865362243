"""bitmill behind the backend interface that ONNX's own tests use. It needs `onnx` installed."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import ArrayLike
from onnx.backend.base import Backend, BackendRep, namedtupledict

from . import Model, load


class BitmillRep(BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(
        self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike], **_: object
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = {info.name: x for info, x in zip(self.model.inputs, inputs, strict=True)}
        outputs = self.model.run(inputs)
        return namedtupledict("Outputs", list(outputs))(*outputs.values())


class BitmillBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: object) -> BitmillRep:
        """The one option is `optimize`, as `bitmill.load` has it."""
        with tempfile.TemporaryDirectory() as folder:  # A loaded model outlives its file.
            path = Path(folder, "model.onnx")
            path.write_bytes(model.SerializeToString())
            return BitmillRep(
                load(path, device=device.lower(), optimize=bool(options.get("optimize", True)))
            )


prepare = BitmillBackend.prepare
run_model = BitmillBackend.run_model
supports_device = BitmillBackend.supports_device
