"""The engines that are compared, behind one interface. Each is imported only when it is used."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Runner = Callable[[Arrays], list[NDArray[Any]]]


def load_bitmill(path: Path, threads: int) -> Runner:
    import bitmill

    model = bitmill.load(path, threads=threads)
    return lambda inputs: list(model.run(inputs).values())


def load_onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(path: Path, threads: int) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would phone home.
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True).values())


ENGINES: dict[str, Callable[[Path, int], Runner]] = {
    "bitmill": load_bitmill,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
PEERS = ("onnxruntime", "openvino")
