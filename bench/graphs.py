"""Writes small ONNX graphs to time, one folder for each set, each with its inputs in an .npz."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import Arrays
from numpy.typing import NDArray

RANDOM = np.random.default_rng(0)

Graph = tuple[str, str, Arrays, dict[str, Any]]
"""A name, nodes in ONNX's text syntax that end in `y`, the inputs, and the constants."""


def noise(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, np.float32)


def weights(*shape: int) -> NDArray[np.float32]:
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def recurrent(kind: str, steps: int, batch: int, hidden: int, directions: int) -> Graph:
    gates = {"LSTM": 4, "GRU": 3}[kind] * hidden
    settings = f'hidden_size={hidden}, direction="{["forward", "bidirectional"][directions - 1]}"'
    settings += ", linear_before_reset=1" * (kind == "GRU")
    w, r = noise(2, directions, gates, hidden) / np.float32(hidden**0.5)
    return (
        f"{kind.lower()}_{steps}x{batch}x{hidden}x{directions}",
        f"y = {kind}<{settings}>(x, w, r, b)",
        {"x": noise(steps, batch, hidden)},
        {"w": w, "r": r, "b": noise(directions, 2 * gates)},
    )


def convolution(channels: int, extents: list[int], kernel: int, dilation: int) -> Graph:
    rank = len(extents)
    pads = [kernel // 2 * dilation] * 2 * rank
    return (
        f"conv{rank}d_{channels}x{extents[-1]}_k{kernel}",
        f"y = Conv<pads={pads}, dilations={[dilation] * rank}>(x, w)",
        {"x": noise(1, channels, *extents)},
        {"w": weights(channels, channels, *[kernel] * rank)},
    )


def resize(mode: str, shape: tuple[int, ...], scale: float) -> Graph:
    scales = np.array([1, 1, scale, scale], np.float32)
    name = f"resize_{mode}_{shape[1]}x{shape[2]}"
    return name, f'y = Resize<mode="{mode}">(x, , s)', {"x": noise(*shape)}, {"s": scales}


def suppression(count: int, classes: int) -> Graph:
    corners = RANDOM.random((1, count, 2), np.float32)
    boxes = np.concatenate([corners, corners + 0.2 * RANDOM.random((1, count, 2), np.float32)], 2)
    return (
        f"nms_{count}x{classes}",
        "y = NonMaxSuppression(boxes, scores, most, overlap, least)",
        {"boxes": boxes, "scores": RANDOM.random((1, classes, count), np.float32) ** 20},
        {"most": [200], "overlap": np.array([0.5], "f4"), "least": np.array([0.05], "f4")},
    )


def operators() -> Iterator[Graph]:
    for shape in [(100, 1, 128, 1), (100, 1, 256, 2), (50, 16, 256, 1), (30, 1, 1024, 1)]:
        yield recurrent("LSTM", *shape)
    yield recurrent("GRU", 200, 1, 64, 2)
    yield recurrent("GRU", 50, 8, 512, 1)
    yield convolution(128, [4000], 7, 3)
    yield convolution(512, [200], 3, 1)
    yield convolution(32, [16, 32, 32], 3, 1)
    yield resize("linear", (1, 21, 64, 64), 8)
    yield resize("nearest", (1, 128, 40, 40), 2)
    yield resize("cubic", (1, 3, 480, 640), 0.5)
    for name, table, axis in [("rows", (30000, 384), 0), ("columns", (512, 2048), 1)]:
        inputs: Arrays = {"x": noise(*table), "i": RANDOM.integers(0, table[axis], 1000)}
        yield f"gather_{name}", f"y = Gather<axis={axis}>(x, i)", inputs, {}
    for rows, length, k in [(1, 150_000, 50), (1, 27_300, 300), (2048, 64, 4)]:
        yield (
            f"topk_{rows}x{length}_{k}",
            "y, i = TopK(x, k)",
            {"x": noise(rows, length)},
            {"k": [k]},
        )
    yield suppression(8400, 80)
    yield suppression(20000, 1)
    for rows, length in [(64, 1024), (1, 65536), (1000, 64)]:
        yield f"fft_{rows}x{length}", "y = DFT<axis=1>(x)", {"x": noise(rows, length, 2)}, {}
    for length in (512, 2048):
        constants = {"step": length // 4, "window": np.hanning(length).astype(np.float32)}
        yield f"stft_{length}", "y = STFT(x, step, window)", {"x": noise(1, 160_000, 1)}, constants


def chain(length: int) -> str:
    """Cheap operators, with the two inputs taking part all along."""
    forms = [
        "Add(v{0}, z)",
        "Mul(v{0}, half)",
        "Sub(v{0}, x)",
        "Relu(v{0})",
        "Mul(v{0}, g)",
        "Abs(v{0})",
    ]
    nodes = [f"v{i + 1} = {forms[i % len(forms)].format(i)}" for i in range(length)]
    return f"v0 = Neg(x) {' '.join(nodes)} y = Add(v{length}, b)"


def norm(x: str) -> str:
    return f"""m = ReduceMean({x}, last) d = Sub({x}, m) s = Pow(d, two) v = ReduceMean(s, last)
        e = Add(v, half) r = Sqrt(e) n = Div(d, r) k = Mul(n, g) y = Add(k, b)"""


MEMORY_BOUND = {
    "chain_4": chain(2),
    "chain_30": chain(28),
    "gated_gelu": """q = Div(x, root2) e = Erf(q) p = Add(e, one) h = Mul(x, p) k = Mul(h, half)
        y = Mul(k, z)""",
    "where": "c = Greater(x, z) a = Mul(x, g) s = Sigmoid(z) y = Where(c, a, s)",
    "add_layer_norm": "a = Add(x, z) " + norm("a"),
    "rms_norm": """s = Mul(x, x) v = ReduceMean(s, last) e = Add(v, half) r = Sqrt(e)
        i = Reciprocal(r) n = Mul(x, i) y = Mul(n, g)""",
    "masked_softmax": "a = Mul(x, half) m = Add(a, b) y = Softmax(m)",
    "distance": "d = Sub(x, z) s = Mul(d, d) t = ReduceSum(s, last) y = Sqrt(t)",
    "transpose": "y = Transpose<perm=[0, 2, 1]>(x)",
    "transpose_add": "t = Transpose<perm=[1, 0, 2]>(x) a = Add(t, b) y = Relu(a)",
}


def memory_bound() -> Iterator[Graph]:
    sizes = {
        "10k": (2, 10, 128),
        "1m": (4, 160, 384),
        "10m": (8, 400, 768),
        "100m": (16, 1500, 1024),
    }
    for size, shape in sizes.items():
        numbers = {"half": 0.5, "one": 1, "two": 2, "root2": 2**0.5}
        constants: dict[str, Any] = {name: np.float32(x) for name, x in numbers.items()}
        constants |= {"g": noise(shape[2]), "b": noise(shape[2]), "last": [-1]}
        inputs = {"x": noise(*shape), "z": noise(*shape)}
        for name, nodes in MEMORY_BOUND.items():
            used = set(re.findall(r"\w+", nodes))
            yield (
                f"{name}_{size}",
                nodes,
                {key: x for key, x in inputs.items() if key in used},
                {key: x for key, x in constants.items() if key in used},
            )


SETS = {"operators": operators, "memory_bound": memory_bound}


def save(graph: Graph, folder: Path) -> None:
    name, nodes, inputs, constants = graph
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 19]> g () => (y) {{{nodes}}}'
    )
    for key, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(key, dtype, x.shape))
    for key, x in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x), key))
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / f"{name}.onnx")
    np.savez(folder / f"{name}.npz", allow_pickle=False, **inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    for name, graphs in SETS.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for graph in graphs():
            save(graph, root / name)


if __name__ == "__main__":
    main()
