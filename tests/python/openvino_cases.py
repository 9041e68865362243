"""For each OpenVINO operator, graphs built with OpenVINO's own Python package.

A case takes a float32[2, 4, 5, 6], and may ask for more inputs with `given`.
"""

import itertools

import numpy as np
from openvino_support import f32, given, noise, op, ov, uniform


def positive(x):
    return op.greater(x, f32(0))


def whole(x):
    return op.convert(x * f32(20), np.int32)


WINDOW = [2, 1], [1, 0], [0, 2], [1, 2]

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
    "max_pool": lambda x: op.max_pool(x, [2, 2], [1, 2], [1, 0], [0, 0], [3, 2], "ceil", axis=1),
    "mvn": lambda x: (
        op.mvn(x, [-1], True, 0.1, "inside_sqrt") + op.mvn(x, [1, 2], True, 0.1, "outside_sqrt")
    ),
    "non_zero": lambda x: op.non_zero(op.relu(x), "i32"),
    "normalize_l2": lambda x: op.normalize_l2(x, [1], 3.0, "max"),
    "pad": lambda x: op.pad(x, [0, 0, 2, -1], [0, 1, 0, 3], "constant", np.float32(2)),
    "power": lambda x: op.power(op.abs(x), f32(1.7)),
    "prelu": lambda x: op.prelu(x, noise(4)) + op.prelu(x, noise(6)),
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
    "split": lambda x: op.split(x, -1, 3),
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
    "topk": lambda x: op.topk(x, 2, 2, "min", "value"),
    "transpose": lambda x: op.transpose(x, [3, 0, 2, 1]),
    "variadic_split": lambda x: op.variadic_split(x, 2, [1, -1, 2]),
}


def cases(name, build, /, **choices):
    """Adds `build(x, **settings)` for each combination of the choices."""
    for values in itertools.product(*choices.values()):
        settings = dict(zip(choices, values, strict=True))
        label = "-".join([name, *(str(value).replace(" ", "") for value in values)])
        CASES[label] = lambda x, settings=settings: build(x, **settings)


BOTH = [False, True]

# Types, and broadcasting.

cases(
    "convert",
    lambda x, to: op.convert(op.convert(op.abs(x) * f32(2), to), "f32"),
    to=["bf16", "u8", "i16", "u32", "boolean"],
)
cases(
    "integers",
    lambda x, dtype: op.clamp(
        op.maximum(given(np.array([3, 90, 7], dtype)), given(np.array(4, dtype))), 5, 80.5
    ),
    dtype=["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64"],
)
cases(
    "packed_constant",
    lambda x, to: x * op.convert(op.constant(PACKED[to], getattr(ov.Type, to)), "f32"),
    to=["u1", "u4", "i4"],
)
PACKED = {"u1": [1, 1, 0, 1, 0, 0], "u4": [1, 2, 15, 7, 8, 0], "i4": [1, -1, 7, -8, 0, 3]}
cases(
    "promote",
    lambda x, a, b: ov.opset14.convert_promote_types(
        given(np.array([3, 1], a)), given(np.array(2, b)), True, True
    ),
    a=["uint8", "float16"],
    b=["int8", "int32", "float32"],
)
cases(
    "bits",
    lambda x, name: getattr(ov.opset15, name)(op.abs(whole(x)), np.int32(2)),
    name=["bitwise_left_shift", "bitwise_right_shift"],
)
CASES["bitwise_not"] = lambda x: [
    ov.opset13.bitwise_not(whole(x)),
    ov.opset13.bitwise_not(ov.opset13.bitwise_and(positive(x), positive(op.sin(x * f32(9))))),
]
CASES["broadcast_explicit"] = lambda x: op.broadcast(
    given(noise(4, 6)), [2, 4, 5, 6], [1, 3], "EXPLICIT"
)
CASES["real_functions_of_integers"] = lambda x: [
    getattr(op, name)(given([1, 2, 3, 7, 8]))
    for name in [
        "acosh",
        "atan",
        "ceiling",
        "cos",
        "erf",
        "exp",
        "floor",
        "hswish",
        "log",
        "sin",
        "sqrt",
    ]
]
CASES["float64"] = lambda x: op.convert(
    op.hswish(op.gelu(op.erf(op.convert(x, "f64")), "erf")), "f32"
)
CASES["to_half"] = lambda x: op.convert(x, "f16")
CASES["inverse"] = lambda x: ov.opset14.inverse(given(noise(2, 3, 3)), True)

# Moving and finding elements.

cases(
    "pad",
    lambda x, mode: op.pad(x, [0, 1, 2, 0], [0, 0, 3, 4], mode),
    mode=["edge", "reflect", "symmetric"],
)
cases(
    "block_shuffle_3d",
    lambda x, mode: [
        op.depth_to_space(given(noise(1, 16, 2, 3, 2)), mode, 2),
        op.space_to_depth(given(noise(2, 3, 6)), mode, 3),
    ],
    mode=["blocks_first", "depth_first"],
)
cases(
    "scatter_elements",
    lambda x, how, keep: op.scatter_elements_update(
        given(noise(3, 4)),
        given([[0, 0, -1], [1, 3, 1]] if how != "none" else [[0, 2, -1], [1, 3, 0]]),
        noise(2, 3),
        1,
        how,
        keep,
    ),
    how=["none", "sum", "prod", "min", "max", "mean"],
    keep=BOTH,
)
cases(
    "scatter_nd",
    lambda x, how: ov.opset15.scatter_nd_update(x, given([[1, 2], [0, -1]]), noise(2, 5, 6), how),
    how=["none", "sum", "sub", "prod", "min", "max"],
)
cases(
    "topk",
    lambda x, sort, mode: op.topk(x, 3, -1, mode, sort, "i64", True),
    sort=["value", "index"],
    mode=["max", "min"],
)
cases(
    "bucketize",
    lambda x, right: op.bucketize(op.floor(x), given(f32(-1, 0, 0.5)), "i32", right),
    right=BOTH,
)
cases(
    "search_sorted",
    lambda x, right: ov.opset15.search_sorted(given(np.sort(noise(2, 4, 5, 3))), x, right),
    right=BOTH,
)
cases(
    "unique",
    lambda x, axis, in_order: op.unique(
        given([[3, 1, 3], [0, 2, 0], [3, 1, 3]]), axis, in_order, "i32", "i32"
    ),
    axis=[None, 0],
    in_order=BOTH,
)
cases(
    "embedding_bags",
    lambda x, extras: [
        op.embedding_bag_offsets_sum(
            x, given([1, 0, 1, 1]), np.int32([0, 2, 2]), *extras_of(extras)
        ),
        op.embedding_segments_sum(
            x, given([1, 0, 1, 1]), np.int32([0, 0, 2, 2]), np.int32(4), *extras_of(extras)
        ),
        op.embedding_bag_packed_sum(x, given([[1, 0], [1, 1]]), noise(2, 2) if extras else None),
    ],
    extras=[0, 1, 2],
)


def extras_of(count):
    return [op.constant(np.int32(1)), op.constant(noise(4))][:count]


CASES |= {
    "batch_to_space": lambda x: op.batch_to_space(
        given(noise(12, 2, 3, 2)), [1, 2, 3, 1], [0, 1, 0, 0], [0, 0, 2, 0]
    ),
    "embedding_means": lambda x: [
        ov.opset15.embedding_bag_offsets(
            x, given([1, 0, 1]), np.int32([0, 2, 2]), reduction="mean"
        ),
        ov.opset15.embedding_bag_packed(x, given([[1, 0], [1, 1]]), reduction="mean"),
    ],
    "eye": lambda x: op.eye(given(3), np.int32(4), np.int32(-1), "f32", np.int32([2, 1])),
    "gather_batches": lambda x: op.gather(x, given([[[4, 0]], [[-1, 2]]]), 2, 1),
    "gather_nd_5": lambda x: ov.opset5.gather_nd(x, np.ones((2, 4, 1), np.int32), 2),
    "image_patches": lambda x: op.extract_image_patches(x, [2, 3], [2, 1], [2, 1], "same_lower"),
    "one_hot": lambda x: op.one_hot(given([[2, -1], [0, 5]]), 3, np.float32(4), np.float32(-1), 1),
    "reorg_yolo": lambda x: op.reorg_yolo(given(noise(2, 8, 4, 6)), [2]),
    "reverse_sequence": lambda x: op.reverse_sequence(x, given([1, 5, 3, 2]), 1, 2),
    "roll": lambda x: op.roll(x, [7, -2, 1], [-1, 2, 3]),
    "scatter": lambda x: op.scatter_update(x, given([[3], [0]]), noise(2, 4, 2, 1, 6), 2),
    "scatter_nd_3": lambda x: op.scatter_nd_update(x, given([[1, 2, 0]]), noise(1, 6)),
    "shuffle_channels": lambda x: op.shuffle_channels(x, -1, 2),
    "slice": lambda x: op.slice(x, [-1, 1], [-99, 4], [-2, 2], [3, -2]),
    "slice_scatter": lambda x: ov.opset15.slice_scatter(x, noise(2, 4, 5, 2), [-1], [1], [-2], [3]),
    "space_to_batch": lambda x: op.space_to_batch(x, [1, 2, 3, 2], [0, 0, 1, 1], [0, 2, 0, 1]),
}

# Layers.

cases(
    "avg_pool",
    lambda x, rounding, exclude, pad: ov.opset14.avg_pool(
        x, [2, 2], [pad, pad], [pad, pad], [2, 3], exclude, rounding
    ),
    rounding=["ceil", "ceil_torch"],
    exclude=BOTH,
    pad=[0, 1],
)
cases(
    "backprop_to_shape",
    lambda x, pad, size: op.convolution_backprop_data(
        x, noise(4, 3, 3, 2), [2, 2], size, [1, 0], [1, 1], auto_pad=pad
    ),
    pad=["explicit", "same_upper", "same_lower", "valid"],
    size=[None, [8, 11]],
)
cases(
    "binary_convolution",
    lambda x, outside: op.binary_convolution(
        given(np.float32(noise(1, 8, 5, 6) > 0)),
        op.constant(np.uint8(noise(3, 8, 2, 3) > 0), ov.Type.u1),
        *WINDOW,
        "xnor-popcount",
        outside,
    ),
    outside=[-1.0, 0.0, 1.0],
)
cases(
    "deformable_convolution",
    lambda x, fades, masked: op.deformable_convolution(
        x,
        given(noise(2, 24, 3, 4)),
        noise(6, 2, 2, 3),
        *WINDOW,
        uniform(2, 12, 3, 4) if masked else None,
        group=2,
        deformable_group=2,
        bilinear_interpolation_pad=fades,
    ),
    fades=BOTH,
    masked=BOTH,
)
# The CPU plugin rounds the bias to a whole number.
cases("lrn", lambda x, axes: op.lrn(x, axes, 0.7, 0.6, 2.0, 3), axes=[[1], [2, 3]])
cases("mvn_2", lambda x, across: ov.opset2.mvn(x, across, True, 0.1), across=BOTH)
cases(
    "attention",
    lambda x, causal, mask: ov.opset13.scaled_dot_product_attention(
        x,
        given(noise(2, 1, 7, 6)),
        given(noise(2, 1, 7, 3)),
        given(noise(5, 7) if mask == "added" else np.tri(5, 7, 2, bool)),
        np.float32(0.3),
        causal,
    ),
    causal=BOTH,
    mask=["added", "chosen"],
)
CASES |= {
    "adaptive_avg_pool": lambda x: op.adaptive_avg_pool(x, [3, 4]),
    "adaptive_max_pool": lambda x: op.adaptive_max_pool(x, [3, 4], "i32"),
    "col2im": lambda x: ov.opset15.col2im(
        given(noise(2, 12, 12)), [5, 6], [2, 3], WINDOW[0], WINDOW[3], *WINDOW[1:3]
    ),
    "convolution_1d": lambda x: op.convolution(
        given(noise(2, 3, 19)), noise(5, 3, 4), [3], [2], [1], [2]
    ),
    "convolution_3d": lambda x: op.convolution(
        given(noise(1, 3, 4, 5, 6)),
        noise(5, 3, 2, 3, 1),
        [1, 2, 1],
        [1, 0, 0],
        [0, 1, 0],
        [2, 1, 1],
    ),
    "grn": lambda x: op.grn(x, 0.3),
    "max_pool_14": lambda x: ov.opset14.max_pool(
        x, [2, 2], [1, 1], [1, 1], [1, 1], [2, 2], "ceil_torch", index_element_type="i32", axis=2
    ),
}

# Pictures.

cases(
    "interpolate",
    lambda x, mode, mapping: op.interpolate(
        x,
        [9, 4],
        mode,
        "sizes",
        [0, 0, 1, 0],
        [0, 0, 0, 2],
        mapping,
        "round_prefer_ceil",
        cube_coeff=-0.5,
        axes=[2, 3],
    ),
    mode=["nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"],
    mapping=[
        "half_pixel",
        "pytorch_half_pixel",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "align_corners",
    ],
)
cases(
    "interpolate_1",
    lambda x, mode, corners: ov.opset1.interpolate(
        x, [9, 4], {"axes": [2, 3], "mode": mode, "align_corners": corners}
    ),
    mode=["nearest", "linear"],
    corners=BOTH,
)
cases(
    "folded_antialias",
    lambda x, size: (
        op.interpolate(
            op.constant(noise(1, 2, 9, 8)), size, "linear", "sizes", antialias=True, axes=[2, 3]
        )
        + op.reduce_max(x, [0, 1, 2, 3])
    ),
    size=[[4, 3], [4, 11]],
)
cases(
    "grid_sample",
    lambda x, mode, outside: op.grid_sample(
        x,
        given(noise(2, 3, 4, 2)),
        {"mode": mode, "padding_mode": outside, "align_corners": outside == "border"},
    ),
    mode=["bilinear", "bicubic", "nearest"],
    outside=["zeros", "border", "reflection"],
)


def colour(x, name, planes, dtype):
    shapes = {
        1: [(2, 6, 6, 1)],
        2: [(2, 4, 6, 1), (2, 2, 3, 2)],
        3: [(2, 4, 6, 1), (2, 2, 3, 1), (2, 2, 3, 1)],
    }
    count = 1 if planes == "one" else 2 + name.startswith("i420")
    return getattr(op, name)(
        *[given((uniform(*shape) * 255).astype(dtype)) for shape in shapes[count]]
    )


cases(
    "colour",
    colour,
    name=["nv12_to_rgb", "nv12_to_bgr", "i420_to_rgb", "i420_to_bgr"],
    planes=["one", "several"],
    dtype=["uint8", "float32"],
)

REGIONS = np.float32([[0, 1.2, 0.4, 9.6, 7.1], [1, -2, 3, 5.3, 14], [1, 4, 4, 4.4, 4.2]])
SHARES = np.float32([[0, 0.1, 0.2, 0.9, 0.7], [1, 0.3, 0, 1.2, 0.5]])

cases(
    "roi_align",
    lambda x, mode, aligned, samples: op.roi_align(
        x, given(REGIONS[:, 1:]), np.int32([0, 1, 1]), 2, 3, samples, 0.5, mode, aligned
    ),
    mode=["avg", "max"],
    aligned=["asymmetric", "half_pixel_for_nn", "half_pixel"],
    samples=[0, 2],
)
cases(
    "roi_pooling",
    lambda x, method, size: op.roi_pooling(
        x, given(REGIONS if method == "max" else SHARES), size, 0.5, method
    ),
    method=["max", "bilinear"],
    size=[[2, 3], [1, 1]],
)
cases(
    "psroi_pooling",
    lambda x, mode: op.psroi_pooling(
        given(noise(2, 12, 7, 8)),
        given(REGIONS if mode == "average" else SHARES),
        *((3, 2, 0.5) if mode == "average" else (2, 3, 0.9)),
        3,
        2,
        mode,
    ),
    mode=["average", "bilinear"],
)
cases(
    "deformable_psroi_pooling",
    lambda x, moved: op.deformable_psroi_pooling(
        given(noise(2, 16, 7, 8)),
        given(REGIONS),
        4,
        0.5,
        2,
        "bilinear_deformable",
        3,
        2,
        0.1,
        2,
        noise(3, 4, 2, 2) if moved else None,
    ),
    moved=BOTH,
)

# Time.


def recurrent(x, kind, direction, odd):
    gates = {"rnn": 1, "gru": 3, "lstm": 4}[kind]
    outer = () if direction == "cell" else (1 + (direction == "bidirectional"),)
    states = [given(noise(3, *outer, 5)) for _ in range(1 + (kind == "lstm"))]
    biases = gates + (kind == "gru" and odd)
    weights = [
        noise(*outer, gates * 5, 4),
        noise(*outer, gates * 5, 5) / 2,
        noise(*outer, biases * 5),
    ]
    settings = {"clip": 0.8 * odd}
    settings["activations"] = (["sigmoid", "relu", "tanh"] if odd else ["sigmoid", "tanh", "tanh"])[
        kind == "rnn" :
    ][: min(gates, 3) - (kind == "gru")]
    settings |= {"activations_alpha": [], "activations_beta": []}
    if kind == "gru":
        settings["linear_before_reset"] = odd
    if direction == "cell":
        return getattr(op, f"{kind}_cell")(given(noise(3, 4)), *states, *weights, 5, **settings)
    return getattr(op, f"{kind}_sequence")(
        given(noise(3, 6, 4)), *states, given([6, 2, 4]), *weights, 5, direction, **settings
    )


def fourier(x, name, axes, sizes):
    signal = x if name == "rdft" else given(noise(2, 4, 5, 6, 2))
    lengths = [5, 3] if "r" in name else [-1, 7]  # The CPU plugin can only cut a real signal.
    return getattr(op, name)(
        signal, np.int32(axes), np.int32(lengths[-len(axes) :]) if sizes else None
    )


def ctc_loss(x, merge, collapse, unique):
    labels = given([[1, 1, 2, 1, 0, 0, 0, 0], [3, 0, 0, 2, 2, 0, 0, 0]])
    return op.ctc_loss(
        given(noise(2, 8, 5)),
        given([8, 6]),
        labels,
        given([4, 3]),
        np.int32(4),
        collapse,
        merge,
        unique,
    )


cases(
    "recurrent",
    recurrent,
    kind=["rnn", "gru", "lstm"],
    direction=["cell", "forward", "reverse", "bidirectional"],
    odd=BOTH,
)
cases("fourier", fourier, name=["dft", "idft", "rdft", "irdft"], axes=[[-1], [3, 1]], sizes=BOTH)
cases(
    "stft",
    lambda x, turned: ov.opset15.stft(
        given(noise(2, 90)), uniform(11), np.int32(16), np.int32(5), turned
    ),
    turned=BOTH,
)
cases("ctc_loss", ctc_loss, merge=BOTH, collapse=BOTH, unique=BOTH)
cases(
    "ctc_with_lengths",
    lambda x, merge: op.ctc_greedy_decoder_seq_len(
        given(noise(2, 20, 3)), given([20, 11]), np.int32([1]), merge, "i64", "i32"
    ),
    merge=BOTH,
)
CASES["gather_tree"] = lambda x: op.gather_tree(
    given(np.int32(uniform(6, 2, 3) * 9)),
    given(np.int32(uniform(6, 2, 3) * 3)),
    np.int32([6, 4]),
    np.int32(2),
)

# Bodies and state.


def inner(*shape, dtype=np.float32):
    return op.parameter(list(shape), dtype)


def choice(x, condition):
    a, b, c = inner(2, 4, 5, 6), inner(6), inner(2, 4, 5, 6)
    yes = [op.result(a + b), op.result(op.relu(b))]
    no = [op.result(op.tanh(c)), op.result(op.reduce_max(c, [0, 1, 2]))]
    made = op.if_op(given(np.array(condition)).output(0))
    made.set_then_body(ov.Model(yes, [b, a]))
    made.set_else_body(ov.Model(no[::-1], [c]))
    made.set_input(x.output(0), a, c)
    made.set_input(given(noise(6)).output(0), b, None)
    return [made.set_output(*pair) for pair in zip(yes, no, strict=True)]


def iterate(x, backward, part):
    piece, state, fixed = inner(2, 4, 5, part), inner(2, 4, 5, part), inner(5, 1)
    total = op.result(op.tanh(piece + state * fixed))
    other = op.result(op.negative(piece))
    made = op.tensor_iterator()
    made.set_body(ov.Model([other, total], [fixed, state, piece]))
    walk = (-1, -part, part, 0) if backward else (0, part, part, -1)
    made.set_sliced_input(piece, x.output(0), *walk, 3)
    made.set_merged_input(state, given(noise(2, 4, 5, part)).output(0), total.output(0))
    made.set_invariant_input(fixed, given(noise(5, 1)).output(0))
    outputs = [
        made.get_iter_value(total.output(0), -1),
        made.get_concatenated_slices(total.output(0), *walk, 3),
        made.get_iter_value(other.output(0), -1),
    ]
    made.validate_and_infer_types()
    return outputs


def repeat(x, count):
    turn, state = inner(1, dtype=np.int32), inner(-1, 4, 5, 6)
    total = op.result(state * f32(0.5) + op.convert(turn, "f32"))
    go_on = op.result(op.less(turn, np.int32([4])))
    made = op.loop(given([count]), given(np.array([True])))
    layer = op.result(op.unsqueeze(state, 0))
    made.set_function(ov.Model([go_on, total, layer], [turn, state]))
    made.set_special_body_ports([0, 0])
    first = given(noise(2, 4, 5, 6), [-1, 4, 5, 6])
    made.set_merged_input(state, first.output(0), total.output(0))
    outputs = [
        made.get_iter_value(total.output(0), -1),
        made.get_concatenated_slices(
            layer.output(0), 0, 1, 1, -1, 0
        ),  # The CPU plugin needs axis 0.
    ]
    made.validate_and_infer_types()
    return outputs


cases("if", choice, condition=BOTH)
cases("tensor_iterator", iterate, backward=BOTH, part=[1, 2])
cases("loop", repeat, count=[3, -1])
