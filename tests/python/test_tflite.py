"""TFLite, against LiteRT's reference kernels."""

import json

import bitmill
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import Net, check

noise = Net().noise


def run_litert(path, x):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]


def check_on_noise(path, seed=0, **limits):
    (info,) = bitmill.load(path).inputs
    shape = [extent or 1 for extent in info.shape]
    random = np.random.default_rng(seed)
    values = (
        random.normal(0, 2, shape) if info.dtype.kind == "f" else random.integers(0, 256, shape)
    )
    x = values.astype(info.dtype)
    check(path, {info.name: x}, run_litert(path, x), **limits)


def quantized(values, *scales, zero=0, axis=0):
    zeros = [zero] * len(scales)
    return values, schema.QuantizationParametersT(
        scale=scales, zeroPoint=zeros, quantizedDimension=axis
    )


def save_operator(folder, op, options, x, *constants, y=None):
    """A model of one operator. A tensor is an array, or `quantized`; `y` defaults to x's type."""
    operands = [x, *constants, x if y is None else y]
    tensors, buffers = [], [schema.BufferT()]
    for i, operand in enumerate(operands):
        array, quantization = operand if isinstance(operand, tuple) else (operand, None)
        is_constant = 0 < i <= len(constants)
        if is_constant:
            buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        tensors.append(
            schema.TensorT(
                shape=list(array.shape),
                type=kind,
                buffer=i * is_constant,
                name=f"t{i}",
                quantization=quantization,
            )
        )
    last = len(operands) - 1
    node = schema.OperatorT(inputs=list(range(last)), outputs=[last], builtinOptions=options)
    if options is not None:
        node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    code = getattr(schema.BuiltinOperator, op)
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[last], operators=[node])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (folder / "m.tflite").write_bytes(builder.Output())
    return folder / "m.tflite"


def int8s(*shape):
    return (noise(*shape) * 40).clip(-127, 127).astype(np.int8)


X = noise(2, 7, 6, 4)
Q = quantized(int8s(2, 7, 6, 4), 0.05, zero=-7)
WIDER = quantized(Q[0], 0.083, zero=11)
POOL = schema.Pool2DOptionsT(
    strideW=2, strideH=1, filterWidth=3, filterHeight=2, fusedActivationFunction=1
)
CONV = {"strideW": 1, "strideH": 2, "dilationWFactor": 2, "fusedActivationFunction": 3}
SCALES = 0.002, 0.0031, 0.0007, 0.005
SLICE = schema.StridedSliceOptionsT(beginMask=4, endMask=2, shrinkAxisMask=1)

# An operator, its options, its input and its constants; then its result, if of another type.
CASES = [
    *[((op, None, X), None) for op in ["HARD_SWISH", "LOGISTIC", "RELU", "RELU6", "TANH"]],
    *[
        ((op, getattr(schema, f"{op.title()}OptionsT")(2), X, noise(6, 1)), None)
        for op in ["ADD", "DIV", "MUL", "SUB"]
    ],
    *[((op, POOL, x), None) for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] for x in (X, Q)],
    *[(("PAD", None, x, np.int32([[0, 0], [1, 2], [0, 3], [1, 0]])), None) for x in (X, Q)],
    *[
        (("RESIZE_BILINEAR", schema.ResizeBilinearOptionsT(**how), X, np.int32([11, 4])), None)
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ],
    *[
        (
            (
                "RESIZE_NEAREST_NEIGHBOR",
                schema.ResizeNearestNeighborOptionsT(**how),
                Q,
                np.int32([14, 3]),
            ),
            None,
        )
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ],
    (("ADD", schema.AddOptionsT(1), Q, quantized(int8s(4), 0.02, zero=3)), WIDER),
    (("CONCATENATION", schema.ConcatenationOptionsT(axis=-2), X, X), None),
    (("CONV_2D", schema.Conv2DOptionsT(**CONV), X, noise(6, 3, 2, 2), noise(6)), None),
    (
        (
            "CONV_2D",
            schema.Conv2DOptionsT(padding=1, **CONV),
            Q,
            quantized(int8s(4, 3, 2, 4), *SCALES),
            quantized(np.int32([9, -900, 0, 77]), *[s * 0.05 for s in SCALES]),
        ),
        WIDER,
    ),
    (
        (
            "DEPTHWISE_CONV_2D",
            schema.DepthwiseConv2DOptionsT(depthMultiplier=2, **CONV),
            X,
            noise(1, 3, 2, 8),
            noise(8),
        ),
        None,
    ),
    (("DEQUANTIZE", None, Q), X),
    (("FULLY_CONNECTED", schema.FullyConnectedOptionsT(), X, noise(5, 24), noise(5)), None),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(keepNumDims=True),
            Q,
            quantized(int8s(50, 4), 0.004),
        ),
        WIDER,
    ),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(),
            quantized(int8s(3000, 9), 0.05),
            quantized(int8s(4, 9), *SCALES),
        ),
        WIDER,
    ),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(),
            quantized(int8s(3000, 9).view(np.uint8), 0.05, zero=120),
            quantized(int8s(4, 9).view(np.uint8), 0.0013, zero=131),
        ),
        quantized(Q[0].view(np.uint8), 0.083, zero=99),
    ),
    (("LEAKY_RELU", schema.LeakyReluOptionsT(0.3), X), None),
    (("MEAN", schema.ReducerOptionsT(True), X, np.int32([1, 2])), None),
    (("PRELU", None, X, noise(1, 1, 4)), None),
    (("QUANTIZE", None, X), Q),
    (("QUANTIZE", None, Q), WIDER),
    (("RESHAPE", schema.ReshapeOptionsT([-1, 8]), X), None),
    (("SOFTMAX", schema.SoftmaxOptionsT(0.7), X), None),
    (
        ("SOFTMAX", schema.SoftmaxOptionsT(0.7), quantized(int8s(4000, 5), 0.06)),
        quantized(Q[0], 1 / 256, zero=-128),
    ),
    (("SQUEEZE", schema.SqueezeOptionsT([1]), noise(1, 1, 3)), None),
    (("STRIDED_SLICE", SLICE, X, *np.int32([[1, 2, 0, 3], [2, 0, 5, 0], [1, 2, 1, -1]])), None),
    (("TRANSPOSE", None, X, np.int32([3, 0, 2, 1])), None),
]


@pytest.mark.parametrize(("operator", "result"), CASES, ids=[case[0][0] for case in CASES])
def test_operator(operator, result, tmp_path):
    check_on_noise(save_operator(tmp_path, *operator, y=result))


def test_every_listed_operator_has_a_case(cli):
    assert set(json.loads(cli("ops", "--json").stdout)["tflite"]) == {case[0][0] for case in CASES}


@pytest.mark.parametrize(
    "name",
    [
        "ad-autoencoder-int8",
        "blazeface-short-range-fp16",
        "kws-dscnn-int8",
        "mobilenetv1-0.5-160-uint8",
        "resnet8-cifar10-float",
        "resnet8-cifar10-int8",
        "vww-mobilenetv1-int8",
    ],
)
def test_models_of_the_corpus(name, corpus):
    for seed in range(2):
        check_on_noise(corpus / "tflite" / f"{name}.tflite", seed)


def test_what_is_not_supported_is_refused(tmp_path):
    with pytest.raises(bitmill.Error, match="TANH node 't1': its quantized int8 form"):
        bitmill.load(save_operator(tmp_path, "TANH", None, Q))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = save_operator(tmp_path, "PRELU", None, X, noise(4))
    whole = path.read_bytes()
    for length in range(0, len(whole) - 16, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(bitmill.Error, match="cut short"):
            bitmill.load(path)
