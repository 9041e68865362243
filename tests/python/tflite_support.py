"""Writes small TFLite models, and runs them on LiteRT's reference kernels."""

import flatbuffers.flexbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def litert(path, kernels=OpResolverType.BUILTIN_REF):
    """A function from the one input to the outputs."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def run(x):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]

    return run


def quantized(values, *scales, zero=0, axis=0):
    zeros = [zero] * len(scales)
    return values, schema.QuantizationParametersT(
        scale=scales, zeroPoint=zeros, quantizedDimension=axis
    )


class Writer:
    """A model under construction. A tensor is described by an array, or by `quantized`."""

    def __init__(self):
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()]
        )
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, like, **fields):
        array, quantization = like if isinstance(like, tuple) else (like, None)
        fields.setdefault("type", getattr(schema.TensorType, array.dtype.name.upper()))
        name = f"t{len(self.graph.tensors)}"
        self.graph.tensors.append(
            schema.TensorT(shape=list(array.shape), name=name, quantization=quantization, **fields)
        )
        return len(self.graph.tensors) - 1

    def constant(self, like):
        array = like[0] if isinstance(like, tuple) else like
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(like, buffer=len(self.model.buffers) - 1)

    def input(self, like):
        self.graph.inputs.append(self.tensor(like))
        return self.graph.inputs[-1]

    def add(self, op, options, inputs, results):
        """An input is a tensor's number, None, or a constant. Returns the results' numbers."""
        inputs = [
            -1 if x is None else x if isinstance(x, int) else self.constant(x) for x in inputs
        ]
        outputs = [y if isinstance(y, int) else self.tensor(y) for y in results]
        node = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=outputs
        )
        if isinstance(options, dict):
            node.customOptions = list(flatbuffers.flexbuffers.Dumps(options))
        elif options is not None:
            node.builtinOptions = options
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        code = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        custom = op if code == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(
            schema.OperatorCodeT(
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                customCode=custom,
                version=1 + (op == "BROADCAST_TO"),
            )
        )
        self.graph.operators.append(node)
        return outputs

    def save(self, folder):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        (folder / "m.tflite").write_bytes(builder.Output())
        return folder / "m.tflite"


class Input:
    """Marks the operand that is the model's input, where that is not the first."""

    def __init__(self, like):
        self.like = like


def save_operator(folder, op, options, *operands, y=None):
    """A model of one operator. `y` is its result or a list of them, by default like the input."""
    if not any(isinstance(operand, Input) for operand in operands):
        operands = Input(operands[0]), *operands[1:]
    (x,) = (operand.like for operand in operands if isinstance(operand, Input))
    writer = Writer()
    inputs = [writer.input(x) if isinstance(operand, Input) else operand for operand in operands]
    writer.graph.outputs = writer.add(
        op, options, inputs, y if isinstance(y, list) else [x if y is None else y]
    )
    return writer.save(folder)
