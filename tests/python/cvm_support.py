"""Writes small CVM models, and calls CVM's C API."""

import ctypes
import json
import struct

import numpy as np


def params_of(arrays):
    names = b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays)
    tensors = b"".join(
        struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, x.ndim, 0, 8 * x.itemsize, 1)
        + struct.pack(f"<{x.ndim + 1}q", *x.shape, x.nbytes)
        + x.tobytes()
        for x in arrays.values()
    )
    count = struct.pack("<Q", len(arrays))
    return struct.pack("<QQ", 0xF7E58D4F05049CB7, 0) + count + names + count + tensors


class Cvm:
    """A model under construction. A tensor is a reference to it."""

    def __init__(self):
        self.nodes, self.attributes, self.shapes, self.precisions = [], [], [], []
        self.params, self.feed = {}, {}

    def _add(self, node, attributes, shapes, precision):
        self.nodes.append(node)
        self.attributes.append(json.dumps({key: str(value) for key, value in attributes.items()}))
        self.shapes += [list(shape) for shape in shapes]
        self.precisions += [precision] * len(shapes)
        return [[len(self.nodes) - 1, i] for i in range(len(shapes))]

    def variable(self, array, precision=None):
        """The first is the input. By default it has the least precision that holds it."""
        precision = precision or int(abs(array).max()).bit_length() + 1
        name = f"p{len(self.nodes)}" if self.feed else "data"
        (self.params if self.feed else self.feed)[name] = array.astype(
            np.int8 if precision <= 8 else np.int32
        )
        return self._add({"op": "null", "name": name, "inputs": []}, {}, [array.shape], precision)[
            0
        ]

    def add(self, op, inputs, *shapes, **attributes):
        node = {"op": "cvm_op", "name": f"n{len(self.nodes)}", "inputs": inputs}
        return self._add({**node, "attrs": {"func_name": f"{op}_7"}}, attributes, shapes, -1)

    def save(self, folder, heads, edit=lambda graph: None):
        lists = {
            "shape": ["list_shape", self.shapes],
            "precision": ["list_int", self.precisions],
            "storage_id": ["list_int", list(range(len(self.shapes)))],
            "op_attrs": ["list_str", self.attributes],
        }
        edit(graph := {"nodes": self.nodes, "heads": heads, "attrs": lists, "version": "cvm_1.1.0"})
        (folder / "symbol").write_text(json.dumps(graph))
        (folder / "params").write_bytes(params_of(self.params))
        return folder


class CApi:
    def __init__(self, build):
        self.library = ctypes.CDLL(build / "libcvm_runtime.so")

    def load(self, folder, device=0):
        """The status, and the model."""
        symbol, params = ((folder / name).read_bytes() for name in ("symbol", "params"))
        model = ctypes.c_void_p()
        arguments = symbol, len(symbol), params, len(params), ctypes.byref(model), device, 0
        return self.library.CVMAPILoadModel(*arguments), model

    def get(self, name, subject):
        size = ctypes.c_ulonglong()
        assert getattr(self.library, f"CVMAPIGet{name}")(subject, ctypes.byref(size)) == 0
        return size.value

    def text(self, name, model):
        text = ctypes.create_string_buffer(32)
        assert getattr(self.library, f"CVMAPIGet{name}")(model, text) == 0
        return text.value.decode()

    def run(self, model, data):
        output = ctypes.create_string_buffer(self.get("OutputLength", model))
        return self.library.CVMAPIInference(model, data, len(data), output), output.raw
