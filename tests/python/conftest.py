import json
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--graphs", type=int, default=1000, help="how many random graphs to compare")


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def corpus():
    folder = ROOT.parent / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the corpus of real models is absent")
    return folder


@pytest.fixture
def build():
    return Path(os.environ.get("BITMILL_BUILD", ROOT / "build"))


@pytest.fixture
def cli(build):
    def run(*arguments, status=0):
        command = [build / "bitmill", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def steps(cli):
    """Each step of a model, as its operators joined by plus signs, or else as its kernel."""

    def list_steps(path, *options):
        report = json.loads(cli("inspect", path, "--json", "--threads=1", *options).stdout)
        return ["+".join(step["ops"]) or step["kernel"] for step in report["steps"]]

    return list_steps
