"""Checks bitmill's answers on the benchmark set, which is too large for the tests."""

import argparse
import io
import os
import statistics
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import bitmill
import graphs
import numpy as np
from compare import TOLERANCE, disagreement, make_inputs, time_in_turns
from engines import Arrays, Runner, load_bitmill, load_onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image

PHOTOS = Path(__file__).resolve().parents[2] / "shared/corpus/data/imagenet-sample.tar"

SETTINGS = [("avx512", 1), ("avx512", 2), ("avx512", 3), ("avx2", 2), ("scalar", 2)]

Finding = tuple[bool, str]


def both_engines(path: Path) -> dict[str, Runner]:
    return {"bitmill": load_bitmill(path, 0), "onnxruntime": load_onnxruntime(path, 0)}


def load_for(path: Path, isa: str, threads: int) -> Runner:
    os.environ["BITMILL_ISA"] = isa
    run = load_bitmill(path, threads)
    del os.environ["BITMILL_ISA"]
    return run


def output_bytes(path: Path, inputs: Arrays, isa: str, threads: int) -> bytes:
    return b"".join(output.tobytes() for output in load_for(path, isa, threads)(inputs))


def check_model(path: Path) -> Iterator[Finding]:
    inputs = make_inputs(path)
    error = disagreement(both_engines(path), inputs)["bitmill"]
    yield error <= TOLERANCE, f"{path.name} is within {error:.0e} of ONNX Runtime"
    if path.stem.endswith("dynamo"):
        results = {output_bytes(path, inputs, *setting) for setting in SETTINGS}
        yield len(results) == 1, f"{path.stem} gives the same bytes on each ISA and thread count"


def check_int8(path: Path) -> Iterator[Finding]:
    inputs = make_inputs(path)
    results = {output_bytes(path, inputs, *setting) for setting in [*SETTINGS, ("avx2-vnni", 1)]}
    yield len(results) == 1, f"{path.stem} gives the same bytes on each ISA and thread count"
    if "image" in inputs:  # A transformer's float32 parts round otherwise on the plain evaluator.
        plain = bitmill.load(path, optimize=False).run(inputs)["output"].tobytes()
        yield results == {plain}, f"{path.stem} gives the plain evaluator's bytes"
    original = path.with_name(path.name.replace(".int8.", ".dynamo."))
    for isa in ("avx512", "avx2"):
        runners = {"int8": load_for(path, isa, 1), "float": load_for(original, isa, 1)}
        times = time_in_turns(runners, inputs, rounds=2)
        gain = times["float"] / times["int8"]
        yield gain > 1, f"{path.stem} is {gain:.2f}x as fast as float32 on {isa}"


def check_photos(path: Path) -> Iterator[Finding]:
    if not PHOTOS.exists():
        print("skipped: the photos of the corpus are absent")
        return
    runners = both_engines(path).values()
    agreed = []
    with tarfile.open(PHOTOS) as archive:
        for file in filter(None, map(archive.extractfile, archive)):
            pixels = np.asarray(Image.open(io.BytesIO(file.read())).convert("RGB")) / 255
            image = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
            inputs = {"image": image.transpose(2, 0, 1)[None].astype(np.float32, order="C")}
            agreed.append(len({run(inputs)[0].argmax() for run in runners}) == 1)
    yield (
        all(agreed),
        f"{path.name} has the same top class on {sum(agreed)} of {len(agreed)} photos",
    )


def seconds(run: Runner, inputs: Arrays) -> float:
    start = time.perf_counter()
    run(inputs)
    return time.perf_counter() - start


def check_changing_shapes() -> Iterator[Finding]:
    runners = both_engines(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))
    run = runners["bitmill"]
    random = np.random.default_rng(0)
    batches = []
    for length in random.permutation(128)[:40] + 1:
        shape = (random.integers(1, 5), length)
        batches.append(
            {
                "input_ids": random.integers(1000, 20000, shape),
                "attention_mask": (random.random(shape) < 0.9).astype(np.int64),
                "token_type_ids": np.zeros(shape, np.int64),
            }
        )
    extra = [
        seconds(run, x) - statistics.median(seconds(run, x) for _ in range(3)) for x in batches
    ]
    median, p90 = 1e3 * np.quantile(extra, [0.5, 0.9])
    yield True, f"MiniLM as downloaded: a new shape costs {median:.1f} ms extra (p90 {p90:.1f})"

    error = max(disagreement(runners, inputs)["bitmill"] for inputs in batches)
    yield (
        error <= TOLERANCE,
        f"MiniLM is within {error:.0e} of ONNX Runtime on {len(batches)} shapes",
    )
    last_alone = [run({name: x[-1:] for name, x in inputs.items()})[0] for inputs in batches]
    same = [
        run(x)[0][-1:].tobytes() == y.tobytes() for x, y in zip(batches, last_alone, strict=True)
    ]
    yield all(same), "MiniLM gives a sample the same bytes alone and in a batch"


def check_cached_decoder() -> Iterator[Finding]:
    """Whisper's decoder, whose If chooses between a first step and one that extends its cache."""
    path = Path(hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"))
    model = bitmill.load(path)
    runners = both_engines(path)
    cache = [info.name for info in model.inputs if info.name.startswith("past_key_values")]
    inputs: Arrays = {name: np.zeros((1, 6, 0, 64), np.float32) for name in cache}
    inputs["encoder_hidden_states"] = np.random.default_rng(0).random((1, 1500, 384), np.float32)
    inputs["input_ids"] = np.array([[50258, 50259, 50359]])
    errors = []
    for step in range(6):
        inputs["use_cache_branch"] = np.array([step > 0])
        errors.append(disagreement(runners, inputs)["bitmill"])
        outputs = model.run(inputs)
        inputs["input_ids"] = outputs["logits"][:, -1:].argmax(axis=2)
        for name in cache:
            if step == 0 or ".decoder." in name:
                inputs[name] = outputs[name.replace("past_key_values", "present")]
    yield max(errors) <= TOLERANCE, f"Whisper's decoder with its cache is within {max(errors):.0e}"


def check_huge_graphs() -> Iterator[Finding]:
    """Blocks of layout operators, foldable layers and elementwise operators with fan-out."""
    block = """t{i} = Transpose(v{i}) a{i} = Relu(t{i}) b{i} = Transpose(a{i})
        m{i} = MatMul(b{i}, w) c{i} = Mul(m{i}, half) s{i} = Sigmoid(c{i}) d{i} = Mul(c{i}, s{i})
        r{i} = Reshape(d{i}, flat) e{i} = Reshape(r{i}, square) v{next} = Add(e{i}, v{i}) """
    constants = {
        "w": np.eye(4, dtype=np.float32),
        "half": np.float32(0.5),
        "flat": [16],
        "square": [4, 4],
    }
    with tempfile.TemporaryDirectory() as folder:
        for blocks in (1000, 10_000):
            nodes = (
                "".join(block.format(i=i, next=i + 1) for i in range(blocks))
                + f"y = Neg(v{blocks})"
            )
            graphs.save(("huge", nodes, {"v0": graphs.noise(4, 4)}, constants), Path(folder))
            start = time.perf_counter()
            bitmill.load(Path(folder, "huge.onnx"))
            spent = time.perf_counter() - start
            yield spent < 2, f"{10 * blocks} nodes are read, optimised and planned in {spent:.2f} s"


def check_all(folder: Path) -> Iterator[Finding]:
    yield from check_changing_shapes()
    yield from check_cached_decoder()
    yield from check_huge_graphs()
    for path in sorted([*folder.glob("*.onnx"), *folder.glob("*.xml")]):
        if ".int8." in path.name:
            yield from check_int8(path)
            continue
        yield from check_model(path)
        if path.stem.startswith("resnet50"):
            yield from check_photos(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export.py put the models")
    failures = 0
    for holds, claim in check_all(parser.parse_args().folder):
        print("ok    " if holds else "FAILED", claim, flush=True)
        failures += not holds
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
