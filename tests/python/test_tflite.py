"""TFLite, against LiteRT's reference kernels."""

import json

import bitmill
import numpy as np
import pytest
from support import assert_close, check
from tflite_cases import CASES, Q, X, i32, noise
from tflite_support import OpResolverType, Writer, litert, quantized, save_operator, schema


def check_on_noise(path, seed=0, **limits):
    (info,) = bitmill.load(path).inputs
    shape = [1 if extent is None else extent for extent in info.shape]
    random = np.random.default_rng(seed)
    values = (
        random.normal(0, 2, shape)
        if info.dtype.kind == "f"
        else random.integers(0, 2 if info.dtype.kind == "b" else 256, shape)
    )
    x = np.asarray(values).astype(info.dtype)
    check(path, {info.name: x}, litert(path)(x), **limits)


def spectrum(writer):
    complex_numbers = np.zeros((2, 1, 9), np.complex64)
    z = writer.add("RFFT2D", None, [writer.input(noise(2, 1, 13)), i32(1, 16)], [complex_numbers])
    z = writer.add("RESHAPE", None, [*z, i32(2, 9)], [complex_numbers])
    writer.graph.outputs = [
        writer.add(op, None, z, [X])[0] for op in ["COMPLEX_ABS", "REAL", "IMAG"]
    ]


def loop_and_branch(writer):
    """Halves its input until the first element is small, and then negates it or not."""
    row, flag = noise(3), np.array([True])
    x = writer.input(row)
    y = writer.add("WHILE", schema.WhileOptionsT(1, 2), [x], [row])
    first = writer.add("SLICE", None, [x, i32(0), i32(1)], [row[:1]])
    sign = writer.add("LESS", None, [*first, np.float32([0])], [flag])
    writer.graph.outputs = writer.add("IF", schema.IfOptionsT(2, 3), sign + y, [row])
    writer.begin_subgraph()
    first = writer.add("SLICE", None, [writer.input(row), i32(0), i32(1)], [row[:1]])
    writer.graph.outputs = writer.add("GREATER", None, [*first, np.float32([0.01])], [flag])
    for factor in (0.5, -1):
        writer.begin_subgraph()
        writer.graph.outputs = writer.add(
            "MUL", schema.MulOptionsT(), [writer.input(row), np.float32([factor])], [row]
        )


def streaming(writer):
    row = noise(3)

    def handle():
        resource = writer.tensor(np.array(0, np.int32), type=schema.TensorType.RESOURCE)
        return writer.add("VAR_HANDLE", schema.VarHandleOptionsT("", "sum"), [], [resource])

    writer.add("CALL_ONCE", schema.CallOnceOptionsT(1), [], [])
    variable = handle()
    old = writer.add("READ_VARIABLE", None, variable, [row])
    writer.graph.outputs = writer.add("ADD", schema.AddOptionsT(), [writer.input(row), *old], [row])
    writer.add("ASSIGN_VARIABLE", None, variable + writer.graph.outputs, [])
    writer.begin_subgraph()
    writer.add("ASSIGN_VARIABLE", None, [*handle(), row], [])


def lstm(writer, coupled=False):
    def four(*shape):
        return [None if coupled else noise(*shape), *noise(3, *shape)]

    state = [writer.tensor(noise(2, 5), isVariable=True) for _ in "hc"]
    operands = [
        writer.input(noise(2, 6, 3)),
        *four(5, 3),
        *four(5, 5),
        *four(5)[:3],
        *four(5),
        None,
        None,
        *state,
    ]
    options = schema.UnidirectionalSequenceLSTMOptionsT(4, cellClip=1.2, timeMajor=False)
    writer.graph.outputs = writer.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", options, operands, [noise(2, 6, 5)]
    )


GRAPHS = [spectrum, loop_and_branch, streaming, lstm, lambda writer: lstm(writer, coupled=True)]


@pytest.mark.parametrize(("operator", "result"), CASES, ids=[case[0][0] for case in CASES])
def test_operator(operator, result, tmp_path):
    path = save_operator(tmp_path, *operator, y=result)
    if (
        operator[0] == "LOCAL_RESPONSE_NORMALIZATION"
    ):  # The reference drops a window's last channel.
        check(path, {"t0": X}, litert(path, OpResolverType.BUILTIN)(X))
    else:
        check_on_noise(path)


@pytest.mark.parametrize("build_graph", GRAPHS)
def test_graphs_over_several_runs(build_graph, tmp_path):
    build_graph(writer := Writer())
    check_on_noise(path := writer.save(tmp_path))
    model, reference = bitmill.load(path), litert(path)
    for x in noise(4, *model.inputs[0].shape):
        assert_close(model.run({model.inputs[0].name: x}), reference(x))


def test_every_listed_operator_has_a_case(cli):
    writers = [Writer() for _ in GRAPHS]
    for build_graph, writer in zip(GRAPHS, writers, strict=True):
        build_graph(writer)
    codes = {code.builtinCode for writer in writers for code in writer.model.operatorCodes}
    names = {name for name, code in vars(schema.BuiltinOperator).items() if code in codes}
    listed = set(json.loads(cli("ops", "--json").stdout)["tflite"])
    larq = {"LceBconv2d", "LceBMaxPool2d", "LceDequantize", "LceQuantize"}  # In test_larq.py.
    assert listed == names | larq | {case[0][0] for case in CASES}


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
    with pytest.raises(bitmill.Error, match="SIN node 't1': its quantized int8 form"):
        bitmill.load(save_operator(tmp_path, "SIN", None, Q))
    with pytest.raises(bitmill.Error, match="TANH node 't1': its quantized int16 form"):
        bitmill.load(save_operator(tmp_path, "TANH", None, quantized(np.int16([1]), 0.1)))
    with pytest.raises(bitmill.Error, match="Spin node 't1': the operator is not supported"):
        bitmill.load(save_operator(tmp_path, "Spin", None, X))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = save_operator(tmp_path, "PRELU", None, X, noise(4))
    whole = path.read_bytes()
    for length in range(0, len(whole) - 16, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(bitmill.Error, match="cut short"):
            bitmill.load(path)
