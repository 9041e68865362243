"""Times low-bit networks beside their int8 forms, and real ones beside their own runtimes.

With BITMILL_ISA=avx2 it caps OpenVINO alike, and leaves out ONNX Runtime, which has no such cap.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from compare import make_inputs, print_heading, print_row, time_in_turns
from engines import ENGINES, Arrays, load_bitmill, load_qonnx

ROOT = Path(__file__).resolve().parents[1]
FORMS = ("w1a2", "w1a1")


def compare_with_int8(folder: Path, peers: list[str], rounds: int) -> None:
    engines = [*peers, "bitmill"]
    print_heading("Milliseconds, 1 thread; first in int8", *engines, *FORMS, "speed-up", "speed-up")
    for path in sorted(folder.glob("*.int8.onnx")):
        runners = {name: ENGINES[name](path, 1) for name in engines}
        for form in FORMS:
            runners[form] = load_bitmill(path.with_name(path.name.replace("int8", form)), 1)
        times = time_in_turns(runners, make_inputs(path), rounds)
        best = min(times[name] for name in peers)
        print_row(
            path.name.split(".")[0],
            *(f"{time:.3g}" for time in times.values()),
            *(f"{best / times[form]:.2f}x" for form in FORMS),
        )


def compare_sizes(folder: Path) -> None:
    import bitmill

    print_heading("Megabytes", "float32", "W1A2 .bml", "ratio")
    for path in sorted(folder.glob("*.w1a2.onnx")):
        bitmill.load(path).save(saved := path.with_suffix(".bml"))
        before, after = path.stat().st_size / 1e6, saved.stat().st_size / 1e6
        print_row(
            path.name.split(".")[0], f"{before:.3g}", f"{after:.3g}", f"{before / after:.1f}x"
        )


def time_larq(path: Path, inputs: Arrays, packages: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (x,) = inputs.values()
        np.save(f"{folder}/x.npy", x)
        files = [ROOT / "tools" / "run_larq.py", path, f"{folder}/x.npy", f"{folder}/y.npy"]
        command = [sys.executable, *map(str, files), "--runs=30"]
        done = subprocess.run(
            command, env={"PYTHONPATH": packages}, capture_output=True, check=True
        )
    return float(done.stdout)


def compare_corpus(corpus: Path, larq: Path) -> None:
    """Nothing here runs Blueoil's graphs but bitmill."""
    print_heading("Milliseconds, 1 thread", "bitmill", "qonnx/Larq", "speed-up")
    for pattern in ("qonnx/*.onnx", "lce/*.tflite", "blueoil/*.pb"):
        for path in sorted(corpus.glob(pattern)):
            inputs = {name: abs(x).round() for name, x in make_inputs(path).items()}
            runners = {"bitmill": load_bitmill(path, 1)}
            if path.suffix == ".onnx":
                runners["peer"] = load_qonnx(path)
            times = time_in_turns(runners, inputs, 2)
            if path.suffix == ".tflite" and larq.is_dir():
                times["peer"] = time_larq(path, inputs, larq)
            own, peer = times["bitmill"], times.get("peer")
            print_row(
                path.stem, f"{own:.3g}", *([f"{peer:.3g}", f"{peer / own:.1f}x"] if peer else "--")
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The qonnx executor has many.
    if os.environ.get("BITMILL_ISA") == "avx2":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        compare_with_int8(arguments.folder, ["openvino"], arguments.rounds)
        return
    compare_with_int8(arguments.folder, ["onnxruntime", "openvino"], arguments.rounds)
    compare_sizes(arguments.folder)
    build = Path(os.environ.get("BITMILL_BUILD", ROOT / "build"))
    compare_corpus(ROOT.parent / "shared" / "corpus" / "low-bit", build / "larq")


if __name__ == "__main__":
    main()
