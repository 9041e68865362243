"""Checks real models on the first OpenCL device against the CPU."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import bitmill
import numpy as np
from compare import TOLERANCE, make_inputs, print_heading, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    command = Path(os.environ.get("BITMILL_BUILD", "build"), "bitmill")
    paths = parser.parse_args().models
    if len(bitmill.devices()) == 1:
        print("skipped: there is no OpenCL device")
        return
    print_heading("OpenCL against the CPU", "steps", "on the CPU", "error")
    worst = 0.0
    for path in paths:
        inputs = make_inputs(path)
        got, wanted = (
            bitmill.load(path, device=device).run(inputs) for device in ("opencl", "cpu")
        )
        error = max(abs(got[k] - np.float64(y)).max() / abs(y).max() for k, y in wanted.items())
        report = subprocess.check_output([command, "inspect", path, "--device=opencl", "--json"])
        devices = [step["device"] for step in json.loads(report)["steps"]]
        print_row(path.name, len(devices), devices.count("cpu"), f"{error:.0e}")
        worst = max(worst, error)
    sys.exit("the outputs differ" if not worst <= TOLERANCE else 0)


if __name__ == "__main__":
    main()
