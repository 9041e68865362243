"""Builds, saves and evaluates small graphs with OpenVINO."""

import sys

import numpy as np
import pytest

sys.modules["openvino_telemetry"] = None  # It would phone home.
ov = pytest.importorskip("openvino")
op = pytest.importorskip("openvino.opset12")


class Building:
    """The graph that is being built."""

    random = np.random.default_rng(0)
    parameters = ()
    feed = None


def start():
    Building.random, Building.parameters, Building.feed = np.random.default_rng(0), [], {}


def noise(*shape):
    return Building.random.standard_normal(shape).astype(np.float32)


def uniform(*shape):
    return Building.random.random(shape, np.float32)


def f32(*values):
    return np.float32(values)


def given(value, shape=None):
    """An input of the model, with `value` to feed it. Plain integers are int32."""
    value = value if hasattr(value, "dtype") else np.int32(value)
    name = f"x{len(Building.feed)}"
    Building.feed[name] = np.asarray(value)
    Building.parameters.append(op.parameter(shape or value.shape, value.dtype.type, name=name))
    return Building.parameters[-1]


def node(name, inputs, **attributes):
    """For the operators that have no Python function."""
    from openvino.utils.node_factory import NodeFactory

    return NodeFactory("opset12").create(name, [given(x).output(0) for x in inputs], attributes)


def save(folder, nodes, sinks=()):
    """Every output of the nodes is one of the model's. Returns the path, and the inputs."""
    nodes = nodes if isinstance(nodes, list) else [nodes]
    outputs = [
        y for made in nodes for y in (made.outputs() if hasattr(made, "outputs") else [made])
    ]
    model = ov.Model([op.result(y) for y in outputs], list(sinks), Building.parameters)
    ov.serialize(model, folder / "m.xml", folder / "m.bin")
    return folder / "m.xml", Building.feed


def compile_openvino(path):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return ov.Core().compile_model(path, "CPU", settings).create_infer_request()


def run_openvino(path, feed):
    return list(compile_openvino(path).infer(list(feed.values())).values())
