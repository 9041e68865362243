"""Runs a .tflite file in Larq Compute Engine, and prints the median milliseconds of the runs.

Its wheel needs NumPy 1, so it has a process of its own, with `build/larq` as PYTHONPATH.
"""

import argparse
import importlib.util
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "input", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--reference", action="store_true", help="its kernel for any layer")
    arguments = parser.parse_args()

    # The package itself would import TensorFlow, which the interpreter does not need.
    package = importlib.util.find_spec("larq_compute_engine")
    assert package is not None
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    lite = importlib.import_module("larq_compute_engine.tflite.python.interpreter_wrapper_lite")

    model, x = arguments.model.read_bytes(), np.load(arguments.input)
    interpreter = lite.LiteInterpreter(
        model, 1, arguments.reference, False, not arguments.reference
    )
    np.save(arguments.output, interpreter.predict([x])[0])
    seconds = timeit.repeat(lambda: interpreter.predict([x]), repeat=arguments.runs, number=1)
    print(1e3 * statistics.median(seconds))


if __name__ == "__main__":
    main()
