import os
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

_Declared: TypeAlias = tuple[str, tuple[int | None, ...] | None, str]

class Error(Exception): ...

class Model:
    def inputs(self) -> list[_Declared]: ...
    def outputs(self) -> list[_Declared]: ...
    def run(self, inputs: dict[str, ArrayLike], /) -> dict[str, NDArray[Any]]: ...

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
