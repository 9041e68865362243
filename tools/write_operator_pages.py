#!/usr/bin/env python3
"""Writes a page for each format from the importers' own tables: `COMMAND FOLDER`."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

TITLES = {
    "blueoil": "Blueoil",
    "cvm": "CVM",
    "onnx": "ONNX",
    "openvino": "OpenVINO IR",
    "tflite": "TFLite",
}


def page(title: str, names: list[str]) -> str:
    by_letter = itertools.groupby(sorted(names, key=str.lower), lambda name: name[0].upper())
    rows = [f"| {letter} | {', '.join(some)} |\n" for letter, some in by_letter]
    return (
        f"# {title} operators\n\n"
        f"These {len(names)} are supported, within the limits that [Models](../models.md) gives.\n"
        "`make docs` writes this page from `bitmill ops`.\n\n| | operators |\n|---|---|\n"
    ) + "".join(rows)


def main() -> None:
    command, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    for name, names in json.loads(subprocess.check_output([command, "ops", "--json"])).items():
        (folder / f"{name}.md").write_text(page(TITLES[name], names))


if __name__ == "__main__":
    main()
