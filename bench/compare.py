"""Times bitmill and its peers side by side, after checking that they agree."""

import argparse
import contextlib
import multiprocessing
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, Arrays, Runner, engines_for
from numpy.typing import NDArray

TOLERANCE = 1e-4
"""Of the largest output."""

TURN_SECONDS = 0.15
SETTLE_SECONDS = 0.12
"""Idle threads of the peers spin for a while; this keeps them out of the next engine's turn."""


def make_inputs(path: Path, batch: int = 1) -> Arrays:
    """Those in an .npz file beside the model; or else noise, and partly masked tokens for text."""
    import bitmill

    if path.with_suffix(".npz").exists():
        return dict(np.load(path.with_suffix(".npz")))

    random = np.random.default_rng(0)
    inputs: Arrays = {}
    values: NDArray[Any]
    for info in bitmill.load(path, optimize=False).inputs:
        shape = [extent or (128 if axis else batch) for axis, extent in enumerate(info.shape or ())]
        if info.name == "input_ids":
            values = random.integers(1000, 20000, shape)
        elif info.name == "attention_mask":
            values = np.ones(shape, np.int64)
            values[:, -5:] = 0
        elif info.dtype in (np.int8, np.uint8):
            values = random.integers(0, 256, shape)
        else:
            values = random.standard_normal(shape) * (info.dtype.kind == "f")
        inputs[info.name] = values.astype(info.dtype)
    return inputs


def disagreement(runners: dict[str, Runner], inputs: Arrays) -> dict[str, float]:
    """Each engine's largest difference from the second, as a share of the largest output."""
    expected = [np.asarray(y, np.float64) for y in list(runners.values())[1](inputs)]
    return {
        name: float(
            np.max(
                [
                    abs(a - b).max() / abs(b).max()
                    for a, b in zip(run(inputs), expected, strict=True)
                    if b.size
                ]
            )
        )
        for name, run in runners.items()
    }


def time_in_turns(runners: dict[str, Runner], inputs: Arrays, rounds: int) -> dict[str, float]:
    """Median milliseconds. The engines take turns, and the first run of a turn only warms up."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(SETTLE_SECONDS)
            run(inputs)
            turn: list[float] = []
            while sum(turn) < TURN_SECONDS or len(turn) < 3:
                start = time.perf_counter()
                run(inputs)
                turn.append(time.perf_counter() - start)
            times[name] += turn
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}


def load_and_run(engine: str, path: Path, inputs: Arrays) -> float:
    run = ENGINES[engine](path, 2)
    for _ in range(3):
        run(inputs)
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(peak[0]) * 1024 / 1e6


def peak_megabytes(engine: str, path: Path, inputs: Arrays) -> float:
    """The peak resident size of a new Python process that loads the model and runs it."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(load_and_run, (engine, path, inputs))


def print_row(*cells: object) -> None:
    print(f"| {cells[0]:<32} |", *(f"{cell:>11} |" for cell in cells[1:]), flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row("model", *columns)
    print_row("-" * 32, *["-" * 10 + ":"] * len(columns))


def load_all(path: Path, threads: int) -> dict[str, Runner]:
    """OpenVINO is left out if it refuses the model."""
    runners = {name: ENGINES[name](path, threads) for name in engines_for(path)[:2]}
    with contextlib.suppress(RuntimeError):
        runners["openvino"] = ENGINES["openvino"](path, threads)
    return runners


def names_of(models: dict[Path, Arrays]) -> list[str]:
    return [name for name in ENGINES if any(name in engines_for(path) for path in models)]


def best_peer(figures: dict[str, float]) -> float:
    return min(figure for name, figure in figures.items() if name != "bitmill")


def compare_speed(models: dict[Path, Arrays], threads: int, rounds: int) -> None:
    names = names_of(models)
    print_heading(f"Milliseconds, {threads} thread(s)", *names, "speed-up", "error")
    ratios = []
    for path, inputs in models.items():
        runners = load_all(path, threads)
        errors = disagreement(runners, inputs)
        # In int8, one tie that rounds the other way changes much after it. check.py covers those.
        if "int8" not in path.name and not all(error <= TOLERANCE for error in errors.values()):
            sys.exit(f"{path}: the outputs differ: {errors}")
        times = time_in_turns(runners, inputs, rounds)
        ratios.append(best_peer(times) / times["bitmill"])
        cells = [f"{times[name]:.4g}" if name in times else "-" for name in names]
        print_row(
            path.name.removesuffix(".onnx"),
            *cells,
            f"{ratios[-1]:.2f}x",
            f"{errors['bitmill']:.0e}",
        )
    mean = statistics.geometric_mean(ratios)
    print(f"\nAgainst the fastest peer: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x")


def compare_memory(models: dict[Path, Arrays]) -> None:
    names = names_of(models)
    print_heading("Peak resident megabytes", *names, "of leaner")
    for path, inputs in models.items():
        peaks = {name: peak_megabytes(name, path, inputs) for name in load_all(path, 1)}
        share = peaks["bitmill"] / best_peer(peaks)
        print_row(
            path.name.removesuffix(".onnx"),
            *(f"{peaks[name]:.0f}" if name in peaks else "-" for name in names),
            f"{share:.0%}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--batch", type=int, default=1, help="for models that leave it open")
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()

    models = {path: make_inputs(path, arguments.batch) for path in arguments.models}
    for threads in arguments.threads:
        compare_speed(models, threads, arguments.rounds)
    if not arguments.no_memory:
        compare_memory(models)


if __name__ == "__main__":
    main()
