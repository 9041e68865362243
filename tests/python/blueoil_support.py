"""Writes frozen TensorFlow graphs, in protobuf's wire format."""

import struct

import numpy as np

DTYPES = {"float32": 1, "int32": 3, "uint8": 4, "int64": 9}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def shape_proto(shape):
    return b"".join(field(2, field(1, extent)) for extent in shape)


def attribute(value):
    """A tuple is a shape, and a list is one of integers."""
    if isinstance(value, np.dtype):
        return field(6, DTYPES[value.name])
    if isinstance(value, np.ndarray):
        parts = DTYPES[value.dtype.name], shape_proto(value.shape), value.tobytes()
        return field(8, b"".join(map(field, (1, 2, 4), parts)))
    if isinstance(value, list):
        return field(1, field(3, b"".join(map(varint, value))))
    if isinstance(value, tuple):
        return field(7, shape_proto(value))
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def node(name, op, inputs=(), **attributes):
    entries = (field(1, key) + field(2, attribute(value)) for key, value in attributes.items())
    parts = *(field(3, x) for x in inputs), *(field(5, entry) for entry in entries)
    return field(1, name) + field(2, op) + b"".join(parts)


class Frozen:
    """`graph.Relu(graph.x)` adds a node and returns its name. Other operands become constants."""

    def __init__(self, x):
        self.x, self.nodes, self.library, self.ops = "images", [], b"", {"Placeholder"}
        self.nodes.append(node(self.x, "Placeholder", dtype=x.dtype, shape=x.shape))

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        return self.Const(value=array.astype(np.float32 if array.dtype.kind == "f" else np.int32))

    def __getattr__(self, op):
        def add(*operands, **attributes):
            inputs = [self._name(operand) for operand in operands]
            self.ops.add(op)
            self.nodes.append(node(name := f"n{len(self.nodes)}", op, inputs, **attributes))
            return name

        return add

    def define(self, function, op):
        """Gives the function a body that has this operator."""
        self.library += field(1, field(1, field(1, function)) + field(3, node("inner", op)))

    def save(self, folder, y, dtype=np.float32):
        self.ops.add("Identity")
        nodes = [node("output", "Identity", [y], T=np.dtype(dtype)), *self.nodes]
        (folder / "m.pb").write_bytes(b"".join(field(1, n) for n in nodes) + field(2, self.library))
        return folder / "m.pb"
