"""What the architecture promises about the source and the build."""

import re
import subprocess

import pytest

# Each folder may include those that it names, and whatever they may.
USES = {
    "core": [],
    "graph": ["core"],
    "ops": ["graph"],
    "cost": ["ops"],
    "formats": ["cost"],
    "rewrite": ["ops"],
    "fuse": ["ops"],
    "plan": ["fuse"],
    "cpu": ["plan"],
    "gpu": ["plan"],
    "quantize": ["rewrite"],
    "runtime": ["formats", "quantize", "cpu", "gpu"],
    "cli": ["ops"],
    "cvm_api": ["runtime"],
    "python": ["core"],
}


def reachable(folder):
    return {folder}.union(*map(reachable, USES[folder]))


def test_dependencies_point_one_way(root):
    for path in [*root.glob("src/*/**/*.h"), *root.glob("src/*/**/*.cpp")]:
        folder = path.relative_to(root / "src").parts[0]
        included = set(re.findall(r'#include "(\w+)/', path.read_text())) - {"bitmill", "cvm"}
        assert included <= reachable(folder), path


def test_wide_instructions_stay_out_of_shared_functions(build):
    """The linker keeps one copy of an inline function. It must never be one compiled for AVX."""
    objects = list(build.glob("src/CMakeFiles/kernels_avx*.dir/**/*.o"))
    if not objects:
        pytest.skip("this build has no x86 kernels")
    for path in objects:
        isa = re.search(r"kernels_(\w+)\.dir", str(path))[1]
        listing = subprocess.check_output(["nm", "--demangle", "--extern-only", path], text=True)
        functions = re.findall(r" [TW] (.*)", listing)
        assert f"cpu::{isa}::" in listing
        assert [name for name in functions if f"cpu::{isa}::" not in name] == []


def test_the_operator_pages_are_current(root, build, tmp_path):
    subprocess.run(
        [root / "tools/write_operator_pages.py", build / "bitmill", tmp_path], check=True
    )
    for page in tmp_path.iterdir():
        assert (root / "docs/operators" / page.name).read_text() == page.read_text(), "make docs"
