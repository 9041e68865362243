"""OpenVINO IR: cases that OpenVINO builds, saves and evaluates, and the corpus's models."""

import json
import sys

import bitmill
import numpy as np
import pytest
from support import Net, assert_close, check

sys.modules["openvino_telemetry"] = None  # It would phone home.
ov = pytest.importorskip("openvino")
op = pytest.importorskip("openvino.opset12")

noise = Net().noise


def f32(*values):
    return np.float32(values)


def run_openvino(path, feed):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return list(ov.Core().compile_model(path, "CPU", settings)(list(feed.values())).values())


def detections(x):
    priors = op.prior_box(
        op.constant([3, 4]),
        [30, 40],
        {"offset": 0.5, "min_size": [8.0], "max_size": [16.0], "variance": [0.1, 0.1, 0.2, 0.2]},
    )
    flat = op.reshape(x, [2, -1], False)
    attributes = {
        "keep_top_k": [9],
        "nms_threshold": 0.3,
        "normalized": True,
        "top_k": 7,
        "background_label_id": 1,
        "confidence_threshold": 0.2,
        "clip_after_nms": True,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
    }
    return op.detection_output(
        op.slice(flat, [0], [96], [1], [1]),
        op.slice(flat, [96], [168], [1], [1]),
        op.unsqueeze(priors, 0),
        attributes,
    )


def positive(x):
    return op.greater(x, f32(0))


def whole(x):
    return op.convert(x * f32(20), np.int32)


WINDOW = [2, 1], [1, 0], [0, 2], [1, 2]

# Each takes a float32[2, 4, 5, 6].
CASES = {
    **{
        name: getattr(op, name)
        for name in [
            "abs",
            "asinh",
            "atan",
            "ceiling",
            "cos",
            "cosh",
            "erf",
            "exp",
            "floor",
            "hsigmoid",
            "hswish",
            "is_finite",
            "mish",
            "negative",
            "relu",
            "sigmoid",
            "sign",
            "sin",
            "sinh",
            "softplus",
            "softsign",
            "tanh",
        ]
    },
    **{
        name: lambda x, f=name: getattr(op, f)(op.tanh(x) * f32(0.9))
        for name in ["acos", "asin", "atanh", "tan"]
    },
    **{
        name: lambda x, f=name: getattr(op, f)(op.abs(x) + f32(1.5))
        for name in ["acosh", "log", "sqrt"]
    },
    **{
        name: lambda x, f=name: getattr(op, f)(op.floor(x), f32(-2, -1, 1, 2, 3, 5))
        for name in [
            "add",
            "divide",
            "equal",
            "floor_mod",
            "greater",
            "greater_equal",
            "less",
            "less_equal",
            "maximum",
            "minimum",
            "mod",
            "multiply",
            "not_equal",
            "squared_difference",
            "subtract",
        ]
    },
    **{
        name: lambda x, f=name: getattr(op, f)(positive(x), positive(op.sin(x * f32(9))))
        for name in ["logical_and", "logical_or", "logical_xor"]
    },
    **{
        name: lambda x, f=name: getattr(ov.opset13, f)(whole(x), np.int32(11))
        for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]
    },
    **{
        f"reduce_{name}": lambda x, f=name: getattr(op, f"reduce_{f}")(x, [-1, 1], f < "mean")
        for name in ["l1", "l2", "max", "mean", "min", "prod", "sum"]
    },
    **{
        name: lambda x, f=name: getattr(op, f)(positive(x), [0])
        for name in ["reduce_logical_and", "reduce_logical_or"]
    },
    "avg_pool": lambda x: op.avg_pool(x, [2, 2], [1, 1], [1, 0], [3, 2], False),
    "batch_norm": lambda x: op.batch_norm_inference(x, *noise(3, 4), f32(1, 2, 3, 4), 0.1),
    "broadcast": lambda x: op.broadcast(x, [3, 1, 1, 1, 1], broadcast_spec="BIDIRECTIONAL"),
    "clamp": lambda x: op.clamp(x, -0.5, 0.25),
    "concat": lambda x: op.concat([x, op.negative(x)], -3),
    "convert_like": lambda x: op.convert_like(whole(x), x),
    "convolution": lambda x: op.convolution(x, noise(3, 4, 2, 3), *WINDOW),
    "convolution_same": lambda x: op.convolution(x, noise(3, 4, 2, 3), *WINDOW, "SAME_LOWER"),
    "convolution_backprop": lambda x: op.convolution_backprop_data(
        x, noise(4, 3, 3, 2), [2, 3], None, [1, 0], [0, 1], output_padding=[1, 0]
    ),
    "ctc": lambda x: op.ctc_greedy_decoder(
        op.reshape(x, [20, 4, 3], False), np.tri(20, 4, dtype=np.float32)[::-1].copy(), False
    ),
    "cum_sum": lambda x: op.cum_sum(x, 2, True, True),
    "depth_to_space": lambda x: op.depth_to_space(x, "depth_first", 2),
    "detection_output": detections,
    "einsum": lambda x: op.einsum([x, x], "abcd,abed->ace"),
    "elu": lambda x: op.elu(x, 0.7),
    "fake_quantize": lambda x: op.fake_quantize(x, f32(-1), f32(1.5), f32(0), noise(4, 1, 1), 7),
    "fake_quantize_threshold": lambda x: op.fake_quantize(
        x, f32(0.2), f32(0.2), f32(-1), f32(1), 2
    ),
    "gather": lambda x: op.gather(x, [[-1, 0]], 2),
    "gather_elements": lambda x: op.gather_elements(x, np.ones((2, 4, 2, 6), np.int32), 2),
    "gather_nd": lambda x: op.gather_nd(x, np.int32([[[3, 1]], [[0, 4]]]), 1),
    "gelu": lambda x: op.gelu(x, "erf") + op.gelu(x, "tanh"),
    "group_convolution": lambda x: op.group_convolution(x, noise(2, 3, 2, 2, 3), *WINDOW),
    "group_convolution_backprop": lambda x: op.group_convolution_backprop_data(
        x, noise(2, 2, 3, 2, 3), [2, 2], pads_begin=[0, 1], pads_end=[1, 0]
    ),
    "group_normalization": lambda x: op.group_normalization(x, noise(4), noise(4), 2, 0.1),
    "hard_sigmoid": lambda x: op.hard_sigmoid(x, np.float32(0.4), np.float32(0.3)),
    "identity": lambda x: ov.opset16.identity(op.relu(x)),
    "interpolate_cubic": lambda x: op.interpolate(
        x, [7, 4], "cubic", "sizes", axes=[2, 3], cube_coeff=-0.5
    ),
    "interpolate_linear": lambda x: op.interpolate(
        x,
        f32(2, 1.5),
        "linear_onnx",
        "scales",
        axes=[2, 3],
        coordinate_transformation_mode="align_corners",
    ),
    "interpolate_nearest": lambda x: op.interpolate(
        x, [10, 3], "nearest", "sizes", axes=[2, 3], nearest_mode="floor"
    ),
    "is_inf": lambda x: op.is_inf(f32(1) / op.floor(x), {"detect_negative": False}),
    "is_nan": lambda x: op.logical_not(op.is_nan(op.sqrt(x))),
    "log_softmax": lambda x: op.log_softmax(x, 2),
    "matmul": lambda x: op.matmul(x, noise(7, 5), True, True),
    "max_pool": lambda x: op.max_pool(x, [2, 2], [1, 2], [1, 0], [0, 0], [3, 2], "ceil").output(0),
    "mvn": lambda x: (
        op.mvn(x, [-1], True, 0.1, "inside_sqrt") + op.mvn(x, [1, 2], True, 0.1, "outside_sqrt")
    ),
    "non_zero": lambda x: op.non_zero(op.relu(x), "i32"),
    "normalize_l2": lambda x: op.normalize_l2(x, [1], 3.0, "max"),
    "pad": lambda x: op.pad(x, [0, 0, 2, -1], [0, 1, 0, 3], "constant", np.float32(2)),
    "power": lambda x: op.power(op.abs(x), f32(1.7)),
    "prelu": lambda x: op.prelu(x, noise(4)) + op.prelu(x, noise(6)),
    "prior_box": lambda x: op.prior_box(
        op.gather(op.shape_of(x), [2, 3], 0),
        [50, 90],
        {
            "offset": 0.3,
            "step": 9.0,
            "min_size": [8.0, 20.0],
            "max_size": [16.0, 30.0],
            "aspect_ratio": [1.0, 2.0],
            "flip": True,
            "clip": True,
        },
    ),
    "prior_box_clustered": lambda x: op.prior_box_clustered(
        op.gather(op.shape_of(x), [2, 3], 0),
        [50, 90],
        {
            "offset": 0.5,
            "width": [8.0, 20.0],
            "height": [16.0, 3.0],
            "variance": [0.3],
            "clip": False,
        },
    ),
    "range": lambda x: op.range(
        np.int32(2), op.gather(op.shape_of(x, "i32"), 3, 0), np.int32(3), "f32"
    ),
    "round": lambda x: op.round(op.floor(x * f32(4)) / f32(2), "half_away_from_zero"),
    "select": lambda x: op.select(positive(x), x, noise(6)),
    "selu": lambda x: op.selu(x, f32(1.5), f32(1.1)),
    "softmax": lambda x: op.softmax(x, -3),
    "space_to_depth": lambda x: op.space_to_depth(
        op.reshape(x, [0, 5, 4, 6], True), "blocks_first", 2
    ),
    "split": lambda x: op.split(x, -1, 3).output(1),
    "squeeze": lambda x: op.squeeze(op.unsqueeze(x, [0, -1]), [0]),
    "strided_slice": lambda x: op.strided_slice(
        x,
        [-1, 0, 0, 4],
        [0, 0, 0, 0],
        [1, 1, 1, -2],
        *np.eye(5, 4, dtype=int)[[4, 3, 2, 0, 1]].tolist(),
    ),
    "swish": lambda x: op.swish(x, np.float32(0.6)),
    "tile": lambda x: op.tile(x, [2, 1, 3]),
    "topk": lambda x: op.topk(x, 2, 2, "min", "value").output(1),
    "transpose": lambda x: op.transpose(x, [3, 0, 2, 1]),
    "variadic_split": lambda x: op.variadic_split(x, 2, [1, -1, 2]).output(1),
}


def save_case(name, folder):
    x = op.parameter([2, 4, 5, 6], np.float32, name="x")
    ov.serialize(ov.Model([op.result(CASES[name](x))], [x]), folder / "m.xml", folder / "m.bin")
    return folder / "m.xml"


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    path = save_case(name, tmp_path)
    feed = {"x": Net(1).noise(2, 4, 5, 6)}
    if name == "fake_quantize_threshold":  # The CPU plugin divides by the empty range.
        check(path, feed, [np.where(feed["x"] > 0.2, np.float32(1), np.float32(-1))])
    else:
        check(path, feed, run_openvino(path, feed))


@pytest.mark.parametrize(
    "name",
    [
        "face-detection-adas-0001-fp16",
        "landmarks-regression-retail-0009-fp32",
        "license-plate-recognition-barrier-0001-fp16",
        "mediapipe-hand-detector-fp16",
    ],
)
def test_float_models_of_the_corpus(name, corpus):
    path = corpus / "openvino" / f"{name}.xml"
    model = bitmill.load(path)
    random = np.random.default_rng(0)
    feed = {x.name: random.uniform(1, 255, x.shape).astype(x.dtype) for x in model.inputs}
    assert_close(model.run(feed), run_openvino(path, feed), tolerance=1e-4)


def test_every_listed_operator_has_a_case(cli, tmp_path):
    files = [save_case(name, tmp_path).read_text() for name in CASES]
    listed = json.loads(cli("ops", "--json").stdout)["openvino"]
    assert [name for name in listed if not any(f'type="{name}"' in text for text in files)] == []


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
    damage(path := save_case("convolution", tmp_path))
    with pytest.raises(bitmill.Error, match=cause):
        bitmill.load(path)
