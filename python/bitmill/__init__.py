"""Runs neural networks fast, with the same bits on every machine.

>>> model = bitmill.load("model.onnx")
>>> outputs = model.run({"x": array})
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._core import Error, devices, rule_names

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = [
    "Cost",
    "Error",
    "LayerReport",
    "Model",
    "NodeCost",
    "QuantizeReport",
    "TensorInfo",
    "devices",
    "load",
    "quantize",
    "rule_names",
]
__version__ = _core.version()


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    shape: tuple[int | None, ...] | None
    """None for an extent that may change, or in place of the tuple if even the rank may."""
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class LayerReport:
    name: str
    error: float
    """The largest of the outputs' errors, if this layer alone is quantized."""
    is_quantized: bool


@dataclass(frozen=True)
class QuantizeReport:
    samples: int
    outputs: dict[str, float]
    """Each one's RMS difference from the original, over the original's RMS."""
    layers: list[LayerReport]
    """The worst first."""


@dataclass(frozen=True)
class NodeCost:
    name: str
    op: str
    iops: int
    cvm_ops: int


@dataclass(frozen=True)
class Cost:
    """The price of one run. The two totals are None if it is not finite."""

    iops: int | None
    """For each node, its weight in the table of operators times the size of its output."""
    cvm_ops: int | None
    """What CVM charges: its own weights, and 5 for each element of each tensor."""
    nodes: list[NodeCost]
    unbounded_because: str


def _as_dict(inputs: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise Error(f"inputs are a dict from names to arrays, not {type(inputs).__name__}")
    return dict(inputs)


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _as_limit(number: float | None) -> int | None:
    return None if number is None else int(min(number, 2**62))


class Model:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(self, core: _core.Model, report: QuantizeReport | None = None) -> None:
        self._core = core
        self.report = report
        """What `quantize` found, if it made this model."""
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

    def cost(self, shapes: Mapping[str, Iterable[int]] | None = None) -> Cost:
        """Prices a run, without running.

        Args:
            shapes: For inputs with open extents. An open first extent is otherwise 1.
        """
        lists = {name: list(shape) for name, shape in (shapes or {}).items()}
        iops, cvm_ops, nodes, because = self._core.cost(lists)
        shares = [NodeCost(*node) for node in nodes]
        return Cost(None, None, shares, because) if because else Cost(iops, cvm_ops, shares, "")

    @property
    def tensor_names(self) -> list[str]:
        """What the nodes of the file's main graph compute."""
        return self._core.tensor_names()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .bml file. An old one stays until the new one is whole."""
        self._core.save(path)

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
    max_cost: float | None = None,
    max_memory: float | None = None,
    tune: bool = False,
) -> Model:
    """Loads an .onnx, .tflite, .pb or .bml file, the .xml file of OpenVINO IR, or a CVM folder.

    Args:
        threads: 0 means every CPU that this process may use.
        device: "cpu", "opencl" for the first OpenCL device, or any name from `devices()`.
        precision: "f32"; "fast" to let OpenCL keep weights as float16; or "f16" to round what
            convolutions and products multiply to float16.
        optimize: If false, every operator runs as it is, on the slow plain evaluator.
        max_plans: How many sets of input shapes keep their compiled plan.
        disabled_rules: Rewrite rules to leave out, from `rule_names()`.
        max_cost: Refuse a run of more iops, and a model with no finite cost, before any work.
        max_memory: The same for the bytes of its weights, the values between steps, and outputs.
        tune: On OpenCL, time the tile sizes, and keep the best for later loads.
    """
    rules, cost, memory = _as_list(disabled_rules), _as_limit(max_cost), _as_limit(max_memory)
    return Model(
        _core.load(
            path,
            threads,
            device,
            precision,
            bool(optimize),
            max_plans,
            rules,
            cost,
            memory,
            bool(tune),
        )
    )


def _show_progress(task: str, done: int, total: int) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        bar = "#" * (30 * done // total if total else 0)
        print(f"\r{task:<26} [{bar:<30}] {done}", end="\n" * (done == total), file=sys.stderr)


def quantize(
    path: str | os.PathLike[str],
    samples: Iterable[Mapping[str, ArrayLike]],
    to: str = "int8",
    *,
    method: str = "mse",
    budget: float | None = None,
    smooth: bool = True,
    correct_bias: bool = True,
    threads: int = 0,
    progress: Callable[[str, int, int], object] = _show_progress,
) -> Model:
    """Calibrates a float model, and returns its quantized form with a `report`.

    Args:
        samples: Inputs as `run` takes them. They are read once, and wait in a temporary file.
        to: "int8"; or "exact", for integers alone between the inputs and the outputs.
        method: How ranges are chosen: "mse" for the least error, or "minmax".
        budget: The most error that an output may have. For int8 it is 0.1 by default, and
            layers stay in float to meet it.
        smooth: Move the outliers of some channels into the weights, where that lowers the error.
        correct_bias: Take out the mean error that rounding the weights makes.
        progress: Gets (task, done, total). By default it draws a bar on a terminal.
    """
    if isinstance(samples, str | Mapping) or not isinstance(samples, Iterable):
        raise Error(f"samples are an iterable of input dicts, not {type(samples).__name__}")
    dicts = map(_as_dict, samples)
    core, count, outputs, layers = _core.quantize(
        path,
        lambda: next(dicts, None),
        progress,
        to,
        method,
        budget,
        bool(smooth),
        bool(correct_bias),
        threads,
    )
    return Model(core, QuantizeReport(count, outputs, [LayerReport(*layer) for layer in layers]))
