import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Declared: TypeAlias = tuple[str, tuple[int | None, ...] | None, np.dtype[Any]]

class Error(Exception): ...

class Model:
    def inputs(self) -> list[_Declared]: ...
    def outputs(self) -> list[_Declared]: ...
    def run(
        self, inputs: dict[str, ArrayLike], names: list[str] | None, /
    ) -> dict[str, NDArray[Any]]: ...
    def trace(self, inputs: dict[str, ArrayLike], /) -> dict[str, NDArray[Any]]: ...
    def cost(
        self, shapes: dict[str, list[int]], /
    ) -> tuple[int, int, list[tuple[str, str, int, int]], str]: ...
    def tensor_names(self) -> list[str]: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    def reset_state(self) -> None: ...

def load(
    path: str | os.PathLike[str],
    threads: int,
    device: str,
    precision: str,
    optimize: bool,
    max_plans: int,
    disabled_rules: list[str],
    max_cost: int | None,
    max_memory: int | None,
    tune: bool,
    /,
) -> Model: ...
def quantize(
    path: str | os.PathLike[str],
    next_sample: Callable[[], dict[str, ArrayLike] | None],
    progress: Callable[[str, int, int], object],
    to: str,
    method: str,
    budget: float | None,
    smooth: bool,
    correct_bias: bool,
    threads: int,
    /,
) -> tuple[Model, int, dict[str, float], list[tuple[str, float, bool]]]: ...
def devices() -> dict[str, str]: ...
def rule_names() -> list[str]: ...
def version() -> str: ...
