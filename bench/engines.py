"""The engines that are compared, behind one interface. Each is imported only when it is used."""

import importlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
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

    if path.suffix == ".xml":  # It cannot read IR, so it gets the same network as ONNX.
        path = path.with_suffix(".dynamo.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def import_openvino() -> ModuleType:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would phone home.
    return importlib.import_module("openvino")


def load_openvino(path: Path, threads: int) -> Runner:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = import_openvino().Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True).values())


def load_litert(path: Path, threads: int) -> Runner:
    """With its default delegate, XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    places = {detail["name"]: detail["index"] for detail in interpreter.get_input_details()}
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        for name, array in inputs.items():
            interpreter.set_tensor(places[name], array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def load_qonnx(path: Path) -> Runner:
    """The package's executor needs every shape, and a domain for each of its operators."""
    import onnx
    import onnxruntime
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.core.onnx_exec import execute_onnx
    from qonnx.transformation.fold_constants import FoldConstants
    from qonnx.transformation.infer_shapes import InferShapes

    onnxruntime.set_default_logger_severity(3)
    domain, proto = "qonnx.custom_op.general", onnx.load(path)
    for node in proto.graph.node:
        if node.op_type == "Quant":
            node.domain = domain
    for opset in proto.opset_import:
        if opset.domain == domain:
            opset.version = 2
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    for x in proto.graph.input:
        for extent in x.type.tensor_type.shape.dim:
            extent.dim_value = extent.dim_value or 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = ModelWrapper(proto, fix_missing_initializer_valueinfo=True).transform(InferShapes())
        if not model.check_all_tensor_shapes_specified():
            model = model.transform(FoldConstants())
    for node in model.get_nodes_by_op_type("Im2Col"):  # It needs its input's type written down.
        model.set_tensor_datatype(node.input[0], model.get_tensor_datatype(node.input[0]))
    return lambda inputs: list(execute_onnx(model, inputs).values())


ENGINES: dict[str, Callable[[Path, int], Runner]] = {
    "bitmill": load_bitmill,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "litert": load_litert,
}


def engines_for(path: Path) -> tuple[str, ...]:
    """bitmill, the peer whose answers count, and another."""
    return ("bitmill", "litert" if path.suffix == ".tflite" else "onnxruntime", "openvino")
