"""For each row of the cost table: inputs, attributes, the result by NumPy, and the row's weight."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

random = np.random.default_rng(0)


def ints(*shape, size=100):
    return random.integers(-size, size + 1, shape)


X, Y, ROW, SMALL = ints(2, 3, 4, 5), ints(2, 3, 4, 5), ints(5, size=2), ints(2, 3, size=7)
W, BIAS, MATRIX = ints(4, 3, 2, 2), ints(4, size=9999), ints(4, 3)
WIDE = np.array([-(2**31) + 1, -9, -1, 0, 1, 2, 3, 7, 8, 20, 21, 2**30, 2**31 - 1])
COUNTS = np.array([-3, 0, 1, 2, 7])
X[0, 0, 0], Y[0, 0, 0], Y[1, 1], ROW[0] = 0, 0, X[1, 1], 0
BOXES = np.array(
    [[[0, 5, 0, 0, 4, 4], [0, 9, 0, 0, 4, 5], [1, 7, 0, 0, 4, 4], [0, -1, 1, 1, 2, 2]]]
)
NONE = np.full((1, 1, 6), -1)


def quotient(a, b):
    return np.trunc(a / np.where(b == 0, np.inf, b)).astype(int)


def remainder(a, b):
    return np.where(b == 0, 0, a - quotient(a, b) * b)


def each(function, x):
    return np.array([function(number) if number > 0 else 0 for number in x.tolist()])


CONVOLVED = np.einsum("nchwij,ocij->nohw", sliding_window_view(X, (2, 2), (2, 3)), W)
SPREAD = np.einsum("nchw,coij->nohiwj", X, W.reshape(3, 4, 2, 2)).reshape(2, 4, 8, 10)
LAYER = {"channels": 4, "kernel_size": (2, 2)}
SPREADING = {**LAYER, "strides": (2, 2)}

BINARY = {
    "broadcast_add __add_symbol__ add": np.add,
    "broadcast_sub __sub_symbol__ subtract": np.subtract,
    "broadcast_mul __mul_symbol__ multiply": np.multiply,
    "broadcast_div __div_symbol__ div": quotient,
    "broadcast_mod __mod_symbol__": remainder,
    "broadcast_max __max_symbol__": np.maximum,
    "broadcast_min __min_symbol__": np.minimum,
    "broadcast_equal __equal_symbol__": np.equal,
    "broadcast_not_equal __not_equal_symbol__": np.not_equal,
    "broadcast_greater __greater_symbol__ greater": np.greater,
    "broadcast_greater_equal __greater_equal_symbol__": np.greater_equal,
    "broadcast_less __less_symbol__ less": np.less,
    "broadcast_less_equal __less_equal_symbol__": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
}

# fmt: off
CASES = [
    *((op, [X, ROW], {}, f(X, ROW), 1) for names, f in BINARY.items() for op in names.split()),
    *((op, [X, COUNTS], {}, X << COUNTS.clip(0), 1)
      for op in ("broadcast_left_shift", "__left_shift_symbol__")),
    *((op, [X, COUNTS * 9], {}, X >> (COUNTS * 9).clip(0), 1)
      for op in ("broadcast_right_shift", "__right_shift_symbol__")),
    ("elemwise_add", [X, Y], {}, X + Y, 1),
    ("elemwise_sub", [X, Y], {}, X - Y, 1),
    ("elemwise_mul", [X, Y], {}, X * Y, 1),
    ("elemwise_div", [X, Y], {}, quotient(X, Y), 1),
    ("elemwise_mod", [X, Y], {}, remainder(X, Y), 1),
    ("elemwise_sum", [X, Y, Y], {"num_args": 3}, X + 2 * Y, 1),
    ("__add_scalar__", [X], {"scalar": 7}, X + 7, 1),
    ("__sub_scalar__", [X], {"scalar": 7.0}, X - 7, 1),
    ("__rsub_scalar__", [X], {"scalar": 7}, 7 - X, 1),
    ("__mul_scalar__", [X], {"scalar": -7}, X * -7, 1),
    ("__div_scalar__", [X], {"scalar": -7}, quotient(X, -7), 1),
    ("__div_scalar__", [X], {"scalar": 0}, X * 0, 1),
    ("__rdiv_scalar__", [X], {"scalar": 500}, quotient(500, X), 1),
    ("__pow_scalar__", [X], {"scalar": 3}, X**3, 1),
    ("__lshift_scalar__", [X], {"scalar": 24}, X << 24, 1),
    ("__rshift_scalar__", [X], {"scalar": 3}, X >> 3, 1),
    *((op, [X], {}, X, 1) for op in ("__undef__", "copy")),
    *((op, [X], {}, X.clip(0), 1) for op in ("relu", "nn.relu")),
    ("abs", [WIDE], {}, abs(WIDE), 1),
    ("negative", [WIDE], {}, -WIDE, 1),
    ("logical_not", [X], {}, X == 0, 1),
    ("cast", [WIDE], {"dtype": "int8"}, WIDE.clip(-127, 127), 1),
    ("clip", [X], {"a_min": -3, "a_max": 40}, X.clip(-3, 40), 2),
    ("cvm_clip", [X], {"precision": 5}, X.clip(-15, 15), 2),
    ("cvm_left_shift", [X], {"precision": 9, "shift_bit": 2}, (X * 4).clip(-255, 255), 1),
    *(("cvm_right_shift", [WIDE], {"precision": 32, "shift_bit": s}, (WIDE + 2**(s - 1)) >> s, 1)
      for s in (1, 4, 31, 32)),
    ("cvm_precision", [WIDE], {}, each(int.bit_length, abs(WIDE)).clip(1), 1),
    ("log", [WIDE], {}, each(lambda x: int(math.log(x)), WIDE), 1),
    ("log2", [WIDE], {}, each(lambda x: x.bit_length() - 1, WIDE), 1),
    ("sqrt", [WIDE], {}, each(math.isqrt, WIDE), 1),
    ("sigmoid", [WIDE], {}, WIDE >= 0, 1),
    ("sigmoid", [X], {"in_bits": 4, "out_bits": 8}, np.floor(256 / (1 + np.exp(-X / 16)) + 0.5), 1),
    ("tanh", [WIDE], {}, np.sign(WIDE), 1),
    ("tanh", [X], {"in_bits": 5, "out_bits": 12}, np.floor(4096 * np.tanh(X / 32) + 0.5), 1),
    ("where", [X % 2, Y, Y * 999], {}, np.where(X % 2, Y, Y * 999), 1),
    ("where", [np.array([0, 3]), X, Y], {}, np.stack([Y[0], X[1]]), 1),

    ("conv2d", [X, W], {**LAYER, "use_bias": False}, CONVOLVED, 3 * 2 * 2 * 3),
    ("conv2d", [X, W, BIAS], LAYER, CONVOLVED + BIAS[:, None, None], 3 * 2 * 2 * 3 + 1),
    ("conv2d_transpose", [X, W.reshape(3, 4, 2, 2)], {**SPREADING, "use_bias": False}, SPREAD,
     4 * 2 * 2 * 3),
    ("conv2d_transpose", [X, W.reshape(3, 4, 2, 2), BIAS], SPREADING, SPREAD + BIAS[:, None, None],
     4 * 2 * 2 * 3 + 1),
    ("dense", [SMALL, MATRIX], {"units": 4, "use_bias": 0}, SMALL @ MATRIX.T, 3 * 3),
    ("dense", [SMALL, MATRIX, BIAS], {"units": 4}, SMALL @ MATRIX.T + BIAS, (3 + 1) * 3),
    ("matmul", [X, Y], {"transpose_b": True}, X @ Y.swapaxes(2, 3), 1),
    ("matmul", [SMALL * 99, MATRIX.T], {}, SMALL * 99 @ MATRIX.T, 1),
    ("max_pool2d", [X], {"pool_size": (3, 3)},
     sliding_window_view(X, (3, 3), (2, 3)).max((4, 5)), 9),
    ("global_max_pool2d", [X * 99], {}, X.max((2, 3), keepdims=True) * 99, 1),
    ("upsampling", [X], {"scale": 2}, X.repeat(2, 2).repeat(2, 3), 1),
    ("sum", [X], {"axis": (2, 3)}, X.sum((2, 3)), 4 * 5),
    ("sum", [SMALL], {"axis": 1}, SMALL.sum(1), 3),
    ("max", [X], {"axis": 1, "exclude": True}, X.max((0, 2, 3)), 1),
    ("min", [X], {"axis": -1, "keepdims": True}, X.min(-1, keepdims=True), 1),
    ("mean", [X], {"axis": (1, 2)}, quotient(X.sum((1, 2)), 12), 1),
    ("prod", [X], {"axis": 1}, X.prod(1), 1),
    ("argmax", [X], {"axis": 2}, X.argmax(2), 1),
    ("argmin", [X], {}, [X.argmin()], 1),
    ("collapse_sum", [X, Y[0, :, :1]], {}, X.sum((0, 2))[:, None], 1),
    ("get_valid_counts", [BOXES], {"score_threshold": 5},
     (np.array([2]), np.hstack([BOXES[:, 1:3], NONE, NONE])), 1),
    ("non_max_suppression", [BOXES, np.array([3])], {}, np.hstack([BOXES[:, 1:3], NONE, NONE]),
     4 * 20),

    ("broadcast_to", [X[:, :1]], {"shape": (0, 7, 0, 5)}, X[:, [0] * 7], 1),
    ("concatenate", [X, Y * 9], {"axis": -1}, np.concatenate([X, Y * 9], -1), 1),
    ("cvm_lut", [X, WIDE], {"in_dim": 13}, WIDE[X.clip(0, 12)], 10),
    ("take", [X, COUNTS], {"axis": 2}, X.take(COUNTS, 2, mode="clip"), 10),
    ("gather_nd", [X, SMALL], {}, X[SMALL[0].clip(0, 1), SMALL[1].clip(0, 2)], 1),
    ("expand_dims", [SMALL], {"axis": -2, "num_newaxis": 2}, SMALL[:, None, None], 1),
    ("expand_like", [SMALL, X], {"axis": (2, 3)}, SMALL[..., None, None] + 0 * X, 1),
    ("flatten", [X], {}, X.reshape(2, -1), 1),
    ("flip", [X], {"axis": 2}, X[:, :, ::-1], 1),
    ("repeat", [X], {"repeats": 2, "axis": 1}, X.repeat(2, 1), 1),
    ("reshape", [X], {"shape": (-3, -4, -1, 2, -2)}, X.reshape(6, 2, 2, 5), 1),
    ("reshape_like", [SMALL, SMALL.T], {}, SMALL.reshape(3, 2), 1),
    ("slice", [X], {"begin": (1, None), "end": (None, None), "step": (1, -2)}, X[1:, ::-2], 1),
    ("slice_like", [MATRIX, SMALL], {"axis": 0}, MATRIX[:2], 5),
    ("strided_slice", [X], {"begin": (0, 2), "end": (9, -9), "stride": (1, -1)}, X[:, ::-1], 5),
    ("split", [X], {"indices_or_sections": 2, "axis": 2}, tuple(np.split(X, 2, 2)), 1),
    ("split", [X], {"indices_or_sections": (1,)}, (X[:, :1], X[:, 1:]), 1),
    ("squeeze", [X[:1, :, :1]], {"axis": 2}, X[:1, :, 0], 1),
    ("tile", [SMALL], {"reps": (2, 1, 2)}, np.tile(SMALL, (2, 1, 2)), 5),
    ("transpose", [X], {"axes": (1, -1, 0, 2)}, X.transpose(1, 3, 0, 2), 5),
    ("full", [], {"shape": (2, 3), "fill_value": -999}, SMALL * 0 - 999, 1),
    ("ones", [], {"shape": (2, 3)}, SMALL * 0 + 1, 1),
    ("zeros", [], {"shape": (2, 3)}, SMALL * 0, 1),
    ("full_like", [X], {"fill_value": 5}, X * 0 + 5, 1),
    ("ones_like", [X], {}, X * 0 + 1, 1),
    ("zeros_like", [X], {}, X * 0, 1),
]
# fmt: on
