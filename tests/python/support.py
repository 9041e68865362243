"""Builds small ONNX models, and checks bitmill against its oracles on them."""

import io
import os
import tarfile
import tempfile
from unittest import mock

import bitmill
import numpy as np
import onnx
from engines import load_qonnx
from onnx import helper, numpy_helper
from PIL import Image

ISAS = ("scalar", "avx2", "avx2-vnni", "avx512")
QONNX = "qonnx.custom_op.general"


class Net:
    """A model under construction: `net.Relu(x)` adds a node and returns its output's name.

    An operand may be a name, None, or anything that NumPy makes an array of.
    """

    def __init__(self, seed=0, opset=21):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []
        self.feed = {}

    def noise(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def weights(self, *shape):
        """Noise that keeps a layer's output about as large as its input."""
        return self.noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def input(self, *shape, value=None, declared=None):
        value = self.noise(*shape) if value is None else np.asarray(value)
        name = f"x{len(self.inputs)}"
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, dtype, declared or value.shape))
        self.feed[name] = value
        return name

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray):
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            results = [f"{name}_{i}" for i in range(outputs)]
            inputs = [self._name(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, *outputs):
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, declared, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [
            helper.make_opsetid(name, 1)
            for name in {n.domain for n in self.nodes} & {"com.microsoft", QONNX}
        ]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        try:
            inferred = onnx.shape_inference.infer_shapes(model).graph.output
        except onnx.shape_inference.InferenceError:
            inferred = declared
        for output, known in zip(model.graph.output, inferred, strict=True):
            output.type.tensor_type.elem_type = known.type.tensor_type.elem_type or 1
        return model

    def save(self, folder, *outputs):
        path = folder / "net.onnx"
        onnx.save(self.model(*outputs), path)
        return path


def load_with_isa(path, isa, **options):
    with mock.patch.dict(os.environ, BITMILL_ISA=isa):
        return bitmill.load(path, **options)


def run_onnxruntime(path, feed):
    import onnxruntime  # The OpenCL tests run on machines without it.

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, feed)


def run_qonnx(path, feed):
    return load_qonnx(path)(feed)


def assert_close(actual, expected, tolerance=2e-5, scale=0):
    """Floats may differ by `tolerance` times their largest finite value, or times `scale` if that
    is larger. The rest must be equal."""
    for got, wanted in zip(actual.values(), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=scale)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(got, wanted)


def bits(outputs):
    """The outputs' bytes, with every NaN made the same."""
    return [
        (np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array).tobytes()
        for array in outputs.values()
    ]


def saved_and_loaded(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.bml")
        return bitmill.load(f"{folder}/model.bml", threads=1)


def check_exactly(path, feed):
    """Every instruction set gives the plain evaluator's bytes. Returns the outputs."""
    plain = bitmill.load(path, optimize=False).run(feed)
    for isa, threads in zip(ISAS, (2, 1, 3, 2), strict=True):
        assert bits(load_with_isa(path, isa, threads=threads).run(feed)) == bits(plain), isa
    return list(plain.values())


def check(path, feed, expected=None, **limits):
    """The kernels and the plain evaluator agree with ONNX Runtime, and the kernels give the same
    bytes on every instruction set and thread count, and from a saved file."""
    expected = run_onnxruntime(path, feed) if expected is None else expected
    assert_close(bitmill.load(path, optimize=False).run(feed), expected, **limits)
    model = bitmill.load(path, threads=1)
    first = model.run(feed)
    assert bits(saved_and_loaded(model).run(feed)) == bits(first)
    assert_close(first, expected, **limits)
    for isa, threads in zip(ISAS, (2, 3, 1, 2), strict=True):
        assert bits(load_with_isa(path, isa, threads=threads).run(feed)) == bits(first), isa


def photos(corpus):
    with tarfile.open(corpus / "data/imagenet-sample.tar") as archive:
        for member in archive:
            file = io.BytesIO(archive.extractfile(member).read())
            yield Image.open(file).convert("RGB"), int(member.name[:3])
