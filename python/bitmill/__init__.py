"""Runs neural networks fast, with the same bits on every machine.

>>> model = bitmill.load("model.onnx")
>>> outputs = model.run({"x": array})
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._core import Error, rule_names

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = ["Error", "Model", "TensorInfo", "load", "rule_names"]
__version__ = _core.version()


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    shape: tuple[int | None, ...] | None
    """None for an extent that may change, or in place of the tuple if even the rank may."""
    dtype: np.dtype[Any]


def _as_dict(inputs: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise Error(f"run takes a dict from names to arrays, not {type(inputs).__name__}")
    return dict(inputs)


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Model:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self.inputs = [TensorInfo(*declared) for declared in core.inputs()]
        self.outputs = [TensorInfo(*declared) for declared in core.outputs()]

    def run(
        self, inputs: Mapping[str, ArrayLike], outputs: Iterable[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Returns new arrays, in the model's output order. Element types are never converted.

        Args:
            outputs: Any of `tensor_names`, to return in place of the model's outputs.
        """
        return self._core.run(_as_dict(inputs), None if outputs is None else _as_list(outputs))

    def trace(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Runs the same graph as `run`, and returns every named tensor that is left in it."""
        return self._core.trace(_as_dict(inputs))

    @property
    def tensor_names(self) -> list[str]:
        """What the nodes of the file's main graph compute."""
        return self._core.tensor_names()

    def reset_state(self) -> None:
        """Forgets what the model keeps between runs: its variables, and its random draws."""
        self._core.reset_state()


def load(
    path: str | os.PathLike[str],
    threads: int = 0,
    device: str = "cpu",
    precision: str = "f32",
    optimize: bool = True,
    *,
    max_plans: int = 32,
    disabled_rules: Iterable[str] = (),
) -> Model:
    """Loads an .onnx or .tflite file, or the .xml file of OpenVINO IR.

    Args:
        threads: 0 means every CPU that this process may use.
        precision: "f32", or "f16" to round what convolutions and products multiply to float16.
        optimize: If false, every operator runs as it is, on the slow plain evaluator.
        max_plans: How many sets of input shapes keep their compiled plan.
        disabled_rules: Rewrite rules to leave out, from `rule_names()`.
    """
    return Model(
        _core.load(
            path, threads, device, precision, bool(optimize), max_plans, _as_list(disabled_rules)
        )
    )
