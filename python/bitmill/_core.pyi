import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Declared: TypeAlias = tuple[str, tuple[int | None, ...] | None, np.dtype[Any]]

class Error(Exception): ...

class Model:
    def inputs(self) -> list[_Declared]: ...
    def outputs(self) -> list[_Declared]: ...
    def run(self, inputs: dict[str, ArrayLike], /) -> dict[str, NDArray[Any]]: ...
    def reset_state(self) -> None: ...

def load(
    path: str | os.PathLike[str],
    threads: int,
    device: str,
    precision: str,
    optimize: bool,
    max_plans: int,
    /,
) -> Model: ...
def version() -> str: ...
