"""For each TFLite operator: its name, its options and its operands; then its results' types."""

import numpy as np
from support import Net
from tflite_support import Input, quantized, schema

noise = Net().noise


def i32(*values):
    return np.int32(values)


def int8s(*shape):
    return (noise(*shape) * 40).clip(-127, 127).astype(np.int8)


X = noise(2, 7, 6, 4)
Q = quantized(int8s(2, 7, 6, 4), 0.05, zero=-7)
WIDER = quantized(Q[0], 0.083, zero=11)
POOL = schema.Pool2DOptionsT(
    strideW=2, strideH=1, filterWidth=3, filterHeight=2, fusedActivationFunction=1
)
CONV = {"strideW": 1, "strideH": 2, "dilationWFactor": 2, "fusedActivationFunction": 3}
SCALES = 0.002, 0.0031, 0.0007, 0.005
SLICE = schema.StridedSliceOptionsT(beginMask=4, endMask=2, shrinkAxisMask=1)

CASES = [
    *[((op, None, X), None) for op in ["HARD_SWISH", "LOGISTIC", "RELU", "RELU6", "TANH"]],
    *[
        ((op, getattr(schema, f"{op.title()}OptionsT")(2), X, noise(6, 1)), None)
        for op in ["ADD", "DIV", "MUL", "SUB"]
    ],
    *[((op, POOL, x), None) for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] for x in (X, Q)],
    *[(("PAD", None, x, np.int32([[0, 0], [1, 2], [0, 3], [1, 0]])), None) for x in (X, Q)],
    *[
        (("RESIZE_BILINEAR", schema.ResizeBilinearOptionsT(**how), X, np.int32([11, 4])), None)
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ],
    *[
        (
            (
                "RESIZE_NEAREST_NEIGHBOR",
                schema.ResizeNearestNeighborOptionsT(**how),
                Q,
                np.int32([14, 3]),
            ),
            None,
        )
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ],
    (("ADD", schema.AddOptionsT(1), Q, quantized(int8s(4), 0.02, zero=3)), WIDER),
    (("CONCATENATION", schema.ConcatenationOptionsT(axis=-2), X, X), None),
    (("CONV_2D", schema.Conv2DOptionsT(**CONV), X, noise(6, 3, 2, 2), noise(6)), None),
    (
        (
            "CONV_2D",
            schema.Conv2DOptionsT(padding=1, **CONV),
            Q,
            quantized(int8s(4, 3, 2, 4), *SCALES),
            quantized(np.int32([9, -900, 0, 77]), *[s * 0.05 for s in SCALES]),
        ),
        WIDER,
    ),
    (
        (
            "DEPTHWISE_CONV_2D",
            schema.DepthwiseConv2DOptionsT(depthMultiplier=2, **CONV),
            X,
            noise(1, 3, 2, 8),
            noise(8),
        ),
        None,
    ),
    (("DEQUANTIZE", None, Q), X),
    (("FULLY_CONNECTED", schema.FullyConnectedOptionsT(), X, noise(5, 24), noise(5)), None),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(keepNumDims=True),
            Q,
            quantized(int8s(50, 4), 0.004),
        ),
        WIDER,
    ),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(),
            quantized(int8s(3000, 9), 0.05),
            quantized(int8s(4, 9), *SCALES),
        ),
        WIDER,
    ),
    (
        (
            "FULLY_CONNECTED",
            schema.FullyConnectedOptionsT(),
            quantized(int8s(3000, 9).view(np.uint8), 0.05, zero=120),
            quantized(int8s(4, 9).view(np.uint8), 0.0013, zero=131),
        ),
        quantized(Q[0].view(np.uint8), 0.083, zero=99),
    ),
    (("LEAKY_RELU", schema.LeakyReluOptionsT(0.3), X), None),
    (("MEAN", schema.ReducerOptionsT(True), X, np.int32([1, 2])), None),
    (("PRELU", None, X, noise(1, 1, 4)), None),
    (("QUANTIZE", None, X), Q),
    (("QUANTIZE", None, Q), WIDER),
    (("RESHAPE", schema.ReshapeOptionsT([-1, 8]), X), None),
    (("SOFTMAX", schema.SoftmaxOptionsT(0.7), X), None),
    (
        ("SOFTMAX", schema.SoftmaxOptionsT(0.7), quantized(int8s(4000, 5), 0.06)),
        quantized(Q[0], 1 / 256, zero=-128),
    ),
    (("SQUEEZE", schema.SqueezeOptionsT([1]), noise(1, 1, 3)), None),
    (("STRIDED_SLICE", SLICE, X, *np.int32([[1, 2, 0, 3], [2, 0, 5, 0], [1, 2, 1, -1]])), None),
    (("TRANSPOSE", None, X, np.int32([3, 0, 2, 1])), None),
]


U = quantized(Q[0].view(np.uint8), 0.05, zero=120)
U_WIDER = quantized(U[0], 0.083, zero=99)
FINE = quantized(int8s(4), 0.02, zero=3)
FLAGS = X > 0
I32, I64 = X.astype(np.int32), X.astype(np.int64)
POSITIVE = quantized(Q[0], 0.05, zero=-128)
WEIGHTS = int8s(4, 3, 2, 4)
BIAS = quantized(i32(9, -900, 0, 77), *[s * 0.05 for s in SCALES])


def case(op, *operands, options=None, y=None):
    CASES.append(((op, options, *operands), y))


def all_of(names, *operands, **rest):
    for op in names.split():
        case(op, *operands, **rest)


all_of("ABS CEIL COS ELU EXP FLOOR NEG RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE", X)
all_of("LOG SQRT RSQRT L2_NORMALIZATION LOG_SOFTMAX ZEROS_LIKE", X)
all_of("ADD_N", X, X, X)
all_of("FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE", X, noise(6, 1))
all_of("POW", noise(3), np.float32([2, 3, -1]))
all_of("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", I32, i32(128, 7, 99, 255), y=FLAGS)
all_of("LOGICAL_AND LOGICAL_OR", FLAGS, FLAGS[::-1])
all_of("LOGICAL_NOT", FLAGS)
all_of("REDUCE_ALL REDUCE_ANY", FLAGS, i32(0), options=schema.ReducerOptionsT())
all_of("REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", X, i32(-1, 0), options=schema.ReducerOptionsT())
case("ARG_MAX", Q, i32(2), options=schema.ArgMaxOptionsT(schema.TensorType.INT64), y=I64)
case("ARG_MIN", X, i32(-1), options=schema.ArgMinOptionsT(schema.TensorType.INT32), y=I32)
case("CUMSUM", X, np.array(2, np.int32), options=schema.CumsumOptionsT(True, True))
for approximate in (False, True):
    case("GELU", X, options=schema.GeluOptionsT(approximate))
    case("GELU", Q, options=schema.GeluOptionsT(approximate), y=WIDER)

# Quantized arithmetic.
for x, y in [(Q, WIDER), (U, U_WIDER), (WIDER, Q)]:
    other = quantized(FINE[0].view(x[0].dtype), 0.02, zero=3)
    all_of("HARD_SWISH RELU RELU6 RELU_N1_TO_1", x, y=y)
    case("LEAKY_RELU", x, options=schema.LeakyReluOptionsT(0.3), y=y)
    case("PRELU", x, other, y=y)
    case("MUL", x, other, options=schema.MulOptionsT(1), y=y)
    case("SUB", x, other, options=schema.SubOptionsT(), y=y)
    all_of("MEAN SUM", x, i32(1, 2), options=schema.ReducerOptionsT(True), y=y)
    all_of("MEAN REDUCE_MAX", x, i32(3), options=schema.ReducerOptionsT(False))
    is_signed = x[0].dtype == np.int8
    case("LOGISTIC", x, y=quantized(x[0], 1 / 256, zero=-128 * is_signed))
    case("TANH", x, y=quantized(x[0], 1 / 128, zero=128 * (not is_signed)))
    for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        case("RESIZE_BILINEAR", x, i32(11, 4), options=schema.ResizeBilinearOptionsT(**how))
all_of("ABS ELU EXP", Q, y=WIDER)
all_of("RSQRT LOG", POSITIVE, y=quantized(Q[0], 0.02, zero=-20))
case("SQUARED_DIFFERENCE", Q, FINE, y=quantized(Q[0], 0.2, zero=-128))
case("MAXIMUM", Q, quantized(int8s(4), 0.05, zero=-7))
case("CONCATENATION", U, U_WIDER, options=schema.ConcatenationOptionsT(axis=1), y=U_WIDER)
case("CONCATENATION", Q, Q, options=schema.ConcatenationOptionsT(axis=1))

# Layers.
for padding in (0, 1):
    options = schema.TransposeConvOptionsT(padding, 2, 3, 1)
    shape = i32(2, 21, 12, 4)
    case("TRANSPOSE_CONV", shape, noise(4, 3, 2, 4), Input(X), noise(4), options=options)
    case(
        "TRANSPOSE_CONV",
        shape,
        quantized(WEIGHTS, *SCALES),
        Input(Q),
        BIAS,
        options=options,
        y=WIDER,
    )
case(
    "CONV_3D",
    noise(1, 4, 5, 6, 3),
    noise(2, 3, 2, 3, 5),
    noise(5),
    options=schema.Conv3DOptionsT(0, 2, 1, 3, 1, 1, 2, 1),
)
case("BATCH_MATMUL", X, noise(7, 5, 6), options=schema.BatchMatMulOptionsT(True, True))
case(
    "BATCH_MATMUL",
    quantized(int8s(2, 900, 4), 0.05, zero=2),
    quantized(int8s(4, 9), 0.004, zero=-3),
    options=schema.BatchMatMulOptionsT(),
    y=WIDER,
)
case("L2_POOL_2D", X, options=POOL)
case(
    "LOCAL_RESPONSE_NORMALIZATION",
    X,
    options=schema.LocalResponseNormalizationOptionsT(1, 1.5, 0.3, 0.6),
)

# Int8 weights in float layers.
for asymmetric in (False, True):
    options = schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=asymmetric)
    case("FULLY_CONNECTED", X, quantized(int8s(5, 24), 0.004), noise(5), options=options)
for scales in (SCALES, SCALES[:1]):
    case(
        "CONV_2D",
        X,
        quantized(WEIGHTS, *scales),
        noise(4),
        options=schema.Conv2DOptionsT(strideW=1, strideH=2),
    )
case(
    "DEPTHWISE_CONV_2D",
    X,
    quantized(WEIGHTS[:1], *SCALES, axis=3),
    noise(4),
    options=schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **CONV),
)
case("EMBEDDING_LOOKUP", i32(0, 0, 0), quantized(int8s(256, 3), 0.1), y=X)

# Moving elements.
MARGINS = np.int32([[0, 0], [1, 2], [0, 3], [1, 0]])
case("BATCH_TO_SPACE_ND", noise(6, 2, 3, 2), i32(2, 3), np.int32([[1, 0], [0, 2]]))
case("SPACE_TO_BATCH_ND", Q, i32(2, 4), np.int32([[1, 0], [0, 2]]))
case("BROADCAST_ARGS", np.zeros(0, np.int32), i32(2, 1, 3))
case("BROADCAST_TO", noise(3, 1), i32(2, 3, 4))
case("CAST", X, y=I32)
case("DEPTH_TO_SPACE", X, options=schema.DepthToSpaceOptionsT(2))
case("SPACE_TO_DEPTH", noise(1, 4, 6, 3), options=schema.SpaceToDepthOptionsT(2))
case("EXPAND_DIMS", X, np.array(-2, np.int32))
case("FILL", i32(2, 3), Input(np.array(1, np.float32)))
case("GATHER", X, np.int32([[3, 0], [1, 5]]), options=schema.GatherOptionsT(2, 1))
case("GATHER_ND", Q, np.int32([[1, 6], [0, 2]]))
case("MIRROR_PAD", X, MARGINS, options=schema.MirrorPadOptionsT(0))
case("MIRROR_PAD", X, MARGINS, options=schema.MirrorPadOptionsT(1))
case(
    "ONE_HOT",
    i32(0, 0, 0),
    np.array(200, np.int32),
    *map(np.array, noise(2)),
    options=schema.OneHotOptionsT(0),
    y=X,
)
case("PACK", X, X, options=schema.PackOptionsT(2, -2))
case("PADV2", X, MARGINS, np.array(3, np.float32))
case("RANGE", np.array(0, np.int32), np.array(300, np.int32), np.array(7, np.int32))
case("REVERSE_SEQUENCE", X, i32(3, 6), options=schema.ReverseSequenceOptionsT(2, 0))
case("REVERSE_V2", X, i32(-2))
case("SCATTER_ND", np.int32([[1], [3], [1]]), Input(noise(3, 2)), i32(5, 2))
case("SELECT", np.array([True, False]), Input(X), X)
case("SELECT_V2", FLAGS[0, 0], Input(X), noise(4))
case("SHAPE", X, options=schema.ShapeOptionsT(schema.TensorType.INT32), y=I32)
case("SLICE", Q, i32(1, 2, 0, 1), i32(1, -1, 3, 2), y=quantized(int8s(1, 5, 3, 2), 0.05, zero=-7))
case("SPLIT", np.array(2, np.int32), Input(X), options=schema.SplitOptionsT(3), y=[X] * 3)
case("SPLIT_V", X, i32(2, -1), np.array(1, np.int32), options=schema.SplitVOptionsT(2), y=[X] * 2)
case("TILE", X, i32(1, 2, 1, 3))
case("TOPK_V2", X, np.array(2, np.int32), y=[X, I32])
case("UNPACK", X, options=schema.UnpackOptionsT(4, -1), y=[X] * 4)
case("WHERE", FLAGS, y=I64)

# Detection.
CORNERS = np.abs(noise(30, 2)) / 3
BOXES = np.concatenate([CORNERS, CORNERS + 0.5], 1)
LIMITS = np.array(9, np.int32), np.array(0.3, np.float32), np.array(0.2, np.float32)
case("NON_MAX_SUPPRESSION_V4", BOXES, Input(noise(30)), *LIMITS, y=[I32, I32])
case(
    "NON_MAX_SUPPRESSION_V5",
    BOXES,
    Input(noise(30)),
    *LIMITS,
    np.array(0.5, np.float32),
    y=[I32, X, I32],
)
for regular, per_box in [(False, 1), (False, 2), (True, 1)]:
    options = {
        "max_detections": 5,
        "max_classes_per_detection": per_box,
        "detections_per_class": 3,
        "use_regular_nms": regular,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.4,
        "num_classes": 3,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    case(
        "TFLite_Detection_PostProcess",
        noise(1, 30, 4),
        Input(noise(1, 30, 4)),
        BOXES,
        options=options,
        y=[X] * 4,
    )
