"""The .bml file. `support.check` also takes every operator's case through one."""

import re
import resource
import signal
import struct
import zlib

import bitmill
import numpy as np
import pytest
from support import bits


@pytest.fixture
def digits(root, tmp_path, cli):
    cli("compile", root / "demo/digits.onnx", "-o", tmp_path / "digits.bml")
    return tmp_path / "digits.bml"


def test_a_saved_model_keeps_its_names_and_its_bits(root, digits):
    original, saved = bitmill.load(root / "demo/digits.onnx"), bitmill.load(digits)
    feed = {"image": np.random.default_rng(0).random((3, 1, 8, 8), np.float32)}
    assert (saved.inputs, saved.outputs) == (original.inputs, original.outputs)
    assert set(saved.tensor_names) == set(original.tensor_names)
    assert bits(saved.trace(feed)) == bits(original.trace(feed))
    whole = digits.read_bytes()
    saved.save(digits)
    assert digits.read_bytes() == whole
    assert bits(saved.run(feed)) == bits(original.run(feed))


def test_format_version_1_still_opens(root):
    """The demo's model, quantized and saved with that version."""
    feed = {"image": np.linspace(0, 1, 128, dtype=np.float32).reshape(2, 1, 8, 8)}
    (got,) = bitmill.load(root / "tests/data/version-1.bml").run(feed).values()
    (wanted,) = bitmill.load(root / "demo/digits.onnx").run(feed).values()
    np.testing.assert_allclose(got, wanted, atol=0.05 * abs(wanted).max())


def vocabulary(root):
    """Each name that a file may hold: of operators and functions, their fields, and enumerators."""
    names = set()
    for header in [*root.glob("src/ops/*.h"), root / "src/graph/convert.h"]:
        text = re.sub(r"//.*", "", header.read_text())
        names |= set(re.findall(r'string_view name = "(\w+)"', text))
        for owner, body in re.findall(r"^struct (\w+)[^{;]*\{\n(.*?)^\};", text, re.S | re.M):
            for fields in re.findall(r"BITMILL_ATTRIBUTES\((.*?)\)", body, re.S):
                names |= {f"{owner}.{field}" for field in re.findall(r"\w+", fields)}
        for enum, body in re.findall(r"enum class (?!Domain|Trend)(\w+) \{(.*?)\}", text, re.S):
            names |= {f"{enum}::{enumerator}" for enumerator in re.findall(r"\w+", body)}
    return names


def test_no_name_that_files_hold_is_lost(root):
    """Add a new name to the list. Never take one from it: the reader must go on translating it."""
    assert set((root / "tests/data/bml-names.txt").read_text().split()) == vocabulary(root)


def test_every_operator_can_be_saved(root):
    listed = set(re.findall(r"\w+", (root / "src/formats/bml/operators.cpp").read_text()))
    for header in set(root.glob("src/ops/*.h")) - {root / "src/ops/functions.h"}:
        assert set(re.findall(r'string_view name = "(\w+)"', header.read_text())) <= listed


def test_any_damage_is_refused(digits):
    whole = digits.read_bytes()
    for place in [*range(8, len(whole), 211), *range(len(whole) - 16, len(whole))]:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            digits.write_bytes(damaged)
            with pytest.raises(
                bitmill.Error, match=r"digits.bml: the file is damaged or cut short"
            ):
                bitmill.load(digits)
    digits.write_bytes(b"")
    with pytest.raises(bitmill.Error, match=r"not a \.bml file"):
        bitmill.load(digits)


def renaming(old, new):
    def change(body):
        (start,) = struct.unpack("<Q", body[-12:-4])
        index = zlib.decompress(body[start:-20]).replace(old, new)
        return body[:start] + zlib.compress(index) + body[-20:]

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda body: body[:-4] + struct.pack("<I", 2), "version 2, and needs a newer bitmill"),
        (renaming(b"MoveAxis", b"MoveAxes"), "has no operator MoveAxes"),
        (renaming(b"round_up", b"round_uq"), "an attribute that this version"),
        (lambda body: body[:-12] + struct.pack("<QI", 2**40, 1), "its index is malformed"),
        (lambda body: body[:-20] + struct.pack("<Q", 2**60) + body[-12:], "index is malformed"),
    ],
)
def test_a_file_from_the_future_says_so(change, message, digits):
    body = change(digits.read_bytes()[:-4])
    digits.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
    with pytest.raises(bitmill.Error, match=message):
        bitmill.load(digits)


def test_a_failed_save_leaves_the_old_file(digits):
    model, whole = bitmill.load(digits), digits.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(bitmill.Error, match="cannot write the file"):
            model.save(digits)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    with pytest.raises(bitmill.Error, match=r"must end in \.bml"):
        model.save(digits.with_suffix(".onnx"))
    assert list(digits.parent.iterdir()) == [digits]
    assert digits.read_bytes() == whole
