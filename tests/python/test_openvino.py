"""OpenVINO IR: cases that OpenVINO builds, saves and evaluates, and the corpus's models."""

import csv
import itertools
import json
import re

import bitmill
import numpy as np
import openvino_detection_cases  # noqa: F401
import pytest
from openvino_cases import CASES
from openvino_support import compile_openvino, given, noise, op, ov, run_openvino, save, start
from support import assert_close, check, photos


def save_case(name, folder):
    start()
    return save(folder, CASES[name](given(noise(2, 4, 5, 6))))


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    path, feed = save_case(name, tmp_path)
    if name == "fake_quantize_threshold":  # The CPU plugin divides by the empty range.
        check(path, feed, [np.where(feed["x0"] > 0.2, np.float32(1), np.float32(-1))])
    else:
        check(path, feed, run_openvino(path, feed))


@pytest.mark.parametrize(
    "name",
    [
        "face-detection-adas-0001-fp16",
        "landmarks-regression-retail-0009-fp32",
        "license-plate-recognition-barrier-0001-fp16",
        "mediapipe-hand-detector-fp16",
        "single-image-super-resolution-1033-fp32",
    ],
)
def test_float_models_of_the_corpus(name, corpus):
    path = corpus / "openvino" / f"{name}.xml"
    model = bitmill.load(path)
    random = np.random.default_rng(0)
    feed = {x.name: random.uniform(1, 255, x.shape).astype(x.dtype) for x in model.inputs}
    assert_close(model.run(feed), run_openvino(path, feed), tolerance=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "face-detection-retail-0004",
        "person-attributes-recognition-crossroad-0230",
        "text-image-super-resolution-0001",
    ],
)
def test_quantized_models_of_the_corpus(name, corpus, tmp_path):
    """One value that rounds the other way changes many after it, so OpenVINO's float and integer
    executions differ from each other. We must be about as near to the first as the second is."""
    model = ov.Core().read_model(corpus / "openvino" / f"{name}-int8.xml")
    for layer in model.get_ops():
        if layer.get_type_name() == "DetectionOutput":  # Lists of boxes have no distance.
            model = ov.Model(layer.input_values()[:2], model.get_parameters())
    in_floats, in_integers = (
        ov.Core().compile_model(
            model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": mode}
        )
        for mode in ("NO", "YES")
    )
    ov.serialize(model, tmp_path / "m.xml", tmp_path / "m.bin")
    ours = bitmill.load(tmp_path / "m.xml")
    (info,) = ours.inputs
    distances = np.zeros(2)
    for picture, _ in itertools.islice(photos(corpus), 8):
        x = (
            np.float32(picture.resize(info.shape[:1:-1]))
            .transpose(2, 0, 1)[None, : info.shape[1]]
            .copy()
        )
        distances += [
            sum(
                np.abs(a - b).mean()
                for a, b in zip(outputs.values(), in_floats(x).values(), strict=True)
            )
            for outputs in (ours.run({info.name: x}), in_integers(x))
        ]
    assert distances[0] <= 1.5 * distances[1]


def save_variable(folder):
    """It keeps all that it has been given, after a first row of ones."""
    start()
    x = given(noise(1, 3), [-1, 3])
    info = ov.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = (
        ov.PartialShape([-1, 3]),
        ov.Type.f32,
        "past",
    )
    variable = ov.op.util.Variable(info)
    rows = op.concat([op.read_value(op.constant(np.ones((1, 3), np.float32)), variable), x], 0)
    return save(folder, op.cum_sum(rows, 0), [op.assign(rows, variable)])[0]


def save_random(folder, dtype="f32"):
    start()
    low, high = (
        given(np.array(bound, {"f32": np.float32, "i32": np.int32}[dtype])) for bound in (-3, 40)
    )
    return save(folder, op.random_uniform(op.constant([2, 5]), low, high, dtype, 150, 10))


def test_variables_last_until_they_are_reset(tmp_path):
    path = save_variable(tmp_path)
    model, request = bitmill.load(path), compile_openvino(path)
    for _ in range(2):
        for rows in (1, 3, 2):
            x = noise(rows, 3)
            assert_close(model.run({"x0": x}), list(request.infer([x]).values()))
            with pytest.raises(bitmill.Error):  # That must not disturb them.
                model.run({"x0": noise(1, 4)})
        model.reset_state()
        request.reset_state()


@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_random_numbers_go_on_from_run_to_run(dtype, tmp_path):
    path, feed = save_random(tmp_path, dtype)
    model, request = bitmill.load(path), compile_openvino(path)
    expected = [list(request.infer(feed).values()) for _ in range(3)]
    for numbers in expected:
        assert_close(model.run(feed), numbers)
    model.reset_state()
    assert_close(model.run(feed), expected[0])


def test_packed_inputs_and_outputs_are_bytes(tmp_path):
    start()
    x = op.parameter([2, 3], ov.Type.i4, name="x")
    y = op.convert(op.convert(x, "i32") + op.constant(np.int32(8)), "u4")
    ov.serialize(ov.Model([y], [x]), tmp_path / "m.xml", tmp_path / "m.bin")
    check(tmp_path / "m.xml", {"x": np.uint8([0xF1, 0x87, 0x20])}, [np.uint8([0x79, 0x0F, 0xA8])])


def test_wide_integers_and_floor_division(tmp_path):
    """The CPU plugin computes in 32 bits and truncates, so NumPy is the oracle."""
    start()
    a, b = np.int64([2**33 + 1, -7]), np.int64([1, 2])
    path, feed = save(tmp_path, op.divide(given(a), given(b)))
    check(path, feed, [a // b])


def test_broadcasting_from_an_axis(tmp_path):
    start()
    a, b = noise(2, 3, 3), noise(3)
    path, feed = save(tmp_path, op.add(given(a), given(b)))
    path.write_text(path.read_text().replace('"numpy"', '"pdpd" auto_broadcast_axis="1"'))
    check(path, feed, [a + b[:, None]])


@pytest.fixture(scope="module")
def exercised(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    files = [save_case(name, folder)[0].read_text() for name in CASES]
    files += [save_variable(folder).read_text(), save_random(folder)[0].read_text()]
    return {
        name.lower() for text in files for name in re.findall(r'<layer [^>]*type="(\w+)"', text)
    }


def test_every_listed_operator_has_a_case(cli, exercised):
    assert {
        name.lower() for name in json.loads(cli("ops", "--json").stdout)["openvino"]
    } == exercised


def test_all_of_opset12_has_a_case(corpus, exercised):
    with (corpus.parent / "spec/opset12.tsv").open() as table:
        names = {row["ir_type"].lower() for row in csv.DictReader(table, delimiter="\t")}
    assert len(names) == 178
    assert names <= exercised


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda xml: xml.write_text(xml.read_text()[:-30]), "not XML, or cut short"),
        (
            lambda xml: xml.write_text(xml.read_text().replace('version="11"', 'version="7"')),
            "IR version 7",
        ),
        (
            lambda xml: xml.write_text(xml.read_text().replace('"Convolution"', '"Spin"')),
            "Spin layer",
        ),
        (
            lambda xml: xml.write_text(xml.read_text().replace('from-layer="0"', 'from-layer="9"')),
            "layer 9",
        ),
        (lambda xml: xml.with_suffix(".bin").write_bytes(b"1234"), "the weights are cut short"),
        (lambda xml: xml.with_suffix(".bin").unlink(), "m.bin: cannot open"),
    ],
)
def test_damaged_files(damage, cause, tmp_path):
    damage(path := save_case("convolution", tmp_path)[0])
    with pytest.raises(bitmill.Error, match=cause):
        bitmill.load(path)
